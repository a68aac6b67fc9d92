/* Many terms in a float32 view or its adjoint. A float that holds 2^24 gains nothing from adding
 * 1, so each test starts there, and a few hundred ones show whether any were lost. */
#include "shorthand.h"

EXECUTOR_SUITE(loop_narrow)

enum {
    ITEMS = 1000
};

#define LARGE 0x1p24
#define FLOATS(...)                                                                                \
    VIEW(((float[]){__VA_ARGS__}), AD_SHAPE((int64_t)COUNT(((float[]){__VA_ARGS__}))),             \
         .space = space, .type = AD_FLOAT32, .adjoint = true)

static ad_view *zero_indices(ad_space space)
{
    return VIEW(NULL, AD_SHAPE(ITEMS), .space = space, .type = AD_INT32);
}

static ad_view *ones(ad_space space)
{
    return VIEW(filled(ITEMS, 1), AD_SHAPE(ITEMS), .space = space, .adjoint = true);
}

EXECUTOR_TEST(loop_narrow, additions_at_indices_from_data_are_rounded_once)
{
    ad_view *all = FLOATS(LARGE, 5, -0.0F, 7);
    OK(ad_view_scatter_add(PART(all, AD_SLICE_EVERY(0, 4, 2)), ones(space), zero_indices(space), 0,
                           NULL));
    const float *got = values_of(all);
    cr_expect(got[0] == LARGE + ITEMS && got[1] == 5 && signbit(got[2]) && got[3] == 7);
}

BODY(add_along_diagonals)
{
    ad_store_add(o->out, ad_add(i[0], i[1]), 1);
}

BODY(add_at_corner)
{
    ad_store_add(o->out, i[0], i[1], 1);
}

EXECUTOR_TEST(loop_narrow, additions_at_overlapping_indices_are_rounded_once)
{
    ad_view *out = FLOATS(LARGE, LARGE, LARGE);
    OK(ad_parallel_for(AD_BOX({0, 2}, {0, 2}), add_along_diagonals, &(operands){out}, NULL));
    cr_expect(((float *)values_of(out))[1] == LARGE + 2);
    ad_view *windows = WRAP(ad_view_data(out), NULL, AD_SHAPE(2, 2), .strides = {1, 1},
                            .layout = AD_LAYOUT_STRIDED, .space = space, .type = AD_FLOAT32);
    OK(ad_parallel_for(AD_BOX({0, 2}, {0, 2}), add_at_corner, &(operands){windows}, NULL));
    cr_expect(((float *)values_of(out))[1] == LARGE + 4);
}

EXECUTOR_TEST(loop_narrow, the_slope_of_a_gather_counts_every_index)
{
    ad_view *table = FLOATS(3, 4), *rows = BLANK(ITEMS);
    ad_tape *tape = begun_tape();
    OK(ad_view_gather(rows, table, zero_indices(space), 0, NULL));
    const ad_real gathered = total(rows);
    end_and_sweep(tape, ad_fma(LARGE, total(table), gathered));
    const float *slopes = adjoints_of(table);
    cr_expect(slopes[0] == LARGE + ITEMS && slopes[1] == LARGE);
}

BODY(add_at_index_and_along_diagonals)
{
    ad_store_add(o->out, ad_load(o->in, ad_sub(i[1], 1)), 1);
    ad_where_begin(ad_gt(i[0], 2));
    ad_store_add(o->out, ad_add(ad_add(i[0], i[1]), 1), 2);
    ad_where_end();
}

EXECUTOR_TEST(loop_narrow, a_few_terms_in_a_large_view_are_rounded_once)
{
    ad_view *all = VIEW(NULL, AD_SHAPE(ITEMS), .space = space, .type = AD_FLOAT32);
    OK(ad_view_fill(all, LARGE));
    ad_view *odd = PART(all, AD_SLICE_EVERY(1, ITEMS, 2));
    OK(ad_parallel_for(AD_BOX({1, 5}, {1, 3}), add_at_index_and_along_diagonals,
                       &(operands){odd, INDICES(6, 400)}, NULL));
    const double gains[ITEMS / 2] = {[5] = 2, [6] = 8, [7] = 2, [400] = 4};
    const float *got = values_of(all);
    for (int k = 0; k < ITEMS; k++)
        cr_expect_eq(got[k], LARGE + (k % 2 ? gains[k / 2] : 0), "element %d", k);
}

/* As in the test of many nodes below, the first 16 may each lose their 1. */
EXECUTOR_TEST(loop_narrow, a_large_table_keeps_the_slopes_of_many_small_gathers)
{
    ad_view *table =
        VIEW(NULL, AD_SHAPE(ITEMS), .space = space, .type = AD_FLOAT32, .adjoint = true);
    ad_view *at = INDICES(700), *row = BLANK(1);
    ad_tape *tape = begun_tape();
    ad_real y = ad_const(0);
    for (int k = 0; k < 200; k++) {
        OK(ad_view_gather(row, table, at, 0, NULL));
        y = ad_add(y, total(row));
    }
    end_and_sweep(tape, ad_fma(LARGE, total(table), y));
    cr_expect_float_eq(((float *)adjoints_of(table))[700], LARGE + 200, 17);
}

static int read_first(const ad_user_call *call)
{
    call->y[0] = *(const float *)call->arrays[0].values;
    return 0;
}

static int add_to_first(const ad_user_call *call)
{
    *(float *)call->arrays[0].adjoint += (float)call->y_adjoint[0];
    return 0;
}

static ad_real by_load(ad_view *x)
{
    return ad_load(x, 0);
}

static ad_real by_copy(ad_view *x)
{
    const ad_space space = ad_view_describe(x)->space;
    ad_view *copy = BLANK(1);
    OK(ad_deep_copy(copy, x));
    return total(copy);
}

static ad_real by_kernel(ad_view *x)
{
    const ad_user_kernel_spec spec = {"first", read_first, add_to_first};
    ad_real y;
    OK(ad_user_kernel(&spec, AD_USER_VIEWS({x, AD_READS}), NULL, 0, &y, 1));
    return y;
}

/* The first 16 additions of a sweep are rounded one by one, and each may lose its 1. */
EXECUTOR_TEST(loop_narrow, an_adjoint_keeps_the_small_terms_of_many_nodes_on_every_sweep)
{
    ad_real (*const uses[])(ad_view *) = {by_load, total, by_copy, by_kernel};
    for (size_t u = 0; u < COUNT(uses) - (space != AD_HOST); u++) {
        ad_view *x = FLOATS(1);
        ad_tape *tape = begun_tape();
        ad_real y = ad_const(0);
        for (int k = 0; k < 200; k++)
            y = ad_add(y, uses[u](x));
        y = ad_fma(LARGE, total(x), y);
        end_and_sweep(tape, y);
        const float first = *(float *)adjoints_of(x);
        cr_expect(fabs(first - (LARGE + 200)) <= 16, "use %zu gave %.0f", u, first);
        OK(ad_grad(tape, y, NULL, 0, NULL));
        cr_expect(*(float *)adjoints_of(x) == first);
    }
}

EXECUTOR_TEST(loop_narrow, an_element_that_is_assigned_loses_all_that_its_adjoint_had_gained)
{
    ad_view *x = FLOATS(1, 1);
    ad_tape *tape = begun_tape();
    ad_real y = ad_mul(0.25, total(x));
    OK(ad_store(x, 0, 2));
    for (int k = 0; k < 50; k++)
        y = ad_add(y, total(x));
    end_and_sweep(tape, y);
    const float *slopes = adjoints_of(x);
    cr_expect(slopes[0] == 0.25 && slopes[1] == 50.25);
}
