/* adtape::real, the differentiable number, with its operators, and adtape::condition, which its
 * comparisons return. As in C, an operation that fails throws nothing. Its error is kept on the
 * tape, and recording::end and the sweeps throw it. */
#ifndef ADTAPE_CPP_REAL_HPP
#define ADTAPE_CPP_REAL_HPP

#include <adtape.h>
#include <adtape/cpp/device.hpp>
#include <iosfwd>
#include <type_traits>

namespace adtape
{

namespace detail
{

/* The Kokkos adapter sets this while it traces a loop's body, so that it can follow both sides of a
 * branch. It has default visibility so that all of a program's shared libraries see the same
 * variable. */
__attribute__((visibility("default"))) inline thread_local bool (*choose_side)(ad_real condition);

/* Converts a condition to a bool. Outside a traced body, that records a guard. */
inline bool decide(ad_real condition)
{
    return choose_side && condition.id_ ? choose_side(condition) : ad_value(condition) != 0;
}

template <class T> using if_arithmetic = std::enable_if_t<std::is_arithmetic_v<T>, int>;
template <class T> using if_integral = std::enable_if_t<std::is_integral_v<T>, int>;

} // namespace detail

/* The result of a comparison. Using it as a bool records a guard. Passing it to
 * select, or joining it with &, | or !, records none. && and || are not overloaded,
 * so that they still skip their second operand. */
class condition
{
public:
    AD_PORTABLE_ explicit constexpr condition(ad_real holds) : holds_(holds)
    {
    }

    AD_PORTABLE_ operator bool() const
    {
        return AD_ON_HOST_(detail::decide(holds_));
    }

    /* 1 where it holds, else 0. */
    AD_PORTABLE_ constexpr ad_real get() const
    {
        return holds_;
    }

private:
    ad_real holds_;
};

/* An ad_real with operators. It can be passed to any C function that takes an ad_real, and so can
 * an array of them. */
class real : public ad_real
{
public:
    AD_PORTABLE_ constexpr real(double value = 0) : ad_real(ad_real{value, 0})
    {
    }

    AD_PORTABLE_ constexpr real(const ad_real &x) : ad_real(x)
    {
    }

    AD_PORTABLE_ constexpr real(condition holds) : ad_real(holds.get())
    {
    }

    /* As ad_value, which records a guard. */
    AD_PORTABLE_ double value() const
    {
        return AD_ON_HOST_(ad_value(*this));
    }

    /* As ad_peek, for logging alone. */
    AD_PORTABLE_ constexpr double peek() const
    {
        return value_;
    }

