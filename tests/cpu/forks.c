#include "support/check.h"

#include <sys/wait.h>
#include <unistd.h>

static void index_as_term(const ad_real *i, ad_real *terms, void *user)
{
    (void)user;
    terms[0] = i[0];
}

static bool sums_on_two_threads(void)
{
    const int64_t n = 1 << 20;
    ad_real sum;
    return ad_parallel_reduce(AD_BOX({0, n}), index_as_term, NULL, AD_REDUCTIONS(AD_SUM),
                              &(ad_loop_options){.threads = 2}, &sum) == AD_OK &&
           ad_value(sum) == (double)n * (double)(n - 1) / 2;
}

TEST(cpu_forks, a_child_and_its_parent_both_go_on_using_threads)
{
    cr_assert(sums_on_two_threads());
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(sums_on_two_threads() ? 0 : 1);
    }
    int outcome;
    cr_assert_eq(waitpid(child, &outcome, 0), child);
    cr_expect_eq(outcome, 0);
    cr_expect(sums_on_two_threads());
}
