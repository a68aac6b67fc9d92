/* A tape's life, and each thread's stack of recordings. */
#include "tape/tape.h"

#include "tape/worker_tags.h"

#include <string.h>

__thread ad_cursor_ ad_thread_cursor_ __attribute__((tls_model("initial-exec"))) = {
    .next = AD_IDLE_ID, .limit = AD_IDLE_ID, .first = AD_IDLE_ID};
/* The cursor already puts this library's thread-local storage at a fixed offset. Saying so here
 * spares a small recording and its sweep a dozen calls to the loader. */
static _Thread_local ad_tape *current __attribute__((tls_model("initial-exec")));
static _Thread_local ad_failure *caught;

/* No id is given out twice, so a stale value can never pass for a new one.
 * Tapes lease ids in ranges that hold any recording. A freed tape leaves the
 * rest of its lease to the thread's next one. */
#define LEASE (UINT64_C(1) << 33)
static _Atomic uint64_t leased = LEASE;
_Static_assert(AD_FIRST_UNRECORDED_ID + UINT32_MAX < LEASE, "no recording has an orphan's id");
static _Thread_local struct {
    uint64_t next, end;
} spare_ids;

ad_tape *ad_tape_current(void)
{
    return current;
}

const ad_cursor_ *ad_tape_cursor(const ad_tape *tape)
{
    return tape == current ? &ad_thread_cursor_ : &tape->cursor;
}

ad_tape *ad_tape_switch(ad_tape *tape)
{
    ad_tape *previous = current;
    if (previous)
        previous->cursor = ad_thread_cursor_;
    ad_thread_cursor_ =
        tape ? tape->cursor
             : (ad_cursor_){.next = AD_IDLE_ID, .limit = AD_IDLE_ID, .first = AD_IDLE_ID};
    current = tape;
    return previous;
}

ad_tape *ad_tape_new(void)
{
    ad_tape *tape = calloc(1, sizeof *tape);
    if (!tape) {
        (void)ad_fail_memory();
        return NULL;
    }
    tape->cursor.first = tape->cursor.next = spare_ids.next;
    tape->ids_end = spare_ids.end;
    spare_ids.next = spare_ids.end = 0;
    return tape;
}

static ad_status check_thread(const ad_tape *tape)
{
    if (!tape)
        return ad_fail(AD_ERROR_ARGUMENT, "the tape is NULL; make one with ad_tape_new");
    const void *owner = atomic_load(&tape->owner);
    if (owner && owner != &current)
        return ad_fail(AD_ERROR_STATE,
                       "the tape is in use on another thread; give each thread its own tape");
    return AD_OK;
}

static ad_status check_idle(const ad_tape *tape)
{
    AD_TRY(check_thread(tape));
    if (tape->sweeping)
        return ad_fail(AD_ERROR_STATE, "the tape is being swept; use another one in a pullback");
    return AD_OK;
}

/* A tape that seems this thread's may be missing from its stack: the library sets the
 * stack aside around some callbacks, and a thread may get the address of one that ended. */
static ad_status check_on_stack(const ad_tape *tape)
{
    for (const ad_tape *open = current; open; open = open->outer)
        if (open == tape)
            return AD_OK;
    return ad_fail(AD_ERROR_STATE, "the tape is in use around this callback, or on another thread "
                                   "that never called ad_tape_end; use another tape");
}

/* Takes the tape off this thread's stack, with the library's recordings inside it. */
static void unbind(ad_tape *tape)
{
    ad_tape *top = tape;
    while (top->inner && top->inner->recording)
        top = top->inner;
    ad_tape *next = ad_tape_switch(NULL);
    for (ad_tape **link = &next; *link;) {
        ad_tape *open = *link;
        if (open != top) {
            link = &open->outer;
            continue;
        }
        *link = open->outer;
        open->recording = false;
        atomic_store_explicit(&open->owner, NULL, memory_order_release);
        if (open == tape)
            break;
        for (top = tape; top->inner != open;)
            top = top->inner;
    }
    ad_tape_switch(next);
}

/* Only an open recording has use for it. */
static void drop_tangent_table(ad_tape *tape)
{
    if (tape->tangent_table)
        tape->tangent_table->release(tape->tangent_table);
    tape->tangent_table = NULL;
}

