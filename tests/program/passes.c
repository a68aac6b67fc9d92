/* What compiling removes, as the statistics show it, and what it must not. */
#include "support/check.h"

static uint64_t size_of(scalar_function function)
{
    return program_stats(compiled_at(function, DOUBLES(1, 2), 2), NULL).nodes;
}

static ad_real lean(const ad_real *x)
{
    const ad_real sine = ad_sin(ad_mul(x[0], x[1]));
    return ad_add(sine, sine);
}

static ad_real repeated(const ad_real *x)
{
    return ad_add(ad_sin(ad_mul(x[0], x[1])), ad_sin(ad_mul(x[1], x[0])));
}

static ad_real with_dead_code(const ad_real *x)
{
    ad_exp(ad_add(ad_cos(x[0]), 3));
    return lean(x);
}

static ad_real with_identities(const ad_real *x)
{
    return ad_div(ad_mul(1, ad_sub(lean(x), 0)), 1);
}

static ad_real with_constant_select(const ad_real *x)
{
    return ad_select(1, lean(x), ad_log(x[0]));
}

static ad_real with_guard(const ad_real *x)
{
    ad_is_gt(ad_cos(x[0]), 0);
    ad_is_gt(ad_cos(x[0]), 0);
    return lean(x);
}

TEST(program_passes, equal_subexpressions_are_merged_unless_asked_otherwise)
{
    cr_expect_eq(size_of(repeated), size_of(lean));
    ad_real x[2];
    ad_tape *tape = begun_tape();
    OK(ad_inputs(x, DOUBLES(1, 2), 2));
    const ad_real y = repeated(x);
    OK(ad_tape_end(tape));
    ad_program *program = NULL;
    OK(ad_compile(tape, AD_SPANS({x, 2}), AD_SPANS({&y, 1}),
                  &(ad_compile_options){.keep_duplicates = true}, &program));
    cr_expect_eq(program_stats(program, NULL).nodes, size_of(lean) + 2);
    const replay run = replay_rows(program, AD_HOST, DOUBLES(3, 4), 1, 2, 1);
    NEAR(run.y[0], 2 * sin(12), 1e-14);
    ALL_NEAR(run.gradient, DOUBLES(8 * cos(12), 6 * cos(12)), 2, 1e-14);
    ad_program_free(program);
}

TEST(program_passes, dead_code_is_dropped_but_a_guard_and_its_operands_stay)
{
    cr_expect_eq(size_of(with_dead_code), size_of(lean));
    const ad_stats stats = program_stats(compiled_at(with_guard, DOUBLES(1, 2), 2), NULL);
    cr_expect_geq(stats.nodes, size_of(lean) + 2);
    cr_expect_eq(stats.guards, 1);
}

TEST(program_passes, exact_identities_and_constant_conditions_are_folded)
{
    cr_expect_eq(size_of(with_identities), size_of(lean));
    cr_expect_eq(size_of(with_constant_select), size_of(lean));
}

/* Each pair looks alike, and a careless pass would take one for the other. */
TEST(program_passes, near_twins_are_not_merged)
{
    ad_real x[2];
    ad_tape *tape = begun_tape();
    OK(ad_inputs(x, DOUBLES(2, 2), 2));
    const ad_real y[] = {ad_sub(x[0], x[1]), ad_sub(x[1], x[0]),
                         ad_powi(x[0], 2),   ad_powi(x[0], 3),
                         ad_mul(x[1], x[1]), ad_mul(x[1], ad_stop_gradient(x[1])),
                         ad_div(x[0], 10),   ad_mul(x[0], 0.1)};
    OK(ad_tape_end(tape));
    const ad_program *program = compiled(tape, AD_SPANS({x, 2}), AD_SPANS({y, COUNT(y)}));
    const replay run = replay_rows(program, AD_HOST, DOUBLES(3, 5), 1, 2, COUNT(y));
    ALL_SAME(run.y, -2, 2, 9, 27, 25, 25, 0.3, 0.30000000000000004);
    ALL_NEAR(run.gradient, DOUBLES(33.2, 15), 2, 1e-15);
}
