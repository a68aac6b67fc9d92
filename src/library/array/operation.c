/* Runs, records and reverses an operation with a hand-written pullback (operation.h), by the steps
 * that view/state/track.h asks of every operation on views. */
#include "library/array/operation.h"

#include "base/fpu.h"
#include "kernel/reverse/steep.h"
#include "tape/singular.h"
#include "view/state/track.h"

#include <math.h>
#include <string.h>

_Static_assert(AD_UPDATES == (AD_READS | AD_OVERWRITES), "accesses are tested by their bits");

static void release(void *data)
{
    ad_operation *operation = data;
    if (operation->spec.release)
        operation->spec.release(operation->spec.user);
    for (size_t k = 0; k < operation->count; k++) {
        ad_operation_view *view = &operation->views[k];
        ad_saved_values_free(view->saved_before);
        ad_saved_values_free(view->saved_after);
        ad_view_drop(&view->values);
    }
    free(operation);
}

/* Allocates an operation together with its arrays and its copies of the name and the user's data.
 * The counts have been checked, so the sizes cannot overflow. */
static ad_operation *operation_new(const ad_user_kernel_spec *spec, size_t count, size_t n,
                                   size_t m)
{
    const size_t unit = sizeof(max_align_t), name_bytes = strlen(spec->name) + 1;
    const size_t user_units = (spec->user_bytes + unit - 1) / unit;
    const size_t bytes = sizeof(ad_operation) + user_units * unit +
                         count * sizeof(ad_operation_view) + (2 * n + m) * sizeof(double) +
                         name_bytes;
    ad_operation *operation = ad_array_new(1, bytes);
    if (!operation)
        return NULL;
    *operation = (ad_operation){.spec = *spec, .count = count, .n = n, .m = m, .bytes = bytes};
    if (spec->user_bytes)
        operation->spec.user = memcpy(operation->memory, spec->user, spec->user_bytes);
    operation->views = (ad_operation_view *)(operation->memory + user_units);
    operation->x = (double *)(operation->views + count);
    operation->x_adjoint = operation->x + n;
    operation->y = operation->x_adjoint + n;
    operation->spec.name = memcpy(operation->y + m, spec->name, name_bytes);
    return operation;
}

static bool is_differentiated(const ad_operation_view *view)
{
    return ad_access_differentiates(&view->values, view->access);
}

/* Whether any output may have a nonzero adjoint, so that the pullback has work to do. */
static bool has_seeds(const ad_operation *operation)
{
    for (size_t j = 0; j < operation->m; j++)
        if (operation->y_adjoint[j] != 0)
            return true;
    for (size_t k = 0; k < operation->count; k++) {
        const ad_operation_view *view = &operation->views[k];
        if (ad_access_writes(view->access) && is_differentiated(view) &&
            !ad_adjoint_is_zero(&view->values))
            return true;
    }
    return false;
}

/* Opens the adjoints and the saved values, and calls the operation's own pullback. */
static ad_status run_pullback(ad_operation *operation)
{
    /* The view state pauses recording for a sweep, but a tape whose views have no adjoints has no
     * view state. */
    AD_PAUSE_RECORDING;
    for (size_t k = 0; k < operation->count; k++) {
        ad_operation_view *view = &operation->views[k];
        if (!is_differentiated(view))
            continue;
        AD_TRY(ad_adjoint_open(&view->values, &view->adjoint));
        AD_TRY(ad_view_will_write(&view->adjoint));
    }
    for (size_t k = 0; k < operation->count; k++) {
        ad_operation_view *view = &operation->views[k];
        if (view->saved_before)
            AD_TRY(ad_saved_values_get(view->saved_before, &view->before));
        if (view->saved_after)
            AD_TRY(ad_saved_values_get(view->saved_after, &view->after));
    }
    return operation->kind->pullback(operation);
}

/* Clears the adjoints of the views that the operation wrote, since their old values had no
 * influence. The exception is a differentiated update, whose pullback has left the old values'
 * adjoint there. */
static ad_status clear_overwritten(const ad_operation *operation)
{
    for (size_t k = 0; k < operation->count; k++) {
        const ad_operation_view *view = &operation->views[k];
        if (ad_access_writes(view->access) && !(view->access & AD_READS && is_differentiated(view)))
            AD_TRY(ad_adjoint_clear(&view->values));
    }
    return AD_OK;
}

static ad_status pullback(const ad_call *call, const ad_tape *tape, double *adjoints)
{
    ad_operation *operation = call->data;
    operation->y_adjoint = adjoints + call->node + 1;
    for (size_t j = 0; operation->steep && j < operation->m; j++)
        adjoints[call->node + 1 + j] = ad_seed_with_influence_marker(operation->y_adjoint[j]);
    memset(operation->x_adjoint, 0, operation->n * sizeof *operation->x_adjoint);
    if (operation->active && has_seeds(operation))
        AD_TRY(run_pullback(operation));
    const ad_entry entry = ad_tape_entry(tape, call->node);
    for (size_t i = 0; i < entry.count; i++) {
        const ad_operand operand = ad_entry_operand(tape, &entry, i);
        if (operand.active)
            adjoints[operand.node] += operation->x_adjoint[i];
    }
    return clear_overwritten(operation);
}

/* Copies the scalars, holds the views, reports their use to the recording, and finds whether the
 * operation is active. */
