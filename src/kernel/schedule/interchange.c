/* Writes the two bodies of an interchange (interchange.h). The summing one has an inner loop for
 * each dimension that is no pivot. In the innermost it computes the terms of one point, by a copy
 * of the old code in which each loop around the additions has become a single turn. */
#include "kernel/schedule/interchange.h"

#include "ir/integers.h"
#include "ir/liveness.h"
#include "ir/passes/passes.h"
#include "kernel/body_copy.h"

typedef struct writer {
    const ad_body *body;
    const ad_instr *code;
    const ad_regions *regions;
    const ad_interchange
        *x; /* one for each addition; they agree but for the store and the access */
    size_t count;
    const bool *needed;
    ad_body_copy *saving, *summing;
    ad_builder *builder; /* that of `summing` */
    ad_ref point[AD_MAX_RANK];
    ad_ref *sums;
    uint32_t saved_slot, saved_count;
} writer;

static ad_ref integer(writer *w, ad_integer_op op, ad_ref a, ad_ref b)
{
    return ad_emit_integer(w->builder, op, a, b);
}

static ad_ref literal(writer *w, int64_t value)
{
    const ad_body_port port = {.kind = AD_PORT_LITERAL, .value = (double)value, .integer = true};
    return llabs(value) <= 1 ? ad_emit_integer_constant(w->builder, value)
                             : ad_body_load(w->summing->target, w->builder, port, 0, 0);
}

static ad_ref at_point(writer *w, const ad_affine *affine)
{
    ad_ref sum = literal(w, affine->constant);
    for (int d = 0; d < AD_MAX_RANK; d++)
        if (affine->coefficients[d])
            sum = integer(w, AD_INT_ADD, sum,
                          integer(w, AD_INT_MUL, w->point[d], literal(w, affine->coefficients[d])));
    return sum;
}

static ad_ref is_between(writer *w, ad_ref value, ad_ref lower, ad_ref upper)
{
    const ad_ref above = integer(w, AD_INT_LE, lower, value);
    return AD_EMIT_OP(w, AND, above, integer(w, AD_INT_LT, value, upper));
}

static ad_ref is_in_range(writer *w, int d, ad_range range)
{
    const ad_ref lower = literal(w, range.begin);
    return is_between(w, w->point[d], lower, literal(w, range.end));
}

/* Writes whether an access is skipped, as the old code says or since the old item lies outside its
 * domain. */
static ad_ref is_skipped(writer *w, const ad_instr *instr)
{
    const ad_box *domain = &ad_body_access_of(w->body, instr)->domain;
    ad_ref skip = w->summing->names[instr->args[AD_SKIP]];
    for (int d = 0; d < w->body->rank; d++)
        if (domain->along[d].begin > w->body->box.along[d].begin ||
            domain->along[d].end < w->body->box.along[d].end)
            skip = AD_EMIT_OP(w, OR, skip, AD_EMIT_OP(w, NOT, is_in_range(w, d, domain->along[d])));
    return ad_box_size(domain) ? skip : ad_emit_constant(w->builder, 1);
}

/* Writes a load at a row that the new code computes. */
static ad_ref gather(writer *w, ad_body_port port, uint32_t slot, ad_ref row, ad_ref skip)
{
    ad_body *target = w->summing->target;
    const ad_access access = {
        .slot = slot, .indirect = true, .in_region = true, .domain = target->box};
    port.which = ad_body_add_access(target, w->builder, access);
    return ad_body_load(target, w->builder, port, row, skip);
}

/* Has the saving body store a value for each old item, and returns it as the summing one loads it.
 */
static ad_ref save(writer *w, ad_ref value)
{
    const ad_box *items = &w->body->box;
    ad_access entry = {.slot = w->saved_slot, .certain = true, .domain = *items};
    ad_affine *position = &entry.index[0];
    position->constant = w->saved_count++ * ad_box_size(items);
    for (int64_t d = w->body->rank, stride = 1; d-- > 0;) {
        position->coefficients[d] = stride;
        position->constant -= stride * items->along[d].begin;
        stride *= items->along[d].end - items->along[d].begin;
    }
    ad_body_copy *saving = w->saving;
    const ad_body_port port = {.kind = AD_PORT_ASSIGN,
                               .which =
                                   ad_body_add_access(saving->target, &saving->builder, entry)};
    ad_body_store(saving->target, &saving->builder, port,
                  ad_emit_to_real(&saving->builder, saving->names[value]), 0, 0);
    const ad_ref stride =
        ad_body_load(w->summing->target, w->builder,
                     (ad_body_port){.kind = AD_PORT_STRIDE, .integer = true}, 0, 0);
    const ad_ref row = integer(w, AD_INT_MUL, at_point(w, position), stride);
    const ad_ref loaded = gather(w, (ad_body_port){.kind = AD_PORT_ELEMENT}, w->saved_slot, row, 0);
    return w->code[value].type == AD_I64 ? ad_emit_to_integer(w->builder, loaded) : loaded;
}

