/* The properties of ops/singular.h, for the operands of an instruction. Code does not know its
 * values, so a value counts as singular if it can be at any point. */
#ifndef AD_IR_SINGULAR_H
#define AD_IR_SINGULAR_H

#include "ir/passes/terms.h"
#include "ops/singular.h"

/* Operand k of the operation `user` of a function. */
typedef struct ad_use {
    const ad_instr *code;
    ad_ref user;
    int k;
} ad_use;

static inline ad_ref ad_use_operand(ad_use use)
{
    return use.code[use.user].args[use.k];
}

/* The singularities of the operation itself. */
unsigned ad_use_singularities(ad_use use);

/* Those that the result has from the operand, whose own are `inherited`. */
unsigned ad_use_passes_on(ad_use use, unsigned inherited);

bool ad_use_inverts_poles(ad_use use);

/* AD_ZERO_STRUCTURAL where a slope of 0 means no effect, AD_ZERO_FACTOR where the other operand
 * being 0 does, and otherwise AD_ZERO_INCIDENTAL. `singularities` has a set for each value. */
ad_zero_kind ad_use_zero_kind(ad_use use, const uint8_t *singularities);

/* The slope, in code where the function's values have the given names. */
ad_term ad_use_slope(ad_builder *builder, ad_use use, const ad_ref *names);

/* Writes a function with the same values, in which a root that is squared again has the derivatives
 * of the two together: see ir/passes/root_limits.c. Leaves *rewritten empty if there is no such
 * root. */
ad_status ad_ir_take_limits(const ad_ir *function, ad_ir *rewritten);

/* A norm is a chain of attached slopes, one for each element: see expand.c. */
bool ad_is_norm(const ad_instr *code, ad_ref i);

/* The square root, norm or the like of which the value is a multiple, or 0. */
ad_ref ad_root_within(const ad_instr *code, ad_ref value);

#endif
