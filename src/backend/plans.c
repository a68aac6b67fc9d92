/* No lock is held while code compiles. Threads that race to make one plan each
 * add their own, and the spare is never found again. */
#include "backend/plans.h"

#include "base/fpu.h"

#include <string.h>

ad_when ad_when_to_compile(void)
{
    const char *when = getenv("ADTAPE_COMPILE");
    if (when && !strcmp(when, "never"))
        return AD_NEVER;
    return when && !strcmp(when, "always") ? AD_ALWAYS : AD_WHEN_HOT;
}

ad_status ad_plans_get(ad_plans *plans, ad_space space, const void *key, size_t key_size,
                       ad_plan_writer *write, const void *context, ad_plan **result)
{
    const ad_executor *executor = ad_executor_of(space);
    uint64_t target;
    AD_TRY(executor->target(&target));
    for (ad_plan *plan = atomic_load(&plans->first); plan; plan = plan->next)
        if (plan->executor == executor && plan->target == target && plan->key_size == key_size &&
            !memcmp(plan->key, key, key_size)) {
            *result = plan;
            return AD_OK;
        }

    AD_HOLD_TRAPS;
    AD_SCOPED_IR ir = {0};
    bool relaxed = false;
    void *code;
    AD_TRY(write(key, context, &ir, &relaxed));
    AD_TRY(executor->prepare(&ir, &code));
    ad_plan *plan = malloc(sizeof *plan + key_size);
    if (!plan) {
        executor->release(code);
        return ad_fail_memory();
    }
    *plan = (ad_plan){atomic_load(&plans->first), executor, target, code, relaxed, false, key_size};
    memcpy(plan->key, key, key_size);
    while (!atomic_compare_exchange_weak(&plans->first, &plan->next, plan))
        ;
    *result = plan;
    return AD_OK;
}

void ad_plans_free(ad_plans *plans)
{
    for (ad_plan *plan = atomic_exchange(&plans->first, NULL), *next; plan; plan = next) {
        next = plan->next;
        plan->executor->release(plan->code);
        free(plan);
    }
}
