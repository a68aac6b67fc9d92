/* Store-to-load forwarding within one item of a parallel loop (kernel/loop.h). A user's body may
 * load and store an element many times, in any order. Later stages want at most one load of each
 * element, which sees its value from before the loop, and one store at the end. So this file keeps
 * the current value of each element, and the condition under which the item has written it:
 *
 *     y[i] = a                          old = load y[i]
 *     where c: y[i] += b        =>      new = select(c, a + b, a)
 *     z[i] = y[i]                       store y[i], new
 *                                       store z[i], new
 *
 * Loads that nothing needs, such as `old` here, are dropped later. An element that the item only
 * adds to stays an addition, which other items may make too. Accesses that cannot be shown to be
 * the same element stay separate, and races.c refuses them if they could conflict. */
#include "kernel/analyse/analysis.h"
#include "kernel/integers.h"

#include <string.h>

/* Writes the test of whether an affine element is in range, and narrows the access's domain to
 * where it is. If an index that may be out of range depends on several dimensions, those items are
 * not a box, and the access is made indirect instead. */
static ad_ref locate_affine(ad_analysis *a, ad_access *access, const ad_view_spec *spec)
{
    ad_ref inside = a->one;
    for (int v = 0; v < spec->rank; v++) {
        const ad_affine *index = &access->index[v];
        const ad_range range = ad_affine_range(index, &a->body->box);
        const int d = ad_affine_dimension(index);
        /* The index is in range where both forms are not negative: index and extent - 1 - index. */
        ad_affine sides[2] = {*index, {.constant = spec->extents[v] - 1 - index->constant}};
        for (int e = 0; e < AD_MAX_RANK; e++)
            sides[1].coefficients[e] = -index->coefficients[e];
        for (int side = 0; side < 2; side++) {
            if (side ? range.end <= spec->extents[v] : range.begin >= 0)
                continue;
            if (d == AD_MANY_DIMENSIONS) {
                access->indirect = true;
                return AD_REF_NONE;
            }
            inside = AD_EMIT_OP(a, AND, inside, ad_analysis_not_negative(a, &sides[side]));
            ad_box allowed = a->body->box;
            allowed.along[AD_MAX(d, 0)] =
                d < 0 ? (ad_range){0} : ad_affine_where_not_negative(&sides[side]);
            access->domain = ad_box_intersection(&access->domain, &allowed);
        }
    }
    return inside;
}

/* Writes the row of an indirect access, as the chain that body.h describes. */
static ad_ref chain_row(ad_analysis *a, const ad_view_spec *spec, const ad_body_value *index)
{
    ad_ref row = 0;
    for (uint32_t v = 0; v < (uint32_t)spec->rank; v++) {
        const ad_body_port stride = {.kind = AD_PORT_STRIDE, .which = v};
        row = AD_EMIT_OP(a, MULADD, index[v].ref, ad_body_load(a->body, a->builder, stride, 0, 0),
                         row);
    }
    return row;
}

/* Writes the test of whether all indices of an indirect access are whole numbers in range. */
static ad_ref check_indirect(ad_analysis *a, const ad_view_spec *spec, const ad_body_value *index)
{
    ad_ref inside = a->one;
    for (int v = 0; v < spec->rank; v++) {
        const ad_body_port fixed = {.kind = AD_PORT_LITERAL, .value = (double)spec->extents[v]};
        const ad_ref i = index[v].ref, extent = ad_body_load(a->body, a->builder, fixed, 0, 0);
        inside = AD_EMIT_OP(a, AND, inside, AD_EMIT_OP(a, LE, 0, i));
        inside = AD_EMIT_OP(a, AND, inside, AD_EMIT_OP(a, LT, i, extent));
        inside = AD_EMIT_OP(a, AND, inside, AD_EMIT_OP(a, EQ, i, AD_EMIT_OP(a, FLOOR, i)));
    }
    return inside;
}

/* Whether this is a passive view of a buffer that has an adjoint. Loading an element through it and
 * assigning the same value back is then not a no-op: it cuts off the element's derivative. */
static bool hides_adjoint(const ad_view *view)
{
    return !view->spec.adjoint && view->buffer->adjoint;
}

/* Whether the access is sure to touch the same element as the earlier access `known`. Through two
 * different views, that is so only if neither can be out of range. */
static bool is_same(const ad_analysis *a, uint32_t known, const ad_access *access,
                    ad_element element)
{
    const ad_access *other = &a->body->accesses.items[known];
    const ad_view *x = &a->views[access->slot], *y = &a->views[other->slot];
    if (x == y && !memcmp(access->index, other->index, sizeof access->index) &&
        !memcmp(element.indices, a->elements.items[known].indices, sizeof element.indices))
        return true;
    if (access->indirect || other->indirect)
        return false;
    ad_affine first = ad_access_offset(access, x), second = ad_access_offset(other, y);
    first.constant = (int64_t)((uint64_t)first.constant + (uint64_t)(x->offset - y->offset));
    return x->buffer == y->buffer && x->spec.adjoint == y->spec.adjoint &&
           element.inside == a->one && a->elements.items[known].inside == a->one &&
           !memcmp(&first, &second, sizeof first);
}

/* Finds the state of the element at these indices, or adds an access for it. Returns NULL after a
 * failure. */
