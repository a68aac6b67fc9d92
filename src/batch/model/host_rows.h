/* Reaches the elements of a batch's views from the host. */
#ifndef AD_BATCH_MODEL_HOST_ROWS_H
#define AD_BATCH_MODEL_HOST_ROWS_H

#include "view/view.h"

/* The view itself, held, if it is on the host; else a copy there. The caller
 * drops it, also on failure. A view of all zeros gives one. */
ad_status ad_host_copy_open(const ad_view *view, ad_view *host);

/* Brings the view up to date with what ad_host_copy_open gave for it. */
ad_status ad_host_copy_write_back(const ad_view *view, const ad_view *host);

/* Borrows one item's row of a view of rank 2, or all of a shared one. */
ad_view ad_item_row(const ad_view *view, int64_t item);

/* For views of rank 1 on the host. Only floating views are written. */
void ad_row_read(const ad_view *row, double *values);
void ad_row_write(const ad_view *row, const double *values);

#endif
