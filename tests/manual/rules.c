/* Runs the snippets of docs/rules.md. */
#include "marks.h"
#include "support/check.h"

#include "snippets/rules-bessel.h"
#include "snippets/rules-kepler.h"

TEST(rules, rounding_passes_the_gradient_through)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(2.7);
#include "snippets/rules-round.inc"
    OK(ad_tape_end(tape));
    SAME(ad_value(y), 3);
    SAME(slope(tape, y, x), 1);
}

TEST(rules, the_pullback_matches_differences)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(2);
#include "snippets/rules-bessel.inc"
    OK(ad_tape_end(tape));
    SAME(ad_value(y), j0(2));
    NEAR(slope(tape, y, x), (j0(2 + 1e-5) - j0(2 - 1e-5)) / 2e-5, 1e-8);
}

TEST(rules, the_root_has_the_implicit_slopes)
{
    ad_tape *tape = begun_tape();
    const ad_real x[] = {ad_input(1 - 0.3 * sin(1)), ad_input(0.3)};
#include "snippets/rules-kepler.inc"
    OK(ad_tape_end(tape));
    NEAR(ad_value(anomaly), 1, 1e-13);
    NEAR(slope(tape, anomaly, x[0]), 1 / (1 - 0.3 * cos(1)), 1e-13);
    NEAR(slope(tape, anomaly, x[1]), sin(1) / (1 - 0.3 * cos(1)), 1e-13);
}

/* The steps follow a rotation by one radian, to within their length. */
TEST(rules, a_stretch_keeps_its_slopes_and_not_its_nodes)
{
    ad_tape *tape = begun_tape();
    const ad_real position = ad_input(1), velocity = ad_input(2);
#include "snippets/rules-orbit.inc"
    OK(ad_tape_end(tape));
    double jacobian[4];
    OK(ad_jacobian(tape, end, 2, (ad_real[]){position, velocity}, 2, jacobian));
    ALL_NEAR(jacobian, DOUBLES(cos(1), sin(1), -sin(1), cos(1)), 4, 1e-3);
    cr_expect_lt(tape_stats(tape, NULL).nodes, 10);
}
