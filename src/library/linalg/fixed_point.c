/* ad_fixed_point, which differentiates the solution of z = step(z) without recording the iteration.
 * Once that has converged (iterate.h), the tape gets:
 *
 *     the series node,   next = step(z),   x = next
 *
 * Let J be the step's Jacobian with respect to z, and x' the adjoint of the result. By the implicit
 * function theorem, the adjoints of the step's parameters are what a sweep of the step gives them
 * for the seed
 *
 *     x' + J^T x' + (J^T)^2 x' + ...
 *
 * The ordinary sweep takes the first term through the step, and leaves the second as the adjoint of
 * z. The series node comes next. It moves that term to `next` and sweeps the step again
 * (resweep.h), and so on until the terms have died away. */
#include "base/fpu.h"
#include "library/linalg/elementwise.h"
#include "library/linalg/iterate.h"
#include "library/linalg/resweep.h"
#include "view/state/copy.h"

#include <adtape/branch.h>
#include <adtape/ops.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

/* What the series node keeps for the sweep. */
typedef struct series_node {
    ad_recorded_call step;
    double tolerance, negligible;
    int64_t max_iterations;
    char name[];
} series_node;

static void release(void *data)
{
    series_node *r = data;
    ad_recorded_call_drop(&r->step);
    free(r);
}

/* The maxima that measure_term finds over the entries of a term. */
enum {
    LARGEST,
    LARGEST_UNCONVERGED, /* among the entries that have not yet died away */
    ANY_CHANGING,        /* 1 if some entry differs from that of the term before last */
    TERM_SIZES
};

/* The views that measure_term reads. */
enum {
    PEAKS,   /* the largest size that each entry has had in any term */
    EARLIER, /* the term before last, so that an entry whose sign alternates counts as steady */
    TERM,
    TERM_VIEWS
};

/* A relative change of an entry that rounding can explain: 4,096 times DBL_EPSILON. */
#define STEADY 0x1p-40

/* Each entry of a term is compared with the largest that the same entry has been, so units do not
 * matter. Nor does the rate of convergence: a slow one enlarges the sum and the omitted terms
 * alike. */
static void measure_term(const ad_measured *element, const void *tolerance)
{
    ad_real *v = element->values;
    const ad_real size = ad_size_of(v[TERM]), peak = ad_fmax(v[PEAKS], size);
    const ad_real converged_size = ad_fma(*(const double *)tolerance, peak, DBL_MIN);
    const ad_real is_unconverged = ad_gt(size, converged_size);
    element->sizes[LARGEST] = size;
    element->sizes[LARGEST_UNCONVERGED] = ad_select(is_unconverged, size, 0);
    element->sizes[ANY_CHANGING] =
        ad_gt(ad_size_of(ad_sub(v[TERM], v[EARLIER])),
              ad_select(is_unconverged, ad_mul(STEADY, size), converged_size));
    v[PEAKS] = peak;
    v[EARLIER] = v[TERM];
}

/* Sweeps the step with one term of the series after another, until they have converged. */
static ad_status add_terms(const ad_resweep *resweep, void *data)
{
    const series_node *r = data;
    if (ad_adjoint_is_zero(&r->step.x))
        return AD_OK;
    AD_SCOPED_VIEW peaks = {0};
    AD_SCOPED_VIEW even = {0};
    AD_SCOPED_VIEW odd = {0};
    AD_TRY(ad_callback_zeros(&r->step.x, &peaks));
    AD_TRY(ad_callback_zeros(&r->step.x, &even));
    AD_TRY(ad_callback_zeros(&r->step.x, &odd));
    const ad_measuring pass = {.measure = measure_term,
                               .user = &r->tolerance,
                               .written = 1U << PEAKS | 1U << EARLIER,
                               .sizes = TERM_SIZES};
    double peak = 0;
    for (int64_t k = 0, limit = r->max_iterations;; k++) {
        ad_view term;
        double sizes[TERM_SIZES];
        AD_TRY(ad_adjoint_open(&r->step.x, &term));
        AD_TRY(ad_measure_elements(&pass, (ad_view[]){peaks, k % 2 ? odd : even, term}, TERM_VIEWS,
                                   sizes));
        peak = fmax(peak, sizes[LARGEST]);
        const bool has_shrunk = sizes[LARGEST] <= r->tolerance * peak;
        if (has_shrunk)
            limit = ad_steps_for_small_entries(r->max_iterations);
        const double negligible = ad_negligible_size(r->negligible, k == limit, peak);
        /* If the step conserves something, such as a mean or a boundary value, the terms tend to a
         * constant and not to 0. That constant is the derivative with respect to the first guess,
         * which gets no adjoint, so the series may stop there. */
        const bool is_conserved = has_shrunk && sizes[ANY_CHANGING] == 0;
        if (isfinite(peak) && (sizes[LARGEST_UNCONVERGED] <= negligible || is_conserved))
            return AD_OK;
        if (k == limit || !isfinite(peak))
            return ad_fail(AD_ERROR_NUMERIC,
                           "the adjoint of \"%.100s\" did not converge: an entry's update was "
                           "still %.3g after %" PRId64 " iterations; check that the step contracts "
                           "there and that its seeds are finite, or raise max_iterations",
                           r->name, isfinite(peak) ? sizes[LARGEST_UNCONVERGED] : peak, k);
        AD_TRY(ad_resweep_once(resweep, &term));
    }
}

static ad_status pull_back(const ad_call *call, const ad_tape *tape, double *adjoints)
{
    const series_node *r = call->data;
    return ad_resweep_with(call, tape, adjoints, &r->step, add_terms);
}

