/* Where loops read and write: ranks, layouts, types, borders, index arithmetic and meshes. */
#include "shorthand.h"

EXECUTOR_SUITE(loop_indices)

/* out = in^2 under the weights 0, 1, 2 ... */
static void check_squares(ad_view *in, ad_view *out, size_t count)
{
    const double *x = uniform(count, 1, 2), *weights = counting(count);
    double *squares = filled(count, 0), *slopes = filled(count, 0);
    for (size_t k = 0; k < count; k++) {
        squares[k] = x[k] * x[k];
        slopes[k] = 2 * x[k] * weights[k];
    }
    OK(write_view(in, x));
    ad_tape *tape = begun_tape();
    OK(for_each(square, (operands){out, in}));
    end_and_sweep(tape, sum_by_weights(out, weights));
    ALL_NEAR(values_of(out), squares, count, 0);
    ALL_NEAR(adjoints_of(in), slopes, count, 1e-15);
}

static void check_rank(ad_space space, int rank, int from, int to)
{
    ad_view_spec spec = {.rank = rank, .space = space, .adjoint = true};
    size_t count = 1;
    for (int d = 0; d < rank; d++)
        count *= (size_t)(spec.extents[d] = d == 1 ? 17 : 2 + d % 2);
    check_squares(laid_out(NULL, from, spec), laid_out(NULL, to, spec), count);
}

TEST(loop_indices, every_rank_works_between_all_layouts)
{
    for (int rank = 0; rank <= AD_MAX_RANK; rank++)
        for (int layouts = 0; layouts < LAYOUTS * LAYOUTS; layouts++)
            check_rank(AD_HOST, rank, layouts % LAYOUTS, layouts / LAYOUTS);
}

EXECUTOR_TEST(loop_indices, the_lowest_and_highest_ranks_work_in_mixed_layouts)
{
    check_rank(space, 0, AD_LAYOUT_RIGHT, AD_LAYOUT_RIGHT);
    check_rank(space, AD_MAX_RANK, AD_LAYOUT_LEFT, AD_LAYOUT_RIGHT);
}

EXECUTOR_TEST(loop_indices, interleaved_parts_of_one_view_do_not_conflict)
{
    ad_view *a = ACTIVE(2, 100, 3, 100, 4);
    ad_tape *tape = begun_tape();
    OK(for_each(square,
                (operands){PART(a, AD_SLICE_EVERY(1, 5, 2)), PART(a, AD_SLICE_EVERY(0, 4, 2))}));
    end_and_sweep(tape, sum_by_weights(a, DOUBLES(1, 10, 1, 100, 1)));
    ALL_SAME(values_of(a), 2, 4, 3, 9, 4);
    ALL_SAME(adjoints_of(a), 41, 0, 601, 0, 1);
}

EXECUTOR_TEST(loop_indices, float32_views_are_computed_and_summed_in_double)
{
    const float big = 0x1p24F;
    ad_view *x = VIEW(((float[]){big, 1, 1}), AD_SHAPE(3), .space = space, .type = AD_FLOAT32,
                      .adjoint = true);
    ad_tape *tape = begun_tape();
    const ad_real sum = total(x);
    OK(for_each(scale, (operands){x, x, .s = ad_const(0.1)}));
    end_and_sweep(tape, total(x));
    SAME(ad_value(sum), 0x1p24 + 2);
    const float *values = values_of(x), *slopes = adjoints_of(x);
    ALL_SAME(DOUBLES(values[0], values[1], slopes[0], slopes[2]), (float)(big * 0.1), 0.1F, 0.1F,
             0.1F);
}

BODY(count_into_bins)
{
    ad_store_add(o->out, ad_load(o->in, i[0]), 1);
}

EXECUTOR_TEST(loop_indices, integer_views_truncate_and_count)
{
    ad_view *bins = INDICES(0, 0, 0, 0), *x = ACTIVE(0.9, 2.5, 2.1, -0.5);
    ad_view *counts = VIEW(NULL, AD_SHAPE(3), .space = space, .type = AD_INT64);
    ad_tape *tape = begun_tape();
    OK(for_each(scale, (operands){bins, x, .s = ad_const(1)}));
    OK(FOR(4, count_into_bins, counts, bins));
    OK(ad_tape_end(tape));
    const int64_t *got = values_of(counts);
    cr_expect(got[0] == 2 && got[1] == 0 && got[2] == 2);
    const double misfits[] = {NAN, 0x1p31, -0x1p31 - 1, INFINITY};
    for (size_t k = 0; k < COUNT(misfits); k++)
        FAILS(for_each(scale, (operands){bins, ACTIVE(0, 1, 0, 0), .s = ad_const(misfits[k])}),
              AD_ERROR_ARGUMENT, "NaN or too large for its type");
    OK(for_each(scale, (operands){bins, ACTIVE(-0x1p31, 0x1p31 - 1, 0, 0), .s = ad_const(1)}));
    const int32_t *ends = values_of(bins);
    cr_expect(ends[0] == INT32_MIN && ends[1] == INT32_MAX);
}

