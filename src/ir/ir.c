/* The table of kinds, the life cycle of an ad_ir, and simple questions about its code. */
#include "ir/ir.h"

#include "ir/integers.h"

#include <string.h>

const ad_kind_info ad_kinds[AD_KIND_COUNT] = {
#define ROLES(a, b, c) AD_OPERAND_##a, AD_OPERAND_##b, AD_OPERAND_##c
#define KIND(NAME, its_name, its_cost, its_operands, its_immediate, its_flags)                     \
    [AD_##NAME] = {.name = #its_name,                                                              \
                   .cost = (its_cost),                                                             \
                   .operands = {ROLES its_operands},                                               \
                   .immediate = AD_IMMEDIATE_##its_immediate,                                      \
                   .flags = (its_flags)},
#include "ir/kinds.def"
};

void ad_ir_free(ad_ir *ir)
{
    for (size_t f = 0; f < ir->functions.count; f++)
        ad_function_release(ir->functions.items[f]);
    free(ir->code.items);
    free(ir->ports.items);
    free(ir->functions.items);
    free(ir->constants.items);
    *ir = (ad_ir){0};
}

ad_status ad_ir_copy_declarations(const ad_ir *ir, ad_ir *copy)
{
    *copy = (ad_ir){.form = ir->form,
                    .rank = ir->rank,
                    .numbers = ir->numbers,
                    .keep_duplicates = ir->keep_duplicates};
    for (size_t p = 0; p < ir->ports.count; p++)
        if (!ad_vector_push(&copy->ports, ir->ports.items[p]))
            return ad_fail_memory();
    for (size_t f = 0; f < ir->functions.count; f++)
        if (!ad_vector_push(&copy->functions, ad_function_retain(ir->functions.items[f])))
            return ad_fail_memory();
    if (ir->constants.count) {
        if (!ad_vector_reserve(&copy->constants, ir->constants.count))
            return ad_fail_memory();
        memcpy(copy->constants.items, ir->constants.items, ir->constants.count * sizeof(double));
        copy->constants.count = ir->constants.count;
    }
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

ad_value_type ad_instr_type(const ad_instr *instr)
{
    if (instr->kind == AD_APPLY)
        return ad_op_has(instr->op, AD_BOOLEAN) ? AD_BOOL : AD_F64;
    if (instr->kind == AD_INTEGER)
        return ad_integer_ops[ad_integer_op_of(instr)].result;
    if (instr->kind == AD_INTEGER_CONSTANT || instr->kind == AD_LOOP || instr->kind == AD_INDEX)
        return AD_I64;
    return ad_instr_has(instr, AD_CHOOSES_TYPE) ? instr->type : AD_F64;
}

ad_status ad_ir_append(ad_ir *ir, ad_instr instr, ad_ref *ref)
{
    if (ir->code.count >= AD_MAX_INSTRUCTIONS)
        return ad_fail(AD_ERROR_LIMIT,
                       "a program and its derivative may have %u instructions; compile one step "
                       "of the computation, and replay it for each",
                       AD_MAX_INSTRUCTIONS);
    *ref = (ad_ref)ir->code.count;
    instr.type = ad_instr_type(&instr);
    return ad_vector_push(&ir->code, instr) ? AD_OK : ad_fail_memory();
}

bool ad_is_rematerialisable(const ad_ir *ir, const ad_instr *instr)
{
    if (!ad_instr_has(instr, AD_REMATERIALISABLE))
        return false;
    if (!ad_instr_has(instr, AD_READS_PORT))
        return true;
    return instr->args[AD_SKIP] == AD_REF_UNUSED && !ir->ports.items[instr->port].rewritten;
}

unsigned ad_instr_cost(const ad_instr *instr)
{
    return instr->kind == AD_APPLY ? ad_ops[instr->op].cost : ad_kinds[instr->kind].cost;
}

size_t ad_call_argument_count(const ad_ir *ir, const ad_instr *call)
{
    const ad_function *callee = ir->functions.items[call->function];
    return call->kind == AD_CALL_PULLBACK ? callee->inputs + 2 * callee->outputs : callee->inputs;
}

size_t ad_call_result_count(const ad_ir *ir, const ad_instr *call)
{
    const ad_function *callee = ir->functions.items[call->function];
    return call->kind == AD_CALL_PULLBACK ? callee->inputs : callee->outputs;
}

ad_ref ad_ir_reverse_start(const ad_ir *ir)
{
    for (ad_ref i = 0; i < ir->code.count; i++)
        if (ir->code.items[i].kind == AD_BEGIN_REVERSE)
            return i;
    return AD_REF_NONE;
}

bool ad_ir_is_straight_line(const ad_ir *ir)
{
    for (size_t i = 0; i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        if (ad_instr_has(instr, AD_ORDERED | AD_IS_ARRAY) || instr->kind == AD_CHECK)
            return false;
    }
    return true;
}

ad_status ad_fail_check(ad_item_status status, const char *who)
{
    if (status == AD_ITEM_BAD_INDEX)
        return ad_fail(
            AD_ERROR_DIVERGED,
            "%s used an index of a table, or a number of a draw, that is out of range or "
            "not whole; clamp it, round it with ad_floor, or use it under ad_if. Or it "
            "searched knots that are out of order",
            who);
    if (status == AD_ITEM_BAD_COUNT)
        return ad_fail(AD_ERROR_DIVERGED,
                       "%s gave a loop bounds that are not whole numbers, or an end before its "
                       "beginning; round them with ad_floor, or raise the end with ad_fmax",
                       who);
    if (status == AD_ITEM_ENDLESS)
        return ad_fail(
            AD_ERROR_DIVERGED,
            "%s did not end a loop within the limit on turns; check the loop's condition "
            "or bounds, or raise the limit with ad_tape_set_max_turns",
            who);
    return ad_fail(AD_ERROR_DIVERGED,
                   "%s left the recorded path; use ad_select or ad_if instead of the branch, or "
                   "record again at this point",
                   who);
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
        for (int k = 0; k < AD_MAX_OPERANDS; k++)
            uses[ir->code.items[i].args[k]]++;
    return uses;
}

bool *ad_ir_uniform(const ad_ir *ir)
{
    bool *uniform = ad_array_new(ir->code.count, sizeof *uniform);
    for (size_t i = 0; uniform && i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        const ad_ref *args = instr->args;
        uniform[i] = instr->kind == AD_APPLY || instr->kind == AD_INTEGER
                         ? uniform[args[0]] && uniform[args[1]] && uniform[args[2]]
                         : ad_instr_has(instr, AD_SHARED_VALUE);
    }
    return uniform;
}
