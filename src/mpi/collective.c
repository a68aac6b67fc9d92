/* Broadcast, gather and scatter. They only move values, so they need no adjoint rules of their own:
 * each is recorded as the messages that it sends. */
#include "mpi/transfer.h"

#include <inttypes.h>

static ad_status broadcast(ad_mpi_communicator *communicator, ad_mpi_buffer buffer, int root)
{
    ad_route route;
    AD_SCOPED_USER_BUFFER data = {0};
    AD_TRY(ad_route_open(communicator, AD_COLLECTIVE_BROADCAST, root, &route));
    AD_TRY(ad_user_buffer_open(buffer, communicator->rank != root, &data));
    return ad_transfer_broadcast(&route, &data, root);
}

ad_status ad_mpi_broadcast(ad_mpi_communicator *communicator, ad_mpi_buffer buffer, int root)
{
    const ad_status status =
        ad_communication_end(communicator, broadcast(communicator, buffer, root));
    return communicator && communicator->rank == root ? status
                                                      : ad_poison_on_failure(buffer, status);
}

/* Checks that the parts' first extents add up to the whole's. NULL stands for equal parts. */
static ad_status check_extents(const ad_shape *whole, const int64_t *extents, int size)
{
    if (whole->rank == (whole->tangents > 0))
        return ad_fail(AD_ERROR_SHAPE, "a view of rank 0 has no parts; give it a first dimension");
    int64_t left = extents ? whole->extents[0] : whole->extents[0] % size;
    for (int k = 0; extents && k < size && left >= 0; k++)
        left = extents[k] < 0 ? -1 : left - extents[k];
    if (left != 0)
        return ad_fail(AD_ERROR_SHAPE,
                       "the whole's first extent, %" PRId64
                       ", is not the sum of %d %s parts'; give "
                       "each part's extent, which is 0 or more",
                       whole->extents[0], size, extents ? "given" : "equal");
    return AD_OK;
}

/* Receives each rank's slice of the whole or, for a scatter, sends it. */
static ad_status transfer_parts_at_root(const ad_route *route, ad_mpi_buffer buffer,
                                        const int64_t *extents, bool gathers)
{
    const int size = route->communicator->size;
    AD_SCOPED_USER_BUFFER whole = {0};
    AD_TRY(ad_user_buffer_open(buffer, gathers, &whole));
    AD_TRY(check_extents(&whole.shape, extents, size));
    int64_t begin = 0;
    for (int rank = 0; rank < size; rank++) {
        const int64_t rows = extents ? extents[rank] : whole.shape.extents[0] / size;
        AD_SCOPED_USER_BUFFER part = {0};
        AD_TRY(ad_user_buffer_slice(&whole, begin, rows, &part));
        AD_TRY((gathers ? ad_transfer_receive : ad_transfer_send)(route, &part, rank));
        begin += rows;
    }
    return AD_OK;
}

/* The root sends its own part to itself as a message. So everything is read before anything is
 * written, and the whole may overlap the part. */
static ad_status gather_or_scatter(ad_mpi_communicator *communicator, ad_mpi_buffer whole,
                                   ad_mpi_buffer part, const int64_t *extents, int root,
                                   bool gathers)
{
    ad_route route;
    AD_SCOPED_USER_BUFFER mine = {0};
    AD_TRY(ad_route_open(communicator, gathers ? AD_COLLECTIVE_GATHER : AD_COLLECTIVE_SCATTER, root,
                         &route));
    AD_TRY(ad_user_buffer_open(part, !gathers, &mine));
    if (gathers)
        AD_TRY(ad_transfer_send(&route, &mine, root));
    if (communicator->rank == root)
        AD_TRY(transfer_parts_at_root(&route, whole, extents, gathers));
    return gathers ? AD_OK : ad_transfer_receive(&route, &mine, root);
}

ad_status ad_mpi_gather(ad_mpi_communicator *communicator, ad_mpi_buffer whole, ad_mpi_buffer part,
                        const int64_t *extents, int root)
{
    const ad_status status = ad_communication_end(
        communicator, gather_or_scatter(communicator, whole, part, extents, root, true));
    return communicator && communicator->rank == root ? ad_poison_on_failure(whole, status)
                                                      : status;
}

ad_status ad_mpi_scatter(ad_mpi_communicator *communicator, ad_mpi_buffer part, ad_mpi_buffer whole,
                         const int64_t *extents, int root)
{
    const ad_status status = gather_or_scatter(communicator, whole, part, extents, root, false);
    return ad_poison_on_failure(part, ad_communication_end(communicator, status));
}
