#ifndef AD_KERNEL_LOOP_H
#define AD_KERNEL_LOOP_H

#include "ops/ops.h"

#include <adtape/loop.h>

typedef struct ad_loop {
    const ad_range *box;
    size_t rank;
    ad_reduce_function body;
    void *user;
    const ad_op *reductions; /* add, fmin or fmax; only sums have slopes */
    size_t count;
    int threads;
    const void *closure_type;      /* see ad_closure_reduce */
    const struct ad_loop *closure; /* the user's loop if that is set, which this one may wrap */
} ad_loop;

/* Traces, runs and records a loop whose arguments are valid. */
ad_status ad_loop_run(const ad_loop *loop, ad_real *results);

#endif
