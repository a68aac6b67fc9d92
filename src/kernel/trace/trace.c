/* Calls a parallel loop's body while a private tape of the thread is recording, and implements what
 * only a body can call: accesses to views, ad_where_begin and ad_require_exact.
 *
 * The indices are inputs of that tape, with the value NaN. Arithmetic is recorded as on any tape.
 * The tape has no code for an access, so each is recorded as an AD_CODE_LINEAR node that only holds
 * its operands, after a tag that says what it is. encode.c then reads the tape. */
#include "kernel/trace/trace.h"

#include "base/fpu.h"
#include "kernel/trace/tangents.h"
#include "tape/record.h"
#include "tape/scopes.h"

#include <adtape/branch.h>
#include <math.h>
#include <string.h>

enum {
    MAX_BODY_NODES = 1 << 22 /* stops a runaway C loop in a body before it exhausts memory */
};

static _Thread_local ad_trace *open_trace;
static pthread_key_t tape_key;
static pthread_once_t once = PTHREAD_ONCE_INIT;

static void free_tape(void *tape)
{
    ad_tape_free(tape);
}

static void make_key(void)
{
    pthread_key_create(&tape_key, free_tape);
}

/* Returns this thread's tape for bodies, which is made at first use; NULL if memory is short. */
static ad_tape *thread_tape(void)
{
    pthread_once(&once, make_key);
    ad_tape *tape = pthread_getspecific(tape_key);
    if (tape)
        return tape;
    tape = ad_tape_new();
    if (!tape)
        return NULL;
    tape->captures = tape->symbolic = true;
    ad_tape_set_limits(tape, MAX_BODY_NODES, 0);
    if (pthread_setspecific(tape_key, tape) == 0)
        return tape;
    ad_tape_free(tape);
    return NULL;
}

void ad_trace_free(ad_trace *trace)
{
    for (size_t v = 0; v < trace->views.count; v++)
        ad_view_drop(&trace->views.items[v]);
    free(trace->ops.items);
    free(trace->numbers.items);
    free(trace->captures.items);
    free(trace->views.items);
    free(trace->conditions.items);
}

ad_view *ad_trace_views_with_room(const ad_trace *trace)
{
    ad_view *slots = ad_array_new(trace->views.count + 1, sizeof *slots);
    return slots ? memcpy(slots, trace->views.items, trace->views.count * sizeof *slots) : NULL;
}

ad_trace *ad_trace_current(void)
{
    return open_trace;
}

ad_space ad_trace_space(void)
{
    return open_trace->views.count ? open_trace->views.items[0].spec.space : AD_HOST;
}

bool ad_is_same_view(const ad_view *a, const ad_view *b)
{
    const size_t bytes = (size_t)a->spec.rank * sizeof(int64_t);
    return a->buffer == b->buffer && a->offset == b->offset && a->spec.rank == b->spec.rank &&
           a->spec.adjoint == b->spec.adjoint && !memcmp(a->spec.extents, b->spec.extents, bytes) &&
           !memcmp(a->spec.strides, b->spec.strides, bytes);
}

/* Finds the view's slot, and adds one if the view is new. */
static ad_status add_view(ad_trace *trace, const ad_view *view, uint32_t *which)
{
    for (*which = 0; *which < trace->views.count; ++*which)
        if (ad_is_same_view(&trace->views.items[*which], view))
            return AD_OK;
    if (*which && view->spec.space != trace->views.items[0].spec.space)
        return ad_fail(AD_ERROR_SHAPE,
                       "one operation uses views in two spaces, %s and %s; copy one with "
                       "ad_view_mirror and ad_deep_copy",
                       ad_view_to_text(&trace->views.items[0]).text, ad_view_to_text(view).text);
    if (!ad_vector_push(&trace->views, *view))
        return ad_fail_memory();
    ad_view_hold(view);
    return AD_OK;
}

/* Records a node that the tape has no code for. Its operands come in two groups. */
static ad_real record(ad_traced_op meaning, ad_operands first, ad_operands second)
{
    if (!ad_tape_current() || !ad_tape_current()->symbolic)
        return ad_record_failure(ad_fail(AD_ERROR_STATE, "a loop's body opened another recording, "
                                                         "and used a view there; end it first"),
                                 NAN);
    const ad_operands groups[] = {{&(ad_real){ad_traced_tag(meaning), 0}, 1}, first, second};
    return ad_record_node(AD_CODE_LINEAR, NAN, groups, AD_LENGTH(groups), NULL);
}

/* Returns the condition under which a store at this point of the body happens. */
static ad_real condition(const ad_trace *trace)
{
    return trace->conditions.count ? trace->conditions.items[trace->conditions.count - 1].holds
                                   : ad_const(1);
}

ad_real ad_trace_access(int code, const ad_view *view, const ad_real *index, ad_real value)
{
    ad_traced_op access = {.code = (uint32_t)code};
    const ad_status status = add_view(open_trace, view, &access.which);
    if (status != AD_OK)
        return ad_record_failure(status, NAN);
    const ad_real stored[] = {value, condition(open_trace)};
    return record(access, (ad_operands){index, (size_t)view->spec.rank},
                  (ad_operands){stored, code == AD_TRACED_LOAD ? 0 : 2});
}

