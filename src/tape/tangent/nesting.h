/* Detects nested forward mode, which would silently give wrong derivatives (perturbation
 * confusion).
 *
 * A recording has one set of directions, and a tangent has no tangents. So in this attempt at the
 * derivative of x * d/dy (x + y), s is 2 instead of 1, and t is wrong too:
 *
 *     x = attach(2, 1);  y = attach(1, 1);  s = read(x + y);  t = read(x * s);
 *
 * The first read cannot be refused, since a correct program with one direction for x and y does the
 * same. The second can: its value depends on the tangent s, and on a seed that was attached before
 * s was read. To see that, each value has a *nesting stamp*. */
#ifndef AD_TAPE_TANGENT_NESTING_H
#define AD_TAPE_TANGENT_NESTING_H

#include "tape/tape.h"

/* The seeds and the read tangents that a value depends on, as times on a clock of this thread. 0
 * means none. */
typedef struct ad_nesting_stamp {
    uint64_t oldest_seed; /* when a scalar was given tangents */
    uint64_t newest_read; /* when a tangent was read */
} ad_nesting_stamp;

/* The stamp of a scalar that is being given tangents, and that of a tangent that is being read.
 * Each advances the clock. */
ad_nesting_stamp ad_nesting_seed(void);
ad_nesting_stamp ad_nesting_read(void);

/* The stamp of a value that depends on both. */
ad_nesting_stamp ad_nesting_merge(ad_nesting_stamp a, ad_nesting_stamp b);

/* Whether derivatives pass through a node with this code, so that it inherits its operands'
 * stamps. */
bool ad_nesting_propagates(int code);

/* Whether the value depends on a seed other than the latest. Its tangent may then mix an outer
 * derivative with an inner one, and so needs a stamp even if it is a constant. */
bool ad_nesting_has_earlier_seed(ad_nesting_stamp stamp);

/* Fails if a value with this stamp depends on a read tangent, and on no seed or one that is older
 * than that read. */
ad_status ad_nesting_check(ad_nesting_stamp stamp);

#endif
