/* ad_solve_operator, which differentiates the solution of A z = b through a user's own solvers. The
 * solution is found unrecorded and checked (refine.h). The tape then gets:
 *
 *     the checking node,   product = A z,   the solving node,   x = z
 *
 * With a prime marking an adjoint, the sweep meets these from right to left:
 *
 * 1. The solving node solves A^T w = z' for the multipliers w, and gives `product` the adjoint -w.
 * 2. The operator's recorded nodes carry that to the coefficients of A, whose adjoints are then
 *    complete. They also carry it to z, whose adjoint becomes z' - A^T w.
 * 3. That is the residual of the transposed solve, so the checking node can test it at no cost. If
 *    w must be refined, it gets more products with A^T by sweeping the operator again (resweep.h).
 *    Last, it adds w to b'. */
#include "base/fpu.h"
#include "kernel/run/accumulate.h"
#include "library/array/measure.h"
#include "library/array/operands.h"
#include "library/array/walk.h"
#include "library/linalg/elementwise.h"
#include "library/linalg/refine.h"
#include "library/linalg/resweep.h"
#include "view/state/copy.h"

#include <math.h>
#include <string.h>

/* What the two nodes share. The checking node owns it. */
typedef struct solve_state {
    ad_recorded_call apply; /* product = A z */
    ad_view b;              /* held only if it has an adjoint */
    ad_callback transposed; /* the user's solver for A^T */
    double tolerance, negligible;
    /* z' and w, which the solving node hands to the checking node. Both are absent if z' is 0. */
    ad_view seeds, multipliers;
    char name[];
} solve_state;

static void drop_multipliers(solve_state *s)
{
    ad_view_drop(&s->seeds);
    ad_view_drop(&s->multipliers);
    s->seeds = (ad_view){0};
    s->multipliers = (ad_view){0};
}

static void release(void *data)
{
    solve_state *s = data;
    ad_recorded_call_drop(&s->apply);
    ad_view_drop(&s->b);
    drop_multipliers(s);
    free(s);
}

static void release_nothing(void *data)
{
    (void)data;
}

static ad_status temporary_copy(const ad_view *prototype, const ad_view *values, ad_view *made)
{
    AD_TRY(ad_callback_temporary(prototype, made));
    return ad_copy_values(made, values);
}

/* Multiplies by A^T by sweeping the recorded operator. Each such sweep also adds to the adjoints of
 * A's coefficients, which is not wanted. But those are linear in the seeds, so one last sweep can
 * make up the difference between all that was swept and the final -w. */
typedef struct transposed_operator {
    const solve_state *solve_state;
    const ad_resweep *resweep;
    ad_view swept;             /* the sum of the seeds of all sweeps so far */
    double largest_multiplier; /* in the solver's first result */
    bool has_swept_again;
} transposed_operator;

/* Sets product = A^T x. A solver that diverges may return a huge x, whose rounding errors would
 * stay in the coefficients' adjoints after the last sweep. So x is scaled down to the size of the
 * multipliers for the sweep, and the result is scaled up again. */
static ad_status apply_transposed(void *context, ad_view *product, ad_view *x)
{
    transposed_operator *t = context;
    ad_view adjoint;
    ad_sizes sizes;
    t->has_swept_again = true;
    AD_TRY(ad_measure(x, x, &sizes));
    const double excess = t->largest_multiplier > 0 ? sizes.of_a / t->largest_multiplier : 1;
    const double scale = ad_power_of_two_below(fmax(excess, 1));
    AD_TRY(ad_copy_values(product, x));
    AD_TRY(ad_linear_combination(1 / scale, product, 0, product));
    AD_TRY(ad_linear_combination(1, &t->swept, 1, product));
    AD_TRY(ad_resweep_once(t->resweep, product));
    AD_TRY(ad_adjoint_open(&t->solve_state->apply.x, &adjoint));
    return ad_linear_combination(0, product, scale, &adjoint);
}

/* If the solving node found no adjoint for z, the checking node must find none either. One can only
 * have come from the use of a value that the operator computed along the way. */
