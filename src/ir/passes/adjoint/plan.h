/* The storage plan: what the forward code keeps of each turn, for the reverse sweep.
 *
 * The reverse of a turn computes again what it reads of the body. Two kinds of value cannot be
 * computed again, so they are *kept*: a loop's carries, and what it read from an array that is
 * overwritten later, unless the undo log of undo.c is smaller. Costly values are kept too while the
 * budget allows. All that one turn keeps is its *frame*, and the frames lie one after another in a
 * local array, the *stack*:
 *
 *     loop 0, n                          loop 0, n, descending
 *       v = carry                          v = get stack[2 i]
 *       set stack[2 i], v                  e = get stack[2 i + 1]
 *       e = exp v                          s = mul v, e
 *       set stack[2 i + 1], e              ... the adjoint of the body
 *       s = mul v, e
 *
 * An inner region's frames may be part of the frame of the turn around it. If there is no room
 * for that, the inner loop has a stack of its own, and is *run again* to fill it just before it is
 * reversed. The frame around it then holds a snapshot of each array that this run reads and that
 * would have changed. So each level of nesting adds at most two copies of a body.
 *
 * An *outcome* of a region is one of its results, or its end, which stands for the final counter.
 */
#ifndef AD_IR_PASSES_ADJOINT_PLAN_H
#define AD_IR_PASSES_ADJOINT_PLAN_H

#include "ir/passes/passes.h"
#include "ir/regions.h"

/* Where a region's frames lie. */
typedef enum ad_storage {
    AD_IN_OUTER_FRAME, /* in the frame of the turn around it */
    AD_WHOLE_STACK,    /* on its own stack, which has room for all turns, and may be empty */
    /* No turn needs anything of an earlier one. So each is run again just before it is reversed,
     * and the stack holds one frame. */
    AD_ONE_TURN,
    AD_CHECKPOINTED /* the stack holds one block of turns: see checkpoints.c */
} ad_storage;

/* Carries and local arrays that are saved together, in this order. */
typedef struct ad_saved_state {
    AD_VECTOR(ad_ref) parts;
    uint64_t doubles;
} ad_saved_state;

/* An array whose writes in a loop are undone by that loop's reverse. */
typedef struct ad_undo_log {
    ad_ref array;
    /* In a turn. If there is none, the first is the loop's end and the last AD_REF_NONE. */
    ad_ref first_write, last_write;
    bool undoes_first; /* a turn's writes are undone before its reverse, and not after it */
} ad_undo_log;

/* The plan for one region. Sizes and offsets count doubles. */
typedef struct ad_region_plan {
    ad_storage storage;
    double cost;     /* of all its turns, in the units of ad_adjoint_policy.keep */
    uint64_t frame;  /* the size of each */
    uint64_t offset; /* of its frames or its snapshot, within the frame around it */
    ad_saved_state snapshot;
    AD_VECTOR(ad_undo_log) logs;
    /* The rest is for AD_CHECKPOINTED. */
    ad_saved_state checkpoint;
    uint32_t block; /* the turns from one checkpoint to the next */
    /* Up to this many blocks, each has a checkpoint of its own. It is 0 if they always do. */
    uint32_t least_group;
} ad_region_plan;

/* The plan for one instruction. */
typedef struct ad_value_plan {
    bool is_read;   /* the adjoint code itself uses it, as in a slope or an index */
    bool is_wanted; /* the reverse of its turn needs it, for that or to compute another */
    bool is_kept;   /* for a write: it is logged */
    bool is_saved;  /* it is an array of which some state holds a copy */
    union {
        uint32_t offset; /* of a kept value, in its frame */
        uint32_t region; /* of an opener, in ad_storage_plan.regions */
    };
} ad_value_plan;

/* All-zero bytes can be freed. */
typedef struct ad_storage_plan {
    ad_value_plan *values;
    AD_VECTOR(ad_region_plan) regions;
} ad_storage_plan;

/* Makes a plan in which nothing is read or kept. It must be freed after a failure too. */
ad_status ad_storage_plan_init(ad_storage_plan *plan, const ad_ir *function);

/* Completes the plan, once the caller has marked the values that are read. */
ad_status ad_storage_plan_choose(ad_storage_plan *plan, const ad_ir *function,
                                 const ad_regions *regions, ad_adjoint_policy policy);

void ad_storage_plan_free(ad_storage_plan *plan);

static inline ad_region_plan *ad_plan_of_region(const ad_storage_plan *plan, ad_ref opener)
{
    return &plan->regions.items[plan->values[opener].region];
}

/* The doubles that a value, an outcome, a logged write or a local array takes. An integer that one
 * double may not hold exactly takes two. */
uint32_t ad_doubles_for(const ad_ir *function, ad_ref i);

/* The position after the last outcome of the region that ends at `end`. */
static inline ad_ref ad_after_outcomes(const ad_ir *function, ad_ref end)
{
    ad_ref i = end + 1;
    while (i < function->code.count && function->code.items[i].kind == AD_RESULT)
        i++;
    return i;
}

/* The opener of the region of which instruction i is an outcome, or AD_REF_NONE. */
static inline ad_ref ad_region_of_outcome(const ad_instr *code, ad_ref i)
{
    if (code[i].kind != AD_RESULT && code[i].kind != AD_END)
        return AD_REF_NONE;
    const ad_ref link = code[i].args[AD_LINK];
    return code[link].kind == AD_CARRY ? code[link].args[AD_LINK] : link;
}

/* The most turns that the region can take. */
static inline uint32_t ad_most_turns(const ad_instr *opener)
{
    return opener->kind == AD_IF ? 1 : opener->size;
}

/* Whether the region is a loop whose count is known only once it has ended. */
static inline bool ad_may_stop_early(const ad_ir *function, const ad_regions *regions,
                                     ad_ref opener)
{
    return function->code.items[regions->end[opener]].args[AD_VALUE] != AD_REF_UNUSED;
}

#endif
