/* ad_checkpoint_loop: checks the arguments, runs the forward pass, and records the loop as one
 * node. run.h explains the scheme. */
#include "base/fpu.h"
#include "kernel/reverse/steep.h"
#include "library/checkpoint/run.h"
#include "library/checkpoint/schedule.h"
#include "view/state/copy.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static ad_status check_spec(const ad_checkpoint_spec *spec)
{
    const char *fault = NULL;
    if (!spec->name || !spec->step || (spec->user_bytes && !spec->user))
        fault = "the name, the step and a `user` that is to be copied must not be NULL";
    else if (spec->steps < 0 || spec->budget.snapshots < 0 || spec->spill.snapshots < 0)
        fault = "the numbers of steps and snapshots must not be negative";
    else if (!(spec->tolerance >= 0 && spec->tolerance < 1))
        fault = "the tolerance must be at least 0, and below 1";
    if (fault)
        return ad_fail(AD_ERROR_ARGUMENT, "ad_checkpoint_loop: %s", fault);
    if (spec->steps > AD_MAX_STEPS)
        return ad_fail(AD_ERROR_LIMIT,
                       "%" PRId64 " steps pass the limit of 2^48; give at most AD_MAX_STEPS",
                       spec->steps);
    return AD_OK;
}

static ad_status check_scalars(const ad_real *scalars, size_t n)
{
    const ad_tape *tape = ad_tape_current();
    if (n > AD_MAX_NODES)
        return ad_fail(AD_ERROR_LIMIT, "%zu scalars do not fit on a tape; put them in a view", n);
    if (!tape)
        return AD_OK;
    AD_TRY(ad_record_check());
    if (tape->symbolic || tape->preaccumulation)
        return ad_fail(AD_ERROR_STATE,
                       "%s cannot hold a checkpointed loop; call it before or after",
                       tape->symbolic ? "a loop's body" : "a preaccumulation");
    for (size_t i = 0; i < n; i++)
        if (scalars[i].id_ && !ad_record_can_capture(scalars[i].id_))
            AD_TRY(ad_tape_locate(tape, scalars[i], "scalars", i, &(uint64_t){0}));
    return AD_OK;
}

static ad_status check_views(ad_view *const *views, size_t count)
{
    for (size_t v = 0; v < count; v++) {
        if (!views[v])
            return ad_fail(AD_ERROR_ARGUMENT, "ad_checkpoint_loop: view %zu must not be NULL", v);
        const ad_view flat = ad_view_flat_part(views[v]);
        AD_TRY(ad_track_use_and_access(&flat, AD_UPDATES));
        for (size_t w = 0; w <= v; w++)
            if (w == v ? ad_view_overlaps_itself(views[v]) : ad_views_overlap(views[w], views[v]))
                return ad_fail(AD_ERROR_ARGUMENT,
                               "ad_checkpoint_loop: view %zu of the state overlaps %s; give each "
                               "element memory of its own",
                               v, w == v ? "itself" : "an earlier one");
    }
    return AD_OK;
}

/* Copies the user's initial state into a working copy. */
static ad_status load(ad_run *run, ad_state_copy **state)
{
    AD_TRY(ad_state_pool_take(&run->pool, state));
    for (size_t i = 0; i < run->n; i++)
        (*state)->scalars[i] = run->initial[i].value_;
    for (size_t v = 0; v < run->count; v++)
        AD_TRY(ad_copy_values(&(*state)->views[v], &run->views[v]));
    return AD_OK;
}

/* After a step has stopped the loop early, the snapshots are those of a longer loop. This keeps as
 * many of the oldest as make the sweep shortest, and frees the rest for the sweep to place. */
static void replan(ad_run *run)
{
    size_t best = 1;
    int64_t fewest = INT64_MAX;
    int64_t below = 0; /* the advances that reverse the steps before the snapshot being tried */
    for (size_t depth = 0; depth < run->pool.stack.count; depth++) {
        ad_state_copy *const *snapshot = &run->pool.stack.items[depth];
        const int64_t left = run->pool.snapshots - (int64_t)depth, begin = (*snapshot)->position;
        if (depth)
            below =
                ad_count_add(below, ad_schedule_advances(begin - snapshot[-1]->position, left + 1));
        const int64_t count = ad_count_add(below, ad_schedule_advances(run->steps - begin, left));
        if (count < fewest) {
            fewest = count;
            best = depth + 1;
        }
    }
    while (run->pool.stack.count > best)
        ad_snapshot_pop(&run->pool, NULL);
}

/* The forward pass, which sets *state to the final state. Outside a recording there will be no
 * sweep, so it takes no snapshots. */
