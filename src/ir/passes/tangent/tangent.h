/* The tangent pass: forward mode in any number of directions.
 *
 * It copies a function, and writes each value's tangents right after the value:
 *
 *     v1 = load port0[0]             v1 = load port0[0]
 *                                    t1 = ...                  from the callback `seed`
 *     v2 = sin v1              ->    v2 = sin v1
 *                                    t2 = mulz t1, (cos v1)
 *     store port1[0], v2             store port1[0], v2
 *                                    ...                       `sink` is given t2
 *
 * A value has a tangent only in the directions that can reach it. So with a unit vector for each
 * direction, the code for a Jacobian is as sparse as the Jacobian. The tangent of an array is an
 * array, which a term names and never negates. regions.c shows what becomes of a loop. */
#ifndef AD_IR_PASSES_TANGENT_TANGENT_H
#define AD_IR_PASSES_TANGENT_TANGENT_H

#include "ir/passes/terms.h"

/* A value's derivative in one direction. */
typedef struct ad_tangent {
    uint32_t direction;
    ad_term term;
} ad_tangent;

/* The tangents of one value that are not known to be 0, in rising order of direction. */
typedef AD_VECTOR(ad_tangent) ad_tangents;

/* How the caller supplies the tangents of what the function loads, and receives those of what it
 * stores. The callbacks may write code, and report failures to the builder. */
typedef struct ad_tangent_callbacks {
    /* Whether the tangents of this store's value are wanted. */
    bool (*is_wanted)(const ad_instr *store, const void *context);
    /* Pushes the tangents of an AD_LOAD or AD_COLUMNS that a wanted store depends on. */
    void (*seed)(ad_builder *builder, const ad_instr *load, ad_tangents *tangents,
                 const void *context);
    /* Receives the tangents of a wanted AD_STORE or AD_STORE_ARRAY. */
    void (*sink)(ad_builder *builder, const ad_instr *store, const ad_tangents *tangents,
                 const void *context);
    const void *context;
    /* The set of ad_singularity that the seeded tangents may already have come through. */
    uint8_t singularities;
    /* The function is adjoint code, and only its seeds vary. It is linear in them, so the tangents
     * are the adjoints for several seeds at once. */
    bool transposed;
    /* Stores, guards and checks are not copied, so that the code may lie in a region. The caller
     * must have written the function's checks before it. */
    bool without_effects;
    /* Slopes are multiplied together before they meet the directions: see preaccumulate.c. A value
     * with several users is deferred only if it has at most `shared_summands` bases. The function
     * may not be transposed. */
    bool preaccumulates;
    size_t shared_summands;
    /* If not 0, the pass gives AD_ERROR_LIMIT once the new code is longer than this. */
    size_t most_instructions;
} ad_tangent_callbacks;

/* Writes the function, which is in function form, and its tangents to the builder. AD_BEGIN_REVERSE
 * keeps its place, so the tangents of forward code are forward code. The caller ends the pass. */
ad_status ad_emit_tangents(ad_builder *builder, const ad_ir *function,
                           const ad_tangent_callbacks *callbacks);

/* Appends a tangent, unless it is 0. Its direction must be past all those in the list. */
void ad_tangents_push(ad_builder *builder, ad_tangents *tangents, uint32_t direction, ad_term term);

/* The tangent in one direction, which is the term 0 if the list has none. */
ad_term ad_tangents_find(const ad_tangents *tangents, uint32_t direction);

#endif
