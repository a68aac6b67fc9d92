/* Giving out ids, and finding the node of one: see ids.h. */
#include "tape/tape.h"

/* Tapes lease ids in ranges of this size, so that recording needs no atomic operation. A range
 * holds the longest recording twice over. There are only 2^31 ranges, so a freed tape leaves the
 * rest of its own to the thread's next tape. */
#define LEASE (UINT64_C(1) << 33)
static _Atomic uint64_t leased = LEASE;
_Static_assert(AD_FIRST_UNRECORDED_ID + UINT32_MAX < LEASE,
               "leases start above the unrecorded ids");
static _Thread_local struct {
    uint64_t next, end;
} spare_ids;

void ad_ids_take_spare(ad_tape *tape)
{
    tape->cursor.first = tape->cursor.next = spare_ids.next;
    tape->ids_end = spare_ids.end;
    spare_ids.next = spare_ids.end = 0;
}

void ad_ids_leave_spare(const ad_tape *tape)
{
    if (tape->ids_end - tape->cursor.next > spare_ids.end - spare_ids.next) {
        spare_ids.next = tape->cursor.next;
        spare_ids.end = tape->ids_end;
    }
}

uint64_t ad_ids_lease(ad_tape *tape)
{
    const uint64_t start = atomic_fetch_add(&leased, LEASE);
    tape->ids_end = start + LEASE;
    return start + AD_FAILED_ID + 1;
}

ad_status ad_fail_unrecorded_id(void)
{
    return ad_fail(AD_ERROR_STALE,
                   "a value is stale: a checkpointed step computed it, and kept it outside its "
                   "state; put it in the state or the cost, or compute it before the loop");
}

ad_status ad_tape_locate(const ad_tape *tape, ad_real x, const char *what, size_t index,
                         uint64_t *node)
{
    if (!x.id_)
        return ad_fail(AD_ERROR_ARGUMENT, "%s[%zu] is a constant; make it with ad_input", what,
                       index);
    if (ad_is_unrecorded_id(x.id_))
        return ad_fail_unrecorded_id();
    if (ad_is_worker_id(x.id_))
        return ad_fail(AD_ERROR_STALE,
                       "%s[%zu] was computed on a thread that was not recording; compute it on the "
                       "thread that began the tape",
                       what, index);
    if (!ad_tape_owns(tape, x.id_))
        return ad_fail(
            AD_ERROR_STALE, "%s[%zu] is stale: %s; use values of this tape's current recording",
            what, index,
            x.id_ == AD_FAILED_ID
                ? "it was made while no tape was recording, or by an operation that failed"
                : "it is from another recording, or from before the last ad_tape_begin");
    *node = x.id_ - ad_tape_cursor(tape)->first;
    return AD_OK;
}
