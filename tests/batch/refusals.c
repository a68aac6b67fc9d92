/* Views that do not fit a program, or each other. */
#include "support/check.h"

EXECUTOR_SUITE(batch_refusals)

static ad_real norm(const ad_real *x)
{
    return ad_norm(x, 256);
}

static ad_status run(ad_view *x, ad_view *y, ad_view *status)
{
    return ad_batch_grad(compiled_at(norm, filled(256, 1), 256), &x, 1, &y, 1,
                         &(ad_batch_options){.status = status});
}

TEST(batch_refusals, wrong_shapes_are_named_and_nothing_is_written)
{
    ad_view *x = VIEW(NULL, AD_SHAPE(41, 256)), *y = dirtied(VIEW(NULL, AD_SHAPE(41, 1)));
    FAILS(run(VIEW(NULL, AD_SHAPE(41, 255)), y, NULL), AD_ERROR_SHAPE, "255");
    CONTAINS(ad_last_error(), "256");
    FAILS(run(VIEW(NULL, AD_SHAPE(257)), y, NULL), AD_ERROR_SHAPE, "257");
    FAILS(run(VIEW(NULL, AD_SHAPE(43, 256)), y, NULL), AD_ERROR_SHAPE, "43");
    CONTAINS(ad_last_error(), "41");
    FAILS(run(VIEW(NULL, AD_SHAPE(41, 1, 256)), y, NULL), AD_ERROR_SHAPE, "rank");
    FAILS(run(x, VIEW(NULL, .rank = 0), NULL), AD_ERROR_SHAPE, "rank");
    FAILS(run(x, VIEW(NULL, AD_SHAPE(41)), NULL), AD_ERROR_SHAPE, "41");
    FAILS(run(x, VIEW(NULL, AD_SHAPE(41, 1), .type = AD_INT32), NULL), AD_ERROR_SHAPE, "");
    FAILS(run(x, y, status_view(AD_HOST, 40)), AD_ERROR_SHAPE, "status");
    FAILS(run(x, y, VIEW(NULL, AD_SHAPE(41))), AD_ERROR_SHAPE, "status");
    FAILS(run(x, y, VIEW(NULL, AD_SHAPE(41, 1), .type = AD_INT32)), AD_ERROR_SHAPE, "status");
    ALL_NEAR(values_of(y), filled(41, -77), 41, 0);
}

TEST(batch_refusals, null_arguments_wrong_counts_and_bad_options_are_refused)
{
    const ad_program *program = compiled_at(norm, filled(256, 1), 256);
    ad_view *x = VIEW(NULL, AD_SHAPE(256)), *y = VIEW(NULL, AD_SHAPE(1));
    FAILS(ad_batch_eval(NULL, &x, 1, &y, 1, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_batch_eval(program, NULL, 1, &y, 1, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_batch_grad(program, &x, 1, NULL, 1, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(run(NULL, y, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(run(x, NULL, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_batch_eval(program, &x, 1, &y, 1, &(ad_batch_options){.threads = -1}),
          AD_ERROR_ARGUMENT, "threads");
    cr_expect_neq(ad_batch_eval(program, AD_VIEWS(x, x), &y, 1, NULL), AD_OK);
    CONTAINS(ad_last_error(), "argument");
    cr_expect_neq(ad_batch_eval(program, &x, 1, &y, 0, NULL), AD_OK);
    CONTAINS(ad_last_error(), "result");
    OK(ad_batch_eval(program, &x, 1, &y, 1, NULL));
}

EXECUTOR_TEST(batch_refusals, outputs_that_overlap_anything_are_refused)
{
    ad_view *x = VIEW(NULL, AD_SHAPE(4, 256), .space = space, .adjoint = true);
    ad_view *y = VIEW(NULL, AD_SHAPE(4, 1), .space = space);
    void *inputs = ad_view_data(x), *outputs = ad_view_data(y);
    ad_view *const results[] = {
        PART(x, AD_ALL, AD_SLICE(255, 256)),
        PART(adjoint_view(x), AD_ALL, AD_SLICE(0, 1)),
        WRAP((double *)inputs + 1020, NULL, AD_SHAPE(4, 1), .space = space),
    };
    for (size_t i = 0; i < COUNT(results); i++)
        FAILS(run(x, results[i], NULL), AD_ERROR_ARGUMENT, "overlap");
    FAILS(run(x, y, WRAP(outputs, NULL, AD_SHAPE(4), .type = AD_INT32, .space = space)),
          AD_ERROR_ARGUMENT, "overlap");
    FAILS(run(x,
              WRAP(outputs, NULL, AD_SHAPE(4, 1), .space = space, .layout = AD_LAYOUT_STRIDED,
                   .strides = {0, 1}),
              NULL),
          AD_ERROR_ARGUMENT, "");
}

TEST(batch_refusals, one_view_may_be_two_arguments_unless_both_would_write_its_adjoint)
{
    ad_tape *tape = begun_tape();
    const ad_real a = ad_input(1), b = ad_input(2), product = ad_mul(a, b);
    OK(ad_tape_end(tape));
    const ad_program *program = compiled(tape, AD_SPANS({&a, 1}, {&b, 1}), AD_SPANS({&product, 1}));
    ad_view *x = VIEW(DOUBLES(3), AD_SHAPE(1, 1), .adjoint = true), *y = VIEW(NULL, AD_SHAPE(1, 1));
    FAILS(ad_batch_grad(program, AD_VIEWS(x, x), AD_VIEWS(y), NULL), AD_ERROR_ARGUMENT, "overlap");
    OK(ad_batch_eval(program, AD_VIEWS(x, x), AD_VIEWS(y), NULL));
    ALL_SAME(values_of(y), 9);
}

TEST(batch_refusals, views_in_two_spaces_are_refused_on_cuda)
{
    require_gpu();
    ad_view *x = VIEW(NULL, AD_SHAPE(4, 256), .space = AD_CUDA);
    ad_view *y = VIEW(NULL, AD_SHAPE(4, 1), .space = AD_CUDA);
    FAILS(run(x, VIEW(NULL, AD_SHAPE(4, 1)), NULL), AD_ERROR_SHAPE, "host");
    CONTAINS(ad_last_error(), "CUDA");
    FAILS(run(x, y, status_view(AD_HOST, 4)), AD_ERROR_SHAPE, "status");
}
