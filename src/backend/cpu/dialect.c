/* Spells the values and the operations of the CPU's kernels: see dialect.h. */
#include "backend/cpu/dialect.h"

#include "ir/integers.h"

#include <math.h>

bool ad_cpu_has_operation(ad_op op)
{
    static const bool in_operations_h[AD_OP_COUNT] = {
        [AD_OP_ADD] = true,     [AD_OP_SUB] = true,      [AD_OP_MUL] = true,
        [AD_OP_DIV] = true,     [AD_OP_NEG] = true,      [AD_OP_FMA] = true,
        [AD_OP_SQRT] = true,    [AD_OP_FABS] = true,     [AD_OP_COPYSIGN] = true,
        [AD_OP_FMAX] = true,    [AD_OP_FMIN] = true,     [AD_OP_LT] = true,
        [AD_OP_LE] = true,      [AD_OP_EQ] = true,       [AD_OP_NE] = true,
        [AD_OP_AND] = true,     [AD_OP_OR] = true,       [AD_OP_SELECT] = true,
        [AD_OP_MULZ] = true,    [AD_OP_MULADD] = true,   [AD_OP_MULSUB] = true,
        [AD_OP_MULADDZ] = true, [AD_OP_MULSUBZ] = true,  [AD_OP_SAME] = true,
        [AD_OP_CHAIN] = true,   [AD_OP_CHAINADD] = true, [AD_OP_CHAINSUB] = true,
        [AD_OP_MASK] = true,    [AD_OP_SIGN] = true,     [AD_OP_FMAX_SLOPE] = true,
        [AD_OP_FLOOR] = true,   [AD_OP_CEIL] = true,     [AD_OP_TRUNC] = true,
        [AD_OP_RINT] = true};
    return in_operations_h[op];
}

/* Memory holds a truth value as a real number. Outside nests no scalar is computed, so those that
 * come in are held as vectors. */
ad_holding ad_holding_of(const ad_printer *printer, ad_ref ref)
{
    const ad_kernel_printing *state = printer->state;
    const ad_instr *instr = &printer->ir->code.items[ref];
    if (instr->kind == AD_NEXT)
        return ad_holding_of(printer, instr->args[AD_LINK]);
    if (instr->kind == AD_END)
        return (ad_holding){.type = AD_BOOL,
                            .is_scalar = ad_holding_of(printer, instr->args[AD_VALUE]).is_scalar};
    const bool is_live_in = ref < state->kernel->begin;
    return (ad_holding){.type = is_live_in && instr->type == AD_BOOL ? AD_F64 : instr->type,
                        .is_scalar = state->is_lone ||
                                     (state->facts[ref].is_scalar && state->kernel->is_nest)};
}

const char *ad_c_type(ad_holding holding)
{
    static const char *const types[][2] = {[AD_F64] = {"all_real", "one_real"},
                                           [AD_BOOL] = {"all_truth", "one_truth"},
                                           [AD_I64] = {"all_integer", "one_integer"}};
    return types[holding.type][holding.is_scalar];
}

static const char *type_of(const ad_printer *printer, ad_ref ref)
{
    return ad_c_type(ad_holding_of(printer, ref));
}

static const char *suffix_of(const ad_printer *printer, ad_ref ref)
{
    return ad_holding_of(printer, ref).is_scalar ? "" : "_@";
}

static const char *const splats[] = {
    [AD_F64] = "all_reals", [AD_BOOL] = "all_truths", [AD_I64] = "all_integers"};

/* In a nest, the compiler can make good use of an integer's value. */
static bool is_literal(const ad_printer *printer, ad_ref ref)
{
    const ad_kernel_printing *state = printer->state;
    return !ref ||
           (state->kernel->is_nest && printer->ir->code.items[ref].kind == AD_INTEGER_CONSTANT);
}

static void print_converted(ad_printer *printer, ad_ref ref, ad_value_type wanted)
{
    const ad_holding held = ad_holding_of(printer, ref);
    if (is_literal(printer, ref) && wanted == AD_F64)
        ad_print(printer, "0.0");
    else if (is_literal(printer, ref))
        ad_print(printer, "(long)%L", printer->ir->code.items[ref].integer);
    else if (held.type == wanted)
        ad_print(printer, "%v", ref);
    else
        ad_print(printer, wanted == AD_BOOL ? "TRUTH(%s, %v)" : "NUMBER(%s, %v)", ad_prefix(held),
                 ref);
}

