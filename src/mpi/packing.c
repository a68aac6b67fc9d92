/* Packs and unpacks messages: see packing.h. A view is packed by ad_deep_copy. Scalars go through a
 * temporary table, which sets each one's tangents beside its value. */
#include "mpi/packing.h"

#include <adtape/tangent.h>
#include <adtape/tape.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

ad_mpi_buffer ad_mpi_view(ad_view *view)
{
    return (ad_mpi_buffer){.view_ = view};
}

ad_mpi_buffer ad_mpi_reals(ad_real *x, size_t count)
{
    return (ad_mpi_buffer){.from_ = x, .to_ = x, .count_ = count, .scalars_ = true};
}

ad_mpi_buffer ad_mpi_const_reals(const ad_real *x, size_t count)
{
    return (ad_mpi_buffer){.from_ = x, .count_ = count, .scalars_ = true};
}

static ad_status open_scalars(ad_mpi_buffer buffer, bool written, ad_user_buffer *data)
{
    if (buffer.count_ > AD_MAX_NODES)
        return ad_fail(AD_ERROR_LIMIT, "%zu scalars are more than a tape can hold; send a view",
                       buffer.count_);
    if (buffer.count_ && !(written ? buffer.to_ : buffer.from_))
        return ad_fail(AD_ERROR_ARGUMENT, "%s",
                       buffer.from_ ? "constant scalars cannot be received into; use ad_mpi_reals"
                                    : "the scalars of a buffer must not be NULL");
    *data = (ad_user_buffer){
        .from = buffer.from_, .to = buffer.to_, .shape = {AD_SHAPE((int64_t)buffer.count_)}};
    return AD_OK;
}

ad_status ad_user_buffer_open(ad_mpi_buffer buffer, bool written, ad_user_buffer *data)
{
    *data = (ad_user_buffer){0};
    if (buffer.scalars_)
        return open_scalars(buffer, written, data);
    if (!buffer.view_)
        return ad_fail(AD_ERROR_ARGUMENT, "the view of a buffer must not be NULL");
    AD_TRY(ad_view_flat(buffer.view_, &data->view));
    const ad_view_spec *flat = ad_view_describe(data->view);
    data->shape = (ad_shape){.rank = flat->rank,
                             .tangents = ad_view_describe(buffer.view_)->tangents,
                             .type = flat->type};
    memcpy(data->shape.extents, flat->extents, (size_t)flat->rank * sizeof *flat->extents);
    return AD_OK;
}

void ad_user_buffer_close(ad_user_buffer *data)
{
    ad_view_free(data->view);
    data->view = NULL;
}

ad_status ad_user_buffer_slice(const ad_user_buffer *whole, int64_t begin, int64_t count,
                               ad_user_buffer *part)
{
    *part = (ad_user_buffer){.from = whole->from ? whole->from + begin : NULL,
                             .to = whole->to ? whole->to + begin : NULL,
                             .shape = whole->shape};
    part->shape.extents[0] = count;
    ad_slice slices[AD_MAX_RANK] = {AD_SLICE(begin, begin + count)};
    for (int d = 1; d < whole->shape.rank; d++)
        slices[d] = (ad_slice)AD_ALL;
    return whole->view ? ad_subview(whole->view, slices, (size_t)whole->shape.rank, &part->view)
                       : AD_OK;
}

bool ad_user_buffer_is_active(const ad_user_buffer *data)
{
    const int64_t size = ad_shape_size(&data->shape);
    if (data->view)
        return size && ad_view_describe(data->view)->adjoint;
    for (int64_t i = 0; i < size; i++)
        if (data->from[i].id_)
            return true;
    return false;
}

static ad_shape shape_with_tangents(const ad_user_buffer *scalars, int k)
{
    return (ad_shape){.rank = k ? 2 : 1,
                      .tangents = k,
                      .type = AD_FLOAT64,
                      .extents = {scalars->shape.extents[0], k ? k + 1 : 0}};
}

ad_payload_format ad_user_buffer_format(const ad_user_buffer *data)
{
    if (data->view)
        return (ad_payload_format){.shape = data->shape,
                                   .type = data->shape.type,
                                   .space = ad_view_describe(data->view)->space};
    return (ad_payload_format){.shape = shape_with_tangents(data, (int)ad_tangent_count_()),
                               .type = AD_FLOAT64,
                               .space = AD_HOST};
}

/* Scalars as they travel: a row for each, of its value and its k tangents. */
typedef struct rows {
    ad_real *reals;
    size_t count, k;
} rows;

static void free_rows(rows *table)
{
    free(table->reals);
}

#define SCOPED_ROWS __attribute__((cleanup(free_rows))) rows

static ad_status make_rows(const ad_user_buffer *scalars, size_t k, rows *table)
{
    const size_t count = (size_t)scalars->shape.extents[0];
    *table = (rows){
        .reals = calloc(AD_MAX(count, 1) * (k + 1), sizeof(ad_real)), .count = count, .k = k};
    return table->reals ? AD_OK : ad_fail_memory();
}

static ad_status read_rows(const ad_user_buffer *scalars, rows *table)
{
    AD_TRY(make_rows(scalars, ad_tangent_count_(), table));
    for (size_t i = 0; i < table->count; i++) {
        ad_real *row = table->reals + i * (table->k + 1);
        row[0] = scalars->from[i];
        AD_TRY(table->k ? ad_tangents_to_send_(row[0], row + 1, table->k) : AD_OK);
    }
    return AD_OK;
}

