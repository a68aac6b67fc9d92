/* Runs a launch on the GPU: it fills in the kernels' parameters, allocates their scratch memory,
 * and queues them. launch_memory.h explains slices. The order of the work is:
 *
 *     the hoisted kernels
 *     for each slice: the other kernels, then the final reduction of its warps' partial results
 *     the final reduction of the slices' results, if there are several
 *
 * If an item has outgrown an array (see arrays.h), the plan gets more rows for it, and all of that
 * is done again. Code that is not idempotent is run without its stores until no item does. */
#include "gpu/launch_memory.h"
#include "gpu/runtime/capture.h"
#include "ops/draws.h"
#include "view/memory.h"

#include <string.h>

enum {
    MOST_RESIDENT_BLOCKS = 2048 / AD_BLOCK /* on a multiprocessor */
};

_Static_assert((int)AD_NONFINITE_TOTALS_TALLY == (int)AD_TALLY_NONFINITE_TOTALS,
               "kernels keep that tally");

/* The host's image of ad_parameters (prelude.cuh). CUDA copies only as much as a kernel
 * declares. */
typedef struct parameters {
    ad_launch_header header;
    int64_t words[AD_MAX_PARAMETER_WORDS];
} parameters;

/* Reduces each row of partial results to one value, which goes to `total`. Each launch of the final
 * reduction shortens the rows, so `rows` and `spare` take turns as its input and its output. */
