/* Copies the brackets of regions and the accesses to local arrays together with their shadows. See
 * shadows.h. */
#include "kernel/shadows.h"

ad_status ad_shadows_begin(ad_shadows *s, ad_builder *builder, const ad_ir *source)
{
    const size_t length = source->code.count;
    *s = (ad_shadows){.builder = builder,
                      .source = source,
                      .names = ad_array_new(length, sizeof *s->names),
                      .of = ad_array_new(length, sizeof *s->of),
                      .possible = ad_array_new(length, sizeof *s->possible)};
    return s->names && s->of && s->possible ? builder->status : ad_fail_memory();
}

void ad_shadows_free(ad_shadows *s)
{
    free(s->names);
    free(s->of);
    free(s->possible);
    free(s->outer.items);
}

/* A next value and a write pass what they have to an earlier instruction, and then the walk must be
 * repeated. A counter has no shadow from its bounds. */
void ad_shadows_spread(const ad_shadows *s)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (ad_ref i = 1; i < s->source->code.count; i++) {
            const ad_instr *instr = &s->source->code.items[i];
            for (int k = 0; k < AD_MAX_OPERANDS && !ad_instr_has(instr, AD_OPENS_REGION); k++)
                if (instr->kind != AD_CARRY || k != AD_LINK)
                    s->possible[i] |= s->possible[instr->args[k]];
            if (instr->kind != AD_NEXT && !ad_instr_has(instr, AD_WRITES_ARRAY))
                continue;
            uint8_t *earlier =
                &s->possible[instr->args[instr->kind == AD_NEXT ? AD_LINK : AD_THE_ARRAY]];
            changed |= *earlier != s->possible[i];
            *earlier = s->possible[i];
        }
    }
}

bool ad_shadows_end_of_turn(const ad_shadows *s, ad_ref i)
{
    const ad_instr *instr = &s->source->code.items[i];
    return (instr->kind == AD_NEXT || instr->kind == AD_END) && instr[-1].kind != AD_NEXT;
}

ad_ref ad_shadows_stop(const ad_shadows *s, ad_ref i)
{
    while (s->source->code.items[i].kind != AD_END)
        i++;
    return s->source->code.items[i].args[AD_VALUE];
}

void ad_shadows_raise(ad_shadows *s, int flag, ad_ref condition)
{
    s->flags[flag] = ad_emit_either(s->builder, s->flags[flag], condition);
}

/* The flags are a region's first carries. Within it they say what has happened in this turn. */
static void open_flags(ad_shadows *s, ad_ref opener)
{
    ad_outer_flags outer = {.first_carry = opener + 1};
    for (int f = 0; f < AD_MAX_FLAGS; f++) {
        outer.flags[f] = s->flags[f];
        s->flags[f] = AD_REF_ZERO;
        ad_emit(s->builder, (ad_instr){.kind = AD_CARRY, .args = {AD_REF_ZERO, opener}});
    }
    if (!ad_vector_push(&s->outer, outer))
        ad_builder_fail(s->builder, ad_fail_memory());
}

static void write_next_flags(ad_shadows *s)
{
    ad_outer_flags *outer = &s->outer.items[s->outer.count - 1];
    ad_ref next[AD_MAX_FLAGS];
    for (ad_ref f = 0; f < AD_MAX_FLAGS; f++) {
        outer->is_raised[f] = s->flags[f] != AD_REF_ZERO;
        next[f] = ad_emit_either(s->builder, outer->first_carry + f, s->flags[f]);
    }
    for (ad_ref f = 0; f < AD_MAX_FLAGS; f++)
        ad_emit(s->builder, (ad_instr){.kind = AD_NEXT, .args = {next[f], outer->first_carry + f}});
}

/* This follows the region's other results, since nothing may come between those. */
static void close_flags(ad_shadows *s)
{
    const ad_outer_flags outer = s->outer.items[--s->outer.count];
    for (ad_ref f = 0; f < AD_MAX_FLAGS; f++) {
        const ad_instr result = {.kind = AD_RESULT, .args = {[AD_LINK] = outer.first_carry + f}};
        s->flags[f] = outer.is_raised[f] ? ad_emit(s->builder, result) : AD_REF_ZERO;
    }
    for (int f = 0; f < AD_MAX_FLAGS; f++)
        ad_shadows_raise(s, f, outer.flags[f]);
}

/* Writes the counterpart of instruction i for shadow k, if it has one. */
static void copy_for_shadow(const ad_shadows *s, ad_ref i, int k)
{
    const ad_instr *original = &s->source->code.items[i];
    const ad_ref *args = original->args;
    ad_instr instr = ad_instr_renamed(*original, s->names);
    const bool in_arrays = s->in_arrays >> k & 1;
    if (instr.kind == AD_CARRY) {
        instr.args[AD_VALUE] = s->of[args[AD_VALUE]][k];
    } else if (instr.kind == AD_NEXT || instr.kind == AD_RESULT) {
        if (s->source->code.items[args[AD_LINK]].kind != AD_CARRY)
            return;
        instr.args[AD_VALUE] = s->of[args[AD_VALUE]][k];
        instr.args[AD_LINK] = s->of[args[AD_LINK]][k];
    } else if (instr.kind == AD_ARRAY && in_arrays) {
        instr.zeroed = true;
    } else if ((instr.kind == AD_GET || ad_instr_has(&instr, AD_WRITES_ARRAY)) &&
               s->of[args[AD_THE_ARRAY]][k]) {
        instr.args[AD_THE_ARRAY] = s->of[args[AD_THE_ARRAY]][k];
        instr.args[AD_THE_ELEMENT] =
            ad_emit_either(s->builder, s->of[args[AD_THE_ELEMENT]][k], s->of[i][k]);
    } else {
        return;
    }
    instr.type = s->integers >> k & 1 ? AD_I64 : AD_F64;
    s->of[i][k] = ad_emit(s->builder, instr);
}

void ad_shadows_copy(ad_shadows *s, ad_ref i)
{
    const ad_instr *instr = &s->source->code.items[i];
    if (s->builder->status != AD_OK)
        return;
    if (ad_shadows_end_of_turn(s, i))
        write_next_flags(s);
    s->names[i] = ad_emit_copy(s->builder, instr, s->names);
    for (int k = 0; k < AD_MAX_SHADOWS; k++)
        if (s->possible[i] >> k & 1)
            copy_for_shadow(s, i, k);
    if (ad_instr_has(instr, AD_OPENS_REGION))
        open_flags(s, s->names[i]);
    const bool is_last = i + 1 == s->source->code.count;
    if ((instr->kind == AD_END || instr->kind == AD_RESULT) &&
        (is_last || instr[1].kind != AD_RESULT))
        close_flags(s);
}
