/* Records the tangents of one node of the current recording. table.h explains forward mode for
 * scalars. */
#ifndef AD_TAPE_TANGENT_NODE_H
#define AD_TAPE_TANGENT_NODE_H

#include "tape/reader.h"

/* An operand, with its tangents. */
typedef struct ad_dual {
    ad_real value;
    const ad_real *tangents; /* NULL for zeros */
} ad_dual;

/* Records the nodes that compute the k tangents of y, and writes those to `tangents`. y is the
 * value of the entry, an elementwise or fused node, and x are its operands. */
ad_status ad_record_tangents(const ad_entry *entry, ad_real y, const ad_dual *x, size_t k,
                             ad_real *tangents);

#endif
