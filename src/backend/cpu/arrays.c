/* The handlers of arrays. This file is compiled once for each instruction set.
 *
 * A local array is stored for a *bundle* of AD_BUNDLE lanes at a time, with their elements
 * interleaved. Where the index is a scalar, a bundle's elements thus fill one cache line:
 *
 *     | element 0 of lanes 0-7 | element 1 of lanes 0-7 | ... | element 0 of lanes 8-15 | ... */
#include "backend/cpu/handlers.h"

#include <math.h>
#include <string.h>

_Static_assert(AD_BUNDLE == (int)AD_SUM_LANES, "a bundle adds one term to each partial sum");

/* The local array that the running step accesses, from the tile's first lane on. */
static inline ad_local_array local_array(const ad_tile *tile)
{
    const ad_ref declared = ad_running(tile)->args[AD_THE_ARRAY];
    ad_local_array array = tile->arrays[tile->plan->array_numbers[declared]];
    array.data += tile->first / AD_BUNDLE * array.stride;
    return array;
}

static inline double *element(ad_local_array array, size_t lane, int64_t index)
{
    return array.data + lane / AD_BUNDLE * array.stride + index * AD_BUNDLE + lane % AD_BUNDLE;
}

/* The lanes of the bundles that have no spare one. */
static inline size_t whole_bundles(const ad_tile *tile)
{
    return tile->count - tile->count % AD_BUNDLE;
}

static inline bool is_live(const ad_tile *tile, size_t lane)
{
    return !tile->mask || tile->mask[lane];
}

static inline bool is_sparse(const ad_tile *tile)
{
    return tile->plan->facts[ad_running(tile)->args[AD_THE_ARRAY]].is_sparse;
}

/* The log of a lane's bundle, in a sparse array of this size: see kernel_call.h. */
static inline ad_lane_integer *log_of(ad_local_array array, size_t lane, size_t size)
{
    return (ad_lane_integer *)element(array, lane - lane % AD_BUNDLE, (int64_t)size);
}

/* The most elements that a lane needs. */
static int64_t most_needed(const ad_tile *tile, const ad_lane_integer *needed)
{
    int64_t most = ad_has_scalar(tile, 0) ? *needed : 0;
    for (size_t lane = 0; !ad_has_scalar(tile, 0) && lane < tile->count; lane++)
        most = AD_MAX(most, is_live(tile, lane) ? needed[lane] : 0);
    return most;
}

void AD_FOR_ISA(ad_step_array)(AD_STEP_PARAMETERS)
{
    const ad_instr *array = ad_running(tile);
    const int64_t needed =
        array->args[0] ? most_needed(tile, (const ad_lane_integer *)first) : array->size;
    if (!ad_cpu_declare_array(tile, tile->step->instr, needed, tile->first, tile->count))
        tile->next_step = tile->plan->steps.count;
}

/* Masked lanes get 0. */
void AD_FOR_ISA(ad_step_get)(AD_STEP_PARAMETERS)
{
    const ad_local_array array = local_array(tile);
    const ad_lane_integer *index = (const ad_lane_integer *)second;
    size_t lane = 0;
    if (ad_has_scalar(tile, AD_THE_INDEX) && !tile->mask) {
        const double *from = element(array, 0, *index);
        for (const size_t end = whole_bundles(tile); lane < end;
             lane += AD_BUNDLE, from += array.stride)
            memcpy(out + lane, from, AD_BUNDLE * sizeof *out);
    }
    const size_t step = !ad_has_scalar(tile, AD_THE_INDEX);
    for (; lane < tile->count; lane++)
        out[lane] = is_live(tile, lane) ? *element(array, lane, index[lane * step]) : 0;
    ad_pad(out, tile->count, lanes);
}

/* An element of a read-only array. The first operand is the array's row, if it names one. */
void AD_FOR_ISA(ad_step_get_column)(AD_STEP_PARAMETERS)
{
    const ad_ir *ir = &tile->plan->ir;
    const ad_instr *array = &ir->code.items[ad_running(tile)->args[AD_THE_ARRAY]];
    const ad_lane_integer *rows = (const ad_lane_integer *)first;
    const ad_lane_integer *index = (const ad_lane_integer *)second;
    const size_t row_step = !ad_has_scalar(tile, 0), step = !ad_has_scalar(tile, AD_THE_INDEX);
    const ad_cpu_access c = ad_cpu_access_of(tile, array);
    const int64_t item_stride = array->args[AD_ROW] ? 0 : c.row_stride;
    const ad_type type =
        array->kind == AD_CONSTANTS ? AD_FLOAT64 : ir->ports.items[array->port].type;
    if (type == AD_FLOAT64 && !c.row_stride && c.column_stride == 1 && step && !tile->mask) {
        for (size_t lane = 0; lane < tile->count; lane++)
            out[lane] = ((const double *)c.data)[index[lane]];
        ad_pad(out, tile->count, lanes);
        return;
    }
#define GET(T)                                                                                     \
    for (size_t lane = 0; lane < tile->count; lane++)                                              \
        out[lane] = is_live(tile, lane)                                                            \
                        ? (double)((const T *)c.data)[rows[lane * row_step] * c.row_stride +       \
                                                      (int64_t)lane * item_stride +                \
                                                      index[lane * step] * c.column_stride]        \
                        : 0;
    AD_FOR_TYPE(type, GET)
    ad_pad(out, tile->count, lanes);
}

