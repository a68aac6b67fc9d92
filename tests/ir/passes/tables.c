/* The simplification of tables, on code that is written by hand. Each test compares every entry,
 * bit for bit, with what the code gave before the pass. */
#include "ir/code.h"
#include "ir/evaluate.h"
#include "ir/integers.h"
#include "ir/passes/passes.h"
#include "ir/regions.h"
#include "ir/search.h"

enum {
    SIZE = 40,
    /* The first input is the index. */
    WIDTH = 1 + 3 * SIZE
};

/* Gives entry j of a table, from the inputs after the index. */
typedef ad_ref (*entry_writer)(ad_builder *builder, const ad_ref *x, uint32_t j);

static ad_ref write_table(ad_builder *builder, const ad_ref *x, entry_writer entry, uint32_t size)
{
    const ad_ref array = ad_emit_array(builder, size, AD_REF_UNUSED, false);
    for (uint32_t j = 0; j < size; j++) {
        const ad_ref value = entry(builder, x + 1, j);
        ad_emit_write(builder, AD_SET, array, ad_emit_integer_constant(builder, j), value);
    }
    return array;
}

static ad_ref get_checked(ad_builder *builder, ad_ref array, ad_ref index)
{
    const int64_t last = (int64_t)ad_builder_at(builder, array)->size - 1;
    return ad_emit_get(builder, array,
                       ad_emit_checked_integer(builder, index, 0, last, AD_ITEM_BAD_INDEX));
}

static size_t count_of(const ad_ir *ir, ad_kind kind)
{
    size_t count = 0;
    for (size_t i = 1; i < ir->code.count; i++)
        count += ir->code.items[i].kind == kind;
    return count;
}

/* Stores the result, and runs the pass. Returns the most instructions that an item then runs. */
static uint64_t simplify_and_compare(ad_builder *builder, ad_ref result, ad_ir *after)
{
    AD_SCOPED_IR before = {0};
    store_result(builder, 0, result);
    OK(ad_builder_finish(builder, "test", &before));
    OK(ad_ir_copy(&before, after));
    OK(ad_ir_simplify_tables(after));
    double x[WIDTH];
    uint64_t most = 0;
    for (int j = 1; j < WIDTH; j++)
        x[j] = sin(j) + 1.5;
    for (int index = -1; index <= SIZE; index++) {
        double expected, got;
        x[0] = index;
        const evaluation first = evaluate_item(&before, (double *[]){x, &expected});
        const evaluation second = evaluate_item(after, (double *[]){x, &got});
        cr_assert_eq(second.status, first.status);
        cr_assert(first.status || same_bits(&got, &expected, 1), "entry %d", index);
        most = AD_MAX(most, second.instructions);
    }
    return most;
}

static uint64_t simplify_one_read(entry_writer entry, uint32_t size, ad_ir *after)
{
    ad_ref x[WIDTH];
    AD_SCOPED_BUILDER builder = begin_function(x, WIDTH);
    const ad_ref array = write_table(&builder, x, entry, size);
    return simplify_and_compare(&builder, get_checked(&builder, array, x[0]), after);
}

