/* Inner loops, branches and tables in the body of a parallel loop. Expected values are worked out
 * from calculus, and are model-labelled. */
#include "kokkos/support.hpp"

using adtape::carry;

/* A matrix in compressed rows: {{1, 0, 2}, {0, 0, 0}, {-3, 4, -5}}. */
struct sparse_case {
    ak::View<int *> starts = ak::wrap(filled<int>({0, 2, 2, 5}));
    ak::View<int *> columns = ak::wrap(filled<int>({0, 2, 0, 1, 2}));
    ak::View<double *> entries = ak::wrap(filled({1, 2, -3, 4, -5}));
    ak::View<double *> x = ak::wrap(filled({1, 2, 3})), y{"y", 3};

    template <class Row> KOKKOS_FUNCTION real row_times_x(Row row) const
    {
        real sum = 0;
        adtape::for_loop(starts(row), starts(row + 1), carry(sum),
                         [&](auto k) { sum += entries(k) * x(columns(k)); });
        return sum;
    }
};

TEST(an_inner_loop_takes_its_bounds_from_data)
{
    const sparse_case a;
    SAME(differentiate([&] {
             ak::parallel_for(
                 3, KOKKOS_LAMBDA(adtape::integer row) { a.y(row) = a.row_times_x(row); });
             return sum_of_squares(a.y);
         }),
         {149});
    SAME(memory_of(a.y.values()), {7, 0, -10});
    SAME(slopes_of(a.x), {74, -80, 128});
    SAME(slopes_of(a.entries), {14, 42, -20, -40, -60});
}

TEST(branches_in_cpp_may_come_before_and_after_an_inner_loop)
{
    const sparse_case a;
    SAME(differentiate([&] {
             ak::parallel_for(
                 4, KOKKOS_LAMBDA(adtape::integer row) {
                     if (row == 3)
                         return;
                     const real sum = a.row_times_x(row);
                     if (sum > 0)
                         a.y(row) = sum;
                     else
                         a.y(row) = 2 * sum;
                 });
             return sum_of_squares(a.y);
         }),
         {449});
    SAME(slopes_of(a.x), {254, -320, 428});
}

TEST(an_inner_loop_may_carry_the_accumulator_and_read_a_captured_table)
{
    const ak::View<double *> x = ak::wrap(filled({1, 2, 3}));
    SAME(differentiate({10, 100},
                       [&](const std::vector<real> &p) {
                           const adtape::table weights(p);
                           real total;
                           ak::parallel_reduce(
                               2,
                               KOKKOS_LAMBDA(adtape::integer i, real & sum) {
                                   adtape::for_loop(0, 2, carry(sum), [&](adtape::integer k) {
                                       sum += weights(k) * x(i + k);
                                   });
                               },
                               total);
                           return total;
                       }),
         {530, 3, 5});
    SAME(slopes_of(x), {10, 110, 100});
}

TEST(a_while_loop_and_a_branch_follow_each_item)
{
    const ak::View<double *> x = ak::wrap(filled({1, 5, 40})), y("y", 3);
    differentiate([&] {
        ak::parallel_for(
            3, KOKKOS_LAMBDA(adtape::integer i) {
                real v = x(i);
                adtape::while_loop(
                    carry(v), [&] { return v > 2; }, [&] { v /= 2; });
                adtape::if_then(v > 1, carry(), [&] { y(i) = v; });
            });
        return sum_of_squares(y);
    });
    SAME(memory_of(y.values()), {0, 1.25, 1.25});
    SAME(slopes_of(x), {0, 2.5 / 4, 2.5 / 32});
}

TEST(branches_in_cpp_that_an_inner_loop_cannot_follow_are_refused)
{
    const ak::View<double *> x = ak::wrap(filled({1, 2})), y("y", 2);
    const auto inside = KOKKOS_LAMBDA(adtape::integer i)
    {
        real v = x(i);
        adtape::for_loop(0, 2, carry(v), [&] { v = v > 1 ? v : -v; });
        y(i) = v;
    };
    THROWS(AD_ERROR_UNSUPPORTED, "branches in C++ on a traced value", ak::parallel_for(2, inside));
    const auto after_writes = KOKKOS_LAMBDA(adtape::integer i)
    {
        const adtape::table own = adtape::table::zeros(2);
        adtape::for_loop(0, 2, carry(), [&](real k) { own.set(k, x(i)); });
        y(i) = x(i) > 1 ? own(0) : own(1);
    };
    THROWS(AD_ERROR_UNSUPPORTED, "writes a table", ak::parallel_for(2, after_writes));
}
