/* Makes one call of the user's step in a checkpointed loop (run.h), recorded or not. It lends the
 * step two working copies of the state, and afterwards checks that the step kept the rules of
 * <adtape/checkpoint.h>. */
#include "base/fpu.h"
#include "kernel/reverse/steep.h"
#include "library/checkpoint/compare.h"
#include "library/checkpoint/run.h"
#include "view/spec.h"
#include "view/state/invoke.h"

#include <adtape/ops.h>
#include <inttypes.h>

/* The context of one call of the step. */
typedef struct call {
    ad_run *run;
    bool recorded;
    ad_checkpoint_step step;
} call;

ad_status ad_run_fail_to_repeat(const ad_run *run, int64_t step, const char *what)
{
    return ad_fail(AD_ERROR_NUMERIC,
                   "\"%.100s\" did not repeat itself: at step %" PRId64 ", %s differs; put all "
                   "that changes between steps in the state, leave `user` as it is until the last "
                   "sweep, and set a tolerance if the steps add atomically",
                   run->spec.name, step, what);
}

/* Gives a working copy's buffer an adjoint, or with NULL, takes it away. */
static void attach(ad_buffer *buffer, const ad_view *adjoint)
{
    ad_view_drop(&(ad_view){.buffer = buffer->adjoint});
    buffer->adjoint = adjoint ? ad_view_hold(adjoint).buffer : NULL;
}

/* Makes the last dimension of a flat view its tangents again. */
static void unflatten(ad_view_spec *spec, int tangents)
{
    spec->tangents = tangents;
    spec->rank--;
    spec->tangent_stride = spec->strides[spec->rank];
    spec->layout = AD_LAYOUT_STRIDED;
    (void)ad_spec_complete(spec);
}

/* Takes the adjoints away from a working copy. A buffer of which a step has wrongly kept a subview
 * keeps its adjoint, since that subview still says that it has one. */
static void detach(const ad_run *run, const ad_state_copy *state)
{
    for (size_t v = 0; v < run->count; v++)
        if (!atomic_load(&state->views[v].buffer->handles))
            attach(state->views[v].buffer, NULL);
}

/* Puts the state's views into run->lent from index `first` on. They have adjoints even if the step
 * is not recorded, so that any view which the step makes of them with ad_view_mirror has one too,
 * and so that what the step computes from them is known to be active. */
static void lend(ad_run *run, const ad_state_copy *state, size_t first)
{
    for (size_t v = 0; v < run->count; v++) {
        ad_view *lent = &run->lent[first + v];
        run->handles[first + v] = lent;
        *lent = state->views[v];
        if (run->tangents[v])
            unflatten(&lent->spec, run->tangents[v]);
        atomic_store(&lent->buffer->exposed, false);
        lent->buffer->unassigned = 0;
        lent->spec.adjoint = run->differentiated && run->views[v].spec.adjoint;
        if (lent->spec.adjoint)
            attach(lent->buffer, ad_run_adjoint(run, v, state->position));
    }
}

/* An unrecorded step gives unrecorded ids (tape/ids.h) to the active values that it computes. A
 * value that it keeps outside the state is then refused as stale, and cannot pass for a
 * constant. */
static int call_user_step(void *context)
{
    call *c = context;
    AD_SCOPED_DRAW_KEY;
    ad_thread_draw_key = c->run->key;
    ad_captured_observe(&c->run->captured);
    const bool outer_mode = ad_record_set_unrecorded_ids(c->run->differentiated && !c->recorded);
    const int64_t outer_turns = ad_set_unrecorded_max_turns(ad_tape_max_turns(c->run->parent));
    const int returned = c->run->spec.step(&c->step, c->run->spec.user);
    ad_set_unrecorded_max_turns(outer_turns);
    ad_record_set_unrecorded_ids(outer_mode);
    ad_captured_observe(NULL);
    return returned;
}

/* The library's writes so far to the views before the step, which the step must not write. */
static uint64_t count_writes(const ad_run *run)
{
    uint64_t writes = 0;
    for (size_t v = 0; v < run->count; v++)
        writes += atomic_load(&run->lent[v].buffer->writes);
    return writes;
}

/* Starts next[v] as a copy of views[v], unless the step has promised to assign all of it. Integers
 * are always copied, since they have no NaN to show a broken promise. */
