/* The views of one batch call, checked against the widths of a function. */
#ifndef AD_BATCH_BINDING_H
#define AD_BATCH_BINDING_H

#include "program/program.h"
#include "view/view.h"

#include <adtape/batch.h>

/* With n arguments and results, views[n + p] is the adjoint of views[p], as in
 * ad_ir_adjoint. The statuses and the list of items follow at 2n and 2n + 1. */
enum {
    AD_MAX_BATCH_PORTS = 4 * AD_MAX_ARGUMENTS + 2
};

typedef struct ad_binding {
    size_t argument_count, result_count;
    ad_view views[AD_MAX_BATCH_PORTS]; /* borrowed; all zeros where there is none */
    ad_space space;
    int64_t items;
    int threads;
    bool differentiate;
} ad_binding;

typedef struct ad_batch_call {
    ad_view *const *arguments, *const *results;
    size_t argument_count, result_count;
    const ad_batch_options *options; /* may be NULL */
    bool differentiate;
} ad_batch_call;

/* `widths` has those of the arguments, then those of the results. */
ad_status ad_bind(const ad_batch_call *call, const size_t *widths, size_t argument_count,
                  size_t result_count, ad_binding *binding);

static inline size_t ad_status_port(size_t argument_count, size_t result_count)
{
    return 2 * (argument_count + result_count);
}

/* Runs the program, and counts in `report` the items of each status; to diverge
 * is no failure here. If the port after the statuses has a view (AD_INT64, rank 1),
 * only the items that it lists are run, and only their rows are written. */
ad_status ad_replay(const ad_program *program, const ad_binding *binding, ad_batch_report *report);

#endif
