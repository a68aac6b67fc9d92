/* Falls back from forward to reverse mode, for the items whose gradient is not finite.
 *
 * Forward mode meets an infinite slope before it has seen the zero that makes it harmless, and sums
 * such slopes before a common factor can cancel them. So at a singular point it may give NaN where
 * reverse mode gives a number. The adjoint code is therefore appended in a branch:
 *
 *     g = ...                          g = ...                 by forward mode
 *     store port2[0], g        ->      v5 = if (g is not finite)
 *                                        v6 = carry g, of v5
 *                                        next ..., of v6       by reverse mode
 *                                      end of v5
 *                                      store port2[0], (result of v6) */
#include "ir/passes/passes.h"
#include "ir/regions.h"

/* The stores of a gradient's columns, and the values that they are to store. */
typedef struct columns {
    const ad_instr **stores;
    ad_ref *values;
    size_t count;
} columns;

static bool stores_adjoint(const ad_ir *gradient, const ad_instr *instr)
{
    return instr->kind == AD_STORE && instr->port >= gradient->ports.count / 2;
}

/* Copies all but the stores of the gradient. Returns whether any of their values is not finite. */
static ad_ref copy_forward(ad_builder *builder, const ad_ir *forward, ad_ref *names, columns *g)
{
    for (ad_ref i = 1; i < forward->code.count; i++) {
        const ad_instr *instr = &forward->code.items[i];
        if (stores_adjoint(forward, instr)) {
            g->stores[g->count] = instr;
            g->values[g->count++] = names[instr->args[AD_VALUE]];
        } else {
            names[i] = ad_emit_copy(builder, instr, names);
        }
    }
    builder->derivative_only = true;
    ad_ref poison = AD_REF_ZERO; /* a product with 0 is NaN exactly if the value is not finite */
    for (size_t c = 0; c < g->count; c++)
        poison = ad_emit_op(builder, AD_OP_MULADD, g->values[c], AD_REF_ZERO, poison);
    return ad_emit_binary(builder, AD_OP_NE, poison, poison);
}

static bool is_input(const ad_instr *instr)
{
    return instr->kind == AD_LOAD || instr->kind == AD_COLUMNS;
}

/* Copies what computes the adjoints. The forward code has had the function's effects already. */
static void copy_adjoint(ad_builder *builder, const ad_ir *adjoint, ad_ref *names, const columns *g)
{
    for (ad_ref i = 1; i < adjoint->code.count; i++) {
        const ad_instr *instr = &adjoint->code.items[i];
        if (stores_adjoint(adjoint, instr)) {
            for (size_t c = 0; c < g->count; c++)
                if (g->stores[c]->port == instr->port && g->stores[c]->column == instr->column)
                    g->values[c] = names[instr->args[AD_VALUE]];
        } else if (instr->kind == AD_CONSTANTS) {
            names[i] =
                ad_emit_constants(builder, adjoint->constants.items + instr->column, instr->size);
        } else if (!is_input(instr) && !ad_has_effect(instr)) {
            names[i] = ad_emit_copy(builder, instr, names);
        }
    }
}

ad_status ad_ir_fall_back_on_adjoint(ad_ir *forward, const ad_ir *adjoint)
{
    AD_SCOPED_BUILDER builder = ad_builder_new(forward);
    const size_t length = forward->code.count;
    AD_SCOPED ad_ref *names = ad_array_new(AD_MAX(length, adjoint->code.count), sizeof *names);
    AD_SCOPED const ad_instr **stores = ad_array_new(length, sizeof(const ad_instr *));
    AD_SCOPED ad_ref *values = ad_array_new(length, sizeof *values);
    if (!names || !stores || !values)
        return ad_fail_memory();
    columns g = {.stores = stores, .values = values};
    const ad_ref has_failed = copy_forward(&builder, forward, names, &g);
    /* A program reads its ports outside all regions. */
    for (ad_ref i = 1; i < adjoint->code.count; i++)
        if (is_input(&adjoint->code.items[i]))
            names[i] = ad_emit_copy(&builder, &adjoint->code.items[i], names);
    const ad_ref branch = ad_begin_if(&builder, has_failed, (ad_carried){values, g.count, NULL});
    copy_adjoint(&builder, adjoint, names, &g);
    builder.derivative_only = true;
    ad_end_region(&builder, branch, AD_REF_UNUSED, values);
    for (size_t c = 0; c < g.count; c++) {
        ad_instr store = *stores[c];
        store.args[AD_VALUE] = values[c];
        ad_emit(&builder, store);
    }
    return ad_builder_finish(&builder, "fallback", forward);
}
