/* The queues and the progress loop behind matching.h. */
#include "mpi/matching.h"

int64_t ad_shape_size(const ad_shape *shape)
{
    int64_t size = 1;
    for (int d = 0; d < shape->rank; d++)
        size *= shape->extents[d];
    return size;
}

static size_t bytes_of(const ad_payload_format *format)
{
    return (size_t)ad_shape_size(&format->shape) * ad_element_bytes(format->type);
}

static int fragment_bytes(size_t bytes, size_t offset)
{
    return (int)AD_MIN(bytes - offset, (size_t)AD_FRAGMENT_BYTES);
}

ad_status ad_message_new(const ad_endpoint *endpoint, const ad_envelope *envelope,
                         ad_message **message)
{
    const ad_payload_format *format = &envelope->format;
    ad_view_spec spec = {.rank = format->shape.rank, .type = format->type};
    for (int d = 0; d < spec.rank; d++)
        spec.extents[d] = format->shape.extents[d];
    if (format->space == AD_CUDA && endpoint->takes_device_pointers &&
        ad_space_check(AD_CUDA) == AD_OK)
        spec.space = AD_CUDA;
    /* One for the envelope, and one for each fragment, of which the last may be partial. */
    const size_t requests = 2 + bytes_of(format) / AD_FRAGMENT_BYTES;
    ad_message *made = malloc(sizeof *made + requests * sizeof(MPI_Request));
    *message = NULL;
    if (!made)
        return ad_fail_memory();
    *made = (ad_message){.envelope = *envelope};
    const ad_status status = ad_view_new(&spec, &made->payload);
    if (status == AD_OK)
        *message = made;
    else
        free(made);
    return status;
}

static bool is_on_device(const ad_message *message)
{
    return ad_view_describe(message->payload)->space == AD_CUDA;
}

void ad_message_free(ad_message **message)
{
    if (!*message)
        return;
    if (is_on_device(*message))
        (void)ad_fence();
    ad_view_free((*message)->payload);
    free(*message);
    *message = NULL;
}

/* MPI knows nothing of CUDA streams, on which the payload may still be being zeroed or filled. */
static ad_status fence_payload(const ad_message *message)
{
    return is_on_device(message) ? ad_fence() : AD_OK;
}

/* Whether MPI has finished with the message. It is false once MPI has failed. */
static bool is_complete(ad_endpoint *endpoint, ad_message *message)
{
    int done = 0;
    const int code =
        MPI_Testall(message->request_count, message->requests, &done, MPI_STATUSES_IGNORE);
    return ad_endpoint_fail(endpoint, ad_mpi_status(endpoint, code)) == AD_OK && done;
}

static ad_status start_fragments(ad_endpoint *endpoint, ad_message *message, bool incoming)
{
    char *const data = ad_view_data(message->payload);
    const size_t bytes = bytes_of(&message->envelope.format);
    for (size_t at = 0; at < bytes; at += AD_FRAGMENT_BYTES) {
        MPI_Request *request = &message->requests[message->request_count];
        const int count = fragment_bytes(bytes, at), peer = message->peer;
        AD_TRY(ad_mpi_status(endpoint, incoming
                                           ? MPI_Irecv(data + at, count, MPI_BYTE, peer,
                                                       AD_TAG_FRAGMENT, endpoint->comm, request)
                                           : MPI_Isend(data + at, count, MPI_BYTE, peer,
                                                       AD_TAG_FRAGMENT, endpoint->comm, request)));
        message->request_count++;
    }
    return AD_OK;
}

static void open_pending(ad_endpoint *endpoint, ad_pending *pending)
{
    pending->open = true;
    TAILQ_INSERT_TAIL(&endpoint->pending, pending, link);
}

