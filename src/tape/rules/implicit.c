/* ad_implicit, which differentiates the root of m equations F(root, x) = 0 without recording the
 * user's solver. By the implicit function theorem, the root's Jacobian is -(dF/droot)^-1 dF/dx.
 *
 * The user's solver gives a root, newton.c checks and refines it, and residual.c finds the Jacobian
 * there. This file wraps all that as an external function, which is how tapes and programs see
 * it. */
#include "base/error.h"
#include "base/fpu.h"
#include "base/memory.h"
#include "tape/rules/call.h"
#include "tape/rules/newton.h"

#include <math.h>

enum {
    /* The Jacobian is dense, so at this size dF/droot alone takes 128 MiB. */
    MAX_EQUATIONS = 4096
};

/* Copies the root's Jacobian out of the solved rows. Unlike a negation, 0 - x never gives -0. */
static void copy_jacobian(const ad_implicit_system *p, double *jacobian)
{
    for (size_t j = 0; j < p->m; j++)
        for (size_t i = 0; i < p->n; i++)
            jacobian[j * p->n + i] = 0 - ad_implicit_row(p, j)[p->m + i];
}

/* Finds the Jacobian for a program's pullback, at a root that `solve` has returned. */
static ad_status find_jacobian(const void *spec, const double *x, size_t n, const double *root,
                               size_t m, double *jacobian)
{
    AD_HOLD_TRAPS_IF_ON;
    AD_SCOPED double *rows = ad_implicit_rows_new(n, m);
    if (!rows)
        return ad_fail_memory();
    const ad_implicit_system p = {.spec = spec, .x = x, .n = n, .m = m, .rows = rows};
    AD_TRY(ad_implicit_linearise(&p, root, &(double){0}));
    copy_jacobian(&p, jacobian);
    return AD_OK;
}

/* Runs the user's solver, and refines its root. It also writes the root's Jacobian, unless
 * `jacobian` is NULL. */
static ad_status solve(const ad_implicit_spec *spec, const double *x, size_t n, double *root,
                       size_t m, double *jacobian)
{
    AD_HOLD_TRAPS_IF_ON;
    /* Every executor offers the solver the same start. */
    for (size_t j = 0; j < m; j++)
        root[j] = NAN;
    int code;
    {
        AD_RESUME_TRAPS;
        code = spec->solve(x, n, root, m, spec->user);
    }
    if (code != 0)
        return ad_fail(AD_ERROR_CALLBACK, "the solver of \"%.100s\" returned %d; 0 means success",
                       spec->name, code);
    AD_SCOPED double *rows = ad_implicit_rows_new(n, m);
    if (!rows)
        return ad_fail_memory();
    const ad_implicit_system p = {.spec = spec, .x = x, .n = n, .m = m, .rows = rows};
    AD_TRY(ad_implicit_refine(&p, root));
    if (jacobian)
        copy_jacobian(&p, jacobian);
    return AD_OK;
}

/* The ad_linearise of a recorded call. The tape keeps the Jacobian, so that a later change to the
 * user's data cannot alter it. */
static ad_status linearise(const ad_function *function, const double *x, double *root,
                           double *jacobian)
{
    return solve(function->spec.user, x, function->inputs, root, function->outputs, jacobian);
}

/* The forward callback that a program replays. */
static int forward(const double *x, size_t n, double *root, size_t m, void *spec)
{
    return (int)solve(spec, x, n, root, m, NULL);
}

/* Makes the external function, which holds its own copy of the spec. Returns NULL if memory is
 * short. */
static ad_function *wrap(const ad_implicit_spec *spec, size_t n, size_t m)
{
    const ad_external_spec external = {
        .name = spec->name, .forward = forward, .replayable = spec->replayable};
    ad_function *function = ad_function_new(&external, n, m, spec, sizeof *spec);
    if (function) {
        ad_implicit_spec *copy = function->spec.user;
        function->jacobian = find_jacobian;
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
    AD_TRY(ad_call_check_arrays("ad_implicit", x, n, root, m));
    if (!(spec->tolerance >= 0))
        return ad_fail(AD_ERROR_ARGUMENT, "ad_implicit: a tolerance of %g; it must not be negative",
                       spec->tolerance);
    if (m > MAX_EQUATIONS)
        return ad_fail(AD_ERROR_LIMIT,
                       "ad_implicit: %zu equations are past the limit of %d; use ad_external, with "
                       "your own linear solver in the pullback",
                       m, MAX_EQUATIONS);
    return ad_call_function(wrap(spec, n, m), linearise, x, root);
}

ad_status ad_implicit(const ad_implicit_spec *spec, const ad_real *x, size_t n, ad_real *root,
                      size_t m)
{
    AD_HOLD_TRAPS_IF_ON;
    return ad_call_finish(implicit(spec, x, n, root, m), root, m);
}
