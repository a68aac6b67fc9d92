/* Forward mode through a loop. The body itself is given more to do: it loads and stores each
 * plane of a view with tangents, and sums the tangents of its terms. So the values and all
 * tangents come from one kernel, and the loop's adjoint gives second derivatives. */
#ifndef AD_KERNEL_TRACE_TANGENTS_H
#define AD_KERNEL_TRACE_TANGENTS_H

#include "kernel/trace/trace.h"

/* As ad_trace_access, for a view that may have tangents and a value that may have tangents. */
ad_real ad_trace_element(int code, const ad_view *view, const ad_real *index, ad_real value);

/* Appends the tangents of the sums' terms to `terms`, and notes in the trace whose they are. */
ad_status ad_trace_term_tangents(ad_trace *trace, const ad_op *reductions, ad_real *terms,
                                 size_t count);

/* Gives the first `count` results the tangents that follow them. */
ad_status ad_trace_result_tangents(const ad_trace *trace, ad_real *results, size_t count);

#endif
