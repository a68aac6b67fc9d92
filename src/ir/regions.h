/* Regions: the loops and branches of the IR, and its arrays.
 *
 * A region is a run of instructions between brackets. Each pass through it is a *turn*. A loop
 * takes any number of turns, and an if takes one or none. This sums x^i for 0 <= i < n:
 *
 *     v3 = loop 0, n                   the opener, whose value is the counter i
 *       v4 = carry 0, of v3            each carried value, with its value before the first turn
 *       v5 = carry 1, of v3
 *       v6 = add v4, v5                the body
 *       v7 = mul v5, x
 *       v8:  next v6, of v4            each one's value after this turn; all change at once
 *       v9:  next v7, of v5
 *     v10:  end of v3
 *     v11 = result of v4               the last value of any of them
 *
 * The parts come in this order, and there is one `next` for each `carry`, in the same order. The
 * body may use earlier values from outside, but only results bring values out.
 *
 * An `end` may have an operand. Where that is not 0, the turn is the loop's last, which makes a
 * while loop. A result that links to the loop itself is the counter after the last turn: the lower
 * bound plus the turns taken. A loop that runs downwards has neither of these.
 *
 * An if has one side, so that every pass has one shape of region to handle. Its results are the
 * first values of its carries where it is skipped. A branch with two sides is two ifs, on opposite
 * conditions, where the second carries the results of the first.
 *
 * Guards, reductions, tallies and stores of whole arrays lie outside all regions. So do a program's
 * loads and stores. Only the body of a parallel loop accesses ports within a region. */
#ifndef AD_IR_REGIONS_H
#define AD_IR_REGIONS_H

#include "ir/builder.h"

/* Where each instruction lies. Both arrays have an entry for each. All-zero bytes can be freed. */
typedef struct ad_regions {
    /* The opener of the innermost region that holds it, or AD_REF_NONE. A region holds its carries,
     * its body and its end, but neither its opener nor its results. */
    ad_ref *owner;
    ad_ref *end; /* for an opener, its end */
} ad_regions;

/* Finds the regions of the code. They must be freed after a failure too. */
ad_status ad_regions_find(const ad_ir *ir, ad_regions *regions);

/* Frees the arrays. AD_SCOPED_REGIONS does so at the end of the block. */
void ad_regions_free(ad_regions *regions);
#define AD_SCOPED_REGIONS __attribute__((cleanup(ad_regions_free))) ad_regions

/* The region in which a value may be used: its owner, or for a loop's counter that loop. */
static inline ad_ref ad_scope_of(const ad_ir *ir, const ad_regions *regions, ad_ref value)
{
    return ad_instr_has(&ir->code.items[value], AD_OPENS_REGION) ? value : regions->owner[value];
}

/* How many values the region carries. They are at opener + 1 and on. */
size_t ad_region_carries(const ad_ir *ir, ad_ref opener);

/* The turns that a cost model should assume of the loop from `opener` to `end`. They are exact if
 * its bounds are constant and it cannot stop early. Otherwise they are `guess`, or its limit if
 * that is less. */
uint32_t ad_estimate_turns(const ad_instr *code, ad_ref opener, ad_ref end, uint32_t guess);

/* How many instructions are of this kind. AD_END counts the regions, and AD_ARRAY the local arrays.
 */
size_t ad_ir_count(const ad_ir *ir, ad_kind kind);

/* For each instruction, whether all the items that run it in step get the same value from it, as
 * they do from the counter of a loop with shared bounds. An executor can then compute it once for a
 * SIMD vector, and load where it would gather.
 *
 * Items are *in step* if they take the turns of each loop together, while any has one left. In a
 * loop that runs downwards to a lower bound that they share, the counter starts at their greatest,
 * and each item waits until it reaches its own. Items that have failed do not count. The caller
 * frees the array, which is NULL if memory is short. */
bool *ad_ir_same_in_step(const ad_ir *ir);

/* The values that a region is to carry. */
typedef struct ad_carried {
    ad_ref *values;
    size_t count;
    const ad_value_type *types; /* AD_F64 or AD_I64 for each; NULL if all are real */
} ad_carried;

/* The integer bounds of a loop, and the most turns that they can give. That may be lowered to what
 * their ranges allow. */
typedef struct ad_loop_bounds {
    ad_ref lower, upper;
    uint32_t most_turns;
    bool descending;
} ad_loop_bounds;

/* These write an opener and its carries, and return the opener. The carried values are the first
 * ones on entry, and the carries on return. */
ad_ref ad_begin_loop(ad_builder *builder, ad_loop_bounds bounds, ad_carried carried);
ad_ref ad_begin_if(ad_builder *builder, ad_ref condition, ad_carried carried);

/* Ends the innermost region. `values` has an entry for each carry: its next value on entry, and its
 * result on return. `stop` is AD_REF_UNUSED, or the condition that makes this turn the last. */
void ad_end_region(ad_builder *builder, ad_ref opener, ad_ref stop, ad_ref *values);

/* Gives the counter of a loop after its last turn. It must directly follow ad_end_region. */
ad_ref ad_emit_final_counter(ad_builder *builder, ad_ref loop);

/* Declares a local array of `size` elements. If `needed` is not AD_REF_UNUSED, it is an integer
 * that says how many of them the item needs. */
ad_ref ad_emit_array(ad_builder *builder, uint32_t size, ad_ref needed, bool zeroed);

/* Gives a read-only array with a copy of the numbers. Equal arrays share their constants. */
ad_ref ad_emit_constants(ad_builder *builder, const double *numbers, uint32_t size);

/* Gives an element of an array. That of constants, at a constant index, is a constant. */
ad_ref ad_emit_get(ad_builder *builder, ad_ref array, ad_ref index);

/* Assigns or adds to an element of a local array. `kind` is AD_SET or AD_ADD_TO. */
static inline void ad_emit_write(ad_builder *builder, ad_kind kind, ad_ref array, ad_ref index,
                                 ad_ref element)
{
    ad_emit(builder, (ad_instr){.kind = kind, .args = {array, index, element}});
}

#endif
