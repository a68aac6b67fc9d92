/* Recording a call of a user's function, and its pullback: see call.h. */
#include "tape/rules/call.h"

#include "tape/record.h"
#include "tape/singular.h"

#include <math.h>
#include <string.h>

/* What the tape keeps of one call. The arrays lie in `numbers`. */
typedef struct application {
    ad_function *function;
    double *x, *y, *x_adjoint;
    double *jacobian;       /* or NULL */
    ad_linearise linearise; /* what gives that */
    size_t bytes;
    double numbers[];
} application;

static application *application_new(ad_function *function, ad_linearise linearise)
{
    const size_t n = function->inputs, m = function->outputs;
    const size_t count = 2 * n + m + (linearise ? m * n : 0);
    const size_t bytes = sizeof(application) + count * sizeof(double);
    application *applied = ad_array_new(1, bytes);
    if (!applied)
        return NULL;
    applied->function = function;
    applied->x = applied->numbers;
    applied->x_adjoint = applied->x + n;
    applied->y = applied->x_adjoint + n;
    applied->linearise = linearise;
    applied->jacobian = linearise ? applied->y + m : NULL;
    applied->bytes = bytes + function->bytes;
    return applied;
}

static void release(void *data)
{
    application *applied = data;
    ad_function_release(applied->function);
    free(applied);
}

/* Computes the adjoints of x from those of y, by the kept Jacobian or else by the user's
 * pullback. */
static ad_status pull(const application *applied, const double *y_adjoint, double *x_adjoint)
{
    const ad_function *function = applied->function;
    AD_SCOPED double *kept = NULL;
    if (!applied->jacobian)
        return ad_function_pullback(function, applied->x, x_adjoint, applied->y, y_adjoint, &kept);
    memset(x_adjoint, 0, function->inputs * sizeof *x_adjoint);
    ad_jacobian_pull(applied->jacobian, function->outputs, function->inputs, y_adjoint, x_adjoint);
    return AD_OK;
}

static bool is_negative_zero(double x)
{
    return x == 0 && signbit(x);
}

/* An output of 0 may be that of a function like sqrt at its branch point, whose infinite derivative
 * an adjoint of 0 would hide. The sweep gives such an output the adjoint -0 if it has influence:
 * see tape/singular.h. This pulls back 1 for those outputs, and makes the adjoint of x NaN wherever
 * the result is not finite. */
static ad_status probe_roots(const application *applied, const double *y_adjoint)
{
    const size_t n = applied->function->inputs, m = applied->function->outputs;
    size_t first = 0;
    while (first < m && !(applied->y[first] == 0 && is_negative_zero(y_adjoint[first])))
        first++;
    if (first == m)
        return AD_OK;
    AD_SCOPED double *seeds = ad_array_new(m + n, sizeof *seeds);
    if (!seeds)
        return ad_fail_memory();
    for (size_t j = first; j < m; j++)
        seeds[j] = applied->y[j] == 0 && is_negative_zero(y_adjoint[j]);
    AD_TRY(pull(applied, seeds, seeds + m));
    for (size_t i = 0; i < n; i++)
        if (!isfinite(seeds[m + i]))
            applied->x_adjoint[i] = NAN;
    return AD_OK;
}

static ad_status pullback(const ad_call *call, const ad_tape *tape, double *adjoints)
{
    const application *applied = call->data;
    const double *y_adjoint = adjoints + call->node + 1;
    double *x_adjoint = applied->x_adjoint;
    AD_TRY(pull(applied, y_adjoint, x_adjoint));
    if (tape->singular.count)
        AD_TRY(probe_roots(applied, y_adjoint));
    const ad_entry entry = ad_tape_entry(tape, call->node);
    for (size_t i = 0; i < entry.count; i++) {
        const ad_operand operand = ad_entry_operand(tape, &entry, i);
        if (operand.active)
            adjoints[operand.node] += x_adjoint[i];
    }
    return AD_OK;
}

/* Whether a parallel loop's body is being traced, perhaps with preaccumulations open inside it. */
static bool is_in_loop_body(void)
{
    const ad_tape *tape = ad_tape_current();
    while (tape && tape->preaccumulation)
        tape = tape->outer;
    return tape && tape->symbolic;
}

static ad_status run(const application *applied, bool active)
{
    const ad_function *function = applied->function;
    /* A body is traced without values, so there is nothing to give to the callbacks. */
    if (active && is_in_loop_body())
        return ad_fail(AD_ERROR_UNSUPPORTED,
                       "\"%.100s\" calls C functions, so it cannot be part of a loop's body; call "
                       "it in a C loop or a batch, or write it with our operations and ad_rule",
                       function->spec.name);
    const uint64_t recording = ad_thread_cursor_.first;
    AD_TRY(applied->linearise
               ? applied->linearise(function, applied->x, applied->y, applied->jacobian)
               : ad_function_forward(function, applied->x, applied->y));
    if (ad_thread_cursor_.first != recording)
        return ad_fail(AD_ERROR_STATE,
                       "a callback of \"%.100s\" changed which tape is recording; it must end "
                       "the recordings that it begins, and no others",
                       function->spec.name);
    return AD_OK;
}