ad_status ad_user_buffer_pack(const ad_user_buffer *data, ad_message *message)
{
    if (!data->view) {
        SCOPED_ROWS table = {0};
        AD_TRY(read_rows(data, &table));
        double *values = ad_view_data(message->payload);
        for (size_t i = 0; i < table.count * (table.k + 1); i++)
            values[i] = table.reals[i].value_;
        return AD_OK;
    }
    ad_view *values;
    AD_TRY(ad_view_passive(data->view, &values));
    const ad_status status = ad_deep_copy(message->payload, values);
    ad_view_free(values);
    return status;
}

/* Releases a hook that will not be recorded, if there is one. Returns `status`. */
static ad_status release_hook(const ad_adjoint_hook_ *hook, ad_status status)
{
    if (hook)
        hook->release(hook->user);
    return status;
}

ad_status ad_user_buffer_add_hook(const ad_user_buffer *data, const ad_adjoint_hook_ *hook)
{
    if (data->view)
        return ad_hook_view_(hook, data->view);
    SCOPED_ROWS table = {0};
    const ad_status status = read_rows(data, &table);
    return status == AD_OK ? ad_hook_operands_(hook, table.reals, table.count, table.k)
                           : release_hook(hook, status);
}

/* Makes a table of constants from the payload. */
static ad_status unpack_rows(const ad_user_buffer *scalars, ad_message *message, rows *table)
{
    const size_t k = (size_t)message->envelope.format.shape.tangents;
    if (k && !message->envelope.recorded)
        return ad_fail(AD_ERROR_STATE,
                       "rank %d sent tangents, which scalars keep only in a recording; begin "
                       "one, or receive them into a view",
                       message->peer);
    AD_TRY(make_rows(scalars, k, table));
    const size_t size = table->count * (k + 1);
    double *values = malloc(AD_MAX(size, 1) * sizeof *values);
    ad_status status =
        values ? ad_view_read(message->payload, values, size * sizeof *values) : ad_fail_memory();
    if (status == AD_OK)
        status = ad_consts(table->reals, values, size);
    free(values);
    return status;
}

/* Makes the table's constants active if there is a hook, and stores them in the user's scalars. */
static ad_status write_rows(const ad_user_buffer *scalars, const rows *table,
                            const ad_adjoint_hook_ *hook)
{
    if (hook)
        AD_TRY(ad_hook_results_(hook, table->reals, table->count, table->k));
    else
        ad_hook_unrecorded_(table->reals, table->count * (table->k + 1));
    for (size_t i = 0; i < table->count; i++) {
        const ad_real *row = table->reals + i * (table->k + 1);
        scalars->to[i] = table->k ? ad_tangents_attach(row[0], row + 1, table->k) : row[0];
    }
    /* Attaching tangents returns no status, but keeps its failure on the tape. */
    return ad_tape_probe_(&(bool){false});
}

ad_status ad_user_buffer_unpack(const ad_user_buffer *data, ad_message *message,
                                const ad_adjoint_hook_ *hook)
{
    if (data->view) {
        const ad_status status = ad_deep_copy(data->view, message->payload);
        return status == AD_OK && hook ? ad_hook_view_(hook, data->view)
                                       : release_hook(hook, status);
    }
    rows table = {0};
    ad_status status = unpack_rows(data, message, &table);
    status = status == AD_OK ? write_rows(data, &table, hook) : release_hook(hook, status);
    free_rows(&table);
    return status;
}

typedef struct shape_text {
    char text[128];
} shape_text;

/* Describes a shape for a message, as in "(3, 4) float64". The limit on a view's elements keeps its
 * extents to 25 digits in all, so the text fits. */
static shape_text shape_words(const ad_shape *shape)
{
    static const char *const types[] = {"float64", "float32", "int32", "int64"};
    shape_text words = {"("};
    size_t length = 1;
    for (int d = 0; d < shape->rank - (shape->tangents > 0); d++)
        length += (size_t)snprintf(words.text + length, sizeof words.text - length, "%s%" PRId64,
                                   d ? ", " : "", shape->extents[d]);
    snprintf(words.text + length, sizeof words.text - length,
             shape->tangents ? ") %s with %d tangents" : ") %s", types[shape->type],
             shape->tangents);
    return words;
}

ad_status ad_message_check(const ad_message *message, const ad_shape *shape, bool recorded)
{
    const ad_shape *sent = &message->envelope.format.shape;
    if (message->envelope.recorded != recorded)
        return ad_fail(
            AD_ERROR_STATE,
            "rank %d sent a message while it was %srecording, but this rank is%s; record "
            "on both, and give checkpointed loops the same steps and snapshots",
            message->peer, recorded ? "not " : "", recorded ? "" : " not");
    if (sent->rank != shape->rank || sent->tangents != shape->tangents ||
        sent->type != shape->type ||
        memcmp(sent->extents, shape->extents, sizeof sent->extents) != 0)
        return ad_fail(AD_ERROR_SHAPE, "rank %d sent %s, but this rank has %s; make them equal",
                       message->peer, shape_words(sent).text, shape_words(shape).text);
    return AD_OK;
}

ad_status ad_user_buffer_check(const ad_user_buffer *data, const ad_message *message, bool recorded)
{
    const ad_shape shape = data->view
                               ? data->shape
                               : shape_with_tangents(data, message->envelope.format.shape.tangents);
    return ad_message_check(message, &shape, recorded);
}

ad_status ad_poison_on_failure(ad_mpi_buffer buffer, ad_status status)
{
    if (status != AD_OK && buffer.to_ && buffer.count_ <= AD_MAX_NODES)
        for (size_t i = 0; i < buffer.count_; i++)
            buffer.to_[i] = ad_const(NAN);
    return status;
}
