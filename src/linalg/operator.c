/* The user's linear solver. The tape gets, for the solution z:
 *
 *   a node that checks,  image = A z,  a node that solves,  x = z
 *
 * In reverse, the solving node finds w with A^T w = z', gives w to b and -w to the image.
 * The operator's own nodes take that to its coefficients, and to z, which is left with
 * z' - A^T w. So the checking node gets the transposed solve's residual for nothing. */
#include "array/measure.h"
#include "array/operands.h"
#include "array/walk.h"
#include "base/fpu.h"
#include "ledger/copy.h"
#include "linalg/callback.h"

#include <adtape/ops.h>
#include <math.h>
#include <string.h>

/* Owned by the checking node. */
typedef struct solved {
    ad_view solution, image;
    ad_view b; /* if it has an adjoint */
    ad_callback transposed;
    double tolerance;
    double scale; /* of the transposed solve's right-hand side, between the two pullbacks */
    char name[];
} solved;

static void release(void *data)
{
    solved *s = data;
    ad_view_drop(&s->solution);
    ad_view_drop(&s->image);
    ad_view_drop(&s->b);
    free(s);
}

static void release_nothing(void *data)
{
    (void)data;
}

static ad_status check_residual(const ad_callback *solver, double residual, double scale,
                                double tolerance, const char *advice)
{
    if (isfinite(residual) && residual <= tolerance * scale)
        return AD_OK;
    return ad_fail(AD_ERROR_NUMERIC,
                   "the %s of \"%.100s\" left a residual of %.3g, for a right-hand side of %.3g; "
                   "%s, or raise the tolerance of %g",
                   solver->role, solver->name, residual, scale, advice, tolerance);
}

static ad_status check_pullback(const ad_call *call, const ad_tape *tape, double *adjoints)
{
    solved *s = call->data;
    (void)tape, (void)adjoints;
    const double scale = s->scale;
    s->scale = 0;
    double residual;
    AD_TRY(ad_measure_adjoint(&s->solution, &residual));
    AD_TRY(check_residual(&s->transposed, residual, scale, s->tolerance,
                          "check that it solves with the transpose of the operator as that was "
                          "when recorded, and that the operator is linear"));
    AD_TRY(ad_adjoint_clear(&s->solution));
    return ad_adjoint_clear(&s->image);
}

enum {
    WEIGHTS,
    IMAGE_ADJOINT,
    B_ADJOINT /* may be left out */
};

static void share_element(const ad_real *index, void *user)
{
    ad_walk *walk = user;
    const ad_real weight = ad_walk_load(walk, WEIGHTS, index);
    ad_walk_add(walk, IMAGE_ADJOINT, index, ad_neg(weight));
    if (walk->count > B_ADJOINT)
        ad_walk_add(walk, B_ADJOINT, index, weight);
}

static ad_status solve_pullback(const ad_call *call, const ad_tape *tape, double *adjoints)
{
    solved *s = call->data;
    (void)tape, (void)adjoints;
    AD_TRY(ad_measure_adjoint(&s->solution, &s->scale));
    if (s->scale == 0)
        return AD_OK;
    AD_SCOPED_VIEW seeds = {0};
    AD_SCOPED_VIEW weights = {0};
    AD_TRY(ad_callback_temporary(&s->solution, &seeds));
    AD_TRY(ad_callback_temporary(&s->solution, &weights));
    const ad_view adjoint = ad_view_adjoint_part(&s->solution);
    AD_TRY(ad_copy_values(&seeds, &adjoint));
    AD_TRY(ad_zero_values(&weights));
    AD_TRY(ad_callback_run(&s->transposed, &weights, &seeds));
    ad_view views[B_ADJOINT + 1] = {[WEIGHTS] = weights};
    AD_TRY(ad_adjoint_open(&s->image, &views[IMAGE_ADJOINT]));
    if (s->b.buffer)
        AD_TRY(ad_adjoint_open(&s->b, &views[B_ADJOINT]));
    ad_walk walk;
    ad_walk_plan(&walk, views, B_ADJOINT + (s->b.buffer != NULL), AD_NO_AXIS);
    return ad_parallel_for(walk.box, walk.rank, share_element, &walk, NULL);
}

