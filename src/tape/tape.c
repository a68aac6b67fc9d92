/* A tape's life cycle: creating and freeing it, and beginning and ending its recordings. */
#include "tape/tape.h"

#include "tape/events.h"
#include "tape/storage.h"
#include "tape/worker_tags.h"

#include <adtape/control.h>
#include <string.h>

static _Thread_local int64_t unrecorded_max_turns = AD_DEFAULT_MAX_TURNS;

ad_tape *ad_tape_new(void)
{
    ad_tape *tape = calloc(1, sizeof *tape);
    if (!tape) {
        (void)ad_fail_memory();
        return NULL;
    }
    ad_ids_take_spare(tape);
    return tape;
}

/* Tangents can be read only while a recording is open, so their table goes as soon as it ends. */
static void drop_tangent_table(ad_tape *tape)
{
    if (tape->tangent_table)
        tape->tangent_table->release(tape->tangent_table);
    tape->tangent_table = NULL;
}

/* Discards all that the last recording attached to the tape, apart from its records. */
static void reset(ad_tape *tape, bool is_freeing)
{
    ad_tape_notify(tape, AD_TAPE_FORGETS_, AD_OK);
    tape->extension.notify = NULL;
    tape->swept_whole = tape->holds_view_values = tape->has_control = tape->tangents_in_events =
        false;
    tape->nesting = (ad_nesting){0};
    if (tape->events)
        ad_events_clear(tape->events);
    if (tape->traces) {
        reset(tape->traces, is_freeing);
        tape->traces->begun = false;
    }
    while (tape->calls.count) {
        const ad_call *call = &tape->calls.items[--tape->calls.count];
        call->release(call->data);
    }
    if (tape->view_hooks)
        tape->view_hooks = tape->view_hooks->reset(tape->view_hooks, is_freeing);
    drop_tangent_table(tape);
    if (tape->labels.list.count)
        ad_labels_clear(&tape->labels);
    if (tape->preaccumulation) {
        free(tape->preaccumulation);
        tape->preaccumulation = NULL;
    }
    tape->call_bytes = tape->spans.count = tape->open_labels.count = 0;
}

/* Returns the memory that loops, branches and tables have taken. The tape has been reset. */
static void free_events(ad_tape *tape)
{
    ad_tape_free(tape->traces);
    ad_events_free(tape->events);
    tape->traces = NULL;
    tape->events = NULL;
}

void ad_tape_free(ad_tape *tape)
{
    if (!tape || ad_tape_check_idle(tape) != AD_OK ||
        (tape->recording && ad_tape_check_on_stack(tape) != AD_OK))
        return;
    if (tape->recording)
        ad_tape_unbind(tape);
    ad_ids_leave_spare(tape);
    /* Only a large tape of the user's returns memory to the system. Small tapes and the library's
     * own come and go often, while those pages are still in demand. */
    const bool trims = !tape->captures && (tape->view_hooks || tape->blocks.count > 1);
    while (tape) {
        ad_tape *inner = tape->inner;
        ad_worker_tags_unregister(tape);
        reset(tape, true);
        if (tape->trim_pool)
            tape->trim_pool();
        free_events(tape);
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
    AD_TRY(ad_tape_check_thread(tape));
    tape->next_max_nodes = max_nodes;
    tape->next_max_bytes = max_bytes;
    return AD_OK;
}

int64_t ad_tape_max_turns(const ad_tape *tape)
{
    while (tape && tape->captures)
        tape = tape->parent ? tape->parent : tape->outer;
    if (!tape)
        return unrecorded_max_turns;
    return tape->max_turns ? tape->max_turns : AD_DEFAULT_MAX_TURNS;
}

int64_t ad_set_unrecorded_max_turns(int64_t turns)
{
    const int64_t previous = unrecorded_max_turns;
    unrecorded_max_turns = turns;
    return previous;
}

ad_status ad_tape_begin(ad_tape *tape)
{
    AD_TRY(ad_tape_acquire(tape));
    reset(tape, false);
    if (tape->next_max_bytes != tape->max_bytes)
        free_events(tape);
    if (!tape->captures)
        ad_worker_tags_register(tape);
    uint64_t first = tape->cursor.next;
    if (tape->ids_end - first <= AD_MAX_NODES)
        first = ad_ids_lease(tape);
    tape->cursor = (ad_cursor_){.first = first, .next = first, .limit = first};
    tape->max_nodes = tape->next_max_nodes;
    tape->max_bytes = tape->next_max_bytes;
    ad_storage_rewind(tape);
    tape->status = AD_OK;
    tape->item_status = AD_ITEM_OK;
    tape->begun = tape->recording = true;
    tape->swept_while_open = false;
    tape->outer = ad_tape_switch(tape);
    return AD_OK;
}

ad_status ad_tape_begin_inner(ad_tape **inner)
{
    ad_tape *current = ad_tape_current();
    if (!current->inner)
        current->inner = ad_tape_new();
    if (!current->inner)
        return AD_ERROR_MEMORY;
    *inner = current->inner;
    (*inner)->captures = true;
    (*inner)->holder = current;
    ad_tape_set_limits(*inner, current->max_nodes, current->max_bytes);
    return ad_tape_begin(*inner);
}

ad_status ad_tape_end(ad_tape *tape)
{
    AD_TRY(ad_tape_check_idle(tape));
    if (!tape->recording)
        return ad_fail(AD_ERROR_STATE, "the tape is not recording; call ad_tape_begin first");
    const bool is_in_body = tape->traces && tape->traces->recording;
    if (is_in_body || (tape->inner && tape->inner->recording)) {
        ad_tape *innermost = ad_tape_switch(tape);
        ad_tape_keep_error(
            ad_fail(AD_ERROR_STATE, "the recording ended inside %s",
                    is_in_body ? "the body of ad_for, ad_while or ad_if; a body must return, and "
                                 "not leave by longjmp or an exception"
                               : "a preaccumulation; call ad_preaccumulate_end first"));
        ad_tape_switch(innermost);
    } else if (tape != ad_tape_current()) {
        return ad_fail(AD_ERROR_STATE, "a recording begun after this one is still open; end "
                                       "recordings in the reverse order of their beginning");
    }
    if (tape->extension.notify) {
        tape->status = ad_tape_notify(tape, AD_RECORDING_ENDS_, ad_tape_first_error(tape));
        if (tape->status != AD_OK)
            memcpy(tape->message, ad_last_error(), AD_MESSAGE_SIZE);
    }
    if (tape->view_hooks)
        tape->view_hooks->end(tape->view_hooks);
    ad_tape_unbind(tape);
    tape->tangents_in_events =
        tape->tangent_table && tape->tangent_table->events_use_tangents(tape);
    drop_tangent_table(tape);
    return ad_tape_first_error(tape);
}

ad_status ad_tape_set_extension_(const ad_extension_ *extension)
{
    ad_tape *current = ad_tape_current();
    if (!current || current->captures || current->symbolic || current->extension.notify)
        return ad_fail(AD_ERROR_STATE,
                       "no recording is open that could be shared; share each one once, straight "
                       "after ad_tape_begin");
    current->extension = *extension;
    current->swept_whole = true;
    return AD_OK;
}
