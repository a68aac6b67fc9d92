/* The CUDA executor: its two tiers, and what they cost. The compiled tier is the code cut into
 * kernels. The interpreted tier is one fixed kernel that reads the code as bytecode. */
#include "base/cache/disk.h"
#include "gpu/plan.h"
#include "view/memory.h"

#include <omp.h>

enum {
    /* A launch may take one part in this many of the device's memory, for its scratch space. The
     * rest is left to the application's views. */
    MEMORY_FRACTION = 16,
    /* Code of this many instructions takes ten seconds to compile, even on many cores. Up to here,
     * compiling counts as free, so it comes before the first launch: the interpreter is much
     * slower, and is itself a kernel that must be compiled. */
    LONG_CODE = 100000
};

/* The costs of long code for the JIT, in seconds per instruction. NVRTC takes about 1.3 ms of one
 * core, and runs on all of them. Half of that is counted, which favours long runs over short ones.
 */
#define SECONDS_TO_INTERPRET(items) (3e-7 + 3e-12 * (items))
#define SECONDS_TO_COMPILE (1.3e-3 / 2 / omp_get_max_threads())

/* NVRTC runs on the host's cores, which launches leave idle, so it starts early. Code that has
 * hardly run is still not worth them. */
#define PATIENCE 0.01

/* What this executor gives the JIT as `code`. A tier that is not ready is NULL. */
typedef struct tiers {
    ad_gpu_plan *interpreted, *compiled;
    ad_ir ir; /* until it is compiled, and then empty */
} tiers;

static ad_status target(uint64_t *id)
{
    ad_device device;
    AD_TRY(ad_device_enter(&device));
    *id = device.id;
    return AD_OK;
}

static void free_plan(ad_gpu_plan *p)
{
    for (size_t k = 0; p && k < p->count; k++)
        ad_cuda_kernel_release(p->kernels[k]);
    if (p && p->steps && !atomic_load(&p->steps_are_captured))
        ad_cuda_memory.release(p->steps, p->step_bytes, false);
    free(p);
}

static void release(void *code)
{
    tiers *t = code;
    free_plan(t->interpreted);
    free_plan(t->compiled);
    ad_ir_free(&t->ir);
    free(t);
    ad_cuda_memory.trim(); /* gives back the scratch memory that its launches used */
}

/* Copies the bytecode, if there is any, to the device, with room for prefetches past its end. */
static ad_status upload_steps(ad_gpu_plan *p)
{
    p->step_bytes = p->partition.steps.count * sizeof(ad_gpu_step);
    if (!p->step_bytes)
        return AD_OK;
    AD_TRY(ad_cuda_memory.allocate(p->step_bytes + AD_STEPS_AHEAD * sizeof(ad_gpu_step), false,
                                   &p->steps));
    return ad_cuda_memory.from_host(p->steps, p->partition.steps.items, p->step_bytes);
}

/* Partitions the code for one tier, which rewrites it, and loads the kernels. */
static ad_status make_plan(ad_ir *ir, ad_tier tier, ad_gpu_plan **result)
{
    ad_device device;
    AD_TRY(ad_device_enter(&device));
    __attribute__((cleanup(ad_partition_free))) ad_partition partition;
    __attribute__((cleanup(ad_cuda_sources_free))) ad_cuda_sources sources = {0};
    AD_TRY((tier == AD_TIER_INTERPRETED ? ad_partition_encode : ad_partition_cut)(ir, &partition));
    AD_TRY(ad_partition_print(ir, &partition, &sources));
    ad_gpu_plan *p =
        malloc(sizeof *p + sources.count * sizeof(ad_cuda_kernel *) + partition.reductions);
    if (!p)
        return ad_fail_memory();
    *p = (ad_gpu_plan){.partition = partition,
                       .rank = (size_t)ir->rank,
                       .numbers = ir->numbers,
                       .ports = ir->ports.count,
                       .memory_budget = device.memory_bytes / MEMORY_FRACTION,
                       .ops = (uint8_t *)(p->kernels + sources.count),
                       .count = sources.count};
    for (size_t i = 0, r = 0; i < ir->code.count; i++)
        if (ad_instr_has(&ir->code.items[i], AD_REDUCES))
            p->ops[r++] = ir->code.items[i].op;
    ad_status status =
        ad_cuda_kernels_load((const char *const *)sources.items, sources.count, p->kernels);
    if (status == AD_OK)
        status = upload_steps(p);
    if (status == AD_OK)
        *result = p;
    else
        free_plan(p);
    return status;
}

