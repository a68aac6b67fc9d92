/* The reverse sweep, and the public functions that return its results.
 *
 * Most nodes are swept by the tight loops of propagate.c. This file cuts the tape into ranges for
 * them, and handles what lies between: calls, whose pullbacks it runs, and infinite partial
 * derivatives (see singular.h). */
#include "tape/sweep.h"

#include "base/fpu.h"
#include "ops/special.h"
#include "tape/influence.h"
#include "tape/propagate.h"

#include <stdio.h>

/* Sweeps a range in which no call has a pullback. The inner loops skip a node whose adjoint is 0,
 * which is wrong if its partial derivative is infinite and it has influence. So they are stopped at
 * each such node, and its operand gets NaN if need be. */
static ad_status sweep_between_calls(ad_tape_influence *influence, double *adjoints, uint64_t begin,
                                     uint64_t end)
{
    const ad_tape *tape = influence->tape;
    for (size_t i = ad_singular_count_before(tape, end);
         i-- > 0 && tape->singular.items[i].node >= begin;) {
        const ad_singular_slope *slope = &tape->singular.items[i];
        ad_propagate(tape, adjoints, slope->node + 1, end);
        end = slope->node + 1;
        if (adjoints[slope->node] != 0) {
            if (slope->is_indirect)
                adjoints[slope->operand] = NAN;
            continue;
        }
        AD_TRY(ad_tape_influence_open(influence));
        /* An output of a call gets -0 instead, which tells its pullback to look for a root. */
        if (ad_node_has_influence(influence, adjoints, slope->node, slope->kind))
            adjoints[slope->operand] = slope->operand == slope->node ? -0.0 : NAN;
    }
    ad_propagate(tape, adjoints, begin, end);
    return AD_OK;
}

ad_status ad_sweep_range(const ad_tape *tape, double *adjoints, uint64_t begin, uint64_t end)
{
    AD_SCOPED_TAPE_INFLUENCE influence = {.tape = tape, .end = end};
    size_t c = tape->calls.count;
    if (c && tape->calls.items[0].node < end)
        c = (size_t)(ad_tape_call_at(tape, end - 1) - tape->calls.items) + 1;
    while (c-- > 0 && tape->calls.items[c].node >= begin) {
        /* A copy, since a pullback may record on a tape that is still open. */
        ad_call call = tape->calls.items[c];
        if (call.node >= end || !call.pullback)
            continue;
        const ad_call *next = c ? &tape->calls.items[c - 1] : NULL;
        if (next && next->node >= begin && next->pullback == call.pullback)
            call.successor = next->data;
        AD_TRY(sweep_between_calls(&influence, adjoints, call.node + 1, end));
        AD_TRY(call.pullback(&call, tape, adjoints));
        end = call.node + 1;
    }
    return sweep_between_calls(&influence, adjoints, begin, end);
}

/* Seeds and sweeps. Only the adjoints of the nodes before `wanted` are sure to be kept. The sweep
 * may clear the others as it passes them, which spares the next sweep a pass over their memory. */
static ad_status sweep(ad_tape *tape, const ad_real *y, const double *seeds, size_t m,
                       uint64_t wanted, const double **result)
{
    AD_HOLD_TRAPS_IF_ON;
    double *adjoints;
    AD_TRY(ad_storage_adjoints(tape, &adjoints));
    const uint64_t length = ad_tape_length(tape);
    uint64_t end = tape->swept_whole ? length : 0, node;
    for (size_t j = 0; j < m; j++) {
        if (!y[j].id_)
            continue;
        AD_TRY(ad_tape_locate(tape, y[j], "y", j, &node));
        adjoints[node] += seeds[j];
        end = AD_MAX(end, node + 1);
    }
    tape->sweeping = true;
    ad_view_hooks *view_hooks = tape->view_hooks;
    ad_status status = view_hooks ? view_hooks->before(view_hooks, end) : AD_OK;
    if (status == AD_OK) {
        /* Adjoints can be cleared only if nothing reads them afterwards, as pullbacks and the
         * analysis of influence do. */
        const bool plain = tape->calls.count == 0 && ad_roots_are_cut_off(tape, adjoints, end);
        if (plain && wanted < end) {
            ad_propagate_and_clear(tape, adjoints, wanted, end);
            tape->cleared = (ad_node_range){wanted, length};
            end = wanted;
        }
        if (plain)
            ad_propagate(tape, adjoints, 0, end);
        else
            status = ad_sweep_range(tape, adjoints, 0, end);
        status = view_hooks ? view_hooks->after(view_hooks, status) : status;
    }
    tape->sweeping = false;
    *result = adjoints;
    return status;
}