static void log_additions(const ad_tile *tile, const ad_lane_integer *index, size_t step)
{
    const ad_local_array array = local_array(tile);
    const size_t size = tile->plan->ir.code.items[ad_running(tile)->args[AD_THE_ARRAY]].size;
    for (size_t lane = 0; lane < tile->count; lane++) {
        ad_lane_integer *log = log_of(array, lane, size);
        if (is_live(tile, lane) && (size_t)++ * log <= ad_log_length(size))
            log[*log] = index[lane * step] * AD_BUNDLE + (int64_t)(lane % AD_BUNDLE);
    }
}

/* AD_SET and AD_ADD_TO. */
void AD_FOR_ISA(ad_step_write)(AD_STEP_PARAMETERS)
{
    const ad_local_array array = local_array(tile);
    const ad_lane_integer *index = (const ad_lane_integer *)second;
    const bool adds = ad_running(tile)->kind == AD_ADD_TO;
    size_t lane = 0;
    if (ad_has_scalar(tile, AD_THE_INDEX) && !tile->mask) {
        double *restrict to = element(array, 0, *index);
        const size_t end = whole_bundles(tile);
        for (; !adds && lane < end; lane += AD_BUNDLE, to += array.stride)
            memcpy(to, third + lane, AD_BUNDLE * sizeof *to);
        for (; lane < end; lane += AD_BUNDLE, to += array.stride)
            for (size_t k = 0; k < AD_BUNDLE; k++)
                to[k] += third[lane + k];
    }
    const size_t step = !ad_has_scalar(tile, AD_THE_INDEX);
    if (is_sparse(tile))
        log_additions(tile, index, step);
    for (; lane < tile->count; lane++)
        if (is_live(tile, lane)) {
            double *own = element(array, lane, index[lane * step]);
            *own = adds ? *own + third[lane] : third[lane];
        }
}

/* Moves a whole bundle between an array and doubles in memory, where the rows or the columns of
 * those are adjacent. Returns how many elements it has moved. */
static inline __attribute__((always_inline)) size_t
move_densely(double *bundle, double *row, ad_cpu_access c, size_t size, bool inward)
{
    size_t e = 0;
    for (; c.row_stride == 1 && e < size; e++, row += c.column_stride, bundle += AD_BUNDLE)
        memcpy(inward ? bundle : row, inward ? row : bundle, AD_BUNDLE * sizeof *row);
    for (; c.column_stride == 1 && e + AD_WINDOW <= size; e += AD_WINDOW)
        for (int64_t lane = 0; lane < AD_BUNDLE; lane += AD_WINDOW) {
            double *r = row + lane * c.row_stride + e, *b = bundle + e * AD_BUNDLE + lane;
            double *const rows[] = {r, r + c.row_stride, r + 2 * c.row_stride,
                                    r + 3 * c.row_stride};
            double *const lines[] = {b, b + AD_BUNDLE, b + (size_t)2 * AD_BUNDLE,
                                     b + (size_t)3 * AD_BUNDLE};
            ad_transpose(inward ? rows : lines, inward ? lines : rows);
        }
    return e;
}

/* Moves the columns that the running step names into the array if `inward`, and else out of it. */
static inline __attribute__((always_inline)) void
move_columns(const ad_tile *tile, ad_local_array array, const ad_lane_integer *rows, bool inward)
{
    const ad_instr *instr = ad_running(tile);
    const ad_cpu_access c = ad_cpu_access_of(tile, instr);
    const ad_type type = tile->plan->ir.ports.items[instr->port].type;
    for (size_t lane = 0; lane < tile->count; lane += AD_BUNDLE) {
        const size_t count = AD_MIN(tile->count - lane, AD_BUNDLE);
        int64_t starts[AD_BUNDLE] = {0}, moved = 0;
        for (size_t k = 0; k < count; k++)
            starts[k] = (instr->args[AD_ROW] ? rows[lane + k] : (int64_t)(lane + k)) * c.row_stride;
        if (type == AD_FLOAT64 && count == AD_BUNDLE && !instr->args[AD_ROW])
            moved = (int64_t)move_densely(element(array, lane, 0), (double *)c.data + starts[0], c,
                                          instr->size, inward);
#define MOVE(T)                                                                                    \
    for (int64_t e = moved; e < instr->size; e++)                                                  \
        for (size_t k = 0; k < count; k++) {                                                       \
            __typeof__(T) *column = (T *)c.data + starts[k] + e * c.column_stride;                 \
            if (inward)                                                                            \
                element(array, lane, e)[k] = (double)*column;                                      \
            else                                                                                   \
                *column = (T)element(array, lane, e)[k];                                           \
        }
        AD_FOR_TYPE(type, MOVE)
    }
}

