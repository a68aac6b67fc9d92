/* Plain Kokkos during a recording. Expected values are worked out from calculus, and are
 * model-labelled. */
#include "kokkos/support.hpp"

#include <thread>

using Grid = Kokkos::View<double **, Kokkos::LayoutRight>;
using range = std::pair<int, int>;

static void square(const ak::View<double *> &x)
{
    ak::parallel_for(x.size(), [=](auto i) { x(i) *= x(i); });
}

void plain_assign(const Field &to, const Field &from)
{
    Kokkos::parallel_for(
        "assign", to.size(), KOKKOS_LAMBDA(int i) { to(i) = 2 * from(i); });
}

void plain_wrap_around(const Field &x)
{
    Kokkos::parallel_for(
        "ghost", 1, KOKKOS_LAMBDA(int) { x(0) = x(1); });
}

double plain_sum(const Field &x)
{
    double total = 0;
    Kokkos::parallel_reduce(
        x.size(), KOKKOS_LAMBDA(int i, double &sum) { sum += x(i); }, total);
    return total;
}

TEST(a_plain_fill_ends_derivatives_even_if_it_changes_no_value)
{
    const Field plain = filled({1, 1, 3});
    const auto x = ak::wrap(plain);
    SAME(differentiate([&] {
             square(x);
             Kokkos::deep_copy(Kokkos::subview(plain, range(0, 1)), 1.0);
             Kokkos::deep_copy(Space(), Kokkos::subview(plain, range(2, 3)), 0.0);
             return sum_of_squares(x);
         }),
         {2});
    SAME(slopes_of(x), {0, 4, 0});
}

TEST(plain_writes_of_constants_to_a_column_leave_the_other_columns_alone)
{
    const Grid plain("grid", 2, 3);
    const auto x = ak::wrap(plain, ak::stable);
    const Field border = filled({5, 1});
    Kokkos::deep_copy(plain, 1.0);
    SAME(differentiate([&] {
             const real before = sum_of_squares(x);
             Kokkos::deep_copy(Kokkos::subview(plain, Kokkos::ALL, 0), 1.0);
             Kokkos::deep_copy(Kokkos::subview(plain, Kokkos::ALL, 2), border);
             return before + sum_of_squares(x);
         }),
         {36});
    SAME(memory_of(plain), {1, 1, 5, 1, 1, 1});
    SAME(slopes_of(x), {2, 4, 2, 2, 4, 2});
}

TEST(a_plain_copy_between_wrapped_views_is_recorded)
{
    const Field first = filled({2, 3}), second("second", 2);
    const auto x = ak::wrap(first), y = ak::wrap(second);
    SAME(differentiate([&] {
             Kokkos::deep_copy(second, first);
             square(y);
             Kokkos::deep_copy(Kokkos::subview(second, 0), Kokkos::subview(second, 1));
             return sum_of_squares(y);
         }),
         {162});
    SAME(slopes_of(x), {0, 216});
    /* The copy gave y its first values, so they count as inputs too. */
    SAME(slopes_of(y), {0, 216});
}

TEST(active_values_may_leave_by_a_plain_copy_but_not_come_back)
{
    const Field plain = filled({2, 3}), aside("aside", 2);
    const auto x = ak::wrap(plain);
    differentiate([&] {
        square(x);
        Kokkos::deep_copy(aside, plain);
        CHECK(plain_sum(plain) == 13 && plain_sum(aside) == 13);
        return sum_of_squares(x);
    });
    SAME(slopes_of(x), {32, 108});
    THROWS(AD_ERROR_STATE, "plain copy", differentiate([&] {
               square(x);
               Kokkos::deep_copy(aside, plain);
               Kokkos::deep_copy(plain, aside);
               return sum_of_squares(x);
           }));
    THROWS(AD_ERROR_STATE, "plain copy", differentiate([&] {
               Kokkos::deep_copy(aside, plain);
               return sum_of_squares(ak::wrap_passive(aside));
           }));
}

TEST(a_plain_copy_of_active_values_with_strides_is_refused)
{
    const Grid plain("grid", 2, 2);
    const auto x = ak::wrap(plain);
    THROWS(AD_ERROR_STATE, "plain copy", differentiate([&] {
               Kokkos::deep_copy(Kokkos::subview(plain, Kokkos::ALL, 0),
                                 Kokkos::subview(plain, Kokkos::ALL, 1));
               return sum_of_squares(x);
           }));
}

TEST(a_plain_kernel_on_a_view_of_the_recording_is_refused_even_if_it_changes_no_value)
{
    const Field plain = filled({1, 1}), other("other", 2);
    const auto x = ak::wrap(plain, ak::stable), y = ak::wrap(other);
    THROWS(AD_ERROR_STATE, "\"ghost\"", differentiate([&] {
               square(x);
               plain_wrap_around(plain);
               return sum_of_squares(x);
           }));
    /* The second time, `other` holds the results already. */
    for (int round = 0; round < 2; round++)
        THROWS(AD_ERROR_STATE, "\"assign\"", differentiate([&] {
                   plain_assign(other, plain);
                   return sum_of_squares(y);
               }));
}

