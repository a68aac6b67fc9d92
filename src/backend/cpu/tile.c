/* A thread's state: its memory, its scalars and its local arrays. */
#include "backend/cpu/interpreter.h"
#include "ir/integers.h"
#include "view/memory.h"

#include <string.h>

/* Takes the next `bytes` of a block, from the start of a cache line. With no block yet, it only
 * counts them. */
static void *take(char *block, size_t *used, size_t bytes)
{
    void *part = block ? block + *used : NULL;
    *used += (bytes + AD_CACHE_LINE - 1) / AD_CACHE_LINE * AD_CACHE_LINE;
    return part;
}

/* Points the tile at its parts of the block, which may be NULL, and returns their size. */
static size_t lay_out(ad_tile *tile, char *block, size_t pending_rows)
{
    const ad_cpu_plan *plan = tile->plan;
    const size_t slot = plan->lanes * sizeof(double), reductions = plan->reductions.count;
    size_t used = 0;
    tile->memory = take(block, &used, plan->memory_size * sizeof(double));
    tile->addresses =
        take(block, &used, plan->loads_in_place ? plan->memory_size * sizeof(double *) : 0);
    tile->sums = take(block, &used, reductions * AD_SUM_LANES * sizeof(double));
    tile->centres = take(block, &used, plan->has_m2 ? reductions * sizeof(ad_centre) : 0);
    tile->pending_sums = take(block, &used, reductions * pending_rows * sizeof(double));
    tile->calls = take(block, &used, plan->call_width * slot);
    tile->statuses = take(block, &used, plan->is_straight_line ? 0 : slot);
    tile->arrays = take(block, &used, plan->array_count * sizeof *tile->arrays);
    tile->draws.values = take(block, &used, plan->remembered_pairs * 2 * slot);
    tile->draws.tags =
        take(block, &used, plan->remembered_pairs * plan->lanes / AD_BUNDLE * sizeof(ad_draw_tag));
    tile->draws.last_pairs = take(block, &used, plan->remembered_pairs ? slot : 0);
    tile->accesses = take(block, &used, plan->kernels.most_accesses * sizeof *tile->accesses);
    tile->frames = take(block, &used, plan->depth * sizeof *tile->frames);
    for (size_t d = 0; d < plan->depth; d++) {
        ad_frame frame = {.pending = take(block, &used, slot)};
        frame.live = take(block, &used, slot);
        frame.reached = take(block, &used, slot);
        if (block)
            tile->frames[d] = frame;
    }
    return used;
}

/* Zeroes what only code with regions, arrays or checks has. */
static void clear(const ad_tile *tile)
{
    const ad_cpu_plan *plan = tile->plan;
    /* A nest leaves spare lanes as they are, and junk there could slow later steps down. */
    if (plan->kernels.list.count && plan->items < plan->lanes)
        memset(tile->memory, 0, plan->memory_size * sizeof *tile->memory);
    memset(tile->statuses, 0, plan->lanes * sizeof *tile->statuses);
    memset(tile->arrays, 0, plan->array_count * sizeof *tile->arrays);
}

static void forget_draws(const ad_tile *tile)
{
    const ad_cpu_plan *plan = tile->plan;
    memset(tile->draws.tags, 0,
           plan->remembered_pairs * plan->lanes / AD_BUNDLE * sizeof(ad_draw_tag));
    memset(tile->draws.last_pairs, 0, plan->lanes * sizeof *tile->draws.last_pairs);
}

ad_status ad_tile_open(ad_tile *tile, size_t pending_rows)
{
    const ad_cpu_plan *plan = tile->plan;
    void *block = NULL;
    tile->bytes = lay_out(tile, NULL, pending_rows);
    AD_TRY(ad_host_memory.allocate(tile->bytes, true, &block));
    lay_out(tile, block, pending_rows);
    if (!plan->is_straight_line)
        clear(tile);
    if (plan->remembered_pairs)
        forget_draws(tile);
    for (size_t i = 0; plan->loads_in_place && i < plan->scalars.count; i++)
        tile->addresses[i] = tile->memory + i;
    for (uint32_t i = 0; i < plan->uniform_count; i++)
        ad_tile_compute_scalar(tile, i);
    return AD_OK;
}

static void release_array(const ad_tile *tile, ad_local_array *array)
{
    if (array->data)
        ad_host_memory.release(
            array->data, tile->plan->items / AD_BUNDLE * array->stride * sizeof(double), true);
    *array = (ad_local_array){0};
}

void ad_tile_close(ad_tile *tile)
{
    if (!tile->memory)
        return;
    for (size_t a = 0; a < tile->plan->array_count; a++)
        release_array(tile, &tile->arrays[a]);
    ad_host_memory.release(tile->memory, tile->bytes, true);
}

/* An array that must grow gets half as much again, so that it seldom does. Its stride is an odd
 * number of cache lines, so that the bundles' elements fall in different sets of the cache. */
