/* Spells integers in CUDA C++. The GPU's registers have 32 bits, so a value whose range fits is an
 * int, and an operation on such values is written on ints. */
#include "gpu/dialect.h"
#include "gpu/indices.h"
#include "ir/integers.h"
#include "ir/ranges.h"

/* Whether the operation is a quotient or a remainder that C gives as the IR defines it. */
static bool divides_naturals(const ad_ir *ir, const ad_instr *instr)
{
    return ad_ir_range(ir, instr->args[0]).least >= 0 && ad_ir_range(ir, instr->args[1]).least >= 1;
}

/* The operation on ints, as a format for its two operands, or NULL if it must have 64 bits. */
static const char *narrow_format(const ad_ir *ir, ad_ref ref)
{
    static const char *const formats[AD_INT_COUNT] = {
        [AD_INT_ADD] = "(int)%i + (int)%i;\n",
        [AD_INT_SUB] = "(int)%i - (int)%i;\n",
        [AD_INT_MUL] = "(int)%i * (int)%i;\n",
        [AD_INT_DIV] = "(unsigned)%i / (unsigned)%i;\n",
        [AD_INT_MOD] = "ad_remainder_of_naturals(%i, %i);\n",
        [AD_INT_MIN] = "min((int)%i, (int)%i);\n",
        [AD_INT_MAX] = "max((int)%i, (int)%i);\n",
        [AD_INT_LT] = "(int)%i < (int)%i;\n",
        [AD_INT_LE] = "(int)%i <= (int)%i;\n",
        [AD_INT_EQ] = "(int)%i == (int)%i;\n"};
    const ad_instr *instr = &ir->code.items[ref];
    const ad_integer_op op = ad_integer_op_of(instr);
    if (!ad_index_is_narrow(ir, ref))
        return NULL;
    if (op == AD_INT_FROM_REAL)
        return "(int)%v;\n";
    if (!ad_index_is_narrow(ir, instr->args[0]) || !ad_index_is_narrow(ir, instr->args[1]) ||
        ((op == AD_INT_DIV || op == AD_INT_MOD) && !divides_naturals(ir, instr)))
        return NULL;
    return formats[op];
}

void ad_cuda_print_integer(ad_printer *printer, ad_ref ref)
{
    const ad_instr *instr = &printer->ir->code.items[ref];
    const ad_ref *args = instr->args;
    const char *format = narrow_format(printer->ir, ref);
    if (format)
        ad_print_definition(printer, ref, format, args[0], args[1]);
    else
        ad_print_definition(printer, ref, "ad_%s(%i, %i, %i);\n",
                            ad_integer_ops[ad_integer_op_of(instr)].name, args[0], args[1],
                            args[2]);
}

/* A loop's counter can end at either of its bounds. */
const char *ad_cuda_type_of(const ad_printer *printer, ad_ref ref)
{
    const ad_ir *ir = printer->ir;
    const ad_instr *instr = &ir->code.items[ref];
    if (instr->type != AD_I64)
        return "double";
    const bool is_narrow = instr->kind == AD_LOOP
                               ? ad_index_is_narrow(ir, instr->args[AD_LOWER_BOUND]) &&
                                     ad_index_is_narrow(ir, instr->args[AD_UPPER_BOUND])
                               : ad_index_is_narrow(ir, ref);
    return is_narrow ? "int" : "long long";
}
