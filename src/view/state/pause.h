/* Pausing the recording. */
#ifndef AD_VIEW_STATE_PAUSE_H
#define AD_VIEW_STATE_PAUSE_H

#include "tape/record.h"

/* Whether operations on views are being recorded on this thread. */
bool ad_recording_is_open(void);

/* Until the end of the scope, no recording is current. */
typedef ad_tape *ad_paused_tape;
#define AD_PAUSE_RECORDING                                                                         \
    __attribute__((cleanup(ad_recording_resume), unused)) ad_paused_tape paused_ =                 \
        ad_tape_switch(NULL)
void ad_recording_resume(ad_tape **paused);

/* Ends the recordings that a user's callback left open during a pause, which could
 * otherwise be neither ended nor freed. Returns whether there were any. */
bool ad_end_leaked_recordings(void);

#endif
