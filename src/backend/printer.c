/* The walk over instructions, the naming of values and the formatting that all dialects share. */
#include "backend/printer.h"

#include <stdarg.h>
#include <string.h>

/* Pragmas are used because flags are not ours to choose: the user compiles an exported file, and
 * `cc` may be a site's wrapper that adds fast math after the JIT's own flags. */
const char ad_strict_arithmetic[] =
    "#if defined(__GNUC__) && !defined(__clang__)\n"
    "#pragma GCC optimize(\"fp-contract=off\", \"no-unsafe-math-optimizations\")\n"
    "#pragma GCC optimize(\"no-associative-math\", \"no-reciprocal-math\")\n"
    "#pragma GCC optimize(\"no-finite-math-only\", \"signed-zeros\")\n"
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
    "#endif\n";

void ad_printer_start(ad_printer *printer, const ad_dialect *dialect, void *state, const ad_ir *ir)
{
    printer->dialect = dialect;
    printer->state = state;
    printer->ir = ir;
    free(printer->printed);
    printer->printed = ad_array_new(ir->code.count, sizeof *printer->printed);
    printer->failed |= !printer->printed;
}

void ad_printer_free(ad_printer *printer)
{
    free(printer->text.items);
    free(printer->printed);
}

static void append(ad_printer *printer, const char *characters, size_t count)
{
    const size_t length = printer->text.count + count;
    if (length > printer->text.capacity && !ad_vector_reserve(&printer->text, length))
        printer->failed = true;
    if (printer->failed || !count)
        return;
    memcpy(printer->text.items + printer->text.count, characters, count);
    printer->text.count = length;
}

/* With snprintf in its place, printing would be most of a start from the disk cache. */
static inline void append_number(ad_printer *printer, uint64_t number, unsigned base)
{
    char digits[20]; /* as many as UINT64_MAX has */
    size_t first = sizeof digits;
    do {
        digits[--first] = "0123456789abcdef"[number % base];
        number /= base;
    } while (number);
    append(printer, digits + first, sizeof digits - first);
}

static bool is_written_in_place(const ad_printer *printer, ad_ref ref)
{
    return printer->dialect->constant_in_place && printer->ir->code.items[ref].kind == AD_CONSTANT;
}

static void append_value(ad_printer *printer, ad_ref ref)
{
    if (is_written_in_place(printer, ref)) {
        printer->dialect->constant_in_place(printer, &printer->ir->code.items[ref]);
    } else {
        append(printer, "v", 1);
        append_number(printer, printer->printed[ref].variable, 10);
    }
}

static void append_conversion(ad_printer *printer, char conversion, va_list *arguments)
{
    if (conversion == 'v') {
        append_value(printer, va_arg(*arguments, ad_ref));
    } else if (conversion == 's') {
        const char *string = va_arg(*arguments, const char *);
        append(printer, string, strlen(string));
    } else if (conversion == 'u') {
        append_number(printer, va_arg(*arguments, unsigned), 10);
    } else if (conversion == 'd') {
        const long long number = va_arg(*arguments, int);
        append(printer, "-", number < 0 ? 1 : 0);
        append_number(printer, (uint64_t)llabs(number), 10);
    } else {
        append_number(printer, va_arg(*arguments, uint64_t), conversion == 'X' ? 16 : 10);
    }
}

static void append_formatted(ad_printer *printer, const char *format, va_list *arguments)
{
    while (!printer->failed) {
        const char *percent = strchrnul(format, '%');
        append(printer, format, (size_t)(percent - format));
        if (!*percent)
            break;
        append_conversion(printer, percent[1], arguments);
        format = percent + 2;
    }
}

void ad_print(ad_printer *printer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append_formatted(printer, format, &arguments);
    va_end(arguments);
}

void ad_printer_bind(ad_printer *printer, ad_ref ref, uint32_t variable)
{
    if (ref && !printer->failed)
        printer->printed[ref] =
            (ad_printed){.function = printer->function_count, .variable = variable};
}

uint32_t ad_printer_new_number(ad_printer *printer)
{
    return ++printer->variable_count;
}

uint32_t ad_print_definition(ad_printer *printer, ad_ref ref, const char *format, ...)
{
    const uint32_t variable = ad_printer_new_number(printer);
    ad_printer_bind(printer, ref, variable);
    ad_print(printer, "%s v%u = ", printer->dialect->declaration, variable);
    va_list arguments;
    va_start(arguments, format);
    append_formatted(printer, format, &arguments);
    va_end(arguments);
    return variable;
}

void ad_print_begin_body(ad_printer *printer)
{
    printer->function_count++;
    printer->variable_count = 0;
}

static void print_operation(ad_printer *printer, ad_ref ref)
{
    const ad_instr *instr = &printer->ir->code.items[ref];
    ad_print_definition(printer, ref, "");
    printer->dialect->callee(printer, instr);
    for (int k = 0; k < AD_MIN(ad_ops[instr->op].arity, AD_MAX_OPERANDS); k++)
        ad_print(printer, k ? ", %v" : "%v", instr->args[k]);
    ad_print(printer, ");\n");
}

void ad_print_operands(ad_printer *printer, ad_ref ref)
{
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        ad_print_instr(printer, printer->ir->code.items[ref].args[k]);
}

void ad_print_instr(ad_printer *printer, ad_ref ref)
{
    const ad_dialect *dialect = printer->dialect;
    if (!ref || printer->failed || is_written_in_place(printer, ref) ||
        printer->printed[ref].function == printer->function_count)
        return;
    if (dialect->read_live_in && dialect->read_live_in(printer, ref))
        return;
    printer->printed[ref].function = printer->function_count;
    ad_print_operands(printer, ref);
    const ad_kind kind = printer->ir->code.items[ref].kind;
    if (kind == AD_APPLY)
        print_operation(printer, ref);
    else if (dialect->by_kind[kind])
        dialect->by_kind[kind](printer, ref);
    if (dialect->write_live_out)
        dialect->write_live_out(printer, ref);
}

ad_status ad_printer_take(ad_printer *printer, char **text)
{
    append(printer, "", 1);
    *text = printer->failed ? NULL : strdup(printer->text.items);
    printer->text.count = 0;
    return *text ? AD_OK : ad_fail_memory();
}
