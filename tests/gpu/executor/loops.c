/* Loops on the GPU: what each turn reads and computes, and turns of uneven number. */
#include "gpu/executor/runs.h"
#include "ops/draws.h"

#include <math.h>
#include <string.h>

enum {
    INPUT,
    OUTPUT,
    TURNS = 23,
    SPECIAL_COUNT = 68 /* the numbers that random_or_special chooses among */
};

/* Turn k reads the `count` draws or columns from stride k + first on. */
typedef struct reads {
    int stride, first, count;
    bool descending, is_ragged;
} reads;

static void write_code(reads r, bool of_draws, ad_ir *ir)
{
    const uint32_t size = (uint32_t)(abs(r.stride) * (TURNS - 1) + r.count + 1);
    const ad_port ports[] = {{.width = size + 3, .order = AD_ORDER_COLUMNS}, {.width = 1}};
    AD_SCOPED_BUILDER builder = begin_bound(ports, COUNT(ports));
    ad_builder *b = &builder;
    const ad_ref row = ad_emit(b, (ad_instr){.kind = AD_COLUMNS, .size = size, .column = 3});
    ad_ref x = load(b, INPUT, 0);
    for (uint32_t column = 1; column < 3; column++)
        x = ad_emit_binary(b, AD_OP_ADD, x, load(b, INPUT, column));
    /* In a ragged loop, all of a warp's items take some of the turns. */
    const ad_loop_bounds bounds = {.upper = r.is_ragged ? affine(b, item_modulo(b, 5), -1, TURNS)
                                                        : whole(b, TURNS),
                                   .most_turns = TURNS,
                                   .descending = r.descending};
    const ad_ref turn = ad_begin_loop(b, bounds, (ad_carried){.values = &x, .count = 1});
    for (int k = 0; k < r.count; k++) {
        const ad_ref number = affine(b, turn, r.stride, r.first + k);
        const ad_instr draw = {.kind = AD_DRAW, .args = {number}, .draw = AD_DRAW_NORMAL};
        x = ad_emit_op(b, AD_OP_FMA, x, ad_emit_constant(b, 0.97),
                       of_draws ? ad_emit(b, draw) : ad_emit_get(b, row, number));
    }
    ad_end_region(b, turn, AD_REF_UNUSED, &x);
    store(b, OUTPUT, 0, x);
    OK(ad_builder_finish(b, "reads", ir));
}

static const reads cases[] = {{.stride = 2, .count = 2},
                              {.stride = 2, .count = 2, .descending = true, .is_ragged = true},
                              {.stride = 2, .first = 1, .count = 2},
                              {.stride = 1, .count = 1, .is_ragged = true},
                              {.stride = 3, .count = 3},
                              {.stride = 3, .count = 3, .descending = true},
                              {.stride = -3, .first = 3 * (TURNS - 1), .count = 2},
                              {.stride = 11, .count = 11, .descending = true}};

static void check_cases(bool of_draws)
{
    require_gpu();
    for (size_t k = 0; k < COUNT(cases); k++) {
        AD_SCOPED_IR ir = {0};
        write_code(cases[k], of_draws, &ir);
        expect_as_on_the_cpu(&ir, 333);
    }
}

TEST(gpu_loops, make_the_draws_of_the_cpu_on_cuda)
{
    check_cases(true);
}

TEST(gpu_loops, read_along_rows_that_lie_together_on_cuda)
{
    check_cases(false);
}

TEST(gpu_loops, make_a_whole_pair_once_and_keep_half_of_one_for_the_next_turn_with_nvrtc)
{
    AD_SCOPED_IR even = {0}, odd = {0};
    write_code((reads){.stride = 2, .count = 2}, true, &even);
    const char *first = strstr(compile_both_tiers(&even, false), "ad_pair_of");
    cr_assert_not_null(first);
    cr_expect_null(strstr(first + 1, "ad_pair_of"));
    write_code((reads){.stride = 3, .count = 3, .descending = true}, true, &odd);
    CONTAINS(compile_both_tiers(&odd, true), "= last_pairs[0]");
}

TEST(gpu_loops, read_along_rows_through_a_window_with_nvrtc)
{
    AD_SCOPED_IR ir = {0};
    write_code((reads){.stride = 2, .count = 2, .descending = true, .is_ragged = true}, false, &ir);
    CONTAINS(compile_both_tiers(&ir, false), "s0.get");
}

