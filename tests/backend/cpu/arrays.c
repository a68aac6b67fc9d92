/* The CPU's arrays where random code does not reach: large tables, staged columns, and their
 * memory.
 */
#include "backend/cpu/lanes.h"
#include "backend/cpu/tiers.h"

#include <math.h>
#include <string.h>
#include <sys/resource.h>

enum {
    ITEMS = 1003,
    TABLE = 3000
};

/* Item i adds `term` to the elements (i + 7 k^2) mod TABLE, for each k below its count. The table
 * is summed over the items whose term is not negative. */
static void write_additions(bool with_m2, ad_ir *ir)
{
    const ad_port ports[] = {{.width = 3}, {.width = 1 + 2 * TABLE}};
    AD_SCOPED_BUILDER builder = begin_bound(ports, COUNT(ports));
    ad_builder *b = &builder;
    const ad_ref count = ad_emit_to_integer(b, ad_emit(b, (ad_instr){.kind = AD_LOAD}));
    const ad_ref term = ad_emit(b, (ad_instr){.kind = AD_LOAD, .column = 1});
    const ad_ref item = ad_emit(b, (ad_instr){.kind = AD_INDEX});
    const ad_ref table = ad_emit_array(b, TABLE, AD_REF_UNUSED, true);
    ad_ref unused = AD_REF_ZERO;
    const ad_ref k = begin_sum(b, AD_REF_ZERO, count, &unused);
    const ad_ref offset = ad_emit_integer(b, AD_INT_MUL, ad_emit_integer(b, AD_INT_MUL, k, k),
                                          ad_emit_integer_constant(b, 7));
    const ad_ref index =
        ad_emit_integer(b, AD_INT_MOD, ad_emit_integer(b, AD_INT_ADD, item, offset),
                        ad_emit_integer_constant(b, TABLE));
    ad_emit_write(b, AD_ADD_TO, table, index, term);
    ad_end_region(b, k, AD_REF_UNUSED, &unused);
    const ad_ref skip = ad_emit_binary(b, AD_OP_LT, term, AD_REF_ZERO);
    ad_emit(b,
            (ad_instr){.kind = AD_REDUCE, .args = {ad_emit_unary(b, AD_OP_NOT, skip)}, .port = 1});
    ad_instr sum = {
        .kind = AD_REDUCE_ARRAY, .args = {table, 0, skip}, .size = TABLE, .port = 1, .column = 1};
    ad_emit(b, (ad_instr){.kind = AD_STORE, .args = {ad_emit(b, sum)}, .column = 2});
    sum.kind = AD_REDUCE_ARRAY_M2;
    sum.column += TABLE;
    if (with_m2)
        ad_emit(b, sum);
    OK(ad_builder_finish(b, "additions", ir));
}

static bool has_sparse_array(const ad_ir *ir)
{
    AD_SCOPED ad_lane_facts *facts = ad_cpu_analyse_lanes(ir);
    for (size_t i = 0; i < ir->code.count; i++)
        if (facts[i].is_sparse)
            return true;
    return false;
}

static double rows[ITEMS][3];

/* Some items add so often that their logs overflow. Item 9 is skipped, and its term is infinite. */
static void fill_rows(double *sums, double *m2)
{
    static double squares[TABLE];
    double counted = 0;
    for (int i = 0; i < ITEMS; i++) {
        rows[i][0] = i % 100 == 50 ? 2 * TABLE : 1 + i % 13;
        rows[i][1] = i == 9 ? -INFINITY : sin(i) + 0.5;
        double own[TABLE] = {0};
        for (int k = 0; k < (int)rows[i][0] && rows[i][1] >= 0; k++)
            own[(i + 7 * k * k) % TABLE] += rows[i][1];
        counted += rows[i][1] >= 0;
        for (int e = 0; e < TABLE; e++) {
            sums[e] += own[e];
            squares[e] += own[e] * own[e];
        }
    }
    for (int e = 0; e < TABLE; e++)
        m2[e] = squares[e] - sums[e] * sums[e] / counted;
}

