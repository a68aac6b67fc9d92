/* The printer's dialect for the CPU's kernels: C on SIMD vectors, in the macros of vectors.h. A
 * kernel that multiplies a column by a scalar and leaves the result in a slot reads:
 *
 *     KERNEL(kernel_1) {
 *     const vector v0 = {0};
 *     const vector v1 = SCALAR(0);
 *     EACH_VECTOR
 *     const vector v2 = LOAD(0);
 *     const vector v3 = mul_(v2, v1);
 *     SLOT(1) = v3;
 *     }
 *     CLEAR_UPPER_HALVES
 *     }
 *
 * The numbers in parentheses index the kernel's own lists of values and of accesses. The text holds
 * nothing else but the names of operations, so nothing that a user wrote reaches the compiler.
 *
 * Kernels follow the rule of ir/passes/relax.h, one vector at a time: they leave out the repairs of
 * products, test for a NaN, and only after that test store anything. */
#include "backend/cpu/kernels.h"
#include "backend/printer.h"
#include "base/cache/embedded.h"
#include "ir/passes/relax.h"

#include <string.h>

extern const ad_embedded ad_cpu_headers; /* vectors.h */

/* What the printing of a kernel knows of one instruction. */
typedef struct facts {
    bool is_listed;       /* it is among the kernel's values: live-in or live-out */
    uint32_t value;       /* its index there */
    uint32_t access;      /* its index among the kernel's accesses, if it is a load or a store */
    bool may_need_repair; /* it is a relaxed product, or a NaN of one is sure to reach it */
    bool is_tested;       /* the same, and no other instruction of the kernel passes its NaN on */
} facts;

typedef struct kernel_printing {
    const ad_cpu_kernel *kernel;
    ad_vector_math *const *math;
    const bool *uniform; /* by instruction */
    facts *known;        /* by instruction */
    bool defers_effects; /* until after the test for a NaN */
} kernel_printing;

static void print_callee(ad_printer *printer, const ad_instr *instr)
{
    const kernel_printing *state = printer->state;
    if (state->math[instr->op])
        ad_print(printer, "CALL_%d(%d, ", ad_ops[instr->op].arity, (int)instr->op);
    else
        ad_print(printer, "%s_(", ad_ops[instr->op].name);
}

static void print_load(ad_printer *printer, ad_ref ref)
{
    const kernel_printing *state = printer->state;
    const ad_ref skip = printer->ir->code.items[ref].args[AD_SKIP];
    if (skip)
        ad_print_definition(printer, ref, "LOAD_UNLESS(%u, %v);\n", state->known[ref].access, skip);
    else
        ad_print_definition(printer, ref, "LOAD(%u);\n", state->known[ref].access);
}

static void print_store(ad_printer *printer, ad_ref ref)
{
    const kernel_printing *state = printer->state;
    const ad_ref *args = printer->ir->code.items[ref].args;
    const uint32_t access = state->known[ref].access;
    if (args[AD_SKIP])
        ad_print(printer, "STORE_UNLESS(%u, %v, %v);\n", access, args[AD_VALUE], args[AD_SKIP]);
    else
        ad_print(printer, "STORE(%u, %v);\n", access, args[AD_VALUE]);
}

static bool read_live_in(ad_printer *printer, ad_ref ref)
{
    const kernel_printing *state = printer->state;
    if (ref >= state->kernel->begin)
        return false;
    ad_print_definition(printer, ref, state->uniform[ref] ? "SCALAR(%u);\n" : "SLOT(%u);\n",
                        state->known[ref].value);
    return true;
}

static void write_live_out(ad_printer *printer, ad_ref ref)
{
    const kernel_printing *state = printer->state;
    if (state->known[ref].is_listed && !state->defers_effects)
        ad_print(printer, "SLOT(%u) = %v;\n", state->known[ref].value, ref);
}

static const ad_dialect vector_c = {.real_type = "vector",
                                    .callee = print_callee,
                                    .by_kind = {[AD_LOAD] = print_load, [AD_STORE] = print_store},
                                    .read_live_in = read_live_in,
                                    .write_live_out = write_live_out};

/* Finds the fewest values that show a NaN whenever one of the kernel's relaxed products gives one.
 * In `a * b + c` that is the sum alone. Returns whether there are any. */
static bool find_values_to_test(const ad_ir *ir, const ad_cpu_kernel *kernel, facts *known)
{
    bool has_relaxed_product = false;
    for (ad_ref i = kernel->begin; i < kernel->end; i++) {
        const ad_instr *instr = &ir->code.items[i];
        if (instr->kind != AD_APPLY)
            continue;
        known[i].may_need_repair = ad_op_has(instr->op, AD_REPAIRED);
        has_relaxed_product |= known[i].may_need_repair;
        const bool passes_nan = ad_op_has(ad_op_relaxed(instr->op), AD_PASSES_NAN);
        for (int k = 0; k < AD_MAX_OPERANDS && passes_nan; k++) {
            const ad_ref operand = instr->args[k];
            known[i].may_need_repair |= operand >= kernel->begin && known[operand].may_need_repair;
            known[operand].is_tested = false;
        }
        known[i].is_tested = known[i].may_need_repair;
    }
    return has_relaxed_product;
}