/* A while loop of 1 to about 300 turns, with a check in it that some items fail. */
static void write_uneven(ad_ir *ir)
{
    const ad_port ports[] = {{.width = 4, .order = AD_ORDER_COLUMNS},
                             {.width = 4, .order = AD_ORDER_COLUMNS}};
    AD_SCOPED_BUILDER builder = begin_bound(ports, COUNT(ports));
    ad_builder *b = &builder;
    const ad_ref step = ad_emit_binary(b, AD_OP_FMAX, load(b, INPUT, 0), ad_emit_constant(b, 0.03));
    const ad_ref kind = item_modulo(b, 500);
    ad_ref values[] = {load(b, INPUT, 1), load(b, INPUT, 2), kind};
    const ad_ref turn = ad_begin_loop(
        b, (ad_loop_bounds){.upper = whole(b, 300), .most_turns = 300},
        (ad_carried){.values = values, .count = 3, .types = (ad_value_type[]){0, 0, AD_I64}});
    const ad_ref is_unlucky = ad_emit_integer(b, AD_INT_EQ, turn, kind);
    ad_emit_check(b, ad_emit_unary(b, AD_OP_NOT, is_unlucky), AD_ITEM_BAD_INDEX);
    values[0] = ad_emit_binary(b, AD_OP_ADD, values[0], step);
    for (int k = 0; k < 4; k++)
        values[1] = ad_emit_binary(b, AD_OP_DIV, values[0], values[1]);
    values[2] = ad_emit_integer(b, AD_INT_ADD, values[2], turn);
    ad_end_region(b, turn, ad_emit_binary(b, AD_OP_LT, ad_emit_constant(b, 5), values[0]), values);
    const ad_ref turns = ad_emit_final_counter(b, turn);
    store(b, OUTPUT, 0, values[1]);
    store(b, OUTPUT, 1, ad_emit_to_real(b, values[2]));
    store(b, OUTPUT, 2, ad_emit_to_real(b, turns));
    store(b, OUTPUT, 3, ad_emit(b, (ad_instr){.kind = AD_STATUS}));
    OK(ad_builder_finish(b, "uneven", ir));
}

TEST(gpu_loops, give_each_item_its_own_results_when_lanes_are_refilled_on_cuda)
{
    require_gpu();
    AD_SCOPED_IR ir = {0};
    write_uneven(&ir);
    expect_as_on_the_cpu(&ir, 7);
    expect_as_on_the_cpu(&ir, 400001);
}

TEST(gpu_loops, of_uneven_length_refill_their_lanes_with_nvrtc)
{
    AD_SCOPED_IR ir = {0};
    write_uneven(&ir);
    CONTAINS(compile_both_tiers(&ir, false), "refill.goes_on");
}

/* Each item walks a stretch of the input's rows. One stretch in 400 is long, some are empty and
 * some items have failed. It sums products, finds where the greatest is, and adds 1 to a count. */
static void write_sparse_rows(bool descending, ad_ir *ir)
{
    const ad_port ports[] = {
        {.width = 1}, {.width = 3}, {.width = 1, .type = AD_INT32, .rewritten = true}};
    AD_SCOPED_BUILDER builder = begin_bound(ports, COUNT(ports));
    ad_builder *b = &builder;
    const ad_ref is_long = ad_emit_integer(b, AD_INT_EQ, item_modulo(b, 400), whole(b, 40));
    const ad_ref length =
        ad_emit_integer_op(b, AD_INT_SELECT, is_long, whole(b, 2000), item_modulo(b, 37));
    const ad_ref first = affine(b, item_modulo(b, 1000), 2, 0), scale = load(b, INPUT, 0);
    ad_emit_check(b, ad_emit_to_real(b, item_modulo(b, 50)), AD_ITEM_BAD_COUNT);
    ad_ref values[] = {scale, AD_REF_ZERO, AD_REF_ZERO};
    const ad_loop_bounds bounds = {.lower = first,
                                   .upper = ad_emit_integer(b, AD_INT_ADD, first, length),
                                   .most_turns = 2000,
                                   .descending = descending};
    const ad_ref row = ad_begin_loop(
        b, bounds,
        (ad_carried){.values = values, .count = 3, .types = (ad_value_type[]){0, 0, AD_I64}});
    const ad_ref entry = ad_emit(b, (ad_instr){.kind = AD_GATHER, .args = {[AD_ROW] = row}});
    ad_ref term = ad_emit_binary(b, AD_OP_MUL, entry, scale);
    const ad_ref is_negative = ad_emit_binary(b, AD_OP_LT, term, AD_REF_ZERO);
    const ad_ref side = ad_begin_if(b, is_negative, (ad_carried){.values = &term, .count = 1});
    term = ad_emit(b, (ad_instr){.kind = AD_DRAW, .args = {row}});
    ad_end_region(b, side, AD_REF_UNUSED, &term);
    ad_emit(b, (ad_instr){.kind = AD_SCATTER_ADD, .args = {whole(b, 1), row}, .port = 2});
    values[0] = ad_emit_op(b, AD_OP_FMA, values[0], ad_emit_constant(b, 0.99), term);
    const ad_ref is_greatest = ad_emit_binary(b, AD_OP_LT, values[1], term);
    values[1] = ad_emit_op(b, AD_OP_SELECT, is_negative, values[1], term);
    values[2] = ad_emit_integer_op(b, AD_INT_SELECT, is_greatest, row, values[2]);
    ad_end_region(b, row, AD_REF_UNUSED, values);
    for (uint32_t k = 0; k < COUNT(values); k++)
        store(b, OUTPUT, k, ad_emit_to_real(b, values[k]));
    OK(ad_builder_finish(b, "sparse_rows", ir));
}

