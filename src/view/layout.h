/* Arithmetic on the extents and strides of a view's spec, which must be valid (spec.h). */
#ifndef AD_VIEW_LAYOUT_H
#define AD_VIEW_LAYOUT_H

#include "view/view.h"

/* Sets the layout to the one that the strides amount to. Strides that fit both keep AD_LAYOUT_LEFT
 * if the spec has it. */
void ad_spec_update_layout(ad_view_spec *spec);

/* Whether the user copied this spec from ad_view_describe, and has not changed its strides
 * since. */
bool ad_spec_has_described_strides(const ad_view_spec *spec);

/* Gives a complete spec strides that leave no gaps between elements, and keeps the order of its
 * dimensions. */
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
