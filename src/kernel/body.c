/* Adds ports and accesses to a parallel loop's body (body.h) while its code is being written. */
#include "kernel/body.h"

#include "ir/integers.h"

void ad_body_free(ad_body *body)
{
    ad_ir_free(&body->function);
    free(body->ports.items);
    free(body->accesses.items);
    free(body->shared.items);
    *body = (ad_body){0};
}

static ad_ref add_port(ad_body *body, ad_builder *builder, ad_body_port port, ad_instr instr)
{
    const ad_port declared = {.width = AD_MAX(instr.size, 1),
                              .type = port.integer ? AD_INT64 : AD_FLOAT64};
    instr.port = ad_builder_add_port(builder, declared);
    if (!ad_vector_push(&body->ports, port))
        ad_builder_fail(builder, ad_fail_memory());
    return ad_emit(builder, instr);
}

/* Literals are not shared, or the code would depend on which of them happen to be equal. */
ad_ref ad_body_load(ad_body *body, ad_builder *builder, ad_body_port port, ad_ref row, ad_ref skip)
{
    ad_instr load = {
        .kind = AD_LOAD, .type = port.integer ? AD_I64 : AD_F64, .args = {0, row, skip}};
    const bool is_shared = port.kind == AD_PORT_INDEX || port.kind == AD_PORT_INDEX_AT_LEAST ||
                           port.kind == AD_PORT_STRIDE;
    if (builder->status != AD_OK)
        return AD_REF_FAILED;
    for (size_t k = 0; is_shared && k < body->shared.count; k++) {
        load.port = body->shared.items[k];
        const ad_body_port *known = &body->ports.items[load.port];
        if (known->kind == port.kind && known->which == port.which && known->value == port.value &&
            known->integer == port.integer)
            return ad_emit(builder, load);
    }
    if (is_shared && !ad_vector_push(&body->shared, (uint32_t)body->ports.count))
        ad_builder_fail(builder, ad_fail_memory());
    return add_port(body, builder, port, load);
}

ad_ref ad_body_columns(ad_body *body, ad_builder *builder, ad_body_port port, ad_kind kind,
                       ad_ref array, uint32_t size)
{
    return add_port(body, builder, port, (ad_instr){.kind = kind, .args = {array}, .size = size});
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
    if (!ad_has_port(instr))
        return (ad_body_port){0};
    ad_body_port port = body->ports.items[instr->port];
    port.which += instr->column;
    return port;
}

const ad_access *ad_body_access_of(const ad_body *body, const ad_instr *instr)
{
    const ad_body_port port = ad_body_port_of(body, instr);
    return ad_body_port_is_access(port) ? &body->accesses.items[port.which] : NULL;
}

bool ad_body_has(const ad_body *body, ad_kind kind)
{
    for (size_t i = 0; i < body->function.code.count; i++)
        if (body->function.code.items[i].kind == kind)
            return true;
    return false;
}

/* The builder may have swapped operands, and dropped a term or a factor that is constant. */
ad_ref ad_body_emit_row(const ad_body *body, ad_ref row, const ad_ref *names, const ad_ref *strides,
                        ad_builder *builder)
{
    const ad_instr *code = body->function.code.items, *instr = &code[row];
    if (row == AD_REF_ZERO)
        return AD_REF_ZERO;
    if (ad_body_port_of(body, instr).kind == AD_PORT_STRIDE)
        return strides[ad_body_port_of(body, instr).which];
    if (ad_applies_integer(instr, AD_INT_ADD)) {
        const ad_ref first = ad_body_emit_row(body, instr->args[0], names, strides, builder);
        return ad_emit_integer(builder, AD_INT_ADD, first,
                               ad_body_emit_row(body, instr->args[1], names, strides, builder));
    }
    for (int k = 0; k < 2 && ad_applies_integer(instr, AD_INT_MUL); k++) {
        const ad_body_port stride = ad_body_port_of(body, &code[instr->args[k]]);
        if (stride.kind == AD_PORT_STRIDE)
            return ad_emit_integer(builder, AD_INT_MUL, names[instr->args[1 - k]],
                                   strides[stride.which]);
    }
    ad_builder_fail(builder, ad_fail(AD_ERROR_UNSUPPORTED,
                                     "a pass has hidden the strides of an access in a loop's body; "
                                     "please report this as a fault in adtape"));
    return AD_REF_FAILED;
}
