/* The CPU's loops where random code does not reach: ragged rows, calls, draws and failures. */
#include "backend/cpu/tiers.h"
#include "ops/draws.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    ROWS = 700,
    ENTRIES = 9000
};

enum {
    STARTS,
    COLUMNS,
    WEIGHTS,
    PRODUCTS,
    COUNTS,
    VISITS
};

/* For each entry of its row, an item sums the weight in the entry's column, and counts the visit.
 */
static void write_sparse_rows(ad_ir *ir)
{
    const ad_port ports[] = {[STARTS] = {.width = 1, .type = AD_INT64},
                             [COLUMNS] = {.width = 1, .type = AD_INT32},
                             [WEIGHTS] = {.width = 1, .type = AD_FLOAT32},
                             [PRODUCTS] = {.width = 1},
                             [COUNTS] = {.width = 1},
                             [VISITS] = {.width = 1, .type = AD_INT32}};
    AD_SCOPED_BUILDER builder = begin_bound(ports, COUNT(ports));
    ad_builder *b = &builder;
    const ad_ref row = ad_emit(b, (ad_instr){.kind = AD_INDEX});
    const ad_ref one = ad_emit_integer_constant(b, 1);
    ad_instr start = {.kind = AD_GATHER, .type = AD_I64, .args = {0, row}, .port = STARTS};
    const ad_ref lower = ad_emit(b, start);
    start.args[AD_ROW] = ad_emit_integer(b, AD_INT_ADD, row, one);
    ad_ref sum = AD_REF_ZERO;
    const ad_ref loop = begin_sum(b, lower, ad_emit(b, start), &sum);
    const ad_ref column = ad_emit(
        b, (ad_instr){.kind = AD_GATHER, .type = AD_I64, .args = {0, loop}, .port = COLUMNS});
    const ad_ref weight =
        ad_emit(b, (ad_instr){.kind = AD_GATHER, .args = {0, column}, .port = WEIGHTS});
    ad_emit(b, (ad_instr){.kind = AD_SCATTER_ADD, .args = {weight, column}, .port = COUNTS});
    ad_emit(b, (ad_instr){.kind = AD_SCATTER_ADD, .args = {one, column}, .port = VISITS});
    sum = ad_emit_binary(b, AD_OP_ADD, sum, weight);
    ad_end_region(b, loop, AD_REF_UNUSED, &sum);
    ad_emit(b, (ad_instr){.kind = AD_STORE, .args = {sum}, .port = PRODUCTS});
    OK(ad_builder_finish(b, "sparse_rows", ir));
}

TEST(cpu_loops, rows_that_are_empty_or_very_long_are_summed_on_any_threads)
{
    static int64_t starts[ROWS + 1];
    static int32_t columns[ENTRIES], visits[ROWS], want_visits[ROWS];
    static float weights[ROWS];
    static double products[ROWS], counts[ROWS], want_products[ROWS], want_counts[ROWS];
    for (int row = 0; row < ROWS; row++) {
        weights[row] = (float)(row % 17) / 4;
        starts[row + 1] = starts[row] + (row == 333 ? 3000 : row < 300 ? 7 : row % 9);
    }
    for (int row = 0; row < ROWS; row++)
        for (int64_t k = starts[row]; k < starts[row + 1]; k++) {
            columns[k] = (int32_t)(k * k % ROWS);
            want_products[row] += weights[columns[k]];
            want_counts[columns[k]] += weights[columns[k]];
            want_visits[columns[k]]++;
        }
    AD_SCOPED_IR ir = {0};
    write_sparse_rows(&ir);
    void *const data[] = {starts, columns, weights, products, counts, visits};
    ad_place places[COUNT(data)];
    for (size_t p = 0; p < COUNT(data); p++)
        places[p] = (ad_place){.data = data[p], .strides = {1}};
    EACH_TIER
    for (int threads = 1; threads <= 3; threads += 2) {
        memset(counts, 0, sizeof counts);
        memset(visits, 0, sizeof visits);
        OK(run_in_tier(&ir, *t,
                       &(ad_launch){.extents = {ROWS}, .places = places, .threads = threads}));
        cr_expect(same_bits(products, want_products, ROWS) && same_bits(counts, want_counts, ROWS));
        cr_expect_arr_eq(visits, want_visits, sizeof visits);
    }
}

