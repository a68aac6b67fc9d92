/* Sending messages, and matching them to receives.
 *
 * A message travels as a small *envelope*, which describes it, and then its values, the *payload*,
 * which is cut into *fragments*. We match messages ourselves instead of posting MPI receives: a
 * wait inside MPI could not be ended by another rank's failure, and could not learn that the sender
 * has finished or has sent another shape. Envelopes share one MPI tag with notices (endpoint.h), so
 * both arrive in the order sent, and every wait receives whatever arrives, from any rank.
 *
 * Ranks in this file are those of the whole communicator (communicator.h), unless a comment says
 * otherwise. */
#ifndef AD_MPI_MATCHING_H
#define AD_MPI_MATCHING_H

#include "mpi/communicator.h"

/* The two MPI tags that the library uses. A user's tag travels inside the envelope. */
enum {
    AD_TAG_ENVELOPE,
    AD_TAG_FRAGMENT
};

/* The most bytes in one MPI message. It keeps counts within an int, and bounds the buffer that
 * each endpoint reserves for discarding payloads. */
enum {
    AD_FRAGMENT_BYTES = 16 << 20
};

/* The extents and element type of a user's buffer. If it has tangents, there is one more dimension,
 * the last, which holds each value and then its tangents. */
typedef struct ad_shape {
    int rank, tangents;
    ad_type type;
    int64_t extents[AD_MAX_RANK];
} ad_shape;

/* How a payload is stored. It is row-major, without gaps. */
typedef struct ad_payload_format {
    ad_shape shape;
    ad_type type;   /* of the payload; reductions carry float32 buffers as doubles */
    ad_space space; /* where to keep it, if MPI can reach that space */
} ad_payload_format;

/* All that a receiver needs to match a message and to make room for its payload. */
typedef struct ad_envelope {
    ad_envelope_kind kind;
    int context, source, tag; /* `source` is a rank of the communicator with that context */
    uint64_t serial; /* unique among the sender's messages; an adjoint has that of its message */
    bool recorded;   /* the sender has a recording open */
    bool active;     /* the sender's sweep will wait for the adjoint of this message */
    ad_payload_format format;
} ad_envelope;

/* A message that is being sent or received, with a copy of its values. */
typedef struct ad_message {
    ad_envelope envelope;
    int peer; /* the destination, or the source */
    ad_view *payload;
    TAILQ_ENTRY(ad_message) link;
    int request_count;
    MPI_Request requests[]; /* for the envelope, if it is being sent, and for each fragment */
} ad_message;

/* A send or a receive that has begun and can be waited for, like an MPI_Request. It must not move
 * while it is open. */
typedef struct ad_pending {
    bool open, incoming;
    ad_message *message; /* for a receive, NULL until a message has matched */
    /* What a receive matches. An adjoint is matched by peer and serial number, and any other
     * kind by the communicator's context, peer and tag. Peer and tag may be MPI's wildcards. */
    ad_envelope_kind kind;
    const ad_mpi_communicator *communicator;
    int peer, tag;
    uint64_t serial;
    TAILQ_ENTRY(ad_pending) link;
} ad_pending;

/* The number of elements, tangents included. */
int64_t ad_shape_size(const ad_shape *shape);

/* The size of an element. The core library has such a function, but does not export it. */
static inline size_t ad_element_bytes(ad_type type)
{
    return type == AD_FLOAT32 || type == AD_INT32 ? sizeof(float) : sizeof(double);
}

/* Allocates a message with room for the payload that the envelope describes. */
ad_status ad_message_new(const ad_endpoint *endpoint, const ad_envelope *envelope,
                         ad_message **message);

/* Frees a message that MPI is not using, and sets it to NULL. NULL is ignored. */
void ad_message_free(ad_message **message);
#define AD_SCOPED_MESSAGE __attribute__((cleanup(ad_message_free))) ad_message

/* Starts to send *given, takes ownership of it even on failure, and sets it to NULL. Unless
 * `pending` is NULL, it is opened so that the caller can wait for the send. */
ad_status ad_message_send(ad_endpoint *endpoint, ad_message **given, int peer, ad_pending *pending);

/* Opens a receive, in which the caller has filled in what to match. Of two receives that match a
 * message, the earlier gets it. */
void ad_message_expect(ad_endpoint *endpoint, ad_pending *pending);

/* Waits for a send or a receive, and closes it. A receive gives the caller its message, and fails
 * if no rank can send that any more. A send is waited for only until the endpoint's timeout, since
 * its receiver may be held up in the user's code; it then completes in the background. */
ad_status ad_pending_wait(ad_endpoint *endpoint, ad_pending *pending, ad_message **message);

/* Closes a send or a receive without waiting. One that is not open is ignored. */
void ad_pending_abandon(ad_endpoint *endpoint, ad_pending *pending);

/* Receives whatever has arrived, and frees the messages that MPI has finished with. A failure
 * becomes the epoch's. */
void ad_endpoint_poll(ad_endpoint *endpoint);

/* Closes every send and receive, and frees every message. All envelopes of the epoch must have been
 * received, or this would wait for good. */
void ad_endpoint_clear(ad_endpoint *endpoint);

#endif
