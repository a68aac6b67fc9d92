/* An eval has a plain function, in ordinary C, and two forms of its derivative, from adtape. The
 * tuned form is the fastest that we found. The natural form is what a user would first write: the
 * plain function with ad_real for double, recorded and swept in every run. */
#ifndef GRADBENCH_EVAL_H
#define GRADBENCH_EVAL_H

#include "gradbench/fields.h"
#include "workloads/random.h"

enum {
    GB_SIZES = 3
};

typedef struct gb_function {
    const char *name;
    /* Allocates, records and compiles, from the input's shape alone. May be NULL. */
    void (*prepare)(gb_job *job, void *state);
    /* The timed part: all the work, from the input's values. */
    void (*run)(gb_job *job, void *state);
    json_t *(*output)(gb_job *job, const void *state);
} gb_function;

typedef struct gb_eval {
    const char *name;
    void *(*read)(gb_job *job, const json_t *input); /* returns the state */
    gb_function plain, tuned, natural;
    /* A random input like GradBench's own, and the sizes in the middle of its workloads. */
    json_t *(*sample)(gb_job *job, const int64_t *sizes);
    const char *size_names[GB_SIZES];
    int64_t middle[GB_SIZES];
} gb_eval;

extern const gb_eval gb_hello, gb_llsq, gb_ode, gb_det, gb_lse, gb_gmm, gb_lstm, gb_ba, gb_kmeans;

/* Ends with NULL. */
extern const gb_eval *const gb_evals[];

/* Fails if there is none. */
const gb_eval *gb_eval_named(gb_job *job, const char *name);

/* These return the nanoseconds that they took. The library compiles batches and loops when
 * they first run, so preparing includes one run. */
int64_t gb_prepare(gb_job *job, const gb_function *function, void *state);
int64_t gb_run(gb_job *job, const gb_function *function, void *state);

/* The plain function of lse, for n >= 1. */
double gb_logsumexp(const double *x, int64_t n);

#endif
