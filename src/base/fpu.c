/* Holding and restoring floating-point traps: see fpu.h. */
#include "base/fpu.h"

/* With the initial-exec model, an access needs no call to the dynamic loader. */
static _Thread_local ad_fpu_thread thread __attribute__((tls_model("initial-exec")));

void ad_fpu_hold(ad_fpu_scope *scope)
{
    scope->outer = thread;
    scope->flags = fetestexcept(FE_ALL_EXCEPT);
    scope->saved_flags = true;
    scope->saved_mode = ad_fpu_traps_are_on();
    thread.is_holding = true;
    if (scope->saved_mode) {
        fegetmode(&scope->mode);
        thread.trapping = &scope->mode;
        fedisableexcept(FE_ALL_EXCEPT);
#ifdef __x86_64__
        /* fedisableexcept leaves x86's trap for subnormal operands, which C has no name for. */
        __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | AD_TRAP_MASKS);
#endif
    }
}

/* Skips a hold inside another. Reading the environment takes some 25 ns, and even one small loop
 * passes through several holds. */
void ad_fpu_hold_once(ad_fpu_scope *scope)
{
    if (thread.is_holding)
        scope->is_open = false;
    else
        ad_fpu_hold(scope);
}

void ad_fpu_switch(ad_fpu_scope *scope, const femode_t *mode)
{
    scope->outer = thread;
    scope->flags = fetestexcept(FE_ALL_EXCEPT);
    scope->saved_flags = scope->saved_mode = true;
    fegetmode(&scope->mode);
    thread = (ad_fpu_thread){0};
    /* The x87 unit traps as soon as a raised flag is unmasked. Clearing is slow, so the inexact
     * flag, which nearly all arithmetic raises and so no program traps on, is left. */
    if (scope->flags & ~FE_INEXACT)
        feclearexcept(scope->flags);
    fesetmode(mode);
}

void ad_fpu_resume(ad_fpu_scope *scope)
{
    if (thread.trapping) {
        ad_fpu_switch(scope, thread.trapping);
        return;
    }
    /* No traps were held. But the callback may turn some on and call the library again, and that
     * call must not skip its hold. */
    scope->outer = thread;
    scope->saved_flags = scope->saved_mode = false;
    thread.is_holding = false;
}

void ad_fpu_close(const ad_fpu_scope *scope)
{
    if (scope->saved_flags) {
        const int flags = fetestexcept(FE_ALL_EXCEPT);
        if (flags & ~scope->flags)
            feclearexcept(flags & ~scope->flags);
        if (scope->flags & ~flags)
            fesetexcept(scope->flags & ~flags);
    }
    if (scope->saved_mode)
        fesetmode(&scope->mode);
    thread = scope->outer;
}
