/* Views whose elements carry tangents. Expected values are worked out from calculus, and are
 * model-labelled. */
#include "kokkos/support.hpp"

#include <Kokkos_DynRankView.hpp>

using Strided = ak::View<double *, Kokkos::LayoutStride>;

/* With the last index contiguous, whatever the layout. */
template <class Wrapped> static numbers all_of(const Wrapped &wrapped)
{
    numbers all(wrapped.size());
    ak::fence();
    adtape::check(read_view(wrapped.get(), all.data()));
    return all;
}

/* The values 1, 2, 3 ..., with the tangents 10 and 100 times those. */
template <class Wrapped> static Wrapped counted(const Wrapped &x)
{
    ak::parallel_for(x.extent(0), [=](auto i) { x(i) = i + 1; });
    const auto first = ak::plane(x, 1), second = ak::plane(x, 2);
    ak::parallel_for(x.extent(0), [=](auto i) {
        first(i) = 10 * (i + 1);
        second(i) = 100 * (i + 1);
    });
    return x;
}

TEST(derivatives_lie_in_planes_or_together_and_do_not_count_in_the_rank)
{
    const auto planes = counted(ak::View<double *>("planes", ak::Tangents{2}, 2));
    const auto together = counted(Strided("together", ak::Tangents{2, AD_TANGENTS_TOGETHER}, 2));
    CHECK(planes.rank() == 1 && planes.size() == 2 && planes.tangents() == 2);
    CHECK(together.label() == "together" && ak::flat(together).extent(1) == 3);
    SAME(memory_of(ak::flat(planes).values()), {1, 2, 10, 20, 100, 200});
    SAME(memory_of(ak::flat(together).values()), {1, 10, 100, 2, 20, 200});
    SAME(memory_of(planes.values()), {1, 2});
    SAME(memory_of(ak::plane(planes, 2).values()), {100, 200});
    SAME(all_of(ak::flat(ak::plane(together, 1))), {10, 20});
}

TEST(a_loop_carries_derivatives_along_each_branch_with_no_recording)
{
    const auto x = counted(Strided("x", ak::Tangents{2, AD_TANGENTS_TOGETHER}, 3));
    const ak::View<double *> y("y", ak::Tangents{2}, 3);
    ak::parallel_for(3, [=](auto i) {
        y(i) = x(i) * x(i);
        if (i > 0)
            y(i) -= x(i - 1);
    });
    SAME(all_of(ak::flat(y)), {1, 20, 200, 3, 70, 700, 7, 160, 1600});
}

template <class Wrapped> static void check_copies(Wrapped x, const numbers &resized)
{
    const auto host = ak::create_mirror(x);
    ak::deep_copy(host, x);
    SAME(all_of(ak::flat(host)), {1, 10, 100, 2, 20, 200});
    SAME(memory_of(ak::flat(host).values()), memory_of(ak::flat(x).values()));
    SAME(all_of(ak::flat(ak::create_mirror_view_and_copy(Kokkos::HostSpace(), x))),
         {1, 10, 100, 2, 20, 200});
    SAME(all_of(ak::flat(ak::subview(x, 1))), {2, 20, 200});
    SAME(all_of(ak::flat(ak::create_mirror(ak::subview(x, 1)))), {0, 0, 0});
    ak::deep_copy(ak::subview(x, std::make_pair(0, 1)), 5);
    ak::resize(x, 3);
    SAME(memory_of(ak::flat(x).values()), resized);
    ak::realloc(x, 1);
    SAME(all_of(ak::flat(x)), {0, 0, 0});
    ak::resize(x, 0);
    CHECK(x.tangents() == 2 && ak::plane(x, 2).size() == 0 && ak::flat(x).extent(1) == 3);
}

TEST(subviews_mirrors_copies_and_resizing_keep_derivatives)
{
    check_copies(counted(ak::View<double *>("x", ak::Tangents{2}, 2)),
                 {5, 2, 0, 0, 20, 0, 0, 200, 0});
    check_copies(counted(Strided("x", ak::Tangents{2, AD_TANGENTS_TOGETHER}, 2)),
                 {5, 0, 0, 2, 20, 200, 0, 0, 0});
}