TEST(gpu_loops, over_sparse_rows_keep_the_order_of_their_sums_on_cuda)
{
    require_gpu();
    for (int descending = 0; descending < 2; descending++) {
        AD_SCOPED_IR ir = {0};
        write_sparse_rows(descending, &ir);
        expect_as_on_the_cpu(&ir, 1001);
    }
}

TEST(gpu_loops, over_sparse_rows_are_spread_over_the_warp_with_nvrtc)
{
    AD_SCOPED_IR ir = {0};
    write_sparse_rows(true, &ir);
    CONTAINS(compile_both_tiers(&ir, false), "round.turn_at");
}

/* A random number, or else one of `count` special ones: the extremes, and the numbers just below
 * powers of two. */
static ad_ref random_or_special(ad_builder *b, uint32_t column, uint32_t count)
{
    double special[SPECIAL_COUNT] = {0,   -0.0, -1, 5e-324, 1e-300,   1e308,       INFINITY,
                                     NAN, 1,    2,  1e-305, 0x1p-440, -0x1.fp+455, 0x1p+456};
    for (size_t k = 14; k < COUNT(special); k++)
        special[k] = k == 14 ? 4 : k == 41 ? 2 : nextafter(special[k - 1], 0);
    const ad_ref random = load(b, INPUT, column);
    const ad_ref chosen =
        ad_emit_get(b, ad_emit_constants(b, special, count), item_modulo(b, count));
    return ad_emit_op(b, AD_OP_SELECT, ad_emit_binary(b, AD_OP_LT, random, AD_REF_ZERO), chosen,
                      random);
}

/* A loop that computes an operation, and its derivative for the first operand. */
static void write_with_slope(ad_op op, ad_ir *ir)
{
    AD_SCOPED_BUILDER builder = begin_bound((ad_port[]){{.width = 2}, {.width = 2}}, 2);
    ad_builder *b = &builder;
    ad_ref values[2];
    for (uint32_t k = 0; k < 2; k++)
        values[k] = random_or_special(b, k, SPECIAL_COUNT - k);
    const ad_ref turn = ad_begin_loop(b, (ad_loop_bounds){.upper = whole(b, 1), .most_turns = 1},
                                      (ad_carried){.values = values, .count = 2});
    const ad_ref operands[] = {values[0], op == AD_OP_DIV ? values[1] : AD_REF_UNUSED, 0};
    values[0] = ad_emit_op(b, op, operands[0], operands[1], AD_REF_UNUSED);
    values[1] = ad_emit_slope(b, op, operands, values[0], 0);
    ad_end_region(b, turn, AD_REF_UNUSED, values);
    store(b, OUTPUT, 0, values[0]);
    store(b, OUTPUT, 1, values[1]);
    OK(ad_builder_finish(b, "slopes", ir));
}

TEST(gpu_loops, round_a_value_and_its_derivative_as_the_cpu_does_on_cuda)
{
    require_gpu();
    const ad_op ops[] = {AD_OP_SQRT, AD_OP_DIV, AD_OP_FABS};
    for (size_t k = 0; k < COUNT(ops); k++) {
        AD_SCOPED_IR ir = {0};
        write_with_slope(ops[k], &ir);
        expect_as_on_the_cpu(&ir, 1000000);
    }
}

TEST(gpu_loops, compute_a_root_or_a_quotient_with_its_derivative_with_nvrtc)
{
    AD_SCOPED_IR root = {0};
    AD_SCOPED_IR quotient = {0};
    write_with_slope(AD_OP_SQRT, &root);
    write_with_slope(AD_OP_DIV, &quotient);
    CONTAINS(compile_both_tiers(&root, false), "ad_with_slope_SQRT");
    CONTAINS(compile_both_tiers(&quotient, false), "ad_with_slope_DIV");
}
