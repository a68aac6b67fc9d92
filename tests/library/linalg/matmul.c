/* ad_matmul: its values and derivatives, and the operands that it refuses. */
#include "oracle.h"

EXECUTOR_SUITE(linalg_matmul)

static ad_status multiply_views(ad_view *result, ad_view *a, ad_view *b, const problem *p)
{
    return ad_matmul(result, a, b, p->options);
}

static void multiply_scalars(ad_real *result, const ad_real *a, const ad_real *b, const problem *p)
{
    const ad_matmul_options *o = p->options;
    const int m = p->result.rows, n = columns_of(p->result);
    const int inner = o->transpose_a ? p->a.rows : p->a.width;
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
            ad_real sum = o->add ? result[i * n + j] : ad_const(0);
            for (int k = 0; k < inner; k++)
                sum = ad_fma(a[o->transpose_a ? k * m + i : i * inner + k],
                             b[o->transpose_b ? j * inner + k : k * n + j], sum);
            result[i * n + j] = sum;
        }
}

static void check_product(int m, int k, int n, ad_matmul_options options, ad_space space)
{
    const shape a = options.transpose_a ? (shape){k, m} : (shape){m, k};
    const shape b = options.transpose_b && n != VECTOR ? (shape){n, k} : (shape){k, n};
    check_problem(&(problem){{m, n}, a, b, NULL, multiply_views, multiply_scalars, &options},
                  space);
}

EXECUTOR_TEST(linalg_matmul, products_match_the_scalar_tape_with_every_option)
{
    for (int bits = 0; bits < 8; bits++) {
        const ad_matmul_options options = {
            .transpose_a = bits & 1, .transpose_b = bits & 2, .add = bits & 4};
        check_product(3, 5, 4, options, space);
        check_product(3, 5, VECTOR, options, space);
    }
}

TEST(linalg_matmul, extents_of_one_and_zero_are_right)
{
    for (int m = 0; m < 3; m++)
        for (int k = 0; k < 3; k++)
            for (int n = VECTOR; n < 3; n++) {
                check_product(m, k, n, (ad_matmul_options){.add = (m + n) % 2}, AD_HOST);
                release_fixtures();
            }
}

#define SQUARE(...) VIEW(DOUBLES(__VA_ARGS__), AD_SHAPE(2, 2), .space = space, .adjoint = true)
#define PAIR(...) VIEW(DOUBLES(__VA_ARGS__), AD_SHAPE(2), .space = space, .adjoint = true)

EXECUTOR_TEST(linalg_matmul, a_matrix_is_squared_in_place)
{
    for (int add = 0; add < 2; add++) {
        ad_view *a = SQUARE(1, 2, 3, 4);
        ad_tape *tape = begun_tape();
        OK(ad_matmul(a, a, a, &(ad_matmul_options){.add = add}));
        sweep(tape, weighted_sum(a, DOUBLES(1, 0, 0, 1)));
        ALL_SAME(values_of(a), 7 + add, 10 + 2 * add, 15 + 3 * add, 22 + 4 * add);
        ALL_SAME(adjoints_of(a), 2 + add, 6, 4, 8 + add); /* the trace's slopes are 2 A^T */
    }
}

EXECUTOR_TEST(linalg_matmul, operands_may_change_before_the_sweep)
{
    ad_view *a = SQUARE(1, 2, 3, 4), *x = PAIR(5, 6), *y = PAIR(NAN, NAN), *z = PAIR(0, 0);
    ad_tape *tape = begun_tape();
    OK(ad_matmul(y, a, x, NULL));
    OK(ad_matmul(z, a, y, NULL));
    const ad_real first = weighted_sum(z, DOUBLES(1, 0));
    OK(ad_matmul(y, a, z, NULL));
    OK(write_view(a, DOUBLES(0, 0, 0, 0)));
    OK(write_view(x, DOUBLES(0, 0)));
    sweep(tape, first);
    SAME(ad_value(first), 95);
    ALL_SAME(adjoints_of(x), 7, 10);
    ALL_SAME(adjoints_of(a), 17 + 5, 39 + 6, 10, 12);
}

EXECUTOR_TEST(linalg_matmul, a_product_of_constants_ends_derivatives_unless_it_is_added)
{
    ad_view *a = VIEW(DOUBLES(1, 2, 3, 4), AD_SHAPE(2, 2), .space = space);
    ad_view *x = VIEW(((int32_t[]){1, 1}), AD_SHAPE(2), .space = space, .type = AD_INT32);
    for (int add = 0; add < 2; add++) {
        ad_view *y = PAIR(10, 20);
        ad_tape *tape = begun_tape();
        OK(ad_matmul(y, a, x, &(ad_matmul_options){.add = add}));
        sweep(tape, weighted_sum(y, DOUBLES(1, 2)));
        ALL_SAME(values_of(y), 3 + 10 * add, 7 + 20 * add);
        ALL_SAME(adjoints_of(y), add, 2 * add);
    }
}

