/* Recognises the powers at 0 that a tape's node computes, such as 2 * x * x * x. Their slopes are
 * 0, so a root can undo them: see undone_powers.h. */
#ifndef AD_TAPE_POWERS_H
#define AD_TAPE_POWERS_H

#include "ops/monomial.h"
#include "tape/reader.h"

enum {
    /* How many operations of one product are read. */
    AD_MOST_EXPANSIONS = 32,
    AD_MOST_POWERS = 2 * (AD_MOST_EXPANSIONS + 1)
};

/* How many terms the entry adds up that may be products. */
size_t ad_count_terms(const ad_entry *entry);

/* Finds the nodes of which the entry's k-th term is a power at 0, up to a factor that is not 0, and
 * returns their count. With u = x * x, the term u * u is both u^2 and x^4. A degree is NaN if it
 * depends on an active exponent, which the tape does not keep. */
size_t ad_powers_at_zero(const ad_tape *tape, const ad_entry *entry, size_t k,
                         ad_factor powers[AD_MOST_POWERS]);

#endif
