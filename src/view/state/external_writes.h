/* Finds external writes: those that the recording did not make itself.
 *
 *     y = f(x);          recorded
 *     data_of_y[3] = c;  a plain store, through a pointer
 *     z = g(y);          recorded
 *
 * Nothing can tell whether c was a constant or a function of active values, so the derivatives of z
 * are unknown. The recording therefore keeps fingerprints (fingerprints.h), a copy or hashes, of
 * each buffer whose address the user has. It updates them where the library writes, and checks them
 * where an operation reads. A mismatch is noted with its place on the tape, and fails any sweep
 * that passes that place. So a recording on a GPU does not wait for its checks.
 *
 * Two other kinds of external write need no fingerprints. One by another tape shows in the buffer's
 * count of writes. One by a worker thread leaves a tag on the buffer (tape/worker_tags.h). */
#ifndef AD_VIEW_STATE_EXTERNAL_WRITES_H
#define AD_VIEW_STATE_EXTERNAL_WRITES_H

#include "view/state/state.h"

/* Whether the user can write the buffer through a pointer, and has not promised to refrain by
 * setting `stable` in its spec. */
static inline bool ad_buffer_needs_fingerprints(const ad_buffer *buffer)
{
    return atomic_load(&buffer->exposed) && !buffer->whole.stable;
}

/* Compares a part that is about to be accessed with its fingerprints, or takes the first ones. The
 * last three parameters are those of ad_track_access. */
ad_status ad_external_writes_check(ad_tracked_buffer *tracked, const ad_view *part, int access,
                                   int threads);

/* Updates the fingerprints of a part that the library has written. If `tracked` is NULL, the write
 * was not recorded, and the buffer gets this thread's worker tag, if it has one. */
void ad_external_writes_accept(ad_tracked_buffer *tracked, const ad_view *part);

/* Takes the fingerprints of a buffer in use, just before the user is first given its address. */
void ad_external_writes_expose(ad_tracked_buffer *tracked);

/* Refuses a sweep of the nodes before `end` if one of them used an element that an external write
 * had changed. */
ad_status ad_external_writes_check_sweep(const ad_tracked_buffer *tracked, uint64_t end);

/* Fails with the message for a view that the library wrote outside this recording. */
ad_status ad_refuse_external_write(const ad_view *view);

#endif