TEST(cpu_loops, indices_and_rows_in_a_loop_follow_both_dimensions)
{
    enum {
        HEIGHT = 3,
        LENGTH = 45
    };
    const ad_port ports[] = {{.width = 1}, {.width = 1}, {.width = 1, .order = AD_ORDER_ITEMS}};
    AD_SCOPED_BUILDER builder = begin_bound(ports, COUNT(ports));
    ad_builder *b = &builder;
    b->ir.rank = 2;
    ad_ref sum = AD_REF_ZERO;
    const ad_ref loop = begin_sum(b, AD_REF_ZERO, ad_emit_integer_constant(b, 4), &sum);
    const ad_ref i = ad_emit_to_real(b, ad_emit(b, (ad_instr){.kind = AD_INDEX}));
    const ad_ref j = ad_emit(b, (ad_instr){.kind = AD_INDEX, .dimension = 1});
    const ad_ref rows[] = {ad_emit_integer(b, AD_INT_ADD, j, loop),
                           ad_emit_integer(b, AD_INT_MUL, j, loop), loop};
    for (size_t k = 0; k < COUNT(rows); k++)
        sum = ad_emit_binary(b, AD_OP_ADD, sum,
                             ad_emit(b, (ad_instr){.kind = AD_GATHER, .args = {0, rows[k]}}));
    const ad_ref own = ad_emit(b, (ad_instr){.kind = AD_LOAD, .port = 1});
    sum = ad_emit_op(b, AD_OP_FMA, i, own, sum);
    ad_emit(b, (ad_instr){.kind = AD_STORE, .args = {sum}, .port = 2});
    ad_end_region(b, loop, AD_REF_UNUSED, &sum);
    AD_SCOPED_IR ir = {0};
    OK(ad_builder_finish(b, "two_dimensions", &ir));

    double numbers[HEIGHT * LENGTH], got[HEIGHT * LENGTH], want[HEIGHT * LENGTH];
    for (int k = 0; k < HEIGHT * LENGTH; k++) {
        const int row = k / LENGTH, column = k % LENGTH;
        numbers[k] = k;
        want[k] = 10 * column + 12 + 4 * row * (row + HEIGHT * column);
    }
    const ad_place places[] = {{(char *)numbers, 0, {1}},
                               {(char *)numbers, 0, {1, HEIGHT}},
                               {(char *)got, 0, {LENGTH, 1}}};
    EACH_TIER
    {
        memset(got, 0, sizeof got);
        OK(run_in_tier(&ir, *t, &(ad_launch){.extents = {HEIGHT, LENGTH}, .places = places}));
        ALL_NEAR(got, want, COUNT(got), 0);
    }
}

static int count_call(const double *x, size_t n, double *y, size_t m, void *calls)
{
    (void)n, (void)m;
    ++*(int *)calls;
    *y = *x;
    return *x < 0;
}

/* Item i calls the function in turns 0 to i % 4, but item 7 fails a check in its turn 1. It would
 * otherwise never end. */
TEST(cpu_loops, masked_and_failed_items_call_no_function_and_take_no_more_turns)
{
    int calls = 0;
    AD_SCOPED_BUILDER builder = begin_bound(&(ad_port){.width = 2}, 1);
    ad_builder *b = &builder;
    const ad_external_spec spec = {.name = "count", .forward = count_call, .user = &calls};
    cr_assert(ad_vector_push(&b->ir.functions, ad_function_new(&spec, 1, 1, NULL, 0)));
    const ad_ref item = ad_emit(b, (ad_instr){.kind = AD_INDEX});
    const ad_ref last = ad_emit_integer(b, AD_INT_MOD, item, ad_emit_integer_constant(b, 4));
    ad_ref sum = AD_REF_ZERO, y;
    const ad_ref loop = begin_sum(b, AD_REF_ZERO, ad_emit_integer_constant(b, 1 << 20), &sum);
    const ad_ref x = ad_emit_op(b, AD_OP_FMA, ad_emit_to_real(b, loop), ad_emit_constant(b, 1000),
                                ad_emit_to_real(b, item));
    ad_emit_check(b, ad_emit_binary(b, AD_OP_NE, x, ad_emit_constant(b, 1007)), AD_ITEM_BAD_INDEX);
    ad_emit_call(b, AD_CALL, 0, &x, 1, &y, 1);
    sum = ad_emit_binary(b, AD_OP_ADD, sum, y);
    ad_end_region(b, loop, ad_emit_integer(b, AD_INT_EQ, loop, last), &sum);
    const ad_ref status = ad_emit(b, (ad_instr){.kind = AD_STATUS});
    ad_emit(b, (ad_instr){.kind = AD_STORE, .args = {sum}});
    ad_emit(b, (ad_instr){.kind = AD_STORE, .args = {status}, .column = 1});
    AD_SCOPED_IR ir = {0};
    OK(ad_builder_finish(b, "calls", &ir));
    EACH_TIER
    {
        double got[44][2] = {{0}};
        calls = 0;
        OK(run_in_tier(&ir, *t,
                       &(ad_launch){.extents = {44},
                                    .places = &(ad_place){(char *)got, 1, {2}},
                                    .threads = 1}));
        cr_expect_eq(calls, 11 * (1 + 2 + 3 + 4) - 3);
        for (int i = 0; i < 44; i++) {
            const int turns = i % 4 + 1;
            cr_expect_eq(got[i][1], i == 7 ? AD_ITEM_BAD_INDEX : 0);
            cr_expect(i == 7 || got[i][0] == turns * (i + 500 * (turns - 1)));
        }
    }
}

