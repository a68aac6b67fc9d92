/* A user's buffer, checked, and how it goes into and out of parcels. */
#ifndef AD_MPI_PACKING_H
#define AD_MPI_PACKING_H

#include "mpi/matching.h"

/* All zeros is one that holds nothing. */
typedef struct ad_user_buffer {
    ad_view *view; /* flat and owned; NULL for scalars */
    const ad_real *from;
    ad_real *to;
    ad_shape shape; /* of scalars, without their tangents */
} ad_user_buffer;

ad_status ad_user_buffer_open(ad_mpi_buffer buffer, bool written, ad_user_buffer *data);
void ad_user_buffer_close(ad_user_buffer *data);
#define AD_SCOPED_USER_BUFFER __attribute__((cleanup(ad_user_buffer_close))) ad_user_buffer

/* The rows from `begin` on, along the first dimension, which the cargo must have. */
ad_status ad_user_buffer_slice(const ad_user_buffer *whole, int64_t begin, int64_t count,
                               ad_user_buffer *part);

/* Whether a recording would follow derivatives through it. */
bool ad_user_buffer_is_active(const ad_user_buffer *data);

/* The packing that keeps its type and space. Scalars take the recording's tangents along. */
ad_payload_format ad_user_buffer_format(const ad_user_buffer *data);

/* The first copies values alone. The second records a tap on what has just been packed. */
ad_status ad_user_buffer_pack(const ad_user_buffer *data, ad_message *message);
ad_status ad_user_buffer_add_hook(const ad_user_buffer *data, const ad_adjoint_hook_ *hook);

/* Overwrites the cargo, and records a tap on it unless that is NULL. Here and above, the tap
 * is released on failure. */
ad_status ad_user_buffer_unpack(const ad_user_buffer *data, ad_message *message,
                                const ad_adjoint_hook_ *hook);

/* Refuses a parcel that was sent from another shape, or by a rank that is recording while
 * this one is not, or the reverse. */
ad_status ad_message_check(const ad_message *message, const ad_shape *shape, bool recorded);

/* The same for a destination. Scalars take any number of tangents. */
ad_status ad_user_buffer_check(const ad_user_buffer *data, const ad_message *message,
                               bool recorded);

/* Makes the scalars of a failed call NaN, and returns the status. */
ad_status ad_poison_on_failure(ad_mpi_buffer buffer, ad_status status);

#endif
