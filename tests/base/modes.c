/* Rounding directions and subnormal numbers: we follow the caller, on every thread. */
#include "support/check.h"

#include <fenv.h>
#include <omp.h>
#include <stdlib.h>

enum {
    ITEMS = 1 << 18 /* enough for two threads */
};

static ad_real third(const ad_real *x)
{
    return ad_div(x[0], 3);
}

static const double *evaluated(const ad_program *program, double x, int threads)
{
    ad_view *rows = VIEW(filled(ITEMS, x), AD_SHAPE(ITEMS, 1)), *y = VIEW(NULL, AD_SHAPE(ITEMS, 1));
    OK(ad_batch_eval(program, AD_VIEWS(rows), AD_VIEWS(y),
                     &(ad_batch_options){.threads = threads}));
    return values_of(y);
}

static void expect_on_all_threads(const ad_program *program, double x, double want)
{
    for (int threads = 1; threads <= 2; threads++) {
        const double *y = evaluated(program, x, threads);
        for (int i = 0; i < ITEMS; i++)
            if (!same_bits(&y[i], &want, 1))
                cr_assert_fail("item %d on %d threads is %a, not %a", i, threads, y[i], want);
    }
}

TEST(base_modes, workers_round_as_their_caller_does_now)
{
    const ad_program *program = compiled_at(third, DOUBLES(1), 1);
    expect_on_all_threads(program, 1, 0x1.5555555555555p-2);
    fesetround(FE_UPWARD);
    expect_on_all_threads(program, 1, 0x1.5555555555556p-2);
    cr_expect_eq(fegetround(), FE_UPWARD);
    fesetround(FE_TONEAREST);
    expect_on_all_threads(program, 1, 0x1.5555555555555p-2);
}

#ifndef __clang__ /* whose runtime hands the caller's mode to its workers in each region */
TEST(base_modes, workers_get_their_own_mode_back)
{
#pragma omp parallel num_threads(2)
    fesetround(omp_get_thread_num() ? FE_DOWNWARD : FE_UPWARD);
    evaluated(compiled_at(third, DOUBLES(1), 1), 1, 2);
    int modes[2];
#pragma omp parallel num_threads(2)
    modes[omp_get_thread_num()] = fegetround();
    cr_expect(modes[0] == FE_UPWARD && modes[1] == FE_DOWNWARD);
}
#endif

static ad_real sine(const ad_real *x)
{
    return ad_sin(x[0]);
}

TEST(base_modes, a_sine_is_accurate_in_every_direction)
{
    const int directions[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    const double *x = uniform(1000, -9, 9);
    const ad_program *program = compiled_at(sine, DOUBLES(1), 1);
    for (size_t d = 0; d < COUNT(directions); d++) {
        fesetround(directions[d]);
        const replay run = replay_rows(program, AD_HOST, x, 1000, 1, 1);
        fesetround(FE_TONEAREST);
        for (int i = 0; i < 1000; i++) {
            NEAR(run.y[i], sin(x[i]), 1e-14);
            NEAR(run.gradient[i], cos(x[i]), 1e-14);
        }
    }
}

TEST(base_modes, rules_that_round_to_a_whole_number_ignore_the_direction)
{
    fesetround(FE_UPWARD);
    ad_tape *tape = begun_tape();
    const ad_real divisor = ad_input(0.1), rest = ad_fmod(1, divisor);
    OK(ad_tape_end(tape));
    SAME(slope(tape, rest, divisor), -9);
    NEAR(ad_value(ad_digamma(-1e-100)), 1e100, 1e-14);
}

static ad_real guarded_by_sine(const ad_real *x)
{
    return ad_mul(x[0], ad_value(ad_sin(x[0])));
}

TEST(base_modes, a_guard_holds_at_its_own_input_under_directed_rounding)
{
    fesetround(FE_UPWARD);
    const ad_program *program = compiled_at(guarded_by_sine, DOUBLES(3), 1);
    const replay run = replay_rows(program, AD_HOST, filled(9, 3), 9, 1, 1);
    OK(run.status);
    NEAR(run.gradient[8], sin(3), 1e-14);
}

#ifdef __x86_64__
static ad_real through_subnormal(const ad_real *x)
{
    return ad_ldexp(ad_mul(x[0], 0x1p-1000), 1000);
}

TEST(base_modes, workers_flush_subnormal_numbers_if_their_caller_does)
{
    const unsigned usual = __builtin_ia32_stmxcsr(), flush_to_zero = 1 << 15;
    const char *const tiers[] = {"never", "always"};
    for (size_t t = 0; t < COUNT(tiers); t++) {
        cr_assert_eq(setenv("ADTAPE_COMPILE", tiers[t], 1), 0);
        const ad_program *program = compiled_at(through_subnormal, DOUBLES(1), 1);
        expect_on_all_threads(program, 0x1p-50, 0x1p-50);
        __builtin_ia32_ldmxcsr(usual | flush_to_zero);
        expect_on_all_threads(program, 0x1p-50, 0);
        __builtin_ia32_ldmxcsr(usual);
    }
}
#endif

TEST(base_modes, whole_view_work_leaves_the_exception_flags_as_they_were)
{
    ad_view *x = VIEW(uniform(1001, 1, 2), AD_SHAPE(1001));
    ad_real norm;
    feclearexcept(FE_ALL_EXCEPT);
    feraiseexcept(FE_DIVBYZERO);
    const ad_status status = ad_view_norm(x, &norm);
    const int flags = fetestexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
    OK(status);
    cr_expect_eq(flags, FE_DIVBYZERO);
}
