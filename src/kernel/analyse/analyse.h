/* Analysis: the stage that turns the trace of a parallel loop into a body (kernel/loop.h), and
 * finds which elements each item touches. */
#ifndef AD_KERNEL_ANALYSE_ANALYSE_H
#define AD_KERNEL_ANALYSE_ANALYSE_H

#include "kernel/body.h"
#include "kernel/trace/trace.h"

/* Writes the body of a traced loop over a box that is not empty. Its slots are the trace's views.
 * Refuses an access that is sure to be out of range. The body must be freed, also after a
 * failure. */
ad_status ad_body_analyse(const ad_trace *trace, const ad_box *box, ad_body *body);

/* The same, with the trace's long C loops rolled up into inner loops. If it has none, *rolled is
 * false and the body is left as it is. Less is known of the accesses in a rolled loop, so this may
 * refuse what ad_body_analyse accepts. */
ad_status ad_body_analyse_rolled(const ad_trace *trace, const ad_box *box, ad_body *body,
                                 bool *rolled);

#endif
