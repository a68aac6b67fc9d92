/* One call of the user's step, recorded or not. */
#include "checkpoint/run.h"
#include "ledger/invoke.h"
#include "view/layout.h"

#include <adtape/ops.h>
#include <inttypes.h>

typedef struct call {
    ad_run *run;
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

/* Makes the last dimension of a flat view its derivatives again. */
static void unflatten(ad_view_spec *spec, int derivatives)
{
    spec->derivatives = derivatives;
    spec->derivative_stride = spec->strides[--spec->rank];
    spec->layout = AD_LAYOUT_STRIDED;
    (void)ad_spec_complete(spec);
}

static void lend(ad_run *run, const ad_state *state, size_t first, bool recorded)
{
    for (size_t v = 0; v < run->count; v++) {
        ad_view *lent = run->handles[first + v] = &run->lent[first + v];
        *lent = state->views[v];
        if (run->derivatives[v])
            unflatten(&lent->spec, run->derivatives[v]);
        atomic_store(&lent->buffer->exposed, false);
        if ((lent->spec.adjoint = recorded && run->views[v].spec.adjoint))
            attach(lent->buffer, ad_run_adjoint(run, v, state->position));
    }
}

static int enter(void *context)
{
    call *c = context;
    AD_SCOPED_KEY;
    ad_thread_key = c->run->key;
    ad_outside_observe(&c->run->outside);
    const int returned = c->run->spec.step(&c->step, c->run->spec.user);
    ad_outside_observe(NULL);
    return returned;
}

static uint64_t count_writes(const ad_run *run)
{
    uint64_t writes = 0;
    for (size_t v = 0; v < run->count; v++)
        writes += atomic_load(&run->lent[v].buffer->writes);
    return writes;
}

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

/* From the run's scalars and the views of `from`, to the run's scalars and all of `to`. */
static ad_status take_step(ad_run *run, const ad_state *from, ad_state *to, bool recorded)
{
    const size_t n = run->n, count = run->count;
    to->position = from->position + 1;
    lend(run, from, 0, recorded);
    lend(run, to, count, recorded);
    for (size_t v = 0; v < count && !run->spec.assigns_next; v++)
        AD_TRY(ad_deep_copy(&run->lent[count + v], &run->lent[v]));

    call c = {
        run,
        {from->position, run->sweeping, run->scalars, run->handles, .next = run->handles + count}};
    const ad_invocation invocation = {run->spec.name, "step", enter, &c};
    const uint64_t writes = count_writes(run);
    ad_status status = recorded ? ad_invoke(&invocation) : ad_invoke_unrecorded(&invocation, true);
    if (run->sweeping) {
        const ad_status known = ad_outside_check(&run->outside);
        status = known == AD_OK ? status : known;
    } else {
        ad_outside_settle(&run->outside);
    }
    AD_TRY(status);
    AD_TRY(check_lent(run, writes));
    run->scalars[n] =
        ad_add(from->scalars[n], recorded ? c.step.cost : ad_const(c.step.cost.value_));
    for (size_t i = 0; i <= n; i++)
        to->scalars[i] = run->scalars[i].value_;
    return note_stop(run, &c.step, from->position);
}

static ad_status report(ad_run *run)
{
    run->done++;
    if (!run->spec.progress || run->spec.progress(run->done, run->total, run->spec.user) == 0)
        return AD_OK;
    return ad_fail(AD_ERROR_CANCELLED,
                   "%s\"%.100s\" was cancelled by its progress callback after %" PRId64
                   " of %" PRId64 " steps",
                   run->sweeping ? "the sweep of " : "", run->spec.name, run->done, run->total);
}

ad_status ad_run_advance(ad_run *run, ad_state **state)
{
    ad_state *from = *state;
    if (run->outside.with_tangents) {
        AD_TRY(ad_run_record(run, from));
        *state = run->to;
        ad_run_erase(run);
        ad_store_give(&run->store, from);
        return AD_OK;
    }
    AD_TRY(ad_store_take(&run->store, state));
    ad_consts(run->scalars, from->scalars, run->n);
    AD_TRY(take_step(run, from, *state, false));
    ad_store_give(&run->store, from);
    return report(run);
}

static ad_status record_step(ad_run *run)
{
    const size_t n = run->n;
    /* The first step starts from the user's own values, so that their adjoints grow in the
     * order of a plain recording. */
    for (size_t i = 0; i < n; i++)
        run->scalars[i] = run->inputs[i] =
            run->from->position ? ad_input(run->from->scalars[i]) : run->initial[i];
    AD_TRY(ad_record_check());
    AD_TRY(take_step(run, run->from, run->to, true));
    for (size_t i = 0; i <= n; i++) {
        const ad_real x = run->scalars[i];
        run->results[i] = !x.id_ || ad_tape_owns(run->tape, x.id_) ? x : ad_mul(x, 1);
    }
    run->results[n + 1] = ad_input(0);
    return ad_record_check();
}

ad_status ad_run_record(ad_run *run, ad_state *from)
{
    if (!run->tape && !(run->tape = ad_tape_new()))
        return AD_ERROR_MEMORY;
    ad_state *to;
    AD_TRY(ad_run_make_adjoints(run));
    AD_TRY(ad_store_take(&run->store, &to));
    run->from = from;
    run->to = to;
    run->tape->captures = true;
    run->tape->lender = run->lender;
    ad_tape_set_limits(run->tape, run->lender->max_nodes, run->lender->max_bytes);
    AD_TRY(ad_tape_begin(run->tape));
    const ad_status status = ad_tape_keep(record_step(run));
    ad_ledger_end_strays();
    AD_TRY(status);
    AD_TRY(ad_outside_refuse_tangents(&run->outside, run->tape));
    return report(run);
}

void ad_run_erase(ad_run *run)
{
    if (!run->from)
        return;
    if (ad_tape_begin(run->tape) == AD_OK)
        ad_tape_end(run->tape);
    /* A subview that a step has wrongly kept must not lose its adjoint. */
    for (size_t k = 0; k < 2 * run->count; k++) {
        ad_buffer *buffer = (k % 2 ? run->to : run->from)->views[k / 2].buffer;
        if (!atomic_load(&buffer->handles))
            attach(buffer, NULL);
    }
    run->from = run->to = NULL;
}
