/* Writing nodes to the current recording (see record.h), and the public functions that make and
 * read numbers. */
#include "tape/record.h"

#include "tape/worker_tags.h"

#include <math.h>
#include <string.h>

/* An unrecorded step of a checkpointed loop reads these for each operation, so they must need no
 * call to the dynamic loader. */
#define FAST_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
static FAST_THREAD_LOCAL bool passive, unrecorded_ids;
static FAST_THREAD_LOCAL uint32_t unrecorded_count;

bool ad_record_set_passive(bool on)
{
    const bool previous = passive;
    passive = on;
    return previous;
}

bool ad_record_is_passive(void)
{
    return passive && ad_thread_cursor_.first == AD_IDLE_ID;
}

bool ad_record_set_unrecorded_ids(bool on)
{
    const bool previous = unrecorded_ids;
    unrecorded_ids = on;
    return previous;
}

bool ad_record_makes_unrecorded_ids(void)
{
    return unrecorded_ids && ad_record_is_passive();
}

/* Each gets a different id, since a parallel loop's body tells captured values apart by their
 * ids. */
ad_real ad_with_unrecorded_id(double value)
{
    return ad_make_real_(value, AD_FIRST_UNRECORDED_ID + unrecorded_count++);
}

ad_real ad_result_without_node(double value, bool active)
{
    if (active && ad_record_makes_unrecorded_ids())
        return ad_with_unrecorded_id(value);
    const uint32_t tag = ad_worker_tag();
    return ad_make_real_(value, tag ? AD_FIRST_WORKER_ID + tag : 0);
}

bool ad_operand_is_active(ad_real x)
{
    if (!ad_is_worker_id(x.id_) || ad_tape_current())
        return x.id_ != 0;
    ad_worker_inherit((uint32_t)(x.id_ - AD_FIRST_WORKER_ID));
    return false;
}

ad_status ad_record_check(void)
{
    const ad_tape *tape = ad_tape_current();
    if (!tape)
        return ad_fail(AD_ERROR_STATE, "no tape is recording on this thread; make inputs and "
                                       "compute with them between ad_tape_begin and ad_tape_end");
    return ad_tape_first_error(tape);
}

ad_real ad_record_failure(ad_status status, double value)
{
    ad_tape_keep_error(status);
    return ad_make_real_(value, AD_FAILED_ID);
}

/* Makes room for one more record. If nothing can be recorded, it returns false, and *id is the id
 * that the result gets instead. */
__attribute__((cold, noinline)) static bool make_room(uint64_t *id)
{
    if (ad_record_is_passive()) {
        *id = ad_result_without_node(0, true).id_;
        return false;
    }
    *id = AD_FAILED_ID;
    return ad_record_check() == AD_OK &&
           ad_tape_keep_error(ad_storage_grow(ad_tape_current())) == AD_OK;
}

/* Appends a record whose operands, the ids a and b, are of this recording or are 0 for constants.
 *
 * This file names the cursor in full each time, and takes no pointer to it. gcc's UBSan would test
 * that pointer for NULL with an instruction that static linking rewrites, and the test would always
 * fail. */
AD_INLINE_ uint64_t append(int code, uint64_t a, double a_slot, uint64_t b, double b_slot)
{
    uint64_t stand_in;
    if (ad_thread_cursor_.next == ad_thread_cursor_.limit && !make_room(&stand_in))
        return stand_in;
    const uint64_t id = ad_thread_cursor_.next;
    return ad_append_((uint8_t)code, a ? id - a : 0, a_slot, b ? id - b : 0, b_slot);
}

/* Whether the id is neither a constant's nor of the current recording. */
static inline bool is_from_elsewhere(uint64_t id)
{
    return id && id - ad_thread_cursor_.first >= ad_thread_cursor_.next - ad_thread_cursor_.first;
}

bool ad_record_can_capture(uint64_t id)
{
    for (const ad_tape *tape = ad_tape_current(); tape->captures;) {
        tape = tape->parent ? tape->parent : tape->outer;
        if (!tape)
            return passive;
        if (ad_tape_owns(tape, id))
            return true;
    }
    return false;
}

/* Whether the current recording may take a worker's result for a constant. If not, the recording
 * fails. This thread inherits the tag, so that a loop whose body uses the value passes it to its
 * results. */
static bool accepts_worker_id(uint64_t id)
{
    const uint32_t tag = (uint32_t)(id - AD_FIRST_WORKER_ID);
    ad_worker_inherit(tag);
    return ad_tape_keep_error(ad_worker_refuse(tag, "an operand")) == AD_OK;
}

/* If every operand is a constant or a worker's result, returns the id with the newest tag among
 * them, which their result inherits when nothing is recording. Otherwise returns 0. */
static uint64_t newest_worker_id(const ad_operands *groups, size_t group_count)
{
    uint64_t newest = 0;
    for (size_t g = 0; g < group_count; g++)
        for (size_t i = 0; i < groups[g].count; i++) {
            const uint64_t id = groups[g].values[i].id_;
            if (id && !ad_is_worker_id(id))
                return 0;
            newest = AD_MAX(newest, id);
        }
    return newest;
}

