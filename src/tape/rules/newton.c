/* Newton's method for ad_implicit: see newton.h. A step is called *unsteady* if it changes the
 * Jacobian's determinant by more than a factor of sqrt(2). The determinant shows, in any units,
 * whether the Jacobian is still changing. */
#include "tape/rules/newton.h"

#include "base/error.h"
#include "base/memory.h"

#include <float.h>
#include <math.h>

enum {
    /* Far from a root, each step may only halve an entry. This many span a factor of 1e60. */
    MAX_NEWTON_STEPS = 200,
    /* Kinks may make a few steps in a row unsteady. Near a multiple root, every step is. */
    MAX_UNSTEADY_STEPS = 8
};

static ad_status fail_inexact(const ad_implicit_system *p, const double *root, size_t j,
                              const char *when)
{
    return ad_fail(AD_ERROR_NUMERIC,
                   "\"%.100s\" found no root: a Newton step would %smove root[%zu] = %g by %g; "
                   "solve more accurately, or raise the tolerance of %g",
                   p->spec->name, when, j, root[j], -ad_implicit_residuals(p, j)[AD_RESIDUAL_WHOLE],
                   p->spec->tolerance);
}

/* Refuses a solver's result that is far off by each measure that a solver could have used: in
 * absolute terms, relative to the root, and relative to what x contributes to the root. */
static ad_status check_solver(const ad_implicit_system *p, const double *root)
{
    for (size_t j = 0; j < p->m; j++) {
        double scale = fmax(1, fabs(root[j]));
        for (size_t i = 0; i < p->n; i++)
            scale = fmax(scale, fabs(ad_implicit_row(p, j)[p->m + i] * p->x[i]));
        if (!(fabs(ad_implicit_residuals(p, j)[AD_RESIDUAL_WHOLE]) <= p->spec->tolerance * scale))
            return fail_inexact(p, root, j, "");
    }
    return AD_OK;
}

/* What the next step would do. */
typedef struct newton_step {
    double size;     /* its largest move, relative to the entry that it moves */
    size_t largest;  /* that entry */
    bool has_shrunk; /* an entry that is still inexact moves far less than ever before */
} newton_step;

/* Measures the step that the rows hold. `lowest` has the smallest move of each entry so far, and is
 * updated. */
static newton_step measure_step(const ad_implicit_system *p, const double *root, double precision,
                                double *lowest)
{
    newton_step step = {0};
    for (size_t j = 0; j < p->m; j++) {
        const double move = fabs(ad_implicit_residuals(p, j)[AD_RESIDUAL_SIGNIFICANT]);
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
static ad_status take_step(const ad_implicit_system *p, double *root, double *before,
                           double *log_determinant)
{
    for (size_t j = 0; j < p->m; j++) {
        const double move = ad_implicit_residuals(p, j)[AD_RESIDUAL_SIGNIFICANT];
        before[j] = root[j];
        /* An entry that cancels down to the step's rounding error becomes 0, which may be exact. */
        root[j] = fabs(root[j] - move) <= 16 * DBL_EPSILON * fabs(move) ? 0 : root[j] - move;
    }
    const ad_status status = ad_implicit_linearise(p, root, log_determinant);
    if (status != AD_ERROR_NUMERIC)
        return status;
    /* Under a logarithm or a square root, an entry must approach 0 from its own side. */
    for (size_t j = 0; j < p->m; j++)
        if (root[j] == 0 || (root[j] < 0) != (before[j] < 0))
            root[j] = before[j] / 16;
    return ad_implicit_linearise(p, root, log_determinant);
}

/* Towards a multiple root, each Newton step at least halves the determinant. */
static bool is_unsteady(double log_determinant, double previous)
{
    return fabs(log_determinant - previous) > log(2) / 2;
}

/* Refuses a multiple root. Rounding leaves a double root uncertain by 1e-8 of itself, and its
 * Jacobian is then mere noise. So if an entry is nearly that uncertain, the Jacobian is taken again
 * at 16 and at 256 times the uncertainty. At a multiple root it changes both times, and at a kink
 * only once. `point` is scratch for m numbers. */
static ad_status check_simple(const ad_implicit_system *p, const double *root,
                              double log_determinant, double *point)
{
    bool is_uncertain = false;
    for (size_t j = 0; j < p->m; j++)
        is_uncertain |=
            fabs(ad_implicit_residuals(p, j)[AD_RESIDUAL_ROUNDING]) > 1e-10 * fabs(root[j]);
    if (!is_uncertain)
        return AD_OK;
    AD_SCOPED double *rows = ad_implicit_rows_new(p->n, p->m);
    if (!rows)
        return ad_fail_memory();
    ad_implicit_system nearby = *p;
    nearby.rows = rows;
    for (int distance = 16; distance <= 256; distance *= 16) {
        for (size_t j = 0; j < p->m; j++)
            point[j] = root[j] + distance * ad_implicit_residuals(p, j)[AD_RESIDUAL_ROUNDING];
        const double previous = log_determinant;
        const ad_status status = ad_implicit_linearise(&nearby, point, &log_determinant);
        /* The point may lie outside the residual's domain, which says nothing of the root. */
        if (status != AD_OK || !is_unsteady(log_determinant, previous))
            return status == AD_ERROR_MEMORY ? status : AD_OK;
    }
    return ad_implicit_fail_singular(p);
}

ad_status ad_implicit_refine(const ad_implicit_system *p, double *root)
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
    AD_TRY(ad_implicit_linearise(p, root, &log_determinant));
    AD_TRY(check_solver(p, root));
    for (int k = 0, unsteady = 0;; k++) {
        const newton_step step = measure_step(p, root, precision, lowest);
        /* Steps that do not shrink under a constant Jacobian follow noise in the residual. If the
         * Jacobian is noisy too, the tolerance decides in the end. */
        const bool is_noise =
            (!step.has_shrunk && fabs(log_determinant - previous) <= sqrt(precision)) ||
            (k == MAX_NEWTON_STEPS && unsteady == 0 && step.size <= p->spec->tolerance);
        if (step.size <= precision || is_noise)
            return unsteady > MAX_UNSTEADY_STEPS ? ad_implicit_fail_singular(p)
                                                 : check_simple(p, root, log_determinant, scratch);
        if (k == MAX_NEWTON_STEPS)
            return fail_inexact(p, root, step.largest, "still ");
        previous = log_determinant;
        AD_TRY(take_step(p, root, scratch, &log_determinant));
        unsteady = is_unsteady(log_determinant, previous) ? unsteady + 1 : 0;
    }
}
