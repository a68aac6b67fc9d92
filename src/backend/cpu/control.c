/* The handlers of regions and checks. This file is compiled once for each instruction set.
 *
 * A region is lowered to these steps:
 *
 *     ASSIGN   each carry's first value
 *     ENTER    finds the lanes of the first turn, and jumps past REPEAT if there are none
 *     ...      the body, which computes in all lanes, but touches memory only in those of the turn
 *     ASSIGN   each carry's next value, in the lanes of the turn
 *     REPEAT   finds the lanes of the next turn, and jumps back if there are any
 *
 * Each turn narrows the tile to the blocks from its first lane to its last. So one item with many
 * more turns than the rest costs a block for each of them, and not a tile. */
#include "backend/cpu/handlers.h"

#include <string.h>

/* The region of the running step. */
typedef struct place {
    const ad_cpu_region *region;
    const ad_instr *opener;
    const ad_lane_facts *facts;
    ad_frame *frame;
} place;

static inline place place_of(const ad_tile *tile)
{
    const ad_cpu_plan *plan = tile->plan;
    const ad_cpu_region *region = &plan->regions.items[tile->step->instr];
    return (place){.region = region,
                   .opener = &plan->ir.code.items[region->opener],
                   .facts = &plan->facts[region->opener],
                   .frame = &tile->frames[region->depth]};
}

/* A slot, from the first lane that runs outside the region on. */
static inline ad_lane_integer *outer_slot(const ad_tile *tile, const ad_frame *frame,
                                          uint32_t offset)
{
    return (ad_lane_integer *)tile->memory + offset + frame->outer.first;
}

static inline void set_lanes(ad_tile *tile, ad_lane_range range)
{
    tile->index[tile->plan->ir.rank - 1] += (int64_t)range.first - (int64_t)tile->first;
    tile->first = range.first;
    tile->count = range.count;
    tile->mask = range.mask;
}

/* Narrows the tile to the lanes that the frame has as live. Returns whether there are any. */
static bool narrow(ad_tile *tile, const ad_frame *frame)
{
    const int64_t *live = frame->live;
    size_t begin = 0, end = 0, total = 0;
    for (size_t block = 0; block < frame->outer.count; block += AD_LANE_BLOCK) {
        int64_t count = 0;
        for (size_t lane = 0; lane < AD_LANE_BLOCK; lane++)
            count -= live[block + lane];
        begin = total ? begin : block;
        end = count ? AD_MIN(block + AD_LANE_BLOCK, frame->outer.count) : end;
        total += (size_t)count;
    }
    if (total)
        set_lanes(tile, (ad_lane_range){.first = frame->outer.first + begin,
                                        .count = end - begin,
                                        .mask = total < end - begin ? live + begin : NULL});
    return total > 0;
}

static void drop_failed_lanes(const ad_tile *tile, ad_frame *frame)
{
    const double *statuses = tile->statuses + frame->outer.first;
    for (size_t lane = 0; lane < frame->outer.count; lane++)
        frame->pending[lane] &= -(int64_t)(statuses[lane] == 0);
    frame->failures = tile->failures;
}

/* Starts a frame with the lanes that run outside the region, and have not failed. */
static void open_frame(const ad_tile *tile, ad_frame *frame, size_t lanes)
{
    frame->outer = (ad_lane_range){.first = tile->first, .count = tile->count, .mask = tile->mask};
    for (size_t lane = 0; lane < lanes; lane++)
        frame->pending[lane] = -(int64_t)(lane < tile->count);
    for (size_t lane = 0; tile->mask && lane < tile->count; lane++)
        frame->pending[lane] = tile->mask[lane];
    frame->failures = 0;
    if (tile->failures)
        drop_failed_lanes(tile, frame);
}

/* Begins a turn with all lanes that are pending. Returns false if there are none. */
static bool run_pending_lanes(ad_tile *tile, const ad_frame *frame)
{
    memcpy(frame->live, frame->pending, ad_whole_blocks(frame->outer.count) * sizeof *frame->live);
    return narrow(tile, frame);
}

