/* The walk over recorded nodes, and the instructions for each kind: see translate.h. */
#include "ir/from_tape/translate.h"

#include "ir/from_tape/control.h"

#include <adtape/control.h>

/* Stands in `refs` for an input or a capture that nothing has used yet. */
#define PENDING_LEAF UINT32_MAX

_Static_assert(AD_FIRST_CLIENT_CODE > UINT8_MAX, "a tape's codes are bytes");

/* An AD_CODE_TABLE node. */
typedef struct local_table {
    uint64_t node;
    ad_translated_table table;
} local_table;

/* What ad_translate keeps from node to node. */
typedef struct walk {
    AD_VECTOR(ad_ref) operands; /* those of the current node */
    AD_VECTOR(ad_ref) scratch;  /* a copy of them, for control.h to overwrite */
    /* In a parallel loop's body, ad_where_begin may put an if around each of the user's regions,
     * and around an access to a table in the innermost. */
    ad_open_region regions[2 * AD_MAX_NESTING + 1];
    size_t depth;
    AD_VECTOR(local_table) tables; /* in the order of their nodes */
} walk;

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

static bool is_live(const ad_translator *t, const ad_entry *entry, const bool *used)
{
    const int code = entry->code;
    /* The guards of a trace are on the recording that holds it too, outside all regions. */
    if (code == AD_CODE_GUARD)
        return !t->holder;
    return used[entry->node] || code >= AD_FIRST_CLIENT_CODE || ad_code_opens_region(code) ||
           code == AD_CODE_END || ad_code_writes_table(code);
}

void ad_translator_find_used(const ad_translator *t, bool *used)
{
    for (uint64_t node = t->length; node-- > t->begin;) {
        const ad_entry entry = read_entry(t, node);
        if (!is_live(t, &entry, used))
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
    if (!operand.active && user && ad_is_structural_operand(user->code, k))
        return ad_emit_constant(t->builder, operand.constant);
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
    if (ad_code_is_draw(entry->code))
        return ad_translate_draw(builder, entry->code == AD_CODE_FUSED + AD_FUSED_NORMAL,
                                 operands[0]);
    return ad_emit_fused(builder, (ad_fused)(entry->code - AD_CODE_FUSED), operands, entry->count);
}

static ad_translated_table *table_at(const walk *w, uint64_t node)
{
    local_table *tables = w->tables.items;
    return &tables[ad_count_up_to(tables, w->tables.count, sizeof *tables, node) - 1].table;
}

/* Lists the tables from this node on, and finds how each is used. */
static ad_status find_tables(const ad_translator *t, walk *w, uint64_t first)
{
    for (uint64_t node = first; node < t->length; node++) {
        const ad_entry entry = read_entry(t, node);
        if (entry.code != AD_CODE_TABLE && !ad_code_accesses_table(entry.code))
            continue;
        const ad_operand operand = read_operand(t, &entry, 0);
        if (entry.code == AD_CODE_TABLE) {
            const local_table found = {.node = node, .table.size = (uint32_t)operand.constant};
            if (!ad_vector_push(&w->tables, found))
                return ad_fail_memory();
        } else if (operand.active && operand.node >= first) {
            table_at(w, operand.node)->is_written |= ad_code_writes_table(entry.code);
            table_at(w, operand.node)->is_searched |= entry.code == AD_CODE_SEARCH;
        }
    }
    return AD_OK;
}

/* Carries and results follow their bracket, so this gives them their values too. */
static ad_status translate_bracket(const ad_translator *t, walk *w, const ad_entry *entry)
{
    if (!ad_vector_reserve(&w->scratch, entry->count + 1))
        return ad_fail_memory();
    ad_ref *operands = memcpy(w->scratch.items, w->operands.items, entry->count * sizeof *operands);
    ad_ref *values = t->refs + entry->node;
    if (entry->code == AD_CODE_END)
        ad_translate_end(t->builder, w->regions[--w->depth], entry, operands, values + 1);
    else
        w->regions[w->depth++] = ad_translate_opener(t->builder, entry, operands, values);
    return t->builder->status;
}

static ad_status translate_control(const ad_translator *t, walk *w, const ad_entry *entry)
{
    AD_TRY(t->builder->status);
    const ad_ref *operands = w->operands.items;
    if (ad_code_opens_region(entry->code) || entry->code == AD_CODE_END) {
        AD_TRY(translate_bracket(t, w, entry));
    } else if (entry->code == AD_CODE_TABLE) {
        AD_TRY(w->tables.count ? AD_OK : find_tables(t, w, entry->node));
        ad_translated_table *table = table_at(w, entry->node);
        ad_translate_table(t->builder, table, entry->count > 1 ? operands + 1 : NULL);
        t->refs[entry->node] = table->array;
    } else if (ad_code_accesses_table(entry->code)) {
        const ad_operand named = read_operand(t, entry, 0);
        const ad_translated_table *table =
            named.active ? table_at(w, named.node) : &t->bound_tables[(size_t)named.constant];
        t->refs[entry->node] = ad_translate_access(t->builder, entry->code, table, operands + 1);
    }
    if (t->control && t->builder->status == AD_OK)
        t->control(t, entry, operands);
    return AD_OK;
}

/* w->operands has room for the entry's operands, and for at least three. */
static void translate_entry(const ad_translator *t, walk *w, const ad_entry *entry)
{
    ad_ref *operands = w->operands.items;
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
    else if (ad_code_is_control(entry->code))
        ad_builder_fail(t->builder, translate_control(t, w, entry));
    else
        t->refs[entry->node] = t->node(t, entry, operands);
}

ad_status ad_translate(const ad_translator *t, const bool *used)
{
    walk w = {0};
    for (uint64_t node = t->begin; node < t->length && t->builder->status == AD_OK; node++) {
        const ad_entry entry = read_entry(t, node);
        if (used && !is_live(t, &entry, used))
            continue;
        if (ad_vector_reserve(&w.operands, AD_MAX(entry.count, 3)))
            translate_entry(t, &w, &entry);
        else
            ad_builder_fail(t->builder, ad_fail_memory());
    }
    free(w.operands.items);
    free(w.scratch.items);
    free(w.tables.items);
    return t->builder->status;
}