static ad_status prepare_next(const ad_run *run, size_t v)
{
    ad_view *next = &run->lent[run->count + v];
    if (run->spec.assigns_next && (next->spec.type == AD_FLOAT64 || next->spec.type == AD_FLOAT32))
        ad_buffer_mark_unassigned(next->buffer);
    else
        AD_TRY(ad_deep_copy(next, &run->lent[v]));
    run->uses[v].writes_before = atomic_load(&next->buffer->writes);
    return AD_OK;
}

/* Notes whether the step wrote next[v]. If the step took the view's address, it may have written
 * through the pointer, which only a comparison of the values shows. */
static ad_status note_written(const ad_run *run, size_t v, const ad_view *next)
{
    ad_state_use *use = &run->uses[v];
    use->written |= atomic_load(&next->buffer->writes) != use->writes_before;
    if (use->written || run->sweeping || !atomic_load(&next->buffer->exposed))
        return AD_OK;
    const ad_view before = ad_view_flat_part(&run->lent[v]);
    AD_SCOPED_MISMATCH mismatch = {0};
    double differs;
    AD_TRY(ad_compare_views(&before, next, 0, 1, &mismatch));
    AD_TRY(ad_mismatch_read(&mismatch, &differs));
    use->written = differs != 0;
    return AD_OK;
}

/* Ends the step's use of next[v]. Its adjoint will seed the step's sweep, so a recording counts it
 * as read, which checks it for external writes (view/state/external_writes.h). */
static ad_status finish_next(const ad_run *run, size_t v, bool recorded)
{
    const ad_view next = ad_view_flat_part(&run->lent[run->count + v]);
    AD_TRY(note_written(run, v, &next));
    AD_TRY(ad_buffer_poison_unassigned(next.buffer));
    return recorded ? ad_track_use_and_access(&next, AD_READS) : AD_OK;
}

/* Refuses a step that wrote the views before it, or kept a handle of any view that it was lent. */
static ad_status check_lent(const ad_run *run, uint64_t writes)
{
    if (count_writes(run) != writes)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "a step of \"%.100s\" wrote to its `views`; write to `next`",
                       run->spec.name);
    for (size_t k = 0; k < 2 * run->count; k++)
        if (atomic_load(&run->lent[k].buffer->handles))
            return ad_fail(AD_ERROR_ARGUMENT,
                           "a step of \"%.100s\" kept part of a view that it was lent; free such "
                           "subviews before returning",
                           run->spec.name);
    return AD_OK;
}

/* Ends the loop if the step set `last`. A repeated step must set it just as it first did. */
static ad_status note_stop(ad_run *run, const ad_checkpoint_step *step, int64_t index)
{
    if (run->sweeping && step->last != (run->stopped && index + 1 == run->steps))
        return ad_run_fail_to_repeat(run, index, "`last`");
    if (step->last) {
        run->stopped = true;
        run->steps = index + 1;
    }
    return AD_OK;
}

/* Marks all views before the step as steep (kernel/reverse/steep.h), since we do not know which of
 * them an earlier step left so. */
static void mark_steep(const ad_run *run)
{
    (void)ad_input(0); /* the mark names the tape's last node, so there must be one */
    for (size_t v = 0; v < run->count; v++)
        ad_view_set_steep(&run->lent[v], true, false);
}

/* Calls the step on the run's scalars and the views of `from`. It updates the run's scalars, and
 * fills all of `to`. */
static ad_status take_step(ad_run *run, const ad_state_copy *from, ad_state_copy *to, bool recorded)
{
    const size_t n = run->n, count = run->count;
    to->position = from->position + 1;
    lend(run, from, 0);
    lend(run, to, count);
    for (size_t v = 0; v < count && recorded; v++) {
        const ad_view before = ad_view_flat_part(&run->lent[v]),
                      after = ad_view_flat_part(&run->lent[count + v]);
        AD_TRY(ad_track_use(&before));
        AD_TRY(ad_track_use(&after));
    }
    if (recorded && (run->began_steep || (run->became_steep && from->position)))
        mark_steep(run);
    for (size_t v = 0; v < count; v++)
        AD_TRY(prepare_next(run, v));

    call c = {.run = run,
              .recorded = recorded,
              .step = {.index = from->position,
                       .repeated = run->sweeping,
                       .scalars = run->scalars,
                       .views = run->handles,
                       .next = run->handles + count}};
    const ad_invocation invocation = {
        .name = run->spec.name, .role = "step", .function = call_user_step, .context = &c};
    const uint64_t writes = count_writes(run), at_roots = ad_loops_at_branch_points;
    ad_status status = recorded ? ad_invoke(&invocation) : ad_invoke_unrecorded(&invocation, true);
    run->became_steep |= ad_loops_at_branch_points != at_roots;
    if (run->sweeping) {
        const ad_status known = ad_captured_end_repeated_step(&run->captured);
        status = known == AD_OK ? status : known;
    } else {
        ad_captured_end_step(&run->captured);
    }
    AD_TRY(status);
    AD_TRY(check_lent(run, writes));
    for (size_t v = 0; v < count; v++)
        AD_TRY(finish_next(run, v, recorded));
    run->scalars[n] =
        ad_add(from->scalars[n], recorded ? c.step.cost : ad_const(c.step.cost.value_));
    for (size_t i = 0; i <= n; i++)
        to->scalars[i] = run->scalars[i].value_;
    return note_stop(run, &c.step, from->position);
}