/* Copies an instruction whose operands have been written. */
static void copy(writer *w, ad_ref i)
{
    const ad_instr *instr = &w->code[i];
    const ad_body_port port = ad_body_port_of(w->body, instr);
    ad_ref *names = w->summing->names;
    if (port.kind == AD_PORT_INDEX)
        names[i] =
            port.integer ? w->point[port.which] : ad_emit_to_real(w->builder, w->point[port.which]);
    else if (port.kind == AD_PORT_INDEX_AT_LEAST)
        names[i] = integer(w, AD_INT_LE, literal(w, (int64_t)port.value), w->point[port.which]);
    else if (port.kind == AD_PORT_ELEMENT)
        names[i] = gather(w, port, ad_body_access_of(w->body, instr)->slot,
                          names[instr->args[AD_ROW]], is_skipped(w, instr));
    else
        ad_body_copy_value(w->summing, instr, &names[i]);
}

/* Whether a value from outside all regions is computed again rather than saved. Arithmetic on
 * integers must be, since it may hold the strides of a row. */
static bool is_recomputed(const writer *w, const ad_instr *instr)
{
    if (ad_has_port(instr))
        return ad_body_port_of(w->body, instr).kind != AD_PORT_ELEMENT;
    return ad_is_constant(instr) || instr->kind == AD_CONSTANTS ||
           ad_applies_integer(instr, AD_INT_ADD) || ad_applies_integer(instr, AD_INT_SUB) ||
           ad_applies_integer(instr, AD_INT_MUL);
}

/* Gives the summing body the values from before the outermost region that the terms use. */
static ad_status bring_in(writer *w, ad_ref outermost)
{
    AD_SCOPED bool *is_used = ad_array_new(w->body->function.code.count, sizeof *is_used);
    if (!is_used)
        return ad_fail_memory();
    for (ad_ref i = w->regions->end[outermost]; i-- > 1;) {
        const bool is_copied =
            i >= outermost ? w->needed[i] : is_used[i] && is_recomputed(w, &w->code[i]);
        for (int k = 0; is_copied && k < AD_MAX_OPERANDS; k++)
            is_used[w->code[i].args[k]] = true;
    }
    for (ad_ref i = 1; i < outermost; i++)
        if (is_used[i] && is_recomputed(w, &w->code[i]))
            copy(w, i);
        else if (is_used[i])
            w->summing->names[i] = save(w, i);
    return AD_OK;
}

static ad_ref begin_if(writer *w, ad_ref condition)
{
    return ad_begin_if(w->builder, condition, (ad_carried){.values = w->sums, .count = w->count});
}

static void end(writer *w, ad_ref opener)
{
    if (opener != AD_REF_NONE)
        ad_end_region(w->builder, opener, AD_REF_UNUSED, w->sums);
}

/* Opens a region of the old code for one point. Returns the if that it becomes, or AD_REF_NONE. */
static ad_ref enter(writer *w, ad_ref opener)
{
    ad_ref *names = w->summing->names;
    const ad_instr instr = ad_instr_renamed(w->code[opener], names);
    if (instr.kind == AD_IF)
        return begin_if(w, instr.args[AD_VALUE]);
    int d = w->body->rank;
    while (w->x->loops[d] != opener)
        d++;
    names[opener] = at_point(w, &w->x->counters[d]);
    return w->x->is_full[d] ? AD_REF_NONE
                            : begin_if(w, is_between(w, names[opener], instr.args[AD_LOWER_BOUND],
                                                     instr.args[AD_UPPER_BOUND]));
}

static void add_term(writer *w, size_t k)
{
    const ad_instr *store = &w->code[w->x[k].store];
    const ad_ref skip = is_skipped(w, store);
    w->builder->derivative_only = store->derivative_only;
    w->sums[k] =
        AD_EMIT_OP(w, ADD, w->sums[k],
                   AD_EMIT_OP(w, SELECT, skip, 0, w->summing->names[store->args[AD_VALUE]]));
}

