/* The adjoints of arrays. Each has an array of the same size, which starts as zeros:
 *
 *     y = get a[i]         ->    add_to a'[i], y'
 *     add_to a[i], x       ->    x' += get a'[i]
 *     set a[i], x          ->    x' += get a'[i];  set a'[i], 0
 *
 * Behind a singularity, a third array holds the influence conditions, and is treated alike. */
#include "ir/passes/adjoint/sweep.h"

/* A table is filled by sets at rising constant indices, before any other access. */
void ad_find_first_writes(ad_sweep *s)
{
    /* For each array, the least index that no access can have had so far. */
    AD_SCOPED int64_t *untouched = ad_array_new(s->function->code.count, sizeof *untouched);
    if (!untouched) {
        ad_builder_fail(s->builder, ad_fail_memory());
        return;
    }
    for (ad_ref i = 1; i < s->function->code.count; i++) {
        const ad_instr *instr = &s->code[i], *index = &s->code[instr->args[AD_THE_INDEX]];
        const ad_ref array = instr->args[AD_THE_ARRAY];
        if (ad_kinds[instr->kind].operands[AD_THE_ARRAY] != AD_OPERAND_ARRAY)
            continue;
        const bool is_first = instr->kind == AD_SET && ad_is_constant(index) &&
                              index->integer >= untouched[array] &&
                              s->regions->owner[i] == s->regions->owner[array];
        s->states[i].is_first_write = is_first;
        untouched[array] = is_first ? index->integer + 1 : INT64_MAX;
    }
}

static void declare(ad_builder *builder, ad_adjoint_array *adjoint, uint32_t size, ad_ref needed,
                    bool is_singular)
{
    if (adjoint->terms != AD_REF_NONE)
        return;
    adjoint->terms = ad_emit_array(builder, size, needed, true);
    if (is_singular)
        adjoint->influences = ad_emit_array(builder, size, needed, true);
}

ad_adjoint_array ad_adjoint_of_range(ad_sweep *s, ad_column_range *range)
{
    declare(s->builder, &range->adjoint, range->size, AD_REF_UNUSED,
            s->roles[range->port] == AD_ROLE_ACTIVE_SINGULAR);
    return range->adjoint;
}

void ad_declare_adjoint(ad_sweep *s, ad_ref array)
{
    const ad_instr *instr = &s->code[array];
    if (instr->kind == AD_COLUMNS)
        s->states[array].adjoint = ad_adjoint_of_range(s, ad_column_range_of(s, instr));
    else
        declare(s->builder, &s->states[array].adjoint, instr->size, ad_recall(s, instr->args[0]),
                s->activity->singularities[array]);
}

void ad_add_to_element(ad_sweep *s, ad_adjoint_array adjoint, ad_ref index, ad_contribution x)
{
    if (ad_term_is_zero(x.term))
        return;
    ad_emit_write(s->builder, AD_ADD_TO, adjoint.terms, index, ad_term_value(s->builder, x.term));
    if (adjoint.influences != AD_REF_NONE)
        ad_emit_write(s->builder, AD_ADD_TO, adjoint.influences, index,
                      ad_influence_value(&s->influences, x.influence));
}

static ad_contribution element_of(ad_sweep *s, ad_adjoint_array adjoint, ad_ref index)
{
    const ad_ref term = ad_emit_get(s->builder, adjoint.terms, index);
    if (adjoint.influences == AD_REF_NONE)
        return (ad_contribution){.term.ref = term};
    return ad_contribution_of(s, term, ad_emit_get(s->builder, adjoint.influences, index));
}

void ad_reverse_access(ad_sweep *s, ad_ref i)
{
    const ad_instr *instr = &s->code[i];
    const ad_ref array = instr->args[AD_THE_ARRAY];
    if (!s->activity->useful[i])
        return;
    ad_declare_adjoint(s, array);
    const ad_adjoint_array adjoint = s->states[array].adjoint;
    ad_ref index = ad_recall(s, instr->args[AD_THE_INDEX]);
    if (s->code[array].kind == AD_COLUMNS)
        index = ad_emit_with_constant(s->builder, AD_INT_ADD, index,
                                      s->code[array].column -
                                          ad_column_range_of(s, &s->code[array])->first);
    if (instr->kind == AD_GET) {
        ad_add_to_element(s, adjoint, index, s->adjoints[i]);
        return;
    }
    ad_add_adjoint(s, instr->args[AD_THE_ELEMENT], element_of(s, adjoint, index));
    if (instr->kind != AD_SET || s->states[i].is_first_write)
        return;
    ad_emit_write(s->builder, AD_SET, adjoint.terms, index, AD_REF_ZERO);
    if (adjoint.influences != AD_REF_NONE)
        ad_emit_write(s->builder, AD_SET, adjoint.influences, index, AD_REF_ZERO);
}
