/* Finds nested forward mode. A recording has one set of directions, and a tangent has no tangents.
 * So in this derivative of x * d/dy (x + y), s is 2 instead of 1, and t is wrong too:
 *
 *     x = attach(2, 1);  y = attach(1, 1);  s = read(x + y);  t = read(x * s);
 *
 * The first reading is also what a correct program with one direction for x and y would do. The
 * second gives it away: its value depends on s, and on a direction that is older than s. */
#ifndef AD_TAPE_TANGENT_NESTING_H
#define AD_TAPE_TANGENT_NESTING_H

#include "tape/tape.h"

/* What a value depends on, as times on a clock of this thread. 0 stands for nothing. */
typedef struct ad_nesting_stamp {
    uint64_t oldest_seed; /* when a scalar was given tangents */
    uint64_t newest_read; /* when a tangent was read */
} ad_nesting_stamp;

/* The lineage of a scalar that is given tangents now, and of a tangent that is read now. */
ad_nesting_stamp ad_nesting_seed(void);
ad_nesting_stamp ad_nesting_read(void);

ad_nesting_stamp ad_nesting_merge(ad_nesting_stamp a, ad_nesting_stamp b);

/* Whether a node with this code has a slope for its operands, and so takes their lineages. */
bool ad_nesting_propagates(int code);

/* Whether the value depends on another seed than the latest. Its tangent may then mix an outer
 * derivative with an inner one, even if it is a constant. */
bool ad_nesting_has_earlier_seed(ad_nesting_stamp stamp);

/* Refuses a value whose tangents would be those of a tangent. */
ad_status ad_nesting_check(ad_nesting_stamp stamp);

#endif
