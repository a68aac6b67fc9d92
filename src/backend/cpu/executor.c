/* The CPU executor: its choice of instruction set, its two tiers, and what they cost. Each tier is
 * an ad_cpu_plan that the interpreter runs. In the compiled tier, most of the steps are kernels. */
#include "backend/cpu/interpreter.h"
#include "base/fpu.h"
#include "ir/passes/passes.h"

#include <math.h>
#include <omp.h>
#include <string.h>

enum {
    /* From these numbers of instructions on, the values that a reverse sweep needs would not stay
     * in the processor's cache, so it computes them again. Kernels do that so cheaply that it pays
     * for shorter code, and in shorter segments. */
    LONG_INTERPRETED = 10000,
    LONG_COMPILED = 1000,
    INTERPRETED_SEGMENT_COST = 200,
    COMPILED_SEGMENT_COST = 100,
    /* The result of an operation that costs this much is kept all the same. */
    WORTH_KEEPING = 10
};

/* The costs for the JIT. The interpreter does one step for about 8 items in a nanosecond. A lookup
 * has to form and print the kernels, whose text is its key. The compiler takes time to start, and
 * then time for each statement of the distinct kernels. */
#define SECONDS_PER_STEP_AND_ITEM 1.25e-10
#define SECONDS_TO_LOOK_UP(instructions) (1.25e-3 + 1.25e-6 * (double)(instructions))
#define SECONDS_TO_COMPILE(statements) (0.05 + 1.25e-4 * (double)(statements))

#define HANDLERS(isa)                                                                              \
    {                                                                                              \
        .arithmetic = ad_arithmetic_##isa, .transfers = ad_transfers_##isa, .math = ad_math_##isa, \
        .scalar = ad_scalar_##isa                                                                  \
    }

typedef struct instruction_set {
    const char *name; /* as in ADTAPE_ISA */
    ad_handler_set handlers;
    size_t width;         /* of its vectors, in doubles */
    const char *flags[5]; /* for compiling kernels, up to a NULL; none if it has no kernels */
} instruction_set;

/* The executor's targets, from the narrowest to the widest. */
enum {
    PORTABLE,
    AVX2,
    AVX512
};

static const instruction_set sets[] = {
    [PORTABLE] = {.name = "portable", .handlers = HANDLERS(portable)},
#ifdef __x86_64__
    [AVX2] = {.name = "avx2",
              .handlers = HANDLERS(avx2),
              .width = 4,
              .flags = {"-mavx2", "-mfma", "-mno-avx512f"}},
    [AVX512] = {.name = "avx512",
                .handlers = HANDLERS(avx512),
                .width = 8,
                .flags = {"-mavx2", "-mfma", "-mavx512f", "-mavx512dq"}},
#endif
};

/* What this executor gives the JIT as `code`. */
typedef struct tiers {
    ad_cpu_plan interpreted, compiled;
    atomic_bool awaits_loading; /* the compiled plan is built, and no thread has begun to load it */
    _Atomic(const ad_cpu_plan *) ready; /* the compiled plan, once it is loaded */
    const instruction_set *set;
    /* The steps for an item in the last interpreted launch, or before that an estimate. */
    _Atomic double work;
    bool recomputes; /* the interpreted code has already been through ad_ir_recompute */
} tiers;

