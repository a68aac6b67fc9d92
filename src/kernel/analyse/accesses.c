/* Finds where each element that a parallel loop's body names lies (kernel/geometry.h), writes the
 * test of whether it is in range, and recognises an element that the item has named before. */
#include "base/cache/hash.h"
#include "ir/integers.h"
#include "kernel/analyse/analysis.h"

#include <string.h>

/* Writes the test of one side of an index's range: that it is not negative, or with `upper` that it
 * is below the extent. */
static ad_ref test_side(ad_analysis *a, const ad_body_value *index, int64_t extent, bool upper)
{
    const ad_body_port limit = {
        .kind = AD_PORT_LITERAL, .value = (double)extent, .integer = index->is_whole};
    if (!index->is_whole)
        return upper ? AD_EMIT_OP(a, LT, index->ref, ad_analysis_input(a, limit))
                     : AD_EMIT_OP(a, LE, 0, index->ref);
    const ad_ref integer = ad_analysis_integer_of(a, index);
    return upper ? ad_emit_integer(a->builder, AD_INT_LT, integer, ad_analysis_input(a, limit))
                 : ad_emit_integer(a->builder, AD_INT_LE, AD_REF_ZERO, integer);
}

/* Writes the test of whether an affine index is in range, and narrows the access's domain to where
 * it is. If an index that may be out of range depends on several dimensions, those points are not a
 * box, and the access is made indirect instead. */
static ad_ref locate_affine(ad_analysis *a, ad_access *access, const ad_body_value *index,
                            int64_t extent)
{
    ad_ref inside = a->one;
    const ad_range range = ad_affine_range(&index->affine, &a->nest.box);
    const int d = ad_affine_dimension(&index->affine);
    /* The index is in range where both forms are not negative: index and extent - 1 - index. */
    ad_affine sides[2] = {index->affine, {.constant = extent - 1 - index->affine.constant}};
    for (int e = 0; e < AD_MAX_RANK; e++)
        sides[1].coefficients[e] = -index->affine.coefficients[e];
    for (int side = 0; side < 2; side++) {
        if (side ? range.end <= extent : range.begin >= 0)
            continue;
        const bool is_of_items = d != AD_MANY_DIMENSIONS && d < a->body->rank;
        inside = AD_EMIT_OP(a, AND, inside,
                            is_of_items ? ad_analysis_not_negative(a, &sides[side])
                                        : test_side(a, index, extent, side));
        access->indirect |= d == AD_MANY_DIMENSIONS;
        if (d == AD_MANY_DIMENSIONS)
            continue;
        ad_box allowed = a->nest.box;
        allowed.along[AD_MAX(d, 0)] =
            d < 0 ? (ad_range){0} : ad_affine_where_not_negative(&sides[side]);
        access->domain = ad_box_intersection(&access->domain, &allowed);
    }
    return inside;
}

/* Writes the test of whether an index from data is a whole number in range. */
static ad_ref check_from_data(ad_analysis *a, const ad_body_value *index, int64_t extent)
{
    ad_ref inside = index->is_whole && index->least >= 0 ? a->one : test_side(a, index, extent, 0);
    inside = AD_EMIT_OP(a, AND, inside, test_side(a, index, extent, 1));
    if (index->is_whole)
        return inside;
    return AD_EMIT_OP(a, AND, inside,
                      AD_EMIT_OP(a, EQ, index->ref, AD_EMIT_OP(a, FLOOR, index->ref)));
}

/* Writes the row of an access, as body.h describes it. */
static ad_ref write_row(ad_analysis *a, const ad_view_spec *spec, const ad_body_value *index)
{
    ad_ref row = AD_REF_ZERO;
    for (uint32_t v = 0; v < (uint32_t)spec->rank; v++) {
        const ad_ref stride = ad_analysis_input(
            a, (ad_body_port){.kind = AD_PORT_STRIDE, .which = v, .integer = true});
        const ad_ref integer = ad_analysis_integer_of(a, &index[v]);
        row = ad_emit_integer(a->builder, AD_INT_ADD, row,
                              ad_emit_integer(a->builder, AD_INT_MUL, integer, stride));
    }
    return row;
}

/* Of a loop whose counter no index uses, all that matters is whether it repeats the access. Two
 * turns say so, and keep the region of a loop with bounds from data small. */
static void shorten_unused_turns(const ad_analysis *a, ad_access *access)
{
    for (int d = a->body->rank; d < AD_MAX_RANK; d++) {
        bool is_used = false;
        for (int v = 0; v < AD_MAX_RANK; v++)
            is_used |= access->index[v].coefficients[d] != 0;
        ad_range *range = &access->domain.along[d];
        if (!is_used)
            range->end = AD_MIN(range->end, range->begin + 2);
    }
}

