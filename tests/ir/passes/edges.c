/* Marks and pins cost time, so code that needs none must get none. */
#include "program/program.h"
#include "support/check.h"

static size_t exact_functions(scalar_function function)
{
    const ad_ir *ir = &compiled_at(function, DOUBLES(0.3, 0.4, 0.5), 3)->function;
    size_t count = 0;
    for (size_t i = 0; i < ir->code.count; i++)
        count += ad_is_bit_exact(&ir->code.items[i]);
    return count;
}

static ad_real continuous(const ad_real *x)
{
    const ad_real e = ad_exp(x[0]), s = ad_sin(x[1]), t = ad_tanh(x[2]), mixed[] = {e, s, t};
    const ad_real terms[] = {ad_fmax(ad_sub(e, x[1]), 0),
                             ad_fabs(ad_sub(s, t)),
                             ad_select(ad_gt(x[0], 0), e, s),
                             ad_select(ad_ne(e, e), 0, e),
                             ad_sigmoid(ad_sub(t, s)),
                             ad_logsumexp(mixed, 3),
                             ad_norm(mixed, 3),
                             ad_sqrt(ad_add(ad_mul(s, s), e)),
                             ad_log(ad_add(ad_mul(x[1], e), ad_mul(x[2], t))),
                             ad_log1p(e),
                             ad_gt(ad_mul(x[1], e), 0),
                             ad_and(x[0], ad_div(e, x[2])),
                             ad_div(x[0], ad_add(1, ad_mul(x[1], e)))};
    return ad_sum(terms, COUNT(terms));
}

static ad_real digital(const ad_real *x)
{
    return ad_select(ad_gt(ad_exp(ad_sin(x[0])), x[1]), ad_exp(x[2]), 0);
}

static ad_real tests_for_zero(const ad_real *x)
{
    const ad_real gap = ad_sub(ad_exp(x[0]), x[1]);
    return ad_eq(ad_sqrt(ad_add(ad_mul(gap, gap), ad_exp(x[2]))), 0);
}

TEST(program_edges, only_the_functions_that_an_edge_depends_on_give_up_their_speed)
{
    cr_expect_eq(exact_functions(continuous), 0);
    cr_expect_eq(exact_functions(digital), 2);
    cr_expect_eq(exact_functions(tests_for_zero), 1);
}

/* The operand of the root is positive in every turn. */
static void grow(ad_real turn, ad_real *state, void *user)
{
    (void)turn, (void)user;
    state[1] = ad_add(state[1], ad_sqrt(state[0]));
    state[0] = ad_add(ad_mul(state[0], 0.5), ad_exp(ad_sin(state[1])));
}

/* The next turn compares what this one computes. */
static void compare_late(ad_real turn, ad_real *state, void *user)
{
    (void)turn, (void)user;
    state[1] = ad_add(ad_tanh(state[1]), ad_gt(state[0], 1.5));
    state[0] = ad_exp(ad_mul(state[0], 0.25));
}

static ad_real looped(const ad_real *x, ad_turn_function body)
{
    ad_real state[] = {ad_fabs(x[0]), x[1]};
    OK(ad_for(0, 100, state, 2, body, NULL));
    return state[1];
}

static ad_real grown(const ad_real *x)
{
    return looped(x, grow);
}

static ad_real compared_late(const ad_real *x)
{
    return looped(x, compare_late);
}

/* The logarithm is in a loop's bound, and the sine only in the table that is looked up. */
static ad_real counted(const ad_real *x)
{
    const ad_real entries[] = {ad_sin(x[0]), x[1]};
    ad_table *table;
    OK(ad_table_new(entries, 2, &table));
    ad_real state[] = {x[0], ad_table_get(table, ad_gt(x[2], 0))};
    ad_table_free(table);
    OK(ad_for(0, ad_ceil(ad_log10(ad_add(x[2], 20))), state, 2, compare_late, NULL));
    return state[1];
}

TEST(program_edges, signs_and_demands_pass_through_carries_and_tables)
{
    cr_expect_eq(exact_functions(grown), 0);
    cr_expect_eq(exact_functions(compared_late), 1);
    cr_expect_eq(exact_functions(counted), 2);
}

static ad_real guarded(const ad_real *x)
{
    const ad_real y = ad_floor(ad_exp(x[0]));
    return ad_is_gt(ad_erf(x[0]), 0.1) ? ad_mul(x[0], ad_value(y)) : y;
}

TEST(program_edges, guards_that_are_far_from_their_edges_leave_the_recorded_point_out_of_the_code)
{
    const char *text = program_text(compiled_at(guarded, DOUBLES(0.3), 1), AD_FORMAT_LISTING);
    cr_expect_str_eq(program_text(compiled_at(guarded, DOUBLES(0.4), 1), AD_FORMAT_LISTING), text);
    cr_expect_eq(occurrences(text, "select"), 0);
    /* log(2) is where the floor jumps. */
    text = program_text(compiled_at(guarded, DOUBLES(M_LN2), 1), AD_FORMAT_LISTING);
    cr_expect_eq(occurrences(text, "select"), 1);
}