static ad_status reduce_rows(const ad_gpu_plan *plan, parameters *f, ad_partials rows,
                             ad_partials spare, ad_partials total)
{
    for (;;) {
        const size_t groups = AD_MAX(ad_divide_up((size_t)rows.length, AD_FINAL_GROUP), 1);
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
    size_t blocks = ad_divide_up(items, (size_t)AD_BLOCK * plan->partition.items_per_thread);
    /* Warps that refill their lanes run until no item is left. */
    if (plan->partition.refilled_loop != AD_REF_NONE)
        blocks = AD_MIN(blocks, (size_t)plan->multiprocessors * MOST_RESIDENT_BLOCKS);
    for (uint32_t k = begin; k < end; k++)
        AD_TRY(k < plan->partition.hoisted
                   ? ad_cuda_kernel_launch(plan->kernels[k], 1, 1, 0, f)
                   : ad_cuda_kernel_launch(plan->kernels[k], (unsigned)blocks, AD_BLOCK, 0, f));
    return AD_OK;
}

/* Queues all the kernels of a launch. If `has_totals`, the reductions go to the memory's totals,
 * and otherwise to their ports. A sizing run leaves out the final reductions. */
static ad_status queue(const ad_gpu_plan *plan, parameters *f, const ad_launch_memory *memory,
                       int64_t items, bool has_totals)
{
    ad_launch_header *header = &f->header;
    const bool reduces = plan->partition.reductions && !header->is_sizing;
    const ad_partials totals = has_totals ? memory->totals : (ad_partials){0};
    ad_partials slices = memory->slices, warps = memory->warps;
    header->scratch = memory->scratch;
    header->uniforms = memory->uniforms;
    header->storage = memory->storage;
    header->shares = (unsigned)memory->shares;
    header->leases = memory->leases;
    if (memory->counters) {
        header->tallies = plan->partition.has_tallies ? memory->counters : NULL;
        header->needed_rows = (unsigned *)(memory->counters + AD_MAX_TALLIES);
        AD_TRY(ad_cuda_memory.zero(memory->counters, memory->counter_bytes));
    }
    AD_TRY(launch_kernels(plan, f, 0, plan->partition.hoisted));
    for (header->first = 0; header->first < items; header->first += memory->slice) {
        header->end = AD_MIN(header->first + memory->slice, items);
        warps.length = (long long)ad_divide_up((size_t)(header->end - header->first), AD_WARP);
        header->partials = warps;
        if (memory->leases)
            AD_TRY(ad_cuda_memory.zero(memory->leases, memory->lease_bytes));
        AD_TRY(launch_kernels(plan, f, plan->partition.hoisted, plan->partition.count));
        if (reduces)
            AD_TRY(reduce_rows(
                plan, f, warps, memory->groups,
                memory->slice_count > 1
                    ? (ad_partials){.data = slices.data + slices.length, .stride = slices.stride}
                    : totals));
        slices.length++;
    }
    if (reduces && memory->slice_count != 1)
        AD_TRY(reduce_rows(plan, f, slices, memory->groups, totals));
    return AD_OK;
}

/* Gives each growing array the rows that the plan has for it, and returns the rows of a share. */
static size_t lay_out_arrays(const ad_gpu_plan *plan, parameters *f)
{
    int64_t *starts = f->words + 2 * plan->rank + plan->numbers + 1;
    const size_t count = plan->partition.arrays.growing.count;
    starts[0] = plan->partition.arrays.fixed_rows;
    for (size_t g = 0; g < count; g++)
        starts[g + 1] = starts[g] + atomic_load(&plan->growing[g].rows);
    f->header.share_rows = starts[count];
    return (size_t)starts[count];
}

/* Gives an array at least the rows that an item has needed. A quarter more, and at least twice as
 * many as it had, keep the runs few where the needs rise by little. */
static ad_status grow(ad_growing_array *array, uint32_t needed)
{
    if (needed > array->most_rows)
        return ad_fail(AD_ERROR_INTERNAL, "an item needs more of an array than its size");
    uint32_t rows = atomic_load(&array->rows);
    while (rows < needed) {
        const uint64_t more = AD_MAX(2 * (uint64_t)rows, (uint64_t)needed + needed / 4);
        if (atomic_compare_exchange_weak(&array->rows, &rows,
                                         (uint32_t)AD_MIN(more, array->most_rows)))
            break;
    }
    return AD_OK;
}

/* Waits for the counters. It gives the launch its tallies, and grows the arrays that items have
 * outgrown. */
static ad_status read_counters(const ad_gpu_plan *plan, const ad_launch_memory *memory,
                               const ad_launch *launch, bool *outgrown)
{
    struct {
        int64_t tallies[AD_MAX_TALLIES];
        uint32_t needed_rows[AD_MAX_PARAMETER_WORDS];
    } counters;
    AD_TRY(ad_cuda_memory.to_host(&counters, memory->counters, memory->counter_bytes));
    if (launch->tallies)
        memcpy(launch->tallies, counters.tallies, sizeof counters.tallies);
    for (size_t g = 0; g < plan->partition.arrays.growing.count; g++) {
        *outgrown |= counters.needed_rows[g] > 0;
        AD_TRY(grow(&plan->growing[g], counters.needed_rows[g]));
    }
    return AD_OK;
}

/* Runs all the items once, and fetches the totals and tallies that the launch asks for. They mean
 * nothing if *outgrown is set. */
static ad_status run_once(const ad_gpu_plan *plan, parameters *f, int64_t items,
                          const ad_launch *launch, bool *outgrown)
{
    __attribute__((cleanup(ad_launch_memory_free))) ad_launch_memory memory = {0};
    const size_t total_bytes = launch->totals ? plan->partition.reductions * sizeof(double) : 0;
    *outgrown = false;
    AD_TRY(ad_launch_memory_allocate(plan, items, lay_out_arrays(plan, f), &memory));
    AD_TRY(queue(plan, f, &memory, items, total_bytes > 0));
    if (total_bytes && !f->header.is_sizing)
        AD_TRY(ad_cuda_memory.to_host(launch->totals, memory.totals.data, total_bytes));
    if (memory.counters)
        return read_counters(plan, &memory, launch, outgrown);
    return launch->tallies ? ad_cuda_memory.fence() : AD_OK;
}

/* Runs the items, and again for as long as one of them outgrows an array. */
static ad_status run_with_enough_rows(const ad_gpu_plan *plan, parameters *f, int64_t items,
                                      const ad_launch *launch)
{
    const bool grows = plan->partition.arrays.growing.count > 0;
    if (grows)
        AD_TRY(ad_stream_check_wait());
    f->header.is_sizing = grows && !plan->partition.is_idempotent;
    bool outgrown = true;
    while (outgrown)
        AD_TRY(run_once(plan, f, items, launch, &outgrown));
    if (!f->header.is_sizing)
        return AD_OK;
    f->header.is_sizing = false;
    AD_TRY(run_once(plan, f, items, launch, &outgrown));
    if (outgrown)
        return ad_fail(AD_ERROR_UNSUPPORTED,
                       "on the GPU, the number of turns of an inner loop may not depend on what "
                       "the same body has stored, and its results are now incomplete; split the "
                       "body, or use host views");
    return AD_OK;
}

/* Runs a launch of so few items that latency is all it costs. The warps write their partial results
 * straight to host memory, and the host finishes the same tree. That saves a kernel and a copy. */
static ad_status run_small(const ad_gpu_plan *plan, parameters *f, int64_t items, double *staged,
                           double *totals)
{
    const size_t warps = ad_divide_up((size_t)items, AD_WARP);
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
    return items && plan->partition.reductions && plan->partition.count == 1 &&
           !plan->partition.slots && !plan->partition.has_tallies &&
           !ad_arrays_need_storage(&plan->partition.arrays) &&
           ad_divide_up((size_t)items, AD_WARP) * plan->partition.reductions <=
               AD_STAGING_BYTES / sizeof(double);
}

/* Writes the parameters that are the same for all slices, and returns the number of items. */
static int64_t fill_parameters(const ad_gpu_plan *plan, const ad_launch *launch, parameters *f)
{
    f->header = (ad_launch_header){.seed = launch->seed,
                                   .first_item = launch->first_item,
                                   .slots = plan->partition.slots,
                                   .steps = plan->steps,
                                   .constants = plan->constants};
    _Static_assert(AD_DRAW_KEYS == 2 * AD_PHILOX_ROUNDS, "each round has two keys");
    for (size_t round = 0; round < AD_PHILOX_ROUNDS; round++) {
        f->header.keys[2 * round] = AD_PHILOX_LOW_KEY(launch->seed, (unsigned)round);
        f->header.keys[2 * round + 1] = AD_PHILOX_HIGH_KEY(launch->seed, (unsigned)round);
    }
    int64_t *word = f->words, items = 1;
    for (size_t d = 0; d < plan->rank; d++) {
        items *= launch->extents[d];
        word[d] = launch->extents[d];
        word[plan->rank + d] = (int64_t)(UINT64_MAX / (uint64_t)AD_MAX(word[d], 1));
    }
    word += 2 * plan->rank;
    if (plan->numbers)
        memcpy(word, launch->numbers, plan->numbers * sizeof *word);
    /* The starts of the growing arrays are written for each run. */
    word += plan->numbers + 1 + plan->partition.arrays.growing.count + 1;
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
    const ad_status status = staged ? run_small(plan, &f, items, staged, launch->totals)
                                    : run_with_enough_rows(plan, &f, items, launch);
    if (plan->constants && status == AD_OK && ad_stream_capture() == AD_CAPTURED)
        atomic_store(&plan->is_captured, true);
    ad_staging_return(staged);
    return status;
}
