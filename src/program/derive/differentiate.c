/* The steps of the derivative builder. Each runs the adjoint or the tangent pass over its code, and
 * lists the ports that the pass has added. */
#include "program/derive/builder.h"

#include "ir/passes/passes.h"
#include "ir/passes/tangent/tangent.h"
#include "ir/regions.h"

enum {
    MOST_ADDED_LOOPS = 16 /* by unrolling */
};

/* Runs the adjoint pass, with this role for the outputs. It lists the new ports that hold the
 * outputs' seeds, and those that receive the inputs' adjoints. */
static ad_status reverse(ad_derivative_builder *derivation, ad_port_role role, ad_ports *seeds,
                         ad_ports *adjoints)
{
    const uint32_t count = (uint32_t)derivation->ir.ports.count;
    ad_port_role *roles = derivation->roles;
    for (size_t i = 0; i < derivation->inputs.count; i++) {
        roles[derivation->inputs.items[i]] = AD_ROLE_ACTIVE;
        ad_ports_add(adjoints, count + derivation->inputs.items[i]);
    }
    for (size_t j = 0; j < derivation->outputs.count; j++) {
        roles[derivation->outputs.items[j]] = role;
        ad_ports_add(seeds, count + derivation->outputs.items[j]);
    }
    AD_SCOPED_IR adjoint = {0};
    AD_TRY(ad_ir_adjoint(&derivation->ir, roles, AD_DEFAULT_ADJOINT_POLICY, &adjoint));
    ad_ir_move(&adjoint, &derivation->ir);
    derivation->reversed = true;
    return AD_OK;
}

ad_status ad_derivative_gradient(ad_derivative_builder *derivation)
{
    const bool weighted = derivation->options.weighted;
    ad_ports weights = {0}, gradient = {0};
    AD_TRY(reverse(derivation, weighted ? AD_ROLE_SEEDED : AD_ROLE_SUMMED, &weights, &gradient));
    for (size_t j = 0; weighted && j < weights.count; j++)
        ad_ports_add(&derivation->arguments, weights.items[j]);
    for (size_t i = 0; !derivation->options.highest_only && i < gradient.count; i++)
        ad_ports_add(&derivation->results, gradient.items[i]);
    derivation->outputs = gradient;
    return AD_OK;
}

ad_status ad_derivative_transpose(ad_derivative_builder *derivation)
{
    ad_ports seeds = {0}, adjoints = {0};
    AD_TRY(reverse(derivation, AD_ROLE_SEEDED, &seeds, &adjoints));
    derivation->inputs = seeds;
    derivation->outputs = adjoints;
    derivation->transposed = true;
    return AD_OK;
}

/* The context of the tangent pass's callbacks. */
typedef struct forward {
    const ad_derivative_builder *derivation;
    uint32_t first_port; /* of those that the pass adds */
} forward;

static bool is_output(const ad_instr *store, const void *context)
{
    const ad_ports *outputs = &((const forward *)context)->derivation->outputs;
    return ad_ports_find(outputs, store->port) < outputs->count;
}

static uint32_t direction_count(const ad_derivative_builder *derivation)
{
    return (uint32_t)AD_MAX(derivation->options.directions, 1);
}

/* Seeds a load, or an array of columns, from the port of its input's directions, which holds them
 * one after another. */
static void load_directions(ad_builder *builder, const ad_instr *load, ad_tangents *tangents,
                            const void *context)
{
    const forward *f = context;
    const size_t input = ad_ports_find(&f->derivation->inputs, load->port);
    const uint32_t width = f->derivation->ir.ports.items[load->port].width;
    for (uint32_t d = 0; input < f->derivation->inputs.count && d < direction_count(f->derivation);
         d++) {
        const ad_instr direction = {.kind = load->kind,
                                    .size = load->size,
                                    .port = f->first_port + (uint32_t)input,
                                    .column = d * width + load->column};
        ad_tangents_push(builder, tangents, d, (ad_term){.ref = ad_emit(builder, direction)});
    }
}

