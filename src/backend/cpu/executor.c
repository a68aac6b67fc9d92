/* The CPU executor's plans, its choice of instruction set, and when it compiles. */
#include "backend/cpu/interpreter.h"
#include "base/fpu.h"
#include "ir/passes/passes.h"

#include <math.h>
#include <omp.h>
#include <stdatomic.h>
#include <string.h>

enum {
    /* From these lengths on, what a sweep needs would not stay in the cache. */
    LONG_INTERPRETED = 10000,
    LONG_COMPILED = 1000,
    SLOW = 10 /* operations that cost this much are kept, not computed again */
};

/* Code is compiled once the interpreter has lost about the time that compiling takes, or will
 * in the launch at hand. Work counts one thread's steps times items, about 8 in a nanosecond. */
#define WORK_TO_SEARCH(instructions) (1e7 + 1e4 * (double)(instructions))
#define WORK_TO_COMPILE(lines) (4e8 + 1e6 * (double)(lines))

#define HANDLERS(isa)                                                                              \
    {                                                                                              \
        ad_arithmetic_##isa, ad_transfers_##isa, ad_math_##isa, ad_scalar_##isa                    \
    }

typedef struct instruction_set {
    const char *name;
    ad_handler_set handlers;
    const char *flags[5]; /* for compiling kernels; none if vectors.h does not serve it */
} instruction_set;

static const instruction_set sets[] = {
    {"portable", HANDLERS(portable), {NULL}},
#ifdef __x86_64__
    {"avx2", HANDLERS(avx2), {"-mavx2", "-mfma", "-mno-avx512f"}},
    {"avx512", HANDLERS(avx512), {"-mavx2", "-mfma", "-mavx512f", "-mavx512dq"}},
#endif
};

/* Both plans give the same bits, so a thread may take either. */
typedef struct tiers {
    ad_cpu_plan interpreted, compiled;
    const instruction_set *set;
    bool recomputes;
    atomic_bool is_compiled;
    atomic_flag is_busy; /* held while the rest is used */
    double work, due;
    bool searched; /* the disk cache did not have it */
} tiers;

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

static void clear(ad_cpu_plan *plan)
{
    ad_ir_free(&plan->ir);
    ad_cpu_kernels_free(&plan->kernels);
    free(plan->scalars.items);
    free(plan->steps.items);
    free(plan->reductions.items);
    *plan = (ad_cpu_plan){0};
}

static void release(void *code)
{
    tiers *t = code;
    clear(&t->interpreted);
    clear(&t->compiled);
    free(t);
}

static ad_status compile(tiers *t, bool may_compile, size_t *lines)
{
    ad_cpu_plan *plan = &t->compiled;
    plan->handlers = &t->set->handlers;
    AD_TRY(ad_ir_copy(&t->interpreted.ir, &plan->ir));
    if (!t->recomputes && plan->ir.code.count > LONG_COMPILED)
        AD_TRY(ad_ir_recompute(&plan->ir, (ad_recompute_policy){.segment = 100, .keep = SLOW}));
    /* The width of a tile decides the order of scattered additions. */
    for (size_t i = 0; i < plan->ir.code.count; i++)
        if (ad_instr_has(&plan->ir.code.items[i], AD_SCATTERS))
            plan->lanes = t->interpreted.lanes;
    AD_SCOPED uint32_t *kernel_of = NULL;
    AD_SCOPED char *source = NULL;
    AD_TRY(ad_cpu_kernels_form(&plan->ir, plan->handlers->math, &kernel_of));
    AD_TRY(ad_cpu_lower(plan, kernel_of));
    AD_TRY(ad_cpu_kernels_print(&plan->kernels, &plan->ir, plan->handlers->math, &source, lines));
    if (!*lines)
        return AD_OK;
    AD_TRY(ad_cpu_kernels_load(&plan->kernels, source, t->set->flags, !may_compile));
    if (!plan->kernels.library)
        return AD_ERROR_UNSUPPORTED;
    atomic_store(&t->is_compiled, true);
    return AD_OK;
}

/* Whatever goes wrong, the interpreter goes on. */
static void warm(tiers *t, const ad_launch *launch)
{
    if (atomic_flag_test_and_set(&t->is_busy))
        return;
    double work = (double)t->interpreted.steps.count /
                  (launch->threads ? launch->threads : omp_get_max_threads());
    for (int d = 0; d < t->interpreted.ir.rank; d++)
        work *= (double)launch->extents[d];
    for (t->work += work; t->work >= t->due; t->searched = true) {
        size_t lines = 0;
        const bool missed = compile(t, t->searched, &lines) == AD_ERROR_UNSUPPORTED && !t->searched;
        t->due = missed ? WORK_TO_COMPILE(lines) : INFINITY;
        if (!atomic_load(&t->is_compiled))
            clear(&t->compiled);
    }
    atomic_flag_clear(&t->is_busy);
}

static ad_status start(tiers *t)
{
    ad_ir *ir = &t->interpreted.ir;
    AD_TRY(ad_cpu_speculate(ir, t->set->handlers.math));
    if ((t->recomputes = ir->code.count > LONG_INTERPRETED))
        AD_TRY(ad_ir_recompute(ir, (ad_recompute_policy){.segment = 200, .keep = SLOW}));
    AD_TRY(ad_cpu_lower(&t->interpreted, NULL));
    const ad_when when = ad_when_to_compile();
    /* Nothing may come between the parts of a call. */
    if (!t->set->flags[0] || ir->functions.count || when == AD_NEVER)
        return AD_OK;
    if (when == AD_ALWAYS)
        return compile(t, true, &(size_t){0});
    t->due = WORK_TO_SEARCH(ir->code.count);
    return AD_OK;
}

static ad_status prepare(ad_ir *ir, void **code)
{
    uint64_t set;
    AD_TRY(target(&set));
    tiers *t = malloc(sizeof *t);
    if (!t)
        return ad_fail_memory();
    *t = (tiers){.interpreted.handlers = &sets[set].handlers,
                 .set = &sets[set],
                 .is_busy = ATOMIC_FLAG_INIT,
                 .due = INFINITY};
    ad_ir_move(ir, &t->interpreted.ir);
    const ad_status status = start(t);
    if (status == AD_OK)
        *code = t;
    else
        release(t);
    return status;
}

static ad_status run(const void *code, const ad_launch *launch)
{
    AD_HOLD_TRAPS;
    tiers *t = (tiers *)code;
    /* libmvec reduces its arguments by rounding to nearest; in another direction, its sine is wrong
     * in the third digit. The portable kernels call libm, which is right in all. */
    if (!ad_fpu_rounds_to_nearest()) {
        ad_cpu_plan portable = t->interpreted;
        portable.handlers = &sets[0].handlers;
        return ad_cpu_run(&portable, launch);
    }
    if (!atomic_load(&t->is_compiled))
        warm(t, launch);
    return ad_cpu_run(atomic_load(&t->is_compiled) ? &t->compiled : &t->interpreted, launch);
}

const ad_executor ad_cpu_executor = {target, prepare, run, release};
