/* Traces a loop or a branch on a symbolic tape, between the brackets of tape/format.h.
 *
 * A loop is traced at least twice (see compare.c). Each trace but the last is a *trial*, which is
 * compared with the next and then discarded. Loops within a trial are traced once, or the cost
 * would multiply with each level.
 *
 * A branch with two sides is two regions, on opposite conditions. Both sides start from the call's
 * state, and the second region passes on the results of the first where it is skipped.
 *
 * In a parallel loop's body, values may have tangents (tape/tangent/table.h), which must cross the
 * brackets too. So they are carried after the state. Which values have any shows only once the body
 * has been traced, so it is traced again until no more are found. */
#include "base/fpu.h"
#include "tape/control/control.h"
#include "tape/control/traced_tables.h"
#include "tape/scopes.h"
#include "tape/tangent/table.h"

#include <adtape/branch.h>
#include <adtape/detail/integer_arguments.h>
#include <math.h>

enum {
    ON_STACK = 16 /* up to this many values of state, tracing needs no allocation */
};

/* A call that is being traced. */
typedef struct tracer {
    const ad_control_call *call;
    ad_tape *tape;
    uint64_t recording; /* the tape's first id, which no other recording has */
    int depth;
    size_t open_labels;
    /* Both have an entry for each value of the state. */
    ad_real *initial;            /* the state that the call was given */
    bool *has_tangents;          /* the regions carry its tangents */
    size_t directions;           /* how many tangents such a value has */
    AD_VECTOR(ad_real) tangents; /* those of the state, as gather_tangents last found them */
} tracer;

/* One region of the call. */
typedef struct region {
    ad_real leading[3];   /* the opener's operands before the state */
    const ad_real *first; /* the results, where it takes no turn */
    ad_side_function side;
} region;

static bool is_still_current(const tracer *t)
{
    return ad_thread_cursor_.first == t->recording;
}

/* Comes after each call of a user's function. */
static ad_status check_return(const tracer *t)
{
    if (!is_still_current(t))
        return ad_fail(AD_ERROR_STATE,
                       "%s: the body changed which tape is recording; it must end the recordings "
                       "that it begins, and no others",
                       t->call->name);
    AD_TRY(ad_record_check());
    if (t->tape->nesting.depth != t->depth)
        return ad_fail_unfinished_body();
    if (t->tape->open_labels.count != t->open_labels)
        return ad_fail(AD_ERROR_STATE,
                       "%s: the body's calls of ad_region_begin and ad_region_end do not pair up; "
                       "end each region where it begins",
                       t->call->name);
    return AD_OK;
}

static bool is_same_value(ad_real a, ad_real b)
{
    return a.id_ == b.id_ && (a.id_ || ad_same_bits(a.value_, b.value_));
}

/* Lists the tangents that the regions carry for these values. If another value has some, it marks
 * that as well, and sets *found_more. */
static ad_status gather_tangents(tracer *t, const ad_real *values, bool *found_more)
{
    t->tangents.count = 0;
    if (t->tape->is_trace || !ad_tangents_exist())
        return AD_OK;
    AD_TRY(ad_tangents_catch_up());
    for (size_t c = 0; c < t->call->count; c++) {
        ad_real tangents[AD_MAX_TANGENTS];
        size_t k;
        AD_TRY(ad_tangents_of(values[c], tangents, &k));
        if (k && !t->has_tangents[c]) {
            t->has_tangents[c] = *found_more = true;
            t->directions = k;
        }
        for (size_t d = 0; t->has_tangents[c] && d < t->directions; d++)
            if (!ad_vector_push(&t->tangents, k ? tangents[d] : ad_const(0)))
                return ad_fail_memory();
    }
    return AD_OK;
}

/* Records an opener or an end, with the values and the tangents that were gathered for them. */
static ad_real record_bracket(const tracer *t, int code, const ad_real *leading,
                              const ad_real *values)
{
    const ad_operands groups[] = {{leading, ad_operands_before_state(code)},
                                  {values, t->call->count},
                                  {t->tangents.items, t->tangents.count}};
    return ad_record_node(code, NAN, groups, AD_LENGTH(groups), NULL);
}

