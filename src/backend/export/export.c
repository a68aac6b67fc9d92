/* Writes lowered function form as C: one statement for each instruction. The operations
 * are the table's own expressions, and the functions that libm lacks are ops/special.h. */
#include "backend/export/names.h"
#include "base/fpu.h"

#include "base/cache/embedded.h"
#include "ir/passes/passes.h"
#include "program/program.h"

#include <adtape/batch.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

extern const ad_embedded ad_export_headers; /* ops/special.h */

static const char *const expressions[AD_OP_COUNT] = {
#define PRIMITIVE(NAME, name, shape, cost, flags, value, ...) [AD_OP_##NAME] = #value,
#define COMPOSITE(...)
#include "ir/passes/relax.h"
#include "ops/table.def"
};

static const char preamble[] =
    "/* Written by adtape " AD_VERSION ". It is C99, and needs only libm.\n"
    " *\n"
    " * A function returns 0, or 1 if the point left the recorded path and its results are\n"
    " * NaN, or 2 if a result is NaN or infinite. A result may overwrite an argument. */\n"
    "#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)\n"
    "#error \"this file relies on NaN and infinity; compile it without fast math\"\n"
    "#endif\n"
    "#if defined(__GNUC__) && !defined(__clang__)\n"
    "#pragma GCC optimize(\"fp-contract=off\", \"no-unsafe-math-optimizations\")\n"
    "#pragma GCC optimize(\"no-associative-math\", \"no-reciprocal-math\", \"signed-zeros\")\n"
    "#else\n"
    "#ifdef __clang__\n"
    "/* Without the second, -ffp-contract=fast would prevail. Not every target has them. */\n"
    "#pragma clang diagnostic push\n"
    "#pragma clang diagnostic ignored \"-Wignored-pragmas\"\n"
    "#pragma float_control(precise, on)\n"
    "#pragma clang fp exceptions(maytrap)\n"
    "#pragma clang diagnostic pop\n"
    "#endif\n"
    "#pragma STDC FP_CONTRACT OFF\n"
    "#endif\n"
    "#ifdef __GNUC__\n"
    "#define AD_SPECIAL static inline __attribute__((unused))\n"
    "#else\n"
    "#define AD_SPECIAL static inline\n"
    "#endif\n"
    "#define AD_STANDALONE\n"
    "#include <math.h>\n\n";

static void write_helpers(const ad_ir *codes, size_t count, FILE *stream)
{
    static const char *const parameters[] = {"", "double a", "double a, double b",
                                             "double a, double b, double c"};
    bool used[AD_OP_COUNT] = {0};
    for (const ad_ir *ir = codes; ir < codes + count; ir++)
        for (size_t i = 0; i < ir->code.count; i++)
            used[ir->code.items[i].op] |= ir->code.items[i].kind == AD_APPLY;
    fputs(preamble, stream);
    fprintf(stream, "%s\n", ad_export_headers.texts[0]);
    for (int op = 0; op < AD_OP_COUNT; op++)
        if (used[op])
            fprintf(stream, "AD_SPECIAL double ad_op_%s(%s) { return %s; }\n", ad_ops[op].name,
                    parameters[ad_ops[op].arity], expressions[op]);
}

/* Exact, and without the decimal point that a locale would change. */
static void write_constant(double value, FILE *stream)
{
    fputs(signbit(value) ? "-" : "", stream);
    if (!isfinite(value)) {
        fputs(isnan(value) ? "(double)NAN" : "(double)INFINITY", stream);
        return;
    }
    int exponent;
    uint64_t digits = (uint64_t)ldexp(frexp(fabs(value), &exponent), 53);
    for (exponent -= 53; digits && digits % 2 == 0; digits /= 2)
        exponent++;
    fprintf(stream, "0x%" PRIx64 "p%d", digits, digits ? exponent : 0);
}

static void write_operand(const ad_ir *ir, ad_ref ref, FILE *stream)
{
    if (ir->code.items[ref].kind == AD_CONSTANT)
        write_constant(ir->code.items[ref].constant, stream);
    else
        fprintf(stream, "v%u", ref);
}

static void write_instr(const ad_program *program, const ad_ir *ir, ad_ref i, FILE *stream)
{
    const ad_instr *instr = &ir->code.items[i];
    if (instr->kind == AD_LOAD) {
        fprintf(stream, "    const double v%u = argument_%u[%u];\n", i, instr->port, instr->column);
    } else if (instr->kind == AD_APPLY) {
        fprintf(stream, "    const double v%u = ad_op_%s(", i, ad_ops[instr->op].name);
        for (int k = 0; k < ad_ops[instr->op].arity; k++) {
            fputs(k ? ", " : "", stream);
            write_operand(ir, instr->args[k], stream);
        }
        fputs(");\n", stream);
    } else if (instr->kind == AD_STORE) {
        fprintf(stream, "    result_%zu[%u] = ", instr->port - program->argument_count,
                instr->column);
        write_operand(ir, instr->args[AD_VALUE], stream);
        fputs(";\n", stream);
    } else if (instr->kind == AD_GUARD) {
        fputs("    diverged |= ", stream);
        write_operand(ir, instr->args[AD_VALUE], stream);
        fputs(" == 0;\n", stream);
    }
}

