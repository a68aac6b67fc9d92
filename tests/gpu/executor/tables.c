/* Arrays that are only added to and then summed over the items, which the GPU keeps by the warp. */
#include "gpu/executor/runs.h"

#include <math.h>
#include <string.h>

enum {
    INPUT,
    POISON,
    SUMS,
    COUNT_AND_M2
};

typedef struct shape {
    uint32_t size;
    bool in_step;   /* all items add at the same indices */
    bool is_ragged; /* they take different numbers of turns, downwards, and some skip additions */
    bool has_m2;
    bool checks_late; /* an item can fail after it has added, so the array cannot be a table */
    bool has_infinity;
    bool skips_more; /* the sum also skips some items that have not failed */
} shape;

static void fail_one_item_in(ad_builder *b, int64_t period)
{
    const ad_ref passes = ad_emit_integer(b, AD_INT_LT, AD_REF_ZERO, item_modulo(b, period));
    ad_emit_check(b, passes, AD_ITEM_BAD_INDEX);
}

static void write_additions(ad_builder *b, shape s, ad_ref array)
{
    ad_ref x = load(b, INPUT, 0);
    if (s.has_infinity)
        x = ad_emit_binary(b, AD_OP_DIV, x, ad_emit_to_real(b, item_modulo(b, 77)));
    const ad_loop_bounds bounds = {.upper = s.is_ragged ? item_modulo(b, 13) : whole(b, 12),
                                   .most_turns = 12,
                                   .descending = s.is_ragged};
    const ad_ref turn = ad_begin_loop(b, bounds, (ad_carried){0});
    const ad_ref term = ad_emit_binary(b, AD_OP_DIV, x, ad_emit_to_real(b, affine(b, turn, 1, 3)));
    const ad_ref side =
        s.is_ragged ? ad_begin_if(b, ad_emit_binary(b, AD_OP_LT, term, ad_emit_constant(b, 1)),
                                  (ad_carried){0})
                    : AD_REF_NONE;
    ad_ref first = affine(b, turn, (s.size - 20) / 12, 0);
    if (!s.in_step)
        first = ad_emit_integer(b, AD_INT_ADD, first, item_modulo(b, 7));
    for (int k = 0; k < 11; k++)
        ad_emit_write(b, AD_ADD_TO, array, affine(b, first, 1, k == 6 ? 2 : k),
                      ad_emit_binary(b, AD_OP_MUL, term, ad_emit_constant(b, 0.1 * k + 1)));
    if (side != AD_REF_NONE)
        ad_end_region(b, side, AD_REF_UNUSED, NULL);
    ad_end_region(b, turn, AD_REF_UNUSED, NULL);
    ad_emit_write(b, AD_ADD_TO, array, whole(b, s.size - 1), x);
}

static void write_code(shape s, ad_ir *ir)
{
    const ad_port ports[] = {{.width = 1}, {.width = 1}, {.width = s.size}, {.width = s.size + 1}};
    AD_SCOPED_BUILDER builder = begin_bound(ports, COUNT(ports));
    ad_builder *b = &builder;
    const ad_ref array = ad_emit_array(b, s.size, AD_REF_UNUSED, true);
    fail_one_item_in(b, 100);
    write_additions(b, s, array);
    if (s.checks_late)
        fail_one_item_in(b, 9);
    ad_ref skip =
        ad_emit_binary(b, AD_OP_NE, ad_emit(b, (ad_instr){.kind = AD_STATUS}), AD_REF_ZERO);
    if (s.skips_more)
        skip = ad_emit_binary(b, AD_OP_OR, skip,
                              ad_emit_binary(b, AD_OP_LT, load(b, INPUT, 0), AD_REF_ZERO));
    ad_emit(b, (ad_instr){.kind = AD_REDUCE,
                          .op = AD_OP_ADD,
                          .args = {ad_emit_unary(b, AD_OP_NOT, skip)},
                          .port = COUNT_AND_M2});
    ad_instr sum = {
        .kind = AD_REDUCE_ARRAY, .args = {array, [AD_SKIP] = skip}, .size = s.size, .port = SUMS};
    const ad_ref poison = ad_emit(b, sum);
    sum.kind = AD_REDUCE_ARRAY_M2;
    sum.port = COUNT_AND_M2;
    sum.column = 1;
    if (s.has_m2)
        ad_emit(b, sum);
    const ad_ref is_nan = ad_emit_binary(b, AD_OP_NE, poison, poison);
    store(b, POISON, 0, ad_emit_op(b, AD_OP_SELECT, skip, AD_REF_ZERO, is_nan));
    OK(ad_builder_finish(b, "table", ir));
}

static contents check_shape(shape s, int64_t items)
{
    AD_SCOPED_IR ir = {0};
    write_code(s, &ir);
    return expect_as_on_the_cpu(&ir, items);
}

static void check_with_and_without_m2(shape s, int64_t items)
{
    const contents without = check_shape(s, items);
    s.has_m2 = true;
    cr_expect(same_bits(without.ports[SUMS], check_shape(s, items).ports[SUMS], s.size));
}

TEST(gpu_tables, have_the_same_bits_in_both_tiers_and_with_an_m2_on_cuda)
{
    require_gpu();
    for (int k = 0; k < 4; k++)
        check_with_and_without_m2(
            (shape){.size = 700, .in_step = k & 1, .is_ragged = k & 2, .skips_more = k == 1}, 1001);
}

TEST(gpu_tables, may_be_too_large_for_shared_memory_on_cuda)
{
    require_gpu();
    check_with_and_without_m2((shape){.size = 30000, .is_ragged = true}, 700);
    check_shape((shape){.size = 2000, .in_step = true}, 300001);
}

TEST(gpu_tables, leave_out_an_item_that_fails_after_it_has_added_on_cuda)
{
    require_gpu();
    check_with_and_without_m2((shape){.size = 200, .checks_late = true}, 1001);
}

TEST(gpu_tables, tell_which_items_have_added_an_infinity_on_cuda)
{
    require_gpu();
    const contents c = check_shape((shape){.size = 200, .has_infinity = true}, 300);
    cr_expect_eq(c.ports[POISON][76], 0);
    cr_expect_eq(c.ports[POISON][77], 1);
}

TEST(gpu_tables, are_used_unless_an_item_can_fail_late_with_nvrtc)
{
    for (int k = 0; k < 3; k++) {
        AD_SCOPED_IR ir = {0};
        const shape s = {.size = k ? 700 : 3000,
                         .in_step = k == 0,
                         .is_ragged = k == 1,
                         .has_m2 = k > 0,
                         .checks_late = k == 2};
        write_code(s, &ir);
        const char *text = compile_both_tiers(&ir, k == 1);
        cr_expect_eq(strstr(text, "ad_warp_table") == NULL, s.checks_late);
    }
}
