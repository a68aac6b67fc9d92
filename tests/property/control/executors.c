/* The checks that run a script for all its items at once: see trial.h. */
#include "property/control/trial.h"

#include <math.h>
#include <string.h>

/* The views of one run. The slopes are the results that a derivative program adds.
 */
enum {
    SHARED_INPUTS,
    OWN_INPUTS,
    RESULTS,
    STATUSES,
    SEEDS,
    SHARED_SLOPES,
    OWN_SLOPES,
    VIEWS
};

typedef struct run {
    trial *t;
    ad_view *views[VIEWS];
    int32_t statuses[ITEMS];
} run;

/* Makes a view of `width` columns, with a row for each item unless it is shared. */
static bool open_view(run *r, int which, ad_space space, int width, const double *rows, int stride)
{
    const bool is_shared = which == SHARED_INPUTS || which == SHARED_SLOPES;
    ad_view_spec spec = {AD_SHAPE(ITEMS, width), .space = space, .adjoint = which != SEEDS,
                         .layout = r->t->s.seed % 2 ? AD_LAYOUT_LEFT : AD_LAYOUT_RIGHT};
    if (is_shared)
        spec = (ad_view_spec){AD_SHAPE(width), .space = space, .adjoint = true};
    double numbers[ITEMS * SHARED];
    const int count = is_shared ? width : ITEMS * width;
    for (int k = 0; k < count; k++)
        numbers[k] = rows[k / width * stride + k % width];
    const size_t bytes = (size_t)count * sizeof *numbers;
    if (!trial_ok(r->t, ad_view_new(&spec, &r->views[which])) ||
        !trial_ok(r->t, ad_view_write(r->views[which], numbers, bytes)))
        return false;
    ad_view *adjoint = NULL;
    const bool written =
        !spec.adjoint || (trial_ok(r->t, ad_view_adjoint(r->views[which], &adjoint)) &&
                          trial_ok(r->t, ad_view_write(adjoint, numbers, bytes)));
    ad_view_free(adjoint);
    return written;
}

/* The adjoints start as the values, so those of the results are seeds. */
static bool open_views(run *r, ad_space space, double result_seed)
{
    const script *s = &r->t->s;
    const ad_view_spec statuses = {AD_SHAPE(ITEMS), .type = AD_INT32, .space = space};
    return open_view(r, SHARED_INPUTS, space, SHARED, s->inputs[0], 0) &&
           open_view(r, OWN_INPUTS, space, OWN, (const double *)s->inputs + SHARED, INPUTS) &&
           open_view(r, RESULTS, space, 1, &result_seed, 0) &&
           open_view(r, SEEDS, space, 1, &(double){1}, 0) &&
           open_view(r, SHARED_SLOPES, space, SHARED, s->direction, 0) &&
           open_view(r, OWN_SLOPES, space, OWN, s->direction + SHARED, 0) &&
           trial_ok(r->t, ad_view_new(&statuses, &r->views[STATUSES]));
}

static void close_views(const run *r)
{
    for (int v = 0; v < VIEWS; v++)
        ad_view_free(r->views[v]);
}

/* Compares the results, and the adjoints as derivatives of this order. */
static bool compare_outputs(const run *r, int order)
{
    trial *t = r->t;
    double results[ITEMS], own[ITEMS][OWN], shared[SHARED];
    if (!trial_ok(t, ad_view_read(r->views[RESULTS], results, sizeof results)) ||
        !trial_ok(t, ad_view_read_adjoint(r->views[OWN_INPUTS], own, sizeof own)) ||
        !trial_ok(t, ad_view_read_adjoint(r->views[SHARED_INPUTS], shared, sizeof shared)))
        return false;
    jet sum = {0};
    for (int item = 0; item < ITEMS; item++) {
        const jet *want = &t->verdicts[item].result;
        if (r->statuses[item]) {
            if (!isnan(results[item]) || !isnan(own[item][0]))
                return trial_fail(t, "item %d is flagged, but its rows are not NaN", item);
            continue;
        }
        if (!trial_compare(t, want, 0, 0, 1, &results[item]) ||
            !trial_compare(t, want, order, SHARED, OWN, own[item]))
            return false;
        for (int k = 0; k < SHARED; k++) {
            sum.gradient[k] += want->gradient[k];
            sum.product[k] += want->product[k];
        }
        sum.first_order += want->first_order;
        sum.second_order += want->second_order;
    }
    return trial_compare(t, &sum, order, 0, SHARED, shared);
}

