/* Checks the views and options of one batch call, and gathers them into a *binding*, which is all
 * that the rest of a batch needs to know of the call.
 *
 * A view's index in the binding is its port (ir/ir.h) in the code of bind_batch.h. With n arguments
 * and results in all:
 *
 *     0 ... n - 1      the arguments, then the results
 *     n ... 2n - 1     the adjoint of each, in the same order, as in ad_ir_adjoint
 *     2n               the statuses of the items
 *     2n + 1           a list of the items to run (AD_INT64, rank 1), which only models use
 *     2n + 2           a row of sums (sums.h) */
#ifndef AD_BATCH_BINDING_H
#define AD_BATCH_BINDING_H

#include "batch/sums.h"
#include "program/program.h"

#include <adtape/batch.h>

/* Arguments, results and the adjoints of both, and the three further ports. */
enum {
    AD_MAX_BATCH_PORTS = 4 * AD_MAX_ARGUMENTS + 3
};

/* A batch, or one part of it, ready to run. */
typedef struct ad_binding {
    size_t argument_count, result_count;
    ad_view views[AD_MAX_BATCH_PORTS];  /* borrowed; all-zero bytes where there is none */
    bool offloaded[AD_MAX_BATCH_PORTS]; /* the view is not in `space`: see offload.h */
    ad_space space;                     /* where the batch runs */
    int64_t first_item, items;          /* the views' row 0 is the item `first_item` */
    uint64_t seed;                      /* of the random draws */
    ad_sum_layout sums;                 /* which outputs are summed over the items */
    /* From `summary` to `offload`, these are copies of the options. */
    ad_summary *summary;
    ad_progress_function progress;
    void *user;
    size_t offload_bytes;
    int threads;
    bool offload;
    bool differentiate;
    /* Neither rows nor the options gave a count, so there is one item. Random draws are then
     * refused, since a single sample is unlikely to be what was meant. */
    bool uncounted;
} ad_binding;

/* The arguments of a public call that runs a program or a model. */
typedef struct ad_batch_call {
    ad_view *const *arguments, *const *results;
    size_t argument_count, result_count;
    const ad_batch_options *options; /* may be NULL */
    bool differentiate;
} ad_batch_call;

/* Checks the call against a function with these counts of arguments and results, and fills in the
 * binding. `widths` has the widths of the arguments, and then those of the results. */
ad_status ad_binding_from_call(const ad_batch_call *call, const size_t *widths,
                               size_t argument_count, size_t result_count, ad_binding *binding);

/* Fills in `sums` and `offloaded` from the views. Only a binding that ad_binding_from_call did not
 * make needs it. */
void ad_binding_lay_out(ad_binding *binding, const size_t *widths);

/* Must come before the outputs are written. It saves the values that a recording still needs. */
ad_status ad_binding_will_write(const ad_binding *binding);

/* Two errors that both bound code and a model's scalar tape can find: random draws in a batch that
 * is `uncounted`, and an int64 argument that a double may not hold exactly. */
ad_status ad_fail_uncounted(void);
ad_status ad_fail_inexact_integer(void);

/* The port of the statuses, which is the first after the adjoints. */
static inline size_t ad_status_port(size_t argument_count, size_t result_count)
{
    return 2 * (argument_count + result_count);
}

/* Whether a batch writes the port: a result, an argument's adjoint, or the statuses. */
static inline bool ad_binding_is_output(const ad_binding *b, size_t port)
{
    const size_t count = b->argument_count + b->result_count;
    return port == 2 * count || (port >= b->argument_count && port < count + b->argument_count);
}

/* Whether the port has a view with a row, or a status, for each item. */
static inline bool ad_binding_has_rows(const ad_binding *b, size_t port)
{
    const ad_view *view = &b->views[port];
    return view->buffer &&
           (view->spec.rank == 2 || port == ad_status_port(b->argument_count, b->result_count));
}

/* The output that belongs to one of the first n ports: an argument's adjoint, or the result
 * itself. */
static inline const ad_view *ad_binding_output(const ad_binding *b, size_t port)
{
    return &b->views[port < b->argument_count ? b->argument_count + b->result_count + port : port];
}

#endif
