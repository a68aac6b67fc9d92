/* The state of the adjoint pass, and the calls between its files:
 *
 *     adjoint.c        the order of the steps
 *     activity.c       which values get adjoints
 *     plan.c, slice.c  what is kept of each turn
 *     forward.c        copies of the function's code, which keep that
 *     checkpoints.c    loops that are too long to keep every turn
 *     undo.c           logs of the writes to an array
 *     reverse.c        the sweep through instructions and regions
 *     recall.c         forward values for the sweep, loaded or computed again
 *     operations.c     the adjoints of operations and calls, with slopes.c and influence.c
 *     arrays.c         those of arrays
 *     ports.c          seeds, and the adjoints of arguments
 *
 * "The function" is the code that is differentiated, and "the new code" is what the pass writes.
 * Failures go to the builder. */
#ifndef AD_IR_PASSES_ADJOINT_SWEEP_H
#define AD_IR_PASSES_ADJOINT_SWEEP_H

#include "ir/integers.h"
#include "ir/passes/adjoint/activity.h"
#include "ir/passes/adjoint/influence.h"
#include "ir/passes/adjoint/plan.h"
#include "ir/singular.h"

/* What one use adds to a value's adjoint, or the sum of all that has been added. */
typedef struct ad_contribution {
    ad_term term; /* 0 until something is added */
    /* These two mean something only for a value that has singularities. */
    ad_influence influence;
    bool incidental; /* the term can be 0 by chance, where the value has an influence */
} ad_contribution;

/* The adjoint of an array, in the new code. Each is AD_REF_NONE until it has been declared. */
typedef struct ad_adjoint_array {
    ad_ref terms;
    ad_ref influences; /* not 0 for an element that has one; only if there are singularities */
} ad_adjoint_array;

/* Adjacent columns of an argument that arrays of columns cover. They share one adjoint array. */
typedef struct ad_column_range {
    uint32_t port, first, size;
    ad_adjoint_array adjoint;
} ad_column_range;

/* An element of a local array of the new code, such as the start of a frame on a stack. */
typedef struct ad_place {
    ad_ref array; /* AD_REF_NONE where nothing is to be kept */
    ad_ref index;
} ad_place;

/* What the new code has made so far for one region of the function. */
typedef struct ad_region_run {
    bool has_run_again;
    AD_VECTOR(ad_ref) copies;  /* for each array of its snapshot, the copy on which it ran again */
    AD_VECTOR(ad_ref) rewound; /* for each of its undo logs, the copy that the reverse reads */
    ad_ref stack;
    /* The rest is for a checkpointed loop. */
    ad_ref checkpoints, first_state;
    ad_ref turns, blocks, group;
} ad_region_run;

/* What only code with regions or arrays needs to know of an instruction. */
typedef struct ad_value_state {
    bool is_forgotten;   /* its name is not valid in the turn that is being reversed */
    uint32_t listed_in;  /* the last list that it was put on, so that no list holds it twice */
    uint32_t run;        /* for a local array: the run that may write the array that it names */
    ad_ref stand_in;     /* what took its place, if the plan does not provide it */
    ad_ref companion;    /* see ad_find_companions */
    bool is_first_write; /* see ad_find_first_writes */
    ad_adjoint_array adjoint;
} ad_value_state;

typedef struct ad_sweep {
    ad_builder *builder;
    const ad_ir *function;
    const ad_instr *code; /* the function's */
    const ad_port_role *roles;
    const ad_activity *activity;
    ad_influence_tree influences;
    /* These have an entry for each instruction of the function. */
    ad_ref *names; /* in the new code */
    ad_contribution *adjoints;
    /* Straight-line code uses none of the rest. */
    ad_value_state *states;
    const ad_regions *regions;
    const ad_storage_plan *plan;
    ad_region_run *runs;               /* in the order of the plan's regions */
    AD_VECTOR(ad_column_range) ranges; /* sorted, and disjoint */
    AD_VECTOR(ad_ref) to_recall;
    uint32_t lists;
    /* The forward code that is being written is run 0, the function's own, or a later one, which
     * has no effects. */
    uint32_t run, runs_begun;
    ad_place frame;     /* of the turn that is being reversed */
    ad_ref unavailable; /* the array from which stand-ins for values are read */
} ad_sweep;

