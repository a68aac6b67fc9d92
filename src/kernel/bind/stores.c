/* Writes the bound code (bind_loop.h) for what an item stores, by the strategy of each output
 * (kernel/schedule/phase.h):
 *
 *     direct          a store or scatter; a reduction for a term; a tally for a fault
 *     gather          the sum of the group's terms, and one store of old + sum
 *     partial sums    a store of the term to a temporary, or a reduction
 *     atomic          a scatter that adds
 *     sparse          two stores, of the element's offset and of the term
 *     own             a gather and a scatter of old + term
 *     array           an addition to a local array, and a reduction of that
 *
 * The functions that other files call are described in writer.h. */
#include "ir/integers.h"
#include "ir/regions.h"
#include "kernel/bind/writer.h"
#include "kernel/integers.h"
#include "kernel/run/footprint.h"

#include <float.h>

/* Adds `count` results to the launch, from this one on, and gives the instruction their columns. */
static ad_instr into_results(ad_launch_writer *w, ad_planned_result result, uint32_t count,
                             ad_instr instr)
{
    instr.port = ad_bind_port(w, (ad_planned_place){.slot = AD_SLOT_RESULTS}, AD_FLOAT64);
    instr.column = (uint32_t)w->launch->results.count;
    for (uint32_t k = 0; k < count; k++, result.which++)
        AD_BIND_PUSH(w, &w->launch->results, result);
    if (w->builder->status == AD_OK)
        w->builder->ir.ports.items[instr.port].width = (uint32_t)w->launch->results.count;
    return instr;
}

/* Returns the instruction that reduces the value into a result. */
static ad_instr reduction(ad_launch_writer *w, ad_planned_result result, ad_ref value, ad_ref skip)
{
    const ad_ref start = ad_emit_constant(w->builder, ad_reduction_start(result.op));
    const ad_ref term = AD_EMIT_OP(w, SELECT, skip, start, value);
    return into_results(w, result, 1,
                        (ad_instr){.kind = AD_REDUCE, .op = result.op, .args = {term}});
}

/* Returns the instruction that sums a local array into the results from `first` on. */
static ad_instr array_sums(ad_launch_writer *w, uint32_t first, ad_ref array)
{
    const uint32_t size = ad_builder_at(w->builder, array)->size;
    return into_results(w, (ad_planned_result){.which = first, .op = AD_OP_ADD}, size,
                        (ad_instr){.kind = AD_REDUCE_ARRAY, .args = {array}, .size = size});
}

ad_ref ad_bind_declare_array(ad_launch_writer *w, const ad_output *output)
{
    const ad_view sums = {.spec = w->plan->partials.items[output->partial].shape};
    return ad_emit_array(w->builder, (uint32_t)ad_view_size(&sums), AD_REF_UNUSED, true);
}

ad_instr ad_bind_sum_array(ad_launch_writer *w, const ad_output *output, ad_ref array)
{
    return array_sums(w, w->plan->partials.items[output->partial].result, array);
}

/* Adds the item's term to its array. Where it is skipped, 0 is added to the first element. */
static void add_to_array(ad_launch_writer *w, const ad_output *output, const ad_ref *names,
                         ad_ref array)
{
    const ad_partial_sums *partial = &w->plan->partials.items[output->partial];
    const ad_box elements =
        ad_footprint_box(&partial->access, &w->phase->slots[partial->access.slot].spec);
    int64_t corner = 0;
    for (int v = 0; v < partial->shape.rank; v++)
        corner += elements.along[v].begin * partial->shape.strides[v];
    const ad_ref skip = ad_bind_skip(w, &partial->access, output->store, names, AD_NO_SHIFT);
    ad_ref index = ad_bind_row(w, output->store, &partial->shape, names);
    index = ad_emit_integer(w->builder, AD_INT_SUB, index, ad_bind_integer_literal(w, corner));
    index = ad_emit_integer_op(w->builder, AD_INT_SELECT, skip, AD_REF_ZERO, index);
    ad_emit_write(w->builder, AD_ADD_TO, array, index,
                  AD_EMIT_OP(w, SELECT, skip, 0, names[output->store->args[AD_VALUE]]));
}

void ad_bind_store_in_region(ad_launch_writer *w, const ad_output *output, const ad_ref *names,
                             ad_ref array)
{
    if (output->strategy == AD_STRATEGY_ARRAY) {
        add_to_array(w, output, names, array);
        return;
    }
    ad_instr store = ad_bind_single_store(w, output, names);
    if (store.args[AD_SKIP] == w->one)
        return;
    if (output->strategy == AD_STRATEGY_OWN) {
        ad_instr load = store;
        load.kind = AD_GATHER;
        load.args[AD_VALUE] = AD_REF_UNUSED;
        store.args[AD_VALUE] = AD_EMIT_OP(w, ADD, ad_emit(w->builder, load), store.args[AD_VALUE]);
    }
    ad_emit(w->builder, store);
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
                 row =
                     AD_EMIT_OP(w, ADD, ad_emit_to_real(w->builder, element.args[AD_ROW]), corner);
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
    store->kind = store->kind == AD_GATHER ? AD_SCATTER : AD_STORE;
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

/* Counts the items that have failed each kind of check, and returns the last of those tallies. */
static ad_instr tally_checks(ad_launch_writer *w)
{
    _Static_assert(AD_FAULT_CHECK + AD_ITEM_ENDLESS - AD_ITEM_BAD_INDEX < AD_TALLY_NONFINITE_TOTALS,
                   "each status has a tally");
    w->launch->may_fault = true;
    const ad_ref status = ad_emit(w->builder, (ad_instr){.kind = AD_STATUS});
    for (ad_item_status s = AD_ITEM_BAD_INDEX;; s++) {
        const ad_ref has_failed = AD_EMIT_OP(w, EQ, status, ad_emit_constant(w->builder, s));
        const ad_instr tally = {
            .kind = AD_TALLY, .args = {has_failed}, .tally = ad_tally_of_check(s)};
        if (s == AD_ITEM_ENDLESS)
            return tally;
        ad_emit(w->builder, tally);
    }
}

ad_instr ad_bind_single_store(ad_launch_writer *w, const ad_output *output, const ad_ref *names)
{
    const ad_instr own = ad_instr_renamed(*output->store, names);
    const ad_body_port port = output->port;
    const ad_ref value = own.args[AD_VALUE];
    if (output->strategy == AD_STRATEGY_PARTIAL_SUMS)
        return partial_sum_store(w, output, value, own.args[AD_SKIP]);
    if (own.kind == AD_STORE_ARRAY)
        return array_sums(w, port.which, own.args[AD_THE_ARRAY]);
    if (port.kind == AD_PORT_FAULT && port.which == AD_FAULT_CHECK)
        return tally_checks(w);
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