void AD_FOR_ISA(ad_step_stage)(AD_STEP_PARAMETERS)
{
    const ad_local_array *array =
        ad_cpu_declare_array(tile, tile->step->instr, ad_running(tile)->size, 0, tile->count);
    if (array)
        move_columns(tile, *array, (const ad_lane_integer *)second, true);
    else
        tile->next_step = tile->plan->steps.count;
}

void AD_FOR_ISA(ad_step_store_array)(AD_STEP_PARAMETERS)
{
    move_columns(tile, local_array(tile), (const ad_lane_integer *)second, false);
}

/* Sets all bits for each lane of a bundle that is an item, and is not skipped. */
static inline void find_counted(const ad_tile *tile, const double *skip, size_t lane,
                                int64_t counted[AD_BUNDLE])
{
    for (size_t k = 0; k < AD_BUNDLE; k++)
        counted[k] =
            -(int64_t)(lane + k < tile->count && (!tile->step->in[AD_SKIP] || skip[lane + k] == 0));
}

/* Adds a bundle to the partial sums, and marks the lanes with an element that is not finite. */
static inline void sum_all(double *restrict sums, const double *restrict terms, size_t size,
                           const int64_t *restrict counted, int64_t *restrict nonfinite)
{
    for (size_t e = 0; e < size * AD_BUNDLE; e += AD_BUNDLE) {
#pragma omp simd
        for (size_t k = 0; k < AD_BUNDLE; k++) {
            const double term = terms[e + k];
            nonfinite[k] |= -(int64_t) !(fabs(term) < INFINITY);
            sums[e + k] += counted[k] ? term : 0;
        }
    }
}

/* The same for the elements in a log. Each is zeroed, so one that is there twice counts once. */
static inline void sum_logged(double *sums, double *terms, ad_lane_integer *log,
                              const int64_t *counted, int64_t *nonfinite)
{
    for (int64_t entry = *log; entry > 0; entry--) {
        const size_t at = (size_t)log[entry], k = at % AD_BUNDLE;
        nonfinite[k] |= -(int64_t) !(fabs(terms[at]) < INFINITY);
        sums[at] += counted[k] ? terms[at] : 0;
        terms[at] = 0;
    }
    *log = 0;
}

void AD_FOR_ISA(ad_step_reduce_array)(AD_STEP_PARAMETERS)
{
    const size_t size = ad_running(tile)->size;
    const ad_local_array array = local_array(tile);
    double *sums = tile->sums + tile->reductions * AD_SUM_LANES;
    tile->reductions += size;
    for (size_t lane = 0; lane < tile->count; lane += AD_BUNDLE) {
        int64_t counted[AD_BUNDLE], nonfinite[AD_BUNDLE] = {0};
        find_counted(tile, third, lane, counted);
        if (is_sparse(tile) && (size_t)*log_of(array, lane, size) <= ad_log_length(size))
            sum_logged(sums, element(array, lane, 0), log_of(array, lane, size), counted,
                       nonfinite);
        else
            sum_all(sums, element(array, lane, 0), size, counted, nonfinite);
        for (size_t k = 0; k < AD_BUNDLE; k++)
            out[lane + k] = nonfinite[k] ? NAN : 0;
    }
    ad_pad(out, tile->count, lanes);
}

/* Each element is treated as reduce_m2 of transfer.c treats a value. */
void AD_FOR_ISA(ad_step_reduce_array_m2)(AD_STEP_PARAMETERS)
{
    const size_t size = ad_running(tile)->size;
    const ad_local_array array = local_array(tile);
    double *restrict squares = tile->sums + tile->reductions * AD_SUM_LANES;
    ad_centre *restrict centres = tile->centres + tile->reductions;
    tile->reductions += size;
    for (size_t lane = 0; lane < tile->count; lane += AD_BUNDLE) {
        int64_t counted[AD_BUNDLE];
        find_counted(tile, third, lane, counted);
        for (size_t e = 0; e < size; e++) {
            const double *restrict terms = element(array, lane, (int64_t)e);
            for (size_t k = 0; isnan(centres[e].value) && k < AD_BUNDLE; k++)
                centres[e].value = counted[k] ? terms[k] : NAN;
            const double centre = centres[e].value;
#pragma omp simd
            for (size_t k = 0; k < AD_BUNDLE; k++) {
                const double deviation = counted[k] ? terms[k] - centre : 0;
                centres[e].deviations[k] += deviation;
                squares[e * AD_SUM_LANES + k] += deviation * deviation;
            }
        }
    }
}
