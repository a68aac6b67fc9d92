/* Decides when a tracked buffer's fingerprints are taken, updated and checked, and tags the buffers
 * that worker threads write. See external_writes.h. */
#include "view/state/external_writes.h"
#include "tape/worker_tags.h"

/* The stamp (fingerprints.h) of a check before this node. A flag keeps its largest stamp, and
 * stamps fall as the tape grows, so the flag tells the earliest mismatch. */
static uint64_t stamp_of(uint64_t node)
{
    return UINT64_MAX - node;
}

/* The buffer must be tracked by the current recording, whose pool is used. */
static ad_status take_fingerprints(ad_tracked_buffer *tracked)
{
    return ad_fingerprints_take_pooled(&ad_view_state_current()->pool, &tracked->fingerprints,
                                       tracked->whole.buffer);
}

ad_status ad_external_writes_check(ad_tracked_buffer *tracked, const ad_view *part, int access,
                                   int threads)
{
    if (tracked->lacks_memory)
        return ad_fail_memory();
    if (!ad_buffer_needs_fingerprints(part->buffer) || part->spec.stable)
        return AD_OK;
    tracked->fingerprints.threads = threads;
    const uint64_t stamp = stamp_of(ad_tape_length(ad_tape_current()));
    if (ad_fingerprints_exist(&tracked->fingerprints))
        return access & AD_READS
                   ? ad_fingerprints_check(&tracked->fingerprints, part, AD_FLAG_USED, stamp)
                   : ad_fingerprints_check_around(&tracked->fingerprints, part, stamp);
    /* A buffer that is about to be written gets its first fingerprints after the write. */
    return access & AD_OVERWRITES ? AD_OK : take_fingerprints(tracked);
}

/* Marks a buffer that has an adjoint as written by a worker, if this thread is one. */
static void tag(ad_buffer *buffer)
{
    const uint32_t own = buffer->adjoint ? ad_worker_tag() : 0;
    if (own)
        atomic_store(&buffer->worker_tag, own);
}

void ad_external_writes_accept(ad_tracked_buffer *tracked, const ad_view *part)
{
    if (!tracked) {
        tag(part->buffer);
    } else if (ad_buffer_needs_fingerprints(part->buffer)) {
        ad_fingerprints *fingerprints = &tracked->fingerprints;
        ad_tape_keep_error(ad_fingerprints_exist(fingerprints)
                               ? ad_fingerprints_update(fingerprints, part)
                               : take_fingerprints(tracked));
    }
}

void ad_track_failed_write(const ad_view *view)
{
    if (ad_recording_is_open() || !view->buffer->adjoint)
        return;
    ad_worker_serve(atomic_load(&view->buffer->thread));
    tag(view->buffer);
}

void ad_external_writes_expose(ad_tracked_buffer *tracked)
{
    if (tracked->used && !ad_fingerprints_exist(&tracked->fingerprints))
        tracked->lacks_memory =
            ad_fingerprints_take(&tracked->fingerprints, tracked->whole.buffer, false) != AD_OK;
}

ad_status ad_external_writes_check_sweep(const ad_tracked_buffer *tracked, uint64_t end)
{
    uint64_t stamp;
    AD_TRY(ad_fingerprints_read_flag(&tracked->fingerprints, AD_FLAG_USED, &stamp));
    if (stamp <= stamp_of(end))
        return AD_OK;
    return ad_fail(AD_ERROR_STATE,
                   "a view, %s, was written through a pointer between two recorded uses, so its "
                   "derivatives are unknown; write it with ad_view_write, ad_store or "
                   "ad_user_kernel, or read it through ad_view_passive",
                   ad_view_to_text(&tracked->whole).text);
}

ad_status ad_refuse_external_write(const ad_view *view)
{
    return ad_fail(AD_ERROR_STATE,
                   "a view, %s, was written by work that this recording did not see, such as "
                   "another tape's; copy such values in with ad_deep_copy",
                   ad_view_to_text(view).text);
}
