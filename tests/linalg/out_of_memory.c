#include "base/faulty_memory.h"
#include "support/check.h"

static int multiply(ad_view *result, ad_view *x, void *a)
{
    return ad_matmul(result, a, x, NULL);
}

static int divide(ad_view *result, ad_view *b, void *a)
{
    return ad_solve(result, a, b, NULL);
}

/* Its fixed point is A x for an x that is held elsewhere. */
static int step(ad_view *next, ad_view *x, void *views)
{
    (void)x;
    return ad_matmul(next, ((ad_view **)views)[0], ((ad_view **)views)[1], NULL);
}

/* With A = (4), the result is log(x) for x = sqrt(A) x / A^2, whose slope for A is -3/8. */
static ad_status run(ad_tape *tape, ad_view **views, double *slope)
{
    ad_view *a = views[0], *x = views[1], *root = views[2];
    const ad_operator_spec spec = {
        .name = "dense", .apply = multiply, .solve = divide, .solve_transposed = divide, .user = a};
    ad_real y;
    ad_tape_begin(tape);
    ad_view_fill(x, 1);
    ad_cholesky(root, a, NULL);
    ad_solve(x, a, x, NULL);
    ad_solve_operator(&spec, x, x);
    ad_fixed_point(
        &(ad_fixed_point_spec){.name = "root", .step = step, .user = (ad_view *[]){root, x}}, x);
    ad_logdet(x, NULL, &y, NULL);
    ad_tape_end(tape);
    const ad_status status = ad_grad(tape, y, NULL, 0, NULL);
    return status == AD_OK ? read_view_adjoint(a, slope) : status;
}

TEST(linalg_out_of_memory, every_failed_allocation_is_reported_and_nothing_leaks)
{
    double values[3] = {4}, slope = NAN;
    ad_view *views[COUNT(values)];
    for (size_t v = 0; v < COUNT(views); v++)
        views[v] = WRAP(&values[v], NULL, AD_SHAPE(1, 1), .adjoint = true);
    OK(run(new_tape(), views, &slope)); /* what is kept for the whole process is no leak */
    long first = 0;
    for (bool failed = true; failed; first++) {
        memory_fail_at(first, false);
        ad_tape *tape = ad_tape_new();
        const ad_status status = tape ? run(tape, views, &slope) : AD_ERROR_MEMORY;
        failed = memory_recover();
        if (status == AD_OK)
            NEAR(slope, -0.375, 1e-15);
        else
            cr_assert(failed && occurrences(ad_last_error(), "memory"), "%s", ad_last_error());
        ad_tape_free(tape);
        cr_assert_eq(memory_leaks(), 0, "blocks leaked after allocation %ld failed", first);
    }
    cr_expect_gt(first, 100);
}
