/* Deep copies. Copies are checked in raw memory, so a wrong walk cannot undo itself. */
#include "support/check.h"

#include <string.h>

EXECUTOR_SUITE(view_copy)

/* The doubles of the view's span, gaps included. */
static const double *raw_memory(ad_view *view)
{
    const ad_view_spec *spec = ad_view_describe(view);
    int64_t span = 1;
    for (int d = 0; d < spec->rank; d++)
        span += (spec->extents[d] - 1) * spec->strides[d];
    return values_of(WRAP(ad_view_data(view), NULL, AD_SHAPE(span), .space = spec->space));
}

/* Element i, counted with the last index fastest, must hold i. */
static void check_counting(ad_view *view, int64_t count)
{
    const ad_view_spec *spec = ad_view_describe(view);
    const double *memory = raw_memory(view);
    double *found = filled((size_t)count, NAN);
    for (int64_t i = 0; i < count; i++) {
        int64_t rest = i, offset = 0;
        for (int d = spec->rank; d-- > 0; rest /= spec->extents[d])
            offset += rest % spec->extents[d] * spec->strides[d];
        found[i] = memory[offset];
    }
    ALL_NEAR(found, counting((size_t)count), (size_t)count, 0);
}

static void check_copies(ad_view_spec shape, int64_t count, ad_space to, ad_space from)
{
    for (int pair = 0; pair < LAYOUTS * LAYOUTS; pair++) {
        shape.space = from;
        ad_view *source = laid_out(counting((size_t)count), pair % LAYOUTS, shape);
        shape.space = to;
        ad_view *destination = laid_out(NULL, pair / LAYOUTS, shape);
        OK(ad_deep_copy(destination, source));
        check_counting(destination, count);
        release_fixtures();
    }
}

EXECUTOR_TEST(view_copy, copies_go_between_all_layouts_and_spaces)
{
    for (int way = 0; way < (space == AD_HOST ? 1 : 3); way++) {
        const ad_space to = way == 1 ? AD_HOST : space, from = way == 2 ? AD_HOST : space;
        check_copies((ad_view_spec){AD_SHAPE(7)}, 7, to, from);
        check_copies((ad_view_spec){AD_SHAPE(521, 131)}, INT64_C(521) * 131, to, from);
        check_copies((ad_view_spec){AD_SHAPE(2, 1, 3, 2, 1, 2, 3, 2)}, 144, to, from);
    }
}

EXECUTOR_TEST(view_copy, a_copy_leaves_gaps_and_adjoints_alone)
{
    ad_view *whole = VIEW(filled(5, -1), AD_SHAPE(5), .space = space, .adjoint = true);
    ad_view *source = VIEW(DOUBLES(1, 2, 3), AD_SHAPE(3), .adjoint = true);
    OK(write_view(adjoint_view(source), filled(3, 9)));
    OK(ad_deep_copy(PART(whole, AD_SLICE_EVERY(0, 5, 2)), source));
    ALL_SAME(values_of(whole), 1, -1, 2, -1, 3);
    ALL_SAME(adjoints_of(whole), 0, 0, 0, 0, 0);
}

EXECUTOR_TEST(view_copy, overlapping_copies_read_the_values_from_before)
{
    ad_view *line = VIEW(DOUBLES(1, 2, 3, 4), AD_SHAPE(4), .space = space);
    OK(ad_deep_copy(PART(line, AD_SLICE(1, 4)), PART(line, AD_SLICE(0, 3))));
    ALL_SAME(values_of(line), 1, 1, 2, 3);
    OK(ad_deep_copy(PART(line, AD_SLICE(0, 3)), PART(line, AD_SLICE(1, 4))));
    OK(ad_deep_copy(line, line));
    ALL_SAME(values_of(line), 1, 2, 3, 3);

    ad_view *square = VIEW(counting(9), AD_SHAPE(3, 3), .space = space);
    OK(ad_deep_copy(square, WRAP(ad_view_data(square), NULL, AD_SHAPE(3, 3), .space = space,
                                 .layout = AD_LAYOUT_LEFT)));
    ALL_SAME(values_of(square), 0, 3, 6, 1, 4, 7, 2, 5, 8);

    const int64_t n = 200000;
    ad_view *wide = VIEW(counting((size_t)(2 * n)), AD_SHAPE(2 * n), .space = space);
    OK(ad_deep_copy(PART(wide, AD_SLICE_EVERY(0, 2 * n, 2)), PART(wide, AD_SLICE(0, n))));
    check_counting(PART(wide, AD_SLICE_EVERY(0, 2 * n, 2)), n);
}

