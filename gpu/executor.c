/* The CUDA executor: compiles the pieces, and queues them for one share of the
 * items after another. A share is a power of two, so it is a subtree of every sum. */
#include "program/executor.h"

#include "gpu/frame.h"
#include "gpu/pieces.h"
#include "gpu/runtime/kernel.h"
#include "view/memory.h"

#include <string.h>

enum {
    MAX_FRAME_WORDS = 32760 / 8, /* CUDA's limit on a kernel's parameters */
    MEMORY_FRACTION = 16         /* of the device's memory, for one launch's own use */
};
#define MAX_SHARE (INT64_C(1) << 30)

typedef struct plan {
    ad_pieces pieces; /* without its arrays */
    size_t rank, numbers, ports, memory_budget;
    size_t count;
    ad_kernel *kernels[]; /* the pieces, then the fold */
} plan;

typedef struct frame {
    ad_header header;
    int64_t words[MAX_FRAME_WORDS];
} frame;

/* A launch's own memory. Lengths are in doubles. */
typedef struct workspace {
    int64_t share;
    size_t scratch, warps, groups, shares, bytes;
    double *data;
} workspace;

static ad_status target(uint64_t *id)
{
    ad_device device;
    AD_TRY(ad_device_enter(&device));
    *id = device.id;
    return AD_OK;
}

static void release(void *code)
{
    plan *p = code;
    for (size_t k = 0; k < p->count; k++)
        ad_kernel_release(p->kernels[k]);
    free(p);
}

static ad_status prepare(ad_ir *ir, void **code)
{
    const size_t rank = (size_t)ir->rank;
    if (sizeof(ad_header) / 8 + rank + ir->numbers + 1 + (ir->ports.count + 1) * (2 + rank) >
        MAX_FRAME_WORDS)
        return ad_fail(AD_ERROR_LIMIT,
                       "%zu different accesses to views are more than one kernel can take; split "
                       "the loop",
                       ir->ports.count);
    ad_device device;
    AD_TRY(ad_device_enter(&device));
    __attribute__((cleanup(ad_pieces_free))) ad_pieces pieces;
    __attribute__((cleanup(ad_sources_free))) ad_sources sources = {0};
    AD_TRY(ad_pieces_cut(ir, &pieces));
    AD_TRY(ad_pieces_emit(ir, &pieces, &sources));
    plan *p = malloc(sizeof *p + sources.count * sizeof(ad_kernel *));
    if (!p)
        return ad_fail_memory();
    *p = (plan){
        pieces,       rank, ir->numbers, ir->ports.count, device.memory_bytes / MEMORY_FRACTION,
        sources.count};
    const ad_status status =
        ad_kernels_load((const char *const *)sources.items, sources.count, p->kernels);
    if (status == AD_OK)
        *code = p;
    else
        free(p);
    return status;
}

static size_t divide_up(size_t count, size_t size)
{
    return (count + size - 1) / size;
}

static workspace measure(const plan *p, int64_t items, int64_t share)
{
    const size_t blocks = divide_up((size_t)AD_MIN(items, share), AD_BLOCK);
    workspace w = {.share = share,
                   .scratch = blocks * AD_BLOCK * p->pieces.slots,
                   .warps = blocks * (AD_BLOCK / AD_WARP)};
    w.shares = divide_up((size_t)items, (size_t)share);
    w.groups = divide_up(AD_MAX(w.warps, w.shares), AD_FOLD_GROUP);
    w.bytes = sizeof(double) * (w.scratch + p->pieces.reductions * (w.warps + w.groups + w.shares) +
                                p->pieces.uniforms + (p->pieces.has_tallies ? AD_MAX_TALLIES : 0));
    return w;
}

/* Takes the largest share that fits the budget, and smaller ones if memory is short. */
static ad_status allocate(const plan *p, int64_t items, workspace *w)
{
    int64_t share = AD_BLOCK;
    while (share < AD_MIN(items, MAX_SHARE) &&
           measure(p, 2 * share, 2 * share).bytes <= p->memory_budget)
        share *= 2;
    for (;; share /= 2) {
        *w = measure(p, items, share);
        const ad_status status =
            w->bytes ? ad_cuda_memory.allocate(w->bytes, true, (void **)&w->data) : AD_OK;
        if (status != AD_ERROR_MEMORY || share == AD_BLOCK)
            return status;
    }
}

