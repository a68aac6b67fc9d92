/* The listing of code, which looks like this:
 *
 *     bound form, rank 1
 *     port0: 2 x float64, items adjacent
 *     port1: 1 x float64
 *
 *     v1 = load port0[1]
 *     v2 = exp v1  ; bit-exact
 *     v4 = lt v2, 0.5
 *     v5:  store port1[0], v2, skip v4  ; derivative-only */
#include "ir/print.h"

#include "ir/integers.h"
#include "ops/draws.h"

#include <float.h>
#include <inttypes.h>

/* Entry `index` of an array of names, or "?" if it has none. */
#define NAME_IN(names, index) ((size_t)(index) < AD_LENGTH(names) ? (names)[index] : "?")

static const char *op_name(unsigned op)
{
    return op < AD_OP_COUNT ? ad_ops[op].name : "?";
}

/* Writes no more digits than it takes to read the same number back. */
static void print_number(double value, FILE *stream)
{
    char text[32];
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    fputs(text, stream);
}

static void print_declarations(const ad_ir *ir, FILE *stream)
{
    static const char *const forms[] = {[AD_FORM_FUNCTION] = "function",
                                        [AD_FORM_PRIMITIVE] = "primitive",
                                        [AD_FORM_BOUND] = "bound",
                                        [AD_FORM_SPECULATIVE] = "speculative"};
    static const char *const types[] = {[AD_FLOAT64] = "float64",
                                        [AD_FLOAT32] = "float32",
                                        [AD_INT32] = "int32",
                                        [AD_INT64] = "int64"};
    static const char *const orders[] = {[AD_ORDER_ANY] = "",
                                         [AD_ORDER_ITEMS] = ", items adjacent",
                                         [AD_ORDER_COLUMNS] = ", columns adjacent"};
    fprintf(stream, "%s form, rank %d\n", NAME_IN(forms, ir->form), ir->rank);
    if (ir->numbers)
        fprintf(stream, "numbers given with each launch: %u\n", ir->numbers);
    for (uint32_t p = 0; p < ir->ports.count; p++) {
        const ad_port *port = &ir->ports.items[p];
        fprintf(stream, "port%u: %u x %s%s%s", p, port->width, NAME_IN(types, port->type),
                NAME_IN(orders, port->order), port->rewritten ? ", rewritten" : "");
        if (port->same_strides_distance)
            fprintf(stream, ", strides of port%u", p - port->same_strides_distance);
        fputc('\n', stream);
    }
    if (ir->constants.count)
        fprintf(stream, "constants in arrays: %zu\n", ir->constants.count);
    for (size_t f = 0; f < ir->functions.count; f++) {
        const ad_function *function = ir->functions.items[f];
        fprintf(stream, "function%zu: \"%s\", %zu inputs, %zu outputs\n", f, function->spec.name,
                function->inputs, function->outputs);
    }
}

/* Returns whether it wrote anything. */
static bool print_immediate(const ad_instr *instr, FILE *stream)
{
    switch (ad_kinds[instr->kind].immediate) {
    case AD_IMMEDIATE_NONE:
    case AD_IMMEDIATE_MARKS:
        return false;
    case AD_IMMEDIATE_CONSTANT:
        fputc(' ', stream);
        print_number(instr->constant, stream);
        break;
    case AD_IMMEDIATE_INTEGER:
        fprintf(stream, " %" PRId64, instr->integer);
        break;
    case AD_IMMEDIATE_STATUS:
        fprintf(stream, " status %" PRIu64, instr->status);
        break;
    case AD_IMMEDIATE_DIRECTION:
        fputs(instr->descending ? " down" : "", stream);
        return instr->descending;
    case AD_IMMEDIATE_ZEROED:
        fputs(instr->zeroed ? " zeroed" : "", stream);
        return instr->zeroed;
    case AD_IMMEDIATE_FIRST_CONSTANT:
        fprintf(stream, " from %u", instr->column);
        break;
    case AD_IMMEDIATE_DRAW:
        fprintf(stream, " %s %" PRIu64, instr->draw & AD_DRAW_NORMAL ? "normal" : "uniform",
                (uint64_t)(instr->draw % AD_DRAW_NORMAL));
        break;
    case AD_IMMEDIATE_COLUMN:
        fprintf(stream, " port%u[%u]", instr->port, instr->column);
        break;
    case AD_IMMEDIATE_DIMENSION:
        fprintf(stream, " %u", instr->dimension);
        break;
    case AD_IMMEDIATE_NUMBER:
        fprintf(stream, " %u", instr->number);
        break;
    case AD_IMMEDIATE_TALLY:
        fprintf(stream, " %u", instr->tally);
        break;
    case AD_IMMEDIATE_FUNCTION:
        fprintf(stream, " function%u", instr->function);
        break;
    case AD_IMMEDIATE_POSITION:
        fprintf(stream, " %u", instr->position);
        break;
    }
    return true;
}

