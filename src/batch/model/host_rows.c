/* Host access to the rows of a batch's views. See host_rows.h. */
#include "batch/model/host_rows.h"

#include "base/error.h"
#include "view/state/copy.h"

ad_status ad_host_copy_open(const ad_view *view, ad_view *host)
{
    if (view->spec.space == AD_HOST) {
        *host = ad_view_hold(view);
        return AD_OK;
    }
    AD_TRY(ad_view_temporary_like(view, AD_HOST, host));
    return ad_copy_values(host, view);
}

ad_status ad_host_copy_write_back(const ad_view *view, const ad_view *host)
{
    return view->spec.space == AD_HOST ? AD_OK : ad_copy_values(view, host);
}

ad_view ad_item_row(const ad_view *view, int64_t item)
{
    const ad_view_spec *spec = &view->spec;
    if (spec->rank == 1)
        return *view;
    /* An empty view has no memory for an offset to lie in. */
    const int64_t skipped = spec->extents[1] ? item * spec->strides[0] : 0;
    return (ad_view){.spec = {AD_SHAPE(spec->extents[1]), .strides = {spec->strides[1]},
                              .layout = AD_LAYOUT_STRIDED, .space = spec->space,
                              .type = spec->type},
                     .buffer = view->buffer,
                     .offset = view->offset + skipped};
}

static double element(const void *data, ad_type type, int64_t index)
{
    switch (type) {
    case AD_FLOAT32:
        return ((const float *)data)[index];
    case AD_INT32:
        return ((const int32_t *)data)[index];
    case AD_INT64:
        return (double)((const int64_t *)data)[index];
    case AD_FLOAT64:
        break;
    }
    return ((const double *)data)[index];
}

void ad_row_read(const ad_view *row, double *values)
{
    const void *data = ad_view_address(row);
    for (int64_t c = 0; c < row->spec.extents[0]; c++)
        values[c] = element(data, row->spec.type, c * row->spec.strides[0]);
}

void ad_row_write(const ad_view *row, const double *values)
{
    void *data = ad_view_address(row);
    for (int64_t c = 0; c < row->spec.extents[0]; c++)
        if (row->spec.type == AD_FLOAT32)
            ((float *)data)[c * row->spec.strides[0]] = (float)values[c];
        else
            ((double *)data)[c * row->spec.strides[0]] = values[c];
}
