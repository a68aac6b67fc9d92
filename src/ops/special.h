/* The functions behind table.def's rows that libm lacks.
 *
 * Every executor uses this one text, so it has no dependencies and is valid C99 and C++. It is
 * compiled for the GPU, where there are no headers, and copied into exported C. Those two define
 * AD_SPECIAL, the specifiers of each function, and exported C also defines AD_STANDALONE. */
#ifndef AD_OPS_SPECIAL_H
#define AD_OPS_SPECIAL_H

#if !defined(__CUDACC__) && !defined(AD_STANDALONE)
#include <math.h>
#define AD_SPECIAL static inline __attribute__((unused))
#endif

/* Gives a b + c, with one rounding if the processor has an instruction for that, and else with
 * two. */
AD_SPECIAL double ad_multiply_add(double a, double b, double c)
{
#if defined(__CUDACC__) || defined(__FMA__) || defined(FP_FAST_FMA)
    return fma(a, b, c);
#else
    return a * b + c;
#endif
}

/* Repairs a `result` that has the product a b in it: if it is NaN and a factor is 0, this gives
 * what it would be without the product. Nothing but a NaN is ever changed, so code without the
 * repair has the same bits wherever it gives no NaN. */
AD_SPECIAL double ad_repaired(double result, double a, double b, double without_product)
{
    return result != result && (a == 0 || b == 0) ? without_product : result;
}

/* lgamma, in a form that is safe on several threads where the C library has one. */
AD_SPECIAL double ad_log_gamma(double x)
{
#if defined(__CUDACC__) || defined(AD_STANDALONE)
    return lgamma(x);
#else
    int sign; /* lgamma would write it to a global */
    return lgamma_r(x, &sign);
#endif
}

/* The largest exponent for repeated squaring, whose error grows with it. Beyond it, pow is
 * called. */
#define AD_SMALL_EXPONENT 32

/* Gives x^n, for an n that is an integer. */
AD_SPECIAL double ad_power(double x, double n)
{
    /* A square and its slope are the commonest by far. */
    if (n == 2 || n == 1)
        return n == 2 ? x * x : x;
    if (!(fabs(n) <= AD_SMALL_EXPONENT))
        return pow(x, n);
    double power = 1;
    for (int bits = (int)fabs(n); bits; bits >>= 1) {
        if (bits & 1)
            power *= x;
        x *= x;
    }
    return n < 0 ? 1 / power : power;
}

/* Evaluates a polynomial, given the coefficients of its rising powers. */
AD_SPECIAL double ad_horner(double x, const double *coefficients, int count)
{
    double sum = coefficients[count - 1];
    for (int k = count - 2; k >= 0; k--)
        sum = sum * x + coefficients[k];
    return sum;
}

#define AD_PI 3.141592653589793

/* The highest derivative of digamma that there is room for below. Higher ones are NaN. */
#define AD_MAX_POLYGAMMA 12

/* The n-th derivative of digamma, for x > 0. It steps x up by the recurrence until the asymptotic
 * series is accurate, and sums that. Near the zero of digamma the two parts would cancel, so a
 * Taylor series is used there. */
AD_SPECIAL double ad_polygamma_positive(double x, int n)
{
    const double from_root = x - 1.4616321449683622 - 9.549995429965697e-17;
    if (n == 0 && fabs(from_root) < 0.03) {
        const double taylor[] = {0.9676722454476212,   -0.4427631689835921,  0.258499760955651,
                                 -0.16394270544240652, 0.10782405069126237,  -0.07219956125645471,
                                 0.04880428816414311,  -0.03316112647484736, 0.022597648232218104,
                                 -0.01542476590494896};
        return from_root * ad_horner(from_root, taylor, 10);
    }
    double steps = 0, factorial = 1;
    while (x < 10 + 2 * n) {
        steps += ad_power(1 / x, n + 1);
        x += 1;
    }
    for (int k = 2; k <= n; k++)
        factorial *= k;
    const double bernoulli[] = {1.0 / 6,  -1.0 / 30,      1.0 / 42, -1.0 / 30,
                                5.0 / 66, -691.0 / 2730., 7.0 / 6,  -3617.0 / 510};
    const double r = 1 / x;
    double series = r / 2, weight = (n + 1) * r * r / 2;
    for (int k = 1; k <= 8; k++) {
        series += bernoulli[k - 1] * weight;
        weight *= r * r * (2 * k + n) * (2 * k + n + 1) / ((2 * k + 1) * (2 * k + 2));
    }
    if (n == 0)
        return log(x) - series - steps;
    return (n % 2 ? factorial : -factorial) * (steps + ad_power(r, n) * (1.0 / n + series));
}

