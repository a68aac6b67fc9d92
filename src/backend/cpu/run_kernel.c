/* The handler that calls a compiled kernel, and what kernels call back. This file is compiled once
 * for each instruction set, whose name is in AD_ISA. */
#include "backend/cpu/handlers.h"

enum {
    /* A launch that accesses no more elements than this fits the second level of the cache, where
     * prefetching them only costs time. */
    CACHED_ELEMENTS = 1 << 17
};

static ad_cpu_access declare(ad_tile *tile, unsigned instr, long needed, long lanes)
{
    const ad_local_array *array = ad_cpu_declare_array(tile, instr, needed, 0, (size_t)lanes);
    if (!array)
        return (ad_cpu_access){0};
    return (ad_cpu_access){.data = array->data, .row_stride = (long)array->stride};
}

static void fill_context(ad_tile *tile)
{
    const ad_handler_set *handlers = tile->plan->handlers;
    if (!tile->context.tile)
        tile->context = (ad_kernel_context){.scalars = tile->memory,
                                            .failures = &tile->failures,
                                            .is_threaded = tile->is_threaded,
                                            .tile = tile,
                                            .math = handlers->math,
                                            .by_lane = handlers->math[AD_BY_LANE],
                                            .scalar = handlers->scalar,
                                            .declare = declare,
                                            .draw_shared = AD_FOR_ISA(ad_draw_shared),
                                            .draw_each = AD_FOR_ISA(ad_draw_each)};
    tile->context.slots = tile->memory + tile->first;
    tile->context.count = (long)tile->count;
}

static ad_cpu_access access_of(const ad_tile *tile, ad_ref ref, const ad_cpu_kernel *kernel)
{
    const ad_cpu_plan *plan = tile->plan;
    const ad_instr *instr = &plan->ir.code.items[ref];
    ad_cpu_access access = {0};
    if (plan->facts[ref].is_local && ref < kernel->begin) {
        const ad_local_array *array = &tile->arrays[plan->array_numbers[ref]];
        access.data = array->data + tile->first / AD_BUNDLE * array->stride;
        access.row_stride = (long)array->stride;
    } else if (instr->kind == AD_INDEX) {
        access.row_stride = (int)instr->dimension == plan->ir.rank - 1;
        access.column_stride = tile->index[instr->dimension];
    } else if (instr->kind != AD_ARRAY && instr->kind != AD_DRAW) {
        access = ad_cpu_access_of(tile, instr);
    }
    access.instr = ref;
    return access;
}

/* Whether this many columns are worth prefetching: each is contiguous, or else together they fill
 * more than half of each row. */
static inline bool is_dense(ad_cpu_access access, long columns)
{
    return access.row_stride == 1 || (access.column_stride == 1 && access.row_stride < 2 * columns);
}

/* Where the columns lie that the next tile will stage, with strides in bytes that give each bundle
 * and column a cache line of its own. If those are scattered, it names the same line for all. */
static ad_cpu_access next_columns(const ad_tile *tile, ad_ref ref)
{
    const ad_cpu_plan *plan = tile->plan;
    const ad_instr *array = &plan->ir.code.items[ref];
    const ad_cpu_access own = ad_cpu_access_of(tile, array);
    const long bytes = ad_element_bytes(plan->ir.ports.items[array->port].type);
    if (array->args[AD_ROW] || !is_dense(own, array->size))
        return (ad_cpu_access){.data = tile->memory};
    return (ad_cpu_access){.data = (char *)own.data + (long)plan->items * own.row_stride * bytes,
                           .row_stride = AD_BUNDLE * own.row_stride * bytes,
                           .column_stride =
                               (own.row_stride == 1 ? own.column_stride : AD_BUNDLE) * bytes};
}

/* Whether the lanes [first, last) of a loop with ragged bounds had better run one at a time. A
 * group takes as many turns as its longest lane. */
static bool prefers_lone_lanes(const ad_tile *tile, const ad_cpu_kernel *kernel, long first,
                               long last)
{
    const ad_lane_integer *bounds[2];
    long steps[2];
    for (int k = 0; k < 2; k++) {
        steps[k] = kernel->bounds[k] >= tile->plan->first_slot;
        bounds[k] = (const ad_lane_integer *)tile->memory + kernel->bounds[k] +
                    steps[k] * (long)tile->first;
    }
    int64_t total = 0, most = 0;
    for (long lane = first; lane < last; lane++) {
        const int64_t lower = bounds[0][lane * steps[0]], upper = bounds[1][lane * steps[1]];
        const int64_t turns = upper > lower ? (uint32_t)((uint64_t)upper - (uint64_t)lower) : 0;
        total += turns;
        most = AD_MAX(most, turns);
    }
    return (double)total * kernel->lone_share < (double)most;
}

