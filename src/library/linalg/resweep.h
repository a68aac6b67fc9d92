/* Sweeping one recorded call of a user's function again and again, from the pullback of the node
 * before it. Parameters add up their shares as they always do. But the adjoint of a scalar or view
 * that the call writes would act as a seed again, so it is set aside until the end. */
#ifndef AD_LIBRARY_LINALG_RESWEEP_H
#define AD_LIBRARY_LINALG_RESWEEP_H

#include "library/linalg/callback.h"

/* What a node keeps of the call, result = function(x), that follows it. */
typedef struct ad_recorded_call {
    ad_view x, result;
    uint64_t end;     /* of the call's nodes; 0 while they are being recorded */
    ad_view *written; /* by the call, borrowed */
    size_t written_count;
} ad_recorded_call;

void ad_recorded_call_drop(ad_recorded_call *recorded);

/* Directly follows ad_callback_record. */
ad_status ad_recorded_call_close(ad_recorded_call *recorded);

typedef struct ad_resweep ad_resweep;

/* Runs `work`, which may call ad_resweep_once, and then puts back what was set aside. The adjoints
 * of x and of the result end as zeros. The first three arguments are the pullback's own. */
ad_status ad_resweep_with(const ad_call *call, const ad_tape *tape, double *adjoints,
                          const ad_recorded_call *recorded,
                          ad_status (*work)(const ad_resweep *resweep, void *data));

/* Sweeps the call with these seeds for its result, and overwrites the adjoint of x, in which the
 * seeds may lie. */
ad_status ad_resweep_once(const ad_resweep *resweep, const ad_view *seeds);

#endif
