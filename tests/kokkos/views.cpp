/* Wrapping Views, and operations on whole ones. Expected values are worked out from calculus, and
 * are model-labelled. */
#include "kokkos/support.hpp"

#include <Kokkos_DynRankView.hpp>

using range = std::pair<int, int>;
using scalars = const std::vector<real> &;

TEST(a_function_of_the_elements_of_two_views)
{
    SAME(differentiate({3, 4},
                       [](scalars p) {
                           const ak::View<double *[2]> a("a", 2), b("b", 2);
                           a(0, 0) = p[0];
                           b(0, 0) = p[1];
                           b(1, 1) = a(0, 0) * a(0, 0) + 1;
                           b(1, 1) *= b(0, 0);
                           b(1, 1) += a(0, 0) * b(1, 1);
                           return real(b(1, 1));
                       }),
         {160, 136, 40});
}

TEST(a_fill_and_a_deep_copy)
{
    SAME(differentiate({3, 4},
                       [](scalars p) {
                           const ak::View<double **> a("a", 2, 3), b("b", 2, 3);
                           ak::deep_copy(a, 3 * p[0] + p[1]);
                           ak::deep_copy(b, a);
                           return 2 * a(0, 0) + b(1, 2) * b(1, 2);
                       }),
         {195, 84, 28});
}

TEST(a_resized_view_keeps_its_elements_and_takes_new_ones)
{
    SAME(differentiate({3, 4},
                       [](scalars p) {
                           ak::View<double **> a("a", 3, 2);
                           ak::resize(a, 5, 5);
                           ak::deep_copy(a, 2 * p[0] * p[1]);
                           return real(a(4, 4));
                       }),
         {24, 8, 6});
    const auto x = ak::wrap(filled({1, 2, 3}));
    auto grown = x;
    differentiate([&] {
        ak::resize(grown, 2);
        ak::resize(grown, 4);
        return sum_of_squares(grown);
    });
    SAME(memory_of(grown.values()), {1, 2, 0, 0});
    SAME(slopes_of(x), {2, 4, 0});
}

/* Which calls keep the memory depends on the release of Kokkos, so that is asked. */
template <class Plain, class... Extents>
static void check_aliases(int line, Plain plain, const Extents &...extents)
{
    const auto shares = [](const auto &a, const auto &b) { return double(a.data() == b.data()); };
    const Plain old = plain;
    auto resized = ak::wrap(old), renewed = resized;
    Plain other = old;
    Kokkos::resize(plain, extents...);
    Kokkos::realloc(other, extents...);
    Kokkos::deep_copy(old, 1.0);
    ak::resize(resized, extents...);
    ak::realloc(renewed, extents...);
    check_near(line, 0, {shares(resized.values(), old), shares(renewed.values(), old)},
               {shares(plain, old), shares(other, old)});
    check_near(line, 0, memory_of(renewed.values()), numbers(renewed.size()));
}

TEST(resize_and_realloc_keep_aliases_where_kokkos_does)
{
    check_aliases(__LINE__, Field("same", 3), 3);
    check_aliases(__LINE__, Field("longer", 3), 4);
    check_aliases(__LINE__, Field("layout", 3), Field::array_layout(3));
    check_aliases(__LINE__, Kokkos::DynRankView<double>("dynamic", 3), 3);
}

TEST(a_wrapped_view_is_made_and_named_as_a_plain_one)
{
    using Ours = ak::View<double *>;
    Ours a;
    CHECK(!a.is_allocated());
    THROWS(AD_ERROR_ARGUMENT, "no memory", a(0));
    SAME(differentiate({3},
                       [&](scalars p) {
                           a = Ours(Kokkos::view_alloc(Kokkos::WithoutInitializing, "a"), 2);
                           ak::deep_copy(a, p[0]);
                           const Ours::const_type fixed = a;
                           const Ours::HostMirror host = ak::create_mirror(a);
                           ak::deep_copy(host, fixed);
                           ak::realloc(a, 3);
                           real last;
                           ak::deep_copy(Space(), last, ak::subview(fixed, 1));
                           return last + sum_of_squares(host) + sum_of_squares(a);
                       }),
         {21, 13});
    CHECK(a.is_allocated() && a.label() == "a" && a.size() == 3);
    ak::Wrapped<Kokkos::DynRankView<double>> matrix("matrix", 2, 3);
    THROWS(AD_ERROR_SHAPE, "rank", ak::resize(matrix, 2));
}

TEST(a_plain_view_outlives_the_wrapped_one_that_gave_it)
{
    const auto &plain = ak::wrap(filled({1, 2})).values();
    SAME(memory_of(plain), {1, 2});
}

