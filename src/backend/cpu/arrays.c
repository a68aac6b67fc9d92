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

static inline bool is_live(const ad_tile *tile, size_t lane)
{
    return !tile->mask || tile->mask[lane];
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
    if (ad_has_scalar(tile, AD_THE_INDEX) && !tile->mask)
        for (; lane + AD_BUNDLE <= tile->count; lane += AD_BUNDLE)
            memcpy(out + lane, element(array, lane, *index), AD_BUNDLE * sizeof *out);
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
#define GET(T)                                                                                     \
    for (size_t lane = 0; lane < tile->count; lane++)                                              \
        out[lane] = is_live(tile, lane)                                                            \
                        ? (double)((const T *)c.data)[rows[lane * row_step] * c.row_stride +       \
                                                      (int64_t)lane * item_stride +                \
                                                      index[lane * step] * c.column_stride]        \
                        : 0;
    AD_FOR_TYPE(array->kind == AD_CONSTANTS ? AD_FLOAT64 : ir->ports.items[array->port].type, GET)
    ad_pad(out, tile->count, lanes);
}

/* AD_SET and AD_ADD_TO. */
void AD_FOR_ISA(ad_step_write)(AD_STEP_PARAMETERS)
{
    const ad_local_array array = local_array(tile);
    const ad_lane_integer *index = (const ad_lane_integer *)second;
    const bool adds = ad_running(tile)->kind == AD_ADD_TO;
    const bool is_dense = ad_has_scalar(tile, AD_THE_INDEX) && !tile->mask;
    size_t lane = 0;
    for (; is_dense && lane + AD_BUNDLE <= tile->count; lane += AD_BUNDLE) {
        double *restrict to = element(array, lane, *index);
        if (adds)
            for (size_t k = 0; k < AD_BUNDLE; k++)
                to[k] += third[lane + k];
        else
            memcpy(to, third + lane, AD_BUNDLE * sizeof *to);
    }
    const size_t step = !ad_has_scalar(tile, AD_THE_INDEX);
    for (; lane < tile->count; lane++)
        if (is_live(tile, lane)) {
            double *to = element(array, lane, index[lane * step]);
            *to = adds ? *to + third[lane] : third[lane];
        }
}

/* It goes through the array a bundle at a time, which suits rows and columns about equally. */
void AD_FOR_ISA(ad_step_store_array)(AD_STEP_PARAMETERS)
{
    const ad_instr *store = ad_running(tile);
    const ad_local_array array = local_array(tile);
    const ad_cpu_access c = ad_cpu_access_of(tile, store);
    const ad_lane_integer *rows = (const ad_lane_integer *)second;
    for (size_t lane = 0; lane < tile->count; lane += AD_BUNDLE) {
        const size_t count = AD_MIN(tile->count - lane, AD_BUNDLE);
        int64_t starts[AD_BUNDLE];
        for (size_t k = 0; k < count; k++)
            starts[k] = (store->args[AD_ROW] ? rows[lane + k] : (int64_t)(lane + k)) * c.row_stride;
#define STORE(T)                                                                                   \
    for (int64_t e = 0; e < store->size; e++)                                                      \
        for (size_t k = 0; k < count; k++)                                                         \
            ((T *)c.data)[starts[k] + e * c.column_stride] = (T)element(array, lane, e)[k];
        AD_FOR_TYPE(tile->plan->ir.ports.items[store->port].type, STORE)
    }
}

/* Sets all bits for each lane of a bundle that is an item, and is not skipped. */
static inline void find_counted(const ad_tile *tile, const double *skip, size_t lane,
                                int64_t counted[AD_BUNDLE])
{
    for (size_t k = 0; k < AD_BUNDLE; k++)
        counted[k] =
            -(int64_t)(lane + k < tile->count && (!tile->step->in[AD_SKIP] || skip[lane + k] == 0));
}

void AD_FOR_ISA(ad_step_reduce_array)(AD_STEP_PARAMETERS)
{
    const size_t size = ad_running(tile)->size;
    const ad_local_array array = local_array(tile);
    double *restrict sums = tile->sums + tile->reductions * AD_SUM_LANES;
    tile->reductions += size;
    for (size_t lane = 0; lane < tile->count; lane += AD_BUNDLE) {
        const double *restrict terms = element(array, lane, 0);
        int64_t counted[AD_BUNDLE], nonfinite[AD_BUNDLE] = {0};
        find_counted(tile, third, lane, counted);
        for (size_t e = 0; e < size * AD_BUNDLE; e += AD_BUNDLE) {
#pragma omp simd
            for (size_t k = 0; k < AD_BUNDLE; k++) {
                const double term = terms[e + k];
                nonfinite[k] |= -(int64_t) !(fabs(term) < INFINITY);
                sums[e + k] += counted[k] ? term : 0;
            }
        }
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