static ad_element *element_at(ad_analysis *a, uint32_t slot, const ad_body_value *index)
{
    const ad_view_spec *spec = &a->views[slot].spec;
    ad_access access = {.slot = slot, .domain = a->body->box};
    ad_element element = {0};
    for (int v = 0; v < spec->rank; v++) {
        access.indirect |= !index[v].is_affine;
        access.index[v] = index[v].affine;
        element.indices[v] = index[v].is_affine ? 0 : index[v].ref;
    }
    element.inside = access.indirect ? 0 : locate_affine(a, &access, spec);
    if (access.indirect) {
        access.domain = a->body->box;
        element.row = chain_row(a, spec, index);
    }
    for (uint32_t known = 0; known < a->elements.count; known++)
        if (is_same(a, known, &access, element))
            return &a->elements.items[known];
    if (access.indirect)
        element.inside = check_indirect(a, spec, index);
    ad_body_add_access(a->body, a->builder, access);
    if (a->builder->status == AD_OK && ad_vector_push(&a->elements, element))
        return &a->elements.items[a->elements.count - 1];
    ad_builder_fail(a->builder, a->builder->status == AD_OK ? ad_fail_memory() : AD_OK);
    return NULL;
}

static ad_body_port element_port(const ad_analysis *a, const ad_element *element,
                                 ad_body_port_kind kind)
{
    const uint32_t which = (uint32_t)(element - a->elements.items);
    const ad_view *view = &a->views[a->body->accesses.items[which].slot];
    return (ad_body_port){.kind = kind, .which = which, .active = view->spec.adjoint};
}

/* Returns the element's value after the item's stores so far. Any additions become an
 * assignment. */
static ad_ref current_value(ad_analysis *a, ad_element *element)
{
    if (!element->loaded)
        element->loaded =
            ad_body_load(a->body, a->builder, element_port(a, element, AD_PORT_ELEMENT),
                         element->row, element->row ? AD_EMIT_OP(a, NOT, element->inside) : 0);
    if (element->adds)
        element->value = AD_EMIT_OP(a, ADD, element->loaded, element->value);
    element->adds = false;
    return element->written
               ? AD_EMIT_OP(a, SELECT, element->written, element->value, element->loaded)
               : element->loaded;
}

ad_ref ad_element_load(ad_analysis *a, uint32_t slot, const ad_body_value *operands)
{
    ad_element *element = element_at(a, slot, operands);
    return element ? current_value(a, element) : 0;
}

/* Turns the assignment y = select(c, x, y) into one of x where c holds, so that y need not be
 * loaded. */
static void peel_selects(ad_analysis *a, ad_ref current, ad_ref *value, ad_ref *mask)
{
    for (;;) {
        const ad_instr select = *ad_builder_at(a->builder, *value);
        if (!ad_applies(&select, AD_OP_SELECT) ||
            (select.args[1] != current && select.args[2] != current))
            return;
        const bool keeps_if_true = select.args[1] == current;
        *mask = AD_EMIT_OP(a, AND, *mask,
                           keeps_if_true ? AD_EMIT_OP(a, NOT, select.args[0]) : select.args[0]);
        *value = select.args[keeps_if_true ? 2 : 1];
    }
}

void ad_element_store(ad_analysis *a, uint32_t slot, const ad_body_value *operands, bool adds)
{
    const ad_view *view = &a->views[slot];
    ad_element *element = element_at(a, slot, operands);
    ad_ref value = operands[view->spec.rank].ref, mask = operands[view->spec.rank + 1].ref;
    if (!element || !mask)
        return;
    element->has_added |= adds;
    if (adds && !element->loaded && (element->adds || !element->written)) {
        if (ad_holds_integers(view))
            value = AD_EMIT_OP(a, TRUNC, value);
        element->value =
            element->written
                ? AD_EMIT_OP(a, ADD, AD_EMIT_OP(a, SELECT, element->written, element->value),
                             AD_EMIT_OP(a, SELECT, mask, value))
                : value;
        element->adds = true;
    } else {
        const ad_ref current = current_value(a, element);
        if (!adds && !hides_adjoint(view))
            peel_selects(a, current, &value, &mask);
        if (ad_holds_integers(view))
            value = AD_EMIT_OP(a, TRUNC, value);
        if (adds)
            value = AD_EMIT_OP(a, ADD, current, value);
        element->value =
            element->written ? AD_EMIT_OP(a, SELECT, mask, value, element->value) : value;
    }
    element->written = AD_EMIT_OP(a, OR, element->written, mask);
}

static ad_status refuse_hidden_addition(const ad_view *view)
{
    return ad_fail(AD_ERROR_ARGUMENT,
                   "an item adds to an element of a passive view, %s, and also loads or assigns "
                   "it, which would end its derivatives; add through the view with the adjoint",
                   ad_view_to_text(view).text);
}

void ad_elements_flush(ad_analysis *a)
{
    for (size_t e = 0; e < a->elements.count; e++) {
        const ad_element *element = &a->elements.items[e];
        const ad_view *view = &a->views[a->body->accesses.items[e].slot];
        if (!element->written)
            continue;
        if (element->has_added && !element->adds && hides_adjoint(view))
            ad_builder_fail(a->builder, refuse_hidden_addition(view));
        const ad_ref done =
            AD_EMIT_OP(a, AND, element->written, element->row ? element->inside : a->one);
        ad_body_store(a->body, a->builder,
                      element_port(a, element, element->adds ? AD_PORT_ADD : AD_PORT_ASSIGN),
                      element->value, element->row, AD_EMIT_OP(a, NOT, done));
    }
}
