/* Finds plans in their cache, and makes those that are missing. */
#include "backend/plans.h"

#include "base/fpu.h"

static void destroy(void *entry)
{
    ad_plan *plan = entry;
    ad_jit_free(&plan->jit);
    free(plan);
}

ad_status ad_plans_get(ad_plans *plans, ad_space space, const void *key, size_t key_size,
                       ad_plan_writer *write, const void *context, ad_plan **result)
{
    const ad_executor *executor = ad_executor_of(space);
    uint64_t target;
    AD_TRY(executor->target(&target));
    const ad_hash hash = ad_hash_add((ad_hash){.high = space, .low = target}, key, key_size);
    *result = ad_cache_find(&plans->cache, hash);
    if (*result)
        return AD_OK;

    AD_HOLD_TRAPS;
    AD_SCOPED_IR ir = {0};
    bool relaxed = false;
    AD_TRY(write(key, context, &ir, &relaxed));
    ad_plan *plan = malloc(sizeof *plan);
    if (!plan)
        return ad_fail_memory();
    *plan = (ad_plan){.relaxation = {.changed = relaxed}};
    const ad_status status = ad_jit_start(&plan->jit, executor, &ir);
    if (status != AD_OK) {
        free(plan);
        return status;
    }
    *result = ad_cache_add(&plans->cache, hash, &plan->entry, destroy);
    return AD_OK;
}

void ad_plan_release(ad_plan **variable)
{
    if (*variable)
        ad_cache_release(&(*variable)->entry);
    *variable = NULL;
}

void ad_plans_free(ad_plans *plans)
{
    ad_cache_clear(&plans->cache, destroy);
}
