/* Writes kernels as C in the terms of vectors.h. The text holds only the table's names and
 * integers, so no label or locale can reach it. */
#include "backend/cpu/kernels.h"
#include "base/cache/embedded.h"
#include "ir/passes/relax.h"

#include <stdio.h>
#include <string.h>

extern const ad_embedded ad_cpu_headers; /* vectors.h */

/* The compiler may be a site's wrapper that adds fast math after our own flags, and its code would
 * stay in the cache. Pragmas prevail over all flags. clang's -ffp-contract=fast and -fno-honor-nans
 * yield only where operations may trap. */
static const char exact_arithmetic[] =
    "#ifdef __clang__\n"
    "#pragma float_control(precise, on)\n"
    "#pragma clang fp contract(off) exceptions(maytrap)\n"
    "#else\n"
    "#pragma GCC optimize(\"fp-contract=off\", \"no-unsafe-math-optimizations\")\n"
    "#pragma GCC optimize(\"no-associative-math\", \"no-reciprocal-math\")\n"
    "#pragma GCC optimize(\"no-finite-math-only\", \"signed-zeros\")\n"
    "#endif\n";

static void write_line(FILE *out, const ad_line *line, uint32_t number, uint32_t place)
{
    const unsigned value = line->args[AD_VALUE], skip = line->args[AD_SKIP];
    switch ((ad_line_kind)line->kind) {
    case AD_LINE_SCALAR:
    case AD_LINE_READ:
        fprintf(out, "const vector v%u = %s(%u);\n", number,
                line->kind == AD_LINE_READ ? "SLOT" : "SCALAR", place);
        break;
    case AD_LINE_WRITE:
        fprintf(out, "SLOT(%u) = v%u;\n", place, value);
        break;
    case AD_LINE_LOAD:
        if (skip)
            fprintf(out, "const vector v%u = LOAD_UNLESS(%u, v%u);\n", number, place, skip);
        else
            fprintf(out, "const vector v%u = LOAD(%u);\n", number, place);
        break;
    case AD_LINE_STORE:
        if (skip)
            fprintf(out, "STORE_UNLESS(%u, v%u, v%u);\n", place, value, skip);
        else
            fprintf(out, "STORE(%u, v%u);\n", place, value);
        break;
    case AD_LINE_APPLY:
    case AD_LINE_CALL:
        if (line->kind == AD_LINE_APPLY)
            fprintf(out, "const vector v%u = %s_(", number, ad_ops[line->op].name);
        else
            fprintf(out, "const vector v%u = CALL_%d(%d, ", number, ad_ops[line->op].arity,
                    line->op);
        for (int k = 0; k < ad_ops[line->op].arity; k++)
            fprintf(out, k ? ", v%u" : "v%u", line->args[k]);
        fputs(");\n", out);
        break;
    }
}

/* Marks the lines where a NaN must show if zero should have won anywhere. Returns their number. */
static uint32_t mark_witnesses(const ad_line *lines, uint32_t count, bool *witness)
{
    bool suspect[AD_GROUP_LINES + 1] = {0};
    for (uint32_t l = 1; l <= count; l++) {
        const ad_line *line = &lines[l - 1];
        const ad_op plain = line->kind == AD_LINE_APPLY ? ad_op_relaxed(line->op) : AD_OP_SELECT;
        suspect[l] = line->kind == AD_LINE_APPLY && plain != line->op;
        for (int k = 0; k < 3 && ad_op_has(plain, AD_PASSES_NAN); k++) {
            suspect[l] |= suspect[line->args[k]];
            witness[line->args[k]] = false;
        }
        witness[l] = suspect[l];
    }
    uint32_t witnesses = 0;
    for (uint32_t l = 1; l <= count; l++)
        witnesses += witness[l];
    return witnesses;
}

/* `kinds` has a bit for each kind of line to write. */
static void write_lines(FILE *out, const ad_line *lines, uint32_t count, unsigned kinds)
{
    for (uint32_t l = 0, offsets = 0, rows = 0; l < count; l++) {
        const uint32_t place = lines[l].kind <= AD_LINE_WRITE   ? offsets++
                               : lines[l].kind <= AD_LINE_STORE ? rows++
                                                                : 0;
        if (kinds >> lines[l].kind & 1)
            write_line(out, &lines[l], l + 1, place);
    }
}

static void write_group(FILE *out, const ad_cpu_kernels *kernels, const ad_cpu_kernel *kernel)
{
    enum {
        SCALARS = 1 << AD_LINE_SCALAR,
        EFFECTS = 1 << AD_LINE_WRITE | 1 << AD_LINE_STORE
    };
    const ad_line *lines = kernels->lines.items + kernel->first_line;
    bool witness[AD_GROUP_LINES + 1] = {0};
    const bool may_redo = mark_witnesses(lines, kernel->lines, witness) > 0;
    fprintf(out, "KERNEL(group_%zu) {\nconst vector v0 = {0};\n", kernel->function);
    write_lines(out, lines, kernel->lines, SCALARS);
    fputs("EACH_VECTOR\n", out);
    write_lines(out, lines, kernel->lines, ~(unsigned)(may_redo ? SCALARS | EFFECTS : SCALARS));
    if (may_redo) {
        fputs("REDO_IF_NAN(", out);
        for (uint32_t l = 1; l <= kernel->lines; l++)
            if (witness[l])
                fprintf(out, "+v%u", l);
        fputs(")\n", out);
        write_lines(out, lines, kernel->lines, EFFECTS);
    }
    fputs("}\nLEAVE\n}\n", out);
}

static int by_lines(const void *a, const void *b, void *context)
{
    const ad_cpu_kernels *kernels = context;
    const ad_cpu_kernel *x = &kernels->list.items[*(const size_t *)a],
                        *y = &kernels->list.items[*(const size_t *)b];
    if (x->lines != y->lines)
        return x->lines < y->lines ? -1 : 1;
    return memcmp(kernels->lines.items + x->first_line, kernels->lines.items + y->first_line,
                  x->lines * sizeof(ad_line));
}

ad_status ad_cpu_kernels_emit(ad_cpu_kernels *kernels, char **source, size_t *lines)
{
    AD_SCOPED size_t *order = ad_array_new(kernels->list.count, sizeof *order);
    size_t size;
    FILE *out = order ? open_memstream(source, &size) : NULL;
    if (!out)
        return ad_fail_memory();
    for (size_t g = 0; g < kernels->list.count; g++)
        order[g] = g;
    qsort_r(order, kernels->list.count, sizeof *order, by_lines, kernels);
    fputs(exact_arithmetic, out);
    fputs(ad_cpu_headers.texts[0], out);
    *lines = 0;
    for (size_t g = 0, functions = 0; g < kernels->list.count; g++) {
        ad_cpu_kernel *kernel = &kernels->list.items[order[g]];
        const bool is_new = !g || by_lines(&order[g - 1], &order[g], kernels) != 0;
        kernel->function = functions += is_new;
        if (is_new) {
            write_group(out, kernels, kernel);
            *lines += kernel->lines;
        }
    }
    const bool written = !ferror(out);
    return fclose(out) == 0 && written && *source ? AD_OK : ad_fail_memory();
}
