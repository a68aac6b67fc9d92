/* Runs the snippets of docs/arrays.md. */
#include "marks.h"
#include "support/check.h"

TEST(arrays, the_slopes_are_the_softmax_less_the_labels)
{
    ad_view *scores = VIEW(DOUBLES(0, log(3), log(4), 0), AD_SHAPE(2, 2), .adjoint = true);
    ad_view *labels = VIEW(((int32_t[]){1, 1}), AD_SHAPE(2, 1), .type = AD_INT32);
    ad_view *normalisers = VIEW(NULL, AD_SHAPE(2), .adjoint = true);
    ad_view *chosen = VIEW(NULL, AD_SHAPE(2, 1), .adjoint = true);
    ad_tape *tape = begun_tape();
#include "snippets/arrays-entropy.inc"
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, loss, NULL, 0, NULL));
    NEAR(ad_value(loss), -log(0.75 * 0.2), 1e-14);
    ALL_NEAR(adjoints_of(scores), DOUBLES(0.25, -0.25, 0.8, -0.8), 4, 1e-14);
}
