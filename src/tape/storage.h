/* A tape's memory. */
#ifndef AD_TAPE_STORAGE_H
#define AD_TAPE_STORAGE_H

#include "tape/tape.h"

/* Gives the current recording's cursor room for at least one record. */
ad_status ad_storage_grow(ad_tape *tape);

/* Counts memory outside the records against the current recording's cap. */
ad_status ad_storage_charge(ad_tape *tape, size_t bytes);

/* Forgets the records, and returns what memory the caps no longer allow. */
void ad_storage_rewind(ad_tape *tape);
void ad_storage_free(ad_tape *tape);

/* An adjoint of 0 for each node. */
ad_status ad_storage_adjoints(ad_tape *tape, double **adjoints);

const ad_tape_block *ad_storage_block_of(const ad_tape *tape, uint64_t node);

#endif
