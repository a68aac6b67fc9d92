#ifndef AD_TAPE_TANGENT_NODE_H
#define AD_TAPE_TANGENT_NODE_H

#include "tape/reader.h"

typedef struct ad_dual {
    ad_real value;
    const ad_real *tangents; /* NULL for zeros */
} ad_dual;

/* Records the k tangents of y, an elementwise or fused node with the operands x. */
ad_status ad_record_tangents(const ad_entry *entry, ad_real y, const ad_dual *x, size_t k,
                             ad_real *tangents);

#endif