static ad_status record_series_node(const ad_fixed_point_spec *spec, const ad_view *current,
                                    const ad_view *next, series_node **made)
{
    const size_t name_bytes = strlen(spec->name) + 1;
    series_node *r = malloc(sizeof *r + name_bytes);
    *made = r;
    if (!r)
        return ad_fail_memory();
    *r = (series_node){.step = {.x = ad_view_hold(current), .result = ad_view_hold(next)},
                       .tolerance = spec->tolerance,
                       .negligible = spec->negligible,
                       .max_iterations = spec->max_iterations};
    memcpy(r->name, spec->name, name_bytes);
    return ad_record_call(
        (ad_call){.name = r->name, .pullback = pull_back, .release = release, .data = r},
        sizeof *r + name_bytes, NULL, 0);
}

/* How far the last step may move an entry when it is taken again. It need not repeat exactly, since
 * the step may hold sums whose order is not fixed. */
static double slack_of(const ad_fixed_point_spec *spec, ad_sizes last_step)
{
    return 2 * spec->tolerance * last_step.of_a + 16 * last_step.of_difference;
}

/* Refuses a step that remembers its earlier arguments, as momentum does. Such an iteration
 * converges all the same, but one recorded call would lack the derivatives through that memory. The
 * test calls the step at a displaced point and then at the solution again, which changes nothing
 * for a step without memory. `current` has converged, both before and after. */
static ad_status check_stateless(const ad_fixed_point_spec *spec, const ad_callback *step,
                                 const ad_view *current, ad_sizes *last_step)
{
    /* A dependence of 1% on the displaced call is refused. The error of an inner solver that keeps
     * its last guess is tolerated, up to the product of the two, 1e-4. */
    const double displacement = 1e-2, weight = 1e-2;
    AD_SCOPED_VIEW x = {0};
    AD_SCOPED_VIEW result = {0};
    AD_TRY(ad_callback_temporary(current, &x));
    AD_TRY(ad_callback_temporary(current, &result));
    AD_TRY(ad_copy_values(&x, current));
    AD_TRY(ad_linear_combination(1 - displacement, &x, 0, &x));
    /* The displaced point is no iterate, so the step may refuse it. */
    const ad_status status = ad_callback_overwrite(step, &result, &x);
    AD_TRY(status == AD_ERROR_CALLBACK ? AD_OK : status);
    AD_TRY(ad_copy_values(&x, current));
    AD_TRY(ad_callback_overwrite(step, &result, &x));
    ad_sizes again;
    AD_TRY(ad_measure(&result, &x, &again));
    const double excess = again.of_difference - slack_of(spec, *last_step);
    if (excess > weight * displacement * last_step->of_a && ad_recording_is_open())
        return ad_fail(AD_ERROR_NUMERIC,
                       "the step of \"%.100s\" depends on its earlier calls, so its slopes cannot "
                       "be recorded; make all that carries over a part of the iterate",
                       spec->name);
    return excess > 0 ? ad_iterate(spec, &x, current, last_step) : AD_OK;
}

/* Fails if the recorded step did not reproduce the last unrecorded one. */
static ad_status check_repeated(const ad_fixed_point_spec *spec, const ad_view *current,
                                const ad_view *next, ad_sizes last_step)
{
    ad_sizes again;
    AD_TRY(ad_measure(next, current, &again));
    if (again.of_difference <= slack_of(spec, last_step))
        return AD_OK;
    return ad_fail(AD_ERROR_NUMERIC,
                   "the last step of \"%.100s\" moved an entry by %.3g when it was repeated; "
                   "let nothing carry over between calls, and return each failure",
                   spec->name, again.of_difference);
}

static ad_status fixed_point(ad_view *x, ad_fixed_point_spec spec)
{
    if (!spec.step || spec.max_iterations < 0)
        return ad_fail(AD_ERROR_ARGUMENT, "ad_fixed_point: %s",
                       spec.step ? "max_iterations is negative; give 0 for the default"
                                 : "the step must not be NULL");
    AD_TRY(ad_callback_check("ad_fixed_point", x, spec.name, spec.tolerance, spec.negligible));
    spec.tolerance = spec.tolerance > 0 ? spec.tolerance : 1e-10;
    spec.max_iterations = spec.max_iterations ? spec.max_iterations : 10000;
    const ad_callback step = {
        .name = spec.name, .role = "step", .function = spec.step, .user = spec.user};
    AD_SCOPED_VIEW current = {0};
    AD_SCOPED_VIEW next = {0};
    AD_TRY(ad_callback_variable(x, &current));
    AD_TRY(ad_callback_variable(x, &next));
    ad_sizes last_step;
    AD_TRY(ad_iterate(&spec, x, &current, &last_step));
    /* The check can change the solution's last bits. So it runs with no recording too, or a
     * checkpointed step would not give the same bits when it is recorded. */
    if (x->spec.adjoint)
        AD_TRY(check_stateless(&spec, &step, &current, &last_step));

    series_node *r = NULL;
    if (current.spec.adjoint)
        AD_TRY(record_series_node(&spec, &current, &next, &r));
    AD_TRY(ad_callback_record(&step, &next, &current));
    if (r)
        AD_TRY(ad_recorded_call_close(&r->step));
    AD_TRY(check_repeated(&spec, &current, &next, last_step));
    return ad_deep_copy(x, &next);
}

ad_status ad_fixed_point(const ad_fixed_point_spec *spec, ad_view *x)
{
    AD_HOLD_TRAPS;
    if (!x || !spec)
        return ad_tape_keep_error(ad_fail_null(spec ? "the view" : "spec"));
    return ad_tape_keep_error(fixed_point(x, *spec));
}
