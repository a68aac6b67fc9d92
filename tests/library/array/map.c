/* Fill, map and resize. */
#include "twin.h"

EXECUTOR_SUITE(array_map)

static void check_fill(int layout, ad_view_spec spec)
{
    twin out = new_twin(NULL, layout, spec),
         source = new_twin(NULL, 0, (ad_view_spec){AD_SHAPE(1)});
    ad_tape *tape = begin_twins(TWINS(&out, &source));
    OK(ad_view_fill(out.view, ad_mul(3, ad_load(source.view, 0))));
    for (size_t i = 0; i < out.size; i++)
        out.at[i] = ad_mul(3, source.at[0]);
    check_twins(tape, TWINS(&out, &source));
}

static ad_real wave(const ad_real *x, void *factor)
{
    return ad_mul(ad_mul(*(ad_real *)factor, x[0]), ad_sin(x[1]));
}

static void check_map(int out_layout, int in_layout, ad_view_spec spec)
{
    twin out = new_twin(NULL, out_layout, spec), a = new_twin(NULL, in_layout, spec),
         b = new_twin(NULL, out_layout, spec),
         scale = new_twin(NULL, 0, (ad_view_spec){AD_SHAPE(1)});
    ad_tape *tape = begin_twins(TWINS(&out, &a, &b, &scale));
    ad_real factor = ad_load(scale.view, 0);
    OK(ad_view_map(out.view, AD_VIEWS(a.view, b.view), wave, &factor, NULL));
    for (size_t i = 0; i < out.size; i++)
        out.at[i] = wave((ad_real[]){a.at[i], b.at[i]}, scale.at);
    check_twins(tape, TWINS(&out, &a, &b, &scale));
}

EXECUTOR_TEST(array_map, a_fill_passes_its_slope_to_the_value_and_none_to_the_old_contents)
{
    check_fill(AD_LAYOUT_LEFT, (ad_view_spec){AD_SHAPE(33, 41), .space = space});
}

EXECUTOR_TEST(array_map, a_map_agrees_with_the_scalar_tape)
{
    check_map(AD_LAYOUT_LEFT, AD_LAYOUT_STRIDED,
              (ad_view_spec){AD_SHAPE(33, 41), .space = space, .type = AD_FLOAT32});
}

TEST(array_map, fill_and_map_take_any_shape_layout_and_type)
{
    ad_view_spec shapes[] = {{.rank = 0},         {AD_SHAPE(1, 1)},
                             {AD_SHAPE(0)},       {AD_SHAPE(3, 0, 2)},
                             {AD_SHAPE(4, 1, 5)}, {AD_SHAPE(2, 3, 2, 1, 2, 2, 3, 2)}};
    for (size_t s = 0; s < COUNT(shapes); s++)
        for (int pair = 0; pair < LAYOUTS * LAYOUTS; pair++) {
            shapes[s].type = pair % 2 ? AD_FLOAT32 : AD_FLOAT64;
            check_fill(pair % LAYOUTS, shapes[s]);
            check_map(pair % LAYOUTS, pair / LAYOUTS, shapes[s]);
        }
}

static ad_real product(const ad_real *x, void *count)
{
    return ad_product(x, *(size_t *)count);
}

EXECUTOR_TEST(array_map, a_map_may_write_over_its_sources)
{
    ad_view *x = VIEW(DOUBLES(1, 2, 3, 4), AD_SHAPE(4), .space = space, .adjoint = true);
    ad_view *head = PART(x, AD_SLICE(0, 3)), *tail = PART(x, AD_SLICE(1, 4));
    ad_tape *tape = begun_tape();
    OK(ad_view_map(tail, AD_VIEWS(tail, head), product, &(size_t){2}, NULL));
    const ad_real loss = weighted(x, DOUBLES(1, 10, 100, 1000));
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, loss, NULL, 0, NULL));
    ALL_SAME(values_of(x), 1, 2, 6, 12);
    ALL_SAME(adjoints_of(x), 21, 310, 4200, 3000);
}