static inline ad_region_run *ad_run_of(const ad_sweep *s, ad_ref opener)
{
    return &s->runs[s->plan->values[opener].region];
}

/* Gives op(a, constant), on integers. */
static inline ad_ref ad_emit_with_constant(ad_builder *builder, ad_integer_op op, ad_ref a,
                                           uint64_t constant)
{
    return ad_emit_integer(builder, op, a, ad_emit_integer_constant(builder, (int64_t)constant));
}

/* The place `offset` elements further on. */
static inline ad_place ad_place_at(ad_builder *builder, ad_place place, uint64_t offset)
{
    if (place.array != AD_REF_NONE)
        place.index = ad_emit_with_constant(builder, AD_INT_ADD, place.index, offset);
    return place;
}

/* The start of part number `part`, where parts of this size lie one after another from `first`. */
static inline ad_place ad_place_of_part(ad_builder *builder, ad_place first, ad_ref part,
                                        uint64_t size)
{
    if (first.array != AD_REF_NONE)
        first.index = ad_emit_integer(builder, AD_INT_ADD, first.index,
                                      ad_emit_with_constant(builder, AD_INT_MUL, part, size));
    return first;
}

/* forward.c */

/* Copies the whole function, with the code that fills the stacks of its outermost regions. */
void ad_copy_function(ad_sweep *s);

/* Copies a region, and keeps its frames from `frames` on. Turns past `last_frame` overwrite that
 * one. Afterwards each carry names its result, and a rising loop's opener its final counter. */
void ad_copy_region(ad_sweep *s, ad_ref opener, ad_place frames, uint32_t last_frame);

/* Does the same for a region that has its own stack, which it declares. */
void ad_copy_nest(ad_sweep *s, ad_ref opener);

/* Names an outcome of the region that has just been copied. */
void ad_name_outcome(ad_sweep *s, ad_ref outcome);

/* The steps of such a copy, in which the names of the region's carries hold the current state.
 * ad_name_first_state gives them their first values. ad_carry_state follows an opener of the new
 * code, and carries them. ad_copy_turn advances them, and returns the stop condition. */
void ad_name_first_state(ad_sweep *s, ad_ref opener);
void ad_carry_state(ad_sweep *s, ad_ref opener, ad_ref new_opener);
ad_ref ad_copy_turn(ad_sweep *s, ad_ref opener, ad_place frame);

/* Declares an array of `count` parts of this size. If `needed` is not AD_REF_UNUSED, it says how
 * many of the parts the item needs. Returns AD_REF_NONE if the size is 0. */
ad_ref ad_declare_parts(ad_sweep *s, uint64_t count, uint64_t size, ad_ref needed);

/* Loads what was kept of value i. */
ad_ref ad_load_value(ad_sweep *s, ad_ref i, ad_place place);

/* Copies `count` elements, which are at most `most`. */
void ad_copy_elements(ad_builder *builder, ad_place from, ad_place to, ad_ref count, uint32_t most);

/* Declares an array like a local one of the function, and fills it from a place. */
ad_ref ad_copy_array(ad_sweep *s, ad_ref array, ad_place from);

/* Saves the carries and arrays of a state. */
void ad_save_state(ad_sweep *s, const ad_saved_state *state, ad_place place);

/* Begins a run that has no effects, from a saved state. Its arrays become new copies, which are the
 * only earlier arrays that the run writes. */
void ad_begin_run(ad_sweep *s, const ad_saved_state *state, ad_place place);

/* checkpoints.c */

/* ad_copy_nest for a checkpointed loop. */
void ad_copy_checkpointed(ad_sweep *s, ad_ref loop);

