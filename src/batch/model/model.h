/* The insides of an ad_model, which runs a batch whose items take different branches of a C
 * function. It records the function at one item, replays that path for all items, and repeats with
 * those that diverged from it (rounds.c). Items on rare paths run one by one on the scalar tape
 * (item.c).
 *
 * A model numbers its arguments and then its results as ports, and lays all their columns end to
 * end. Each port has an input view, which is an argument or a result's seeds, and an output view,
 * which is an argument's adjoint or a result. */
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
    int max_paths;                         /* the option of that name */

    atomic_bool running;    /* to refuse a second call at the same time */
    uint64_t blocks;        /* how many calls of ad_model_run_block have begun, in all batches */
    ad_cache paths;         /* of ad_path */
    uint64_t failed_checks; /* in the batch that is running, as ad_replay gives them */
    ad_tape *tape;          /* made on first use */

    /* Arrays with an entry for each column, in the model's own allocation. */
    ad_real *reals;  /* the arguments and results of the last recording */
    double *inputs;  /* one item's arguments and seeds */
    double *outputs; /* one item's adjoints and results */
    /* A row of sums (batch/sums.h), with room for moments, for one item or one round. */
    double *sums;
};

/* The index of a port's input view among a binding's views. */
static inline size_t ad_model_input(const ad_model *model, size_t port)
{
    return port < model->argument_count ? port : model->port_count + port;
}

/* The index of its output view. */
static inline size_t ad_model_output(const ad_model *model, size_t port)
{
    return port < model->argument_count ? model->port_count + port : port;
}

/* Records the function on the model's tape, at one item of the binding. The views may be in any
 * space. If the item fails a check, as with a bad index, *flag says which, and there is no
 * recording to use. Otherwise it is AD_ITEM_OK. */
ad_status ad_model_record(ad_model *model, const ad_binding *binding, int64_t item,
                          ad_item_status *flag);

/* Compiles the last recording to a program, which the caller frees. */
ad_status ad_model_compile(const ad_model *model, ad_program **program);

/* Runs the listed items on the scalar tape. It writes their rows and statuses, and adds to the row
 * of sums and to the report. */
ad_status ad_model_run_scalar(ad_model *model, const ad_binding *binding, const int64_t *items,
                              int64_t count, double *row, ad_batch_report *report);

/* Runs one block of at most AD_MODEL_GRAIN items. It is the `run` of an ad_part_runner whose
 * context is the model. */
ad_status ad_model_run_block(void *context, const ad_binding *binding, double *row,
                             ad_batch_report *report);

#endif
