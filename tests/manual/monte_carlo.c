/* Runs the snippets of docs/monte-carlo.md. */
#include "marks.h"
#include "support/check.h"

#include "snippets/monte-carlo-stop.h"

TEST(monte_carlo, the_estimates_are_those_of_black_and_scholes)
{
    ad_tape *tape = new_tape();
    ad_view *parameters = VIEW(DOUBLES(100, 0.2), AD_SHAPE(2), .adjoint = true);
    ad_view *total = VIEW(NULL, AD_SHAPE(1));
#include "snippets/monte-carlo-price.inc"
    const double delta = erfc(-0.1 / sqrt(2)) / 2, vega = 100 * exp(-0.005) / sqrt(2 * M_PI);
    NEAR(mean, 100 * (2 * delta - 1), 0.01);
    ALL_NEAR(greeks, DOUBLES(delta, vega), 2, 0.01);
    cr_expect(fabs(mean - 100 * (2 * delta - 1)) < 4 * error);
    cr_expect(fabs(greeks[1] - vega) < 4 * greek_errors[1]);

    options.items = 1000000000;
    options.progress = is_precise;
    options.user = options.summary;
    FAILS(ad_batch_eval(price, AD_VIEWS(parameters), AD_VIEWS(total), &options), AD_ERROR_CANCELLED,
          "cancelled");
    OK(ad_summary_result(options.summary, 0, &mean, &error));
    cr_expect(error < 0.1 && fabs(mean - 100 * (2 * delta - 1)) < 4 * error);
    ad_summary_free(options.summary);
    ad_program_free(price);
}
