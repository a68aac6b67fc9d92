#ifndef AD_KERNEL_BODY_COPY_H
#define AD_KERNEL_BODY_COPY_H

#include "kernel/body.h"

typedef struct ad_body_copy {
    const ad_body *body;
    ad_body *target;
    ad_builder builder;
    ad_ref *names;
} ad_body_copy;

void ad_body_copy_free(ad_body_copy *copy);
#define AD_SCOPED_BODY_COPY __attribute__((cleanup(ad_body_copy_free))) ad_body_copy

ad_status ad_body_copy_begin(ad_body_copy *copy, const ad_body *body, const ad_ir *function,
                             ad_body *target);

ad_ref ad_body_copy_load(ad_body_copy *copy, ad_body_port port, const ad_instr *instr);

void ad_body_copy_value(ad_body_copy *copy, const ad_instr *instr, ad_ref *name);

ad_body_port ad_body_copy_access(ad_body_copy *copy, ad_body_port_kind kind, uint32_t access,
                                 uint32_t slot);

#endif
