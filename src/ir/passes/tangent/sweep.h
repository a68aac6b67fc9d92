/* What the two files of the tangent pass share. tangent.c has the operations, the calls and the
 * walk over the code, and regions.c has the carries and the arrays. */
#ifndef AD_IR_PASSES_TANGENT_SWEEP_H
#define AD_IR_PASSES_TANGENT_SWEEP_H

#include "ir/passes/tangent/tangent.h"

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
} ad_tangent_sweep;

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