/* Counts a call of the step, and tells the progress callback. */
static ad_status report(ad_run *run)
{
    run->done++;
    AD_RESUME_TRAPS;
    if (!run->spec.progress || run->spec.progress(run->done, run->total, run->spec.user) == 0)
        return AD_OK;
    return ad_fail(AD_ERROR_CANCELLED,
                   "%s\"%.100s\" was cancelled by its progress callback after %" PRId64
                   " of %" PRId64 " steps",
                   run->sweeping ? "the sweep of " : "", run->spec.name, run->done, run->total);
}

ad_status ad_run_advance(ad_run *run, ad_state_copy **state)
{
    ad_state_copy *from = *state;
    /* The step is recorded only to check that it uses no outer scalar with tangents. */
    if (run->captured.with_tangents) {
        AD_TRY(ad_run_record(run, from));
        *state = run->to;
        ad_run_clear_tape(run);
        ad_state_pool_give(&run->pool, from);
        return AD_OK;
    }
    AD_TRY(ad_state_pool_take(&run->pool, state));
    AD_TRY(run->differentiated ? ad_run_make_adjoints(run) : AD_OK);
    for (size_t i = 0; i < run->n; i++)
        run->scalars[i] = run->differentiated ? ad_with_unrecorded_id(from->scalars[i])
                                              : ad_const(from->scalars[i]);
    const ad_status status = take_step(run, from, *state, false);
    detach(run, from);
    detach(run, *state);
    AD_TRY(status);
    ad_state_pool_give(&run->pool, from);
    return report(run);
}

static ad_status record_step(ad_run *run)
{
    const size_t n = run->n;
    /* The first step starts from the user's own values, so that their adjoints grow in the
     * order of a plain recording. */
    for (size_t i = 0; i < n; i++) {
        run->inputs[i] = run->from->position ? ad_input(run->from->scalars[i]) : run->initial[i];
        run->scalars[i] = run->inputs[i];
    }
    AD_TRY(ad_record_check());
    AD_TRY(take_step(run, run->from, run->to, true));
    for (size_t i = 0; i <= n; i++) {
        /* A result that is an outer tape's value gets a node on this tape, so it can be seeded. */
        const ad_real x = run->scalars[i];
        run->results[i] = !x.id_ || ad_tape_owns(run->tape, x.id_) ? x : ad_mul(x, 1);
    }
    run->results[n + 1] = ad_input(0);
    return ad_record_check();
}

ad_status ad_run_record(ad_run *run, ad_state_copy *from)
{
    if (!run->tape)
        run->tape = ad_tape_new();
    if (!run->tape)
        return AD_ERROR_MEMORY;
    ad_state_copy *to;
    AD_TRY(ad_run_make_adjoints(run));
    AD_TRY(ad_state_pool_take(&run->pool, &to));
    run->from = from;
    run->to = to;
    run->tape->captures = true;
    run->tape->parent = run->parent;
    ad_tape_set_limits(run->tape, run->parent->max_nodes, run->parent->max_bytes);
    AD_TRY(ad_tape_begin(run->tape));
    const ad_status status = ad_tape_keep_error(record_step(run));
    ad_end_leaked_recordings();
    AD_TRY(status);
    AD_TRY(ad_captured_refuse_tangents(&run->captured, run->tape));
    return report(run);
}

void ad_run_clear_tape(ad_run *run)
{
    if (!run->from)
        return;
    if (ad_tape_begin(run->tape) == AD_OK)
        ad_tape_end(run->tape);
    detach(run, run->from);
    detach(run, run->to);
    run->from = run->to = NULL;
}
