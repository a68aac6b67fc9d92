/* ad_export: writes programs as one standalone file of C. The file has a preamble, the functions of
 * ops/special.h that libm lacks, a helper for each operation that is used, and then each function
 * with its sparsity pattern. Nothing is written until all the functions have been accepted. */
#include "backend/export/dialect.h"
#include "backend/export/names.h"
#include "base/cache/embedded.h"
#include "base/fpu.h"
#include "ir/integers.h"
#include "ir/passes/passes.h"
#include "ir/passes/relax.h"
#include "program/program.h"

extern const ad_embedded ad_export_headers; /* ops/special.h */

/* The value of each primitive as the table writes it: C in terms of a, b and c. */
static const char *const expressions[AD_OP_COUNT] = {
#define PRIMITIVE(NAME, name, shape, cost, flags, value, ...) [AD_OP_##NAME] = #value,
#define COMPOSITE(...)
#include "ops/table.def"
};

/* The function of each integer operation, as ops/integers.h defines it, with its macros expanded.
 */
#define TEXT(...) #__VA_ARGS__
#define EXPANDED_TEXT(...) TEXT(__VA_ARGS__)
static const char *const integer_functions[AD_INT_COUNT] = {
#define INTEGER(NAME, name, RESULT, operands, value)                                               \
    [AD_INT_##NAME] = EXPANDED_TEXT(AD_C_TYPE_##RESULT ad_##name AD_INTEGER_PARAMETERS operands {  \
        (void)b, (void)c;                                                                          \
        return value;                                                                              \
    }),
#include "ops/integers.def"
};

/* Which operations of each table the functions call. */
typedef struct used_operations {
    bool real[AD_OP_COUNT], integer[AD_INT_COUNT];
} used_operations;

static const char preamble[] =
    "/* Written by adtape " AD_VERSION ". It is C99, and needs only libm.\n"
    " *\n"
    " * A function returns 0, or 2 if a result is NaN or infinite. With any other status its\n"
    " * results are NaN: 1 if the point left the recorded path, 3 for a bad index, 4 for bad\n"
    " * bounds of a loop, 5 for a loop that did not end. A result may overwrite an argument. */\n"
    "#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)\n"
    "#error \"this file relies on NaN and infinity; compile it without fast math\"\n"
    "#endif\n"
    "#if defined(__GNUC__) && !defined(__clang__)\n"
    "/* It cannot see that a loop sets each element that a later one reads. */\n"
    "#pragma GCC diagnostic ignored \"-Wmaybe-uninitialized\"\n"
    "#endif\n";

/* What ops/special.h needs from the file that includes it. */
static const char definitions[] = "#ifdef __GNUC__\n"
                                  "#define AD_SPECIAL static inline __attribute__((unused))\n"
                                  "#else\n"
                                  "#define AD_SPECIAL static inline\n"
                                  "#endif\n"
                                  "#define AD_STANDALONE\n"
                                  "#include <math.h>\n\n";

/* Writes all that precedes the functions. */
static void write_head(const used_operations *used, FILE *stream)
{
    static const char *const parameters[] = {"", "double a", "double a, double b",
                                             "double a, double b, double c"};
    fprintf(stream, "%s%s%s%s\n", preamble, ad_strict_arithmetic, definitions,
            ad_export_headers.texts[0]);
    for (int op = 0; op < AD_OP_COUNT; op++)
        if (used->real[op])
            fprintf(stream, "AD_SPECIAL double ad_op_%s(%s) { return %s; }\n", ad_ops[op].name,
                    parameters[ad_ops[op].arity], expressions[op]);
    for (int op = 0; op < AD_INT_COUNT; op++)
        if (used->integer[op])
            fprintf(stream, "AD_SPECIAL %s\n", integer_functions[op]);
}

