/* Making views, describing them, and refusing bad descriptions. */
#include "support/check.h"

#include <stdlib.h>
#include <string.h>

EXECUTOR_SUITE(view_view)

static void check_strides(const ad_view *view, const int64_t *strides, size_t rank)
{
    const ad_view_spec *spec = ad_view_describe(view);
    cr_assert_eq(spec->rank, (int)rank);
    for (size_t d = 0; d < rank; d++)
        cr_expect_eq(spec->strides[d], strides[d], "stride %zu is %lld", d,
                     (long long)spec->strides[d]);
}
#define STRIDES(view, ...) check_strides(view, AD_LIST_(int64_t, __VA_ARGS__))

EXECUTOR_TEST(view_view, a_new_view_is_zeroed_and_so_is_its_adjoint_of_the_same_layout)
{
    /* The second round is likely to get the memory that the first left dirty. */
    for (int round = 0; round < 2; round++) {
        ad_view *right = VIEW(NULL, AD_SHAPE(2, 3, 4), .space = space, .adjoint = true);
        ad_view *left = VIEW(NULL, AD_SHAPE(2, 3, 4), .space = space, .adjoint = true,
                             .layout = AD_LAYOUT_LEFT);
        STRIDES(right, 12, 4, 1);
        STRIDES(left, 1, 2, 6);
        STRIDES(adjoint_view(left), 1, 2, 6);
        cr_expect_eq(ad_view_describe(adjoint_view(left))->space, space);
        cr_expect_eq(ad_view_describe(adjoint_view(left))->extents[2], 4);
        ad_view *const all[] = {right, left, adjoint_view(right), adjoint_view(left)};
        for (size_t i = 0; i < COUNT(all); i++) {
            ALL_NEAR(values_of(all[i]), filled(24, 0), 24, 0);
            OK(write_view(all[i], filled(24, 9)));
        }
        release_fixtures();
    }
}

EXECUTOR_TEST(view_view, rank_0_holds_one_element_and_an_empty_view_none)
{
    ALL_SAME(values_of(VIEW(DOUBLES(7), .rank = 0, .space = space)), 7);
    ad_view *empty = VIEW(NULL, AD_SHAPE(3, 0), .space = space, .adjoint = true);
    double untouched = 5;
    OK(write_view(empty, &untouched));
    OK(read_view(empty, &untouched));
    OK(read_view_adjoint(empty, &untouched));
    SAME(untouched, 5);
}

EXECUTOR_TEST(view_view, passive_and_adjoint_views_share_memory_and_keep_it_alive)
{
    ad_view *view = NULL, *passive = NULL;
    OK(ad_view_new(&(ad_view_spec){AD_SHAPE(3), .space = space, .adjoint = true}, &view));
    OK(ad_view_passive(view, &passive));
    ad_view *adjoint = adjoint_view(view);
    keep_view(passive);
    OK(write_view(view, DOUBLES(1, 2, 3)));
    OK(write_view(adjoint, DOUBLES(4, 5, 6)));
    ALL_SAME(adjoints_of(view), 4, 5, 6);
    cr_expect_eq(ad_view_data(passive), ad_view_data(view));
    ad_view_free(view);
    cr_expect_not(ad_view_describe(passive)->adjoint);
    ALL_SAME(values_of(passive), 1, 2, 3);
    ALL_SAME(values_of(adjoint), 4, 5, 6);
}

EXECUTOR_TEST(view_view, a_wrap_uses_the_callers_memory_with_the_callers_strides)
{
    ad_view *data = VIEW(counting(8), AD_SHAPE(8), .space = space);
    ad_view *adjoint = VIEW(NULL, AD_SHAPE(8), .space = space);
    ad_view *view = WRAP(ad_view_data(data), ad_view_data(adjoint), AD_SHAPE(2, 2), .space = space,
                         .layout = AD_LAYOUT_STRIDED, .strides = {2, 5}, .adjoint = true);
    cr_expect_eq(ad_view_data(view), ad_view_data(data));
    ALL_SAME(values_of(view), 0, 5, 2, 7);
    OK(write_view(view, DOUBLES(-1, -2, -3, -4)));
    OK(write_view(adjoint_view(view), DOUBLES(1, 2, 3, 4)));
    ALL_SAME(values_of(data), -1, 1, -3, 3, 4, -2, 6, -4);
    ALL_SAME(values_of(adjoint), 1, 0, 3, 0, 0, 2, 0, 4);
}

