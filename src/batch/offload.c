/* The staging buffers and the copying thread that offload.h describes. */
#include "batch/offload.h"

#include "view/state/copy.h"

#include <inttypes.h>
#include <string.h>

/* The default of the option `offload_bytes`, which adtape/batch.h documents. */
#define DEFAULT_BYTES ((size_t)512 << 20)

/* The ports that can be offloaded: all up to the status view, inclusive. */
static size_t port_count(const ad_binding *b)
{
    return ad_status_port(b->argument_count, b->result_count) + 1;
}

/* Whether the port's rows pass through staging buffers. */
static bool is_staged(const ad_binding *b, size_t port)
{
    return b->offloaded[port] && ad_binding_has_rows(b, port);
}

static ad_view rows_of(const ad_view *view, ad_row_range rows)
{
    ad_view part = *view;
    /* An empty view has no memory for an offset to lie in. */
    if (ad_view_size(view))
        part.offset += rows.first * view->spec.strides[0];
    part.spec.extents[0] = rows.count;
    return part;
}

/* Views the start of a staging buffer as `count` rows without gaps, so that one copy moves them.
 * For a column-major buffer, that shortens the stride between columns. */
static ad_view staged_rows(const ad_view *staging, int64_t count)
{
    ad_view part = rows_of(staging, (ad_row_range){0, count});
    if (part.spec.rank == 2 && part.spec.strides[1] > part.spec.strides[0])
        part.spec.strides[1] = count;
    return part;
}

/* Copies these rows of all staged outputs to the host, or of all staged inputs to the device. */
static ad_status copy_rows(const ad_offload *offload, ad_row_range rows, bool outputs)
{
    const ad_binding *b = offload->binding;
    for (size_t p = 0; rows.count && p < port_count(b); p++) {
        if (!is_staged(b, p) || ad_binding_is_output(b, p) != outputs)
            continue;
        const ad_view original = rows_of(&b->views[p], rows);
        const ad_view staged = staged_rows(&offload->staging[p][offload->copy_side], rows.count);
        AD_TRY(outputs ? ad_copy_values(&original, &staged) : ad_copy_values(&staged, &original));
    }
    return AD_OK;
}

static ad_status copy_out_and_in(const ad_offload *offload)
{
    if (offload->binding->space == AD_CUDA)
        AD_TRY(ad_side_stream_enter(&offload->stream));
    AD_TRY(copy_rows(offload, offload->to_host, true));
    return copy_rows(offload, offload->to_device, false);
}

static void *copy_thread(void *argument)
{
    ad_offload *offload = argument;
    offload->status = copy_out_and_in(offload);
    if (offload->status != AD_OK)
        memcpy(offload->message, ad_last_error(), sizeof offload->message);
    return NULL;
}

void ad_offload_start(ad_offload *offload, ad_row_range to_host, ad_row_range to_device)
{
    offload->copy_side = !offload->copy_side;
    offload->to_host = to_host;
    offload->to_device = to_device;
    offload->thread_started =
        offload->stages_rows && pthread_create(&offload->thread, NULL, copy_thread, offload) == 0;
}

ad_status ad_offload_wait(ad_offload *offload, ad_status status)
{
    if (offload->thread_started)
        pthread_join(offload->thread, NULL);
    AD_TRY(status);
    if (offload->stages_rows && !offload->thread_started)
        return ad_fail(AD_ERROR_MEMORY, "no thread could be started for the copies to the GPU; "
                                        "free some memory, or raise the limit on threads");
    if (offload->status != AD_OK)
        return ad_fail(offload->status, "%s", offload->message);
    /* The next copy runs on the other stream, which would not wait for the part that ran on this
     * one. */
    return offload->stages_rows ? ad_memory_of(offload->binding->space)->fence() : AD_OK;
}

void ad_offload_bind(const ad_offload *offload, ad_row_range rows, ad_binding *part)
{
    const ad_binding *b = offload->binding;
    *part = *b;
    part->first_item += rows.first;
    part->items = rows.count;
    for (size_t p = 0; p < port_count(b); p++)
        if (is_staged(b, p))
            part->views[p] = staged_rows(&offload->staging[p][!offload->copy_side], rows.count);
        else if (ad_binding_has_rows(b, p))
            part->views[p] = rows_of(&b->views[p], rows);
        else if (offload->staging[p][0].buffer)
            part->views[p] = offload->staging[p][0];
}

/* Finds the largest power of two of items that fits the budget, but at least `grain`. */
static ad_status choose_capacity(ad_offload *offload, int64_t grain)
{
    const ad_binding *b = offload->binding;
    size_t bytes = 0; /* that one item takes, in both staging buffers */
    for (size_t p = 0; p < port_count(b); p++) {
        if (!is_staged(b, p))
            continue;
        const ad_view_spec *spec = &b->views[p].spec;
        bytes += 2 * ad_type_size(spec->type) * (size_t)(spec->rank == 2 ? spec->extents[1] : 1);
        offload->stages_rows = true;
    }
    const size_t least = bytes * (size_t)AD_MIN(grain, b->items);
    if (b->offload_bytes && b->offload_bytes < least)
        return ad_fail(AD_ERROR_LIMIT, "offload_bytes is %zu, and this batch needs at least %zu",
                       b->offload_bytes, least);
    const size_t budget = b->offload_bytes ? b->offload_bytes : DEFAULT_BYTES;
    for (offload->capacity = grain; offload->capacity < AD_MAX_ITEMS; offload->capacity *= 2)
        if (bytes > budget / 2 / (size_t)offload->capacity)
            break;
    return AD_OK;
}

ad_status ad_offload_open(ad_offload *offload, const ad_binding *b, int64_t grain)
{
    offload->binding = b;
    AD_TRY(choose_capacity(offload, grain));
    for (size_t p = 0; p < port_count(b); p++) {
        ad_view *staging = offload->staging[p];
        if (is_staged(b, p)) {
            const ad_view rows =
                rows_of(&b->views[p], (ad_row_range){0, AD_MIN(offload->capacity, b->items)});
            AD_TRY(ad_view_temporary_like(&rows, b->space, &staging[0]));
            AD_TRY(ad_view_temporary_like(&rows, b->space, &staging[1]));
        } else if (b->offloaded[p] && !ad_binding_is_output(b, p)) {
            AD_TRY(ad_view_temporary_like(&b->views[p], b->space, &staging[0]));
            AD_TRY(ad_copy_values(&staging[0], &b->views[p]));
        }
    }
    if (!offload->stages_rows || b->space != AD_CUDA)
        return AD_OK;
    /* The buffers were allocated on this thread's stream, which must finish before another uses
     * them. */
    AD_TRY(ad_cuda_memory.fence());
    return ad_side_stream_open(&offload->stream);
}

void ad_offload_close(ad_offload *offload)
{
    ad_side_stream_close(&offload->stream);
    for (size_t p = 0; p < AD_MAX_BATCH_PORTS; p++) {
        ad_view_drop(&offload->staging[p][0]);
        ad_view_drop(&offload->staging[p][1]);
    }
}