EXECUTOR_TEST(linalg_matmul, adding_through_a_passive_view_keeps_derivatives_as_in_a_loop)
{
    ad_view *a = VIEW(DOUBLES(1, 2, 3, 4), AD_SHAPE(2, 2), .space = space), *y = PAIR(10, 20);
    ad_view *x = VIEW(DOUBLES(1, 1), AD_SHAPE(2), .space = space), *alias;
    OK(ad_view_passive(y, &alias));
    ad_tape *tape = begun_tape();
    OK(ad_matmul(keep_view(alias), a, x, &(ad_matmul_options){.add = true}));
    sweep(tape, weighted_sum(y, DOUBLES(1, 2)));
    ALL_SAME(values_of(y), 13, 27);
    ALL_SAME(adjoints_of(y), 1, 2);
}

EXECUTOR_TEST(linalg_matmul, an_unused_product_passes_on_no_infinity)
{
    ad_view *a = SQUARE(INFINITY, 2, 3, 4), *x = PAIR(5, 6);
    ad_tape *tape = begun_tape();
    OK(ad_matmul(PAIR(0, 0), a, x, NULL));
    sweep(tape, weighted_sum(x, DOUBLES(1, 2)));
    ALL_SAME(adjoints_of(x), 1, 2);
}

TEST(linalg_matmul, a_repeated_row_gets_the_slopes_of_all_its_uses)
{
    const ad_space space = AD_HOST;
    double row[] = {1, 2}, slopes[2];
    ad_view *a = WRAP(row, slopes, AD_SHAPE(2, 2), .strides = {0, 1}, .layout = AD_LAYOUT_STRIDED);
    ad_view *y = PAIR(0, 0);
    ad_tape *tape = begun_tape();
    OK(ad_matmul(y, a, PAIR(5, 6), NULL));
    sweep(tape, weighted_sum(y, DOUBLES(1, 10)));
    ALL_SAME(values_of(y), 17, 17);
    ALL_SAME(slopes, 55, 66);
}

TEST(linalg_matmul, it_is_one_node_and_computes_without_a_tape)
{
    const ad_space space = AD_HOST;
    ad_view *a = SQUARE(1, 2, 3, 4), *y = PAIR(0, 0), *x = PAIR(5, 6);
    OK(ad_matmul(y, a, x, NULL));
    ALL_SAME(values_of(y), 17, 39);
    ad_tape *tape = begun_tape();
    OK(ad_matmul(y, a, x, NULL));
    OK(ad_tape_end(tape));
    cr_expect_eq(tape_stats(tape, NULL).nodes, 1);
    CONTAINS(tape_text(tape, AD_FORMAT_LISTING), "matmul");
}

TEST(linalg_matmul, bad_arguments_are_refused)
{
    const ad_space space = AD_HOST;
    ad_view *a = SQUARE(1, 2, 3, 4), *x = PAIR(5, 6), *three = VIEW(NULL, AD_SHAPE(3));
    double one = 0;
    ad_view *repeated = WRAP(&one, NULL, AD_SHAPE(2), .layout = AD_LAYOUT_STRIDED);
    ad_view *vast = WRAP(&one, NULL, AD_SHAPE(2, INT64_C(1) << 31), .layout = AD_LAYOUT_STRIDED);
    FAILS(ad_matmul(NULL, a, x, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_matmul(x, x, x, NULL), AD_ERROR_SHAPE, "a matrix is needed");
    FAILS(ad_matmul(a, a, x, NULL), AD_ERROR_SHAPE, "a vector is needed");
    FAILS(ad_matmul(x, a, three, NULL), AD_ERROR_SHAPE, "times (3)");
    FAILS(ad_matmul(three, a, x, NULL), AD_ERROR_SHAPE, "does not give (3)");
    FAILS(ad_matmul(VIEW(NULL, AD_SHAPE(2), .type = AD_INT32), a, x, NULL), AD_ERROR_SHAPE,
          "floating");
    FAILS(ad_matmul(repeated, a, x, NULL), AD_ERROR_ARGUMENT, "overlaps itself");
    FAILS(ad_matmul(x, vast, x, NULL), AD_ERROR_LIMIT, "2^31");

    ad_view *passive = VIEW(NULL, AD_SHAPE(2));
    ad_tape *tape = begun_tape();
    FAILS(ad_matmul(passive, a, x, NULL), AD_ERROR_ARGUMENT, "without an adjoint");
    FAILS(ad_tape_end(tape), AD_ERROR_ARGUMENT, "ad_matmul");
}

TEST(linalg_matmul, views_in_two_spaces_are_refused_on_cuda)
{
    require_gpu();
    ad_view *a = VIEW(NULL, AD_SHAPE(2, 2), .space = AD_CUDA), *x = VIEW(NULL, AD_SHAPE(2));
    FAILS(ad_matmul(x, a, x, NULL), AD_ERROR_SHAPE, "in CUDA memory does not go with");
}
