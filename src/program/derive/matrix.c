/* The step of the derivative builder that adds a matrix: forward mode with constant directions.
 *
 * The fastest code has a tangent for each direction that reaches each value, but it grows with the
 * number of directions. For a program with loops or tables, the first of these that is short enough
 * is taken:
 *
 * 1. Such tangents, of the code as it has been unrolled.
 * 2. If there are few directions, the same of the code with its loops.
 * 3. A loop over groups of directions, around the code with its loops (groups.c). */
#include "ir/integers.h"
#include "ir/passes/tangent/tangent.h"
#include "ir/regions.h"
#include "program/derive/builder.h"

enum {
    /* Up to here, writing the directions out takes no more code than a loop over groups does. */
    FEW_DIRECTIONS = 16
};

/* The context of the tangent pass's callbacks. */
typedef struct matrix {
    const ad_derivative_builder *derivation;
    const ad_matrix_request *request;
    uint32_t port; /* that receives the matrix */
    /* The picks of each output value form a linked list. A link is an index plus one, or 0 at the
     * end. */
    const uint32_t *first_pick, *next_pick;
} matrix;

static bool is_output(const ad_instr *store, const void *context)
{
    const ad_ports *outputs = &((const matrix *)context)->derivation->outputs;
    return ad_ports_find(outputs, store->port) < outputs->count;
}

/* The least colour from `least` on among `size` input values, or UINT32_MAX if there is none. */
static uint32_t next_colour(const matrix *m, int64_t first, uint32_t size, uint32_t least)
{
    uint32_t found = UINT32_MAX;
    for (uint32_t k = 0; k < size; k++)
        if (ad_colour_of(m->request, first + k) >= least)
            found = AD_MIN(found, ad_colour_of(m->request, first + k));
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
            seeds[k] = ad_colour_of(m->request, first + k) == colour;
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
        ad_tangents_push(builder, tangents, ad_colour_of(m->request, input),
                         (ad_term){.ref = ad_emit_constant(builder, 1)});
}

/* Whether the picks of `size` output values form runs of adjacent entries, each in one direction.
 */
static bool picks_are_runs(const matrix *m, int64_t output, uint32_t size)
{
    const ad_pick *picks = m->request->picks;
    for (uint32_t k = 1; k < size; k++) {
        uint32_t first = m->first_pick[output], link = m->first_pick[output + k];
        while (first && link == first + k &&
               picks[link - 1].direction == picks[first - 1].direction) {
            first = m->next_pick[first - 1];
            link = m->next_pick[link - 1];
        }
        if (first || link)
            return false;
    }
    return true;
}

/* Stores each such run as one array. */
static void store_runs(ad_builder *builder, const matrix *m, int64_t output, uint32_t size,
                       const ad_tangents *tangents)
{
    for (uint32_t link = m->first_pick[output]; link; link = m->next_pick[link - 1]) {
        ad_ref array = ad_tangents_find(tangents, m->request->picks[link - 1].direction).ref;
        if (array == AD_REF_ZERO)
            array = ad_emit_array(builder, size, AD_REF_UNUSED, true);
        ad_emit(builder, (ad_instr){.kind = AD_STORE_ARRAY,
                                    .args = {array},
                                    .size = size,
                                    .port = m->port,
                                    .column = link - 1});
    }
}

/* Stores the entries of the matrix that are tangents of these output values. */
static void store_picks(ad_builder *builder, const ad_instr *store, const ad_tangents *tangents,
                        const void *context)
{
    const matrix *m = context;
    const int64_t output = ad_derivative_place(m->derivation, &m->derivation->outputs, store);
    if (store->kind == AD_STORE_ARRAY && picks_are_runs(m, output, store->size)) {
        store_runs(builder, m, output, store->size, tangents);
        return;
    }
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
static ad_status write_out(ad_derivative_builder *derivation, const ad_matrix_request *request,
                           size_t most_instructions)
{
    AD_SCOPED uint32_t *first =
        ad_array_new(ad_derivative_width(derivation, &derivation->outputs), sizeof *first);
    AD_SCOPED uint32_t *next = ad_array_new(request->count, sizeof *next);
    if (!first || !next)
        return ad_fail_memory();
    for (uint32_t link = (uint32_t)request->count; link; link--) {
        next[link - 1] = first[request->picks[link - 1].output];
        first[request->picks[link - 1].output] = link;
    }
    AD_SCOPED_BUILDER builder = ad_builder_new(&derivation->ir);
    const uint32_t port =
        ad_builder_add_port(&builder, (ad_port){.width = (uint32_t)request->count});
    const matrix m = {.derivation = derivation,
                      .request = request,
                      .port = port,
                      .first_pick = first,
                      .next_pick = next};
    const ad_tangent_callbacks callbacks = {.is_wanted = is_output,
                                            .seed = seed_colour,
                                            .sink = store_picks,
                                            .context = &m,
                                            .transposed = derivation->transposed,
                                            .most_instructions = most_instructions};
    AD_TRY(ad_emit_tangents(&builder, &derivation->ir, &callbacks));
    ad_ports_add(&derivation->results, port);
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
    if (ad_ir_is_straight_line(&derivation->source->function))
        return write_out(derivation, request, 0);
    const ad_status status =
        write_out(derivation, request, length_allowed(&derivation->ir, request));
    if (status != AD_ERROR_LIMIT)
        return status;
    AD_TRY(ad_derivative_restore_loops(derivation));
    return request->directions <= FEW_DIRECTIONS
               ? write_out(derivation, request, 0)
               : ad_derivative_matrix_by_groups(derivation, request);
}
