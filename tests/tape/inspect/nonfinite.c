/* The search for the origin of a NaN or an infinity. */
#include "tape/rules/specs.h"

static ad_finding found(ad_tape *tape, ad_real y, ad_finding_kind kind, const char *operation)
{
    ad_finding finding;
    OK(ad_tape_end(tape));
    OK(ad_tape_find_nonfinite(tape, y, &finding));
    cr_expect_eq(finding.kind, kind, "%s", finding.text);
    cr_expect_str_eq(finding.operation, operation, "%s", finding.text);
    return finding;
}

TEST(nonfinite, a_nan_is_traced_to_its_operation_operands_and_label)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(2), shifted = ad_sub(x, 5);
    ad_region_begin("rates");
    const ad_real power = ad_pow(shifted, 0.5);
    ad_region_end();
    const ad_finding finding = found(tape, ad_exp(ad_add(x, power)), AD_FOUND_IN_VALUE, "pow");
    cr_expect_eq(finding.node, 2);
    cr_expect_eq(finding.operand_count, 2);
    cr_expect_str_eq(finding.label, "rates");
    ALL_SAME(finding.operands, -3, 0.5, 0);
    SAME(finding.value, NAN);
    CONTAINS(finding.text, "node 2 in \"rates\": pow(-3, 0.5) = nan");
}

TEST(nonfinite, an_earlier_nan_on_the_unused_side_of_a_select_is_not_blamed)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(-2), unused = ad_sqrt(x), used = ad_log(x);
    found(tape, ad_select(ad_gt(x, 0), unused, used), AD_FOUND_IN_VALUE, "log");
}

TEST(nonfinite, a_nan_made_of_infinities_is_traced_to_the_overflow)
{
    ad_tape *tape = begun_tape();
    const ad_real large = ad_exp(ad_input(800));
    found(tape, ad_sub(large, large), AD_FOUND_IN_VALUE, "exp");
}

TEST(nonfinite, a_harmless_infinity_among_many_operands_is_not_blamed)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(0), impossible = ad_log(x), broken = ad_acosh(x);
    found(tape, ad_logsumexp((ad_real[]){impossible, x, x, x, broken}, 5), AD_FOUND_IN_VALUE,
          "acosh");
}

TEST(nonfinite, a_nan_that_came_from_outside_is_found_where_it_entered)
{
    ad_tape *tape = begun_tape();
    found(tape, ad_sin(ad_input(NAN)), AD_FOUND_IN_VALUE, "input");
    OK(ad_tape_begin(tape));
    SAME(found(tape, ad_sin(ad_mul(ad_input(1), NAN)), AD_FOUND_IN_VALUE, "mul").operands[1], NAN);
    OK(ad_tape_begin(tape));
    found(tape, ad_log(0), AD_FOUND_IN_VALUE, "constant");
}

TEST(nonfinite, an_adjoint_of_zero_at_a_root_is_explained_by_the_root_that_has_an_effect)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(0), used = ad_cbrt(x), unused = ad_sqrt(x);
    const ad_finding finding =
        found(tape, ad_select(ad_gt(x, 1), unused, ad_powi(used, 3)), AD_FOUND_IN_SWEEP, "cbrt");
    SAME(finding.adjoint, 0);
    CONTAINS(finding.text, "cbrt(0) = 0 has an infinite slope, and the adjoint 0");
    OK(ad_tape_begin(tape));
    CONTAINS(found(tape, ad_cbrt(ad_powi(ad_input(0), 3)), AD_FOUND_IN_SWEEP, "cbrt").text,
             "after a power");
}

static ad_real times_root(const ad_real *x, void *square)
{
    return ad_mul(x[0], ad_sqrt(*(ad_real *)square));
}

TEST(nonfinite, an_infinite_slope_in_a_loop_is_found_in_that_loop)
{
    ad_view *view = VIEW(DOUBLES(1, 2), AD_SHAPE(2), .adjoint = true);
    ad_tape *tape = begun_tape();
    ad_real square = ad_input(0), y;
    OK(ad_view_map(view, AD_VIEWS(view), times_root, &square, NULL));
    OK(ad_view_sum(view, &y));
    found(tape, y, AD_FOUND_IN_SWEEP, "parallel_for");
}

