/* Runs the snippets of docs/second-order.md. */
#include "marks.h"
#include "support/check.h"

/* The payoff is z a^2 b, at (a, b) = (2, 3), and the items' z add up to 5. */
TEST(second_order, the_product_is_the_closed_form)
{
    ad_tape *tape = begun_tape();
    const ad_real p[] = {ad_input(1), ad_input(1)}, z = ad_input(1);
    const ad_real payoff = ad_product((ad_real[]){z, p[0], p[0], p[1]}, 4);
    OK(ad_tape_end(tape));
    const ad_program *price = compiled(tape, AD_SPANS({p, 2}, {&z, 1}), AD_SPANS({&payoff, 1}));
    ad_view *parameters = VIEW(DOUBLES(2, 3), AD_SHAPE(2));
    ad_view *normals = VIEW(DOUBLES(1, 4), AD_SHAPE(2, 1));
    ad_view *direction = VIEW(DOUBLES(1, -1), AD_SHAPE(2)), *payoffs = VIEW(NULL, AD_SHAPE(2, 1));
    ad_view *gradient = VIEW(NULL, AD_SHAPE(2)), *product = VIEW(NULL, AD_SHAPE(2));
#include "snippets/second-order-product.inc"
    keep_program(hvp);
    ALL_SAME(values_of(payoffs), 12, 48);
    ALL_SAME(values_of(gradient), 60, 20);
    ALL_SAME(values_of(product), 10, 20);
}
