/* One recorded message, and its adjoint.
 *
 * The sweep sends the adjoint from where the message was unpacked, without a wait, and waits
 * for it where the message was packed. So it waits only along the edges of the recording's own
 * order, reversed, and cannot deadlock. An adjoint is matched by its message's serial number,
 * which wildcards and tags have no part in. */
#ifndef AD_MPI_TRANSFER_H
#define AD_MPI_TRANSFER_H

#include "mpi/packing.h"

/* What the messages of one call have in common. */
typedef struct ad_route {
    ad_mpi_communicator *communicator;
    ad_envelope_kind kind;
    int tag; /* of a collective: which it is, so that ranks in different ones find out */
    bool recorded;
} ad_route;

/* The other end of an active message. */
typedef struct ad_remote_end {
    int peer;
    uint64_t serial;
} ad_remote_end;

typedef enum ad_collective {
    AD_COLLECTIVE_BROADCAST,
    AD_COLLECTIVE_GATHER,
    AD_COLLECTIVE_SCATTER,
    AD_COLLECTIVE_BATCH,
    AD_COLLECTIVE_REDUCE,                                            /* plus an ad_reduction */
    AD_COLLECTIVE_ALLREDUCE = AD_COLLECTIVE_REDUCE + AD_MAXIMUM + 1, /* the same */
    AD_COLLECTIVE_COUNT = AD_COLLECTIVE_ALLREDUCE + AD_MAXIMUM + 1
} ad_collective;

/* Enters a collective call. */
ad_status ad_route_open(ad_mpi_communicator *communicator, int collective, int root,
                        ad_route *route);

/* Ranks below are the communicator's. */

/* A parcel with a new serial number, not yet active. */
ad_status ad_route_new_message(const ad_route *route, const ad_payload_format *format,
                               ad_message **message);

/* Unrecorded, for collectives. The first takes the parcel. The second checks that its sender
 * is in the same call. */
ad_status ad_route_send(const ad_route *route, ad_message **message, int destination);
ad_status ad_route_receive(const ad_route *route, int source, ad_message **message);

/* The halves of a recorded message. After a failure, the slot may still be open. */
ad_status ad_transfer_post(const ad_route *route, const ad_user_buffer *data, int destination,
                           ad_pending *pending);
ad_status ad_transfer_deliver(const ad_route *route, const ad_user_buffer *data,
                              ad_message *message);

/* The same with their waits, for collectives. */
ad_status ad_transfer_send(const ad_route *route, const ad_user_buffer *data, int destination);
ad_status ad_transfer_receive(const ad_route *route, const ad_user_buffer *data, int source);

/* In the binomial tree over `size` places, the parent of a place lies this far before it. Its
 * children lie after it, at each smaller power of two. */
int ad_subtree_span(int position, int size);

/* Down that tree. */
ad_status ad_transfer_broadcast(const ad_route *route, const ad_user_buffer *data, int root);

/* In pullbacks. The second takes the parcel. */
ad_status ad_adjoint_receive(ad_endpoint *endpoint, ad_remote_end remote, ad_message **message);
ad_status ad_adjoint_send(ad_endpoint *endpoint, ad_remote_end remote, ad_message **message);

#endif
