/* The two view workloads against values and gradients from 60-digit arithmetic. */
#include "shorthand.h"
#include "workloads/view.h"

#include <jansson.h>
#include <string.h>

EXECUTOR_SUITE(loop_known)

typedef struct known {
    int64_t count, n, steps;
    double value, *inputs[2], *gradients[2];
} known;

static double *numbers(const json_t *row, const char *group, const char *name, int64_t *count)
{
    const json_t *array = json_object_get(json_object_get(row, group), name);
    *count = (int64_t)json_array_size(array);
    double *x = filled(json_array_size(array), 0);
    for (size_t i = 0; i < json_array_size(array); i++)
        x[i] = json_number_value(json_array_get(array, i));
    return x;
}

static known load_case(const char *workload, const char *first, const char *second)
{
    json_error_t error;
    json_t *rows = json_load_file("tests/data/workloads.json", 0, &error);
    cr_assert_not_null(rows, "%s: run the tests from the repository's root", error.text);
    known found = {0};
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (strcmp(json_string_value(json_object_get(row, "workload")), workload) != 0)
            continue;
        for (int k = 0; k < 2; k++) {
            found.inputs[k] = numbers(row, "inputs", k ? second : first, &found.count);
            found.gradients[k] = numbers(row, "gradient", k ? second : first, &found.count);
        }
        found.value = json_number_value(json_object_get(row, "value"));
        found.n = json_integer_value(json_object_get(row, "n"));
        found.steps = json_integer_value(json_object_get(row, "steps"));
    }
    json_decref(rows);
    cr_assert_gt(found.count, 0);
    return found;
}

/* Within 1e-10 of the largest entry. */
static void check_gradient(ad_view *view, const double *want, int64_t count)
{
    const double *got = adjoints_of(view);
    double largest = 0;
    int64_t k = 0;
    for (int64_t i = 0; i < count; i++)
        largest = fmax(largest, fabs(want[i]));
    while (k < count && fabs(got[k] - want[k]) <= 1e-10 * largest)
        k++;
    cr_expect(k == count, "slope %d is %.17g, not %.17g", (int)k, got[k], want[k]);
}

static void check_residual(ad_space space, const known *one)
{
    ad_view *x = VIEW(one->inputs[0], AD_SHAPE(one->count), .space = space, .adjoint = true);
    ad_view *b = VIEW(one->inputs[1], AD_SHAPE(one->count), .space = space, .adjoint = true);
    ad_view *y = BLANK(one->count), *r = BLANK(one->count);
    ad_real value;
    OK(view_residual(x, b, y, r, &value));
    NEAR(ad_value(value), one->value, 1e-10);
    ad_tape *tape = begun_tape();
    OK(view_residual(x, b, y, r, &value));
    end_and_sweep(tape, value);
    NEAR(ad_value(value), one->value, 1e-10);
    check_gradient(x, one->gradients[0], one->count);
    check_gradient(b, one->gradients[1], one->count);
}

EXECUTOR_TEST(loop_known, the_residual_matches_the_known_case)
{
    const known one = load_case("residual", "x", "b");
    check_residual(space, &one);
}

EXECUTOR_TEST(loop_known, a_long_residual_matches_its_formula)
{
    const size_t n = 100003;
    const double *x = uniform(n, -1, 1), *b = uniform(n, 2, 3);
    known one = {(int64_t)n, .inputs = {(double *)x, (double *)b},
                 .gradients = {filled(n + 2, 0) + 1, filled(n, 0)}};
    for (size_t i = 0; i < n; i++) {
        const double r = 3 * (2 * x[i] - (i ? x[i - 1] : 0) - (i + 1 < n ? x[i + 1] : 0)) - b[i];
        double *slopes = one.gradients[0] + i;
        one.value += r * r;
        one.gradients[1][i] = -2 * r;
        slopes[-1] -= 6 * r;
        slopes[0] += 12 * r;
        slopes[1] -= 6 * r;
    }
    check_residual(space, &one);
}

static ad_tape *diffuse(const known *one, ad_view_spec spec, int layout, ad_view **views,
                        ad_real *value)
{
    for (int k = 0; k < 4; k++)
        views[k] = laid_out(k < 2 ? one->inputs[k] : NULL, layout, spec);
    ad_tape *tape = begun_tape();
    OK(view_diffusion(views[0], views[1], views + 2, one->steps, value));
    end_and_sweep(tape, *value);
    return tape;
}

EXECUTOR_TEST(loop_known, the_diffusion_matches_the_known_case)
{
    const known one = load_case("diffusion", "u", "kappa");
    for (int layout = 0; layout < (space == AD_HOST ? LAYOUTS : 1); layout++) {
        ad_view *views[4];
        ad_real value;
        diffuse(&one, (ad_view_spec){AD_SHAPE(one.n, one.n), .space = space, .adjoint = true},
                layout, views, &value);
        NEAR(ad_value(value), one.value, 1e-10);
        for (int k = 0; k < 2; k++)
            check_gradient(views[k], one.gradients[k], one.count);
    }
}

TEST(loop_known, the_size_of_the_tape_does_not_depend_on_the_size_of_the_views)
{
    ad_stats stats[2];
    for (int k = 0; k < 2; k++) {
        const int64_t n = k ? 300 : 5;
        const known one = {.steps = 4};
        ad_view *views[4];
        ad_real value;
        const ad_view_spec spec = {AD_SHAPE(n, n), .adjoint = true};
        stats[k] = tape_stats(diffuse(&one, spec, AD_LAYOUT_RIGHT, views, &value), NULL);
    }
    cr_expect_eq(stats[0].nodes, stats[1].nodes);
    cr_expect_eq(stats[0].bytes, stats[1].bytes);
    cr_expect_eq(stats[0].bytes_held, stats[1].bytes_held);
    cr_expect_lt(stats[1].nodes, 10);
}