/* Begins the next turn of a loop that diverges, and writes its counter. The frame's `reached` is
 * each lane's next counter, or 1 more than that in a loop that runs downwards. */
static bool begin_diverging_turn(ad_tile *tile, place p)
{
    const ad_step *enter = &tile->plan->steps.items[p.region->enter];
    const ad_frame *frame = p.frame;
    const size_t lanes = ad_whole_blocks(frame->outer.count);
    const int64_t descends = (int64_t)p.opener->descending;
    const ad_lane_integer *bound = outer_slot(tile, frame, enter->in[!descends]);
    int64_t *restrict pending = frame->pending, *restrict live = frame->live;
    const int64_t *restrict reached = frame->reached;
    int64_t greatest = INT64_MIN;
    for (size_t lane = 0; lane < lanes; lane++) {
        pending[lane] &=
            -(int64_t)(descends ? reached[lane] > bound[lane] : reached[lane] < bound[lane]);
        greatest = AD_MAX(greatest, (reached[lane] & pending[lane]) | (INT64_MIN & ~pending[lane]));
    }
    const bool is_scalar = p.facts->is_scalar;
    for (size_t lane = 0; lane < lanes; lane++)
        live[lane] = pending[lane] & -(int64_t)(!is_scalar | (reached[lane] == greatest));
    if (!narrow(tile, frame))
        return false;
    if (is_scalar) {
        ((ad_lane_integer *)tile->memory)[enter->out] = greatest - descends;
        return true;
    }
    ad_lane_integer *counter = outer_slot(tile, frame, enter->out);
    for (size_t lane = 0; lane < lanes; lane++)
        counter[lane] = reached[lane] - (descends & live[lane]);
    return true;
}

/* Moves the scalar counter of a loop that does not diverge to its next turn, if there is one. */
static bool count_turn(const ad_tile *tile, place p, bool is_first)
{
    const ad_step *enter = &tile->plan->steps.items[p.region->enter];
    ad_lane_integer *scalars = (ad_lane_integer *)tile->memory, *counter = scalars + enter->out;
    const int64_t lower = scalars[enter->in[0]], upper = scalars[enter->in[1]];
    if (!p.opener->descending) {
        *counter = is_first ? lower : *counter + 1;
        return *counter < upper;
    }
    const int64_t above = is_first ? upper : *counter;
    *counter = above > lower ? above - 1 : above;
    return above > lower;
}

static bool begin_first_turn(ad_tile *tile, place p, const double *first, const double *second,
                             size_t lanes)
{
    ad_frame *frame = p.frame;
    if (!p.facts->diverges) {
        const bool has_turn = p.opener->kind == AD_IF ? *first != 0 : count_turn(tile, p, true);
        return has_turn && run_pending_lanes(tile, frame);
    }
    if (p.opener->kind == AD_LOOP) {
        memcpy(frame->reached, p.opener->descending ? second : first, lanes * sizeof *first);
        return begin_diverging_turn(tile, p);
    }
    for (size_t lane = 0; lane < lanes; lane++)
        frame->pending[lane] &= -(int64_t)(first[lane] != 0);
    return run_pending_lanes(tile, frame);
}

/* The operands are the opener's, and the result is a loop's counter. */
void AD_FOR_ISA(ad_step_enter)(AD_STEP_PARAMETERS)
{
    const place p = place_of(tile);
    open_frame(tile, p.frame, lanes);
    if (!begin_first_turn(tile, p, first, second, lanes))
        tile->next_step = p.region->repeat + 1;
}

