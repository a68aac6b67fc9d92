/* The batch workloads whose items take hundreds or thousands of steps, written with ad_real, and
 * their inputs. Each has a form with C's own loops, and one with the calls of adtape/control.h. */
#ifndef WORKLOADS_STEPPED_H
#define WORKLOADS_STEPPED_H

#include "workloads/batch.h"

/* These continue the numbers of workloads/batch.h. */
enum {
    BATCH_AUTOCALL = BATCH_WORKLOADS, /* with 30 strikes */
    BATCH_AUTOCALL_8,
    BATCH_AUTOCALL_100,
    BATCH_HESTON_LONG,
    BATCH_ROLLOUT,
    BATCH_ADAPTIVE
};

enum {
    STEPPED_SEED = 1, /* of the random draws */

    /* Bounds on the widths below, for arrays on the stack. */
    STEPPED_MAX_SHARED = 2407,
    STEPPED_MAX_ITEM = 4
};

/* What one item's value is a function of. */
typedef struct stepped_path {
    const ad_real *shared, *item;
    size_t shared_width;
    int64_t steps;
} stepped_path;

/* Records one item's value, with no guard. */
typedef ad_real stepped_form(stepped_path *path);

typedef struct stepped_workload {
    size_t shared_width; /* of p, which is differentiated; 0 if there is none */
    size_t item_width;   /* 0 if the items differ only in their draws */
    bool item_differentiated;

    /* As in batch_workload. Each is NULL if its width is 0. */
    void (*fill_shared)(double *shared, size_t width);
    void (*fill_item)(uint64_t index, double *item);

    stepped_form *with_c_loops; /* NULL if the items take different numbers of steps */
    stepped_form *with_loop_calls;
} stepped_workload;

/* The workload with one of the numbers above. */
const stepped_workload *stepped_workload_of(int number);

/* `adaptive` with C's own `while` and `if`, as the function of an ad_model. Its one argument is the
 * item, and its one result the value. */
void adaptive_with_branches(const ad_real *const *arguments, ad_real *const *results, void *user);

#endif