static ad_status record_check(const ad_operator_spec *spec, const ad_view *solution,
                              const ad_view *image, const ad_view *b, solved **made)
{
    const size_t name_bytes = strlen(spec->name) + 1;
    solved *s = *made = malloc(sizeof *s + name_bytes);
    if (!s)
        return ad_fail_memory();
    *s = (solved){.solution = ad_view_hold(solution),
                  .image = ad_view_hold(image),
                  .transposed = {s->name, "transposed solver", spec->solve_transposed, spec->user},
                  .tolerance = spec->tolerance};
    if (b->spec.adjoint)
        s->b = ad_view_hold(b);
    memcpy(s->name, spec->name, name_bytes);
    return ad_record_call(
        (ad_call){.name = s->name, .pullback = check_pullback, .release = release, .data = s},
        sizeof *s + name_bytes, NULL, 0);
}

/* The solver gets views that no tape holds, since it may well take their addresses. */
static ad_status find_solution(const ad_callback *solver, const ad_view *x, const ad_view *b,
                               const ad_view *solution)
{
    AD_SCOPED_VIEW guess = {0};
    AD_SCOPED_VIEW given = {0};
    AD_TRY(ad_callback_temporary(x, &guess));
    AD_TRY(ad_callback_temporary(x, &given));
    AD_TRY(ad_copy_values(&guess, x));
    AD_TRY(ad_copy_values(&given, b));
    AD_TRY(ad_callback_run(solver, &guess, &given));
    return ad_copy_values(solution, &guess);
}

static ad_status check_arguments(const ad_view *x, const ad_operator_spec *spec, const ad_view *b)
{
    const char *const caller = "ad_solve_operator";
    AD_TRY(ad_check_reserved(spec));
    if (!spec->apply || !spec->solve || !spec->solve_transposed)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "%s: apply, solve and solve_transposed must not be NULL; for a symmetric "
                       "operator, give one solver twice",
                       caller);
    AD_TRY(ad_check_alike(caller, x, b, AD_NO_AXIS));
    AD_TRY(ad_callback_check(caller, x, spec->name, spec->tolerance));
    AD_TRY(ad_refuse_view_tangents(b, caller));
    AD_TRY(ad_ledger_use_all(b, AD_READS));
    return b->spec.adjoint ? ad_ledger_check_active(x, caller) : AD_OK;
}

static ad_status solve_operator(ad_view *x, ad_operator_spec spec, const ad_view *b)
{
    AD_TRY(check_arguments(x, &spec, b));
    spec.tolerance = spec.tolerance > 0 ? spec.tolerance : 1e-6;
    const ad_callback solver = {spec.name, "solver", spec.solve, spec.user};
    AD_SCOPED_VIEW solution = {0};
    AD_SCOPED_VIEW image = {0};
    AD_TRY(ad_callback_variable(x, &solution));
    AD_TRY(ad_callback_variable(x, &image));
    AD_TRY(find_solution(&solver, x, b, &solution));

    solved *s = NULL;
    if (solution.spec.adjoint)
        AD_TRY(record_check(&spec, &solution, &image, b, &s));
    AD_TRY(ad_callback_record(&(ad_callback){spec.name, "operator", spec.apply, spec.user}, &image,
                              &solution));
    ad_sizes sizes;
    AD_TRY(ad_ledger_use(b));
    AD_TRY(ad_measure(b, &image, &sizes));
    AD_TRY(check_residual(&solver, sizes.of_difference, sizes.of_a, spec.tolerance,
                          "check that it solves with the operator, and let it converge"));
    if (s)
        AD_TRY(ad_record_call(
            (ad_call){
                .name = s->name, .pullback = solve_pullback, .release = release_nothing, .data = s},
            0, NULL, 0));
    return ad_deep_copy(x, &solution);
}

ad_status ad_solve_operator(const ad_operator_spec *spec, ad_view *x, ad_view *b)
{
    AD_HOLD_TRAPS;
    if (!x || !spec || !b)
        return ad_tape_keep(ad_fail_null(spec ? "the views" : "spec"));
    return ad_tape_keep(solve_operator(x, *spec, b));
}
