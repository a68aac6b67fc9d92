/* Users' labels, each stored once and known by its index. Index 0 is "". */
#ifndef AD_BASE_LABELS_H
#define AD_BASE_LABELS_H

#include "base/error.h"
#include "base/memory.h"

enum {
    AD_LABEL_BITS = 19
};

/* All-zero bytes are the table that holds "" alone. */
typedef struct ad_labels {
    AD_VECTOR(struct ad_label *) list;
    void *tree;
} ad_labels;

ad_status ad_labels_add(ad_labels *labels, const char *text, uint32_t *index);

/* NULL past the last. */
const char *ad_labels_text(const ad_labels *labels, size_t index);

void ad_labels_clear(ad_labels *labels);

#endif
