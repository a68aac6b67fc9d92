/* A workspace makes the derivative of a rerolled program again, from its unrolled source. */
#include "program/derive/straight.h"

#include "support/check.h"

#include <math.h>

enum {
    TURNS = 4000
};

/* x to the power TURNS + 1, by products. The caller frees it. */
static ad_program *power(bool keep_unrolled)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(1);
    ad_real y = x;
    for (int turn = 0; turn < TURNS; turn++)
        y = ad_mul(ad_sub(ad_mul(y, 2), y), x);
    OK(ad_tape_end(tape));
    ad_program *program = NULL;
    OK(ad_compile(tape, AD_SPANS({&x, 1}), AD_SPANS({&y, 1}),
                  &(ad_compile_options){.keep_unrolled = keep_unrolled}, &program));
    return program;
}

/* Replaces a program by the derivative of its one result, and frees it. */
static ad_program *slope_of(ad_program *program)
{
    ad_program *slope = NULL;
    OK(ad_program_vjp(program, &(ad_derive_options){.highest_only = true}, &slope));
    ad_program_free(program);
    return slope;
}

TEST(program_straight, a_derivative_is_as_short_as_without_rerolling)
{
    ad_program *rolled = keep_program(slope_of(slope_of(power(false))));
    ad_program *expected = keep_program(slope_of(slope_of(power(true)))), *straight;
    cr_assert(!ad_ir_is_straight_line(&rolled->function));
    OK(ad_program_derive_straight(rolled, &straight));
    cr_assert_not_null(keep_program(straight));
    cr_expect_eq(straight->function.code.count, expected->function.code.count);
    OK(ad_program_derive_straight(expected, &straight));
    cr_expect_null(straight);
}

TEST(program_straight, a_workspace_has_the_derivative_after_its_source_is_freed)
{
    ad_workspace *workspace;
    OK(ad_workspace_new(keep_program(slope_of(power(false))), &workspace));
    const double x = 1.0001, seed = 3;
    double slope;
    OK(ad_workspace_eval(workspace, AD_ARGUMENTS(&x, &seed), AD_RESULTS(&slope)));
    ad_workspace_free(workspace);
    ALL_NEAR(&slope, DOUBLES(seed * (TURNS + 1) * pow(x, TURNS)), 1, 1e-11);
}
