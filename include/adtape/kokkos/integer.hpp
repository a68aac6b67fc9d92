/* A loop's index, or an element of a View of integers. */
#ifndef ADTAPE_KOKKOS_INTEGER_HPP
#define ADTAPE_KOKKOS_INTEGER_HPP

#include <adtape/cpp/math.hpp>

namespace adtape
{

/* A whole number that may differ between items. It is always signed, and exact up to
 * 2^53. It converts to real, which gives it comparisons and mixed arithmetic. */
class integer
{
public:
    AD_PORTABLE_ constexpr integer()
    {
    }

    template <class Int, std::enable_if_t<std::is_integral_v<Int> || std::is_enum_v<Int>, int> = 0>
    AD_PORTABLE_ constexpr integer(Int value) : value_(static_cast<double>(value))
    {
    }

    /* Truncates, as a cast to int does. */
    template <class Real, std::enable_if_t<std::is_base_of_v<real, Real>, int> = 0>
    AD_PORTABLE_ explicit integer(const Real &value) : value_(trunc(value))
    {
    }

    /* For a value that is known to be whole. */
    AD_PORTABLE_ static constexpr integer exact(real whole)
    {
        integer made;
        made.value_ = whole;
        return made;
    }

    AD_PORTABLE_ constexpr operator real() const
    {
        return value_;
    }

    AD_PORTABLE_ explicit operator bool() const
    {
        return value_ != 0;
    }

private:
    real value_;
};

#define AD_INTEGER_OPERATOR_(symbol, assignment, result)                                           \
    AD_PORTABLE_ inline integer operator symbol(integer first, integer second)                     \
    {                                                                                              \
        const real a = first, b = second;                                                          \
        return integer::exact(result);                                                             \
    }                                                                                              \
    AD_PORTABLE_ inline integer &operator assignment(integer &a, integer b)                        \
    {                                                                                              \
        return a = a symbol b;                                                                     \
    }

AD_INTEGER_OPERATOR_(+, +=, a + b)
AD_INTEGER_OPERATOR_(-, -=, a - b)
AD_INTEGER_OPERATOR_(*, *=, (a * b))
AD_INTEGER_OPERATOR_(/, /=, trunc(a / b))
AD_INTEGER_OPERATOR_(%, %=, a - b * trunc(a / b))
AD_STEP_OPERATOR_(integer, ++, 1)  /* NOLINT(cert-dcl21-cpp) */
AD_STEP_OPERATOR_(integer, --, -1) /* NOLINT(cert-dcl21-cpp) */

#undef AD_INTEGER_OPERATOR_

AD_PORTABLE_ inline integer operator+(integer a)
{
    return a;
}

AD_PORTABLE_ inline integer operator-(integer a)
{
    return integer::exact(-real(a));
}

namespace detail
{

template <class T>
inline constexpr bool is_whole = std::is_integral_v<T> || std::is_base_of_v<integer, T>;

template <class A, class B>
struct recorded_either<A, B, std::enable_if_t<is_whole<A> && is_whole<B>>> {
    using type = integer;
};

} // namespace detail

AD_PORTABLE_ inline integer abs(integer a)
{
    return integer::exact(fabs(a));
}

AD_PORTABLE_ inline integer min(integer a, integer b)
{
    return integer::exact(fmin(a, b));
}

AD_PORTABLE_ inline integer max(integer a, integer b)
{
    return integer::exact(fmax(a, b));
}

AD_PORTABLE_ inline integer clamp(integer x, integer low, integer high)
{
    return min(max(x, low), high);
}

} // namespace adtape

#endif
