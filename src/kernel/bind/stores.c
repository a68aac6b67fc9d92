/* Writes the bound code (bind_loop.h) for what an item stores, by the strategy of each output
 * (kernel/schedule/phase.h):
 *
 *     direct          a store or scatter; a reduction for a term; a tally for a fault
 *     gather          the sum of the group's terms, and one store of old + sum
 *     partial sums    a store of the term to a temporary, or a reduction
 *     atomic          a scatter that adds
 *     sparse          two stores, of the element's offset and of the term
 *
 * The functions that other files call are described in writer.h. */
#include "ir/integers.h"
#include "kernel/bind/writer.h"
#include "kernel/integers.h"

#include <float.h>

/* Adds a result to the launch, and returns the instruction that reduces the value into it. */
static ad_instr reduction(ad_launch_writer *w, ad_planned_result result, ad_ref value, ad_ref skip)
{
    AD_BIND_PUSH(w, &w->launch->results, result);
    const ad_ref start = ad_emit_constant(w->builder, ad_reduction_start(result.op));
    const ad_ref term = AD_EMIT_OP(w, SELECT, skip, start, value);
    const uint32_t port = ad_bind_port(w, (ad_planned_place){.slot = AD_SLOT_RESULTS}, AD_FLOAT64);
    const uint32_t results = (uint32_t)w->launch->results.count;
    if (w->builder->status == AD_OK)
        w->builder->ir.ports.items[port].width = results;
    return (ad_instr){
        .kind = AD_REDUCE, .op = result.op, .args = {term}, .port = port, .column = results - 1};
}

/* Returns the store of an item's term of partial sums. The temporary is dense, and is reversed in
 * the same dimensions as ad_access_region, so that the two line up when they are added. */
static ad_instr partial_sum_store(ad_launch_writer *w, const ad_output *output, ad_ref value,
                                  ad_ref skip)
{
    const ad_partial_sums *partial = &w->plan->partials.items[output->partial];
    const ad_ref away = ad_bind_is_outside(w, &output->domain, AD_NO_SHIFT);
    if (partial->result != AD_NO_RESULT)
        return reduction(w, (ad_planned_result){.which = partial->result, .op = AD_OP_ADD}, value,
                         AD_EMIT_OP(w, OR, away, skip));
    ad_affine offset = ad_access_offset(&partial->access, &w->phase->slots[partial->access.slot]);
    offset.constant = 0;
    for (int64_t d = AD_MAX_RANK, stride = 1; d-- > 0; stride *= partial->shape.extents[d]) {
        const ad_range range = output->domain.along[d];
        offset.constant +=
            offset.coefficients[d] < 0 ? stride * (range.end - 1) : -stride * range.begin;
        offset.coefficients[d] = offset.coefficients[d] < 0 ? -stride : stride;
    }
    const ad_ref part = AD_EMIT_OP(w, SELECT, skip, 0, value);
    const ad_planned_place place =
        ad_bind_place(w, AD_SLOT_PARTIAL_SUMS(output->partial), &offset, AD_NO_SHIFT);
    return (ad_instr){.kind = AD_STORE,
                      .args = {part, AD_REF_UNUSED, away},
                      .port = ad_bind_port(w, place, AD_FLOAT64)};
}

void ad_bind_sparse_term(ad_launch_writer *w, const ad_output *output, const ad_ref *names,
                         ad_instr *offset, ad_instr *value)
{
    const ad_access *access = &w->phase->body->accesses.items[output->port.which];
    const ad_instr element = ad_bind_element(w, access, output->store, names, AD_NO_SHIFT, true);
    if (w->builder->status != AD_OK)
        return;
    const ad_ref corner = ad_bind_literal(w, (double)w->launch->places.items[element.port].offset);
    const ad_ref skip = element.args[AD_SKIP],
                 row = AD_EMIT_OP(w, ADD, element.args[AD_ROW], corner);
    /* Each item of the output's domain has a pair of doubles in the list, in row-major order. */
    ad_affine position = {.constant = 2 * output->first_term};
    int64_t begins[AD_MAX_RANK];
    for (int64_t d = AD_MAX_RANK, stride = 2; d-- > 0;) {
        const ad_range range = output->domain.along[d];
        begins[d] = range.begin;
        position.coefficients[d] = stride;
        stride *= range.end - range.begin;
    }
    ad_planned_place place =
        ad_bind_place(w, w->plan->slot_count + output->wide, &position, begins);
    *offset = (ad_instr){
        .kind = AD_STORE, .args = {row, 0, skip}, .port = ad_bind_port(w, place, AD_FLOAT64)};
    place.offset++;
    *value = (ad_instr){.kind = AD_STORE,
                        .args = {names[output->store->args[AD_VALUE]], 0, skip},
                        .port = ad_bind_port(w, place, AD_FLOAT64)};
}

void ad_bind_group_term(ad_launch_writer *w, const ad_output *output, const ad_ref *names,
                        ad_instr *store)
{
    const ad_instr own = ad_instr_renamed(*output->store, names);
    const ad_access *access = &w->phase->body->accesses.items[output->port.which];
    const ad_ref skip =
        AD_EMIT_OP(w, OR, ad_bind_is_outside(w, &access->domain, output->shift), own.args[AD_SKIP]);
    const ad_ref part = AD_EMIT_OP(w, SELECT, skip, 0, own.args[AD_VALUE]);
    const ad_ref sum = store->args[AD_VALUE];
    if (part)
        store->args[AD_VALUE] = sum ? AD_EMIT_OP(w, ADD, sum, part) : part;
}

