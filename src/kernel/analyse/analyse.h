#ifndef AD_KERNEL_ANALYSE_ANALYSE_H
#define AD_KERNEL_ANALYSE_ANALYSE_H

#include "kernel/body.h"
#include "kernel/trace/trace.h"

ad_status ad_body_analyse(const ad_trace *trace, const ad_box *box, ad_body *body);

#endif
