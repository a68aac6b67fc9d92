/* Error agreement: the collective step after which all ranks have the same status, and no message
 * is under way.
 *
 * For example, rank 1 runs out of memory while rank 0 waits for its message. Rank 1 sends notices
 * (endpoint.h), so the wait of rank 0 fails. Both go on to ad_tape_end and agree there: both return
 * "rank 1: out of memory", and can begin a new recording. */
#ifndef AD_MPI_AGREEMENT_H
#define AD_MPI_AGREEMENT_H

#include "mpi/endpoint.h"

/* The places at which ranks agree. It is an error for two ranks to meet at different ones. */
typedef enum ad_agreement_point {
    AD_AT_AGREE,
    AD_AT_TAPE_END,
    AD_AT_SWEEP_BEGIN,
    AD_AT_SWEEP_END,
    AD_AT_BATCH_BEGIN,
    AD_AT_BATCH_END,
    AD_AT_SELECT_DEVICE,
    AD_AT_FREE,
    AD_AGREEMENT_POINT_COUNT
} ad_agreement_point;

/* Contributes this rank's `status`, and returns the one that all ranks agree on: the failure of the
 * lowest rank that failed by itself, or an error if the ranks are at different points or a message
 * was never received. The current *epoch*, the time since the last agreement, ends, and an
 * AD_EPOCH_PLAIN begins. `key` is the number of the epoch in which the tape concerned was recorded,
 * or 0 if there is no tape. */
ad_status ad_agree(ad_endpoint *endpoint, ad_agreement_point point, uint64_t key, ad_status status);

#endif
