/* Plain C loops that are rolled up keep the slopes that they had at singular points. */
#include "summaries.h"

EXECUTOR_SUITE(batch_singular_loops)

enum {
    TURNS = 1000,
    ITEMS = 40,
    SINGULAR = 3 /* the item that lies at 0 */
};

/* With one input and a cheap turn, a batch takes forward mode. That sums the root's infinite slope
 * with both signs, before it has seen the factor of 0 that takes the root's influence away. */
static ad_real root_without_influence(const ad_real *x)
{
    ad_real y = ad_sqrt(x[0]), z = ad_add(y, 0.5);
    for (int turn = 0; turn < TURNS; turn++) {
        y = ad_mul(y, ad_sub(1.001, ad_mul(z, 0.001)));
        z = ad_mul(z, ad_sub(1.001, ad_mul(y, 0.001)));
    }
    return ad_mul(x[0], ad_add(y, z));
}

static double slope_on_tape(scalar_function function, double at)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(at), y = function(&x);
    OK(ad_tape_end(tape));
    double slope;
    OK(ad_grad(tape, y, &x, 1, &slope));
    return slope;
}

/* Returns the slope at 0. The other items must keep their bits beside that one. */
static double slope_in_batch(scalar_function function, ad_space space)
{
    const ad_program *program = compiled_at(function, DOUBLES(0.5), 1);
    double *x = uniform(ITEMS, 0.1, 1);
    const replay regular = replay_rows(program, space, x, ITEMS, 1, 1);
    NEAR(regular.gradient[0], slope_on_tape(function, x[0]), 1e-10);
    x[SINGULAR] = 0;
    const replay singular = replay_rows(program, space, x, ITEMS, 1, 1);
    cr_assert_eq(singular.status, AD_OK);
    for (int i = 0; i < ITEMS; i++)
        cr_expect(i == SINGULAR || singular.gradient[i] == regular.gradient[i], "item %d", i);
    return singular.gradient[SINGULAR];
}

EXECUTOR_TEST(batch_singular_loops, forward_mode_falls_back_on_the_number_that_reverse_mode_gives)
{
    NEAR(slope_in_batch(root_without_influence, space), slope_on_tape(root_without_influence, 0),
         1e-10);
}
