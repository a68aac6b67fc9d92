/* Keeps derivatives right when another array library, such as Kokkos, copies memory during a
 * recording. That library does the copying; its adapter reports the beginning and the end through
 * <adtape/foreign.h>. There are three cases:
 *
 *     constants into a view of the recording       recorded as an overwrite, with any strides
 *     active values into a view with an adjoint    recorded as a copy, if both are contiguous
 *     active values anywhere else                  the destination is tainted
 *
 * Tainted memory holds active values without their derivatives. That does no harm if they are only
 * printed or saved, so the recording fails only when it uses such memory. */
#include "library/array/copy.h"
#include "view/state/copy.h"
#include "view/state/foreign.h"
#include "view/state/track.h"

#include <adtape/array.h>
#include <adtape/branch.h>
#include <adtape/ops.h>

/* The strides of a copy are not reported. So the destination is first filled with this value, and
 * the elements that no longer hold it afterwards are those that were written. It is a tiny float
 * with arbitrary digits, which real data are most unlikely to hold. */
#define SENTINEL (-0x1.9e377ap-125)

/* Whether this thread is between ad_foreign_copy_begin and ad_foreign_copy_end. */
static _Thread_local bool has_begun;

/* Returns a held vector of the elements in a range of bytes, cut off at the end of the buffer. */
static ad_view part_of(const ad_view *whole, const void *begin, size_t bytes)
{
    const ad_buffer *buffer = whole->buffer;
    const size_t size = ad_type_size(whole->spec.type);
    const size_t offset = (uintptr_t)begin - (uintptr_t)buffer->data;
    ad_view part = {.spec = {AD_SHAPE((int64_t)(AD_MIN(bytes, buffer->bytes - offset) / size)),
                             .strides = {1}, .type = whole->spec.type, .space = whole->spec.space,
                             .adjoint = buffer->adjoint != NULL, .stable = whole->spec.stable},
                    .buffer = whole->buffer,
                    .offset = (int64_t)(offset / size)};
    return ad_view_hold(&part);
}

static bool has_access_observer(void)
{
    ad_access_observer *const observer = ad_access_observer_set(NULL);
    ad_access_observer_set(observer);
    return observer != NULL;
}

/* Tells the recording what the copy is about to read and overwrite. */
static ad_status track_copy(ad_open_copy *copy)
{
    if (copy->source.buffer)
        AD_TRY(ad_track_use_and_access(&copy->source, AD_READS));
    AD_TRY(ad_track_use_and_access(&copy->destination, AD_OVERWRITES));
    return ad_view_will_write(&copy->destination);
}

static bool has_adjoint(const ad_view *whole)
{
    return whole->buffer && whole->buffer->adjoint;
}

/* Decides which of the three cases the copy is, and fills in either its views or its taint. */
static void classify(ad_open_copy *copy, const void *source)
{
    const void *const destination = copy->address;
    const size_t bytes = copy->bytes;
    AD_SCOPED_VIEW to = ad_foreign_find(destination);
    AD_SCOPED_VIEW from = ad_foreign_find(source);
    if (copy->kind == AD_FOREIGN_TO_SCALAR && !to.buffer)
        return;
    const bool fills = copy->kind == AD_FOREIGN_FILL;
    const ad_tainted_range *taint = ad_foreign_find_taint(source, fills ? 1 : bytes);
    const bool is_input = to.buffer && ad_track_can_write_inputs(&to);
    /* The user may copy an input out, change it, and copy it back before its first use. The taint
     * that it gave to that copy does not count. */
    const bool tainted = taint && !(is_input && taint->origin == to.buffer);
    const bool active = tainted || has_adjoint(&from);
    /* Forward mode's tangents lie elsewhere in the allocation, and would be left as they were. */
    const bool has_tangents = ad_tape_current() && ad_tape_current()->tangent_table;
    const bool followed = has_adjoint(&to) && (active || !is_input);
    const bool cannot_follow =
        tainted || has_tangents || (active && (fills || from.spec.type != to.spec.type));
    if (followed ? cannot_follow : active) {
        copy->taints = true;
        copy->origin = taint ? taint->origin : from.buffer;
    } else if (followed) {
        copy->destination = part_of(&to, destination, bytes);
        copy->source = active ? part_of(&from, source, bytes) : (ad_view){0};
        copy->first_write = is_input && from.buffer != to.buffer;
    }
}

/* Calls `step` on the open copy, and waits for the queued work of both libraries around it.
 * Meanwhile `copying` tells the recording that uses of views are ours, not the user's. */
static ad_status run_step(ad_foreign_work *work, ad_status (*step)(ad_open_copy *),
                          ad_foreign_fence fence)
{
    fence();
    work->copying = true;
    const ad_status status = step(&work->copy);
    work->copying = false;
    if (status != AD_OK)
        ad_open_copy_drop(&work->copy);
    return status == AD_OK ? ad_fence() : status;
}

/* Classifies the copy, and if it matters, moves it into the recording's state until it ends. */
static ad_status begin_copy(ad_open_copy *copy, const void *source, ad_foreign_fence fence)
{
    ad_foreign_work *work = ad_foreign_work_current();
    if (work)
        ad_open_copy_drop(&work->copy); /* a C++ exception may have left one open */
    if (copy->address == source || !copy->address || !copy->bytes)
        return AD_OK;
    classify(copy, source);
    const bool followed = copy->destination.buffer != NULL;
    /* A checkpointed loop must see the same views in a step, whether it records that or not. */
    if (!ad_recording_is_open())
        return followed ? track_copy(copy) : AD_OK;
    if (!work && !followed && !copy->taints)
        return AD_OK;
    AD_TRY(ad_foreign_work_open(&work));
    work->copy = *copy;
    *copy = (ad_open_copy){0};
    return followed ? run_step(work, track_copy, fence) : AD_OK;
}

