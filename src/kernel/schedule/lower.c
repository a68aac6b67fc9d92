/* Writes the code of one pass over one box. The launch's dimensions are those of
 * the box that are not flat, reordered so that the last runs along memory. */
#include "ir/integers.h"
#include "ir/passes/passes.h"
#include "kernel/analyse/integers.h"
#include "kernel/schedule/phase.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    MAX_NUMBERS = 2048,
    SHORT_ROW = 16
};

typedef struct bound {
    int dimension;
    int64_t value;
    ad_ref holds;
} bound;

typedef struct writer {
    const ad_phase *pass;
    const ad_launch_plan *recipe;
    const ad_box *box;
    ad_builder *builder;
    ad_planned_launch *launch;
    int position[AD_MAX_RANK]; /* of each dimension in the launch, or -1 */
    AD_VECTOR(bound) bounds;
    ad_ref one;
} writer;

#define OP(OP, ...) OP_PADDED(OP, __VA_ARGS__, 0, 0, 0)
#define OP_PADDED(OP, x, y, z, ...) ad_emit_op(w->builder, AD_OP_##OP, x, y, z)
#define PUSH(vector, ...)                                                                          \
    ad_builder_fail(w->builder, ad_vector_push(vector, __VA_ARGS__) ? AD_OK : ad_fail_memory())

static const int64_t no_shift[AD_MAX_RANK];

static ad_ref number(writer *w, uint32_t which, double value)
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

static ad_ref fixed(writer *w, double value)
{
    return number(w, UINT32_MAX, value);
}

/* Counted from the corner of the box. */
static ad_ref own_index(const writer *w, int d)
{
    return w->position[d] < 0
               ? 0
               : ad_emit(w->builder,
                         (ad_instr){.kind = AD_INDEX, .dimension = (uint32_t)w->position[d]});
}

static ad_ref from(writer *w, int d, int64_t value)
{
    const ad_range range = w->box->along[d];
    if (value <= range.begin || value >= range.end)
        return value <= range.begin ? w->one : 0;
    for (size_t b = 0; b < w->bounds.count; b++)
        if (w->bounds.items[b].dimension == d && w->bounds.items[b].value == value)
            return w->bounds.items[b].holds;
    const ad_ref limit = fixed(w, (double)(value - range.begin)),
                 holds = OP(LE, limit, own_index(w, d));
    PUSH(&w->bounds, (bound){d, value, holds});
    return holds;
}

/* Whether the item, less the shift, is outside the domain. */
static ad_ref outside(writer *w, const ad_box *domain, const int64_t *shift)
{
    const ad_box moved = ad_box_shifted(domain, shift), common = ad_box_meet(&moved, w->box);
    ad_ref result = ad_box_size(&common) ? 0 : w->one;
    for (int d = 0; d < AD_MAX_RANK && result != w->one; d++) {
        result = OP(OR, result, OP(NOT, from(w, d, moved.along[d].begin)));
        result = OP(OR, result, from(w, d, moved.along[d].end));
    }
    return result;
}

static uint32_t port_at(writer *w, ad_planned_place place, ad_type type)
{
    return ad_launch_port(w->launch, w->builder, place, type);
}

static ad_planned_place place_of(const writer *w, uint32_t slot, const ad_affine *offset,
                                 const int64_t *shift)
{
    ad_planned_place place = {.slot = slot};
    uint64_t corner = (uint64_t)offset->constant;
    for (int d = 0; d < AD_MAX_RANK; d++) {
        corner += (uint64_t)offset->slopes[d] * (uint64_t)(w->box->along[d].begin - shift[d]);
        if (w->position[d] >= 0)
            place.strides[w->position[d]] = offset->slopes[d];
    }
    place.offset = (int64_t)corner;
    return place;
}

static ad_ref scattered_row(writer *w, ad_ref chain, const ad_view *view, const ad_ref *names)
{
    ad_ref row = 0;
    for (int v = view->spec.rank; v-- > 0;) {
        const ad_instr *link = &w->pass->body->function.code.items[chain];
        const ad_ref index = names[link->args[0]];
        const ad_ref part = view->spec.strides[v] == 1
                                ? index
                                : OP(MUL, index, fixed(w, (double)view->spec.strides[v]));
        row = row ? OP(ADD, row, part) : part;
        chain = link->args[2];
    }
    return row;
}

