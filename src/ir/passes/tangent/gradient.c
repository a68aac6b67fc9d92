/* A gradient by forward mode: each column of an active argument is a direction, and each result's
 * tangents are multiplied by its seed and summed.
 *
 *     v1 = load port0[0]             v1 = load port0[0]
 *     v2 = sin v1                    v2 = sin v1
 *                              ->    t2 = cos v1
 *     store port1[0], v2             store port1[0], v2
 *                                    v5 = load port3[0]
 *                                    v6 = mulz v5, t2
 *                                    store port2[0], v6
 *
 * Its work grows with the columns, but a loop keeps nothing and runs once. */
#include "ir/passes/passes.h"
#include "ir/passes/tangent/tangent.h"

/* The context of the tangent pass's callbacks. */
typedef struct forward {
    const ad_ir *function;
    const ad_port_role *roles;
    ad_term *sums; /* by direction */
} forward;

/* The direction of the port's first column: the number of active columns before it. */
static uint32_t first_direction(const forward *g, size_t port)
{
    uint32_t count = 0;
    for (size_t p = 0; p < port; p++)
        count += g->roles[p] == AD_ROLE_ACTIVE ? g->function->ports.items[p].width : 0;
    return count;
}

static bool is_seeded(const ad_instr *store, const void *context)
{
    return ((const forward *)context)->roles[store->port] != AD_ROLE_NONE;
}

static void seed(ad_builder *builder, const ad_instr *load, ad_tangents *tangents,
                 const void *context)
{
    const forward *g = context;
    if (g->roles[load->port] == AD_ROLE_ACTIVE)
        ad_tangents_push(builder, tangents, first_direction(g, load->port) + load->column,
                         (ad_term){.ref = ad_emit_constant(builder, 1)});
}

static void add_to_sums(ad_builder *builder, const ad_instr *store, const ad_tangents *tangents,
                        const void *context)
{
    const forward *g = context;
    const ad_instr load = {.kind = AD_LOAD,
                           .port = (uint32_t)g->function->ports.count + store->port,
                           .column = store->column};
    const ad_term weight = {.ref = g->roles[store->port] == AD_ROLE_SUMMED
                                       ? ad_emit_constant(builder, 1)
                                       : ad_emit(builder, load)};
    for (size_t t = 0; t < tangents->count; t++) {
        ad_term *sum = &g->sums[tangents->items[t].direction];
        *sum =
            ad_term_sum(builder, *sum, ad_term_product(builder, weight, tangents->items[t].term));
    }
}

bool ad_ir_allows_forward_gradient(const ad_ir *function, const ad_port_role *roles)
{
    for (size_t i = 0; i < function->code.count; i++) {
        const ad_instr *instr = &function->code.items[i];
        if (ad_is_call_part(instr) ||
            (ad_has_port(instr) && instr->size && roles[instr->port] != AD_ROLE_NONE))
            return false;
    }
    return true;
}

ad_status ad_ir_forward_gradient(const ad_ir *function, const ad_port_role *roles,
                                 size_t shared_summands, ad_ir *gradient)
{
    const uint32_t ports = (uint32_t)function->ports.count;
    forward g = {.function = function, .roles = roles};
    AD_SCOPED ad_term *sums = ad_array_new(first_direction(&g, ports), sizeof *sums);
    if (!sums)
        return ad_fail_memory();
    g.sums = sums;
    AD_SCOPED_BUILDER builder = ad_builder_new(function);
    for (uint32_t p = 0; p < ports; p++)
        ad_builder_add_port(&builder, function->ports.items[p]);
    const ad_tangent_callbacks callbacks = {.is_wanted = is_seeded,
                                            .seed = seed,
                                            .sink = add_to_sums,
                                            .context = &g,
                                            .preaccumulates = true,
                                            .shared_summands = shared_summands};
    AD_TRY(ad_emit_tangents(&builder, function, &callbacks));
    builder.derivative_only = true;
    const ad_term *sum = sums;
    for (uint32_t p = 0; p < ports; p++)
        for (uint32_t c = 0; roles[p] == AD_ROLE_ACTIVE && c < function->ports.items[p].width; c++)
            ad_emit(&builder, (ad_instr){.kind = AD_STORE,
                                         .args = {ad_term_value(&builder, *sum++)},
                                         .port = ports + p,
                                         .column = c});
    return ad_builder_finish(&builder, "forward_gradient", gradient);
}
