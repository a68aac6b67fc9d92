/* Writes that a recording did not see: through a pointer, or by a worker thread.
 *
 * A plain write may have assigned a constant, or something computed from active values, so the
 * derivatives of the element are unknown from then on. Memory whose address the user has is
 * therefore sealed, renewed where the library writes, and checked where derivatives pass. */
#include "tape/worker_tags.h"
#include "view/state/rewrap.h"
#include "view/state/state.h"

static bool needs_fingerprints(const ad_buffer *buffer)
{
    return atomic_load(&buffer->exposed) && !buffer->whole.stable;
}

/* Stamps fall as the tape grows, so a mark keeps the earliest place of a difference. */
static uint64_t stamp_of(uint64_t node)
{
    return UINT64_MAX - node;
}

void ad_buffer_mark_unassigned(ad_buffer *buffer)
{
    buffer->unassigned = atomic_load(&buffer->writes) + 1;
}

ad_status ad_buffer_poison_unassigned(ad_buffer *buffer)
{
    if (!buffer->unassigned)
        return AD_OK;
    const bool written = buffer->unassigned != atomic_load(&buffer->writes) + 1;
    const ad_view whole = ad_buffer_view(buffer);
    buffer->unassigned = 0;
    return written ? AD_OK : ad_poison_values(&whole);
}

bool ad_track_needs_parts(const ad_view *view)
{
    const ad_buffer *buffer = view->buffer;
    if (buffer->has_tangents && ad_recording_is_open() && !buffer->whole.stable)
        return true;
    if (buffer->unassigned || !buffer->adjoint)
        return buffer->unassigned != 0;
    if (atomic_load(&buffer->worker_tag))
        return true;
    if (!ad_recording_is_open())
        return !pthread_equal(atomic_load(&buffer->thread), pthread_self());
    return needs_fingerprints(buffer) ||
           (atomic_load(&buffer->exposed) && ad_tracked_buffer_of(view)->reuses_memory);
}

bool ad_track_checks_fingerprints(const ad_view *view)
{
    const ad_tracked_buffer *tracked = view->spec.adjoint ? ad_tracked_buffer_of(view) : NULL;
    return tracked && ad_fingerprints_exist(&tracked->fingerprints);
}

/* The account is one of the current recording. */
static ad_status take_fingerprints(ad_tracked_buffer *tracked)
{
    return ad_fingerprints_take_pooled(&ad_view_state_current()->pool, &tracked->fingerprints,
                                       tracked->whole.buffer);
}

static ad_status check_fingerprints(ad_tracked_buffer *tracked, const ad_view *part, int access,
                                    int threads)
{
    if (tracked->lacks_memory)
        return ad_fail_memory();
    if (!needs_fingerprints(part->buffer) || part->spec.stable)
        return AD_OK;
    tracked->fingerprints.threads = threads;
    const uint64_t stamp = stamp_of(ad_tape_length(ad_tape_current()));
    if (ad_fingerprints_exist(&tracked->fingerprints))
        return access & AD_READS
                   ? ad_fingerprints_check(&tracked->fingerprints, part, AD_FLAG_USED, stamp)
                   : ad_fingerprints_check_around(&tracked->fingerprints, part, stamp);
    /* What is about to be written is sealed afterwards. */
    return access & AD_OVERWRITES ? AD_OK : take_fingerprints(tracked);
}

ad_status ad_track_access(const ad_view *part, int access, int threads)
{
    ad_buffer *buffer = part->buffer;
    const bool replaces = access == AD_OVERWRITES && ad_view_fills_buffer(part);
    if (!replaces)
        AD_TRY(ad_buffer_poison_unassigned(buffer));
    if (buffer->has_tangents)
        AD_TRY(ad_value_planes_access(part, access));
    if (!buffer->adjoint || (access == AD_READS && !part->spec.adjoint))
        return AD_OK;
    const uint32_t tag = atomic_load(&buffer->worker_tag);
    if (!ad_recording_is_open()) {
        if (access & AD_READS) {
            ad_worker_inherit(tag);
            ad_worker_serve(atomic_load(&buffer->thread));
        }
        return AD_OK;
    }
    ad_tracked_buffer *tracked = ad_tracked_buffer_of(part);
    if (access & AD_READS)
        AD_TRY(ad_worker_refuse(tag, "what a view holds"));
    if (tag && replaces)
        atomic_store(&buffer->worker_tag, 0);
    if (tracked->reuses_memory) {
        tracked->reuses_memory = false;
        AD_TRY(replaces ? AD_OK : ad_rewrap_record_links(ad_view_state_current(), tracked));
        ad_rewrap_supersede(ad_view_state_current(), &tracked->whole);
    }
    if (access & AD_OVERWRITES)
        AD_TRY(ad_rewrap_will_write(tracked, access & AD_READS));
    return check_fingerprints(tracked, part, access, threads);
}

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
    } else if (needs_fingerprints(part->buffer)) {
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
