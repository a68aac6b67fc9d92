/* Work that a thread without a recording does for a thread that has one.
 *
 * Only the thread that began a tape records on it. If a worker reads one of that thread's
 * differentiated views, it gets numbers without derivatives, and the recording must not take them
 * for constants. But the worker may as well be computing for itself, so it cannot be refused.
 * Instead the recording gets a tag, which the worker's results carry: scalars in their ids, and
 * views in their buffers. The tagged recording refuses them, and to all others they are constants.
 */
#ifndef AD_TAPE_WORKER_TAGS_H
#define AD_TAPE_WORKER_TAGS_H

#include "tape/tape.h"

/* The first comes as a recording of the user's begins, and the second before any tape is freed. */
void ad_worker_tags_register(ad_tape *tape);
void ad_worker_tags_unregister(ad_tape *tape);

/* This thread has read a differentiated view of `thread`. If that has a recording open and this
 * one has none, this thread's results carry the recording's tag for as long as it is open. If
 * just one thread is recording, it stands in for `thread`, which may have made the view for it. */
void ad_worker_serve(pthread_t thread);

/* This thread has read something that carries the tag, so its results do too. 0 is ignored. */
void ad_worker_inherit(uint32_t tag);

/* The tag for this thread's results, or 0. */
uint32_t ad_worker_tag(void);

/* Fails if the tag is that of the current recording, or of one around it. `what` carries it. */
ad_status ad_worker_refuse(uint32_t tag, const char *what);

#endif
