/* The integers of a loop's body: its indices, the elements of Views of integers, and what C++'s
 * operators make of them. This file gives them C++'s types and conversions; bounded.hpp computes
 * their values. */
#ifndef ADTAPE_KOKKOS_INTEGER_HPP
#define ADTAPE_KOKKOS_INTEGER_HPP

#include <adtape/kokkos/bounded.hpp>

namespace adtape
{

/* An int64_t that may differ between items. Arithmetic that reaches 2^53 fails the loop. It
 * converts to real, which gives it mixed arithmetic. */
class integer
{
public:
    using plain_type = int64_t;

    AD_PORTABLE_ constexpr integer()
    {
    }

    template <class Int, std::enable_if_t<std::is_integral_v<Int> || std::is_enum_v<Int>, int> = 0>
    AD_PORTABLE_ constexpr integer(Int value)
        : number_{double(int64_t(value)), double(int64_t(value)), double(int64_t(value))}
    {
    }

    template <class Condition, std::enable_if_t<std::is_same_v<Condition, condition>, int> = 0>
    AD_PORTABLE_ constexpr integer(Condition holds) : number_{holds.get(), 0, 1}
    {
    }

    /* Truncates, as a cast to int does. */
    template <
        class Real,
        std::enable_if_t<std::is_base_of_v<real, Real> || std::is_floating_point_v<Real>, long> = 0>
    AD_PORTABLE_ explicit integer(const Real &value)
        : number_(AD_ON_HOST_(detail::truncated(value)))
    {
    }

    /* Not for users. */
    AD_PORTABLE_ constexpr explicit integer(const detail::bounded &number) : number_(number)
    {
    }

    /* For a value that is known to be whole, and not -0. */
    AD_PORTABLE_ static constexpr integer exact(real whole)
    {
        return integer(detail::bounded{whole, -HUGE_VAL, HUGE_VAL});
    }

    AD_PORTABLE_ constexpr operator real() const
    {
        return number_.value;
    }

    AD_PORTABLE_ explicit operator bool() const
    {
        return number_.value != 0;
    }

    /* This and `peek` give the number, as the functions of `real` with the same names do. */
    AD_PORTABLE_ double value() const
    {
        return number_.value.value();
    }

    AD_PORTABLE_ constexpr double peek() const
    {
        return number_.value.peek();
    }

