/* Activity analysis: which values need an adjoint, and which lie behind an infinite slope.
 *
 * A value can reach an earlier instruction: a `next` feeds its carry, and a write feeds its array.
 * So each analysis repeats its walk until nothing changes. An array counts as one value. */
#ifndef AD_IR_PASSES_ADJOINT_ACTIVITY_H
#define AD_IR_PASSES_ADJOINT_ACTIVITY_H

#include "ir/passes/passes.h"
#include "ir/regions.h"

/* The arrays have an entry for each instruction. All-zero bytes can be freed. */
typedef struct ad_activity {
    bool *active;           /* it depends on an active argument */
    bool *useful;           /* it is active, and a seed can reach it */
    uint8_t *singularities; /* the set that lies between the active arguments and the value */
} ad_activity;

/* Analyses a function. `regions` may be NULL if it has none. The result must be freed after a
 * failure too. */
ad_status ad_activity_find(const ad_ir *function, const ad_regions *regions,
                           const ad_port_role *roles, ad_activity *activity);

void ad_activity_free(ad_activity *activity);

/* Whether a port with this role is an argument that gets an adjoint. */
static inline bool ad_role_is_active(ad_port_role role)
{
    return role == AD_ROLE_ACTIVE || role == AD_ROLE_ACTIVE_SINGULAR;
}

/* Whether the instruction passes its adjoint on to operand k. */
bool ad_passes_adjoint(const ad_instr *instr, int k);

#endif
