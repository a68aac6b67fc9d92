/* The code that a batch runs: a program or its adjoint, bound to views. */
#ifndef AD_BATCH_LOWER_H
#define AD_BATCH_LOWER_H

#include "batch/binding.h"

enum {
    AD_TALLY_DIVERGED,
    AD_TALLY_NONFINITE,
    AD_TALLY_INEXACT_INTEGERS /* the items that load one that a double may not hold */
};

/* All that the code depends on, besides the program. It has no padding, and
 * only the ports in use are compared. */
typedef struct ad_batch_signature {
    bool differentiate, relax, uncounted;
    bool has_row, has_moments; /* the sums go to a row, as batch/sums.h lays it out */
    struct {
        bool present, shared;
        uint8_t type, order;
    } ports[AD_MAX_BATCH_PORTS];
} ad_batch_signature;

/* The key is an ad_batch_signature, and the context the program. */
ad_plan_writer ad_batch_lower;

#endif
