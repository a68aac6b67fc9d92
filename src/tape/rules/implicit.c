/* The implicit-function rule: where F(root, x) = 0, the root's Jacobian is
 * -(dF/droot)^-1 dF/dx. Programs see it as an external function.
 *
 * The residual is recorded on a tape of its own, which captures nothing. It can
 * therefore run on any thread, and an active value that it takes from elsewhere
 * is an error and not a lost derivative.
 *
 * A solver's tolerance is often absolute, so its root may be wrong many times over in small units,
 * and no test can tell a tiny root from an inexact 0. Newton's method therefore refines the root
 * until each entry is right relative to itself. */
#include "base/dense/eliminate.h"
#include "base/error.h"
#include "base/fpu.h"
#include "base/memory.h"
#include "tape/reader.h"
#include "tape/rules/call.h"

#include <adtape/tape.h>
#include <float.h>
#include <math.h>
#include <string.h>

enum {
    /* The elimination is dense. */
    MAX_EQUATIONS = 4096,
    /* Far from a root, each step may only halve an entry. This many span a factor of 1e60. */
    MAX_NEWTON_STEPS = 200,
    /* Kinks may change the Jacobian in a few steps. Near a multiple root, every step does. */
    MAX_UNSTEADY_STEPS = 8
};

/* A row is dF/droot, dF/dx and three residuals. Elimination turns all but the first part into the
 * root's slopes and three Newton steps, negated. */
enum {
    WHOLE,       /* F */
    SIGNIFICANT, /* F, or 0 if that is only rounding error */
    ROUNDING,    /* the bound on that error */
    RESIDUAL_COLUMNS
};

typedef struct problem {
    const ad_implicit_spec *spec;
    const double *x;
    size_t n, m;
    double *rows;
} problem;

static double *row_of(const problem *p, size_t j)
{
    return p->rows + j * (p->m + p->n + RESIDUAL_COLUMNS);
}

static double *residuals_of(const problem *p, size_t j)
{
    return row_of(p, j) + p->m + p->n;
}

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

/* Each node is rounded by up to eps / 2 of its value, and its adjoint carries that to a residual.
 */
static double rounding_bound(const double *values, const double *adjoints, size_t count)
{
    double terms = 0;
    for (size_t node = 0; node < count; node++) {
        const double term = fabs(adjoints[node] * values[node]);
        terms += isfinite(term) ? term : 0;
    }
    return isfinite(terms) ? DBL_EPSILON * terms : 0;
}

static ad_status fill_rows(ad_tape *tape, const problem *p, const ad_real *residuals)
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
        memcpy(row_of(p, j), adjoints, (p->m + p->n) * sizeof *adjoints);
        const double residual = ad_peek(residuals[j]);
        residuals_of(p, j)[WHOLE] = residual;
        residuals_of(p, j)[ROUNDING] = rounding_bound(values, adjoints, length);
        residuals_of(p, j)[SIGNIFICANT] =
            fabs(residual) <= residuals_of(p, j)[ROUNDING] ? 0 : residual;
    }
    return AD_OK;
}

static ad_status differentiate(ad_tape *tape, const problem *p, const double *root)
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

static ad_status fail_singular(const problem *p)
{
    return ad_fail(AD_ERROR_NUMERIC,
                   "the residual of \"%.100s\" has a singular or non-finite Jacobian at the "
                   "root, so the root has no derivative; the equations must fix every entry",
                   p->spec->name);
}

/* Fills the rows at `root`, and eliminates. */
static ad_status linearise_residual(const problem *p, const double *root, double *log_determinant)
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
        const double residual = residuals_of(p, j)[WHOLE];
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
    AD_TRY(ad_eliminate(p->rows, p->m, p->m + p->n + RESIDUAL_COLUMNS, method, log_determinant));
    return isfinite(*log_determinant) ? AD_OK : fail_singular(p);
}

