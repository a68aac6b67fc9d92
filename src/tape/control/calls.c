/* The public functions of adtape/control.h, their limits, and what they do with no recording. */
#include "tape/control/control.h"

#include <adtape/detail/integer_arguments.h>
#include <inttypes.h>
#include <math.h>

/* More values than this in one state are refused before any is read. */
#define MAX_STATE 1000000

ad_status ad_tape_set_max_turns(ad_tape *tape, int64_t turns)
{
    AD_TRY(ad_tape_check_thread(tape));
    if (turns < 1 || turns > INT32_MAX)
        return ad_fail(AD_ERROR_ARGUMENT, "a limit of %" PRId64 " turns; give one from 1 to %d",
                       turns, INT32_MAX);
    tape->max_turns = turns;
    return AD_OK;
}

int64_t ad_max_turns_of(ad_real begin, ad_real end)
{
    return begin.id_ || end.id_ ? ad_tape_max_turns(ad_tape_current()) : INT32_MAX;
}

ad_status ad_check_bounds(double begin, double end, double limit)
{
    const double most = (double)AD_MAX_BOUND;
    const bool are_whole = ad_is_whole_(begin, -most, most) && ad_is_whole_(end, -most, most);
    if (are_whole && begin <= end && end - begin <= limit)
        return AD_OK;
    ad_tape_blame_item(are_whole && begin <= end ? AD_ITEM_ENDLESS : AD_ITEM_BAD_COUNT);
    if (!are_whole)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "ad_for: the bounds %.17g and %.17g are not both whole numbers of at most "
                       "2^48 in size; round them with ad_floor",
                       begin, end);
    if (end < begin)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "ad_for: the end, %.0f, is before the beginning, %.0f, so the count is "
                       "negative; raise the end with ad_fmax",
                       end, begin);
    return ad_fail(
        AD_ERROR_LIMIT, "ad_for: %.0f turns are more than the limit of %.0f; check the bounds, %s",
        end - begin, limit,
        limit < INT32_MAX ? "or raise the limit with ad_tape_set_max_turns" : "or nest two loops");
}

ad_status ad_fail_endless(double limit)
{
    ad_tape_blame_item(AD_ITEM_ENDLESS);
    return ad_fail(AD_ERROR_LIMIT,
                   "ad_while did not end within the limit of %.0f turns; check its condition, or "
                   "raise the limit with ad_tape_set_max_turns",
                   limit);
}

/* With no recording, an operation that fails has nowhere to keep its error. So the call watches for
 * one, and returns it. */
static ad_status failure_since(ad_unkept_errors before)
{
    const ad_unkept_errors now = ad_tape_unkept_errors();
    return now.count == before.count ? AD_OK : now.latest;
}

static ad_status compute_for(const ad_control_call *call, ad_unkept_errors before)
{
    AD_TRY(ad_check_bounds(call->begin.value_, call->end.value_,
                           (double)ad_max_turns_of(call->begin, call->end)));
    for (int64_t turn = (int64_t)call->begin.value_; turn < (int64_t)call->end.value_; turn++) {
        call->body(ad_const((double)turn), call->state, call->user);
        AD_TRY(failure_since(before));
    }
    return AD_OK;
}

static ad_status compute_while(const ad_control_call *call, ad_unkept_errors before)
{
    const int64_t limit = ad_tape_max_turns(NULL);
    for (int64_t turn = 0;; turn++) {
        const bool goes_on = call->goes_on(call->state, call->user).value_ != 0;
        AD_TRY(failure_since(before));
        if (!goes_on)
            return AD_OK;
        if (turn == limit)
            return ad_fail_endless((double)limit);
        call->body(ad_const((double)turn), call->state, call->user);
    }
}

static ad_status compute(const ad_control_call *call)
{
    const ad_unkept_errors before = ad_tape_unkept_errors();
    if (call->code == AD_CODE_FOR)
        return compute_for(call, before);
    if (call->code == AD_CODE_WHILE)
        return compute_while(call, before);
    const ad_side_function side = call->condition.value_ != 0 ? call->then : call->otherwise;
    if (side)
        side(call->state, call->user);
    return failure_since(before);
}

static ad_status dispatch(const ad_control_call *call)
{
    if (call->count > MAX_STATE)
        return ad_fail(AD_ERROR_LIMIT,
                       "%s: a state of %zu values is more than the limit of %d; use a table",
                       call->name, call->count, MAX_STATE);
    if (call->count && !call->state)
        return ad_fail(AD_ERROR_ARGUMENT, "%s: the state must not be NULL", call->name);
    if (call->code != AD_CODE_IF && !call->body)
        return ad_fail(AD_ERROR_ARGUMENT, "%s: the body must not be NULL", call->name);
    if (call->code == AD_CODE_WHILE && !call->goes_on)
        return ad_fail(AD_ERROR_ARGUMENT, "ad_while: the condition must not be NULL");
    const ad_tape *tape = ad_tape_current();
    if (!tape)
        return compute(call);
    AD_TRY(ad_record_check());
    return tape->symbolic ? ad_trace_call(call) : ad_record_control_call(call);
}

static ad_status make_call(const ad_control_call *call)
{
    const ad_status status = dispatch(call);
    if (status != AD_OK && call->state && call->count <= MAX_STATE)
        for (size_t c = 0; c < call->count; c++)
            call->state[c] = ad_make_real_(NAN, AD_FAILED_ID);
    return ad_tape_keep_error(status);
}

ad_status(ad_for)(ad_real begin, ad_real end, ad_real *state, size_t count, ad_turn_function body,
                  void *user)
{
    return make_call(&(ad_control_call){.code = AD_CODE_FOR,
                                        .name = "ad_for",
                                        .state = state,
                                        .count = count,
                                        .user = user,
                                        .begin = begin,
                                        .end = end,
                                        .body = body});
}

ad_status ad_while(ad_condition_function condition, ad_real *state, size_t count,
                   ad_turn_function body, void *user)
{
    return make_call(&(ad_control_call){.code = AD_CODE_WHILE,
                                        .name = "ad_while",
                                        .state = state,
                                        .count = count,
                                        .user = user,
                                        .goes_on = condition,
                                        .body = body});
}

ad_status(ad_if)(ad_real condition, ad_real *state, size_t count, ad_side_function then,
                 ad_side_function otherwise, void *user)
{
    return make_call(&(ad_control_call){.code = AD_CODE_IF,
                                        .name = "ad_if",
                                        .state = state,
                                        .count = count,
                                        .user = user,
                                        .condition = condition,
                                        .then = then,
                                        .otherwise = otherwise});
}
