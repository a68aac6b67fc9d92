/* Calls a user's function for a solver: see callback.h. Calls go through view/state/invoke.h, which
 * guards the library against what a callback may do. */
#include "library/linalg/callback.h"

#include "library/linalg/node.h"
#include "view/layout.h"
#include "view/state/copy.h"
#include "view/state/invoke.h"

#include <float.h>
#include <math.h>

ad_status ad_callback_check(const char *caller, const ad_view *x, const char *name,
                            double tolerance, double negligible)
{
    if (!name)
        return ad_fail(AD_ERROR_ARGUMENT, "%s: the name must not be NULL", caller);
    if (!(tolerance >= 0 && tolerance < 1))
        return ad_fail(AD_ERROR_ARGUMENT,
                       "%s: the tolerance is %g; make it between 0 and 1, or 0 for the default",
                       caller, tolerance);
    if (!(negligible >= 0 && negligible < 1))
        return ad_fail(AD_ERROR_ARGUMENT,
                       "%s: the negligible fraction is %g; make it at least 0 and less than 1",
                       caller, negligible);
    AD_TRY(ad_check_floating_destination(caller, x));
    AD_TRY(ad_refuse_view_tangents(x, caller));
    return ad_track_use(x);
}

double ad_negligible_size(double negligible, bool is_last_chance, double largest)
{
    return fmax(negligible, is_last_chance ? DBL_EPSILON * DBL_EPSILON : 0) * largest;
}

typedef struct arguments {
    const ad_callback *callback;
    ad_view *result, *x;
} arguments;

static int call_function(void *context)
{
    const arguments *given = context;
    return given->callback->function(given->result, given->x, given->callback->user);
}

static ad_status call(const ad_callback *callback, ad_view *result, ad_view *x, bool recorded)
{
    const uint64_t writes = atomic_load(&x->buffer->writes);
    const ad_invocation invocation = {
        .name = callback->name,
        .role = callback->role,
        .function = call_function,
        .context = &(arguments){.callback = callback, .result = result, .x = x}};
    AD_TRY(recorded ? ad_invoke(&invocation) : ad_invoke_unrecorded(&invocation, false));
    if (atomic_load(&x->buffer->writes) != writes)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "the %s of \"%.100s\" wrote to its second view; write only to the first",
                       callback->role, callback->name);
    return AD_OK;
}

ad_status ad_callback_run(const ad_callback *callback, ad_view *result, ad_view *x)
{
    return call(callback, result, x, false);
}

ad_status ad_callback_overwrite(const ad_callback *callback, ad_view *result, ad_view *x)
{
    AD_TRY(ad_zero_values(result));
    return ad_callback_run(callback, result, x);
}

ad_status ad_callback_record(const ad_callback *callback, ad_view *result, ad_view *x)
{
    if (!ad_recording_is_open())
        return ad_callback_run(callback, result, x);
    AD_TRY(ad_track_begin_rerun());
    AD_TRY(call(callback, result, x, true));
    return ad_track_end_rerun();
}

static ad_view_spec callback_view_spec(const ad_view *prototype)
{
    ad_view_spec spec = prototype->spec;
    spec.type = AD_FLOAT64;
    spec.adjoint = spec.adjoint && ad_recording_is_open();
    spec.stable = false;
    ad_spec_pack(&spec);
    return spec;
}

ad_status ad_callback_temporary(const ad_view *prototype, ad_view *made)
{
    const ad_view_spec spec = callback_view_spec(prototype);
    return ad_view_temporary(&spec, made);
}

ad_status ad_callback_zeros(const ad_view *prototype, ad_view *made)
{
    AD_TRY(ad_callback_temporary(prototype, made));
    return ad_zero_values(made);
}

ad_status ad_callback_variable(const ad_view *prototype, ad_view *made)
{
    const ad_view_spec spec = callback_view_spec(prototype);
    ad_view *handle;
    AD_TRY(ad_view_new(&spec, &handle));
    *made = ad_view_hold(handle);
    ad_view_free(handle);
    return ad_track_use(made);
}