/* The widest set that the processor has, unless ADTAPE_ISA names a narrower one. */
static ad_status target(uint64_t *set)
{
    *set = PORTABLE;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        *set =
            __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") ? AVX512 : AVX2;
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
    free(plan->facts);
    free(plan->array_numbers);
    free(plan->regions.items);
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

static ad_status recompute(ad_ir *ir, unsigned segment_cost)
{
    return ad_ir_recompute(ir,
                           (ad_recompute_policy){.segment = segment_cost, .keep = WORTH_KEEPING});
}

static ad_status build_interpreted_plan(tiers *t)
{
    ad_ir *ir = &t->interpreted.ir;
    AD_TRY(ad_cpu_speculate(ir, t->set->handlers.math));
    t->recomputes = ir->code.count > LONG_INTERPRETED;
    if (t->recomputes)
        AD_TRY(recompute(ir, INTERPRETED_SEGMENT_COST));
    return ad_cpu_lower(&t->interpreted, NULL);
}

static ad_status prepare(ad_ir *ir, void **code, ad_jit_costs *costs)
{
    uint64_t set;
    AD_TRY(target(&set));
    tiers *t = malloc(sizeof *t);
    if (!t)
        return ad_fail_memory();
    *t = (tiers){.interpreted.handlers = &sets[set].handlers, .set = &sets[set]};
    ad_ir_move(ir, &t->interpreted.ir);
    const ad_status status = build_interpreted_plan(t);
    if (status != AD_OK) {
        release(t);
        return status;
    }
    *code = t;
    t->work = t->interpreted.work;
    /* Without libmvec, nests would have no functions to call. */
    if (!t->set->flags[0] ||
        (!t->set->handlers.math[AD_BY_LANE] && !ad_ir_is_straight_line(&t->interpreted.ir)))
        *costs = (ad_jit_costs){.lookup = INFINITY, .compile = INFINITY};
    else
        *costs = (ad_jit_costs){.lookup = SECONDS_TO_LOOK_UP(t->interpreted.ir.code.count),
                                .compile = SECONDS_TO_COMPILE(0)};
    return AD_OK;
}

/* The plan is complete if this succeeds and its kernels have a binary to open. */
static ad_status build_compiled_plan(tiers *t, bool only_if_cached, ad_jit_costs *costs)
{
    ad_cpu_plan *plan = &t->compiled;
    ad_vector_math *const *math = t->set->handlers.math;
    plan->handlers = &t->set->handlers;
    plan->kernels.width = t->set->width;
    AD_TRY(ad_ir_copy(&t->interpreted.ir, &plan->ir));
    if (!t->recomputes && plan->ir.code.count > LONG_COMPILED)
        AD_TRY(recompute(&plan->ir, COMPILED_SEGMENT_COST));
    /* The width of a tile decides the order of scattered additions, so both tiers need the same. */
    for (size_t i = 0; i < plan->ir.code.count; i++)
        if (ad_instr_has(&plan->ir.code.items[i], AD_SCATTERS))
            plan->items = t->interpreted.items;
    AD_SCOPED uint32_t *kernel_of = NULL;
    AD_TRY(ad_cpu_kernels_form(&plan->ir, math, &kernel_of));
    AD_TRY(ad_cpu_lower(plan, kernel_of));
    if (!plan->kernels.list.count) {
        costs->compile = INFINITY;
        return AD_OK;
    }
    AD_SCOPED char *source = NULL;
    size_t statements;
    AD_TRY(
        ad_cpu_kernels_print(&plan->kernels, &plan->ir, plan->facts, math, &source, &statements));
    costs->compile = SECONDS_TO_COMPILE(statements);
    return ad_cpu_kernels_build(&plan->kernels, source, t->set->flags, only_if_cached);
}

static ad_status compile(void *code, bool only_if_cached, ad_jit_costs *costs, bool *compiled)
{
    tiers *t = code;
    const ad_status status = build_compiled_plan(t, only_if_cached, costs);
    *compiled = status == AD_OK && t->compiled.kernels.binary.data;
    if (*compiled)
        t->awaits_loading = true;
    else
        clear(&t->compiled);
    return status;
}

/* Launches call this too. It does nothing unless this thread is the first to find the plan built.
 */
static ad_status load(void *code)
{
    tiers *t = code;
    if (!t->awaits_loading || !atomic_exchange(&t->awaits_loading, false))
        return AD_OK;
    AD_TRY(ad_cpu_kernels_open(&t->compiled.kernels));
    t->ready = &t->compiled;
    return AD_OK;
}

/* A launch that could not use the compiled tier (see `run`) is no reason to compile. */
static double seconds_to_interpret(const void *code, const ad_launch *launch)
{
    const tiers *t = code;
    const ad_cpu_plan *plan = &t->interpreted;
    if (!ad_fpu_rounds_to_nearest())
        return 0;
    double seconds = SECONDS_PER_STEP_AND_ITEM * t->work;
    for (int d = 0; d < plan->ir.rank; d++)
        seconds *= (double)launch->extents[d];
    return seconds / (launch->threads ? launch->threads : omp_get_max_threads());
}

/* One thread promises atomic additions a fixed order. Within a region the tiers have different
 * ones: the interpreter takes a whole tile through each turn, and a nest one group through all. */
static bool needs_final_tier(const void *code, const ad_launch *launch)
{
    return launch->threads == 1 && ((const tiers *)code)->interpreted.scatters_in_region;
}

/* The interpreter measures the work, which tells the JIT and later launches what loops cost. */
static ad_status interpret(tiers *t, const ad_cpu_plan *plan, const ad_launch *launch)
{
    double work = t->work;
    const ad_cpu_next_tier next_tier = {.plan = &t->ready, .load = load, .code = t};
    AD_TRY(ad_cpu_run(plan, plan == &t->interpreted ? &next_tier : NULL, launch, &work));
    if (plan->regions.count)
        t->work = work;
    return AD_OK;
}

static ad_status run(const void *code, ad_tier tier, const ad_launch *launch)
{
    tiers *t = (tiers *)code;
    /* libmvec reduces its arguments by rounding to nearest; in another direction, its sine is wrong
     * in the third digit. The portable handlers call libm, which is right in all directions. */
    if (!ad_fpu_rounds_to_nearest()) {
        ad_cpu_plan portable = t->interpreted;
        portable.handlers = &sets[PORTABLE].handlers;
        return interpret(t, &portable, launch);
    }
    if (tier == AD_TIER_INTERPRETED || !t->ready)
        return interpret(t, &t->interpreted, launch);
    double work =
        t->interpreted.regions.count ? t->work / AD_STATEMENTS_PER_STEP : t->compiled.work;
    return ad_cpu_run(&t->compiled, NULL, launch, &work);
}

const ad_executor ad_cpu_executor = {.target = target,
                                     .prepare = prepare,
                                     .compile = compile,
                                     .load = load,
                                     .seconds_to_interpret = seconds_to_interpret,
                                     .needs_final_tier = needs_final_tier,
                                     .run = run,
                                     .release = release,
                                     .patience = 1,
                                     .changes_tier_midway = true};
