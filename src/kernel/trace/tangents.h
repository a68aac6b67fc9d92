/* Forward mode through a parallel loop, which is done while tracing. A view with tangents has one
 * *plane* for its values and one for each tangent. The trace gets an access for each plane, and a
 * sum for each tangent of a term:
 *
 *     y[i] = x[i] * x[i]       =>       y[i]  = x[i] * x[i]
 *                                       y'[i] = 2 * x[i] * x'[i]
 *
 * The later stages see an ordinary body with more views. So one loop computes the values and all
 * tangents, and the loop's adjoint gives second derivatives. */
#ifndef AD_KERNEL_TRACE_TANGENTS_H
#define AD_KERNEL_TRACE_TANGENTS_H

#include "kernel/trace/trace.h"

/* Traces an access as ad_trace_access does, where the view and the value may have tangents. */
ad_real ad_trace_element(int code, const ad_view *view, const ad_real *index, ad_real value);

/* Appends the tangents of the sums' terms to the `count` terms, and notes in the trace whose they
 * are. */
ad_status ad_trace_term_tangents(ad_trace *trace, const ad_op *reductions, ad_real *terms,
                                 size_t count);

/* After the loop has run, attaches to the first `count` results the tangents that follow them. */
ad_status ad_trace_result_tangents(const ad_trace *trace, ad_real *results, size_t count);

#endif
