/* Writes the bound code (bind_loop.h) for what an item reads: numbers, indices, tests of indices,
 * and the addresses of elements. An affine access becomes a port with an offset and strides, and
 * needs no code. An indirect one becomes a port with the stride 1, and code that computes the row:
 *
 *     x[i + 1][j]     =>     load, at offset s0 with strides (s0, s1)
 *     x[k][j]         =>     gather, at row k * s0 + j * s1
 *
 * Each port is an argument of the launch. Once there are many, as in a long C loop that stays
 * unrolled, further affine accesses compute their rows too, and share one port for each view.
 *
 * The functions are described in writer.h. */
#include "ir/integers.h"
#include "kernel/bind/compile.h"
#include "kernel/bind/writer.h"

enum {
    /* These bound the arguments of a launch. The body's further numbers are loaded from memory, and
     * further literals are compiled into the code. */
    MAX_BODY_NUMBERS = 1024,
    MAX_NUMBERS = 2048,
    /* A GPU's kernel takes about 4,000 words of arguments, and a port needs its rank plus 2. This
     * many words leave room for the numbers, and for the ports that are shared. */
    MANY_PORT_WORDS_ON_GPU = 1600,
    /* The host has no such limit, but each new port is compared with all the others. */
    MANY_PORTS_ON_HOST = 4096
};

/* Returns the port of the body's numbers in memory, which must hold at least `count`. */
static uint32_t numbers_port(ad_launch_writer *w, uint32_t count)
{
    const uint32_t port = ad_bind_port(w, (ad_planned_place){.slot = AD_SLOT_NUMBERS}, AD_FLOAT64);
    w->plan->numbers_in_memory = AD_MAX(w->plan->numbers_in_memory, count);
    if (w->builder->status == AD_OK)
        w->builder->ir.ports.items[port].width = w->plan->numbers_in_memory;
    return port;
}

ad_ref ad_bind_numbers(ad_launch_writer *w, uint32_t first, uint32_t size)
{
    const uint32_t port = numbers_port(w, first + size);
    return ad_emit(
        w->builder,
        (ad_instr){.kind = AD_SHARED_COLUMNS, .size = size, .port = port, .column = first});
}

ad_ref ad_bind_number(ad_launch_writer *w, uint32_t which, double value)
{
    /* Literals are not shared, or the code would depend on which of them happen to be equal. */
    const bool is_literal = which == AD_NUMBER_LITERAL;
    uint32_t k = is_literal ? (uint32_t)w->launch->numbers.count : 0;
    if (is_literal && k >= MAX_NUMBERS)
        return ad_emit_constant(w->builder, value);
    if (!is_literal && w->launch->numbers.count >= MAX_BODY_NUMBERS) {
        const uint32_t port = numbers_port(w, which + 1);
        return ad_emit(w->builder, (ad_instr){.kind = AD_UNIFORM, .port = port, .column = which});
    }
    while (k < w->launch->numbers.count && w->launch->numbers.items[k].which != which)
        k++;
    if (k == w->launch->numbers.count)
        AD_BIND_PUSH(w, &w->launch->numbers, (ad_planned_number){.which = which, .value = value});
    w->builder->ir.numbers = (uint32_t)w->launch->numbers.count;
    return ad_emit(w->builder, (ad_instr){.kind = AD_NUMBER, .number = k});
}

ad_ref ad_bind_literal(ad_launch_writer *w, double value)
{
    return ad_bind_number(w, AD_NUMBER_LITERAL, value);
}

ad_ref ad_bind_integer_literal(ad_launch_writer *w, int64_t value)
{
    return ad_emit_to_integer(w->builder, ad_bind_literal(w, (double)value));
}

ad_ref ad_bind_index(const ad_launch_writer *w, int d)
{
    const ad_instr index = {.kind = AD_INDEX, .dimension = (uint32_t)w->position[d]};
    return w->position[d] < 0 ? AD_REF_ZERO : ad_emit(w->builder, index);
}

ad_ref ad_bind_index_at_least(ad_launch_writer *w, int d, int64_t value)
{
    const ad_range range = w->box->along[d];
    if (value <= range.begin || value >= range.end)
        return value <= range.begin ? w->one : 0;
    size_t b = 0;
    while (b < w->bounds.count &&
           (w->bounds.items[b].dimension != d || w->bounds.items[b].value != value))
        b++;
    if (b == w->bounds.count) {
        const ad_ref limit = ad_bind_literal(w, (double)(value - range.begin));
        AD_BIND_PUSH(w, &w->bounds,
                     (ad_index_bound){.dimension = d,
                                      .value = value,
                                      .limit = *ad_builder_at(w->builder, limit)});
    }
    if (w->builder->status != AD_OK)
        return AD_REF_FAILED;
    /* The test is written again, since an earlier one may lie in a region that has ended. */
    const ad_ref limit =
        ad_emit_to_integer(w->builder, ad_emit(w->builder, w->bounds.items[b].limit));
    return ad_emit_integer(w->builder, AD_INT_LE, limit, ad_bind_index(w, d));
}

