/* What a sample's numbers must be, found without the library.
 *
 * Each operation's slopes are differences of its definition in higher precision,
 * and the chain rule joins them. Every number carries a bound on how far correct
 * double arithmetic may stray from it. A near tie or bad conditioning shows as a
 * bound that is no longer small, and the number is then unknown. */
#ifndef TESTS_PROPERTY_ORACLE_H
#define TESTS_PROPERTY_ORACLE_H

#include "property/sample.h"

/* A number that correct code must match within `radius`. With the radius 0 the value is exact, and
 * may be infinite or NaN. */
typedef struct estimate {
    double value, radius;
} estimate;

#define UNKNOWN ((estimate){0, INFINITY})

/* Outside this range, formulas may overflow or underflow on their way. */
#define HUGE_NUMBER 1e70
#define TINY_NUMBER 1e-60

static inline bool is_known(estimate x)
{
    return x.radius < INFINITY;
}

static inline bool is_exactly_zero(estimate x)
{
    return x.value == 0 && x.radius == 0;
}

/* Whether the numbers are equal, with zeros of one sign, or are both NaN. */
static inline bool same_bits(double a, double b)
{
    return a == b ? !signbit(a) == !signbit(b) : isnan(a) && isnan(b);
}

/* The estimate if its bound is tight enough to be a test, and otherwise UNKNOWN. */
static inline estimate if_tight(estimate x)
{
    return x.radius <= 1e-6 * fmax(1, fabs(x.value)) ? x : UNKNOWN;
}

/* The sum, with room for `roundings` rounding errors, so that it holds in any order of
 * summation. */
estimate estimate_add(estimate a, estimate b, int roundings);

/* One node's value, and its slope for operand k, from the values of the nodes before. */
estimate local_value(const node *n, const estimate *values);
estimate local_slope(const node *n, const estimate *values, int k);

/* What the oracle expects of a sample at one point. */
typedef struct verdict {
    estimate numbers[LEVELS][MAX_COLUMNS]; /* of the outputs */
    estimate values[MAX_NODES];
    bool bears[OPERATIONS]; /* whether a node of each had a known value and adjoint, not 0 */
} verdict;

/* Finds the verdict for one point. */
void oracle_judge(const sample *s, const point *at, verdict *v);

#endif