BODY(difference_by_select)
{
    const ad_real next = ad_select(ad_lt(i[0], o->n - 1), ad_load(o->in, ad_add(i[0], 1)), 0);
    ad_store(o->out, i[0], ad_sub(next, ad_load(o->in, i[0])));
}

BODY(difference_by_where)
{
    ad_store(o->out, i[0], ad_neg(ad_load(o->in, i[0])));
    ad_where_begin(ad_ne(i[0], o->n - 1));
    ad_store_add(o->out, i[0], ad_load(o->in, ad_add(i[0], 1)));
    ad_where_end();
}

EXECUTOR_TEST(loop_indices, a_select_or_a_condition_protects_the_border_at_every_size)
{
    const int64_t sizes[] = {70, 5000, 1, 2, 2047, 2048};
    for (size_t way = 0; way < 2 * (space == AD_HOST ? COUNT(sizes) : 2); way++) {
        const int64_t n = sizes[way / 2];
        const double *x = counting((size_t)n + 1) + 1;
        ad_view *in = VIEW(x, AD_SHAPE(n), .space = space, .adjoint = true), *out = BLANK(n);
        ad_tape *tape = begun_tape();
        OK(FOR(n, way % 2 ? difference_by_where : difference_by_select, out, in, .n = n));
        end_and_sweep(tape, sum_by_weights(out, x));
        double *differences = filled((size_t)n, 1);
        differences[n - 1] = (double)-n;
        ALL_NEAR(values_of(out), differences, (size_t)n, 0);
        ALL_NEAR(adjoints_of(in), filled((size_t)n, -1), (size_t)n, 0);
    }
}

BODY(root_of_the_positive)
{
    const ad_real x = ad_load(o->in, i[0]);
    ad_where_begin(ad_gt(i[0], 0));
    ad_where_begin(ad_gt(x, 0));
    ad_store(o->out, i[0], ad_sqrt(x));
    ad_where_end();
    ad_where_end();
}

EXECUTOR_TEST(loop_indices, masked_elements_keep_their_values_and_adjoints_and_see_no_nan)
{
    ad_view *in = ACTIVE(9, 4, -1, 0), *out = ACTIVE(5, 6, 7, 8);
    ad_tape *tape = begun_tape();
    OK(FOR(4, root_of_the_positive, out, in));
    end_and_sweep(tape, sum_by_weights(out, DOUBLES(1, 2, 3, 4)));
    ALL_SAME(values_of(out), 5, 2, 7, 8);
    ALL_SAME(adjoints_of(in), 0, 0.5, 0, 0);
    ALL_SAME(adjoints_of(out), 1, 0, 3, 4);
}

/* The box is from -1 to 1 and from 0 to 3. */
BODY(flip_and_flatten)
{
    const ad_real flat = ad_add(ad_mul(ad_add(i[0], 1), 3), i[1]);
    ad_store(o->out, flat, ad_mul(ad_load(o->in, ad_neg(i[0]), ad_sub(2, i[1])), ad_add(i[1], 1)));
}

EXECUTOR_TEST(loop_indices, indices_may_fall_be_negative_be_flat_and_be_numbers)
{
    ad_view *in = VIEW(DOUBLES(1, 2, 3, 4, 5, 6), AD_SHAPE(2, 3), .space = space, .adjoint = true);
    ad_view *out = BLANK(6);
    ad_tape *tape = begun_tape();
    OK(ad_parallel_for(AD_BOX({-1, 1}, {0, 3}), flip_and_flatten, &(operands){out, in}, NULL));
    end_and_sweep(tape, sum_by_weights(out, DOUBLES(1, 2, 3, 4, 5, 6)));
    ALL_SAME(values_of(out), 6, 10, 12, 3, 4, 3);
    ALL_SAME(adjoints_of(in), 18, 10, 4, 9, 4, 1);
}

BODY(matrix_times_vector)
{
    ad_store_add(o->out, i[0], ad_mul(ad_load(o->other, i[0], i[1]), ad_load(o->in, i[1])));
}

