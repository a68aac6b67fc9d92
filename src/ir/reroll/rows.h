/* Rows: the turns of a loop as a nest of two.
 *
 * A nest whose inner loops differ in length, such as a triangle, is found as one loop over all the
 * inner turns. Its indices then need a table with an entry for each turn, and every access waits
 * for a look-up. But they go in equal steps within each of the user's inner loops, a *row*:
 *
 *     1 2 3 4 | 2 3 4 | 3 4        for row in 0 ... 2:  for i in 0 ... 3 - row:  row + 1 + i
 *
 * So a loop whose body is mostly indices is written as a loop over rows, around a loop along one.
 */
#ifndef AD_IR_REROLL_ROWS_H
#define AD_IR_REROLL_ROWS_H

#include "ir/reroll/plan.h"

/* Finds the rows of a plan's loop. It leaves none if a nest would not pay, or if they differ in
 * length and `may_differ` is false. */
ad_status ad_find_rows(ad_loop_plan *plan, bool may_differ);

#endif