static ad_status fail_stale_operand(uint64_t id)
{
    if (ad_is_unrecorded_id(id))
        return ad_fail_unrecorded_id();
    if (id == AD_FAILED_ID)
        return ad_fail(AD_ERROR_STALE, "an operand is stale: it was made while no tape was "
                                       "recording, or by an operation that failed; only "
                                       "the thread that began a tape records on it");
    return ad_fail(AD_ERROR_STALE, "an operand is stale: it is from another recording or a loop's "
                                   "body, before the last ad_tape_begin or on another thread's "
                                   "tape; make it again with ad_input, or pass its ad_value as a "
                                   "constant");
}

/* Makes a value from elsewhere an operand of the current recording, and returns its id there. That
 * is 0 in passive mode, and AD_FAILED_ID if the value is stale. Each use is captured anew, and
 * whoever opened the recording merges the duplicates. */
static uint64_t capture(ad_real x)
{
    if (ad_record_is_passive())
        return 0;
    if (ad_record_check() != AD_OK)
        return AD_FAILED_ID;
    /* The caller needs a node, so a worker's result becomes a product of two constants. */
    if (ad_is_worker_id(x.id_))
        return accepts_worker_id(x.id_) ? append(AD_OP_MUL, 0, x.value_, 0, 1) : AD_FAILED_ID;
    if (ad_record_can_capture(x.id_)) {
        double bits;
        memcpy(&bits, &x.id_, sizeof bits);
        return append(AD_CODE_CAPTURE, 0, bits, 0, x.value_);
    }
    ad_tape_keep_error(fail_stale_operand(x.id_));
    return AD_FAILED_ID;
}

/* Whether the id is that of a failed result, with no recording to have kept the error. Work on it
 * fails without a message of its own, so that ad_last_error still gives the cause. */
static bool has_failed_unrecorded(uint64_t id)
{
    return id == AD_FAILED_ID && !passive && !ad_tape_current();
}

/* Appends a binary operation whose operands may come from elsewhere. */
__attribute__((noinline)) static uint64_t append_captured(int op, uint64_t a, double a_value,
                                                          double a_slope, uint64_t b,
                                                          double b_value, double b_slope)
{
    if (has_failed_unrecorded(a) || has_failed_unrecorded(b))
        return AD_FAILED_ID;
    if (ad_is_worker_id(a) || ad_is_worker_id(b)) {
        const ad_real both[] = {ad_make_real_(a_value, a), ad_make_real_(b_value, b)};
        const uint64_t id = newest_worker_id(&(ad_operands){both, 2}, 1);
        if (id && !ad_tape_current())
            return id;
        if (id)
            return (!a || accepts_worker_id(a)) && (!b || accepts_worker_id(b)) ? 0 : AD_FAILED_ID;
    }
    if (is_from_elsewhere(a))
        a = capture(ad_make_real_(a_value, a));
    if (is_from_elsewhere(b))
        b = capture(ad_make_real_(b_value, b));
    return append(op, a, a ? a_slope : a_value, b, b ? b_slope : b_value);
}

uint64_t ad_record_slow_(int op, uint64_t a, double a_value, double a_slope, uint64_t b,
                         double b_value, double b_slope)
{
    /* A short cut for unrecorded steps, all of whose active operations come here. */
    if (unrecorded_ids && passive && ad_thread_cursor_.first == AD_IDLE_ID)
        return AD_FIRST_UNRECORDED_ID + unrecorded_count++;
    return append_captured(op, a, a_value, a_slope, b, b_value, b_slope);
}

ad_real ad_record_identity(ad_real x)
{
    return ad_make_real_(x.value_, ad_record_slow_(AD_OP_MUL, x.id_, x.value_, 1, 0, 1, 0));
}

ad_real ad_record_leaf(int code, double value)
{
    return ad_make_real_(value, append(code, 0, 0, 0, value));
}

ad_real ad_record_node(int code, double value, const ad_operands *groups, size_t group_count,
                       const double *slopes)
{
    const uint64_t tagged =
        ad_thread_cursor_.first == AD_IDLE_ID ? newest_worker_id(groups, group_count) : 0;
    if (tagged)
        return ad_make_real_(value, tagged);
    /* All captures come first, since nothing may lie between a node's records. They get consecutive
     * ids, from `captured` on. */
    uint64_t captured = ad_thread_cursor_.next;
    const uint64_t first = ad_thread_cursor_.first, known = captured - first;
    for (size_t g = 0; g < group_count; g++)
        for (size_t i = 0; i < groups[g].count; i++) {
            const ad_real x = groups[g].values[i];
            if (x.id_ && x.id_ - first >= known &&
                (has_failed_unrecorded(x.id_) || capture(x) == AD_FAILED_ID))
                return ad_make_real_(value, AD_FAILED_ID);
        }
    /* Two operands share a record, so each one at an even position waits for the next. */
    uint64_t waiting = 0;
    double waiting_slot = 0;
    size_t count = 0;
    for (const ad_operands *group = groups; group < groups + group_count; group++)
        for (size_t i = 0, n = group->count; i < n; i++, count++) {
            const ad_real x = group->values[i];
            const uint64_t id = x.id_ && x.id_ - first >= known ? captured++ : x.id_;
            const double slot = !x.id_ ? x.value_ : slopes ? slopes[count] : 0;
            if (count % 2)
                append(AD_CODE_EXTRA_OPERANDS, waiting, waiting_slot, id, slot);
            waiting = id;
            waiting_slot = slot;
        }
    if (!ad_code_stores_value(code))
        return ad_make_real_(value, append(code, waiting, waiting_slot, 0, 0));
    if (count % 2)
        append(AD_CODE_EXTRA_OPERANDS, waiting, waiting_slot, 0, 0);
    return ad_make_real_(value, append(code, 0, (double)count, 0, value));
}

