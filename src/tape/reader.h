/* Reading a tape node by node, for all but the sweep. */
#ifndef AD_TAPE_READER_H
#define AD_TAPE_READER_H

#include "tape/storage.h"

typedef struct ad_entry {
    uint64_t node;
    int code;
    size_t count;    /* of operands */
    double value;    /* where the code is AD_CODE_FUSED or above */
    uint64_t origin; /* the id that an AD_CODE_CAPTURE stands for */
} ad_entry;

typedef struct ad_operand {
    bool active;
    uint64_t node;
    double slope, constant; /* the one that applies */
} ad_operand;

/* An AD_CODE_EXTRA_OPERANDS record reads as a node without operands. */
ad_entry ad_tape_entry(const ad_tape *tape, uint64_t node);
ad_operand ad_entry_operand(const ad_tape *tape, const ad_entry *entry, size_t k);

/* How many of the sorted items begin with a uint64_t that is at most `node`. */
size_t ad_count_up_to(const void *items, size_t count, size_t size, uint64_t node);

/* The last call at or before the node. There must be one. */
const ad_call *ad_tape_call_at(const ad_tape *tape, uint64_t node);

const char *ad_entry_name(const ad_tape *tape, const ad_entry *entry);
uint32_t ad_tape_label_at(const ad_tape *tape, uint64_t node);

/* The value of every node, found by running the tape again. The caller frees it. */
ad_status ad_tape_values(const ad_tape *tape, double **values);

#endif
