/* The step of the derivative builder that adds a matrix: forward mode with constant directions.
 *
 * The fastest code has a tangent for each direction that reaches each value, but it grows with the
 * number of directions. For a program with loops or tables, the first of these that is short enough
 * is taken:
 *
 * 1. Such tangents, of the code as it has been unrolled.
 * 2. If there are few directions, the same of the code with its loops.
 * 3. A loop over *groups* of directions, around the code with its loops. Each turn computes the
 *    tangents of one group into a *block*, and copies the entries that are wanted from there:
 *
 *        for each group:
 *            block[d][j] = tangent of output value j in the group's direction d
 *            for each pick e of the group:
 *                matrix[targets[e]] = block[sources[e]]
 *        store_array matrix */
#include "ir/integers.h"
#include "ir/passes/tangent/tangent.h"
#include "ir/regions.h"
#include "program/derive/builder.h"

enum {
    /* The directions of one group. They share the cost of the function and its slopes. */
    GROUP = 8,
    FEW_DIRECTIONS = 2 * GROUP
};

/* The context of the tangent pass's callbacks. */
typedef struct matrix {
    const ad_derivative_builder *derivation;
    const ad_matrix_request *request;
    uint32_t port;    /* that receives the matrix */
    uint32_t outputs; /* the number of output values */
    /* Without groups, the picks of each output value form a linked list. A link is an index plus
     * one, or 0 at the end. */
    const uint32_t *first_pick, *next_pick;
    ad_ref group, block; /* with groups, the loop's counter and its block */
} matrix;

static bool is_output(const ad_instr *store, const void *context)
{
    const ad_ports *outputs = &((const matrix *)context)->derivation->outputs;
    return ad_ports_find(outputs, store->port) < outputs->count;
}

static uint32_t colour_of(const matrix *m, int64_t input)
{
    return m->request->colours ? m->request->colours[input] : (uint32_t)input;
}

/* The least colour from `least` on among `size` input values, or UINT32_MAX if there is none. */
static uint32_t next_colour(const matrix *m, int64_t first, uint32_t size, uint32_t least)
{
    uint32_t found = UINT32_MAX;
    for (uint32_t k = 0; k < size; k++)
        if (colour_of(m, first + k) >= least)
            found = AD_MIN(found, colour_of(m, first + k));
    return found;
}

/* Gives an array of columns a constant array for each of its colours, with 1 at that colour. */
static ad_status seed_columns(ad_builder *builder, const matrix *m, int64_t first, uint32_t size,
                              ad_tangents *tangents)
{
    AD_SCOPED double *seeds = ad_array_new(size, sizeof *seeds);
    if (!seeds)
        return ad_fail_memory();
    for (uint32_t colour = next_colour(m, first, size, 0); colour != UINT32_MAX;
         colour = next_colour(m, first, size, colour + 1)) {
        if (tangents->count == FEW_DIRECTIONS)
            return ad_fail(AD_ERROR_LIMIT, "a table has too many directions to write them out");
        for (uint32_t k = 0; k < size; k++)
            seeds[k] = colour_of(m, first + k) == colour;
        ad_tangents_push(builder, tangents, colour,
                         (ad_term){.ref = ad_emit_constants(builder, seeds, size)});
    }
    return AD_OK;
}

/* Gives an input value the tangent 1 in the direction of its colour. */
static void seed_colour(ad_builder *builder, const ad_instr *load, ad_tangents *tangents,
                        const void *context)
{
    const matrix *m = context;
    const int64_t input = ad_derivative_place(m->derivation, &m->derivation->inputs, load);
    if (input >= 0 && load->kind == AD_COLUMNS)
        ad_builder_fail(builder, seed_columns(builder, m, input, load->size, tangents));
    else if (input >= 0)
        ad_tangents_push(builder, tangents, colour_of(m, input),
                         (ad_term){.ref = ad_emit_constant(builder, 1)});
}

/* Stores the entries of the matrix that are tangents of these output values. */
static void store_picks(ad_builder *builder, const ad_instr *store, const ad_tangents *tangents,
                        const void *context)
{
    const matrix *m = context;
    const int64_t output = ad_derivative_place(m->derivation, &m->derivation->outputs, store);
    for (uint32_t k = 0; k < AD_MAX(store->size, 1); k++)
        for (uint32_t link = m->first_pick[output + k]; link; link = m->next_pick[link - 1]) {
            const uint32_t direction = m->request->picks[link - 1].direction;
            ad_ref value = ad_term_value(builder, ad_tangents_find(tangents, direction));
            if (store->kind == AD_STORE_ARRAY && value != AD_REF_ZERO)
                value = ad_emit_get(builder, value, ad_emit_integer_constant(builder, k));
            ad_emit(
                builder,
                (ad_instr){.kind = AD_STORE, .args = {value}, .port = m->port, .column = link - 1});
        }
}