/* Counts a fault for the items where the condition holds and `skip` does not. */
static void tally_unless(ad_launch_writer *w, ad_ref skip, uint32_t fault, ad_ref condition)
{
    w->launch->may_fault = true;
    const ad_ref commits = AD_EMIT_OP(w, SELECT, skip, 0, condition);
    ad_emit(w->builder, (ad_instr){.kind = AD_TALLY, .args = {commits}, .tally = fault});
}

/* For a store of old + sum into a view of integers, adds the faults for a total that is not
 * exact. */
static void check_total(ad_launch_writer *w, ad_instr *store, ad_ref old, ad_type type)
{
    const ad_ref total = store->args[AD_VALUE], skip = store->args[AD_SKIP];
    const ad_ref overflows = ad_emit_overflows(w->builder, total, type);
    tally_unless(w, skip, AD_FAULT_INTEGER, overflows);
    if (type == AD_INT64) {
        const ad_ref was_large = ad_emit_exceeds_exact_integers(w->builder, old);
        const ad_ref is_large = ad_emit_exceeds_exact_integers(w->builder, total);
        tally_unless(w, skip, AD_FAULT_ROUNDED, AD_EMIT_OP(w, OR, was_large, is_large));
    }
    store->args[AD_SKIP] = AD_EMIT_OP(w, OR, skip, overflows);
}

/* A float32 adjoint that many loops add to has a copy in doubles, so that it is not rounded at
 * each. Returns the element of that copy if it still agrees with `rounded`, which shows that
 * nothing else has written the adjoint since; otherwise `rounded`. Turns *copy from the element's
 * load into the load of its copy. */
static ad_ref unrounded_value(ad_launch_writer *w, ad_instr *copy, ad_ref rounded)
{
    if (w->builder->status != AD_OK)
        return 0;
    ad_planned_place place = w->launch->places.items[copy->port];
    place.unrounded = true;
    copy->port = ad_bind_port(w, place, AD_FLOAT64);
    const ad_ref kept = ad_emit(w->builder, *copy),
                 gap = AD_EMIT_OP(w, FABS, AD_EMIT_OP(w, SUB, kept, rounded));
    const ad_ref unit = ad_emit_constant(w->builder, FLT_EPSILON);
    const ad_ref agrees =
        AD_EMIT_OP(w, LT, gap, AD_EMIT_OP(w, MUL, AD_EMIT_OP(w, FABS, rounded), unit));
    return AD_EMIT_OP(w, SELECT, agrees, kept, rounded);
}

void ad_bind_group_store(ad_launch_writer *w, const ad_output *leader, ad_instr *store,
                         ad_instr *second)
{
    ad_access access = w->phase->body->accesses.items[leader->port.which];
    access.domain = leader->domain;
    const ad_ref sum = store->args[AD_VALUE];
    *store = ad_bind_element(w, &access, &(ad_instr){0}, &(ad_ref){0}, AD_NO_SHIFT, false);
    const ad_view *view = &w->phase->slots[access.slot];
    const bool adds = leader->strategy != AD_STRATEGY_GATHER_FRESH,
               has_copy = adds && view->buffer->unrounded;
    ad_ref old = adds ? ad_emit(w->builder, *store) : 0;
    ad_instr copy = *store;
    if (has_copy)
        old = unrounded_value(w, &copy, old);
    store->args[AD_VALUE] = adds ? AD_EMIT_OP(w, ADD, old, sum) : sum;
    store->kind = AD_STORE;
    /* An element that gains 0 is not written. It may be an integer that a double would round, or a
     * gap between the elements of a view to which a wide temporary is being added. */
    if (adds && view->spec.type != AD_FLOAT64)
        store->args[AD_SKIP] = AD_EMIT_OP(w, OR, store->args[AD_SKIP], AD_EMIT_OP(w, NOT, sum));
    if (ad_holds_integers(view))
        check_total(w, store, old, view->spec.type);
    if (has_copy) {
        *second = *store;
        second->port = copy.port;
    }
}

ad_instr ad_bind_single_store(ad_launch_writer *w, const ad_output *output, const ad_ref *names)
{
    const ad_instr own = ad_instr_renamed(*output->store, names);
    const ad_body_port port = output->port;
    const ad_ref value = own.args[AD_VALUE];
    if (output->strategy == AD_STRATEGY_PARTIAL_SUMS)
        return partial_sum_store(w, output, value, own.args[AD_SKIP]);
    if (port.kind == AD_PORT_TERM)
        return reduction(w, (ad_planned_result){.which = port.which, .op = port.op}, value,
                         ad_bind_is_outside(w, &output->domain, AD_NO_SHIFT));
    if (port.kind == AD_PORT_FAULT) {
        w->launch->may_fault = true;
        return (ad_instr){
            .kind = AD_TALLY,
            .args = {AD_EMIT_OP(w, SELECT, ad_bind_is_outside(w, &output->domain, AD_NO_SHIFT), 0,
                                value)},
            .tally = port.which};
    }
    const bool atomic = output->strategy == AD_STRATEGY_ATOMIC;
    ad_instr store = ad_bind_element(w, &w->phase->body->accesses.items[port.which], output->store,
                                     names, AD_NO_SHIFT, atomic);
    if (atomic)
        store.kind = AD_SCATTER_ADD;
    else
        store.kind = store.kind == AD_GATHER ? AD_SCATTER : AD_STORE;
    store.args[AD_VALUE] = value;
    return store;
}
