/* Forward dataflow analyses of a parallel loop's body (body.h) whose facts differ between items,
 * and so are values of the code. A pass copies the code, and writes beside each value a few more,
 * its *shadows*, such as "this came from an element out of range". The pass knows the rules for
 * arithmetic. This file takes the shadows through regions and local arrays:
 *
 *     v3 = loop 0, n                   v3 = loop 0, n
 *       v4 = carry 0, of v3              v4 = carry 0, of v3
 *                               =>       v5 = carry false, of v3          the shadow of v4
 *       v6 = add v4, x                   v7 = add v4, x
 *                                        v8 = or v5, (the shadow of x)    written by the pass
 *       next v6, of v4                   next v7, of v4
 *                                        next v8, of v5
 *
 * It also keeps *flags*, which say whether something has happened to the item in any turn. */
#ifndef AD_KERNEL_SHADOWS_H
#define AD_KERNEL_SHADOWS_H

#include "ir/builder.h"

enum {
    AD_MAX_SHADOWS = 5,
    AD_MAX_FLAGS = 2
};

/* The flags of the code around a region that is being copied, and their carries in it. */
typedef struct ad_outer_flags {
    ad_ref flags[AD_MAX_FLAGS];
    ad_ref first_carry;
    bool is_raised[AD_MAX_FLAGS]; /* the region can raise the flag */
} ad_outer_flags;

/* A copy in progress. A shadow or a flag that is AD_REF_ZERO is false. */
typedef struct ad_shadows {
    ad_builder *builder;
    const ad_ir *source;
    /* The pass sets these two, which have a bit for each shadow. */
    unsigned integers;  /* those of the type AD_I64 */
    unsigned in_arrays; /* those that are conditions, and that elements of arrays have too */
    /* These three have an entry for each instruction of the source. */
    ad_ref *names;
    ad_ref (*of)[AD_MAX_SHADOWS];
    uint8_t *possible; /* a bit for each shadow that may be other than AD_REF_ZERO */
    ad_ref flags[AD_MAX_FLAGS];
    AD_VECTOR(ad_outer_flags) outer;
} ad_shadows;

/* Begins a copy of the source into the builder. It must be freed, also after a failure. */
ad_status ad_shadows_begin(ad_shadows *s, ad_builder *builder, const ad_ir *source);

/* Frees the arrays. */
void ad_shadows_free(ad_shadows *s);
#define AD_SCOPED_SHADOWS __attribute__((cleanup(ad_shadows_free))) ad_shadows

/* Once the pass has set `possible` where shadows arise, sets it for all that depends on those. */
void ad_shadows_spread(const ad_shadows *s);

/* Copies instruction i. This sets the shadows of a carry, a result or an element of an array. A
 * write to an array stores the shadows of the value, together with any that the pass has given to
 * the write itself. */
void ad_shadows_copy(ad_shadows *s, ad_ref i);

/* Whether instruction i is the first of those that end a turn: the nexts and the end. Nothing can
 * be written between them, so this is the last chance to raise a flag in the turn. */
bool ad_shadows_end_of_turn(const ad_shadows *s, ad_ref i);

/* For such an instruction, returns the condition that stops the loop, or AD_REF_UNUSED. */
ad_ref ad_shadows_stop(const ad_shadows *s, ad_ref i);

/* Raises a flag for the items and turns where the condition holds. */
void ad_shadows_raise(ad_shadows *s, int flag, ad_ref condition);

/* Writes a or b. Unlike the operation, it returns one of them unchanged if the other is false. */
static inline ad_ref ad_emit_either(ad_builder *builder, ad_ref a, ad_ref b)
{
    if (!a || !b || a == b)
        return a ? a : b;
    return ad_emit_binary(builder, AD_OP_OR, a, b);
}

#endif