/* Declares a test that one read of such a table takes no local array, and few instructions. */
#define NEEDS_NO_ARRAY(name, most_instructions)                                                    \
    static ad_ref name(ad_builder *builder, const ad_ref *x, uint32_t j);                          \
    TEST(ir_tables, name##_need_no_array)                                                          \
    {                                                                                              \
        AD_SCOPED_IR ir = {0};                                                                     \
        const uint64_t instructions = simplify_one_read(name, SIZE, &ir);                          \
        cr_assert_leq(instructions, most_instructions, "%s", listing_of(&ir));                     \
        cr_assert_eq(count_of(&ir, AD_ARRAY), 0);                                                  \
    }                                                                                              \
    static ad_ref name(__attribute__((unused)) ad_builder *builder,                                \
                       __attribute__((unused)) const ad_ref *x,                                    \
                       __attribute__((unused)) uint32_t j)

NEEDS_NO_ARRAY(equal_entries, 12)
{
    return x[3];
}

NEEDS_NO_ARRAY(constants, 12)
{
    return ad_emit_constant(builder, j * 0.1);
}

NEEDS_NO_ARRAY(columns_that_run_backwards, 16)
{
    return x[(size_t)3 * (SIZE - 1 - j)];
}

NEEDS_NO_ARRAY(shuffled_columns, 16)
{
    return x[j * 7 % SIZE];
}

NEEDS_NO_ARRAY(columns_between_constant_ends, 24)
{
    return j == 0 || j == SIZE - 1 ? ad_emit_constant(builder, j) : x[j - 1];
}

NEEDS_NO_ARRAY(blends_of_two_rows, 22)
{
    const ad_ref change = ad_emit_binary(builder, AD_OP_SUB, x[SIZE + j], x[j]);
    return ad_emit_op(builder, AD_OP_FMA, ad_emit_constant(builder, 0.3), change, x[j]);
}

/* The builder folds the factors -1 and 1 away. */
NEEDS_NO_ARRAY(lines_through_knots_of_minus_one_zero_and_one, 36)
{
    const ad_ref knot = ad_emit_constant(builder, (j - 20.0) / 4);
    return ad_emit_binary(builder, AD_OP_ADD, x[j], ad_emit_binary(builder, AD_OP_MUL, x[0], knot));
}

/* The builder puts the older operand first, so half of these are swapped. */
NEEDS_NO_ARRAY(products_in_either_order, 24)
{
    return ad_emit_binary(builder, AD_OP_MUL, ad_emit_unary(builder, AD_OP_EXP, x[j]),
                          ad_emit_unary(builder, AD_OP_SIN, x[SIZE + (j < SIZE / 2 ? j : 0)]));
}

NEEDS_NO_ARRAY(columns_times_one_of_them, 20)
{
    return ad_emit_binary(builder, AD_OP_MUL, x[j], x[SIZE / 2]);
}

static ad_ref exponential(ad_builder *builder, const ad_ref *x, uint32_t j)
{
    return ad_emit_unary(builder, AD_OP_EXP, x[j]);
}

static ad_ref unrelated(ad_builder *builder, const ad_ref *x, uint32_t j)
{
    const ad_op ops[] = {AD_OP_SIN, AD_OP_COS, AD_OP_EXP};
    return ad_emit_unary(builder, ops[j % COUNT(ops)], x[j]);
}

static ad_ref running_sum(ad_builder *builder, const ad_ref *x, uint32_t j)
{
    ad_ref sum = x[0];
    for (uint32_t k = 1; k <= j; k++)
        sum = ad_emit_binary(builder, AD_OP_ADD, sum, x[k]);
    return sum;
}

TEST(ir_tables, unrelated_entries_are_selected_if_few_and_else_stay_in_an_array)
{
    AD_SCOPED_IR few = {0}, many = {0}, sums = {0};
    simplify_one_read(unrelated, 3, &few);
    cr_assert_eq(count_of(&few, AD_ARRAY), 0);
    simplify_one_read(unrelated, SIZE, &many);
    cr_assert_eq(count_of(&many, AD_ARRAY), 1);
    simplify_one_read(running_sum, SIZE, &sums);
    cr_assert_eq(count_of(&sums, AD_ARRAY), 1);
}

TEST(ir_tables, a_costly_table_that_a_loop_reads_is_filled_once_before_the_loop)
{
    ad_ref x[WIDTH], sum = AD_REF_ZERO;
    AD_SCOPED_BUILDER builder = begin_function(x, WIDTH);
    for (uint32_t j = 0; j < SIZE; j++)
        exponential(&builder, x + 1, j);
    const ad_loop_bounds bounds = {.upper = ad_emit_integer_constant(&builder, 1000),
                                   .most_turns = 1000};
    const ad_ref turn = ad_begin_loop(&builder, bounds, (ad_carried){.values = &sum, .count = 1});
    const ad_ref array = write_table(&builder, x, exponential, SIZE);
    const ad_ref index =
        ad_emit_integer(&builder, AD_INT_MOD, turn, ad_emit_integer_constant(&builder, SIZE));
    sum = ad_emit_binary(&builder, AD_OP_ADD, sum, ad_emit_get(&builder, array, index));
    ad_end_region(&builder, turn, AD_REF_UNUSED, &sum);
    AD_SCOPED_IR ir = {0};
    cr_assert_lt(simplify_and_compare(&builder, sum, &ir), 10000);
    cr_assert_eq(count_of(&ir, AD_ARRAY), 1);
}

/* A local array of the rows' difference would keep the steps from being rolled into one loop. */
TEST(ir_tables, many_blends_of_the_same_rows_need_no_array)
{
    ad_ref x[WIDTH], sum = AD_REF_ZERO, row[SIZE];
    AD_SCOPED_BUILDER builder = begin_function(x, WIDTH);
    for (int step = 0; step < 200; step++) {
        const ad_ref weight = ad_emit_constant(&builder, step / 200.0);
        for (uint32_t j = 0; j < SIZE; j++) {
            const ad_ref change = ad_emit_binary(&builder, AD_OP_SUB, x[1 + SIZE + j], x[1 + j]);
            row[j] = ad_emit_op(&builder, AD_OP_FMA, weight, change, x[1 + j]);
        }
        const ad_ref entry = get_checked(&builder, ad_emit_table(&builder, row, SIZE), x[0]);
        sum = ad_emit_binary(&builder, AD_OP_ADD, sum, entry);
    }
    AD_SCOPED_IR ir = {0};
    simplify_and_compare(&builder, sum, &ir);
    cr_assert_eq(count_of(&ir, AD_ARRAY), 0);
    cr_assert_eq(count_of(&ir, AD_COLUMNS), 1);
}

TEST(ir_tables, equal_tables_share_one_array)
{
    ad_ref x[WIDTH];
    AD_SCOPED_BUILDER builder = begin_function(x, WIDTH);
    const ad_ref a = get_checked(&builder, write_table(&builder, x, unrelated, SIZE), x[0]);
    const ad_ref half = ad_emit_binary(&builder, AD_OP_FMIN, x[0], ad_emit_constant(&builder, 20));
    const ad_ref b = get_checked(&builder, write_table(&builder, x, unrelated, SIZE), half);
    AD_SCOPED_IR ir = {0};
    simplify_and_compare(&builder, ad_emit_binary(&builder, AD_OP_DIV, a, b), &ir);
    cr_assert_eq(count_of(&ir, AD_ARRAY), 1);
}

TEST(ir_tables, an_array_that_is_written_again_is_left_alone)
{
    enum {
        AFTER_A_READ,
        AT_A_COMPUTED_INDEX,
        IN_A_REGION,
        BY_ADDING,
        WAYS
    };
    for (int way = 0; way < WAYS; way++) {
        ad_ref x[WIDTH];
        AD_SCOPED_BUILDER builder = begin_function(x, WIDTH);
        const ad_ref array = write_table(&builder, x, exponential, SIZE);
        const ad_ref early = way == AFTER_A_READ ? get_checked(&builder, array, x[0]) : x[1];
        const ad_ref index = way == AT_A_COMPUTED_INDEX
                                 ? ad_emit_checked_integer(&builder, x[0], 0, 9, AD_ITEM_BAD_INDEX)
                                 : AD_REF_ZERO;
        const ad_ref region =
            way == IN_A_REGION ? ad_begin_if(&builder, x[0], (ad_carried){0}) : AD_REF_NONE;
        ad_emit_write(&builder, way == BY_ADDING ? AD_ADD_TO : AD_SET, array, index, x[7]);
        if (region)
            ad_end_region(&builder, region, AD_REF_UNUSED, NULL);
        const ad_ref late = get_checked(&builder, array, x[0]);
        AD_SCOPED_IR ir = {0};
        simplify_and_compare(&builder, ad_emit_binary(&builder, AD_OP_DIV, early, late), &ir);
        cr_assert_eq(count_of(&ir, AD_ARRAY), 1);
    }
}

static ad_ref shuffled_index(ad_builder *builder, const ad_ref *x, uint32_t j)
{
    (void)x;
    return ad_emit_constant(builder, j * 7 % SIZE);
}

static ad_ref index_past_the_end(ad_builder *builder, const ad_ref *x, uint32_t j)
{
    (void)x;
    return ad_emit_constant(builder, j + 1);
}

TEST(ir_tables, an_index_from_constants_is_checked_only_if_one_of_them_is_out_of_range)
{
    const entry_writer writers[] = {shuffled_index, index_past_the_end};
    for (size_t w = 0; w < COUNT(writers); w++) {
        ad_ref x[WIDTH];
        AD_SCOPED_BUILDER builder = begin_function(x, WIDTH);
        const ad_ref index =
            get_checked(&builder, write_table(&builder, x, writers[w], SIZE), x[0]);
        const ad_ref y = get_checked(&builder, write_table(&builder, x, exponential, SIZE), index);
        AD_SCOPED_IR ir = {0};
        simplify_and_compare(&builder, y, &ir);
        cr_assert_eq(count_of(&ir, AD_CHECK), 1 + w);
    }
}

/* The state of a linear congruential generator. Each entry starts it from the same seed, so the
 * entries share an expression, but for the few that are spoilt. */
static uint64_t expression_seed, random_state;

static uint32_t below(uint32_t limit)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(random_state >> 33) % limit;
}

