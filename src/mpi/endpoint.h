/* An *endpoint* is one rank's state for a whole communicator and all of its parts (communicator.h):
 * the queues of messages, and the failure that is known so far.
 *
 * MPI cannot end a wait because another rank has failed, so this library does that itself. A rank
 * that fails sends every other rank a *notice*. A rank that receives one stops sending and waiting,
 * and returns the failure from each call until the next error agreement (agreement.h) clears it.
 * The time between two agreements is called an *epoch*. */
#ifndef AD_MPI_ENDPOINT_H
#define AD_MPI_ENDPOINT_H

#include "base/macros.h"

#include <adtape/detail/extension.h>
#include <adtape/mpi.h>
#include <stdlib.h>
#include <sys/queue.h>

/* What the ranks are doing in an epoch. */
typedef enum ad_epoch_kind {
    AD_EPOCH_PLAIN,     /* communicating, with no tape involved */
    AD_EPOCH_RECORDING, /* from ad_mpi_join to ad_tape_end */
    AD_EPOCH_SWEEP,     /* sweeping a tape that has joined */
    AD_EPOCH_FREED      /* the communicator is freed, but tapes or parts still hold the endpoint */
} ad_epoch_kind;

/* The first field of both an ad_notice and an ad_envelope (matching.h), by which the receiver tells
 * them apart. Messages of different kinds never match each other's receives. */
typedef enum ad_envelope_kind {
    AD_ENVELOPE_NOTICE,
    AD_ENVELOPE_POINT_TO_POINT,
    AD_ENVELOPE_COLLECTIVE,
    AD_ENVELOPE_ADJOINT
} ad_envelope_kind;

/* Announces that its sender will send nothing more in this epoch. The status is the sender's
 * failure, or AD_OK if the sender is only waiting at an agreement. */
typedef struct ad_notice {
    ad_envelope_kind kind;
    ad_status status;
    char message[AD_MESSAGE_SIZE];
} ad_notice;

/* Counts references, since tapes and parts may outlive the communicator that made it. */
typedef struct ad_endpoint {
    MPI_Comm comm; /* our duplicate of the user's, on which MPI returns errors and does not abort */
    int rank, size;
    size_t references;
    bool takes_device_pointers; /* MPI can send from, and receive into, CUDA memory */
    /* MPI has failed, or a rank has freed the communicator. The failure is then permanent. */
    bool broken;

    ad_epoch_kind epoch;
    uint64_t agreements;  /* the count so far, which numbers the epoch alike on all ranks */
    uint64_t next_serial; /* for the next message from this rank */
    int next_context;     /* the lowest that no communicator of this rank has used */

    /* The state of the current epoch, which each agreement resets. */
    ad_notice failure; /* the first that this rank met or heard of; AD_OK if there is none */
    bool failed_first; /* that failure is this rank's own */
    bool draining;     /* the agreement is under way, so what still arrives is discarded */
    bool notice_sent;
    ad_notice notice;             /* the send buffer of this rank's notices */
    MPI_Request *notice_requests; /* by rank */
    bool *finished;               /* by rank: its notice has arrived */
    int64_t *sent;                /* by rank: how many envelopes and notices were sent to it */
    int64_t arrived, from_self;   /* how many of those came from any rank, and from this one */
    int64_t balance; /* messages sent less messages received; over all ranks it must sum to 0 */

    TAILQ_HEAD(, ad_message) unexpected; /* arrived before any receive that matches them */
    TAILQ_HEAD(, ad_message) in_flight;  /* nobody waits for them, but MPI may still use them */
    TAILQ_HEAD(, ad_pending) pending;    /* the open sends and receives, oldest first */
    /* Room for one fragment of a payload (matching.h). It is made ahead, so that discarding needs
     * no memory. */
    void *discard_buffer;
} ad_endpoint;

/* Sets the text of ad_last_error. The macro ad_fail calls it in place of the core library's
 * function, which is not exported. */
__attribute__((cold, format(printf, 1, 2))) void ad_mpi_error_set(const char *format, ...);
#define ad_error_set ad_mpi_error_set

/* Converts an MPI return code to a status. An error marks the endpoint as broken, unless that is
 * NULL. */
ad_status ad_mpi_status(ad_endpoint *endpoint, int code);

/* Makes an endpoint on every rank of `comm`, or on none. It is collective. It takes ownership of
 * `comm`, and frees it on failure. */
ad_status ad_endpoint_new(MPI_Comm comm, ad_endpoint **endpoint);

/* Add and remove a reference. The last drop frees the endpoint, but not its MPI communicator.
 * Dropping NULL does nothing. */
ad_endpoint *ad_endpoint_hold(ad_endpoint *endpoint);
void ad_endpoint_drop(ad_endpoint *endpoint);

/* Returns the epoch's failure and sets ad_last_error to its text, or returns AD_OK. */
ad_status ad_endpoint_check(const ad_endpoint *endpoint);

/* Makes `status` the epoch's failure and tells all ranks, unless a failure is known already.
 * Returns the epoch's failure. Given AD_OK, it does nothing and returns AD_OK. */
ad_status ad_endpoint_fail(ad_endpoint *endpoint, ad_status status);

/* Sends this rank's notice to all others, at most once in an epoch. It does not wait. */
void ad_endpoint_send_notices(ad_endpoint *endpoint);

/* The seconds after which a rank stops waiting for a send to complete, or tells the others that it
 * is waiting at an agreement. Neither is a failure. */
double ad_endpoint_timeout(const ad_endpoint *endpoint);

#endif
