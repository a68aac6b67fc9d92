/* The functions of <cmath> that read an integer or a bit pattern from a number. Each records
 * guards, which make a replay check that it would get the same answer. So in a loop's body, none
 * can be used on a value that differs between items. */
#ifndef ADTAPE_CPP_GUARDED_HPP
#define ADTAPE_CPP_GUARDED_HPP

#include <adtape/cpp/math.hpp>

namespace adtape
{

/* The guard is on the rounded value, so it holds for all inputs that round alike. */
#define AD_TO_INTEGER_(type, name, rounding)                                                       \
    inline type name(real a)                                                                       \
    {                                                                                              \
        return std::name(rounding(a).value());                                                     \
    }

AD_TO_INTEGER_(long, lround, round)
AD_TO_INTEGER_(long long, llround, round)
AD_TO_INTEGER_(long, lrint, rint)
AD_TO_INTEGER_(long long, llrint, rint)

#undef AD_TO_INTEGER_

/* The guards hold for all inputs that have the same exponent. */
inline real frexp(real a, int *exponent)
{
    *exponent = 0;
    if (a == 0 || !isfinite(a))
        return a;
    std::frexp(a.peek(), exponent);
    const real fraction = ldexp(a, -*exponent);
    ad_value(((fabs(fraction) >= 0.5) & (fabs(fraction) < 1)).get());
    return fraction;
}

inline int ilogb(real a)
{
    int exponent = 0;
    frexp(a, &exponent);
    return a == 0 || !isfinite(a) ? std::ilogb(a.value()) : exponent - 1;
}

inline real logb(real a)
{
    return a == 0 || !isfinite(a) ? std::logb(a.value()) : ilogb(a);
}

inline int fpclassify(real a)
{
    if (isfinite(a))
        return isnormal(a) ? FP_NORMAL : a == 0 ? FP_ZERO : FP_SUBNORMAL;
    return isnan(a) ? FP_NAN : FP_INFINITE;
}

/* These two guard their operands' exact values, so a replay accepts no others. */
inline real remquo(real a, real b, int *quotient)
{
    std::remquo(a.value(), b.value(), quotient);
    return remainder(a, b);
}

inline real nextafter(real a, real b)
{
    const double from = a.value(), next = std::nextafter(from, b.value());
    return std::isfinite(next - from) ? a + (next - from) : real(next);
}

} // namespace adtape

#endif
