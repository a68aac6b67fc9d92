/* A *row of sums*: all that a range of a batch's items adds up, as one array of doubles. It holds
 * the columns of every summed output, end to end. If it has *moments*, from which standard errors
 * are found, two more parts follow:
 *
 *     sum of each column | M2 of each column | count of the items
 *
 * M2 is the sum of the squared deviations from the mean (ops/moments.h). */
#ifndef AD_BATCH_SUMS_H
#define AD_BATCH_SUMS_H

#include "ops/moments.h"
#include "view/view.h"

#include <adtape/program.h>

/* Says which outputs a row holds. Its ports are the arguments, whose adjoints are what is summed,
 * and then the results. It is part of a packed summary, so it must not change or have padding. */
typedef struct ad_sum_layout {
    uint32_t argument_count, port_count;
    uint32_t columns;     /* of all summed ports together */
    uint32_t has_moments; /* 0 or 1 */
    uint32_t widths[2 * AD_MAX_ARGUMENTS];
    uint8_t summed[2 * AD_MAX_ARGUMENTS]; /* 0 or 1 */
} ad_sum_layout;

/* The number of doubles in a row. */
static inline size_t ad_sums_length(const ad_sum_layout *sums)
{
    return sums->has_moments ? 2 * (size_t)sums->columns + 1 : sums->columns;
}

/* The index in a row of a summed port's first column. */
uint32_t ad_sums_start(const ad_sum_layout *sums, size_t port);

/* The count, sum and M2 of one column. The row must have moments. */
static inline ad_moments ad_sums_moments(const ad_sum_layout *sums, const double *row,
                                         size_t column)
{
    return (ad_moments){.count = row[2 * (size_t)sums->columns],
                        .sum = row[column],
                        .m2 = row[sums->columns + column]};
}

/* Adds the row `right` to the row `left`, which then covers the items of both. */
void ad_sums_join(const ad_sum_layout *sums, double *left, const double *right);

/* The error for a sum that is not finite, although every item is. */
ad_status ad_fail_overflow(void);

/* Gives that error if any of a port's sums is not finite once it is rounded to the type. */
ad_status ad_sums_check(const ad_sum_layout *sums, const double *row, size_t port, ad_type type);

/* Copies a port's sums to a view of its width, in any space. */
ad_status ad_sums_write(const ad_sum_layout *sums, double *row, size_t port, const ad_view *view);

/* Makes a view of rank 1 that borrows a host array. It fills in `buffer`, which must outlive it. */
ad_view ad_view_of_array(void *array, int64_t length, ad_type type, ad_buffer *buffer);

#endif
