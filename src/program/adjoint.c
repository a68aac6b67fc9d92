/* Reverse mode: the function's code, a turn, then its rules from last to first. */
#include "program/passes.h"
#include "program/terms.h"

typedef struct sweep {
    ad_builder *builder;
    const ad_ir *function;
    const ad_role *roles;
    ad_ref *names;     /* of the function's values, in the new code */
    bool *active;      /* whether a value depends on an active argument */
    ad_term *adjoints; /* 0 until something is added */
} sweep;

static void add(const sweep *s, ad_ref target, ad_term x)
{
    if (s->active[target])
        s->adjoints[target] = ad_term_sum(s->builder, s->adjoints[target], x);
}

static void reverse_op(const sweep *s, ad_ref i)
{
    const ad_instr *instr = &s->function->code.items[i];
    const ad_instr renamed = ad_instr_renamed(*instr, s->names);
    const ad_term weight = s->adjoints[i];
    for (int k = 0; k < 3; k++) {
        if (!s->active[instr->args[k]])
            continue;
        const ad_ref slope = ad_emit_slope(s->builder, instr->op, renamed.args, s->names[i], k);
        add(s, instr->args[k], ad_term_product(s->builder, weight, ad_term_of(s->builder, slope)));
    }
}

/* A pullback takes the operands, the results and the results' adjoints. */
static ad_status reverse_call(const sweep *s, ad_ref call)
{
    const ad_instr *code = s->function->code.items;
    const ad_function *callee = s->function->functions.items[code[call].port];
    const size_t n = callee->inputs, m = callee->outputs;
    bool needed = false;
    for (size_t j = call + 1; j < s->function->code.count && code[j].kind == AD_TAKE; j++)
        needed |= s->adjoints[j].ref != 0;
    if (!needed)
        return AD_OK;
    if (code[call].column)
        return ad_fail_second_order(callee);
    AD_SCOPED ad_ref *operands = ad_array_new(2 * (n + m), sizeof *operands);
    if (!operands)
        return ad_fail_memory();
    const ad_instr *passes = &code[call - n];
    ad_ref *results = operands + n + 2 * m;
    for (size_t k = 0; k < n; k++)
        operands[k] = s->names[passes[k].args[0]];
    for (size_t j = 0; j < m; j++) {
        operands[n + j] = s->names[call + 1 + j];
        operands[n + m + j] = ad_term_value(s->builder, s->adjoints[call + 1 + j]);
    }
    ad_emit_call(s->builder, code[call].port, true, operands, n + 2 * m, results, n);
    for (size_t k = 0; k < n; k++)
        add(s, passes[k].args[0], (ad_term){results[k], false});
    return AD_OK;
}

/* Turns a load into a store, or a store into a load, at the same place of the adjoint's port. */
static ad_ref mirror(const sweep *s, const ad_instr *access, ad_ref value)
{
    ad_instr instr = ad_instr_renamed(*access, s->names);
    instr.kind = access->kind == AD_LOAD ? AD_STORE : AD_LOAD;
    instr.args[AD_VALUE] = value;
    instr.port += (uint32_t)s->function->ports.count;
    return ad_emit(s->builder, instr);
}

static ad_ref seed(const sweep *s, const ad_instr *store)
{
    if (s->roles[store->port] != AD_ROLE_SEEDED)
        return ad_emit_constant(s->builder, s->roles[store->port] == AD_ROLE_SUMMED);
    return mirror(s, store, 0);
}

static void copy_forward(const sweep *s)
{
    for (ad_ref i = 1; i < s->function->code.count; i++) {
        const ad_instr *instr = &s->function->code.items[i];
        if (instr->kind != AD_TURN)
            s->names[i] = ad_emit_copy(s->builder, instr, s->names);
        s->active[i] = instr->kind == AD_LOAD
                           ? s->roles[instr->port] == AD_ROLE_ACTIVE
                           : s->active[instr->args[0]] || s->active[instr->args[1]] ||
                                 s->active[instr->args[2]];
    }
}

/* A load stands just before its first use, so its adjoint is stored as soon as it is whole. */
static ad_status reverse(const sweep *s)
{
    for (ad_ref i = (ad_ref)s->function->code.count; i-- > 1;) {
        const ad_instr *instr = &s->function->code.items[i];
        if (!s->active[i])
            continue;
        s->builder->label = instr->label;
        if (instr->kind == AD_STORE)
            add(s, instr->args[AD_VALUE], (ad_term){seed(s, instr), false});
        else if (instr->kind == AD_APPLY && s->adjoints[i].ref)
            reverse_op(s, i);
        else if (instr->kind == AD_CALL)
            AD_TRY(reverse_call(s, i));
        else if (instr->kind == AD_LOAD)
            mirror(s, instr, ad_term_value(s->builder, s->adjoints[i]));
    }
    return AD_OK;
}

static ad_status zero_unused(const sweep *s, uint32_t port)
{
    const uint32_t width = s->function->ports.items[port].width;
    AD_SCOPED bool *loaded = ad_array_new(width, sizeof *loaded);
    if (!loaded)
        return ad_fail_memory();
    for (size_t i = 0; i < s->function->code.count; i++) {
        const ad_instr *instr = &s->function->code.items[i];
        if (instr->kind == AD_LOAD && instr->port == port)
            loaded[instr->column] = true;
    }
    for (uint32_t column = 0; column < width; column++)
        if (!loaded[column])
            mirror(s, &(ad_instr){.kind = AD_LOAD, .port = port, .column = column}, 0);
    return AD_OK;
}

ad_status ad_ir_adjoint(const ad_ir *function, const ad_role *roles, ad_ir *adjoint)
{
    const size_t length = function->code.count;
    AD_SCOPED_BUILDER builder = ad_builder_new(function);
    AD_SCOPED ad_ref *names = ad_array_new(length, sizeof *names);
    AD_SCOPED bool *active = ad_array_new(length, sizeof *active);
    AD_SCOPED ad_term *adjoints = ad_array_new(length, sizeof *adjoints);
    if (!names || !active || !adjoints)
        return ad_fail_memory();
    const sweep s = {&builder, function, roles, names, active, adjoints};
    for (size_t p = 0; p < function->ports.count; p++)
        ad_builder_add_port(&builder, function->ports.items[p]);
    copy_forward(&s);
    builder.derived = true;
    ad_emit(&builder, (ad_instr){.kind = AD_TURN});
    AD_TRY(reverse(&s));
    for (uint32_t p = 0; p < function->ports.count; p++)
        if (roles[p] == AD_ROLE_ACTIVE)
            AD_TRY(zero_unused(&s, p));
    return ad_builder_finish(&builder, adjoint);
}
