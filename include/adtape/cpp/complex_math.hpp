/* The functions of <complex> for adtape::real. The standard library's templates take short cuts on
 * the axes, which give the right value but lose the derivative across the axis. These formulas are
 * smooth wherever the function is, and record no guard. On a branch cut, the sign of the zero
 * chooses the side, for the derivatives too.
 *
 * They are specialisations and not overloads, so that a qualified call finds them whatever was
 * included first. */
#ifndef ADTAPE_CPP_COMPLEX_MATH_HPP
#define ADTAPE_CPP_COMPLEX_MATH_HPP

#include <adtape/cpp/complex.hpp>

namespace adtape::detail
{

/* The sign of x as 1 or -1, also for a zero. side(x) * x is |x|, but unlike fabs(x) its derivative
 * at 0 is not 0. */
inline real side(real x)
{
    return copysign(1, x);
}

/* |x + i y|, as the operand of a root or a power. The derivatives of hypot at 0 are 0, which would
 * hide the root's infinite derivative. So at 0 this uses a form whose derivatives are 1 or -1. */
inline real modulus(real x, real y)
{
    const real length = hypot(x, y);
    return select(length == 0, side(x) * x + side(y) * y, length);
}

/* Returns z, whose absolute value `size` is a root of a modulus, with safe derivatives at 0. A
 * sweep takes limits through real roots, as in sqrt(x)^2. But at 0 a complex root has no angle, so
 * such a limit would be finite and wrong. Raising `size` to a power just below 1 makes it NaN
 * instead. */
inline complex at_branch_point(real size, const complex &z)
{
    const real steeper = pow(size, 0.999);
    return select(size == 0, complex(steeper, side(z.imag()) * steeper), z);
}

inline complex times_i(const complex &z)
{
    return {-z.imag(), z.real()};
}

inline complex over_i(const complex &z)
{
    return {z.imag(), -z.real()};
}

/* z to an integer power, by repeated squaring. */
inline complex whole_power(complex z, int n)
{
    complex product = 1;
    for (long long rest = std::llabs(n); rest; rest /= 2) {
        if (rest % 2)
            product *= z;
        if (rest > 1)
            z *= z;
    }
    return n < 0 ? 1 / product : product;
}

/* z to the power w, in polar form unless w is a constant integer. */
inline complex power(const complex &z, const complex &w)
{
    const real a = w.real(), b = w.imag();
    const bool is_constant = !a.id_ && !b.id_;
    if (is_constant && b.peek() == 0 && ad_is_int_(a.peek()))
        return whole_power(z, static_cast<int>(a.peek()));
    const real length = modulus(z.real(), z.imag()), angle = atan2(z.imag(), z.real());
    const condition origin = length == 0;
    const real size = pow(length, a) * exp(-(b * angle));
    const real phase = a * angle + b * log(select(origin, 1, length));
    const complex in_polar_form =
        at_branch_point(select(a < 1, size, 1), {size * cos(phase), size * sin(phase)});
    if (is_constant)
        return in_polar_form;
    /* The polar form has no angle at the origin. That spoils the first or second derivatives only
     * for the exponents 1 and 2, so these are written out. */
    const condition real_at_origin = origin & (b == 0);
    return select(real_at_origin & (a == 1), z,
                  select(real_at_origin & (a == 2), z * z, in_polar_form));
}

/* Overloads of std::pow and std::polar for operands of mixed types. Without these, a call with the
 * exponent 1.5 would find libstdc++'s overload for an int. */
namespace overloads
{

inline complex pow(const complex &z, int n)
{
    return whole_power(z, n);
}

template <class A, class B, if_mixed<A, B> = 0> complex pow(const A &z, const B &w)
{
    return power(complex(promoted(z)), complex(promoted(w)));
}

/* These keep a real base from being converted for the first overload. */
using adtape::pow;

template <class Real, class Number,
          std::enable_if_t<std::is_base_of_v<real, Real> && !std::is_class_v<Number> &&
                               !std::is_same_v<Number, int>,
                           int> = 0>
AD_PORTABLE_ real pow(const Real &a, Number b)
{
    return adtape::pow(real(a), real(b));
}

template <class A, class B,
          std::enable_if_t<(is_ours<A> || is_ours<B>)&&std::is_convertible_v<A, real> &&
                               std::is_convertible_v<B, real>,
                           int> = 0>
complex polar(const A &length, const B &angle)
{
    return {length * adtape::cos(angle), length * adtape::sin(angle)};
}

} // namespace overloads

} // namespace adtape::detail