static void write_signature(const ad_export_spec *function, FILE *stream)
{
    const ad_program *program = function->program;
    const ad_ir *ir = &program->function;
    fprintf(stream, "\nint %s(%s", function->name, ir->ports.count ? "" : "void");
    for (size_t p = 0; p < ir->ports.count; p++) {
        const bool is_result = p >= program->argument_count;
        fprintf(stream, "%s\n    %s_%zu /* %u */", p ? "," : "",
                is_result ? "double *result" : "const double *argument",
                is_result ? p - program->argument_count : p, ir->ports.items[p].width);
    }
    fputs(")", stream);
}

static void write_function(const ad_export_spec *function, const ad_ir *ir, FILE *stream)
{
    const ad_program *program = function->program;
    write_signature(function, stream);
    fputs(";\n", stream);
    write_signature(function, stream);
    fputs("\n{\n    int diverged = 0, nonfinite = 0;\n", stream);
    for (size_t a = 0; a < program->argument_count; a++)
        fprintf(stream, "    (void)argument_%zu;\n", a);
    /* All loads come first, since a result may overwrite an argument. */
    for (ad_ref i = 1; i < ir->code.count; i++)
        if (ir->code.items[i].kind == AD_LOAD)
            write_instr(program, ir, i, stream);
    for (ad_ref i = 1, label = 0; i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        if (instr->kind == AD_APPLY && instr->label != label) {
            label = instr->label;
            fputs("    /* ", stream);
            ad_export_escape(label ? ad_labels_text(&program->labels, label) : "no label", stream);
            fputs(" */\n", stream);
        }
        if (instr->kind != AD_LOAD)
            write_instr(program, ir, i, stream);
    }
    for (size_t r = 0; r < program->result_count; r++)
        fprintf(stream,
                "    for (long i = 0; i < %u; i++) {\n"
                "        if (diverged)\n"
                "            result_%zu[i] = (double)NAN;\n"
                "        nonfinite |= !isfinite(result_%zu[i]);\n"
                "    }\n",
                ir->ports.items[program->argument_count + r].width, r, r);
    fprintf(stream, "    return diverged ? %d : nonfinite ? %d : %d;\n}\n", AD_ITEM_DIVERGED,
            AD_ITEM_NONFINITE, AD_ITEM_OK);
}

/* C has no empty arrays, so one without entries holds a 0. */
static void write_array(const char *name, const char *part, const int32_t *items, size_t count,
                        FILE *stream)
{
    fprintf(stream, "const long %s_%s[] = {", name, part);
    for (size_t i = 0; i < AD_MAX(count, 1); i++)
        fprintf(stream, "%s%" PRId32 ",", i % 16 ? " " : "\n    ", count ? items[i] : 0);
    fputs("\n};\n", stream);
}

static void write_pattern(const char *name, const ad_pattern *pattern, FILE *stream)
{
    fprintf(stream, "\nconst long %s_entry_count = %zu;\n", name, pattern->entry_count);
    write_array(name, "rows", pattern->rows, pattern->entry_count, stream);
    write_array(name, "columns", pattern->columns, pattern->entry_count, stream);
    write_array(name, "row_starts", pattern->row_starts, pattern->row_count + 1, stream);
}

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

static ad_status prepare(const ad_export_spec *functions, size_t index, ad_ir *ir)
{
    const ad_export_spec *function = &functions[index];
    AD_TRY(ad_export_check_name(functions, index));
    if (!function->program)
        return ad_fail(AD_ERROR_ARGUMENT, "the program of \"%s\" is NULL", function->name);
    if (function->pattern)
        AD_TRY(check_pattern(function));
    AD_TRY(ad_ir_check_no_draws(&function->program->function, "exported C"));
    AD_TRY(ad_ir_lower(&function->program->function, ir));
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

static ad_status write_file(const ad_export_spec *functions, size_t count, ad_ir *codes,
                            FILE *stream)
{
    for (size_t f = 0; f < count; f++)
        AD_TRY(prepare(functions, f, &codes[f]));
    write_helpers(codes, count, stream);
    for (size_t f = 0; f < count; f++) {
        write_function(&functions[f], &codes[f], stream);
        if (functions[f].pattern)
            write_pattern(functions[f].name, functions[f].pattern, stream);
    }
    if (fflush(stream) != 0 || ferror(stream))
        return ad_fail(AD_ERROR_IO, "the stream could not be written; check that it is open for "
                                    "writing, and has room");
    return AD_OK;
}

ad_status ad_export(const ad_export_spec *functions, size_t count, FILE *stream)
{
    AD_HOLD_TRAPS;
    if (!stream || (count && !functions))
        return ad_fail_null("the functions and the stream");
    AD_SCOPED ad_ir *codes = ad_array_new(count, sizeof *codes);
    if (!codes)
        return ad_fail_memory();
    const ad_status status = write_file(functions, count, codes, stream);
    for (size_t f = 0; f < count; f++)
        ad_ir_free(&codes[f]);
    return status;
}
