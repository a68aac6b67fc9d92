/* Runs a launch on the GPU: it fills in the kernels' parameters, allocates their scratch memory,
 * and queues them.
 *
 * If the scratch memory of all the items would pass the plan's budget, they run in *slices*, one
 * after another. A slice's length is a power of two, so it is a subtree of every reduction, and
 * slicing changes no bit. The order of the work is:
 *
 *     the hoisted kernels
 *     for each slice: the other kernels, then the final reduction of its warps' partial results
 *     the final reduction of the slices' results, if there are several */
#include "gpu/plan.h"
#include "gpu/runtime/capture.h"
#include "view/memory.h"

#include <string.h>

/* It keeps the count of a slice's blocks far below CUDA's limit on a grid. */
#define MAX_SLICE (INT64_C(1) << 30)

_Static_assert((int)AD_NONFINITE_TOTALS_TALLY == (int)AD_TALLY_NONFINITE_TOTALS,
               "kernels keep that tally");

/* The host's image of ad_parameters (prelude.cuh). CUDA copies only as much as a kernel
 * declares. */
typedef struct parameters {
    ad_launch_header header;
    int64_t words[AD_MAX_PARAMETER_WORDS];
} parameters;

/* The device memory of one launch. It holds, in this order: the scratch memory, the partial results
 * of the warps, of their groups and of the slices, the totals, the uniforms and the tallies. */
typedef struct launch_memory {
    int64_t slice;                /* the items in each slice but the last */
    size_t scratch;               /* in doubles */
    size_t warps, groups, slices; /* the partial results of each reduction */
    size_t bytes;                 /* in all */
    double *data;
} launch_memory;

static size_t divide_up(size_t count, size_t size)
{
    return (count + size - 1) / size;
}

/* Works out the memory that a launch needs with slices of this length. */
static launch_memory measure(const ad_gpu_plan *plan, int64_t items, int64_t slice)
{
    const size_t blocks = divide_up((size_t)AD_MIN(items, slice), AD_BLOCK);
    launch_memory memory = {.slice = slice,
                            .scratch = blocks * AD_BLOCK * plan->partition.slots,
                            .warps = blocks * (AD_BLOCK / AD_WARP)};
    memory.slices = divide_up((size_t)items, (size_t)slice);
    memory.groups = divide_up(AD_MAX(memory.warps, memory.slices), AD_FINAL_GROUP);
    memory.bytes =
        sizeof(double) *
        (memory.scratch +
         plan->partition.reductions * (memory.warps + memory.groups + memory.slices + 1) +
         plan->partition.uniforms + (plan->partition.has_tallies ? AD_MAX_TALLIES : 0));
    return memory;
}

/* Takes the largest slice that fits the budget, and smaller ones if memory is short. */
static ad_status allocate(const ad_gpu_plan *plan, int64_t items, launch_memory *memory)
{
    int64_t slice = AD_BLOCK;
    while (slice < AD_MIN(items, MAX_SLICE) &&
           measure(plan, 2 * slice, 2 * slice).bytes <= plan->memory_budget)
        slice *= 2;
    for (;; slice /= 2) {
        *memory = measure(plan, items, slice);
        const ad_status status =
            memory->bytes ? ad_cuda_memory.allocate(memory->bytes, true, (void **)&memory->data)
                          : AD_OK;
        if (status != AD_ERROR_MEMORY || slice == AD_BLOCK)
            return status;
    }
}

/* Reduces each row of partial results to one value, which goes to `total`. Each launch of the final
 * reduction shortens the rows, so `rows` and `spare` take turns as its input and its output. */
static ad_status reduce_rows(const ad_gpu_plan *plan, parameters *f, ad_partials rows,
                             ad_partials spare, ad_partials total)
{
    for (;;) {
        const size_t groups = AD_MAX(divide_up((size_t)rows.length, AD_FINAL_GROUP), 1);
        f->header.partials = rows;
        f->header.combined = groups > 1 ? spare : total;
        AD_TRY(ad_cuda_kernel_launch(plan->kernels[plan->partition.count],
                                     (unsigned)groups * plan->partition.reductions, AD_FINAL_BLOCK,
                                     0, f));
        if (groups == 1)
            return AD_OK;
        spare = rows;
        rows = f->header.combined;
        rows.length = (long long)groups;
    }
}

/* Queues the kernels from `begin` up to `end`, for the slice that the parameters name. */
static ad_status launch_kernels(const ad_gpu_plan *plan, const parameters *f, uint32_t begin,
                                uint32_t end)
{
    const size_t items = (size_t)(f->header.end - f->header.first);
    const size_t blocks = divide_up(items, (size_t)AD_BLOCK * plan->partition.items_per_thread);
    for (uint32_t k = begin; k < end; k++)
        AD_TRY(k < plan->partition.hoisted
                   ? ad_cuda_kernel_launch(plan->kernels[k], 1, 1, 0, f)
                   : ad_cuda_kernel_launch(plan->kernels[k], (unsigned)blocks, AD_BLOCK, 0, f));
    return AD_OK;
}

