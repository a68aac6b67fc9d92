#include "ir/from_tape/freeze.h"

#include "ir/from_tape/overrides.h"

#include <inttypes.h>
#include <string.h>

#define UNNAMED UINT32_MAX

typedef struct freezer {
    const ad_tape *tape;
    const ad_leaves *leaves;
    ad_builder *builder;
    const ad_overrides *pins;
    ad_ref *names; /* by node */
    AD_VECTOR(ad_ref) operands;
    bool has_drawn;
    ad_ref key[AD_DRAW_OPERANDS - 1]; /* if so, the constants of that item and seed */
} freezer;

static ad_status check_replayable(const ad_tape *tape, bool lasting)
{
    /* Passes make code several times as long. */
    if (ad_tape_length(tape) > AD_MAX_INSTRUCTIONS / 8)
        return ad_fail(AD_ERROR_LIMIT,
                       "a program holds at most %u nodes, and the recording has %" PRIu64
                       "; compile one step of the computation, and replay it for each",
                       AD_MAX_INSTRUCTIONS / 8, ad_tape_length(tape));
    if (tape->swept_while_open)
        return ad_fail(AD_ERROR_UNSUPPORTED,
                       "the tape was swept while it was recording, so derivatives may have been "
                       "frozen into it as constants; sweep after ad_tape_end");
    for (size_t c = 0; c < tape->calls.count; c++)
        if (!tape->calls.items[c].function)
            return ad_fail(
                AD_ERROR_UNSUPPORTED,
                "\"%.100s\" holds only at the recorded point, and cannot be replayed; %s",
                tape->calls.items[c].name,
                tape->calls.items[c].scalar_only
                    ? "set `replayable` in its spec, or write it with ad_rule"
                    : "a program holds no operation on views and no preaccumulation, so "
                      "compile scalar work alone, or record again for each point");
    if (lasting && tape->holds_view_values)
        return ad_fail(AD_ERROR_UNSUPPORTED,
                       "the recording took numbers from a view, as by ad_load, and a program would "
                       "keep them though the view changes; make them arguments, or copy them with "
                       "ad_view_read if they are constants");
    return AD_OK;
}

static void mark_live(const ad_tape *tape, bool *live)
{
    for (uint64_t node = ad_tape_length(tape); node-- > 0;) {
        const ad_entry entry = ad_tape_entry(tape, node);
        live[node] |= entry.code == AD_CODE_GUARD;
        if (live[node] && entry.code == AD_CODE_OUTPUT)
            live[ad_tape_call_at(tape, node)->node] = true;
        for (size_t k = 0; live[node] && k < entry.count; k++) {
            const ad_operand operand = ad_entry_operand(tape, &entry, k);
            if (operand.active)
                live[operand.node] = true;
        }
    }
}

static ad_ref name_of(const freezer *f, ad_operand operand)
{
    if (!operand.active)
        return ad_emit_constant(f->builder, operand.constant);
    if (f->names[operand.node] == UNNAMED) {
        const ad_entry entry = ad_tape_entry(f->tape, operand.node);
        const uint32_t label = f->builder->label;
        f->builder->label = ad_tape_label_at(f->tape, operand.node);
        f->names[operand.node] = f->leaves->variable(f->builder, &entry, f->leaves->context);
        f->builder->label = label;
    }
    return f->names[operand.node];
}

static ad_status freeze_call(const freezer *f, uint64_t node)
{
    ad_function *function = ad_tape_call_at(f->tape, node)->function;
    ad_ir *ir = &f->builder->ir;
    if (!ad_vector_push(&ir->functions, ad_function_retain(function)))
        return ad_fail_memory();
    ad_emit_call(f->builder, (uint32_t)ir->functions.count - 1, false, f->operands.items,
                 function->inputs, &f->names[node + 1], function->outputs);
    return AD_OK;
}

static void freeze_guard(ad_builder *builder, ad_ref value, ad_ref recorded)
{
    const ad_ref holds = ad_emit_op(builder, AD_OP_SAME, value, recorded, 0);
    ad_emit(builder, (ad_instr){.kind = AD_GUARD, .args = {holds}});
}