ad_status ad_message_send(ad_endpoint *endpoint, ad_message **given, int peer, ad_pending *pending)
{
    AD_SCOPED_MESSAGE *unsent = *given;
    *given = NULL;
    ad_endpoint_poll(endpoint);
    AD_TRY(ad_endpoint_check(endpoint));
    AD_TRY(fence_payload(unsent));
    AD_TRY(ad_mpi_status(endpoint,
                         MPI_Isend(&unsent->envelope, sizeof unsent->envelope, MPI_BYTE, peer,
                                   AD_TAG_ENVELOPE, endpoint->comm, unsent->requests)));
    ad_message *message = unsent;
    unsent = NULL;
    message->peer = peer;
    message->request_count = 1;
    endpoint->sent[peer]++;
    endpoint->balance++;
    if (pending) {
        *pending = (ad_pending){.message = message};
        open_pending(endpoint, pending);
    } else {
        TAILQ_INSERT_TAIL(&endpoint->in_flight, message, link);
    }
    return start_fragments(endpoint, message, false);
}

static bool matches(const ad_pending *pending, const ad_message *message)
{
    const ad_envelope *envelope = &message->envelope;
    if (pending->message || pending->kind != envelope->kind ||
        (pending->peer != MPI_ANY_SOURCE && pending->peer != message->peer))
        return false;
    if (pending->kind == AD_ENVELOPE_ADJOINT)
        return pending->serial == envelope->serial;
    return pending->communicator->context == envelope->context &&
           (pending->tag == MPI_ANY_TAG || pending->tag == envelope->tag);
}

void ad_message_expect(ad_endpoint *endpoint, ad_pending *pending)
{
    pending->incoming = true;
    open_pending(endpoint, pending);
    ad_message *message = TAILQ_FIRST(&endpoint->unexpected);
    while (message && !matches(pending, message))
        message = TAILQ_NEXT(message, link);
    pending->message = message;
    if (message)
        TAILQ_REMOVE(&endpoint->unexpected, message, link);
}

/* A payload that is not wanted must still be received, or its send would never complete. */
static ad_status discard_fragments(ad_endpoint *endpoint, const ad_envelope *envelope, int peer)
{
    const size_t bytes = bytes_of(&envelope->format);
    for (size_t at = 0; at < bytes; at += AD_FRAGMENT_BYTES)
        AD_TRY(ad_mpi_status(endpoint,
                             MPI_Recv(endpoint->discard_buffer, fragment_bytes(bytes, at), MPI_BYTE,
                                      peer, AD_TAG_FRAGMENT, endpoint->comm, MPI_STATUS_IGNORE)));
    return AD_OK;
}

/* Starts to receive the payload of an envelope that has just arrived, and gives the message to the
 * oldest receive that matches. After a failure the payload is discarded. */
static ad_status accept_message(ad_endpoint *endpoint, const ad_envelope *envelope, int peer)
{
    ad_message *message = NULL;
    if (endpoint->failure.status == AD_OK && !endpoint->draining)
        ad_endpoint_fail(endpoint, ad_message_new(endpoint, envelope, &message));
    if (message && ad_endpoint_fail(endpoint, fence_payload(message)) != AD_OK)
        ad_message_free(&message);
    if (!message)
        return discard_fragments(endpoint, envelope, peer);
    message->peer = peer;
    ad_pending *pending = TAILQ_FIRST(&endpoint->pending);
    while (pending && !matches(pending, message))
        pending = TAILQ_NEXT(pending, link);
    if (pending)
        pending->message = message;
    else
        TAILQ_INSERT_TAIL(&endpoint->unexpected, message, link);
    return start_fragments(endpoint, message, true);
}

/* Handles every envelope and notice that has arrived. */
static ad_status receive_all(ad_endpoint *endpoint)
{
    for (;;) {
        int any;
        MPI_Status probed;
        AD_TRY(ad_mpi_status(
            endpoint, MPI_Iprobe(MPI_ANY_SOURCE, AD_TAG_ENVELOPE, endpoint->comm, &any, &probed)));
        if (!any)
            return AD_OK;
        union {
            ad_envelope envelope;
            ad_notice notice;
        } header;
        const int peer = probed.MPI_SOURCE;
        AD_TRY(
            ad_mpi_status(endpoint, MPI_Recv(&header, sizeof header, MPI_BYTE, peer,
                                             AD_TAG_ENVELOPE, endpoint->comm, MPI_STATUS_IGNORE)));
        endpoint->arrived++;
        endpoint->from_self += peer == endpoint->rank;
        if (header.envelope.kind != AD_ENVELOPE_NOTICE) {
            AD_TRY(accept_message(endpoint, &header.envelope, peer));
            continue;
        }
        endpoint->finished[peer] = true;
        if (endpoint->failure.status == AD_OK)
            endpoint->failure = header.notice;
    }
}

