#include "gradbench/eval.h"

#include <string.h>
#include <time.h>

const gb_eval *const gb_evals[] = {&gb_hello, &gb_llsq, &gb_ode, &gb_det,    &gb_lse,
                                   &gb_gmm,   &gb_lstm, &gb_ba,  &gb_kmeans, NULL};

const gb_eval *gb_eval_named(gb_job *job, const char *name)
{
    for (const gb_eval *const *eval = gb_evals; *eval; eval++)
        if (!strcmp((*eval)->name, name))
            return *eval;
    gb_fail(job, "unknown eval: benchmarks/README.md lists the nine that there are");
}

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

int64_t gb_prepare(gb_job *job, const gb_function *function, void *state)
{
    if (!function->prepare)
        return 0;
    const int64_t start = now();
    function->prepare(job, state);
    function->run(job, state);
    return now() - start;
}

int64_t gb_run(gb_job *job, const gb_function *function, void *state)
{
    const int64_t start = now();
    function->run(job, state);
    return now() - start;
}
