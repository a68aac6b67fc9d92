/* The four batch workloads against values and gradients from 60-digit arithmetic. */
#include "support/check.h"
#include "workloads/batch.h"

#include <jansson.h>
#include <string.h>

EXECUTOR_SUITE(batch_known)

enum {
    MAX_CASES = 8,
    ITEMS = 531
};

typedef struct known {
    double shared[BATCH_MAX_SHARED], item[BATCH_MAX_ITEM];
    double value, gradient[BATCH_MAX_SHARED]; /* of whichever part is differentiated */
} known;

static size_t gradient_width(const batch_workload *workload)
{
    return workload->item_differentiated ? workload->item_width : workload->shared_width;
}

static void read_numbers(const json_t *row, const char *group, const char *name, double *numbers,
                         size_t count)
{
    const json_t *array = json_object_get(json_object_get(row, group), name);
    cr_assert_eq(json_array_size(array), count, "%s.%s", group, name);
    for (size_t i = 0; i < count; i++)
        numbers[i] = json_number_value(json_array_get(array, i));
}

static const known *load_cases(const batch_workload *workload, size_t *count)
{
    json_error_t error;
    json_t *rows = json_load_file("tests/data/workloads.json", 0, &error);
    cr_assert_not_null(rows, "%s: run the tests from the repository's root", error.text);
    known *cases = zeroed(MAX_CASES, sizeof *cases);
    const bool own = workload->item_differentiated;
    *count = 0;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (strcmp(json_string_value(json_object_get(row, "workload")), workload->name) != 0)
            continue;
        cr_assert_lt(*count, MAX_CASES);
        known *one = &cases[(*count)++];
        read_numbers(row, "inputs", "p", one->shared, workload->shared_width);
        read_numbers(row, "inputs", own ? "x" : "z", one->item, workload->item_width);
        read_numbers(row, "gradient", own ? "x" : "p", one->gradient, gradient_width(workload));
        one->value = json_number_value(json_object_get(row, "value"));
    }
    json_decref(rows);
    cr_assert_geq(*count, 2);
    return cases;
}

/* Within 1e-10 of the largest entry. */
static void check_gradient(const batch_workload *workload, const double *got, const double *want)
{
    const size_t width = gradient_width(workload);
    double largest = 0;
    for (size_t k = 0; k < width; k++)
        largest = fmax(largest, fabs(want[k]));
    size_t k = 0;
    while (k < width && fabs(got[k] - want[k]) <= 1e-10 * largest)
        k++;
    cr_assert(k == width, "%s: slope %zu is %.17g, not %.17g", workload->name, k, got[k], want[k]);
}

TEST(batch_known, the_tape_matches_the_known_cases)
{
    ad_tape *tape = new_tape();
    for (int w = 0; w < BATCH_WORKLOADS; w++) {
        const batch_workload *workload = &batch_workloads[w];
        size_t count = 0;
        const known *cases = load_cases(workload, &count);
        for (const known *one = cases; one < cases + count; one++) {
            ad_real shared[BATCH_MAX_SHARED], item[BATCH_MAX_ITEM];
            OK(ad_tape_begin(tape));
            OK(ad_inputs(shared, one->shared, workload->shared_width));
            OK(ad_inputs(item, one->item, workload->item_width));
            const ad_real y = workload->record(shared, item);
            OK(ad_tape_end(tape));
            double gradient[BATCH_MAX_SHARED];
            OK(ad_grad(tape, y, workload->item_differentiated ? item : shared,
                       gradient_width(workload), gradient));
            NEAR(ad_value(y), one->value, 1e-10);
            check_gradient(workload, gradient, one->gradient);
        }
    }
}

/* The items are the cases in turn, which all have the same shared part. Returns
 * the values followed by the gradient, or by every item's. */
static const double *replay_cases(const batch_workload *workload, const ad_program *program,
                                  ad_space space, int layout, const known *cases, size_t count)
{
    const size_t width = workload->item_width;
    const bool own = workload->item_differentiated;
    double *rows = filled(ITEMS * width, 0), *outputs = filled(ITEMS * (1 + width), NAN);
    for (size_t i = 0; i < ITEMS; i++)
        memcpy(&rows[i * width], cases[i % count].item, width * sizeof *rows);
    ad_view *arguments[] = {
        VIEW(cases->shared, AD_SHAPE((int64_t)workload->shared_width), .space = space,
             .adjoint = true),
        laid_out(rows, layout,
                 (ad_view_spec){AD_SHAPE(ITEMS, (int64_t)width), .space = space, .adjoint = own}),
    };
    ad_view *values = laid_out(NULL, layout, (ad_view_spec){AD_SHAPE(ITEMS, 1), .space = space});
    OK(ad_batch_grad(program, arguments + own, 2 - own, &values, 1, NULL));
    OK(read_view(values, outputs));
    OK(read_view_adjoint(arguments[own], outputs + ITEMS));
    return outputs;
}

static void check_replays(ad_space space, const batch_workload *workload)
{
    size_t count = 0;
    const known *cases = load_cases(workload, &count);
    ad_program *program = NULL;
    OK(batch_workload_compile(workload, &program));
    keep_program(program);
    const double *got = replay_cases(workload, program, space, AD_LAYOUT_RIGHT, cases, count);
    const size_t width = gradient_width(workload);
    double *values = filled(ITEMS, 0), *total = filled(width, 0);
    for (size_t i = 0; i < ITEMS; i++) {
        const known *one = &cases[i % count];
        values[i] = one->value;
        for (size_t k = 0; k < width; k++)
            total[k] += one->gradient[k];
        if (workload->item_differentiated)
            check_gradient(workload, got + ITEMS + i * width, one->gradient);
    }
    ALL_NEAR(got, values, ITEMS, 1e-10);
    if (!workload->item_differentiated)
        check_gradient(workload, got + ITEMS, total);
    const size_t outputs = ITEMS + width * (workload->item_differentiated ? ITEMS : 1);
    for (int layout = AD_LAYOUT_LEFT; layout < LAYOUTS; layout++)
        cr_expect(
            same_bits(replay_cases(workload, program, space, layout, cases, count), got, outputs),
            "%s differs in layout %d", workload->name, layout);
}

EXECUTOR_TEST(batch_known, replays_match_the_known_cases_with_the_same_bits_in_every_layout)
{
    for (int w = 0; w < BATCH_WORKLOADS; w++)
        check_replays(space, &batch_workloads[w]);
}
