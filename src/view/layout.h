/* Arithmetic on extents and strides. A spec is complete when it has been
 * validated, its strides are filled in, its layout is the one that they amount
 * to, and its entries past the rank are zero. */
#ifndef AD_VIEW_LAYOUT_H
#define AD_VIEW_LAYOUT_H

#include "view/view.h"

/* The most elements in a view or between its ends. Sums of a few such sizes in
 * bytes fit in 63 bits. */
#define AD_MAX_ELEMENTS (INT64_C(1) << 56)

ad_status ad_space_validate(ad_space space);

/* Only AD_LAYOUT_STRIDED keeps the spec's strides. */
ad_status ad_spec_complete(ad_view_spec *spec);

/* Completes a user's spec, which keeps its strides if the user has set them. Where they contradict
 * AD_LAYOUT_LEFT they are refused, except in an edited description, which follows the layout
 * unless its memory `exists`. */
ad_status ad_spec_accept(ad_view_spec *spec, bool exists);

/* Brings the layout in line with the strides, keeping it if it still holds. */
void ad_spec_update_layout(ad_view_spec *spec);

/* Closes the gaps of a complete spec, and keeps the order of its dimensions. */
void ad_spec_pack(ad_view_spec *spec);

/* Whether each dimension of a view steps over all of the denser ones. An offset then gives the
 * indices by division. */
bool ad_spec_is_nested(const ad_view_spec *spec);

/* With the tangents, if there are any, as a last dimension. */
ad_view_spec ad_spec_flat(const ad_view_spec *spec);

/* From the first element to the end of the last, tangents included; 0 if there are none. */
size_t ad_spec_span_bytes(const ad_view_spec *spec);

/* Lists the dimensions by rising stride; of equals, the later comes first. */
void ad_spec_order(const ad_view_spec *spec, int order[AD_MAX_RANK]);

/* Whether two specs have the same rank, extents and strides. */
bool ad_specs_match(const ad_view_spec *a, const ad_view_spec *b);

#endif
