/* The CUDA executor: its two tiers, and what they cost. The compiled tier is the code cut into
 * kernels. The interpreted tier is one fixed kernel that reads the code as bytecode. */
#include "base/cache/disk.h"
#include "gpu/costs.h"
#include "gpu/plan.h"
#include "gpu/runtime/capture.h"
#include "gpu/runtime/compile.h"
#include "gpu/runtime/context.h"
#include "view/memory.h"

#include <string.h>

enum {
    /* A launch may take one part in this many of the device's memory, for its scratch space and its
     * arrays. The rest is left to the application's views. */
    MEMORY_FRACTION = 16
};

/* Code that compiles within this many seconds is compiled before its first launch. The interpreter
 * is itself a kernel, which takes about half as long. */
#define QUICK_COMPILE 0.8

/* NVRTC runs on the host's cores, which launches leave idle, so it starts early. Code that has
 * hardly run is still not worth them. */
#define PATIENCE 0.01

/* What this executor gives the JIT as `code`. A tier that is not ready is NULL. */
typedef struct tiers {
    ad_gpu_plan *interpreted, *compiled;
    ad_ir ir; /* until it is compiled, and then empty */
    ad_gpu_costs costs;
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
    if (!p)
        return;
    if (p->constants && !atomic_load(&p->is_captured))
        ad_cuda_memory.release(p->constants, p->device_bytes, false);
    free(p->ops);
    free(p->growing);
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

/* Copies to the device on the context's own stream. The thread's may be being captured, and a
 * background thread has only the default stream, which would wait for the program's work. */
static ad_status upload(void *destination, const void *source, size_t bytes)
{
    ad_context *context;
    AD_TRY(ad_context_enter(&context));
    AD_RELAX_CAPTURE_MODE;
    const char *const action = "copy code to the GPU";
    if (bytes)
        AD_TRY(ad_driver_status(
            ad_driver.cuMemcpyAsync(destination, source, bytes, context->stream), action));
    return ad_driver_status(ad_driver.cuStreamSynchronize(context->stream), action);
}

/* Copies the constants and the bytecode to the device, with room for prefetches past the end. All
 * bytecode has constants. */
static ad_status upload_data(ad_gpu_plan *p)
{
    const ad_partition *partition = &p->partition;
    const size_t constant_bytes = partition->constants.count * sizeof(double),
                 step_bytes = partition->steps.count * sizeof(ad_gpu_step);
    if (!constant_bytes)
        return AD_OK;
    p->device_bytes = constant_bytes + step_bytes + AD_STEPS_AHEAD * sizeof(ad_gpu_step);
    AD_TRY(ad_cuda_memory.allocate(p->device_bytes, false, (void **)&p->constants));
    p->steps = step_bytes ? (ad_gpu_step *)(p->constants + partition->constants.count) : NULL;
    AD_TRY(upload(p->constants, partition->constants.items, constant_bytes));
    return upload(p->steps, partition->steps.items, step_bytes);
}

/* Copies what launches need of the code's reductions and growing arrays. */
static ad_status describe_code(const ad_ir *ir, ad_gpu_plan *p)
{
    const ad_array_layout *arrays = &p->partition.arrays;
    p->ops = ad_array_new(p->partition.reductions, sizeof *p->ops);
    p->growing = ad_array_new(arrays->growing.count, sizeof *p->growing);
    if (!p->ops || !p->growing)
        return ad_fail_memory();
    uint8_t *op = p->ops;
    for (const ad_instr *instr = ir->code.items; instr < ir->code.items + ir->code.count; instr++) {
        memset(op, (int)ad_reduction_op(instr), ad_reductions_of(instr));
        op += ad_reductions_of(instr);
    }
    for (size_t g = 0; g < arrays->growing.count; g++)
        p->growing[g] =
            (ad_growing_array){.rows = AD_FIRST_ROWS, .most_rows = arrays->growing.items[g]};
    return AD_OK;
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
    ad_gpu_plan *p = ad_array_new(1, sizeof *p + sources.count * sizeof(ad_cuda_kernel *));
    if (!p)
        return ad_fail_memory();
    *p = (ad_gpu_plan){.partition = partition,
                       .rank = (size_t)ir->rank,
                       .numbers = ir->numbers,
                       .ports = ir->ports.count,
                       .memory_budget = device.memory_bytes / MEMORY_FRACTION,
                       .multiprocessors = device.multiprocessors,
                       .count = sources.count};
    ad_status status = describe_code(ir, p);
    if (status == AD_OK)
        status =
            ad_cuda_kernels_load((const char *const *)sources.items, sources.count, p->kernels);
    if (status == AD_OK)
        status = upload_data(p);
    if (status == AD_OK)
        *result = p;
    else
        free_plan(p);
    return status;
}

/* A hash of all that the code's kernels depend on. Its constants are not in their sources. */
static ad_status hash_code(const ad_ir *ir, ad_hash *key)
{
    ad_device device;
    AD_TRY(ad_device_enter(&device));
    *key = ad_hash_add(ad_compile_key("", device.architecture), ir->code.items,
                       ir->code.count * sizeof *ir->code.items);
    for (const ad_port *port = ir->ports.items; port < ir->ports.items + ir->ports.count; port++) {
        const uint32_t fields[] = {port->type,      port->order,        port->same_strides_distance,
                                   port->rewritten, (uint32_t)ir->rank, ir->numbers};
        *key = ad_hash_add(*key, fields, sizeof fields);
    }
    return AD_OK;
}

/* The keys of kernels are known only once their sources are printed, and a plan needs all of them.
 * So slow compiling leaves a one-byte marker in the disk cache, under a hash of the IR. If kernels
 * are evicted and the marker is not, a lookup compiles them again. */
static ad_status compile(void *code, bool only_if_cached, ad_jit_costs *costs, bool *compiled)
{
    (void)costs;
    tiers *t = code;
    ad_disk markers = {0}; /* it stays off for code that compiles quickly */
    ad_hash key = {0};
    if (t->costs.compile > QUICK_COMPILE) {
        ad_disk_locate(&markers);
        AD_TRY(hash_code(&t->ir, &key));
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
    size_t growing = 0;
    for (size_t i = 0; i < ir->code.count; i++)
        growing += ad_array_grows(&ir->code.items[i]);
    if (growing > AD_MAX_PARAMETER_WORDS / 2)
        return ad_fail(
            AD_ERROR_LIMIT,
            "the derivatives of %zu loops of unknown length are more than one kernel can "
            "take; put them in an outer ad_for",
            growing);
    if (sizeof(ad_launch_header) / 8 + 2 * rank + ir->numbers + 1 + growing + 1 +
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
    ad_gpu_costs estimates;
    AD_TRY(ad_gpu_estimate(ir, &estimates));
    tiers *t = ad_array_new(1, sizeof *t);
    if (!t)
        return ad_fail_memory();
    t->costs = estimates;
    *costs = (ad_jit_costs){.lookup = 0,
                            .compile = estimates.compile > QUICK_COMPILE ? estimates.compile : 0};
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
    return t->costs.each_launch + t->costs.each_item * items;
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