/* Describes a new access, and writes the test of its indices. */
static ad_access locate(ad_analysis *a, uint32_t slot, const ad_body_value *index,
                        ad_element *element)
{
    const ad_view_spec *spec = &a->views[slot].spec;
    ad_access access = {.slot = slot,
                        .indirect = a->body->rank + a->nest.loops > AD_MAX_RANK,
                        .domain = a->nest.box};
    *element = (ad_element){.inside = a->one, .depth = a->nest.depth};
    for (int v = 0; v < spec->rank; v++) {
        const int64_t extent = spec->extents[v];
        const ad_ref inside = index[v].is_affine ? locate_affine(a, &access, &index[v], extent)
                                                 : check_from_data(a, &index[v], extent);
        element->inside = AD_EMIT_OP(a, AND, element->inside, inside);
        if (index[v].is_affine)
            access.index[v] = index[v].affine;
        else
            element->indices[v] = index[v].ref;
        access.from_data |= !index[v].is_affine << v;
    }
    access.indirect |= access.from_data != 0;
    if (access.indirect)
        access.domain = a->nest.box;
    /* An affine load that only ifs surround needs no row, so hoisting takes it out of them. */
    access.in_region = a->nest.loops || (a->nest.depth && (access.indirect || a->is_written[slot]));
    access.certain = !access.in_region || a->nest.certain;
    access.turns = a->nest.turns;
    shorten_unused_turns(a, &access);
    return access;
}

/* Returns the offset of an affine access from the start of its buffer. */
static ad_affine offset_in_buffer(const ad_analysis *a, const ad_access *access)
{
    const ad_view *view = &a->views[access->slot];
    ad_affine offset = ad_access_offset(access, view);
    offset.constant = (int64_t)((uint64_t)offset.constant + (uint64_t)view->offset);
    return offset;
}

/* Whether the access is sure to touch the same element as the earlier access `known`. Through two
 * different views, that is so only if neither can be out of range. */
static bool is_same(const ad_analysis *a, uint32_t known, const ad_access *access,
                    const ad_element *element)
{
    const ad_access *other = &a->body->accesses.items[known];
    const ad_element *earlier = &a->elements.items[known];
    if (earlier->is_closed || (a->is_written[access->slot] && earlier->depth < a->nest.depth))
        return false;
    const ad_view *x = &a->views[access->slot], *y = &a->views[other->slot];
    if (x == y && !memcmp(access->index, other->index, sizeof access->index) &&
        !memcmp(element->indices, earlier->indices, sizeof element->indices))
        return true;
    if (access->indirect || other->indirect)
        return false;
    const ad_affine first = offset_in_buffer(a, access), second = offset_in_buffer(a, other);
    return x->buffer == y->buffer && x->spec.adjoint == y->spec.adjoint &&
           element->inside == a->one && earlier->inside == a->one &&
           !memcmp(&first, &second, sizeof first);
}

/* Returns the entry of the hash table for an access. Two that are the same share it. */
static uint32_t *bucket_of(const ad_analysis *a, const ad_access *access, const ad_element *element)
{
    const ad_affine offset = offset_in_buffer(a, access);
    ad_hash hash = {.low = (uintptr_t)a->views[access->slot].buffer};
    hash = ad_hash_add(hash, &offset, sizeof offset);
    hash = ad_hash_add(hash, element->indices, sizeof element->indices);
    return &a->buckets[hash.low % a->bucket_count];
}

ad_element *ad_element_at(ad_analysis *a, uint32_t slot, const ad_body_value *index)
{
    ad_element element;
    const ad_access access = locate(a, slot, index, &element);
    uint32_t *bucket = bucket_of(a, &access, &element);
    for (uint32_t known = *bucket; known; known = a->elements.items[known - 1].next)
        if (is_same(a, known - 1, &access, &element))
            return &a->elements.items[known - 1];
    if (ad_access_has_row(&access))
        element.row = write_row(a, &a->views[slot].spec, index);
    element.next = *bucket;
    ad_body_add_access(a->body, a->builder, access);
    if (a->builder->status == AD_OK && !ad_vector_push(&a->elements, element))
        ad_builder_fail(a->builder, ad_fail_memory());
    if (a->builder->status != AD_OK)
        return NULL;
    *bucket = (uint32_t)a->elements.count;
    return &a->elements.items[a->elements.count - 1];
}
