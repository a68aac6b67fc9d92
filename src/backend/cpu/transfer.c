/* The handlers of transfers: the steps that load, store and reduce, or that call a kernel. This
 * file is compiled once for each instruction set, whose name is in AD_ISA. */
#include "backend/cpu/handlers.h"
#include "ops/scalar.h"

#include <string.h>

/* The column that a load or a store accesses. `offset` is that of the tile's first item, and
 * `stride` leads to the next item. For a gather or a scatter, they are those of row 0 and of the
 * next row. Both count elements. */
typedef struct column {
    const ad_instr *instr;
    const ad_port *port;
    const ad_place *place;
    int64_t offset, stride;
} column;

/* The column of an instruction. `by_item` is false for a gather or a scatter. */
static inline column column_at(const ad_tile *tile, ad_ref ref, bool by_item)
{
    const ad_ir *ir = &tile->plan->ir;
    const ad_instr *instr = &ir->code.items[ref];
    const ad_place *place = &tile->launch->places[instr->port];
    column c = {.instr = instr,
                .port = &ir->ports.items[instr->port],
                .place = place,
                .offset = instr->column * place->column_stride,
                .stride = place->strides[by_item ? ir->rank - 1 : 0]};
    for (int d = 0; by_item && d < ir->rank; d++)
        c.offset += tile->index[d] * place->strides[d];
    return c;
}

/* The column of the step that is running. */
static inline column column_of(const ad_tile *tile, bool by_item)
{
    return column_at(tile, tile->step->instr, by_item);
}

/* Whether neither the processor nor the kernels prefetch the column. */
static inline bool needs_prefetch(const column *c, const ad_tile *tile)
{
    return c->port->width > AD_FEW_COLUMNS && !tile->plan->kernels.prefetched.count;
}

static void compute_scalar(AD_STEP_PARAMETERS)
{
    ad_tile_compute_scalar(tile, tile->step->out);
}

/* The instruction AD_INDEX. Only the index of the last dimension rises from lane to lane. */
static void write_indices(AD_STEP_PARAMETERS)
{
    const ad_instr *index = ad_running(tile);
    const int64_t start = tile->index[index->dimension];
    const int rises = (int)index->dimension == tile->plan->ir.rank - 1 ? -1 : 0;
    for (int lane = 0; lane < (int)lanes; lane++)
        ((ad_lane_integer *)out)[lane] = start + (rises & lane);
}

