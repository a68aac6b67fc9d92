/* Copies the code around the loops: see write.h.
 *
 * A value that a loop leaves in an array is fetched at its first use, so that the fetches fall into
 * the turns of whatever repeats next, and a later round can roll those too. */
#include "ir/reroll/writer.h"

#include "ir/integers.h"

ad_ref ad_note_added(ad_roll_writer *w, ad_ref ref)
{
    if (!ad_vector_push(&w->rolled->added, ref))
        ad_builder_fail(w->builder, ad_fail_memory());
    return ref;
}

/* An index must be in range even where it means nothing. In the old code it was, but it may now
 * depend on a turn's unused work, or on a loop that an item has left out because it failed a check.
 * The builder drops a bound that ranges.h can prove. */
ad_ref ad_write_instr(ad_roll_writer *w, ad_instr instr, bool is_speculative)
{
    ad_builder *builder = w->builder;
    const bool is_access = instr.kind == AD_GET || ad_instr_has(&instr, AD_WRITES_ARRAY);
    const ad_ref index = instr.args[AD_THE_INDEX];
    if (is_access && (is_speculative || w->outline->has_checks)) {
        const int64_t last = (int64_t)ad_builder_at(builder, instr.args[AD_THE_ARRAY])->size - 1;
        const ad_ref raised = ad_emit_integer(builder, AD_INT_MAX, index, AD_REF_ZERO);
        instr.args[AD_THE_INDEX] =
            ad_emit_integer(builder, AD_INT_MIN, raised, ad_emit_integer_constant(builder, last));
    }
    const ad_ref ref = ad_emit(builder, instr);
    if (instr.args[AD_THE_INDEX] != index &&
        !ad_vector_push(&w->rolled->clamped, (ad_clamped_access){.access = ref, .index = index}))
        ad_builder_fail(builder, ad_fail_memory());
    return ref;
}

void ad_write_store_array(ad_roll_writer *w, ad_ref array, uint32_t port, uint32_t column)
{
    const ad_instr store = {.kind = AD_STORE_ARRAY,
                            .args = {array},
                            .size = ad_builder_at(w->builder, array)->size,
                            .port = port,
                            .column = column};
    ad_note_added(w, ad_emit(w->builder, store));
}

static ad_ref copy(ad_roll_writer *w, ad_ref old)
{
    ad_instr instr = w->code[old];
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        instr.args[k] = ad_new_name(w, instr.args[k]);
    w->builder->label = instr.label;
    return ad_write_instr(w, instr, false);
}

ad_ref ad_new_name(ad_roll_writer *w, ad_ref old)
{
    if (old == AD_REF_ZERO || w->names[old] != AD_REF_NONE || w->builder->status != AD_OK)
        return w->names[old];
    if (w->arrays[old] != AD_REF_NONE)
        w->names[old] = ad_emit_get(w->builder, w->arrays[old],
                                    ad_emit_integer_constant(w->builder, w->elements[old]));
    else
        w->names[old] = copy(w, old);
    return w->names[old];
}

ad_ref ad_name_single_value(ad_roll_writer *w, ad_ref old)
{
    if (w->names[old] != AD_REF_NONE || w->arrays[old] == AD_REF_NONE ||
        !ad_is_cheap(w->outline, old))
        return ad_new_name(w, old);
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        ad_name_single_value(w, w->code[old].args[k]);
    return w->names[old] = copy(w, old);
}

/* What a region takes from outside is named before it, so that it stays in scope afterwards. */
static void name_operands_of_region(ad_roll_writer *w, ad_ref opener)
{
    for (ad_ref i = opener; i <= w->outline->regions.end[opener]; i++)
        for (int k = 0; k < AD_MAX_OPERANDS; k++)
            if (w->code[i].args[k] < opener)
                ad_new_name(w, w->code[i].args[k]);
}

/* Nothing may be written between joined instructions, so their operands are named first. */
static void name_operands_of_run(ad_roll_writer *w, ad_ref first)
{
    const size_t length = w->outline->ir->code.count;
    for (ad_ref i = first + 1; i < length && ad_are_joined(&w->code[i - 1], &w->code[i]); i++)
        if (w->code[i].args[AD_VALUE] < first)
            ad_new_name(w, w->code[i].args[AD_VALUE]);
}

/* If the stores from position i on put all of an array into consecutive columns, this stores the
 * array instead. Returns how many stores that replaces. */
static uint32_t store_whole_array(ad_roll_writer *w, ad_ref i, ad_ref end)
{
    const ad_instr *stores = &w->code[i];
    const ad_ref array = stores->kind == AD_STORE ? w->arrays[stores->args[AD_VALUE]] : AD_REF_NONE;
    const uint32_t size = ad_builder_at(w->builder, array)->size;
    if (!size || size > end - i || !w->outline->has_plain_stores)
        return 0;
    for (uint32_t k = 0; k < size; k++) {
        const ad_ref value = stores[k].args[AD_VALUE];
        if (stores[k].kind != AD_STORE || stores[k].port != stores->port ||
            stores[k].column != stores->column + k || w->arrays[value] != array ||
            w->elements[value] != k)
            return 0;
    }
    ad_write_store_array(w, array, stores->port, stores->column);
    return size;
}

static void copy_range(ad_roll_writer *w, ad_ref begin, ad_ref end)
{
    for (ad_ref i = begin; i < end && w->builder->status == AD_OK; i++) {
        const ad_instr *instr = &w->code[i];
        const uint32_t stored = store_whole_array(w, i, end);
        if (stored) {
            i += stored - 1;
            continue;
        }
        if (ad_instr_has(instr, AD_OPENS_REGION))
            name_operands_of_region(w, i);
        else if (!ad_are_joined(instr - 1, instr))
            name_operands_of_run(w, i);
        /* Leaves that have no operands wait for a use, which may never come. */
        const bool has_operands = instr->args[0] || instr->args[1];
        if (!w->outline->is_leaf[i] || has_operands)
            w->names[i] = copy(w, i);
    }
}

ad_status ad_write_loops(const ad_outline *outline, const ad_loop_plan *plans, size_t count,
                         ad_rolled *rolled)
{
    const ad_ir *ir = outline->ir;
    *rolled = (ad_rolled){.builder = ad_builder_new(ir)};
    AD_SCOPED ad_ref *names = ad_array_new(ir->code.count, sizeof *names);
    AD_SCOPED ad_ref *arrays = ad_array_new(ir->code.count, sizeof *arrays);
    AD_SCOPED uint32_t *elements = ad_array_new(ir->code.count, sizeof *elements);
    if (!names || !arrays || !elements)
        return ad_fail_memory();
    ad_roll_writer w = {.outline = outline,
                        .code = ir->code.items,
                        .rolled = rolled,
                        .builder = &rolled->builder,
                        .names = names,
                        .arrays = arrays,
                        .elements = elements};
    ad_ref copied = 1;
    for (size_t k = 0; k < count; k++) {
        copy_range(&w, copied, plans[k].alignment.begin);
        ad_write_loop(&w, &plans[k]);
        copied = plans[k].alignment.end;
    }
    copy_range(&w, copied, (ad_ref)ir->code.count);
    return rolled->builder.status;
}

void ad_rolled_free(ad_rolled *rolled)
{
    ad_builder_free(&rolled->builder);
    free(rolled->added.items);
    free(rolled->clamped.items);
}
