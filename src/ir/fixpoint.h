/* Walks for data-flow analyses, which repeat each loop until their facts have settled.
 *
 * In straight-line code, one walk carries a fact from each value to its users, or back. A loop's
 * carries and arrays also take facts against the direction of the walk. The caller reports each
 * such change, and the outermost region around it is then walked again:
 *
 *     for (ad_fixpoint walk = ad_fixpoint_forwards(ir); ad_fixpoint_advance(&walk);)
 *         walk.repeat |= visit(walk.at);
 *
 * The walk ends if facts change in one direction only. */
#ifndef AD_IR_FIXPOINT_H
#define AD_IR_FIXPOINT_H

#include "ir/ir.h"

typedef struct ad_fixpoint {
    ad_ref at;   /* the instruction to visit */
    bool repeat; /* the caller sets this if a fact that earlier visits may have read has changed */
    const ad_ir *ir;
    bool backwards;
    uint32_t depth; /* of the regions that the walk is in */
    ad_ref entry;   /* the bracket by which it entered the outermost of them */
} ad_fixpoint;

/* These start a walk over all instructions but the constant 0. */
static inline ad_fixpoint ad_fixpoint_forwards(const ad_ir *ir)
{
    return (ad_fixpoint){.ir = ir};
}

static inline ad_fixpoint ad_fixpoint_backwards(const ad_ir *ir)
{
    return (ad_fixpoint){.ir = ir, .at = (ad_ref)ir->code.count, .backwards = true};
}

/* Moves to the next instruction. Returns false if there is none. */
static inline bool ad_fixpoint_advance(ad_fixpoint *walk)
{
    if (!walk->depth && walk->entry != AD_REF_NONE && walk->repeat)
        walk->at = walk->entry;
    else
        walk->at = walk->backwards ? walk->at - 1 : walk->at + 1;
    if (walk->at == AD_REF_ZERO || walk->at >= walk->ir->code.count)
        return false;
    const ad_instr *instr = &walk->ir->code.items[walk->at];
    const bool opens = ad_instr_has(instr, AD_OPENS_REGION), ends = instr->kind == AD_END;
    const bool enters = walk->backwards ? ends : opens, leaves = walk->backwards ? opens : ends;
    if (!walk->depth) {
        walk->entry = enters ? walk->at : AD_REF_NONE;
        walk->repeat = false;
    }
    walk->depth += enters;
    walk->depth -= leaves;
    return true;
}

/* The carry or local array that an instruction gives a new value to, or AD_REF_NONE. */
static inline ad_ref ad_assigned_by(const ad_instr *instr)
{
    if (instr->kind == AD_NEXT)
        return instr->args[AD_LINK];
    return ad_instr_has(instr, AD_WRITES_ARRAY) ? instr->args[AD_THE_ARRAY] : AD_REF_NONE;
}

/* Which operand of such an instruction is that value. */
static inline int ad_assigned_operand(const ad_instr *instr)
{
    return instr->kind == AD_NEXT ? AD_VALUE : AD_THE_ELEMENT;
}

/* Whether the instruction is a carry or a local array, which later instructions assign to. */
static inline bool ad_is_assignable(const ad_instr *instr)
{
    return instr->kind == AD_CARRY || instr->kind == AD_ARRAY;
}

#endif
