/* A plug-in that leaves idle workers behind, and a tape that its thread frees as it exits. */
#include <adtape.h>

static void index_as_term(const ad_real *i, ad_real *terms, void *user)
{
    (void)user;
    terms[0] = i[0];
}

bool sums_on_two_threads(void)
{
    const int64_t n = 1 << 20;
    ad_real sum;
    return ad_parallel_reduce(AD_BOX({0, n}), index_as_term, NULL, AD_REDUCTIONS(AD_SUM),
                              &(ad_loop_options){.threads = 2}, &sum) == AD_OK &&
           ad_value(sum) == (double)n * (double)(n - 1) / 2;
}
