/* Catches work that another thread does on a recording's values.
 *
 * Only the thread that began a tape records on it. Suppose that a *worker*, a thread with no
 * recording, computes something from one of that thread's differentiated views. Its result has no
 * derivative, so the recording must not take it for a constant. But the worker may just as well be
 * computing for its own ends, so its read cannot be refused.
 *
 * Instead the recording gets a *tag*, a small number, which the worker's results carry: scalars in
 * their ids, and views in their buffers. The tagged recording refuses those results. To all others
 * they are constants. */
#ifndef AD_TAPE_WORKER_TAGS_H
#define AD_TAPE_WORKER_TAGS_H

#include "tape/tape.h"

/* Adds the tape to the process-wide list, with no tag yet. It comes as a recording of the user's
 * begins. */
void ad_worker_tags_register(ad_tape *tape);

/* Removes a tape that is being freed from the list, if it is on it. */
void ad_worker_tags_unregister(ad_tape *tape);

/* Reports that this thread has read a differentiated view that `thread` made. If that thread has a
 * recording open and this one has none, this thread's results carry the recording's tag while it
 * stays open. If only one thread in the process is recording, it is taken in place of `thread`,
 * which may have made the view for it. */
void ad_worker_serve(pthread_t thread);

/* Reports that this thread has read something that carries the tag, so its results do too. 0 is
 * ignored. */
void ad_worker_inherit(uint32_t tag);

/* The tag that this thread's results must carry. It is 0 if there is none, or if its recording has
 * ended. */
uint32_t ad_worker_tag(void);

/* Fails if the tag is that of the current recording, or of an enclosing one. `what` describes the
 * thing that carries it, for the message. */
ad_status ad_worker_refuse(uint32_t tag, const char *what);

#endif
