/* Linear algebra when an allocation fails. */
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
    ad_logdet(views[3], NULL, &y, &(int){0}); /* its rows need scaling, and it is not used */
    ad_logdet(x, NULL, &y, NULL);
    ad_tape_end(tape);
    const ad_status status = ad_grad(tape, y, NULL, 0, NULL);
    return status == AD_OK ? read_view_adjoint(a, slope) : status;
}

/* Fails allocation number `first`, unless that is negative. A view keeps a note of its last sweep,
 * so the views are freed too. */
static ad_status run_failing(long first, double *slope, bool *failed)
{
    double values[][4] = {{4}, {0}, {0}, {2, 1e20, 1, 1}};
    ad_view *views[COUNT(values)];
    for (size_t v = 0; v < COUNT(views); v++) {
        const int64_t n = v < 3 ? 1 : 2;
        OK(ad_view_wrap(&(ad_view_spec){AD_SHAPE(n, n), .adjoint = true}, values[v], NULL,
                        &views[v]));
    }
    if (first >= 0)
        memory_fail_at(first, false);
    ad_tape *tape = ad_tape_new();
    const ad_status status = tape ? run(tape, views, slope) : AD_ERROR_MEMORY;
    *failed = memory_recover();
    ad_tape_free(tape);
    for (size_t v = 0; v < COUNT(views); v++)
        ad_view_free(views[v]);
    return status;
}

TEST(linalg_out_of_memory, every_failed_allocation_is_reported_and_nothing_leaks)
{
    double slope = NAN;
    OK(run_failing(-1, &slope, &(bool){false})); /* what is kept for the whole process is no leak */
    long first = 0;
    for (bool failed = true; failed; first++) {
        if (run_failing(first, &slope, &failed) == AD_OK)
            NEAR(slope, -0.375, 1e-15);
        else
            cr_assert(failed && occurrences(ad_last_error(), "memory"), "%s", ad_last_error());
        cr_assert_eq(memory_leaks(), 0, "blocks leaked after allocation %ld failed", first);
    }
    cr_expect_gt(first, 100);
}