/* Writes a tangent for each direction. The code is left as it is if that gives AD_ERROR_LIMIT. */
static ad_status write_out(ad_derivative_builder *derivation, matrix m, size_t most_instructions)
{
    const ad_matrix_request *request = m.request;
    AD_SCOPED uint32_t *first = ad_array_new(m.outputs, sizeof *first);
    AD_SCOPED uint32_t *next = ad_array_new(request->count, sizeof *next);
    if (!first || !next)
        return ad_fail_memory();
    for (uint32_t link = (uint32_t)request->count; link; link--) {
        next[link - 1] = first[request->picks[link - 1].output];
        first[request->picks[link - 1].output] = link;
    }
    m.first_pick = first;
    m.next_pick = next;
    AD_SCOPED_BUILDER builder = ad_builder_new(&derivation->ir);
    ad_builder_add_port(&builder, (ad_port){.width = (uint32_t)request->count});
    const ad_tangent_callbacks callbacks = {.is_wanted = is_output,
                                            .seed = seed_colour,
                                            .sink = store_picks,
                                            .context = &m,
                                            .transposed = derivation->transposed,
                                            .most_instructions = most_instructions};
    AD_TRY(ad_emit_tangents(&builder, &derivation->ir, &callbacks));
    return ad_builder_finish(&builder, "tangent", &derivation->ir);
}

static ad_ref begin_counting(ad_builder *builder, uint32_t turns)
{
    const ad_ref upper = ad_emit_integer_constant(builder, turns);
    return ad_begin_loop(builder, (ad_loop_bounds){.upper = upper, .most_turns = turns},
                         (ad_carried){0});
}

