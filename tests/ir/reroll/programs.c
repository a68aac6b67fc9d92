/* Programs of models with plain C loops are short, and agree with the tape at another point. */
#include "ir/evaluate.h"
#include "ir/passes/passes.h"
#include "ir/reroll/models.h"
#include "program/program.h"
#include "support/check.h"

#include <math.h>

/* A model's inputs at one point: its parameters, and then its data. The caller frees them. */
static double *point_of(const model *m, size_t seed)
{
    double *x = ad_array_new(m->parameters + m->data, sizeof *x);
    for (size_t k = 0; k < m->parameters + m->data; k++) {
        const double number = scattered(k + (seed << 20));
        x[k] = k < m->parameters ? 0.5 + 0.4 * number : number;
    }
    return x;
}

static void record(const model *m, ad_tape *tape, const double *point, ad_real *x, ad_real *y)
{
    OK(ad_tape_begin(tape));
    ad_inputs(x, point, m->parameters + m->data);
    m->record(x, x + m->parameters, y);
    y[m->results] = ad_sum(y, m->results);
    OK(ad_tape_end(tape));
}

static void check_model(const model *m)
{
    const size_t inputs = m->parameters + m->data;
    AD_SCOPED double *recorded = point_of(m, 1);
    AD_SCOPED double *other = point_of(m, 2);
    AD_SCOPED ad_real *x = ad_array_new(inputs, sizeof *x);
    AD_SCOPED ad_real *y = ad_array_new(m->results + 1, sizeof *y);
    ad_tape *tape = ad_tape_new();
    ad_program *program;
    record(m, tape, recorded, x, y);
    OK(ad_compile(tape, AD_SPANS({x, m->parameters}, {x + m->parameters, m->data}),
                  AD_SPANS({y, m->results}), NULL, &program));
    cr_expect_leq(program->function.code.count, m->most_instructions, "%s has %zu instructions",
                  m->name, program->function.code.count);

    AD_SCOPED double *values = ad_array_new(m->results, sizeof *values);
    AD_SCOPED double *gradient = ad_array_new(inputs, sizeof *gradient);
    AD_SCOPED double *expected = ad_array_new(inputs, sizeof *expected);
    AD_SCOPED_IR adjoint = {0};
    OK(ad_ir_adjoint(&program->function,
                     (ad_port_role[]){AD_ROLE_ACTIVE, AD_ROLE_ACTIVE, AD_ROLE_SUMMED},
                     AD_DEFAULT_ADJOINT_POLICY, &adjoint));
    double *const ports[] = {other,    other + m->parameters,    values,
                             gradient, gradient + m->parameters, NULL};
    cr_assert_eq(evaluate_item(&adjoint, ports).status, AD_ITEM_OK, "%s", m->name);

    record(m, tape, other, x, y);
    OK(ad_grad(tape, y[m->results], x, inputs, expected));
    for (size_t k = 0; k < m->results; k++)
        cr_assert(same_bits(&values[k], DOUBLES(ad_value(y[k])), 1), "%s: result %zu", m->name, k);
    double largest = 0;
    for (size_t k = 0; k < inputs; k++)
        largest = fmax(largest, fabs(expected[k]));
    cr_assert(largest > 0 && isfinite(largest), "%s has no gradient to compare", m->name);
    for (size_t k = 0; k < inputs; k++)
        cr_assert(fabs(gradient[k] - expected[k]) <= 1e-10 * largest,
                  "%s: derivative %zu is %g, not %g", m->name, k, gradient[k], expected[k]);
    ad_program_free(program);
    ad_tape_free(tape);
}

TEST(ir_reroll_programs, steps_in_time_become_loops)
{
    for (const model *m = stepping_models; m->name; m++)
        check_model(m);
}

TEST(ir_reroll_programs, nests_and_arrays_become_loops)
{
    for (const model *m = array_models; m->name; m++)
        check_model(m);
}
