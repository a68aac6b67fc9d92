/* The caller's floating-point environment, which the library follows and never changes.
 *
 * A program may turn floating-point exceptions into signals (traps) with feenableexcept. Our
 * arithmetic raises exceptions even where the program's would not: spare SIMD lanes hold junk, both
 * sides of a select are computed, a loop's body is traced on NaN, and 0 times infinity is repaired
 * afterwards. So that work runs with traps *held*, which means turned off for the time being. Only
 * the program's callbacks run with them on.
 *
 * Each of the macros below lasts until the end of its C block, and then restores the mode and the
 * exception flags. */
#ifndef AD_BASE_FPU_H
#define AD_BASE_FPU_H

#include <fenv.h>
#include <stdbool.h>

/* What each thread knows of the holds that it is inside. */
typedef struct ad_fpu_thread {
    bool is_holding;          /* traps are held, and the flags will be restored */
    const femode_t *trapping; /* the caller's mode, if it had traps that are now held */
} ad_fpu_thread;

/* The state that one of the macros restores at the end of its block. */
typedef struct ad_fpu_scope {
    bool is_open, saved_flags, saved_mode;
    int flags;
    femode_t mode;
    ad_fpu_thread outer;
} ad_fpu_scope;

/* Declares a scope, and calls `open` on it if the condition holds. */
#define AD_FPU_SCOPE(condition, open, ...)                                                         \
    __attribute__((cleanup(ad_fpu_close_if_open))) ad_fpu_scope open##_scope;                      \
    if ((open##_scope.is_open = (condition)))                                                      \
    open(&open##_scope, ##__VA_ARGS__)

/* Holds traps. The exceptions that the block raises leave no flag behind. */
#define AD_HOLD_TRAPS AD_FPU_SCOPE(true, ad_fpu_hold_once)

/* A cheaper AD_HOLD_TRAPS, for calls that may take only nanoseconds. It does nothing unless traps
 * are on, so the block may leave exception flags raised. */
#define AD_HOLD_TRAPS_IF_ON AD_FPU_SCOPE(__builtin_expect(ad_fpu_traps_are_on(), 0), ad_fpu_hold)

/* Turns the traps that this thread holds back on. It goes around a call of the user's code. */
#define AD_RESUME_TRAPS AD_FPU_SCOPE(true, ad_fpu_resume)

/* Switches to the rounding direction, the treatment of subnormal numbers and the traps of
 * `mode`. */
#define AD_USE_FPU_MODE(mode) AD_FPU_SCOPE(true, ad_fpu_switch, mode)

/* Bits 7 to 12 of x86's MXCSR, each of which masks a trap. */
#define AD_TRAP_MASKS 0x1f80U

/* Whether any floating-point exception would trap on this thread. */
static inline bool ad_fpu_traps_are_on(void)
{
#ifdef __x86_64__
    /* fegetexcept would ask only the x87 unit. */
    return (~__builtin_ia32_stmxcsr() & AD_TRAP_MASKS) != 0;
#else
    return fegetexcept() > 0;
#endif
}

/* Whether this thread has the default rounding direction. */
static inline bool ad_fpu_rounds_to_nearest(void)
{
#ifdef __x86_64__
    /* Bits 13 and 14 of MXCSR give the direction. fegetround would ask only the x87 unit. */
    return (__builtin_ia32_stmxcsr() & 0x6000) == 0;
#else
    return fegetround() == FE_TONEAREST;
#endif
}

/* These implement the macros, and are not called directly. The first four open a scope. */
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
