/* The counts in the manual's cost model, seen through MPI's profiling interface. */
#include "ranks.h"

enum {
    N = 5,
    ENVELOPE = 120,
    NOTICE = 392,
    BYTES = 8 * N
};

static struct {
    int64_t messages, bytes;
} traffic;

int MPI_Isend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    /* A rank that is kept waiting tells the others, which is not part of the model. */
    if (count != NOTICE) {
        traffic.messages++;
        traffic.bytes += count;
    }
    return PMPI_Isend(buf, count, datatype, dest, tag, comm, request);
}

static void check_traffic(int64_t transfers)
{
    MPI_Allreduce(MPI_IN_PLACE, &traffic, 2, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    SAME((double)traffic.messages, 2 * (double)transfers);
    SAME((double)traffic.bytes, (double)transfers * (ENVELOPE + BYTES));
    traffic.messages = traffic.bytes = 0;
}

#define COSTS(call, transfers, in_sweep)                                                           \
    do {                                                                                           \
        ad_tape *tape_ = joined_tape();                                                            \
        OK(call);                                                                                  \
        OK(ad_tape_end(tape_));                                                                    \
        check_traffic(transfers);                                                                  \
        OK(ad_grad(tape_, ad_const(0), NULL, 0, NULL));                                            \
        check_traffic(in_sweep);                                                                   \
    } while (0)

TEST(mpi_costs, a_sweep_sends_one_parcel_for_each_active_one)
{
    const ad_mpi_buffer x = ad_mpi_view(VIEW(NULL, AD_SHAPE(N), .adjoint = true));
    const ad_mpi_buffer whole =
        ad_mpi_view(VIEW(NULL, AD_SHAPE((int64_t)N * size), .adjoint = true));
    const ad_mpi_buffer passive = ad_mpi_view(VIEW(NULL, AD_SHAPE(N)));
    traffic.messages = traffic.bytes = 0;
    COSTS(ad_mpi_send_receive(world, x, after, 0, x, before, 0, NULL), size, size);
    COSTS(ad_mpi_send_receive(world, passive, after, 0, x, before, 0, NULL), size, 0);
    COSTS(ad_mpi_broadcast(world, x, last), size - 1, size - 1);
    COSTS(ad_mpi_reduce(world, x, x, AD_SUM, last), size, size);
    COSTS(ad_mpi_reduce(world, x, x, AD_MAXIMUM, last), 2 * size - 1, size);
    COSTS(ad_mpi_allreduce(world, x, x, AD_SUM), 2 * size - 1, 2 * size - 1);
    COSTS(ad_mpi_gather(world, whole, x, NULL, last), size, size);
    COSTS(ad_mpi_scatter(world, x, whole, NULL, last), size, size);
}
