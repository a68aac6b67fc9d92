/* Pauses the recording. An operation that is one node does its work through other operations, which
 * must not add nodes of their own. */
#ifndef AD_VIEW_STATE_PAUSE_H
#define AD_VIEW_STATE_PAUSE_H

#include "tape/record.h"

/* Whether this thread has a current recording. During a pause it has none. */
bool ad_recording_is_open(void);

/* The recording that a pause will resume, or NULL. */
typedef ad_tape *ad_paused_tape;

/* From this declaration to the end of its scope, no recording is current. */
#define AD_PAUSE_RECORDING                                                                         \
    __attribute__((cleanup(ad_recording_resume), unused)) ad_paused_tape paused_ =                 \
        ad_tape_switch(NULL)

/* Ends a pause. AD_PAUSE_RECORDING calls it at the end of the scope. */
void ad_recording_resume(ad_tape **paused);

/* Ends the recordings that a user's callback left open during a pause, which could otherwise be
 * neither ended nor freed. Returns whether there were any. */
bool ad_end_leaked_recordings(void);

#endif