/* Stores an output's tangents, laid out likewise. Their ports follow those of the directions. */
static void store_directions(ad_builder *builder, const ad_instr *store,
                             const ad_tangents *tangents, const void *context)
{
    const forward *f = context;
    const size_t added =
        f->derivation->inputs.count + ad_ports_find(&f->derivation->outputs, store->port);
    const uint32_t width = f->derivation->ir.ports.items[store->port].width;
    for (uint32_t d = 0; d < direction_count(f->derivation); d++) {
        ad_ref value = ad_term_value(builder, ad_tangents_find(tangents, d));
        if (store->kind == AD_STORE_ARRAY && value == AD_REF_ZERO)
            value = ad_emit_array(builder, store->size, AD_REF_UNUSED, true);
        ad_emit(builder, (ad_instr){.kind = store->kind,
                                    .args = {value},
                                    .size = store->size,
                                    .port = f->first_port + (uint32_t)added,
                                    .column = d * width + store->column});
    }
}

/* For each listed port, declares one with room for all its directions, and appends that to
 * `added`. */
static ad_status widen(const ad_derivative_builder *derivation, const ad_ports *ports,
                       ad_builder *builder, ad_ports *added)
{
    const uint32_t k = direction_count(derivation);
    AD_TRY(ad_derivative_check_size(k, ad_derivative_width(derivation, ports)));
    for (size_t i = 0; i < ports->count; i++) {
        const uint32_t width = derivation->ir.ports.items[ports->items[i]].width;
        ad_ports_add(added, ad_builder_add_port(builder, (ad_port){.width = k * width}));
    }
    return AD_OK;
}

ad_status ad_derivative_tangents(ad_derivative_builder *derivation)
{
    AD_SCOPED_BUILDER builder = ad_builder_new(&derivation->ir);
    const forward f = {.derivation = derivation,
                       .first_port = (uint32_t)derivation->ir.ports.count};
    AD_TRY(widen(derivation, &derivation->inputs, &builder, &derivation->arguments));
    AD_TRY(widen(derivation, &derivation->outputs, &builder, &derivation->results));
    const ad_tangent_callbacks callbacks = {.is_wanted = is_output,
                                            .seed = load_directions,
                                            .sink = store_directions,
                                            .context = &f,
                                            .transposed = derivation->transposed};
    AD_TRY(ad_emit_tangents(&builder, &derivation->ir, &callbacks));
    return ad_builder_finish(&builder, "tangent", &derivation->ir);
}

static size_t count_loops(const ad_ir *ir)
{
    size_t count = 0;
    for (size_t i = 0; i < ir->code.count; i++)
        count += ir->code.items[i].kind == AD_LOOP;
    return count;
}

/* Unrolling copies each inner loop that stays, and the adjoint of every copy is long. So a result
 * with many more loops is not taken. */
ad_status ad_derivative_unroll(ad_derivative_builder *derivation, size_t growth)
{
    if (ad_ir_is_straight_line(&derivation->ir))
        return AD_OK;
    AD_SCOPED_IR unrolled = {0};
    AD_TRY(ad_ir_unroll(&derivation->ir, growth, &unrolled));
    if (count_loops(&unrolled) <= count_loops(&derivation->ir) + MOST_ADDED_LOOPS)
        ad_ir_move(&unrolled, &derivation->ir);
    return AD_OK;
}

ad_status ad_derivative_restore_loops(ad_derivative_builder *derivation)
{
    const ad_ir *function = &derivation->source->function;
    ad_ir_free(&derivation->ir);
    return derivation->reversed ? ad_ir_adjoint(function, derivation->roles,
                                                AD_DEFAULT_ADJOINT_POLICY, &derivation->ir)
                                : ad_ir_copy(function, &derivation->ir);
}
