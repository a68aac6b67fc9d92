/* Runs the snippets of docs/mpi.md. */
#include "marks.h"
#include "support/check.h"

#include <adtape/mpi.h>

/* The total is the sum around the ring of edge[r] edge[r - 1], where edge[r] = r + 1. */
TEST(manual, each_edge_has_its_neighbours_for_a_slope)
{
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const int left = (rank + size - 1) % size, right = (rank + 1) % size;
    ad_tape *tape = new_tape();
    ad_view *edge = VIEW(DOUBLES(rank + 1), AD_SHAPE(1), .adjoint = true);
    ad_view *halo = VIEW(NULL, AD_SHAPE(1), .adjoint = true);
#include "snippets/mpi-gradient.inc"
    SAME(ad_value(total), rank == 0 ? 1 * 3 + 2 * 1 + 3 * 2 : 0);
    ALL_SAME(adjoints_of(edge), left + right + 2);
}

static ad_real scaled_draw(const ad_real *x)
{
    return ad_mul(x[0], ad_random_uniform(0));
}

TEST(manual, every_rank_gets_the_mean_of_the_whole_batch)
{
    ad_mpi_communicator *world;
    ad_summary *summary;
    OK(ad_mpi_communicator_new(MPI_COMM_WORLD, &world));
    OK(ad_summary_new(&summary));
    const ad_program *price = compiled_at(scaled_draw, DOUBLES(1), 1);
    ad_view *parameters = VIEW(DOUBLES(6), AD_SHAPE(1), .adjoint = true);
    ad_view *total = VIEW(NULL, AD_SHAPE(1));
#include "snippets/mpi-batch.inc"
    ALL_NEAR(values_of(total), DOUBLES(3 * (double)options.items), 1, 0.003);
    ALL_NEAR(adjoints_of(parameters), DOUBLES(0.5 * (double)options.items), 1, 0.003);
    ad_summary_free(summary);
    OK(ad_mpi_communicator_free(world));
}
