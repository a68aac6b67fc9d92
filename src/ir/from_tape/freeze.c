/* Freezing a recording. The translator does the walk; this file adds what only a program needs. */
#include "ir/from_tape/freeze.h"

#include "ir/from_tape/events.h"
#include "ir/from_tape/overrides.h"

#include <inttypes.h>

/* The context of the translator's hooks. */
typedef struct freezer {
    const ad_leaves *leaves;
    const ad_overrides *overrides;
    bool has_drawn;
    double key[AD_DRAW_OPERANDS - 1]; /* the item and the seed of the draws so far */
} freezer;

static ad_status check_calls(const ad_tape *tape)
{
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
    return AD_OK;
}

static ad_status check_replayable(const ad_tape *tape, bool lasting)
{
    /* Later passes make code several times as long, so a recording must stay well below the IR's
     * limit. */
    const uint64_t length = ad_length_with_events(tape);
    if (length > AD_MAX_INSTRUCTIONS / 8)
        return ad_fail(AD_ERROR_LIMIT,
                       "a program holds at most %u nodes, and the recording has %" PRIu64
                       "; compile one step of the computation, and replay it for each",
                       AD_MAX_INSTRUCTIONS / 8, length);
    if (tape->swept_while_open)
        return ad_fail(AD_ERROR_UNSUPPORTED,
                       "the tape was swept while it was recording, so derivatives may have been "
                       "frozen into it as constants; sweep after ad_tape_end");
    AD_TRY(check_calls(tape));
    AD_TRY(tape->traces ? check_calls(tape->traces) : AD_OK);
    /* Tangents are computed from the turns that were taken and the entries that were read. */
    if (tape->tangents_in_events)
        return ad_fail(AD_ERROR_UNSUPPORTED,
                       "tangents that pass through ad_for, ad_while, ad_if or a table's entries "
                       "hold only at the recorded point; record without them, and take "
                       "the program's tangent with ad_program_jvp");
    if (lasting && tape->holds_view_values)
        return ad_fail(AD_ERROR_UNSUPPORTED,
                       "the recording took numbers from a view, as by ad_load, and a program would "
                       "keep them though the view changes; make them arguments, or copy them with "
                       "ad_view_read if they are constants");
    return AD_OK;
}

static ad_ref freeze_leaf(const ad_translator *t, const ad_entry *user, size_t k,
                          ad_operand operand)
{
    (void)user, (void)k;
    if (!operand.active)
        return ad_emit_constant(t->builder, operand.constant);
    const ad_leaves *leaves = ((const freezer *)t->context)->leaves;
    const ad_entry entry = ad_tape_entry(t->tape, operand.node);
    return leaves->variable(t->builder, &entry, leaves->context);
}

/* Overrides a function whose operands are x. */
static ad_ref override_value(const ad_translator *t, const ad_entry *entry, const ad_ref *x,
                             ad_ref computed)
{
    const ad_overrides *overrides = ((const freezer *)t->context)->overrides;
    ad_ref as_recorded = ad_emit_constant(t->builder, 1);
    for (size_t k = 0; k < entry->count; k++) {
        const ad_operand operand = ad_entry_operand(t->tape, entry, k);
        if (operand.active)
            as_recorded =
                ad_override_condition(t->builder, overrides, as_recorded, operand.node, x[k]);
    }
    return ad_override(t->builder, overrides, as_recorded, entry->node, computed);
}

/* A program keeps only the number of each draw. Two draws with one number and different keys would
 * therefore merge, so all draws must have the same key. */
static ad_status check_key(freezer *f, const ad_tape *tape, const ad_entry *draw)
{
    for (size_t k = 0; k < AD_LENGTH(f->key); k++) {
        const double part = ad_entry_operand(tape, draw, k + 1).constant;
        if (f->has_drawn && part != f->key[k])
            return ad_fail(AD_ERROR_UNSUPPORTED,
                           "ad_random_set was called between two draws, but a program has one "
                           "seed and one item; give the draws different numbers instead");
        f->key[k] = part;
    }
    f->has_drawn = true;
    return AD_OK;
}

static ad_ref freeze_node(const ad_translator *t, const ad_entry *entry, const ad_ref *x)
{
    freezer *f = t->context;
    if (t->builder->status != AD_OK)
        return 0;
    if (ad_code_is_draw(entry->code))
        ad_builder_fail(t->builder, check_key(f, t->tape, entry));
    const ad_ref value = ad_translate_operation(t->builder, entry, x);
    const bool *overridden = t->holder ? NULL : f->overrides->overridden;
    return overridden && overridden[entry->node] ? override_value(t, entry, x, value) : value;
}

ad_status ad_freeze(const ad_tape *tape, const ad_leaves *leaves, bool lasting,
                    const ad_real *results, size_t count, ad_builder *builder, ad_ref *result_refs)
{
    AD_TRY(check_replayable(tape, lasting));
    const uint64_t length = ad_tape_length(tape), first = ad_tape_cursor(tape)->first;
    AD_SCOPED bool *used = ad_array_new(length, sizeof *used);
    AD_SCOPED ad_ref *refs = ad_array_new(length, sizeof *refs);
    if (!used || !refs)
        return ad_fail_memory();
    __attribute__((cleanup(ad_overrides_free))) ad_overrides overrides = {0};
    if (lasting)
        AD_TRY(ad_overrides_find(tape, &overrides));

    freezer f = {.leaves = leaves, .overrides = &overrides};
    const ad_translator translator = {.builder = builder,
                                      .tape = tape,
                                      .length = length,
                                      .refs = refs,
                                      .leaf = freeze_leaf,
                                      .node = freeze_node,
                                      .context = &f};
    for (size_t i = 0; i < count; i++)
        if (results[i].id_)
            used[results[i].id_ - first] = true;
    AD_TRY(ad_translate_with_events(&translator, &overrides, used));
    for (size_t i = 0; i < count && builder->status == AD_OK; i++)
        result_refs[i] =
            ad_translate_result(&translator, (ad_operand){.active = results[i].id_ != 0,
                                                          .node = results[i].id_ - first,
                                                          .constant = results[i].value_});
    return builder->status;
}
