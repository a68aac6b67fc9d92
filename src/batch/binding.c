#include "batch/binding.h"

#include "ledger/ledger.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct name {
    char text[48];
} name;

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

static bool is_output(const ad_binding *b, size_t port)
{
    const size_t count = b->argument_count + b->result_count;
    return port == 2 * count || (port >= b->argument_count && port < count + b->argument_count);
}

static ad_status check_space(ad_binding *b, size_t port)
{
    if (port == 0)
        b->space = b->views[0].spec.space;
    if (b->views[port].spec.space == b->space)
        return AD_OK;
    return ad_fail(AD_ERROR_SHAPE,
                   "%s is in %s memory, but %s is in %s memory; copy one with ad_view_mirror and "
                   "ad_deep_copy",
                   name_of(b, port).text, ad_space_word(b->views[port].spec.space),
                   name_of(b, 0).text, ad_space_word(b->space));
}

static ad_status check_view(ad_binding *b, size_t port, size_t width, size_t *first_with_rows)
{
    const ad_view_spec *spec = &b->views[port].spec;
    AD_TRY(check_space(b, port));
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

static ad_status bind_options(ad_binding *b, const ad_batch_options *options)
{
    AD_TRY(ad_check_reserved(options));
    if ((b->threads = options->threads) < 0)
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
                       ad_view_words(options->status).text, b->items);
    return check_space(b, port);
}

static ad_status check_overlaps(const ad_binding *b)
{
    const size_t ports = ad_status_port(b->argument_count, b->result_count) + 1;
    for (size_t out = 0; out < ports; out++)
        for (size_t other = 0; b->views[out].buffer && is_output(b, out) && other < ports;
             other++) {
            const ad_view *x = &b->views[out], *y = &b->views[other];
            if (y->buffer && (x == y ? ad_view_overlaps_itself(x) : ad_views_overlap(x, y)))
                return ad_fail(AD_ERROR_ARGUMENT,
                               "%s overlaps %s; give each output memory of its own",
                               name_of(b, out).text, x == y ? "itself" : name_of(b, other).text);
        }
    return AD_OK;
}

ad_status ad_bind(const ad_batch_call *call, const size_t *widths, size_t argument_count,
                  size_t result_count, ad_binding *b)
{
    if (call->argument_count != argument_count || call->result_count != result_count)
        return ad_fail(AD_ERROR_SHAPE,
                       "%zu argument and %zu result views were given, but the program was "
                       "recorded with %zu and %zu",
                       call->argument_count, call->result_count, argument_count, result_count);
    const size_t count = argument_count + result_count;
    b->argument_count = argument_count;
    b->result_count = result_count;
    b->differentiate = call->differentiate;
    b->space = AD_HOST;
    b->items = 1;
    b->threads = 0;
    for (size_t p = 0; p < 2 * count + 2; p++)
        b->views[p] = (ad_view){0};
    for (size_t p = 0, first_with_rows = SIZE_MAX; p < count; p++) {
        ad_view *const *list = p < argument_count ? call->arguments : call->results;
        const ad_view *view = list ? list[p < argument_count ? p : p - argument_count] : NULL;
        if (!view)
            return ad_fail(AD_ERROR_ARGUMENT, "%s is NULL; pass a view", name_of(b, p).text);
        b->views[p] = *view;
        if (call->differentiate && view->spec.adjoint) {
            AD_TRY(ad_view_reveal_adjoint(view));
            b->views[count + p] = ad_view_adjoint_part(view);
        }
        AD_TRY(check_view(b, p, widths[p], &first_with_rows));
    }
    if (b->items > AD_MAX_ITEMS)
        return ad_fail(AD_ERROR_LIMIT, "%" PRId64 " items are more than the limit of 2^48",
                       b->items);
    if (call->options)
        AD_TRY(bind_options(b, call->options));
    AD_TRY(check_overlaps(b));
    for (size_t p = 0; p <= 2 * count; p++) {
        if (b->views[p].buffer && (b->views[p].spec.adjoint || is_output(b, p)))
            AD_TRY(ad_ledger_check_untracked(&b->views[p], "a batch"));
        if (b->views[p].buffer && is_output(b, p))
            AD_TRY(ad_view_will_write(&b->views[p]));
    }
    return AD_OK;
}
