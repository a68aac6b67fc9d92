/* Random straight-line programs give the oracle's numbers on the tape, after every pass, and on the
 * executors. options.h has the command line. With `cuda`, the programs run on the GPU as well. */
#include "property/options.h"
#include "property/trial.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    ENOUGH_FOR_FRACTIONS = 500, /* a run of fewer programs need not meet the limits in `report` */
    ENOUGH_FOR_OPERATIONS = 1000,
    MAX_FAILURES = 10
};

static bool diverges(const trial *t)
{
    bool any = false;
    for (int at = 0; at < t->sample.point_count; at++)
        any |= t->tape[at].diverged;
    return any;
}

/* A model compiles for each path, so on the GPU only some samples run as one. */
static bool check_on_gpu(trial *t)
{
    if (!t->program || t->sample.calls)
        return check_model(t, AD_CUDA);
    return check_batch(t, AD_CUDA) &&
           (!diverges(t) || t->sample.seed % 4 != 1 || check_model(t, AD_CUDA));
}

static bool run_trial(uint64_t seed, ad_space space, int64_t *counts)
{
    trial *t = calloc(1, sizeof *t);
    if (!t)
        return false;
    const bool passed =
        trial_begin(t, seed) &&
        (!t->program || (check_passes(t) && check_derivatives(t) && check_batch(t, AD_HOST))) &&
        check_model(t, AD_HOST) && (space == AD_HOST || check_on_gpu(t));
    for (int c = 0; c < COUNTS; c++)
        counts[c] += t->counts[c];
    trial_end(t);
    free(t);
    return passed;
}

/* Prints how much was tested, and returns whether that was enough. */
static bool report(const int64_t *counts, uint64_t programs)
{
    static const struct {
        const char *what;
        count part, whole;
        double least, most; /* in percent */
    } fractions[] = {
        {"values set aside", COUNT_VALUES_ASIDE, COUNT_VALUES, 0, 3},
        {"values compared bit for bit", COUNT_VALUES_EXACT, COUNT_VALUES, 40, 100},
        {"adjoints set aside", COUNT_SLOPES_ASIDE, COUNT_SLOPES, 0, 10},
        {"adjoints known not to be 0", COUNT_SLOPES_NOT_ZERO, COUNT_SLOPES, 30, 100},
        {"adjoints of long programs set aside", COUNT_LONG_SLOPES_ASIDE, COUNT_LONG_SLOPES, 0, 25},
        {"dot products known not to be 0", COUNT_PRODUCTS_NOT_ZERO, COUNT_PRODUCTS, 30, 100},
        {"curvatures set aside", COUNT_CURVATURES_ASIDE, COUNT_CURVATURES, 0, 35},
        {"curvatures known not to be 0", COUNT_CURVATURES_NOT_ZERO, COUNT_CURVATURES, 20, 100},
        {"sums set aside", COUNT_SUMS_ASIDE, COUNT_SUMS, 0, 15},
        {"points too near a guard's tie", COUNT_PATHS_ASIDE, COUNT_PATHS, 0, 2},
        {"points that diverge", COUNT_PATHS_DIVERGED, COUNT_PATHS, 1, 20},
    };
    bool enough = counts[COUNT_SEVERAL_KERNELS] > 0 && counts[COUNT_RELAXED_TO_NAN] > 0;
    for (size_t i = 0; i < sizeof fractions / sizeof *fractions; i++) {
        const double percent =
            100.0 * (double)counts[fractions[i].part] / fmax((double)counts[fractions[i].whole], 1);
        printf("%5.1f%% of %" PRId64 " %s (%g to %g allowed)\n", percent,
               counts[fractions[i].whole], fractions[i].what, fractions[i].least,
               fractions[i].most);
        enough &= percent >= fractions[i].least && percent <= fractions[i].most;
    }
    printf("%" PRId64 " programs are more than two kernels; %" PRId64
           " runs needed their repairs\n",
           counts[COUNT_SEVERAL_KERNELS], counts[COUNT_RELAXED_TO_NAN]);
    printf("%" PRId64 " sparse entries were compared, and %" PRId64 " runs of exported C\n",
           counts[COUNT_SPARSE_ENTRIES], counts[COUNT_EXPORTS]);
    enough &= counts[COUNT_EXPORTS] > 0;
    for (int op = 0; programs >= ENOUGH_FOR_OPERATIONS && op < OPERATIONS; op++)
        if (!counts[COUNT_BY_OPERATION + op]) {
            printf("no result depended on %s\n", definitions[op].name);
            enough = false;
        }
    return enough || programs < ENOUGH_FOR_FRACTIONS;
}

int main(int argc, char **argv)
{
    const property_options options = property_start(argc, argv);
    int64_t counts[COUNTS] = {0};
    atomic_int failures = 0;
#pragma omp parallel for schedule(dynamic) reduction(+ : counts[:COUNTS])
    for (uint64_t i = 0; i < options.programs; i++)
        if (failures < MAX_FAILURES && !run_trial(options.seed + i, options.space, counts))
            failures++;
    return property_end(&options, failures, !failures && report(counts, options.programs));
}
