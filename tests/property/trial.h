/* A *trial* is one sample, with what the oracle and the tape make of it. Every check returns
 * whether it passed, and prints the seed and a listing if not. */
#ifndef TESTS_PROPERTY_TRIAL_H
#define TESTS_PROPERTY_TRIAL_H

#include "property/oracle.h"

/* What one way of running the sample gave for one point. */
typedef struct outcome {
    point memory;
    bool diverged;
} outcome;

/* How much was really tested. A number that the oracle does not know is *set aside*, and a run must
 * not pass by setting too many aside. */
typedef enum count {
    COUNT_VALUES,
    COUNT_VALUES_ASIDE,
    COUNT_VALUES_EXACT,
    COUNT_SLOPES,
    COUNT_SLOPES_ASIDE,
    COUNT_SLOPES_NOT_ZERO,
    COUNT_SUMS,
    COUNT_SUMS_ASIDE,
    COUNT_PATHS,
    COUNT_PATHS_ASIDE,
    COUNT_PATHS_DIVERGED,
    COUNT_LONG_SLOPES,
    COUNT_LONG_SLOPES_ASIDE,
    COUNT_SEVERAL_KERNELS,
    COUNT_RELAXED_TO_NAN,
    COUNT_PRODUCTS,
    COUNT_PRODUCTS_NOT_ZERO,
    COUNT_CURVATURES,
    COUNT_CURVATURES_ASIDE,
    COUNT_CURVATURES_NOT_ZERO,
    COUNT_SPARSE_ENTRIES,
    COUNT_EXPORTS,
    COUNT_BY_OPERATION,
    COUNTS = COUNT_BY_OPERATION + OPERATIONS
} count;

/* Whether a point passes the guards of the first point's recording. */
typedef enum path {
    PATH_KEPT,
    PATH_LEFT,
    PATH_UNKNOWN
} path;

typedef struct trial {
    sample sample;
    verdict verdicts[MAX_POINTS];
    path paths[MAX_POINTS];   /* by the oracle */
    outcome tape[MAX_POINTS]; /* from a recording of its own at each point */
    /* Compiled with no options, and with keep_duplicates and keep_unrolled. Both are NULL if the
     * sample cannot be replayed. */
    ad_program *program, *unmerged;
    int64_t counts[COUNTS];

    /* Room for one recording, and the values of the first. */
    ad_real reals[MAX_NODES];
    double recorded[MAX_NODES];
} trial;

/* Draws the sample, consults the oracle, checks the tape and compiles. */
bool trial_begin(trial *t, uint64_t seed);

/* Frees the programs. */
void trial_end(trial *t);

/* The checks of passes.c, derivatives.c and batches.c. */
bool check_passes(trial *t);
bool check_derivatives(trial *t);
bool check_batch(trial *t, ad_space space);
bool check_model(trial *t, ad_space space);

/* Prints a failure, with the sample's values at the point `at`, and returns false. */
__attribute__((format(printf, 3, 4))) bool trial_fail(const trial *t, int at, const char *format,
                                                      ...);

#define REQUIRE(t, call)                                                                           \
    ((call) == AD_OK || trial_fail(t, 0, "%s failed: %s", #call, ad_last_error()))

/* Checks one number against an estimate. `signed_zero` says that the sign of a zero counts, as it
 * does for a value of one item, but not for an adjoint or a sum. */
bool check_number(const trial *t, const char *stage, int at, int column, bool signed_zero,
                  estimate want, double got);

/* Checks a point's outputs up to `levels` against the oracle. */
bool check_outputs(const trial *t, const char *stage, int at, int levels, const point *got);

/* Checks that they are the same as another outcome's. */
bool check_same(const trial *t, const char *stage, int at, int levels, const point *want,
                const point *got);

#endif
