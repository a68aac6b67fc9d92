/* Copies between a user's buffer and the payload of a message (matching.h). A buffer here is a view
 * or an array of scalars, and these functions hide the difference. */
#ifndef AD_MPI_PACKING_H
#define AD_MPI_PACKING_H

#include "mpi/matching.h"

/* An ad_mpi_buffer that has been checked. All-zero bytes are one that is closed. */
typedef struct ad_user_buffer {
    ad_view *view;       /* from ad_view_flat, and owned; NULL for scalars */
    const ad_real *from; /* the scalars, to read */
    ad_real *to;         /* the same, to write; NULL if they are constant */
    ad_shape shape;      /* for scalars, it leaves out their tangents */
} ad_user_buffer;

/* Checks a buffer that will be read or, if `written`, received into. It must be closed. */
ad_status ad_user_buffer_open(ad_mpi_buffer buffer, bool written, ad_user_buffer *data);
void ad_user_buffer_close(ad_user_buffer *data);
#define AD_SCOPED_USER_BUFFER __attribute__((cleanup(ad_user_buffer_close))) ad_user_buffer

/* Opens `count` rows of the whole, from `begin` on, along its first dimension. */
ad_status ad_user_buffer_slice(const ad_user_buffer *whole, int64_t begin, int64_t count,
                               ad_user_buffer *part);

/* Whether it holds anything that a recording would differentiate. */
bool ad_user_buffer_is_active(const ad_user_buffer *data);

/* The format that keeps its type and space. Scalars travel with as many tangents as the recording
 * has. */
ad_payload_format ad_user_buffer_format(const ad_user_buffer *data);

/* Copies the values into the message's payload. Nothing is recorded. */
ad_status ad_user_buffer_pack(const ad_user_buffer *data, ad_message *message);

/* Records a node through which the hook, a callback of the sweep (adtape/detail/extension.h), can
 * add to the buffer's adjoint. The hook is released on failure. */
ad_status ad_user_buffer_add_hook(const ad_user_buffer *data, const ad_adjoint_hook_ *hook);

/* Overwrites the buffer with the message's payload. Unless `hook` is NULL, it also records a node
 * through which the hook can read the buffer's adjoint. The hook is released on failure. */
ad_status ad_user_buffer_unpack(const ad_user_buffer *data, ad_message *message,
                                const ad_adjoint_hook_ *hook);

/* Fails if the message does not have this shape, or if only one of its two ranks is recording. */
ad_status ad_message_check(const ad_message *message, const ad_shape *shape, bool recorded);

/* Applies ad_message_check with the shape of a destination. Scalars accept any number of
 * tangents. */
ad_status ad_user_buffer_check(const ad_user_buffer *data, const ad_message *message,
                               bool recorded);

/* If `status` is a failure, fills a destination of scalars with NaN. Returns `status`. */
ad_status ad_poison_on_failure(ad_mpi_buffer buffer, ad_status status);

#endif