/* The node's value, but the recorded one if its operands x are as recorded. The slopes stay. */
static ad_ref pin(const freezer *f, const ad_entry *entry, const ad_ref *x)
{
    ad_builder *builder = f->builder;
    const ad_ref one = ad_emit_constant(builder, 1), computed = f->names[entry->node];
    ad_ref as_recorded = one;
    for (size_t k = 0; k < entry->count; k++) {
        const ad_operand operand = ad_entry_operand(f->tape, entry, k);
        if (!operand.active)
            continue;
        const ad_ref recorded = ad_emit_constant(builder, f->pins->values[operand.node]);
        const ad_ref same = ad_emit_op(builder, AD_OP_SAME, x[k], recorded, 0);
        as_recorded = ad_emit_op(builder, AD_OP_AND, as_recorded, same, 0);
    }
    const ad_ref recorded = ad_emit_constant(builder, f->pins->values[entry->node]);
    const ad_ref value = ad_emit_op(builder, AD_OP_SELECT, as_recorded, recorded, computed);
    return ad_emit_op(builder, AD_OP_ATTACH, ad_emit_op(builder, AD_OP_STOP_GRADIENT, value, 0, 0),
                      computed, one);
}

/* Draws of one number would otherwise become one. */
static ad_status check_key(freezer *f, const ad_ref *key)
{
    if (f->has_drawn && memcmp(f->key, key, sizeof f->key) != 0)
        return ad_fail(AD_ERROR_UNSUPPORTED,
                       "ad_random_set was called between two draws, but a program has one seed and "
                       "one item; give the draws different numbers instead");
    f->has_drawn = true;
    memcpy(f->key, key, sizeof f->key);
    return AD_OK;
}

static ad_status freeze_node(freezer *f, uint64_t node)
{
    const ad_entry entry = ad_tape_entry(f->tape, node);
    if (entry.code == AD_CODE_INPUT || entry.code == AD_CODE_CAPTURE)
        f->names[node] = UNNAMED;
    if (entry.code >= AD_CODE_INPUT && entry.code != AD_CODE_CALL)
        return AD_OK;
    if (!ad_vector_reserve(&f->operands, AD_MAX(entry.count, 3)))
        return ad_fail_memory();
    f->builder->label = ad_tape_label_at(f->tape, node);
    ad_ref *x = f->operands.items;
    x[0] = x[1] = x[2] = 0;
    for (size_t k = 0; k < entry.count; k++)
        x[k] = name_of(f, ad_entry_operand(f->tape, &entry, k));

    if (entry.code == AD_CODE_FUSED + AD_FUSED_UNIFORM ||
        entry.code == AD_CODE_FUSED + AD_FUSED_NORMAL)
        AD_TRY(check_key(f, x + 1));
    if (entry.code == AD_CODE_CALL)
        return freeze_call(f, node);
    if (entry.code == AD_CODE_GUARD)
        freeze_guard(f->builder, x[0], x[1]);
    else if (entry.code < AD_OP_COUNT)
        f->names[node] = ad_emit_op(f->builder, (ad_op)entry.code, x[0], x[1], x[2]);
    else
        f->names[node] =
            ad_emit_fused(f->builder, (ad_fused)(entry.code - AD_CODE_FUSED), x, entry.count);
    if (f->pins->pinned && f->pins->pinned[node])
        f->names[node] = pin(f, &entry, x);
    return f->builder->status;
}

ad_status ad_freeze(const ad_tape *tape, const ad_leaves *leaves, bool lasting,
                    const ad_real *results, size_t count, ad_builder *builder, ad_ref *result_names)
{
    AD_TRY(check_replayable(tape, lasting));
    const uint64_t length = ad_tape_length(tape), first = ad_tape_cursor(tape)->first;
    AD_SCOPED bool *live = ad_array_new(length, sizeof *live);
    AD_SCOPED ad_ref *names = ad_array_new(length, sizeof *names);
    if (!live || !names)
        return ad_fail_memory();
    for (size_t i = 0; i < count; i++)
        if (results[i].id_)
            live[results[i].id_ - first] = true;
    mark_live(tape, live);
    __attribute__((cleanup(ad_overrides_free))) ad_overrides pins = {0};
    if (lasting)
        AD_TRY(ad_overrides_find(tape, &pins));

    freezer f = {.tape = tape, .leaves = leaves, .builder = builder, .pins = &pins, .names = names};
    for (uint64_t node = 0; node < length && builder->status == AD_OK; node++)
        if (live[node])
            ad_builder_fail(builder, freeze_node(&f, node));
    free(f.operands.items);
    for (size_t i = 0; i < count && builder->status == AD_OK; i++)
        result_names[i] = name_of(&f, (ad_operand){.active = results[i].id_ != 0,
                                                   .node = results[i].id_ - first,
                                                   .constant = results[i].value_});
    return builder->status;
}