EXECUTOR_TEST(view_copy, every_type_converts_to_a_floating_one)
{
    const int64_t odd = (INT64_C(1) << 53) + 1;
    const struct {
        ad_type type;
        const void *values;
        double want[2];
        float rounded[2];
    } sources[] = {
        {AD_FLOAT64, DOUBLES(0.1, -INFINITY), {0.1, -INFINITY}, {0.1F, -INFINITY}},
        {AD_FLOAT32, (float[]){0.1F, NAN}, {0.1F, NAN}, {0.1F, NAN}},
        {AD_INT32, (int32_t[]){INT32_MIN, 16777217}, {-0x1p31, 16777217}, {-0x1p31F, 0x1p24F}},
        {AD_INT64, (int64_t[]){-odd, 3}, {-0x1p53, 3}, {-0x1p53F, 3}},
    };
    for (size_t i = 0; i < COUNT(sources); i++) {
        ad_view *source =
            VIEW(sources[i].values, AD_SHAPE(2), .type = sources[i].type, .space = space);
        ad_view *wide = VIEW(NULL, AD_SHAPE(2), .space = space);
        ad_view *narrow = VIEW(NULL, AD_SHAPE(2), .type = AD_FLOAT32);
        OK(ad_deep_copy(wide, source));
        OK(ad_deep_copy(narrow, source));
        ALL_NEAR(values_of(wide), sources[i].want, 2, 0);
        cr_expect_arr_eq(values_of(narrow), sources[i].rounded, sizeof sources[i].rounded);
    }
}

EXECUTOR_TEST(view_copy, a_copy_within_a_type_keeps_every_bit)
{
    /* As doubles, the last is a signalling NaN; as integers, the first is no double. */
    const int64_t bits[] = {INT64_MAX - 1, INT64_MIN, 1, INT64_C(0x7ff0000000000001)};
    const ad_type types[] = {AD_INT64, AD_FLOAT64};
    for (size_t i = 0; i < COUNT(types); i++) {
        ad_view_spec spec = {AD_SHAPE(2, 2), .type = types[i], .space = space};
        ad_view *copy = laid_out(NULL, AD_LAYOUT_STRIDED, spec);
        OK(ad_deep_copy(copy, laid_out(bits, AD_LAYOUT_LEFT, spec)));
        cr_expect_eq(memcmp(values_of(copy), bits, sizeof bits), 0);
    }
}

TEST(view_copy, unequal_shapes_and_lossy_types_are_refused_and_nothing_is_written)
{
    ad_view *target = VIEW(DOUBLES(1, 2, 3, 4, 5, 6), AD_SHAPE(2, 3));
    FAILS(ad_deep_copy(target, VIEW(NULL, AD_SHAPE(2, 47))), AD_ERROR_SHAPE, "47");
    CONTAINS(ad_last_error(), "3");
    FAILS(ad_deep_copy(target, VIEW(NULL, AD_SHAPE(3, 2))), AD_ERROR_SHAPE, "");
    FAILS(ad_deep_copy(target, VIEW(NULL, AD_SHAPE(6))), AD_ERROR_SHAPE, "");
    ad_view *integers = VIEW(NULL, AD_SHAPE(2, 3), .type = AD_INT32);
    FAILS(ad_deep_copy(integers, target), AD_ERROR_SHAPE, "");
    FAILS(ad_deep_copy(integers, VIEW(NULL, AD_SHAPE(2, 3), .type = AD_INT64)), AD_ERROR_SHAPE, "");
    ALL_SAME(values_of(target), 1, 2, 3, 4, 5, 6);
}

TEST(view_copy, a_stride_of_0_repeats_a_source_but_is_refused_in_a_destination)
{
    ad_view *repeated =
        WRAP(DOUBLES(1, 2), NULL, AD_SHAPE(3, 2), .layout = AD_LAYOUT_STRIDED, .strides = {0, 1});
    ALL_SAME(values_of(repeated), 1, 2, 1, 2, 1, 2);
    FAILS(ad_deep_copy(repeated, VIEW(counting(6), AD_SHAPE(3, 2))), AD_ERROR_ARGUMENT, "");
}

TEST(view_copy, an_array_of_another_size_or_type_is_refused_and_nothing_is_written)
{
    const float start[] = {1, 2, 3};
    ad_view *floats = VIEW(start, AD_SHAPE(3), .type = AD_FLOAT32, .adjoint = true);
    double wide[] = {7, 8, 9};
    FAILS(ad_view_write(floats, wide, sizeof wide), AD_ERROR_SHAPE, "24 bytes");
    FAILS(ad_view_write(floats, wide, sizeof start + 1), AD_ERROR_SHAPE, "3 elements of 4 bytes");
    FAILS(ad_view_read(floats, wide, sizeof wide), AD_ERROR_SHAPE, "24 bytes");
    FAILS(ad_view_read_adjoint(floats, wide, sizeof *wide), AD_ERROR_SHAPE, "8 bytes");
    ALL_SAME(wide, 7, 8, 9);
    cr_expect_arr_eq(values_of(floats), start, sizeof start);
}
