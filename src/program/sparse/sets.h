/* Sets of a matrix's inputs, for the detection of its pattern.
 *
 * Small sets are written out. A larger one is only known as the union of two others, and is
 * searched when an output needs it: writing out each partial sum of a long sum would take quadratic
 * time. An *open* set may get more members later, which all unions with it then have too. So a loop
 * that feeds a set back into itself needs no iteration. */
#ifndef AD_PROGRAM_SPARSE_SETS_H
#define AD_PROGRAM_SPARSE_SETS_H

#include "program/sparse/pattern.h"

/* A set, by its index in ad_input_sets.nodes. */
typedef uint32_t ad_input_set;

enum {
    AD_NO_INPUTS = 0
};

typedef struct ad_input_set_node {
    size_t first;       /* the position of its first member in ad_input_sets.members */
    uint32_t count;     /* of its members, or 0 if it is not written out */
    uint32_t seen;      /* the last row whose search came here, plus one */
    ad_input_set of[2]; /* the sets that it is the union of */
} ad_input_set_node;

/* All the sets of one detection, and the entries that it has found. */
typedef struct ad_input_sets {
    AD_VECTOR(ad_input_set_node) nodes;
    AD_VECTOR(int32_t) members;      /* sorted within each set */
    AD_VECTOR(ad_input_set) pending; /* the sets that a search has yet to visit */
    AD_VECTOR(ad_position) positions;
    uint32_t *listed; /* by input: the last row that has it, plus one */
    bool failed;      /* memory ran short, and from then on new sets are empty */
} ad_input_sets;

/* Starts with the empty set. The sets must be all-zero bytes, and be freed after a failure too. */
ad_status ad_input_sets_open(ad_input_sets *sets, size_t inputs);
void ad_input_sets_free(ad_input_sets *sets);

/* The set of one input. */
ad_input_set ad_set_of_input(ad_input_sets *sets, int32_t input);

/* The union of two sets. That is one of the two, if it is seen to hold the other. */
ad_input_set ad_set_union(ad_input_sets *sets, ad_input_set a, ad_input_set b);

/* An open set that holds `start`, and the adding of another set to such a one. */
ad_input_set ad_set_open(ad_input_sets *sets, ad_input_set start);
void ad_set_extend(ad_input_sets *sets, ad_input_set open, ad_input_set more);

/* Adds a position in this row for each member of the set. */
void ad_set_list_row(ad_input_sets *sets, int32_t row, ad_input_set set);

#endif