/* Writes one turn of a region that holds the additions. */
static void write_turn(writer *w, ad_ref opener)
{
    const ad_ref opened = enter(w, opener), innermost = w->regions->owner[w->x->store];
    ad_ref *names = w->summing->names;
    for (ad_ref i = opener + 1; i < w->regions->end[opener] && w->builder->status == AD_OK; i++) {
        const ad_instr *instr = &w->code[i];
        const bool is_bracket =
            (instr->kind == AD_CARRY || instr->kind == AD_NEXT) && w->regions->owner[i] == opener;
        if (ad_instr_has(instr, AD_OPENS_REGION) && i <= innermost &&
            w->regions->end[i] > innermost) {
            write_turn(w, i);
            break;
        }
        if (is_bracket)
            names[i] = names[instr->args[AD_VALUE]];
        else if (w->needed[i] && instr->kind != AD_STORE)
            copy(w, i);
    }
    for (size_t k = 0; opener == innermost && k < w->count; k++)
        add_term(w, k);
    end(w, opened);
}

/* Writes the terms of one point, once all the new loops are open. */
static ad_status write_point(writer *w)
{
    const ad_interchange *x = w->x;
    ad_ref exists = ad_emit_constant(w->builder, 1);
    for (int d = 0; d < x->dimensions; d++) {
        if (!x->slides[d])
            continue;
        ad_affine rest = x->sliding[d];
        rest.coefficients[d] = 0;
        const ad_ref part = integer(w, AD_INT_SUB, w->point[d], at_point(w, &rest));
        w->point[d] = integer(w, AD_INT_MUL, part, literal(w, x->sliding[d].coefficients[d]));
        exists = AD_EMIT_OP(w, AND, exists, is_in_range(w, d, x->points.along[d]));
    }
    const ad_ref opened = begin_if(w, exists);
    ad_ref outermost = x->store;
    while (w->regions->owner[outermost] != AD_REF_NONE)
        outermost = w->regions->owner[outermost];
    AD_TRY(bring_in(w, outermost));
    write_turn(w, outermost);
    end(w, opened);
    return AD_OK;
}

/* Gives the point its dimensions from d on, with a loop for each that is no pivot. */
static ad_status write_loops(writer *w, int d)
{
    if (d == w->x->dimensions)
        return write_point(w);
    const ad_range range = w->x->points.along[d];
    if (w->x->is_pivot[d]) {
        const ad_body_port index = {.kind = AD_PORT_INDEX, .which = (uint32_t)d, .integer = true};
        w->point[d] = ad_body_load(w->summing->target, w->builder, index, 0, 0);
        return write_loops(w, d + 1);
    }
    const ad_ref lower = literal(w, range.begin);
    const ad_loop_bounds bounds = {
        .lower = lower, .upper = literal(w, range.end), .most_turns = INT32_MAX};
    const ad_ref loop =
        ad_begin_loop(w->builder, bounds, (ad_carried){.values = w->sums, .count = w->count});
    w->point[d] = loop;
    AD_TRY(write_loops(w, d + 1));
    end(w, loop);
    return AD_OK;
}

ad_status ad_interchange_write(const ad_body *body, const ad_regions *regions,
                               const ad_interchange *x, size_t count, uint32_t saved_slot,
                               int64_t *saved_count, ad_body *saving, ad_body *summing)
{
    const ad_ir *function = &body->function;
    AD_SCOPED_BODY_COPY first = {0}, second = {0};
    AD_TRY(ad_body_copy_begin(&first, body, function, saving));
    AD_TRY(ad_body_copy_begin(&second, body, function, summing));
    AD_SCOPED bool *needed = ad_array_new(function->code.count, sizeof *needed);
    AD_SCOPED ad_ref *sums = ad_array_new(count, sizeof *sums);
    if (!needed || !sums)
        return ad_fail_memory();
    for (size_t k = 0; k < count; k++)
        needed[x[k].store] = true;
    AD_TRY(ad_ir_mark_needed(function, needed));
    for (ad_ref i = 1; i < function->code.count; i++)
        if (needed[i])
            ad_body_copy_value(&first, &function->code.items[i], &first.names[i]);
    summing->rank = x->dimensions;
    summing->box = x->access.domain;
    writer w = {.body = body,
                .code = function->code.items,
                .regions = regions,
                .x = x,
                .count = count,
                .needed = needed,
                .saving = &first,
                .summing = &second,
                .builder = &second.builder,
                .sums = sums,
                .saved_slot = saved_slot};
    AD_TRY(write_loops(&w, 0));
    for (size_t k = 0; k < count; k++) {
        const ad_body_port port = {.kind = AD_PORT_ADD,
                                   .which = ad_body_add_access(summing, w.builder, x[k].access)};
        ad_body_store(summing, w.builder, port, sums[k], 0, 0);
    }
    *saved_count = w.saved_count * ad_box_size(&body->box);
    AD_TRY(ad_builder_finish(&first.builder, "interchange_saving", &saving->function));
    AD_TRY(ad_builder_finish(&second.builder, "interchange_summing", &summing->function));
    return ad_ir_hoist(&summing->function);
}
