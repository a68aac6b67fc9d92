/* Writes a new body (body.h) that computes some of the values of an old one and stores other
 * things. The reverse of a parallel loop, its duplicate check and the list of its indirect loads
 * are made in this way. */
#ifndef AD_KERNEL_BODY_COPY_H
#define AD_KERNEL_BODY_COPY_H

#include "kernel/body.h"

/* A copy in progress. The caller ends it with ad_builder_finish into target->function. */
typedef struct ad_body_copy {
    const ad_body *body; /* the old one */
    ad_body *target;
    ad_builder builder;
    ad_ref *names; /* for each instruction that has been copied, its value in the new code */
    /* The caller sets this if the new body runs before the old one has passed its checks. An item
     * that fails one then stops early, though no error is reported. */
    bool keeps_checks;
} ad_body_copy;

/* Frees the builder and the names, but not the target. */
void ad_body_copy_free(ad_body_copy *copy);
#define AD_SCOPED_BODY_COPY __attribute__((cleanup(ad_body_copy_free))) ad_body_copy

/* Starts a target with the body's box and accesses. Instructions will be copied from `function`,
 * which is the body's code or its adjoint. The copy and the target must be freed, also on
 * failure. */
ad_status ad_body_copy_begin(ad_body_copy *copy, const ad_body *body, const ad_ir *function,
                             ad_body *target);

/* Writes a load from the given port, with the row and skip operands of the old instruction. */
ad_ref ad_body_copy_load(ad_body_copy *copy, ad_body_port port, const ad_instr *instr);

/* Copies an instruction and sets *name to its value. One with an effect, such as a store, is left
 * out. */
void ad_body_copy_value(ad_body_copy *copy, const ad_instr *instr, ad_ref *name);

/* Adds an access to the same elements as the body's `access`, but in another slot. Returns a port
 * of the given kind for it. */
ad_body_port ad_body_copy_access(ad_body_copy *copy, ad_body_port_kind kind, uint32_t access,
                                 uint32_t slot);

#endif
