/* Runs the snippets of docs/kokkos.md. */
#include "cpp/check.hpp"
#include "marks.h"

#include <adtape/kokkos.hpp>

static const int n = 2;

static Kokkos::View<double *> one_and_two()
{
    Kokkos::View<double *> view("x", n);
    view(0) = 1;
    view(1) = 2;
    return view;
}

TEST(the_loops_have_their_closed_form)
{
    const auto my_view = one_and_two();
#include "snippets/kokkos-loops.inc"
    const double first = std::sin(1), second = std::sin(2) - 1;
    NEAR({loss.peek()}, {first * first + second * second});
    NEAR({slopes(0), slopes(1)}, {2 * first * std::cos(1) - 2 * second, 2 * second * std::cos(2)});
}

TEST(rows_have_their_own_lengths)
{
    namespace ak = adtape::kokkos;
    const int rows = 2;
    const ak::View<int *> starts("starts", rows + 1), columns("columns", 2);
    const ak::View<double *> entries = ak::wrap(one_and_two()), x = ak::wrap(one_and_two());
    const ak::View<double *> y("y", rows);
    starts(2) = 2;
    columns(1) = 1;
#include "snippets/kokkos-rows.inc"
    SAME({y(0).value(), y(1).value()}, {0, 5});
}

TEST(checkpointed_decay_is_a_power)
{
    namespace ak = adtape::kokkos;
    const auto u = ak::wrap(one_and_two());
    adtape::tape tape;
    adtape::recording recording(tape);
    adtape::real rate = adtape::input(0.01), sum;
#include "snippets/kokkos-steps.inc"
    adtape::check(ad_view_sum(u.get(), &sum));
    recording.end();
    NEAR(tape.grad(sum, {rate}), {-300 * std::pow(0.99, 99)});
    NEAR({u.adjoint()(1)}, {std::pow(0.99, 100)});
}

TEST(a_square_has_twice_x_for_its_slope)
{
    namespace ak = adtape::kokkos;
    const auto x = ak::wrap(one_and_two());
    const ak::View<double *> y("y", n);
    adtape::tape tape;
    adtape::recording recording(tape);
#include "snippets/kokkos-kernel.inc"
    adtape::real sum;
    adtape::check(ad_view_sum(y.get(), &sum));
    recording.end();
    tape.grad(sum);
    SAME({sum.peek(), x.adjoint()(0), x.adjoint()(1)}, {5, 2, 4});
}

int main(int argc, char **argv) /* NOLINT(bugprone-exception-escape) */
{
    const Kokkos::ScopeGuard kokkos(argc, argv);
    return run_tests("the manual");
}