/* With 1, 2, 3 ... in the memory, the slope of the sum of squares is twice the memory. */
template <class Plain> static void check_wraps(int line, const Plain &plain)
{
    using element = typename Plain::non_const_value_type;
    using flat = Kokkos::View<element *, typename Plain::memory_space>;
    numbers counting(plain.span());
    for (size_t i = 0; i < counting.size(); i++)
        counting[i] = static_cast<double>(i + 1);
    Kokkos::deep_copy(flat(const_cast<element *>(plain.data()), plain.span()),
                      filled<element>(counting));
    const auto wrapped = ak::wrap(plain);
    differentiate([&] { return sum_of_squares(wrapped); });
    const Plain adjoint = wrapped.adjoint();
    numbers want(counting.size());
    for (size_t item = 0; item < plain.size(); item++) {
        size_t offset = 0, rest = item;
        for (int d = 0; d < wrapped.rank(); rest /= plain.extent(d++))
            offset += rest % plain.extent(d) * ak::detail::underlying(adjoint).stride(d);
        want.at(offset) = 2 * counting[offset];
    }
    check_near(line, 0, memory_of(adjoint), want);
    if (wrapped.values().data() != plain.data() || adjoint.size() != plain.size())
        fail(line, "the View was copied, or its adjoint has another shape");
}

#define WRAPS(...) check_wraps(__LINE__, __VA_ARGS__)

TEST(every_kind_of_view_is_wrapped_in_place)
{
    using Kokkos::View;
    WRAPS(View<double>("rank 0"));
    WRAPS(View<double *[1][2][1][2][1][1][2]>("rank 8", 3));
    WRAPS(View<float[3]>("static"));
    const View<double **, Kokkos::LayoutLeft> left("left", 4, 3);
    const View<double **, Kokkos::LayoutRight> right("right", 4, 3);
    WRAPS(left);
    WRAPS(right);
    WRAPS(Kokkos::subview(left, range(1, 3), range(0, 2)));
    /* In Kokkos 3.4, the span() of a later column would reach past the allocation. */
    WRAPS(Kokkos::subview(right, Kokkos::ALL, 0));
    WRAPS(View<const double **, Kokkos::LayoutLeft>(left));
    WRAPS(View<double **, Kokkos::LayoutLeft, Kokkos::MemoryUnmanaged>(left));
    WRAPS(View<double **, Kokkos::LayoutLeft>(Kokkos::view_alloc("padded", Kokkos::AllowPadding),
                                              67, 2));
    WRAPS(View<double **, Kokkos::LayoutStride>("strided", Kokkos::LayoutStride(2, 7, 3, 2)));
    WRAPS(Kokkos::DynRankView<double>("dynamic", 2, 3));
    WRAPS(View<double *, Kokkos::HostSpace>("host", 3));
#ifdef KOKKOS_ENABLE_CUDA
    WRAPS(View<double *, Kokkos::CudaUVMSpace>("managed", 3));
#endif
    CHECK(sum_of_squares(ak::wrap(Field("empty", 0))) == 0);
}

TEST(a_view_of_dynamic_rank_has_elements_parts_and_mirrors)
{
    SAME(differentiate({3},
                       [](scalars p) {
                           const ak::Wrapped<Kokkos::DynRankView<double>> a("a", 2, 3);
                           a(1, 2) = p[0];
                           const auto host = ak::create_mirror(a);
                           ak::deep_copy(host, a);
                           return ak::subview(a, 1, Kokkos::ALL)(2) * host(1, 2);
                       }),
         {9, 6});
}

TEST(aliases_share_one_adjoint_whichever_is_wrapped_first)
{
    const Field x = filled({1, 2, 3, 4});
    ak::View<double *> whole;
    differentiate([&] {
        real total = sum_of_squares(ak::wrap(Kokkos::subview(x, range(2, 4))));
        total += sum_of_squares(ak::wrap(Kokkos::View<const double *>(x)));
        total += sum_of_squares(ak::wrap(Field(x.data() + 1, 2)));
        total += sum_of_squares(ak::wrap_passive(x));
        whole = ak::wrap(x);
        return total + ak::subview(whole, 0)();
    });
    SAME(slopes_of(whole), {3, 8, 18, 16});
}

TEST(aliases_that_cannot_share_an_adjoint_are_refused)
{
    const Field x = filled({1, 2, 3, 4});
    {
        const auto part = ak::wrap(Field(x.data(), 2));
        THROWS(AD_ERROR_ARGUMENT, "wrap the whole array first", ak::wrap(x));
    }
    {
        const auto constants = ak::wrap_passive(x);
        THROWS(AD_ERROR_ARGUMENT, "with an adjoint", ak::wrap(x));
    }
    THROWS(AD_ERROR_ARGUMENT, "wrapped separately", differentiate([&] {
               const real first = sum_of_squares(ak::wrap(Field(x.data(), 2)));
               return first + sum_of_squares(ak::wrap(x));
           }));
}

TEST(the_tape_keeps_a_view_alive_and_then_lets_go)
{
    Field x = filled({1, 2}), adjoint;
    adtape::tape tape;
    adtape::recording recording(tape);
    const real y = sum_of_squares(ak::wrap(x, ak::stable));
    const real z = sum_of_squares(ak::wrap(filled({5}), ak::stable));
    recording.end();
    CHECK(x.use_count() == 2);
    adjoint = ak::wrap(x).adjoint();
    tape.grad(z);
    tape.grad(y);
    adtape::recording{tape}.end();
    CHECK(x.use_count() == 1 && adjoint.use_count() == 1);
    SAME(memory_of(adjoint), {2, 4});
}

