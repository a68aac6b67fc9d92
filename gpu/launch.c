/* Queues a plan's kernels for one slice of the items after another. A slice is a power of two,
 * so it is a subtree of every sum. */
#include "gpu/plan.h"
#include "gpu/runtime/capture.h"
#include "view/memory.h"

#include <string.h>

#define MAX_SLICE (INT64_C(1) << 30)

_Static_assert((int)AD_NONFINITE_TOTALS_TALLY == (int)AD_TALLY_NONFINITE_TOTALS,
               "kernels keep that tally");

typedef struct parameters {
    ad_launch_header header;
    int64_t words[AD_MAX_PARAMETER_WORDS];
} parameters;

/* A launch's own memory. Lengths are in doubles. */
typedef struct launch_memory {
    int64_t slice;
    size_t scratch, warps, groups, slices, bytes;
    double *data;
} launch_memory;

static size_t divide_up(size_t count, size_t size)
{
    return (count + size - 1) / size;
}

static launch_memory measure(const ad_gpu_plan *p, int64_t items, int64_t slice)
{
    const size_t blocks = divide_up((size_t)AD_MIN(items, slice), AD_BLOCK);
    launch_memory w = {.slice = slice,
                       .scratch = blocks * AD_BLOCK * p->partition.slots,
                       .warps = blocks * (AD_BLOCK / AD_WARP)};
    w.slices = divide_up((size_t)items, (size_t)slice);
    w.groups = divide_up(AD_MAX(w.warps, w.slices), AD_FINAL_GROUP);
    w.bytes = sizeof(double) *
              (w.scratch + p->partition.reductions * (w.warps + w.groups + w.slices + 1) +
               p->partition.uniforms + (p->partition.has_tallies ? AD_MAX_TALLIES : 0));
    return w;
}

/* Takes the largest slice that fits the budget, and smaller ones if memory is short. */
static ad_status allocate(const ad_gpu_plan *p, int64_t items, launch_memory *w)
{
    int64_t slice = AD_BLOCK;
    while (slice < AD_MIN(items, MAX_SLICE) &&
           measure(p, 2 * slice, 2 * slice).bytes <= p->memory_budget)
        slice *= 2;
    for (;; slice /= 2) {
        *w = measure(p, items, slice);
        const ad_status status =
            w->bytes ? ad_cuda_memory.allocate(w->bytes, true, (void **)&w->data) : AD_OK;
        if (status != AD_ERROR_MEMORY || slice == AD_BLOCK)
            return status;
    }
}

/* Folds each row to one value. The rows and `spare` take turns at holding the levels. */
static ad_status reduce_rows(const ad_gpu_plan *p, parameters *f, ad_partials rows,
                             ad_partials spare, ad_partials total)
{
    for (;;) {
        const size_t groups = AD_MAX(divide_up((size_t)rows.length, AD_FINAL_GROUP), 1);
        f->header.partials = rows;
        f->header.combined = groups > 1 ? spare : total;
        AD_TRY(ad_cuda_kernel_launch(p->kernels[p->partition.count],
                                     (unsigned)groups * p->partition.reductions, AD_FINAL_BLOCK, 0,
                                     f));
        if (groups == 1)
            return AD_OK;
        spare = rows;
        rows = f->header.combined;
        rows.length = (long long)groups;
    }
}

static ad_status launch_kernels(const ad_gpu_plan *p, const parameters *f, uint32_t begin,
                                uint32_t end)
{
    const size_t items = (size_t)(f->header.end - f->header.first);
    const size_t blocks = divide_up(items, (size_t)AD_BLOCK * p->partition.items_per_thread);
    for (uint32_t k = begin; k < end; k++)
        AD_TRY(k < p->partition.hoisted
                   ? ad_cuda_kernel_launch(p->kernels[k], 1, 1, 0, f)
                   : ad_cuda_kernel_launch(p->kernels[k], (unsigned)blocks, AD_BLOCK, 0, f));
    return AD_OK;
}

