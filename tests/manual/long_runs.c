/* Runs the snippets of docs/long-runs.md. */
#include "marks.h"
#include "support/check.h"

#include "snippets/long-runs-step.h"

static double plain_cost(double u, double source, double rate)
{
    double cost = 0;
    for (int i = 0; i < 10000; i++) {
        u += rate * (source - sin(u));
        cost += i % 100 == 0 ? u * u : 0;
    }
    return cost;
}

TEST(long_runs, the_slopes_match_differences_of_a_plain_loop)
{
    ad_tape *tape = new_tape();
    ad_view *u = VIEW(DOUBLES(2), AD_SHAPE(1), .adjoint = true);
    ad_view *source = VIEW(DOUBLES(0.5), AD_SHAPE(1), .adjoint = true);
#include "snippets/long-runs-loop.inc"
    const double h = 1e-6, *u_slope = adjoints_of(u), *source_slope = adjoints_of(source);
    NEAR(ad_value(result.cost), plain_cost(2, 0.5, 0.01), 1e-12);
    NEAR(2 * h * *u_slope, plain_cost(2 + h, 0.5, 0.01) - plain_cost(2 - h, 0.5, 0.01), 1e-5);
    NEAR(2 * h * *source_slope, plain_cost(2, 0.5 + h, 0.01) - plain_cost(2, 0.5 - h, 0.01), 1e-5);
    NEAR(2 * h * rate_slope, plain_cost(2, 0.5, 0.01 + h) - plain_cost(2, 0.5, 0.01 - h), 1e-5);
}
