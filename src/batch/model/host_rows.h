/* Lets a model (model.h) read and write single items' rows from the host, in views of any space and
 * type. */
#ifndef AD_BATCH_MODEL_HOST_ROWS_H
#define AD_BATCH_MODEL_HOST_ROWS_H

#include "view/view.h"

/* Sets *host to the view itself, held, if that is in host memory or absent, and otherwise to a copy
 * in host memory. The caller drops it, also on failure. */
ad_status ad_host_copy_open(const ad_view *view, ad_view *host);

/* Copies what ad_host_copy_open gave back to the view, if it was a copy. */
ad_status ad_host_copy_write_back(const ad_view *view, const ad_view *host);

/* Returns a borrowed view of one item's row of a view of rank 2, or of the whole of a view that all
 * items share. */
ad_view ad_item_row(const ad_view *view, int64_t item);

/* Copy between an array of doubles and a host view of rank 1. A view that is written must have a
 * floating type. */
void ad_row_read(const ad_view *row, double *values);
void ad_row_write(const ad_view *row, const double *values);

#endif
