/* One system to step: a pendulum, a nonlinear rod, or both, coupled. The oracle for a
 * checkpointed loop is a plain C loop over the same step, with every operation on the tape. */
#ifndef TESTS_LIBRARY_CHECKPOINT_SYSTEM_H
#define TESTS_LIBRARY_CHECKPOINT_SYSTEM_H

#include "support/check.h"

enum {
    CELLS = 37,
    SCALARS = 2,
    PENDULUM = 1,
    ROD = 2,
    COUPLED = PENDULUM | ROD
};

typedef struct physics {
    int parts;
    ad_real gain;    /* of the outer recording */
    ad_view *kappa;  /* a parameter */
    ad_view *spare;  /* if not NULL, scratch space through which the rod passes */
    int64_t stop_at; /* if not 0, the steps after which it stops itself */
    int64_t calls, repeats;
} physics;

int physics_step(ad_checkpoint_step *step, void *system);

/* out = in + gain kappa (left + right - 2 in) + 0.01 sin(in), with zeros beyond the ends. */
ad_status rod_step(ad_view *out, ad_view *in, ad_view *kappa, ad_real gain);

/* y += factor x */
ad_status add_multiple(ad_view *y, ad_real factor, ad_view *x);

typedef struct outcome {
    double value, scalars[SCALARS], field[CELLS];
    double slopes[1 + SCALARS], field_slopes[CELLS], kappa_slopes[CELLS];
} outcome;

typedef struct trial {
    physics system;
    ad_view *field;
    ad_tape *tape;
    ad_real inputs[1 + SCALARS], scalars[SCALARS], value;
    ad_checkpoint_result result;
} trial;

trial trial_new(ad_space space, int parts);
ad_view *rod_view(ad_space space, double low, double high);

/* Resets the state, and begins the recording. */
ad_status trial_begin(trial *t);

/* Each adds the costs to the trial's value. The second fills in the spec's name, step and user. */
void trial_store(trial *t, int64_t steps);
ad_status trial_loop(trial *t, ad_checkpoint_spec spec);

/* Adds the final state to the value, and ends the recording. */
ad_status trial_end(trial *t);
ad_status trial_sweep(trial *t, outcome *found);

/* All of the above. */
outcome stored_outcome(trial *t, int64_t steps);
outcome checkpointed_outcome(trial *t, ad_checkpoint_spec spec);

bool same_outcomes(const outcome *a, const outcome *b);
void check_near_outcomes(const outcome *got, const outcome *want, double tolerance);

#endif