static void run_ragged(ad_tile *tile, const ad_cpu_kernel *kernel, const uint32_t *offsets)
{
    const long count = (long)tile->count, group = (long)kernel->lanes;
    for (long first = 0; first < count; first += group) {
        const long last = AD_MIN(first + group, count);
        const bool is_lone = prefers_lone_lanes(tile, kernel, first, last);
        (is_lone ? kernel->lone : kernel->group)
            .address(&tile->context, offsets, tile->accesses, first, last);
    }
}

static void run_nest(ad_tile *tile, const ad_cpu_kernel *kernel, const uint32_t *offsets)
{
    const ad_ref *refs = tile->plan->kernels.accesses.items;
    tile->context.statuses = tile->statuses + tile->first;
    tile->context.mask = tile->mask;
    for (size_t a = 0, k = kernel->first_access; a < kernel->access_count; a++, k++)
        tile->accesses[a] = a > 0 && refs[k - 1] == refs[k] ? next_columns(tile, refs[k])
                                                            : access_of(tile, refs[k], kernel);
    if (kernel->lone_share > 0)
        run_ragged(tile, kernel, offsets);
    else
        kernel->group.address(&tile->context, offsets, tile->accesses, 0, (long)tile->count);
    if (tile->status != AD_OK)
        tile->next_step = tile->plan->steps.count;
}

/* Any other kernel accesses only contiguous doubles, so it needs no strides. A stencil over short
 * rows spends much of its time here. Returns the address of the last access, or 0. */
static uintptr_t locate_columns(const ad_tile *tile, const ad_cpu_kernel *kernel)
{
    const ad_cpu_plan *plan = tile->plan;
    double *column = NULL;
    for (uint32_t a = 0; a < kernel->access_count; a++) {
        const ad_ref ref = plan->kernels.accesses.items[kernel->first_access + a];
        const ad_instr *instr = &plan->ir.code.items[ref];
        const ad_place *place = &tile->launch->places[instr->port];
        int64_t offset = instr->column * place->column_stride;
        for (int d = 0; d < plan->ir.rank; d++)
            offset += tile->index[d] * place->strides[d];
        column = (double *)place->data + offset;
        tile->accesses[a].data = column;
    }
    return (uintptr_t)column;
}

/* Prefetches what the next tile needs for one load or store. Where rows lie together, that is a
 * part of them in proportion, so that all the columns together fetch them whole. */
AD_ONLY_PREFETCHES void prefetch_column(const ad_tile *tile, const ad_instr *instr)
{
    const ad_port *port = &tile->plan->ir.ports.items[instr->port];
    const ad_cpu_access own = ad_cpu_access_of(tile, instr);
    if (!is_dense(own, port->width))
        return;
    const bool is_by_rows = own.row_stride != 1;
    const long bytes = ad_element_bytes(port->type), length = (long)tile->plan->items * bytes;
    const long start =
        own.row_stride * length + (is_by_rows ? instr->column * (length - bytes) : 0);
    ad_prefetch(own.data, start, (size_t)length);
}

/* Code often loads all its inputs first and stores all its results last. Prefetches at those places
 * would wait for one another, so each kernel issues an equal share, and computes meanwhile. */
AD_ONLY_PREFETCHES void prefetch_share(const ad_tile *tile, size_t kernel)
{
    const ad_cpu_plan *plan = tile->plan;
    const size_t count = plan->kernels.prefetched.count, shares = plan->kernels.list.count;
    if (!count || count * (size_t)tile->launch->extents[plan->ir.rank - 1] <= CACHED_ELEMENTS)
        return;
    for (size_t k = count * kernel / shares; k < count * (kernel + 1) / shares; k++)
        prefetch_column(tile, &plan->ir.code.items[plan->kernels.prefetched.items[k]]);
}

void AD_FOR_ISA(ad_step_kernel)(AD_STEP_PARAMETERS)
{
    const ad_cpu_kernels *kernels = &tile->plan->kernels;
    const ad_cpu_kernel *kernel = &kernels->list.items[tile->step->instr];
    const uint32_t *offsets = kernels->offsets.items + kernel->first_value;
    fill_context(tile);
    if (kernel->is_nest) {
        run_nest(tile, kernel, offsets);
        return;
    }
    prefetch_share(tile, tile->step->instr);
    /* Only a plan without slots has tiles wider than a chunk. Its vectors may start anywhere, so
     * they start a few lanes early, where those of the last access are aligned with cache lines. */
    const uintptr_t last = locate_columns(tile, kernel);
    const long early =
        tile->plan->lanes > AD_CHUNK ? (long)(last % AD_CACHE_LINE / sizeof(double)) : 0;
    kernel->group.address(&tile->context, offsets, tile->accesses, -early,
                          (long)(kernel->fills_blocks ? lanes : tile->count));
}