static ad_status grow(const ad_tile *tile, ad_ref ref, ad_local_array *array, size_t needed)
{
    const size_t size = tile->plan->ir.code.items[ref].size;
    const bool is_sparse = tile->plan->facts[ref].is_sparse;
    release_array(tile, array);
    const size_t log = is_sparse ? ad_log_length(size) / AD_BUNDLE + 1 : 0;
    const size_t stride = ((AD_MIN(needed + needed / 2, size) + log) | 1) * AD_BUNDLE;
    const size_t bytes = tile->plan->items / AD_BUNDLE * stride * sizeof(double);
    void *data = NULL;
    if (ad_host_memory.allocate(bytes, true, &data) != AD_OK)
        return ad_fail(AD_ERROR_MEMORY,
                       "there is no memory for %zu items with an array of %zu numbers each; use "
                       "smaller tables, loops with fewer turns, or fewer threads",
                       tile->plan->items, needed);
    if (is_sparse)
        memset(data, 0, bytes);
    *array = (ad_local_array){.data = data, .stride = stride};
    return AD_OK;
}

const ad_local_array *ad_cpu_declare_array(ad_tile *tile, ad_ref ref, int64_t needed, size_t first,
                                           size_t count)
{
    const ad_instr *instr = &tile->plan->ir.code.items[ref];
    ad_local_array *array = &tile->arrays[tile->plan->array_numbers[ref]];
    const size_t elements = (size_t)AD_MAX(AD_MIN(needed, (int64_t)instr->size), 1);
    if (tile->status == AD_OK && elements * AD_BUNDLE > array->stride)
        tile->status = grow(tile, ref, array, elements);
    if (tile->status != AD_OK)
        return NULL;
    /* Summing a sparse array leaves it as zeros, unless its log has overflowed. */
    const bool is_sparse = tile->plan->facts[ref].is_sparse;
    const bool is_zeroed = instr->kind == AD_ARRAY && instr->zeroed;
    for (size_t b = first / AD_BUNDLE; is_zeroed && b * AD_BUNDLE < first + count; b++) {
        double *bundle = array->data + b * array->stride;
        if (!is_sparse || *(const ad_lane_integer *)(bundle + elements * AD_BUNDLE))
            memset(bundle, 0, (elements * AD_BUNDLE + is_sparse) * sizeof(double));
    }
    return array;
}

/* Reads the element in a row and a column of what the instruction names. */
static ad_scalar read_element(const ad_tile *tile, const ad_instr *instr, int64_t row,
                              int64_t column)
{
    const ad_cpu_access c = ad_cpu_access_of(tile, instr);
    const int64_t at = row * c.row_stride + column * c.column_stride;
    ad_scalar value = {0};
#define READ(T)                                                                                    \
    if (instr->type == AD_I64)                                                                     \
        value.integer = (int64_t)((const T *)c.data)[at];                                          \
    else                                                                                           \
        value.real = (double)((const T *)c.data)[at];
    AD_FOR_TYPE(instr->kind == AD_CONSTANTS ? AD_FLOAT64
                                            : tile->plan->ir.ports.items[instr->port].type,
                READ)
    return value;
}

static __attribute__((noinline)) ad_scalar scalar_value(const ad_tile *tile, const ad_instr *instr)
{
    const ad_cpu_plan *plan = tile->plan;
    ad_scalar x[AD_MAX_OPERANDS];
    for (int k = instr->kind == AD_GET; k < AD_MAX_OPERANDS; k++)
        memcpy(&x[k], tile->memory + instr->args[k], sizeof *x);
    switch (instr->kind) {
    case AD_APPLY:
        return (ad_scalar){plan->handlers->scalar(instr->op, x[0].real, x[1].real, x[2].real)};
    case AD_INTEGER:
        return ad_integer_op_value(ad_integer_op_of(instr), x[0], x[1], x[2]);
    case AD_UNIFORM:
        return read_element(tile, instr, 0, 0);
    case AD_GATHER:
        return x[AD_SKIP].real != 0 ? (ad_scalar){0}
                                    : read_element(tile, instr, x[AD_ROW].integer, 0);
    case AD_GET:
        return read_element(tile, &plan->ir.code.items[instr->args[AD_THE_ARRAY]], 0,
                            x[AD_THE_INDEX].integer);
    case AD_NUMBER:
        return (ad_scalar){tile->launch->numbers[instr->number]};
    default:
        return (ad_scalar){.integer = instr->integer};
    }
}

/* Most scalars in a loop are the sums and products of its indices, or come from its constants. */
void ad_tile_compute_scalar(const ad_tile *tile, uint32_t offset)
{
    const ad_ir *ir = &tile->plan->ir;
    const ad_instr *instr = &tile->plan->scalars.items[offset];
    const ad_ref *args = instr->args;
    ad_lane_integer *integers = (ad_lane_integer *)tile->memory;
    if (ad_applies_integer(instr, AD_INT_ADD))
        integers[offset] = ad_iadd(integers[args[0]], integers[args[1]], 0);
    else if (ad_applies_integer(instr, AD_INT_MUL))
        integers[offset] = ad_imul(integers[args[0]], integers[args[1]], 0);
    else if (instr->kind == AD_GET && ir->code.items[args[AD_THE_ARRAY]].kind == AD_CONSTANTS)
        tile->memory[offset] =
            ir->constants
                .items[ir->code.items[args[AD_THE_ARRAY]].column + integers[args[AD_THE_INDEX]]];
    else
        integers[offset] = scalar_value(tile, instr).integer;
}
