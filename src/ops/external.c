/* Makes users' functions, and calls them safely: with the caller's floating-point traps, with no
 * key for draws, and with NaN in whatever a failed callback was to write. */
#include "ops/external.h"

#include "base/error.h"
#include "base/fpu.h"
#include "base/memory.h"
#include "ops/draw_key.h"
#include "ops/scalar.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

ad_function *ad_function_new(const ad_external_spec *spec, size_t inputs, size_t outputs,
                             const void *wrapper, size_t wrapper_bytes)
{
    const size_t name_bytes = strlen(spec->name) + 1;
    const size_t bytes = sizeof(ad_function) + wrapper_bytes + name_bytes;
    ad_function *function = malloc(bytes);
    if (!function)
        return NULL;
    *function = (ad_function){.references = 1,
                              .spec = *spec,
                              .inputs = inputs,
                              .outputs = outputs,
                              .wrapped = wrapper != NULL,
                              .bytes = bytes};
    function->spec.name = memcpy((char *)function->extra + wrapper_bytes, spec->name, name_bytes);
    if (wrapper)
        function->spec.user = memcpy(function->extra, wrapper, wrapper_bytes);
    return function;
}

ad_function *ad_function_retain(ad_function *function)
{
    if (function)
        atomic_fetch_add(&function->references, 1);
    return function;
}

void ad_function_release(ad_function *function)
{
    if (function && atomic_fetch_sub(&function->references, 1) == 1)
        free(function);
}

static void fill(double *x, size_t count, double value)
{
    for (size_t i = 0; i < count; i++)
        x[i] = value;
}

/* Turns the code that a callback returned into a status. A failure fills `written` with NaN. */
static ad_status outcome(const ad_function *function, const char *callback, int code,
                         double *written, size_t count)
{
    if (code == 0)
        return AD_OK;
    fill(written, count, NAN);
    if (function->wrapped)
        return (ad_status)code;
    return ad_fail(AD_ERROR_CALLBACK, "the %s callback of \"%.100s\" returned %d; 0 means success",
                   callback, function->spec.name, code);
}

ad_status ad_function_forward(const ad_function *function, const double *x, double *y)
{
    const ad_external_spec *spec = &function->spec;
    /* An output that the callback skips must not pass for a number. */
    fill(y, function->outputs, NAN);
    AD_SCOPED_DRAW_KEY;
    ad_thread_draw_key = (ad_draw_key){.unknown = true};
    AD_RESUME_TRAPS;
    const int code = spec->forward(x, function->inputs, y, function->outputs, spec->user);
    return outcome(function, "forward", code, y, function->outputs);
}

void ad_jacobian_pull(const double *jacobian, size_t m, size_t n, const double *y_adjoint,
                      double *x_adjoint)
{
    AD_HOLD_TRAPS_IF_ON;
    for (size_t j = 0; j < m; j++)
        for (size_t i = 0; i < n; i++)
            x_adjoint[i] += MULZ(y_adjoint[j], jacobian[j * n + i]);
}

static ad_status pull_through_jacobian(const ad_function *function, const double *x,
                                       double *x_adjoint, const double *y, const double *y_adjoint,
                                       double **kept)
{
    const size_t n = function->inputs, m = function->outputs;
    if (!*kept) {
        *kept = ad_array_new(m * n, sizeof **kept);
        if (!*kept)
            return ad_fail_memory();
        AD_TRY(function->jacobian(function->spec.user, x, n, y, m, *kept));
    }
    ad_jacobian_pull(*kept, m, n, y_adjoint, x_adjoint);
    return AD_OK;
}

ad_status ad_function_pullback(const ad_function *function, const double *x, double *x_adjoint,
                               const double *y, const double *y_adjoint, double **kept)
{
    const ad_external_spec *spec = &function->spec;
    const size_t n = function->inputs, m = function->outputs;
    fill(x_adjoint, n, 0);
    size_t zeros = 0;
    while (zeros < m && y_adjoint[zeros] == 0)
        zeros++;
    if (zeros == m)
        return AD_OK;
    AD_SCOPED_DRAW_KEY;
    ad_thread_draw_key = (ad_draw_key){.unknown = true};
    AD_RESUME_TRAPS;
    const int code = function->jacobian
                         ? (int)pull_through_jacobian(function, x, x_adjoint, y, y_adjoint, kept)
                         : spec->pullback(x, x_adjoint, n, y, y_adjoint, m, spec->user);
    return outcome(function, "pullback", code, x_adjoint, n);
}

ad_status ad_fail_second_order(const ad_function *function)
{
    return ad_fail(AD_ERROR_UNSUPPORTED,
                   "\"%.100s\" has no second-order rule; make its operands passive_arguments, or "
                   "write it with our operations, or with ad_rule and partials that are not "
                   "constants",
                   function->spec.name);
}