static void copy_jacobian(const problem *p, double *jacobian)
{
    for (size_t j = 0; j < p->m; j++)
        for (size_t i = 0; i < p->n; i++)
            jacobian[j * p->n + i] = 0 - row_of(p, j)[p->m + i];
}

static ad_status fail_inexact(const problem *p, const double *root, size_t j, const char *when)
{
    return ad_fail(AD_ERROR_NUMERIC,
                   "\"%.100s\" found no root: a Newton step would %smove root[%zu] = %g by %g; "
                   "solve more accurately, or raise the tolerance of %g",
                   p->spec->name, when, j, root[j], -residuals_of(p, j)[WHOLE], p->spec->tolerance);
}

/* Refuses a solver's result that is far off by each measure that a solver could have used: in
 * absolute terms, relative to the root, and relative to what x contributes to the root. */
static ad_status check_solver(const problem *p, const double *root)
{
    for (size_t j = 0; j < p->m; j++) {
        double scale = fmax(1, fabs(root[j]));
        for (size_t i = 0; i < p->n; i++)
            scale = fmax(scale, fabs(row_of(p, j)[p->m + i] * p->x[i]));
        if (!(fabs(residuals_of(p, j)[WHOLE]) <= p->spec->tolerance * scale))
            return fail_inexact(p, root, j, "");
    }
    return AD_OK;
}

typedef struct newton_step {
    double size;    /* its largest share of an entry */
    size_t largest; /* that entry */
    bool has_shrunk;
} newton_step;

/* `lowest` holds the smallest move that each entry has made. */
static newton_step measure_step(const problem *p, const double *root, double precision,
                                double *lowest)
{
    newton_step step = {0};
    for (size_t j = 0; j < p->m; j++) {
        const double move = fabs(residuals_of(p, j)[SIGNIFICANT]);
        const double fraction = move < DBL_MIN ? 0 : move / fabs(root[j]);
        if (!(fraction <= step.size)) {
            step.size = fraction;
            step.largest = j;
        }
        /* Newton's method gains far more than this factor, and noise seldom does. */
        step.has_shrunk |= fraction > precision && move < lowest[j] / 16;
        lowest[j] = fmin(lowest[j], move > 0 ? move : INFINITY);
    }
    return step;
}

/* Moves the root, and linearises there. `before` is scratch for m numbers. */
static ad_status take_step(const problem *p, double *root, double *before, double *log_determinant)
{
    for (size_t j = 0; j < p->m; j++) {
        const double move = residuals_of(p, j)[SIGNIFICANT];
        before[j] = root[j];
        /* An entry that cancels down to the step's rounding error becomes 0, which may be exact. */
        root[j] = fabs(root[j] - move) <= 16 * DBL_EPSILON * fabs(move) ? 0 : root[j] - move;
    }
    const ad_status status = linearise_residual(p, root, log_determinant);
    if (status != AD_ERROR_NUMERIC)
        return status;
    /* Under a logarithm or a square root, an entry must approach 0 from its own side. */
    for (size_t j = 0; j < p->m; j++)
        if (root[j] == 0 || (root[j] < 0) != (before[j] < 0))
            root[j] = before[j] / 16;
    return linearise_residual(p, root, log_determinant);
}

/* Towards a multiple root, each Newton step at least halves the determinant. */
static bool is_unsteady(double log_determinant, double previous)
{
    return fabs(log_determinant - previous) > log(2) / 2;
}

static double *new_rows(size_t n, size_t m)
{
    return ad_array_new(m * (m + n + RESIDUAL_COLUMNS), sizeof(double));
}

/* Rounding leaves a double root uncertain by 1e-8 of itself, and its Jacobian is then mere noise.
 * If an entry is nearly so uncertain, the Jacobian is taken again at 16 and 256 times that
 * distance. A kink changes it only once. `point` is scratch for m numbers. */
