/* The walk over instructions, the naming of values and the formatting that all dialects share. */
#include "backend/printer.h"

#include "ir/integers.h"
#include "ir/regions.h"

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
    free(printer->in_blocks.items);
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

static void append_string(ad_printer *printer, const char *string)
{
    append(printer, string, strlen(string));
}

/* C has no negative literals, and the least integer has no positive counterpart. */
static void append_literal(ad_printer *printer, int64_t integer)
{
    const bool is_least = integer == INT64_MIN;
    append_string(printer, integer < 0 ? "(-" : "");
    append_number(printer, (uint64_t)llabs(integer + is_least), 10);
    append_string(printer, is_least ? "LL - 1)" : integer < 0 ? "LL)" : "LL");
}

static bool is_written_in_place(const ad_printer *printer, ad_ref ref)
{
    const ad_kind kind = printer->ir->code.items[ref].kind;
    if (kind == AD_INTEGER_CONSTANT)
        return !printer->dialect->by_kind[kind];
    return kind == AD_CONSTANT && printer->dialect->constant_in_place;
}

static const char *suffix_of(const ad_printer *printer, ad_ref ref)
{
    return printer->dialect->suffix_of ? printer->dialect->suffix_of(printer, ref) : "";
}

static void append_value(ad_printer *printer, ad_ref ref)
{
    const ad_instr *instr = &printer->ir->code.items[ref];
    if (!is_written_in_place(printer, ref)) {
        append(printer, "v", 1);
        append_number(printer, printer->printed[ref].variable, 10);
        append_string(printer, suffix_of(printer, ref));
    } else if (instr->kind == AD_CONSTANT) {
        printer->dialect->constant_in_place(printer, instr);
    } else {
        append_literal(printer, instr->integer);
    }
}

