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
 * the same element stay separate, and races.c refuses them if they could conflict.
 *
 * An element belongs to the outermost region in which its indices are known, and is stored at the
 * end of each turn of that. Regions further in carry its value, as they would a variable's. */
#include "kernel/analyse/analysis.h"
#include "kernel/analyse/races.h"
#include "kernel/integers.h"

#include <math.h>

/* Whether this is a passive view of a buffer that has an adjoint. Loading an element through it and
 * assigning the same value back is then not a no-op: it cuts off the element's derivative. */
static bool hides_adjoint(const ad_view *view)
{
    return !view->spec.adjoint && view->buffer->adjoint;
}

static ad_access *access_of(const ad_analysis *a, const ad_element *element)
{
    return &a->body->accesses.items[element - a->elements.items];
}

static const ad_view *view_of(const ad_analysis *a, const ad_element *element)
{
    return &a->views[access_of(a, element)->slot];
}

static ad_body_port element_port(const ad_analysis *a, const ad_element *element,
                                 ad_body_port_kind kind)
{
    return (ad_body_port){.kind = kind,
                          .which = (uint32_t)(element - a->elements.items),
                          .active = view_of(a, element)->spec.adjoint};
}

static void load(ad_analysis *a, ad_element *element)
{
    ad_body_port port = element_port(a, element, AD_PORT_ELEMENT);
    const ad_ref skip =
        ad_access_has_row(access_of(a, element)) ? AD_EMIT_OP(a, NOT, element->inside) : 0;
    element->loaded = ad_body_load(a->body, a->builder, port, element->row, skip);
    port.integer = ad_holds_integers(view_of(a, element));
    if (port.integer)
        element->integer = ad_body_load(a->body, a->builder, port, element->row, skip);
}

/* Returns the element's value after the item's stores so far. Any additions become an
 * assignment. */
static ad_ref current_value(ad_analysis *a, ad_element *element)
{
    if (!element->loaded)
        load(a, element);
    if (element->adds) {
        element->value = AD_EMIT_OP(a, ADD, element->loaded, element->value);
        element->adds = element->is_complete = false;
    }
    if (element->is_complete)
        return element->value;
    return element->written
               ? AD_EMIT_OP(a, SELECT, element->written, element->value, element->loaded)
               : element->loaded;
}

ad_body_value ad_element_load(ad_analysis *a, ad_element *element)
{
    const ad_ref value = current_value(a, element);
    if (value != element->loaded || !element->integer)
        return (ad_body_value){.ref = value};
    const bool is_short = view_of(a, element)->spec.type == AD_INT32;
    return (ad_body_value){.ref = value,
                           .is_whole = true,
                           .has_integer = true,
                           .integer = element->integer,
                           .least = is_short ? INT32_MIN : -INFINITY,
                           .most = is_short ? INT32_MAX : INFINITY};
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

/* Whether a further addition can stay one. */
static bool only_adds(const ad_element *element)
{
    return !element->loaded && (element->adds || !element->written);
}

/* Returns the sum of the item's additions so far, which is 0 where it has made none. */
static ad_ref added_so_far(ad_analysis *a, const ad_element *element)
{
    return element->is_complete ? element->value
                                : AD_EMIT_OP(a, SELECT, element->written, element->value);
}

void ad_element_store(ad_analysis *a, ad_element *element, ad_ref value, ad_ref mask, bool adds)
{
    const ad_view *view = view_of(a, element);
    if (!mask)
        return;
    element->has_added |= adds;
    if (adds && only_adds(element)) {
        if (ad_holds_integers(view))
            value = AD_EMIT_OP(a, TRUNC, value);
        element->value =
            element->written || element->is_complete
                ? AD_EMIT_OP(a, ADD, added_so_far(a, element), AD_EMIT_OP(a, SELECT, mask, value))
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
        element->value = element->written || element->is_complete
                             ? AD_EMIT_OP(a, SELECT, mask, value, element->value)
                             : value;
    }
    element->written = AD_EMIT_OP(a, OR, element->written, mask);
}

/* A value that the turns read is made complete. Otherwise each turn would select by `written`, and
 * the reverse of a loop that only sums would have to keep that. */
void ad_element_prepare(ad_analysis *a, ad_element *element)
{
    if (element->uses == AD_ELEMENT_ADDED_TO && only_adds(element)) {
        element->value = added_so_far(a, element);
        element->adds = element->is_complete = true;
        return;
    }
    const ad_ref current = current_value(a, element);
    if (element->uses != AD_ELEMENT_ASSIGNED && element->uses != AD_ELEMENT_LOADED) {
        element->value = current;
        element->is_complete = true;
    }
}

static ad_status refuse_hidden_addition(const ad_view *view)
{
    return ad_fail(AD_ERROR_ARGUMENT,
                   "an item adds to an element of a passive view, %s, and also loads or assigns "
                   "it, which would end its derivatives; add through the view with the adjoint",
                   ad_view_to_text(view).text);
}

static void flush(ad_analysis *a, ad_element *element)
{
    ad_access *access = access_of(a, element);
    const ad_view *view = view_of(a, element);
    if (element->has_added && !element->adds && hides_adjoint(view))
        ad_builder_fail(a->builder, refuse_hidden_addition(view));
    /* Which turns are taken is known only at run time, and so is whether they meet. */
    if (access->in_region && !element->adds && !ad_access_is_exclusive(access, view))
        access->indirect = true;
    const ad_ref done =
        AD_EMIT_OP(a, AND, element->written, ad_access_has_row(access) ? element->inside : a->one);
    ad_body_store(a->body, a->builder,
                  element_port(a, element, element->adds ? AD_PORT_ADD : AD_PORT_ASSIGN),
                  element->value, element->row, AD_EMIT_OP(a, NOT, done));
}

void ad_elements_flush(ad_analysis *a, size_t first)
{
    for (size_t e = first; e < a->elements.count && a->builder->status == AD_OK; e++) {
        ad_element *element = &a->elements.items[e];
        if (!element->is_closed && element->written)
            flush(a, element);
        element->is_closed = true;
    }
}
