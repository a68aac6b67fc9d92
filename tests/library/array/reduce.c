/* Sum, dot, norm and logsumexp, over all elements and along an axis. */
#include "twin.h"

#include <float.h>

EXECUTOR_SUITE(array_reduce)

typedef enum reduction {
    SUM,
    DOT,
    NORM,
    LOGSUMEXP,
    REDUCTIONS
} reduction;

static ad_real of_scalars(reduction kind, const ad_real *x, const ad_real *y, size_t n)
{
    return kind == DOT ? ad_dot(x, y, n)
                       : (kind == SUM    ? ad_sum
                          : kind == NORM ? ad_norm
                                         : ad_logsumexp)(x, n);
}

static ad_real of_view(reduction kind, ad_view *x, ad_view *y)
{
    ad_real result;
    OK(kind == DOT    ? ad_view_dot(x, y, &result)
       : kind == SUM  ? ad_view_sum(x, &result)
       : kind == NORM ? ad_view_norm(x, &result)
                      : ad_view_logsumexp(x, &result));
    return result;
}

static void along(reduction kind, ad_view *out, ad_view *x, ad_view *y, int axis)
{
    OK(kind == DOT    ? ad_view_dot_along(out, x, y, axis)
       : kind == SUM  ? ad_view_sum_along(out, x, axis)
       : kind == NORM ? ad_view_norm_along(out, x, axis)
                      : ad_view_logsumexp_along(out, x, axis));
}

static void check_total(reduction kind, const double *values, int layout, ad_view_spec spec)
{
    twin x = new_twin(values, layout, spec), y = new_twin(NULL, AD_LAYOUT_RIGHT, spec);
    ad_tape *tape = begin_twins(TWINS(&x, &y));
    check_scalar(tape, ad_mul(0.75, of_view(kind, x.view, y.view)),
                 ad_mul(0.75, of_scalars(kind, x.at, y.at, x.size)), TWINS(&x, &y));
}

static void check_along(reduction kind, const double *values, int layout, ad_view_spec spec,
                        int axis)
{
    twin x = new_twin(values, layout, spec), y = new_twin(NULL, AD_LAYOUT_RIGHT, spec);
    spec.rank--;
    for (int d = axis; d < spec.rank; d++)
        spec.extents[d] = spec.extents[d + 1];
    twin out = new_twin(NULL, layout, spec);
    ad_tape *tape = begin_twins(TWINS(&x, &y, &out));
    along(kind, out.view, x.view, y.view, axis);
    const lines all = lines_of(x.view, axis);
    ad_real *first = zeroed(2 * all.length, sizeof *first), *second = first + all.length;
    for (size_t line = 0; line < all.count; line++) {
        for (size_t i = 0; i < all.length; i++) {
            first[i] = x.at[line_element(all, line, i)];
            second[i] = y.at[line_element(all, line, i)];
        }
        out.at[line] = of_scalars(kind, first, second, all.length);
    }
    check_twins(tape, TWINS(&out, &x, &y));
}

EXECUTOR_TEST(array_reduce, totals_agree_with_the_scalar_tape)
{
    for (reduction kind = 0; kind < REDUCTIONS; kind++)
        check_total(kind, NULL, AD_LAYOUT_RIGHT, (ad_view_spec){AD_SHAPE(37, 71), .space = space});
}

EXECUTOR_TEST(array_reduce, reductions_along_an_axis_agree_with_the_scalar_tape)
{
    const ad_view_spec spec = {AD_SHAPE(75, 131), .space = space};
    check_along(DOT, NULL, AD_LAYOUT_RIGHT, spec, 0);
    check_along(LOGSUMEXP, NULL, AD_LAYOUT_RIGHT, spec, 1);
}

TEST(array_reduce, reductions_take_any_shape_axis_layout_and_type)
{
    ad_view_spec shapes[] = {{.rank = 0},
                             {AD_SHAPE(1)},
                             {AD_SHAPE(0)},
                             {AD_SHAPE(513)},
                             {AD_SHAPE(3, 0, 2)},
                             {AD_SHAPE(9, 1, 65, 8)},
                             {AD_SHAPE(2, 3, 2, 1, 2, 2, 3, 2)}};
    for (size_t s = 0; s < COUNT(shapes); s++)
        for (reduction kind = 0; kind < REDUCTIONS; kind++)
            for (int layout = 0; layout < LAYOUTS; layout++) {
                shapes[s].type = (s + (size_t)layout) % 2 ? AD_FLOAT32 : AD_FLOAT64;
                check_total(kind, NULL, layout, shapes[s]);
                for (int axis = 0; axis < shapes[s].rank; axis++)
                    check_along(kind, NULL, layout, shapes[s], axis);
                release_fixtures();
            }
}

static const double hard_rows[][3] = {
    {0, 0, 0},
    {3e300, -4e300, 1},
    {3e-300, -4e-300, 0},
    {5e-324, 0, 0},
    {DBL_MAX / 4, DBL_MAX / 4, 0},
    {1000, 1000, 999},
    {0, -50, -60},
    {-INFINITY, -INFINITY, -INFINITY},
    {-INFINITY, 2, -INFINITY},
    {INFINITY, 2, INFINITY},
    {1, NAN, 2},
    {NAN, NAN, NAN},
};

TEST(array_reduce, norm_and_logsumexp_keep_the_scalar_conventions_at_hard_points)
{
    for (reduction kind = NORM; kind <= LOGSUMEXP; kind++)
        for (size_t row = 0; row < COUNT(hard_rows); row++) {
            check_total(kind, hard_rows[row], AD_LAYOUT_RIGHT, (ad_view_spec){AD_SHAPE(3)});
            check_along(kind, hard_rows[row], AD_LAYOUT_RIGHT, (ad_view_spec){AD_SHAPE(3)}, 0);
        }
}

