/* A matrix of derivatives whose code does not grow with its directions: a loop over *groups* of
 * them, around the function's own code. Each turn computes the tangents of one group into a
 * *block*, and copies the entries that are wanted from there:
 *
 *     for each group:
 *         block[d][j] = tangent of output value j in the group's direction d
 *         for each pick e of the group:
 *             matrix[targets[e]] = block[sources[e]]
 *     store_array matrix */
#include "ir/integers.h"
#include "ir/passes/tangent/tangent.h"
#include "ir/regions.h"
#include "program/derive/builder.h"

enum {
    /* The directions of one group. They share the cost of the function and its slopes. */
    GROUP = 8
};

/* The context of the tangent pass's callbacks. */
typedef struct groups {
    const ad_derivative_builder *derivation;
    const ad_matrix_request *request;
    uint32_t outputs;    /* the number of output values */
    ad_ref group, block; /* the loop's counter, and its block */
} groups;

static bool is_output(const ad_instr *store, const void *context)
{
    const ad_ports *outputs = &((const groups *)context)->derivation->outputs;
    return ad_ports_find(outputs, store->port) < outputs->count;
}

static ad_ref begin_counting(ad_builder *builder, uint32_t turns)
{
    const ad_ref upper = ad_emit_integer_constant(builder, turns);
    return ad_begin_loop(builder, (ad_loop_bounds){.upper = upper, .most_turns = turns},
                         (ad_carried){0});
}

/* Gives an array of columns a local array for each direction of the group. */
static ad_status seed_columns_in_group(ad_builder *builder, const groups *g, int64_t first,
                                       uint32_t size, ad_tangents *tangents)
{
    AD_SCOPED double *colours = ad_array_new(size, sizeof *colours);
    if (!colours)
        return ad_fail_memory();
    for (uint32_t k = 0; k < size; k++)
        colours[k] = ad_colour_of(g->request, first + k);
    const ad_ref table = ad_emit_constants(builder, colours, size);
    ad_ref seeds[GROUP];
    for (uint32_t d = 0; d < GROUP; d++) {
        seeds[d] = ad_emit_array(builder, size, AD_REF_UNUSED, false);
        ad_tangents_push(builder, tangents, d, (ad_term){.ref = seeds[d]});
    }
    const ad_ref start = ad_emit_binary(builder, AD_OP_MUL, ad_emit_to_real(builder, g->group),
                                        ad_emit_constant(builder, GROUP));
    const ad_ref k = begin_counting(builder, size);
    const ad_ref in_group =
        ad_emit_binary(builder, AD_OP_SUB, ad_emit_get(builder, table, k), start);
    for (uint32_t d = 0; d < GROUP; d++)
        ad_emit_write(builder, AD_SET, seeds[d], k,
                      ad_emit_binary(builder, AD_OP_EQ, in_group, ad_emit_constant(builder, d)));
    ad_end_region(builder, k, AD_REF_UNUSED, NULL);
    return AD_OK;
}

/* An input value has its place in every group, where its seed is 1 in its own group and else 0. */
static void seed_in_group(ad_builder *builder, const ad_instr *load, ad_tangents *tangents,
                          const void *context)
{
    const groups *g = context;
    const int64_t input = ad_derivative_place(g->derivation, &g->derivation->inputs, load);
    if (input >= 0 && load->kind == AD_COLUMNS) {
        ad_builder_fail(builder, seed_columns_in_group(builder, g, input, load->size, tangents));
    } else if (input >= 0) {
        const uint32_t colour = ad_colour_of(g->request, input);
        const ad_ref own = ad_emit_integer_constant(builder, colour / GROUP);
        ad_tangents_push(builder, tangents, colour % GROUP,
                         (ad_term){.ref = ad_emit_integer(builder, AD_INT_EQ, g->group, own)});
    }
}

static void store_in_block(ad_builder *builder, const ad_instr *store, const ad_tangents *tangents,
                           const void *context)
{
    const groups *g = context;
    const int64_t output = ad_derivative_place(g->derivation, &g->derivation->outputs, store);
    const bool is_array = store->kind == AD_STORE_ARRAY;
    const ad_ref k = is_array ? begin_counting(builder, store->size) : AD_REF_ZERO;
    for (size_t t = 0; t < tangents->count; t++) {
        const ad_tangent tangent = tangents->items[t];
        const ad_ref start =
            ad_emit_integer_constant(builder, (int64_t)tangent.direction * g->outputs + output);
        const ad_ref value = is_array ? ad_emit_get(builder, tangent.term.ref, k)
                                      : ad_term_value(builder, tangent.term);
        ad_emit_write(builder, AD_SET, g->block, ad_emit_integer(builder, AD_INT_ADD, k, start),
                      value);
    }
    if (is_array)
        ad_end_region(builder, k, AD_REF_UNUSED, NULL);
}

