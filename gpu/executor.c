/* The CUDA executor's plans, and when it compiles. */
#include "base/cache/disk.h"
#include "gpu/plan.h"
#include "view/memory.h"

#include <omp.h>
#include <stdatomic.h>

enum {
    MEMORY_FRACTION = 16, /* of the device's memory, for one launch's own use */
    LONG_CODE = 100000    /* which takes ten seconds to compile, even on many cores */
};

/* Long code is compiled once the interpreter has lost half the time that compiling takes. These
 * are seconds per instruction. */
#define TIME_TO_INTERPRET(items) (3e-7 + 3e-12 * (items))
#define TIME_TO_COMPILE (1.3e-3 / omp_get_max_threads())

/* Both plans give the same bits, so a thread may take either. */
typedef struct tiers {
    ad_gpu_plan *interpreted;
    _Atomic(ad_gpu_plan *) compiled;
    atomic_flag is_busy; /* held while the rest is used */
    ad_ir ir;            /* while it may yet be compiled */
    double lost;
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
    if (p && p->steps)
        ad_cuda_memory.release(p->steps, p->step_bytes, false);
    free(p);
}

static void release(void *code)
{
    tiers *t = code;
    free_plan(t->interpreted);
    free_plan(atomic_load(&t->compiled));
    ad_ir_free(&t->ir);
    free(t);
    ad_cuda_memory.trim(); /* of the scratch memory that its launches used */
}

static ad_status upload_steps(ad_gpu_plan *p)
{
    p->step_bytes = p->partition.steps.count * sizeof(ad_gpu_step);
    if (!p->step_bytes)
        return AD_OK;
    AD_TRY(ad_cuda_memory.allocate(p->step_bytes + AD_STEPS_AHEAD * sizeof(ad_gpu_step), false,
                                   &p->steps));
    return ad_cuda_memory.from_host(p->steps, p->partition.steps.items, p->step_bytes);
}

/* Rewrites the code. */
static ad_status make_plan(ad_ir *ir, bool interpreted, ad_gpu_plan **result)
{
    ad_device device;
    AD_TRY(ad_device_enter(&device));
    __attribute__((cleanup(ad_partition_free))) ad_partition partition;
    __attribute__((cleanup(ad_cuda_sources_free))) ad_cuda_sources sources = {0};
    AD_TRY((interpreted ? ad_partition_encode : ad_partition_cut)(ir, &partition));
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

/* An entry under this key says that the kernels of long code were put in the cache. */
static ad_hash key_of(const ad_ir *ir)
{
    return ad_hash_add((ad_hash){0}, ir->code.items, ir->code.count * sizeof *ir->code.items);
}

static bool was_compiled(const ad_ir *ir)
{
    ad_disk disk;
    ad_disk_locate(&disk);
    AD_SCOPED char *mark = ad_disk_read(&disk, key_of(ir)).data;
    return mark != NULL;
}

static ad_status compile(tiers *t)
{
    AD_SCOPED_IR ir = {0};
    ad_ir_move(&t->ir, &ir);
    const bool is_long = ir.code.count > LONG_CODE;
    const ad_hash key = is_long ? key_of(&ir) : (ad_hash){0};
    ad_gpu_plan *plan;
    AD_TRY(make_plan(&ir, false, &plan));
    atomic_store(&t->compiled, plan);
    if (is_long) {
        ad_disk disk;
        ad_disk_locate(&disk);
        ad_disk_write(&disk, key, (ad_binary){&(char){1}, 1});
    }
    return AD_OK;
}

static ad_status start(tiers *t)
{
    const ad_when when = ad_when_to_compile();
    if (when == AD_ALWAYS ||
        (when == AD_WHEN_HOT && (t->ir.code.count <= LONG_CODE || was_compiled(&t->ir))))
        return compile(t);
    AD_SCOPED_IR ir = {0};
    if (when == AD_NEVER)
        ad_ir_move(&t->ir, &ir);
    else
        AD_TRY(ad_ir_copy(&t->ir, &ir));
    return make_plan(&ir, true, &t->interpreted);
}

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

static ad_status prepare(ad_ir *ir, void **code)
{
    AD_TRY(check_code(ir));
    tiers *t = malloc(sizeof *t);
    if (!t)
        return ad_fail_memory();
    *t = (tiers){.is_busy = ATOMIC_FLAG_INIT};
    ad_ir_move(ir, &t->ir);
    const ad_status status = start(t);
    if (status == AD_OK)
        *code = t;
    else
        release(t);
    return status;
}

/* Whatever goes wrong, the interpreter goes on. */
static void warm(tiers *t, const ad_launch *launch)
{
    if (atomic_flag_test_and_set(&t->is_busy))
        return;
    double items = 1;
    for (size_t d = 0; d < t->interpreted->rank; d++)
        items *= (double)launch->extents[d];
    t->lost += TIME_TO_INTERPRET(items);
    if (t->ir.code.count && t->lost >= TIME_TO_COMPILE / 2)
        compile(t);
    atomic_flag_clear(&t->is_busy);
}

static ad_status run(const void *code, const ad_launch *launch)
{
    tiers *t = (tiers *)code;
    if (!atomic_load(&t->compiled))
        warm(t, launch);
    const ad_gpu_plan *compiled = atomic_load(&t->compiled);
    return ad_gpu_run(compiled ? compiled : t->interpreted, launch);
}

const ad_executor ad_cuda_executor = {target, prepare, run, release};
