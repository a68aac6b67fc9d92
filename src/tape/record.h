/* Writing nodes to the current recording, in all the cases that adtape/detail/record.h does not
 * handle inline. If a function here fails, the error is kept on the tape and its result has
 * AD_FAILED_ID.
 *
 * A recording that the library opens inside another, such as that of a parallel loop's body, may
 * use the enclosing one's values. Each use is *captured*: it gets an AD_CODE_CAPTURE node that
 * holds the value's id. */
#ifndef AD_TAPE_RECORD_H
#define AD_TAPE_RECORD_H

#include "tape/storage.h"

/* An array of operands. A node's operands may be given as several of these. */
typedef struct ad_operands {
    const ad_real *values;
    size_t count;
} ad_operands;

/* AD_OK if there is a recording and it has not failed. */
ad_status ad_record_check(void);

/* Turns this thread's *passive mode* on or off, and returns the previous setting. The library uses
 * it to run a callback without recording it. While it is on and no recording is current, an
 * operation on active values is not an error, but gives a constant. A parallel loop's body may then
 * capture any value. */
bool ad_record_set_passive(bool on);

/* Whether passive mode is on and no recording is current. */
bool ad_record_is_passive(void);

/* Sets whether, in passive mode, results of active values get unrecorded ids instead of being
 * constants: see ids.h. Returns the previous setting. */
bool ad_record_set_unrecorded_ids(bool on);

/* Whether that setting is on, and ad_record_is_passive holds. */
bool ad_record_makes_unrecorded_ids(void);

/* Returns the value with a new unrecorded id. */
ad_real ad_with_unrecorded_id(double value);

/* Makes the result of work that was not recorded. `active` says whether a recording would have had
 * a node for it. The result is a constant, unless it needs an unrecorded id (ids.h) or a worker's
 * tag (worker_tags.h). */
ad_real ad_result_without_node(double value, bool active);

/* Whether work on x needs a recording, as it does unless x is a constant. If none is current, a
 * worker's result counts as a constant too, and passes its tag to this thread. */
bool ad_operand_is_active(ad_real x);

/* Keeps the error on the current recording, and returns the value with AD_FAILED_ID. */
ad_real ad_record_failure(ad_status status, double value);

/* Whether the current recording, which must exist, may capture the value with this id. */
bool ad_record_can_capture(uint64_t id);

/* Records x * 1, which is a new node even if x is a constant. Recording it also captures x, or
 * fails if x is stale. */
ad_real ad_record_identity(ad_real x);

/* Records an elementwise operation that a public function can record, exactly as that does. x has
 * an entry for each operand. */
ad_real ad_record_operation(ad_op op, const ad_real *x);

/* The same for a fused operation or a draw, with the operands that ops/fused.h lists. */
ad_real ad_record_fused(ad_fused op, const ad_real *x, size_t count);
ad_real ad_record_draw(ad_fused op, const ad_real *x);

/* Records a node with no operands: an input, or an output of the call before it. */
ad_real ad_record_leaf(int code, double value);

/* Records a node whose operands are those of the groups, in order. slopes[k] is the partial
 * derivative for operand k, and NULL stands for zeros. An elementwise operation comes here only if
 * it has three operands. */
ad_real ad_record_node(int code, double value, const ad_operands *groups, size_t group_count,
                       const double *slopes);

/* Records a call with the n operands x. The caller records its outputs next. The tape takes over
 * the call's data, and releases it even on failure. `bytes` is the memory that the data holds. */
ad_status ad_record_call(ad_call call, size_t bytes, const ad_real *x, size_t n);

/* The same for a deferred call on a trace tape. It also records the m outputs y. */
ad_status ad_record_deferred(ad_call call, size_t bytes, const ad_real *x, size_t n, ad_real *y,
                             size_t m);

#endif
