/* Sweeps one recorded call of a user's function repeatedly, each time with new seeds. That gives
 * products with the transpose of its Jacobian, without calling the user again. The work is done by
 * the pullback of the node just before the call.
 *
 * The function's parameters accumulate their adjoints over all of these sweeps. But an adjoint that
 * one sweep leaves on a scalar or a view that the call wrote would act as a seed in the next. So
 * those are moved aside before each sweep, and added back at the end. */
#ifndef AD_LIBRARY_LINALG_RESWEEP_H
#define AD_LIBRARY_LINALG_RESWEEP_H

#include "library/linalg/callback.h"

/* What that node keeps of the recorded call, result = function(x). */
typedef struct ad_recorded_call {
    ad_view x, result; /* held, so that their buffers stay alive */
    uint64_t end;      /* the index after the call's last node; 0 while it is being recorded */
    ad_view *written;  /* the buffers with adjoints that the call wrote, as borrowed views */
    size_t written_count;
} ad_recorded_call;

/* Releases the two views and the list. */
void ad_recorded_call_drop(ad_recorded_call *recorded);

/* Fills in `end` and `written`. It must come straight after ad_callback_record. */
ad_status ad_recorded_call_close(ad_recorded_call *recorded);

/* The state of a series of sweeps. */
typedef struct ad_resweep ad_resweep;

/* Calls `work` with the node's data. `work` may call ad_resweep_once any number of times.
 * Afterwards the adjoints that were moved aside are added back, and those of x and of the result
 * are cleared. The first three arguments are those of the calling pullback. */
ad_status ad_resweep_with(const ad_call *call, const ad_tape *tape, double *adjoints,
                          const ad_recorded_call *recorded,
                          ad_status (*work)(const ad_resweep *resweep, void *data));

/* Sweeps the call with these seeds for its result, and leaves the outcome as the adjoint of x. The
 * seeds may themselves be that adjoint. */
ad_status ad_resweep_once(const ad_resweep *resweep, const ad_view *seeds);

#endif