/* The carry or the result for value c of the state, which follow their bracket in order. */
static ad_real after_bracket(ad_real bracket, size_t c)
{
    return ad_make_real_(NAN, bracket.id_ + 1 + c);
}

/* Records the carries or the results, just after their bracket. */
static ad_status record_leaves(tracer *t, int code, ad_real bracket)
{
    for (size_t c = 0; c < t->call->count; c++)
        ad_record_leaf(code, NAN);
    for (size_t i = 0; i < t->tangents.count; i++)
        t->tangents.items[i] = ad_record_leaf(code, NAN);
    AD_TRY(ad_record_check());
    for (size_t c = 0, i = 0; i < t->tangents.count; c++)
        if (t->has_tangents[c]) {
            AD_TRY(
                ad_tangents_set(after_bracket(bracket, c), t->tangents.items + i, t->directions));
            i += t->directions;
        }
    return AD_OK;
}

/* Calls one side of a branch. Where it changes nothing, the region passes its first value on. */
static ad_status trace_side(tracer *t, const region *r)
{
    const ad_control_call *call = t->call;
    for (size_t c = 0; c < call->count; c++)
        call->state[c] = t->initial[c];
    r->side(call->state, call->user);
    AD_TRY(check_return(t));
    for (size_t c = 0; c < call->count; c++)
        if (is_same_value(call->state[c], t->initial[c]))
            call->state[c] = r->first[c];
    return AD_OK;
}

/* Calls a loop's body, and then its condition if it has one. */
static ad_status trace_turn(tracer *t, ad_real opener, ad_real *goes_on)
{
    const ad_control_call *call = t->call;
    AD_TRY(record_leaves(t, AD_CODE_CARRY, opener));
    for (size_t c = 0; c < call->count; c++)
        call->state[c] = after_bracket(opener, c);
    call->body(opener, call->state, call->user);
    AD_TRY(check_return(t));
    if (call->goes_on)
        *goes_on = call->goes_on(call->state, call->user);
    return check_return(t);
}

/* Records the region once, and leaves its results in the state. If it sets *found_more, the trace
 * lacks some tangents, and is of no use. */
static ad_status trace_once(tracer *t, const region *r, bool *found_more)
{
    const ad_control_call *call = t->call;
    AD_TRY(gather_tangents(t, r->first, &(bool){false}));
    const ad_real opener = record_bracket(t, call->code, r->leading, r->first);
    AD_TRY(ad_record_check());
    const uint64_t around = t->tape->nesting.opener;
    t->tape->nesting.opener = opener.id_;
    ad_real goes_on = ad_const(1);
    AD_TRY(r->side ? trace_side(t, r) : trace_turn(t, opener, &goes_on));
    t->tape->nesting.opener = around;
    ad_traced_tables_leave(opener.id_);
    AD_TRY(gather_tangents(t, call->state, found_more));
    *found_more |= ad_traced_tables_await_tangents();
    if (*found_more)
        return AD_OK;
    const ad_real end = record_bracket(t, AD_CODE_END, &goes_on, call->state);
    AD_TRY(record_leaves(t, AD_CODE_RESULT, end));
    for (size_t c = 0; c < call->count; c++) {
        const ad_real unchanged = r->side ? r->first[c] : after_bracket(opener, c);
        call->state[c] =
            is_same_value(call->state[c], unchanged) ? r->first[c] : after_bracket(end, c);
    }
    return AD_OK;
}

/* Records the region with all the tangents that it needs, and gives its nodes. */
static ad_status trace_region(tracer *t, const region *r, ad_node_range *nodes)
{
    for (;;) {
        AD_TRY(t->tape->is_trace ? AD_OK : ad_tangents_catch_up());
        bool found_more = false;
        nodes->begin = ad_tape_length(t->tape);
        AD_TRY(trace_once(t, r, &found_more));
        nodes->end = ad_tape_length(t->tape);
        if (!found_more)
            return AD_OK;
        ad_discard_nodes(t->tape, *nodes);
        AD_TRY(ad_traced_tables_give_tangents());
    }
}