/* Gives an element of a constant array of whole numbers, as an integer. */
static ad_ref look_up(ad_builder *builder, const double *numbers, size_t size, ad_ref index)
{
    const ad_ref array = ad_emit_constants(builder, numbers, (uint32_t)size);
    return ad_emit_to_integer(builder, ad_emit_get(builder, array, index));
}

/* Copies the group's picks from the block to the array `entries`. */
static ad_status copy_picks(ad_builder *builder, const groups *g, uint32_t turns, ad_ref entries)
{
    const size_t count = g->request->count;
    const ad_pick *picks = g->request->picks;
    /* A counting sort by group. Each start is built one place late, and the sort moves it home. */
    AD_SCOPED double *starts = ad_array_new((size_t)turns + 2, sizeof *starts);
    AD_SCOPED double *sources = ad_array_new(count, sizeof *sources);
    AD_SCOPED double *targets = ad_array_new(count, sizeof *targets);
    if (!starts || !sources || !targets)
        return ad_fail_memory();
    for (size_t e = 0; e < count; e++)
        starts[picks[e].direction / GROUP + 2]++;
    for (uint32_t t = 0; t < turns; t++)
        starts[t + 2] += starts[t + 1];
    for (size_t e = 0; e < count; e++) {
        const size_t place = (size_t)starts[picks[e].direction / GROUP + 1]++;
        sources[place] = (double)(picks[e].direction % GROUP) * g->outputs + picks[e].output;
        targets[place] = (double)e;
    }
    const ad_ref following =
        ad_emit_integer(builder, AD_INT_ADD, g->group, ad_emit_integer_constant(builder, 1));
    const ad_ref lower = look_up(builder, starts, turns + 1, g->group);
    const ad_ref upper = look_up(builder, starts, turns + 1, following);
    const ad_loop_bounds bounds = {.lower = lower, .upper = upper, .most_turns = (uint32_t)count};
    const ad_ref e = ad_begin_loop(builder, bounds, (ad_carried){0});
    const ad_ref entry = ad_emit_get(builder, g->block, look_up(builder, sources, count, e));
    ad_emit_write(builder, AD_SET, entries, look_up(builder, targets, count, e), entry);
    ad_end_region(builder, e, AD_REF_UNUSED, NULL);
    return AD_OK;
}

/* Writes the function once for its own results and checks, and again in the loop over groups. */
ad_status ad_derivative_matrix_by_groups(ad_derivative_builder *derivation,
                                         const ad_matrix_request *request)
{
    const uint32_t port = (uint32_t)derivation->ir.ports.count;
    groups g = {.derivation = derivation,
                .request = request,
                .outputs = (uint32_t)ad_derivative_width(derivation, &derivation->outputs)};
    const ad_ir *function = &derivation->ir;
    const uint32_t count = (uint32_t)request->count;
    const uint32_t turns = (request->directions + GROUP - 1) / GROUP;
    AD_SCOPED_BUILDER builder = ad_builder_new(function);
    AD_SCOPED ad_ref *names = ad_array_new(function->code.count, sizeof *names);
    if (!names)
        return ad_fail_memory();
    ad_ports_add(&derivation->results, ad_builder_add_port(&builder, (ad_port){.width = count}));
    for (size_t i = 1; i < function->code.count; i++)
        names[i] = ad_emit_copy(&builder, &function->code.items[i], names);
    if (!count)
        return ad_builder_finish(&builder, "tangent", &derivation->ir);
    builder.derivative_only = true;
    builder.label = 0;
    const ad_ref entries = ad_emit_array(&builder, count, AD_REF_UNUSED, true);
    g.group = begin_counting(&builder, turns);
    g.block = ad_emit_array(&builder, GROUP * g.outputs, AD_REF_UNUSED, true);
    const ad_tangent_callbacks callbacks = {.is_wanted = is_output,
                                            .seed = seed_in_group,
                                            .sink = store_in_block,
                                            .context = &g,
                                            .transposed = derivation->transposed,
                                            .without_effects = true};
    AD_TRY(ad_emit_tangents(&builder, function, &callbacks));
    AD_TRY(copy_picks(&builder, &g, turns, entries));
    ad_end_region(&builder, g.group, AD_REF_UNUSED, NULL);
    ad_emit(&builder,
            (ad_instr){.kind = AD_STORE_ARRAY, .args = {entries}, .size = count, .port = port});
    return ad_builder_finish(&builder, "tangent", &derivation->ir);
}
