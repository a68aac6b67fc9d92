/* Adds a short list of terms to a large float32 or integer view on the host. A launch writes the
 * list in place of atomic additions (see schedule/wide.c), and the terms are summed by element
 * here. */
#ifndef AD_KERNEL_RUN_SPARSE_H
#define AD_KERNEL_RUN_SPARSE_H

#include "view/view.h"

/* One entry of the list, laid out as a launch stores it. */
typedef struct ad_sparse_term {
    double offset; /* in elements, from the view's first */
    double value;  /* 0 if the item adds nothing */
} ad_sparse_term;

/* Adds to each element the total of its terms. A float is rounded once, and an integer is exact or
 * an error, just as when a launch adds to them. */
ad_status ad_add_sparse(const ad_view *view, const ad_sparse_term *terms, size_t count);

#endif
