/* The ranks of a whole communicator, their failures and their agreements.
 *
 * Agreements cut time into periods. A rank that fails sends every other a notice, which ends
 * their waits; from then on nobody sends or waits. The next agreement picks one failure,
 * receives what is still under way, and leaves all ranks as new. */
#ifndef AD_MPI_ENDPOINT_H
#define AD_MPI_ENDPOINT_H

#include "base/macros.h"

#include <adtape/detail/extension.h>
#include <adtape/mpi.h>
#include <stdlib.h>
#include <sys/queue.h>

typedef enum ad_epoch_kind {
    AD_EPOCH_PLAIN,
    AD_EPOCH_RECORDING,
    AD_EPOCH_SWEEP,
    AD_EPOCH_FREED
} ad_epoch_kind;

typedef enum ad_envelope_kind {
    AD_ENVELOPE_NOTICE,
    AD_ENVELOPE_POINT_TO_POINT,
    AD_ENVELOPE_COLLECTIVE,
    AD_ENVELOPE_ADJOINT
} ad_envelope_kind;

/* Its sender sends nothing more in this period. AD_OK means that it is waiting to agree. */
typedef struct ad_notice {
    ad_envelope_kind kind;
    ad_status status;
    char message[AD_MESSAGE_SIZE];
} ad_notice;

typedef struct ad_endpoint {
    MPI_Comm comm; /* a duplicate, which returns its errors */
    int rank, size;
    size_t references;
    bool takes_device_pointers;
    /* MPI has failed, or a rank has left, so the failure lasts and nothing more is waited for. */
    bool broken;

    ad_epoch_kind epoch;
    uint64_t agreements; /* so far, which is the same on all ranks */
    uint64_t next_serial;
    int next_context;

    /* Of this period. */
    ad_notice failure;
    bool failed_first, notice_sent; /* the failure is this rank's own; it has sent `notice` */
    bool draining;                  /* the verdict is in, so what still comes is thrown away */
    ad_notice notice;
    MPI_Request *notice_requests;
    bool *finished;                      /* by rank: its notice has come */
    int64_t *sent;                       /* by rank: envelopes and notices */
    int64_t arrived, from_self, balance; /* balance: parcels sent, less parcels taken */

    TAILQ_HEAD(, ad_message) unexpected, in_flight;
    TAILQ_HEAD(, ad_pending) pending;
    void *discard_buffer; /* for one piece of a payload that nobody can keep */
} ad_endpoint;

/* For ad_fail, since the core does not export its own. */
__attribute__((cold, format(printf, 1, 2))) void ad_mpi_error_set(const char *format, ...);
#define ad_error_set ad_mpi_error_set

/* The status for a result of MPI. `team` may be NULL. */
ad_status ad_mpi_status(ad_endpoint *endpoint, int code);

/* Collective. It takes the duplicate, and frees it on failure. */
ad_status ad_endpoint_new(MPI_Comm comm, ad_endpoint **endpoint);
ad_endpoint *ad_endpoint_hold(ad_endpoint *endpoint);
void ad_endpoint_drop(ad_endpoint *endpoint);

/* The period's failure, if there is one, with its message. */
ad_status ad_endpoint_check(const ad_endpoint *endpoint);

/* Tells all ranks of a failure, unless one is known already, and returns the known one. AD_OK
 * is passed on. */
ad_status ad_endpoint_fail(ad_endpoint *endpoint, ad_status status);

void ad_endpoint_send_notices(ad_endpoint *endpoint);

/* How long a rank waits before it does something about it, in seconds. */
double ad_endpoint_timeout(const ad_endpoint *endpoint);

#endif
