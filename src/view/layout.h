/* Checks the specs of views, and computes with their extents and strides.
 *
 * A spec is *complete* when it has been validated, its strides are filled in, its layout is the one
 * that those strides amount to, and its entries past the rank are zero. Every view's spec is. */
#ifndef AD_VIEW_LAYOUT_H
#define AD_VIEW_LAYOUT_H

#include "view/view.h"

/* The most elements in a view, or between its first and its last. Sums of a few such sizes in bytes
 * fit in 63 bits. */
#define AD_MAX_ELEMENTS (INT64_C(1) << 56)

/* Refuses a number that is not an ad_space. */
ad_status ad_space_validate(ad_space space);

/* Validates and completes a spec. Its strides are kept under AD_LAYOUT_STRIDED; under any other
 * layout they are replaced. */
ad_status ad_spec_complete(ad_view_spec *spec);

/* Completes a spec that comes from the user, whose strides hold under any layout. But the user may
 * also have edited the extents or the layout of a spec from ad_view_describe, and then its old
 * strides are ignored. Strides that are given only in part, or that contradict AD_LAYOUT_LEFT, are
 * refused. `exists` says that the spec describes existing memory; for new memory, an edited
 * description that contradicts AD_LAYOUT_LEFT follows the layout. */
ad_status ad_spec_accept(ad_view_spec *spec, bool exists);

/* Sets the layout to the one that the strides amount to. Strides that fit both keep AD_LAYOUT_LEFT
 * if the spec has it. */
void ad_spec_update_layout(ad_view_spec *spec);

/* Closes the gaps of a complete spec, and keeps the order of its dimensions. */
void ad_spec_pack(ad_view_spec *spec);

/* Whether each dimension's stride exceeds the span of all dimensions with smaller strides. The
 * indices of an element then follow from its offset by division. */
bool ad_spec_is_nested(const ad_view_spec *spec);

/* Returns the spec with its planes of values and tangents, if it has tangents, as a last
 * dimension. */
ad_view_spec ad_spec_flat(const ad_view_spec *spec);

/* The bytes from the first element to the end of the last, with gaps and tangents; 0 for an empty
 * view. */
size_t ad_spec_span_bytes(const ad_view_spec *spec);

/* Lists the dimensions by rising stride. Of two with equal strides, the later comes first. */
void ad_spec_order(const ad_view_spec *spec, int order[AD_MAX_RANK]);

/* Whether two specs have the same rank, extents and strides. */
bool ad_specs_match(const ad_view_spec *a, const ad_view_spec *b);

#endif
