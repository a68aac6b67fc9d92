/* The caller's floating-point state, which we follow and never change.
 *
 * A program may turn exceptions into signals with feenableexcept. Our own arithmetic raises them
 * even where the program's does not: spare SIMD lanes hold junk, both sides of a select are
 * computed, a loop's body is traced on NaN, and 0 times infinity is repaired after the fact. So
 * that work runs with traps off, and only the program's callbacks run with them on.
 *
 * Each macro lasts until the end of its block, and then puts back the mode and the flags. */
#ifndef AD_BASE_FPU_H
#define AD_BASE_FPU_H

#include <fenv.h>
#include <stdbool.h>

typedef struct ad_fpu_thread {
    bool is_holding;
    const femode_t *trapping; /* the caller's mode, if it had traps that are now held */
} ad_fpu_thread;

/* What a block must put back. */
typedef struct ad_fpu_scope {
    bool is_open, saved_flags, saved_mode;
    int flags;
    femode_t mode;
    ad_fpu_thread outer;
} ad_fpu_scope;

#define AD_FPU_SCOPE(condition, open, ...)                                                         \
    __attribute__((cleanup(ad_fpu_close_if_open))) ad_fpu_scope open##_scope;                      \
    if ((open##_scope.is_open = (condition)))                                                      \
    open(&open##_scope, ##__VA_ARGS__)

/* Turns traps off. The exceptions that the block raises leave no flag behind. */
#define AD_HOLD_TRAPS AD_FPU_SCOPE(true, ad_fpu_hold_once)

/* For calls that may take only nanoseconds: does nothing unless traps are on, so flags may stay. */
#define AD_HOLD_TRAPS_IF_ON AD_FPU_SCOPE(__builtin_expect(ad_fpu_traps_are_on(), 0), ad_fpu_hold)

/* Turns on again the traps that this thread holds, around a callback. */
#define AD_RESUME_TRAPS AD_FPU_SCOPE(true, ad_fpu_resume)

/* Takes the rounding direction, the treatment of subnormal numbers and the traps of `mode`. */
#define AD_USE_FPU_MODE(mode) AD_FPU_SCOPE(true, ad_fpu_switch, mode)

/* Bits 7 to 12 of x86's MXCSR, each of which masks a trap. */
#define AD_TRAP_MASKS 0x1f80U

static inline bool ad_fpu_traps_are_on(void)
{
#ifdef __x86_64__
    /* fegetexcept would ask only the x87 unit. */
    return (~__builtin_ia32_stmxcsr() & AD_TRAP_MASKS) != 0;
#else
    return fegetexcept() > 0;
#endif
}

static inline bool ad_fpu_rounds_to_nearest(void)
{
#ifdef __x86_64__
    /* Bits 13 and 14 of MXCSR give the direction. fegetround would ask only the x87 unit. */
    return (__builtin_ia32_stmxcsr() & 0x6000) == 0;
#else
    return fegetround() == FE_TONEAREST;
#endif
}

void ad_fpu_hold(ad_fpu_scope *scope);
void ad_fpu_hold_once(ad_fpu_scope *scope);
void ad_fpu_resume(ad_fpu_scope *scope);
void ad_fpu_switch(ad_fpu_scope *scope, const femode_t *mode);
void ad_fpu_close(const ad_fpu_scope *scope);

static inline void ad_fpu_close_if_open(const ad_fpu_scope *scope)
{
    if (scope->is_open)
        ad_fpu_close(scope);
}

#endif
