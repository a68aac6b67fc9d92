/* ad_export: the file that it writes is compiled with the system's compiler, loaded and called. */
#include "program/derived.h"
#include "support/edges.h"
#include "support/exported.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

typedef int unary_function(const double *x, double *y);

static unary_function *find(void *library, const char *name)
{
    unary_function *function;
    cr_assert_not_null(library);
    *(void **)&function = dlsym(library, name);
    cr_assert(function != NULL);
    return function;
}

static ad_real hostile(const ad_real *x)
{
    ad_region_begin("*/ #error \\\n ?\?/ /* %s \xff");
    const ad_real y = ad_is_lt(x[0], 10) ? ad_mul(ad_log(x[0]), x[1]) : x[0];
    ad_region_end();
    return y;
}

TEST(export, a_file_has_functions_statuses_and_patterns_whatever_the_labels)
{
    const ad_program *f = compiled_at(hostile, DOUBLES(1, 1), 2);
    const ad_program *hessian = DERIVED(ad_program_hessian, f, .highest_only = true);
    ad_pattern *pattern;
    OK(ad_program_hessian_pattern(f, NULL, &pattern));
    void *library = load_exported(
        (ad_export_spec[]){{.name = "v1", .program = f},
                           {.name = "curvature", .program = hessian, .pattern = pattern}},
        2);
    ad_pattern_free(pattern);
    double y[4];
    cr_expect_eq(find(library, "curvature")(DOUBLES(2, 3), y), AD_ITEM_OK);
    ALL_SAME(y, -0.75, 0.5, 0.5, 0);
    cr_expect_eq(find(library, "curvature")(DOUBLES(11, 3), y), AD_ITEM_DIVERGED);
    ALL_SAME(y, NAN, NAN, NAN, NAN);
    cr_expect_eq(find(library, "v1")(DOUBLES(0, 3), y), AD_ITEM_NONFINITE);
    const long *rows = dlsym(library, "curvature_rows"),
               *starts = dlsym(library, "curvature_row_starts");
    cr_expect(*(const long *)dlsym(library, "curvature_entry_count") == 2 && rows[0] == 0 &&
              rows[1] == 1 && starts[1] == 1 && starts[2] == 2);
    dlclose(library);
}

TEST(export, a_result_may_overwrite_an_argument)
{
    ad_tape *tape = begun_tape();
    const ad_real x[] = {ad_input(1), ad_input(1)}, y[] = {x[1], x[0]};
    OK(ad_tape_end(tape));
    const ad_program *f = compiled(tape, AD_SPANS({x, 2}), AD_SPANS({y, 2}));
    const ad_program *swap = DERIVED(ad_program_vjp, f, 0);
    void *library = load_exported(&(ad_export_spec){.name = "swap", .program = swap}, 1);
    int (*function)(const double *, const double *, double *, double *);
    cr_assert_not_null(library);
    *(void **)&function = dlsym(library, "swap");
    double state[] = {3, 4}, seeds[] = {5, 6};
    cr_expect_eq(function(state, seeds, seeds, state), AD_ITEM_OK);
    ALL_SAME(seeds, 4, 3);
    ALL_SAME(state, 6, 5);
    dlclose(library);
}

TEST(export, constants_keep_their_bits)
{
    const double want[] = {INFINITY, -INFINITY, -0.0, 0, 5e-324, -0.1, 1.7976931348623157e308, NAN};
    ad_real y[COUNT(want)];
    ad_tape *tape = begun_tape();
    const ad_real unused = ad_input(1);
    OK(ad_consts(y, want, COUNT(want)));
    OK(ad_tape_end(tape));
    const ad_program *f = compiled(tape, AD_SPANS({&unused, 1}), AD_SPANS({y, COUNT(y)}));
    void *library = load_exported(&(ad_export_spec){.name = "constants", .program = f}, 1);
    double got[COUNT(want)];
    cr_expect_eq(find(library, "constants")(want, got), AD_ITEM_NONFINITE);
    cr_expect(same_bits(got, want, COUNT(want)));
    dlclose(library);
}

TEST(export, every_operation_has_its_value_and_slopes_at_hard_points)
{
    size_t count;
    const edge *edges = load_edges(&count);
    ad_real *x = zeroed(3 * count, sizeof *x), *y = zeroed(count, sizeof *y);
    double *at = filled(3 * count, 0), *got = filled(4 * count, 0);
    ad_tape *tape = begun_tape();
    OK(ad_inputs(x, filled(3 * count, 0.5), 3 * count));
    for (size_t i = 0; i < 3 * count; i++)
        at[i] = edges[i / 3].x[i % 3];
    for (size_t i = 0; i < count; i++)
        y[i] = edges[i].op->by_function(x + 3 * i, edges[i].n);
    OK(ad_tape_end(tape));
    const ad_program *f = compiled(tape, AD_SPANS({x, 3 * count}), AD_SPANS({y, count}));
    void *library = load_exported(
        &(ad_export_spec){.name = "slopes", .program = DERIVED(ad_program_vjp, f, 0)}, 1);
    int (*slopes)(const double *, const double *, double *, double *);
    cr_assert_not_null(library);
    *(void **)&slopes = dlsym(library, "slopes");
    slopes(at, filled(count, 1), got, got + count);
    for (size_t i = 0; i < count; i++)
        check_edge(&edges[i], 7, got[i], got + count + 3 * i);
    dlclose(library);
}

