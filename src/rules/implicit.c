/* The implicit-function rule: where F(root, x) = 0, the root's Jacobian is
 * -(dF/droot)^-1 dF/dx. Programs see it as an external function.
 *
 * The residual is recorded on a tape of its own, which captures nothing. It can
 * therefore run on any thread, and an active value that it takes from elsewhere
 * is an error and not a lost derivative. */
#include "base/error.h"
#include "base/memory.h"
#include "rules/apply.h"
#include "rules/eliminate.h"
#include "tape/reader.h"

#include <adtape/tape.h>
#include <math.h>

/* The elimination is dense. */
enum {
    MAX_EQUATIONS = 4096
};

static bool has_slope(const ad_tape *tape, uint64_t node)
{
    const ad_entry entry = ad_tape_entry(tape, node);
    bool any = entry.code == AD_CODE_INPUT || entry.code == AD_CODE_OUTPUT;
    for (size_t k = 0; k < entry.count; k++) {
        const ad_operand operand = ad_entry_operand(tape, &entry, k);
        any |= operand.active && operand.slope != 0;
    }
    return any;
}

/* A residual that does part of its work on doubles still vanishes at the root, so nothing else
 * would show that its slopes are wrong. The recording begins with the root, then x. */
static ad_status check_recorded(const ad_tape *tape, size_t n, size_t m)
{
    bool could_use_x = n == 0;
    for (uint64_t node = m + n; node < ad_tape_length(tape); node++) {
        const ad_entry entry = ad_tape_entry(tape, node);
        for (size_t k = 0; k < entry.count; k++) {
            const ad_operand operand = ad_entry_operand(tape, &entry, k);
            if (!operand.active)
                continue;
            if (entry.code == AD_CODE_GUARD && has_slope(tape, operand.node))
                return ad_fail(AD_ERROR_UNSUPPORTED,
                               "ad_value would drop a slope; compute with our operations, and "
                               "branch with ad_is_lt and the like");
            could_use_x |= entry.code == AD_CODE_GUARD || operand.node - m < n;
        }
    }
    return could_use_x ? AD_OK
                       : ad_fail(AD_ERROR_ARGUMENT,
                                 "no value of x is used, so the root would have no slopes; take "
                                 "the parameters from x, and not from plain doubles");
}

/* Fills the m rows [dF/droot | dF/dx | F]. */
static ad_status differentiate(ad_tape *tape, const ad_implicit_spec *spec, const double *x,
                               size_t n, const double *root, size_t m, double *rows)
{
    AD_SCOPED ad_real *variables = ad_array_new(2 * m + n, sizeof *variables);
    if (!variables)
        return ad_fail_memory();
    ad_real *residuals = variables + m + n;
    for (size_t j = 0; j < m; j++)
        residuals[j] = ad_const(NAN);
    AD_TRY(ad_tape_begin(tape));
    AD_TRY(ad_inputs(variables, root, m));
    AD_TRY(ad_inputs(variables + m, x, n));
    spec->residual(variables + m, n, variables, residuals, m, spec->user);
    AD_TRY(ad_tape_end(tape));
    AD_TRY(check_recorded(tape, n, m));
    for (size_t j = 0; j < m; j++) {
        double *row = rows + j * (m + n + 1);
        AD_TRY(ad_grad(tape, residuals[j], variables, m + n, row));
        row[m + n] = ad_peek(residuals[j]);
    }
    return AD_OK;
}

static ad_status linearise_residual(const ad_implicit_spec *spec, const double *x, size_t n,
                                    const double *root, size_t m, double *rows)
{
    ad_tape *tape = ad_tape_new();
    const ad_status status =
        tape ? differentiate(tape, spec, x, n, root, m, rows) : AD_ERROR_MEMORY;
    ad_tape_free(tape);
    if (status == AD_ERROR_STALE)
        return ad_fail(status,
                       "the residual of \"%.100s\" used an active value that is not of its own "
                       "recording; pass that value to ad_implicit in x",
                       spec->name);
    if (status != AD_OK)
        return ad_fail(status, "in the residual of \"%.100s\": %s", spec->name, ad_last_error());
    for (size_t j = 0; j < m; j++) {
        const double residual = rows[j * (m + n + 1) + m + n];
        if (!isfinite(residual) || !isfinite(root[j]))
            return ad_fail(AD_ERROR_NUMERIC,
                           "\"%.100s\" found no root: root[%zu] is %g and residuals[%zu] is %g; "
                           "the callbacks must write a finite number to every entry",
                           spec->name, j, root[j], j, residual);
    }
    return AD_OK;
}

