/* The point-to-point calls. Each is a request with a send and a receive, either of which may be
 * with MPI_PROC_NULL. A blocking call starts such a request and completes it at once. */
#include "mpi/transfer.h"

/* The send or the receive of a call, as the user gave it. */
typedef struct transfer_end {
    ad_mpi_buffer buffer;
    int rank, tag;
} transfer_end;

#define NO_TRANSFER ((transfer_end){.rank = MPI_PROC_NULL})

struct ad_mpi_request {
    ad_mpi_communicator *communicator; /* held; NULL if the request failed before it started */
    /* the number of the epoch (endpoint.h) in which it started */
    uint64_t epoch;
    ad_mpi_buffer buffer;    /* the destination, as given */
    ad_user_buffer received; /* the destination, opened */
    ad_pending out, in;
};

static ad_status check_end(const ad_mpi_communicator *communicator, transfer_end given,
                           bool receives)
{
    if (given.rank != MPI_PROC_NULL && !(receives && given.rank == MPI_ANY_SOURCE) &&
        (given.rank < 0 || given.rank >= communicator->size))
        return ad_fail(AD_ERROR_ARGUMENT, "the %s is %d; give a rank from 0 to %d",
                       receives ? "source" : "destination", given.rank, communicator->size - 1);
    if (given.tag < 0 && !(receives && given.tag == MPI_ANY_TAG))
        return ad_fail(AD_ERROR_ARGUMENT, "the tag is %d; give one that is not negative",
                       given.tag);
    return AD_OK;
}

/* Opens the receive and starts the send. The caller disposes of the request, also on failure. */
static ad_status start(ad_mpi_request *request, ad_mpi_communicator *communicator, transfer_end out,
                       transfer_end in)
{
    *request = (ad_mpi_request){0};
    ad_route route = {
        .communicator = communicator, .kind = AD_ENVELOPE_POINT_TO_POINT, .tag = out.tag};
    AD_TRY(ad_communication_begin(communicator, &route.recorded));
    AD_TRY(check_end(communicator, out, false));
    AD_TRY(check_end(communicator, in, true));
    request->communicator = ad_communicator_hold(communicator);
    request->epoch = communicator->endpoint->agreements;
    if (in.rank != MPI_PROC_NULL) {
        request->buffer = in.buffer;
        AD_TRY(ad_user_buffer_open(in.buffer, true, &request->received));
        request->in = (ad_pending){.kind = AD_ENVELOPE_POINT_TO_POINT,
                                   .communicator = communicator,
                                   .peer = in.rank < 0 ? in.rank : communicator->members[in.rank],
                                   .tag = in.tag};
        ad_message_expect(communicator->endpoint, &request->in);
    }
    if (out.rank == MPI_PROC_NULL)
        return AD_OK;
    AD_SCOPED_USER_BUFFER sent = {0};
    AD_TRY(ad_user_buffer_open(out.buffer, false, &sent));
    return ad_transfer_post(&route, &sent, out.rank, &request->out);
}

/* Waits for the receive and the send, and unpacks what was received. */
static ad_status complete(ad_mpi_request *request, ad_mpi_origin *origin)
{
    ad_endpoint *endpoint = request->communicator->endpoint;
    ad_route route = {.communicator = request->communicator, .kind = AD_ENVELOPE_POINT_TO_POINT};
    AD_TRY(ad_communication_begin(route.communicator, &route.recorded));
    AD_SCOPED_MESSAGE *message = NULL;
    if (request->in.open)
        AD_TRY(ad_pending_wait(endpoint, &request->in, &message));
    if (request->out.open)
        AD_TRY(ad_pending_wait(endpoint, &request->out, NULL));
    if (!message)
        return AD_OK;
    if (origin)
        *origin = (ad_mpi_origin){.source = message->envelope.source, .tag = message->envelope.tag};
    AD_TRY(ad_user_buffer_check(&request->received, message, route.recorded));
    return ad_transfer_deliver(&route, &request->received, message);
}

static void dispose(ad_mpi_request *request)
{
    if (!request->communicator)
        return;
    ad_pending_abandon(request->communicator->endpoint, &request->in);
    ad_pending_abandon(request->communicator->endpoint, &request->out);
    ad_user_buffer_close(&request->received);
    ad_communicator_drop(request->communicator);
}

static void clear_origin(ad_mpi_origin *origin)
{
    if (origin)
        *origin = (ad_mpi_origin){.source = MPI_PROC_NULL, .tag = MPI_ANY_TAG};
}

