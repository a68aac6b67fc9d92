/* Joining, checking and writing out rows of sums. See sums.h. */
#include "batch/sums.h"

#include "base/error.h"
#include "view/state/copy.h"

#include <math.h>

uint32_t ad_sums_start(const ad_sum_layout *sums, size_t port)
{
    uint32_t start = 0;
    for (size_t p = 0; p < port; p++)
        start += sums->summed[p] ? sums->widths[p] : 0;
    return start;
}

void ad_sums_join(const ad_sum_layout *sums, double *left, const double *right)
{
    const size_t columns = sums->columns;
    for (size_t c = 0; c < columns; c++) {
        if (sums->has_moments)
            left[columns + c] =
                ad_moments_merge(ad_sums_moments(sums, left, c), ad_sums_moments(sums, right, c))
                    .m2;
        left[c] += right[c];
    }
    if (sums->has_moments)
        left[2 * columns] += right[2 * columns];
}

ad_status ad_fail_overflow(void)
{
    return ad_fail(AD_ERROR_NUMERIC,
                   "a sum over the items overflowed, although every item is finite; scale the "
                   "function down, or if the sum's view is float32, make it float64");
}

ad_status ad_sums_check(const ad_sum_layout *sums, const double *row, size_t port, ad_type type)
{
    const double *totals = row + ad_sums_start(sums, port);
    for (size_t c = 0; c < sums->widths[port]; c++)
        if (!isfinite(type == AD_FLOAT32 ? (float)totals[c] : totals[c]))
            return ad_fail_overflow();
    return AD_OK;
}

ad_status ad_sums_write(const ad_sum_layout *sums, double *row, size_t port, const ad_view *view)
{
    ad_buffer buffer;
    const ad_view totals =
        ad_view_of_array(row + ad_sums_start(sums, port), sums->widths[port], AD_FLOAT64, &buffer);
    return ad_copy_values(view, &totals);
}

ad_view ad_view_of_array(void *array, int64_t length, ad_type type, ad_buffer *buffer)
{
    *buffer =
        (ad_buffer){.references = 1, .data = array, .bytes = (size_t)length * ad_type_size(type)};
    return (ad_view){.spec = {AD_SHAPE(length), .strides = {1}, .type = type}, .buffer = buffer};
}
