/* The two nodes of a recorded message, and the sends and receives that collective calls use. See
 * transfer.h. */
#include "mpi/transfer.h"

/* What the node at either end of a message keeps for the sweep. */
typedef struct hook_state {
    ad_endpoint *endpoint;
    ad_remote_end remote;
    ad_payload_format format;
} hook_state;

static ad_status check_in_sweep(const ad_endpoint *endpoint)
{
    if (endpoint->epoch == AD_EPOCH_PLAIN)
        return ad_fail(AD_ERROR_STATE, "the tape holds messages, so all ranks must sweep it "
                                       "together; use ad_grad, ad_vjp or ad_jacobian");
    return ad_endpoint_check(endpoint);
}

ad_status ad_adjoint_receive(ad_endpoint *endpoint, ad_remote_end remote, ad_message **message)
{
    AD_TRY(check_in_sweep(endpoint));
    ad_pending pending = {
        .kind = AD_ENVELOPE_ADJOINT, .peer = remote.peer, .serial = remote.serial};
    ad_message_expect(endpoint, &pending);
    return ad_pending_wait(endpoint, &pending, message);
}

ad_status ad_adjoint_send(ad_endpoint *endpoint, ad_remote_end remote, ad_message **message)
{
    AD_TRY(check_in_sweep(endpoint));
    (*message)->envelope.kind = AD_ENVELOPE_ADJOINT;
    (*message)->envelope.serial = remote.serial;
    return ad_message_send(endpoint, message, remote.peer, NULL);
}

static ad_status send_pullback(void *user, ad_view *adjoint)
{
    const hook_state *sent = user;
    AD_SCOPED_MESSAGE *message = NULL;
    AD_TRY(ad_adjoint_receive(sent->endpoint, sent->remote, &message));
    return ad_hook_add_(adjoint, message->payload);
}

static ad_status receive_pullback(void *user, ad_view *adjoint)
{
    const hook_state *received = user;
    AD_SCOPED_MESSAGE *message = NULL;
    AD_TRY(
        ad_message_new(received->endpoint, &(ad_envelope){.format = received->format}, &message));
    AD_TRY(ad_deep_copy(message->payload, adjoint));
    return ad_adjoint_send(received->endpoint, received->remote, &message);
}

static void release(void *user)
{
    ad_endpoint_drop(((hook_state *)user)->endpoint);
    free(user);
}

/* Fills in the rest of a hook that has its name and pullback. */
static ad_status complete_hook(ad_endpoint *endpoint, const ad_envelope *envelope, int peer,
                               ad_adjoint_hook_ *hook)
{
    hook_state *kept = malloc(sizeof *kept);
    if (!kept)
        return ad_fail_memory();
    *kept = (hook_state){.endpoint = ad_endpoint_hold(endpoint),
                         .remote = {.peer = peer, .serial = envelope->serial},
                         .format = envelope->format};
    hook->release = release;
    hook->user = kept;
    hook->bytes = sizeof *kept;
    return AD_OK;
}

ad_status ad_route_open(ad_mpi_communicator *communicator, int collective, int root,
                        ad_route *route)
{
    *route = (ad_route){.communicator = communicator, .kind = AD_ENVELOPE_COLLECTIVE};
    AD_TRY(ad_communication_begin(communicator, &route->recorded));
    if (root < 0 || root >= communicator->size)
        return ad_fail(AD_ERROR_ARGUMENT, "the root is %d; give a rank from 0 to %d", root,
                       communicator->size - 1);
    route->tag = root * AD_COLLECTIVE_COUNT + collective;
    return AD_OK;
}

ad_status ad_route_new_message(const ad_route *route, const ad_payload_format *format,
                               ad_message **message)
{
    const ad_mpi_communicator *communicator = route->communicator;
    const ad_envelope envelope = {.kind = route->kind,
                                  .context = communicator->context,
                                  .source = communicator->rank,
                                  .tag = route->tag,
                                  .serial = communicator->endpoint->next_serial++,
                                  .recorded = route->recorded,
                                  .format = *format};
    return ad_message_new(communicator->endpoint, &envelope, message);
}

