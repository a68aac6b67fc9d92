/* The tokens of kernel/reverse/steep.h in dense linear algebra. A rule passes on those in its seeds
 * as it does any number. It needs more only where it is not linear in a steep operand, as for A A.
 */
#ifndef AD_LIBRARY_LINALG_EFFECT_MARKERS_H
#define AD_LIBRARY_LINALG_EFFECT_MARKERS_H

#include "library/linalg/node.h"

/* How many seeds other than 0 lie in each row and each column of a result. */
typedef struct ad_seed_counts {
    ad_view rows, columns;
    bool any;
} ad_seed_counts;

void ad_seed_counts_drop(ad_seed_counts *counts);

/* Comes before the rule. It also makes the tokens among the seeds differ, lest the rule cancel
 * them.
 */
ad_status ad_count_seeds(const ad_view *seeds, ad_seed_counts *counts);

/* Follows the rule. */
ad_status ad_matrix_node_add_effect_markers(const ad_matrix_node *node,
                                            const ad_seed_counts *counts);

#endif
