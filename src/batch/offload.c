#include "batch/offload.h"

#include "view/state/copy.h"

#include <inttypes.h>
#include <string.h>

#define DEFAULT_BYTES ((size_t)512 << 20)

/* Up to the statuses. */
static size_t port_count(const ad_binding *b)
{
    return ad_status_port(b->argument_count, b->result_count) + 1;
}

static bool is_carried(const ad_binding *b, size_t port)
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

/* The rows lie without gaps at its start, so that one copy moves them. */
static ad_view in_berth(const ad_view *berth, int64_t count)
{
    ad_view part = rows_of(berth, (ad_row_range){0, count});
    if (part.spec.rank == 2 && part.spec.strides[1] > part.spec.strides[0])
        part.spec.strides[1] = count;
    return part;
}

static ad_status carry(const ad_offload *ferry, ad_row_range rows, bool outputs)
{
    const ad_binding *b = ferry->binding;
    for (size_t p = 0; rows.count && p < port_count(b); p++) {
        if (!is_carried(b, p) || ad_binding_is_output(b, p) != outputs)
            continue;
        const ad_view home = rows_of(&b->views[p], rows);
        const ad_view away = in_berth(&ferry->berths[p][ferry->berth], rows.count);
        AD_TRY(outputs ? ad_copy_values(&home, &away) : ad_copy_values(&away, &home));
    }
    return AD_OK;
}

static ad_status make_trip(const ad_offload *ferry)
{
    if (ferry->binding->space == AD_CUDA)
        AD_TRY(ad_side_stream_enter(&ferry->side));
    AD_TRY(carry(ferry, ferry->back, true));
    return carry(ferry, ferry->out, false);
}

static void *sail(void *argument)
{
    ad_offload *ferry = argument;
    if ((ferry->status = make_trip(ferry)) != AD_OK)
        memcpy(ferry->message, ad_last_error(), sizeof ferry->message);
    return NULL;
}

void ad_offload_start(ad_offload *ferry, ad_row_range back, ad_row_range out)
{
    ferry->berth = !ferry->berth;
    ferry->back = back;
    ferry->out = out;
    ferry->under_way = ferry->has_rows && pthread_create(&ferry->thread, NULL, sail, ferry) == 0;
}

ad_status ad_offload_wait(ad_offload *ferry, ad_status status)
{
    if (ferry->under_way)
        pthread_join(ferry->thread, NULL);
    AD_TRY(status);
    if (ferry->has_rows && !ferry->under_way)
        return ad_fail(AD_ERROR_MEMORY, "no thread could be started for the copies to the GPU; "
                                        "free some memory, or raise the limit on threads");
    if (ferry->status != AD_OK)
        return ad_fail(ferry->status, "%s", ferry->message);
    /* The next trip is on another stream, which does not wait for this thread's. */
    return ferry->has_rows ? ad_memory_of(ferry->binding->space)->fence() : AD_OK;
}

void ad_offload_bind(const ad_offload *ferry, ad_row_range rows, ad_binding *part)
{
    const ad_binding *b = ferry->binding;
    *part = *b;
    part->first_item += rows.first;
    part->items = rows.count;
    for (size_t p = 0; p < port_count(b); p++)
        if (is_carried(b, p))
            part->views[p] = in_berth(&ferry->berths[p][!ferry->berth], rows.count);
        else if (ad_binding_has_rows(b, p))
            part->views[p] = rows_of(&b->views[p], rows);
        else if (ferry->berths[p][0].buffer)
            part->views[p] = ferry->berths[p][0];
}

static ad_status choose_capacity(ad_offload *ferry, int64_t grain)
{
    const ad_binding *b = ferry->binding;
    size_t bytes = 0; /* for an item, in both berths */
    for (size_t p = 0; p < port_count(b); p++) {
        if (!is_carried(b, p))
            continue;
        const ad_view_spec *spec = &b->views[p].spec;
        bytes += 2 * ad_type_size(spec->type) * (size_t)(spec->rank == 2 ? spec->extents[1] : 1);
        ferry->has_rows = true;
    }
    const size_t least = bytes * (size_t)AD_MIN(grain, b->items);
    if (b->offload_bytes && b->offload_bytes < least)
        return ad_fail(AD_ERROR_LIMIT, "offload_bytes is %zu, and this batch needs at least %zu",
                       b->offload_bytes, least);
    const size_t budget = b->offload_bytes ? b->offload_bytes : DEFAULT_BYTES;
    for (ferry->capacity = grain; ferry->capacity < AD_MAX_ITEMS; ferry->capacity *= 2)
        if (bytes > budget / 2 / (size_t)ferry->capacity)
            break;
    return AD_OK;
}

ad_status ad_offload_open(ad_offload *ferry, const ad_binding *b, int64_t grain)
{
    ferry->binding = b;
    AD_TRY(choose_capacity(ferry, grain));
    for (size_t p = 0; p < port_count(b); p++) {
        ad_view *berths = ferry->berths[p];
        if (is_carried(b, p)) {
            const ad_view rows =
                rows_of(&b->views[p], (ad_row_range){0, AD_MIN(ferry->capacity, b->items)});
            AD_TRY(ad_view_temporary_like(&rows, b->space, &berths[0]));
            AD_TRY(ad_view_temporary_like(&rows, b->space, &berths[1]));
        } else if (b->offloaded[p] && !ad_binding_is_output(b, p)) {
            AD_TRY(ad_view_temporary_like(&b->views[p], b->space, &berths[0]));
            AD_TRY(ad_copy_values(&berths[0], &b->views[p]));
        }
    }
    if (!ferry->has_rows || b->space != AD_CUDA)
        return AD_OK;
    /* Only then may another stream use the berths. */
    AD_TRY(ad_cuda_memory.fence());
    return ad_side_stream_open(&ferry->side);
}

void ad_offload_close(ad_offload *ferry)
{
    ad_side_stream_close(&ferry->side);
    for (size_t p = 0; p < AD_MAX_BATCH_PORTS; p++) {
        ad_view_drop(&ferry->berths[p][0]);
        ad_view_drop(&ferry->berths[p][1]);
    }
}