TEST(view_view, a_wrap_may_leave_the_adjoint_to_the_library)
{
    double data[] = {1, 2, 3};
    ad_view *view = WRAP(data, NULL, AD_SHAPE(3), .adjoint = true);
    ALL_SAME(adjoints_of(view), 0, 0, 0);
    OK(write_view(adjoint_view(view), DOUBLES(4, 5, 6)));
    ALL_SAME(data, 1, 2, 3);
}

EXECUTOR_TEST(view_view, a_mirror_keeps_the_order_of_dimensions_and_closes_the_gaps)
{
    ad_view *view = VIEW(filled(24, 1), AD_SHAPE(2, 3, 4), .layout = AD_LAYOUT_STRIDED,
                         .strides = {10, 50, 2}, .adjoint = true);
    ad_view *mirror = NULL;
    OK(ad_view_mirror(view, space, &mirror));
    keep_view(mirror);
    STRIDES(mirror, 4, 8, 1);
    cr_expect_eq(ad_view_describe(mirror)->space, space);
    ALL_NEAR(values_of(mirror), filled(24, 0), 24, 0);
    ALL_NEAR(adjoints_of(mirror), filled(24, 0), 24, 0);

    view = VIEW(NULL, AD_SHAPE(2, 3), .layout = AD_LAYOUT_LEFT, .type = AD_INT32, .space = space);
    OK(ad_view_mirror(view, AD_HOST, &mirror));
    const ad_view_spec *spec = ad_view_describe(keep_view(mirror));
    STRIDES(mirror, 1, 2);
    cr_expect(spec->space == AD_HOST && spec->type == AD_INT32 && !spec->adjoint);
}

TEST(view_view, bad_descriptions_are_refused_and_give_null)
{
    const int64_t huge = INT64_C(1) << 40;
    const ad_view_spec specs[] = {
        {.rank = -1},
        {.rank = AD_MAX_RANK + 1},
        {AD_SHAPE(2, -1)},
        {AD_SHAPE(huge, huge)},
        {AD_SHAPE(INT64_MAX)},
        {AD_SHAPE(2), .layout = AD_LAYOUT_STRIDED, .strides = {-1}},
        {AD_SHAPE(3), .layout = AD_LAYOUT_STRIDED, .strides = {INT64_MAX}},
        {AD_SHAPE(2), .layout = (ad_layout)3},
        {AD_SHAPE(2), .space = (ad_space)2},
        {AD_SHAPE(2), .type = (ad_type)4},
        {AD_SHAPE(2), .type = AD_INT32, .adjoint = true},
    };
    ad_view *const stand_in = VIEW(NULL, AD_SHAPE(1));
    for (size_t i = 0; i < COUNT(specs); i++) {
        ad_view *made = stand_in, *wrapped = stand_in;
        const ad_status statuses[] = {ad_view_new(&specs[i], &made),
                                      ad_view_wrap(&specs[i], filled(4, 0), NULL, &wrapped)};
        for (int k = 0; k < 2; k++)
            cr_expect(statuses[k] == AD_ERROR_ARGUMENT || statuses[k] == AD_ERROR_LIMIT,
                      "description %zu gave status %d", i, statuses[k]);
        cr_expect(!made && !wrapped, "description %zu gave a view", i);
    }
}

EXECUTOR_TEST(view_view, a_view_larger_than_memory_is_refused_and_the_next_is_made)
{
    ad_view *view = NULL;
    FAILS(ad_view_new(&(ad_view_spec){AD_SHAPE(INT64_C(1) << 55), .space = space}, &view),
          AD_ERROR_MEMORY, "memory");
    cr_expect_null(view);
    ALL_SAME(values_of(VIEW(DOUBLES(7), AD_SHAPE(1), .space = space)), 7);
}