TEST(cpu_arrays, a_table_has_the_same_sums_in_each_tier_on_any_threads_and_with_an_m2)
{
    static double want[2 * TABLE], got[1 + 2 * TABLE], first[TABLE];
    fill_rows(want, want + TABLE);
    const ad_place places[] = {{(char *)rows, 1, {3}}, {(char *)got, 1, {0}}};
    int runs = 0;
    for (int with_m2 = 0; with_m2 < 2; with_m2++) {
        AD_SCOPED_IR ir = {0};
        write_additions(with_m2, &ir);
        cr_assert_eq(has_sparse_array(&ir), !with_m2);
        EACH_TIER
        {
            const ad_launch launch = {
                .extents = {ITEMS}, .places = places, .threads = 1 + runs % 3};
            OK(run_in_tier(&ir, *t, &launch));
            if (!runs++)
                memcpy(first, got + 1, sizeof first);
            cr_expect(same_bits(got + 1, first, TABLE));
            ALL_NEAR(got + 1, want, (size_t)(1 + with_m2) * TABLE, 1e-12);
            cr_expect(isnan(rows[9][2]) && rows[8][2] == 0 && rows[10][2] == 0);
        }
    }
}

enum {
    WIDTH = 23
};

/* Stores the running sums of a row of port 0 in port 1. A listed item takes the row ITEMS - 1 - i.
 */
static void write_running_sums(ad_port port, bool is_listed, ad_ir *ir)
{
    AD_SCOPED_BUILDER builder = begin_bound((ad_port[]){port, port}, 2);
    ad_builder *b = &builder;
    const ad_ref item = ad_emit(b, (ad_instr){.kind = AD_INDEX});
    const ad_ref row =
        is_listed ? ad_emit_integer(b, AD_INT_SUB, ad_emit_integer_constant(b, ITEMS - 1), item)
                  : 0;
    const ad_ref columns =
        ad_emit(b, (ad_instr){.kind = AD_COLUMNS, .args = {0, row}, .size = WIDTH});
    const ad_ref sums = ad_emit_array(b, WIDTH, AD_REF_UNUSED, false);
    ad_ref sum = AD_REF_ZERO;
    const ad_ref k = begin_sum(b, AD_REF_ZERO, ad_emit_integer_constant(b, WIDTH), &sum);
    sum = ad_emit_binary(b, AD_OP_ADD, sum, ad_emit_get(b, columns, k));
    ad_emit_write(b, AD_SET, sums, k, sum);
    ad_end_region(b, k, AD_REF_UNUSED, &sum);
    ad_emit(b, (ad_instr){.kind = AD_STORE_ARRAY, .args = {sums, row}, .size = WIDTH, .port = 1});
    OK(ad_builder_finish(b, "running_sums", ir));
}

static void expect_running_sums(ad_port port, bool is_listed)
{
    static double doubles[2][ITEMS * WIDTH];
    static float floats[2][ITEMS * WIDTH];
    const bool is_narrow = port.type == AD_FLOAT32;
    const int across = port.order == AD_ORDER_ITEMS ? ITEMS : 1, down = across > 1 ? 1 : WIDTH;
    ad_place places[2];
    for (int p = 0; p < 2; p++)
        places[p] = (ad_place){is_narrow ? (char *)floats[p] : (char *)doubles[p], across, {down}};
    for (int k = 0; k < ITEMS * WIDTH; k++)
        doubles[0][k] = floats[0][k] = (float)k;
    AD_SCOPED_IR ir = {0};
    write_running_sums(port, is_listed, &ir);
    EACH_TIER
    {
        memset(doubles[1], 0, sizeof doubles[1]);
        memset(floats[1], 0, sizeof floats[1]);
        OK(run_in_tier(&ir, *t, &(ad_launch){.extents = {ITEMS}, .places = places}));
        int wrong = 0;
        for (int i = 0; i < ITEMS; i++)
            for (int c = 0, sum = 0; c < WIDTH; c++) {
                const int at = i * down + c * across;
                sum += at;
                wrong += (is_narrow ? (double)floats[1][at] : doubles[1][at]) != sum;
            }
        cr_expect_eq(wrong, 0);
    }
}

/* The columns of a rewritten port are read in place, and the others are staged. */
TEST(cpu_arrays, columns_are_read_and_stored_in_any_layout_type_and_row)
{
    for (int variant = 0; variant < 16; variant++)
        expect_running_sums((ad_port){.width = WIDTH,
                                      .order = variant & 1 ? AD_ORDER_ITEMS : AD_ORDER_COLUMNS,
                                      .type = variant & 2 ? AD_FLOAT32 : AD_FLOAT64,
                                      .rewritten = variant & 4},
                            variant & 8);
}

