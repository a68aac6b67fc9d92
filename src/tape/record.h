/* Writing nodes to the current recording, beyond what is inline. A failure is
 * kept on the tape, and the node gets AD_FAILED_ID. */
#ifndef AD_TAPE_RECORD_H
#define AD_TAPE_RECORD_H

#include "tape/storage.h"

/* `count` operands that lie together. */
typedef struct ad_operands {
    const ad_real *values;
    size_t count;
} ad_operands;

/* AD_OK if there is a recording and it has not failed. */
ad_status ad_record_check(void);

/* While this thread is muted and no recording is current, the values of any recording count
 * as constants, also in a loop's body. Returns the previous setting. */
bool ad_record_set_passive(bool on);
bool ad_record_is_passive(void);

/* Makes what the muted thread then computes from active values orphans, and not constants.
 * Returns the previous setting. */
bool ad_record_set_unrecorded_ids(bool on);
bool ad_record_makes_unrecorded_ids(void);
ad_real ad_with_unrecorded_id(double value);

/* A result for which there is no node. `active` says whether a recording would have one. On a
 * worker thread it carries the thread's tag; see worker_tags.h. */
ad_real ad_result_without_node(double value, bool active);

/* Whether an operand needs a recording. With none current, a worker's result does not, and passes
 * its tag to this thread. */
bool ad_operand_is_active(ad_real x);

/* Keeps the failure and returns a value that no recording accepts. */
ad_real ad_record_failure(ad_status status, double value);

/* Whether the current recording, which must exist, may use this id of an enclosing one. */
bool ad_record_can_capture(uint64_t id);

/* An input, a capture or an output. */
ad_real ad_record_leaf(int code, double value);

/* A node whose operands are the groups', in order. `slopes` may be NULL for zeros. */
ad_real ad_record_node(int code, double value, const ad_operands *groups, size_t group_count,
                       const double *slopes);

/* Records the call, which the tape then owns, also on failure. `bytes` is what it holds. */
ad_status ad_record_call(ad_call call, size_t bytes, const ad_real *x, size_t n);

#endif