void ad_print_as(ad_printer *printer, ad_ref ref, ad_holding wanted, const char *after)
{
    const ad_kernel_printing *state = printer->state;
    const ad_holding held = ad_holding_of(printer, ref);
    const bool needs_splat = !wanted.is_scalar && (held.is_scalar || !ref);
    if (needs_splat && ref < state->kernel->begin && !is_literal(printer, ref) &&
        held.type == wanted.type) {
        ad_print(printer, "all_%v%s", ref, after);
        return;
    }
    if (needs_splat)
        ad_print(printer, "%s(", splats[wanted.type]);
    print_converted(printer, ref, wanted.type);
    ad_print(printer, "%s%s", needs_splat ? ")" : "", after);
}

static void print_like(ad_printer *printer, ad_ref value, ad_ref like)
{
    ad_print_as(printer, value, ad_holding_of(printer, like), "");
}

/* Whether the macro of an operation takes operand k as a truth value. */
static bool takes_truth(ad_op op, int k)
{
    return op == AD_OP_AND || op == AD_OP_OR || (op == AD_OP_SELECT && k == 0) ||
           (op == AD_OP_MASK && k == 1);
}

/* Writes the start of an operation's macro, and returns how many operands that takes. */
static int print_callee(ad_printer *printer, ad_ref ref)
{
    const ad_kernel_printing *state = printer->state;
    const ad_instr *instr = &printer->ir->code.items[ref];
    const ad_holding result = ad_holding_of(printer, ref);
    const uint32_t mask = ad_mask_around(printer, ref);
    const int arity = ad_ops[instr->op].arity;
    if (ad_cpu_has_operation(instr->op)) {
        const ad_instr *second = &printer->ir->code.items[instr->args[1]];
        const bool has_number = (instr->op == AD_OP_FMAX || instr->op == AD_OP_FMIN) &&
                                second->kind == AD_CONSTANT && !isnan(second->constant);
        ad_print(printer, "%s%s_(%s, ", ad_ops[instr->op].name, has_number ? "_of_number" : "",
                 ad_prefix(result));
        return arity;
    }
    if (state->math[instr->op] && !ad_is_bit_exact(instr) && !state->facts[ref].is_scalar) {
        ad_print(printer, "MATH_%d(%s, m%u_@, %d, ", arity, ad_prefix(result), mask,
                 (int)instr->op);
        return arity;
    }
    if (result.is_scalar)
        ad_print(printer, "context->scalar(%d, ", (int)instr->op);
    else
        ad_print(printer, "BY_LANE(m%u_@, %d, ", mask, (int)instr->op);
    return AD_MAX_OPERANDS;
}

/* Writes a comparison of a truth value with 0, without a trip through a real number. Returns
 * whether the instruction is one. */
static bool print_if_negation(ad_printer *printer, ad_ref ref)
{
    const ad_instr *instr = &printer->ir->code.items[ref];
    const ad_ref tested = instr->args[0] ? instr->args[0] : instr->args[1];
    if ((instr->op != AD_OP_EQ && instr->op != AD_OP_NE) || (instr->args[0] && instr->args[1]) ||
        ad_holding_of(printer, tested).type != AD_BOOL)
        return false;
    const ad_holding held = ad_holding_of(printer, ref);
    ad_print_definition(printer, ref, "%s%s(", instr->op == AD_OP_EQ ? ad_prefix(held) : "",
                        instr->op == AD_OP_EQ ? "not" : "");
    ad_print_as(printer, tested, held, ");\n");
    return true;
}

static void print_operation(ad_printer *printer, ad_ref ref)
{
    const ad_instr *instr = &printer->ir->code.items[ref];
    ad_holding operand = ad_holding_of(printer, ref);
    if (print_if_negation(printer, ref))
        return;
    ad_print_definition(printer, ref, "");
    const int callee_takes = print_callee(printer, ref);
    const int count = AD_MIN(callee_takes, AD_MAX_OPERANDS);
    for (int k = 0; k < count; k++) {
        operand.type = takes_truth(instr->op, k) ? AD_BOOL : AD_F64;
        ad_print_as(printer, instr->args[k], operand, k + 1 < count ? ", " : ");\n");
    }
}