/* Waits for a send, or abandons it if `status` says that starting it failed. */
static ad_status finish_send(ad_endpoint *endpoint, ad_pending *pending, ad_status status)
{
    if (status == AD_OK)
        return ad_pending_wait(endpoint, pending, NULL);
    ad_pending_abandon(endpoint, pending);
    return status;
}

ad_status ad_route_send(const ad_route *route, ad_message **message, int destination)
{
    ad_endpoint *endpoint = route->communicator->endpoint;
    ad_pending pending = {0};
    return finish_send(
        endpoint, &pending,
        ad_message_send(endpoint, message, route->communicator->members[destination], &pending));
}

ad_status ad_route_receive(const ad_route *route, int source, ad_message **message)
{
    const ad_mpi_communicator *communicator = route->communicator;
    ad_pending pending = {.kind = route->kind,
                          .communicator = communicator,
                          .peer = communicator->members[source],
                          .tag = MPI_ANY_TAG};
    ad_message_expect(communicator->endpoint, &pending);
    AD_TRY(ad_pending_wait(communicator->endpoint, &pending, message));
    if ((*message)->envelope.tag != route->tag)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "rank %d is in another collective call than this one, or gave another root "
                       "or reduction; make the same calls in the same order on all ranks",
                       pending.peer);
    return AD_OK;
}

ad_status ad_transfer_post(const ad_route *route, const ad_user_buffer *data, int destination,
                           ad_pending *pending)
{
    ad_endpoint *endpoint = route->communicator->endpoint;
    const int peer = route->communicator->members[destination];
    const ad_payload_format format = ad_user_buffer_format(data);
    AD_SCOPED_MESSAGE *message = NULL;
    AD_TRY(ad_route_new_message(route, &format, &message));
    AD_TRY(ad_user_buffer_pack(data, message));
    message->envelope.active = route->recorded && ad_user_buffer_is_active(data);
    if (message->envelope.active) {
        ad_adjoint_hook_ hook = {.name = "mpi_send", .pullback = send_pullback};
        AD_TRY(complete_hook(endpoint, &message->envelope, peer, &hook));
        AD_TRY(ad_user_buffer_add_hook(data, &hook));
    }
    return ad_message_send(endpoint, &message, peer, pending);
}

ad_status ad_transfer_deliver(const ad_route *route, const ad_user_buffer *data,
                              ad_message *message)
{
    const bool active = message->envelope.active;
    if (active && data->view && !ad_user_buffer_is_active(data))
        return ad_fail(AD_ERROR_ARGUMENT,
                       "active values from rank %d would go into a view without an adjoint; give "
                       "it one, or drop the derivatives at the sender with ad_view_passive or "
                       "ad_stop_gradient",
                       message->peer);
    ad_adjoint_hook_ hook = {.name = "mpi_receive", .pullback = receive_pullback};
    if (active)
        AD_TRY(
            complete_hook(route->communicator->endpoint, &message->envelope, message->peer, &hook));
    return ad_user_buffer_unpack(data, message, active ? &hook : NULL);
}

ad_status ad_transfer_send(const ad_route *route, const ad_user_buffer *data, int destination)
{
    ad_pending pending = {0};
    return finish_send(route->communicator->endpoint, &pending,
                       ad_transfer_post(route, data, destination, &pending));
}

ad_status ad_transfer_receive(const ad_route *route, const ad_user_buffer *data, int source)
{
    AD_SCOPED_MESSAGE *message = NULL;
    AD_TRY(ad_route_receive(route, source, &message));
    AD_TRY(ad_user_buffer_check(data, message, route->recorded));
    return ad_transfer_deliver(route, data, message);
}

int ad_subtree_span(int position, int size)
{
    int bit = 1;
    while (bit < size && !(position & bit))
        bit *= 2;
    return bit;
}

ad_status ad_transfer_broadcast(const ad_route *route, const ad_user_buffer *data, int root)
{
    const int size = route->communicator->size;
    const int position = (route->communicator->rank - root + size) % size;
    const int span = ad_subtree_span(position, size);
    if (position)
        AD_TRY(ad_transfer_receive(route, data, (position - span + root) % size));
    for (int bit = span / 2; bit; bit /= 2)
        if (position + bit < size)
            AD_TRY(ad_transfer_send(route, data, (position + bit + root) % size));
    return AD_OK;
}