/* The body of every blocking call. */
static ad_status exchange(ad_mpi_communicator *communicator, transfer_end out, transfer_end in,
                          ad_mpi_origin *origin)
{
    ad_mpi_request request;
    clear_origin(origin);
    ad_status status = start(&request, communicator, out, in);
    if (status == AD_OK)
        status = complete(&request, origin);
    status = ad_communication_end(communicator, status);
    dispose(&request);
    return ad_poison_on_failure(in.buffer, status);
}

static ad_status make_request(ad_mpi_communicator *communicator, transfer_end out, transfer_end in,
                              ad_mpi_request **request)
{
    if (!request)
        return ad_fail(AD_ERROR_ARGUMENT, "the place for the request must not be NULL");
    *request = malloc(sizeof **request);
    if (!*request)
        return ad_fail_memory();
    const ad_status status = start(*request, communicator, out, in);
    if (status != AD_OK) {
        dispose(*request);
        free(*request);
        *request = NULL;
    }
    return status;
}

/* The body of every non-blocking call. */
static ad_status begin(ad_mpi_communicator *communicator, transfer_end out, transfer_end in,
                       ad_mpi_request **request)
{
    const ad_status status = make_request(communicator, out, in, request);
    return ad_poison_on_failure(in.buffer, ad_communication_end(communicator, status));
}

/* A request from an earlier epoch fails on this rank alone. Its scalars are not filled with NaN,
 * since they may no longer exist. */
static ad_status wait_one(ad_mpi_request *request, ad_mpi_origin *origin)
{
    if (request->epoch != request->communicator->endpoint->agreements)
        return ad_tape_keep_error_(ad_fail(AD_ERROR_STATE,
                                           "the request has expired; wait for it before the next "
                                           "ad_tape_end, sweep or other agreement"));
    return ad_poison_on_failure(
        request->buffer, ad_communication_end(request->communicator, complete(request, origin)));
}

ad_status ad_mpi_wait(ad_mpi_request **requests, size_t count, ad_mpi_origin *origins)
{
    if (count && !requests)
        return ad_tape_keep_error_(ad_fail_null("the requests"));
    ad_status status = AD_OK;
    for (size_t k = 0; k < count; k++) {
        ad_mpi_origin *origin = origins ? &origins[k] : NULL;
        clear_origin(origin);
        if (!requests[k])
            continue;
        const ad_status waited = wait_one(requests[k], origin);
        status = waited == AD_OK ? status : waited;
        dispose(requests[k]);
        free(requests[k]);
        requests[k] = NULL;
    }
    return status;
}

ad_status ad_mpi_send(ad_mpi_communicator *communicator, ad_mpi_buffer buffer, int destination,
                      int tag)
{
    return exchange(communicator, (transfer_end){buffer, destination, tag}, NO_TRANSFER, NULL);
}

ad_status ad_mpi_receive(ad_mpi_communicator *communicator, ad_mpi_buffer buffer, int source,
                         int tag, ad_mpi_origin *origin)
{
    return exchange(communicator, NO_TRANSFER, (transfer_end){buffer, source, tag}, origin);
}

ad_status ad_mpi_send_receive(ad_mpi_communicator *communicator, ad_mpi_buffer sent,
                              int destination, int send_tag, ad_mpi_buffer received, int source,
                              int receive_tag, ad_mpi_origin *origin)
{
    return exchange(communicator, (transfer_end){sent, destination, send_tag},
                    (transfer_end){received, source, receive_tag}, origin);
}

ad_status ad_mpi_send_begin(ad_mpi_communicator *communicator, ad_mpi_buffer buffer,
                            int destination, int tag, ad_mpi_request **request)
{
    return begin(communicator, (transfer_end){buffer, destination, tag}, NO_TRANSFER, request);
}

ad_status ad_mpi_receive_begin(ad_mpi_communicator *communicator, ad_mpi_buffer buffer, int source,
                               int tag, ad_mpi_request **request)
{
    return begin(communicator, NO_TRANSFER, (transfer_end){buffer, source, tag}, request);
}

ad_status ad_mpi_send_receive_begin(ad_mpi_communicator *communicator, ad_mpi_buffer sent,
                                    int destination, int send_tag, ad_mpi_buffer received,
                                    int source, int receive_tag, ad_mpi_request **request)
{
    return begin(communicator, (transfer_end){sent, destination, send_tag},
                 (transfer_end){received, source, receive_tag}, request);
}