static ad_status take_steps(ad_run *run, ad_state_copy **state)
{
    AD_PAUSE_RECORDING;
    AD_TRY(load(run, state));
    if (!run->parent) {
        while ((*state)->position < run->steps)
            AD_TRY(ad_run_advance(run, state));
        return AD_OK;
    }
    AD_TRY(ad_snapshot_push(&run->pool, *state));
    AD_TRY(ad_run_advance_to(run, state, run->steps - 1));
    ad_captured_expect_writes(&run->captured);
    if (run->stopped) {
        replan(run);
        return AD_OK;
    }
    AD_TRY(ad_run_record(run, *state));
    *state = run->to;
    return AD_OK;
}

/* Copies the final state into the user's views, and keeps its scalars in the run. */
static ad_status unload(ad_run *run, const ad_state_copy *state)
{
    memcpy(run->final_scalars, state->scalars, (run->n + 1) * sizeof(double));
    for (size_t v = 0; v < run->count; v++)
        AD_TRY(ad_view_will_replace(&run->views[v]));
    for (size_t v = 0; v < run->count; v++) {
        AD_TRY(ad_copy_values(&run->views[v], &state->views[v]));
        ad_track_wrote(&run->views[v]);
    }
    return AD_OK;
}

/* Saves what the sweeps will need: the final state, and the captured views. */
static ad_status prepare_sweeps(ad_run *run, ad_state_copy *last)
{
    if (last != run->to)
        ad_state_pool_give(&run->pool, last);
    run->sweeping = true;
    for (size_t v = 0; v < run->count; v++)
        AD_TRY(ad_saved_values_new(&run->views[v], false, &run->final_views[v]));
    return ad_captured_save(&run->captured);
}

/* Runs the loop, records its node, and sets the scalars and the result. Sets *owned to NULL once
 * the tape owns the run. */
static ad_status finish(ad_run **owned, ad_real *scalars, ad_checkpoint_result *result)
{
    ad_run *run = *owned;
    const ad_tape *tape = run->parent;
    ad_state_copy *last;
    for (size_t v = 0; v < run->count; v++)
        run->began_steep |= ad_view_is_steep(&run->views[v]);
    ad_captured_begin(&run->captured);
    const ad_status status = take_steps(run, &last);
    ad_captured_observe(run->captured.enclosing);
    AD_TRY(status);
    /* A loop that stops itself at once may have had nothing to store. */
    AD_TRY(ad_captured_check_next(&run->captured, !run->stopped || run->steps > 1));
    AD_TRY(ad_captured_register(&run->captured));
    AD_TRY(unload(run, last));
    result->steps = run->steps;
    if (tape) {
        AD_TRY(prepare_sweeps(run, last));
        result->repeats = ad_run_count_repeats(run, run->pool.stack.count);
        *owned = NULL;
        AD_TRY(ad_record_call((ad_call){.name = run->spec.name,
                                        .pullback = ad_run_pull_back,
                                        .release = ad_run_free,
                                        .data = run},
                              sizeof *run, run->initial, run->n));
        for (size_t v = 0; v < run->count; v++)
            ad_view_set_steep(&run->views[v], run->began_steep || run->became_steep, false);
    }
    for (size_t i = 0; i <= run->n; i++) {
        const double value = run->final_scalars[i];
        ad_real *const output = i < run->n ? &scalars[i] : &result->cost;
        *output =
            tape ? ad_record_leaf(AD_CODE_OUTPUT, value) : ad_result_without_node(value, true);
    }
    return tape ? ad_record_check() : AD_OK;
}

static ad_status checkpoint_loop(ad_real *scalars, size_t n, ad_view *const *views, size_t count,
                                 const ad_checkpoint_spec *spec, ad_checkpoint_result *result)
{
    if (!spec || (n && !scalars) || (count && !views))
        return ad_fail(AD_ERROR_ARGUMENT, "ad_checkpoint_loop: the spec and the arrays of the "
                                          "state must not be NULL");
    AD_TRY(check_spec(spec));
    AD_TRY(check_scalars(scalars, n));
    AD_TRY(check_views(views, count));
    ad_run *run;
    AD_TRY(ad_run_new(scalars, n, views, count, spec, &run));
    ad_status status = ad_state_pool_plan(&run->pool, spec);
    result->snapshots = run->pool.snapshots;
    if (status == AD_OK && spec->steps > 0)
        status = finish(&run, scalars, result);
    ad_run_free(run);
    return status;
}

ad_status ad_checkpoint_loop(const ad_checkpoint_spec *spec, ad_real *scalars, size_t n,
                             ad_view *const *views, size_t count, ad_checkpoint_result *result)
{
    AD_HOLD_TRAPS;
    ad_checkpoint_result made = {0};
    const ad_status status =
        ad_tape_keep_error(checkpoint_loop(scalars, n, views, count, spec, &made));
    if (status != AD_OK)
        made = (ad_checkpoint_result){.cost = ad_record_failure(status, NAN)};
    if (result)
        *result = made;
    return status;
}