/* Each item needs as many elements as port 0 says, and reads back the last. */
static void write_growing_array(bool is_in_loop, ad_ir *ir)
{
    AD_SCOPED_BUILDER builder =
        begin_bound((ad_port[]){{.width = 1, .type = AD_INT64}, {.width = 1}}, 2);
    ad_builder *b = &builder;
    const ad_ref needed = ad_emit(b, (ad_instr){.kind = AD_LOAD, .type = AD_I64});
    const ad_ref last = ad_emit_integer(b, AD_INT_SUB, needed, ad_emit_integer_constant(b, 1));
    ad_ref sum = AD_REF_ZERO;
    const ad_ref loop = is_in_loop ? begin_sum(b, 0, ad_emit_integer_constant(b, 2), &sum) : 0;
    const ad_ref array = ad_emit_array(b, UINT32_MAX, needed, false);
    ad_emit_write(b, AD_SET, array, last, ad_emit_to_real(b, needed));
    sum = ad_emit_get(b, array, last);
    if (is_in_loop)
        ad_end_region(b, loop, AD_REF_UNUSED, &sum);
    ad_emit(b, (ad_instr){.kind = AD_STORE, .args = {sum}, .port = 1});
    OK(ad_builder_finish(b, "growing_array", ir));
}

static ad_status run_growing_array(const ad_ir *ir, tier t, int64_t most, double *got)
{
    int64_t needed[ITEMS];
    for (int i = 0; i < ITEMS; i++)
        needed[i] = i == 900 ? most : 1 + i * i / 100;
    const ad_place places[] = {{(char *)needed, 0, {1}}, {(char *)got, 0, {1}}};
    return run_in_tier(ir, t, &(ad_launch){.extents = {ITEMS}, .places = places, .threads = 1});
}

TEST(cpu_arrays, an_array_grows_with_the_items_needs)
{
    for (int is_in_loop = 0; is_in_loop < 2; is_in_loop++) {
        AD_SCOPED_IR ir = {0};
        write_growing_array(is_in_loop, &ir);
        EACH_TIER
        {
            double got[ITEMS];
            OK(run_growing_array(&ir, *t, 100000, got));
            cr_expect(got[0] == 1 && got[900] == 100000 && got[1000] == 10001);
        }
    }
}

/* The largest array would take a terabyte, which the limit keeps any system from promising. */
TEST(cpu_arrays, an_array_for_which_there_is_no_memory_is_an_error)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    cr_skip_test("the sanitizers need more address space than the limit");
#endif
    const rlim_t limit = (rlim_t)64 << 30;
    cr_assert_eq(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}), 0);
    for (int is_in_loop = 0; is_in_loop < 2; is_in_loop++) {
        AD_SCOPED_IR ir = {0};
        write_growing_array(is_in_loop, &ir);
        double got[ITEMS];
        EACH_TIER
        FAILS(run_growing_array(&ir, *t, UINT32_MAX, got), AD_ERROR_MEMORY, "smaller tables");
    }
}

/* Odd items fail before a loop in which all others run alike. */
TEST(cpu_arrays, a_failed_item_keeps_its_elements_and_its_first_values)
{
    AD_SCOPED_BUILDER builder = begin_bound(&(ad_port){.width = 4}, 1);
    ad_builder *b = &builder;
    const ad_ref array = ad_emit_array(b, 2, AD_REF_UNUSED, true);
    ad_ref sum = ad_emit(b, (ad_instr){.kind = AD_LOAD});
    ad_emit_check(b, ad_emit_binary(b, AD_OP_LT, sum, ad_emit_constant(b, 2)), AD_ITEM_BAD_INDEX);
    const ad_ref k = begin_sum(b, AD_REF_ZERO, ad_emit_integer_constant(b, 2), &sum);
    sum = ad_emit_binary(b, AD_OP_ADD, sum, sum);
    ad_emit_write(b, AD_SET, array, k, sum);
    ad_end_region(b, k, AD_REF_UNUSED, &sum);
    ad_emit(b, (ad_instr){.kind = AD_STORE, .args = {sum}, .column = 1});
    ad_emit(b, (ad_instr){.kind = AD_STORE_ARRAY, .args = {array}, .size = 2, .column = 2});
    AD_SCOPED_IR ir = {0};
    OK(ad_builder_finish(b, "failed_items", &ir));
    EACH_TIER
    {
        double got[2][4] = {{1}, {5}};
        const ad_place place = {(char *)got, 1, {4}};
        OK(run_in_tier(&ir, *t, &(ad_launch){.extents = {2}, .places = &place}));
        ALL_SAME(got[0], 1, 4, 2, 4);
        ALL_SAME(got[1], 5, 5, 0, 0);
    }
}
