/* Pausing and resuming the current recording. */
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
    for (ad_tape *open = NULL; ad_tape_current() && ad_tape_current() != open;)
        ad_tape_end(open = ad_tape_current());
    return any;
}