TEST(view_view, null_arguments_and_missing_adjoints_are_refused)
{
    const ad_view_spec spec = {AD_SHAPE(1)};
    ad_view *view = VIEW(NULL, AD_SHAPE(1)), *made = NULL;
    double x = 0;
    ad_view_free(NULL);
    FAILS(ad_view_new(NULL, &made), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_view_new(&spec, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_view_wrap(&spec, NULL, NULL, &made), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_view_passive(NULL, &made), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_view_adjoint(NULL, &made), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_view_mirror(NULL, AD_HOST, &made), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_view_mirror(view, (ad_space)7, &made), AD_ERROR_ARGUMENT, "space");
    FAILS(write_view(view, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(read_view(NULL, &x), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_deep_copy(view, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_deep_copy(NULL, view), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_view_adjoint(view, &made), AD_ERROR_ARGUMENT, "adjoint");
    FAILS(read_view_adjoint(view, &x), AD_ERROR_ARGUMENT, "adjoint");
    cr_expect_null(made);
    cr_expect_null(ad_view_describe(NULL));
    cr_expect_null(ad_view_data(NULL));
}

EXECUTOR_TEST(view_view, the_name_of_a_space_is_cut_to_fit)
{
    char whole[256] = "", cut[] = "xxxxx";
    OK(ad_space_name(space, whole, sizeof whole));
    OK(ad_space_name(space, cut, 3));
    cr_expect(strlen(whole) > 2 && strlen(cut) == 2 && strncmp(whole, cut, 2) == 0);
    cr_expect_eq(cut[3], 'x');
}

TEST(view_view, asking_for_a_missing_gpu_says_what_is_missing_and_the_host_still_works)
{
    /* Hides the GPU of a machine that has one. */
    cr_assert_eq(setenv("CUDA_VISIBLE_DEVICES", "", 1), 0);
    const ad_view_spec spec = {AD_SHAPE(1), .space = AD_CUDA};
    ad_view *host = VIEW(DOUBLES(7), AD_SHAPE(1)), *made = NULL;
    char name[64];
    FAILS(ad_space_check(AD_CUDA), AD_ERROR_UNAVAILABLE, "CUDA");
    FAILS(ad_space_name(AD_CUDA, name, sizeof name), AD_ERROR_UNAVAILABLE, "CUDA");
    FAILS(ad_view_new(&spec, &made), AD_ERROR_UNAVAILABLE, "CUDA");
    FAILS(ad_view_wrap(&spec, DOUBLES(1), NULL, &made), AD_ERROR_UNAVAILABLE, "CUDA");
    FAILS(ad_view_mirror(host, AD_CUDA, &made), AD_ERROR_UNAVAILABLE, "CUDA");
    cr_expect_null(made);
    OK(ad_space_check(AD_HOST));
    OK(ad_fence());
    ALL_SAME(values_of(host), 7);
}

TEST(view_view, setting_a_stream_returns_the_one_before)
{
    int stream;
    cr_expect_null(ad_stream_set(&stream));
    cr_expect_eq(ad_stream_set(NULL), &stream);
}

TEST(view_view, strides_that_are_given_hold_without_the_strided_layout)
{
    ALL_SAME(values_of(WRAP(counting(4), NULL, AD_SHAPE(2), .strides = {2})), 0, 2);
    ALL_SAME(values_of(WRAP(counting(6), NULL, AD_SHAPE(2, 2), .strides = {3, 1})), 0, 1, 3, 4);
    STRIDES(VIEW(NULL, AD_SHAPE(2, 3), .strides = {1, 4}, .layout = AD_LAYOUT_LEFT), 1, 4);
    ad_view *view;
    FAILS(ad_view_wrap(&(ad_view_spec){AD_SHAPE(2, 2), .strides = {3}}, counting(6), NULL, &view),
          AD_ERROR_ARGUMENT, "AD_LAYOUT_STRIDED");
    FAILS(
        ad_view_wrap(&(ad_view_spec){AD_SHAPE(3, 2), .strides = {0, 1}}, counting(6), NULL, &view),
        AD_ERROR_ARGUMENT, "AD_LAYOUT_STRIDED");
}

TEST(view_view, the_strides_of_a_description_follow_its_new_extents_or_layout)
{
    ad_view_spec spec = *ad_view_describe(VIEW(NULL, AD_SHAPE(2, 5)));
    spec.extents[1] = 3;
    STRIDES(wrapped_view(counting(6), NULL, spec), 3, 1);
    spec.layout = AD_LAYOUT_LEFT;
    STRIDES(new_view(NULL, spec), 1, 2);
    spec.strides[0] = 1, spec.strides[1] = 4;
    ad_view *view;
    FAILS(ad_view_new(&spec, &view), AD_ERROR_ARGUMENT, "AD_LAYOUT_STRIDED");
}

TEST(view_view, strides_against_the_left_layout_are_refused_unless_a_description_left_them)
{
    ad_view *view;
    ad_view_spec spec = {AD_SHAPE(2, 3), .strides = {3, 1}, .layout = AD_LAYOUT_LEFT};
    FAILS(ad_view_new(&spec, &view), AD_ERROR_ARGUMENT, "AD_LAYOUT_STRIDED");

    spec = *ad_view_describe(VIEW(NULL, AD_SHAPE(2, 3, 4)));
    spec.rank = 2;
    spec.extents[2] = spec.strides[2] = 0;
    spec.layout = AD_LAYOUT_LEFT;
    STRIDES(new_view(NULL, spec), 1, 2);
}