static ad_status take_arguments(ad_operation *operation, const ad_user_view *views,
                                const ad_real *x)
{
    for (size_t i = 0; i < operation->n; i++) {
        operation->x[i] = x[i].value_;
        operation->active |= ad_operand_is_active(x[i]);
    }
    operation->active &= !ad_record_is_passive();
    if (operation->active)
        AD_TRY(ad_record_check());
    for (size_t j = 0; j < operation->m; j++)
        operation->y[j] = NAN;
    for (size_t k = 0; k < operation->count; k++) {
        ad_operation_view *view = &operation->views[k];
        view->values = ad_view_hold(views[k].view);
        view->access = views[k].access;
        AD_TRY(ad_refuse_view_tangents(&view->values, operation->spec.name));
        AD_TRY(ad_track_use(&view->values));
        operation->active |=
            view->access & AD_READS && is_differentiated(view) && ad_recording_is_open();
        operation->steep |=
            view->access & AD_READS && is_differentiated(view) && ad_view_is_steep(&view->values);
        /* No derivative passes through what is read as constants. */
        const int access = view->access & (is_differentiated(view) ? AD_UPDATES : AD_OVERWRITES);
        AD_TRY(access ? ad_track_access(&view->values, access, 0) : AD_OK);
    }
    if (operation->m)
        ad_track_scalar_results();
    return AD_OK;
}

/* Whether the operation writes differentiable values to the view. */
static bool gets_active_values(const ad_operation_view *view)
{
    const ad_type type = view->values.spec.type;
    return ad_access_writes(view->access) && !(view->access & AD_STOPS_GRADIENT) &&
           (type == AD_FLOAT64 || type == AD_FLOAT32);
}

static ad_status run_forward(ad_operation *operation)
{
    AD_PAUSE_RECORDING;
    for (size_t k = 0; k < operation->count; k++)
        if (ad_access_writes(operation->views[k].access))
            AD_TRY(ad_view_will_write(&operation->views[k].values));
    return operation->kind->forward(operation);
}

/* Runs the forward function, and saves the values before and after it that the pullback needs. */
static ad_status run_and_save(ad_operation *operation)
{
    const bool same_strides = operation->kind->same_strides;
    for (size_t k = 0; k < operation->count && operation->active; k++) {
        ad_operation_view *view = &operation->views[k];
        if (gets_active_values(view))
            AD_TRY(ad_track_check_active_store(&view->values, operation->spec.name));
        if (view->access & AD_SAVES_BEFORE)
            AD_TRY(ad_saved_values_new(&view->values, same_strides, &view->saved_before));
    }
    AD_TRY(run_forward(operation));
    for (size_t k = 0; k < operation->count; k++) {
        ad_operation_view *view = &operation->views[k];
        if (ad_access_writes(view->access))
            ad_track_wrote(&view->values);
        if (operation->active && view->access & AD_SAVES_AFTER)
            AD_TRY(ad_saved_values_new(&view->values, same_strides, &view->saved_after));
    }
    return AD_OK;
}

/* Whether the operation must be recorded. Even one that reads only constants needs a node if it
 * writes a buffer with an adjoint, because the sweep must clear that adjoint. */
static bool needs_node(const ad_operation *operation)
{
    bool needed = operation->active;
    for (size_t k = 0; k < operation->count; k++)
        needed |= ad_access_writes(operation->views[k].access) &&
                  operation->views[k].values.buffer->adjoint;
    return needed && ad_recording_is_open();
}

static bool reads_active_values(const ad_operation *operation, const ad_real *x)
{
    bool active = false;
    for (size_t i = 0; i < operation->n; i++)
        active |= x[i].id_ != 0;
    for (size_t k = 0; k < operation->count; k++)
        active |= operation->views[k].access & AD_READS && is_differentiated(&operation->views[k]);
    return active;
}

/* Gives the operation to the tape, also on failure, and makes the scalar outputs y. */
static ad_status record(ad_operation *operation, const ad_real *x, ad_real *y)
{
    const ad_call call = {.name = operation->spec.name,
                          .pullback = pullback,
                          .release = release,
                          .data = operation,
                          .operand_adjoints = operation->x_adjoint};
    AD_TRY(ad_record_call(call, operation->bytes, x, operation->n));
    for (size_t k = 0; k < operation->count; k++)
        if (gets_active_values(&operation->views[k]))
            ad_view_set_steep(&operation->views[k].values, operation->steep, false);
    for (size_t j = 0; j < operation->m; j++) {
        y[j] = operation->active ? ad_record_leaf(AD_CODE_OUTPUT, operation->y[j])
                                 : ad_const(operation->y[j]);
        if (operation->steep)
            ad_singular_note_output(y[j]);
    }
    return ad_record_check();
}

ad_status ad_operation_run(const ad_operation_kind *kind, const ad_user_kernel_spec *spec,
                           const ad_user_view *views, size_t count, const ad_real *x, size_t n,
                           ad_real *y, size_t m)
{
    AD_HOLD_TRAPS;
    ad_operation *operation = operation_new(spec, count, n, m);
    if (!operation) {
        if (spec->release)
            spec->release(spec->user);
        return ad_fail_memory();
    }
    operation->kind = kind;
    ad_status status = take_arguments(operation, views, x);
    if (status == AD_OK)
        status = run_and_save(operation);
    if (status == AD_OK && needs_node(operation))
        return record(operation, x, y);
    for (size_t k = 0; status != AD_OK && k < count; k++)
        if (ad_access_writes(views[k].access))
            ad_track_failed_write(views[k].view);
    const bool active = status == AD_OK && reads_active_values(operation, x);
    for (size_t j = 0; status == AD_OK && j < m; j++)
        y[j] = ad_result_without_node(operation->y[j], active);
    release(operation);
    return status;
}
