#ifndef AD_MPI_AGREEMENT_H
#define AD_MPI_AGREEMENT_H

#include "mpi/endpoint.h"

/* Where a rank is when it agrees. All must be at the same place. */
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

/* Ends the period, and begins a plain one. `key` names a recording, or is 0. */
ad_status ad_agree(ad_endpoint *endpoint, ad_agreement_point point, uint64_t key, ad_status status);

#endif