/* Records a node with one operand. */
static void record_value(uint32_t code, size_t which, ad_real value)
{
    record((ad_traced_op){.code = code, .which = (uint32_t)which}, (ad_operands){&value, 1},
           (ad_operands){0});
}

/* Returns the opener of the innermost ad_for, ad_while or ad_if that is being traced, or 0. */
static uint64_t open_region(void)
{
    return ad_tape_current() ? ad_tape_current()->nesting.opener : 0;
}

void ad_require_exact(ad_real value)
{
    if (open_trace)
        record((ad_traced_op){.code = AD_TRACED_EXACT},
               (ad_operands){(const ad_real[]){value, condition(open_trace)}, 2}, (ad_operands){0});
    else
        ad_tape_keep_error(ad_fail(AD_ERROR_STATE,
                                   "ad_require_exact is for a loop's body; compare the "
                                   "value with 2^53 here"));
}

void(ad_where_begin)(ad_real holds)
{
    if (!open_trace) {
        ad_tape_keep_error(
            ad_fail(AD_ERROR_STATE, "ad_where_begin is for a loop's body; use ad_select here"));
        return;
    }
    if (!open_trace->conditions.count)
        memcpy(open_trace->unmasked_terms, open_trace->open_terms,
               open_trace->reductions * sizeof(ad_real));
    const ad_condition opened = {.holds = ad_and(condition(open_trace), holds),
                                 .region = open_region()};
    if (!ad_vector_push(&open_trace->conditions, opened))
        ad_tape_keep_error(ad_fail_memory());
    record_value(AD_TRACED_WHERE, 0, opened.holds);
}

/* Whether a reduction's term has changed since the outermost open condition began. */
static bool has_masked_a_term(const ad_trace *trace)
{
    for (size_t r = 0; r < trace->reductions; r++) {
        const ad_real now = trace->open_terms[r], before = trace->unmasked_terms[r];
        if (now.id_ != before.id_ || (now.value_ != before.value_ && !isnan(before.value_)))
            return true;
    }
    return false;
}

void ad_where_end(void)
{
    if (!open_trace || !open_trace->conditions.count) {
        ad_tape_keep_error(
            ad_fail(AD_ERROR_STATE, "no condition is open; call ad_where_begin first"));
        return;
    }
    if (open_trace->conditions.items[--open_trace->conditions.count].region != open_region())
        ad_tape_keep_error(ad_fail(AD_ERROR_STATE,
                                   "ad_where_begin and ad_where_end lie on different sides of a "
                                   "call of ad_for, ad_while or ad_if; end each condition in the "
                                   "body in which it begins"));
    record_value(AD_TRACED_WHERE, 0, condition(open_trace));
    if (!open_trace->conditions.count && has_masked_a_term(open_trace))
        ad_tape_keep_error(
            ad_fail(AD_ERROR_UNSUPPORTED,
                    "a reduction's term was set under ad_where_begin, which masks only "
                    "stores; set it outside, with ad_select"));
}

ad_status ad_trace_body(size_t rank, ad_reduce_function body, void *user, const ad_op *reductions,
                        size_t count, ad_trace *trace)
{
    AD_HOLD_TRAPS_IF_ON;
    if (open_trace)
        return ad_fail(AD_ERROR_STATE, "a loop's body cannot hold another loop, or an operation on "
                                       "whole views; add a range to the box, or use ad_for");
    ad_tape *tape = thread_tape();
    if (!tape)
        return ad_fail_memory();
    AD_TRY(ad_tape_begin(tape));
    ad_real index[AD_MAX_RANK], terms[AD_MAX_TERMS], unmasked[AD_MAX_REDUCTIONS];
    for (size_t d = 0; d < rank; d++)
        index[d] = ad_input(NAN);
    memset(terms, 0, count * sizeof *terms);
    trace->open_terms = terms;
    trace->unmasked_terms = unmasked;
    trace->rank = rank;
    trace->operations = reductions;
    trace->reductions = count;
    open_trace = trace;
    body(index, terms, user);
    trace->open_terms = trace->unmasked_terms = NULL;
    if (trace->conditions.count)
        ad_tape_keep_error(
            ad_fail(AD_ERROR_STATE, "the body left a condition open; call ad_where_end"));
    ad_tape_keep_error(ad_trace_term_tangents(trace, reductions, terms, count));
    for (size_t r = 0; r < trace->terms; r++)
        record_value(AD_TRACED_TERM, r, terms[r]);
    open_trace = NULL;
    const ad_status status = ad_tape_end(tape);
    /* A tape cannot end while the body has left another recording open above it. Beginning it again
     * makes it the innermost, so that it can be ended, and the next loop is not affected. */
    if (status != AD_OK && tape->recording)
        ad_tape_end(ad_tape_begin(tape) == AD_OK ? tape : NULL);
    AD_TRY(status);
    AD_TRY(tape->has_control ? ad_check_scopes(tape, 0) : AD_OK);
    return ad_trace_encode(tape, trace);
}