static bool is_integer_op(const ad_instr *instr)
{
    return instr->kind == AD_INTEGER && ad_integer_op_of(instr) < AD_INT_COUNT;
}

static bool is_required(const ad_instr *instr, int k)
{
    const ad_operand_role role = ad_kinds[instr->kind].operands[k];
    if (is_integer_op(instr))
        return k < ad_integer_ops[ad_integer_op_of(instr)].arity;
    if (role == AD_OPERAND_OF_OP)
        return instr->op >= AD_OP_COUNT || k < ad_ops[instr->op].arity;
    if (instr->kind == AD_END || instr->kind == AD_DRAW || instr->kind == AD_ARRAY)
        return false;
    return role == AD_OPERAND_VALUE || role == AD_OPERAND_ANY || role == AD_OPERAND_INTEGER;
}

/* An operand that may be left out, or that should not be there, shows only if it is there. */
static void print_operands(const ad_ir *ir, const ad_instr *instr, bool follows_immediate,
                           FILE *stream)
{
    static const char *const labels[] = {
        [AD_OPERAND_UNUSED] = "unused ",   [AD_OPERAND_OF_OP] = "",
        [AD_OPERAND_VALUE] = "",           [AD_OPERAND_ROW] = "row ",
        [AD_OPERAND_UNBOUND_ROW] = "row ", [AD_OPERAND_SKIP] = "skip ",
        [AD_OPERAND_INTEGER] = "",         [AD_OPERAND_ANY] = "",
        [AD_OPERAND_ARRAY] = "",           [AD_OPERAND_LINK] = "of "};
    const char *separator = follows_immediate ? ", " : " ";
    for (int k = 0; k < AD_MAX_OPERANDS; k++) {
        const ad_operand_role role = ad_kinds[instr->kind].operands[k];
        const ad_ref operand = instr->args[k];
        if (operand == AD_REF_UNUSED && !is_required(instr, k))
            continue;
        fprintf(stream, "%s%s", separator,
                role == AD_OPERAND_LINK && ad_is_call_part(instr) ? "after " : labels[role]);
        if (operand < ir->code.count && ir->code.items[operand].kind == AD_CONSTANT)
            print_number(ir->code.items[operand].constant, stream);
        else if (operand < ir->code.count && ir->code.items[operand].kind == AD_INTEGER_CONSTANT)
            fprintf(stream, "%" PRId64, ir->code.items[operand].integer);
        else
            fprintf(stream, "v%u", operand);
        separator = ", ";
    }
}

static void print_notes(const ad_instr *instr, FILE *stream)
{
    const uint64_t marks = instr->kind == AD_APPLY ? instr->marks : 0;
    if (!marks && !instr->derivative_only && !instr->label)
        return;
    fprintf(stream, "  ;%s%s%s", instr->derivative_only ? " derivative-only" : "",
            marks & AD_BIT_EXACT ? " bit-exact" : "", marks & AD_CONTINUOUS ? " continuous" : "");
    if (instr->label)
        fprintf(stream, " label %u", (unsigned)instr->label);
}

void ad_ir_print_instr(const ad_ir *ir, ad_ref position, FILE *stream)
{
    const ad_instr *instr = &ir->code.items[position];
    if ((unsigned)instr->kind >= AD_KIND_COUNT) {
        fprintf(stream, "v%u = ?", position);
        return;
    }
    const char *name = instr->kind == AD_APPLY ? op_name(instr->op) : ad_kinds[instr->kind].name;
    if (is_integer_op(instr))
        name = ad_integer_ops[ad_integer_op_of(instr)].name;
    /* An effect has no value to name, but the verifier's messages give its position. */
    const bool is_named = ad_instr_has(instr, AD_HAS_VALUE | AD_IS_ARRAY | AD_PART_OF_CALL);
    fprintf(stream, is_named ? "v%u = %s" : "v%u:  %s", position, name);
    if (instr->kind == AD_REDUCE)
        fprintf(stream, " %s", op_name(instr->op));
    if (ad_instr_has(instr, AD_CHOOSES_TYPE) && instr->type == AD_I64)
        fputs(" i64", stream);
    print_operands(ir, instr, print_immediate(instr, stream), stream);
    if (ad_instr_has(instr, AD_HAS_SIZE))
        fprintf(stream, " (size %u)", instr->size);
    print_notes(instr, stream);
}

void ad_ir_print(const ad_ir *ir, FILE *stream)
{
    print_declarations(ir, stream);
    fputc('\n', stream);
    int depth = 0;
    for (ad_ref i = 0; i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        if (ad_is_constant(instr))
            continue;
        depth -= instr->kind == AD_END && depth > 0;
        fprintf(stream, "%*s", 2 * depth, "");
        ad_ir_print_instr(ir, i, stream);
        fputc('\n', stream);
        depth += instr->kind == AD_LOOP || instr->kind == AD_IF;
    }
}
