/* The tangents of regions and arrays. A carry gets another carry for each direction, and an array
 * another array:
 *
 *     v2 = loop 0, n                 v2 = loop 0, n
 *       v3 = carry v1, of v2           v3 = carry v1, of v2
 *                                      t3 = carry t1, of v2
 *       v4 = sin v3            ->      v4 = sin v3
 *                                      t4 = mulz t3, (cos v3)
 *       next v4, of v3                 next v4, of v3
 *                                      next t4, of t3
 *     end of v2                      end of v2
 *
 * These must be declared before the code that assigns to them is reached. So an analysis first
 * finds which directions can reach each. */
#include "ir/regions.h"

#include "ir/fixpoint.h"
#include "ir/passes/tangent/sweep.h"
#include "ir/singular.h"

/* The state of that analysis. It keeps its sets of directions in the sweep's lists of tangents. */
typedef struct analysis {
    const ad_tangent_sweep *s;
    size_t entries; /* in all the lists */
} analysis;

/* Gives `to` the directions of `from`, and these singularities if there is any such direction.
 * Returns whether that has changed anything. */
static bool flow(analysis *a, ad_ref from, ad_ref to, unsigned singularities)
{
    const ad_tangent_sweep *s = a->s;
    ad_tangents *old = &s->tangents[to], merged = {0};
    const ad_tangents *more = &s->tangents[from];
    if (!more->count)
        return false;
    if (!ad_vector_reserve(&merged, old->count + more->count)) {
        ad_builder_fail(s->builder, ad_fail_memory());
        return false;
    }
    for (size_t i = 0, j = 0; i < old->count || j < more->count;) {
        const uint32_t left = ad_direction_at(old, i), right = ad_direction_at(more, j);
        merged.items[merged.count++] = (ad_tangent){.direction = AD_MIN(left, right)};
        i += left <= right;
        j += right <= left;
    }
    if (s->callbacks->transposed)
        singularities = AD_SMOOTH;
    const bool changed = merged.count > old->count || singularities & ~s->singularities[to];
    a->entries += merged.count - old->count;
    s->singularities[to] |= (uint8_t)singularities;
    free(old->items);
    *old = merged;
    return changed;
}

static void flow_through_op(analysis *a, ad_ref i)
{
    const ad_tangent_sweep *s = a->s;
    const ad_instr *code = s->function->code.items;
    const bool is_repeated = s->callbacks->transposed && ad_tests_seeds(&code[i]);
    for (int k = 0; k < AD_MAX_OPERANDS; k++) {
        const ad_use use = {.code = code, .user = i, .k = k};
        const ad_ref operand = ad_use_operand(use);
        if (is_repeated || ad_op_zero_kind(code[i].op, k) != AD_ZERO_ALWAYS)
            flow(a, operand, i, ad_use_passes_on(use, s->singularities[operand]));
    }
}

/* Returns whether the instruction has changed what is known of a carry or an array. */
static bool visit(analysis *a, ad_ref i)
{
    const ad_tangent_sweep *s = a->s;
    const ad_instr *instr = &s->function->code.items[i];
    const ad_ref assigned = ad_assigned_by(instr);
    if (assigned != AD_REF_NONE) {
        const ad_ref value = instr->args[ad_assigned_operand(instr)];
        const bool seeds = s->seeded[value] && !s->seeded[assigned];
        s->seeded[assigned] |= seeds;
        return flow(a, value, assigned, s->singularities[value]) || seeds;
    }
    const bool hands_on = instr->kind == AD_CARRY || instr->kind == AD_RESULT ||
                          instr->kind == AD_GET || ad_is_call_part(instr);
    /* A user's function may hide a root. */
    const unsigned own = instr->kind == AD_CALL_RESULT ? AD_BRANCH_POINT : AD_SMOOTH;
    for (int k = 0; k < AD_MAX_OPERANDS; k++) {
        s->seeded[i] |= s->seeded[instr->args[k]];
        if (hands_on)
            flow(a, instr->args[k], i, own | s->singularities[instr->args[k]]);
    }
    if (instr->kind == AD_APPLY)
        flow_through_op(a, i);
    return false;
}

static bool is_input(const ad_instr *instr)
{
    return instr->kind == AD_LOAD || instr->kind == AD_COLUMNS;
}

ad_status ad_find_directions(const ad_tangent_sweep *s)
{
    const ad_instr *code = s->function->code.items;
    const ad_ref length = (ad_ref)s->function->code.count;
    s->builder->derivative_only = true;
    for (ad_ref i = 1; i < length; i++)
        if (s->wanted[i] && is_input(&code[i]))
            ad_tangents_seed(s, i);
    analysis a = {.s = s};
    /* An array has the same directions from its declaration on, so a write can also bear on what
     * comes before it outside all loops. */
    for (bool changed = true; changed;) {
        changed = false;
        for (ad_fixpoint walk = ad_fixpoint_forwards(s->function); ad_fixpoint_advance(&walk);) {
            if (s->wanted[walk.at] && visit(&a, walk.at))
                changed = walk.repeat = true;
            AD_TRY(ad_tangents_check_length(s, a.entries));
        }
    }
    for (ad_ref i = 1; i < length; i++)
        if (!ad_is_assignable(&code[i]) && !is_input(&code[i]))
            ad_tangents_clear(&s->tangents[i]);
    return s->builder->status;
}

/* What goes into a carry or an array of this direction where the function puts the value. In
 * adjoint code, a value that depends on no seed is the same in all directions. */