static void forget(ad_tape *tape, bool for_good)
{
    ad_tape_notify(tape, AD_TAPE_FORGETS_, AD_OK);
    tape->extension.notify = NULL;
    tape->swept_whole = tape->holds_view_values = false;
    while (tape->calls.count) {
        const ad_call *call = &tape->calls.items[--tape->calls.count];
        call->release(call->data);
    }
    if (tape->view_hooks)
        tape->view_hooks = tape->view_hooks->forget(tape->view_hooks, for_good);
    drop_tangent_table(tape);
    if (tape->labels.list.count)
        ad_labels_clear(&tape->labels);
    if (tape->preaccumulation) {
        free(tape->preaccumulation);
        tape->preaccumulation = NULL;
    }
    tape->call_bytes = tape->spans.count = tape->open_labels.count = 0;
}

void ad_tape_free(ad_tape *tape)
{
    if (!tape || check_idle(tape) != AD_OK || (tape->recording && check_on_stack(tape) != AD_OK))
        return;
    if (tape->recording)
        unbind(tape);
    if (tape->ids_end - tape->cursor.next > spare_ids.end - spare_ids.next) {
        spare_ids.next = tape->cursor.next;
        spare_ids.end = tape->ids_end;
    }
    /* Small tapes, and those that work for another, come and go while its pages are in demand. */
    const bool trims = !tape->captures && (tape->view_hooks || tape->blocks.count > 1);
    while (tape) {
        ad_tape *inner = tape->inner;
        ad_workers_dismiss(tape);
        forget(tape, true);
        if (tape->trim_pool)
            tape->trim_pool();
        ad_labels_clear(&tape->labels);
        ad_storage_free(tape);
        free(tape->calls.items);
        free(tape->spans.items);
        free(tape->open_labels.items);
        free(tape);
        tape = inner;
    }
    if (trims)
        ad_blocks_trim();
}

ad_status ad_tape_set_limits(ad_tape *tape, uint64_t max_nodes, size_t max_bytes)
{
    AD_TRY(check_thread(tape));
    tape->next_max_nodes = max_nodes;
    tape->next_max_bytes = max_bytes;
    return AD_OK;
}

ad_status ad_tape_begin(ad_tape *tape)
{
    const void *nobody = NULL;
    while (!tape || !atomic_compare_exchange_strong(&tape->owner, &nobody, &current)) {
        AD_TRY(check_idle(tape));
        if (nobody == &current) {
            AD_TRY(check_on_stack(tape));
            unbind(tape);
        }
        nobody = NULL;
    }
    forget(tape, false);
    if (!tape->captures)
        ad_workers_admit(tape);
    uint64_t first = tape->cursor.next;
    if (tape->ids_end - first <= AD_MAX_NODES) {
        first = atomic_fetch_add(&leased, LEASE);
        tape->ids_end = first + LEASE;
        first += AD_FAILED_ID + 1;
    }
    tape->cursor = (ad_cursor_){.first = first, .next = first, .limit = first};
    tape->max_nodes = tape->next_max_nodes;
    tape->max_bytes = tape->next_max_bytes;
    ad_storage_rewind(tape);
    tape->status = AD_OK;
    tape->begun = tape->recording = true;
    tape->swept_while_open = false;
    tape->outer = ad_tape_switch(tape);
    return AD_OK;
}

ad_status ad_tape_begin_inner(ad_tape **inner)
{
    if (!current->inner && !(current->inner = ad_tape_new()))
        return AD_ERROR_MEMORY;
    *inner = current->inner;
    (*inner)->captures = true;
    ad_tape_set_limits(*inner, current->max_nodes, current->max_bytes);
    return ad_tape_begin(*inner);
}

static ad_status first_error(const ad_tape *tape)
{
    return tape->status == AD_OK ? AD_OK : ad_fail(tape->status, "%s", tape->message);
}