static void append_conversion(ad_printer *printer, char conversion, va_list *arguments)
{
    if (conversion == 'v') {
        append_value(printer, va_arg(*arguments, ad_ref));
    } else if (conversion == 'i') {
        const ad_ref ref = va_arg(*arguments, ad_ref);
        if (ref)
            append_value(printer, ref);
        else
            append(printer, "0", 1);
    } else if (conversion == 'L') {
        append_literal(printer, va_arg(*arguments, int64_t));
    } else if (conversion == '>') {
        for (uint32_t level = 0; printer->dialect->indentation && level <= printer->depth; level++)
            append_string(printer, printer->dialect->indentation);
    } else if (conversion == 's') {
        append_string(printer, va_arg(*arguments, const char *));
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

static const char *type_of(const ad_printer *printer, ad_ref ref)
{
    const ad_dialect *dialect = printer->dialect;
    if (dialect->type_of)
        return dialect->type_of(printer, ref);
    return printer->ir->code.items[ref].type == AD_I64 ? dialect->integer_type : dialect->real_type;
}

static uint32_t begin_declaration(ad_printer *printer, ad_ref ref, const char *qualifier,
                                  const char *type)
{
    const uint32_t variable = ad_printer_new_number(printer);
    ad_printer_bind(printer, ref, variable);
    ad_print(printer, "%>%s%s v%u%s = ", qualifier, type, variable, suffix_of(printer, ref));
    return variable;
}

uint32_t ad_print_definition(ad_printer *printer, ad_ref ref, const char *format, ...)
{
    const uint32_t variable = begin_declaration(printer, ref, "const ", type_of(printer, ref));
    va_list arguments;
    va_start(arguments, format);
    append_formatted(printer, format, &arguments);
    va_end(arguments);
    return variable;
}

uint32_t ad_print_variable(ad_printer *printer, ad_ref ref, const char *format, ...)
{
    const uint32_t variable = begin_declaration(printer, ref, "", type_of(printer, ref));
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

static void print_integer_operation(ad_printer *printer, ad_ref ref)
{
    const ad_instr *instr = &printer->ir->code.items[ref];
    const ad_integer_op_info *info = &ad_integer_ops[ad_integer_op_of(instr)];
    ad_print_definition(printer, ref, "ad_%s(%i, %i, %i);\n", info->name, instr->args[0],
                        instr->args[1], instr->args[2]);
}

/* Ends the condition of a `for` or an `if`. */
static void print_unless_failed(ad_printer *printer)
{
    if (printer->dialect->has_not_failed)
        ad_print(printer, " && %s", printer->dialect->has_not_failed);
}

/* A counter that runs down is tested before it is lowered, so no bound makes it overflow. */
static void print_loop(ad_printer *printer, ad_ref ref)
{
    const ad_instr *loop = &printer->ir->code.items[ref];
    const ad_ref lower = loop->args[AD_LOWER_BOUND], upper = loop->args[AD_UPPER_BOUND];
    ad_print_variable(printer, ref, "%i;\n", loop->descending ? upper : lower);
    if (loop->descending)
        ad_print(printer, "%>for (; %v > %i", ref, lower);
    else
        ad_print(printer, "%>for (; %v < %i", ref, upper);
    print_unless_failed(printer);
    if (loop->descending)
        ad_print(printer, ";) {\n%>%s%v--;\n",
                 printer->dialect->indentation ? printer->dialect->indentation : "", ref);
    else
        ad_print(printer, "; %v++) {\n", ref);
}

static void print_if(ad_printer *printer, ad_ref ref)
{
    ad_print(printer, "%>if (%v != 0", printer->ir->code.items[ref].args[AD_VALUE]);
    print_unless_failed(printer);
    ad_print(printer, ") {\n");
}

static void print_next(ad_printer *printer, ad_ref ref)
{
    ad_print(printer, "%>%v = %v;\n", printer->ir->code.items[ref].args[AD_LINK], ref);
}

/* The printer's depth is already that outside the region. */
static void print_end(ad_printer *printer, ad_ref ref)
{
    const ad_instr *end = &printer->ir->code.items[ref];
    const char *more = printer->dialect->indentation ? printer->dialect->indentation : "";
    if (end->args[AD_VALUE])
        ad_print(printer, "%>%sif (%v != 0) { %v++; break; }\n", more, ref, end->args[AD_LINK]);
    ad_print(printer, "%>}\n");
}

static void print_result(ad_printer *printer, ad_ref ref)
{
    const ad_ref link = printer->ir->code.items[ref].args[AD_LINK];
    ad_printer_bind(printer, ref, printer->printed[link].variable);
}

static void print_nothing(ad_printer *printer, ad_ref ref)
{
    (void)printer, (void)ref;
}

/* Writes one instruction whose operands have been written, in the dialect's way or the printer's.
 */
static void print_by_kind(ad_printer *printer, ad_ref ref)
{
    static ad_instr_printer *const defaults[AD_KIND_COUNT] = {
        [AD_APPLY] = print_operation, [AD_INTEGER] = print_integer_operation,
        [AD_LOOP] = print_loop,       [AD_IF] = print_if,
        [AD_NEXT] = print_next,       [AD_END] = print_end,
        [AD_RESULT] = print_result,   [AD_BEGIN_REVERSE] = print_nothing};
    const ad_kind kind = printer->ir->code.items[ref].kind;
    if (printer->dialect->by_kind[kind])
        printer->dialect->by_kind[kind](printer, ref);
    else if (defaults[kind])
        defaults[kind](printer, ref);
    else
        printer->unknown_kind = ad_kinds[kind].name;
}

/* Writes what the region uses from outside, and returns the position of its end. */
static ad_ref print_outer_operands(ad_printer *printer, ad_ref opener)
{
    const ad_dialect *dialect = printer->dialect;
    for (ad_ref i = opener + 1, depth = 1;; i++) {
        const ad_instr *instr = &printer->ir->code.items[i];
        const bool is_first_value = instr->kind == AD_CARRY && depth == 1;
        for (int k = 0; k < AD_MAX_OPERANDS; k++) {
            const ad_ref operand = instr->args[k];
            if (operand < opener && (is_first_value || !dialect->is_written_at_use ||
                                     !dialect->is_written_at_use(printer, operand)))
                ad_print_instr(printer, operand);
        }
        depth += ad_instr_has(instr, AD_OPENS_REGION);
        depth -= instr->kind == AD_END;
        if (!depth)
            return i;
    }
}

/* Ends a declaration of the type of `like` with the value. */
static void print_initialiser(ad_printer *printer, ad_ref value, ad_ref like)
{
    if (printer->dialect->print_like)
        printer->dialect->print_like(printer, value, like);
    else
        ad_print(printer, printer->ir->code.items[like].type == AD_I64 ? "%i" : "%v", value);
    ad_print(printer, ";\n");
}

/* Names the operand of an AD_NEXT or an AD_END. All carries change at once, so an operand that is
 * itself held in one of the region's carries, from `first` to `last`, is copied. */
static void hold_operand(ad_printer *printer, ad_ref ref, uint32_t first, uint32_t last)
{
    const ad_instr *instr = &printer->ir->code.items[ref];
    const ad_ref operand = instr->args[AD_VALUE];
    ad_print_instr(printer, operand);
    const uint32_t variable = printer->printed[operand].variable;
    const bool converts = printer->dialect->print_like;
    if (!converts && operand && !is_written_in_place(printer, operand) &&
        (variable < first || variable > last)) {
        ad_printer_bind(printer, ref, variable);
        return;
    }
    const ad_ref like = converts ? ref : instr->kind == AD_END ? operand : instr->args[AD_LINK];
    begin_declaration(printer, ref, "const ", type_of(printer, like));
    print_initialiser(printer, operand, like);
}

static void print_region(ad_printer *printer, ad_ref opener)
{
    const ad_instr *code = printer->ir->code.items;
    const ad_ref end = print_outer_operands(printer, opener);
    const ad_ref carries = (ad_ref)ad_region_carries(printer->ir, opener);
    const uint32_t first_variable = printer->variable_count + 1;
    for (ad_ref c = opener + 1; c <= opener + carries; c++) {
        ad_print_variable(printer, c, "");
        print_initialiser(printer, code[c].args[AD_VALUE], c);
    }
    const uint32_t last_variable = printer->variable_count;
    print_by_kind(printer, opener);

    const size_t outside = printer->in_blocks.count;
    printer->depth++;
    for (ad_ref i = opener + carries + 1; i < end - carries; i++)
        ad_print_instr(printer, i);
    for (ad_ref i = end - carries; i <= end; i++)
        if (i < end || code[end].args[AD_VALUE])
            hold_operand(printer, i, first_variable, last_variable);
    for (ad_ref i = end - carries; i < end; i++)
        print_by_kind(printer, i);
    printer->depth--;
    print_by_kind(printer, end);
    printer->printed[end].function = printer->function_count;

    /* Values from outside that were written inside go out of scope with the block. */
    while (printer->in_blocks.count > outside) {
        const ad_ref ref = printer->in_blocks.items[--printer->in_blocks.count];
        if (ref < opener)
            printer->printed[ref].function = 0;
    }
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
    if (printer->depth)
        printer->failed |= !ad_vector_push(&printer->in_blocks, ref);
    if (dialect->read_live_in && dialect->read_live_in(printer, ref))
        return;
    printer->printed[ref].function = printer->function_count;
    ad_print_operands(printer, ref);
    const bool opens_region = ad_instr_has(&printer->ir->code.items[ref], AD_OPENS_REGION);
    if (opens_region)
        print_region(printer, ref);
    else
        print_by_kind(printer, ref);
    if (dialect->write_live_out && !opens_region)
        dialect->write_live_out(printer, ref);
}

ad_status ad_printer_take(ad_printer *printer, char **text)
{
    append(printer, "", 1);
    *text = printer->failed || printer->unknown_kind ? NULL : strdup(printer->text.items);
    printer->text.count = 0;
    if (printer->unknown_kind)
        return ad_fail(AD_ERROR_INTERNAL, "the printer's dialect cannot write the instruction %s",
                       printer->unknown_kind);
    return *text ? AD_OK : ad_fail_memory();
}
