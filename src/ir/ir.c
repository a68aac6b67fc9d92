#include "ir/ir.h"

void ad_ir_free(ad_ir *ir)
{
    for (size_t f = 0; f < ir->functions.count; f++)
        ad_function_release(ir->functions.items[f]);
    free(ir->code.items);
    free(ir->ports.items);
    free(ir->functions.items);
    *ir = (ad_ir){0};
}

ad_status ad_ir_copy_declarations(const ad_ir *ir, ad_ir *copy)
{
    *copy =
        (ad_ir){.rank = ir->rank, .numbers = ir->numbers, .keep_duplicates = ir->keep_duplicates};
    for (size_t p = 0; p < ir->ports.count; p++)
        if (!ad_vector_push(&copy->ports, ir->ports.items[p]))
            return ad_fail_memory();
    for (size_t f = 0; f < ir->functions.count; f++)
        if (!ad_vector_push(&copy->functions, ad_function_retain(ir->functions.items[f])))
            return ad_fail_memory();
    return ad_vector_reserve(&copy->code, ir->code.count) ? AD_OK : ad_fail_memory();
}

ad_status ad_ir_copy(const ad_ir *ir, ad_ir *copy)
{
    AD_TRY(ad_ir_copy_declarations(ir, copy));
    for (size_t i = 0; i < ir->code.count; i++)
        copy->code.items[i] = ir->code.items[i];
    copy->code.count = ir->code.count;
    return AD_OK;
}

void ad_ir_move(ad_ir *source, ad_ir *target)
{
    ad_ir_free(target);
    *target = *source;
    *source = (ad_ir){0};
}

ad_status ad_ir_append(ad_ir *ir, ad_instr instr, ad_ref *ref)
{
    if (ir->code.count >= AD_MAX_INSTRUCTIONS)
        return ad_fail(AD_ERROR_LIMIT,
                       "a program and its derivative may have %u instructions; compile one step "
                       "of the computation, and replay it for each",
                       AD_MAX_INSTRUCTIONS);
    *ref = (ad_ref)ir->code.count;
    return ad_vector_push(&ir->code, instr) ? AD_OK : ad_fail_memory();
}

bool ad_is_rematerialisable(const ad_ir *ir, const ad_instr *instr)
{
    if (instr->kind == AD_LOAD || instr->kind == AD_UNIFORM)
        return !instr->args[AD_SKIP] && !ir->ports.items[instr->port].rewritten;
    return instr->kind == AD_CONSTANT || instr->kind == AD_INDEX || instr->kind == AD_NUMBER ||
           instr->kind == AD_DRAW;
}

unsigned ad_instr_cost(const ad_instr *instr)
{
    static const uint8_t costs[AD_OP_COUNT] = {
        [AD_OP_ADD] = 1,      [AD_OP_SUB] = 1,      [AD_OP_MUL] = 1,    [AD_OP_NEG] = 1,
        [AD_OP_FMA] = 1,      [AD_OP_MULADD] = 1,   [AD_OP_MULSUB] = 1, [AD_OP_MULZ] = 2,
        [AD_OP_MULADDZ] = 2,  [AD_OP_MULSUBZ] = 2,  [AD_OP_FABS] = 1,   [AD_OP_COPYSIGN] = 1,
        [AD_OP_FMAX] = 2,     [AD_OP_FMIN] = 2,     [AD_OP_LT] = 1,     [AD_OP_LE] = 1,
        [AD_OP_EQ] = 1,       [AD_OP_NE] = 1,       [AD_OP_AND] = 1,    [AD_OP_OR] = 1,
        [AD_OP_SELECT] = 1,   [AD_OP_SAME] = 2,     [AD_OP_SIGN] = 2,   [AD_OP_SHARE] = 2,
        [AD_OP_DIV] = 10,     [AD_OP_SQRT] = 10,    [AD_OP_EXP] = 25,   [AD_OP_CHAIN] = 2,
        [AD_OP_CHAINADD] = 2, [AD_OP_CHAINSUB] = 2, [AD_OP_MASK] = 2};
    if (instr->kind == AD_APPLY)
        return costs[instr->op] ? costs[instr->op] : 50;
    /* Costs size the GPU's kernels and stretches, where a draw is no more than a call. */
    if (instr->kind == AD_DRAW)
        return 4;
    return instr->kind == AD_REDUCE ? 15 : instr->kind != AD_CONSTANT;
}

ad_ref ad_ir_reverse_start(const ad_ir *ir)
{
    for (ad_ref i = 0; i < ir->code.count; i++)
        if (ir->code.items[i].kind == AD_BEGIN_REVERSE)
            return i;
    return 0;
}

ad_status ad_ir_check_no_draws(const ad_ir *ir, const char *user)
{
    for (size_t i = 0; i < ir->code.count; i++)
        if (ir->code.items[i].kind == AD_DRAW)
            return ad_fail(AD_ERROR_UNSUPPORTED,
                           "%s cannot replay ad_random_uniform or ad_random_normal, since it has "
                           "no seed or item; run a batch, or make the draws arguments",
                           user);
    return AD_OK;
}

uint32_t *ad_ir_use_counts(const ad_ir *ir)
{
    uint32_t *uses = ad_array_new(ir->code.count, sizeof *uses);
    for (size_t i = 0; uses && i < ir->code.count; i++)
        for (int k = 0; k < 3; k++)
            uses[ir->code.items[i].args[k]]++;
    return uses;
}

bool *ad_ir_uniform(const ad_ir *ir)
{
    bool *uniform = ad_array_new(ir->code.count, sizeof *uniform);
    for (size_t i = 0; uniform && i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        uniform[i] =
            instr->kind == AD_APPLY
                ? uniform[instr->args[0]] && uniform[instr->args[1]] && uniform[instr->args[2]]
                : instr->kind == AD_CONSTANT || instr->kind == AD_NUMBER ||
                      instr->kind == AD_UNIFORM;
    }
    return uniform;
}
