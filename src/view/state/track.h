/* How a recording follows views. Read this first: it explains the whole folder.
 *
 * A scalar never changes, and its id names its node. A view is memory, which can be overwritten,
 * aliased, freed, or written through a pointer. So a tape alone cannot differentiate views. Beside
 * its nodes, each recording has a *view state* (state.h), with one record, a *tracked buffer*, for
 * each buffer with an adjoint that it has used. Every operation on views reports what it reads and
 * writes through the calls below, and the view state does two things with these reports.
 *
 * It gives the reverse sweep what that needs:
 *   saved_values.h     values that a pullback will read, copied only if they are overwritten
 *   adjoint.h          the adjoints of views, zeroed only when they are needed
 *   sweep.c            exclusive use of those adjoints, from the start of a sweep to its end
 *   stale_adjoints.h   zeros in the adjoints that the last sweep wrote and this one does not
 *   rewrap.h           derivatives through memory whose view was freed and made again
 *
 * And it refuses whatever would give a wrong derivative in silence:
 *   external_writes.h  a write that the recording did not make, found by fingerprints.h
 *   stale_tangents.h   the same in forward mode, where it leaves a value with old tangents
 *   aliases.h          two wraps of the same memory, each with an adjoint of its own
 *   detached.h         the use of a result that was computed from active views, but not recorded
 *   foreign.h          the copies and kernels of another array library, such as Kokkos
 *   unassigned.h       a read of memory that the user promised to assign first
 *
 * The rest is support: pause.h, invoke.h and rerun.h run work and callbacks with or without the
 * recording, copy.h moves values, and handles.c notices when the user takes a view's address or
 * frees it.
 *
 * An operation that is one node of the tape, such as y = f(x), goes through these steps:
 *   1. ad_track_use for x and y. Then ad_track_access for what it reads, and after that for what
 *      it writes. Then ad_saved_values_new for x, if its pullback needs x as it is now.
 *   2. Its work, under AD_PAUSE_RECORDING: either through the public operations on views, or on
 *      raw memory after ad_view_will_write.
 *   3. ad_track_wrote for y, and ad_saved_values_new for y if its pullback needs the result.
 *   4. ad_record_call, if a recording is open and a view's buffer has an adjoint or a scalar
 *      operand is active. Then one AD_CODE_OUTPUT leaf for each scalar result.
 * Its pullback runs with no recording current, and reaches the adjoints through adjoint.h. */
#ifndef AD_VIEW_STATE_TRACK_H
#define AD_VIEW_STATE_TRACK_H

#include "tape/record.h"
#include "view/state/adjoint.h"
#include "view/state/pause.h"
#include "view/state/rerun.h"
#include "view/state/saved_values.h"
#include "view/state/unassigned.h"

#include <adtape/kernel.h>

/* Step 1: registers the view with the current recording, if there is one. It refuses a view with
 * tangents, a view whose derivatives the recording cannot follow, and any use inside a parallel
 * loop's body or a preaccumulation. */
ad_status ad_track_use(const ad_view *view);

/* Step 1: declares what the operation is about to do with a part of a registered view. `access` is
 * AD_READS, AD_OVERWRITES or AD_UPDATES. The part may be compared with its fingerprints, on
 * `threads` threads, or the default number if that is 0. */
ad_status ad_track_access(const ad_view *part, int access, int threads);

/* Calls ad_track_use and then ad_track_access, for all of the view. */
ad_status ad_track_use_and_access(const ad_view *view, int access);

/* Step 3: declares that the operation has written this part of a registered view. */
void ad_track_wrote(const ad_view *view);

/* Whether it matters which parts of a registered view an operation touches. If not, the operation
 * may leave out ad_track_access, and give ad_track_wrote the whole view. */
bool ad_track_needs_parts(const ad_view *view);

/* Whether ad_track_access would compare the view with fingerprints. It skips a part whose own spec
 * says `stable`, so an operation that has already declared the few elements that it reads may set
 * that flag in its copy of the view. */
bool ad_track_checks_fingerprints(const ad_view *view);

/* Declares that the operation computed scalars from views. ad_compile then refuses the recording:
 * it would freeze those scalars as constants, although the views can change. */
void ad_track_scalar_results(void);

/* Declares that an operation which was to write the view has failed. On a worker thread there is no
 * tape to keep the error, so the view is tagged instead, and the recording that the thread works
 * for refuses it (tape/worker_tags.h). */
void ad_track_failed_write(const ad_view *view);

/* Whether a write to the view can count as made before the recording began, and so set its inputs.
 * That holds if the user's own recording is open and has not yet used the view's memory. */
bool ad_track_can_write_inputs(const ad_view *view);

/* Declares such a write of inputs. The memory then takes no derivatives from freed views of it. */
void ad_track_write_inputs(const ad_view *view);

/* Refuses to store active values in a view without an adjoint. `what` names the operation. With no
 * recording it does nothing. A recording that uses forward mode may never be swept, so there the
 * store is allowed, and a later sweep is refused. */
ad_status ad_track_check_active_store(const ad_view *destination, const char *what);

/* Tells the current recording, if there is one, that unrecorded work has computed `result` from the
 * arguments. ad_detached_add explains the parameters. */
ad_status ad_track_detached_result(const ad_view *result, const ad_view *arguments, size_t count,
                                   bool has_gradient);

/* Whether the view's buffer is tracked by the current recording, or by one of its parent tapes. */
bool ad_view_is_tracked(const ad_view *view);

/* Refuses a tracked view, for work that is not recorded. `what` names the work. */
ad_status ad_refuse_tracked_view(const ad_view *view, const char *what);

/* Refuses a view with tangents, for an operation that has no rule for forward mode. */
ad_status ad_refuse_view_tangents(const ad_view *view, const char *what);

/* A callback that is shown every view given to ad_track_use, with or without a recording, and may
 * refuse it. A checkpointed loop uses one to learn which views its steps capture. */
typedef struct ad_access_observer {
    ad_status (*on_use)(struct ad_access_observer *observer, const ad_view *view);
} ad_access_observer;

/* Sets this thread's access observer, and returns the previous one. Either may be NULL. */
ad_access_observer *ad_access_observer_set(ad_access_observer *observer);

#endif