/* The n-th derivative of pi cot(pi x), which is a polynomial in the cotangent. */
AD_SPECIAL double ad_cotangent_derivative(double x, int n)
{
    const double r = x - round(x);
    const double cotangent =
        fabs(r) > 0.25 ? tan(AD_PI * (copysign(0.5, r) - r)) : 1 / tan(AD_PI * r);
    double terms[AD_MAX_POLYGAMMA + 3] = {0, 1};
    for (int order = 0; order < n; order++) {
        double below = 0;
        for (int k = 0; k <= order + 2; k++) {
            const double old = terms[k];
            terms[k] = -((k + 1) * terms[k + 1] + (k - 1) * below);
            below = old;
        }
    }
    return ad_power(AD_PI, n + 1) * ad_horner(cotangent, terms, n + 2);
}

/* The n-th derivative of digamma. An x that is not positive goes through the reflection formula. */
AD_SPECIAL double ad_polygamma(double x, int n)
{
    if (n > AD_MAX_POLYGAMMA || x != x)
        return NAN;
    if (x > 0)
        return ad_polygamma_positive(x, n);
    const double mirrored = ad_polygamma_positive(1 - x, n);
    return (n % 2 ? -mirrored : mirrored) - ad_cotangent_derivative(x, n);
}

/* The inverse of the normal CDF, as a rational function in each of three ranges. The coefficients
 * are those of Wichura, Applied Statistics 37 (1988), AS 241. */
AD_SPECIAL double ad_normal_quantile(double p)
{
    const double centre[2][8] = {
        {3.3871328727963665, 133.14166789178438, 1971.5909503065513, 13731.69376550946,
         45921.95393154987, 67265.7709270087, 33430.57558358813, 2509.0809287301227},
        {1.0, 42.31333070160091, 687.1870074920579, 5394.196021424751, 21213.794301586597,
         39307.89580009271, 28729.085735721943, 5226.495278852854}};
    const double near[2][8] = {
        {1.4234371107496835, 4.630337846156546, 5.769497221460691, 3.6478483247632045,
         1.2704582524523684, 0.2417807251774506, 0.022723844989269184, 0.0007745450142783414},
        {1.0, 2.053191626637759, 1.6763848301838038, 0.6897673349851, 0.14810397642748008,
         0.015198666563616457, 0.0005475938084995345, 1.0507500716444169e-09}};
    const double far[2][8] = {{6.657904643501103, 5.463784911164114, 1.7848265399172913,
                               0.29656057182850487, 0.026532189526576124, 0.0012426609473880784,
                               2.7115555687434876e-05, 2.0103343992922881e-07},
                              {1.0, 0.599832206555888, 0.1369298809227358, 0.014875361290850615,
                               0.0007868691311456133, 1.8463183175100548e-05, 1.421511758316446e-07,
                               2.0442631033899397e-15}};
    const double q = p - 0.5;
    if (fabs(q) <= 0.425) {
        const double t = 0.180625 - q * q;
        return q * ad_horner(t, centre[0], 8) / ad_horner(t, centre[1], 8);
    }
    const double tail = q < 0 ? p : 1 - p;
    if (tail == 0)
        return q * INFINITY;
    const double t = sqrt(-log(tail));
    return copysign(t <= 5 ? ad_horner(t - 1.6, near[0], 8) / ad_horner(t - 1.6, near[1], 8)
                           : ad_horner(t - 5, far[0], 8) / ad_horner(t - 5, far[1], 8),
                    q);
}

/* Below this, the density over the CDF is taken from Laplace's continued fraction, which still
 * works where both underflow. */
#define AD_LEFT_TAIL (-5.0)

/* The CDF of the standard normal distribution. */
AD_SPECIAL double ad_normal_cdf(double x)
{
    return 0.5 * erfc(-0.7071067811865476 * x);
}

/* That continued fraction, to 32 terms. It gives ad_mills_excess for x in the left tail. */
AD_SPECIAL double ad_mills_fraction(double x)
{
    double rest = 0;
    for (int k = 32; k >= 1; k--)
        rest = k / (rest - x);
    return rest;
}

/* The normal density over the CDF, which is the slope of the CDF's logarithm. */
AD_SPECIAL double ad_mills_ratio(double x)
{
    if (x < AD_LEFT_TAIL)
        return ad_mills_fraction(x) - x;
    return 0.3989422804014327 * exp(-0.5 * x * x) / ad_normal_cdf(x);
}

/* That ratio plus x, without the cancellation that the sum has in the left tail. */
AD_SPECIAL double ad_mills_excess(double x)
{
    return x < AD_LEFT_TAIL ? ad_mills_fraction(x) : ad_mills_ratio(x) + x;
}

/* The logarithm of the normal CDF, accurate in both tails. */
AD_SPECIAL double ad_normal_log_cdf(double x)
{
    if (x < AD_LEFT_TAIL)
        return -0.5 * x * x - 0.9189385332046728 - log(ad_mills_ratio(x));
    return x > 0 ? log1p(-ad_normal_cdf(-x)) : log(ad_normal_cdf(x));
}

#endif
