#ifndef AD_KERNEL_REVERSE_EXTREMES_H
#define AD_KERNEL_REVERSE_EXTREMES_H

#include "kernel/loop.h"

ad_status ad_loop_run_with_extremes(const ad_loop *loop, ad_real *results);

#endif