    /* A cast to a plain number records a guard. For an integer type the guard is on the truncated
     * value, so a replay accepts all inputs that truncate alike. */
    template <class Number, detail::if_arithmetic<Number> = 0>
    AD_PORTABLE_ explicit operator Number() const
    {
        if constexpr (std::is_same_v<Number, bool>)
            return condition(AD_ON_HOST_(ad_ne(*this, 0)));
        else if constexpr (std::is_integral_v<Number>)
            return static_cast<Number>(AD_ON_HOST_(ad_value(ad_trunc(*this))));
        else
            return static_cast<Number>(value());
    }
};

static_assert(sizeof(real) == sizeof(ad_real) && std::is_standard_layout_v<real> &&
              std::is_trivially_copyable_v<real>);

/* NOLINTBEGIN(bugprone-macro-parentheses, cert-dcl21-cpp): types and operators are arguments */
#define AD_OPERATOR_ AD_PORTABLE_ inline __attribute__((always_inline))

#define AD_ARITHMETIC_OPERATOR_(symbol, assignment, function)                                      \
    AD_OPERATOR_ real operator symbol(real a, real b)                                              \
    {                                                                                              \
        return AD_ON_HOST_(function(a, b));                                                        \
    }                                                                                              \
    AD_OPERATOR_ real &operator assignment(real &a, real b)                                        \
    {                                                                                              \
        return a = a symbol b;                                                                     \
    }

AD_ARITHMETIC_OPERATOR_(+, +=, ad_add)
AD_ARITHMETIC_OPERATOR_(-, -=, ad_sub)
AD_ARITHMETIC_OPERATOR_(*, *=, ad_mul)
AD_ARITHMETIC_OPERATOR_(/, /=, ad_div)

AD_OPERATOR_ real operator+(real a)
{
    return a;
}

AD_OPERATOR_ real operator-(real a)
{
    return AD_ON_HOST_(ad_neg(a));
}

#define AD_STEP_OPERATOR_(type, symbol, step)                                                      \
    AD_OPERATOR_ type &operator symbol(type &a)                                                    \
    {                                                                                              \
        return a += step;                                                                          \
    }                                                                                              \
    AD_OPERATOR_ type operator symbol(type &a, int)                                                \
    {                                                                                              \
        const type before = a;                                                                     \
        a += step;                                                                                 \
        return before;                                                                             \
    }

AD_STEP_OPERATOR_(real, ++, 1)
AD_STEP_OPERATOR_(real, --, -1)
/* NOLINTEND(bugprone-macro-parentheses, cert-dcl21-cpp) */

#define AD_CONDITION_OPERATOR_(symbol, type, function)                                             \
    AD_OPERATOR_ condition operator symbol(type a, type b)                                         \
    {                                                                                              \
        return condition(AD_ON_HOST_(function(real(a), real(b))));                                 \
    }

AD_CONDITION_OPERATOR_(<, real, ad_lt)
AD_CONDITION_OPERATOR_(<=, real, ad_le)
AD_CONDITION_OPERATOR_(>, real, ad_gt)
AD_CONDITION_OPERATOR_(>=, real, ad_ge)
AD_CONDITION_OPERATOR_(==, real, ad_eq)
AD_CONDITION_OPERATOR_(!=, real, ad_ne)
AD_CONDITION_OPERATOR_(&, condition, ad_and)
AD_CONDITION_OPERATOR_(|, condition, ad_or)
AD_CONDITION_OPERATOR_(==, condition, ad_eq)
AD_CONDITION_OPERATOR_(!=, condition, ad_ne)

AD_OPERATOR_ condition operator!(condition a)
{
    return condition(AD_ON_HOST_(ad_not(a.get())));
}

/* Two conditions count as two bools, as in the sign (x > 0) - (x < 0). */
#define AD_COUNTING_OPERATOR_(symbol)                                                              \
    AD_OPERATOR_ int operator symbol(condition a, condition b)                                     \
    {                                                                                              \
        const int first = a;                                                                       \
        return first symbol int(b);                                                                \
    }

AD_COUNTING_OPERATOR_(+)
AD_COUNTING_OPERATOR_(-)
AD_COUNTING_OPERATOR_(*)

namespace detail
{

/* The type of a recorded select between an A and a B. Adapters specialise it for their own number
 * types. */
template <class A, class B, class = void> struct recorded_either {
    using type = real;
};

} // namespace detail

/* a where the condition holds, else b, as ad_select. It also takes a plain bool and
 * plain numbers, on the host and the device, so that one source serves both. */
template <class A, class B> AD_PORTABLE_ auto select(condition holds, const A &a, const B &b)
{
    using result = typename detail::recorded_either<A, B>::type;
    return result(real(AD_ON_HOST_(ad_select(holds.get(), real(a), real(b)))));
}

template <class A, class B> AD_PORTABLE_ constexpr auto select(bool holds, const A &a, const B &b)
{
    using result =
        typename std::conditional_t<std::is_arithmetic_v<A> && std::is_arithmetic_v<B>,
                                    std::common_type<A, B>, detail::recorded_either<A, B>>::type;
    return holds ? result(a) : result(b);
}

/* Prints the value, and records nothing. */
template <class Char, class Traits>
std::basic_ostream<Char, Traits> &operator<<(std::basic_ostream<Char, Traits> &stream, real x)
{
    return stream << x.peek();
}

/* Reads a constant. */
template <class Char, class Traits>
std::basic_istream<Char, Traits> &operator>>(std::basic_istream<Char, Traits> &stream, real &x)
{
    double value = 0;
    if (stream >> value)
        x = value;
    return stream;
}

} // namespace adtape

#undef AD_ARITHMETIC_OPERATOR_
#undef AD_CONDITION_OPERATOR_
#undef AD_COUNTING_OPERATOR_

#endif
