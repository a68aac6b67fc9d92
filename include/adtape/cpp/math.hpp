/* The functions of <cmath>, and adtape's own, found by argument-dependent lookup. */
#ifndef ADTAPE_CPP_MATH_HPP
#define ADTAPE_CPP_MATH_HPP

#include <adtape/cpp/real.hpp>
#include <cfloat>
#include <cmath>

namespace adtape
{

/* clang-format off */
#define AD_STANDARD_FUNCTIONS_(UNARY, BINARY)                                                      \
    UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan) BINARY(atan2)             \
    UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)                     \
    UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p)           \
    UNARY(sqrt) UNARY(cbrt) BINARY(hypot) BINARY(pow)                                              \
    UNARY(erf) UNARY(erfc) UNARY(lgamma) UNARY(tgamma)                                             \
    UNARY(fabs) BINARY(copysign) BINARY(fmax) BINARY(fmin) BINARY(fdim) BINARY(fmod)               \
    BINARY(remainder) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(round) UNARY(rint)

#define AD_OWN_FUNCTIONS_(UNARY, BINARY)                                                           \
    UNARY(digamma) UNARY(sigmoid) UNARY(softplus) BINARY(logaddexp) UNARY(normcdf)                 \
    UNARY(normpdf) UNARY(normcdfinv) UNARY(normlogcdf) UNARY(stop_gradient)
/* clang-format on */

#define AD_UNARY_(name)                                                                            \
    AD_PORTABLE_ inline real name(real a)                                                          \
    {                                                                                              \
        return AD_ON_HOST_(ad_##name(a));                                                          \
    }

#define AD_BINARY_(name)                                                                           \
    AD_PORTABLE_ inline real name(real a, real b)                                                  \
    {                                                                                              \
        return AD_ON_HOST_(ad_##name(a, b));                                                       \
    }

AD_STANDARD_FUNCTIONS_(AD_UNARY_, AD_BINARY_)
AD_OWN_FUNCTIONS_(AD_UNARY_, AD_BINARY_)

#undef AD_UNARY_
#undef AD_BINARY_

AD_PORTABLE_ inline real fma(real a, real b, real c)
{
    return AD_ON_HOST_(ad_fma(a, b, c));
}

/* An exponent of type int selects ad_powi. This is a template so that it matches those exact types
 * alone, and takes over no call with plain numbers. */
template <class Real, class Int,
          std::enable_if_t<std::is_base_of_v<real, Real> && std::is_same_v<Int, int>, int> = 0>
AD_PORTABLE_ real pow(const Real &a, Int n)
{
    return AD_ON_HOST_(ad_powi(a, n));
}

AD_PORTABLE_ inline real ldexp(real a, int n)
{
    return AD_ON_HOST_(ad_ldexp(a, n));
}

AD_PORTABLE_ inline real scalbn(real a, int n)
{
    return ldexp(a, n);
}

AD_PORTABLE_ inline real abs(real a)
{
    return fabs(a);
}

AD_PORTABLE_ inline real nearbyint(real a)
{
    return rint(a);
}

AD_PORTABLE_ inline real rsqrt(real a)
{
    return 1 / sqrt(a);
}

/* This is one norm and not two nested hypots. Those would give wrong second derivatives where a and
 * b are 0, since the inner one has a kink there. */
AD_PORTABLE_ inline real hypot(real a, real b, real c)
{
    [[maybe_unused]] const ad_real sides[] = {a, b, c};
    return AD_ON_HOST_(ad_norm(sides, 3));
}

/* These choose as std::min and std::max do, but with no guard. At a tie the slope
 * goes to a; fmin and fmax split it. */
AD_PORTABLE_ inline real min(real a, real b)
{
    return select(b < a, b, a);
}

AD_PORTABLE_ inline real max(real a, real b)
{
    return select(a < b, b, a);
}

/* As std::clamp, with no guard. At a bound the slope goes to x. */
AD_PORTABLE_ inline real clamp(real x, real low, real high)
{
    return min(max(x, low), high);
}

/* Linear interpolation, in a form that gives exactly a at t = 0 and exactly b at t = 1. */
AD_PORTABLE_ inline real lerp(real a, real b, real t)
{
    return (1 - t) * a + t * b;
}

AD_PORTABLE_ inline condition isnan(real a)
{
    return condition(AD_ON_HOST_(ad_ne(a, a)));
}

AD_PORTABLE_ inline condition isinf(real a)
{
    return fabs(a) == HUGE_VAL;
}

AD_PORTABLE_ inline condition isfinite(real a)
{
    return fabs(a) < HUGE_VAL;
}

AD_PORTABLE_ inline condition isnormal(real a)
{
    return isfinite(a) & (fabs(a) >= DBL_MIN);
}

AD_PORTABLE_ inline condition signbit(real a)
{
    return copysign(real(1), a) < 0;
}

AD_PORTABLE_ inline real modf(real a, real *whole)
{
    *whole = trunc(a);
    return select(isinf(a), 0, a - *whole);
}

AD_PORTABLE_ inline real smooth_step(real x, double width)
{
    return AD_ON_HOST_(ad_smooth_step(x, width));
}

AD_PORTABLE_ inline real smooth_max(real a, real b, double width)
{
    return AD_ON_HOST_(ad_smooth_max(a, b, width));
}

/* As ad_random_uniform and ad_random_normal. The number may be computed, as from a loop's turn. */
inline real random_uniform(real draw)
{
    return ad_random_uniform(draw);
}

inline real random_normal(real draw)
{
    return ad_random_normal(draw);
}

} // namespace adtape

#endif
