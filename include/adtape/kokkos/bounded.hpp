/* C++'s integer arithmetic, done in the doubles that loops compute with. Nothing here is for users.
 *
 * Each number carries bounds that hold for all items. Most of the corrections below (for -0, for
 * unsigned wrapping, for results past 2^53) are thus left out, and an index stays the affine
 * expression that the loop's analysis can follow. A uint64_t is kept as the int64_t with the same
 * bits, so that 0 - 1 is exact. */
#ifndef ADTAPE_KOKKOS_BOUNDED_HPP
#define ADTAPE_KOKKOS_BOUNDED_HPP

#include <adtape/cpp/handles.hpp>
#include <adtape/cpp/math.hpp>
#include <algorithm>

namespace adtape::detail
{

/* A whole number, never -0, that lies between `low` and `high` for every item. */
struct bounded {
    real value;
    double low = 0, high = 0;

    /* A bound on the magnitude. */
    double size() const
    {
        return std::max(-low, high);
    }

    bool may_be_zero() const
    {
        return low <= 0 && high >= 0;
    }
};

/* Below this, doubles hold every integer. */
inline constexpr double exact_limit = 0x1p53;

/* Fails if the value reaches 2^53: in a loop's body when the items run, and elsewhere at once. */
inline void require_exact(real value)
{
    if (choose_side)
        ad_require_exact(value);
    else if (std::fabs(value.peek()) >= exact_limit)
        throw error(AD_ERROR_ARGUMENT, "arithmetic on integers reaches 2^53, past which adtape "
                                       "cannot keep it exact; use plain integers");
}

/* Returns the number with bounds below 2^53, and adds a check unless its own bounds prove that. */
inline bounded checked(const bounded &a)
{
    if (a.size() < exact_limit)
        return a;
    require_exact(a.value);
    const double most = exact_limit - 1;
    return {a.value, std::clamp(a.low, -most, most), std::clamp(a.high, -most, most)};
}

/* For an operation that needs the true value and not just its bits. A uint64_t that is kept as a
 * negative number is 2^63 or more, so it fails the check. */
template <class Int> bounded checked_as(const bounded &a)
{
    if (!std::is_same_v<Int, uint64_t> || a.low >= 0)
        return a;
    require_exact(select(a.value < 0, real(exact_limit), real(0)));
    return {a.value, 0, std::max(a.high, 0.0)};
}

/* Turns -0 into +0, which is what adding +0 does. */
inline real without_negative_zero(real a)
{
    return a + 0;
}

/* Converts a real to an integer, towards zero. Only a constant gets finite bounds. */
inline bounded truncated(real a)
{
    const real whole = without_negative_zero(trunc(a));
    return a.id_ || std::isnan(a.peek()) ? bounded{whole, -HUGE_VAL, HUGE_VAL}
                                         : bounded{whole, whole.peek(), whole.peek()};
}

/* a >> k, in two's complement. */
inline real bits_from(real a, int k)
{
    return k ? floor(a * std::ldexp(1.0, -k)) : a;
}

/* Bits k to end - 1 of a, left in their places. */
inline real bit_field(real a, int k, int end)
{
    return bits_from(a, k) * std::ldexp(1.0, k) - bits_from(a, end) * std::ldexp(1.0, end);
}

/* Converts to Int, which for a type of 32 bits keeps the low bits. */
template <class Int> bounded wrapped(const bounded &a)
{
    const double least = std::is_signed_v<Int> ? -0x1p31 : 0, most = least + 0x1p32 - 1;
    if (sizeof(Int) == 8 || (a.low >= least && a.high <= most))
        return a;
    if (a.low == a.high && a.size() < exact_limit) {
        const auto whole = static_cast<double>(static_cast<Int>(static_cast<int64_t>(a.low)));
        return {whole, whole, whole};
    }
    return {bit_field(a.value - least, 0, 32) + least, least, most};
}

/* Signed overflow is undefined in C++, so only an unsigned result is wrapped. */
template <class Int> bounded result_as(const bounded &a)
{
    return std::is_signed_v<Int> ? checked(a) : wrapped<Int>(checked(a));
}

/* The operations below take operands that have been checked, and converted to Int. */

template <class Int> bounded plus(const bounded &a, const bounded &b)
{
    return result_as<Int>({a.value + b.value, a.low + b.low, a.high + b.high});
}

template <class Int> bounded minus(const bounded &a, const bounded &b)
{
    return result_as<Int>({a.value - b.value, a.low - b.high, a.high - b.low});
}

inline bounded product(const bounded &a, const bounded &b)
{
    const auto [low, high] =
        std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
    const bool negates_zero = (a.low < 0 && b.may_be_zero()) || (b.low < 0 && a.may_be_zero());
    const real value = a.value * b.value;
    return {negates_zero ? without_negative_zero(value) : value, low, high};
}

template <class Int> bounded times(const bounded &a, const bounded &b)
{
    if (!std::is_same_v<Int, uint32_t> || a.high * b.high < exact_limit)
        return result_as<Int>(product(a, b));
    /* Each half of b gives a product of 48 bits. */
    const real upper = bit_field(a.value * bits_from(b.value, 16), 0, 16);
    return wrapped<Int>({upper * 0x1p16 + a.value * bit_field(b.value, 0, 16), 0, 0x1p49});
}

template <class Int> bounded quotient(const bounded &dividend, const bounded &divisor)
{
    const bounded a = checked_as<Int>(dividend), b = checked_as<Int>(divisor);
    const real whole = trunc(a.value / b.value);
    const double most = std::floor(a.size() / std::max({b.low, -b.high, 1.0}));
    if (a.low >= 0 && b.low >= 0)
        return {whole, 0, most};
    return {without_negative_zero(whole), -most, most};
}

template <class Int> bounded modulo(const bounded &a, const bounded &divisor)
{
    const bounded b = checked_as<Int>(divisor);
    const auto rest = [&](real of) { return of - b.value * trunc(of / b.value); };
    const double most = std::max(b.size() - 1, 0.0);
    if (std::is_signed_v<Int> || a.low >= 0)
        return {rest(a.value), std::clamp(a.low, -most, 0.0), std::clamp(a.high, 0.0, most)};
    /* A negative a stands for a + 2^64. Since fmod is exact, the two can be reduced apart. */
    const real signed_rest = rest(a.value);
    const real sum = signed_rest + fmod(real(0x1p64), b.value);
    const real unsigned_rest = select(sum < 0, sum + b.value, sum);
    return {select(a.value < 0, unsigned_rest, signed_rest), 0, most};
}

/* The bits that either number needs, without those that only repeat its sign. */
inline int width_of(const bounded &a, const bounded &b)
{
    int width = 0;
    std::frexp(std::max(a.size(), b.size()), &width);
    return width;
}

/* a & mask for a constant mask, as a sum of one bit field for each run of ones in the mask. */
inline real masked(real a, int64_t mask)
{
    real sum = 0;
    const int64_t ones = mask < 0 ? ~mask : mask;
    for (int k = 0, end = 0; ones >> k; k = end + 1) {
        for (end = k; ones >> end & 1;)
            end++;
        if (end > k)
            sum += bit_field(a, k, end);
    }
    return mask < 0 ? a - sum : sum;
}

/* a & b. Unless one is a constant, it is computed bit by bit. */
inline real common_bits(const bounded &a, const bounded &b)
{
    if (a.low == a.high)
        return masked(b.value, static_cast<int64_t>(a.low));
    if (b.low == b.high)
        return masked(a.value, static_cast<int64_t>(b.low));
    const int width = width_of(a, b);
    real sum = select((a.value < 0) & (b.value < 0), real(-std::ldexp(1.0, width)), real(0));
    for (int k = 0; k < width; k++)
        sum += fmin(bit_field(a.value, k, k + 1), bit_field(b.value, k, k + 1));
    return sum;
}

/* Gives the result of a bitwise operation on a and b its bounds. */
inline bounded bitwise_result(real value, const bounded &a, const bounded &b)
{
    const double end = std::ldexp(1.0, width_of(a, b));
    return {value, a.low < 0 || b.low < 0 ? -end : 0, end - 1};
}

template <class Int> bounded bit_and(const bounded &a, const bounded &b)
{
    const real value = common_bits(a, b);
    if (a.low < 0 && b.low < 0)
        return bitwise_result(value, a, b);
    return {value, 0, std::min(a.low < 0 ? b.high : a.high, b.low < 0 ? a.high : b.high)};
}

template <class Int> bounded bit_or(const bounded &a, const bounded &b)
{
    return bitwise_result(a.value + (b.value - common_bits(a, b)), a, b);
}

template <class Int> bounded bit_xor(const bounded &a, const bounded &b)
{
    const real both = common_bits(a, b);
    return bitwise_result((a.value - both) + (b.value - both), a, b);
}

/* 2^n, for 0 <= n < 64. It is built from n's bits, since no library promises an exact exp2. */
inline bounded power_of_two(const bounded &n)
{
    const auto power = [](double k) { return std::ldexp(1.0, int(std::clamp(k, 0.0, 63.0))); };
    if (n.low == n.high)
        return {power(n.low), power(n.low), power(n.low)};
    real value = 1;
    for (int k = 0; k < 6; k++)
        value *= select(bit_field(n.value, k, k + 1) != 0, real(power(1 << k)), real(1));
    return {value, power(n.low), power(n.high)};
}

template <class Int> bounded shifted_left(const bounded &a, const bounded &n)
{
    const bounded exact = product(a, power_of_two(n));
    return sizeof(Int) == 8 ? checked(exact) : wrapped<Int>(exact);
}

template <class Int> bounded shifted_right(const bounded &shifted, const bounded &n)
{
    const bounded a = checked_as<Int>(shifted), by = power_of_two(n);
    return {floor(a.value / by.value), std::min(std::floor(a.low / by.low), 0.0),
            std::max(std::floor(a.high / by.low), 0.0)};
}

/* Whether a < b, or with `or_equal`, a <= b. */
template <class Int> condition precedes(const bounded &a, const bounded &b, bool or_equal)
{
    condition holds = or_equal ? a.value <= b.value : a.value < b.value;
    if (std::is_signed_v<Int> || (a.low >= 0 && b.low >= 0))
        return holds;
    if (b.low >= 0)
        return (a.value >= 0) & holds;
    if (a.low >= 0)
        return (b.value < 0) | holds;
    return ((a.value < 0) != (b.value < 0)) != holds;
}

/* The greater or the lesser of two numbers, compared as Int. */
template <class Int> bounded extreme(const bounded &a, const bounded &b, bool greater)
{
    if (std::is_unsigned_v<Int> && (a.low < 0 || b.low < 0))
        return {select(greater ? precedes<Int>(a, b, false) : precedes<Int>(b, a, false), b.value,
                       a.value),
                std::min(a.low, b.low), std::max(a.high, b.high)};
    if (greater)
        return {fmax(a.value, b.value), std::max(a.low, b.low), std::max(a.high, b.high)};
    return {fmin(a.value, b.value), std::min(a.low, b.low), std::min(a.high, b.high)};
}

inline bounded magnitude(const bounded &a)
{
    return {fabs(a.value), 0, a.size()};
}

/* Converts to a real. A uint64_t that is kept as a negative number stands for 2^64 more. */
template <class Int> real as_real(const bounded &a)
{
    if (!std::is_same_v<Int, uint64_t> || a.low >= 0)
        return a.value;
    return select(a.value < 0, a.value + 0x1p64, a.value);
}

} // namespace adtape::detail

#endif
