/* Random programs with nested loops, branches and tables give the oracle's numbers, both with the
 * library's calls and unrolled by C. property/options.h has the command line. With `cuda`, the
 * batches and parallel loops run on the GPU. */
#include "property/control/trial.h"
#include "property/options.h"

#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    ENOUGH_FOR_COUNTS = 1000, /* a run of fewer programs need not meet the limits in `report` */
    MAX_FAILURES = 10
};

/* Fills in the verdicts, and returns whether they can be relied on. */
static bool consult_oracle(trial *t)
{
    bool is_near_tie = false, is_nested = false, is_very_long = false;
    t->recorded = ITEMS;
    for (int item = ITEMS; item-- > 0;) {
        double draws[DRAWS];
        ad_tape_begin(t->tape);
        ad_random_set(TRIAL_SEED, item);
        for (int k = 0; k < DRAWS; k++)
            draws[k] = ad_peek(ad_random_normal(k));
        ad_tape_end(t->tape);
        const verdict outcome = oracle_run(&t->s, item, draws);
        t->verdicts[item] = outcome;
        t->recorded = outcome.status ? t->recorded : item;
        t->counts[COUNT_FAILED_ITEMS] += outcome.status != AD_ITEM_OK;
        is_near_tie |= outcome.is_near_tie || !isfinite(outcome.result.second_order);
        is_nested |= outcome.deepest >= 3;
        is_very_long |= outcome.most_turns > 3000;
    }
    t->counts[COUNT_NESTED] = is_nested && !is_near_tie;
    t->counts[COUNT_VERY_LONG] = is_very_long && !is_near_tie;
    return !is_near_tie;
}

/* A script that has a near tie gives way to another, so that each seed tests one. */
static bool run_trial(uint64_t seed, ad_space space, int64_t *counts)
{
    const uint64_t far_away = UINT64_C(600) << 32; /* it keeps the remainders that choose checks */
    trial *t = calloc(1, sizeof *t);
    if (!t)
        return false;
    t->tape = ad_tape_new();
    do {
        script_generate(seed, &t->s);
        seed += far_away;
    } while (!consult_oracle(t));
    const bool passed = check_tapes(t) &&
                        (t->recorded == ITEMS ||
                         (check_executor(t, space) && (space != AD_HOST || check_derivatives(t))));
    for (int c = 0; c < COUNTS; c++)
        counts[c] += t->counts[c];
    ad_program_free(t->programs[WITH_CALLS]);
    ad_program_free(t->programs[UNROLLED]);
    ad_tape_free(t->tape);
    free(t);
    return passed;
}

/* Prints how much was tested, and returns whether that was enough. */
static bool report(const int64_t *counts, uint64_t programs)
{
    printf("%" PRId64 " numbers, of which %" PRId64 " were set aside; %" PRId64
           " items that fail\n%" PRId64 " programs nest three deep, %" PRId64
           " take thousands of turns, and %" PRId64 " were rolled up\n",
           counts[COUNT_NUMBERS], counts[COUNT_NUMBERS_ASIDE], counts[COUNT_FAILED_ITEMS],
           counts[COUNT_NESTED], counts[COUNT_VERY_LONG], counts[COUNT_ROLLED]);
    return programs < ENOUGH_FOR_COUNTS ||
           (20 * counts[COUNT_NUMBERS_ASIDE] < counts[COUNT_NUMBERS] &&
            counts[COUNT_FAILED_ITEMS] && 10 * counts[COUNT_NESTED] > (int64_t)programs &&
            counts[COUNT_ROLLED]);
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
