/* The tiering policy, on an executor that runs nothing and logs what it is asked to do. */
#include "backend/jit.h"
#include "support/check.h"

#include <stdlib.h>
#include <string.h>

/* What the executor claims, and what it has done: L for a lookup, C for compiling, P for preparing
 * the interpreter, i and c for a launch in either tier, ! for one that fails, and F for
 * freeing. */
static struct {
    ad_jit_costs costs;
    double compile_cost_after_lookup;
    bool is_cached, has_no_compiler, has_broken_pass;
    char log[64];
} mock;

static void note(char event)
{
    mock.log[strlen(mock.log)] = event;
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
    note(only_if_cached ? 'L' : 'C');
    if (mock.has_broken_pass)
        return AD_ERROR_INTERNAL;
    costs->compile = fmax(costs->compile, mock.compile_cost_after_lookup);
    *compiled = mock.is_cached || (!only_if_cached && !mock.has_no_compiler);
    return *compiled || only_if_cached ? AD_OK : AD_ERROR_UNAVAILABLE;
}

static double a_second_per_item(const void *code, const ad_launch *launch)
{
    (void)code;
    return (double)launch->extents[0];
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

/* Starts code under a setting of ADTAPE_COMPILE and, if that succeeds, launches it six times. */
static const char *history(const char *setting, double lookup_cost, double compile_cost,
                           int64_t items)
{
    static const ad_executor executor = {.prepare = prepare,
                                         .prepare_interpreter = prepare_interpreter,
                                         .compile = compile,
                                         .seconds_to_interpret = a_second_per_item,
                                         .run = run,
                                         .release = release};
    cr_assert_eq(setting ? setenv("ADTAPE_COMPILE", setting, 1) : unsetenv("ADTAPE_COMPILE"), 0);
    mock.costs = (ad_jit_costs){.lookup = lookup_cost, .compile = compile_cost};
    memset(mock.log, 0, sizeof mock.log);
    ad_jit jit;
    if (ad_jit_start(&jit, &executor, NULL) != AD_OK)
        return mock.log;
    for (int k = 0; k < 6; k++)
        if (ad_jit_run(&jit, &(ad_launch){.extents = {items}}) != AD_OK)
            note('!');
    ad_jit_free(&jit);
    return mock.log;
}

TEST(jit, code_is_looked_up_and_then_compiled_when_interpreting_has_cost_as_much)
{
    cr_expect_str_eq(history(NULL, 2, 5, 1), "PiLiiiCccF");
    mock.is_cached = true;
    cr_expect_str_eq(history(NULL, 2, 5, 1), "PiLcccccF");
}

TEST(jit, the_launch_at_hand_counts)
{
    cr_expect_str_eq(history(NULL, 2, 5, 100), "PLCccccccF");
}

TEST(jit, a_lookup_may_put_compiling_off)
{
    mock.compile_cost_after_lookup = 60;
    cr_expect_str_eq(history(NULL, 2, 5, 10), "PLiiiiiCcF");
}

TEST(jit, steps_that_cost_nothing_come_before_the_first_launch)
{
    cr_expect_str_eq(history(NULL, 0, 0, 1), "LCccccccF");
    cr_expect_str_eq(history(NULL, 0, 3, 1), "LPiiCccccF");
}

TEST(jit, a_failure_to_compile_is_reported_at_the_start_and_survived_later)
{
    mock.has_no_compiler = true;
    cr_expect_str_eq(history(NULL, 0, 0, 1), "LCF");
    cr_expect_str_eq(history("always", 2, 5, 1), "CF");
    cr_expect_str_eq(history(NULL, 1, 2, 1), "PLiCiiiiiF");
}

TEST(jit, a_fault_that_the_verifier_finds_fails_the_launch_that_was_to_compile)
{
    mock.has_broken_pass = true;
    cr_expect_str_eq(history(NULL, 2, 5, 1), "PiL!iiiiF");
}

TEST(jit, the_setting_overrides_the_costs_of_code_that_can_be_compiled)
{
    cr_expect_str_eq(history("always", 2, 5, 1), "CccccccF");
    cr_expect_str_eq(history("never", 0, 0, 1), "PiiiiiiF");
    cr_expect_str_eq(history("always", INFINITY, INFINITY, 1), "PiiiiiiF");
}