static ad_status add_call(ad_call *call, size_t bytes, const ad_real *x, size_t n)
{
    AD_TRY(ad_record_check());
    ad_tape *tape = ad_tape_current();
    if (tape->is_trace && !call->deferred)
        return ad_fail(
            AD_ERROR_UNSUPPORTED,
            "\"%.100s\" cannot be part of the body of ad_for, ad_while or ad_if; call it "
            "before or after, or use C's own loop or branch",
            call->name);
    if (tape->tangent_table)
        AD_TRY(tape->tangent_table->check_call(call, x, n));
    call->bytes = sizeof *call + bytes;
    AD_TRY(ad_storage_charge(tape, call->bytes));
    /* Readers count on every AD_CODE_CALL node having its call, even on a failed tape. */
    if (!ad_vector_reserve(&tape->calls, tape->calls.count + 1))
        return ad_fail_memory();
    const ad_real node = ad_record_node(AD_CODE_CALL, 0, &(ad_operands){x, n}, 1, NULL);
    AD_TRY(ad_record_check());
    call->node = node.id_ - ad_thread_cursor_.first;
    tape->calls.items[tape->calls.count++] = *call;
    return AD_OK;
}

ad_status ad_record_call(ad_call call, size_t bytes, const ad_real *x, size_t n)
{
    const ad_status status = ad_tape_keep_error(add_call(&call, bytes, x, n));
    if (status != AD_OK)
        call.release(call.data);
    return status;
}

ad_status ad_record_deferred(ad_call call, size_t bytes, const ad_real *x, size_t n, ad_real *y,
                             size_t m)
{
    AD_TRY(ad_record_call(call, bytes, x, n));
    for (size_t j = 0; j < m; j++)
        y[j] = ad_record_leaf(AD_CODE_OUTPUT, NAN);
    return ad_record_check();
}

/* Makes replays check that x has the value that it has now. The guard goes on the recording that x
 * belongs to, which need not be the current one. */
static void record_guard(ad_real x)
{
    ad_tape *owner = x.id_ ? ad_tape_current() : NULL;
    while (owner && !ad_tape_owns(owner, x.id_))
        owner = owner->outer;
    if (!owner)
        return;
    ad_tape *innermost = ad_tape_switch(owner);
    append(AD_CODE_GUARD, x.id_, 0, 0, x.value_);
    ad_tape_switch(innermost);
}

ad_real(ad_const)(double value)
{
    return ad_const(value);
}

ad_status ad_consts(ad_real *x, const double *values, size_t count)
{
    if (count && (!x || !values))
        return ad_tape_keep_error(ad_fail_null("the arrays"));
    for (size_t i = 0; i < count; i++)
        x[i] = ad_const(values[i]);
    return AD_OK;
}

ad_real ad_input(double value)
{
    return ad_record_leaf(AD_CODE_INPUT, value);
}

ad_status ad_inputs(ad_real *x, const double *values, size_t count)
{
    if (count && (!x || !values))
        return ad_tape_keep_error(ad_fail_null("the arrays"));
    for (size_t i = 0; i < count; i++)
        x[i] = ad_record_leaf(AD_CODE_INPUT, values[i]);
    return ad_record_check();
}

double ad_value(ad_real x)
{
    record_guard(x);
    /* In a traced body, what depends on the item is NaN. The guard will make the loop fail, but
     * first the body may index an array with the number, so it gets 0. */
    ad_tape *tape = isnan(x.value_) || x.id_ == AD_FAILED_ID ? ad_tape_current() : NULL;
    if (!tape || !tape->symbolic)
        return x.value_;
    /* A C loop that waits for a test of such a value to change fills the tape. From then on the
     * answers alternate, so that the loop ends and the error can be reported. */
    if (x.id_ == AD_FAILED_ID && tape->status == AD_ERROR_LIMIT)
        return tape->nesting.last_answer = !tape->nesting.last_answer;
    return x.id_ == AD_FAILED_ID || ad_tape_owns(tape, x.id_) ? 0 : x.value_;
}

double ad_peek(ad_real x)
{
    return x.value_;
}