static ad_status check_simple(const problem *p, const double *root, double log_determinant,
                              double *point)
{
    bool is_uncertain = false;
    for (size_t j = 0; j < p->m; j++)
        is_uncertain |= fabs(residuals_of(p, j)[ROUNDING]) > 1e-10 * fabs(root[j]);
    if (!is_uncertain)
        return AD_OK;
    AD_SCOPED double *rows = new_rows(p->n, p->m);
    if (!rows)
        return ad_fail_memory();
    problem nearby = *p;
    nearby.rows = rows;
    for (int distance = 16; distance <= 256; distance *= 16) {
        for (size_t j = 0; j < p->m; j++)
            point[j] = root[j] + distance * residuals_of(p, j)[ROUNDING];
        const double previous = log_determinant;
        const ad_status status = linearise_residual(&nearby, point, &log_determinant);
        /* The point may lie outside the residual's domain, which says nothing of the root. */
        if (status != AD_OK || !is_unsteady(log_determinant, previous))
            return status == AD_ERROR_MEMORY ? status : AD_OK;
    }
    return fail_singular(p);
}

/* Leaves the rows as they are at the refined root. The determinant shows, in any units, whether the
 * Jacobian is still changing. */
static ad_status refine(const problem *p, double *root)
{
    AD_SCOPED double *lowest = ad_array_new(2 * p->m, sizeof *lowest);
    if (!lowest)
        return ad_fail_memory();
    double *scratch = lowest + p->m;
    for (size_t j = 0; j < p->m; j++)
        lowest[j] = INFINITY;
    /* One step from a root within the tolerance comes this close. */
    const double tolerance = fmin(p->spec->tolerance, 1e-3);
    const double precision = fmax(tolerance * tolerance, 4 * DBL_EPSILON);
    double log_determinant, previous = INFINITY;
    AD_TRY(linearise_residual(p, root, &log_determinant));
    AD_TRY(check_solver(p, root));
    for (int k = 0, unsteady = 0;; k++) {
        const newton_step step = measure_step(p, root, precision, lowest);
        /* Steps that do not shrink under a constant Jacobian follow noise in the residual. If the
         * Jacobian is noisy too, the tolerance decides in the end. */
        const bool is_noise =
            (!step.has_shrunk && fabs(log_determinant - previous) <= sqrt(precision)) ||
            (k == MAX_NEWTON_STEPS && unsteady == 0 && step.size <= p->spec->tolerance);
        if (step.size <= precision || is_noise)
            return unsteady > MAX_UNSTEADY_STEPS ? fail_singular(p)
                                                 : check_simple(p, root, log_determinant, scratch);
        if (k == MAX_NEWTON_STEPS)
            return fail_inexact(p, root, step.largest, "still ");
        previous = log_determinant;
        AD_TRY(take_step(p, root, scratch, &log_determinant));
        unsteady = is_unsteady(log_determinant, previous) ? unsteady + 1 : 0;
    }
}

/* For a program, at a root that `solve` has returned. */
static ad_status find_jacobian(const void *spec, const double *x, size_t n, const double *root,
                               size_t m, double *jacobian)
{
    AD_HOLD_TRAPS_IF_ON;
    AD_SCOPED double *rows = new_rows(n, m);
    if (!rows)
        return ad_fail_memory();
    const problem p = {.spec = spec, .x = x, .n = n, .m = m, .rows = rows};
    AD_TRY(linearise_residual(&p, root, &(double){0}));
    copy_jacobian(&p, jacobian);
    return AD_OK;
}

/* `jacobian` may be NULL. */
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
    AD_SCOPED double *rows = new_rows(n, m);
    if (!rows)
        return ad_fail_memory();
    const problem p = {.spec = spec, .x = x, .n = n, .m = m, .rows = rows};
    AD_TRY(refine(&p, root));
    if (jacobian)
        copy_jacobian(&p, jacobian);
    return AD_OK;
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