/* The keys of kernels are known only once their sources are printed, and a plan needs all of them.
 * So compiling long code leaves a one-byte marker in the disk cache, under a hash of the IR. If
 * kernels are evicted and the marker is not, a lookup compiles them again. */
static ad_status compile(void *code, bool only_if_cached, ad_jit_costs *costs, bool *compiled)
{
    (void)costs;
    tiers *t = code;
    ad_disk markers = {0}; /* it stays off for short code */
    ad_hash key = {0};
    if (t->ir.code.count > LONG_CODE) {
        ad_disk_locate(&markers);
        key = ad_hash_add(key, t->ir.code.items, t->ir.code.count * sizeof *t->ir.code.items);
    }
    AD_SCOPED char *marker = ad_disk_read(&markers, key).data;
    if (only_if_cached && !marker)
        return AD_OK;
    AD_SCOPED_IR ir = {0};
    ad_ir_move(&t->ir, &ir);
    AD_TRY(make_plan(&ir, AD_TIER_COMPILED, &t->compiled));
    *compiled = true;
    ad_disk_write(&markers, key, (ad_binary){.data = &(char){1}, .bytes = 1});
    return AD_OK;
}

static ad_status prepare_interpreter(void *code)
{
    tiers *t = code;
    AD_SCOPED_IR ir = {0};
    AD_TRY(ad_ir_copy(&t->ir, &ir));
    return make_plan(&ir, AD_TIER_INTERPRETED, &t->interpreted);
}

/* Refuses code that no kernel can run. The words that it counts are those of ad_parameters. */
static ad_status check_code(const ad_ir *ir)
{
    const size_t rank = (size_t)ir->rank;
    if (sizeof(ad_launch_header) / 8 + 2 * rank + ir->numbers + 1 +
            (ir->ports.count + 1) * (2 + rank) >
        AD_MAX_PARAMETER_WORDS)
        return ad_fail(AD_ERROR_LIMIT,
                       "%zu different accesses to views are more than one kernel can take; split "
                       "the loop",
                       ir->ports.count);
    for (size_t i = 0; i < ir->code.count; i++)
        if (ad_instr_has(&ir->code.items[i], AD_CALLS))
            return ad_fail(AD_ERROR_UNSUPPORTED,
                           "\"%s\" is a C function, which the GPU cannot call; write it with "
                           "ad_rule, or run the batch on host views",
                           ir->functions.items[ir->code.items[i].function]->spec.name);
    return AD_OK;
}

static ad_status prepare(ad_ir *ir, void **code, ad_jit_costs *costs)
{
    AD_TRY(check_code(ir));
    tiers *t = ad_array_new(1, sizeof *t);
    if (!t)
        return ad_fail_memory();
    const size_t length = ir->code.count;
    *costs = (ad_jit_costs){
        .lookup = 0, .compile = length > LONG_CODE ? (double)length * SECONDS_TO_COMPILE : 0};
    ad_ir_move(ir, &t->ir);
    *code = t;
    return AD_OK;
}

static double seconds_to_interpret(const void *code, const ad_launch *launch)
{
    const tiers *t = code;
    double items = 1;
    for (size_t d = 0; d < t->interpreted->rank; d++)
        items *= (double)launch->extents[d];
    return (double)t->ir.code.count * SECONDS_TO_INTERPRET(items);
}

static ad_status run(const void *code, ad_tier tier, const ad_launch *launch)
{
    const tiers *t = code;
    return ad_gpu_run(tier == AD_TIER_COMPILED ? t->compiled : t->interpreted, launch);
}

const ad_executor ad_cuda_executor = {.target = target,
                                      .use_target = ad_device_use,
                                      .prepare = prepare,
                                      .prepare_interpreter = prepare_interpreter,
                                      .compile = compile,
                                      .seconds_to_interpret = seconds_to_interpret,
                                      .run = run,
                                      .release = release,
                                      .patience = PATIENCE};
