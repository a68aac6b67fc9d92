/* Plans, each made on first use and then shared by all threads. */
#ifndef AD_BACKEND_PLANS_H
#define AD_BACKEND_PLANS_H

#include "backend/executor.h"

#include <stdatomic.h>

typedef struct ad_plan {
    struct ad_plan *next;
    const ad_executor *executor;
    uint64_t target;
    void *code;
    bool relaxed;            /* see ad_ir_relax */
    _Atomic bool distrusted; /* it is relaxed, and has given a NaN that zero would have beaten */
    size_t key_size;
    char key[];
} ad_plan;

/* All-zero bytes are the empty list. Plans stay until the list is freed. */
typedef struct ad_plans {
    _Atomic(ad_plan *) first;
} ad_plans;

/* Writes bound code. It must depend on nothing but the key and the list's owner. */
typedef ad_status ad_plan_writer(const void *key, const void *context, ad_ir *ir, bool *relaxed);

/* Keys are compared as bytes. */
ad_status ad_plans_get(ad_plans *plans, ad_space space, const void *key, size_t key_size,
                       ad_plan_writer *write, const void *context, ad_plan **result);

void ad_plans_free(ad_plans *plans);

static inline ad_status ad_plan_run(const ad_plan *plan, const ad_launch *launch)
{
    return plan->executor->run(plan->code, launch);
}

#endif
