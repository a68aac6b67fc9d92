/* Writes the run-time check of the indices that bounds.c could not prove in range. A load out of
 * range touches nothing and gives 0, and is an error only if the item needs it. So each value has a
 * shadow (kernel/shadows.h) that says whether it is *poisoned* by such a load, and the item commits
 * the fault when poison reaches an effect:
 *
 *     v = x[k]                    poison(v) = k is out of range
 *     w = select(c, v, 0)         poison(w) = c and poison(v)
 *     y[i] = w                    the fault is poison(w)
 */
#include "kernel/analyse/bounds.h"
#include "kernel/shadows.h"

/* The shadows. The second is not followed through regions, where it is true. */
enum {
    POISON,
    PRECONDITION
};

typedef struct checker {
    ad_analysis *a;
    ad_builder *builder;
    ad_shadows *s;
    const uint32_t *depths;
    const bool *doubtful;
} checker;

static ad_ref poison(const checker *c, ad_ref value)
{
    return c->s->of[value][POISON];
}

/* Writes the conjunction, with no code if `rare` is false. */
static ad_ref only_where(const checker *c, ad_ref rare, ad_ref where)
{
    return rare ? AD_EMIT_OP(c, AND, rare, where) : AD_REF_ZERO;
}

/* Writes whether any operand that instruction i needs is poisoned. */
static ad_ref poison_of_operands(const checker *c, ad_ref i)
{
    const ad_instr *code = c->s->source->code.items;
    ad_ref any = AD_REF_ZERO;
    for (int k = 0; k < AD_MAX_OPERANDS; k++) {
        ad_ref own = poison(c, code[i].args[k]);
        if (!own || !ad_instr_has(&code[code[i].args[k]], AD_HAS_VALUE))
            continue;
        const ad_gate gate = ad_operand_gate(code, c->depths, i, k);
        const ad_ref value = c->s->names[gate.value];
        if (gate.kind == AD_GATE_PRECONDITION)
            own = AD_EMIT_OP(c, AND, own, c->s->of[gate.value][PRECONDITION]);
        else if (gate.kind != AD_GATE_OPEN)
            own = AD_EMIT_OP(c, AND, own,
                             gate.kind == AD_GATE_IF ? value : AD_EMIT_OP(c, NOT, value));
        any = ad_emit_either(c->builder, any, own);
    }
    return any;
}

/* Writes whether the indices of an access are poisoned or out of range. */
static ad_ref has_bad_indices(const checker *c, const ad_instr *instr, uint32_t access)
{
    const ad_ref inside = c->a->elements.items[access].inside;
    const ad_ref outside = c->doubtful[access] ? AD_EMIT_OP(c, NOT, c->s->names[inside]) : 0;
    const ad_ref row = poison(c, instr->args[AD_ROW]);
    return ad_emit_either(c->builder, outside, row);
}

static void check_store(const checker *c, const ad_instr *store, ad_body_port port)
{
    const ad_ref *names = c->s->names;
    if (port.kind == AD_PORT_FAULT)
        return;
    const ad_ref done = AD_EMIT_OP(c, NOT, names[store->args[AD_SKIP]]);
    ad_shadows_raise(c->s, 0, only_where(c, poison(c, store->args[AD_VALUE]), done));
    if (!ad_body_port_is_access(port))
        return;
    const ad_ref written = c->a->elements.items[port.which].written;
    ad_shadows_raise(c->s, 0, poison(c, written));
    ad_shadows_raise(c->s, 0, only_where(c, has_bad_indices(c, store, port.which), names[written]));
}

static void copy(const checker *c, ad_ref i)
{
    ad_shadows *s = c->s;
    const ad_instr *instr = &s->source->code.items[i];
    const ad_body_port port = ad_body_port_of(c->a->body, instr);
    if (ad_shadows_end_of_turn(s, i)) {
        ad_shadows_raise(s, 0, poison(c, ad_shadows_stop(s, i)));
    } else if (ad_instr_has(instr, AD_OPENS_REGION) || instr->kind == AD_CHECK) {
        ad_shadows_raise(s, 0, poison_of_operands(c, i));
    } else if (ad_instr_has(instr, AD_WRITES_ARRAY)) {
        ad_shadows_raise(s, 0, poison(c, instr->args[AD_THE_INDEX]));
    }
    ad_shadows_copy(s, i);
    if (instr->kind == AD_STORE)
        check_store(c, instr, port);
    else if (port.kind == AD_PORT_ELEMENT)
        s->of[i][POISON] = has_bad_indices(c, instr, port.which);
    else if (instr->kind == AD_APPLY || instr->kind == AD_INTEGER || instr->kind == AD_GET)
        s->of[i][POISON] = ad_emit_either(c->builder, poison(c, i), poison_of_operands(c, i));
    s->of[i][PRECONDITION] = c->depths[i] ? c->a->one : s->names[i];
    if (c->depths[i] && ad_applies(instr, AD_OP_AND))
        s->of[i][PRECONDITION] = AD_EMIT_OP(c, AND, s->of[instr->args[0]][PRECONDITION],
                                            s->of[instr->args[1]][PRECONDITION]);
}

ad_status ad_analysis_add_index_faults(ad_analysis *a, const uint32_t *depths, const bool *doubtful)
{
    AD_SCOPED_IR source = {0};
    ad_analysis_restart(a, &source);
    AD_SCOPED_SHADOWS s;
    AD_TRY(ad_shadows_begin(&s, a->builder, &source));
    s.in_arrays = 1 << POISON;
    for (ad_ref i = 1; i < source.code.count; i++) {
        const ad_body_port port = ad_body_port_of(a->body, &source.code.items[i]);
        s.possible[i] = (port.kind == AD_PORT_ELEMENT && doubtful[port.which]) << POISON;
    }
    ad_shadows_spread(&s);
    const checker c = {
        .a = a, .builder = a->builder, .s = &s, .depths = depths, .doubtful = doubtful};
    for (ad_ref i = 1; i < source.code.count && a->builder->status == AD_OK; i++)
        copy(&c, i);
    ad_analysis_add_fault(a, AD_FAULT_INDEX, s.flags[0]);
    for (size_t k = 0; k < a->elements.count; k++)
        a->elements.items[k].written = s.names[a->elements.items[k].written];
    return a->builder->status;
}
