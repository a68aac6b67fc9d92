/* The printer's dialect for exported C, which people read as well as compile. So it is indented,
 * has its constants in place, and shows the user's labels as comments:
 *
 *     const double v1 = argument_0[0];
 *     const double v2 = ad_op_mul(v1, 0x3p-1);
 *     result_0[0] = v2; */
#include "backend/export/dialect.h"

#include "backend/export/names.h"
#include "program/program.h"

#include <adtape/batch.h>
#include <float.h>
#include <math.h>

/* An integer in hexadecimal times a power of two is exact, and needs no decimal point. */
static void print_constant(ad_printer *printer, const ad_instr *instr)
{
    const double value = instr->constant;
    ad_print(printer, signbit(value) ? "-" : "");
    if (!isfinite(value)) {
        ad_print(printer, isnan(value) ? "(double)NAN" : "(double)INFINITY");
        return;
    }
    int exponent;
    uint64_t digits = (uint64_t)ldexp(frexp(fabs(value), &exponent), DBL_MANT_DIG);
    for (exponent -= DBL_MANT_DIG; digits && digits % 2 == 0; digits /= 2)
        exponent++;
    ad_print(printer, "0x%Xp%d", digits, digits ? exponent : 0);
}

static void print_callee(ad_printer *printer, const ad_instr *instr)
{
    ad_print(printer, "ad_op_%s(", ad_ops[instr->op].name);
}

static void print_load(ad_printer *printer, ad_ref ref)
{
    const ad_instr *load = &printer->ir->code.items[ref];
    ad_print_definition(printer, ref, "argument_%u[%u];\n", load->port, load->column);
}

/* A program's ports are its arguments and then its results. */
static void print_store(ad_printer *printer, ad_ref ref)
{
    const ad_program *program = printer->state;
    const ad_instr *store = &printer->ir->code.items[ref];
    ad_print(printer, "    result_%u[%u] = %v;\n", store->port - (uint32_t)program->argument_count,
             store->column, store->args[AD_VALUE]);
}

static void print_guard(ad_printer *printer, ad_ref ref)
{
    ad_print(printer, "    diverged |= %v == 0;\n", printer->ir->code.items[ref].args[AD_VALUE]);
}

static const ad_dialect exported_c = {
    .real_type = "double",
    .integer_type = "long long",
    .indentation = "    ",
    .constant_in_place = print_constant,
    .callee = print_callee,
    .by_kind = {[AD_LOAD] = print_load, [AD_STORE] = print_store, [AD_GUARD] = print_guard}};

static void print_signature(ad_printer *printer, const ad_export_spec *function, const ad_ir *ir)
{
    const uint32_t arguments = (uint32_t)function->program->argument_count;
    ad_print(printer, "\nint %s(%s", function->name, ir->ports.count ? "" : "void");
    for (uint32_t p = 0; p < ir->ports.count; p++)
        ad_print(printer, "%s\n    %s_%u /* %u */", p ? "," : "",
                 p < arguments ? "const double *argument" : "double *result",
                 p < arguments ? p : p - arguments, ir->ports.items[p].width);
    ad_print(printer, ")");
}

static void print_statements(ad_printer *printer, const ad_program *program, const ad_ir *ir)
{
    ad_print_begin_body(printer);
    /* All loads come first, since a result may overwrite an argument. */
    for (ad_ref i = 1; i < ir->code.count; i++)
        if (ir->code.items[i].kind == AD_LOAD)
            ad_print_instr(printer, i);
    uint32_t label = 0;
    for (ad_ref i = 1; i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        if (instr->kind == AD_APPLY && instr->label != label) {
            label = instr->label;
            ad_print(printer, "    /* ");
            ad_export_escape(printer, label ? ad_labels_text(&program->labels, label) : "no label");
            ad_print(printer, " */\n");
        }
        ad_print_instr(printer, i);
    }
}

/* Prints the end of the function, which works out its status. */
static void print_return(ad_printer *printer, const ad_program *program, const ad_ir *ir)
{
    for (uint32_t r = 0; r < program->result_count; r++)
        ad_print(printer,
                 "    for (long i = 0; i < %u; i++) {\n"
                 "        if (diverged)\n"
                 "            result_%u[i] = (double)NAN;\n"
                 "        nonfinite |= !isfinite(result_%u[i]);\n"
                 "    }\n",
                 ir->ports.items[program->argument_count + r].width, r, r);
    ad_print(printer, "    return diverged ? %d : nonfinite ? %d : %d;\n}\n", AD_ITEM_DIVERGED,
             AD_ITEM_NONFINITE, AD_ITEM_OK);
}

void ad_export_print_function(ad_printer *printer, const ad_export_spec *function, const ad_ir *ir)
{
    const ad_program *program = function->program;
    ad_printer_start(printer, &exported_c, (void *)program, ir);
    /* The declaration and the casts to void keep the user's compiler from warning. */
    print_signature(printer, function, ir);
    ad_print(printer, ";\n");
    print_signature(printer, function, ir);
    ad_print(printer, "\n{\n    int diverged = 0, nonfinite = 0;\n");
    for (uint32_t a = 0; a < program->argument_count; a++)
        ad_print(printer, "    (void)argument_%u;\n", a);
    print_statements(printer, program, ir);
    print_return(printer, program, ir);
}
