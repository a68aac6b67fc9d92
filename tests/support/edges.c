#include "edges.h"

#include "check.h"

#include <stdlib.h>
#include <string.h>

/* clang-format off */
#define OPERATIONS(UNARY, BINARY, TERNARY, WITH_INT)                                               \
    BINARY(add) BINARY(sub) BINARY(mul) BINARY(div) UNARY(neg) TERNARY(fma)                        \
    UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan) BINARY(atan2)             \
    UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)                     \
    UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p)           \
    UNARY(sqrt) UNARY(cbrt) BINARY(hypot) BINARY(pow) WITH_INT(powi) WITH_INT(ldexp)               \
    UNARY(erf) UNARY(erfc) UNARY(lgamma) UNARY(tgamma) UNARY(digamma)                              \
    UNARY(fabs) BINARY(copysign) BINARY(fmax) BINARY(fmin) BINARY(fdim) BINARY(fmod)               \
    BINARY(remainder) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(round) UNARY(rint)               \
    UNARY(sigmoid) UNARY(softplus) BINARY(logaddexp)                                               \
    UNARY(normcdf) UNARY(normpdf) UNARY(normcdfinv) UNARY(normlogcdf)
/* clang-format on */

#define CALLERS(name, ...)                                                                         \
    static ad_real name##_by_macro(const ad_real *x, int n)                                        \
    {                                                                                              \
        (void)n;                                                                                   \
        return ad_##name(__VA_ARGS__);                                                             \
    }                                                                                              \
    static ad_real name##_by_function(const ad_real *x, int n)                                     \
    {                                                                                              \
        (void)n;                                                                                   \
        return (ad_##name)(__VA_ARGS__);                                                           \
    }
#define CALL_1(name) CALLERS(name, x[0])
#define CALL_2(name) CALLERS(name, x[0], x[1])
#define CALL_3(name) CALLERS(name, x[0], x[1], x[2])
#define CALL_INT(name) CALLERS(name, x[0], n)
OPERATIONS(CALL_1, CALL_2, CALL_3, CALL_INT)

#define ENTRY(name, arity, has_int) {#name, arity, has_int, name##_by_macro, name##_by_function},
#define ENTRY_1(name) ENTRY(name, 1, false)
#define ENTRY_2(name) ENTRY(name, 2, false)
#define ENTRY_3(name) ENTRY(name, 3, false)
#define ENTRY_INT(name) ENTRY(name, 1, true)
static const operation operations[] = {OPERATIONS(ENTRY_1, ENTRY_2, ENTRY_3, ENTRY_INT)};

enum {
    MAX_EDGES = 2000
};

/* False for a row that is optional. */
static bool parse_edge(char *text, edge *row)
{
    char *fields[9];
    for (size_t k = 0; k < COUNT(fields); k++) {
        fields[k] = strsep(&text, "\t");
        cr_assert_not_null(fields[k], "%s:%d has too few columns", row->file, row->line);
    }
    for (size_t i = 0; i < COUNT(operations); i++)
        if (strcmp(fields[0], operations[i].name) == 0)
            row->op = &operations[i];
    cr_assert_not_null(row->op, "unknown operation %s", fields[0]);
    for (int k = 0; k < 3; k++)
        row->x[k] = strtod(fields[1 + k], NULL);
    row->n = row->op->has_int ? (int)row->x[1] : 0;
    for (int k = 0; k < 4; k++) {
        row->want[k] = strtod(fields[4 + k], NULL);
        row->any[k] = strcmp(fields[4 + k], "*") == 0;
    }
    return strncmp(fields[8], "extreme", strlen("extreme")) != 0;
}

static size_t append_table(const char *path, edge *rows, size_t count)
{
    FILE *file = fopen(path, "r");
    cr_assert_not_null(file, "cannot read %s: run the tests from the repository's root", path);
    char text[1024];
    for (int line = 1; fgets(text, sizeof text, file); line++) {
        cr_assert_lt(count, MAX_EDGES);
        rows[count] = (edge){.file = path, .line = line};
        if (line > 1 && parse_edge(text, &rows[count]))
            count++;
    }
    fclose(file);
    return count;
}

const edge *load_edges(size_t *count)
{
    edge *rows = zeroed(MAX_EDGES, sizeof *rows);
    *count = append_table("tests/data/scalar_edges.tsv", rows, 0);
    *count = append_table("tests/data/more_edges.tsv", rows, *count);
    bool seen[COUNT(operations)] = {false};
    for (size_t i = 0; i < *count; i++)
        seen[rows[i].op - operations] = true;
    for (size_t i = 0; i < COUNT(operations); i++)
        cr_assert(seen[i], "no row for %s", operations[i].name);
    return rows;
}

static void check_entry(const edge *row, unsigned active, int k, double got)
{
    static const char *const columns[] = {"value", "d_a", "d_b", "d_c"};
    cr_expect(row->any[k] || is_near(got, row->want[k], 1e-12),
              "%s:%d: %s(%.17g, %.17g), active mask %u: %s is %.17g, not %.17g", row->file,
              row->line, row->op->name, row->x[0], row->x[1], active, columns[k], got,
              row->want[k]);
}

void check_edge(const edge *row, unsigned active, double value, const double *partials)
{
    check_entry(row, active, 0, value);
    for (int k = 0; k < 3; k++)
        if (active >> k & 1)
            check_entry(row, active, 1 + k, partials[k]);
}
