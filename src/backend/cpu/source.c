/* Writes the C source of a plan's kernels: the frame of each function around the statements that
 * the dialect spells, and then one file with each distinct function once.
 *
 * A kernel without regions follows the rule of ir/passes/relax.h, one vector at a time: it leaves
 * out the repairs of products, tests for a NaN, and only after that test stores anything. A nest
 * cannot put off its effects, so it tests each product that still has a repair. */
#include "backend/cpu/dialect.h"
#include "base/cache/embedded.h"
#include "ir/passes/relax.h"
#include "ir/regions.h"

#include <string.h>

extern const ad_embedded ad_cpu_headers; /* kernel_call.h, and the files of prelude/ */

/* Finds the fewest values that show a NaN whenever one of the kernel's relaxed products gives one.
 * In `a * b + c` that is the sum alone. Returns whether there are any. */
static bool find_values_to_test(const ad_ir *ir, const ad_cpu_kernel *kernel,
                                ad_kernel_notes *notes)
{
    bool has_relaxed_product = false;
    for (ad_ref i = kernel->begin; i < kernel->end; i++) {
        const ad_instr *instr = &ir->code.items[i];
        if (instr->kind != AD_APPLY)
            continue;
        notes[i].may_need_repair = ad_op_has(instr->op, AD_REPAIRED);
        has_relaxed_product |= notes[i].may_need_repair;
        const bool passes_nan = ad_op_has(ad_op_relaxed(instr->op), AD_PASSES_NAN);
        for (int k = 0; k < AD_MAX_OPERANDS && passes_nan; k++) {
            const ad_ref operand = instr->args[k];
            notes[i].may_need_repair |= operand >= kernel->begin && notes[operand].may_need_repair;
            notes[operand].is_tested = false;
        }
        notes[i].is_tested = notes[i].may_need_repair;
    }
    return has_relaxed_product;
}

/* Prints the test for a NaN, and then the effects that have waited for it. */
static void print_test_and_effects(ad_printer *printer)
{
    ad_kernel_printing *state = printer->state;
    const ad_cpu_kernel *kernel = state->kernel;
    ad_print(printer, "const all_real tested = ");
    for (ad_ref i = kernel->begin; i < kernel->end; i++)
        if (state->notes[i].is_tested)
            ad_print(printer, "+%v", i);
    ad_print(printer, ";\nREDO_IF_NAN(tested)\n");
    state->defers_effects = false;
    for (ad_ref i = kernel->begin; i < kernel->end; i++)
        if (printer->ir->code.items[i].kind == AD_STORE)
            ad_print_instr(printer, i);
        else
            printer->dialect->write_live_out(printer, i);
}

/* Opens the loop over the groups. A scalar is the same for all of them, so it is read before. */
static void print_head(ad_printer *printer, const ad_cpu_kernels *kernels)
{
    ad_kernel_printing *state = printer->state;
    const ad_cpu_kernel *kernel = state->kernel;
    ad_print_begin_body(printer);
    ad_print(printer, "GROUP_OF(%u%s, %d)\n", state->vectors, state->is_lone ? "" : " * WIDTH",
             state->defers_effects);
    for (uint32_t a = kernel->access_count; a-- > 0;)
        state->notes[kernels->accesses.items[kernel->first_access + a]].access = a;
    for (uint32_t v = 0; v < kernel->value_count; v++) {
        const ad_ref ref = kernels->values.items[kernel->first_value + v];
        state->notes[ref].is_listed = true;
        state->notes[ref].value = v;
        if (state->facts[ref].is_scalar)
            ad_print_instr(printer, ref);
    }
    const ad_holding truths = ad_in_lanes(printer, AD_BOOL);
    state->live = ad_printer_new_number(printer);
    ad_print(printer, "EACH_GROUP\nconst %s m%u_@ = %s%s(@);\n", ad_c_type(truths), state->live,
             ad_prefix(truths), kernel->is_nest ? "live" : "items");
    if (state->has_checks)
        ad_print(printer, "%s ok_@ = m%u_@;\n", ad_c_type(truths), state->live);
}

