/* Writes the code of one pass over one box. The launch's dimensions are those of
 * the box that are not flat, reordered so that the last runs along memory. */
#include "ir/integers.h"
#include "ir/passes/passes.h"
#include "kernel/integers.h"
#include "kernel/schedule/phase.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    MAX_NUMBERS = 2048,
    SHORT_ROW = 16
};

typedef struct ad_index_bound {
    int dimension;
    int64_t value;
    ad_ref holds;
} ad_index_bound;

typedef struct ad_launch_writer {
    const ad_phase *phase;
    const ad_launch_plan *plan;
    const ad_box *box;
    ad_builder *builder;
    ad_planned_launch *launch;
    int position[AD_MAX_RANK]; /* of each dimension in the launch, or -1 */
    AD_VECTOR(ad_index_bound) bounds;
    ad_ref one;
} ad_launch_writer;

#define PUSH(vector, ...)                                                                          \
    ad_builder_fail(w->builder, ad_vector_push(vector, __VA_ARGS__) ? AD_OK : ad_fail_memory())

static const int64_t AD_NO_SHIFT[AD_MAX_RANK];

static ad_ref ad_lower_number(ad_launch_writer *w, uint32_t which, double value)
{
    uint32_t k = 0;
    if (which == UINT32_MAX && w->launch->numbers.count >= MAX_NUMBERS)
        return ad_emit_constant(w->builder, value);
    while (k < w->launch->numbers.count &&
           (which == UINT32_MAX || w->launch->numbers.items[k].which != which))
        k++;
    if (k == w->launch->numbers.count)
        PUSH(&w->launch->numbers, (ad_planned_number){which, value});
    w->builder->ir.numbers = (uint32_t)w->launch->numbers.count;
    return ad_emit(w->builder, (ad_instr){.kind = AD_NUMBER, .number = k});
}

static ad_ref ad_lower_literal(ad_launch_writer *w, double value)
{
    return ad_lower_number(w, UINT32_MAX, value);
}

/* Counted from the corner of the box. */
static ad_ref ad_lower_index(const ad_launch_writer *w, int d)
{
    return w->position[d] < 0
               ? 0
               : ad_emit(w->builder,
                         (ad_instr){.kind = AD_INDEX, .dimension = (uint32_t)w->position[d]});
}

static ad_ref ad_lower_index_at_least(ad_launch_writer *w, int d, int64_t value)
{
    const ad_range range = w->box->along[d];
    if (value <= range.begin || value >= range.end)
        return value <= range.begin ? w->one : 0;
    for (size_t b = 0; b < w->bounds.count; b++)
        if (w->bounds.items[b].dimension == d && w->bounds.items[b].value == value)
            return w->bounds.items[b].holds;
    const ad_ref limit = ad_lower_literal(w, (double)(value - range.begin)),
                 holds = AD_EMIT_OP(w, LE, limit, ad_lower_index(w, d));
    PUSH(&w->bounds, (ad_index_bound){d, value, holds});
    return holds;
}

/* Whether the item, less the shift, is outside the domain. */
static ad_ref ad_lower_is_outside(ad_launch_writer *w, const ad_box *domain, const int64_t *shift)
{
    const ad_box moved = ad_box_shifted(domain, shift),
                 common = ad_box_intersection(&moved, w->box);
    ad_ref result = ad_box_size(&common) ? 0 : w->one;
    for (int d = 0; d < AD_MAX_RANK && result != w->one; d++) {
        result = AD_EMIT_OP(
            w, OR, result, AD_EMIT_OP(w, NOT, ad_lower_index_at_least(w, d, moved.along[d].begin)));
        result = AD_EMIT_OP(w, OR, result, ad_lower_index_at_least(w, d, moved.along[d].end));
    }
    return result;
}

static uint32_t ad_lower_port(ad_launch_writer *w, ad_planned_place place, ad_type type)
{
    return ad_launch_port(w->launch, w->builder, place, type);
}

