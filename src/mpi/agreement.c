/* An error agreement (agreement.h) takes two allreduces. Only if they show that something is still
 * under way are the queues drained, and only after a failure is its text broadcast. */
#include "mpi/agreement.h"

#include "mpi/matching.h"

#include <stdio.h>
#include <string.h>

/* What each rank contributes. All fields are reduced with MPI_MAX, so a minimum is found as the
 * maximum of the negation. */
typedef struct votes {
    int64_t position, negated_position; /* the point of agreement and the tape's key, together */
    int64_t negated_failed_rank;        /* a rank that did not fail gives the number of ranks */
    int64_t is_freeing;
} votes;

/* Reduces the votes while it goes on receiving. A rank that is kept waiting sends notices: another
 * may be waiting for a message that this one will never send, and can then fail. */
static ad_status collect_votes(ad_endpoint *endpoint, votes *all)
{
    MPI_Request request;
    AD_TRY(ad_mpi_status(endpoint, MPI_Iallreduce(MPI_IN_PLACE, all, sizeof *all / sizeof(int64_t),
                                                  MPI_INT64_T, MPI_MAX, endpoint->comm, &request)));
    const double deadline = MPI_Wtime() + ad_endpoint_timeout(endpoint);
    for (int done = 0; !done && !endpoint->broken;) {
        ad_endpoint_poll(endpoint);
        if (endpoint->failure.status == AD_OK && MPI_Wtime() > deadline)
            ad_endpoint_send_notices(endpoint);
        ad_endpoint_fail(endpoint,
                         ad_mpi_status(endpoint, MPI_Test(&request, &done, MPI_STATUS_IGNORE)));
    }
    return endpoint->broken ? ad_endpoint_check(endpoint) : AD_OK;
}

/* Receives and discards everything that was sent in this epoch. The barrier keeps a faster rank's
 * messages of the next epoch from being discarded too. */
static ad_status drain(ad_endpoint *endpoint)
{
    int64_t expected;
    endpoint->draining = true;
    AD_TRY(ad_mpi_status(endpoint, MPI_Reduce_scatter_block(endpoint->sent, &expected, 1,
                                                            MPI_INT64_T, MPI_SUM, endpoint->comm)));
    while (endpoint->arrived < expected && !endpoint->broken)
        ad_endpoint_poll(endpoint);
    if (endpoint->broken)
        return ad_endpoint_check(endpoint);
    if (endpoint->notice_sent)
        AD_TRY(ad_mpi_status(
            endpoint, MPI_Waitall(endpoint->size, endpoint->notice_requests, MPI_STATUSES_IGNORE)));
    ad_endpoint_clear(endpoint);
    return ad_mpi_status(endpoint, MPI_Barrier(endpoint->comm));
}

/* `balance` is the number of messages, over all ranks, that were sent and not received. */
static ad_status decide_status(ad_endpoint *endpoint, const votes *all, int64_t balance)
{
    static const char *const point_names[AD_AGREEMENT_POINT_COUNT] = {
        "ad_mpi_agree",         "ad_tape_end",
        "the start of a sweep", "the end of a sweep",
        "the start of a batch", "the end of a batch",
        "ad_mpi_select_device", "ad_mpi_communicator_free"};
    if (-all->negated_failed_rank < endpoint->size) {
        AD_TRY(ad_mpi_status(endpoint,
                             MPI_Bcast(&endpoint->failure, sizeof endpoint->failure, MPI_BYTE,
                                       (int)-all->negated_failed_rank, endpoint->comm)));
        return ad_endpoint_check(endpoint);
    }
    if (all->position != -all->negated_position)
        return ad_fail(AD_ERROR_STATE,
                       "the ranks are out of step: one is at %s, and another at %s, or on another "
                       "tape; let all ranks join, end and sweep their tapes in the same order",
                       point_names[all->position % AD_AGREEMENT_POINT_COUNT],
                       point_names[-all->negated_position % AD_AGREEMENT_POINT_COUNT]);
    if (balance != 0)
        return ad_fail(AD_ERROR_STATE,
                       "a message was sent but not received before %s; receive every message, and "
                       "wait for every request, before it",
                       point_names[all->position % AD_AGREEMENT_POINT_COUNT]);
    return AD_OK;
}

static ad_status run_agreement(ad_endpoint *endpoint, votes *all)
{
    AD_TRY(endpoint->broken ? ad_endpoint_check(endpoint) : collect_votes(endpoint, all));
    int64_t sums[] = {endpoint->notice_sent, endpoint->balance};
    AD_TRY(ad_mpi_status(
        endpoint, MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_INT64_T, MPI_SUM, endpoint->comm)));
    const int64_t ranks_with_notices = sums[0], unreceived = sums[1];
    if (ranks_with_notices || unreceived)
        AD_TRY(drain(endpoint));
    ad_endpoint_clear(endpoint);
    return decide_status(endpoint, all, unreceived);
}

static void reset_epoch_state(ad_endpoint *endpoint)
{
    endpoint->failure.status = AD_OK;
    endpoint->failed_first = false;
    endpoint->notice_sent = false;
    endpoint->draining = false;
    endpoint->arrived = 0;
    endpoint->from_self = 0;
    endpoint->balance = 0;
    memset(endpoint->finished, 0, (size_t)endpoint->size * sizeof *endpoint->finished);
    memset(endpoint->sent, 0, (size_t)endpoint->size * sizeof *endpoint->sent);
}

ad_status ad_agree(ad_endpoint *endpoint, ad_agreement_point point, uint64_t key, ad_status status)
{
    ad_endpoint_fail(endpoint, status);
    const int64_t position = (int64_t)(key * AD_AGREEMENT_POINT_COUNT + point);
    votes all = {.position = position,
                 .negated_position = -position,
                 .negated_failed_rank = -(endpoint->failed_first ? endpoint->rank : endpoint->size),
                 .is_freeing = point == AD_AT_FREE};
    status = run_agreement(endpoint, &all);
    endpoint->epoch = AD_EPOCH_PLAIN;
    endpoint->agreements++;
    /* A rank that frees the communicator will come to no further agreement. */
    if (all.is_freeing)
        endpoint->broken = true;
    if (endpoint->broken) {
        endpoint->failure.status = status;
        (void)snprintf(endpoint->failure.message, AD_MESSAGE_SIZE, "%s", ad_last_error());
    } else {
        reset_epoch_state(endpoint);
    }
    return status;
}
