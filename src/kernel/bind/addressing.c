/* Writes the bound code (bind_loop.h) for what an item reads: numbers, indices, tests of indices,
 * and the addresses of elements. An affine access becomes a port with an offset and strides, and
 * needs no code. An indirect one becomes a port with the stride 1, and code that computes the row:
 *
 *     x[i + 1][j]     =>     load, at offset s0 with strides (s0, s1)
 *     x[k][j]         =>     gather, at row k * s0 + j * s1
 *
 * The functions are described in writer.h. */
#include "kernel/bind/compile.h"
#include "kernel/bind/writer.h"

enum {
    /* Bounds the arguments of a launch. Further literals are compiled into the code. */
    MAX_NUMBERS = 2048
};

ad_ref ad_bind_number(ad_launch_writer *w, uint32_t which, double value)
{
    uint32_t k = 0;
    if (which == AD_NUMBER_LITERAL && w->launch->numbers.count >= MAX_NUMBERS)
        return ad_emit_constant(w->builder, value);
    /* Literals are not shared, or the code would depend on which of them happen to be equal. */
    while (k < w->launch->numbers.count &&
           (which == AD_NUMBER_LITERAL || w->launch->numbers.items[k].which != which))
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

ad_ref ad_bind_index(const ad_launch_writer *w, int d)
{
    return w->position[d] < 0
               ? 0
               : ad_emit(w->builder,
                         (ad_instr){.kind = AD_INDEX, .dimension = (uint32_t)w->position[d]});
}

ad_ref ad_bind_index_at_least(ad_launch_writer *w, int d, int64_t value)
{
    const ad_range range = w->box->along[d];
    if (value <= range.begin || value >= range.end)
        return value <= range.begin ? w->one : 0;
    for (size_t b = 0; b < w->bounds.count; b++)
        if (w->bounds.items[b].dimension == d && w->bounds.items[b].value == value)
            return w->bounds.items[b].holds;
    const ad_ref limit = ad_bind_literal(w, (double)(value - range.begin));
    const ad_ref holds = AD_EMIT_OP(w, LE, limit, ad_bind_index(w, d));
    AD_BIND_PUSH(w, &w->bounds, (ad_index_bound){.dimension = d, .value = value, .holds = holds});
    return holds;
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

/* Writes the row of an indirect access from the body's chain of indices and the view's strides. */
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
                : AD_EMIT_OP(w, MUL, index, ad_bind_literal(w, (double)view->spec.strides[v]));
        row = row ? AD_EMIT_OP(w, ADD, row, part) : part;
        chain = link->args[2];
    }
    return row;
}

ad_instr ad_bind_element(ad_launch_writer *w, const ad_access *access, const ad_instr *original,
                         const ad_ref *names, const int64_t *shift, bool by_row)
{
    const ad_view *view = &w->phase->slots[access->slot];
    ad_instr load = {.kind = access->indirect || by_row ? AD_GATHER : AD_LOAD};
    ad_planned_place place = {.slot = access->slot, .strides = {1}};
    if (access->indirect) {
        load.args[AD_ROW] = indirect_row(w, original->args[AD_ROW], view, names);
    } else {
        const ad_affine offset = ad_access_offset(access, view);
        const ad_planned_place affine = ad_bind_place(w, access->slot, &offset, shift);
        for (int d = 0; by_row && d < AD_MAX_RANK; d++)
            if (w->position[d] >= 0)
                load.args[AD_ROW] =
                    AD_EMIT_OP(w, ADD, load.args[AD_ROW],
                               AD_EMIT_OP(w, MUL, ad_bind_index(w, d),
                                          ad_bind_literal(w, (double)offset.coefficients[d])));
        place.offset = affine.offset;
        place = by_row ? place : affine;
    }
    load.args[AD_SKIP] = AD_EMIT_OP(w, OR, ad_bind_is_outside(w, &access->domain, shift),
                                    names[original->args[AD_SKIP]]);
    const bool raw = ad_body_port_of(w->phase->body, original).raw;
    load.port = ad_bind_port(w, place, raw ? AD_FLOAT64 : view->spec.type);
    return load;
}
