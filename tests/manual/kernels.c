/* Runs the snippets of docs/kernels.md. */
#include "marks.h"
#include "support/check.h"

#include "snippets/kernels-square.h"

TEST(kernels, a_square_has_twice_x_for_its_slope)
{
    ad_view *x = VIEW(DOUBLES(1, 2, 3), AD_SHAPE(3), .adjoint = true);
    ad_view *y = VIEW(NULL, AD_SHAPE(3), .adjoint = true);
    ad_tape *tape = begun_tape();
#include "snippets/kernels-square.inc"
    ad_real sum;
    OK(ad_view_sum(y, &sum));
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, sum, NULL, 0, NULL));
    ALL_SAME(values_of(y), 1, 4, 9);
    ALL_SAME(adjoints_of(x), 2, 4, 6);
}
