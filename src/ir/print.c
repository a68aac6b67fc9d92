/* The listing of code, which looks like this:
 *
 *     bound form, rank 1, 0 numbers
 *     port0: 2 x float64, items adjacent
 *     port1: 1 x float64
 *
 *     v1 = load port0[1]
 *     v2 = exp v1  ; bit-exact
 *     v3 = lt v2, 0
 *     v4:  store port1[0], v2, skip v3  ; derivative-only */
#include "ir/print.h"

#include "ops/draws.h"

#include <inttypes.h>

/* Entry `index` of an array of names, or "?" if it has none. */
#define NAME_IN(names, index) ((size_t)(index) < AD_LENGTH(names) ? (names)[index] : "?")

static const char *op_name(unsigned op)
{
    return op < AD_OP_COUNT ? ad_ops[op].name : "?";
}

const char *ad_instr_name(const ad_instr *instr)
{
    if (instr->kind == AD_APPLY)
        return op_name(instr->op);
    return (unsigned)instr->kind < AD_KIND_COUNT ? ad_kinds[instr->kind].name : "?";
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
    fprintf(stream, "%s form, rank %d, %u numbers\n", NAME_IN(forms, ir->form), ir->rank,
            ir->numbers);
    for (uint32_t p = 0; p < ir->ports.count; p++) {
        const ad_port *port = &ir->ports.items[p];
        fprintf(stream, "port%u: %u x %s%s%s", p, port->width, NAME_IN(types, port->type),
                NAME_IN(orders, port->order), port->rewritten ? ", rewritten" : "");
        if (port->same_strides_distance)
            fprintf(stream, ", strides of port%u", p - port->same_strides_distance);
        fputc('\n', stream);
    }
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
        fprintf(stream, " %.17g", instr->constant);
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

/* An operand that may be left out, or that should not be there, shows only if it is there. */
static void print_operands(const ad_instr *instr, bool follows_immediate, FILE *stream)
{
    static const char *const labels[] = {
        [AD_OPERAND_UNUSED] = "unused ",   [AD_OPERAND_OF_OP] = "",
        [AD_OPERAND_VALUE] = "",           [AD_OPERAND_ROW] = "row ",
        [AD_OPERAND_UNBOUND_ROW] = "row ", [AD_OPERAND_SKIP] = "skip ",
        [AD_OPERAND_LINK] = "after "};
    const int arity = instr->op < AD_OP_COUNT ? ad_ops[instr->op].arity : AD_MAX_OPERANDS;
    const char *separator = follows_immediate ? ", " : " ";
    for (int k = 0; k < AD_MAX_OPERANDS; k++) {
        const ad_operand_role role = ad_kinds[instr->kind].operands[k];
        const bool is_required = role == AD_OPERAND_OF_OP ? k < arity : role == AD_OPERAND_VALUE;
        if (instr->args[k] != AD_REF_ZERO)
            fprintf(stream, "%s%sv%u", separator, labels[role], instr->args[k]);
        else if (is_required)
            fprintf(stream, "%s0", separator);
        else
            continue;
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

static void print_instr(const ad_instr *instr, ad_ref position, FILE *stream)
{
    if ((unsigned)instr->kind >= AD_KIND_COUNT) {
        fprintf(stream, "v%u = ?\n", position);
        return;
    }
    /* An effect has no value to name, but the verifier's messages give its position. */
    fprintf(stream, ad_has_effect(instr) ? "v%u:  %s" : "v%u = %s", position, ad_instr_name(instr));
    if (instr->kind != AD_APPLY && ad_instr_has(instr, AD_HAS_OP))
        fprintf(stream, " %s", op_name(instr->op));
    print_operands(instr, print_immediate(instr, stream), stream);
    print_notes(instr, stream);
    fputc('\n', stream);
}

void ad_ir_print(const ad_ir *ir, FILE *stream)
{
    print_declarations(ir, stream);
    fputc('\n', stream);
    for (ad_ref i = 1; i < ir->code.count; i++)
        print_instr(&ir->code.items[i], i, stream);
}