static ad_ref random_expression(ad_builder *builder, const ad_ref *x, uint32_t j, int depth)
{
    const ad_op ops[] = {AD_OP_ADD, AD_OP_SUB, AD_OP_MUL, AD_OP_DIV,    AD_OP_FMA,
                         AD_OP_NEG, AD_OP_SIN, AD_OP_LT,  AD_OP_SELECT, AD_OP_FMAX};
    const bool is_spoilt = below(4 * SIZE) == j;
    const uint32_t choice = below(depth ? 12 : 4), a = below(SIZE), b = below(3);
    const ad_ref leaves[] = {x[a + b * j], x[(a * j + b) % SIZE],
                             ad_emit_constant(builder, (double)j - a),
                             ad_emit_constant(builder, b)};
    if (choice < COUNT(leaves))
        return is_spoilt ? x[a] : leaves[choice];
    const ad_op op = ops[a % COUNT(ops)];
    ad_ref operands[AD_MAX_OPERANDS] = {0};
    for (int k = 0; k < ad_ops[op].arity; k++)
        operands[k] = random_expression(builder, x, j, depth - 1);
    return is_spoilt ? operands[0] : ad_emit_op(builder, op, operands[0], operands[1], operands[2]);
}

static ad_ref random_entry(ad_builder *builder, const ad_ref *x, uint32_t j)
{
    random_state = expression_seed;
    /* This makes all NaNs alike, whose signs may differ. */
    return ad_emit_binary(builder, AD_OP_FMAX, random_expression(builder, x, j, 4),
                          ad_emit_constant(builder, -1e9));
}