void ad_foreign_copy_begin(const void *destination, const void *source, size_t bytes,
                           ad_foreign_kind kind, ad_foreign_fence fence)
{
    has_begun = true;
    if (ad_tape_current() ? ad_tape_current()->symbolic : !has_access_observer())
        return;
    ad_open_copy copy = {.address = destination, .bytes = bytes, .kind = kind};
    ad_tape_keep_error(fence ? begin_copy(&copy, source, fence) : ad_fail_null("fence"));
    ad_open_copy_drop(&copy);
}

/* Saves the destination's values and replaces them by the sentinel, before a strided copy. */
static ad_status fill_with_sentinel(ad_open_copy *copy)
{
    AD_PAUSE_RECORDING;
    ad_view *part = &copy->destination;
    /* Unless it is a fill, the reported bytes may be the source's span, which can be shorter than
     * the destination's. So all the rest of the buffer is taken. */
    if (copy->kind == AD_FOREIGN_COPY) {
        AD_SCOPED_VIEW reported = *part;
        *part = part_of(&reported, copy->address, SIZE_MAX);
    }
    AD_TRY(ad_view_temporary_like(part, part->spec.space, &copy->saved));
    AD_TRY(ad_copy_values(&copy->saved, part));
    return ad_view_fill(part, SENTINEL);
}

bool ad_foreign_copy_by_elements(ad_foreign_fence fence)
{
    ad_foreign_work *work = ad_foreign_work_current();
    if (!has_begun || !work || !work->copy.address || work->copy.by_elements)
        return has_begun;
    ad_open_copy *copy = &work->copy;
    copy->by_elements = true;
    copy->taints |= copy->source.buffer != NULL;
    if (copy->destination.buffer && !copy->taints)
        ad_tape_keep_error(fence ? run_step(work, fill_with_sentinel, fence)
                                 : ad_fail_null("fence"));
    return true;
}

static void count_unwritten(const ad_real *index, ad_real *terms, void *view)
{
    terms[0] = ad_eq(ad_load_at(view, index, 1), SENTINEL);
}

typedef struct strided_write {
    ad_view *destination, written;
} strided_write;

static void store_written(const ad_real *index, void *user)
{
    strided_write *o = user;
    const ad_real value = ad_load_at(&o->written, index, 1);
    ad_where_begin(ad_ne(value, SENTINEL));
    ad_store_at(o->destination, index, 1, value);
    ad_where_end();
}

/* If the copy left some sentinels, this moves the destination's new contents to *written and
 * restores the old ones, so that a recorded loop can write just the copied elements. */
static ad_status undo_if_strided(ad_open_copy *copy, const ad_range *all, ad_view *written)
{
    AD_PAUSE_RECORDING;
    ad_view values = copy->destination;
    values.spec.adjoint = false;
    ad_real unwritten;
    AD_TRY(ad_parallel_reduce(all, 1, count_unwritten, &values, AD_REDUCTIONS(AD_SUM), NULL,
                              &unwritten));
    if (ad_peek(unwritten) == 0)
        return AD_OK;
    const ad_status status = ad_view_temporary_like(&values, values.spec.space, written);
    const ad_status moved = status == AD_OK ? ad_copy_values(written, &values) : status;
    AD_TRY(ad_copy_values(&values, &copy->saved));
    return moved;
}

/* Records a copy that has ended: as one node if it was contiguous, else as a masked loop. */
static ad_status record(ad_open_copy *copy)
{
    ad_view *part = &copy->destination;
    const ad_range all = {0, part->spec.extents[0]};
    AD_SCOPED_VIEW written = {0};
    if (copy->saved.buffer)
        AD_TRY(undo_if_strided(copy, &all, &written));
    if (!written.buffer) {
        ad_track_wrote(part);
        return ad_record_copy(part, &copy->source, copy->first_write);
    }
    /* The writes so far were ours, and have changed no element. */
    ad_view none = *part;
    none.spec.extents[0] = 0;
    ad_track_wrote(&none);
    return ad_parallel_for(&all, 1, store_written,
                           &(strided_write){.destination = part, .written = written}, NULL);
}

static ad_status end_copy(ad_foreign_work *work, ad_foreign_fence fence)
{
    const ad_open_copy *copy = &work->copy;
    /* With strides, only the first element is sure to be among the reported bytes. */
    const size_t bytes = copy->by_elements && copy->kind == AD_FOREIGN_COPY ? 1 : copy->bytes;
    if (copy->taints)
        return ad_foreign_taint(copy->address, bytes, copy->origin);
    if (bytes == copy->bytes)
        ad_foreign_allocated(copy->address, bytes);
    return copy->destination.buffer ? run_step(work, record, fence) : AD_OK;
}

void ad_foreign_copy_end(ad_foreign_fence fence)
{
    ad_foreign_work *work = ad_foreign_work_current();
    has_begun = false;
    if (!work || !work->copy.address)
        return;
    ad_tape_keep_error(fence ? end_copy(work, fence) : ad_fail_null("fence"));
    ad_open_copy_drop(&work->copy);
}