static ad_planned_place ad_lower_place(const ad_launch_writer *w, uint32_t slot,
                                       const ad_affine *offset, const int64_t *shift)
{
    ad_planned_place place = {.slot = slot};
    uint64_t corner = (uint64_t)offset->constant;
    for (int d = 0; d < AD_MAX_RANK; d++) {
        corner += (uint64_t)offset->coefficients[d] * (uint64_t)(w->box->along[d].begin - shift[d]);
        if (w->position[d] >= 0)
            place.strides[w->position[d]] = offset->coefficients[d];
    }
    place.offset = (int64_t)corner;
    return place;
}

static ad_ref indirect_row(ad_launch_writer *w, ad_ref chain, const ad_view *view,
                           const ad_ref *names)
{
    ad_ref row = 0;
    for (int v = view->spec.rank; v-- > 0;) {
        const ad_instr *link = &w->phase->body->function.code.items[chain];
        const ad_ref index = names[link->args[0]];
        const ad_ref part =
            view->spec.strides[v] == 1
                ? index
                : AD_EMIT_OP(w, MUL, index, ad_lower_literal(w, (double)view->spec.strides[v]));
        row = row ? AD_EMIT_OP(w, ADD, row, part) : part;
        chain = link->args[2];
    }
    return row;
}

/* A load of the element, which the caller may turn into a store. With `by_row`, even
 * an affine element is named by a row. */
static ad_instr ad_lower_element(ad_launch_writer *w, const ad_access *access,
                                 const ad_instr *original, const ad_ref *names,
                                 const int64_t *shift, bool by_row)
{
    const ad_view *view = &w->phase->slots[access->slot];
    ad_instr load = {.kind = access->indirect || by_row ? AD_GATHER : AD_LOAD};
    ad_planned_place place = {.slot = access->slot, .strides = {1}};
    if (access->indirect) {
        load.args[AD_ROW] = indirect_row(w, original->args[AD_ROW], view, names);
    } else {
        const ad_affine offset = ad_access_offset(access, view);
        const ad_planned_place affine = ad_lower_place(w, access->slot, &offset, shift);
        for (int d = 0; by_row && d < AD_MAX_RANK; d++)
            if (w->position[d] >= 0)
                load.args[AD_ROW] =
                    AD_EMIT_OP(w, ADD, load.args[AD_ROW],
                               AD_EMIT_OP(w, MUL, ad_lower_index(w, d),
                                          ad_lower_literal(w, (double)offset.coefficients[d])));
        place.offset = affine.offset;
        place = by_row ? place : affine;
    }
    load.args[AD_SKIP] = AD_EMIT_OP(w, OR, ad_lower_is_outside(w, &access->domain, shift),
                                    names[original->args[AD_SKIP]]);
    const bool raw = ad_body_port_of(w->phase->body, original).raw;
    load.port = ad_lower_port(w, place, raw ? AD_FLOAT64 : view->spec.type);
    return load;
}

static ad_ref inline_load(ad_launch_writer *w, const ad_instr *instr, const ad_ref *names,
                          const int64_t *shift)
{
    const ad_body_port port = ad_body_port_of(w->phase->body, instr);
    if (port.kind == AD_PORT_INDEX)
        return AD_EMIT_OP(
            w, ADD, ad_lower_index(w, (int)port.which),
            ad_lower_literal(w, (double)(w->box->along[port.which].begin - shift[port.which])));
    if (port.kind == AD_PORT_INDEX_AT_LEAST)
        return ad_lower_index_at_least(w, (int)port.which, (int64_t)port.value + shift[port.which]);
    if (port.kind != AD_PORT_ELEMENT)
        return ad_lower_number(w, port.kind == AD_PORT_NUMBER ? port.which : UINT32_MAX,
                               port.value);
    const ad_instr load = ad_lower_element(w, &w->phase->body->accesses.items[port.which], instr,
                                           names, shift, false);
    return load.args[AD_SKIP] == w->one ? 0 : ad_emit(w->builder, load);
}