void ad_endpoint_poll(ad_endpoint *endpoint)
{
    if (endpoint->broken || ad_endpoint_fail(endpoint, receive_all(endpoint)) != AD_OK)
        return;
    while (!TAILQ_EMPTY(&endpoint->in_flight)) {
        ad_message *first = TAILQ_FIRST(&endpoint->in_flight);
        if (!is_complete(endpoint, first))
            return;
        TAILQ_REMOVE(&endpoint->in_flight, first, link);
        ad_message_free(&first);
    }
}

/* This rank is busy waiting, so from itself it can get only what it has sent already. */
static bool may_still_send(const ad_endpoint *endpoint, int peer)
{
    return peer == endpoint->rank ? endpoint->from_self < endpoint->sent[peer]
                                  : !endpoint->finished[peer];
}

/* Turns a deadlock into an error: fails if every rank that could match the receive has finished. */
static ad_status check_can_arrive(const ad_endpoint *endpoint, const ad_pending *pending)
{
    if (pending->peer != MPI_ANY_SOURCE) {
        if (may_still_send(endpoint, pending->peer))
            return AD_OK;
        return ad_fail(AD_ERROR_STATE,
                       "rank %d will never send the %s that this one waits for; match every call, "
                       "and report a failure of your own with ad_mpi_fail",
                       pending->peer, pending->kind == AD_ENVELOPE_ADJOINT ? "adjoint" : "message");
    }
    for (int k = 0; k < pending->communicator->size; k++)
        if (may_still_send(endpoint, pending->communicator->members[k]))
            return AD_OK;
    return ad_fail(AD_ERROR_STATE, "no rank will ever send the message that this one waits for; "
                                   "match every call, and report a failure of your own with "
                                   "ad_mpi_fail");
}

static ad_status wait_for(ad_endpoint *endpoint, const ad_pending *pending)
{
    const double deadline = MPI_Wtime() + ad_endpoint_timeout(endpoint);
    for (;; ad_endpoint_poll(endpoint)) {
        AD_TRY(ad_endpoint_check(endpoint));
        if (!pending->message)
            AD_TRY(check_can_arrive(endpoint, pending));
        else if (is_complete(endpoint, pending->message) ||
                 (!pending->incoming && MPI_Wtime() > deadline))
            return AD_OK;
    }
}

ad_status ad_pending_wait(ad_endpoint *endpoint, ad_pending *pending, ad_message **message)
{
    const ad_status status = wait_for(endpoint, pending);
    if (status == AD_OK && pending->incoming) {
        *message = pending->message;
        pending->message = NULL;
        endpoint->balance--;
    }
    ad_pending_abandon(endpoint, pending);
    return status;
}

void ad_pending_abandon(ad_endpoint *endpoint, ad_pending *pending)
{
    if (!pending->open)
        return;
    TAILQ_REMOVE(&endpoint->pending, pending, link);
    if (pending->message)
        TAILQ_INSERT_TAIL(&endpoint->in_flight, pending->message, link);
    pending->open = false;
    pending->message = NULL;
}

void ad_endpoint_clear(ad_endpoint *endpoint)
{
    while (!TAILQ_EMPTY(&endpoint->pending))
        ad_pending_abandon(endpoint, TAILQ_FIRST(&endpoint->pending));
    TAILQ_CONCAT(&endpoint->in_flight, &endpoint->unexpected, link);
    for (ad_message *message = TAILQ_FIRST(&endpoint->in_flight), *next; message; message = next) {
        next = TAILQ_NEXT(message, link);
        MPI_Waitall(message->request_count, message->requests, MPI_STATUSES_IGNORE);
        ad_message_free(&message);
    }
    TAILQ_INIT(&endpoint->in_flight);
}
