/* What a recording knows of views, and what every operation on them must tell it.
 *
 * An operation that is one node goes through these steps:
 *   1. ad_track_use for each view, ad_track_access for what it reads and then for what it
 *      writes, and ad_saved_values_new for the values that its pullback will need as they are now;
 *   2. its work, with the recording paused, through the public operations on views
 *      or, after ad_view_will_write, on raw memory;
 *   3. ad_track_wrote for each view that it wrote, and ad_saved_values_new for results
 *      that its pullback will need;
 *   4. ad_record_call, if ad_recording_is_open and any view has an adjoint behind it or
 *      any scalar is active; then an AD_CODE_OUTPUT leaf for each scalar result.
 * Its pullback runs with no recording current, and reaches adjoints through the
 * functions below, because they are zeroed only when that is needed. */
#ifndef AD_VIEW_STATE_TRACK_H
#define AD_VIEW_STATE_TRACK_H

#include "tape/record.h"
#include "view/state/adjoint.h"
#include "view/state/pause.h"
#include "view/state/rerun.h"
#include "view/state/saved_values.h"
#include "view/state/unassigned.h"

#include <adtape/kernel.h>

/* Refuses a view with tangents, for an operation that cannot carry them. */
ad_status ad_refuse_view_tangents(const ad_view *view, const char *what);

/* Registers the view with the current recording, if there is one. It refuses a view with
 * tangents, one that the recording cannot follow, and any use inside a loop's body or a
 * preaccumulation. */
ad_status ad_track_use(const ad_view *view);

/* Says what an operation is about to do with a part of a view that it has registered: AD_READS,
 * AD_OVERWRITES or AD_UPDATES. It may scan the part, on `threads` threads, or 0 for the default. */
ad_status ad_track_access(const ad_view *part, int access, int threads);

/* Both of those, for all of a view. */
ad_status ad_track_use_and_access(const ad_view *view, int access);

/* If not, ad_track_access may be left out, and ad_track_wrote may be given the whole view. */
bool ad_track_needs_parts(const ad_view *view);

/* Whether ad_track_access would compare the view with fingerprints. It does not for a part whose
 * own spec is `stable`, so an operation that has said what it will read may mark the view so. */
bool ad_track_checks_fingerprints(const ad_view *view);

/* Notes that scalars were computed from views. Those that are constants would be frozen into a
 * program, though the views can change. */
void ad_track_scalar_results(void);

/* Notes that an operation on the view has failed. On a worker thread, no tape keeps that. */
void ad_track_failed_write(const ad_view *view);

/* Whether the user's own recording is open, and has yet to use the view's memory. A write can then
 * count as made before it began. */
bool ad_track_can_write_inputs(const ad_view *view);

/* Comes with such a write, after which the memory owes nothing to earlier views of it. */
void ad_track_write_inputs(const ad_view *view);

/* Is shown every view that is given to ad_track_use, recorded or not, and may refuse it. */
typedef struct ad_access_observer {
    ad_status (*on_use)(struct ad_access_observer *observer, const ad_view *view);
} ad_access_observer;

/* Makes it this thread's witness, and returns the previous one. Either may be NULL. */
ad_access_observer *ad_access_observer_set(ad_access_observer *observer);

/* Accounts for the writes since ad_track_use, which went to this part of a view. */
void ad_track_wrote(const ad_view *view);

/* Refuses to let active values go into a view that has no adjoint. `what` names the
 * operation. With no recording it does nothing. One that holds forward mode may never be
 * swept, so there it is a sweep that is refused. */
ad_status ad_track_check_active_store(const ad_view *destination, const char *what);

/* Whether the current recording, or one that lends to it, follows the view's derivatives. */
bool ad_view_is_tracked(const ad_view *view);

/* Tells the current recording, if there is one, of a result of work that it cannot see. The
 * parameters are those of ad_detached_add. */
ad_status ad_track_detached_result(const ad_view *result, const ad_view *arguments, size_t count,
                                   bool has_gradient);

/* Refuses a view whose derivatives the current recording follows, for work that it cannot see. */
ad_status ad_refuse_tracked_view(const ad_view *view, const char *what);

/* For pullbacks. Each takes a view of values, and acts on the adjoint behind it.
 * A view that was made passive has one too: writing through it ends derivatives. */

#endif