/* Writes the body as the item less the shift, but only what the outputs with that shift need. */
static void inline_body(ad_launch_writer *w, const int64_t *shift, bool *needed, ad_ref *names)
{
    const ad_instr *code = w->phase->body->function.code.items;
    const size_t length = w->phase->body->function.code.count;
    memset(needed, 0, length * sizeof *needed);
    for (const ad_output *o = w->phase->outputs; o < w->phase->outputs + w->phase->count; o++)
        needed[o->store - code] =
            o->phase == w->phase->number && !memcmp(o->shift, shift, sizeof o->shift);
    for (size_t i = length; i-- > 1;)
        for (int k = 0; needed[i] && k < 3; k++)
            needed[code[i].args[k]] = true;
    for (size_t i = 1; i < length; i++) {
        if (!needed[i] || ad_has_effect(&code[i]))
            continue;
        w->builder->derived = false;
        names[i] = code[i].kind == AD_LOAD ? inline_load(w, &code[i], names, shift)
                                           : ad_emit_copy(w->builder, &code[i], names);
    }
}

static ad_instr reduction(ad_launch_writer *w, ad_planned_result result, ad_ref value, ad_ref skip)
{
    PUSH(&w->launch->results, result);
    const ad_ref start = ad_emit_constant(w->builder, ad_reduction_start(result.op));
    const ad_ref term = AD_EMIT_OP(w, SELECT, skip, start, value);
    const uint32_t port = ad_lower_port(w, (ad_planned_place){.slot = AD_SLOT_RESULTS}, AD_FLOAT64);
    const uint32_t results = (uint32_t)w->launch->results.count;
    if (w->builder->status == AD_OK)
        w->builder->ir.ports.items[port].width = results;
    return (ad_instr){
        .kind = AD_REDUCE, .op = result.op, .args = {term}, .port = port, .column = results - 1};
}

