/* The value and the slopes of each operation in fused.h. A change to the order of the arithmetic
 * here needs the same change in ir/expand.c. */
#include "ops/fused.h"

#include "ops/scalar.h"

#include <string.h>

static double sum(const double *x, size_t n, double *slopes)
{
    double total = 0;
    for (size_t i = 0; i < n; i++) {
        total += x[i];
        slopes[i] = 1;
    }
    return total;
}

static double dot(const double *x, size_t n, double *slopes)
{
    const size_t half = n / 2;
    double total = 0;
    for (size_t i = 0; i < half; i++) {
        total += x[i] * x[half + i];
        slopes[i] = x[half + i];
        slopes[half + i] = x[i];
    }
    return total;
}

/* Each slope is the product of the operands before it times that of those after it. Dividing the
 * whole product by the operand would fail at 0.
 *
 * The tape keeps no values, but tape/powers.c needs to know which factors are 0. So where
 * the product is 0, just those factors have a slope that is not +0. */
static double product(const double *x, size_t n, double *slopes)
{
    double before = 1, after = 1;
    for (size_t i = 0; i < n; i++) {
        slopes[i] = before;
        before *= x[i];
    }
    for (size_t i = n; i-- > 0;) {
        slopes[i] = MULZ(slopes[i], after);
        after = MULZ(after, x[i]);
    }
    for (size_t i = 0; before == 0 && i < n; i++)
        if (slopes[i] == 0)
            slopes[i] = x[i] == 0 ? -0.0 : 0;
    return before;
}

static double squared_norm(const double *x, size_t n, double *slopes)
{
    double total = 0;
    for (size_t i = 0; i < n; i++) {
        total += x[i] * x[i];
        slopes[i] = 2 * x[i];
    }
    return total;
}

/* The Euclidean norm. At the origin its slopes are 0, as that of fabs is. */
static double norm(const double *x, size_t n, double *slopes)
{
    double largest = 0, total = 0;
    for (size_t i = 0; i < n; i++)
        largest = FMAX(fabs(x[i]), largest);
    double scale = largest < AD_NORM_SMALL ? AD_NORM_SCALE : 1;
    if (largest > AD_NORM_LARGE)
        scale = 1 / AD_NORM_SCALE;
    for (size_t i = 0; i < n; i++)
        total += (x[i] * scale) * (x[i] * scale);
    const double root = sqrt(total);
    for (size_t i = 0; i < n; i++)
        slopes[i] = root == 0 ? 0 : x[i] * scale / root;
    return root / scale;
}

static double logsumexp(const double *x, size_t n, double *slopes)
{
    double largest = -INFINITY, ties = 0, rest = 0;
    for (size_t i = 0; i < n; i++)
        largest = FMAX(x[i], largest);
    /* The largest terms are exactly 1. Kept apart, they do not absorb the others. */
    for (size_t i = 0; i < n; i++) {
        slopes[i] = exp(GAP(x[i], largest));
        ties += x[i] == largest;
        rest += x[i] == largest ? 0 : slopes[i];
    }
    const double excess = (ties - 1) + rest;
    for (size_t i = 0; i < n; i++)
        slopes[i] /= 1 + excess;
    return largest + log1p(excess);
}

/* Horner's rule in x[0], for the coefficients x[1], x[2] ... of the rising powers. A slope of 0 for
 * x is -0 just where x is 0, which tape/powers.c needs to know. */
static double polynomial(const double *x, size_t n, double *slopes)
{
    double value = n > 1 ? x[n - 1] : 0, slope = 0, power = 1;
    for (size_t k = n - 1; k-- > 1;) {
        slope = MULZ(slope, x[0]) + value;
        value = value * x[0] + x[k];
    }
    slopes[0] = slope != 0 ? slope : x[0] == 0 ? -0.0 : 0;
    for (size_t k = 1; k < n; k++) {
        slopes[k] = power;
        power *= x[0];
    }
    return value;
}

bool ad_knots_are_valid(const double *knots, size_t n)
{
    for (size_t k = 1; k < n; k++)
        if (!(knots[k - 1] < knots[k]))
            return false;
    return n > 0 && isfinite(knots[0]) && isfinite(knots[n - 1]);
}

/* Linear interpolation, which is constant beyond the first and the last knot. */
static double interpolate(const double *x, size_t n, double *slopes)
{
    const size_t count = n / 2;
    const double *knots = x + 1, *values = knots + count;
    double *knot_slopes = slopes + 1, *value_slopes = knot_slopes + count;
    memset(slopes, 0, n * sizeof *slopes);
    if (count == 1 || x[0] < knots[0] || x[0] > knots[count - 1]) {
        const size_t end = x[0] < knots[0] ? 0 : count - 1;
        value_slopes[end] = 1;
        return values[end];
    }
    size_t k = 0;
    for (size_t intervals = count - 1; intervals > 1; intervals -= intervals / 2)
        if (knots[k + intervals / 2] <= x[0])
            k += intervals / 2;
    const double width = knots[k + 1] - knots[k], t = (x[0] - knots[k]) / width;
    slopes[0] = (values[k + 1] - values[k]) / width;
    knot_slopes[k] = -MULZ(1 - t, slopes[0]);
    knot_slopes[k + 1] = -MULZ(t, slopes[0]);
    value_slopes[k] = 1 - t;
    value_slopes[k + 1] = t;
    return MULZ(1 - t, values[k]) + MULZ(t, values[k + 1]);
}

/* A user's ad_rule. The slopes of its operands are the given partials; the value and the partials
 * themselves have none. */
static double rule(const double *x, size_t n, double *slopes)
{
    const size_t count = n / 2;
    memset(slopes, 0, n * sizeof *slopes);
    memcpy(slopes + 1, x + 1 + count, count * sizeof *slopes);
    return x[0];
}

const ad_fused_info ad_fused_ops[AD_FUSED_COUNT] = {
    [AD_FUSED_SUM] = {.name = "sum", .evaluate = sum},
    [AD_FUSED_DOT] = {.name = "dot", .evaluate = dot},
    [AD_FUSED_PRODUCT] = {.name = "product", .evaluate = product},
    [AD_FUSED_SQUARED_NORM] = {.name = "squared_norm", .evaluate = squared_norm},
    [AD_FUSED_NORM] = {.name = "norm", .evaluate = norm},
    [AD_FUSED_LOGSUMEXP] = {.name = "logsumexp", .evaluate = logsumexp},
    [AD_FUSED_POLYNOMIAL] = {.name = "polynomial", .evaluate = polynomial},
    [AD_FUSED_INTERPOLATE] = {.name = "interpolate", .evaluate = interpolate},
    [AD_FUSED_RULE] = {.name = "rule", .evaluate = rule},
    [AD_FUSED_UNIFORM] = {.name = "random_uniform", .evaluate = NULL},
    [AD_FUSED_NORMAL] = {.name = "random_normal", .evaluate = NULL},
};
