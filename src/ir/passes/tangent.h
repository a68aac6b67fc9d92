/* Forward mode in any number of directions. A value has a tangent only in the directions
 * that can reach it, so unit seeds give code in proportion to the sparsity. */
#ifndef AD_IR_PASSES_TANGENT_H
#define AD_IR_PASSES_TANGENT_H

#include "ir/passes/terms.h"

typedef struct ad_tangent {
    uint32_t direction;
    ad_term term;
} ad_tangent;

/* Of one value, in rising order of direction. */
typedef AD_VECTOR(ad_tangent) ad_tangents;

/* Where tangents come from and go to. Failures go to the builder. */
typedef struct ad_tangent_callbacks {
    bool (*is_wanted)(const ad_instr *store, const void *context);
    void (*seed)(ad_builder *builder, const ad_instr *load, ad_tangents *tangents,
                 const void *context);
    void (*sink)(ad_builder *builder, const ad_instr *store, const ad_tangents *tangents,
                 const void *context);
    const void *context;
    uint8_t singularities; /* those of ops/singular.h that the seeds may have come through */
    bool transposed;       /* the function is adjoint code, and what varies is its seeds */
} ad_tangent_callbacks;

/* Copies function form, with each value's tangents right after it. A turn keeps its
 * place, so the tangents of forward code are forward code. */
ad_status ad_emit_tangents(ad_builder *builder, const ad_ir *function,
                           const ad_tangent_callbacks *callbacks);

/* Appends a tangent, unless it is 0. */
void ad_tangents_push(ad_builder *builder, ad_tangents *tangents, uint32_t direction, ad_term term);

ad_term ad_tangents_find(const ad_tangents *tangents, uint32_t direction);

#endif
