/* The batch workloads whose items take hundreds or thousands of steps, written with ad_real, and
 * their inputs. Each is a first state, a step and a final value, so that a tool can record all the
 * steps at once or a few at a time. */
#ifndef WORKLOADS_STEPPED_H
#define WORKLOADS_STEPPED_H

#include "workloads/batch.h"

/* These continue the numbers of workloads/batch.h. */
enum {
    BATCH_AUTOCALL = BATCH_WORKLOADS,
    BATCH_HESTON_LONG,
    BATCH_ROLLOUT,
    BATCH_ADAPTIVE
};

enum {
    STEPPED_SEED = 1, /* of the random draws */

    /* Bounds on the widths below, for arrays on the stack. */
    STEPPED_MAX_SHARED = 727,
    STEPPED_MAX_ITEM = 4,
    STEPPED_MAX_STATE = 5
};

typedef struct stepped_workload {
    size_t shared_width; /* of p, which is differentiated; 0 if there is none */
    size_t item_width;   /* 0 if the items differ only in their draws */
    size_t state_width;
    bool item_differentiated;

    /* As in batch_workload. Each is NULL if its width is 0. */
    void (*fill_shared)(double *shared);
    void (*fill_item)(uint64_t index, double *item);

    /* None of these records a guard. `step` takes step `k` of `steps`, in place. */
    void (*start)(const ad_real *shared, const ad_real *item, ad_real *state);
    void (*step)(const ad_real *shared, int64_t k, int64_t steps, ad_real *state);
    ad_real (*finish)(const ad_real *shared, const ad_real *state);

    /* NULL if all items take the same number of steps. Otherwise it gives 1 while the item needs
     * more, and then 0; further steps leave the item's value as it is. */
    ad_real (*unfinished)(const ad_real *state);
} stepped_workload;

/* The workload with one of the numbers above. */
const stepped_workload *stepped_workload_of(int number);

/* `adaptive` with C's own `while` and `if`, as the function of an ad_model. Its one argument is the
 * item, and its one result the value. */
void adaptive_with_branches(const ad_real *const *arguments, ad_real *const *results, void *user);

#endif