static ad_status make_deferred(void *data, const ad_real *x, ad_real *y)
{
    const application *applied = data;
    return ad_call_function(ad_function_retain(applied->function), applied->linearise, x, y);
}

static bool is_same_function(const void *a, const void *b)
{
    const ad_function *f = ((const application *)a)->function;
    const ad_function *g = ((const application *)b)->function;
    if (f->spec.forward != g->spec.forward || f->spec.pullback != g->spec.pullback)
        return false;
    if (!f->wrapped)
        return f->spec.user == g->spec.user;
    const ad_implicit_spec *p = f->spec.user, *q = g->spec.user;
    return p->solve == q->solve && p->residual == q->residual && p->user == q->user;
}

/* A replayable function depends on its arguments alone. Nothing is known of any other. */
static const ad_deferred deferred_replayable = {.make = make_deferred, .is_same = is_same_function};
static const ad_deferred deferred_other = {
    .make = make_deferred, .is_same = is_same_function, .has_effect = true};

/* A deferred call is made after the body has returned, so its data must not be a local of the body.
 */
static ad_status check_user_outlives_body(const ad_function *function)
{
    const void *data = function->spec.user;
    const uintptr_t user =
        (uintptr_t)(function->wrapped ? ((const ad_implicit_spec *)data)->user : data);
    if (user < (uintptr_t)__builtin_frame_address(0) || user >= ad_tape_current()->nesting.frame)
        return AD_OK;
    return ad_fail(
        AD_ERROR_ARGUMENT,
        "the `user` of \"%.100s\" is a local variable of the body of ad_for, ad_while or "
        "ad_if, which returns before the turns are taken; declare it outside the body",
        function->spec.name);
}

/* Records the call and its outputs. The tape takes over the application, even on failure. */
static ad_status record(application *applied, const ad_real *x, ad_real *y)
{
    ad_function *function = applied->function;
    ad_call call = {.name = function->spec.name,
                    .pullback = pullback,
                    .release = release,
                    .data = applied,
                    .function = function->spec.replayable ? function : NULL,
                    .operand_adjoints = applied->x_adjoint,
                    .scalar_only = true};
    if (ad_tape_current() && ad_tape_current()->is_trace) {
        call.deferred = function->spec.replayable ? &deferred_replayable : &deferred_other;
        return ad_record_deferred(call, applied->bytes, x, function->inputs, y, function->outputs);
    }
    AD_TRY(ad_record_call(call, applied->bytes, x, function->inputs));
    for (size_t j = 0; j < function->outputs; j++) {
        y[j] = ad_record_leaf(AD_CODE_OUTPUT, applied->y[j]);
        if (applied->y[j] == 0)
            ad_singular_note_output(y[j]);
    }
    return ad_record_check();
}

ad_status ad_call_function(ad_function *function, ad_linearise linearise, const ad_real *x,
                           ad_real *y)
{
    application *applied = function ? application_new(function, linearise) : NULL;
    if (!applied) {
        ad_function_release(function);
        return ad_fail_memory();
    }
    /* A function that is not replayable may read more than its operands, so a
     * program must not take its results for constants. */
    bool active = !function->spec.replayable && ad_tape_current();
    for (size_t i = 0; i < function->inputs; i++) {
        applied->x[i] = x[i].value_;
        active |= ad_operand_is_active(x[i]);
    }
    const bool is_deferred = active && ad_tape_current() && ad_tape_current()->is_trace;
    const ad_status status =
        is_deferred ? check_user_outlives_body(function) : run(applied, active);
    if (status == AD_OK && active && !ad_record_is_passive())
        return record(applied, x, y);
    for (size_t j = 0; status == AD_OK && j < function->outputs; j++)
        y[j] = ad_result_without_node(applied->y[j], active);
    release(applied);
    return status;
}

ad_status ad_call_check_arrays(const char *caller, const ad_real *x, size_t n, const ad_real *y,
                               size_t m)
{
    if ((n && !x) || (m && !y))
        return ad_fail(AD_ERROR_ARGUMENT, "%s: the arrays must not be NULL", caller);
    if (n > AD_MAX_NODES || m > AD_MAX_NODES)
        return ad_fail(AD_ERROR_LIMIT,
                       "%s: %zu inputs and %zu outputs are more than a tape can hold", caller, n,
                       m);
    return AD_OK;
}

ad_status ad_call_finish(ad_status status, ad_real *y, size_t m)
{
    if (status != AD_OK && y && m <= AD_MAX_NODES)
        for (size_t j = 0; j < m; j++)
            y[j] = ad_make_real_(NAN, AD_FAILED_ID);
    return ad_tape_keep_error(status);
}
