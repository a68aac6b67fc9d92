/* The tiering policy, on an executor that runs nothing and logs what it is asked to do. */
#include "backend/jit.h"
#include "support/check.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MILLISECOND 0x1p-10 /* nearly, so that sums of it are exact */

/* What the executor claims, and what it has done: L for a lookup, C for compiling, P for preparing
 * the interpreter, i and c for a launch in either tier, ! for one that fails, and F for
 * freeing. */
static struct {
    ad_jit_costs costs;
    double compile_cost_after_lookup;
    bool is_cached, has_no_compiler, has_broken_pass;
    _Atomic bool may_finish, is_compiling;
    char log[64];
} mock;

static void note(char event)
{
    mock.log[strlen(mock.log)] = event;
}

static ad_status target(uint64_t *id)
{
    *id = 0;
    return AD_OK;
}

static ad_status prepare(ad_ir *ir, void **code, ad_jit_costs *costs)
{
    *code = ir;
    *costs = mock.costs;
    return AD_OK;
}

static ad_status prepare_interpreter(void *code)
{
    (void)code;
    note('P');
    return AD_OK;
}

static ad_status compile(void *code, bool only_if_cached, ad_jit_costs *costs, bool *compiled)
{
    (void)code;
    /* A task goes on only once the launch that started it has run, so the log has one order. */
    const ad_task *task = ad_task_current();
    while (task && !mock.may_finish && !ad_task_is_cancelled(task))
        usleep(100);
    note(only_if_cached ? 'L' : 'C');
    if (mock.has_broken_pass && !only_if_cached)
        return ad_fail(AD_ERROR_INTERNAL, "a broken pass");
    costs->compile = fmax(costs->compile, mock.compile_cost_after_lookup);
    *compiled = mock.is_cached || (!only_if_cached && !mock.has_no_compiler);
    return *compiled || only_if_cached ? AD_OK : AD_ERROR_UNAVAILABLE;
}

static double a_millisecond_per_item(const void *code, const ad_launch *launch)
{
    (void)code;
    return MILLISECOND * (double)launch->extents[0];
}

static ad_status run(const void *code, ad_tier tier, const ad_launch *launch)
{
    (void)code;
    (void)launch;
    note(tier == AD_TIER_COMPILED ? 'c' : 'i');
    return AD_OK;
}

static void release(void *code)
{
    (void)code;
    note('F');
}

static ad_executor executor = {.target = target,
                               .prepare = prepare,
                               .prepare_interpreter = prepare_interpreter,
                               .compile = compile,
                               .seconds_to_interpret = a_millisecond_per_item,
                               .run = run,
                               .release = release,
                               .patience = 1};

/* The costs are in milliseconds. */
static ad_status start(ad_jit *jit, const char *setting, double lookup_cost, double compile_cost)
{
    cr_assert_eq(setting ? setenv("ADTAPE_COMPILE", setting, 1) : unsetenv("ADTAPE_COMPILE"), 0);
    mock.costs =
        (ad_jit_costs){.lookup = lookup_cost * MILLISECOND, .compile = compile_cost * MILLISECOND};
    memset(mock.log, 0, sizeof mock.log);
    return ad_jit_start(jit, &executor, NULL);
}

static void launch(ad_jit *jit, int64_t items)
{
    if (ad_jit_run(jit, &(ad_launch){.extents = {items}}) != AD_OK)
        note('!');
}

/* Starts code under a setting of ADTAPE_COMPILE and, if that succeeds, launches it six times. A
 * background task finishes between one launch and the next. */
static const char *history(const char *setting, double lookup_cost, double compile_cost,
                           int64_t items)
{
    ad_jit jit;
    if (start(&jit, setting, lookup_cost, compile_cost) != AD_OK)
        return mock.log;
    for (int k = 0; k < 6; k++) {
        launch(&jit, items);
        mock.may_finish = true;
        cr_assert(!jit.task || ad_task_wait(jit.task, 60));
        mock.may_finish = false;
    }
    ad_jit_free(&jit);
    return mock.log;
}

TEST(jit, code_is_looked_up_and_then_compiled_when_interpreting_has_cost_as_much)
{
    cr_expect_str_eq(history(NULL, 2, 4, 1), "PiLiiiCccF");
    mock.is_cached = true;
    cr_expect_str_eq(history(NULL, 2, 4, 1), "PiLcccccF");
}

TEST(jit, an_impatient_executor_starts_compiling_sooner)
{
    executor.patience = 0.25;
    cr_expect_str_eq(history(NULL, 1, 8, 1), "PLiiCccccF");
}

TEST(jit, launches_go_on_while_the_compiler_works_and_freeing_cancels_it)
{
    ad_jit jit;
    OK(start(&jit, NULL, 1, 2));
    for (int k = 0; k < 5; k++)
        launch(&jit, 1);
    launch(&jit, 1000); /* it would gain by waiting, but gives up */
    ad_jit_free(&jit);
    cr_expect_str_eq(mock.log, "PLiiiiiiCF");
}

TEST(jit, a_launch_that_ends_sooner_by_waiting_for_the_compiler_does_so)
{
    ad_jit jit;
    mock.may_finish = true;
    OK(start(&jit, NULL, 1, 30000));
    launch(&jit, 200000);
    ad_jit_free(&jit);
    cr_expect_str_eq(mock.log, "PLCcF");
}

