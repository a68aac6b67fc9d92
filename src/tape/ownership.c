/* Thread ownership of tapes, and the stack of recordings: see ownership.h. */
#include "tape/tape.h"

__thread ad_cursor_ ad_thread_cursor_ __attribute__((tls_model("initial-exec"))) = {
    .next = AD_IDLE_ID, .limit = AD_IDLE_ID, .first = AD_IDLE_ID};
/* The cursor already puts this library's thread-local storage at a fixed offset. Using the same
 * model here spares a small recording and its sweep a dozen calls to the dynamic loader. */
_Thread_local ad_tape *ad_current_tape __attribute__((tls_model("initial-exec")));

const ad_cursor_ *ad_tape_cursor(const ad_tape *tape)
{
    return tape == ad_current_tape ? &ad_thread_cursor_ : &tape->cursor;
}

ad_tape *ad_tape_switch(ad_tape *tape)
{
    ad_tape *previous = ad_current_tape;
    if (previous)
        previous->cursor = ad_thread_cursor_;
    ad_thread_cursor_ =
        tape ? tape->cursor
             : (ad_cursor_){.next = AD_IDLE_ID, .limit = AD_IDLE_ID, .first = AD_IDLE_ID};
    ad_current_tape = tape;
    return previous;
}

ad_status ad_tape_check_thread(const ad_tape *tape)
{
    if (!tape)
        return ad_fail(AD_ERROR_ARGUMENT, "the tape is NULL; make one with ad_tape_new");
    const void *owner = atomic_load(&tape->owner);
    if (owner && owner != &ad_current_tape)
        return ad_fail(AD_ERROR_STATE,
                       "the tape is in use on another thread; give each thread its own tape");
    return AD_OK;
}

ad_status ad_tape_check_idle(const ad_tape *tape)
{
    AD_TRY(ad_tape_check_thread(tape));
    if (tape->sweeping)
        return ad_fail(AD_ERROR_STATE, "the tape is being swept; use another one in a pullback");
    return AD_OK;
}

ad_status ad_tape_check_on_stack(const ad_tape *tape)
{
    for (const ad_tape *open = ad_current_tape; open; open = open->outer)
        if (open == tape)
            return AD_OK;
    return ad_fail(AD_ERROR_STATE, "the tape is in use around this callback, or on another thread "
                                   "that never called ad_tape_end; use another tape");
}

/* Whether `part` is the tape, or one that the tape holds, however indirectly. */
static bool is_part_of(const ad_tape *part, const ad_tape *tape)
{
    while (part && part != tape)
        part = part->holder;
    return part != NULL;
}

/* The open recordings that the tape holds lie above it on the stack, perhaps with the user's other
 * recordings between them. */
void ad_tape_unbind(ad_tape *tape)
{
    ad_tape *next = ad_tape_switch(NULL);
    for (ad_tape **link = &next; *link;) {
        ad_tape *open = *link;
        if (!is_part_of(open, tape)) {
            link = &open->outer;
            continue;
        }
        *link = open->outer;
        open->recording = false;
        atomic_store_explicit(&open->owner, NULL, memory_order_release);
        if (open == tape)
            break;
    }
    ad_tape_switch(next);
}

void ad_tape_resume(ad_tape *tape)
{
    atomic_store_explicit(&tape->owner, &ad_current_tape, memory_order_relaxed);
    tape->recording = true;
    tape->outer = ad_tape_switch(tape);
}

ad_status ad_tape_acquire(ad_tape *tape)
{
    const void *nobody = NULL;
    while (!tape || !atomic_compare_exchange_strong(&tape->owner, &nobody, &ad_current_tape)) {
        AD_TRY(ad_tape_check_idle(tape));
        if (nobody == &ad_current_tape) {
            AD_TRY(ad_tape_check_on_stack(tape));
            ad_tape_unbind(tape);
        }
        nobody = NULL;
    }
    return AD_OK;
}

ad_status ad_tape_check_readable(const ad_tape *tape)
{
    AD_TRY(ad_tape_check_idle(tape));
    if (!tape->begun)
        return ad_fail(AD_ERROR_STATE, "the tape holds no recording; call ad_tape_begin first");
    return AD_OK;
}

ad_status ad_tape_check_no_error(const ad_tape *tape)
{
    AD_TRY(ad_tape_check_readable(tape));
    return ad_tape_first_error(tape);
}

ad_status ad_tape_claim(ad_tape *tape)
{
    const void *owner = NULL;
    while (!tape || (!atomic_compare_exchange_strong(&tape->owner, &owner, &ad_current_tape) &&
                     owner != &ad_current_tape)) {
        AD_TRY(ad_tape_check_thread(tape));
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