TEST(ir_tables, random_expressions_keep_their_bits)
{
    int without_array = 0;
    for (expression_seed = 0; expression_seed < 600; expression_seed++) {
        AD_SCOPED_IR ir = {0};
        simplify_one_read(random_entry, expression_seed % 3 ? SIZE : 1 + expression_seed % 20, &ir);
        without_array += count_of(&ir, AD_ARRAY) == 0;
    }
    cr_assert_gt(without_array, 500);
}

/* Gives how many instructions interpolate in a blend of two rows, at the index over 4 less 1. */
static uint64_t interpolation_length(uint32_t count)
{
    ad_ref x[WIDTH], operands[1 + 2 * SIZE];
    AD_SCOPED_BUILDER builder = begin_function(x, WIDTH);
    operands[0] = ad_emit_op(&builder, AD_OP_FMA, x[0], ad_emit_constant(&builder, 0.25),
                             ad_emit_constant(&builder, -1));
    for (uint32_t j = 0; j < count; j++) {
        operands[1 + j] = ad_emit_constant(&builder, 8.0 * j / (count - 1));
        operands[1 + count + j] = blends_of_two_rows(&builder, x + 1, j);
    }
    const ad_ref selected = ad_emit_fused(&builder, AD_FUSED_INTERPOLATE, operands, 1 + 2 * count);
    builder.tables = AD_TABLES_IN_PROGRAM;
    const ad_ref found = ad_emit_fused(&builder, AD_FUSED_INTERPOLATE, operands, 1 + 2 * count);
    store_result(&builder, 1, selected);
    store_result(&builder, 0, found);
    AD_SCOPED_IR ir = {0};
    OK(ad_builder_finish(&builder, "test", &ir));
    OK(ad_ir_simplify_tables(&ir));
    double row[WIDTH], y[2];
    for (int j = 1; j < WIDTH; j++)
        row[j] = sin(j);
    for (int index = 0; index < 44; index++) {
        row[0] = index;
        evaluate_item(&ir, (double *[]){row, y});
        cr_assert(same_bits(&y[0], &y[1], 1));
    }
    /* The first store is turned into one of a constant, so that its chain of selects is dropped. */
    for (size_t i = 1; i < ir.code.count; i++)
        if (ir.code.items[i].kind == AD_STORE && ir.code.items[i].column == 1)
            ir.code.items[i].args[AD_VALUE] = AD_REF_ZERO;
    OK(ad_ir_prune(&ir));
    return evaluate_item(&ir, (double *[]){row, y}).instructions;
}

TEST(ir_tables, interpolation_has_the_bits_of_selects_and_a_length_that_does_not_grow)
{
    cr_assert_leq(interpolation_length(9), 57);
    cr_assert_leq(interpolation_length(SIZE), 57);
}
