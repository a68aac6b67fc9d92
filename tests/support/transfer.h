/* Reading and writing a view from an array that the test knows to be large enough. */
#ifndef TESTS_SUPPORT_TRANSFER_H
#define TESTS_SUPPORT_TRANSFER_H

#include <adtape.h>

static inline size_t bytes_of_view(const ad_view *view)
{
    if (!view)
        return 0;
    const ad_view_spec *spec = ad_view_describe(view);
    size_t bytes = spec->type == AD_FLOAT32 || spec->type == AD_INT32 ? 4 : 8;
    for (int d = 0; d < spec->rank; d++)
        bytes *= (size_t)spec->extents[d];
    return bytes;
}

static inline ad_status write_view(ad_view *view, const void *array)
{
    return ad_view_write(view, array, bytes_of_view(view));
}

static inline ad_status read_view(ad_view *view, void *array)
{
    return ad_view_read(view, array, bytes_of_view(view));
}

static inline ad_status read_view_adjoint(ad_view *view, void *array)
{
    return ad_view_read_adjoint(view, array, bytes_of_view(view));
}

#endif
