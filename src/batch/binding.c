/* The checks on a batch's views and options. Each error names the view at fault. */
#include "batch/binding.h"

#include "view/state/track.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct name {
    char text[48];
} name;

/* Names a port for a message, as in "the adjoint of argument 2". */
static name name_of(const ad_binding *b, size_t port)
{
    const size_t count = b->argument_count + b->result_count;
    if (port == 2 * count)
        return (name){"the status view"};
    const size_t p = port >= count ? port - count : port;
    const bool is_result = p >= b->argument_count;
    name result;
    snprintf(result.text, sizeof result.text, "%s%s %zu", port >= count ? "the adjoint of " : "",
             is_result ? "result" : "argument", is_result ? p - b->argument_count : p);
    return result;
}

/* Unless the batch is offloaded, the first view decides where it runs, and all others must be
 * there. */
static ad_status check_space(ad_binding *b, size_t port, bool offload)
{
    if (port == 0 && !offload)
        b->space = b->views[0].spec.space;
    if (offload || b->views[port].spec.space == b->space)
        return AD_OK;
    return ad_fail(AD_ERROR_SHAPE,
                   "%s is in %s memory, but %s is in %s memory; copy one with ad_view_mirror and "
                   "ad_deep_copy, or set `offload` in the options",
                   name_of(b, port).text, ad_space_to_text(b->views[port].spec.space),
                   name_of(b, 0).text, ad_space_to_text(b->space));
}

/* Checks a view's shape and type. The first view that has rows sets the number of items, and
 * *first_with_rows is its port, or SIZE_MAX while there is none. */
static ad_status check_view(ad_binding *b, size_t port, size_t width, size_t *first_with_rows)
{
    const ad_view_spec *spec = &b->views[port].spec;
    if (spec->rank != 1 && spec->rank != 2)
        return ad_fail(AD_ERROR_SHAPE,
                       "%s has rank %d; give it the extents (%zu) if all items share it, or "
                       "(items, %zu)",
                       name_of(b, port).text, spec->rank, width, width);
    if (spec->extents[spec->rank - 1] != (int64_t)width)
        return ad_fail(AD_ERROR_SHAPE,
                       "%s has %" PRId64 " columns, but the program was recorded with %zu%s",
                       name_of(b, port).text, spec->extents[spec->rank - 1], width,
                       spec->rank == 1 ? "; a view with a row for each item has rank 2" : "");
    if (port >= b->argument_count && spec->type != AD_FLOAT64 && spec->type != AD_FLOAT32)
        return ad_fail(AD_ERROR_SHAPE, "%s holds integers; results are AD_FLOAT64 or AD_FLOAT32",
                       name_of(b, port).text);
    if (spec->rank == 2 && *first_with_rows == SIZE_MAX) {
        *first_with_rows = port;
        b->items = spec->extents[0];
    }
    if (spec->rank == 2 && spec->extents[0] != b->items)
        return ad_fail(AD_ERROR_SHAPE,
                       "%s has %" PRId64 " rows, but %s has %" PRId64 "; each needs one per item",
                       name_of(b, port).text, spec->extents[0], name_of(b, *first_with_rows).text,
                       b->items);
    return AD_OK;
}

static ad_status bind_range(ad_binding *b, const ad_batch_options *options, size_t first_with_rows)
{
    if (options->items < 0 || options->first_item < 0)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "items is %" PRId64 " and first_item %" PRId64 "; neither may be negative",
                       options->items, options->first_item);
    if (options->items && first_with_rows != SIZE_MAX && options->items != b->items)
        return ad_fail(AD_ERROR_SHAPE,
                       "the options ask for %" PRId64 " items, but %s has %" PRId64
                       " rows; it needs one per item",
                       options->items, name_of(b, first_with_rows).text, b->items);
    b->items = options->items ? options->items : b->items;
    b->uncounted = !options->items && first_with_rows == SIZE_MAX;
    b->first_item = options->first_item;
    if (b->items > AD_MAX_ITEMS - b->first_item)
        return ad_fail(AD_ERROR_LIMIT, "%" PRIu64 " items are more than the limit of 2^48",
                       (uint64_t)b->first_item + (uint64_t)b->items);
    return AD_OK;
}

static ad_status bind_options(ad_binding *b, const ad_batch_options *options)
{
    b->seed = options->seed;
    b->summary = options->summary;
    b->progress = options->progress;
    b->user = options->user;
    b->offload = options->offload;
    b->offload_bytes = options->offload_bytes;
    if (options->offload)
        AD_TRY(ad_space_check(AD_CUDA));
    b->threads = options->threads;
    if (b->threads < 0)
        return ad_fail(AD_ERROR_ARGUMENT, "%d threads; ask for 1 or more, or 0 for the default",
                       options->threads);
    if (!options->status)
        return AD_OK;
    const size_t port = ad_status_port(b->argument_count, b->result_count);
    const ad_view_spec *spec = &options->status->spec;
    b->views[port] = *options->status;
    if (spec->type != AD_INT32 || spec->rank != 1 || spec->extents[0] != b->items)
        return ad_fail(AD_ERROR_SHAPE,
                       "the status view is %s; it must be AD_INT32 with the extents (%" PRId64 ")",
                       ad_view_to_text(options->status).text, b->items);
    return check_space(b, port, options->offload);
}

