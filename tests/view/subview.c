/* Which elements a subview has, and what it shares with the whole view. */
#include "support/check.h"

#include <sys/mman.h>

EXECUTOR_SUITE(view_subview)

EXECUTOR_TEST(view_subview, slices_pick_the_same_elements_in_every_layout)
{
    for (int layout = 0; layout < LAYOUTS; layout++) {
        ad_view *view =
            laid_out(counting(20), layout, (ad_view_spec){AD_SHAPE(4, 5), .space = space});
        ALL_SAME(values_of(PART(view, AD_SLICE(1, 3), AD_SLICE(3, 5))), 8, 9, 13, 14);
        ALL_SAME(values_of(PART(view, AD_AT(2), AD_ALL)), 10, 11, 12, 13, 14);
        ALL_SAME(values_of(PART(view, AD_ALL, AD_AT(4))), 4, 9, 14, 19);
        ALL_SAME(values_of(PART(view, AD_AT(3), AD_AT(1))), 16);
        ALL_SAME(values_of(PART(view, AD_SLICE_EVERY(1, 4, INT64_MAX), AD_AT(0))), 5);
        ad_view *sparse = PART(view, AD_SLICE_EVERY(0, 4, 3), AD_SLICE_EVERY(0, 5, 2));
        ALL_SAME(values_of(sparse), 0, 2, 4, 15, 17, 19);
        ALL_SAME(values_of(PART(sparse, AD_AT(1), AD_SLICE(1, 3))), 17, 19);
        cr_expect_eq(ad_view_describe(PART(view, AD_AT(3), AD_AT(1)))->rank, 0);
        cr_expect_eq(ad_view_describe(PART(view, AD_SLICE(4, 4), AD_ALL))->extents[0], 0);
    }
}

EXECUTOR_TEST(view_subview, a_part_shares_values_and_adjoint_and_outlives_the_whole)
{
    ad_view *whole = NULL;
    OK(ad_view_new(&(ad_view_spec){AD_SHAPE(2, 3), .space = space, .adjoint = true}, &whole));
    ad_view *column = PART(whole, AD_ALL, AD_AT(1));
    OK(write_view(column, DOUBLES(1, 2)));
    OK(write_view(adjoint_view(column), DOUBLES(3, 4)));
    ALL_SAME(values_of(whole), 0, 1, 0, 0, 2, 0);
    ALL_SAME(adjoints_of(whole), 0, 3, 0, 0, 4, 0);
    ad_view_free(whole);
    ALL_SAME(values_of(column), 1, 2);
    ALL_SAME(adjoints_of(column), 3, 4);
}

TEST(view_subview, offsets_past_2_to_the_32_elements_are_exact)
{
    const int64_t n = 70000;
    const size_t bytes = (size_t)(n * n) * sizeof(double);
    double *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (data == MAP_FAILED)
        cr_skip_test("this system does not hand out address space without memory");
    ad_view *corners = PART(WRAP(data, NULL, AD_SHAPE(n, n)), AD_SLICE_EVERY(0, n, n - 1),
                            AD_SLICE_EVERY(0, n, n - 1));
    OK(write_view(corners, DOUBLES(1, 2, 3, 4)));
    ALL_SAME(DOUBLES(data[0], data[n - 1], data[n * (n - 1)], data[n * n - 1]), 1, 2, 3, 4);
    ALL_SAME(values_of(PART(corners, AD_AT(1), AD_ALL)), 3, 4);
    release_fixtures();
    munmap(data, bytes);
}

TEST(view_subview, slices_outside_the_view_are_refused)
{
    const ad_slice slices[] = {
        AD_AT(-1),       AD_AT(5),       AD_SLICE(-1, 2),         AD_SLICE(0, 6),
        AD_SLICE(3, 2),  AD_SLICE(6, 6), AD_SLICE_EVERY(0, 5, 0), AD_SLICE_EVERY(4, 0, -1),
        AD_AT(INT64_MAX)};
    ad_view *view = VIEW(NULL, AD_SHAPE(5)), *part = view;
    for (size_t i = 0; i < COUNT(slices); i++) {
        FAILS(ad_subview(view, &slices[i], 1, &part), AD_ERROR_ARGUMENT, "");
        cr_expect_null(part, "slice %zu gave a view", i);
    }
    FAILS(ad_subview(view, NULL, 1, &part), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_subview(NULL, AD_SLICES(AD_ALL), &part), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_subview(view, AD_SLICES(AD_ALL), NULL), AD_ERROR_ARGUMENT, "NULL");
    cr_expect_neq(ad_subview(view, AD_SLICES(AD_ALL, AD_ALL), &part), AD_OK);
    CONTAINS(ad_last_error(), "rank");
}
