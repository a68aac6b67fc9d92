#ifndef AD_MPI_COMMUNICATOR_H
#define AD_MPI_COMMUNICATOR_H

#include "mpi/endpoint.h"

struct ad_mpi_communicator {
    ad_endpoint *endpoint;
    size_t references;
    int context; /* 0 for the whole */
    int rank, size;
    int members[]; /* each one's rank in the team */
};

/* The first and the last step of each public call that communicates. */
ad_status ad_communication_begin(const ad_mpi_communicator *communicator, bool *recorded);
ad_status ad_communication_end(const ad_mpi_communicator *communicator, ad_status status);

/* Refuses a part, and any period but a plain one. */
ad_status ad_communicator_check_idle(const ad_mpi_communicator *communicator, const char *caller);

ad_mpi_communicator *ad_communicator_hold(ad_mpi_communicator *communicator);
void ad_communicator_drop(ad_mpi_communicator *communicator);

#endif
