/* Forward mode when allocations fail. */
#include "base/faulty_memory.h"
#include "support/check.h"

static void doubled(const ad_real *index, ad_real *terms, void *x)
{
    terms[0] = terms[1] = ad_mul(ad_load(x, index[0], index[1]), 2);
}

/* With A = (a), the result is s + 2 a^2 + 3 a + log(a). */
static ad_real work(ad_view *a, ad_view *x, ad_real s)
{
    ad_real terms[4] = {s};
    ad_matmul(x, a, a, NULL);
    ad_view_prefix_sum(x, x, 0, NULL);
    ad_view_norm(a, &terms[1]);
    ad_real both[2] = {0};
    ad_parallel_reduce(AD_BOX({0, 1}, {0, 1}), doubled, x, AD_REDUCTIONS(AD_SUM, AD_MAXIMUM), NULL,
                       both);
    ad_cholesky(x, x, NULL);
    ad_solve(x, a, x, NULL);
    ad_view_dot(x, a, &terms[2]);
    ad_logdet(a, NULL, &terms[3], NULL);
    return ad_add(ad_add(ad_sum(terms, 4), terms[1]), ad_mul(0.5, ad_add(both[0], both[1])));
}

/* A failure stays on the tape, so the sweep reports the first. */
static ad_status run(ad_tape *tape, ad_view *a, ad_view *x, double *got)
{
    ad_real tangent;
    ad_tape_begin(tape);
    const ad_real s = ad_sin(ad_tangents_attach(ad_input(0), &(ad_real){1, 0}, 1));
    ad_tangents_read(work(a, x, s), &tangent, 1);
    ad_tape_end(tape);
    got[0] = ad_peek(tangent);
    const ad_status status = ad_grad(tape, tangent, NULL, 0, NULL);
    return status == AD_OK ? read_view_adjoint(a, &got[1]) : status;
}

TEST(tangent_out_of_memory, every_failed_allocation_is_reported_and_nothing_leaks)
{
    double memory[2][2] = {{4, 1}}, got[2];
    ad_view *a = WRAP(memory[0], NULL, AD_SHAPE(1, 1), .tangents = 1, .adjoint = true);
    ad_view *x = WRAP(memory[1], NULL, AD_SHAPE(1, 1), .tangents = 1, .adjoint = true);
    OK(run(new_tape(), a, x, got)); /* what is kept for the whole process is no leak */
    long tries = 0;
    for (bool failed = true; failed; tries++) {
        memory_fail_at(tries / 2, tries % 2);
        ad_tape *tape = ad_tape_new();
        const ad_status status = tape ? run(tape, a, x, got) : AD_ERROR_MEMORY;
        failed = memory_recover();
        if (status == AD_OK)
            ALL_NEAR(got, DOUBLES(1 + 16 + 3 + 0.25, 4 - 0.0625), 2, 1e-14);
        else
            cr_assert(failed && status == AD_ERROR_MEMORY, "%ld: %s", tries / 2, ad_last_error());
        ad_tape_free(tape);
        cr_assert_eq(memory_leaks(), 0, "blocks leaked after allocation %ld failed", tries / 2);
    }
    cr_expect_gt(tries, 500);
}
