/* Differentiable operations on whole views.
 *
 * Each runs where its views lie, which is one space, and puts a few nodes on the
 * tape whatever their size. With no recording open it just computes. Layouts and
 * types may be mixed; sums are kept in double precision, and integers that are
 * stored are exact or the call fails. Views may overlap: all that is read is read
 * as it was before the call. Active values need a destination
 * with an adjoint. Failures are also kept on the tape, and make an ad_real result NaN. */
#ifndef ADTAPE_ARRAY_H
#define ADTAPE_ARRAY_H

#include <adtape/loop.h>

/* Sets every element to the value, an ad_real or any C number. */
AD_API_ ad_status ad_view_fill(ad_view *destination, ad_real value);
#define ad_view_fill(destination, value) ad_view_fill(destination, AD_REAL(value))

/* A list of extents, as a pointer and a count: AD_EXTENTS(rows, columns). */
#define AD_EXTENTS(...) AD_LIST_(int64_t, __VA_ARGS__)

/* A new view, as from ad_view_mirror, with other extents of the same rank. The
 * elements whose indices both views have are copied, and the rest are 0. */
AD_API_ ad_status ad_view_resize(ad_view *view, const int64_t *extents, size_t rank,
                                 ad_view **resized);

/* x has an element of each source. The rules are those of an ad_loop_function. */
typedef ad_real (*ad_map_function)(const ad_real *x, void *user);

/* Applies the function at each index of up to 16 sources, which have the destination's extents.
 * `options` may be NULL. */
AD_API_ ad_status ad_view_map(ad_view *destination, ad_view *const *sources, size_t count,
                              ad_map_function function, void *user, const ad_loop_options *options);

/* As ad_sum, ad_dot, ad_norm and ad_logsumexp, over all elements. The order of a
 * sum depends on the extents, strides and space alone. */
AD_API_ ad_status ad_view_sum(ad_view *x, ad_real *result);
AD_API_ ad_status ad_view_dot(ad_view *x, ad_view *y, ad_real *result);
AD_API_ ad_status ad_view_norm(ad_view *x, ad_real *result);
AD_API_ ad_status ad_view_logsumexp(ad_view *x, ad_real *result);

/* The same over one dimension, counted from 0. The destination has the other extents. */
AD_API_ ad_status ad_view_sum_along(ad_view *destination, ad_view *x, int axis);
AD_API_ ad_status ad_view_dot_along(ad_view *destination, ad_view *x, ad_view *y, int axis);
AD_API_ ad_status ad_view_norm_along(ad_view *destination, ad_view *x, int axis);
AD_API_ ad_status ad_view_logsumexp_along(ad_view *destination, ad_view *x, int axis);

typedef struct ad_prefix_options {
    bool exclusive; /* an element's own value is left out of its sum */
    bool reverse;   /* sums start from the last index */
} ad_prefix_options;

/* destination[i] = x[0] + ... + x[i] along the axis. `options` may be NULL. */
AD_API_ ad_status ad_view_prefix_sum(ad_view *destination, ad_view *x, int axis,
                                     const ad_prefix_options *options);

/* Along the axis, and with the other extents equal:
 *
 *   gather        destination[i] = source[indices[i]]
 *   scatter       destination[indices[i]] = source[i]
 *   scatter_add   destination[indices[i]] += source[i]
 *
 * `indices` holds integers. It has the extents of the view that i runs over, or has rank
 * 1 and serves every position in the other dimensions. An index out of range is an error,
 * as is one that ad_view_scatter meets twice; the destination may then be partly written.
 * Where indices repeat, the additions of ad_view_scatter_add and of a gather's sweep come in
 * no fixed order, unless the options ask for one. `options` may be NULL. */
AD_API_ ad_status ad_view_gather(ad_view *destination, ad_view *source, ad_view *indices, int axis,
                                 const ad_loop_options *options);
AD_API_ ad_status ad_view_scatter(ad_view *destination, ad_view *source, ad_view *indices, int axis,
                                  const ad_loop_options *options);
AD_API_ ad_status ad_view_scatter_add(ad_view *destination, ad_view *source, ad_view *indices,
                                      int axis, const ad_loop_options *options);

#endif
