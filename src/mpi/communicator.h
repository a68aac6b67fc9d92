/* Communicators, and the checks with which the public calls begin and end. */
#ifndef AD_MPI_COMMUNICATOR_H
#define AD_MPI_COMMUNICATOR_H

#include "mpi/endpoint.h"

/* Either the whole, which ad_mpi_communicator_new makes, or a part of it. All of them send
 * through the whole's endpoint, and the context keeps their messages apart. */
struct ad_mpi_communicator {
    ad_endpoint *endpoint;
    size_t references; /* the user's, and one for each open request */
    int context;       /* 0 for the whole */
    int rank, size;
    int members[]; /* for each rank of this communicator, its rank in the whole */
};

/* The first step of each public call that communicates. It fails if the epoch or the recording has
 * failed, or if the recording has not joined. *recorded tells whether a recording is open. */
ad_status ad_communication_begin(const ad_mpi_communicator *communicator, bool *recorded);

/* The last step of such a call. It reports a failure to all ranks and keeps it on the tape, and
 * returns the failure that stands. The communicator may be NULL. */
ad_status ad_communication_end(const ad_mpi_communicator *communicator, ad_status status);

/* Fails unless the communicator is the whole, and no recording or sweep is using it. */
ad_status ad_communicator_check_idle(const ad_mpi_communicator *communicator, const char *caller);

/* Add and remove a reference. Dropping NULL does nothing. */
ad_mpi_communicator *ad_communicator_hold(ad_mpi_communicator *communicator);
void ad_communicator_drop(ad_mpi_communicator *communicator);

#endif