TEST(plain_writes_before_the_sweep_do_not_reach_the_gradient)
{
    const Field plain = filled({1, 2});
    const auto theirs = ak::wrap(plain);
    const ak::View<double *> ours("ours", 2);
    differentiate([&] {
        ak::deep_copy(ours, theirs);
        const real total = sum_of_squares(ours) + sum_of_squares(theirs);
        Kokkos::deep_copy(plain, 7.0);
        Kokkos::deep_copy(ours.values(), 7.0);
        return total;
    });
    SAME(slopes_of(theirs), {4, 8});
}

TEST(overwriting_a_view_of_ours_keeps_it_in_its_kokkos_memory)
{
    const ak::View<double *> a("a", 2);
    SAME(differentiate({3},
                       [&](scalars p) {
                           ak::deep_copy(a, p[0]);
                           const real total = sum_of_squares(a);
                           ak::deep_copy(a, 5);
                           return total;
                       }),
         {18, 12});
    SAME(memory_of(a.values()), {5, 5});
}

TEST(derivatives_pass_through_mirrors_and_subviews)
{
    const auto x = ak::wrap(filled({1, 2, 3}));
    differentiate([&] {
        const auto host = ak::create_mirror_view(x);
        ak::deep_copy(host, x);
        const auto again = ak::create_mirror_view_and_copy(Kokkos::HostSpace(), x);
        const ak::View<const double *> fixed = x;
        real last;
        ak::deep_copy(last, ak::subview(fixed, 2));
        return sum_of_squares(ak::subview(host, range(0, 2))) + again(0) + 10 * last;
    });
    SAME(slopes_of(x), {3, 4, 10});
    THROWS(AD_ERROR_ARGUMENT, "out of range", x(3));
    THROWS(AD_ERROR_SHAPE, "extents", ak::deep_copy(x, ak::View<double *>("short", 2)));
}

TEST(a_kokkos_view_lies_over_one_of_ours)
{
    using Rows = Kokkos::View<double *[3], Kokkos::LayoutRight>;
    const bool on_host = std::is_same_v<Rows::memory_space, Kokkos::HostSpace>;
    const adtape::view ours(adtape::view_spec({2, 3}, false, on_host ? AD_HOST : AD_CUDA));
    const adtape::view column = ours.subview({AD_ALL, AD_AT(1)});
    Kokkos::deep_copy(ak::view_of<Kokkos::View<double *, Kokkos::LayoutStride>>(column), 7.0);
    SAME(memory_of(ak::view_of<Rows>(ours)), {0, 7, 0, 0, 7, 0});
    THROWS(AD_ERROR_SHAPE, "LayoutStride", ak::view_of<Field>(column));
    THROWS(AD_ERROR_SHAPE, "rank", ak::view_of<Field>(ours));
    THROWS(AD_ERROR_SHAPE, "static extents", ak::view_of<Kokkos::View<double *[4]>>(ours));
}

TEST(one_of_our_views_serves_in_kokkos_loops_with_its_own_adjoint)
{
    const bool on_host = std::is_same_v<Field::memory_space, Kokkos::HostSpace>;
    const adtape::view ours(adtape::view_spec({3}, true, on_host ? AD_HOST : AD_CUDA));
    numbers host = {1, 2, 3};
    adtape::check(write_view(ours, host.data()));
    const auto x = ak::wrap<Field>(ours);
    differentiate([&] {
        const auto tail = ak::subview(x, range(1, 3));
        ak::parallel_for(2, [=](auto i) { tail(i) *= 2; });
        const auto mirror = ak::create_mirror_view_and_copy(Kokkos::HostSpace(), x);
        return sum_of_squares(ours) + mirror(0);
    });
    adtape::check(read_view_adjoint(ours, host.data()));
    SAME(host, {3, 16, 24});
    SAME(slopes_of(x), host);
    SAME(memory_of(x.values()), {1, 4, 6});
    THROWS(AD_ERROR_ARGUMENT, "out of range", ak::subview(x, range(1, 4)));
    CHECK(ak::subview(x, range(3, 3)).values().size() == 0);
}

#if KOKKOS_VERSION >= 40700
TEST(a_padded_layout_lies_over_part_of_one_of_ours)
{
    using Rows = Kokkos::View<double **, Kokkos::LayoutRight, Kokkos::HostSpace>;
    const adtape::view ours(adtape::view_spec({2, 3}));
    ak::view_of<Rows>(ours.subview({AD_ALL, AD_SLICE(1, 3)}))(1, 0) = 7;
    SAME(memory_of(ak::view_of<Rows>(ours)), {0, 0, 0, 0, 7, 0});
}
#endif
