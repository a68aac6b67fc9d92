/* Recorded messages and their adjoints. Every public call is built from these.
 *
 * A message is two nodes, one on each rank's tape:
 *
 *     recording   sender:   pack x, send    ->   receiver: wait, unpack into y
 *     sweep       sender:   wait, add to x' <-   receiver: send y', without waiting
 *
 * The sweep thus waits only along the recording's own order, reversed, and cannot deadlock. An
 * adjoint is matched by the serial number of its message, so wildcards and tags do not affect it.
 *
 * Each node is an *adjoint hook* (adtape/detail/extension.h): a callback that the sweep runs on the
 * buffer's adjoint. Messages go through an *endpoint* (endpoint.h), which is this rank's queues,
 * and begin with an *envelope* (matching.h), which describes them.
 *
 * Sources, destinations and roots in this file are ranks of the route's communicator. */
#ifndef AD_MPI_TRANSFER_H
#define AD_MPI_TRANSFER_H

#include "mpi/packing.h"

/* A *route*: what the messages of one public call have in common. */
typedef struct ad_route {
    ad_mpi_communicator *communicator;
    ad_envelope_kind kind;
    int tag;       /* the user's; or a collective's kind and root, so that a mismatch is caught */
    bool recorded; /* a recording is open */
} ad_route;

/* Identifies to the sweep a message that is *active*, so that its adjoint must go back: the other
 * rank, as the whole communicator numbers it, and the serial number that the sender gave it. */
typedef struct ad_remote_end {
    int peer;
    uint64_t serial;
} ad_remote_end;

/* The kinds of collective call. A reduction's kind is AD_COLLECTIVE_REDUCE or
 * AD_COLLECTIVE_ALLREDUCE, plus its ad_reduction. */
typedef enum ad_collective {
    AD_COLLECTIVE_BROADCAST,
    AD_COLLECTIVE_GATHER,
    AD_COLLECTIVE_SCATTER,
    AD_COLLECTIVE_BATCH,
    AD_COLLECTIVE_REDUCE,
    AD_COLLECTIVE_ALLREDUCE = AD_COLLECTIVE_REDUCE + AD_MAXIMUM + 1,
    AD_COLLECTIVE_COUNT = AD_COLLECTIVE_ALLREDUCE + AD_MAXIMUM + 1
} ad_collective;

/* Begins a collective call of one of those kinds, and checks its root. */
ad_status ad_route_open(ad_mpi_communicator *communicator, int collective, int root,
                        ad_route *route);

/* Allocates a message on the route, with a new serial number. It is not active yet. */
ad_status ad_route_new_message(const ad_route *route, const ad_payload_format *format,
                               ad_message **message);

/* Sends a message of a collective call without recording it, and takes ownership of it. */
ad_status ad_route_send(const ad_route *route, ad_message **message, int destination);

/* Receives such a message. Fails if its sender is in another collective call. */
ad_status ad_route_receive(const ad_route *route, int source, ad_message **message);

/* Packs the buffer, records the sender's node if the buffer is active, and starts the send.
 * `pending` may be left open even after a failure. */
ad_status ad_transfer_post(const ad_route *route, const ad_user_buffer *data, int destination,
                           ad_pending *pending);

/* Unpacks a message that has arrived, and records the receiver's node if the message is active. */
ad_status ad_transfer_deliver(const ad_route *route, const ad_user_buffer *data,
                              ad_message *message);

/* The blocking forms of those two, for collective calls. */
ad_status ad_transfer_send(const ad_route *route, const ad_user_buffer *data, int destination);
ad_status ad_transfer_receive(const ad_route *route, const ad_user_buffer *data, int source);

/* Describes the binomial tree over the positions from 0 to size - 1. The parent of a position lies
 * this far before it, and its children lie after it, at each smaller power of two. With a size of
 * 8, position 4 has the span 4, the parent 0 and the children 6 and 5. */
int ad_subtree_span(int position, int size);

/* Copies the root's buffer to all ranks, by recorded messages down the binomial tree. */
ad_status ad_transfer_broadcast(const ad_route *route, const ad_user_buffer *data, int root);

/* In a sweep, waits for the adjoint of a message that this rank sent. */
ad_status ad_adjoint_receive(ad_endpoint *endpoint, ad_remote_end remote, ad_message **message);

/* In a sweep, sends the adjoint of a message that this rank received, and takes ownership of it. It
 * does not wait. */
ad_status ad_adjoint_send(ad_endpoint *endpoint, ad_remote_end remote, ad_message **message);

#endif
