/* Recording and differentiating the residual of ad_implicit: see residual.h. */
#include "tape/rules/residual.h"

#include "base/dense/eliminate.h"
#include "base/fpu.h"
#include "tape/reader.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* Whether the node may vary with the inputs, unlike a comparison or a floor. */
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

/* Refuses a residual that does part of its work on plain doubles. It would still vanish at the
 * root, so nothing else would show that its derivatives are wrong. The recording's first nodes are
 * the m entries of the root, and then the n of x. */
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

/* Bounds the rounding error of a residual. Each node is rounded by up to eps / 2 of its value, and
 * its adjoint says how much of that reaches the residual. */
static double rounding_bound(const double *values, const double *adjoints, size_t count)
{
    double terms = 0;
    for (size_t node = 0; node < count; node++) {
        const double term = fabs(adjoints[node] * values[node]);
        terms += isfinite(term) ? term : 0;
    }
    return isfinite(terms) ? DBL_EPSILON * terms : 0;
}

/* One sweep for each equation gives its row. It reads the adjoints of all nodes, for the rounding
 * bound. */
static ad_status fill_rows(ad_tape *tape, const ad_implicit_system *p, const ad_real *residuals)
{
    const size_t length = ad_tape_length(tape);
    AD_SCOPED ad_real *nodes = ad_array_new(length, sizeof *nodes);
    AD_SCOPED double *adjoints = ad_array_new(length, sizeof *adjoints);
    AD_SCOPED double *values = NULL;
    if (!nodes || !adjoints)
        return ad_fail_memory();
    AD_TRY(ad_tape_values(tape, &values));
    for (size_t node = 0; node < length; node++)
        nodes[node] = ad_make_real_(values[node], ad_tape_cursor(tape)->first + node);
    for (size_t j = 0; j < p->m; j++) {
        AD_TRY(ad_grad(tape, residuals[j], nodes, length, adjoints));
        memcpy(ad_implicit_row(p, j), adjoints, (p->m + p->n) * sizeof *adjoints);
        const double residual = ad_peek(residuals[j]);
        ad_implicit_residuals(p, j)[AD_RESIDUAL_WHOLE] = residual;
        ad_implicit_residuals(p, j)[AD_RESIDUAL_ROUNDING] =
            rounding_bound(values, adjoints, length);
        ad_implicit_residuals(p, j)[AD_RESIDUAL_SIGNIFICANT] =
            fabs(residual) <= ad_implicit_residuals(p, j)[AD_RESIDUAL_ROUNDING] ? 0 : residual;
    }
    return AD_OK;
}

static ad_status differentiate(ad_tape *tape, const ad_implicit_system *p, const double *root)
{
    const size_t n = p->n, m = p->m;
    AD_SCOPED ad_real *variables = ad_array_new(2 * m + n, sizeof *variables);
    if (!variables)
        return ad_fail_memory();
    ad_real *residuals = variables + m + n;
    for (size_t j = 0; j < m; j++)
        residuals[j] = ad_const(NAN);
    AD_TRY(ad_tape_begin(tape));
    AD_TRY(ad_inputs(variables, root, m));
    AD_TRY(ad_inputs(variables + m, p->x, n));
    {
        AD_RESUME_TRAPS;
        p->spec->residual(variables + m, n, variables, residuals, m, p->spec->user);
    }
    AD_TRY(ad_tape_end(tape));
    AD_TRY(check_recorded(tape, n, m));
    return fill_rows(tape, p, residuals);
}

ad_status ad_implicit_fail_singular(const ad_implicit_system *p)
{
    return ad_fail(AD_ERROR_NUMERIC,
                   "the residual of \"%.100s\" has a singular or non-finite Jacobian at the "
                   "root, so the root has no derivative; the equations must fix every entry",
                   p->spec->name);
}

ad_status ad_implicit_linearise(const ad_implicit_system *p, const double *root,
                                double *log_determinant)
{
    const char *name = p->spec->name;
    ad_tape *tape = ad_tape_new();
    const ad_status status = tape ? differentiate(tape, p, root) : AD_ERROR_MEMORY;
    ad_tape_free(tape);
    if (status == AD_ERROR_STALE)
        return ad_fail(status,
                       "the residual of \"%.100s\" used an active value that is not of its own "
                       "recording; pass that value to ad_implicit in x",
                       name);
    if (status != AD_OK)
        return ad_fail(status, "in the residual of \"%.100s\": %s", name, ad_last_error());
    for (size_t j = 0; j < p->m; j++) {
        const double residual = ad_implicit_residuals(p, j)[AD_RESIDUAL_WHOLE];
        if (!isfinite(residual) || !isfinite(root[j]))
            return ad_fail(AD_ERROR_NUMERIC,
                           "\"%.100s\" found no root: root[%zu] is %g and residuals[%zu] is %g; "
                           "the callbacks must write a finite number to every entry, and the "
                           "solver must come close enough for Newton's method",
                           name, j, root[j], j, residual);
    }
    /* A batch must give the same bits for any number of threads, and must find the root that the
     * tape found. LAPACK promises neither, so a rule that batches may replay does not use it. */
    const ad_elimination method =
        p->spec->replayable ? AD_ELIMINATE_REPRODUCIBLY : AD_ELIMINATE_FAST;
    AD_TRY(ad_eliminate(p->rows, p->m, p->m + p->n + AD_RESIDUAL_COLUMNS, method, log_determinant));
    return isfinite(*log_determinant) ? AD_OK : ad_implicit_fail_singular(p);
}

double *ad_implicit_rows_new(size_t n, size_t m)
{
    return ad_array_new(m * (m + n + AD_RESIDUAL_COLUMNS), sizeof(double));
}