static ad_status queue(const ad_gpu_plan *p, parameters *f, const launch_memory *w, int64_t items,
                       const ad_launch *launch)
{
    ad_launch_header *header = &f->header;
    const size_t reductions = p->partition.reductions,
                 tally_bytes = AD_MAX_TALLIES * sizeof(int64_t);
    ad_partials warps = {0}, groups = {0}, slices = {0}, totals = {0};
    if (w->data) {
        header->scratch = w->data;
        warps = (ad_partials){w->data + w->scratch, 0, (long long)w->warps};
        groups = (ad_partials){warps.data + reductions * w->warps, 0, (long long)w->groups};
        slices = (ad_partials){groups.data + reductions * w->groups, 0, (long long)w->slices};
        totals = (ad_partials){slices.data + reductions * w->slices, 0, 1};
        header->uniforms = totals.data + reductions;
        if (p->partition.has_tallies)
            header->tallies = (unsigned long long *)(header->uniforms + p->partition.uniforms);
    }
    if (!launch->totals)
        totals.data = NULL;
    if (p->partition.has_tallies)
        AD_TRY(ad_cuda_memory.zero(header->tallies, tally_bytes));
    AD_TRY(launch_kernels(p, f, 0, p->partition.hoisted));
    for (; header->first < items; header->first += w->slice, slices.length++) {
        header->end = AD_MIN(header->first + w->slice, items);
        warps.length = (long long)divide_up((size_t)(header->end - header->first), AD_WARP);
        header->partials = warps;
        AD_TRY(launch_kernels(p, f, p->partition.hoisted, p->partition.count));
        if (reductions)
            AD_TRY(reduce_rows(p, f, warps, groups,
                               w->slices > 1
                                   ? (ad_partials){slices.data + slices.length, 0, slices.stride}
                                   : totals));
    }
    if (reductions && w->slices != 1)
        AD_TRY(reduce_rows(p, f, slices, groups, totals));
    if (totals.data)
        AD_TRY(ad_cuda_memory.to_host(launch->totals, totals.data, reductions * sizeof(double)));
    if (p->partition.has_tallies)
        return ad_cuda_memory.to_host(launch->tallies, header->tallies, tally_bytes);
    return launch->tallies ? ad_cuda_memory.fence() : AD_OK;
}

/* For few items, latency is all. The warps write to the host, which finishes the same tree. */
static ad_status run_small(const ad_gpu_plan *p, parameters *f, int64_t items, double *staged,
                           double *totals)
{
    const size_t warps = divide_up((size_t)items, AD_WARP);
    f->header.end = items;
    f->header.partials = (ad_partials){staged, (long long)warps, (long long)warps};
    AD_TRY(launch_kernels(p, f, 0, p->partition.count));
    AD_TRY(ad_cuda_memory.fence());
    for (size_t r = 0; r < p->partition.reductions; r++, staged += warps) {
        const ad_op op = p->ops[r];
        for (size_t size = 1; size < warps; size *= 2)
            for (size_t left = 0; left + size < warps; left += 2 * size)
                staged[left] = op == AD_OP_ADD
                                   ? staged[left] + staged[left + size]
                                   : ad_op_value(op, staged[left], staged[left + size], 0);
        totals[r] = ad_op_value(op, staged[0], ad_reduction_start(op), 0);
    }
    return AD_OK;
}

static bool is_small(const ad_gpu_plan *p, int64_t items)
{
    return items && p->partition.count == 1 && !p->steps && !p->partition.has_tallies &&
           divide_up((size_t)items, AD_WARP) * p->partition.reductions <=
               AD_STAGING_BYTES / sizeof(double);
}

ad_status ad_gpu_run(ad_gpu_plan *p, const ad_launch *launch)
{
    parameters f;
    f.header = (ad_launch_header){.seed = launch->seed,
                                  .first_item = launch->first_item,
                                  .slots = p->partition.slots,
                                  .steps = p->steps};
    int64_t *word = f.words, items = 1;
    for (size_t d = 0; d < p->rank; d++) {
        items *= word[d] = launch->extents[d];
        word[p->rank + d] = (int64_t)(UINT64_MAX / (uint64_t)AD_MAX(word[d], 1));
    }
    word += 2 * p->rank;
    if (p->numbers)
        memcpy(word, launch->numbers, p->numbers * sizeof *word);
    word += p->numbers + 1;
    for (size_t port = 0; port < p->ports; port++, word += 2 + p->rank)
        memcpy(word, &launch->places[port], (2 + p->rank) * sizeof *word);
    if (launch->tallies)
        memset(launch->tallies, 0, AD_MAX_TALLIES * sizeof *launch->tallies);

    double *staged = launch->totals && is_small(p, items) ? ad_staging_take() : NULL;
    launch_memory w = {0};
    ad_status status =
        staged ? run_small(p, &f, items, staged, launch->totals) : allocate(p, items, &w);
    if (!staged && status == AD_OK)
        status = queue(p, &f, &w, items, launch);
    if (p->steps && status == AD_OK && ad_stream_capture() == AD_CAPTURED)
        atomic_store(&p->steps_are_captured, true);
    ad_staging_return(staged);
    if (w.data)
        ad_cuda_memory.release(w.data, w.bytes, true);
    return status;
}
