/* The ids in an ad_real. Every node in the process gets an id of its own, and none is used twice.
 * So a stale value, which is one of an earlier or another recording, can never pass for a current
 * one.
 *
 *     0                   a constant
 *     1                   the result of a failed operation
 *     2                   no value: where the cursor stands when nothing is recording
 *     2^31 up to 2^32     a result of a worker thread, with its tag: see worker_tags.h
 *     2^32 up to 2^33     an unrecorded id
 *     2^33 and above      nodes; those of one recording are consecutive */
#ifndef AD_TAPE_IDS_H
#define AD_TAPE_IDS_H

#include <adtape/tape.h>

/* The id of a failed operation's result, which every recording refuses. */
#define AD_FAILED_ID AD_FAILED_ID_

/* An *unrecorded id* marks a value that would be active if the work that made it had been recorded.
 * Checkpointed loops run most steps without recording them. If such a step's value is kept and used
 * later, this id makes that an error, where a constant would silently lose the derivative. */
#define AD_FIRST_UNRECORDED_ID (UINT64_C(1) << 32)

static inline bool ad_is_unrecorded_id(uint64_t id)
{
    return id - AD_FIRST_UNRECORDED_ID <= UINT32_MAX;
}

/* The failure for a recording that meets an unrecorded id. */
ad_status ad_fail_unrecorded_id(void);

/* The thread's cursor (adtape/detail/record.h) has this id as its `first`, `next` and `limit` when
 * nothing is recording. If they were 0, a constant's id would seem to be that of a node. */
#define AD_IDLE_ID 2

/* A worker's result has this id plus its tag, which is not 0. */
#define AD_FIRST_WORKER_ID (UINT64_C(1) << 31)

static inline bool ad_is_worker_id(uint64_t id)
{
    return id - AD_FIRST_WORKER_ID < AD_FIRST_WORKER_ID;
}

/* Finds the number of x's node on the tape. If x is a constant or is stale, it fails with a message
 * that calls x `what`[index]. */
ad_status ad_tape_locate(const ad_tape *tape, ad_real x, const char *what, size_t index,
                         uint64_t *node);

/* Gives a new tape the unused ids that this thread's freed tapes have left, if any. */
void ad_ids_take_spare(ad_tape *tape);

/* Keeps the unused ids of a tape that is being freed, unless this thread has more already. */
void ad_ids_leave_spare(const ad_tape *tape);

/* Gives the tape a fresh range of ids, which is large enough for any recording. Returns its
 * first. */
uint64_t ad_ids_lease(ad_tape *tape);

#endif