static ad_ref assigned_in(const ad_tangent_sweep *s, ad_ref value, uint32_t direction)
{
    if (s->callbacks->transposed && !s->seeded[value])
        return s->names[value];
    return ad_term_value(s->builder, ad_tangents_find(&s->tangents[value], direction));
}

/* These walk the tangents of instruction i. Both give NULL past the last. */
static ad_tangent *first_of(const ad_tangent_sweep *s, ad_ref i)
{
    return s->tangents[i].count ? s->tangents[i].items : NULL;
}

static ad_tangent *after(const ad_tangent_sweep *s, ad_ref i, ad_tangent *t)
{
    return t + 1 < s->tangents[i].items + s->tangents[i].count ? t + 1 : NULL;
}

/* Nothing may come between an opener and its carries, so their first values are written here, and
 * wait in the carries' terms. */
static void write_first_values(const ad_tangent_sweep *s, ad_ref opener)
{
    const ad_instr *code = s->function->code.items;
    for (ad_ref carry = opener + 1; code[carry].kind == AD_CARRY; carry++)
        for (ad_tangent *t = first_of(s, carry); t; t = after(s, carry, t))
            t->term.ref = assigned_in(s, code[carry].args[AD_VALUE], t->direction);
}

static void write_carries(const ad_tangent_sweep *s, ad_ref opener)
{
    for (ad_ref carry = opener + 1; s->function->code.items[carry].kind == AD_CARRY; carry++)
        for (ad_tangent *t = first_of(s, carry); t; t = after(s, carry, t))
            t->term.ref = ad_emit(
                s->builder, (ad_instr){.kind = AD_CARRY, .args = {t->term.ref, s->names[opener]}});
}

/* Likewise, the next values of the tangents precede the first next, and wait in the nexts' lists.
 */
static void write_next_values(const ad_tangent_sweep *s, ad_ref first)
{
    const ad_instr *code = s->function->code.items;
    for (ad_ref next = first; code[next].kind == AD_NEXT; next++) {
        const ad_ref carry = code[next].args[AD_LINK];
        for (ad_tangent *t = first_of(s, carry); t; t = after(s, carry, t)) {
            const ad_ref value = assigned_in(s, code[next].args[AD_VALUE], t->direction);
            ad_tangents_push(s->builder, &s->tangents[next], t->direction, (ad_term){.ref = value});
        }
    }
}

static void write_nexts(const ad_tangent_sweep *s, ad_ref end)
{
    const ad_instr *code = s->function->code.items;
    const ad_ref count = (ad_ref)ad_region_carries(s->function, code[end].args[AD_LINK]);
    for (ad_ref next = end - count; next < end; next++) {
        const ad_ref carry = code[next].args[AD_LINK];
        for (ad_tangent *t = first_of(s, carry); t; t = after(s, carry, t)) {
            const ad_ref value = ad_tangents_find(&s->tangents[next], t->direction).ref;
            ad_emit(s->builder, (ad_instr){.kind = AD_NEXT, .args = {value, t->term.ref}});
        }
    }
}

void ad_tangents_before_copy(const ad_tangent_sweep *s, ad_ref i)
{
    const ad_instr *instr = &s->function->code.items[i];
    if (ad_instr_has(instr, AD_OPENS_REGION))
        write_first_values(s, i);
    else if (instr->kind == AD_NEXT && instr[-1].kind != AD_NEXT)
        write_next_values(s, i);
    else if (instr->kind == AD_END)
        write_nexts(s, i);
}

/* Repeats the result or the get i for each tangent of its operand k. */
static void read_each(const ad_tangent_sweep *s, ad_ref i, int k)
{
    const ad_instr *instr = &s->function->code.items[i];
    for (ad_tangent *t = first_of(s, instr->args[k]); t; t = after(s, instr->args[k], t)) {
        const ad_ref value =
            instr->kind == AD_GET
                ? ad_emit_get(s->builder, t->term.ref, s->names[instr->args[AD_THE_INDEX]])
                : ad_emit(s->builder,
                          (ad_instr){.kind = AD_RESULT, .args = {[AD_LINK] = t->term.ref}});
        ad_tangents_push(s->builder, &s->tangents[i], t->direction, (ad_term){.ref = value});
    }
}

static void write_each(const ad_tangent_sweep *s, const ad_instr *write)
{
    const ad_ref array = write->args[AD_THE_ARRAY];
    for (ad_tangent *t = first_of(s, array); t; t = after(s, array, t)) {
        const ad_ref element = assigned_in(s, write->args[AD_THE_ELEMENT], t->direction);
        if (write->kind == AD_SET || element != AD_REF_ZERO)
            ad_emit_write(s->builder, write->kind, t->term.ref, s->names[write->args[AD_THE_INDEX]],
                          element);
    }
}

void ad_tangents_after_copy(const ad_tangent_sweep *s, ad_ref i)
{
    const ad_instr *instr = &s->function->code.items[i];
    if (instr->kind == AD_CARRY && instr[1].kind != AD_CARRY)
        write_carries(s, instr->args[AD_LINK]);
    if (!s->wanted[i])
        return;
    if (instr->kind == AD_ARRAY) {
        for (ad_tangent *t = first_of(s, i); t; t = after(s, i, t))
            t->term.ref = ad_emit(s->builder, ad_instr_renamed(*instr, s->names));
    } else if (instr->kind == AD_RESULT || instr->kind == AD_GET) {
        read_each(s, i, instr->kind == AD_GET ? AD_THE_ARRAY : AD_LINK);
    } else if (ad_instr_has(instr, AD_WRITES_ARRAY)) {
        write_each(s, instr);
    }
}
