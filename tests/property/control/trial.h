/* One script's trial: the oracle's verdicts, and the checks of the library against them. Each check
 * prints what differs and returns false. */
#ifndef TESTS_PROPERTY_CONTROL_TRIAL_H
#define TESTS_PROPERTY_CONTROL_TRIAL_H

#include "property/control/oracle.h"
#include "property/control/record.h"

/* What a run counts, to show that its checks can fail. */
enum {
    COUNT_NUMBERS,
    COUNT_NUMBERS_ASIDE, /* too sensitive to rounding for a close comparison */
    COUNT_FAILED_ITEMS,
    COUNT_NESTED,    /* scripts that reach a depth of three */
    COUNT_VERY_LONG, /* scripts with thousands of turns */
    COUNT_ROLLED,    /* unrolled recordings whose programs are less than half as long */
    COUNTS
};

typedef struct trial {
    script s;
    verdict verdicts[ITEMS];
    int recorded; /* the first item that does not fail, or ITEMS */
    ad_tape *tape;
    ad_program *programs[UNROLLED + 1]; /* by spelling, of (shared, own) to (result) */
    const char *where;                  /* the check at hand, for messages */
    int64_t counts[COUNTS];
} trial;

/* The items' seed for draws. */
#define TRIAL_SEED 5

/* Prints a failure of the check at hand, and returns false. */
__attribute__((format(printf, 2, 3))) bool trial_fail(const trial *t, const char *format, ...);

/* Whether a call succeeded. */
bool trial_ok(const trial *t, ad_status status);

/* Compares `count` numbers with those of a jet: its value (order 0), or its derivatives of order 1
 * or 2 from input `first` on. */
bool trial_compare(trial *t, const jet *want, int order, int first, int count, const double *got);

/* Records both spellings, compares their sweeps, and compiles them. */
bool check_tapes(trial *t);

/* Second derivatives and sparsity, in workspaces and now and then in exported C. */
bool check_derivatives(trial *t);

/* Batches of both programs, and the script as the body of a parallel loop. */
bool check_executor(trial *t, ad_space space);

#endif
