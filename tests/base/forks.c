/* The CPU executor and the library's locks in a process that forks. */
#include "base/lock.h"
#include "support/check.h"

#include <omp.h>
#include <semaphore.h>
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

/* Takes what fork returned. The child tests the claim and exits. */
static bool holds_after_fork(pid_t child, bool (*claim)(void))
{
    if (child == 0) {
        alarm(60);
        _exit(claim() ? 0 : 1);
    }
    int outcome;
    return waitpid(child, &outcome, 0) == child && outcome == 0;
}

static bool holds_in_child(bool (*claim)(void))
{
    return holds_after_fork(fork(), claim);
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

TEST(cpu_forks, a_child_finishes_the_openmp_loop_that_it_forked_from)
{
    cr_assert(sums_on_two_threads());
    pid_t child = -1;
#pragma omp for schedule(dynamic)
    for (int turn = 0; turn < 3; turn++)
        if (turn == 1)
            child = fork();
    cr_expect(holds_after_fork(child, sums_on_two_threads));
}

TEST(cpu_forks, a_child_uses_threads_after_leaving_a_region_of_one_thread)
{
    cr_assert(sums_on_two_threads());
    pid_t child = -1;
#pragma omp parallel num_threads(1)
    child = fork();
    cr_expect(holds_after_fork(child, sums_on_two_threads));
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

AD_GLOBAL_LOCK(early_lock);
AD_GLOBAL_LOCK(inner_lock);
AD_GLOBAL_LOCK(late_lock);
static sem_t first_is_held;

static void *nest_locks(void *pair)
{
    pthread_mutex_t **locks = pair;
    pthread_mutex_lock(locks[0]);
    sem_post(&first_is_held);
    usleep(50000); /* lets the fork begin */
    pthread_mutex_lock(locks[1]);
    pthread_mutex_unlock(locks[1]);
    pthread_mutex_unlock(locks[0]);
    return NULL;
}

static bool locks_are_free(void)
{
    return !pthread_mutex_trylock(&early_lock) && !pthread_mutex_trylock(&inner_lock) &&
           !pthread_mutex_trylock(&late_lock);
}

TEST(cpu_forks, a_child_inherits_no_lock_in_whichever_order_a_thread_nests_them)
{
    pthread_mutex_t *orders[][2] = {{&early_lock, &inner_lock}, {&late_lock, &inner_lock}};
    cr_assert_eq(sem_init(&first_is_held, 0, 0), 0);
    for (size_t k = 0; k < COUNT(orders); k++) {
        pthread_t thread;
        cr_assert_eq(pthread_create(&thread, NULL, nest_locks, orders[k]), 0);
        cr_assert_eq(sem_wait(&first_is_held), 0);
        cr_expect(holds_in_child(locks_are_free));
        cr_assert_eq(pthread_join(thread, NULL), 0);
    }
}
