/* Communicators, and the checks with which the public calls begin and end. */
#ifndef AD_MPI_COMMUNICATOR_H
#define AD_MPI_COMMUNICATOR_H

#include "mpi/endpoint.h"

/* Either the *whole* communicator, which ad_mpi_communicator_new makes, or a *part*, which has some
 * of its ranks. All of them send through the whole's endpoint (endpoint.h). Each has a different
 * *context*, a number that keeps their messages apart. */
struct ad_mpi_communicator {
    ad_endpoint *endpoint;
    size_t references; /* the user's, and one for each open request */
    int context;       /* 0 for the whole */
    int rank, size;
    int members[]; /* for each rank of this communicator, its rank in the whole */
};

/* The first step of each public call that communicates. It fails if this rank has met or heard of a
 * failure since the last error agreement, if the recording has failed, or if ad_mpi_join was not
 * called for the recording. *recorded tells whether a recording is open. */
ad_status ad_communication_begin(const ad_mpi_communicator *communicator, bool *recorded);

/* The last step of such a call. It reports a failure to all ranks and keeps it on the tape, and
 * returns the first failure that this rank knows of. The communicator may be NULL. */
ad_status ad_communication_end(const ad_mpi_communicator *communicator, ad_status status);

/* Fails unless the communicator is the whole, and no recording or sweep is using it. */
ad_status ad_communicator_check_idle(const ad_mpi_communicator *communicator, const char *caller);

/* Add and remove a reference. Dropping NULL does nothing. */
ad_mpi_communicator *ad_communicator_hold(ad_mpi_communicator *communicator);
void ad_communicator_drop(ad_mpi_communicator *communicator);

#endif
