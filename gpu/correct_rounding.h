/* Correctly rounded elementary functions, by which the GPU matches the host's libm where the last
 * bit matters, such as before a comparison.
 *
 * glibc rounds exp, log, pow and the circular functions correctly for all but about one argument in
 * a thousand, so the correct rounding is the best guess at its result. Each function is computed to
 * 70 bits or more in double-double arithmetic, and rounded once. The entry point is
 * ad_round_correctly, at the end. This is plain C, so that it can be tested without a GPU. */
#ifndef AD_GPU_CORRECT_ROUNDING_H
#define AD_GPU_CORRECT_ROUNDING_H

#include "double_double.h"
#include "ops/ops.h"

/* ln(2), 1 / ln(2) and 1 / ln(10). */
#define AD_LN_2 ad_dd_of(0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56)
#define AD_OVER_LN_2 ad_dd_of(0x1.71547652b82fep+0, 0x1.777d0ffda0d24p-56)
#define AD_OVER_LN_10 ad_dd_of(0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57)

/* The sum over j of z^j / (first + j stride)!, for |z| up to (pi / 4)^stride. Horner's rule runs on
 * that sum times the last factorial, whose coefficients are integers. */
AD_SPECIAL ad_dd ad_taylor_sum(ad_dd z, int first, int stride)
{
    enum {
        LAST = 22, /* the largest factorial that a double holds exactly */
        SMALL = 10 /* from this term on, doubles are good to 2^-78 of the sum */
    };
    ad_dd sum = ad_dd_of(1, 0);
    double coefficient = 1;
    for (int n = LAST - (LAST - first) % stride; n > first; n -= stride) {
        coefficient *= stride == 1 ? n : n * (n - 1);
        if (n - stride >= SMALL)
            sum.high = fma(sum.high, z.high, coefficient);
        else
            sum = ad_dd_plus(ad_dd_multiply(sum, z), coefficient);
    }
    return ad_dd_divide(sum, ad_dd_of(coefficient, 0));
}

/* exp(x) - 1, for |x| up to ln(2) / 2. */
AD_SPECIAL ad_dd ad_dd_expm1(ad_dd x)
{
    return ad_dd_multiply(x, ad_taylor_sum(x, 1, 1));
}

/* exp(x), which must be finite. A subnormal result is rounded twice. */
AD_SPECIAL double ad_rounded_exp(ad_dd x)
{
    const double doublings = rint(x.high * AD_OVER_LN_2.high);
    const ad_dd rest = ad_dd_add(x, ad_dd_times(AD_LN_2, -doublings));
    return ldexp(ad_dd_plus(ad_dd_expm1(rest), 1).high, (int)doublings);
}

/* log(x). The logarithm of a significand near 1 is refined by one step of Newton's method. */
AD_SPECIAL ad_dd ad_dd_log(double x)
{
    int exponent;
    double significand = frexp(x, &exponent);
    if (significand * significand < 0.5) {
        significand *= 2;
        exponent--;
    }
    const double guess = log(significand);
    const ad_dd change = ad_dd_times(ad_dd_expm1(ad_dd_of(-guess, 0)), significand);
    return ad_dd_add(ad_dd_times(AD_LN_2, exponent),
                     ad_exact_sum(guess, ad_dd_plus(change, significand - 1).high));
}

/* For angles up to this, a rounded quotient finds the nearest multiple of pi / 2. */
#define AD_LARGEST_ANGLE 0x1p45

/* sin(x + quarters pi / 2), so one quarter gives the cosine. */
AD_SPECIAL ad_dd ad_dd_sin(double x, int quarters)
{
    const double half_pi[] = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110};
    const double multiple = rint(x / half_pi[0]);
    ad_dd rest = ad_dd_plus(ad_exact_product(-multiple, half_pi[1]), fma(-multiple, half_pi[0], x));
    rest = ad_dd_plus(rest, -multiple * half_pi[2]);
    const long long quadrant = (long long)multiple + quarters;
    const ad_dd z = ad_dd_negate(ad_dd_multiply(rest, rest));
    const ad_dd value =
        quadrant & 1 ? ad_taylor_sum(z, 0, 2) : ad_dd_multiply(rest, ad_taylor_sum(z, 1, 2));
    return quadrant & 2 ? ad_dd_negate(value) : value;
}