EXECUTOR_TEST(array_reduce, each_row_has_its_own_scale)
{
    for (reduction kind = NORM; kind <= LOGSUMEXP; kind++)
        check_along(kind, &hard_rows[0][0], AD_LAYOUT_RIGHT,
                    (ad_view_spec){AD_SHAPE(COUNT(hard_rows), 3), .space = space}, 1);
}

TEST(array_reduce, a_row_with_no_seed_gives_0_even_if_it_holds_nan)
{
    for (reduction kind = 0; kind < REDUCTIONS; kind++) {
        ad_view *x = VIEW(DOUBLES(NAN, INFINITY, 0, 0), AD_SHAPE(2, 2), .adjoint = true);
        ad_view *out = VIEW(NULL, AD_SHAPE(2), .adjoint = true);
        ad_tape *tape = begun_tape();
        along(kind, out, x, x, 1);
        const ad_real loss = ad_load(out, 1);
        OK(ad_tape_end(tape));
        OK(ad_grad(tape, loss, NULL, 0, NULL));
        const double share = (double[]){[SUM] = 1, [LOGSUMEXP] = 0.5}[kind];
        ALL_SAME(adjoints_of(x), 0, 0, share, share);
    }
}

TEST(array_reduce, the_destination_may_be_part_of_the_source)
{
    for (reduction kind = 0; kind < REDUCTIONS; kind++) {
        twin x = new_twin(NULL, AD_LAYOUT_RIGHT, (ad_view_spec){AD_SHAPE(2, 3)});
        ad_tape *tape = begin_twins(TWINS(&x));
        along(kind, PART(x.view, AD_ALL, AD_AT(1)), x.view, x.view, 1);
        for (size_t first = 0; first < 6; first += 3)
            x.at[first + 1] = of_scalars(kind, x.at + first, x.at + first, 3);
        check_twins(tape, TWINS(&x));
    }
}

TEST(array_reduce, the_sweep_uses_the_values_that_were_reduced)
{
    for (reduction kind = 0; kind < REDUCTIONS; kind++) {
        twin x = new_twin(NULL, AD_LAYOUT_STRIDED, (ad_view_spec){AD_SHAPE(2, 3)});
        ad_tape *tape = begin_twins(TWINS(&x));
        const ad_real result = of_view(kind, x.view, x.view);
        OK(ad_view_fill(x.view, 9));
        const ad_real want = of_scalars(kind, x.at, x.at, x.size);
        OK(ad_consts(x.at, filled(x.size, 9), x.size));
        check_scalar(tape, result, want, TWINS(&x));
    }
}

/* In single precision, 2^24 absorbs every 1 that is added to it. */
TEST(array_reduce, sums_of_float32_are_kept_in_double)
{
    enum {
        N = 4001
    };
    ad_view *x = VIEW(NULL, AD_SHAPE(N, 2), .type = AD_FLOAT32);
    ad_view *columns = VIEW(NULL, AD_SHAPE(2), .type = AD_FLOAT32);
    OK(ad_view_fill(x, 1));
    OK(ad_view_fill(PART(x, AD_AT(0), AD_ALL), 0x1p24));
    SAME(ad_value(of_view(SUM, x, x)), 2 * (0x1p24 + N - 1));
    along(SUM, columns, x, x, 0);
    SAME(((float *)values_of(columns))[1], 0x1p24 + N - 1);
    OK(ad_view_prefix_sum(x, x, 0, NULL));
    SAME(((float *)values_of(x))[2 * N - 1], 0x1p24 + N - 1);
}

TEST(array_reduce, a_reduction_of_passive_values_is_a_constant)
{
    ad_view *x = VIEW(((int32_t[]){3, 4}), AD_SHAPE(2), .type = AD_INT32);
    const double want[] = {7, 25, 5, 4 + log1p(exp(-1))};
    ad_tape *tape = begun_tape();
    for (reduction kind = 0; kind < REDUCTIONS; kind++)
        NEAR(ad_value(of_view(kind, x, x)), want[kind], 1e-15);
    OK(ad_tape_end(tape));
    cr_expect_eq(tape_stats(tape, NULL).nodes, 0);
}

static ad_stats stats_of_every_operation(int64_t n)
{
    ad_view *x = VIEW(uniform(2 * (size_t)n, 0, 1), AD_SHAPE(2, n), .adjoint = true);
    ad_view *y = VIEW(NULL, AD_SHAPE(2, n), .adjoint = true);
    ad_view *out = VIEW(NULL, AD_SHAPE(2), .adjoint = true);
    ad_view *indices = VIEW(NULL, AD_SHAPE(n), .type = AD_INT32);
    ad_tape *tape = begun_tape();
    OK(ad_view_prefix_sum(y, x, 1, NULL));
    OK(ad_view_gather(x, y, indices, 1, NULL));
    OK(ad_view_scatter_add(y, x, indices, 1, NULL));
    for (reduction kind = 0; kind < REDUCTIONS; kind++) {
        along(kind, out, x, y, 1);
        OK(ad_view_fill(y, of_view(kind, x, y)));
    }
    OK(ad_tape_end(tape));
    return tape_stats(tape, NULL);
}

TEST(array_reduce, the_tape_does_not_grow_with_the_views)
{
    const ad_stats small = stats_of_every_operation(3), large = stats_of_every_operation(100000);
    cr_expect_gt(small.nodes, 0);
    cr_expect_eq(large.nodes, small.nodes);
    cr_expect_eq(large.bytes, small.bytes);
}