/* Prints the array NAME_PART. C has no empty arrays, so one without entries holds a 0. */
static void print_array(ad_printer *printer, const char *name, const char *part,
                        const int32_t *items, size_t count)
{
    ad_print(printer, "const long %s_%s[] = {", name, part);
    for (size_t i = 0; i < AD_MAX(count, 1); i++)
        ad_print(printer, "%s%d,", i % 16 ? " " : "\n    ", count ? items[i] : 0);
    ad_print(printer, "\n};\n");
}

static void print_pattern(ad_printer *printer, const char *name, const ad_pattern *pattern)
{
    ad_print(printer, "\nconst long %s_entry_count = %U;\n", name, (uint64_t)pattern->entry_count);
    print_array(printer, name, "rows", pattern->rows, pattern->entry_count);
    print_array(printer, name, "columns", pattern->columns, pattern->entry_count);
    print_array(printer, name, "row_starts", pattern->row_starts, pattern->row_count + 1);
}

/* The pattern describes the function's last result, which holds either its entries or the dense
 * matrix. */
static ad_status check_pattern(const ad_export_spec *function)
{
    const ad_pattern *pattern = function->pattern;
    const ad_ir *ir = &function->program->function;
    const size_t width =
        function->program->result_count ? ir->ports.items[ir->ports.count - 1].width : 0;
    if (width == pattern->entry_count || width == pattern->row_count * pattern->column_count)
        return AD_OK;
    return ad_fail(
        AD_ERROR_SHAPE,
        "the last result of \"%s\" has %zu values, but its pattern has %zu entries in %zu "
        "by %zu; give the pattern that came with the program",
        function->name, width, pattern->entry_count, pattern->row_count, pattern->column_count);
}

/* Checks one of the functions, and gives its code as it is to be printed. */
static ad_status prepare(const ad_export_spec *functions, size_t index, ad_ir *ir)
{
    const ad_export_spec *function = &functions[index];
    AD_TRY(ad_export_check_name(functions, index));
    if (!function->program)
        return ad_fail(AD_ERROR_ARGUMENT, "the program of \"%s\" is NULL", function->name);
    if (function->pattern)
        AD_TRY(check_pattern(function));
    AD_TRY(ad_ir_check_no_draws(&function->program->function, "exported C"));
    AD_TRY(ad_ir_to_primitives(&function->program->function, ir));
    for (size_t i = 0; i < ir->code.count; i++)
        if (ad_instr_has(&ir->code.items[i], AD_CALLS))
            return ad_fail(AD_ERROR_UNSUPPORTED,
                           "\"%s\" calls \"%.100s\", which cannot be written as C; write it with "
                           "ad_rule",
                           function->name,
                           ir->functions.items[ir->code.items[i].function]->spec.name);
    AD_TRY(ad_ir_contract(ir));
    if (!function->plain_products)
        return AD_OK;
    AD_TRY(ad_ir_relax(ir, &(bool){false}));
    return ad_ir_prune(ir);
}

ad_status ad_export(const ad_export_spec *functions, size_t count, FILE *stream)
{
    AD_HOLD_TRAPS;
    if (!stream || (count && !functions))
        return ad_fail_null("the functions and the stream");
    AD_SCOPED_PRINTER printer = {0};
    used_operations used = {0};
    for (size_t f = 0; f < count; f++) {
        AD_SCOPED_IR ir = {0};
        AD_TRY(prepare(functions, f, &ir));
        ad_export_print_function(&printer, &functions[f], &ir);
        if (functions[f].pattern)
            print_pattern(&printer, functions[f].name, functions[f].pattern);
        for (const ad_instr *instr = ir.code.items; instr < ir.code.items + ir.code.count; instr++)
            if (ad_instr_has(instr, AD_HAS_OP))
                (instr->kind == AD_APPLY ? used.real : used.integer)[instr->op] = true;
    }
    AD_SCOPED char *text = NULL;
    AD_TRY(ad_printer_take(&printer, &text));
    write_head(&used, stream);
    fputs(text, stream);
    if (fflush(stream) != 0 || ferror(stream))
        return ad_fail(AD_ERROR_IO, "the stream could not be written; check that it is open for "
                                    "writing, and has room");
    return AD_OK;
}