    /* Not for users. */
    AD_PORTABLE_ constexpr const detail::bounded &number() const
    {
        return number_;
    }

private:
    detail::bounded number_;
};

namespace detail
{

template <class T> inline constexpr bool is_integer = std::is_base_of_v<integer, T>;

/* Whether T acts as an integer in an expression: one of ours, a plain one, a condition or an
 * enum. */
template <class T>
inline constexpr bool is_whole = is_integer<T> || std::is_integral_v<T> ||
                                 std::is_same_v<T, condition> ||
                                 (std::is_enum_v<T> && std::is_convertible_v<T, int64_t>);

template <class T>
inline constexpr bool is_floating = std::is_floating_point_v<T> || std::is_base_of_v<real, T>;

/* The one of int32_t, uint32_t, int64_t and uint64_t that C++ promotes a whole T to. */
template <class T> constexpr auto promote()
{
    if constexpr (is_integer<T>) {
        return typename T::plain_type();
    } else if constexpr (std::is_same_v<T, condition>) {
        return int32_t();
    } else {
        using raised = decltype(+T());
        using sized = std::conditional_t<sizeof(raised) == 4, int32_t, int64_t>;
        return std::conditional_t<std::is_signed_v<raised>, sized, std::make_unsigned_t<sized>>();
    }
}

/* The type in which C++ would compute with operands of these types. */
template <class... T> using arithmetic_type = std::common_type_t<decltype(promote<T>())...>;

template <class A, class B>
using if_integers =
    std::enable_if_t<is_whole<A> && is_whole<B> && (is_integer<A> || is_integer<B>), int>;

/* Converts a number to Int, as C++ would. */
template <class Int, class T> bounded converted(const T &value)
{
    const bounded number = integer(value).number();
    if constexpr (is_whole<T> && sizeof(Int) == 4)
        if constexpr (!std::is_same_v<Int, arithmetic_type<T>>)
            return wrapped<Int>(checked(number));
    return number;
}

} // namespace detail

/* An integer that acts as an int32_t, a uint32_t or a uint64_t, such as an element of a View of
 * int, or an expression that C++ would make unsigned. */
template <class Int> class typed_integer : public integer
{
public:
    using plain_type = Int;

    typed_integer() = default;

    /* Between two of these, only C++'s usual conversion is implicit, so that `?:` has one type. */
    template <class T, std::enable_if_t<detail::is_whole<T>, int> = 0,
              std::enable_if_t<!detail::is_integer<T> || std::is_same_v<T, integer> ||
                                   std::is_same_v<detail::arithmetic_type<Int, T>, Int>,
                               int> = 0>
    AD_PORTABLE_ typed_integer(const T &value) : integer(AD_ON_HOST_(detail::converted<Int>(value)))
    {
    }

    template <class Real, std::enable_if_t<detail::is_floating<Real>, long> = 0>
    AD_PORTABLE_ explicit typed_integer(const Real &value) : integer(value)
    {
    }

    /* Not for users. */
    AD_PORTABLE_ constexpr explicit typed_integer(const detail::bounded &number) : integer(number)
    {
    }

    template <class T, std::enable_if_t<detail::is_whole<T>, int> = 0>
    AD_PORTABLE_ typed_integer &operator=(const T &value)
    {
        integer::operator=(integer(AD_ON_HOST_(detail::converted<Int>(value))));
        return *this;
    }

    AD_PORTABLE_ operator real() const
    {
        return AD_ON_HOST_(detail::as_real<Int>(number()));
    }
};

namespace detail
{

template <class Int>
using integer_for = std::conditional_t<std::is_same_v<Int, int64_t>, integer, typed_integer<Int>>;

/* What real_t is for a View of integers. As a plain variable does, it takes any number. */
template <class Int> class integer_variable : public integer_for<Int>
{
public:
    integer_variable() = default;

    template <class T, std::enable_if_t<is_whole<T> || is_floating<T>, int> = 0>
    AD_PORTABLE_ integer_variable(const T &value)
        : integer_for<Int>(AD_ON_HOST_(converted<Int>(value)))
    {
    }

    AD_PORTABLE_ explicit integer_variable(const bounded &number) : integer_for<Int>(number)
    {
    }
};

/* Whether T is a variable that the operators below may assign to. An element of a View is an
 * integer too, but has assignments of its own. */
template <class T> inline constexpr bool is_assignable_integer = std::is_same_v<T, integer>;
template <class Int> inline constexpr bool is_assignable_integer<typed_integer<Int>> = true;
template <class Int> inline constexpr bool is_assignable_integer<integer_variable<Int>> = true;

template <class A, class B>
struct recorded_either<A, B, std::enable_if_t<is_whole<A> && is_whole<B>>> {
    using type = integer_for<arithmetic_type<A, B>>;
};

/* Prepares an operand for the operations of bounded.hpp. */
template <class Int, class T> bounded operand(const T &value)
{
    return checked(converted<Int>(value));
}

} // namespace detail

/* NOLINTBEGIN(bugprone-macro-parentheses, cert-dcl21-cpp): types and operators are arguments */
#define AD_INTEGER_OPERATOR_(symbol, assignment, function, Int, Second)                            \
    template <class A, class B, detail::if_integers<A, B> = 0>                                     \
    AD_PORTABLE_ auto operator symbol(const A &a, const B &b)                                      \
    {                                                                                              \
        return detail::integer_for<Int>(AD_ON_HOST_(                                               \
            detail::function<Int>(detail::operand<Int>(a), detail::operand<Second>(b))));          \
    }                                                                                              \
    template <class A, class B,                                                                    \
              std::enable_if_t<detail::is_assignable_integer<A> &&                                 \
                                   (detail::is_whole<B> || detail::is_floating<B>),                \
                               int> = 0>                                                           \
    AD_PORTABLE_ A &operator assignment(A &a, const B &b)                                          \
    {                                                                                              \
        return a = A(AD_ON_HOST_(detail::converted<typename A::plain_type>(a symbol b)));          \
    }

#define AD_COMMON_ detail::arithmetic_type<A, B>

AD_INTEGER_OPERATOR_(+, +=, plus, AD_COMMON_, AD_COMMON_)
AD_INTEGER_OPERATOR_(-, -=, minus, AD_COMMON_, AD_COMMON_)
AD_INTEGER_OPERATOR_(*, *=, times, AD_COMMON_, AD_COMMON_)
AD_INTEGER_OPERATOR_(/, /=, quotient, AD_COMMON_, AD_COMMON_)
AD_INTEGER_OPERATOR_(%, %=, modulo, AD_COMMON_, AD_COMMON_)
AD_INTEGER_OPERATOR_(&, &=, bit_and, AD_COMMON_, AD_COMMON_)
AD_INTEGER_OPERATOR_(|, |=, bit_or, AD_COMMON_, AD_COMMON_)
AD_INTEGER_OPERATOR_(^, ^=, bit_xor, AD_COMMON_, AD_COMMON_)
AD_INTEGER_OPERATOR_(<<, <<=, shifted_left, detail::arithmetic_type<A>, int64_t)
AD_INTEGER_OPERATOR_(>>, >>=, shifted_right, detail::arithmetic_type<A>, int64_t)

#define AD_INTEGER_STEP_(symbol, step)                                                             \
    template <class A, std::enable_if_t<detail::is_assignable_integer<A>, int> = 0>                \
    AD_PORTABLE_ A &operator symbol(A &a)                                                          \
    {                                                                                              \
        return a += step;                                                                          \
    }                                                                                              \
    template <class A, std::enable_if_t<detail::is_assignable_integer<A>, int> = 0>                \
    AD_PORTABLE_ A operator symbol(A &a, int)                                                      \
    {                                                                                              \
        const A before = a;                                                                        \
        a += step;                                                                                 \
        return before;                                                                             \
    }

AD_INTEGER_STEP_(++, 1)
AD_INTEGER_STEP_(--, -1)

/* `result` sees the operands, in their common type Int, as x and y. */
#define AD_INTEGER_FUNCTION_(type, name, result)                                                   \
    template <class A, class B, detail::if_integers<A, B> = 0>                                     \
    AD_PORTABLE_ auto name(const A &a, const B &b)                                                 \
    {                                                                                              \
        using Int = AD_COMMON_;                                                                    \
        [[maybe_unused]] const detail::bounded x = AD_ON_HOST_(detail::converted<Int>(a));         \
        [[maybe_unused]] const detail::bounded y = AD_ON_HOST_(detail::converted<Int>(b));         \
        return type(AD_ON_HOST_(result));                                                          \
    }

AD_INTEGER_FUNCTION_(condition, operator==, x.value == y.value)
AD_INTEGER_FUNCTION_(condition, operator!=, x.value != y.value)
AD_INTEGER_FUNCTION_(condition, operator<, detail::precedes<Int>(x, y, false))
AD_INTEGER_FUNCTION_(condition, operator<=, detail::precedes<Int>(x, y, true))
AD_INTEGER_FUNCTION_(condition, operator>, detail::precedes<Int>(y, x, false))
AD_INTEGER_FUNCTION_(condition, operator>=, detail::precedes<Int>(y, x, true))

/* Namespace std is given these too; see below. */
inline namespace integer_extremes
{

AD_INTEGER_FUNCTION_(detail::integer_for<Int>, min, detail::extreme<Int>(x, y, false))
AD_INTEGER_FUNCTION_(detail::integer_for<Int>, max, detail::extreme<Int>(x, y, true))
/* NOLINTEND(bugprone-macro-parentheses, cert-dcl21-cpp) */

template <class A, class B, class C, detail::if_integers<A, B> = 0,
          std::enable_if_t<detail::is_whole<C>, int> = 0>
AD_PORTABLE_ auto clamp(const A &x, const B &low, const C &high)
{
    return min(max(x, low), high);
}

} // namespace integer_extremes

#undef AD_INTEGER_OPERATOR_
#undef AD_INTEGER_STEP_
#undef AD_INTEGER_FUNCTION_
#undef AD_COMMON_

template <class A, detail::if_integers<A, A> = 0> AD_PORTABLE_ auto operator+(const A &a)
{
    return detail::integer_for<typename A::plain_type>(a.number());
}

template <class A, detail::if_integers<A, A> = 0> AD_PORTABLE_ auto operator-(const A &a)
{
    return 0 - a;
}

template <class A, detail::if_integers<A, A> = 0> AD_PORTABLE_ auto operator~(const A &a)
{
    return -1 - a;
}

template <class A, detail::if_integers<A, A> = 0> AD_PORTABLE_ auto abs(const A &a)
{
    /* C++ has no abs of an unsigned number, so abs(i - v.extent(0)) means the signed one. */
    using Int = std::conditional_t<std::is_signed_v<typename A::plain_type>, typename A::plain_type,
                                   int64_t>;
    return detail::integer_for<Int>(AD_ON_HOST_(detail::magnitude(a.number())));
}

/* For operands of one type, Kokkos's own templates would be chosen, which branch. */
AD_PORTABLE_ inline integer min(integer a, integer b)
{
    return min<integer, integer>(a, b);
}

AD_PORTABLE_ inline integer max(integer a, integer b)
{
    return max<integer, integer>(a, b);
}

AD_PORTABLE_ inline integer clamp(integer x, integer low, integer high)
{
    return min(max(x, low), high);
}

} // namespace adtape

/* The standard templates want operands of one type. In plain Kokkos those of
 * std::min(n(i) + 1, i) are both int, but ours differ. */
namespace std /* NOLINT(cert-dcl58-cpp): the overloads take only our own types */
{
using adtape::integer_extremes::clamp;
using adtape::integer_extremes::max;
using adtape::integer_extremes::min;
} // namespace std

#endif
