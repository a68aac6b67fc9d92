#include "support/check.h"

#include <omp.h>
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

static bool holds_in_child(bool (*claim)(void))
{
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(claim() ? 0 : 1);
    }
    int outcome;
    return waitpid(child, &outcome, 0) == child && outcome == 0;
}

static bool own_region_has_two_threads(void)
{
    int threads = 0;
#pragma omp parallel num_threads(2) reduction(+ : threads)
    threads++;
    return threads == 2;
}

static bool sums_here_and_in_child(void)
{
    return sums_on_two_threads() && holds_in_child(sums_on_two_threads);
}

TEST(cpu_forks, a_child_and_its_parent_both_go_on_using_threads)
{
    cr_assert(sums_on_two_threads());
    cr_expect(holds_in_child(sums_here_and_in_child));
    cr_expect(sums_on_two_threads());
}

TEST(cpu_forks, a_child_runs_our_loops_after_the_programs_own_region)
{
    cr_assert(own_region_has_two_threads());
    cr_expect(holds_in_child(sums_on_two_threads));
}

TEST(cpu_forks, a_child_runs_its_own_region_after_our_loops)
{
    cr_assert(sums_on_two_threads());
    cr_expect(holds_in_child(own_region_has_two_threads));
}

#ifndef __clang__ /* whose runtime starts afresh in a child, whatever we do */
static bool asks_for_five_threads(void)
{
    return omp_get_max_threads() == 5;
}

TEST(cpu_forks, a_child_keeps_the_programs_thread_count)
{
    omp_set_num_threads(5);
    cr_assert(sums_on_two_threads());
    cr_expect(holds_in_child(asks_for_five_threads));
}
#endif

static int own_number;
#pragma omp threadprivate(own_number)

TEST(cpu_forks, the_parent_keeps_its_threadprivate_data)
{
    omp_set_dynamic(0);
    cr_assert(sums_on_two_threads());
#pragma omp parallel num_threads(2)
    own_number = 10 + omp_get_thread_num();
    cr_assert(holds_in_child(sums_on_two_threads));
    int total = 0;
#pragma omp parallel num_threads(2) reduction(+ : total)
    total += own_number;
    cr_expect_eq(total, 21);
}
