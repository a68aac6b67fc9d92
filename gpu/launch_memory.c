/* Chooses the length of a launch's slices, and lays out its memory: see launch_memory.h. */
#include "gpu/launch_memory.h"

#include "view/memory.h"

/* It keeps the count of a slice's blocks far below CUDA's limit on a grid. */
#define MAX_SLICE (INT64_C(1) << 30)

enum {
    /* The warps that a multiprocessor holds at most, of a kernel with 40 registers or more. */
    RESIDENT_WARPS = 48,
    /* Where shares are leased, the other parts may take one part in this many of the budget. */
    REST_FRACTION = 4
};

/* What the size of the memory depends on, but for the length of a slice. */
typedef struct request {
    const ad_gpu_plan *plan;
    int64_t items;
    size_t share_doubles;
    size_t leased_shares; /* the most shares, or 0 if each warp of a slice must have its own */
} request;

/* Returns the next part of the memory, or NULL while that is only being measured. */
static double *take(ad_launch_memory *memory, size_t doubles)
{
    double *part = memory->data ? memory->data + memory->bytes / sizeof(double) : NULL;
    memory->bytes += doubles * sizeof(double);
    return part;
}

static ad_partials take_partials(ad_launch_memory *memory, size_t reductions, size_t each)
{
    return (ad_partials){.data = take(memory, reductions * each), .stride = (long long)each};
}

/* Lays out the parts for slices of this length, from `data` on. With NULL it only measures. */
static ad_launch_memory lay_out(const request *r, int64_t slice, double *data)
{
    const ad_partition *partition = &r->plan->partition;
    const size_t blocks = ad_divide_up((size_t)AD_MIN(r->items, slice), AD_BLOCK);
    const size_t warps = blocks * (AD_BLOCK / AD_WARP), reductions = partition->reductions;
    ad_launch_memory m = {.data = data,
                          .slice = slice,
                          .slice_count = ad_divide_up((size_t)r->items, (size_t)slice),
                          .shares = r->leased_shares ? AD_MIN(r->leased_shares, warps) : warps};
    m.scratch = take(&m, blocks * AD_BLOCK * partition->slots);
    m.storage = take(&m, m.shares * r->share_doubles);
    m.warps = take_partials(&m, reductions, warps);
    m.groups =
        take_partials(&m, reductions, ad_divide_up(AD_MAX(warps, m.slice_count), AD_FINAL_GROUP));
    m.slices = take_partials(&m, reductions, m.slice_count);
    m.totals = take_partials(&m, reductions, 1);
    m.uniforms = take(&m, partition->uniforms);
    if (m.shares < warps || partition->refilled_loop != AD_REF_NONE) {
        m.lease_bytes = (AD_LEASE_COUNTERS + (m.shares < warps ? warps : 0)) * sizeof *m.leases;
        m.leases = (unsigned *)take(&m, ad_divide_up(m.lease_bytes, sizeof(double)));
    }
    if (partition->has_tallies || partition->arrays.growing.count) {
        m.counter_bytes = AD_MAX_TALLIES * sizeof *m.counters +
                          partition->arrays.growing.count * sizeof(unsigned);
        m.counters = (unsigned long long *)take(&m, ad_divide_up(m.counter_bytes, sizeof(double)));
    }
    return m;
}

/* The longest slice whose memory fits the budget, or the shortest there is. */
static int64_t longest_slice(request r, size_t budget)
{
    const int64_t items = r.items;
    int64_t slice = AD_BLOCK;
    for (; slice < AD_MIN(items, MAX_SLICE); slice *= 2) {
        r.items = 2 * slice;
        if (lay_out(&r, r.items, NULL).bytes > budget)
            break;
    }
    return slice;
}

/* Sets the request's leased shares, and returns the length of a slice. */
static int64_t fit(request *r, size_t budget)
{
    const ad_partition *partition = &r->plan->partition;
    if (!r->share_doubles || partition->count > partition->hoisted + 1)
        return longest_slice(*r, budget);
    const request rest = {.plan = r->plan, .items = r->items};
    const int64_t slice = longest_slice(rest, budget / REST_FRACTION);
    const size_t left = budget - AD_MIN(lay_out(&rest, slice, NULL).bytes, budget);
    const size_t affordable = AD_MAX(left / sizeof(double) / r->share_doubles, 1);
    r->leased_shares = AD_MIN(affordable, (size_t)r->plan->multiprocessors * RESIDENT_WARPS);
    return slice;
}

ad_status ad_launch_memory_allocate(const ad_gpu_plan *plan, int64_t items, size_t share_rows,
                                    ad_launch_memory *memory)
{
    *memory = (ad_launch_memory){0};
    request r = {.plan = plan, .items = items, .share_doubles = share_rows * AD_WARP};
    for (size_t budget = plan->memory_budget;;) {
        const int64_t slice = fit(&r, budget);
        const size_t bytes = lay_out(&r, slice, NULL).bytes;
        void *data = NULL;
        const ad_status status = bytes ? ad_cuda_memory.allocate(bytes, true, &data) : AD_OK;
        if (status == AD_OK)
            *memory = lay_out(&r, slice, data);
        if (status != AD_ERROR_MEMORY || (slice == AD_BLOCK && r.leased_shares <= 1) || !budget)
            return status;
        budget = AD_MIN(budget, bytes) / 2;
    }
}

void ad_launch_memory_free(ad_launch_memory *memory)
{
    if (memory->data)
        ad_cuda_memory.release(memory->data, memory->bytes, true);
}
