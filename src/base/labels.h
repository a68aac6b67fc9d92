/* A table of interned strings: the labels that users give to regions of a recording. Nodes and
 * instructions refer to a label by its index. Index 0 is the empty string. */
#ifndef AD_BASE_LABELS_H
#define AD_BASE_LABELS_H

#include "base/error.h"
#include "base/memory.h"

/* The bits of an index. It must fit the bit field that an instruction has for it. */
enum {
    AD_LABEL_BITS = 19
};

/* All-zero bytes are the table that holds "" alone. */
typedef struct ad_labels {
    AD_VECTOR(struct ad_label *) list; /* label i is at i - 1 */
    void *tree;                        /* the same labels by text, for tsearch; it owns them */
} ad_labels;

/* Finds the index of the text, and adds a copy of it if it is new. */
ad_status ad_labels_add(ad_labels *labels, const char *text, uint32_t *index);

/* The text of a label, or NULL if the index is past the last. */
const char *ad_labels_text(const ad_labels *labels, size_t index);

/* Frees all labels, and leaves the table as all-zero bytes. */
void ad_labels_clear(ad_labels *labels);

#endif
