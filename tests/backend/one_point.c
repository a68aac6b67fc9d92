/* Regions and arrays in a workspace and in exported C, against the reference interpreter. */
#include "backend/scalar/workspace.h"
#include "ir/code.h"
#include "ir/evaluate.h"
#include "ir/integers.h"
#include "ir/regions.h"
#include "support/exported.h"

#include <dlfcn.h>

enum {
    WIDTH = 4,
    MOST_TURNS = 50
};

/* With n = x[0] and (p, q) = (x[1], x[2]), and results that are stored before x is last read:
 *
 *     for i < n:                    kept[i] += p;  (p, q) = (q + table[i mod 3], p);  stop if p >
 * 40 for i from those turns down:  if kept[i] > 2:  y[i mod 3] += kept[i] y[3] = x[turns mod 4] */
static ad_program *sample_program(void)
{
    ad_ref x[WIDTH];
    AD_SCOPED_BUILDER b = begin_function(x, WIDTH);
    const ad_ref three = ad_emit_integer_constant(&b, 3);
    const ad_ref n = ad_emit_checked_integer(&b, x[0], 0, MOST_TURNS, AD_ITEM_BAD_COUNT);
    const ad_ref kept = ad_emit_array(&b, MOST_TURNS, n, true);
    const ad_ref y = ad_emit_array(&b, 3, AD_REF_UNUSED, true);
    const ad_ref up = ad_begin_loop(&b, (ad_loop_bounds){.upper = n, .most_turns = MOST_TURNS},
                                    (ad_carried){.values = x + 1, .count = 2});
    ad_emit_write(&b, AD_ADD_TO, kept, up, x[1]);
    const ad_ref entry = ad_emit_get(&b, ad_emit_constants(&b, DOUBLES(1, 2.5, 7), 3),
                                     ad_emit_integer(&b, AD_INT_MOD, up, three));
    ad_ref next[] = {ad_emit_binary(&b, AD_OP_ADD, x[2], entry), x[1]};
    ad_end_region(&b, up, ad_emit_binary(&b, AD_OP_LT, ad_emit_constant(&b, 40), next[0]), next);
    const ad_ref turns = ad_emit_final_counter(&b, up);

    const ad_ref down = ad_begin_loop(
        &b, (ad_loop_bounds){.upper = turns, .most_turns = MOST_TURNS, .descending = true},
        (ad_carried){0});
    const ad_ref element = ad_emit_get(&b, kept, down);
    const ad_ref branch = ad_begin_if(
        &b, ad_emit_binary(&b, AD_OP_LT, ad_emit_constant(&b, 2), element), (ad_carried){0});
    ad_emit_write(&b, AD_ADD_TO, y, ad_emit_integer(&b, AD_INT_MOD, down, three), element);
    ad_end_region(&b, branch, AD_REF_UNUSED, NULL);
    ad_end_region(&b, down, AD_REF_UNUSED, NULL);

    ad_emit(&b, (ad_instr){.kind = AD_STORE_ARRAY, .args = {y}, .size = 3, .port = 1});
    const ad_ref column =
        ad_emit_integer(&b, AD_INT_MOD, turns, ad_emit_integer_constant(&b, WIDTH));
    store_result(
        &b, 3, ad_emit_get(&b, ad_emit(&b, (ad_instr){.kind = AD_COLUMNS, .size = WIDTH}), column));
    AD_SCOPED_IR ir = {0};
    ad_program *program;
    OK(ad_builder_finish(&b, "test", &ir));
    OK(ad_program_new(&ir, 1, &(ad_labels){0}, &program));
    return program;
}

TEST(one_point, loops_branches_and_arrays_give_the_reference_values_or_the_failure)
{
    ad_program *program = sample_program();
    ad_workspace *workspace;
    OK(ad_workspace_new(program, &workspace));
    void *library = load_exported(&(ad_export_spec){.name = "sample", .program = program}, 1);
    cr_assert_not_null(library);
    int (*exported)(const double *x, double *y);
    *(void **)&exported = dlsym(library, "sample");
    const double counts[] = {0, 1, 7, 50, 2, -1, 2.5, NAN};
    for (size_t k = 0; k < COUNT(counts); k++) {
        double x[WIDTH] = {counts[k], 1.5, 3, 9}, want[WIDTH], got[WIDTH];
        const evaluation outcome = evaluate_item(&program->function, (double *[]){x, want});
        for (int c = 0; outcome.status && c < WIDTH; c++)
            want[c] = NAN;
        const ad_status status =
            ad_workspace_run(workspace, (const double *[]){x}, (double *[]){got});
        cr_assert_eq(status, outcome.status ? AD_ERROR_DIVERGED : AD_OK);
        ALL_NEAR(got, want, WIDTH, 0);
        cr_assert_eq(exported(x, x), (int)outcome.status);
        ALL_NEAR(x, want, WIDTH, 0);
    }
    CONTAINS(ad_last_error(), "gave a loop bounds");
    dlclose(library);
    ad_workspace_free(workspace);
    ad_program_free(program);
}