/* Queues all the work of a launch, and fetches the totals and tallies that it asks for. */
static ad_status queue(const ad_gpu_plan *plan, parameters *f, const launch_memory *memory,
                       int64_t items, const ad_launch *launch)
{
    ad_launch_header *header = &f->header;
    const size_t reductions = plan->partition.reductions,
                 tally_bytes = AD_MAX_TALLIES * sizeof(int64_t);
    ad_partials warps = {0}, groups = {0}, slices = {0}, totals = {0};
    if (memory->data) {
        header->scratch = memory->data;
        warps = (ad_partials){.data = memory->data + memory->scratch,
                              .stride = (long long)memory->warps};
        groups = (ad_partials){.data = warps.data + reductions * memory->warps,
                               .stride = (long long)memory->groups};
        slices = (ad_partials){.data = groups.data + reductions * memory->groups,
                               .stride = (long long)memory->slices};
        totals = (ad_partials){.data = slices.data + reductions * memory->slices, .stride = 1};
        header->uniforms = totals.data + reductions;
        if (plan->partition.has_tallies)
            header->tallies = (unsigned long long *)(header->uniforms + plan->partition.uniforms);
    }
    /* Given no data, the final reduction writes the totals to their ports. */
    if (!launch->totals)
        totals.data = NULL;
    if (plan->partition.has_tallies)
        AD_TRY(ad_cuda_memory.zero(header->tallies, tally_bytes));
    AD_TRY(launch_kernels(plan, f, 0, plan->partition.hoisted));
    for (; header->first < items; header->first += memory->slice, slices.length++) {
        header->end = AD_MIN(header->first + memory->slice, items);
        warps.length = (long long)divide_up((size_t)(header->end - header->first), AD_WARP);
        header->partials = warps;
        AD_TRY(launch_kernels(plan, f, plan->partition.hoisted, plan->partition.count));
        if (reductions)
            AD_TRY(reduce_rows(
                plan, f, warps, groups,
                memory->slices > 1
                    ? (ad_partials){.data = slices.data + slices.length, .stride = slices.stride}
                    : totals));
    }
    if (reductions && memory->slices != 1)
        AD_TRY(reduce_rows(plan, f, slices, groups, totals));
    if (totals.data)
        AD_TRY(ad_cuda_memory.to_host(launch->totals, totals.data, reductions * sizeof(double)));
    if (plan->partition.has_tallies)
        return ad_cuda_memory.to_host(launch->tallies, header->tallies, tally_bytes);
    return launch->tallies ? ad_cuda_memory.fence() : AD_OK;
}

/* Runs a launch of so few items that latency is all it costs. The warps write their partial results
 * straight to host memory, and the host finishes the same tree. That saves a kernel and a copy. */
static ad_status run_small(const ad_gpu_plan *plan, parameters *f, int64_t items, double *staged,
                           double *totals)
{
    const size_t warps = divide_up((size_t)items, AD_WARP);
    f->header.end = items;
    f->header.partials =
        (ad_partials){.data = staged, .length = (long long)warps, .stride = (long long)warps};
    AD_TRY(launch_kernels(plan, f, 0, plan->partition.count));
    AD_TRY(ad_cuda_memory.fence());
    for (size_t r = 0; r < plan->partition.reductions; r++, staged += warps) {
        const ad_op op = plan->ops[r];
        for (size_t size = 1; size < warps; size *= 2)
            for (size_t left = 0; left + size < warps; left += 2 * size)
                staged[left] = op == AD_OP_ADD
                                   ? staged[left] + staged[left + size]
                                   : ad_op_value(op, staged[left], staged[left + size], 0);
        /* This turns a sum of -0 into +0, as the final reduction does. */
        totals[r] = ad_op_value(op, staged[0], ad_reduction_start(op), 0);
    }
    return AD_OK;
}

/* Whether run_small can serve: the launch needs no device memory, and its partial results fit a
 * staging slot. */
static bool is_small(const ad_gpu_plan *plan, int64_t items)
{
    return items && plan->partition.count == 1 && !plan->steps && !plan->partition.has_tallies &&
           divide_up((size_t)items, AD_WARP) * plan->partition.reductions <=
               AD_STAGING_BYTES / sizeof(double);
}

/* Writes the parameters that are the same for all slices, and returns the number of items. */
static int64_t fill_parameters(const ad_gpu_plan *plan, const ad_launch *launch, parameters *f)
{
    f->header = (ad_launch_header){.seed = launch->seed,
                                   .first_item = launch->first_item,
                                   .slots = plan->partition.slots,
                                   .steps = plan->steps};
    int64_t *word = f->words, items = 1;
    for (size_t d = 0; d < plan->rank; d++) {
        items *= launch->extents[d];
        word[d] = launch->extents[d];
        word[plan->rank + d] = (int64_t)(UINT64_MAX / (uint64_t)AD_MAX(word[d], 1));
    }
    word += 2 * plan->rank;
    if (plan->numbers)
        memcpy(word, launch->numbers, plan->numbers * sizeof *word);
    word += plan->numbers + 1;
    /* A place is its address, its column stride, and a stride for each dimension. */
    for (size_t port = 0; port < plan->ports; port++, word += 2 + plan->rank)
        memcpy(word, &launch->places[port], (2 + plan->rank) * sizeof *word);
    return items;
}

ad_status ad_gpu_run(ad_gpu_plan *plan, const ad_launch *launch)
{
    parameters f;
    const int64_t items = fill_parameters(plan, launch, &f);
    if (launch->tallies)
        memset(launch->tallies, 0, AD_MAX_TALLIES * sizeof *launch->tallies);

    double *staged = launch->totals && is_small(plan, items) ? ad_staging_take() : NULL;
    launch_memory memory = {0};
    ad_status status = staged ? run_small(plan, &f, items, staged, launch->totals)
                              : allocate(plan, items, &memory);
    if (!staged && status == AD_OK)
        status = queue(plan, &f, &memory, items, launch);
    if (plan->steps && status == AD_OK && ad_stream_capture() == AD_CAPTURED)
        atomic_store(&plan->steps_are_captured, true);
    ad_staging_return(staged);
    if (memory.data)
        ad_cuda_memory.release(memory.data, memory.bytes, true);
    return status;
}
