/* The walk over recorded nodes, and the instructions for each kind: see translate.h. */
#include "ir/from_tape/translate.h"

/* Stands in `refs` for an input or a capture that nothing has used yet. */
#define PENDING_LEAF UINT32_MAX

_Static_assert(AD_FIRST_CLIENT_CODE > UINT8_MAX, "a tape's codes are bytes");

static ad_entry read_entry(const ad_translator *t, uint64_t node)
{
    return t->tape ? ad_tape_entry(t->tape, node) : t->reader->entry(t, node);
}

static ad_operand read_operand(const ad_translator *t, const ad_entry *entry, size_t k)
{
    return t->tape ? ad_entry_operand(t->tape, entry, k) : t->reader->operand(t, entry, k);
}

/* Gives the instructions that follow the label of the node's region. */
static void use_label_of(const ad_translator *t, uint64_t node)
{
    if (t->tape)
        t->builder->label = ad_tape_label_at(t->tape, node);
}

static bool is_live(const ad_entry *entry, const bool *used)
{
    return used[entry->node] || entry->code == AD_CODE_GUARD || entry->code >= AD_FIRST_CLIENT_CODE;
}

void ad_translator_find_used(const ad_translator *t, bool *used)
{
    for (uint64_t node = t->length; node-- > 0;) {
        const ad_entry entry = read_entry(t, node);
        if (!is_live(&entry, used))
            continue;
        if (entry.code == AD_CODE_OUTPUT)
            used[ad_tape_call_at(t->tape, node)->node] = true;
        for (size_t k = 0; k < entry.count; k++) {
            const ad_operand operand = read_operand(t, &entry, k);
            if (operand.active)
                used[operand.node] = true;
        }
    }
}

static ad_ref translate_operand(const ad_translator *t, const ad_entry *user, size_t k,
                                ad_operand operand)
{
    if (!operand.active)
        return t->leaf(t, user, k, operand);
    ad_ref *ref = &t->refs[operand.node];
    if (*ref == PENDING_LEAF) {
        const uint32_t users_label = t->builder->label;
        use_label_of(t, operand.node);
        *ref = t->leaf(t, user, k, operand);
        t->builder->label = users_label;
    }
    return *ref;
}

ad_ref ad_translate_result(const ad_translator *t, ad_operand result)
{
    return translate_operand(t, NULL, 0, result);
}

/* A call's outputs are the nodes that follow it, so this gives them their values too. */
static void translate_call(const ad_translator *t, uint64_t node, const ad_ref *operands)
{
    ad_function *function = ad_tape_call_at(t->tape, node)->function;
    ad_ir *ir = &t->builder->ir;
    if (!ad_vector_push(&ir->functions, ad_function_retain(function))) {
        ad_builder_fail(t->builder, ad_fail_memory());
        return;
    }
    ad_emit_call(t->builder, AD_CALL, (uint32_t)ir->functions.count - 1, operands, function->inputs,
                 &t->refs[node + 1], function->outputs);
}

static void translate_guard(ad_builder *builder, ad_ref value, ad_ref recorded)
{
    const ad_ref holds = ad_emit_op(builder, AD_OP_SAME, value, recorded, 0);
    ad_emit(builder, (ad_instr){.kind = AD_GUARD, .args = {holds}});
}

ad_ref ad_translate_operation(ad_builder *builder, const ad_entry *entry, const ad_ref *operands)
{
    if (entry->code < AD_OP_COUNT)
        return ad_emit_op(builder, (ad_op)entry->code, operands[0], operands[1], operands[2]);
    return ad_emit_fused(builder, (ad_fused)(entry->code - AD_CODE_FUSED), operands, entry->count);
}

/* `operands` is scratch with room for the entry's operands, and for at least three. */
static void translate_entry(const ad_translator *t, const ad_entry *entry, ad_ref *operands)
{
    if (entry->code == AD_CODE_INPUT || entry->code == AD_CODE_CAPTURE) {
        t->refs[entry->node] = PENDING_LEAF;
        return;
    }
    /* An output is translated with its call, and extra operands with their node. */
    if (entry->code == AD_CODE_OUTPUT || entry->code == AD_CODE_EXTRA_OPERANDS)
        return;
    use_label_of(t, entry->node);
    memset(operands, 0, 3 * sizeof *operands);
    for (size_t k = 0; k < entry->count; k++)
        operands[k] = translate_operand(t, entry, k, read_operand(t, entry, k));
    if (entry->code == AD_CODE_CALL)
        translate_call(t, entry->node, operands);
    else if (entry->code == AD_CODE_GUARD)
        translate_guard(t->builder, operands[0], operands[1]);
    else
        t->refs[entry->node] = t->node(t, entry, operands);
}

ad_status ad_translate(const ad_translator *t, const bool *used)
{
    AD_VECTOR(ad_ref) operands = {0};
    for (uint64_t node = 0; node < t->length && t->builder->status == AD_OK; node++) {
        const ad_entry entry = read_entry(t, node);
        if (used && !is_live(&entry, used))
            continue;
        if (ad_vector_reserve(&operands, AD_MAX(entry.count, 3)))
            translate_entry(t, &entry, operands.items);
        else
            ad_builder_fail(t->builder, ad_fail_memory());
    }
    free(operands.items);
    return t->builder->status;
}