/* A load of the element, which the caller may turn into a store. With `by_row`, even
 * an affine element is named by a row. */
static ad_instr locate(writer *w, const ad_access *access, const ad_instr *original,
                       const ad_ref *names, const int64_t *shift, bool by_row)
{
    const ad_view *view = &w->pass->slots[access->slot];
    ad_instr load = {.kind = access->scattered || by_row ? AD_GATHER : AD_LOAD};
    ad_planned_place place = {.slot = access->slot, .strides = {1}};
    if (access->scattered) {
        load.args[AD_ROW] = scattered_row(w, original->args[AD_ROW], view, names);
    } else {
        const ad_affine offset = ad_access_offset(access, view);
        const ad_planned_place affine = place_of(w, access->slot, &offset, shift);
        for (int d = 0; by_row && d < AD_MAX_RANK; d++)
            if (w->position[d] >= 0)
                load.args[AD_ROW] =
                    OP(ADD, load.args[AD_ROW],
                       OP(MUL, own_index(w, d), fixed(w, (double)offset.slopes[d])));
        place.offset = affine.offset;
        place = by_row ? place : affine;
    }
    load.args[AD_SKIP] = OP(OR, outside(w, &access->domain, shift), names[original->args[AD_SKIP]]);
    const bool raw = ad_body_port_of(w->pass->body, original).raw;
    load.port = port_at(w, place, raw ? AD_FLOAT64 : view->spec.type);
    return load;
}

static ad_ref inline_load(writer *w, const ad_instr *instr, const ad_ref *names,
                          const int64_t *shift)
{
    const ad_body_port t = ad_body_port_of(w->pass->body, instr);
    if (t.kind == AD_PORT_INDEX)
        return OP(ADD, own_index(w, (int)t.which),
                  fixed(w, (double)(w->box->along[t.which].begin - shift[t.which])));
    if (t.kind == AD_PORT_FROM)
        return from(w, (int)t.which, (int64_t)t.value + shift[t.which]);
    if (t.kind != AD_PORT_ELEMENT)
        return number(w, t.kind == AD_PORT_NUMBER ? t.which : UINT32_MAX, t.value);
    const ad_instr load =
        locate(w, &w->pass->body->accesses.items[t.which], instr, names, shift, false);
    return load.args[AD_SKIP] == w->one ? 0 : ad_emit(w->builder, load);
}