static void let_task_finish(int signal_number)
{
    (void)signal_number;
    mock.may_finish = true;
}

TEST(jit, a_signal_does_not_end_the_wait_for_the_compiler)
{
    ad_jit jit;
    OK(start(&jit, NULL, 1, 1));
    launch(&jit, 1);
    cr_assert_eq(sigaction(SIGALRM, &(struct sigaction){.sa_handler = let_task_finish}, NULL), 0);
    ualarm(20000, 0);
    cr_expect(ad_task_wait(jit.task, 60));
    ad_jit_free(&jit);
}

/* Forks a child that launches the code and frees it, and must then have this log. */
static void expect_in_child(ad_jit *jit, int64_t items, const char *log)
{
    const pid_t child = fork();
    if (child == 0) {
        alarm(30);
        launch(jit, items);
        ad_jit_free(jit);
        _exit(strcmp(mock.log, log) != 0);
    }
    int outcome = -1;
    cr_assert_eq(waitpid(child, &outcome, 0), child);
    cr_expect_eq(outcome, 0);
}

TEST(jit, a_child_that_is_forked_during_compiling_goes_on_interpreting)
{
    ad_jit jit;
    OK(start(&jit, NULL, 1, 1));
    launch(&jit, 1);
    expect_in_child(&jit, 1000, "PLii");
    ad_jit_free(&jit);
}

static ad_status load_outside_tasks(void *code)
{
    (void)code;
    return ad_task_current() ? ad_fail(AD_ERROR_INTERNAL, "a task loaded code") : AD_OK;
}

static ad_status fail_to_load(void *code)
{
    (void)code;
    return AD_ERROR_UNAVAILABLE;
}

TEST(jit, compiled_code_runs_only_once_the_caller_has_loaded_it)
{
    executor.load = load_outside_tasks;
    cr_expect_str_eq(history(NULL, 1, 2, 1), "PLiiCccccF");
    executor.load = fail_to_load;
    cr_expect_str_eq(history(NULL, 1, 2, 1), "PLiiCiiiiF");
}

static bool always(const void *code, const ad_launch *launch)
{
    (void)code, (void)launch;
    return true;
}

TEST(jit, launches_that_need_the_final_tier_all_run_in_one)
{
    executor.needs_final_tier = always;
    cr_expect_str_eq(history(NULL, 2, 4, 1), "PCccccccF");
    cr_expect_str_eq(history("never", 2, 4, 1), "PiiiiiiF");
    mock.has_no_compiler = true;
    cr_expect_str_eq(history(NULL, 2, 4, 1), "PCiiiiiiF");
}

TEST(jit, a_lookup_may_put_compiling_off)
{
    mock.compile_cost_after_lookup = 50 * MILLISECOND;
    cr_expect_str_eq(history(NULL, 2, 5, 10), "PLiiiiiCcF");
}

TEST(jit, steps_that_cost_nothing_come_before_the_first_launch)
{
    cr_expect_str_eq(history(NULL, 0, 0, 1), "LCccccccF");
    cr_expect_str_eq(history(NULL, 0, 3, 1), "LPiiiCcccF");
}

TEST(jit, a_failure_to_compile_is_reported_at_the_start_and_survived_later)
{
    mock.has_no_compiler = true;
    cr_expect_str_eq(history(NULL, 0, 0, 1), "LCF");
    cr_expect_str_eq(history("always", 2, 5, 1), "CF");
    cr_expect_str_eq(history(NULL, 1, 2, 1), "PLiiCiiiiF");
}

TEST(jit, a_fault_that_the_verifier_finds_fails_the_next_launch)
{
    mock.has_broken_pass = true;
    cr_expect_str_eq(history(NULL, 1, 2, 1), "PLiiC!iiiF");
}

TEST(jit, the_setting_overrides_the_costs_of_code_that_can_be_compiled)
{
    cr_expect_str_eq(history("always", 2, 5, 1), "CccccccF");
    cr_expect_str_eq(history("never", 0, 0, 1), "PiiiiiiF");
    cr_expect_str_eq(history("always", INFINITY, INFINITY, 1), "PiiiiiiF");
}

static ad_status compile_when_told(void *code, bool only_if_cached, ad_jit_costs *costs,
                                   bool *compiled)
{
    mock.is_compiling = true;
    while (!mock.may_finish)
        usleep(100);
    return compile(code, only_if_cached, costs, compiled);
}

static void *launch_one_item(void *jit)
{
    launch(jit, 1);
    return NULL;
}

TEST(jit, a_forked_child_does_not_wait_for_a_thread_that_compiles_in_its_parent)
{
    executor.needs_final_tier = always;
    executor.compile = compile_when_told;
    ad_jit jit;
    OK(start(&jit, NULL, 1, 1));
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, launch_one_item, &jit), 0);
    while (!mock.is_compiling)
        usleep(100);
    expect_in_child(&jit, 1, "Pi");
    mock.may_finish = true;
    cr_assert_eq(pthread_join(thread, NULL), 0);
    ad_jit_free(&jit);
    cr_expect_str_eq(mock.log, "PCcF");
}
