/* A user's buffer, checked, and how it goes into and out of parcels. */
#ifndef AD_MPI_PACKING_H
#define AD_MPI_PACKING_H

#include "mpi/matching.h"

/* All zeros is one that holds nothing. */
typedef struct ad_cargo {
    ad_view *view; /* flat and owned; NULL for scalars */
    const ad_real *from;
    ad_real *to;
    ad_shape shape; /* of scalars, without their tangents */
} ad_cargo;

ad_status ad_cargo_open(ad_mpi_buffer buffer, bool written, ad_cargo *cargo);
void ad_cargo_close(ad_cargo *cargo);
#define AD_SCOPED_CARGO __attribute__((cleanup(ad_cargo_close))) ad_cargo

/* The rows from `begin` on, along the first dimension, which the cargo must have. */
ad_status ad_cargo_slice(const ad_cargo *whole, int64_t begin, int64_t count, ad_cargo *part);

/* Whether a recording would follow derivatives through it. */
bool ad_cargo_is_active(const ad_cargo *cargo);

/* The packing that keeps its type and space. Scalars take the recording's tangents along. */
ad_packing ad_cargo_packing(const ad_cargo *cargo);

/* The first copies values alone. The second records a tap on what has just been packed. */
ad_status ad_cargo_pack(const ad_cargo *cargo, ad_parcel *parcel);
ad_status ad_cargo_tap(const ad_cargo *cargo, const ad_adjoint_hook_ *tap);

/* Overwrites the cargo, and records a tap on it unless that is NULL. Here and above, the tap
 * is released on failure. */
ad_status ad_cargo_unpack(const ad_cargo *cargo, ad_parcel *parcel, const ad_adjoint_hook_ *tap);

/* Refuses a parcel that was sent from another shape, or by a rank that is recording while
 * this one is not, or the reverse. */
ad_status ad_parcel_check(const ad_parcel *parcel, const ad_shape *shape, bool recorded);

/* The same for a destination. Scalars take any number of tangents. */
ad_status ad_cargo_check(const ad_cargo *cargo, const ad_parcel *parcel, bool recorded);

/* Makes the scalars of a failed call NaN, and returns the status. */
ad_status ad_buffer_spoil(ad_mpi_buffer buffer, ad_status status);

#endif
