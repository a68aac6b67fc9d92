#include "base/fpu.h"

static _Thread_local const femode_t *trapping;

const femode_t *ad_fpu_trapping_mode(void)
{
    return trapping;
}

static void save_mode(ad_fpu_scope *scope)
{
    fegetmode(&scope->mode);
    scope->outer_trapping = trapping;
}

void ad_fpu_hold(ad_fpu_scope *scope)
{
    scope->flags = fetestexcept(FE_ALL_EXCEPT);
    scope->changed_mode = ad_fpu_traps_are_on();
    if (scope->changed_mode) {
        save_mode(scope);
        trapping = &scope->mode;
        fedisableexcept(FE_ALL_EXCEPT);
    }
}

void ad_fpu_switch(ad_fpu_scope *scope, const femode_t *mode)
{
    scope->flags = fetestexcept(FE_ALL_EXCEPT);
    scope->changed_mode = true;
    save_mode(scope);
    trapping = NULL;
    /* The x87 unit traps as soon as a raised flag is unmasked. Clearing is slow, so the inexact
     * flag, which is always raised and which no program can trap on, is left. */
    if (scope->flags & ~FE_INEXACT)
        feclearexcept(scope->flags);
    fesetmode(mode);
}

void ad_fpu_close(const ad_fpu_scope *scope)
{
    const int flags = fetestexcept(FE_ALL_EXCEPT);
    if (flags & ~scope->flags)
        feclearexcept(flags & ~scope->flags);
    if (scope->flags & ~flags)
        fesetexcept(scope->flags & ~flags);
    if (scope->changed_mode) {
        fesetmode(&scope->mode);
        trapping = scope->outer_trapping;
    }
}
