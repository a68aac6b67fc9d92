/* Influence markers in dense linear algebra. A view is *steep* if it was computed from a function,
 * such as sqrt at 0, at a point where the derivative is infinite. The reverse of that function must
 * know whether an element whose adjoint is 0 has an influence on the result all the same. So such
 * an element gets a tiny adjoint, the *influence marker*, in place of 0. kernel/reverse/steep.h has
 * the whole scheme.
 *
 * An adjoint rule (node.h) passes on the markers in its seeds as it does any number, and for an
 * operation that is linear in its steep operand that is enough. Otherwise the rule may multiply
 * them by 0: in the product A A at A = 0, every element has an influence and gets the adjoint 0.
 * Markers are then added here. */
#ifndef AD_LIBRARY_LINALG_INFLUENCE_MARKERS_H
#define AD_LIBRARY_LINALG_INFLUENCE_MARKERS_H

#include "library/linalg/node.h"

/* How many seeds are not 0 in each row and in each column of a result, and whether any is. */
typedef struct ad_seed_counts {
    ad_view rows, columns;
    bool any;
} ad_seed_counts;

/* Releases the two vectors. */
void ad_seed_counts_drop(ad_seed_counts *counts);

/* Counts the seeds, before the rule runs. It also gives the markers among them different sizes, so
 * that the rule cannot cancel one against another. */
ad_status ad_count_seeds(const ad_view *seeds, ad_seed_counts *counts);

/* After the rule has run, adds a marker to the adjoint of each element of a steep operand that has
 * an influence on a seeded result. */
ad_status ad_matrix_node_add_influence_markers(const ad_matrix_node *node,
                                               const ad_seed_counts *counts);

#endif