/* Prints all of a kernel's function but its name. */
static void print_body(ad_printer *printer, const ad_cpu_kernels *kernels,
                       const ad_cpu_kernel *kernel, bool is_lone)
{
    ad_kernel_printing *state = printer->state;
    const ad_ir *ir = printer->ir;
    state->kernel = kernel;
    state->is_lone = is_lone;
    state->vectors = is_lone ? 1 : kernel->vectors;
    state->defers_effects = !kernel->is_nest && find_values_to_test(ir, kernel, state->notes);
    state->has_checks = false;
    for (ad_ref i = kernel->begin; i < kernel->end; i++)
        state->has_checks |= ir->code.items[i].kind == AD_CHECK;
    print_head(printer, kernels);
    for (ad_ref i = kernel->begin; i < kernel->end; i++)
        if (state->defers_effects && ir->code.items[i].kind == AD_STORE)
            ad_print_operands(printer, i);
        else
            ad_print_instr(printer, i);
    if (state->defers_effects)
        print_test_and_effects(printer);
    ad_print(printer, "}\nCLEAR_UPPER_HALVES\n}\n");
}

/* The text of one function. */
typedef struct body {
    char *text;
    uint32_t vectors;
    ad_cpu_function *function;
} body;

static int by_text(const void *a, const void *b)
{
    return strcmp(((const body *)a)->text, ((const body *)b)->text);
}

/* Prints the body with each line that has an `@` once for each vector, and counts the lines. */
static size_t print_repeated(ad_printer *printer, const body *b)
{
    size_t lines = 0;
    for (char *line = b->text, *end; (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        const uint32_t times = strchr(line, '@') ? b->vectors : 1;
        for (uint32_t v = 0; v < times; v++) {
            const size_t start = printer->text.count;
            ad_print(printer, "%s\n", line);
            for (size_t c = start; c < printer->text.count; c++)
                if (printer->text.items[c] == '@')
                    printer->text.items[c] = (char)('0' + v);
        }
        *end = '\n';
        lines += times;
    }
    return lines;
}

/* Sorting brings equal bodies together, and each is printed once. */
static ad_status print_file(ad_printer *printer, body *bodies, size_t count, char **source,
                            size_t *statements)
{
    qsort(bodies, count, sizeof *bodies, by_text);
    ad_print(printer, "%s", ad_strict_arithmetic);
    for (int h = 0; h < ad_cpu_headers.count; h++)
        ad_print(printer, "%s", ad_cpu_headers.texts[h]);
    *statements = 0;
    uint64_t functions = 0;
    for (size_t k = 0; k < count; k++) {
        if (k == 0 || by_text(&bodies[k - 1], &bodies[k]) != 0) {
            functions++;
            ad_print(printer, "KERNEL(kernel_%U) {\n", functions);
            *statements += print_repeated(printer, &bodies[k]);
        }
        bodies[k].function->number = functions;
    }
    return ad_printer_take(printer, source);
}

ad_status ad_cpu_kernels_print(ad_cpu_kernels *kernels, const ad_ir *ir, const ad_lane_facts *facts,
                               ad_vector_math *const *math, char **source, size_t *statements)
{
    AD_SCOPED body *bodies = ad_array_new(2 * kernels->list.count, sizeof *bodies);
    AD_SCOPED ad_kernel_notes *notes = ad_array_new(ir->code.count, sizeof *notes);
    if (!bodies || !notes)
        return ad_fail_memory();
    ad_kernel_printing state = {.math = math,
                                .facts = facts,
                                .notes = notes,
                                .may_have_failed = ad_ir_count(ir, AD_CHECK) > 0};
    AD_SCOPED_PRINTER printer = {0};
    ad_printer_start(&printer, &ad_cpu_dialect, &state, ir);
    ad_status status = AD_OK;
    size_t count = 0;
    for (size_t k = 0; k < kernels->list.count; k++) {
        ad_cpu_kernel *kernel = &kernels->list.items[k];
        for (int lone = 0; lone <= (kernel->lone_share > 0) && status == AD_OK; lone++) {
            print_body(&printer, kernels, kernel, lone);
            bodies[count] =
                (body){.vectors = state.vectors, .function = lone ? &kernel->lone : &kernel->group};
            status = ad_printer_take(&printer, &bodies[count++].text);
        }
    }
    if (status == AD_OK)
        status = print_file(&printer, bodies, count, source, statements);
    for (size_t k = 0; k < count; k++)
        free(bodies[k].text);
    return status;
}
