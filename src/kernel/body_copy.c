/* Copies instructions from one body into another, and adds the ports that they need. See
 * body_copy.h. */
#include "kernel/body_copy.h"

void ad_body_copy_free(ad_body_copy *copy)
{
    ad_builder_free(&copy->builder);
    free(copy->names);
}

ad_status ad_body_copy_begin(ad_body_copy *copy, const ad_body *body, const ad_ir *function,
                             ad_body *target)
{
    *target = (ad_body){.rank = body->rank, .box = body->box};
    *copy = (ad_body_copy){.body = body,
                           .target = target,
                           .builder = ad_builder_new(function),
                           .names = ad_array_new(function->code.count, sizeof(ad_ref))};
    copy->builder.ir.ports.count = 0; /* the target gets those that it uses, as they are copied */
    for (size_t k = 0; k < body->accesses.count; k++)
        ad_body_add_access(target, &copy->builder, body->accesses.items[k]);
    return copy->names ? copy->builder.status : ad_fail_memory();
}

ad_ref ad_body_copy_load(ad_body_copy *copy, ad_body_port port, const ad_instr *instr)
{
    return ad_body_load(copy->target, &copy->builder, port, copy->names[instr->args[AD_ROW]],
                        copy->names[instr->args[AD_SKIP]]);
}

void ad_body_copy_value(ad_body_copy *copy, const ad_instr *instr, ad_ref *name)
{
    if (instr->kind == AD_LOAD)
        *name = ad_body_copy_load(copy, ad_body_port_of(copy->body, instr), instr);
    else if (instr->kind == AD_COLUMNS)
        *name = ad_body_columns(copy->target, &copy->builder, ad_body_port_of(copy->body, instr),
                                AD_COLUMNS, AD_REF_UNUSED, instr->size);
    else if (!ad_has_effect(instr) || (instr->kind == AD_CHECK && copy->keeps_checks))
        *name = ad_emit_copy(&copy->builder, instr, copy->names);
}

ad_body_port ad_body_copy_access(ad_body_copy *copy, ad_body_port_kind kind, uint32_t access,
                                 uint32_t slot)
{
    ad_access moved = copy->body->accesses.items[access];
    moved.slot = slot;
    return (ad_body_port){.kind = kind,
                          .which = ad_body_add_access(copy->target, &copy->builder, moved)};
}
