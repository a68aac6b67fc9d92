/* ad_for, ad_while and ad_if. What a call does depends on the current recording:
 *
 *     none         calls.c calls the body for each turn.
 *     symbolic     brackets.c traces the body, between the brackets of tape/format.h.
 *     any other    record_call.c has it traced on the recording's trace tape, and keeps that trace
 *                  as an event (tape/events.h). steps.c decodes it, and replay.c takes its turns
 *                  on the recording, as ordinary nodes.
 *
 * So a sweep meets no loop, and the tape and a program follow the same trace. */
#ifndef AD_TAPE_CONTROL_CONTROL_H
#define AD_TAPE_CONTROL_CONTROL_H

#include "ops/draws.h"
#include "tape/record.h"

#include <adtape/control.h>

/* The arguments of one call. */
typedef struct ad_control_call {
    int code; /* AD_CODE_FOR, AD_CODE_WHILE or AD_CODE_IF */
    const char *name;
    ad_real *state;
    size_t count;
    void *user;
    ad_real begin, end;            /* of ad_for */
    ad_condition_function goes_on; /* of ad_while */
    ad_turn_function body;         /* of both */
    ad_real condition;             /* of ad_if */
    ad_side_function then, otherwise;
} ad_control_call;

/* Whether two numbers are the same in a trace, which tells -0 from 0 and takes a NaN as it is. */
static inline bool ad_same_bits(double a, double b)
{
    return ad_bits_of(a) == ad_bits_of(b);
}

/* The most turns of ad_for with these bounds. Constant ones are not held to the tape's limit. */
int64_t ad_max_turns_of(ad_real begin, ad_real end);

/* Fails unless the bounds are whole and in order, and give at most `limit` turns. */
ad_status ad_check_bounds(double begin, double end, double limit);

/* The failure for a while loop that would pass the limit. */
ad_status ad_fail_endless(double limit);

/* Traces the call on the current recording, which is symbolic. The state then holds the results,
 * except that a value which the body left alone is as it was. After a failure, the body may have
 * ended or freed any tape. */
ad_status ad_trace_call(const ad_control_call *call);

/* Records the call on the current recording, which is not symbolic. */
ad_status ad_record_control_call(const ad_control_call *call);

/* Fails unless a trace of a loop, and the one that follows it up to the end of the tape, are the
 * same. `name` is the call's. */
ad_status ad_compare_traces(const ad_tape *tape, ad_node_range first, const char *name);

/* How often to trace a loop on the tape, if one trace takes so many records. It is at least 2. */
int ad_traces_due(const ad_control_call *call, const ad_tape *tape, uint64_t records);

/* Remembers that so many traces of the call's body were the same. */
void ad_note_equal_traces(const ad_control_call *call, int traces);

#endif
