/* Bodies with side effects, and accumulators that are misused. */
#include "kokkos/support.hpp"

#include <Kokkos_Random.hpp>
#include <random>

using HostField = Kokkos::View<double *, Kokkos::HostSpace>;
using Host = Kokkos::RangePolicy<Kokkos::DefaultHostExecutionSpace>;

TEST(a_body_that_writes_a_plain_view_is_refused)
{
    const auto x = ak::wrap(filled({1, 2}));
    const HostField flag("flag", 1), large("large", 1 << 20);
    THROWS(AD_ERROR_UNSUPPORTED, "writes the plain View \"flag\"", ak::parallel_for(2, [=](auto i) {
               if (x(i) < 0)
                   flag(0) += 1;
           }));
    THROWS(AD_ERROR_UNSUPPORTED, "\"flag\"", ak::parallel_for(2, [&](auto) { flag(0) += 1; }));
    THROWS(AD_ERROR_UNSUPPORTED, "\"large\"", ak::parallel_for(2, [=](auto) { large(70000) = 1; }));
    CHECK(large(70000) == 0);
}

TEST(a_body_that_reads_the_plain_twin_of_an_active_view_is_refused)
{
    const HostField plain("rate", 1);
    const auto rate = ak::wrap(plain);
    const auto x = ak::wrap(filled({1, 2}));
    const auto refused = [&](const auto &body) {
        THROWS(AD_ERROR_UNSUPPORTED, "plain View", differentiate([&] {
                   ak::parallel_for(2, body);
                   return real();
               }));
    };
    refused([=](auto i) { x(i) *= plain(0); });
    refused([&](auto i) { x(i) *= plain(0); });
    refused([=](auto i) { x(i) *= rate.values()(0); });
    double *pointer = plain.data();
    const Kokkos::View<double *, Kokkos::HostSpace, Kokkos::MemoryUnmanaged> unmanaged = plain;
    refused([=](auto i) { x(i) *= *pointer; });
    refused([&](auto i) { x(i) *= *pointer; });
    refused([=](auto i) { x(i) *= unmanaged(0); });
    CHECK(pointer == plain.data());
    CHECK(plain.data() == rate.values().data());
}

TEST(a_body_may_read_plain_constants_and_hold_views_that_it_leaves_alone)
{
    const HostField factor("factor", 1), twin("twin", 2), large("large", 1 << 20);
    factor(0) = 3;
    twin(1) = 5;
    const auto x = ak::wrap(twin);
    SAME(differentiate([&] {
             real total;
             ak::parallel_reduce(
                 Host(0, 2),
                 [=](auto i, auto &sum) {
                     sum += factor(0) * x(i) + double(twin.size() + large.size() - (1 << 20));
                 },
                 total);
             return total;
         }),
         {19});
    SAME(slopes_of(x), {3, 3});
}

namespace
{

struct counting {
    ak::View<double *> y;
    mutable int calls;

    template <class Index> void operator()(Index i) const
    {
        calls++;
        y(i) = 1;
    }
};

struct model {
    ak::View<double *> x;
    HostField plain, flag{"flag", 1}, large{"large", 1 << 20};
    int negatives = 0;

    template <class Effect> void on_negatives(Effect effect)
    {
        differentiate([&] {
            ak::parallel_for(Host(0, 2), [this, effect](auto i) {
                if (x(i) < 0)
                    x(i) *= effect(*this);
            });
            return real();
        });
    }
};

} // namespace

TEST(on_one_thread_a_body_is_followed_into_the_members_of_an_object)
{
    if (!__libc_single_threaded)
        return;
    const HostField plain("rate", 1);
    const auto rate = ak::wrap(plain);
    model m{ak::wrap(filled({1, -2})), plain};
    THROWS(AD_ERROR_UNSUPPORTED, "captured",
           m.on_negatives([](model &o) { return o.negatives = 1; }));
    THROWS(AD_ERROR_UNSUPPORTED, "\"flag\"",
           m.on_negatives([](model &o) { return o.flag(0) = 1; }));
    THROWS(AD_ERROR_UNSUPPORTED, "\"rate\"", m.on_negatives([](model &o) { return o.plain(0); }));
    m.on_negatives([](model &o) { return o.flag(0) + double(o.large.size() >> 20); });
    SAME(memory_of(m.x.values()), {1, -4});
    CHECK(m.plain.data() == plain.data() && plain.data() == rate.values().data());
}

