/* Integers in a body. Expected values come from the same expression on plain integers. */
#include "kokkos/support.hpp"

namespace
{

constexpr int count = 12;

/* The expression gets an index from -6 to 5, and an element of a View of int. */
template <class Expression> void check_against_plain(int line, Expression expression)
{
    const numbers data = {7, -7, 0, 1, -1, 12, -2147483647, 2147483647, 65536, -9, 3, 1000003};
    const auto n = ak::wrap(filled<int>(data));
    const ak::View<double *> y("y", count);
    ak::parallel_for(Kokkos::RangePolicy<Kokkos::IndexType<int>>(-6, 6),
                     [=](auto i) { y(i + 6) = expression(i, +n(i + 6)); });
    const numbers got = memory_of(y.values());
    for (int k = 0; k < count; k++) {
        const auto want = static_cast<double>(expression(int64_t(k - 6), int(data[k])));
        if (got[k] != want || std::signbit(got[k]) != std::signbit(want))
            fail(line, "item " + std::to_string(k) + " is " + std::to_string(got[k]) + ", not " +
                           std::to_string(want));
    }
}

} // namespace

#define AS_PLAIN(...)                                                                              \
    check_against_plain(                                                                           \
        __LINE__, []([[maybe_unused]] auto i, [[maybe_unused]] auto n) { return __VA_ARGS__; })

TEST(comparisons_and_bools_count_as_integers)
{
    AS_PLAIN((i - (i < 0)) / 2);
    AS_PLAIN(((n > 0) + i) / 2 + (i * (n < 0) + true) % 4);
    AS_PLAIN(((i > 0) - (i < 0) + n % 5) / 2 + !i);
    AS_PLAIN(adtape::select(n > 0, i < 0, 3) / 2);
}

TEST(an_integer_is_never_minus_zero)
{
    AS_PLAIN(i / 4);
    AS_PLAIN(i * 0);
    AS_PLAIN(i * (n % 2));
    AS_PLAIN(-i);
    AS_PLAIN(n % 3);
    AS_PLAIN(decltype(i)(0.1 * i));
}

TEST(bits_are_those_of_twos_complement)
{
    AS_PLAIN((i & 1) + (n & 0x0ff0) + (n & -4) + (i | 10) + (n ^ 5) + ~i);
    AS_PLAIN((i & n) + 2 * (i | n) + 4 * (i ^ n));
    AS_PLAIN((n >> 3) + (i >> 1) + (n >> (i + 6)) + ((i + 6) << 2) + (1 << (i + 6)));
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsign-compare"
TEST(unsigned_operands_convert_and_wrap_as_plain_ones_do)
{
    AS_PLAIN(n * 2654435761U);
    AS_PLAIN((n * 2654435761U ^ (n + 0U) >> 7) / 3 + (n < 5U) + -(n + 1U));
    AS_PLAIN((i - 1U) / 2);
    AS_PLAIN(i % size_t(7) + 10 * (i < size_t(3)) + 100 * (size_t(2) <= i));
    AS_PLAIN(i - size_t(2) < n + size_t(0));
    AS_PLAIN(i - size_t(2));
}
#pragma GCC diagnostic pop

TEST(a_variable_keeps_its_type_through_updates)
{
    check_against_plain(__LINE__, [](auto i, auto n) {
        auto k = i;
        k *= 1.5;
        k += n > 0;
        k /= 2;
        k ^= 3;
        auto h = n + 0U;
        h += i;
        h <<= 5;
        return h + k--;
    });
}

TEST(the_standard_extremes_take_an_index_with_an_element)
{
    const auto n = ak::wrap(filled<int>({5, -5, 1}));
    const ak::View<double *> low("low", 3), high("high", 3), within("within", 3);
    ak::parallel_for(3, [=](auto i) {
        using std::max;
        low(i) = std::min(n(i) + 1, i);
        high(i) = max(i, n(i)) + std::max(i + 0, i - 1);
        within(i) = std::clamp(n(i), -2, i + 1);
    });
    SAME(memory_of(low.values()), {0, -4, 2});
    SAME(memory_of(high.values()), {5, 2, 4});
    SAME(memory_of(within.values()), {1, -2, 1});
}

TEST(elements_take_every_update)
{
    const auto n = ak::wrap(filled<int>({5, -5}));
    ak::parallel_for(2, [=](auto i) {
        n(i)++;
        n(i) %= 4;
        n(i) |= 8;
        n(i) += i > 0;
        n(i) *= 1.5;
    });
    SAME(memory_of(n.values()), {15, 13});
}

TEST(arithmetic_that_would_round_is_refused)
{
    const auto n = ak::wrap(filled<int>({3, 1 << 30}));
    const ak::View<double *> y("y", 2);
    const auto cube = [=](auto i) { y(i) = (int64_t(1) * n(i) * n(i) * n(i) + 1) % 7; };
    ak::parallel_for(1, cube);
    THROWS(AD_ERROR_ARGUMENT, "2^53", ak::parallel_for(2, cube));
    THROWS(AD_ERROR_ARGUMENT, "2^53",
           ak::parallel_for(2, [=](auto i) { y(i) = (i - 1) / y.extent(0); }));
    ak::parallel_for(2, [=](auto i) {
        if (i == 0)
            cube(i);
    });
}

TEST(real_t_of_a_view_of_integers_is_an_integer)
{
    using Counts = ak::View<int *>;
    const Counts n = ak::wrap(filled<int>({3, -5, 7}));
    ak::real_t<Counts> total, most;
    ak::parallel_reduce(
        3,
        [=](auto i, ak::real_t<Counts> &sum, auto &greatest) {
            const ak::real_t<Counts> own = n(i), scaled = 0.5 * n(i);
            sum += own / 2 + 10 * scaled;
            if (own > greatest)
                greatest = own;
        },
        total, Kokkos::Max<ak::real_t<Counts>>(most));
    SAME({total.peek(), most.peek(), (total / 4).peek()}, {22, 7, 5});
}
