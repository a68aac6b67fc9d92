/* The passes, one file each. After a failure the code can only be freed. */
#ifndef AD_IR_PASSES_PASSES_H
#define AD_IR_PASSES_PASSES_H

#include "ir/ir.h"

/* Ends a pass: drops what no effect depends on, then dumps and verifies the code under the pass's
 * name, as ad_ir_check_pass does. */
ad_status ad_ir_finish_pass(ad_ir *ir, const char *pass);

/* Drops what no effect depends on, as a pass of its own. */
ad_status ad_ir_prune(ad_ir *ir);

/* Marks AD_EXACT the functions whose last bits may reach a discontinuity. The code is in function
 * form, and still has its composites. */
ad_status ad_ir_mark_exact(ad_ir *function);

/* The marks that mean something for the operation. */
uint64_t ad_op_marks(ad_op op);

/* What a port of the function means to its adjoint. */
typedef enum ad_port_role {
    AD_ROLE_NONE,
    AD_ROLE_ACTIVE,          /* an argument whose adjoint is wanted */
    AD_ROLE_ACTIVE_SINGULAR, /* the same, but it may follow a root; an adjoint of 0 with an effect
                                is -0 */
    AD_ROLE_SEEDED,          /* a result whose seeds are given */
    AD_ROLE_SIGNED,          /* the same, but one with the seed -0 has an effect, as +0 has not */
    AD_ROLE_SUMMED           /* a result whose seeds are 1 */
} ad_port_role;

/* Function form to function form. The ports double: with n of them before, port
 * n + p receives all of the adjoint of argument p, or holds the seeds of result p. */
ad_status ad_ir_adjoint(const ad_ir *function, const ad_port_role *roles, ad_ir *adjoint);

/* Rewrites composites into primitives. The result is still in function form, but has lost
 * the rules that composites carry, so it must not be differentiated. */
ad_status ad_ir_lower(const ad_ir *function, ad_ir *lowered);

/* Fuses products into the sums that use them, in derivative code. */
ad_status ad_ir_contract(ad_ir *ir);

typedef struct ad_recompute_policy {
    unsigned segment; /* the cost of forward code that is recomputed as one */
    unsigned keep;    /* values that cost this much are kept instead */
    bool reload;      /* loads are repeated too */
} ad_recompute_policy;

/* Makes the reverse sweep recompute forward values instead of keeping them. */
ad_status ad_ir_recompute(ad_ir *ir, ad_recompute_policy policy);

/* Cuts [begin, end) into stretches of about `cost`, where the fewest values are
 * live within that range. Instructions marked `ignored` count for nothing. Numbers
 * the stretches from *count on, in segment[begin ... end - 1], and advances it. */
ad_status ad_ir_cut(const ad_ir *ir, ad_ref begin, ad_ref end, const bool *ignored, unsigned cost,
                    uint32_t *segment, uint32_t *count);

#endif
