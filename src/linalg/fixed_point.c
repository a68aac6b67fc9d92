/* A fixed-point iteration. The tape gets, for the converged iterate z:
 *
 *   a node that repeats,  next = step(z),  x = next
 *
 * With J the step's Jacobian for z, the step's parameters are due their share of the sum
 * of (J^T)^k x' over all k. The sweep brings the first term through the step, and leaves
 * the second with z. The node moves it to `next` and sweeps the step again, until the terms
 * have died away. Parameters add up their shares as they always do. But the adjoint of a
 * scalar or view that the step writes would act as a seed again, so it is set aside. */
#include "array/measure.h"
#include "base/fpu.h"
#include "ledger/copy.h"
#include "linalg/callback.h"
#include "loop/fold.h"
#include "tape/sweep.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct iteration {
    ad_view current, next;
    uint64_t end; /* of the step's nodes; 0 while they are being recorded */
    double tolerance;
    int64_t max_iterations;
    ad_view *written; /* by the step, borrowed */
    size_t written_count;
    char name[];
} iteration;

static void release(void *data)
{
    iteration *it = data;
    ad_view_drop(&it->current);
    ad_view_drop(&it->next);
    free(it->written);
    free(it);
}

static ad_status move_term(const iteration *it)
{
    const ad_view term = ad_view_adjoint_part(&it->current);
    ad_view seeds;
    AD_TRY(ad_adjoint_open_fresh(&it->next, &seeds, &(bool){false}));
    AD_TRY(ad_copy_values(&seeds, &term));
    return ad_adjoint_clear(&it->current);
}

/* Moves the adjoint behind a view into `total`, which is made when first needed. */
static ad_status set_aside(const ad_view *view, ad_view *total)
{
    if (ad_adjoint_is_zero(view))
        return AD_OK;
    if (ad_view_overlaps_itself(view))
        return ad_fail(AD_ERROR_ARGUMENT,
                       "a fixed point's step writes part of a view that overlaps itself, %s; give "
                       "it scratch space of its own",
                       ad_view_words(view).text);
    if (!total->buffer) {
        AD_TRY(ad_callback_temporary(view, total));
        AD_TRY(ad_zero_values(total));
    }
    const ad_view adjoint = ad_view_adjoint_part(view);
    AD_TRY(ad_add_folded(total, &adjoint));
    return ad_adjoint_clear(view);
}

static ad_status put_back(const ad_view *view, const ad_view *total)
{
    if (!total->buffer)
        return AD_OK;
    ad_view adjoint;
    AD_TRY(ad_adjoint_open(view, &adjoint));
    return ad_add_folded(&adjoint, total);
}

/* The step's own scalars and views start each sweep at 0. The totals gather what they had. */
static ad_status add_terms(const iteration *it, const ad_tape *tape, double *adjoints,
                           uint64_t begin, double *totals, ad_view *view_totals)
{
    double first, size;
    AD_TRY(ad_measure_adjoint(&it->current, &first));
    size = first;
    for (int64_t k = 0; !(isfinite(size) && size <= it->tolerance * first); k++) {
        if (k == it->max_iterations || !isfinite(size))
            return ad_fail(AD_ERROR_NUMERIC,
                           "the adjoint of \"%.100s\" did not converge: its update went from %.3g "
                           "to %.3g in %" PRId64 " iterations; check that the step contracts "
                           "there and that its seeds are finite, or raise max_iterations",
                           it->name, first, size, k);
        for (uint64_t node = begin; node < it->end; node++) {
            totals[node - begin] += adjoints[node];
            adjoints[node] = 0;
        }
        for (size_t v = 0; v < it->written_count; v++)
            if (it->written[v].buffer != it->next.buffer)
                AD_TRY(set_aside(&it->written[v], &view_totals[v]));
        AD_TRY(move_term(it));
        AD_TRY(ad_sweep_stretch(tape, adjoints, begin, it->end));
        AD_TRY(ad_measure_adjoint(&it->current, &size));
    }
    return AD_OK;
}

static ad_status pull_back(const ad_call *call, const ad_tape *tape, double *adjoints)
{
    const iteration *it = call->data;
    const uint64_t begin = call->node + 1;
    if (it->end == 0)
        return ad_fail(AD_ERROR_STATE, "the step of \"%.100s\" swept the tape that is recording it",
                       it->name);
    AD_SCOPED double *totals = ad_array_new(it->end - begin, sizeof *totals);
    AD_SCOPED ad_view *view_totals = ad_array_new(it->written_count, sizeof *view_totals);
    if (!totals || !view_totals)
        return ad_fail_memory();
    ad_status status = add_terms(it, tape, adjoints, begin, totals, view_totals);
    for (size_t v = 0; v < it->written_count; v++) {
        if (status == AD_OK)
            status = put_back(&it->written[v], &view_totals[v]);
        ad_view_drop(&view_totals[v]);
    }
    AD_TRY(status);
    for (uint64_t node = begin; node < it->end; node++)
        adjoints[node] += totals[node - begin];
    AD_TRY(ad_adjoint_clear(&it->current));
    return ad_adjoint_clear(&it->next);
}

