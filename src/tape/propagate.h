/* The inner loops of the reverse sweep. They know nothing of calls. */
#ifndef AD_TAPE_PROPAGATE_H
#define AD_TAPE_PROPAGATE_H

#include "tape/storage.h"

/* Passes the adjoints of the nodes from `begin` up to `end` on to their operands, last node
 * first. Neither bound may lie among the records of one node. */
void ad_propagate(const ad_tape *tape, double *adjoints, uint64_t begin, uint64_t end);

/* The same, and leaves those nodes' adjoints at 0. */
void ad_propagate_and_clear(const ad_tape *tape, double *adjoints, uint64_t begin, uint64_t end);

#endif
