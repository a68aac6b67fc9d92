/* Where the tangents of a view lie, and what keeps them. */
#include "support/check.h"

EXECUTOR_SUITE(view_planes)

static ad_view *flat_of(ad_view *view)
{
    ad_view *flat;
    OK(ad_view_flat(view, &flat));
    return keep_view(flat);
}

/* Element (i, j) has the value 9i + 3j, and the next two numbers as its tangents. */
static ad_view *counted(ad_space space, int layout, int tangent_layout)
{
    ad_view *view = VIEW(NULL, AD_SHAPE(2, 3), .space = space, .layout = layout, .tangents = 2,
                         .tangent_layout = tangent_layout, .adjoint = true);
    OK(write_view(flat_of(view), counting(18)));
    return view;
}

TEST(view_planes, wrapped_memory_is_read_in_the_chosen_order)
{
    double *memory = counting(6);
    ad_view *planes = WRAP(memory, NULL, AD_SHAPE(2), .tangents = 2);
    ad_view *together =
        WRAP(memory, NULL, AD_SHAPE(2), .tangents = 2, .tangent_layout = AD_TANGENTS_TOGETHER);
    ad_view *strided = WRAP(memory, NULL, AD_SHAPE(2), .layout = AD_LAYOUT_STRIDED, .strides = {4},
                            .tangents = 1, .tangent_stride = 1);
    ALL_SAME(values_of(flat_of(planes)), 0, 2, 4, 1, 3, 5);
    ALL_SAME(values_of(flat_of(together)), 0, 1, 2, 3, 4, 5);
    ALL_SAME(values_of(flat_of(strided)), 0, 1, 4, 5);
    ALL_SAME(values_of(together), 0, 3);
    cr_assert_eq(ad_view_describe(planes)->rank, 1);
    cr_assert_eq(ad_view_describe(strided)->tangent_layout, AD_TANGENTS_TOGETHER);
    cr_assert_eq(ad_view_describe(flat_of(planes))->layout, AD_LAYOUT_LEFT);
}

EXECUTOR_TEST(view_planes, subviews_mirrors_copies_and_resizes_keep_derivatives)
{
    for (int order = 0; order < 4; order++) {
        ad_view *view = counted(space, order % 2, order / 2), *made;
        ad_view *part = PART(view, AD_AT(1), AD_SLICE_EVERY(0, 3, 2));
        ALL_SAME(values_of(flat_of(part)), 9, 10, 11, 15, 16, 17);
        OK(ad_view_plane(part, 2, &made));
        ALL_SAME(values_of(keep_view(made)), 11, 17);

        OK(ad_view_mirror(part, AD_HOST, &made));
        OK(ad_deep_copy(keep_view(made), part));
        ALL_SAME(values_of(flat_of(made)), 9, 10, 11, 15, 16, 17);
        cr_assert_eq(ad_view_describe(made)->tangent_stride, order / 2 ? 1 : 2);

        OK(ad_view_resize(view, AD_EXTENTS(3, 1), &made));
        ALL_SAME(values_of(flat_of(keep_view(made))), 0, 1, 2, 9, 10, 11, 0, 0, 0);

        ad_view *other = VIEW(NULL, AD_SHAPE(2, 3), .space = space, .tangents = 2,
                              .tangent_layout = !(order / 2), .type = AD_FLOAT32);
        OK(ad_deep_copy(other, view));
        cr_assert_eq(((float *)values_of(flat_of(other)))[14], 14);
        cr_assert_eq(ad_view_describe(adjoint_view(view))->tangents, 2);
    }
}

EXECUTOR_TEST(view_planes, plain_values_come_with_zero_derivatives)
{
    for (int together = 0; together < 2; together++) {
        ad_view *view = counted(space, AD_LAYOUT_RIGHT, together);
        OK(write_view(PART(view, AD_ALL, AD_AT(1)), DOUBLES(-1, -2)));
        OK(ad_view_fill(PART(view, AD_AT(0), AD_AT(0)), 7));
        ALL_SAME(values_of(flat_of(view)), 7, 0, 0, -1, 0, 0, 6, 7, 8, 9, 10, 11, -2, 0, 0, 15, 16,
                 17);
    }
}

EXECUTOR_TEST(view_planes, a_copy_between_overlapping_parts_moves_whole_elements)
{
    for (int together = 0; together < 2; together++) {
        ad_view *row = PART(counted(space, AD_LAYOUT_RIGHT, together), AD_AT(0), AD_ALL);
        OK(ad_deep_copy(PART(row, AD_SLICE(1, 3)), PART(row, AD_SLICE(0, 2))));
        ALL_SAME(values_of(flat_of(row)), 0, 1, 2, 0, 1, 2, 3, 4, 5);
    }
}

TEST(view_planes, bad_descriptions_and_lost_derivatives_are_refused)
{
    ad_view *made, *view = counted(AD_HOST, AD_LAYOUT_RIGHT, 0);
#define NEW(...) ad_view_new(&(ad_view_spec){__VA_ARGS__}, &made)
    FAILS(NEW(AD_SHAPE(2), .tangents = -1), AD_ERROR_ARGUMENT, "-1 tangents");
    FAILS(NEW(AD_SHAPE(2), .tangents = AD_MAX_TANGENTS + 1), AD_ERROR_LIMIT, "256");
    FAILS(NEW(AD_SHAPE(2), .tangents = 1, .type = AD_INT32), AD_ERROR_ARGUMENT, "integers");
    FAILS(NEW(AD_SHAPE(1, 1, 1, 1, 1, 1, 1, 1), .tangents = 1), AD_ERROR_LIMIT, "rank 8");
    FAILS(NEW(AD_SHAPE(INT64_C(1) << 56), .tangents = 1), AD_ERROR_LIMIT, "too large");
    FAILS(NEW(AD_SHAPE(2), .layout = AD_LAYOUT_STRIDED, .strides = {1}, .tangents = 1,
              .tangent_stride = 1),
          AD_ERROR_ARGUMENT, "overlap");
    FAILS(ad_view_plane(view, 3, &made), AD_ERROR_ARGUMENT, "no plane 3");
    FAILS(ad_view_flat(NULL, &made), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_view_passive(view, &made), AD_ERROR_ARGUMENT, "ad_view_plane");
    FAILS(ad_deep_copy(VIEW(NULL, AD_SHAPE(2, 3)), view), AD_ERROR_SHAPE, "with 2 tangents");
    FAILS(ad_deep_copy(VIEW(NULL, AD_SHAPE(2, 3), .tangents = 1), view), AD_ERROR_SHAPE,
          "as many tangents");
}