ad_status ad_tape_end(ad_tape *tape)
{
    AD_TRY(check_idle(tape));
    if (!tape->recording)
        return ad_fail(AD_ERROR_STATE, "the tape is not recording; call ad_tape_begin first");
    if (tape->inner && tape->inner->recording) {
        ad_tape *innermost = ad_tape_switch(tape);
        ad_tape_keep_error(ad_fail(AD_ERROR_STATE,
                                   "the recording ended inside a preaccumulation; call "
                                   "ad_preaccumulate_end first"));
        ad_tape_switch(innermost);
    } else if (tape != current) {
        return ad_fail(AD_ERROR_STATE, "a recording begun after this one is still open; end "
                                       "recordings in the reverse order of their beginning");
    }
    if (tape->extension.notify &&
        (tape->status = ad_tape_notify(tape, AD_RECORDING_ENDS_, first_error(tape))) != AD_OK)
        memcpy(tape->message, ad_last_error(), AD_MESSAGE_SIZE);
    if (tape->view_hooks)
        tape->view_hooks->end(tape->view_hooks);
    unbind(tape);
    drop_tangent_table(tape);
    return first_error(tape);
}

ad_status ad_tape_set_extension_(const ad_extension_ *extension)
{
    if (!current || current->captures || current->symbolic || current->extension.notify)
        return ad_fail(AD_ERROR_STATE,
                       "no recording is open that could be shared; share each one once, straight "
                       "after ad_tape_begin");
    current->extension = *extension;
    current->swept_whole = true;
    return AD_OK;
}

ad_status ad_tape_keep_error_(ad_status status)
{
    return ad_tape_keep_error(status);
}

ad_status ad_tape_keep_error(ad_status status)
{
    if (status != AD_OK && current && current->status == AD_OK) {
        current->status = status;
        memcpy(current->message, ad_last_error(), AD_MESSAGE_SIZE);
        ad_thread_cursor_.limit = ad_thread_cursor_.next;
    } else if (status != AD_OK && !current && caught && caught->status == AD_OK) {
        caught->status = status;
        memcpy(caught->message, ad_last_error(), AD_MESSAGE_SIZE);
    }
    return status;
}

void ad_recording_fail(const char *reason)
{
    ad_tape_keep_error(reason ? ad_fail(AD_ERROR_CALLBACK, "%s", reason) : ad_fail_null("reason"));
}

ad_failure *ad_tape_catch_errors(ad_failure *first)
{
    ad_failure *const previous = caught;
    caught = first;
    return previous;
}

ad_status ad_tape_check_readable(const ad_tape *tape)
{
    AD_TRY(check_idle(tape));
    if (!tape->begun)
        return ad_fail(AD_ERROR_STATE, "the tape holds no recording; call ad_tape_begin first");
    return AD_OK;
}

ad_status ad_tape_check_no_error(const ad_tape *tape)
{
    AD_TRY(ad_tape_check_readable(tape));
    return first_error(tape);
}

ad_status ad_tape_claim(ad_tape *tape)
{
    const void *owner = NULL;
    while (!tape ||
           (!atomic_compare_exchange_strong(&tape->owner, &owner, &current) && owner != &current)) {
        AD_TRY(check_thread(tape));
        owner = NULL;
    }
    const ad_status status = ad_tape_check_no_error(tape);
    if (status != AD_OK && !owner)
        ad_tape_unclaim(tape);
    return status;
}

void ad_tape_unclaim(ad_tape *tape)
{
    if (!tape->recording)
        atomic_store_explicit(&tape->owner, NULL, memory_order_release);
}

ad_status ad_fail_unrecorded_id(void)
{
    return ad_fail(AD_ERROR_STALE,
                   "a value is stale: a checkpointed step computed it, and kept it outside its "
                   "state; put it in the state or the cost, or compute it before the loop");
}

ad_status ad_tape_locate(const ad_tape *tape, ad_real x, const char *what, size_t index,
                         uint64_t *node)
{
    if (!x.id_)
        return ad_fail(AD_ERROR_ARGUMENT, "%s[%zu] is a constant; make it with ad_input", what,
                       index);
    if (ad_is_unrecorded_id(x.id_))
        return ad_fail_unrecorded_id();
    if (ad_is_worker_id(x.id_))
        return ad_fail(AD_ERROR_STALE,
                       "%s[%zu] was computed on a thread that was not recording; compute it on the "
                       "thread that began the tape",
                       what, index);
    if (!ad_tape_owns(tape, x.id_))
        return ad_fail(
            AD_ERROR_STALE, "%s[%zu] is stale: %s; use values of this tape's current recording",
            what, index,
            x.id_ == AD_FAILED_ID
                ? "it was made while no tape was recording, or by an operation that failed"
                : "it is from another recording, or from before the last ad_tape_begin");
    *node = x.id_ - ad_tape_cursor(tape)->first;
    return AD_OK;
}