/* Folds each row to one value. The rows and `spare` take turns at holding the levels. */
static ad_status fold(const plan *p, frame *f, ad_partials rows, ad_partials spare,
                      ad_partials total)
{
    for (;;) {
        const size_t groups = AD_MAX(divide_up((size_t)rows.length, AD_FOLD_GROUP), 1);
        f->header.partials = rows;
        f->header.folded = groups > 1 ? spare : total;
        AD_TRY(ad_kernel_launch(p->kernels[p->pieces.count],
                                (unsigned)groups * p->pieces.reductions, AD_FOLD_BLOCK, 0, f));
        if (groups == 1)
            return AD_OK;
        spare = rows;
        rows = f->header.folded;
        rows.length = (long long)groups;
    }
}

static ad_status queue(const plan *p, frame *f, const workspace *w, int64_t items, int64_t *tallies)
{
    ad_header *header = &f->header;
    const size_t reductions = p->pieces.reductions, tally_bytes = AD_MAX_TALLIES * sizeof *tallies;
    ad_partials warps = {0}, groups = {0}, shares = {0};
    if (w->data) {
        header->scratch = w->data;
        warps = (ad_partials){w->data + w->scratch, 0, (long long)w->warps};
        groups = (ad_partials){warps.data + reductions * w->warps, 0, (long long)w->groups};
        shares = (ad_partials){groups.data + reductions * w->groups, 0, (long long)w->shares};
        header->uniforms = shares.data + reductions * w->shares;
        header->tallies = (unsigned long long *)(header->uniforms + p->pieces.uniforms);
    }
    if (p->pieces.has_tallies)
        AD_TRY(ad_cuda_memory.zero(header->tallies, tally_bytes));
    for (uint32_t k = 0; k < p->pieces.hoisted; k++)
        AD_TRY(ad_kernel_launch(p->kernels[k], 1, 1, 0, f));
    for (; header->first < items; header->first += w->share, shares.length++) {
        header->end = AD_MIN(header->first + w->share, items);
        const size_t count = (size_t)(header->end - header->first);
        warps.length = (long long)divide_up(count, AD_WARP);
        header->partials = warps;
        for (uint32_t k = p->pieces.hoisted; k < p->pieces.count; k++)
            AD_TRY(ad_kernel_launch(p->kernels[k], (unsigned)divide_up(count, AD_BLOCK), AD_BLOCK,
                                    0, f));
        if (reductions)
            AD_TRY(fold(p, f, warps, groups,
                        (ad_partials){w->shares > 1 ? shares.data + shares.length : NULL, 0,
                                      shares.stride}));
    }
    if (reductions && w->shares != 1)
        AD_TRY(fold(p, f, shares, groups, (ad_partials){0}));
    if (p->pieces.has_tallies)
        return ad_cuda_memory.to_host(tallies, header->tallies, tally_bytes);
    if (tallies)
        memset(tallies, 0, tally_bytes);
    return tallies ? ad_cuda_memory.fence() : AD_OK;
}

static ad_status run(const void *code, const ad_launch *launch)
{
    const plan *p = code;
    frame f;
    f.header = (ad_header){.slots = p->pieces.slots};
    int64_t *word = f.words, items = 1;
    for (size_t d = 0; d < p->rank; d++)
        items *= *word++ = launch->extents[d];
    if (p->numbers)
        memcpy(word, launch->numbers, p->numbers * sizeof *word);
    word += p->numbers + 1;
    for (size_t port = 0; port < p->ports; port++, word += 2 + p->rank)
        memcpy(word, &launch->places[port], (2 + p->rank) * sizeof *word);

    workspace w;
    AD_TRY(allocate(p, items, &w));
    const ad_status status = queue(p, &f, &w, items, launch->tallies);
    if (w.data)
        ad_cuda_memory.release(w.data, w.bytes, true);
    return status;
}

const ad_executor ad_cuda_executor = {target, prepare, run, release};
