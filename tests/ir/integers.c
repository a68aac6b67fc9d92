/* Integer operations, the move of index arithmetic to integers, and the checks that ranges drop. */
#include "ir/integers.h"
#include "ir/code.h"
#include "ir/evaluate.h"
#include "ir/ranges.h"
#include "ir/regions.h"

TEST(ir_integers, operations_are_defined_for_all_operands)
{
    cr_assert_eq(ad_iadd(INT64_MAX, 1, 0), INT64_MIN);
    cr_assert_eq(ad_imul(INT64_C(1) << 53 | 1, 3, 0), (INT64_C(3) << 53) + 3);
    cr_assert_eq(ad_idiv(-7, 2, 0), -4);
    cr_assert_eq(ad_imod(-7, 2, 0), 1);
    cr_assert_eq(ad_idiv(INT64_MIN, -1, 0), 0);
    cr_assert_eq(ad_imod(5, 0, 0), 0);
    cr_assert_eq(ad_to_integer(-2.5, 0, 0), -2);
    cr_assert_eq(ad_to_integer(NAN, 0, 0), INT64_MIN);
    cr_assert_eq(ad_to_integer(0x1p63, 0, 0), INT64_MIN);
}

static size_t count_of(const ad_ir *ir, ad_kind kind)
{
    size_t count = 0;
    for (size_t i = 0; i < ir->code.count; i++)
        count += ir->code.items[i].kind == kind;
    return count;
}

TEST(ir_integers, an_index_that_is_affine_in_a_counter_needs_a_check_only_if_it_can_overrun)
{
    AD_SCOPED_BUILDER b = begin_function(NULL, 0);
    const ad_loop_bounds bounds = {.upper = ad_emit_integer_constant(&b, 10), .most_turns = 10};
    const ad_ref turn = ad_emit_to_real(&b, ad_begin_loop(&b, bounds, (ad_carried){0}));
    const ad_ref even = ad_emit_binary(&b, AD_OP_MUL, turn, ad_emit_constant(&b, 2));
    const ad_ref odd = ad_emit_binary(&b, AD_OP_ADD, even, ad_emit_constant(&b, 1));
    const ad_ref index = ad_emit_checked_integer(&b, odd, 0, 19, AD_ITEM_BAD_INDEX);
    cr_assert(ad_applies_integer(ad_builder_at(&b, index), AD_INT_ADD));
    cr_assert_eq(count_of(&b.ir, AD_CHECK), 0);
    cr_assert(ad_ir_is_even(&b.ir, ad_emit_to_integer(&b, even)) && !ad_ir_is_even(&b.ir, index));
    ad_emit_checked_integer(&b, odd, 0, 18, AD_ITEM_BAD_INDEX);
    cr_assert_eq(count_of(&b.ir, AD_CHECK), 1);
}

TEST(ir_integers, a_clamped_floor_is_in_range_even_for_nan)
{
    ad_ref x;
    AD_SCOPED_BUILDER b = begin_function(&x, 1);
    const ad_ref whole = ad_emit_unary(&b, AD_OP_FLOOR, x);
    const ad_ref below = ad_emit_binary(&b, AD_OP_FMIN, whole, ad_emit_constant(&b, 4));
    ad_emit_checked_integer(&b, ad_emit_binary(&b, AD_OP_FMAX, below, AD_REF_ZERO), 0, 4,
                            AD_ITEM_BAD_INDEX);
    cr_assert_eq(count_of(&b.ir, AD_CHECK), 0);
}

TEST(ir_integers, an_item_with_a_bad_index_fails_and_stays_in_range)
{
    ad_ref x;
    AD_SCOPED_BUILDER b = begin_function(&x, 1);
    const ad_ref table = ad_emit_constants(&b, DOUBLES(5, 6, 7), 3);
    const ad_ref index = ad_emit_checked_integer(&b, x, 0, 2, AD_ITEM_BAD_INDEX);
    store_result(&b, 0, ad_emit_get(&b, table, index));
    double given[] = {2, -0.0, -1, 3, 0.5, NAN, INFINITY, 1e300}, y;
    for (size_t k = 0; k < COUNT(given); k++) {
        const evaluation outcome = evaluate_item(&b.ir, (double *[]){&given[k], &y});
        cr_assert_eq(outcome.status, k < 2 ? AD_ITEM_OK : AD_ITEM_BAD_INDEX);
        cr_assert(k >= 2 || y == 5 + given[k]);
    }
}

TEST(ir_integers, a_product_that_may_wrap_around_is_still_clamped_from_below)
{
    ad_ref x;
    AD_SCOPED_BUILDER b = begin_function(&x, 1);
    const ad_ref large = ad_emit_checked_integer(&b, x, 0, INT64_C(1) << 40, AD_ITEM_BAD_INDEX);
    const ad_ref square = ad_emit_integer(&b, AD_INT_MUL, large, large);
    cr_expect_neq(ad_emit_integer(&b, AD_INT_MAX, square, AD_REF_ZERO), square);
}