namespace std /* NOLINT(cert-dcl58-cpp): these specialise its templates for our own type */
{

#define AD_COMPLEX_FUNCTION_(result, name)                                                         \
    template <> inline result name(const adtape::detail::complex &z)

AD_COMPLEX_FUNCTION_(adtape::real, abs)
{
    return hypot(z.real(), z.imag());
}

AD_COMPLEX_FUNCTION_(adtape::real, arg)
{
    return atan2(z.imag(), z.real());
}

AD_COMPLEX_FUNCTION_(complex<adtape::real>, proj)
{
    return adtape::select(isinf(z.real()) | isinf(z.imag()),
                          complex<adtape::real>(HUGE_VAL, adtape::copysign(0, z.imag())), z);
}

AD_COMPLEX_FUNCTION_(complex<adtape::real>, exp)
{
    return adtape::detail::overloads::polar(exp(z.real()), z.imag());
}

AD_COMPLEX_FUNCTION_(complex<adtape::real>, log)
{
    /* At 0 the angle has no derivative, but atan2's are finite there. Subtracting sqrt(0) makes
     * them infinite, and leaves the value alone. */
    const adtape::real length = adtape::detail::modulus(z.real(), z.imag());
    return {log(length), arg(z) - adtape::select(length == 0, sqrt(length), 0)};
}

AD_COMPLEX_FUNCTION_(complex<adtape::real>, log10)
{
    return log(z) / log(10.0);
}

/* Of the root's two parts, the larger comes from a sum that cannot cancel, and the smaller is
 * derived from the larger. */
AD_COMPLEX_FUNCTION_(complex<adtape::real>, sqrt)
{
    using adtape::detail::side;
    const adtape::real x = z.real(), y = z.imag(), across = side(x), up = side(y);
    const adtape::real larger = sqrt(across * x / 2 + adtape::detail::modulus(x, y) / 2);
    const adtape::real smaller = up * y / (2 * adtape::select(larger == 0, 1, larger));
    const adtape::condition right = across > 0;
    return adtape::detail::at_branch_point(larger, {adtape::select(right, larger, smaller),
                                                    up * adtape::select(right, smaller, larger)});
}

AD_COMPLEX_FUNCTION_(complex<adtape::real>, sinh)
{
    return {sinh(z.real()) * cos(z.imag()), cosh(z.real()) * sin(z.imag())};
}

AD_COMPLEX_FUNCTION_(complex<adtape::real>, cosh)
{
    return {cosh(z.real()) * cos(z.imag()), sinh(z.real()) * sin(z.imag())};
}

/* This is sinh z / cosh z with cosh(x)^2 divided out, so that nothing overflows. */
AD_COMPLEX_FUNCTION_(complex<adtape::real>, tanh)
{
    const adtape::real x = z.real(), t = tanh(x), s = sin(z.imag()), c = cos(z.imag());
    const adtape::real sech_squared = 4 * sigmoid(2 * x) * sigmoid(-2 * x);
    const adtape::real divisor = c * c + t * s * (t * s);
    return {t / divisor, s * c * sech_squared / divisor};
}

/* The inverses follow Kahan, "Branch cuts for complex elementary functions" (1987). */
AD_COMPLEX_FUNCTION_(complex<adtape::real>, asin)
{
    const complex<adtape::real> a = sqrt(1 - z), b = sqrt(1 + z);
    return {atan2(z.real(), a.real() * b.real() - a.imag() * b.imag()),
            asinh(a.real() * b.imag() - a.imag() * b.real())};
}

AD_COMPLEX_FUNCTION_(complex<adtape::real>, acos)
{
    const complex<adtape::real> a = sqrt(1 - z), b = sqrt(1 + z);
    return {2 * atan2(a.real(), b.real()), asinh(b.real() * a.imag() - b.imag() * a.real())};
}

AD_COMPLEX_FUNCTION_(complex<adtape::real>, acosh)
{
    const complex<adtape::real> a = sqrt(z - 1), b = sqrt(z + 1);
    return {asinh(a.real() * b.real() + a.imag() * b.imag()), 2 * atan2(a.imag(), b.real())};
}

/* The real part is odd in x. Taking it for |x| keeps log1p away from -1. */
AD_COMPLEX_FUNCTION_(complex<adtape::real>, atanh)
{
    const adtape::real across = adtape::detail::side(z.real()), x = across * z.real(), y = z.imag();
    return {across * log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4,
            atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2};
}

AD_COMPLEX_FUNCTION_(complex<adtape::real>, cos)
{
    return cosh(adtape::detail::times_i(z));
}

/* f(z) is g(i z) / i. */
#define AD_ROTATED_FUNCTION_(f, g)                                                                 \
    AD_COMPLEX_FUNCTION_(complex<adtape::real>, f)                                                 \
    {                                                                                              \
        return adtape::detail::over_i(g(adtape::detail::times_i(z)));                              \
    }

AD_ROTATED_FUNCTION_(sin, sinh)
AD_ROTATED_FUNCTION_(tan, tanh)
AD_ROTATED_FUNCTION_(asinh, asin)
AD_ROTATED_FUNCTION_(atan, atanh)

#define AD_COMPLEX_POWER_(base, exponent)                                                          \
    template <> inline complex<adtape::real> pow(const base &z, const exponent &w)                 \
    {                                                                                              \
        return adtape::detail::power(z, w);                                                        \
    }

AD_COMPLEX_POWER_(complex<adtape::real>, complex<adtape::real>)
AD_COMPLEX_POWER_(complex<adtape::real>, adtape::real)
AD_COMPLEX_POWER_(adtape::real, complex<adtape::real>)

#ifdef __GLIBCXX__
/* A call to std::pow that comes before this header would have its exponent cut down to an int. */
template <>
complex<adtape::real> pow(const complex<adtape::real> &,
                          int) = delete; /* Include <adtape.hpp> first. */
#endif

using adtape::detail::overloads::polar;
using adtape::detail::overloads::pow;

#undef AD_COMPLEX_FUNCTION_
#undef AD_COMPLEX_POWER_
#undef AD_ROTATED_FUNCTION_

} // namespace std

#endif