/* The bounds of the loop that takes the blocks from last to first. */
ad_loop_bounds ad_prepare_blocks(ad_sweep *s, ad_ref loop);

/* Fills the stack with a block's frames, and returns the bounds of the loop that reverses them. */
ad_loop_bounds ad_restore_block(ad_sweep *s, ad_ref loop, ad_ref block);

/* The loop's counter, in a turn that is counted from the start of a block. */
ad_ref ad_counter_in_block(ad_sweep *s, ad_ref loop, ad_ref block, ad_ref turn);

/* reverse.c */

/* Writes the reverse of the instructions from `first` up to, but without, `end`. */
void ad_reverse_code(ad_sweep *s, ad_ref first, ad_ref end);

/* recall.c */

/* Gives a value of the function in the reverse sweep, and makes that its name. */
ad_ref ad_recall(ad_sweep *s, ad_ref i);

/* Recalls all that the region uses from outside, so that nothing is recalled once for each turn. */
void ad_recall_inputs(ad_sweep *s, ad_ref opener);

/* Does what ad_begin_if does, and recalls value i within the if, so that it costs nothing where
 * that is skipped. Its name is valid until the next value is recalled. */
ad_ref ad_begin_if_recalling(ad_sweep *s, ad_ref condition, ad_carried carried, ad_ref i);

/* Runs an inner region again unless that has been done, and names the copies of its arrays. */
void ad_run_again(ad_sweep *s, ad_ref opener);

/* Gives a stand-in for a value that the plan does not provide. Only dead code may use it. */
ad_ref ad_stand_in(ad_sweep *s);

/* operations.c */

/* Adds to the adjoint of a value. */
void ad_add_adjoint(ad_sweep *s, ad_ref target, ad_contribution x);

/* The reverse of an AD_APPLY, and that of a call. */
void ad_reverse_operation(ad_sweep *s, ad_ref i);
void ad_reverse_call(ad_sweep *s, ad_ref call);

/* A contribution that comes out of a carry or an array. `influence` is not 0 where it has one. */
ad_contribution ad_contribution_of(ad_sweep *s, ad_ref term, ad_ref influence);

/* slopes.c */

/* Pairs each sine with the cosine of the same angle in the same turn, and likewise sinh. */
void ad_find_companions(ad_sweep *s);

/* Writes the slope for one operand of an operation, and recalls what that takes. */
ad_term ad_slope_in_sweep(ad_sweep *s, ad_use use);

/* arrays.c */

/* Finds the sets that fill an array for the first time, whose reverse has nothing to clear. */
void ad_find_first_writes(ad_sweep *s);

/* Declares the adjoint of a local array or of an array of columns, unless it has one. */
void ad_declare_adjoint(ad_sweep *s, ad_ref array);

/* The same for a range of columns. */
ad_adjoint_array ad_adjoint_of_range(ad_sweep *s, ad_column_range *range);

/* Adds to one element of an adjoint array. */
void ad_add_to_element(ad_sweep *s, ad_adjoint_array adjoint, ad_ref index, ad_contribution x);

/* The reverse of a get, a set or an add_to. */
void ad_reverse_access(ad_sweep *s, ad_ref i);

/* ports.c */

/* Lists the ranges of columns. */
void ad_find_column_ranges(ad_sweep *s);

/* The range that holds the column of this instruction, or NULL. */
ad_column_range *ad_column_range_of(const ad_sweep *s, const ad_instr *instr);

/* The reverse of a load, a store or a store_array. */
void ad_reverse_load(ad_sweep *s, ad_ref i);
void ad_reverse_store(ad_sweep *s, ad_ref i);
void ad_reverse_store_array(ad_sweep *s, ad_ref i);

/* Stores the adjoints of the ranges, and 0 for the arguments' columns that nothing reads. */
void ad_store_remaining_adjoints(ad_sweep *s);

#endif