static double draw_of(uint64_t seed, uint64_t item, uint64_t number)
{
    ad_word x[4] = {item, 0, number / 2, number / 2 >> 32};
    AD_PHILOX(ad_word, AD_WORD_PRODUCT, x, seed)
    const ad_draws pair =
        ad_normals_of((ad_draws){ad_double_of(AD_FROM_ONE_TO_TWO(x[0], x[1])) - AD_BELOW_ONE,
                                 ad_double_of(AD_FROM_ONE_TO_TWO(x[2], x[3])) - AD_BELOW_ONE});
    return number % 2 ? pair.odd : pair.even;
}

/* Only the last items have many turns, so the tile is narrowed to them. There are more pairs than
 * it remembers. */
TEST(cpu_loops, each_item_makes_its_own_draws_by_shared_and_by_its_own_numbers)
{
    enum {
        ITEMS = 300,
        FIRST = 5,
        SEED = 9
    };
    AD_SCOPED_BUILDER builder =
        begin_bound((ad_port[]){{.width = 1, .type = AD_INT64}, {.width = 1}}, 2);
    ad_builder *b = &builder;
    const ad_ref item = ad_emit(b, (ad_instr){.kind = AD_INDEX});
    ad_ref sum = AD_REF_ZERO;
    const ad_ref loop =
        begin_sum(b, AD_REF_ZERO, ad_emit(b, (ad_instr){.kind = AD_LOAD, .type = AD_I64}), &sum);
    const ad_ref numbers[] = {loop, ad_emit_integer(b, AD_INT_ADD, loop, item)};
    for (uint64_t k = 0; k < 4; k++) {
        const ad_instr draw = {
            .kind = AD_DRAW, .args = {numbers[k / 2]}, .draw = AD_DRAW_NORMAL + k % 2};
        sum = ad_emit_binary(b, AD_OP_ADD, sum, ad_emit(b, draw));
    }
    ad_end_region(b, loop, AD_REF_UNUSED, &sum);
    ad_emit(b, (ad_instr){.kind = AD_STORE, .args = {sum}, .port = 1});
    AD_SCOPED_IR ir = {0};
    OK(ad_builder_finish(b, "draws", &ir));

    int64_t turns[ITEMS];
    double got[ITEMS], want[ITEMS] = {0};
    for (uint64_t i = 0; i < ITEMS; i++) {
        turns[i] = i % 128 > 100 ? 700 : 3;
        for (uint64_t turn = 0; turn < (uint64_t)turns[i]; turn++)
            for (uint64_t k = 0; k < 4; k++)
                want[i] += draw_of(SEED, FIRST + i, AD_DRAW_NORMAL + turn + k % 2 + k / 2 * i);
    }
    const ad_place places[] = {{(char *)turns, 0, {1}}, {(char *)got, 0, {1}}};
    EACH_TIER
    {
        OK(run_in_tier(
            &ir, *t,
            &(ad_launch){.extents = {ITEMS}, .places = places, .seed = SEED, .first_item = FIRST}));
        cr_expect(same_bits(got, want, ITEMS));
    }
}

/* The executor's code, which a user's function compiles in the middle of a launch. */
typedef struct compiling {
    void *code;
    bool is_compiled;
} compiling;

