/* A few additions to a large view of a narrow type, on the host. A temporary as large as the view
 * would cost far more than they do, so a launch lists them, and they are summed by element here. */
#ifndef AD_KERNEL_RUN_SPARSE_H
#define AD_KERNEL_RUN_SPARSE_H

#include "view/view.h"

/* As a launch stores it. */
typedef struct ad_sparse_term {
    double offset; /* in elements, from the view's first */
    double value;  /* 0 if the item adds nothing */
} ad_sparse_term;

/* Adds each element's total to it. A float is rounded once, and an integer is exact or an error,
 * just as when a launch adds to them. */
ad_status ad_add_sparse(const ad_view *view, const ad_sparse_term *terms, size_t count);

#endif
