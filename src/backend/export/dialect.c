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

/* The dialect's state, for one function. */
typedef struct exporting {
    const ad_program *program;
    uint32_t label;     /* of the latest operation */
    bool defers_stores; /* an argument may yet be read, and a result may overwrite it */
} exporting;

/* An integer in hexadecimal times a power of two is exact, and needs no decimal point. */
static void print_number(ad_printer *printer, double value)
{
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

static void print_constant(ad_printer *printer, const ad_instr *instr)
{
    print_number(printer, instr->constant);
}

static void print_operation(ad_printer *printer, ad_ref ref)
{
    exporting *state = printer->state;
    const ad_instr *instr = &printer->ir->code.items[ref];
    if (instr->label != state->label) {
        state->label = instr->label;
        ad_print(printer, "%>/* ");
        ad_export_escape(printer, instr->label
                                      ? ad_labels_text(&state->program->labels, instr->label)
                                      : "no label");
        ad_print(printer, " */\n");
    }
    ad_print_definition(printer, ref, "ad_op_%s(", ad_ops[instr->op].name);
    for (int k = 0; k < AD_MIN(ad_ops[instr->op].arity, AD_MAX_OPERANDS); k++)
        ad_print(printer, k ? ", %v" : "%v", instr->args[k]);
    ad_print(printer, ");\n");
}

static void print_load(ad_printer *printer, ad_ref ref)
{
    const ad_instr *load = &printer->ir->code.items[ref];
    ad_print_definition(printer, ref, "argument_%u[%u];\n", load->port, load->column);
}

/* Gives an instruction that declares an array the name of a variable. */
static void name_array(ad_printer *printer, ad_ref ref)
{
    ad_printer_bind(printer, ref, ad_printer_new_number(printer));
}

static void print_columns(ad_printer *printer, ad_ref ref)
{
    const ad_instr *columns = &printer->ir->code.items[ref];
    name_array(printer, ref);
    ad_print(printer, "%>const double *const %v = argument_%u + %u;\n", ref, columns->port,
             columns->column);
}

static void print_constants(ad_printer *printer, ad_ref ref)
{
    enum {
        PER_LINE = 4
    };
    const ad_instr *array = &printer->ir->code.items[ref];
    name_array(printer, ref);
    ad_print(printer, "%>static const double %v[] = {", ref);
    for (uint32_t k = 0; k < array->size; k++) {
        ad_print(printer, k % PER_LINE ? " " : "\n%>    ");
        print_number(printer, printer->ir->constants.items[array->column + k]);
        ad_print(printer, ",");
    }
    ad_print(printer, "\n%>};\n");
}

/* An array whose size is computed has a variable length, which C does not allow to be 0. */
static void print_array(ad_printer *printer, ad_ref ref)
{
    const ad_instr *array = &printer->ir->code.items[ref];
    const ad_ref needed = array->args[0];
    name_array(printer, ref);
    if (needed == AD_REF_UNUSED) {
        ad_print(printer, "%>double %v[%u]%s;\n", ref, array->size, array->zeroed ? " = {0}" : "");
        return;
    }
    ad_print(printer, "%>double %v[%i + 1];\n", ref, needed);
    if (array->zeroed)
        ad_print(printer, "%>for (long long i = 0; i < %i; i++)\n%>    %v[i] = 0;\n", needed, ref);
}

static void print_access(ad_printer *printer, ad_ref ref)
{
    const ad_instr *access = &printer->ir->code.items[ref];
    const ad_ref array = access->args[AD_THE_ARRAY], index = access->args[AD_THE_INDEX];
    if (access->kind == AD_GET)
        ad_print_definition(printer, ref, "%v[%i];\n", array, index);
    else
        ad_print(printer, "%>%v[%i] %s %v;\n", array, index,
                 access->kind == AD_SET ? "=" : "+=", access->args[AD_THE_ELEMENT]);
}

/* Writes a store, from `source`. A program's ports are its arguments and then its results. */
static void print_store_from(ad_printer *printer, const ad_instr *store, ad_ref source)
{
    const exporting *state = printer->state;
    const uint32_t result = store->port - (uint32_t)state->program->argument_count;
    if (store->kind == AD_STORE)
        ad_print(printer, "%>result_%u[%u] = %v;\n", result, store->column, source);
    else
        ad_print(printer, "%>for (long i = 0; i < %u; i++)\n%>    result_%u[%u + i] = %v[i];\n",
                 store->size, result, store->column, source);
}

/* An array that must wait to be stored is copied, since the code may go on to change it. */
static void print_store(ad_printer *printer, ad_ref ref)
{
    const ad_instr *store = &printer->ir->code.items[ref];
    if (!((const exporting *)printer->state)->defers_stores) {
        print_store_from(printer, store, store->args[0]);
    } else if (store->kind == AD_STORE_ARRAY) {
        name_array(printer, ref);
        ad_print(printer,
                 "%>double %v[%u];\n%>for (long i = 0; i < %u; i++)\n%>    %v[i] = %v[i];\n", ref,
                 store->size, store->size, ref, store->args[AD_THE_ARRAY]);
    }
}

static void print_check(ad_printer *printer, ad_ref ref)
{
    const ad_instr *check = &printer->ir->code.items[ref];
    ad_print(printer, "%>status = status || %v != 0 ? status : %d;\n", check->args[AD_VALUE],
             check->kind == AD_GUARD ? AD_ITEM_DIVERGED : (int)check->status);
}

static const ad_dialect exported_c = {.real_type = "double",
                                      .integer_type = "long long",
                                      .indentation = "    ",
                                      .constant_in_place = print_constant,
                                      .has_not_failed = "!status",
                                      .by_kind = {[AD_APPLY] = print_operation,
                                                  [AD_LOAD] = print_load,
                                                  [AD_STORE] = print_store,
                                                  [AD_STORE_ARRAY] = print_store,
                                                  [AD_COLUMNS] = print_columns,
                                                  [AD_CONSTANTS] = print_constants,
                                                  [AD_ARRAY] = print_array,
                                                  [AD_GET] = print_access,
                                                  [AD_SET] = print_access,
                                                  [AD_ADD_TO] = print_access,
                                                  [AD_GUARD] = print_check,
                                                  [AD_CHECK] = print_check}};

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

/* A result may overwrite an argument. So all loads come first, and the stores that come before the
 * last read of an array of columns are moved to the end. */
static void print_statements(ad_printer *printer, const ad_ir *ir)
{
    const ad_instr *code = ir->code.items;
    ad_ref last_read = AD_REF_NONE;
    ad_print_begin_body(printer);
    for (ad_ref i = 1; i < ir->code.count; i++) {
        if (code[i].kind == AD_LOAD)
            ad_print_instr(printer, i);
        if (code[i].kind == AD_GET && code[code[i].args[AD_THE_ARRAY]].kind == AD_COLUMNS)
            last_read = i;
    }
    for (ad_ref i = 1; i < ir->code.count; i++) {
        ((exporting *)printer->state)->defers_stores = i < last_read;
        ad_print_instr(printer, i);
    }
    for (ad_ref i = 1; i < last_read; i++)
        if (code[i].kind == AD_STORE || code[i].kind == AD_STORE_ARRAY)
            print_store_from(printer, &code[i], code[i].kind == AD_STORE ? code[i].args[0] : i);
}

/* Prints the end of the function, which works out its status. */
static void print_return(ad_printer *printer, const ad_program *program, const ad_ir *ir)
{
    for (uint32_t r = 0; r < program->result_count; r++)
        ad_print(printer,
                 "    for (long i = 0; i < %u; i++) {\n"
                 "        if (status)\n"
                 "            result_%u[i] = (double)NAN;\n"
                 "        nonfinite |= !isfinite(result_%u[i]);\n"
                 "    }\n",
                 ir->ports.items[program->argument_count + r].width, r, r);
    ad_print(printer, "    return status ? status : nonfinite ? %d : %d;\n}\n", AD_ITEM_NONFINITE,
             AD_ITEM_OK);
}

/* Tells the reader how much stack the function may need beyond its scalars. An array whose size is
 * computed takes its greatest only if a loop runs up to its limit on turns. */
static void print_stack_use(ad_printer *printer, const ad_ir *ir)
{
    uint64_t fixed = 0, computed = 0;
    for (const ad_instr *instr = ir->code.items; instr < ir->code.items + ir->code.count; instr++)
        if (instr->kind == AD_ARRAY && instr->args[0] != AD_REF_UNUSED)
            computed += ((uint64_t)instr->size + 1) * sizeof(double);
        else if (instr->kind == AD_ARRAY || instr->kind == AD_STORE_ARRAY)
            fixed += instr->size * sizeof(double);
    if (!fixed && !computed)
        return;
    ad_print(printer, "\n/* Its arrays take at most %U bytes of stack", fixed + computed);
    if (computed)
        ad_print(printer, ", of which %U depend on the turns taken", computed);
    ad_print(printer, ". */");
}

void ad_export_print_function(ad_printer *printer, const ad_export_spec *function, const ad_ir *ir)
{
    const ad_program *program = function->program;
    exporting state = {.program = program};
    ad_printer_start(printer, &exported_c, &state, ir);
    print_stack_use(printer, ir);
    /* The declaration and the casts to void keep the user's compiler from warning. */
    print_signature(printer, function, ir);
    ad_print(printer, ";\n");
    print_signature(printer, function, ir);
    ad_print(printer, "\n{\n    int status = 0, nonfinite = 0;\n");
    for (uint32_t a = 0; a < program->argument_count; a++)
        ad_print(printer, "    (void)argument_%u;\n", a);
    print_statements(printer, ir);
    print_return(printer, program, ir);
}
