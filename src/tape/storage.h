/* The memory of a tape's records and adjoints, and the caps that ad_tape_set_limits puts on it. A
 * tape keeps its memory from one recording to the next. */
#ifndef AD_TAPE_STORAGE_H
#define AD_TAPE_STORAGE_H

#include "tape/tape.h"

/* Moves the cursor of the current recording, whose block is full, to the next block. Fails if a cap
 * has been reached, or if memory is short. */
ad_status ad_storage_grow(ad_tape *tape);

/* Counts memory that the current recording holds outside its records against its cap. Fails if that
 * would pass the cap. */
ad_status ad_storage_charge(ad_tape *tape, size_t bytes);

/* How many nodes both of the tape's caps allow. */
uint64_t ad_storage_nodes_allowed(const ad_tape *tape);

/* Changes the cap on the nodes of the current recording, to no fewer than it has. */
void ad_storage_cap_nodes(ad_tape *tape, uint64_t max_nodes);

/* Empties the tape for a new recording, and frees the memory that the caps do not allow. */
void ad_storage_rewind(ad_tape *tape);

/* Frees all of the memory, as the tape is freed. */
void ad_storage_free(ad_tape *tape);

/* Provides an adjoint of 0 for each node. The array belongs to the tape, and the next call reuses
 * it. */
ad_status ad_storage_adjoints(ad_tape *tape, double **adjoints);

/* The block that holds this node of the recording. */
const ad_tape_block *ad_storage_block_of(const ad_tape *tape, uint64_t node);

#endif
