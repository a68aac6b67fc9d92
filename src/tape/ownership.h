/* Which thread may use a tape, and each thread's stack of open recordings.
 *
 * A thread *owns* a tape while it records on it or sweeps it, and other threads are then refused.
 * Recordings nest: a thread's open ones form a stack, linked by `outer`. The one on top is
 * *current*, and operations are recorded on it. */
#ifndef AD_TAPE_OWNERSHIP_H
#define AD_TAPE_OWNERSHIP_H

#include <adtape/detail/record.h>
#include <adtape/tape.h>

/* Read this through ad_tape_current. Its address also identifies the thread, as a tape's
 * `owner`. */
extern _Thread_local ad_tape *ad_current_tape
    __attribute__((tls_model("initial-exec"), visibility("hidden")));

/* This thread's current recording, or NULL. */
static inline ad_tape *ad_tape_current(void)
{
    return ad_current_tape;
}

/* The up-to-date cursor of a tape that this thread may use. A cursor (adtape/detail/record.h) says
 * where the next record goes. */
const ad_cursor_ *ad_tape_cursor(const ad_tape *tape);

/* Makes one of this thread's open recordings current, or with NULL pauses recording. Returns the
 * one that was current, to which the caller must switch back. */
ad_tape *ad_tape_switch(ad_tape *tape);

/* Fails unless the tape holds a recording, is not being swept, and is owned by no other thread. */
ad_status ad_tape_check_readable(const ad_tape *tape);

/* As ad_tape_check_readable, and also fails with the recording's first error. */
ad_status ad_tape_check_no_error(const ad_tape *tape);

/* Takes ownership of a tape that passes ad_tape_check_no_error, until ad_tape_unclaim. Two sweeps
 * at once would mix their adjoints, so a sweep and the code that reads its adjoints hold a
 * claim. */
ad_status ad_tape_claim(ad_tape *tape);
void ad_tape_unclaim(ad_tape *tape);

/* The rest are for the tape's life cycle, in tape.c. This fails if the tape is NULL, or if another
 * thread owns it. */
ad_status ad_tape_check_thread(const ad_tape *tape);

/* As ad_tape_check_thread, and also fails during a sweep of the tape. */
ad_status ad_tape_check_idle(const ad_tape *tape);

/* Fails unless the tape is on this thread's stack. One that seems to be this thread's may not be:
 * the library sets the stack aside around some callbacks, and a new thread may have the identifying
 * address of one that has exited. */
ad_status ad_tape_check_on_stack(const ad_tape *tape);

/* Takes ownership of the tape for a new recording. If this thread already has a recording open on
 * the tape, that recording is dropped. */
ad_status ad_tape_acquire(ad_tape *tape);

/* Takes the tape off this thread's stack, with any preaccumulations or traces that are open inside
 * it, and gives up ownership of them. */
void ad_tape_unbind(ad_tape *tape);

/* Undoes ad_tape_unbind, so that the recording goes on. The current recording must hold the
 * tape. */
void ad_tape_resume(ad_tape *tape);

#endif