TEST(a_body_that_keeps_state_is_refused)
{
    const auto y = ak::wrap(filled({0, 0}));
    int negatives = 0;
    THROWS(AD_ERROR_UNSUPPORTED, "captured", ak::parallel_for(2, [y, &negatives](auto i) {
               if (y(i) < 0)
                   negatives++;
           }));
    THROWS(AD_ERROR_UNSUPPORTED, "captured", ak::parallel_for(2, counting{y, 0}));
    /* A body of the same form comes first, so that the loop's code is known. */
    ak::parallel_for(2, [=](auto i) { y(i) = 0.5; });
    const auto engine = std::make_shared<std::mt19937>();
    THROWS(AD_ERROR_UNSUPPORTED, "random generator",
           ak::parallel_for(2, [=](auto i) { y(i) = 0.5 + double((*engine)()); }));
    SAME(memory_of(y.values()), {0.5, 0.5});
}

TEST(a_random_pool_in_a_body_is_refused)
{
    const auto y = ak::wrap(filled({0, 0}));
    const Kokkos::Random_XorShift64_Pool<> pool(1);
    const auto draw = [y](const auto &from, auto i) {
        auto generator = from.get_state();
        y(i) = generator.drand();
        from.free_state(generator);
    };
    THROWS(AD_ERROR_UNSUPPORTED, "random", ak::parallel_for(2, [=](auto i) { draw(pool, i); }));
#ifndef KOKKOS_ENABLE_CUDA
    THROWS(AD_ERROR_UNSUPPORTED, "random", ak::parallel_for(2, [&](auto i) { draw(pool, i); }));
#endif
}

#define REFUSED(result, ...)                                                                       \
    THROWS(AD_ERROR_UNSUPPORTED, "accumulator 0",                                                  \
           ak::parallel_reduce(                                                                    \
               3, [=](auto i, real &a) { __VA_ARGS__; }, result))

TEST(an_accumulator_that_links_the_items_is_refused)
{
    const auto x = ak::wrap(filled({3, 1, 2})), y = ak::wrap(filled({0, 0, 0}));
    real r;
    REFUSED(r, a = x(i));
    REFUSED(r, a *= x(i));
    REFUSED(r, a = x(i) - a);
    REFUSED(r, a = Kokkos::fmax(a, x(i)));
    REFUSED(r, if (x(i) > 1e9) a = 0; else a += x(i));
    REFUSED(r, a += x(i); y(i) = a);
    REFUSED(Kokkos::Max<real>(r), a = x(i));
    REFUSED(Kokkos::Max<real>(r), if (x(i) < a) a = x(i));
    REFUSED(Kokkos::Min<real>(r), if (x(i) < a) a = x(i), y(i) = 1);
    SAME(memory_of(y.values()), {0, 0, 0});
}

TEST(an_accumulator_may_be_updated_in_any_form_that_fits_its_reducer)
{
    const auto x = ak::wrap(filled({4, 1, 2}));
    real total, step, most;
    ak::parallel_reduce(
        3,
        [=](auto i, real &sum, real &least, real &greatest) {
            sum = Kokkos::fma(x(i), 2.0, 1 + sum) - i;
            if (least * x(i) > 1)
                least = 1 / x(i);
            greatest = x(i) > greatest ? real(x(i)) : greatest;
        },
        total, Kokkos::Min<real>(step), Kokkos::Max<real>(most));
    SAME({total.peek(), step.peek(), most.peek()}, {14, 0.25, 4});
    ak::parallel_reduce(
        1, [=](auto i, real &only) { only = x(i); }, total);
    SAME({total.peek()}, {4});
}
