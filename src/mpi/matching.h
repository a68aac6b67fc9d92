/* Messages between the ranks of a team.
 *
 * A parcel is an envelope and then a payload, in pieces. Envelopes share one tag with notices,
 * so they come in the order sent, and every wait receives whatever comes, from anyone. That is
 * why we match them ourselves: a wait inside MPI could not be ended by a notice, and a posted
 * receive could not learn that its sender has finished, or has another shape. */
#ifndef AD_MPI_MATCHING_H
#define AD_MPI_MATCHING_H

#include "mpi/communicator.h"

enum {
    AD_TAG_ENVELOPE,
    AD_TAG_FRAGMENT,
    AD_FRAGMENT_BYTES = 16 << 20
};

/* Of a flat view, whose last extent counts the planes if it has tangents. */
typedef struct ad_shape {
    int rank, tangents;
    ad_type type;
    int64_t extents[AD_MAX_RANK];
} ad_shape;

/* How a payload is stored. Its last index is contiguous. */
typedef struct ad_payload_format {
    ad_shape shape;
    ad_type type;
    ad_space space; /* where it is best kept */
} ad_payload_format;

typedef struct ad_envelope {
    ad_envelope_kind kind;
    int context, source, tag; /* the source is a rank of that context's communicator */
    uint64_t serial;          /* unique to the sender; an adjoint has that of its message */
    bool recorded, active;    /* the sender has a recording open; it will wait for an adjoint */
    ad_payload_format format;
} ad_envelope;

typedef struct ad_message {
    ad_envelope envelope;
    int peer;
    ad_view *payload;
    TAILQ_ENTRY(ad_message) link;
    int request_count;
    MPI_Request requests[]; /* the envelope's, then each piece's */
} ad_message;

/* A parcel on its way in or out. */
typedef struct ad_pending {
    bool open, incoming;
    ad_message *message; /* NULL until one has matched */
    /* What it waits for: an adjoint by peer and serial, the rest by the communicator's
     * context, peer and tag. Peer and tag may be MPI's wildcards. */
    ad_envelope_kind kind;
    const ad_mpi_communicator *communicator;
    int peer, tag;
    uint64_t serial;
    TAILQ_ENTRY(ad_pending) link;
} ad_pending;

int64_t ad_shape_size(const ad_shape *shape);

static inline size_t ad_element_bytes(ad_type type)
{
    return type == AD_FLOAT32 || type == AD_INT32 ? sizeof(float) : sizeof(double);
}

ad_status ad_message_new(const ad_endpoint *endpoint, const ad_envelope *envelope,
                         ad_message **message);

/* For one that is not under way. NULL is ignored. */
void ad_message_free(ad_message **message);
#define AD_SCOPED_MESSAGE __attribute__((cleanup(ad_message_free))) ad_message

/* Takes the parcel, and sets it to NULL. With a slot, ad_pending_wait can wait for it. */
ad_status ad_message_send(ad_endpoint *endpoint, ad_message **given, int peer, ad_pending *pending);

/* Opens a slot that says what it waits for. Earlier slots are served first. */
void ad_message_expect(ad_endpoint *endpoint, ad_pending *pending);

/* Closes the slot. An incoming one gives its parcel. An outgoing one gives none, and is waited
 * for only a while, since its receiver may be held up in a call of the user's. */
ad_status ad_pending_wait(ad_endpoint *endpoint, ad_pending *pending, ad_message **message);

/* Closes the slot, if it is open, without a wait. */
void ad_pending_abandon(ad_endpoint *endpoint, ad_pending *pending);

/* Receives what has come. A failure becomes the team's. */
void ad_endpoint_poll(ad_endpoint *endpoint);

/* Closes every slot and frees every parcel. All envelopes must have been received. */
void ad_endpoint_clear(ad_endpoint *endpoint);

#endif
