/* Unrolling, scalar replacement and hoisting keep a function's values. */
#include "ir/code.h"
#include "ir/evaluate.h"
#include "ir/integers.h"
#include "ir/passes/passes.h"
#include "ir/regions.h"

/* With a local array a of three zeros, and (p, q, r) = (x[0], x[1], x[2]):
 *
 *     for i in 0, 1, 2:
 *         for j from i - 1 down to 0:    a[i] += p * x[j] + exp(r);    (p, q) = (q, p)
 *
 * The results are the array. */
static ad_ir triangle(void)
{
    ad_ref x[3];
    AD_SCOPED_BUILDER b = begin_function(x, 3);
    const ad_ref array = ad_emit_array(&b, 3, AD_REF_UNUSED, true);
    const ad_ref columns = ad_emit(&b, (ad_instr){.kind = AD_COLUMNS, .size = 3});
    const ad_carried carried = {.values = x, .count = 3};
    const ad_ref i = ad_begin_loop(
        &b, (ad_loop_bounds){.upper = ad_emit_integer_constant(&b, 3), .most_turns = 3}, carried);
    const ad_ref j = ad_begin_loop(
        &b, (ad_loop_bounds){.upper = i, .most_turns = 3, .descending = true}, carried);
    const ad_ref product = ad_emit_binary(&b, AD_OP_MUL, x[0], ad_emit_get(&b, columns, j));
    ad_emit_write(&b, AD_ADD_TO, array, i,
                  ad_emit_binary(&b, AD_OP_ADD, product, ad_emit_unary(&b, AD_OP_EXP, x[2])));
    ad_ref next[] = {x[1], x[0], x[2]};
    ad_end_region(&b, j, AD_REF_UNUSED, next);
    ad_end_region(&b, i, AD_REF_UNUSED, next);
    ad_emit(&b, (ad_instr){.kind = AD_STORE_ARRAY, .args = {array}, .size = 3, .port = 1});
    ad_ir ir = {0};
    OK(ad_builder_finish(&b, "test", &ir));
    return ir;
}

static void check_triangle(const ad_ir *ir)
{
    double y[3];
    evaluate_item(ir, (double *[]){DOUBLES(2, 3, 0), y});
    ALL_SAME(y, 0, 2 * 2 + 1, (3 * 3 + 1) + (2 * 2 + 1));
}

TEST(ir_unroll, a_triangular_nest_over_an_array_becomes_straight_line_code)
{
    AD_SCOPED_IR ir = triangle();
    check_triangle(&ir);
    OK(ad_ir_unroll(&ir, 1000, &ir));
    cr_assert(ad_ir_is_straight_line(&ir));
    check_triangle(&ir);
}

TEST(ir_unroll, a_loop_that_does_not_fit_stays)
{
    AD_SCOPED_IR ir = triangle();
    const size_t length = ir.code.count;
    OK(ad_ir_unroll(&ir, 10, &ir));
    cr_assert_eq(ir.code.count, length);
    check_triangle(&ir);
}

TEST(ir_hoist, work_on_a_carry_that_never_changes_leaves_both_loops)
{
    AD_SCOPED_IR ir = triangle();
    OK(ad_ir_hoist(&ir));
    const char *listing = instructions_of(&ir);
    cr_assert_lt(strstr(listing, "exp"), strstr(listing, "loop"));
    check_triangle(&ir);
}

TEST(ir_hoist, work_stays_in_an_if_that_no_loop_holds)
{
    ad_ref x;
    AD_SCOPED_BUILDER b = begin_function(&x, 1);
    ad_ref y = x;
    const ad_ref branch = ad_begin_if(&b, x, (ad_carried){.values = &y, .count = 1});
    y = ad_emit_unary(&b, AD_OP_EXP, x);
    ad_end_region(&b, branch, AD_REF_UNUSED, &y);
    store_result(&b, 0, y);
    OK(ad_ir_hoist(&b.ir));
    CONTAINS(instructions_of(&b.ir), "\n  v4 = exp v1\n");
}

/* Each of 100 turns fills an array with the multiples of x[0], and then takes one as its next x[0]:
 * that which x[1] chooses if `by_data`, and otherwise the double. */
static ad_ir multiples(bool by_data)
{
    ad_ref x[2];
    AD_SCOPED_BUILDER b = begin_function(x, 2);
    const ad_loop_bounds outer = {.upper = ad_emit_integer_constant(&b, 100), .most_turns = 100},
                         inner = {.upper = ad_emit_integer_constant(&b, 40), .most_turns = 40};
    const ad_ref i = ad_begin_loop(&b, outer, (ad_carried){.values = x, .count = 1});
    const ad_ref array = ad_emit_array(&b, 40, AD_REF_UNUSED, false);
    const ad_ref j = ad_begin_loop(&b, inner, (ad_carried){0});
    ad_emit_write(&b, AD_SET, array, j,
                  ad_emit_binary(&b, AD_OP_MUL, x[0], ad_emit_to_real(&b, j)));
    ad_end_region(&b, j, AD_REF_UNUSED, NULL);
    const ad_ref index = by_data ? ad_emit_to_integer(&b, x[1]) : ad_emit_integer_constant(&b, 2);
    x[0] = ad_emit_get(&b, array, index);
    ad_end_region(&b, i, AD_REF_UNUSED, x);
    store_result(&b, 0, x[0]);
    ad_ir ir = {0};
    OK(ad_builder_finish(&b, "test", &ir));
    return ir;
}

TEST(ir_unroll, to_remove_arrays_leaves_a_long_outer_loop_rolled)
{
    AD_SCOPED_IR ir = multiples(false), unrolled = {0};
    OK(ad_ir_unroll_arrays_away(&ir, &unrolled));
    CONTAINS(listing_of(&unrolled), "loop 0, 100");
    cr_expect_null(strstr(listing_of(&unrolled), "array"));
    double y[2] = {0};
    evaluate_item(&unrolled, (double *[]){DOUBLES(1, 7), y});
    cr_expect_eq(y[0], 0x1p100);
}

TEST(ir_unroll, to_remove_arrays_does_nothing_if_one_would_stay)
{
    AD_SCOPED_IR ir = multiples(true), unrolled = {0};
    OK(ad_ir_unroll_arrays_away(&ir, &unrolled));
    cr_expect_eq(unrolled.code.count, 0);
}