/* With A[r][c] = r + c, x[c] = c and weights r, all sums are whole numbers. */
static void check_product(ad_space space, int64_t rows, int64_t columns)
{
    const size_t m = (size_t)rows, n = (size_t)columns;
    double *a = filled(m * n, 0), *outer = filled(m * n, 0), *y = filled(m, 0),
           *back = filled(n, 0);
    for (size_t r = 0; r < m; r++)
        for (size_t c = 0; c < n; c++) {
            a[r * n + c] = (double)(r + c);
            outer[r * n + c] = (double)(r * c);
            y[r] += (double)((r + c) * c);
            back[c] += (double)((r + c) * r);
        }
    operands o = {BLANK(rows),
                  VIEW(counting(n), AD_SHAPE(columns), .space = space, .adjoint = true),
                  VIEW(a, AD_SHAPE(rows, columns), .space = space, .adjoint = true)};
    ad_tape *tape = begun_tape();
    OK(ad_parallel_for(AD_BOX({0, rows}, {0, columns}), matrix_times_vector, &o, NULL));
    end_and_sweep(tape, sum_by_weights(o.out, counting(m)));
    ALL_NEAR(values_of(o.out), y, m, 0);
    ALL_NEAR(adjoints_of(o.in), back, n, 0);
    ALL_NEAR(adjoints_of(o.other), outer, m * n, 0);
}

EXECUTOR_TEST(loop_indices, a_matrix_times_a_vector_is_one_loop)
{
    const int64_t sizes[] = {1, 2, 16, 17, 257};
    check_product(space, 40, 50);
    for (size_t k = 0; space == AD_HOST && k < COUNT(sizes) * COUNT(sizes); k++)
        check_product(space, sizes[k % COUNT(sizes)], sizes[k / COUNT(sizes)]);
}

BODY(spread_to_neighbours)
{
    const ad_real x = ad_load(o->in, i[0]);
    ad_store_add(o->out, i[0], x);
    ad_store_add(o->out, ad_add(i[0], 1), ad_mul(10, x));
    ad_store_add(o->out, ad_add(i[0], 3), ad_mul(x, x));
}

EXECUTOR_TEST(loop_indices, an_item_may_add_at_several_offsets)
{
    ad_view *in = ACTIVE(1, 2, 3), *out = ACTIVE(100, 0, 0, 0, 0, 0, 7);
    ad_tape *tape = begun_tape();
    OK(FOR(3, spread_to_neighbours, out, in));
    end_and_sweep(tape, sum_by_weights(out, DOUBLES(1, 2, 3, 4, 5, 6, 7)));
    ALL_SAME(values_of(out), 101, 12, 23, 31, 4, 9, 7);
    ALL_SAME(adjoints_of(in), 29, 52, 79);
    ALL_SAME(adjoints_of(out), 1, 2, 3, 4, 5, 6, 7);
}

BODY(convolve)
{
    ad_store_add(o->out, ad_add(i[0], i[1]), ad_mul(ad_load(o->in, i[0]), ad_load(o->other, i[1])));
}

TEST(loop_indices, a_convolution_adds_where_indices_sum_alike)
{
    const ad_space space = AD_HOST;
    operands o = {BLANK(4), ACTIVE(1, 2, 3), ACTIVE(4, 5)};
    ad_tape *tape = begun_tape();
    OK(ad_parallel_for(AD_BOX({0, 3}, {0, 2}), convolve, &o, NULL));
    end_and_sweep(tape, sum_by_weights(o.out, DOUBLES(1, 10, 100, 1000)));
    ALL_SAME(values_of(o.out), 4, 13, 22, 15);
    ALL_SAME(adjoints_of(o.in), 54, 540, 5400);
    ALL_SAME(adjoints_of(o.other), 321, 3210);
}

/* An edge whose second end is -1 lies on the boundary, where the value is 0. */
BODY(flux_along_edges)
{
    const ad_real from = ad_load(o->other, i[0], 0), to = ad_load(o->other, i[0], 1);
    const ad_real inner = ad_ge(to, 0);
    const ad_real gap = ad_sub(ad_load(o->in, from), ad_select(inner, ad_load(o->in, to), 0));
    ad_store_add(o->out, from, ad_mul(gap, gap));
    ad_where_begin(inner);
    ad_store_add(o->out, to, ad_neg(gap));
    ad_where_end();
}

EXECUTOR_TEST(loop_indices, a_mesh_gathers_and_adds_through_a_view_of_indices)
{
    ad_view *edges = VIEW(((int64_t[]){0, 1, 0, 2, 2, 1, 2, -1}), AD_SHAPE(4, 2), .space = space,
                          .type = AD_INT64);
    ad_view *u = ACTIVE(1, 3, 7), *out = BLANK(3);
    ad_tape *tape = begun_tape();
    OK(FOR(4, flux_along_edges, out, u, edges));
    OK(write_view(edges, (int64_t[8]){0}));
    end_and_sweep(tape, sum_by_weights(out, DOUBLES(1, 10, 100)));
    ALL_SAME(values_of(out), 40, -2, 71);
    ALL_SAME(adjoints_of(u), -126, -776, 2302);
}

