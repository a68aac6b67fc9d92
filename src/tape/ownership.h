/* Which thread has which tape. */
#ifndef AD_TAPE_OWNERSHIP_H
#define AD_TAPE_OWNERSHIP_H

#include <adtape/detail/record.h>
#include <adtape/tape.h>

extern _Thread_local ad_tape *ad_current_tape
    __attribute__((tls_model("initial-exec"), visibility("hidden")));

/* This thread's innermost recording, or NULL. */
static inline ad_tape *ad_tape_current(void)
{
    return ad_current_tape;
}

/* The up-to-date cursor of a tape that this thread may use. */
const ad_cursor_ *ad_tape_cursor(const ad_tape *tape);

/* Makes another of this thread's open recordings the one that is written to,
 * and returns the one that was. */
ad_tape *ad_tape_switch(ad_tape *tape);

/* Whether this thread may read the tape, and it holds a recording. */
ad_status ad_tape_check_readable(const ad_tape *tape);

/* The same, and the recording has not failed. */
ad_status ad_tape_check_no_error(const ad_tape *tape);

/* Keeps other threads off a sound tape until ad_tape_unclaim. Two sweeps at
 * once would mix their adjoints, so a sweep and its reader hold a claim. */
ad_status ad_tape_claim(ad_tape *tape);
void ad_tape_unclaim(ad_tape *tape);

ad_status ad_tape_check_thread(const ad_tape *tape);
ad_status ad_tape_check_idle(const ad_tape *tape);
ad_status ad_tape_check_on_stack(const ad_tape *tape);
ad_status ad_tape_acquire(ad_tape *tape);
void ad_tape_unbind(ad_tape *tape);

#endif