/* Expands to BODY(T, V), where T is the C type of the port's elements, and V that of the value. */
#define FOR_TYPES(port_type, value_type, BODY)                                                     \
    if ((value_type) == AD_I64 && (port_type) == AD_INT32) {                                       \
        BODY(int32_t, ad_lane_integer)                                                             \
    } else if ((value_type) == AD_I64) {                                                           \
        BODY(int64_t, ad_lane_integer)                                                             \
    } else {                                                                                       \
        AD_FOR_TYPE(port_type, BODY##_REAL)                                                        \
    }

static inline ad_value_type type_stored(const ad_tile *tile, const ad_instr *store)
{
    return tile->plan->ir.code.items[store->args[AD_VALUE]].type;
}

/* Runs a statement for each item i, whose element of the column c is `at`. A stride of 1 gets a
 * loop of its own, which the compiler can vectorise. */
#define EACH_ITEM(...)                                                                             \
    if (c.stride == 1) {                                                                           \
        _Pragma("omp simd") for (int64_t i = 0; i < count; i++)                                    \
        {                                                                                          \
            const int64_t at = i;                                                                  \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } else {                                                                                       \
        for (int64_t i = 0, at = 0; i < count; i++, at += c.stride)                                \
            __VA_ARGS__;                                                                           \
    }

/* Whether later steps can read the column where it lies. They read whole blocks of lanes, so there
 * must be no spare lanes, or else another row of the launch must follow in memory. */
static inline bool can_load_in_place(const column *c, const ad_tile *tile, size_t lanes)
{
    if (!tile->plan->loads_in_place || c->stride != 1 || c->port->type != AD_FLOAT64 ||
        c->port->rewritten || c->port->width > AD_FEW_COLUMNS || tile->step->in[AD_SKIP])
        return false;
    const int outer = tile->plan->ir.rank - 2;
    return lanes == tile->count ||
           (outer >= 0 && tile->index[outer] + 1 < tile->launch->extents[outer] &&
            c->place->strides[outer] >= AD_LANE_BLOCK);
}

static void load(AD_STEP_PARAMETERS)
{
    const column c = column_of(tile, true);
    if (can_load_in_place(&c, tile, lanes)) {
        tile->result = (double *)c.place->data + c.offset;
        return;
    }
    const int64_t count = (int64_t)tile->count;
    const double *skip = third;
#define LOAD_REAL(T) LOAD(T, double)
#define LOAD(T, V)                                                                                 \
    const __typeof__(T) *data = (const T *)c.place->data + c.offset;                               \
    if (tile->step->in[AD_SKIP]) {                                                                 \
        EACH_ITEM(((V *)out)[i] = skip[i] != 0 ? 0 : (V)data[at])                                  \
    } else {                                                                                       \
        EACH_ITEM(((V *)out)[i] = (V)data[at])                                                     \
    }                                                                                              \
    if (c.stride == 1 && needs_prefetch(&c, tile))                                                 \
        ad_prefetch((const char *)data, count *(int64_t)sizeof(T), tile->count * sizeof(T));
    FOR_TYPES(c.port->type, c.instr->type, LOAD)
    ad_pad(out, tile->count, lanes);
}

static void store(AD_STEP_PARAMETERS)
{
    const column c = column_of(tile, true);
    const int64_t count = (int64_t)tile->count;
    const double *value = first, *skip = third;
#define STORE_REAL(T) STORE(T, double)
#define STORE(T, V)                                                                                \
    __typeof__(T) *data = (T *)c.place->data + c.offset;                                           \
    if (tile->step->in[AD_SKIP]) {                                                                 \
        EACH_ITEM(if (skip[i] == 0) data[at] = (T)((const V *)value)[i])                           \
    } else {                                                                                       \
        EACH_ITEM(data[at] = (T)((const V *)value)[i])                                             \
    }
    FOR_TYPES(c.port->type, type_stored(tile, c.instr), STORE)
}

/* The element in the row that lane i names. */
#define ROW(T, i) ((T *)c.place->data)[c.offset + ((const ad_lane_integer *)rows)[i] * c.stride]

static void gather(AD_STEP_PARAMETERS)
{
    const column c = column_of(tile, false);
    const double *rows = second, *skip = third;
#define GATHER_REAL(T) GATHER(T, double)
#define GATHER(T, V)                                                                               \
    for (size_t i = 0; i < tile->count; i++)                                                       \
        ((V *)out)[i] = tile->step->in[AD_SKIP] && skip[i] != 0 ? 0 : (V)ROW(T, i);
    FOR_TYPES(c.port->type, c.instr->type, GATHER)
    ad_pad(out, tile->count, lanes);
}

static void scatter(AD_STEP_PARAMETERS)
{
    const column c = column_of(tile, false);
    const double *value = first, *rows = second, *skip = third;
    const bool adds = c.instr->kind == AD_SCATTER_ADD;
#define SCATTER_REAL(T) SCATTER(T, double)
#define SCATTER(T, V)                                                                              \
    for (size_t i = 0; i < tile->count; i++) {                                                     \
        if (tile->step->in[AD_SKIP] && skip[i] != 0)                                               \
            continue;                                                                              \
        __typeof__(T) *element = &ROW(T, i);                                                       \
        if (adds && tile->is_threaded) {                                                           \
            _Pragma("omp atomic") *element += (T)((const V *)value)[i];                            \
        } else {                                                                                   \
            *element = adds ? *element + (T)((const V *)value)[i] : (T)((const V *)value)[i];      \
        }                                                                                          \
    }
    FOR_TYPES(c.port->type, type_stored(tile, c.instr), SCATTER)
}

/* Moves a window between the tile's rows and four slots: into the slots if `inward`. */
static inline __attribute__((always_inline)) void
move_window(double *const slots[AD_WINDOW], size_t lanes, const ad_tile *tile, bool inward)
{
    const column c = column_of(tile, true);

    double *row = (double *)c.place->data + c.offset;
    const size_t count = tile->count;
    /* Each window prefetches a part of the next tile, so that together they fetch all of it, in the
     * order of memory. */
    if (needs_prefetch(&c, tile) && c.stride < 2 * (int64_t)c.port->width)
        ad_prefetch((const char *)(row - c.instr->column),
                    (c.stride + c.instr->column) * (int64_t)(count * sizeof *row),
                    AD_WINDOW * count * sizeof *row);
    size_t i = 0;
    for (; i + AD_WINDOW <= count; i += AD_WINDOW, row += AD_WINDOW * c.stride) {
        double *const rows[] = {row, row + c.stride, row + 2 * c.stride, row + 3 * c.stride};
        double *const columns[] = {slots[0] + i, slots[1] + i, slots[2] + i, slots[3] + i};
        ad_transpose(inward ? rows : columns, inward ? columns : rows);
    }
    for (; i < count; i++, row += c.stride)
        for (int k = 0; k < AD_WINDOW; k++)
            if (inward)
                slots[k][i] = row[k];
            else
                row[k] = slots[k][i];
    for (int k = 0; inward && k < AD_WINDOW; k++)
        ad_pad(slots[k], count, lanes);
}

static void load_window(AD_STEP_PARAMETERS)
{
    move_window((double *[]){out, first, second, third}, lanes, tile, true);
}

static void store_window(AD_STEP_PARAMETERS)
{
    move_window((double *[]){out, first, second, third}, lanes, tile, false);
}

/* Adds the tile's values to the chunk's partial results. A loop is written out for each operation,
 * so that the compiler can vectorise it. */
static void reduce(AD_STEP_PARAMETERS)
{
    const size_t reduction = tile->reductions++;
    const ad_op op = tile->plan->reductions.items[reduction].op;
    const double *value = first;
    double *sums = tile->sums + reduction * AD_SUM_LANES, partial[AD_SUM_LANES];
    memcpy(partial, sums, sizeof partial);
    size_t i = 0;
#define REDUCE(OP)                                                                                 \
    for (; op == AD_OP_##OP && i + AD_SUM_LANES <= tile->count; i += AD_SUM_LANES) {               \
        _Pragma("omp simd") for (size_t k = 0; k < AD_SUM_LANES; k++) partial[k] =                 \
            OP(partial[k], value[i + k]);                                                          \
    }
    REDUCE(ADD)
    REDUCE(FMAX)
    REDUCE(FMIN)
    memcpy(sums, partial, sizeof partial);
    for (; i < tile->count; i++)
        sums[i % AD_SUM_LANES] = ad_op_value(op, sums[i % AD_SUM_LANES], value[i], 0);
}

/* Adds the tile's deviations from the chunk's centre, and their squares, to their partial sums.
 * Skipped items and spare lanes deviate by 0. */
static void reduce_m2(AD_STEP_PARAMETERS)
{
    const size_t reduction = tile->reductions++;
    const double *value = first, *skip = tile->step->in[AD_SKIP] ? third : NULL;
    ad_centre centre = tile->centres[reduction];
    for (size_t i = 0; isnan(centre.value) && i < tile->count; i++)
        if (!skip || skip[i] == 0)
            centre.value = value[i];
    double deviations[AD_CHUNK], squares[AD_SUM_LANES];
    for (size_t i = 0; i < lanes; i++)
        deviations[i] = value[i] - centre.value;
    for (size_t i = 0; skip && i < lanes; i++)
        deviations[i] = skip[i] != 0 ? 0 : deviations[i];
    for (size_t i = tile->count; i < lanes; i++)
        deviations[i] = 0;
    memcpy(squares, tile->sums + reduction * AD_SUM_LANES, sizeof squares);
    for (size_t i = 0; i + AD_SUM_LANES <= lanes; i += AD_SUM_LANES) {
#pragma omp simd
        for (size_t k = 0; k < AD_SUM_LANES; k++) {
            centre.deviations[k] += deviations[i + k];
            squares[k] += deviations[i + k] * deviations[i + k];
        }
    }
    memcpy(tile->sums + reduction * AD_SUM_LANES, squares, sizeof squares);
    tile->centres[reduction] = centre;
}

static void tally(AD_STEP_PARAMETERS)
{
    const double *value = first;
    int64_t count = 0;
    for (size_t i = 0; i < tile->count; i++)
        count += value[i] != 0;
    tile->tallies[tile->plan->ir.code.items[tile->step->instr].column] += count;
}

ad_handler *const AD_JOIN_(ad_transfers_, AD_ISA)[AD_TRANSFERS] = {
    [AD_DO_SCALAR] = compute_scalar,
    [AD_DO_ASSIGN] = AD_FOR_ISA(ad_step_assign),
    [AD_DO_ENTER] = AD_FOR_ISA(ad_step_enter),
    [AD_DO_REPEAT] = AD_FOR_ISA(ad_step_repeat),
    [AD_DO_FINAL_COUNTER] = AD_FOR_ISA(ad_step_final_counter),
    [AD_DO_SKIP] = AD_FOR_ISA(ad_step_skip),
    [AD_DO_CHECK] = AD_FOR_ISA(ad_step_check),
    [AD_DO_STATUS] = AD_FOR_ISA(ad_step_status),
    [AD_DO_ARRAY] = AD_FOR_ISA(ad_step_array),
    [AD_DO_STAGE] = AD_FOR_ISA(ad_step_stage),
    [AD_DO_GET] = AD_FOR_ISA(ad_step_get),
    [AD_DO_GET_COLUMN] = AD_FOR_ISA(ad_step_get_column),
    [AD_DO_WRITE] = AD_FOR_ISA(ad_step_write),
    [AD_DO_STORE_ARRAY] = AD_FOR_ISA(ad_step_store_array),
    [AD_DO_REDUCE_ARRAY] = AD_FOR_ISA(ad_step_reduce_array),
    [AD_DO_REDUCE_ARRAY_M2] = AD_FOR_ISA(ad_step_reduce_array_m2),
    [AD_DO_NUMBERED_DRAW] = AD_FOR_ISA(ad_step_numbered_draw),

    [AD_DO_INDEX] = write_indices,
    [AD_DO_LOAD] = load,
    [AD_DO_GATHER] = gather,
    [AD_DO_LOAD_WINDOW] = load_window,
    [AD_DO_STORE] = store,
    [AD_DO_SCATTER] = scatter,
    [AD_DO_STORE_WINDOW] = store_window,
    [AD_DO_REDUCE] = reduce,
    [AD_DO_TALLY] = tally,
    [AD_DO_CALL_ARGUMENT] = ad_step_call_argument,
    [AD_DO_CALL] = ad_step_call,
    [AD_DO_CALL_RESULT] = ad_step_call_result,
    [AD_DO_REDUCE_M2] = reduce_m2,
    [AD_DO_KERNEL] = AD_FOR_ISA(ad_step_kernel),
    [AD_DO_DRAW] = AD_FOR_ISA(ad_step_draw),
};