static ad_status check_unseeded(const solve_state *s)
{
    double largest;
    AD_TRY(ad_measure_adjoint(&s->apply.x, &largest));
    if (largest == 0)
        return AD_OK;
    return ad_fail(AD_ERROR_NUMERIC,
                   "the result depends on something that the operator of \"%.100s\" computed from "
                   "its argument; compute it again from the solution",
                   s->name);
}

/* Checks the transposed solve, improves w if need be, and corrects the coefficients' adjoints. */
static ad_status refine_multipliers(const ad_resweep *resweep, void *data)
{
    solve_state *s = data;
    if (!s->seeds.buffer)
        return check_unseeded(s);
    AD_SCOPED_VIEW product = {0};
    AD_SCOPED_VIEW swept = {0};
    ad_view adjoint;
    AD_TRY(ad_adjoint_open(&s->apply.x, &adjoint));
    /* A^T w is z' less the residual that the sweep has left in the adjoint of z. */
    AD_TRY(temporary_copy(&s->seeds, &s->seeds, &product));
    AD_TRY(ad_linear_combination(1, &product, -1, &adjoint));
    AD_TRY(temporary_copy(&s->multipliers, &s->multipliers, &swept));
    AD_TRY(ad_linear_combination(-1, &swept, 0, &swept));
    ad_sizes first;
    AD_TRY(ad_measure(&swept, &swept, &first));
    transposed_operator t = {
        .solve_state = s, .resweep = resweep, .swept = swept, .largest_multiplier = first.of_a};
    const ad_linear_system system = {
        .solver = &s->transposed,
        .apply = apply_transposed,
        .context = &t,
        .tolerance = s->tolerance,
        .negligible = s->negligible,
        .advice = "check that it solves with the transpose of the operator as that was when "
                  "recorded, and that the operator is linear"};
    AD_TRY(ad_refine(&system, &s->seeds, &s->multipliers, &product));
    if (t.has_swept_again) {
        AD_TRY(ad_linear_combination(-1, &swept, -1, &s->multipliers));
        AD_TRY(ad_resweep_once(resweep, &swept));
    }
    return AD_OK;
}

static ad_status add_multipliers_to_b(const solve_state *s)
{
    if (!s->b.buffer || !s->multipliers.buffer)
        return AD_OK;
    ad_view adjoint;
    AD_TRY(ad_adjoint_open(&s->b, &adjoint));
    return ad_view_accumulate(&adjoint, &s->multipliers);
}

static ad_status check_pullback(const ad_call *call, const ad_tape *tape, double *adjoints)
{
    solve_state *s = call->data;
    ad_status status = ad_resweep_with(call, tape, adjoints, &s->apply, refine_multipliers);
    if (status == AD_OK)
        status = add_multipliers_to_b(s);
    drop_multipliers(s);
    return status;
}

static ad_status solve_pullback(const ad_call *call, const ad_tape *tape, double *adjoints)
{
    solve_state *s = call->data;
    (void)tape, (void)adjoints;
    const ad_view *solution = &s->apply.x;
    double largest;
    drop_multipliers(s);
    AD_TRY(ad_measure_adjoint(solution, &largest));
    if (largest == 0)
        return AD_OK;
    ad_view adjoint = ad_view_adjoint_part(solution);
    AD_TRY(temporary_copy(solution, &adjoint, &s->seeds));
    AD_TRY(ad_callback_temporary(solution, &s->multipliers));
    AD_TRY(ad_callback_overwrite(&s->transposed, &s->multipliers, &s->seeds));
    AD_TRY(ad_adjoint_open(&s->apply.result, &adjoint));
    return ad_linear_combination(1, &adjoint, -1, &s->multipliers);
}

