/* Turns the rows of operations.def into functions, with the helpers that they call. None of this
 * uses the library. */
#include "property/operations.h"

/* A new public operation does not compile until operations.def has it. */
#define NEEDS(name) _Static_assert((int)(name) < (int)OPERATIONS, "");
#define NEEDS_UNARY NEEDS
#define NEEDS_BINARY NEEDS
#define NEEDS_TERNARY NEEDS
#define NEEDS_WITH_INT NEEDS
#define NEEDS_INNER_1(name)
#define NEEDS_INNER_2(name)
#define NEEDS_INNER_3(name)
#define PRIMITIVE(NAME, name, shape, ...) NEEDS_##shape(OP_##name)
#define COMPOSITE PRIMITIVE
#include "ops/table.def"

/* Where the manual promises nothing. The oracle vouches for no number this large. */
#define LEFT_OPEN 1e100

#define PI WIDE(acos)(-1)

#define DEFINE_LOOPS(number)                                                                       \
    static number sum_##number(const number *x, int n)                                             \
    {                                                                                              \
        number total = 0;                                                                          \
        for (int i = 0; i < n; i++)                                                                \
            total += x[i];                                                                         \
        return total;                                                                              \
    }                                                                                              \
    static number product_##number(const number *x, int n)                                         \
    {                                                                                              \
        number total = 1;                                                                          \
        for (int i = 0; i < n; i++)                                                                \
            total *= x[i];                                                                         \
        return total;                                                                              \
    }                                                                                              \
    static number dot_##number(const number *x, const number *y, int n)                            \
    {                                                                                              \
        number total = 0;                                                                          \
        for (int i = 0; i < n; i++)                                                                \
            total += x[i] * y[i];                                                                  \
        return total;                                                                              \
    }                                                                                              \
    static number horner_##number(number x, const number *coefficients, int n)                     \
    {                                                                                              \
        number total = n ? coefficients[n - 1] : 0;                                                \
        for (int i = n - 2; i >= 0; i--)                                                           \
            total = total * x + coefficients[i];                                                   \
        return total;                                                                              \
    }

DEFINE_LOOPS(double)
DEFINE_LOOPS(wide)

/* The piece for left > right, or that for left < right. At a tie it is the mean of the two. */
static wide choose(wide left, wide right, wide if_above, wide if_below)
{
    if (left == right)
        return (if_above + if_below) / 2;
    return left > right ? if_above : left < right ? if_below : NAN;
}

static wide skip_nan(wide left, wide right, wide if_left, wide if_right)
{
    if (!WIDE(isnan)(left) == !WIDE(isnan)(right))
        return choose(left, right, if_left, if_right);
    return WIDE(isnan)(left) ? if_right : if_left;
}

static wide log_sum_exp(const wide *x, int n)
{
    int top = 0;
    for (int i = 0; i < n; i++)
        if (WIDE(isnan)(x[i]) || x[i] > x[top])
            top = i;
    if (!n || WIDE(isinf)(x[top]))
        return n ? x[top] : -INFINITY;
    wide rest = 0;
    for (int i = 0; i < n; i++)
        rest += i == top ? 0 : WIDE(exp)(x[i] - x[top]);
    return x[top] + WIDE(log1p)(rest);
}

/* lgamma writes the sign to a global. */
static wide log_gamma(wide x)
{
    wide y;
#pragma omp critical(log_gamma)
    y = WIDE(lgamma)(x);
    return y;
}

/* Every argument takes the same number of steps, so the result has no jumps. */
static wide digamma(wide x)
{
    if (x <= 0 && x == WIDE(rint)(x))
        return LEFT_OPEN;
    wide total = x < 0 ? -PI / WIDE(tan)(PI * (x - WIDE(rint)(x))) : 0;
    x = x < 0 ? 1 - x : x;
    for (int step = 0; step < 32; step++)
        total -= 1 / (x + step);
    x += 32;
    const wide series[] = {
        0, (wide)1 / 12, (wide)-1 / 120, (wide)1 / 252, (wide)-1 / 240, (wide)1 / 132};
    return total + WIDE(log)(x) - 1 / (2 * x) - horner_wide(1 / (x * x), series, 6);
}

static wide normal_density(wide x)
{
    return WIDE(exp)(-x * x / 2) / WIDE(sqrt)(2 * PI);
}

static wide normal_cdf(wide x)
{
    return WIDE(erfc)(-x / WIDE(sqrt)(2)) / 2;
}

static wide normal_log_cdf(wide x)
{
    if (!(x < -100))
        return x > 0 ? WIDE(log1p)(-normal_cdf(-x)) : WIDE(log)(normal_cdf(x));
    const wide series = horner_wide(-1 / (x * x), (wide[]){1, 1, 3, 15, 105}, 5);
    return -x * x / 2 + WIDE(log)(series / -x / WIDE(sqrt)(2 * PI));
}

/* Bisection in double, then Newton's method. */
static wide normal_quantile(wide p)
{
    const wide tail = p > 0.5 ? 1 - p : p;
    if (!(tail > 1e-300))
        return tail == 0 ? (p - 0.5) * INFINITY : tail > 0 ? LEFT_OPEN : NAN;
    double guess = -20;
    for (int step = 1; step < 50; step++)
        guess += ldexp(erfc(-guess / sqrt(2)) / 2 < (double)tail ? 20 : -20, -step);
    wide x = guess;
    for (int step = 0; step < 2; step++)
        x -= (normal_cdf(x) - tail) / normal_density(x);
    return p > 0.5 ? -x : x;
}

static wide broken_line(const wide *x, const wide *at, int count)
{
    const wide *knots = x + 1, *values = knots + count;
    if (WIDE(isnan)(at[0]) || !(WIDE(fabs)(sum_wide(values, count)) < LEFT_OPEN))
        return LEFT_OPEN;
    if (count == 1 || at[0] < at[1])
        return values[0];
    if (at[0] > at[count])
        return values[count - 1];
    int left = count - 2;
    while (at[0] < at[1 + left])
        left--;
    return values[left] + (values[left + 1] - values[left]) * (x[0] - knots[left]) /
                              (knots[left + 1] - knots[left]);
}

#define a x[0]
#define b x[1]
#define c x[2]
#define A at[0]
#define B at[1]

#define ROUNDED(name, shape, first, second, form, piece)                                           \
    static wide piece_##name(const wide *x, const wide *at, int n, double k)                       \
    {                                                                                              \
        (void)x, (void)at, (void)n, (void)k;                                                       \
        return piece;                                                                              \
    }
#define EXACT(name, shape, first, second, form, value, piece)                                      \
    static double exact_##name(const double *x, int n, double k)                                   \
    {                                                                                              \
        (void)n, (void)k;                                                                          \
        return value;                                                                              \
    }                                                                                              \
    ROUNDED(name, shape, first, second, form, piece)
#include "property/operations.def"

const definition definitions[OPERATIONS] = {
#define ROUNDED(name, shape, first, second, form, ...)                                             \
    {#name, shape, {first, second}, form, 0, piece_##name},
#define EXACT(name, shape, first, second, form, ...)                                               \
    {#name, shape, {first, second}, form, exact_##name, piece_##name},
#include "property/operations.def"
};