static int compile_at_item_1000(const double *x, size_t n, double *y, size_t m, void *user)
{
    (void)n, (void)m;
    compiling *c = user;
    *y = sin(*x);
    return *x == 1000 && c->code &&
           ad_cpu_executor.compile(c->code, false, &(ad_jit_costs){0}, &c->is_compiled) != AD_OK;
}

TEST(cpu_loops, a_launch_that_changes_tier_keeps_its_sums_and_tallies)
{
    compiling state = {0};
    AD_SCOPED_BUILDER builder = begin_bound(&(ad_port){.width = 1}, 1);
    ad_builder *b = &builder;
    const ad_external_spec spec = {.name = "f", .forward = compile_at_item_1000, .user = &state};
    cr_assert(ad_vector_push(&b->ir.functions, ad_function_new(&spec, 1, 1, NULL, 0)));
    const ad_ref item = ad_emit_to_real(b, ad_emit(b, (ad_instr){.kind = AD_INDEX}));
    ad_ref x;
    ad_emit_call(b, AD_CALL, 0, &item, 1, &x, 1);
    const ad_ref loop = begin_sum(b, AD_REF_ZERO, ad_emit_integer_constant(b, 5), &x);
    x = ad_emit_unary(b, AD_OP_COS, x);
    ad_end_region(b, loop, AD_REF_UNUSED, &x);
    ad_emit(b, (ad_instr){.kind = AD_REDUCE, .args = {x}});
    ad_emit(b, (ad_instr){.kind = AD_TALLY, .args = {x}});
    AD_SCOPED_IR ir = {0};
    OK(ad_builder_finish(b, "changing_tier", &ir));

    void *code;
    ad_jit_costs costs;
    OK(ad_cpu_executor.prepare(&ir, &code, &costs));
    double totals[2];
    for (int changes = 0; changes < 2 && isfinite(costs.compile); changes++) {
        int64_t tallies[AD_MAX_TALLIES];
        state.code = changes ? code : NULL;
        OK(ad_cpu_executor.run(code, AD_TIER_INTERPRETED,
                               &(ad_launch){.extents = {5000},
                                            .places = &(ad_place){.data = (char *)&totals[changes]},
                                            .threads = 1,
                                            .tallies = tallies}));
        cr_expect_eq(tallies[0], 5000);
    }
    ad_cpu_executor.release(code);
    if (!isfinite(costs.compile))
        cr_skip_test("only code for AVX2 or AVX-512 is compiled");
    cr_expect(state.is_compiled && same_bits(totals, totals + 1, 1));
}

/* libm's own rounding is wrong at about one argument in a thousand, and must be matched there too.
 */
TEST(cpu_loops, a_marked_logarithm_has_the_bits_of_libm_at_any_argument)
{
    enum {
        MANY = 90000
    };
    AD_SCOPED_BUILDER builder = begin_bound((ad_port[]){{.width = 1}, {.width = 1}}, 2);
    ad_builder *b = &builder;
    ad_ref y = ad_emit(b, (ad_instr){.kind = AD_LOAD});
    const ad_ref loop = begin_sum(b, AD_REF_ZERO, ad_emit_integer_constant(b, 1), &y);
    y = ad_emit(b,
                (ad_instr){.kind = AD_APPLY, .op = AD_OP_LOG, .args = {y}, .marks = AD_BIT_EXACT});
    ad_end_region(b, loop, AD_REF_UNUSED, &y);
    ad_emit(b, (ad_instr){.kind = AD_STORE, .args = {y}, .port = 1});
    AD_SCOPED_IR ir = {0};
    OK(ad_builder_finish(b, "logarithm", &ir));

    static double x[MANY] = {0, -0.0, NAN, INFINITY, -1, 5e-324, DBL_MIN, DBL_MAX, 1};
    static double got[MANY], want[MANY];
    for (int i = 9; i < MANY; i++)
        x[i] = i % 3 == 0   ? 1 + ldexp(sin(i), -i % 50)
               : i % 3 == 1 ? exp(700 * sin(i))
                            : 1.3 + sin(i);
    for (int i = 0; i < MANY; i++)
        want[i] = log(x[i]);
    const ad_place places[] = {{(char *)x, 0, {1}}, {(char *)got, 0, {1}}};
    EACH_TIER
    {
        OK(run_in_tier(&ir, *t, &(ad_launch){.extents = {MANY}, .places = places}));
        ALL_NEAR(got, want, MANY, 0);
    }
}