static ad_real times_its_root(const ad_real *x)
{
    return ad_mul(x[0], ad_sqrt(x[0]));
}

TEST(export, plain_products_give_the_same_slope_or_report_nan)
{
    const ad_program *f = compiled_at(times_its_root, DOUBLES(1), 1);
    const ad_program *derivative = DERIVED(ad_program_jacobian, f, .highest_only = true);
    void *library = load_exported(
        (ad_export_spec[]){{.name = "careful", .program = derivative},
                           {.name = "plain", .program = derivative, .plain_products = true}},
        2);
    double y;
    cr_expect_eq(find(library, "plain")(DOUBLES(4), &y), AD_ITEM_OK);
    SAME(y, 3);
    cr_expect_eq(find(library, "careful")(DOUBLES(0), &y), AD_ITEM_OK);
    SAME(y, 0);
    cr_expect_eq(find(library, "plain")(DOUBLES(0), &y), AD_ITEM_NONFINITE);
    SAME(y, NAN);
    dlclose(library);
}

TEST(export, bad_names_and_external_functions_are_refused_before_anything_is_written)
{
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    ad_pattern *pattern;
    OK(ad_program_jacobian_pattern(problem_71(), NULL, &pattern));
    const ad_program *dense = DERIVED(ad_program_jacobian, problem_71(), 0);
    ad_export_spec two[] = {{.name = "plant", .program = dense, .pattern = pattern},
                            {.program = problem_71()}};
    const char *const names[][2] = {
        {NULL, "identifier"}, {"", "identifier"},      {"1st", "identifier"},
        {"_f", "identifier"}, {"f();g", "identifier"}, {"double", "taken"},
        {"sinf", "taken"},    {"printf", "taken"},     {"ad_power", "taken"},
        {"NAN", "taken"},     {"plant", "same name"},  {"plant_rows", "same name"}};
    for (size_t i = 0; i < COUNT(names); i++) {
        two[1].name = names[i][0];
        FAILS(ad_export(two, 2, stream), AD_ERROR_ARGUMENT, names[i][1]);
    }
    two[1] = (ad_export_spec){.name = "other", .program = problem_71(), .pattern = pattern};
    FAILS(ad_export(two, 2, stream), AD_ERROR_SHAPE, "the pattern that came with the program");
    two[1] = (ad_export_spec){.name = "other", .program = polar_program()};
    FAILS(ad_export(two, 2, stream), AD_ERROR_UNSUPPORTED, "\"polar\"");
    fclose(stream);
    cr_expect_eq(size, 0);
    free(text);

    stream = fopen("/dev/null", "r");
    FAILS(ad_export(two, 1, stream), AD_ERROR_IO, "stream");
    fclose(stream);
    ad_pattern_free(pattern);
}

/* Each term is 0 at (1, 5, 1 + 2^-30), unless it is reordered, uses a reciprocal, or is fused. */
static ad_real rounding_errors(const ad_real *x)
{
    const ad_real absorbed = ad_sub(ad_add(x[0], 1e16), 1e16);
    const ad_real third = ad_ne(ad_div(x[1], 3), 0x1.aaaaaaaaaaaabp0);
    const ad_real square = ad_sub(ad_mul(x[2], x[2]), 1 + 0x1p-29);
    return ad_hypot(ad_hypot(absorbed, third), square);
}

TEST(export, flags_that_allow_reordering_change_no_bit)
{
    const double at[] = {1, 5, 1 + 0x1p-30};
    void *library = load_exported_loosely(
        &(ad_export_spec){.name = "errors", .program = compiled_at(rounding_errors, at, 3)}, 1);
    double y;
    cr_expect_eq(find(library, "errors")(at, &y), AD_ITEM_OK);
    SAME(y, 0);
    dlclose(library);
}

static void squash(ad_real turn, ad_real *state, void *user)
{
    (void)turn, (void)user;
    *state = ad_sin(*state);
}

static ad_real squashed_often(const ad_real *x)
{
    ad_real state = x[0];
    ad_for(0, x[1], &state, 1, squash, NULL);
    return state;
}

TEST(export, the_gradient_of_ten_million_turns_states_a_small_stack)
{
    const ad_program *gradient =
        DERIVED(ad_program_vjp, compiled_at(squashed_often, DOUBLES(1, 3), 2), 0);
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    OK(ad_export(&(ad_export_spec){.name = "slope", .program = gradient}, 1, stream));
    fclose(stream);
    static const char lead[] = "Its arrays take at most ";
    const char *comment = strstr(text, lead);
    cr_assert_not_null(comment);
    const long bytes = strtol(comment + strlen(lead), NULL, 10);
    cr_expect(bytes > 0 && bytes < 256L * 1024, "%ld bytes", bytes);
    free(text);
}
