#include "derived.h"

#include "tape/rules/specs.h"

ad_program *derived(deriver *derive, const ad_program *program, ad_derive_options options)
{
    ad_program *derivative;
    OK(derive(program, &options, &derivative));
    return keep_program(derivative);
}

double *results_with(ad_status status, const ad_program *program, const double *const *arguments,
                     size_t count)
{
    ad_program_signature shape;
    OK(ad_program_describe(program, &shape));
    size_t width = 0;
    for (size_t r = 0; r < shape.result_count; r++)
        width += shape.result_widths[r];
    double *results[AD_MAX_ARGUMENTS] = {filled(width + 1, -77)};
    for (size_t r = 1; r < shape.result_count; r++)
        results[r] = results[r - 1] + shape.result_widths[r - 1];
    ad_workspace *workspace;
    OK(ad_workspace_new(program, &workspace));
    const ad_status got =
        ad_workspace_eval(workspace, arguments, count, results, shape.result_count);
    ad_workspace_free(workspace);
    cr_assert_eq(got, status, "status %d: %s", got, ad_last_error());
    SAME(results[0][width], -77);
    return results[0];
}

ad_program *problem_71(void)
{
    ad_real x[4];
    ad_tape *tape = begun_tape();
    OK(ad_inputs(x, filled(4, 2), 4));
    const ad_real p = ad_input(1);
    const ad_real f = ad_add(ad_mul(ad_mul(p, ad_mul(x[0], x[3])), ad_sum(x, 3)), x[2]);
    const ad_real g[] = {ad_product(x, 4), ad_squared_norm(x, 4)};
    OK(ad_tape_end(tape));
    return compiled(tape, AD_SPANS({x, 4}, {&p, 1}), AD_SPANS({&f, 1}, {g, 2}));
}

ad_program *polar_program(void)
{
    const ad_external_spec spec = polar_spec(true);
    ad_real x[2], y[2];
    ad_tape *tape = begun_tape();
    OK(ad_inputs(x, DOUBLES(1, 1), 2));
    OK(ad_external(&spec, x, 2, y, 2));
    OK(ad_tape_end(tape));
    return compiled(tape, AD_SPANS({x, 2}), AD_SPANS({y, 2}));
}
