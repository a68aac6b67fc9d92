#include "ops/external.h"

#include "base/error.h"
#include "ops/key.h"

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
    *function = (ad_function){1, *spec, inputs, outputs, wrapper != NULL, bytes};
    function->spec.name = memcpy((char *)function->extra + wrapper_bytes, spec->name, name_bytes);
    if (wrapper)
        function->spec.user = memcpy(function->extra, wrapper, wrapper_bytes);
    return function;
}

ad_function *ad_function_retain(ad_function *function)
{
    if (function)
        atomic_fetch_add(&function->holders, 1);
    return function;
}

void ad_function_release(ad_function *function)
{
    if (function && atomic_fetch_sub(&function->holders, 1) == 1)
        free(function);
}

static void fill(double *x, size_t count, double value)
{
    for (size_t i = 0; i < count; i++)
        x[i] = value;
}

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
    AD_SCOPED_KEY;
    ad_thread_key = (ad_key){.unknown = true};
    const int code = spec->forward(x, function->inputs, y, function->outputs, spec->user);
    return outcome(function, "forward", code, y, function->outputs);
}

ad_status ad_function_pullback(const ad_function *function, const double *x, double *x_adjoint,
                               const double *y, const double *y_adjoint)
{
    const ad_external_spec *spec = &function->spec;
    const size_t n = function->inputs, m = function->outputs;
    fill(x_adjoint, n, 0);
    size_t zeros = 0;
    while (zeros < m && y_adjoint[zeros] == 0)
        zeros++;
    AD_SCOPED_KEY;
    ad_thread_key = (ad_key){.unknown = true};
    const int code = zeros < m ? spec->pullback(x, x_adjoint, n, y, y_adjoint, m, spec->user) : 0;
    return outcome(function, "pullback", code, x_adjoint, n);
}
