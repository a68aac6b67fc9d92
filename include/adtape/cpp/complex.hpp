/* std::complex<adtape::real>: the class and its operators. It is a specialisation because the
 * standard library's own template does not mix with plain numbers, and its division can
 * overflow. */
#ifndef ADTAPE_CPP_COMPLEX_HPP
#define ADTAPE_CPP_COMPLEX_HPP

#include <adtape/cpp/math.hpp>
#include <complex>

namespace adtape::detail
{

template <class T> using if_real_operand = std::enable_if_t<std::is_convertible_v<T, real>, int>;

} // namespace adtape::detail

template <> class std::complex<adtape::real>
{
public:
    using value_type = adtape::real;

    constexpr complex(const value_type &re = 0, const value_type &im = 0) : re_(re), im_(im)
    {
    }

    template <class Number, adtape::detail::if_arithmetic<Number> = 0>
    constexpr complex(Number re) : re_(static_cast<double>(re))
    {
    }

    template <class T>
    constexpr complex(const complex<T> &z) : re_(value_type(z.real())), im_(value_type(z.imag()))
    {
    }

    constexpr value_type real() const
    {
        return re_;
    }

    constexpr value_type imag() const
    {
        return im_;
    }

    constexpr void real(value_type re)
    {
        re_ = re;
    }

    constexpr void imag(value_type im)
    {
        im_ = im;
    }

    template <class T, adtape::detail::if_real_operand<T> = 0> complex &operator=(const T &x)
    {
        *this = complex(value_type(x));
        return *this;
    }

    complex &operator+=(value_type x)
    {
        return *this = {re_ + x, im_};
    }

    complex &operator-=(value_type x)
    {
        return *this = {re_ - x, im_};
    }

    complex &operator*=(value_type x)
    {
        return *this = {re_ * x, im_ * x};
    }

    complex &operator/=(value_type x)
    {
        return *this = {re_ / x, im_ / x};
    }

    template <class T> complex &operator+=(const complex<T> &z)
    {
        return *this = {re_ + z.real(), im_ + z.imag()};
    }

    template <class T> complex &operator-=(const complex<T> &z)
    {
        return *this = {re_ - z.real(), im_ - z.imag()};
    }

    template <class T> complex &operator*=(const complex<T> &z)
    {
        return *this = {re_ * z.real() - im_ * z.imag(), re_ * z.imag() + im_ * z.real()};
    }

    /* Dividing z by its larger part keeps the squares from overflowing. The quotient is the same
     * for any scale, so no derivative need pass through the scale. */
    template <class T> complex &operator/=(const complex<T> &z)
    {
        const value_type scale =
            adtape::stop_gradient(adtape::fmax(adtape::fabs(z.real()), adtape::fabs(z.imag())));
        const value_type c = z.real() / scale, d = z.imag() / scale, norm = c * c + d * d;
        return *this = {(re_ * c + im_ * d) / norm / scale, (im_ * c - re_ * d) / norm / scale};
    }

private:
    value_type re_, im_;
};

namespace adtape
{

namespace detail
{

using complex = std::complex<real>;

template <class T> inline constexpr bool is_complex = false;
template <class T> inline constexpr bool is_complex<std::complex<T>> = true;

/* Whether T is our complex number, or a class that converts to real. */
template <class T>
inline constexpr bool is_ours = std::is_same_v<T, complex> ||
                                (std::is_class_v<T> && std::is_convertible_v<T, real>);

/* Whether two operands mix a complex number with one of our numbers. */
template <class A, class B>
using if_mixed =
    std::enable_if_t<(is_complex<A> || is_complex<B>)&&(is_ours<A> || is_ours<B>)&&(
                         is_complex<A> ||
                         std::is_convertible_v<A, real>)&&(is_complex<B> ||
                                                           std::is_convertible_v<B, real>),
                     int>;

/* Converts an operand to complex or to real, the two types that the standard's operators take. */
template <class T> auto promoted(const T &x)
{
    return std::conditional_t<is_complex<T>, complex, real>(x);
}

} // namespace detail

#define AD_MIXED_OPERATOR_(symbol)                                                                 \
    template <class A, class B, detail::if_mixed<A, B> = 0>                                        \
    std::complex<real> operator symbol(const A &a, const B &b)                                     \
    {                                                                                              \
        return detail::promoted(a) symbol detail::promoted(b);                                     \
    }

AD_MIXED_OPERATOR_(+)
AD_MIXED_OPERATOR_(-)
AD_MIXED_OPERATOR_(*)
AD_MIXED_OPERATOR_(/)

#undef AD_MIXED_OPERATOR_

template <class A, class B, detail::if_mixed<A, B> = 0> bool operator==(const A &a, const B &b)
{
    const detail::complex left(detail::promoted(a)), right(detail::promoted(b));
    return (left.real() == right.real()) & (left.imag() == right.imag());
}

template <class A, class B, detail::if_mixed<A, B> = 0> bool operator!=(const A &a, const B &b)
{
    return !adtape::operator==(a, b);
}

template <class A, class B>
std::complex<real> select(condition holds, const std::complex<A> &a, const std::complex<B> &b)
{
    return {select(holds, a.real(), b.real()), select(holds, a.imag(), b.imag())};
}

template <class A, class B>
std::complex<std::common_type_t<A, B>> select(bool holds, const std::complex<A> &a,
                                              const std::complex<B> &b)
{
    using result = std::complex<std::common_type_t<A, B>>;
    return holds ? result(a) : result(b);
}

} // namespace adtape

#endif
