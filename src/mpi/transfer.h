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
    ad_mail_kind kind;
    int tag; /* of a collective: which it is, so that ranks in different ones find out */
    bool recorded;
} ad_route;

/* The other end of an active message. */
typedef struct ad_link {
    int peer;
    uint64_t serial;
} ad_link;

typedef enum ad_collective {
    AD_BROADCAST,
    AD_GATHER,
    AD_SCATTER,
    AD_BATCH,
    AD_REDUCE,                                 /* plus an ad_reduction */
    AD_ALLREDUCE = AD_REDUCE + AD_MAXIMUM + 1, /* the same */
    AD_COLLECTIVE_COUNT = AD_ALLREDUCE + AD_MAXIMUM + 1
} ad_collective;

/* Enters a collective call. */
ad_status ad_route_open(ad_mpi_communicator *communicator, int collective, int root,
                        ad_route *route);

/* Ranks below are the communicator's. */

/* A parcel with a new serial number, not yet active. */
ad_status ad_route_parcel(const ad_route *route, const ad_packing *packing, ad_parcel **parcel);

/* Unrecorded, for collectives. The first takes the parcel. The second checks that its sender
 * is in the same call. */
ad_status ad_route_put(const ad_route *route, ad_parcel **parcel, int destination);
ad_status ad_route_take(const ad_route *route, int source, ad_parcel **parcel);

/* The halves of a recorded message. After a failure, the slot may still be open. */
ad_status ad_transfer_post(const ad_route *route, const ad_cargo *cargo, int destination,
                           ad_slot *slot);
ad_status ad_transfer_deliver(const ad_route *route, const ad_cargo *cargo, ad_parcel *parcel);

/* The same with their waits, for collectives. */
ad_status ad_transfer_send(const ad_route *route, const ad_cargo *cargo, int destination);
ad_status ad_transfer_receive(const ad_route *route, const ad_cargo *cargo, int source);

/* In the binomial tree over `size` places, the parent of a place lies this far before it. Its
 * children lie after it, at each smaller power of two. */
int ad_subtree_span(int place, int size);

/* Down that tree. */
ad_status ad_transfer_broadcast(const ad_route *route, const ad_cargo *cargo, int root);

/* In pullbacks. The second takes the parcel. */
ad_status ad_adjoint_take(ad_team *team, ad_link link, ad_parcel **parcel);
ad_status ad_adjoint_give(ad_team *team, ad_link link, ad_parcel **parcel);

#endif
