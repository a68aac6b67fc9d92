/* Plain C loops that are rolled up keep the slopes that they had at singular points. */
#include "summaries.h"

EXECUTOR_SUITE(batch_singular_loops)

enum {
    TURNS = 1000,
    ITEMS = 40,
    SINGULAR = 3 /* the item that lies at 0 */
};

/* With one input and a cheap turn, a batch takes forward mode. At 0 the tail of exp outweighs the
 * pole, but only reverse mode sees the tail first. */
static ad_real pole_under_a_tail(const ad_real *x)
{
    ad_real y = ad_log(ad_exp(ad_neg(x[0])));
    for (int turn = 0; turn < TURNS; turn++)
        y = ad_div(x[0], ad_add(ad_mul(y, 0.5), 1));
    return ad_exp(ad_neg(ad_div(1, y)));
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
    NEAR(slope_in_batch(pole_under_a_tail, space), slope_on_tape(pole_under_a_tail, 0), 1e-10);
}

/* Each turn's root is squared in the next turn, or after the loop. */
static ad_real squared_a_turn_later(const ad_real *x)
{
    ad_real r = x[0];
    for (int turn = 0; turn < TURNS; turn++)
        r = ad_sqrt(ad_add(ad_mul(ad_mul(r, r), 0.5), x[0]));
    return ad_mul(r, r);
}

EXECUTOR_TEST(batch_singular_loops, a_root_that_is_squared_across_turns_keeps_its_limit)
{
    NEAR(slope_in_batch(squared_a_turn_later, space), 2, 1e-12);
}