void ad_binding_lay_out(ad_binding *b, const size_t *widths)
{
    ad_sum_layout *sums = &b->sums;
    *sums = (ad_sum_layout){.argument_count = (uint32_t)b->argument_count,
                            .port_count = (uint32_t)(b->argument_count + b->result_count),
                            .has_moments = b->summary != NULL};
    for (size_t p = 0; p < sums->port_count; p++) {
        sums->widths[p] = (uint32_t)widths[p];
        sums->summed[p] = ad_binding_output(b, p)->spec.rank == 1;
    }
    sums->columns = ad_sums_start(sums, sums->port_count);
    for (size_t p = 0; p <= 2 * (size_t)sums->port_count; p++)
        b->offloaded[p] = b->views[p].buffer && b->views[p].spec.space != b->space;
}

ad_status ad_binding_will_write(const ad_binding *b)
{
    for (size_t p = 0; p <= ad_status_port(b->argument_count, b->result_count); p++)
        if (b->views[p].buffer && ad_binding_is_output(b, p))
            AD_TRY(ad_view_will_write(&b->views[p]));
    return AD_OK;
}

ad_status ad_fail_uncounted(void)
{
    return ad_fail(AD_ERROR_ARGUMENT,
                   "the batch makes random draws, but no view has rows and `items` is 0; set "
                   "`items` in the options to the number of samples");
}

ad_status ad_fail_inexact_integer(void)
{
    return ad_fail(AD_ERROR_ARGUMENT,
                   "an int64 argument of the batch is 2^53 or more in size, where doubles skip "
                   "integers; subtract an offset, or round it with ad_deep_copy to a float64 view");
}

static ad_status check_overlaps(const ad_binding *b)
{
    const size_t ports = ad_status_port(b->argument_count, b->result_count) + 1;
    for (size_t out = 0; out < ports; out++)
        for (size_t other = 0;
             b->views[out].buffer && ad_binding_is_output(b, out) && other < ports; other++) {
            const ad_view *x = &b->views[out], *y = &b->views[other];
            if (y->buffer && (x == y ? ad_view_overlaps_itself(x) : ad_views_overlap(x, y)))
                return ad_fail(AD_ERROR_ARGUMENT,
                               "%s overlaps %s; give each output memory of its own",
                               name_of(b, out).text, x == y ? "itself" : name_of(b, other).text);
        }
    return AD_OK;
}

/* Refuses seeds if it is certain that none of them was ever written. A result that has an adjoint
 * only by oversight would otherwise make every derivative 0 in silence. */
static ad_status check_seeds(const ad_binding *b)
{
    const size_t count = b->argument_count + b->result_count;
    size_t unwritten = 0;
    for (size_t p = count + b->argument_count; p < 2 * count; p++) {
        const ad_buffer *seeds = b->views[p].buffer;
        if (!seeds)
            continue;
        if (!seeds->owned || seeds->exposed || seeds->writes || !ad_view_size(&b->views[p]))
            return AD_OK;
        unwritten = p;
    }
    if (!unwritten)
        return AD_OK;
    return ad_fail(AD_ERROR_ARGUMENT,
                   "%s holds the seeds, but was never written; write it, or give the results no "
                   "adjoints to differentiate their sum",
                   name_of(b, unwritten).text);
}

ad_status ad_binding_from_call(const ad_batch_call *call, const size_t *widths,
                               size_t argument_count, size_t result_count, ad_binding *b)
{
    if (call->argument_count != argument_count || call->result_count != result_count)
        return ad_fail(AD_ERROR_SHAPE,
                       "%zu argument and %zu result views were given, but the program was "
                       "recorded with %zu and %zu",
                       call->argument_count, call->result_count, argument_count, result_count);
    const size_t count = argument_count + result_count;
    const ad_batch_options *options = call->options ? call->options : &(ad_batch_options){0};
    b->argument_count = argument_count;
    b->result_count = result_count;
    b->differentiate = call->differentiate;
    b->space = options->offload ? AD_CUDA : AD_HOST;
    b->items = 1;
    for (size_t p = 0; p < 2 * count + 3; p++)
        b->views[p] = (ad_view){0};
    size_t first_with_rows = SIZE_MAX;
    for (size_t p = 0; p < count; p++) {
        ad_view *const *list = p < argument_count ? call->arguments : call->results;
        const ad_view *view = list ? list[p < argument_count ? p : p - argument_count] : NULL;
        if (!view)
            return ad_fail(AD_ERROR_ARGUMENT, "%s is NULL; pass a view", name_of(b, p).text);
        b->views[p] = *view;
        if (call->differentiate && view->spec.adjoint) {
            AD_TRY(ad_view_materialise_adjoint(view));
            b->views[count + p] = ad_view_adjoint_part(view);
        }
        AD_TRY(check_space(b, p, options->offload));
        AD_TRY(check_view(b, p, widths[p], &first_with_rows));
    }
    AD_TRY(bind_range(b, options, first_with_rows));
    AD_TRY(bind_options(b, options));
    AD_TRY(check_overlaps(b));
    for (size_t p = 0; p <= 2 * count; p++)
        AD_TRY(ad_refuse_view_tangents(&b->views[p], "a batch"));
    ad_binding_lay_out(b, widths);
    return check_seeds(b);
}