static void print_integer_operation(ad_printer *printer, ad_ref ref)
{
    const ad_instr *instr = &printer->ir->code.items[ref];
    const ad_integer_op_info *info = &ad_integer_ops[ad_integer_op_of(instr)];
    const int count = AD_MIN(info->arity, AD_MAX_OPERANDS);
    ad_holding operand = ad_holding_of(printer, ref);
    ad_print_definition(printer, ref, "%s_(%s, ", info->name, ad_prefix(operand));
    for (int k = 0; k < count; k++) {
        operand.type = info->operands[k];
        ad_print_as(printer, instr->args[k], operand, k + 1 < count ? ", " : ");\n");
    }
}

/* A scalar that a nest reads is also spread over a vector, once, as the variable all_v. */
static void read_scalar(ad_printer *printer, ad_ref ref, ad_holding held)
{
    const ad_kernel_printing *state = printer->state;
    const ad_holding scalar = {.type = held.type, .is_scalar = true};
    ad_print_definition(printer, ref, "%s(SCALAR(%s, %u));\n",
                        held.is_scalar ? "" : splats[held.type], ad_c_type(scalar),
                        state->notes[ref].value);
    if (held.is_scalar && !state->is_lone)
        ad_print(printer, "const %s all_%v = %s(%v);\n", ad_c_type((ad_holding){held.type, false}),
                 ref, splats[held.type], ref);
}

/* What all items share is computed before any kernel runs, even if it lies within one. */
static bool read_live_in(ad_printer *printer, ad_ref ref)
{
    const ad_kernel_printing *state = printer->state;
    const ad_instr *instr = &printer->ir->code.items[ref];
    if (ref >= state->kernel->begin)
        return false;
    const ad_holding held = ad_holding_of(printer, ref);
    if (ad_instr_has(instr, AD_IS_ARRAY)) {
        if (instr->kind == AD_COLUMNS && !state->facts[ref].is_local)
            ad_print_instr(printer, instr->args[AD_ROW]);
        ad_print_cpu_array(printer, ref);
    } else if (is_literal(printer, ref)) {
        ad_printer_bind(printer, ref, 0);
    } else if (state->facts[ref].is_scalar) {
        read_scalar(printer, ref, held);
    } else {
        ad_print_definition(printer, ref, "SLOT(%s, %u, @);\n", ad_c_type(held),
                            state->notes[ref].value);
    }
    return true;
}

static void write_live_out(ad_printer *printer, ad_ref ref)
{
    const ad_kernel_printing *state = printer->state;
    if (!state->notes[ref].is_listed || state->defers_effects)
        return;
    const bool is_integer = printer->ir->code.items[ref].type == AD_I64;
    const ad_holding stored = ad_in_lanes(printer, is_integer ? AD_I64 : AD_F64);
    ad_print(printer, "SLOT(%s, %u, @) = ", ad_c_type(stored), state->notes[ref].value);
    ad_print_as(printer, ref, stored, ";\n");
}

/* Constants and the like come before every nest: see kernels.c. The entry for an integer constant
 * only keeps the printer from writing it in place. */
const ad_dialect ad_cpu_dialect = {
    .type_of = type_of,
    .suffix_of = suffix_of,
    .print_like = print_like,
    .by_kind = {[AD_APPLY] = print_operation,           [AD_INTEGER] = print_integer_operation,
                [AD_INTEGER_CONSTANT] = write_live_out, [AD_INDEX] = ad_print_cpu_index,
                [AD_DRAW] = ad_print_cpu_draw,          [AD_LOAD] = ad_print_cpu_load,
                [AD_GATHER] = ad_print_cpu_load,        [AD_STORE] = ad_print_cpu_store,
                [AD_SCATTER] = ad_print_cpu_store,      [AD_SCATTER_ADD] = ad_print_cpu_store,
                [AD_CHECK] = ad_print_cpu_check,        [AD_STATUS] = ad_print_cpu_status,
                [AD_LOOP] = ad_print_cpu_loop,          [AD_IF] = ad_print_cpu_if,
                [AD_NEXT] = ad_print_cpu_next,          [AD_END] = ad_print_cpu_end,
                [AD_RESULT] = ad_print_cpu_result,      [AD_ARRAY] = ad_print_cpu_array,
                [AD_COLUMNS] = ad_print_cpu_array,      [AD_SHARED_COLUMNS] = ad_print_cpu_array,
                [AD_CONSTANTS] = ad_print_cpu_array,    [AD_GET] = ad_print_cpu_get,
                [AD_SET] = ad_print_cpu_write,          [AD_ADD_TO] = ad_print_cpu_write},
    .read_live_in = read_live_in,
    .write_live_out = write_live_out};
