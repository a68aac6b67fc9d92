/* Pausing and resuming the current recording. See pause.h. */
#include "view/state/pause.h"

bool ad_recording_is_open(void)
{
    return ad_tape_current() != NULL;
}

void ad_recording_resume(ad_tape **paused)
{
    ad_tape_switch(*paused);
}

bool ad_end_leaked_recordings(void)
{
    const bool any = ad_tape_current();
    ad_tape *last = NULL; /* a tape that cannot be ended stays current, which ends the loop */
    while (ad_tape_current() && ad_tape_current() != last) {
        last = ad_tape_current();
        ad_tape_end(last);
    }
    return any;
}