/* Gives an array of columns a local array for each direction of the group. */
static ad_status seed_columns_in_group(ad_builder *builder, const matrix *m, int64_t first,
                                       uint32_t size, ad_tangents *tangents)
{
    AD_SCOPED double *colours = ad_array_new(size, sizeof *colours);
    if (!colours)
        return ad_fail_memory();
    for (uint32_t k = 0; k < size; k++)
        colours[k] = colour_of(m, first + k);
    const ad_ref table = ad_emit_constants(builder, colours, size);
    ad_ref seeds[GROUP];
    for (uint32_t d = 0; d < GROUP; d++) {
        seeds[d] = ad_emit_array(builder, size, AD_REF_UNUSED, false);
        ad_tangents_push(builder, tangents, d, (ad_term){.ref = seeds[d]});
    }
    const ad_ref start = ad_emit_binary(builder, AD_OP_MUL, ad_emit_to_real(builder, m->group),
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
    const matrix *m = context;
    const int64_t input = ad_derivative_place(m->derivation, &m->derivation->inputs, load);
    if (input >= 0 && load->kind == AD_COLUMNS) {
        ad_builder_fail(builder, seed_columns_in_group(builder, m, input, load->size, tangents));
    } else if (input >= 0) {
        const uint32_t colour = colour_of(m, input);
        const ad_ref own = ad_emit_integer_constant(builder, colour / GROUP);
        ad_tangents_push(builder, tangents, colour % GROUP,
                         (ad_term){.ref = ad_emit_integer(builder, AD_INT_EQ, m->group, own)});
    }
}

static void store_in_block(ad_builder *builder, const ad_instr *store, const ad_tangents *tangents,
                           const void *context)
{
    const matrix *m = context;
    const int64_t output = ad_derivative_place(m->derivation, &m->derivation->outputs, store);
    const bool is_array = store->kind == AD_STORE_ARRAY;
    const ad_ref k = is_array ? begin_counting(builder, store->size) : AD_REF_ZERO;
    for (size_t t = 0; t < tangents->count; t++) {
        const ad_tangent tangent = tangents->items[t];
        const ad_ref start =
            ad_emit_integer_constant(builder, (int64_t)tangent.direction * m->outputs + output);
        const ad_ref value = is_array ? ad_emit_get(builder, tangent.term.ref, k)
                                      : ad_term_value(builder, tangent.term);
        ad_emit_write(builder, AD_SET, m->block, ad_emit_integer(builder, AD_INT_ADD, k, start),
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
static ad_status copy_picks(ad_builder *builder, const matrix *m, uint32_t groups, ad_ref entries)
{
    const size_t count = m->request->count;
    const ad_pick *picks = m->request->picks;
    /* A counting sort by group. Each start is built one place late, and the sort moves it home. */
    AD_SCOPED double *starts = ad_array_new((size_t)groups + 2, sizeof *starts);
    AD_SCOPED double *sources = ad_array_new(count, sizeof *sources);
    AD_SCOPED double *targets = ad_array_new(count, sizeof *targets);
    if (!starts || !sources || !targets)
        return ad_fail_memory();
    for (size_t e = 0; e < count; e++)
        starts[picks[e].direction / GROUP + 2]++;
    for (uint32_t g = 0; g < groups; g++)
        starts[g + 2] += starts[g + 1];
    for (size_t e = 0; e < count; e++) {
        const size_t place = (size_t)starts[picks[e].direction / GROUP + 1]++;
        sources[place] = (double)(picks[e].direction % GROUP) * m->outputs + picks[e].output;
        targets[place] = (double)e;
    }
    const ad_ref following =
        ad_emit_integer(builder, AD_INT_ADD, m->group, ad_emit_integer_constant(builder, 1));
    const ad_ref lower = look_up(builder, starts, groups + 1, m->group);
    const ad_ref upper = look_up(builder, starts, groups + 1, following);
    const ad_loop_bounds bounds = {.lower = lower, .upper = upper, .most_turns = (uint32_t)count};
    const ad_ref e = ad_begin_loop(builder, bounds, (ad_carried){0});
    const ad_ref entry = ad_emit_get(builder, m->block, look_up(builder, sources, count, e));
    ad_emit_write(builder, AD_SET, entries, look_up(builder, targets, count, e), entry);
    ad_end_region(builder, e, AD_REF_UNUSED, NULL);
    return AD_OK;
}

/* Writes the function once for its own results and checks, and again in the loop over groups. */
static ad_status write_groups(ad_derivative_builder *derivation, matrix m)
{
    const ad_ir *function = &derivation->ir;
    const uint32_t count = (uint32_t)m.request->count;
    const uint32_t groups = (m.request->directions + GROUP - 1) / GROUP;
    AD_SCOPED_BUILDER builder = ad_builder_new(function);
    AD_SCOPED ad_ref *names = ad_array_new(function->code.count, sizeof *names);
    if (!names)
        return ad_fail_memory();
    ad_builder_add_port(&builder, (ad_port){.width = count});
    for (size_t i = 1; i < function->code.count; i++)
        names[i] = ad_emit_copy(&builder, &function->code.items[i], names);
    if (!count)
        return ad_builder_finish(&builder, "tangent", &derivation->ir);
    builder.derivative_only = true;
    builder.label = 0;
    const ad_ref entries = ad_emit_array(&builder, count, AD_REF_UNUSED, true);
    m.group = begin_counting(&builder, groups);
    m.block = ad_emit_array(&builder, GROUP * m.outputs, AD_REF_UNUSED, true);
    const ad_tangent_callbacks callbacks = {.is_wanted = is_output,
                                            .seed = seed_in_group,
                                            .sink = store_in_block,
                                            .context = &m,
                                            .transposed = derivation->transposed,
                                            .without_effects = true};
    AD_TRY(ad_emit_tangents(&builder, function, &callbacks));
    AD_TRY(copy_picks(&builder, &m, groups, entries));
    ad_end_region(&builder, m.group, AD_REF_UNUSED, NULL);
    ad_emit(&builder,
            (ad_instr){.kind = AD_STORE_ARRAY, .args = {entries}, .size = count, .port = m.port});
    return ad_builder_finish(&builder, "tangent", &derivation->ir);
}

/* How long the written-out tangents may be. A loop does the work of every direction in every turn,
 * so code that does under a quarter of that is worth its length, as far as memory allows. */
static size_t length_allowed(const ad_ir *unrolled, const ad_matrix_request *request)
{
    const size_t sparse_length = unrolled->code.count * request->directions / 4;
    const size_t length = AD_MIN(sparse_length, 2 * (size_t)AD_MOST_UNROLLED);
    return AD_MAX(length, request->short_length) + request->count;
}

ad_status ad_derivative_matrix(ad_derivative_builder *derivation, const ad_matrix_request *request)
{
    const matrix m = {.derivation = derivation,
                      .request = request,
                      .port = (uint32_t)derivation->ir.ports.count,
                      .outputs = (uint32_t)ad_derivative_width(derivation, &derivation->outputs)};
    ad_ports_add(&derivation->results, m.port);
    if (ad_ir_is_straight_line(&derivation->source->function))
        return write_out(derivation, m, 0);
    const ad_status status = write_out(derivation, m, length_allowed(&derivation->ir, request));
    if (status != AD_ERROR_LIMIT)
        return status;
    AD_TRY(ad_derivative_restore_loops(derivation));
    return request->directions <= FEW_DIRECTIONS ? write_out(derivation, m, 0)
                                                 : write_groups(derivation, m);
}