static ad_status trace_loop(tracer *t, const region *r)
{
    ad_node_range trial, next;
    if (t->tape->nesting.is_trial)
        return trace_region(t, r, &trial);
    t->tape->nesting.is_trial = true;
    AD_TRY(trace_region(t, r, &trial));
    const int traces = ad_traces_due(t->call, t->tape, trial.end - trial.begin);
    for (int left = traces - 1; left > 0; left--, trial = next) {
        t->tape->nesting.is_trial = left > 1;
        AD_TRY(trace_region(t, r, &next));
        AD_TRY(ad_compare_traces(t->tape, trial, t->call->name));
        ad_discard_nodes(t->tape, trial);
    }
    ad_note_equal_traces(t->call, traces);
    return AD_OK;
}

/* A body that constants rule out is not called, here and below. It may then assume in C what the
 * constants say, as that an index is in range. */
static ad_status trace_for(tracer *t)
{
    const ad_real begin = t->call->begin, end = t->call->end;
    if (!begin.id_ && is_same_value(begin, end) &&
        ad_is_whole_(begin.value_, -(double)AD_MAX_BOUND, (double)AD_MAX_BOUND))
        return AD_OK;
    const ad_real limit = ad_const((double)ad_max_turns_of(begin, end));
    return trace_loop(t, &(region){.leading = {begin, end, limit}, .first = t->initial});
}

static ad_status trace_while(tracer *t)
{
    const ad_real goes_on = t->call->goes_on(t->call->state, t->call->user);
    AD_TRY(check_return(t));
    if (!goes_on.id_ && goes_on.value_ == 0)
        return AD_OK;
    const ad_real limit = ad_const((double)ad_tape_max_turns(t->tape));
    return trace_loop(t, &(region){.leading = {goes_on, limit}, .first = t->initial});
}

/* `between` receives the state after the first side. */
static ad_status trace_branch(tracer *t, ad_real *between)
{
    const ad_control_call *call = t->call;
    const ad_real condition = call->condition;
    ad_node_range nodes;
    if (call->then && (condition.id_ || condition.value_ != 0))
        AD_TRY(trace_region(
            t, &(region){.leading = {condition}, .first = t->initial, .side = call->then}, &nodes));
    if (!call->otherwise || (!condition.id_ && condition.value_ != 0))
        return AD_OK;
    for (size_t c = 0; c < call->count; c++)
        between[c] = call->state[c];
    const region second = {
        .leading = {ad_eq(condition, 0)}, .first = between, .side = call->otherwise};
    return trace_region(t, &second, &nodes);
}

/* `values` has room for two states. */
static ad_status trace_nested(const ad_control_call *call, ad_real *values, bool *has_tangents)
{
    ad_tape *tape = ad_tape_current();
    const ad_nesting around = tape->nesting;
    tracer t = {.call = call,
                .tape = tape,
                .recording = ad_thread_cursor_.first,
                .depth = ++tape->nesting.depth,
                .open_labels = tape->open_labels.count,
                .initial = values,
                .has_tangents = has_tangents};
    tape->has_control = true;
    for (size_t c = 0; c < call->count; c++)
        t.initial[c] = call->state[c];
    const ad_status status = call->code == AD_CODE_FOR     ? trace_for(&t)
                             : call->code == AD_CODE_WHILE ? trace_while(&t)
                                                           : trace_branch(&t, values + call->count);
    free(t.tangents.items);
    if (is_still_current(&t))
        tape->nesting = around;
    return status;
}

ad_status ad_trace_call(const ad_control_call *call)
{
    AD_HOLD_TRAPS_IF_ON;
    if (ad_tape_current()->nesting.depth == AD_MAX_NESTING)
        return ad_fail(AD_ERROR_LIMIT,
                       "%s: loops and branches are nested more than %d deep; join conditions with "
                       "ad_and, or use ad_select or C's own loop for the innermost",
                       call->name, AD_MAX_NESTING);
    if (call->count <= ON_STACK) {
        ad_real values[2 * ON_STACK];
        return trace_nested(call, values, (bool[ON_STACK]){0});
    }
    AD_SCOPED ad_real *values = ad_array_new(2 * call->count, sizeof *values);
    AD_SCOPED bool *has_tangents = ad_array_new(call->count, sizeof *has_tangents);
    return values && has_tangents ? trace_nested(call, values, has_tangents) : ad_fail_memory();
}