/* Prints the test for a NaN, and then the effects that have waited for it. */
static void print_test_and_effects(ad_printer *printer)
{
    kernel_printing *state = printer->state;
    const ad_cpu_kernel *kernel = state->kernel;
    ad_print(printer, "REDO_IF_NAN(");
    for (ad_ref i = kernel->begin; i < kernel->end; i++)
        if (state->known[i].is_tested)
            ad_print(printer, "+%v", i);
    ad_print(printer, ")\n");
    state->defers_effects = false;
    for (ad_ref i = kernel->begin; i < kernel->end; i++)
        if (printer->ir->code.items[i].kind == AD_STORE)
            ad_print_instr(printer, i);
        else
            write_live_out(printer, i);
}

/* Prints all of a kernel's function but its name. */
static void print_body(ad_printer *printer, const ad_cpu_kernels *kernels,
                       const ad_cpu_kernel *kernel)
{
    kernel_printing *state = printer->state;
    const ad_ir *ir = printer->ir;
    state->kernel = kernel;
    state->defers_effects = find_values_to_test(ir, kernel, state->known);
    for (uint32_t a = 0; a < kernel->access_count; a++)
        state->known[kernels->accesses.items[kernel->first_access + a]].access = a;
    ad_print_begin_body(printer);
    ad_print(printer, "const vector v0 = {0};\n");
    for (uint32_t v = 0; v < kernel->value_count; v++) {
        const ad_ref ref = kernels->values.items[kernel->first_value + v];
        state->known[ref].is_listed = true;
        state->known[ref].value = v;
        /* A scalar is the same for every vector, so it is read before the loop. */
        if (state->uniform[ref])
            ad_print_instr(printer, ref);
    }
    ad_print(printer, "EACH_VECTOR\n");
    for (ad_ref i = kernel->begin; i < kernel->end; i++)
        if (state->defers_effects && ir->code.items[i].kind == AD_STORE)
            ad_print_operands(printer, i);
        else
            ad_print_instr(printer, i);
    if (state->defers_effects)
        print_test_and_effects(printer);
    ad_print(printer, "}\nCLEAR_UPPER_HALVES\n}\n");
}

typedef struct body {
    char *text;
    ad_cpu_kernel *kernel;
} body;

static int by_text(const void *a, const void *b)
{
    return strcmp(((const body *)a)->text, ((const body *)b)->text);
}

/* Sorting brings equal bodies together, and each is printed once. */
static ad_status print_file(ad_printer *printer, body *bodies, size_t count, char **source,
                            size_t *statements)
{
    qsort(bodies, count, sizeof *bodies, by_text);
    ad_print(printer, "%s%s", ad_strict_arithmetic, ad_cpu_headers.texts[0]);
    *statements = 0;
    uint64_t functions = 0;
    for (size_t k = 0; k < count; k++) {
        if (k == 0 || by_text(&bodies[k - 1], &bodies[k]) != 0) {
            functions++;
            ad_print(printer, "KERNEL(kernel_%U) {\n%s", functions, bodies[k].text);
            *statements += ad_cpu_kernel_statements(bodies[k].kernel);
        }
        bodies[k].kernel->function_number = functions;
    }
    return ad_printer_take(printer, source);
}

ad_status ad_cpu_kernels_print(ad_cpu_kernels *kernels, const ad_ir *ir,
                               ad_vector_math *const *math, char **source, size_t *statements)
{
    const size_t count = kernels->list.count;
    AD_SCOPED body *bodies = ad_array_new(count, sizeof *bodies);
    AD_SCOPED bool *uniform = ad_ir_uniform(ir);
    AD_SCOPED facts *known = ad_array_new(ir->code.count, sizeof *known);
    if (!bodies || !uniform || !known)
        return ad_fail_memory();
    kernel_printing state = {.math = math, .uniform = uniform, .known = known};
    AD_SCOPED_PRINTER printer = {0};
    ad_printer_start(&printer, &vector_c, &state, ir);
    ad_status status = AD_OK;
    for (size_t k = 0; k < count && status == AD_OK; k++) {
        bodies[k].kernel = &kernels->list.items[k];
        print_body(&printer, kernels, bodies[k].kernel);
        status = ad_printer_take(&printer, &bodies[k].text);
    }
    if (status == AD_OK)
        status = print_file(&printer, bodies, count, source, statements);
    for (size_t k = 0; k < count; k++)
        free(bodies[k].text);
    return status;
}
