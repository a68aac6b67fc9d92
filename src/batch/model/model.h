/* A model numbers its arguments and then its results as ports, and lays all
 * their columns end to end. Each port has an input view (an argument, or a
 * result's seeds) and an output view (an argument's adjoint, or a result). */
#ifndef AD_BATCH_MODEL_MODEL_H
#define AD_BATCH_MODEL_MODEL_H

#include "batch/binding.h"
#include "batch/model/paths.h"

#include <adtape/model.h>

enum {
    AD_MAX_MODEL_PORTS = 2 * AD_MAX_ARGUMENTS
};

struct ad_model {
    ad_model_function function;
    void *user;
    size_t argument_count, port_count;
    size_t widths[AD_MAX_MODEL_PORTS];
    size_t starts[AD_MAX_MODEL_PORTS + 1]; /* each port's first column, then the count of all */
    int max_paths;

    atomic_bool running;
    uint64_t blocks; /* that have begun */
    ad_cache paths;
    ad_tape *tape; /* made on first use */

    /* An entry per column. */
    ad_real *reals;  /* of the last recording */
    double *inputs;  /* of one item */
    double *outputs; /* of one item */
    double *sums;    /* a row with room for spreads, of one item or one round */
};

/* Where a binding has the port's views. */
static inline size_t ad_model_input(const ad_model *model, size_t port)
{
    return port < model->argument_count ? port : model->port_count + port;
}

static inline size_t ad_model_output(const ad_model *model, size_t port)
{
    return port < model->argument_count ? model->port_count + port : port;
}

/* Records the function at one item, of views in any space. */
ad_status ad_model_record(ad_model *model, const ad_binding *binding, int64_t item);

/* Freezes the last recording. */
ad_status ad_model_compile(const ad_model *model, ad_program **program);

/* Runs the listed items on the tape. Writes their rows and statuses, and adds to
 * the row of sums and the report. */
ad_status ad_model_run_scalar(ad_model *model, const ad_binding *binding, const int64_t *items,
                              int64_t count, double *row, ad_batch_report *report);

/* Runs one block of a batch, as an ad_part_runner. */
ad_status ad_model_run_block(void *context, const ad_binding *binding, double *row,
                             ad_batch_report *report);

#endif