/* The temporary is dense, and turned round wherever the access's region is. */
static ad_instr partial_sum_store(ad_launch_writer *w, const ad_output *output, ad_ref value,
                                  ad_ref skip)
{
    const ad_partial_sums *partial = &w->plan->partials.items[output->partial];
    const ad_ref away = ad_lower_is_outside(w, &output->domain, AD_NO_SHIFT);
    if (partial->result != UINT32_MAX)
        return reduction(w, (ad_planned_result){partial->result, AD_OP_ADD}, value,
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
    return (ad_instr){.kind = AD_STORE,
                      .args = {part, 0, away},
                      .port = ad_lower_port(w,
                                            ad_lower_place(w, AD_SLOT_PARTIAL_SUMS(output->partial),
                                                           &offset, AD_NO_SHIFT),
                                            AD_FLOAT64)};
}

/* Stores the item's term in a sparse shadow, where the output's items have a place each. */
static void ad_lower_sparse_term(ad_launch_writer *w, const ad_output *output, const ad_ref *names,
                                 ad_instr *offset, ad_instr *value)
{
    const ad_access *access = &w->phase->body->accesses.items[output->port.which];
    const ad_instr element = ad_lower_element(w, access, output->store, names, AD_NO_SHIFT, true);
    if (w->builder->status != AD_OK)
        return;
    const ad_ref corner = ad_lower_literal(w, (double)w->launch->places.items[element.port].offset);
    const ad_ref skip = element.args[AD_SKIP],
                 row = AD_EMIT_OP(w, ADD, element.args[AD_ROW], corner);
    ad_affine position = {.constant = 2 * output->first_term};
    int64_t begins[AD_MAX_RANK];
    for (int64_t d = AD_MAX_RANK, stride = 2; d-- > 0;) {
        const ad_range range = output->domain.along[d];
        begins[d] = range.begin;
        position.coefficients[d] = stride;
        stride *= range.end - range.begin;
    }
    ad_planned_place place =
        ad_lower_place(w, w->plan->slot_count + output->wide, &position, begins);
    *offset = (ad_instr){
        .kind = AD_STORE, .args = {row, 0, skip}, .port = ad_lower_port(w, place, AD_FLOAT64)};
    place.offset++;
    *value = (ad_instr){.kind = AD_STORE,
                        .args = {names[output->store->args[AD_VALUE]], 0, skip},
                        .port = ad_lower_port(w, place, AD_FLOAT64)};
}

static void ad_lower_group_term(ad_launch_writer *w, const ad_output *output, const ad_ref *names,
                                ad_instr *store)
{
    const ad_instr own = ad_instr_renamed(*output->store, names);
    const ad_access *access = &w->phase->body->accesses.items[output->port.which];
    const ad_ref skip = AD_EMIT_OP(w, OR, ad_lower_is_outside(w, &access->domain, output->shift),
                                   own.args[AD_SKIP]);
    const ad_ref part = AD_EMIT_OP(w, SELECT, skip, 0, own.args[AD_VALUE]),
                 sum = store->args[AD_VALUE];
    store->args[AD_VALUE] = sum && part ? AD_EMIT_OP(w, ADD, sum, part) : sum | part;
}

static void tally_unless(ad_launch_writer *w, ad_ref skip, uint32_t fault, ad_ref condition)
{
    w->launch->may_fault = true;
    const ad_ref commits = AD_EMIT_OP(w, SELECT, skip, 0, condition);
    ad_emit(w->builder, (ad_instr){.kind = AD_TALLY, .args = {commits}, .tally = fault});
}

/* Makes a store of old + sum into a view of integers a fault where it would not be exact. */
static void check_total(ad_launch_writer *w, ad_instr *store, ad_ref old, ad_type type)
{
    const ad_ref total = store->args[AD_VALUE], skip = store->args[AD_SKIP];
    const ad_ref overflows = ad_emit_overflows(w->builder, total, type);
    tally_unless(w, skip, AD_FAULT_INTEGER, overflows);
    if (type == AD_INT64) {
        const ad_ref was_long = ad_emit_exceeds_exact_integers(w->builder, old);
        const ad_ref is_long = ad_emit_exceeds_exact_integers(w->builder, total);
        tally_unless(w, skip, AD_FAULT_ROUNDED, AD_EMIT_OP(w, OR, was_long, is_long));
    }
    store->args[AD_SKIP] = AD_EMIT_OP(w, OR, skip, overflows);
}

/* The element's value before it was rounded to a float, if nothing has written it since. Turns
 * `copy` from the element's load into that of its unrounded copy. */
static ad_ref unrounded_value(ad_launch_writer *w, ad_instr *copy, ad_ref rounded)
{
    if (w->builder->status != AD_OK)
        return 0;
    ad_planned_place place = w->launch->places.items[copy->port];
    place.unrounded = true;
    copy->port = ad_lower_port(w, place, AD_FLOAT64);
    const ad_ref kept = ad_emit(w->builder, *copy),
                 gap = AD_EMIT_OP(w, FABS, AD_EMIT_OP(w, SUB, kept, rounded));
    const ad_ref unit = ad_emit_constant(w->builder, FLT_EPSILON);
    const ad_ref agrees =
        AD_EMIT_OP(w, LT, gap, AD_EMIT_OP(w, MUL, AD_EMIT_OP(w, FABS, rounded), unit));
    return AD_EMIT_OP(w, SELECT, agrees, kept, rounded);
}

/* Turns the group's sum into the store of the element, and into `second` if there must be two. */
static void ad_lower_group_store(ad_launch_writer *w, const ad_output *leader, ad_instr *store,
                                 ad_instr *second)
{
    ad_access access = w->phase->body->accesses.items[leader->port.which];
    access.domain = leader->domain;
    const ad_ref sum = store->args[AD_VALUE];
    *store = ad_lower_element(w, &access, &(ad_instr){0}, &(ad_ref){0}, AD_NO_SHIFT, false);
    const ad_view *view = &w->phase->slots[access.slot];
    const bool adds = leader->strategy != AD_STRATEGY_GATHER_FRESH,
               has_copy = adds && view->buffer->unrounded;
    ad_ref old = adds ? ad_emit(w->builder, *store) : 0;
    ad_instr copy = *store;
    if (has_copy)
        old = unrounded_value(w, &copy, old);
    store->args[AD_VALUE] = adds ? AD_EMIT_OP(w, ADD, old, sum) : sum;
    store->kind = AD_STORE;
    /* What gains nothing keeps its bits: it may be a long integer, or a gap in a shadowed view. */
    if (adds && view->spec.type != AD_FLOAT64)
        store->args[AD_SKIP] = AD_EMIT_OP(w, OR, store->args[AD_SKIP], AD_EMIT_OP(w, NOT, sum));
    if (ad_holds_integers(view))
        check_total(w, store, old, view->spec.type);
    if (has_copy) {
        *second = *store;
        second->port = copy.port;
    }
}

/* The output's store, to be written once all loads have been. */
static ad_instr ad_lower_single_store(ad_launch_writer *w, const ad_output *output,
                                      const ad_ref *names)
{
    const ad_instr own = ad_instr_renamed(*output->store, names);
    const ad_body_port port = output->port;
    const ad_ref value = own.args[AD_VALUE];
    if (output->strategy == AD_STRATEGY_PARTIAL_SUMS)
        return partial_sum_store(w, output, value, own.args[AD_SKIP]);
    if (port.kind == AD_PORT_TERM)
        return reduction(w, (ad_planned_result){port.which, port.op}, value,
                         ad_lower_is_outside(w, &output->domain, AD_NO_SHIFT));
    if (port.kind == AD_PORT_FAULT) {
        w->launch->may_fault = true;
        return (ad_instr){
            .kind = AD_TALLY,
            .args = {AD_EMIT_OP(w, SELECT, ad_lower_is_outside(w, &output->domain, AD_NO_SHIFT), 0,
                                value)},
            .tally = port.which};
    }
    const bool atomic = output->strategy == AD_STRATEGY_ATOMIC;
    ad_instr store = ad_lower_element(w, &w->phase->body->accesses.items[port.which], output->store,
                                      names, AD_NO_SHIFT, atomic);
    if (atomic)
        store.kind = AD_SCATTER_ADD;
    else
        store.kind = store.kind == AD_GATHER ? AD_SCATTER : AD_STORE;
    store.args[AD_VALUE] = value;
    return store;
}

static ad_status write_code(ad_launch_writer *w)
{
    const ad_phase *phase = w->phase;
    const size_t length = phase->body->function.code.count;
    AD_SCOPED ad_ref *names = ad_array_new(length, sizeof *names);
    AD_SCOPED bool *needed = ad_array_new(length, sizeof *needed);
    AD_SCOPED bool *done = ad_array_new(phase->count, sizeof *done);
    AD_SCOPED ad_instr *stores = ad_array_new(2 * phase->count, sizeof *stores);
    if (!names || !needed || !done || !stores)
        return ad_fail_memory();
    for (size_t first = 0; first < phase->count; first++) {
        if (done[first] || phase->outputs[first].phase != phase->number)
            continue;
        inline_body(w, phase->outputs[first].shift, needed, names);
        for (size_t o = first; o < phase->count; o++) {
            const ad_output *output = &phase->outputs[o];
            if (!needed[output->store - phase->body->function.code.items])
                continue;
            done[o] = true;
            w->builder->derived = output->store->derived;
            if (output->strategy == AD_STRATEGY_GATHER ||
                output->strategy == AD_STRATEGY_GATHER_FRESH)
                ad_lower_group_term(w, output, names, &stores[output->leader]);
            else if (output->strategy == AD_STRATEGY_SPARSE)
                ad_lower_sparse_term(w, output, names, &stores[o], &stores[phase->count + o]);
            else
                stores[o] = ad_lower_single_store(w, output, names);
        }
    }
    for (size_t o = 0; o < phase->count; o++)
        if (done[o] && phase->outputs[o].leader == o && !ad_has_effect(&stores[o]))
            ad_lower_group_store(w, &phase->outputs[o], &stores[o], &stores[phase->count + o]);
    for (size_t o = 0; o < 2 * phase->count; o++)
        if (ad_has_effect(&stores[o]) && stores[o].args[AD_SKIP] != w->one)
            ad_emit(w->builder, stores[o]);
    return w->builder->status;
}

/* Returns the launch's rank. */
static int ad_lower_order_dimensions(ad_launch_writer *w)
{
    double weights[AD_MAX_RANK] = {0};
    const ad_body *body = w->phase->body;
    for (size_t i = 0; i < body->function.code.count; i++) {
        const ad_body_port port = ad_body_port_of(body, &body->function.code.items[i]);
        if (!ad_body_port_is_access(port) || body->accesses.items[port.which].indirect)
            continue;
        const ad_access *access = &body->accesses.items[port.which];
        const ad_affine offset = ad_access_offset(access, &w->phase->slots[access->slot]);
        for (int d = 0; d < AD_MAX_RANK; d++)
            weights[d] += log2(fmax(fabs((double)offset.coefficients[d]), 1)) *
                          (port.kind == AD_PORT_ELEMENT ? 1 : 2);
    }
    int64_t extents[AD_MAX_RANK];
    for (int d = 0; d < AD_MAX_RANK; d++) {
        extents[d] = w->box->along[d].end - w->box->along[d].begin;
        /* The CPU's tiles end with each row. */
        if (w->plan->space == AD_HOST && extents[d] < SHORT_ROW)
            weights[d] = 1e9 - (double)extents[d];
    }
    int rank = 0;
    w->launch->extents[0] = 1;
    for (int d = 0; d < AD_MAX_RANK; d++) {
        w->position[d] = extents[d] > 1 ? 0 : -1;
        for (int e = 0; extents[d] > 1 && e < AD_MAX_RANK; e++)
            w->position[d] +=
                extents[e] > 1 && (weights[e] > weights[d] || (weights[e] == weights[d] && e < d));
        if (extents[d] > 1)
            w->launch->extents[w->position[d]] = extents[d];
        rank += extents[d] > 1;
    }
    return AD_MAX(rank, 1);
}

static ad_range longest_uncut_range(const ad_launch_writer *w, int d)
{
    ad_range best = {0};
    for (int64_t begin = w->box->along[d].begin, end; begin < w->box->along[d].end; begin = end) {
        end = w->box->along[d].end;
        for (size_t b = 0; b < w->bounds.count; b++)
            if (w->bounds.items[b].dimension == d && w->bounds.items[b].value > begin)
                end = AD_MIN(end, w->bounds.items[b].value);
        if (end - begin > best.end - best.begin)
            best = (ad_range){begin, end};
    }
    return best;
}

ad_status ad_phase_lower(const ad_phase *phase, const ad_box *box, ad_launch_plan *plan,
                         ad_box *interior)
{
    if (!ad_vector_push(&plan->launches, (ad_planned_launch){0}))
        return ad_fail_memory();
    AD_SCOPED_BUILDER builder = ad_builder_new(NULL);
    ad_launch_writer w = {phase,
                          plan,
                          box,
                          &builder,
                          &plan->launches.items[plan->launches.count - 1],
                          .one = ad_emit_constant(&builder, 1)};
    builder.ir.form = AD_FORM_BOUND;
    builder.ir.rank = ad_lower_order_dimensions(&w);
    const ad_status status = write_code(&w);
    for (int d = 0; d < AD_MAX_RANK; d++)
        interior->along[d] = longest_uncut_range(&w, d);
    free(w.bounds.items);
    AD_TRY(status);
    AD_SCOPED_IR ir = {0};
    AD_TRY(ad_builder_finish(&builder, "bind_loop", &ir));
    AD_TRY(ad_ir_contract(&ir));
    ad_launch_mark_rewritten(w.launch, &ir, phase->slots, plan->partials.count);
    return ad_launch_finish(&ir, plan->space, w.launch);
}
