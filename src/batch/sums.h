/* What a batch sums, as a row of doubles: the columns of every summed output, end to end.
 * With spreads, one of those for each column follows, and then the count of items. */
#ifndef AD_BATCH_SUMS_H
#define AD_BATCH_SUMS_H

#include "ops/moments.h"
#include "view/view.h"

#include <adtape/program.h>

/* It has no padding. Ports are the arguments, whose adjoints are summed, then the results. */
typedef struct ad_sum_layout {
    uint32_t argument_count, port_count, columns, has_moments;
    uint32_t widths[2 * AD_MAX_ARGUMENTS];
    uint8_t summed[2 * AD_MAX_ARGUMENTS];
} ad_sum_layout;

static inline size_t ad_sums_length(const ad_sum_layout *sums)
{
    return sums->has_moments ? 2 * (size_t)sums->columns + 1 : sums->columns;
}

/* The first column of a summed port. */
uint32_t ad_sums_start(const ad_sum_layout *sums, size_t port);

/* For a row with spreads. */
static inline ad_moments ad_sums_moments(const ad_sum_layout *sums, const double *row,
                                         size_t column)
{
    return (ad_moments){row[2 * (size_t)sums->columns], row[column], row[sums->columns + column]};
}

/* Makes `left` the row of the items of both. */
void ad_sums_join(const ad_sum_layout *sums, double *left, const double *right);

/* For a sum that is not finite, although no item was flagged for that. */
ad_status ad_fail_overflow(void);

/* Fails in that way if a port's sums are not finite as a view of the type would hold them. */
ad_status ad_sums_check(const ad_sum_layout *sums, const double *row, size_t port, ad_type type);

/* Copies a port's sums to a view of its width, in any space. */
ad_status ad_sums_write(const ad_sum_layout *sums, double *row, size_t port, const ad_view *view);

/* Borrows a host array as a view of rank 1. `buffer` must outlive the view. */
ad_view ad_view_of_array(void *array, int64_t length, ad_type type, ad_buffer *buffer);

#endif