/* atan2(y, x), from a close guess. Rotating the point (x, y) back by the guess leaves a tiny angle,
 * which equals its own tangent. */
AD_SPECIAL double ad_rounded_angle(ad_dd y, ad_dd x, double guess)
{
    const ad_dd sine = ad_dd_sin(guess, 0), cosine = ad_dd_sin(guess, 1);
    const ad_dd across =
        ad_dd_add(ad_dd_multiply(y, cosine), ad_dd_negate(ad_dd_multiply(x, sine)));
    return guess + across.high / (x.high * cosine.high + y.high * sine.high);
}

/* sqrt(1 - x^2): the other leg of a right triangle whose hypotenuse is 1. */
AD_SPECIAL ad_dd ad_other_leg(double x)
{
    return ad_dd_sqrt(ad_dd_multiply(ad_exact_sum(1, -x), ad_exact_sum(1, x)));
}

/* The cube root of x, by one step of Newton's method from a close guess. */
AD_SPECIAL double ad_rounded_cbrt(double x, double guess)
{
    const ad_dd square = ad_exact_product(guess, guess);
    return guess + ad_dd_plus(ad_dd_times(square, -guess), x).high / (3 * square.high);
}

/* The factorial of n - 1, which must be finite. */
AD_SPECIAL double ad_rounded_gamma(int n)
{
    ad_dd product = ad_dd_of(1, 0);
    for (int k = 2; k < n; k++)
        product = ad_dd_times(product, k);
    return product.high;
}

/* Whether x can be squared as a pair: nothing overflows, and the low part is a normal number. */
AD_SPECIAL bool ad_is_moderate(double x)
{
    return fabs(x) > 0x1p-450 && fabs(x) < 0x1p450;
}

/* Rounds op(a, b) correctly, given a result y that is within a few ULP. Returns y itself if it is
 * 0 or not finite, at extreme arguments, and for the functions that glibc does not round correctly
 * either and that have no exact cases but at 0 or 1. */
AD_SPECIAL double ad_round_correctly(int op, double a, double b, double y)
{
    if (y == 0 || !(fabs(y) < INFINITY))
        return y;
    const ad_dd first = ad_dd_of(a, 0);
    const bool is_angle = fabs(a) < AD_LARGEST_ANGLE;
    switch (op) {
    case AD_OP_EXP:
        return ad_rounded_exp(first);
    case AD_OP_EXP2:
        return ad_rounded_exp(ad_dd_times(AD_LN_2, a));
    case AD_OP_POW:
        if (b == 0 || fabs(a) == 1)
            return y;
        return copysign(ad_rounded_exp(ad_dd_times(ad_dd_log(fabs(a)), b)), y);
    case AD_OP_LOG:
        return ad_dd_log(a).high;
    case AD_OP_LOG2:
        return ad_dd_multiply(ad_dd_log(a), AD_OVER_LN_2).high;
    case AD_OP_LOG10:
        return ad_dd_multiply(ad_dd_log(a), AD_OVER_LN_10).high;
    case AD_OP_SIN:
    case AD_OP_COS:
        return is_angle ? ad_dd_sin(a, op == AD_OP_COS).high : y;
    case AD_OP_TAN:
        return is_angle ? ad_dd_divide(ad_dd_sin(a, 0), ad_dd_sin(a, 1)).high : y;
    case AD_OP_ASIN:
        return ad_rounded_angle(first, ad_other_leg(a), y);
    case AD_OP_ACOS:
        return ad_rounded_angle(ad_other_leg(a), first, y);
    case AD_OP_ATAN:
    case AD_OP_ATAN2: {
        const double x = op == AD_OP_ATAN ? 1 : b;
        return ad_is_moderate(fabs(a) + fabs(x)) ? ad_rounded_angle(first, ad_dd_of(x, 0), y) : y;
    }
    case AD_OP_CBRT:
        return ad_is_moderate(a) ? ad_rounded_cbrt(a, y) : y;
    case AD_OP_HYPOT:
        return ad_is_moderate(y)
                   ? ad_dd_sqrt(ad_dd_add(ad_exact_product(a, a), ad_exact_product(b, b))).high
                   : y;
    case AD_OP_TGAMMA:
        return a == rint(a) ? ad_rounded_gamma((int)a) : y;
    default:
        return y;
    }
}

#endif