ad_status ad_sweep(ad_tape *tape, const ad_real *y, const double *seeds, size_t m,
                   const double **result)
{
    return sweep(tape, y, seeds, m, UINT64_MAX, result);
}

static ad_status sweep_and_read(ad_tape *tape, const ad_real *y, const double *seeds, size_t m,
                                const ad_real *x, size_t n, double *gradient)
{
    tape->swept_while_open |= tape->recording;
    const uint64_t first = ad_tape_cursor(tape)->first, length = ad_tape_length(tape);
    uint64_t wanted = 0;
    for (size_t i = 0; i < n; i++)
        wanted = AD_MAX(wanted, x[i].id_ - first + 1);
    const double *adjoints;
    AD_TRY(sweep(tape, y, seeds, m, wanted, &adjoints));
    for (size_t i = 0; i < n; i++) {
        uint64_t node = x[i].id_ - first;
        if (node >= length)
            return ad_tape_locate(tape, x[i], "x", i, &node);
        gradient[i] = adjoints[node];
    }
    return AD_OK;
}

static ad_status vjp(ad_tape *tape, const ad_real *y, const double *seeds, size_t m,
                     const ad_real *x, size_t n, double *gradient)
{
    AD_TRY(ad_tape_claim(tape));
    ad_status status = AD_OK;
    const bool lacking = (m && (!y || !seeds)) || (n && (!x || !gradient));
    if (lacking)
        status = ad_fail(AD_ERROR_ARGUMENT, "the arrays given to a sweep must not be NULL");
    status = ad_tape_notify(tape, AD_SWEEP_BEGINS_, status);
    if (!lacking && status == AD_OK)
        status =
            ad_tape_notify(tape, AD_SWEEP_ENDS_, sweep_and_read(tape, y, seeds, m, x, n, gradient));
    ad_tape_unclaim(tape);
    return status;
}

/* Fills the output of a failed sweep with NaN, so that it cannot pass for a gradient. */
static ad_status poison_on_failure(ad_status status, double *output, size_t count)
{
    for (size_t i = 0; status != AD_OK && output && i < count; i++)
        output[i] = NAN;
    return status;
}

/* Does the same to the adjoints of the tape's views, and preserves the error's message. */
static ad_status poison_views_on_failure(const ad_tape *tape, ad_status status)
{
    if (status == AD_OK)
        return AD_OK;
    char message[AD_MESSAGE_SIZE];
    snprintf(message, sizeof message, "%s", ad_last_error());
    if (ad_tape_check_readable(tape) == AD_OK && tape->view_hooks)
        tape->view_hooks->poison(tape->view_hooks);
    return ad_fail(status, "%s", message);
}

ad_status ad_vjp(ad_tape *tape, const ad_real *y, const double *seeds, size_t m, const ad_real *x,
                 size_t n, size_t k, double *gradients)
{
    return poison_views_on_failure(
        tape, k == 1 ? poison_on_failure(vjp(tape, y, seeds, m, x, n, gradients), gradients, n)
                     : ad_vector_vjp(tape, y, seeds, m, x, n, k, gradients));
}

ad_status ad_grad(ad_tape *tape, ad_real y, const ad_real *x, size_t n, double *gradient)
{
    return ad_vjp(tape, &y, &(double){1}, 1, x, n, 1, gradient);
}

ad_status ad_jacobian(ad_tape *tape, const ad_real *y, size_t m, const ad_real *x, size_t n,
                      double *jacobian)
{
    ad_status status = ad_tape_check_no_error(tape);
    for (size_t j = 0; j < m && status == AD_OK; j++)
        status =
            vjp(tape, y ? &y[j] : NULL, &(double){1}, 1, x, n, jacobian ? jacobian + j * n : NULL);
    return poison_views_on_failure(tape, poison_on_failure(status, jacobian, m * n));
}