/* Accepts the root or says why not. `jacobian` may be NULL. */
static ad_status examine(const void *wrapper, const double *x, size_t n, const double *root,
                         size_t m, double *jacobian)
{
    const ad_implicit_spec *spec = wrapper;
    const size_t width = m + n + 1;
    AD_SCOPED double *rows = ad_array_new(m * width, sizeof *rows);
    AD_SCOPED int *scratch = ad_array_new(m, sizeof *scratch);
    if (!rows || !scratch)
        return ad_fail_memory();
    AD_TRY(linearise_residual(spec, x, n, root, m, rows));
    if (!ad_eliminate(rows, m, width, scratch))
        return ad_fail(AD_ERROR_NUMERIC,
                       "the residual of \"%.100s\" has a singular or non-finite Jacobian at the "
                       "root, so the root has no derivative; the equations must fix every entry",
                       spec->name);
    for (size_t j = 0; j < m; j++) {
        const double *solution = rows + j * width + m;
        if (!(fabs(solution[n]) <= spec->tolerance * fmax(1, fabs(root[j]))))
            return ad_fail(AD_ERROR_NUMERIC,
                           "\"%.100s\" found no root: a Newton step would move root[%zu] = %g by "
                           "%g; solve more accurately, or raise the tolerance of %g",
                           spec->name, j, root[j], -solution[n], spec->tolerance);
        for (size_t i = 0; jacobian && i < n; i++)
            jacobian[j * n + i] = 0 - solution[i];
    }
    return AD_OK;
}

static ad_status solve(const ad_implicit_spec *spec, const double *x, size_t n, double *root,
                       size_t m, double *jacobian)
{
    /* Every executor offers the solver the same start. */
    for (size_t j = 0; j < m; j++)
        root[j] = NAN;
    const int code = spec->solve(x, n, root, m, spec->user);
    if (code != 0)
        return ad_fail(AD_ERROR_CALLBACK, "the solver of \"%.100s\" returned %d; 0 means success",
                       spec->name, code);
    return examine(spec, x, n, root, m, jacobian);
}

/* The tape keeps the Jacobian, so that a later change to the user's data cannot reach it. */
static ad_status linearise(const ad_function *function, const double *x, double *root,
                           double *jacobian)
{
    return solve(function->spec.user, x, function->inputs, root, function->outputs, jacobian);
}

static int forward(const double *x, size_t n, double *root, size_t m, void *spec)
{
    return (int)solve(spec, x, n, root, m, NULL);
}

static ad_function *wrap(const ad_implicit_spec *spec, size_t n, size_t m)
{
    const ad_external_spec external = {
        .name = spec->name, .forward = forward, .replayable = spec->replayable};
    ad_function *function = ad_function_new(&external, n, m, spec, sizeof *spec);
    if (function) {
        ad_implicit_spec *copy = function->spec.user;
        function->jacobian = examine;
        copy->name = function->spec.name;
        copy->tolerance = spec->tolerance == 0 ? 1e-6 : spec->tolerance;
    }
    return function;
}

static ad_status implicit(const ad_implicit_spec *spec, const ad_real *x, size_t n, ad_real *root,
                          size_t m)
{
    if (!spec || !spec->name || !spec->solve || !spec->residual)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "ad_implicit: the spec, its name, solve and residual must not be NULL");
    AD_TRY(ad_check_reserved(spec));
    AD_TRY(ad_apply_check("ad_implicit", x, n, root, m));
    if (!(spec->tolerance >= 0))
        return ad_fail(AD_ERROR_ARGUMENT, "ad_implicit: a tolerance of %g; it must not be negative",
                       spec->tolerance);
    if (m > MAX_EQUATIONS)
        return ad_fail(AD_ERROR_LIMIT,
                       "ad_implicit: %zu equations are past the limit of %d; use ad_external, with "
                       "your own linear solver in the pullback",
                       m, MAX_EQUATIONS);
    return ad_apply(wrap(spec, n, m), linearise, x, root);
}

ad_status ad_implicit(const ad_implicit_spec *spec, const ad_real *x, size_t n, ad_real *root,
                      size_t m)
{
    return ad_apply_finish(implicit(spec, x, n, root, m), root, m);
}