TEST(views_of_static_extents_and_of_dynamic_rank_take_derivatives)
{
    const ak::View<float *[2], Kokkos::LayoutLeft> fixed("fixed", ak::Tangents{1}, 3);
    const ak::Wrapped<Kokkos::DynRankView<double>> dynamic("dynamic", ak::Tangents{1}, 3, 2);
    ak::plane(dynamic, 1)(1, 1) = 7;
    ak::deep_copy(fixed, dynamic);
    SAME(memory_of(ak::plane(fixed, 1).values()), {0, 0, 0, 0, 7, 0});
    CHECK(ak::flat(dynamic).rank() == 3 && ak::flat(dynamic)(1, 1, 1) == 7);
    CHECK(ak::with_tangents(ak::flat(dynamic)).rank() == 2);
}

/* f = s (x0^3 + x1^3) at x = (1, 2) and s = 2, along x' = (1, 0) and along s' = 1. */
template <class Layout> static void check_hessian_products(const numbers &memory)
{
    const Field storage = filled(memory);
    const Kokkos::View<double **, Layout> mine(storage.data(), 2, 3);
    const auto x = ak::with_tangents(ak::wrap(mine));
    adtape::tape tape;
    adtape::recording recording(tape);
    const real s = adtape::input(2), moving = with_tangents(s, {0, 1});
    real f;
    ak::parallel_reduce(
        2, [=](auto i, auto &sum) { sum += moving * x(i) * x(i) * x(i); }, f);
    const std::vector<real> along = adtape::tangents(f, 2);
    recording.end();
    SAME({f.value(), along[0].value(), along[1].value()}, {18, 6, 9});
    CHECK(x.values().data() == mine.data());
    CHECK(ak::wrap<Strided::plain_type>(x.get()).tangents() == 2);
    SAME(tape.grad(along[0], s), {3});
    numbers product(2);
    adtape::check(read_view_adjoint(x.get(), product.data()));
    SAME(product, {12, 0});
    SAME(tape.grad(along[1], s), {0});
    SAME({slopes_of(x)[0], slopes_of(ak::plane(ak::subview(x, std::make_pair(0, 1)), 2))[0]},
         {3, 6});
}

TEST(your_own_memory_gives_hessian_vector_products_in_either_layout)
{
    check_hessian_products<Kokkos::LayoutRight>({1, 1, 0, 2, 0, 0});
    check_hessian_products<Kokkos::LayoutLeft>({1, 2, 1, 0, 0, 0});
}

TEST(derivatives_are_never_dropped_in_silence)
{
    const ak::View<double *> x("x", ak::Tangents{1}, 2), plain("plain", 2);
    THROWS(AD_ERROR_SHAPE, "as many tangents", ak::deep_copy(plain, x));
    THROWS(AD_ERROR_SHAPE, "1 tangents", ak::parallel_for(2, [=](auto i) { plain(i) = x(i); }));
    THROWS(AD_ERROR_STATE, "only in a recording", x(0) *= 2);
    const auto nothing = [](auto) {};
    THROWS(AD_ERROR_UNSUPPORTED, "mine has no rule",
           ak::kernel("mine", Space(), nothing, nothing, ak::updates(x)));
    THROWS(AD_ERROR_ARGUMENT, "no plane 2", ak::plane(x, 2));
    THROWS(AD_ERROR_SHAPE, "ordinary View", ak::with_tangents(x));
    THROWS(AD_ERROR_SHAPE, "LayoutStride",
           ak::View<double *>("x", ak::Tangents{1, AD_TANGENTS_TOGETHER}, 2));
    THROWS(AD_ERROR_ARGUMENT, "-1 tangents", ak::View<double *>("x", ak::Tangents{-1}, 2));
    THROWS(AD_ERROR_ARGUMENT, "integers", ak::View<int *>("x", ak::Tangents{1}, 2));
}