/* Writes the body as the item less the shift, but only what the outputs with that shift need. */
static void inline_body(writer *w, const int64_t *shift, bool *needed, ad_ref *names)
{
    const ad_instr *code = w->pass->body->function.code.items;
    const size_t length = w->pass->body->function.code.count;
    memset(needed, 0, length * sizeof *needed);
    for (const ad_output *o = w->pass->outputs; o < w->pass->outputs + w->pass->count; o++)
        needed[o->store - code] =
            o->pass == w->pass->number && !memcmp(o->shift, shift, sizeof o->shift);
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

static ad_instr reduction(writer *w, ad_planned_result result, ad_ref value, ad_ref skip)
{
    PUSH(&w->launch->results, result);
    const ad_ref start = ad_emit_constant(w->builder, ad_reduction_start(result.op));
    const ad_ref term = OP(SELECT, skip, start, value);
    const uint32_t port = port_at(w, (ad_planned_place){.slot = AD_SLOT_RESULTS}, AD_FLOAT64);
    const uint32_t results = (uint32_t)w->launch->results.count;
    if (w->builder->status == AD_OK)
        w->builder->ir.ports.items[port].width = results;
    return (ad_instr){
        .kind = AD_REDUCE, .op = result.op, .args = {term}, .port = port, .column = results - 1};
}

/* The temporary is dense, and turned round wherever the access's region is. */
static ad_instr spread_store(writer *w, const ad_output *output, ad_ref value, ad_ref skip)
{
    const ad_spread *spread = &w->recipe->spreads.items[output->spread];
    const ad_ref away = outside(w, &output->reach, no_shift);
    if (spread->result != UINT32_MAX)
        return reduction(w, (ad_planned_result){spread->result, AD_OP_ADD}, value,
                         OP(OR, away, skip));
    ad_affine offset = ad_access_offset(&spread->access, &w->pass->slots[spread->access.slot]);
    offset.constant = 0;
    for (int64_t d = AD_MAX_RANK, stride = 1; d-- > 0; stride *= spread->shape.extents[d]) {
        const ad_range range = output->reach.along[d];
        offset.constant += offset.slopes[d] < 0 ? stride * (range.end - 1) : -stride * range.begin;
        offset.slopes[d] = offset.slopes[d] < 0 ? -stride : stride;
    }
    const ad_ref part = OP(SELECT, skip, 0, value);
    return (ad_instr){
        .kind = AD_STORE,
        .args = {part, 0, away},
        .port =
            port_at(w, place_of(w, AD_SLOT_SPREAD(output->spread), &offset, no_shift), AD_FLOAT64)};
}

/* Stores the item's term in a sparse shadow, where the output's items have a place each. */
static void list_term(writer *w, const ad_output *output, const ad_ref *names, ad_instr *offset,
                      ad_instr *value)
{
    const ad_access *access = &w->pass->body->accesses.items[output->terminal.which];
    const ad_instr element = locate(w, access, output->store, names, no_shift, true);
    if (w->builder->status != AD_OK)
        return;
    const ad_ref corner = fixed(w, (double)w->launch->places.items[element.port].offset);
    const ad_ref skip = element.args[AD_SKIP], row = OP(ADD, element.args[AD_ROW], corner);
    ad_affine position = {.constant = 2 * output->first_term};
    int64_t begins[AD_MAX_RANK];
    for (int64_t d = AD_MAX_RANK, stride = 2; d-- > 0;) {
        const ad_range range = output->reach.along[d];
        begins[d] = range.begin;
        position.slopes[d] = stride;
        stride *= range.end - range.begin;
    }
    ad_planned_place place = place_of(w, w->recipe->slot_count + output->shadow, &position, begins);
    *offset =
        (ad_instr){.kind = AD_STORE, .args = {row, 0, skip}, .port = port_at(w, place, AD_FLOAT64)};
    place.offset++;
    *value = (ad_instr){.kind = AD_STORE,
                        .args = {names[output->store->args[AD_VALUE]], 0, skip},
                        .port = port_at(w, place, AD_FLOAT64)};
}

static void add_to_group(writer *w, const ad_output *output, const ad_ref *names, ad_instr *store)
{
    const ad_instr own = ad_instr_renamed(*output->store, names);
    const ad_access *access = &w->pass->body->accesses.items[output->terminal.which];
    const ad_ref skip = OP(OR, outside(w, &access->domain, output->shift), own.args[AD_SKIP]);
    const ad_ref part = OP(SELECT, skip, 0, own.args[AD_VALUE]), sum = store->args[AD_VALUE];
    store->args[AD_VALUE] = sum && part ? OP(ADD, sum, part) : sum | part;
}

static void tally_unless(writer *w, ad_ref skip, uint32_t fault, ad_ref condition)
{
    w->launch->may_fault = true;
    const ad_ref commits = OP(SELECT, skip, 0, condition);
    ad_emit(w->builder, (ad_instr){.kind = AD_TALLY, .args = {commits}, .tally = fault});
}

/* Makes a store of old + sum into a view of integers a fault where it would not be exact. */
static void check_total(writer *w, ad_instr *store, ad_ref old, ad_type type)
{
    const ad_ref total = store->args[AD_VALUE], skip = store->args[AD_SKIP];
    const ad_ref overflows = ad_emit_overflows(w->builder, total, type);
    tally_unless(w, skip, AD_FAULT_INTEGER, overflows);
    if (type == AD_INT64) {
        const ad_ref was_long = ad_emit_exceeds_exact_integers(w->builder, old);
        const ad_ref is_long = ad_emit_exceeds_exact_integers(w->builder, total);
        tally_unless(w, skip, AD_FAULT_ROUNDED, OP(OR, was_long, is_long));
    }
    store->args[AD_SKIP] = OP(OR, skip, overflows);
}

/* The element's value before it was rounded to a float, if nothing has written it since. Turns
 * `copy` from the element's load into that of its unrounded copy. */
static ad_ref unrounded_value(writer *w, ad_instr *copy, ad_ref rounded)
{
    if (w->builder->status != AD_OK)
        return 0;
    ad_planned_place place = w->launch->places.items[copy->port];
    place.unrounded = true;
    copy->port = port_at(w, place, AD_FLOAT64);
    const ad_ref kept = ad_emit(w->builder, *copy), gap = OP(FABS, OP(SUB, kept, rounded));
    const ad_ref unit = ad_emit_constant(w->builder, FLT_EPSILON);
    const ad_ref agrees = OP(LT, gap, OP(MUL, OP(FABS, rounded), unit));
    return OP(SELECT, agrees, kept, rounded);
}

/* Turns the group's sum into the store of the element, and into `second` if there must be two. */
static void finish_group(writer *w, const ad_output *leader, ad_instr *store, ad_instr *second)
{
    ad_access access = w->pass->body->accesses.items[leader->terminal.which];
    access.domain = leader->reach;
    const ad_ref sum = store->args[AD_VALUE];
    *store = locate(w, &access, &(ad_instr){0}, &(ad_ref){0}, no_shift, false);
    const ad_view *view = &w->pass->slots[access.slot];
    const bool adds = leader->manner != AD_STRATEGY_FRESH,
               has_copy = adds && view->buffer->unrounded;
    ad_ref old = adds ? ad_emit(w->builder, *store) : 0;
    ad_instr copy = *store;
    if (has_copy)
        old = unrounded_value(w, &copy, old);
    store->args[AD_VALUE] = adds ? OP(ADD, old, sum) : sum;
    store->kind = AD_STORE;
    /* What gains nothing keeps its bits: it may be a long integer, or a gap in a shadowed view. */
    if (adds && view->spec.type != AD_FLOAT64)
        store->args[AD_SKIP] = OP(OR, store->args[AD_SKIP], OP(NOT, sum));
    if (ad_holds_integers(view))
        check_total(w, store, old, view->spec.type);
    if (has_copy) {
        *second = *store;
        second->port = copy.port;
    }
}

/* The output's store, to be written once all loads have been. */
static ad_instr own_store(writer *w, const ad_output *output, const ad_ref *names)
{
    const ad_instr own = ad_instr_renamed(*output->store, names);
    const ad_body_port t = output->terminal;
    const ad_ref value = own.args[AD_VALUE];
    if (output->manner == AD_STRATEGY_SPREAD)
        return spread_store(w, output, value, own.args[AD_SKIP]);
    if (t.kind == AD_PORT_TERM)
        return reduction(w, (ad_planned_result){t.which, t.op}, value,
                         outside(w, &output->reach, no_shift));
    if (t.kind == AD_PORT_FAULT) {
        w->launch->may_fault = true;
        return (ad_instr){.kind = AD_TALLY,
                          .args = {OP(SELECT, outside(w, &output->reach, no_shift), 0, value)},
                          .tally = t.which};
    }
    const bool atomic = output->manner == AD_STRATEGY_ATOMIC;
    ad_instr store =
        locate(w, &w->pass->body->accesses.items[t.which], output->store, names, no_shift, atomic);
    if (atomic)
        store.kind = AD_SCATTER_ADD;
    else
        store.kind = store.kind == AD_GATHER ? AD_SCATTER : AD_STORE;
    store.args[AD_VALUE] = value;
    return store;
}

static ad_status write_code(writer *w)
{
    const ad_phase *pass = w->pass;
    const size_t length = pass->body->function.code.count;
    AD_SCOPED ad_ref *names = ad_array_new(length, sizeof *names);
    AD_SCOPED bool *needed = ad_array_new(length, sizeof *needed);
    AD_SCOPED bool *done = ad_array_new(pass->count, sizeof *done);
    AD_SCOPED ad_instr *stores = ad_array_new(2 * pass->count, sizeof *stores);
    if (!names || !needed || !done || !stores)
        return ad_fail_memory();
    for (size_t first = 0; first < pass->count; first++) {
        if (done[first] || pass->outputs[first].pass != pass->number)
            continue;
        inline_body(w, pass->outputs[first].shift, needed, names);
        for (size_t o = first; o < pass->count; o++) {
            const ad_output *output = &pass->outputs[o];
            if (!needed[output->store - pass->body->function.code.items])
                continue;
            done[o] = true;
            w->builder->derived = output->store->derived;
            if (output->manner == AD_STRATEGY_GATHERED || output->manner == AD_STRATEGY_FRESH)
                add_to_group(w, output, names, &stores[output->leader]);
            else if (output->manner == AD_STRATEGY_SPARSE)
                list_term(w, output, names, &stores[o], &stores[pass->count + o]);
            else
                stores[o] = own_store(w, output, names);
        }
    }
    for (size_t o = 0; o < pass->count; o++)
        if (done[o] && pass->outputs[o].leader == o && !ad_has_effect(&stores[o]))
            finish_group(w, &pass->outputs[o], &stores[o], &stores[pass->count + o]);
    for (size_t o = 0; o < 2 * pass->count; o++)
        if (ad_has_effect(&stores[o]) && stores[o].args[AD_SKIP] != w->one)
            ad_emit(w->builder, stores[o]);
    return w->builder->status;
}

/* Returns the launch's rank. */
static int order_dimensions(writer *w)
{
    double weights[AD_MAX_RANK] = {0};
    const ad_body *body = w->pass->body;
    for (size_t i = 0; i < body->function.code.count; i++) {
        const ad_body_port t = ad_body_port_of(body, &body->function.code.items[i]);
        if (!ad_body_port_is_access(t) || body->accesses.items[t.which].scattered)
            continue;
        const ad_access *access = &body->accesses.items[t.which];
        const ad_affine offset = ad_access_offset(access, &w->pass->slots[access->slot]);
        for (int d = 0; d < AD_MAX_RANK; d++)
            weights[d] +=
                log2(fmax(fabs((double)offset.slopes[d]), 1)) * (t.kind == AD_PORT_ELEMENT ? 1 : 2);
    }
    int64_t extents[AD_MAX_RANK];
    for (int d = 0; d < AD_MAX_RANK; d++) {
        extents[d] = w->box->along[d].end - w->box->along[d].begin;
        /* The CPU's tiles end with each row. */
        if (w->recipe->space == AD_HOST && extents[d] < SHORT_ROW)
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

static ad_range longest_stretch(const writer *w, int d)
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

ad_status ad_phase_lower(const ad_phase *pass, const ad_box *box, ad_launch_plan *recipe,
                         ad_box *interior)
{
    if (!ad_vector_push(&recipe->launches, (ad_planned_launch){0}))
        return ad_fail_memory();
    AD_SCOPED_BUILDER builder = ad_builder_new(NULL);
    writer w = {pass,
                recipe,
                box,
                &builder,
                &recipe->launches.items[recipe->launches.count - 1],
                .one = ad_emit_constant(&builder, 1)};
    builder.ir.form = AD_FORM_BOUND;
    builder.ir.rank = order_dimensions(&w);
    const ad_status status = write_code(&w);
    for (int d = 0; d < AD_MAX_RANK; d++)
        interior->along[d] = longest_stretch(&w, d);
    free(w.bounds.items);
    AD_TRY(status);
    AD_SCOPED_IR ir = {0};
    AD_TRY(ad_builder_finish(&builder, "bind_loop", &ir));
    AD_TRY(ad_ir_contract(&ir));
    ad_launch_mark_rewritten(w.launch, &ir, pass->slots, recipe->spreads.count);
    return ad_launch_finish(&ir, recipe->space, w.launch);
}