/* `stop` is the operand of the loop's end. It is the scalar 0 if there is none. */
static bool begin_next_turn(ad_tile *tile, place p, const double *stop, size_t lanes)
{
    ad_frame *frame = p.frame;
    const bool has_new_failures = frame->failures != tile->failures;
    if (has_new_failures)
        drop_failed_lanes(tile, frame);
    if (!p.facts->diverges) {
        const bool has_turn = count_turn(tile, p, false) && *stop == 0;
        return has_turn && (!has_new_failures || run_pending_lanes(tile, frame));
    }
    const size_t skipped = tile->first - frame->outer.first;
    const int64_t *restrict live = frame->live + skipped, stride = p.opener->descending ? -1 : 1;
    int64_t *restrict reached = frame->reached + skipped;
    int64_t *restrict pending = frame->pending + skipped;
    for (size_t lane = 0; lane < lanes; lane++)
        reached[lane] += stride & live[lane];
    if (ad_has_scalar(tile, 0))
        return *stop == 0 && begin_diverging_turn(tile, p);
    for (size_t lane = 0; lane < lanes; lane++)
        pending[lane] &= ~(live[lane] & -(int64_t)(stop[lane] != 0));
    return begin_diverging_turn(tile, p);
}

void AD_FOR_ISA(ad_step_repeat)(AD_STEP_PARAMETERS)
{
    const place p = place_of(tile);
    if (p.opener->kind == AD_LOOP && begin_next_turn(tile, p, first, lanes))
        tile->next_step = p.region->enter + 1;
    else
        set_lanes(tile, p.frame->outer);
}

/* Copies a value of any type. The lanes that are masked keep theirs if this is an AD_NEXT. */
void AD_FOR_ISA(ad_step_assign)(AD_STEP_PARAMETERS)
{
    ad_lane_integer *to = (ad_lane_integer *)out;
    const ad_lane_integer *from = (const ad_lane_integer *)first, scalar = *from;
    const int64_t *mask = ad_running(tile)->kind == AD_NEXT ? tile->mask : NULL;
    if (tile->step->out < tile->plan->first_slot) {
        *to = scalar;
    } else if (ad_has_scalar(tile, 0) && !mask) {
        for (size_t lane = 0; lane < lanes; lane++)
            to[lane] = scalar;
    } else if (ad_has_scalar(tile, 0)) {
        for (size_t lane = 0; lane < lanes; lane++)
            to[lane] = (scalar & mask[lane]) | (to[lane] & ~mask[lane]);
    } else if (mask) {
#pragma omp simd
        for (size_t lane = 0; lane < lanes; lane++)
            to[lane] = (from[lane] & mask[lane]) | (to[lane] & ~mask[lane]);
    } else {
#pragma omp simd
        for (size_t lane = 0; lane < lanes; lane++)
            to[lane] = from[lane];
    }
}

/* The counter after the last turn of a loop that diverges. */
void AD_FOR_ISA(ad_step_final_counter)(AD_STEP_PARAMETERS)
{
    memcpy(out, place_of(tile).frame->reached, lanes * sizeof *out);
}

void AD_FOR_ISA(ad_step_check)(AD_STEP_PARAMETERS)
{
    int64_t falsehoods = 0;
    for (size_t lane = 0; lane < tile->count; lane++)
        falsehoods += first[lane] == 0;
    double *statuses = tile->statuses + tile->first;
    for (size_t lane = 0; falsehoods && lane < tile->count; lane++)
        if (first[lane] == 0 && statuses[lane] == 0 && (!tile->mask || tile->mask[lane])) {
            statuses[lane] = (double)ad_running(tile)->status;
            tile->failures++;
        }
}

void AD_FOR_ISA(ad_step_status)(AD_STEP_PARAMETERS)
{
    memcpy(out, tile->statuses + tile->first, lanes * sizeof *out);
}

/* Gives the skip operand of an access or a call, which also holds in the lanes that are masked. For
 * a call it holds in those that have failed too, since the check may guard the function's domain.
 */
void AD_FOR_ISA(ad_step_skip)(AD_STEP_PARAMETERS)
{
    if (ad_has_scalar(tile, 0))
        for (size_t lane = 0; lane < lanes; lane++)
            out[lane] = *first;
    else
        memmove(out, first, lanes * sizeof *out);
    for (size_t lane = 0; tile->mask && lane < lanes; lane++)
        out[lane] = tile->mask[lane] ? out[lane] : 1;
    if (tile->failures && ad_instr_has(ad_running(tile), AD_CALLS))
        for (size_t lane = 0; lane < lanes; lane++)
            out[lane] = tile->statuses[tile->first + lane] == 0 ? out[lane] : 1;
}