TEST(nonfinite, an_infinite_slope_is_found_in_the_sweep)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(1), zero = ad_sub(ad_mul(x, x), 1);
    const ad_real steep = ad_sqrt(zero), harmless = ad_cbrt(ad_floor(zero));
    const ad_finding finding =
        found(tape, ad_add(ad_mul(3, steep), harmless), AD_FOUND_IN_SWEEP, "sqrt");
    SAME(finding.adjoint, 3);
    SAME(finding.value, 0);
    CONTAINS(finding.text, "sqrt(0) = 0 has the adjoint 3");
}

TEST(nonfinite, adjoints_that_overflow_only_as_a_sum_are_found)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_sin(ad_input(0)), term = ad_mul(x, 1e308);
    const ad_finding finding =
        found(tape, ad_add(term, ad_mul(x, 1e308)), AD_FOUND_IN_SWEEP, "sin");
    CONTAINS(finding.text, "overflows");
}

TEST(nonfinite, the_search_passes_through_a_users_function_or_names_it)
{
    const ad_external_spec spec = polar_spec(false);
    ad_tape *tape = begun_tape();
    ad_real y[2];
    OK(ad_external(&spec, (ad_real[]){ad_const(1), ad_asin(ad_input(2))}, 2, y, 2));
    found(tape, y[1], AD_FOUND_IN_VALUE, "asin");

    OK(ad_tape_begin(tape));
    OK(ad_external(&spec, (ad_real[]){ad_input(1), ad_const(0)}, 2, y, 2));
    found(tape, ad_sqrt(y[1]), AD_FOUND_IN_SWEEP, "sqrt");

    /* Its pullback multiplies the adjoint by the radius before it divides. */
    OK(ad_tape_begin(tape));
    OK(ad_external(&spec, (ad_real[]){ad_input(1e300), ad_const(0)}, 2, y, 2));
    const ad_finding finding =
        found(tape, ad_mul(ad_sub(y[0], 1e300), 1e10), AD_FOUND_IN_SWEEP, "polar");
    ALL_SAME(finding.operands, 1e300, 0, 0);
    SAME(finding.adjoint, 1e10);
}

TEST(nonfinite, a_nan_inside_a_preaccumulation_is_blamed_on_it)
{
    ad_tape *tape = begun_tape();
    ad_real y = ad_input(-1);
    OK(ad_preaccumulate_begin("stretch"));
    y = ad_sqrt(y);
    OK(ad_preaccumulate_end(&y, 1));
    found(tape, y, AD_FOUND_IN_VALUE, "stretch");
}

TEST(nonfinite, a_nan_that_was_dropped_is_told_apart_from_none)
{
    ad_tape *tape = begun_tape();
    found(tape, ad_fmax(ad_sqrt(ad_input(-1)), 0), AD_FOUND_DROPPED, "sqrt");
    OK(ad_tape_begin(tape));
    found(tape, ad_fmax(ad_sqrt(ad_input(1)), 0), AD_FOUND_NOTHING, "");
}

TEST(nonfinite, a_long_chain_needs_no_stack)
{
    ad_tape *tape = begun_tape();
    ad_real y = ad_log(ad_input(-1));
    for (int k = 0; k < 1000000; k++)
        y = ad_neg(y);
    found(tape, y, AD_FOUND_IN_VALUE, "log");
}

static void add_logarithm(ad_real turn, ad_real *state, void *user)
{
    state[0] = ad_add(state[0], ad_log(ad_table_get(user, turn)));
}

TEST(nonfinite, the_turn_of_a_loop_is_found)
{
    ad_tape *tape = begun_tape();
    ad_real x[3], sum = ad_const(0);
    ad_table *table;
    OK(ad_inputs(x, DOUBLES(2, -3, -4), 3));
    OK(ad_table_new(x, 3, &table));
    OK(ad_for(0, 3, &sum, 1, add_logarithm, table));
    ad_table_free(table);
    ad_finding finding;
    OK(ad_tape_find_nonfinite(tape, sum, &finding));
    cr_expect_eq(finding.kind, AD_FOUND_IN_VALUE);
    CONTAINS(finding.text, "log(-");
}

TEST(nonfinite, bad_arguments_are_errors)
{
    ad_tape *tape = begun_tape();
    const ad_real old = ad_input(1);
    ad_finding finding;
    FAILS(ad_tape_find_nonfinite(NULL, old, &finding), AD_ERROR_ARGUMENT, "tape is NULL");
    FAILS(ad_tape_find_nonfinite(tape, old, NULL), AD_ERROR_ARGUMENT, "finding");
    OK(ad_tape_begin(tape));
    FAILS(ad_tape_find_nonfinite(tape, old, &finding), AD_ERROR_STALE, "stale");
}
