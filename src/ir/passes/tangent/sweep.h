/* What the files of the tangent pass share. tangent.c has the operations, the calls and the
 * walk over the code, regions.c has the carries and the arrays, and preaccumulate.c a cheaper way
 * for operations. */
#ifndef AD_IR_PASSES_TANGENT_SWEEP_H
#define AD_IR_PASSES_TANGENT_SWEEP_H

#include "ir/passes/tangent/tangent.h"
#include "ir/singular.h"

/* The state of the pass. The arrays have an entry for each instruction of the function. */
typedef struct ad_tangent_sweep {
    ad_builder *builder;
    const ad_ir *function;
    const ad_tangent_callbacks *callbacks;
    const bool *wanted;        /* whether a wanted store depends on the value */
    const uint32_t *last_uses; /* among the wanted instructions; the tangents are freed there */
    ad_ref *names;             /* of the function's values, in the new code */
    ad_tangents *tangents;
    uint8_t *singularities; /* the set that lies between the seeds and the value */
    bool *seeded;           /* whether the value depends on a seed, even if its tangents cancel */
    struct ad_deferred_tangents *deferred; /* NULL without preaccumulation */
} ad_tangent_sweep;

/* What a tangent is multiplied by. */
typedef struct ad_factor {
    ad_term slope;
    /* This is AD_REF_ZERO if a slope of 0 always gives 0. Otherwise the slope can be 0 by chance
     * while the tangent is infinite, which gives NaN except where this value is 0. */
    ad_ref mask;
} ad_factor;

/* The slope for one operand. It needs a mask only if the operand's tangent can be infinite, and a
 * slope of 0 would not settle the product. */
ad_factor ad_factor_of(const ad_tangent_sweep *s, ad_use use);

/* These give by * tangent, and compute sum += by * x. */
ad_term ad_factor_times(ad_builder *builder, ad_factor by, ad_term tangent);
void ad_tangents_add_scaled(ad_builder *builder, ad_tangents *sum, ad_factor by,
                            const ad_tangents *x);

/* Writes the tangents of the operation i: the sum of its slopes times the tangents of its
 * operands. */
void ad_tangents_of_op(const ad_tangent_sweep *s, ad_ref i);

/* Does the same, or defers it until a user needs them. */
void ad_preaccumulate(const ad_tangent_sweep *s, ad_ref i);

/* These make and free `deferred`. */
ad_status ad_deferred_open(ad_tangent_sweep *s);
void ad_deferred_free(const ad_tangent_sweep *s);

/* Frees the list, and leaves it empty. */
void ad_tangents_clear(ad_tangents *tangents);

/* The direction of entry i of a list, or UINT32_MAX past its end. */
static inline uint32_t ad_direction_at(const ad_tangents *tangents, size_t i)
{
    return i < tangents->count ? tangents->items[i].direction : UINT32_MAX;
}

/* Asks the caller for the tangents of the load or the columns i. */
void ad_tangents_seed(const ad_tangent_sweep *s, ad_ref i);

/* Whether the instruction is one of the operations by which adjoint code tells where a seed has an
 * influence (see adjoint/influence.h). They are not linear in the seeds, so their slopes are of no
 * use. */
bool ad_tests_seeds(const ad_instr *instr);

/* Fails if the new code would be longer than the caller allows. */
ad_status ad_tangents_check_length(const ad_tangent_sweep *s, size_t length);

/* Lists, for each carry and each local array, the directions that can ever reach it. The terms of
 * those lists are filled in when the walk gets there. */
ad_status ad_find_directions(const ad_tangent_sweep *s);

/* These write what must directly precede, and directly follow, the copy of instruction i, if it is
 * a part of a region's brackets, a local array, or an access to an array. */
void ad_tangents_before_copy(const ad_tangent_sweep *s, ad_ref i);
void ad_tangents_after_copy(const ad_tangent_sweep *s, ad_ref i);

#endif
