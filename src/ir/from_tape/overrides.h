/* Finds the functions that must return their recorded values, so that a replay at the recorded
 * input passes its guards.
 *
 * The tape computes exp and the like with libm, and a GPU may round them differently. A guard that
 * was recorded at its very edge, as that of ad_value(exp(x)) always is, could therefore fail there
 * even at the recorded x. So the program *overrides* each function that such a guard depends on:
 *
 *     y = exp(x)     becomes     y = x is the recorded x ? the recorded y : exp(x)
 *
 * A loop or a branch is overridden as a whole, as a function of all that it uses, unless it draws
 * or writes a table from outside.
 *
 * An override puts the recorded point into the code, which then shares no compiled kernel with
 * other recordings. So guards that are far from their edges get none. */
#ifndef AD_IR_FROM_TAPE_OVERRIDES_H
#define AD_IR_FROM_TAPE_OVERRIDES_H

#include "ir/builder.h"
#include "tape/reader.h"

/* The result of the analysis. Both arrays are indexed by node, and are NULL if the tape has no
 * guard. */
typedef struct ad_overrides {
    bool *overridden;
    double *values; /* as recorded */
} ad_overrides;

/* Analyses the tape. The result must be freed even after a failure. */
ad_status ad_overrides_find(const ad_tape *tape, ad_overrides *overrides);

/* Gives `condition`, and that x, which is the value of this node in the code, is as recorded. */
ad_ref ad_override_condition(ad_builder *builder, const ad_overrides *overrides, ad_ref condition,
                             uint64_t node, ad_ref x);

/* Gives the node's recorded value where the condition holds, and `computed` elsewhere. The
 * derivatives are those of `computed` everywhere. */
ad_ref ad_override(ad_builder *builder, const ad_overrides *overrides, ad_ref condition,
                   uint64_t node, ad_ref computed);

/* Frees the arrays. All-zero bytes may be freed too. */
void ad_overrides_free(ad_overrides *overrides);

#endif
