/* The views of one batch call, checked against the widths of a function. */
#ifndef AD_BATCH_BINDING_H
#define AD_BATCH_BINDING_H

#include "batch/sums.h"
#include "program/program.h"

#include <adtape/batch.h>

/* With n arguments and results, views[n + p] is the adjoint of views[p], as in
 * ad_ir_adjoint. The statuses, the list of items and the row of sums follow from 2n on. */
enum {
    AD_MAX_BATCH_PORTS = 4 * AD_MAX_ARGUMENTS + 3
};

typedef struct ad_binding {
    size_t argument_count, result_count;
    ad_view views[AD_MAX_BATCH_PORTS];  /* borrowed; all zeros where there is none */
    bool offloaded[AD_MAX_BATCH_PORTS]; /* the view is not in the space where the batch runs */
    ad_space space;
    int64_t first_item, items;
    uint64_t seed;
    ad_sum_layout sums;
    ad_summary *summary;
    ad_progress_function progress;
    void *user;
    size_t offload_bytes;
    int threads;
    bool offload, differentiate;
    bool uncounted; /* there is one item only because neither rows nor the options gave a count */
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

/* Fills in the sums and what is offloaded, from the views. ad_bind ends with this. */
void ad_binding_lay_out(ad_binding *binding, const size_t *widths);

/* Comes before the outputs are written, and saves what recordings need of them. */
ad_status ad_binding_will_write(const ad_binding *binding);

/* The failures that the code of a program and the scalar tape of a model both find. */
ad_status ad_fail_uncounted(void);
ad_status ad_fail_inexact_integer(void);

static inline size_t ad_status_port(size_t argument_count, size_t result_count)
{
    return 2 * (argument_count + result_count);
}

static inline bool ad_binding_is_output(const ad_binding *b, size_t port)
{
    const size_t count = b->argument_count + b->result_count;
    return port == 2 * count || (port >= b->argument_count && port < count + b->argument_count);
}

static inline bool ad_binding_has_rows(const ad_binding *b, size_t port)
{
    const ad_view *view = &b->views[port];
    return view->buffer &&
           (view->spec.rank == 2 || port == ad_status_port(b->argument_count, b->result_count));
}

/* The adjoint of an argument, or a result, by the function's port. */
static inline const ad_view *ad_binding_output(const ad_binding *b, size_t port)
{
    return &b->views[port < b->argument_count ? b->argument_count + b->result_count + port : port];
}

#endif