TEST(plain_kernels_on_other_views_work_during_a_recording)
{
    const Field plain = filled({1, 2}), source = filled({1, 3}), forcing("forcing", 2);
    const auto x = ak::wrap(plain), f = ak::wrap_passive(forcing);
    differentiate([&] {
        square(x);
        /* NOLINTNEXTLINE(performance-unnecessary-copy-initialization): it raises the count */
        const Field alias = plain;
        plain_assign(forcing, source);
        ak::parallel_for(2, [=](auto i) { x(i) *= f(i); });
        real total;
        adtape::check(ad_view_sum(x.get(), &total));
        return total;
    });
    SAME(slopes_of(x), {4, 24});
}

TEST(a_plain_fill_of_scratch_space_works_in_a_checkpointed_step)
{
    const Field plain("force", 2);
    auto force = ak::wrap(plain);
    const auto u = ak::wrap(filled({1, 1}));
    ad_checkpoint_spec spec{};
    spec.name = "grow";
    spec.steps = 4;
    spec.budget.snapshots = 2;
    spec.user = &force;
    spec.step = [](ad_checkpoint_step *s, void *user) {
        const auto f = *static_cast<ak::View<double *> *>(user);
        const auto now = ak::wrap<Field>(s->views[0]), next = ak::wrap<Field>(s->next[0]);
        Kokkos::deep_copy(f.values(), 0.0);
        ak::parallel_for(2, [=](auto i) { f(i) += now(i); });
        ak::parallel_for(2, [=](auto i) { next(i) = now(i) + f(i); });
        return 0;
    };
    differentiate([&] {
        adtape::check(ad_checkpoint_loop(&spec, nullptr, 0, AD_VIEWS(u.get()), nullptr));
        return real(u(0));
    });
    SAME(slopes_of(u), {16, 0});
}

TEST(the_users_own_hooks_go_on_being_called)
{
    namespace tools = Kokkos::Tools::Experimental;
    static int copies;
    const Field plain = filled({2});
    const auto x = ak::wrap(plain);
    const tools::EventSet before = tools::get_callbacks();
    tools::set_begin_deep_copy_callback([](Kokkos::Tools::SpaceHandle, const char *, const void *,
                                           Kokkos::Tools::SpaceHandle, const char *, const void *,
                                           uint64_t) { copies++; });
    const auto run = [&] {
        differentiate([&] {
            square(x);
            Kokkos::deep_copy(plain, 2.0);
            return sum_of_squares(x);
        });
        CHECK(x.adjoint().data() && plain_sum(x.adjoint()) == 0);
    };
    run();
    tools::pause_tools();
    run();
    tools::resume_tools();
    run();
    tools::set_callbacks(before);
    run();
    CHECK(copies == 2);
}

#ifndef KOKKOS_ENABLE_CUDA
/* Under nvcc this does not link. */
TEST(a_plain_kernel_over_wrapped_views_ends_and_is_right_or_refused)
{
    const auto x = ak::wrap(filled(numbers(16, 3)));
    const ak::View<double *> y("y", 16), total("total", 1);
    const auto run = [&] {
        Kokkos::parallel_for(16, [=](int i) { y(i) = x(i) * x(i); });
        return sum_of_squares(y);
    };
    CHECK(run().peek() == 16 * 81);
    Kokkos::parallel_for(16, [=](int i) { Kokkos::atomic_add(&total(0), x(i)); });
    SAME(memory_of(total.values()), {48});
    THROWS(AD_ERROR_ARGUMENT, "out of range", Kokkos::parallel_for(32, [=](int i) { y(i) = 0; }));
    try {
        differentiate(run);
    } catch (const adtape::error &) {
        CHECK(Space().concurrency() > 1);
        return;
    }
    SAME(slopes_of(x), numbers(16, 108));
}

TEST(a_plain_kernel_may_index_wrapped_views_and_hold_plain_ones)
{
    const Field first("first", 1), second("second", 1);
    const auto x = ak::wrap(filled({3})), a = ak::wrap(first), b = ak::wrap(second);
    const ak::View<double *> y("y", 1);
    differentiate([&] {
        Kokkos::parallel_for(1, [=](int i) {
            y(i) = x(i) * x(i);
            first(i) = second(i) = 1;
        });
        return y(0) * x(0);
    });
    SAME(slopes_of(x), {27});
}

TEST(items_that_another_thread_runs_are_refused)
{
    const auto x = ak::wrap(filled({3}));
    const ak::View<double *> y("y", 1);
    THROWS(AD_ERROR_STATE, "thread", differentiate([&] {
               std::thread([&] { y(0) = x(0) * x(0); }).join();
               return sum_of_squares(y);
           }));
}
#endif
