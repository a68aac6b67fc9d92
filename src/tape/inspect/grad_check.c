/* ad_grad_check, which compares a gradient with central differences.
 *
 * No one step size suits every function. So for each input it tries a sequence of shrinking steps,
 * and applies Richardson extrapolation to the last few. It trusts the estimate with the smallest
 * error, which counts both truncation and rounding. */
#include "base/fpu.h"
#include "tape/inspect/graph.h"
#include "tape/sweep.h"

#include <float.h>
#include <math.h>

enum {
    ORDERS = 4 /* the steps that one extrapolation uses */
};

/* The factor by which each step is smaller than the last. It is not 2, so that the steps do not all
 * hit the same phase of a periodic function. */
#define STEP_RATIO 1.7

typedef struct checker {
    ad_scalar_function function;
    void *user;
    ad_tape *tape;
    size_t n;
    double *point;
    ad_real *inputs;
    double tolerance;
    double noise; /* a bound on the rounding error of one evaluation */
} checker;

/* A derivative by differences, and an estimate of its error. */
typedef struct estimate {
    double slope, error;
} estimate;

static ad_status evaluate(const checker *c, ad_real *y)
{
    AD_TRY(ad_tape_begin(c->tape));
    AD_TRY(ad_inputs(c->inputs, c->point, c->n));
    {
        AD_RESUME_TRAPS;
        *y = c->function(c->inputs, c->n, c->user);
    }
    return ad_tape_end(c->tape);
}

/* Computes the gradient, and bounds the rounding error of y. Each node's rounding error reaches y
 * multiplied by its adjoint. Unlike the size of y alone, the sum of those accounts for
 * cancellation. */
static ad_status differentiate(checker *c, double *gradient)
{
    ad_real y;
    AD_TRY(evaluate(c, &y));
    AD_TRY(ad_grad(c->tape, y, c->inputs, c->n, gradient));
    if (!isfinite(y.value_))
        return ad_fail(AD_ERROR_NUMERIC,
                       "the function is %g at x; ad_tape_find_nonfinite tells where that arose",
                       y.value_);
    AD_SCOPED double *values = NULL;
    const double *adjoints;
    AD_TRY(ad_tape_values(c->tape, &values));
    AD_TRY(ad_sweep(c->tape, &y, &(double){1}, 1, &adjoints));
    for (uint64_t node = 0; node < ad_tape_length(c->tape); node++)
        if (isfinite(values[node] * adjoints[node]))
            c->noise += DBL_EPSILON * fabs(values[node] * adjoints[node]);
    c->noise = fmax(c->noise, DBL_EPSILON * fabs(y.value_));
    return AD_OK;
}

/* The function's value with input i set to x. A wide step may leave the domain of a user's solver.
 * That gives NaN, so that only the estimates which use this step are lost. */
static ad_status value_at(const checker *c, size_t i, double x, double *value)
{
    const double kept = c->point[i];
    ad_real y;
    c->point[i] = x;
    const ad_status status = evaluate(c, &y);
    c->point[i] = kept;
    *value = status == AD_OK ? y.value_ : NAN;
    return status == AD_ERROR_CALLBACK || status == AD_ERROR_NUMERIC ? AD_OK : status;
}

/* Takes the central difference for input i with this step, and adds it to Richardson's table. `row`
 * is the table's last row. */
static ad_status extrapolate(const checker *c, size_t i, double step, double *row, estimate *next)
{
    const double right = c->point[i] + step, left = c->point[i] - step;
    double high, low, weight = 1, above = NAN;
    AD_TRY(value_at(c, i, right, &high));
    AD_TRY(value_at(c, i, left, &low));
    double slope = (high - low) / (right - left);
    for (int order = 0; order < ORDERS - 1; order++) {
        above = row[order];
        row[order] = slope;
        weight *= STEP_RATIO * STEP_RATIO;
        slope += (slope - above) / (weight - 1);
    }
    const double noise = c->noise + DBL_EPSILON * fmax(fabs(high), fabs(low));
    *next = (estimate){slope, fabs(slope - above) + 2 * noise / step};
    return AD_OK;
}

/* Estimates the derivative for input i. It stops early once the estimate confirms the `claimed`
 * one. */
static ad_status estimate_slope(const checker *c, size_t i, double claimed, estimate *best)
{
    const double size = fabs(c->point[i]), allowed = c->tolerance * fabs(claimed);
    const double least = fmax(1e-10 * (size == 0 ? 1 : size), DBL_MIN);
    double row[ORDERS - 1] = {NAN, NAN, NAN}, step = fmax(size, 1) / 16;
    *best = (estimate){NAN, INFINITY};
    while (step >= least) {
        estimate next;
        AD_TRY(extrapolate(c, i, step, row, &next));
        /* If two estimates contradict each other, the wider step crossed a kink or a jump. */
        if (next.error < best->error ||
            fabs(next.slope - best->slope) > 10 * (next.error + best->error))
            *best = next;
        if (best->error + fabs(best->slope - claimed) < allowed)
            break;
        step /= STEP_RATIO;
    }
    return AD_OK;
}

static ad_status compare(checker *c, double *gradient)
{
    AD_TRY(differentiate(c, gradient));
    size_t worst = 0, wrong = 0;
    estimate at_worst = {0};
    double highest = 0;
    for (size_t i = 0; i < c->n; i++) {
        estimate found;
        AD_TRY(estimate_slope(c, i, gradient[i], &found));
        const double gap = fabs(gradient[i] - found.slope);
        const double allowed = found.error + c->tolerance * fabs(gradient[i]);
        if (isfinite(gap) && gap <= allowed)
            continue;
        const double severity =
            isfinite(gap) ? gap / fmax(fabs(gradient[i]), fabs(found.slope)) : INFINITY;
        wrong++;
        if (severity > highest) {
            highest = severity;
            worst = i;
            at_worst = found;
        }
    }
    if (!wrong)
        return AD_OK;
    return ad_fail(AD_ERROR_NUMERIC,
                   "gradient[%zu] is %.10g, but differences give %.10g, within %.2g; %zu of %zu "
                   "entries disagree. Check your rules, and that the function is smooth at x",
                   worst, gradient[worst], at_worst.slope, at_worst.error, wrong, c->n);
}

ad_status ad_grad_check(ad_scalar_function function, void *user, const double *x, size_t n,
                        const ad_grad_check_options *options)
{
    AD_HOLD_TRAPS;
    if (!function || (n && !x))
        return ad_fail_null("the function and x");
    const double tolerance = options ? options->tolerance : 0;
    if (!(tolerance >= 0))
        return ad_fail(AD_ERROR_ARGUMENT,
                       "ad_grad_check: a tolerance of %g; it must not be negative", tolerance);
    AD_SCOPED double *point = ad_array_new(n, 2 * sizeof *point);
    AD_SCOPED ad_real *inputs = ad_array_new(n, sizeof *inputs);
    if (!point || !inputs)
        return ad_fail_memory();
    for (size_t i = 0; i < n; i++) {
        if (!isfinite(x[i]))
            return ad_fail(AD_ERROR_ARGUMENT, "ad_grad_check: x[%zu] is %g; it must be finite", i,
                           x[i]);
        point[i] = x[i];
    }
    checker c = {.function = function,
                 .user = user,
                 .tape = ad_tape_new(),
                 .n = n,
                 .point = point,
                 .inputs = inputs,
                 .tolerance = tolerance == 0 ? 1e-6 : tolerance};
    const ad_status status = c.tape ? compare(&c, point + n) : AD_ERROR_MEMORY;
    ad_tape_free(c.tape);
    return status;
}
