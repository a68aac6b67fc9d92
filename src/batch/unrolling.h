/* Chooses whether a batch runs its program's loops as they are, or unrolled. */
#ifndef AD_BATCH_UNROLLING_H
#define AD_BATCH_UNROLLING_H

#include "batch/bind_batch.h"

/* Writes the program's function with its loops unrolled, if that is likely to run faster for these
 * views. Otherwise *unrolled stays empty. It must be empty on entry. */
ad_status ad_batch_unroll(const ad_program *program, const ad_batch_signature *signature,
                          ad_ir *unrolled);

#endif
