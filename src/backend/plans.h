/* A plan is code that an executor has prepared to run. Plans are made on first use, cached under a
 * key of their owner's choosing, and shared by all threads. */
#ifndef AD_BACKEND_PLANS_H
#define AD_BACKEND_PLANS_H

#include "backend/jit.h"
#include "base/cache/cache.h"
#include "ir/passes/relax.h"

/* One plan. It is reference-counted through its entry in the cache. */
typedef struct ad_plan {
    ad_cache_entry entry;
    ad_jit jit;
    ad_relaxation relaxation; /* whether its code is relaxed, and how that has fared */
} ad_plan;

/* A cache of plans. All-zero bytes are an empty one without a bound. That suits an owner with few
 * keys, such as a program, which has one for each combination of its views' types and layouts. */
typedef struct ad_plans {
    ad_cache cache;
} ad_plans;

/* Writes the bound code of a plan that is not cached, and says whether it is relaxed. The code must
 * depend on nothing but the key and the cache's owner. */
typedef ad_status ad_plan_writer(const void *key, const void *context, ad_ir *ir, bool *relaxed);

/* Gives a reference to the plan that has these bytes as its key, for the space's current target.
 * If there is none, it is made from the code that `write` gives. */
ad_status ad_plans_get(ad_plans *plans, ad_space space, const void *key, size_t key_size,
                       ad_plan_writer *write, const void *context, ad_plan **result);

/* Drops the reference in a variable, which may hold NULL. The plan may then be evicted. */
void ad_plan_release(ad_plan **variable);
#define AD_SCOPED_PLAN __attribute__((cleanup(ad_plan_release))) ad_plan

/* Frees all the plans. None may be in use. */
void ad_plans_free(ad_plans *plans);

/* Runs the plan over the launch's items. Any number of threads may run one plan at once, so to
 * them it is constant, though the JIT may change its tier. */
static inline ad_status ad_plan_run(const ad_plan *plan, const ad_launch *launch)
{
    return ad_jit_run((ad_jit *)&plan->jit, launch);
}

#endif
