/* The CPU executor's plans, and its choice of instruction set. */
#include "cpu/steps.h"
#include "program/passes.h"

#include <string.h>

enum {
    LONG_CODE = 10000
};

static const struct {
    const char *name;
    ad_kernel_set kernels;
} sets[] = {
    {"portable", {ad_arithmetic_portable, ad_transfers_portable}},
#ifdef __x86_64__
    {"avx2", {ad_arithmetic_avx2, ad_transfers_avx2}},
    {"avx512", {ad_arithmetic_avx512, ad_transfers_avx512}},
#endif
};

static ad_status target(uint64_t *set)
{
    *set = 0;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        *set = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") ? 2 : 1;
#endif
    const char *cap = getenv("ADTAPE_ISA");
    for (uint64_t s = 0; cap && s < *set; s++)
        if (!strcmp(cap, sets[s].name))
            *set = s;
    return AD_OK;
}

static void release(void *code)
{
    ad_cpu_plan *plan = code;
    ad_ir_free(&plan->ir);
    free(plan->scalars.items);
    free(plan->steps.items);
    free(plan->reductions.items);
    free(plan);
}

static ad_status prepare(ad_ir *ir, void **code)
{
    uint64_t set;
    AD_TRY(target(&set));
    /* What a long sweep needs would not stay in the cache; only slow operations are worth keeping.
     */
    if (ir->code.count > LONG_CODE)
        AD_TRY(ad_ir_recompute(ir, (ad_recompute_policy){.stretch = 200, .keep = 10}));
    ad_cpu_plan *plan = calloc(1, sizeof *plan);
    if (!plan)
        return ad_fail_memory();
    plan->kernels = &sets[set].kernels;
    ad_ir_move(ir, &plan->ir);
    const ad_status status = ad_cpu_lower(plan);
    if (status == AD_OK)
        *code = plan;
    else
        release(plan);
    return status;
}

const ad_executor ad_cpu_executor = {target, prepare, ad_cpu_run, release};