BODY(square_in_column_1)
{
    const ad_real x = ad_load(o->out, ad_load(o->in, i[0]), 1);
    ad_store(o->out, ad_load(o->in, i[0]), 1, ad_mul(x, x));
}

EXECUTOR_TEST(loop_indices, elements_named_by_data_may_be_updated_in_place_if_they_differ)
{
    ad_view *a = VIEW(DOUBLES(1, 2, 3, 4, 5, 6), AD_SHAPE(3, 2), .space = space, .adjoint = true);
    FAILS(FOR(2, square_in_column_1, a, INDICES(2, 2)), AD_ERROR_ARGUMENT, "assigned 2 times");
    ad_tape *tape = begun_tape();
    OK(FOR(2, square_in_column_1, a, INDICES(2, 0)));
    end_and_sweep(tape, ad_add(total(PART(a, AD_ALL, AD_AT(1))), ad_load(a, 0, 0)));
    ALL_SAME(values_of(a), 1, 4, 3, 4, 5, 36);
    ALL_SAME(adjoints_of(a), 1, 4, 0, 1, 0, 12);
}

BODY(rotate_and_rescale)
{
    const ad_real a = ad_load(o->out, i[0]), b = ad_load(o->other, i[0]);
    ad_store(o->out, i[0], ad_mul(a, b));
    ad_store(o->other, i[0], ad_add(a, ad_mul(o->s, ad_load(o->out, i[0]))));
}

EXECUTOR_TEST(loop_indices, an_item_has_several_outputs_and_sees_its_own_stores)
{
    ad_view *a = ACTIVE(2, 3), *b = ACTIVE(5, 7);
    ad_tape *tape = begun_tape();
    const ad_real s = ad_input(10);
    OK(FOR(2, rotate_and_rescale, a, .other = b, .s = s));
    const ad_real loss = ad_add(total(a), sum_by_weights(b, DOUBLES(2, 3)));
    OK(ad_tape_end(tape));
    SAME(slope(tape, loss, s), 83);
    ALL_SAME(values_of(b), 102, 213);
    ALL_SAME(adjoints_of(a), 107, 220);
    ALL_SAME(adjoints_of(b), 42, 93);
}

TEST(loop_indices, a_view_that_repeats_its_memory_collects_the_slopes_of_every_use)
{
    for (int stride = 0; stride < 2; stride++) {
        double data[] = {1, 2, 3, 4}, adjoint[] = {-1, -1, -1, -1};
        ad_view *in = WRAP(data, adjoint, AD_SHAPE(2, 3), .layout = AD_LAYOUT_STRIDED,
                           .strides = {stride, 1});
        ad_view *out = VIEW(NULL, AD_SHAPE(2, 3), .adjoint = true);
        FAILS(for_each(square, (operands){in, out}), AD_ERROR_ARGUMENT, "assign one element");
        ad_tape *tape = begun_tape();
        OK(ad_deep_copy(out, in));
        const ad_real copied = total(out);
        OK(for_each(square, (operands){out, in}));
        end_and_sweep(tape, ad_add(copied, sum_by_weights(out, DOUBLES(1, 1, 1, 10, 10, 10))));
        ALL_NEAR(adjoint, stride ? DOUBLES(3, 46, 68, 81) : DOUBLES(24, 46, 68, -1), 4, 0);
    }
}

/* The test of in[i + 1] is made on both sides of the first condition, and merged into one. */
BODY(test_the_next_on_two_paths)
{
    for (int side = 0; side < 2; side++) {
        ad_where_begin(ad_and(ad_lt(i[0], 2), ad_eq(ad_gt(ad_load(o->in, i[0]), 1), side)));
        ad_where_begin(ad_gt(ad_load(o->in, ad_add(i[0], 1)), ad_load(o->in, i[0])));
        ad_store(o->out, i[0], side + 1);
        ad_where_end();
        ad_where_end();
    }
}

BODY(test_the_next_after_a_gather)
{
    ad_where_begin(ad_lt(i[0], 2));
    ad_where_begin(ad_gt(ad_load(o->in, ad_load(o->other, i[0])), 1));
    ad_where_begin(ad_gt(ad_load(o->in, ad_add(i[0], 1)), 0));
    ad_store(o->out, i[0], 7);
    for (int open = 0; open < 3; open++)
        ad_where_end();
}

EXECUTOR_TEST(loop_indices, an_outer_condition_protects_the_loads_of_inner_ones)
{
    ad_view *in = ACTIVE(1, 2, 3), *out = BLANK(3);
    OK(FOR(3, test_the_next_on_two_paths, out, in));
    ALL_SAME(values_of(out), 1, 2, 0);
    OK(FOR(3, test_the_next_after_a_gather, out, in, INDICES(2, 0, 1)));
    ALL_SAME(values_of(out), 7, 2, 0);
}
