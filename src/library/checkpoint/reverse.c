/* The sweep of a checkpointed loop (run.h). From the last step to the first, it records the step
 * again, checks that it repeated itself, and sweeps that recording. The adjoint of the state before
 * one step is the seed for the step before that. */
#include "library/array/measure.h"
#include "library/checkpoint/compare.h"
#include "library/checkpoint/run.h"
#include "tape/reader.h"
#include "tape/sweep.h"
#include "view/state/copy.h"

#include <inttypes.h>
#include <string.h>

enum {
    /* How often the sweep waits for a GPU to learn whether the steps repeated themselves. Seldom
     * enough that the wait costs little, and often enough that a failing sweep ends soon. */
    STEPS_PER_WAIT = 256
};

/* The state of one sweep of a run. */
typedef struct reversal {
    ad_run *run;
    uint64_t node;        /* the run's node on its parent tape */
    double *seeds;        /* one for each of the run's `results` */
    ad_state_copy *later; /* the state from which the step after this one was recorded */
    ad_mismatch mismatch; /* its code is 1 more than the index of a step that differed */
} reversal;

/* Copies the adjoints of the user's views, which are those of the final state, into the run's. */
static ad_status seed_views(const ad_run *run)
{
    for (size_t v = 0; v < run->count; v++) {
        const ad_view *view = &run->views[v], *seeds = ad_run_adjoint(run, v, run->steps);
        if (!view->spec.adjoint || seeds->buffer == view->buffer->adjoint)
            continue;
        const ad_view given = ad_view_adjoint_part(view);
        seeds->buffer->unwritten = ad_adjoint_is_zero(view);
        if (!seeds->buffer->unwritten)
            AD_TRY(ad_copy_values(seeds, &given));
    }
    return AD_OK;
}

/* Copies the adjoints of the initial state back to those of the user's views. */
static ad_status deliver_views(const ad_run *run)
{
    for (size_t v = 0; v < run->count; v++) {
        const ad_view *view = &run->views[v], *result = ad_run_adjoint(run, v, 0);
        ad_view target;
        if (!view->spec.adjoint || result->buffer->unwritten) {
            AD_TRY(ad_adjoint_clear(view));
        } else if (result->buffer != view->buffer->adjoint) {
            AD_TRY(ad_adjoint_open_fresh(view, &target, &(bool){false}));
            AD_TRY(ad_copy_values(&target, result));
        }
    }
    return AD_OK;
}

/* Makes `later` the state that the loop ended in. */
static ad_status load_final_state(reversal *r)
{
    ad_run *run = r->run;
    AD_TRY(ad_state_pool_take(&run->pool, &r->later));
    memcpy(r->later->scalars, run->final_scalars, (run->n + 1) * sizeof(double));
    for (size_t v = 0; v < run->count; v++) {
        ad_view values;
        AD_TRY(ad_saved_values_get(run->final_views[v], &values));
        AD_TRY(ad_copy_values(&r->later->views[v], &values));
    }
    return AD_OK;
}

/* Checks that the step which was just recorded has arrived at the state `later`. */
static ad_status check_repeated(reversal *r, int64_t index)
{
    const ad_run *run = r->run;
    const double tolerance = run->spec.tolerance;
    for (size_t i = 0; i <= run->n; i++)
        if (!ad_numbers_agree(run->to->scalars[i], r->later->scalars[i], tolerance))
            return ad_run_fail_to_repeat(run, index, i < run->n ? "a scalar" : "the cost");
    for (size_t v = 0; v < run->count; v++)
        AD_TRY(ad_compare_views(&run->to->views[v], &r->later->views[v], tolerance,
                                (double)index + 1, &r->mismatch));
    double code = r->mismatch.on_host;
    if (index % STEPS_PER_WAIT == 0)
        AD_TRY(ad_mismatch_read(&r->mismatch, &code));
    return code == 0 ? AD_OK : ad_run_fail_to_repeat(run, (int64_t)code - 1, "a view");
}

/* Adds to the adjoint of an outer scalar that a step used. The scalar belongs to the parent tape or
 * to one of its own parents, and must be older than the loop. */
static ad_status add_to_captured(const ad_run *run, uint64_t id, double adjoint)
{
    const ad_tape *child = run->tape;
    while (child->parent && !ad_tape_owns(child->parent, id))
        child = child->parent;
    const ad_tape *owner = child->parent;
    if (!owner || id - ad_tape_cursor(owner)->first >= child->parent_node)
        return ad_fail(AD_ERROR_STALE,
                       "a step of \"%.100s\" uses a value that was made after the loop; leave "
                       "`user` as it is until the last sweep, or have it copied with user_bytes",
                       run->spec.name);
    ((double *)owner->adjoints.memory)[id - ad_tape_cursor(owner)->first] += adjoint;
    return AD_OK;
}

