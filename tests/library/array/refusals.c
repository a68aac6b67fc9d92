/* Bad arguments to the operations of <adtape/array.h>. */
#include "support/check.h"

static ad_real first(const ad_real *x, void *user)
{
    (void)user;
    return x[0];
}

TEST(array_refusals, null_is_refused_and_spoils_the_result)
{
    ad_view *x = VIEW(NULL, AD_SHAPE(2)), *made = x;
    ad_view *indices = VIEW(NULL, AD_SHAPE(2), .type = AD_INT32);
    ad_real results[4] = {0};
    FAILS(ad_view_fill(NULL, 1), AD_ERROR_ARGUMENT, "ad_view_fill");
    FAILS(ad_view_resize(NULL, AD_EXTENTS(1), &made), AD_ERROR_ARGUMENT, "view");
    cr_expect_null(made);
    FAILS(ad_view_resize(x, NULL, 1, &made), AD_ERROR_ARGUMENT, "extents");
    FAILS(ad_view_resize(x, AD_EXTENTS(1), NULL), AD_ERROR_ARGUMENT, "resized");
    FAILS(ad_view_map(NULL, &x, 1, first, NULL, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_view_map(x, NULL, 1, first, NULL, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_view_map(x, AD_VIEWS(x, NULL), first, NULL, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_view_map(x, &x, 1, NULL, NULL, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_view_sum(x, NULL), AD_ERROR_ARGUMENT, "result");
    FAILS(ad_view_norm(x, NULL), AD_ERROR_ARGUMENT, "result");
    FAILS(ad_view_sum(NULL, &results[0]), AD_ERROR_ARGUMENT, "ad_view_sum");
    FAILS(ad_view_dot(x, NULL, &results[1]), AD_ERROR_ARGUMENT, "ad_view_dot");
    FAILS(ad_view_norm(NULL, &results[2]), AD_ERROR_ARGUMENT, "ad_view_norm");
    FAILS(ad_view_logsumexp(NULL, &results[3]), AD_ERROR_ARGUMENT, "ad_view_logsumexp");
    for (size_t i = 0; i < COUNT(results); i++)
        SAME(ad_value(results[i]), NAN);
    FAILS(ad_view_sum_along(NULL, x, 0), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_view_dot_along(VIEW(NULL, .rank = 0), x, NULL, 0), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_view_norm_along(x, NULL, 0), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_view_prefix_sum(NULL, x, 0, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_view_prefix_sum(x, NULL, 0, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_view_gather(NULL, x, indices, 0, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_view_scatter(x, NULL, indices, 0, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_view_scatter_add(x, x, NULL, 0, NULL), AD_ERROR_ARGUMENT, "NULL");
}

TEST(array_refusals, shapes_that_do_not_match_are_both_named)
{
    ad_view *x = VIEW(counting(6), AD_SHAPE(2, 3)), *wide = VIEW(NULL, AD_SHAPE(2, 47)), *made;
    ad_view *indices = VIEW(NULL, AD_SHAPE(5), .type = AD_INT32);
    ad_real result;
    FAILS(ad_view_map(x, AD_VIEWS(x, wide), first, NULL, NULL), AD_ERROR_SHAPE, "(2, 47)");
    CONTAINS(ad_last_error(), "(2, 3)");
    FAILS(ad_view_dot(x, VIEW(NULL, AD_SHAPE(2, 3, 1)), &result), AD_ERROR_SHAPE, "(2, 3, 1)");
    FAILS(ad_view_dot_along(VIEW(NULL, AD_SHAPE(2)), x, wide, 1), AD_ERROR_SHAPE, "(2, 47)");
    FAILS(ad_view_sum_along(VIEW(NULL, AD_SHAPE(2)), x, 0), AD_ERROR_SHAPE, "without the axis");
    FAILS(ad_view_norm_along(x, x, 0), AD_ERROR_SHAPE, "without the axis");
    FAILS(ad_view_prefix_sum(x, wide, 1, NULL), AD_ERROR_SHAPE, "(2, 47)");
    FAILS(ad_view_gather(x, wide, indices, 0, NULL), AD_ERROR_SHAPE, "except along the axis");
    FAILS(ad_view_gather(x, wide, indices, 1, NULL), AD_ERROR_SHAPE, "(5)");
    FAILS(ad_view_scatter(x, wide, VIEW(NULL, AD_SHAPE(2, 3), .type = AD_INT32), 1, NULL),
          AD_ERROR_SHAPE, "(2, 47)");
    FAILS(ad_view_gather(x, wide, VIEW(NULL, AD_SHAPE(3)), 1, NULL), AD_ERROR_SHAPE, "AD_INT32");
    FAILS(ad_view_resize(x, AD_EXTENTS(6), &made), AD_ERROR_SHAPE, "(2, 3)");
    ALL_SAME(values_of(x), 0, 1, 2, 3, 4, 5);
}

TEST(array_refusals, two_spaces_are_refused_on_cuda)
{
    require_gpu();
    ad_view *host = VIEW(NULL, AD_SHAPE(1)), *device = VIEW(NULL, AD_SHAPE(1), .space = AD_CUDA);
    ad_real result;
    FAILS(ad_view_dot(host, device, &result), AD_ERROR_SHAPE, "host memory");
    CONTAINS(ad_last_error(), "CUDA memory");
    FAILS(ad_view_norm_along(VIEW(NULL, .rank = 0), device, 0), AD_ERROR_SHAPE, "mirror");
    FAILS(ad_view_gather(device, device, VIEW(NULL, AD_SHAPE(1), .type = AD_INT32), 0, NULL),
          AD_ERROR_SHAPE, "mirror");
}

TEST(array_refusals, axes_extents_counts_and_options_are_checked)
{
    ad_view *x = VIEW(NULL, AD_SHAPE(2, 3)), *row = VIEW(NULL, AD_SHAPE(3)), *many[17], *made;
    ad_view *indices = VIEW(NULL, AD_SHAPE(3), .type = AD_INT32);
    for (int axis = -1; axis <= 2; axis += 3) {
        FAILS(ad_view_sum_along(row, x, axis), AD_ERROR_ARGUMENT, "no axis");
        FAILS(ad_view_logsumexp_along(row, x, axis), AD_ERROR_ARGUMENT, "no axis");
        FAILS(ad_view_prefix_sum(x, x, axis, NULL), AD_ERROR_ARGUMENT, "no axis");
        FAILS(ad_view_gather(x, x, indices, axis, NULL), AD_ERROR_ARGUMENT, "no axis");
    }
    FAILS(ad_view_resize(x, AD_EXTENTS(2, -3), &made), AD_ERROR_ARGUMENT, "negative");
    FAILS(ad_view_resize(x, AD_EXTENTS(INT64_MAX, INT64_MAX), &made), AD_ERROR_LIMIT, "too large");
    for (size_t k = 0; k < COUNT(many); k++)
        many[k] = x;
    FAILS(ad_view_map(x, many, COUNT(many), first, NULL, NULL), AD_ERROR_LIMIT, "17");
}

enum {
    WRITERS = 10
};

/* Each operation that writes a view, from x, of 2 by 2, to `out`, of 2. */
static ad_status write_to(int writer, ad_view *out, ad_view *x)
{
    ad_view *row = PART(x, AD_AT(0), AD_ALL);
    ad_view *indices = VIEW(((int32_t[]){1, 0}), AD_SHAPE(2), .type = AD_INT32);
    switch (writer) {
    case 0:
        return ad_view_fill(out, ad_load(x, 0, 0));
    case 1:
        return ad_view_map(out, &row, 1, first, NULL, NULL);
    case 2:
        return ad_view_sum_along(out, x, 0);
    case 3:
        return ad_view_dot_along(out, x, x, 0);
    case 4:
        return ad_view_norm_along(out, x, 0);
    case 5:
        return ad_view_logsumexp_along(out, x, 0);
    case 6:
        return ad_view_prefix_sum(out, row, 0, NULL);
    case 7:
        return ad_view_gather(out, row, indices, 0, NULL);
    case 8:
        return ad_view_scatter(out, row, indices, 0, NULL);
    default:
        return ad_view_scatter_add(out, row, indices, 0, NULL);
    }
}

TEST(array_refusals, slopes_are_never_dropped_and_the_tape_keeps_the_failure)
{
    ad_view *x = VIEW(counting(4), AD_SHAPE(2, 2), .adjoint = true), *out = VIEW(NULL, AD_SHAPE(2));
    for (int writer = 0; writer < WRITERS; writer++) {
        OK(write_to(writer, out, x));
        ad_tape *tape = begun_tape();
        FAILS(write_to(writer, out, x), AD_ERROR_ARGUMENT, "adjoint");
        FAILS(ad_tape_end(tape), AD_ERROR_ARGUMENT, "adjoint");
    }
}

TEST(array_refusals, a_destination_must_not_overlap_itself)
{
    ad_view *x = VIEW(counting(4), AD_SHAPE(2, 2));
    ad_view *out = WRAP(DOUBLES(7), NULL, AD_SHAPE(2), .layout = AD_LAYOUT_STRIDED);
    for (int writer = 0; writer < WRITERS; writer++) {
        ad_tape *tape = begun_tape();
        FAILS(write_to(writer, out, x), AD_ERROR_ARGUMENT, "overlaps itself");
        FAILS(ad_tape_end(tape), AD_ERROR_ARGUMENT, "overlaps itself");
    }
    ALL_SAME(values_of(out), 7, 7);
}

TEST(array_refusals, passive_results_end_the_slopes_of_what_they_replace)
{
    ad_view *x = VIEW(counting(4), AD_SHAPE(2, 2));
    for (int writer = 0; writer < WRITERS; writer++) {
        ad_view *out = VIEW(NULL, AD_SHAPE(2), .adjoint = true);
        ad_tape *tape = begun_tape();
        OK(write_to(writer, out, x));
        const ad_real loss = ad_load(out, 1);
        OK(ad_tape_end(tape));
        OK(ad_grad(tape, loss, NULL, 0, NULL));
        ALL_SAME(adjoints_of(out), 0, writer == WRITERS - 1);
    }
}

static ad_real nested_norm(const ad_real *x, void *view)
{
    ad_real norm;
    ad_view_norm(view, &norm);
    return ad_div(x[0], norm);
}

TEST(array_refusals, an_operation_inside_a_map_is_refused)
{
    ad_view *x = VIEW(DOUBLES(3, 4), AD_SHAPE(2));
    FAILS(ad_view_map(x, &x, 1, nested_norm, x, NULL), AD_ERROR_STATE, "body");
    ALL_SAME(values_of(x), 3, 4);
}

TEST(array_refusals, a_stale_value_cannot_fill_a_view)
{
    ad_view *x = VIEW(NULL, AD_SHAPE(2), .adjoint = true);
    ad_tape *tape = begun_tape();
    const ad_real old = ad_input(1);
    OK(ad_tape_end(tape));
    OK(ad_tape_begin(tape));
    FAILS(ad_view_fill(x, old), AD_ERROR_STALE, "stale");
    FAILS(ad_tape_end(tape), AD_ERROR_STALE, "stale");
}