/* An unrolled program may flag any item but the recorded one, unless it has no guards. */
static bool compare_statuses(run *r, spelling how, ad_status status)
{
    const trial *t = r->t;
    if (status != AD_ERROR_DIVERGED && !trial_ok(t, status))
        return false;
    if (!trial_ok(t, ad_view_read(r->views[STATUSES], r->statuses, sizeof r->statuses)))
        return false;
    bool any = false;
    for (int item = 0; item < ITEMS; item++) {
        const bool may_diverge = how == UNROLLED && !t->s.is_static && item != t->recorded;
        const int got = r->statuses[item];
        if (got != (int)t->verdicts[item].status && !(may_diverge && got == AD_ITEM_DIVERGED))
            return trial_fail(t, "item %d has the status %d", item, got);
        any |= got != AD_ITEM_OK;
    }
    return any == (status != AD_OK) || trial_fail(t, "the call and the items disagree");
}

/* The second order is the adjoint of the program's adjoint, seeded with the direction. */
static bool check_batch(trial *t, ad_space space, spelling how, int order)
{
    run r = {.t = t};
    ad_view **v = r.views;
    ad_program *vjp = NULL;
    t->where = order == 2        ? "reverse over reverse"
               : how == UNROLLED ? "the unrolled batch"
                                 : "the batch";
    bool passed = open_views(&r, space, order == 1) &&
                  (order == 1 || trial_ok(t, ad_program_vjp(t->programs[how], NULL, &vjp)));
    if (passed) {
        const ad_batch_options options = {.status = v[STATUSES], .seed = TRIAL_SEED, .threads = 1};
        const size_t more = vjp != NULL;
        const ad_status status = ad_batch_grad(
            vjp ? vjp : t->programs[how], (ad_view *[]){v[SHARED_INPUTS], v[OWN_INPUTS], v[SEEDS]},
            2 + more, (ad_view *[]){v[RESULTS], v[SHARED_SLOPES], v[OWN_SLOPES]}, 1 + 2 * more,
            &options);
        passed = compare_statuses(&r, how, status) && compare_outputs(&r, order);
    }
    ad_program_free(vjp);
    close_views(&r);
    return passed;
}

static void body(const ad_real *index, ad_real *terms, void *user)
{
    const run *r = user;
    ad_real inputs[INPUTS];
    for (int k = 0; k < INPUTS; k++)
        inputs[k] = k < SHARED ? ad_load(r->views[SHARED_INPUTS], k)
                               : ad_load(r->views[OWN_INPUTS], index[0], k - SHARED);
    terms[0] = script_record(&r->t->s,
                             r->t->s.is_static && r->t->s.seed % 2 ? UNROLLED : WITH_CALLS, inputs);
    ad_store(r->views[RESULTS], index[0], 0, terms[0]);
}

/* A parallel loop has no statuses: it fails if any item does. */
static bool check_body(trial *t, ad_space space)
{
    run r = {.t = t};
    bool must_fail = false;
    for (int item = 0; item < ITEMS; item++)
        must_fail |= t->verdicts[item].status != AD_ITEM_OK;
    t->where = "a parallel loop";
    bool passed = open_views(&r, space, 0);
    if (passed) {
        ad_real total;
        ad_tape_begin(t->tape);
        ad_parallel_reduce(AD_BOX({0, ITEMS}), body, &r, AD_REDUCTIONS(AD_SUM), NULL, &total);
        const ad_status status = ad_tape_end(t->tape);
        if (must_fail)
            passed = status != AD_OK || trial_fail(t, "an item that fails is accepted");
        else
            passed = trial_ok(t, status) && trial_ok(t, ad_grad(t->tape, total, NULL, 0, NULL)) &&
                     compare_outputs(&r, 1);
    }
    close_views(&r);
    return passed;
}

/* The GPU compiles every kernel, so there each script takes only one of the further checks. */
bool check_executor(trial *t, ad_space space)
{
    const int turn = (int)(t->s.seed / 2 % 3);
    const bool all = space == AD_HOST;
    return check_batch(t, space, WITH_CALLS, 1) &&
           ((!all && turn != 0) || check_batch(t, space, UNROLLED, 1)) &&
           (turn != 1 || check_batch(t, space, WITH_CALLS, 2)) &&
           ((!all && turn != 2) || t->s.has_draws || check_body(t, space));
}
