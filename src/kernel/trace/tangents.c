/* Expands an access to a view with tangents into one access for each plane. See tangents.h. */
#include "kernel/trace/tangents.h"

#include "kernel/integers.h"
#include "tape/record.h"
#include "tape/tangent/table.h"

#include <adtape/branch.h>
#include <adtape/ops.h>
#include <math.h>
#include <string.h>

static ad_real access_plane(int code, const ad_view *view, int plane, const ad_real *index,
                            ad_real value)
{
    const ad_view part = ad_view_plane_part(view, plane);
    return ad_trace_access(code, &part, index, value);
}

static ad_status load(const ad_view *view, const ad_real *index, ad_real *value)
{
    ad_real tangents[AD_MAX_TANGENTS];
    for (int d = 0; d < view->spec.tangents; d++)
        tangents[d] = access_plane(AD_TRACED_LOAD, view, d + 1, index, *value);
    *value = access_plane(AD_TRACED_LOAD, view, 0, index, *value);
    return ad_tangents_set(*value, tangents, (size_t)view->spec.tangents);
}

/* Stores the value and its tangents. Assigning a value without tangents zeroes the element's. */
static ad_status store(int code, const ad_view *view, const ad_real *index, ad_real value)
{
    ad_real tangents[AD_MAX_TANGENTS];
    size_t k;
    AD_TRY(ad_tangents_of(value, tangents, &k));
    if (k && k != (size_t)view->spec.tangents)
        return ad_fail(AD_ERROR_SHAPE,
                       "a store puts a value with %zu tangents into a view, %s; give it as many "
                       "tangents, or drop them with ad_view_plane or ad_stop_gradient",
                       k, ad_view_to_text(view).text);
    AD_TRY(k ? ad_tangents_check_nesting(value) : AD_OK);
    access_plane(code, view, 0, index, value);
    for (int d = 0; d < view->spec.tangents && (k || code == AD_TRACED_ASSIGN); d++)
        access_plane(code, view, d + 1, index, k ? tangents[d] : ad_const(0));
    return ad_record_check();
}

ad_real ad_trace_element(int code, const ad_view *view, const ad_real *index, ad_real value)
{
    const bool whole_numbers = ad_holds_integers(view);
    if (!view->spec.tangents && (code == AD_TRACED_LOAD || whole_numbers || !ad_tangents_exist()))
        return ad_trace_access(code, view, index, value);
    ad_trace_current()->has_derivatives |= view->spec.tangents > 0;
    const ad_status status =
        code == AD_TRACED_LOAD ? load(view, index, &value) : store(code, view, index, value);
    return status == AD_OK ? value : ad_record_failure(status, NAN);
}

ad_status ad_trace_term_tangents(ad_trace *trace, const ad_op *reductions, ad_real *terms,
                                 size_t count)
{
    trace->terms = count;
    for (size_t r = 0, k; r < count && ad_tangents_exist(); r++) {
        ad_real tangents[AD_MAX_TANGENTS];
        AD_TRY(ad_tangents_of(terms[r], tangents, &k));
        if (k && !ad_tape_current()->outer)
            return ad_tangents_refuse_unrecorded();
        /* The tangents of a minimum or a maximum come from reverse/extremes.c. */
        if (!k || reductions[r] != AD_OP_ADD)
            continue;
        if (trace->terms + k > AD_MAX_TERMS)
            return ad_fail(AD_ERROR_LIMIT,
                           "the loop's results and their tangents come to more than %d; split it",
                           AD_MAX_TERMS);
        memcpy(terms + trace->terms, tangents, k * sizeof *tangents);
        trace->with_tangents |= UINT32_C(1) << r;
        trace->tangents = k;
        trace->terms += k;
    }
    return AD_OK;
}

ad_status ad_trace_result_tangents(const ad_trace *trace, ad_real *results, size_t count)
{
    const ad_real *tangents = results + count;
    for (size_t r = 0; r < count; r++) {
        if (!(trace->with_tangents >> r & 1))
            continue;
        results[r] = ad_tangents_give(results[r], tangents, trace->tangents);
        tangents += trace->tangents;
    }
    return ad_record_check();
}
