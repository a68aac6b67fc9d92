/* Adds ports and accesses to a parallel loop's body (body.h) while its code is being written. */
#include "kernel/body.h"

void ad_body_free(ad_body *body)
{
    ad_ir_free(&body->function);
    free(body->ports.items);
    free(body->accesses.items);
    *body = (ad_body){0};
}

static ad_ref add_port(ad_body *body, ad_builder *builder, ad_body_port port, ad_instr instr)
{
    instr.port = ad_builder_add_port(builder, (ad_port){.width = 1});
    if (!ad_vector_push(&body->ports, port))
        ad_builder_fail(builder, ad_fail_memory());
    return ad_emit(builder, instr);
}

ad_ref ad_body_load(ad_body *body, ad_builder *builder, ad_body_port port, ad_ref row, ad_ref skip)
{
    for (uint32_t p = 0; port.kind != AD_PORT_ELEMENT && p < body->ports.count; p++) {
        const ad_body_port *known = &body->ports.items[p];
        /* Literals are not shared, or the code would depend on which of them happen to be equal. */
        if (known->kind == port.kind && known->which == port.which && known->value == port.value &&
            port.kind != AD_PORT_LITERAL)
            return ad_emit(builder, (ad_instr){.kind = AD_LOAD, .port = p});
    }
    return add_port(body, builder, port, (ad_instr){.kind = AD_LOAD, .args = {0, row, skip}});
}

void ad_body_store(ad_body *body, ad_builder *builder, ad_body_port port, ad_ref value, ad_ref row,
                   ad_ref skip)
{
    add_port(body, builder, port, (ad_instr){.kind = AD_STORE, .args = {value, row, skip}});
}

uint32_t ad_body_add_access(ad_body *body, ad_builder *builder, ad_access access)
{
    if (ad_vector_push(&body->accesses, access))
        return (uint32_t)body->accesses.count - 1;
    ad_builder_fail(builder, ad_fail_memory());
    return 0;
}

ad_body_port ad_body_port_of(const ad_body *body, const ad_instr *instr)
{
    return instr->kind == AD_LOAD || instr->kind == AD_STORE ? body->ports.items[instr->port]
                                                             : (ad_body_port){0};
}
