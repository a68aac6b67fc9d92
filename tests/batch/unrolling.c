/* A batch unrolls the loops whose work its items share, and keeps the others. */
#include "batch/unrolling.h"

#include "scale/family.h"
#include "support/check.h"

#include <math.h>

EXECUTOR_SUITE(batch_unrolling)

enum {
    DATES = 400
};

/* The state is the value so far, and `user` has the rate and the item's payment. */
static void pay(ad_real date, ad_real *state, void *user)
{
    const ad_real *x = user;
    state[0] = ad_add(state[0], ad_mul(x[1], ad_exp(ad_mul(x[0], ad_neg(ad_sqrt(date))))));
}

static const ad_program *annuity(int dates, bool by_call)
{
    ad_tape *tape = begun_tape();
    ad_real x[] = {ad_input(0.1), ad_input(1)}, value = ad_const(0);
    if (by_call)
        ad_for(1, dates + 1, &value, 1, pay, x);
    for (int date = 1; date <= dates && !by_call; date++)
        pay(ad_const(date), &value, x);
    OK(ad_tape_end(tape));
    return compiled(tape, AD_SPANS({&x[0], 1}, {&x[1], 1}), AD_SPANS({&value, 1}));
}

static bool is_unrolled(const ad_program *program, bool shares_rate, bool differentiate)
{
    cr_assert(!ad_ir_is_straight_line(&program->function));
    ad_batch_signature signature = {.differentiate = differentiate};
    signature.ports[0].shared = shares_rate;
    signature.ports[3].present = differentiate;
    AD_SCOPED_IR unrolled = {0};
    OK(ad_batch_unroll(program, &signature, &unrolled));
    return unrolled.code.count != 0;
}

TEST(batch_unrolling, only_a_loop_with_shared_work_is_unrolled)
{
    for (int by_call = 0; by_call < 2; by_call++)
        for (int differentiate = 0; differentiate < 2; differentiate++) {
            cr_expect(is_unrolled(annuity(DATES, by_call), true, differentiate));
            cr_expect(by_call || !is_unrolled(annuity(DATES, by_call), false, differentiate));
        }
}

TEST(batch_unrolling, a_very_long_loop_stays)
{
    cr_expect(!is_unrolled(annuity(200000, true), true, true));
}

/* The chain picks its operands at random, so a loop must choose each of them in every turn. */
TEST(batch_unrolling, a_long_irregular_recording_is_unrolled_again)
{
    ad_real x[CHAIN_WIDTH];
    ad_tape *tape = begun_tape();
    OK(ad_inputs(x, uniform(CHAIN_WIDTH, 0.1, 1), CHAIN_WIDTH));
    const ad_real y = chain_record(x, 100000);
    OK(ad_tape_end(tape));
    const ad_program *program = compiled(tape, AD_SPANS({x, CHAIN_WIDTH}), AD_SPANS({&y, 1}));
    cr_expect(is_unrolled(program, false, false));
}

EXECUTOR_TEST(batch_unrolling, an_unrolled_loop_gives_the_value_and_the_gradient)
{
    double factor = 0, slope = 0;
    for (int date = 1; date <= DATES; date++) {
        factor += exp(-0.3 * sqrt(date));
        slope -= sqrt(date) * exp(-0.3 * sqrt(date));
    }
    for (int by_call = 0; by_call < 2; by_call++) {
        ad_view *rate = VIEW(DOUBLES(0.3), AD_SHAPE(1), .space = space, .adjoint = true);
        ad_view *payments = VIEW(DOUBLES(2, 5), AD_SHAPE(2, 1), .space = space, .adjoint = true);
        ad_view *values = VIEW(NULL, AD_SHAPE(2, 1), .space = space);
        OK(ad_batch_grad(annuity(DATES, by_call), AD_VIEWS(rate, payments), AD_VIEWS(values),
                         NULL));
        ALL_NEAR(values_of(values), DOUBLES(2 * factor, 5 * factor), 2, 1e-12);
        ALL_NEAR(adjoints_of(payments), DOUBLES(factor, factor), 2, 1e-12);
        ALL_NEAR(adjoints_of(rate), DOUBLES(7 * slope), 1, 1e-12);
    }
}
