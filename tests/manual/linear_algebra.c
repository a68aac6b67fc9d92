/* Runs the snippets of docs/linear-algebra.md. */
#include "marks.h"
#include "support/check.h"

enum {
    CELLS = 2
};

#include "snippets/linear-algebra-fixed-point.h"
#include "snippets/linear-algebra-operator.h"

/* With a = K^-1 y = (1, 1) / 3, the slopes are 2 a and K^-1 - a a', folded into a triangle. */
TEST(linear_algebra, the_gaussian_has_its_closed_form)
{
    ad_tape *tape = new_tape();
    ad_view *covariance = VIEW(DOUBLES(2, 1, 1, 2), AD_SHAPE(2, 2), .adjoint = true);
    ad_view *y = VIEW(DOUBLES(1, 1), AD_SHAPE(2), .adjoint = true);
    ad_view *factor = VIEW(NULL, AD_SHAPE(2, 2), .adjoint = true);
    ad_view *white = VIEW(NULL, AD_SHAPE(2), .adjoint = true);
#include "snippets/linear-algebra-gaussian.inc"
    NEAR(ad_value(loss), 2.0 / 3 + log(3), 1e-13);
    ALL_NEAR(adjoints_of(y), DOUBLES(2.0 / 3, 2.0 / 3), 2, 1e-13);
    ALL_NEAR(adjoints_of(covariance), DOUBLES(5.0 / 9, 0, -8.0 / 9, 5.0 / 9), 4, 1e-13);
}

/* The inverse of k (2, -1; -1, 2) is (2, 1; 1, 2) / 3k. */
static int my_solver(ad_view *result, ad_view *x, void *conductivity)
{
    const double *b = values_of(x), scale = 3 * ad_peek(*(ad_real *)conductivity);
    const double solution[CELLS] = {(2 * b[0] + b[1]) / scale, (b[0] + 2 * b[1]) / scale};
    return ad_view_write(result, solution, sizeof solution);
}

/* So the temperatures add up to the total heating over k. */
TEST(linear_algebra, a_solver_gives_slopes_for_the_operator)
{
    ad_view *heating = VIEW(DOUBLES(1, 5), AD_SHAPE(CELLS), .adjoint = true);
    ad_view *temperature = VIEW(NULL, AD_SHAPE(CELLS), .adjoint = true);
    ad_tape *tape = begun_tape();
    ad_real conductivity = ad_input(2), sum;
#include "snippets/linear-algebra-operator.inc"
    OK(ad_view_sum(temperature, &sum));
    OK(ad_tape_end(tape));
    NEAR(slope(tape, sum, conductivity), -1.5, 1e-13);
    ALL_NEAR(adjoints_of(heating), DOUBLES(0.5, 0.5), 2, 1e-13);
}

TEST(linear_algebra, a_fixed_point_has_the_implicit_slope)
{
    ad_view *forcing = VIEW(DOUBLES(1 - sin(1) / 2), AD_SHAPE(1), .adjoint = true);
    ad_view *state = VIEW(NULL, AD_SHAPE(1), .adjoint = true);
    ad_tape *tape = begun_tape();
#include "snippets/linear-algebra-fixed-point.inc"
    const ad_real x = ad_load(state, 0);
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, x, NULL, 0, NULL));
    NEAR(ad_value(x), 1, 1e-9);
    ALL_NEAR(adjoints_of(forcing), DOUBLES(1 / (1 - cos(1) / 2)), 1, 1e-9);
}
