/* Decodes a tape's records into nodes and operands. All code that reads a tape uses this, except
 * for the inner loops of sweeps, which read the records in place. */
#ifndef AD_TAPE_READER_H
#define AD_TAPE_READER_H

#include "tape/storage.h"

/* A decoded node. */
typedef struct ad_entry {
    uint64_t node;   /* its number */
    int code;        /* its kind: see format.h */
    size_t count;    /* of operands */
    double value;    /* valid only if ad_code_stores_value */
    uint64_t origin; /* the id that an AD_CODE_CAPTURE stands for */
} ad_entry;

/* A decoded operand. An active one has a node, and the partial derivative with respect to it. Any
 * other has a constant. */
typedef struct ad_operand {
    bool active;
    uint64_t node;
    double slope, constant;
} ad_operand;

/* Decodes the node with this number. An AD_CODE_EXTRA_OPERANDS record reads as a node with no
 * operands. */
ad_entry ad_tape_entry(const ad_tape *tape, uint64_t node);

/* The code alone of that node. */
int ad_tape_code(const ad_tape *tape, uint64_t node);

/* Decodes operand k of the entry. */
ad_operand ad_entry_operand(const ad_tape *tape, const ad_entry *entry, size_t k);

/* A binary search among `count` items of `size` bytes, which are sorted by the node number that is
 * their first field. Returns how many have a number of at most `node`. */
size_t ad_count_up_to(const void *items, size_t count, size_t size, uint64_t node);

/* The last call at or before the node. There must be one. */
const ad_call *ad_tape_call_at(const ad_tape *tape, uint64_t node);

/* The name of the entry's operation or call, for messages. */
const char *ad_entry_name(const ad_tape *tape, const ad_entry *entry);

/* The index of the label of the region that holds the node, or 0. */
uint32_t ad_tape_label_at(const ad_tape *tape, uint64_t node);

/* Computes the value of every node by running the tape again. The caller frees the array. */
ad_status ad_tape_values(const ad_tape *tape, double **values);

#endif
