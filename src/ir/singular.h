/* Asks the questions of ops/singular.h about the operands of an instruction: can its slope be
 * infinite, and what does a slope of 0 mean? The tape answers them at one point. Code must serve
 * every point, so here a value counts as singular if it can be so anywhere. */
#ifndef AD_IR_SINGULAR_H
#define AD_IR_SINGULAR_H

#include "ir/passes/terms.h"
#include "ops/singular.h"

/* One use of a value: operand k of code[user], which is an AD_APPLY. */
typedef struct ad_use {
    const ad_instr *code;
    ad_ref user;
    int k;
} ad_use;

/* The value that is used. */
static inline ad_ref ad_use_operand(ad_use use)
{
    return use.code[use.user].args[use.k];
}

/* The exponent of a pow or powi at position `power` if that is a constant, and otherwise NaN. For
 * any other operation it is likewise the second operand. */
double ad_constant_exponent(const ad_instr *code, ad_ref power);

/* The set of ad_singularity that the user's operation can have in this operand. */
unsigned ad_use_singularities(ad_use use);

/* The set that lies between the inputs and the user's value by way of this operand, given the set
 * `inherited` that lies between the inputs and the operand. */
unsigned ad_use_passes_on(ad_use use, unsigned inherited);

/* Whether the user can make a pole in this operand finite again: see ad_op_inverts_poles. */
bool ad_use_inverts_poles(ad_use use);

/* What it means if the slope for this operand is 0. `singularities` has a set for each value.
 *
 * The answer is AD_ZERO_STRUCTURAL if the operand then has no influence, AD_ZERO_FACTOR if it has
 * none where the other operand is 0, and otherwise AD_ZERO_INCIDENTAL. */
ad_zero_kind ad_use_zero_kind(ad_use use, const uint8_t *singularities);

/* Writes the slope for this operand into new code, in which value v of use.code is names[v]. */
ad_term ad_use_slope(ad_builder *builder, ad_use use, const ad_ref *names);

/* How many of its leading operands the value is proportional to: both of a product, and the first
 * of a quotient or a negation. */
static inline int ad_factor_count(const ad_instr *instr)
{
    if (ad_applies(instr, AD_OP_MUL))
        return 2;
    return ad_applies(instr, AD_OP_DIV) || ad_applies(instr, AD_OP_NEG);
}

/* The rest is in passes/root_limits.c. */

/* Whether instruction i gives the value of an ad_norm, as expand.c writes it. */
bool ad_is_norm(const ad_instr *code, ad_ref i);

/* The square root, norm or the like of which the value is a multiple, or AD_REF_NONE. */
ad_ref ad_root_within(const ad_instr *code, ad_ref value);

/* The root of which instruction i is an even function, or AD_REF_NONE. */
ad_ref ad_root_under(const ad_instr *code, ad_ref i);

#endif
