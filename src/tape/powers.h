/* Recognises the powers at 0 that a tape's node computes, such as 2 * x * x * x. Their slopes are
 * 0, so a root can undo them: see undone_powers.h. */
#ifndef AD_TAPE_POWERS_H
#define AD_TAPE_POWERS_H

#include "tape/reader.h"

enum {
    /* How many operations of one product are read. */
    AD_MOST_EXPANSIONS = 32,
    AD_MOST_BASES = 2 * (AD_MOST_EXPANSIONS + 1)
};

/* How many terms the entry adds up that may be products. */
size_t ad_count_terms(const ad_entry *entry);

/* Finds the bases of the powers at 0 in the entry's k-th term that a root of this order undoes, and
 * returns their count. A term may have several: with u = 2 * x, u * u * u is a cube of both u and
 * x. The tape does not keep an active exponent, so a power that has one counts as undone. */
size_t ad_undone_bases(const ad_tape *tape, const ad_entry *entry, size_t k, double order,
                       uint64_t bases[AD_MOST_BASES]);

#endif
