/* The ids of values. */
#ifndef AD_TAPE_IDS_H
#define AD_TAPE_IDS_H

#include <adtape/tape.h>

#define AD_FAILED_ID AD_FAILED_ID_

/* An orphan would be active if the work that made it had been recorded. Its id lies below those
 * of all recordings, so none takes it for a constant. */
#define AD_FIRST_UNRECORDED_ID (UINT64_C(1) << 32)

static inline bool ad_is_unrecorded_id(uint64_t id)
{
    return id - AD_FIRST_UNRECORDED_ID <= UINT32_MAX;
}

ad_status ad_fail_unrecorded_id(void);

/* Where the cursor stands with no recording. At 0, a constant would seem to be a node. */
#define AD_IDLE_ID 2

/* A tagged scalar's id is this plus its tag, which is not 0. No recording has such ids. */
#define AD_FIRST_WORKER_ID (UINT64_C(1) << 31)

static inline bool ad_is_worker_id(uint64_t id)
{
    return id - AD_FIRST_WORKER_ID < AD_FIRST_WORKER_ID;
}

/* The node of an active value, or an error that calls it `what`[index]. */
ad_status ad_tape_locate(const ad_tape *tape, ad_real x, const char *what, size_t index,
                         uint64_t *node);

void ad_ids_take_spare(ad_tape *tape);
void ad_ids_leave_spare(const ad_tape *tape);
uint64_t ad_ids_lease(ad_tape *tape);

#endif