ad_ref ad_bind_is_outside(ad_launch_writer *w, const ad_box *domain, const int64_t *shift)
{
    const ad_box moved = ad_box_shifted(domain, shift),
                 common = ad_box_intersection(&moved, w->box);
    ad_ref result = ad_box_size(&common) ? 0 : w->one;
    for (int d = 0; d < AD_MAX_RANK && result != w->one; d++) {
        result = AD_EMIT_OP(w, OR, result,
                            AD_EMIT_OP(w, NOT, ad_bind_index_at_least(w, d, moved.along[d].begin)));
        result = AD_EMIT_OP(w, OR, result, ad_bind_index_at_least(w, d, moved.along[d].end));
    }
    return result;
}

uint32_t ad_bind_port(ad_launch_writer *w, ad_planned_place place, ad_type type)
{
    return ad_launch_port(w->launch, w->builder, place, type);
}

ad_planned_place ad_bind_place(const ad_launch_writer *w, uint32_t slot, const ad_affine *offset,
                               const int64_t *shift)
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

/* A stride of 1 is common to many sizes, and saves a product. */
static ad_ref stride(ad_launch_writer *w, int64_t value)
{
    return value == 1 ? ad_emit_integer_constant(w->builder, 1) : ad_bind_integer_literal(w, value);
}

ad_ref ad_bind_row(ad_launch_writer *w, const ad_instr *original, const ad_view_spec *spec,
                   const ad_ref *names)
{
    ad_ref strides[AD_MAX_RANK];
    for (int v = 0; v < spec->rank; v++)
        strides[v] = stride(w, spec->strides[v]);
    return ad_body_emit_row(w->phase->body, original->args[AD_ROW], names, strides, w->builder);
}

ad_ref ad_bind_skip(ad_launch_writer *w, const ad_access *access, const ad_instr *original,
                    const ad_ref *names, const int64_t *shift)
{
    const ad_box items = ad_access_items(access, w->phase->body->rank);
    return AD_EMIT_OP(w, OR, ad_bind_is_outside(w, &items, shift), names[original->args[AD_SKIP]]);
}

/* Whether the launch stores to the slot's buffer from inside a region. */
static bool is_stored_in_region(const ad_phase *phase, uint32_t slot)
{
    for (const ad_output *o = phase->outputs; o < phase->outputs + phase->count; o++)
        if (o->in_region && o->phase == phase->number &&
            phase->slots[phase->body->accesses.items[o->port.which].slot].buffer ==
                phase->slots[slot].buffer)
            return true;
    return false;
}

static bool has_many_ports(const ad_launch_writer *w)
{
    const size_t ports = w->launch->places.count;
    return w->plan->space == AD_HOST
               ? ports >= MANY_PORTS_ON_HOST
               : ports * (size_t)(w->builder->ir.rank + 2) >= MANY_PORT_WORDS_ON_GPU;
}

/* Writes how far the item's element lies from that of the launch's first item. The steps are
 * numbers of the launch, or else constants, so that all accesses with those steps share the code.
 */
static ad_ref affine_row(ad_launch_writer *w, const ad_affine *offset, bool has_constant_steps)
{
    ad_ref row = AD_REF_ZERO;
    for (int d = 0; d < AD_MAX_RANK; d++) {
        if (w->position[d] < 0)
            continue;
        const ad_ref step = has_constant_steps
                                ? ad_emit_integer_constant(w->builder, offset->coefficients[d])
                                : ad_bind_integer_literal(w, offset->coefficients[d]);
        const ad_ref part = ad_emit_integer(w->builder, AD_INT_MUL, ad_bind_index(w, d), step);
        row = ad_emit_integer(w->builder, AD_INT_ADD, row, part);
    }
    return row;
}

ad_instr ad_bind_element(ad_launch_writer *w, const ad_access *access, const ad_instr *original,
                         const ad_ref *names, const int64_t *shift, bool by_row)
{
    const ad_view *view = &w->phase->slots[access->slot];
    const bool shares_port = has_many_ports(w);
    ad_instr load = {.kind =
                         ad_access_has_row(access) || by_row || shares_port ? AD_GATHER : AD_LOAD,
                     .type = ad_body_port_of(w->phase->body, original).integer ? AD_I64 : AD_F64};
    ad_planned_place place = {.slot = access->slot, .strides = {1}};
    if (ad_access_has_row(access)) {
        load.args[AD_ROW] = ad_bind_row(w, original, &view->spec, names);
    } else {
        const ad_affine offset = ad_access_offset(access, view);
        const ad_planned_place affine = ad_bind_place(w, access->slot, &offset, shift);
        if (by_row || shares_port)
            load.args[AD_ROW] = affine_row(w, &offset, shares_port);
        if (shares_port)
            load.args[AD_ROW] =
                ad_emit_integer(w->builder, AD_INT_ADD, load.args[AD_ROW],
                                ad_emit_integer_constant(w->builder, affine.offset));
        else if (by_row)
            place.offset = affine.offset;
        else
            place = affine;
    }
    load.args[AD_SKIP] = ad_bind_skip(w, access, original, names, shift);
    load.port = ad_bind_port(w, place, view->spec.type);
    /* The builder must know this already, or it would merge loads from either side of a store. */
    if (access->in_region && w->builder->status == AD_OK &&
        is_stored_in_region(w->phase, access->slot))
        w->builder->ir.ports.items[load.port].rewritten = true;
    return load;
}
