/* Solves Hock and Schittkowski's problem 71 with Ipopt, from sparse derivatives at one point. */
#include <IpStdCInterface.h>
#include <adtape.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    VALUES,
    GRADIENT,
    JACOBIAN,
    HESSIAN,
    PROGRAMS
};

static ad_workspace *workspaces[PROGRAMS];
static ad_pattern *patterns[PROGRAMS];

static void require(ad_status status)
{
    if (status != AD_OK) {
        fprintf(stderr, "%s\n", ad_last_error());
        exit(EXIT_FAILURE);
    }
}

static void set_up(const double *start)
{
    ad_real x[4];
    ad_tape *tape = ad_tape_new();
    require(ad_tape_begin(tape));
    ad_inputs(x, start, 4);
    const ad_real f = ad_add(ad_mul(ad_mul(x[0], x[3]), ad_sum(x, 3)), x[2]);
    const ad_real g[] = {ad_product(x, 4), ad_squared_norm(x, 4)};
    require(ad_tape_end(tape));
    ad_program *programs[PROGRAMS];
    require(ad_compile(tape, AD_SPANS({x, 4}), AD_SPANS({&f, 1}, {g, 2}), NULL, programs));
    ad_tape_free(tape);
    const ad_derive_options of_f = {.passive_results = 2, .highest_only = true};
    const ad_derive_options of_g = {.passive_results = 1, .highest_only = true};
    const ad_derive_options lagrangian = {.weighted = true, .highest_only = true};
    require(ad_program_jacobian(*programs, &of_f, &programs[GRADIENT]));
    require(ad_program_sparse_jacobian(*programs, &of_g, &programs[JACOBIAN], &patterns[JACOBIAN]));
    require(
        ad_program_sparse_hessian(*programs, &lagrangian, &programs[HESSIAN], &patterns[HESSIAN]));
    for (int p = 0; p < PROGRAMS; p++) {
        require(ad_workspace_new(programs[p], &workspaces[p]));
        ad_program_free(programs[p]);
    }
}

static Bool objective(Index n, Number *x, Bool new_x, Number *f, void *user)
{
    return ad_workspace_eval(workspaces[VALUES], AD_ARGUMENTS(x), AD_RESULTS(f, NULL)) == AD_OK;
}

static Bool constraints(Index n, Number *x, Bool new_x, Index m, Number *g, void *user)
{
    return ad_workspace_eval(workspaces[VALUES], AD_ARGUMENTS(x), AD_RESULTS(NULL, g)) == AD_OK;
}

static Bool gradient(Index n, Number *x, Bool new_x, Number *values, void *user)
{
    return ad_workspace_eval(workspaces[GRADIENT], AD_ARGUMENTS(x), AD_RESULTS(values)) == AD_OK;
}

static Bool structure(const ad_pattern *pattern, Index *rows, Index *columns)
{
    memcpy(rows, pattern->rows, pattern->entry_count * sizeof *rows);
    memcpy(columns, pattern->columns, pattern->entry_count * sizeof *columns);
    return TRUE;
}

static Bool jacobian(Index n, Number *x, Bool new_x, Index m, Index count, Index *rows,
                     Index *columns, Number *values, void *user)
{
    if (!values)
        return structure(patterns[JACOBIAN], rows, columns);
    return ad_workspace_eval(workspaces[JACOBIAN], AD_ARGUMENTS(x), AD_RESULTS(values)) == AD_OK;
}

static Bool hessian(Index n, Number *x, Bool new_x, Number factor, Index m, Number *multipliers,
                    Bool new_multipliers, Index count, Index *rows, Index *columns, Number *values,
                    void *user)
{
    if (!values)
        return structure(patterns[HESSIAN], rows, columns);
    return ad_workspace_eval(workspaces[HESSIAN], AD_ARGUMENTS(x, &factor, multipliers),
                             AD_RESULTS(values)) == AD_OK;
}

int main(void)
{
    double x[] = {1, 5, 5, 1}, optimum = NAN;
    set_up(x);
    IpoptProblem problem =
        CreateIpoptProblem(4, (double[]){1, 1, 1, 1}, (double[]){5, 5, 5, 5}, 2, (double[]){25, 40},
                           (double[]){2e19, 40}, (Index)patterns[JACOBIAN]->entry_count,
                           (Index)patterns[HESSIAN]->entry_count, 0, objective, constraints,
                           gradient, jacobian, hessian);
    /* By default Ipopt widens the bounds, which moves the eighth digit. */
    AddIpoptNumOption(problem, "bound_relax_factor", 0);
    AddIpoptNumOption(problem, "tol", 1e-10);
    const bool solved =
        IpoptSolve(problem, x, NULL, &optimum, NULL, NULL, NULL, NULL) == Solve_Succeeded;
    FreeIpoptProblem(problem);
    for (int p = 0; p < PROGRAMS; p++) {
        ad_workspace_free(workspaces[p]);
        ad_pattern_free(patterns[p]);
    }
    printf("optimum %.9f, published as 17.0140173\n", optimum);
    return solved && fabs(optimum - 17.0140173) < 5e-8 ? EXIT_SUCCESS : EXIT_FAILURE;
}