TEST(array_map, sixteen_sources_may_be_one_view)
{
    ad_view *x = VIEW(DOUBLES(1, 2), AD_SHAPE(2), .adjoint = true), *sources[16];
    for (size_t k = 0; k < COUNT(sources); k++)
        sources[k] = x;
    ad_tape *tape = begun_tape();
    OK(ad_view_map(x, sources, COUNT(sources), product, &(size_t){COUNT(sources)}, NULL));
    const ad_real loss = weighted(x, DOUBLES(1, 1));
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, loss, NULL, 0, NULL));
    ALL_SAME(values_of(x), 1, 65536);
    ALL_SAME(adjoints_of(x), 16, 16 * 32768);
}

TEST(array_map, a_repeated_source_collects_the_slopes_of_all_its_uses)
{
    double row[] = {2, 3}, slopes[2];
    ad_view *rows =
        WRAP(row, slopes, AD_SHAPE(3, 2), .layout = AD_LAYOUT_STRIDED, .strides = {0, 1});
    ad_view *counts = VIEW(((int32_t[]){1, 2, 3, 4, 5, 6}), AD_SHAPE(3, 2), .type = AD_INT32);
    ad_view *out = VIEW(NULL, AD_SHAPE(3, 2), .adjoint = true);
    ad_tape *tape = begun_tape();
    OK(ad_view_map(out, AD_VIEWS(rows, counts), product, &(size_t){2}, NULL));
    const ad_real loss = weighted(out, filled(6, 1));
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, loss, NULL, 0, NULL));
    ALL_SAME(values_of(out), 2, 6, 6, 12, 10, 18);
    ALL_SAME(slopes, 9, 12);
}

TEST(array_map, with_no_recording_a_fill_just_computes_and_leaves_gaps_alone)
{
    ad_view *x = VIEW(((int32_t[]){1, 2, 3, 4, 5}), AD_SHAPE(5), .type = AD_INT32);
    OK(ad_view_fill(PART(x, AD_SLICE_EVERY(0, 5, 2)), -7));
    cr_expect_arr_eq(values_of(x), ((int32_t[]){-7, 2, -7, 4, -7}), 5 * sizeof(int32_t));
}

static ad_view *resized(ad_view *view, const int64_t *extents, size_t rank)
{
    ad_view *made = NULL;
    OK(ad_view_resize(view, extents, rank, &made));
    return keep_view(made);
}

EXECUTOR_TEST(array_map, a_resize_keeps_the_common_corner_and_its_slopes)
{
    for (int layout = 0; layout < (space == AD_HOST ? LAYOUTS : 1); layout++) {
        ad_view *x = laid_out(DOUBLES(1, 2, 3, 4, 5, 6), layout,
                              (ad_view_spec){AD_SHAPE(2, 3), .space = space, .adjoint = true});
        ad_tape *tape = begun_tape();
        ad_view *y = resized(x, AD_EXTENTS(3, 2));
        const ad_real loss = weighted(y, DOUBLES(10, 20, 30, 40, 50, 60));
        OK(ad_tape_end(tape));
        OK(ad_grad(tape, loss, NULL, 0, NULL));
        ALL_SAME(values_of(y), 1, 2, 4, 5, 0, 0);
        ALL_SAME(adjoints_of(x), 10, 20, 0, 30, 40, 0);
        cr_expect_eq(ad_view_describe(y)->space, space);
        cr_expect_eq(ad_view_describe(y)->layout,
                     layout == AD_LAYOUT_LEFT ? AD_LAYOUT_LEFT : AD_LAYOUT_RIGHT);
    }
}

TEST(array_map, a_resize_goes_to_and_from_nothing)
{
    ad_view *none = resized(VIEW(DOUBLES(1, 2), AD_SHAPE(1, 2)), AD_EXTENTS(0, 5));
    cr_expect_eq(ad_view_describe(none)->extents[1], 5);
    ALL_SAME(values_of(resized(none, AD_EXTENTS(1, 3))), 0, 0, 0);
    ALL_SAME(values_of(resized(VIEW(DOUBLES(7), .rank = 0), NULL, 0)), 7);
}