static ad_status record_check(const ad_operator_spec *spec, const ad_view *solution,
                              const ad_view *product, const ad_view *b, solve_state **made)
{
    const size_t name_bytes = strlen(spec->name) + 1;
    solve_state *s = malloc(sizeof *s + name_bytes);
    *made = s;
    if (!s)
        return ad_fail_memory();
    *s = (solve_state){.apply = {.x = ad_view_hold(solution), .result = ad_view_hold(product)},
                       .transposed = {.name = s->name,
                                      .role = "transposed solver",
                                      .function = spec->solve_transposed,
                                      .user = spec->user},
                       .tolerance = spec->tolerance,
                       .negligible = spec->negligible};
    if (b->spec.adjoint)
        s->b = ad_view_hold(b);
    memcpy(s->name, spec->name, name_bytes);
    return ad_record_call(
        (ad_call){.name = s->name, .pullback = check_pullback, .release = release, .data = s},
        sizeof *s + name_bytes, NULL, 0);
}

static ad_status apply_unrecorded(void *apply, ad_view *product, ad_view *x)
{
    return ad_callback_overwrite(apply, product, x);
}

/* Runs the user's solver from the guess in x, and checks its result. The solver gets copies that no
 * tape holds, since it may well write through their addresses. */
static ad_status find_solution(const ad_operator_spec *spec, ad_callback *apply, const ad_view *x,
                               const ad_view *b, const ad_view *solution)
{
    AD_SCOPED_VIEW guess = {0};
    AD_SCOPED_VIEW given = {0};
    AD_SCOPED_VIEW product = {0};
    AD_TRY(temporary_copy(x, x, &guess));
    AD_TRY(temporary_copy(x, b, &given));
    AD_TRY(ad_callback_temporary(x, &product));
    const ad_callback solver = {
        .name = spec->name, .role = "solver", .function = spec->solve, .user = spec->user};
    AD_TRY(ad_callback_run(&solver, &guess, &given));
    AD_TRY(apply_unrecorded(apply, &product, &guess));
    const ad_linear_system system = {
        .solver = &solver,
        .apply = apply_unrecorded,
        .context = apply,
        .tolerance = spec->tolerance,
        .negligible = spec->negligible,
        .advice = "check that it solves with the operator, and let it converge"};
    AD_TRY(ad_refine(&system, &given, &guess, &product));
    return ad_copy_values(solution, &guess);
}

static ad_status check_arguments(const ad_view *x, const ad_operator_spec *spec, const ad_view *b)
{
    const char *const caller = "ad_solve_operator";
    if (!spec->apply || !spec->solve || !spec->solve_transposed)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "%s: apply, solve and solve_transposed must not be NULL; for a symmetric "
                       "operator, give one solver twice",
                       caller);
    AD_TRY(ad_check_alike(caller, x, b, AD_NO_AXIS));
    AD_TRY(ad_callback_check(caller, x, spec->name, spec->tolerance, spec->negligible));
    AD_TRY(ad_refuse_view_tangents(b, caller));
    AD_TRY(ad_track_use_and_access(b, AD_READS));
    return b->spec.adjoint ? ad_track_check_active_store(x, caller) : AD_OK;
}

static ad_status solve_operator(ad_view *x, ad_operator_spec spec, const ad_view *b)
{
    AD_TRY(check_arguments(x, &spec, b));
    spec.tolerance = spec.tolerance > 0 ? spec.tolerance : 1e-6;
    ad_callback apply = {
        .name = spec.name, .role = "operator", .function = spec.apply, .user = spec.user};
    AD_SCOPED_VIEW solution = {0};
    AD_SCOPED_VIEW product = {0};
    AD_TRY(ad_callback_variable(x, &solution));
    AD_TRY(ad_callback_variable(x, &product));
    AD_TRY(find_solution(&spec, &apply, x, b, &solution));

    solve_state *s = NULL;
    if (solution.spec.adjoint)
        AD_TRY(record_check(&spec, &solution, &product, b, &s));
    AD_TRY(ad_callback_record(&apply, &product, &solution));
    if (s)
        AD_TRY(ad_recorded_call_close(&s->apply));
    AD_TRY(ad_track_use(b));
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
        return ad_tape_keep_error(ad_fail_null(spec ? "the views" : "spec"));
    return ad_tape_keep_error(solve_operator(x, *spec, b));
}