/* Passes on the adjoints of all outer scalars that the step used. Each use has a node of its own.
 * Taken from last to first, they add up in the same order as on a plain recording. */
static ad_status pass_to_captured(const ad_run *run, const double *adjoints)
{
    for (uint64_t end = ad_tape_length(run->tape); end > 0;) {
        const ad_tape_block *block = ad_storage_block_of(run->tape, end - 1);
        for (; end > block->first; end--)
            if (ad_block_codes(block)[end - 1 - block->first].op == AD_CODE_CAPTURE)
                AD_TRY(add_to_captured(run, ad_tape_entry(run->tape, end - 1).origin,
                                       adjoints[end - 1]));
    }
    return AD_OK;
}

/* Refuses a step whose result depends on what `next` held before it. The reverse of an assignment
 * clears the adjoint, so after the step's sweep all of it must be 0. */
static ad_status check_assigned(const ad_run *run, int64_t index)
{
    for (size_t v = 0; v < run->count; v++) {
        double largest;
        AD_TRY(ad_measure_adjoint(&run->to->views[v], &largest));
        if (largest != 0)
            return ad_fail(AD_ERROR_ARGUMENT,
                           "step %" PRId64 " of \"%.100s\" reads or leaves elements of next[%zu] "
                           "that it has not assigned; assign them first, or turn off assigns_next",
                           index, run->spec.name, v);
    }
    return AD_OK;
}

/* Sweeps the recorded step, and leaves the seeds for the step before it. */
static ad_status sweep_step(reversal *r, int64_t index)
{
    const ad_run *run = r->run;
    for (size_t v = 0; v < run->count; v++)
        if (run->views[v].spec.adjoint)
            ad_run_adjoint(run, v, index)->buffer->unwritten = true;
    run->tape->parent_node = r->node;
    const double *adjoints;
    AD_TRY(ad_sweep(run->tape, run->results, r->seeds, run->n + 2, &adjoints));
    for (size_t i = 0; i < run->n && index > 0; i++)
        r->seeds[i] = adjoints[run->inputs[i].id_ - run->tape->cursor.first];
    AD_TRY(pass_to_captured(run, adjoints));
    return check_assigned(run, index);
}

/* Advances from the newest snapshot to the step, and records and checks it. A snapshot is dropped
 * when its own step is reached, except the first, which later sweeps need. */
static ad_status record_again(reversal *r, int64_t index)
{
    ad_run *run = r->run;
    if (!r->later)
        AD_TRY(load_final_state(r));
    ad_state_copy *state;
    AD_TRY(ad_snapshot_top(&run->pool, &state));
    if (state->position == index && index > 0)
        ad_snapshot_pop(&run->pool, state);
    AD_TRY(ad_run_advance_to(run, &state, index));
    AD_TRY(ad_run_record(run, state));
    return check_repeated(r, index);
}

static ad_status reverse(reversal *r)
{
    ad_run *run = r->run;
    run->done = 0;
    run->total = ad_run_count_repeats(run, run->pool.stack.count);
    AD_TRY(ad_captured_rewind(&run->captured));
    AD_TRY(ad_run_make_adjoints(run));
    AD_TRY(seed_views(run));
    for (int64_t index = run->steps; index-- > 0;) {
        /* In the first sweep, the last step may still be on the tape from the forward pass. */
        if (!run->from)
            AD_TRY(record_again(r, index));
        AD_TRY(sweep_step(r, index));
        ad_state_pool_give(&run->pool, r->later);
        ad_state_pool_give(&run->pool, run->to);
        r->later = run->from;
        ad_run_clear_tape(run);
    }
    AD_TRY(ad_captured_check_writes(&run->captured));
    return deliver_views(run);
}

/* It runs even if no seed reaches the loop, since its steps may owe adjoints to other MPI ranks. */
ad_status ad_run_pull_back(const ad_call *call, const ad_tape *tape, double *adjoints)
{
    ad_run *run = call->data;
    (void)tape;
    AD_PAUSE_RECORDING;
    AD_SCOPED double *seeds = ad_array_new(run->n + 2, sizeof *seeds);
    if (!seeds)
        return ad_fail_memory();
    memcpy(seeds, adjoints + call->node + 1, (run->n + 1) * sizeof *seeds);
    reversal r = {.run = run, .node = call->node, .seeds = seeds};
    ad_captured_views *const enclosing = ad_captured_observe(NULL);
    const ad_status status = reverse(&r);
    ad_captured_observe(enclosing);
    ad_mismatch_drop(&r.mismatch);
    ad_run_clear_tape(run);
    ad_run_drop_adjoints(run);
    ad_state_pool_trim(&run->pool, 1);
    return ad_captured_restore(&run->captured, status);
}