static ad_status record_repeat(const ad_fixed_point_spec *spec, const ad_view *current,
                               const ad_view *next, iteration **made)
{
    const size_t name_bytes = strlen(spec->name) + 1;
    iteration *it = *made = malloc(sizeof *it + name_bytes);
    if (!it)
        return ad_fail_memory();
    *it = (iteration){ad_view_hold(current), ad_view_hold(next), .tolerance = spec->tolerance,
                      .max_iterations = spec->max_iterations};
    memcpy(it->name, spec->name, name_bytes);
    return ad_record_call(
        (ad_call){.name = it->name, .pullback = pull_back, .release = release, .data = it},
        sizeof *it + name_bytes, NULL, 0);
}

static bool has_settled(ad_sizes sizes, double tolerance)
{
    return isfinite(sizes.of_a) && sizes.of_difference <= tolerance * fmax(1, sizes.of_a);
}

/* Finds the iterate that the step leaves within the tolerance. */
static ad_status converge(const ad_fixed_point_spec *spec, const ad_callback *step,
                          const ad_view *guess, const ad_view *converged)
{
    AD_SCOPED_VIEW even = {0};
    AD_SCOPED_VIEW odd = {0};
    AD_TRY(ad_callback_temporary(guess, &even));
    AD_TRY(ad_callback_temporary(guess, &odd));
    AD_TRY(ad_copy_values(&even, guess));
    ad_sizes sizes = {0};
    int64_t k = 0;
    for (; k < spec->max_iterations && isfinite(sizes.of_a); k++) {
        ad_view *current = k % 2 ? &odd : &even, *next = k % 2 ? &even : &odd;
        AD_TRY(ad_zero_values(next));
        AD_TRY(ad_callback_run(step, next, current));
        AD_TRY(ad_measure(next, current, &sizes));
        if (has_settled(sizes, spec->tolerance))
            return ad_copy_values(converged, current);
    }
    return ad_fail(AD_ERROR_NUMERIC,
                   "\"%.100s\" did not converge: step %" PRId64 " still moved an entry by %.3g; "
                   "check that the step contracts, or raise max_iterations or the tolerance",
                   spec->name, k, sizes.of_difference);
}

static ad_status fixed_point(ad_view *x, ad_fixed_point_spec spec)
{
    AD_TRY(ad_check_reserved(&spec));
    if (!spec.step || spec.max_iterations < 0)
        return ad_fail(AD_ERROR_ARGUMENT, "ad_fixed_point: %s",
                       spec.step ? "max_iterations is negative; give 0 for the default"
                                 : "the step must not be NULL");
    AD_TRY(ad_callback_check("ad_fixed_point", x, spec.name, spec.tolerance));
    spec.tolerance = spec.tolerance > 0 ? spec.tolerance : 1e-10;
    spec.max_iterations = spec.max_iterations ? spec.max_iterations : 10000;
    const ad_callback step = {spec.name, "step", spec.step, spec.user};
    AD_SCOPED_VIEW current = {0};
    AD_SCOPED_VIEW next = {0};
    AD_TRY(ad_callback_variable(x, &current));
    AD_TRY(ad_callback_variable(x, &next));
    AD_TRY(converge(&spec, &step, x, &current));

    iteration *it = NULL;
    if (current.spec.adjoint)
        AD_TRY(record_repeat(&spec, &current, &next, &it));
    AD_TRY(ad_callback_record(&step, &next, &current));
    if (it) {
        AD_TRY(ad_ledger_list_redone(&it->written, &it->written_count));
        it->end = ad_tape_length(ad_tape_current());
    }
    /* The step was taken again. The slack is for sums whose order is not fixed. */
    ad_sizes sizes;
    AD_TRY(ad_measure(&next, &current, &sizes));
    if (!has_settled(sizes, 2 * spec.tolerance))
        return ad_fail(AD_ERROR_NUMERIC,
                       "the last step of \"%.100s\" moved an entry by %.3g when it was repeated; "
                       "let nothing carry over between calls, and return each failure",
                       spec.name, sizes.of_difference);
    return ad_deep_copy(x, &next);
}

ad_status ad_fixed_point(const ad_fixed_point_spec *spec, ad_view *x)
{
    AD_HOLD_TRAPS;
    if (!x || !spec)
        return ad_tape_keep(ad_fail_null(spec ? "the view" : "spec"));
    return ad_tape_keep(fixed_point(x, *spec));
}
