/* Checks the specs of views, and completes them.
 *
 * A spec is *complete* when it has been validated, its strides are filled in, its layout is the one
 * that those strides amount to, and its entries past the rank are zero. Every view's spec is. */
#ifndef AD_VIEW_SPEC_H
#define AD_VIEW_SPEC_H

#include "view/layout.h"

/* The most elements in a view, or between its first and its last. Sums of a few such sizes in bytes
 * fit in 63 bits. */
#define AD_MAX_ELEMENTS (INT64_C(1) << 56)

/* Validates and completes a spec. Its strides are kept under AD_LAYOUT_STRIDED; under any other
 * layout they are replaced. */
ad_status ad_spec_complete(ad_view_spec *spec);

/* Completes a spec that comes from the user, whose strides hold under any layout. But the user may
 * also have edited the extents or the layout of a spec from ad_view_describe, and then its old
 * strides are ignored. Strides that are given only in part, or that contradict AD_LAYOUT_LEFT, are
 * refused. `exists` says that the spec describes existing memory; for new memory, an edited
 * description that contradicts AD_LAYOUT_LEFT follows the layout. */
ad_status ad_spec_accept(ad_view_spec *spec, bool exists);

#endif
