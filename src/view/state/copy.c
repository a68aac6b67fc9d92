/* Copies between views. A memory space can only move contiguous bytes, so any change of layout or
 * type is a few instructions of IR that an executor runs, through temporaries if the spaces
 * differ. */
#include "view/state/copy.h"

#include "backend/plans.h"
#include "ir/builder.h"

#include <string.h>

/* What that code does with each element of the destination. */
typedef enum action {
    ASSIGN,
    ADD,
    ZERO
} action;

/* All that the code depends on, and so the key under which its plan is cached. */
typedef struct copy_key {
    int rank;
    ad_type to, from;
    action action;
} copy_key;

static ad_plans plans;

/* Writes the IR for a copy_key: to = from, to += from, or to = 0. */
static ad_status write_copy(const void *key, const void *context, ad_ir *ir, bool *relaxed)
{
    const copy_key *copy = key;
    (void)context, (void)relaxed;
    AD_SCOPED_BUILDER builder = ad_builder_new(NULL);
    builder.ir.form = AD_FORM_BOUND;
    builder.ir.rank = copy->rank;
    const uint32_t to = ad_builder_add_port(
        &builder, (ad_port){.width = 1, .type = copy->to, .rewritten = copy->action == ADD});
    const uint32_t from = ad_builder_add_port(&builder, (ad_port){.width = 1, .type = copy->from});
    ad_ref value =
        copy->action == ZERO ? 0 : ad_emit(&builder, (ad_instr){.kind = AD_LOAD, .port = from});
    if (copy->action == ADD)
        value = ad_emit_op(&builder, AD_OP_ADD,
                           ad_emit(&builder, (ad_instr){.kind = AD_LOAD, .port = to}), value, 0);
    ad_emit(&builder, (ad_instr){.kind = AD_STORE, .args = {value}, .port = to});
    return ad_builder_finish(&builder, "copy_view", ir);
}

/* Fills in the extents and strides of the loop nest, and returns its rank. The loops follow the
 * destination's order in memory, and two dimensions that are contiguous in both views become one
 * loop. */
static int plan_loops(const ad_view_spec *to, const ad_view_spec *from, int64_t *extents,
                      ad_place places[2])
{
    int rank = 0;
    for (unsigned done = 0;;) {
        int d = -1;
        for (int e = 0; e < to->rank; e++)
            if (!(done >> e & 1) && to->extents[e] > 1 &&
                (d < 0 || to->strides[e] > to->strides[d]))
                d = e;
        if (d < 0)
            return AD_MAX(rank, 1);
        done |= 1U << d;
        if (rank && places[0].strides[rank - 1] == to->strides[d] * to->extents[d] &&
            places[1].strides[rank - 1] == from->strides[d] * to->extents[d])
            extents[rank - 1] *= to->extents[d];
        else
            extents[rank++] = to->extents[d];
        places[0].strides[rank - 1] = to->strides[d];
        places[1].strides[rank - 1] = from->strides[d];
    }
}

/* Applies the action element by element, to views in one space. */
static ad_status rearrange(const ad_view *destination, const ad_view *source, action what)
{
    ad_place places[] = {{.data = ad_view_address(destination)}, {.data = ad_view_address(source)}};
    ad_launch launch = {.extents = {1}, .places = places};
    const int rank = plan_loops(&destination->spec, &source->spec, launch.extents, places);
    copy_key key = {
        .rank = rank, .to = destination->spec.type, .from = source->spec.type, .action = what};
    /* A double holds every 32-bit integer, and a move keeps all of its 64 bits. */
    if (key.to == AD_INT64)
        key.to = key.from = AD_FLOAT64;
    AD_SCOPED_PLAN *plan = NULL;
    AD_TRY(ad_plans_get(&plans, source->spec.space, &key, sizeof key, write_copy, NULL, &plan));
    return ad_plan_run(plan, &launch);
}

/* Whether the views are dense and laid out alike, so that copying their bytes copies the
 * elements. */
static bool have_same_bytes(const ad_view *a, const ad_view *b)
{
    for (int d = 0; d < a->spec.rank; d++)
        if (a->spec.extents[d] > 1 && a->spec.strides[d] != b->spec.strides[d])
            return false;
    return a->spec.type == b->spec.type && ad_view_is_dense(a);
}

/* Copies in one step. The views do not overlap, and either have the same bytes or lie in one
 * space. */
static ad_status move(const ad_view *destination, const ad_view *source)
{
    if (!have_same_bytes(destination, source))
        return rearrange(destination, source, ASSIGN);
    const ad_space to = destination->spec.space, from = source->spec.space;
    const ad_memory *memory = ad_memory_of(to == AD_HOST ? from : to);
    ad_status (*const transfer)(void *, const void *, size_t) = to == from      ? memory->copy
                                                                : to == AD_HOST ? memory->to_host
                                                                                : memory->from_host;
    return transfer(ad_view_address(destination), ad_view_address(source), ad_view_bytes(source));
}

ad_status ad_copy_check(const ad_view *destination, const ad_view *source)
{
    const ad_view_spec *to = &destination->spec, *from = &source->spec;
    if (to->rank != from->rank ||
        memcmp(to->extents, from->extents, (size_t)to->rank * sizeof *to->extents) != 0 ||
        (to->type != from->type && to->type != AD_FLOAT64 && to->type != AD_FLOAT32))
        return ad_fail(AD_ERROR_SHAPE,
                       "cannot copy %s to %s; the extents must be equal, and so must the types "
                       "unless the destination's is floating",
                       ad_view_to_text(source).text, ad_view_to_text(destination).text);
    if (ad_view_overlaps_itself(destination))
        return ad_fail(AD_ERROR_ARGUMENT, "the destination of a copy overlaps itself; give each "
                                          "of its elements memory of its own");
    return AD_OK;
}

ad_status ad_copy_values(const ad_view *destination, const ad_view *source)
{
    AD_TRY(ad_copy_check(destination, source));
    if (!ad_view_size(source))
        return AD_OK;
    const bool crosses = destination->spec.space != source->spec.space;
    const bool overlaps = ad_views_overlap(destination, source);
    if (!overlaps && (!crosses || have_same_bytes(destination, source)))
        return move(destination, source);
    /* Otherwise go through up to two dense temporaries: one in each space. */
    AD_SCOPED_VIEW source_copy = {0};
    AD_SCOPED_VIEW staged = {0};
    if (!ad_view_is_dense(source) || overlaps) {
        AD_TRY(ad_view_temporary_like(source, source->spec.space, &source_copy));
        AD_TRY(move(&source_copy, source));
        source = &source_copy;
    }
    if (crosses && !have_same_bytes(destination, source)) {
        AD_TRY(ad_view_temporary_like(source, destination->spec.space, &staged));
        AD_TRY(move(&staged, source));
        source = &staged;
    }
    AD_TRY(move(destination, source));
    return crosses ? ad_memory_of(destination->spec.space)->fence() : AD_OK;
}

ad_status ad_add_values(const ad_view *destination, const ad_view *source)
{
    return ad_view_size(source) ? rearrange(destination, source, ADD) : AD_OK;
}

ad_status ad_zero_values(const ad_view *view)
{
    const size_t bytes = ad_view_bytes(view);
    if (!bytes)
        return AD_OK;
    return ad_view_is_dense(view)
               ? ad_memory_of(view->spec.space)->zero(ad_view_address(view), bytes)
               : rearrange(view, view, ZERO);
}
