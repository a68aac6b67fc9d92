/* What the random scripts do not reach: ties, passive ranks, several dimensions, and parts. */
#include "ranks.h"

EXECUTOR_SUITE(mpi_collectives)

TEST(mpi_collectives, ties_split_the_slope_evenly_and_nan_is_ignored)
{
    ad_tape *tape = joined_tape();
    ad_real x[3], y[3], tangent;
    ad_inputs(x, DOUBLES(3, rank == last ? 1 : NAN, NAN), 3);
    const ad_real marked[] = {ad_tangents_attach(x[0], (ad_real[]){ad_const(rank)}, 1), x[1], x[2]};
    OK(ad_mpi_allreduce(world, ad_mpi_reals(y, 3), ad_mpi_const_reals(marked, 3), AD_MAXIMUM));
    OK(ad_tangents_read(y[0], &tangent, 1));
    OK(ad_tape_end(tape));
    ALL_SAME(DOUBLES(ad_value(y[0]), ad_value(y[1]), ad_value(y[2])), 3, 1, NAN);
    NEAR(ad_value(tangent), last / 2.0, 1e-15);
    double g[3];
    OK(ad_vjp(tape, y, DOUBLES(1, 1, 1), rank == 0 ? 3 : 0, x, 3, 1, g));
    ALL_NEAR(g, DOUBLES(1.0 / size, rank == last, 0), 3, 1e-15);
}

TEST(mpi_collectives, slopes_pass_through_ranks_that_have_only_constants)
{
    ad_tape *tape = joined_tape();
    ad_real x = rank == last ? ad_input(2) : ad_const(1), y = ad_const(0);
    OK(ad_mpi_reduce(world, ad_mpi_reals(&y, 1), ad_mpi_reals(&x, 1), AD_SUM, size / 3));
    y = ad_mul(y, y);
    OK(ad_tape_end(tape));
    double g = 0;
    OK(ad_grad(tape, y, &x, rank == last, &g));
    SAME(g, rank == last ? 2 * (size + 1) : 0);
}

TEST(mpi_collectives, a_sum_has_the_same_bits_at_every_root)
{
    ad_real x = ad_const(exp(13.0 * (rank % 3)) * (rank % 2 ? -1 : 1) + 0.1), all, here = {0};
    OK(ad_mpi_allreduce(world, ad_mpi_reals(&all, 1), ad_mpi_reals(&x, 1), AD_SUM));
    for (int root = 0; root < size; root++)
        OK(ad_mpi_reduce(world, ad_mpi_reals(&here, 1), ad_mpi_reals(&x, 1), AD_SUM, root));
    SAME(ad_value(here), ad_value(all));
}

EXECUTOR_TEST(mpi_collectives, float32_is_summed_in_double)
{
    const float term = rank == 0 ? 0x1p24f : rank == last ? -0x1p24f : 1;
    ad_view *x = VIEW(&term, AD_SHAPE(1), .space = space, .type = AD_FLOAT32, .adjoint = true);
    ad_tape *tape = joined_tape();
    OK(ad_mpi_allreduce(world, ad_mpi_view(x), ad_mpi_view(x), AD_SUM));
    const ad_real y = ad_load(x, 0);
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, y, NULL, 0, NULL));
    SAME(ad_value(y), size == 1 ? 0x1p24 : size - 2);
    SAME(*(float *)adjoints_of(x), size);
}

EXECUTOR_TEST(mpi_collectives, equal_parts_are_rows_of_the_whole)
{
    const size_t count = 6 * (size_t)size;
    const ad_view_spec spec = {AD_SHAPE(2 * (int64_t)size, 3), .space = space, .adjoint = true};
    ad_view *source = rank == 0 ? laid_out(counting(count), AD_LAYOUT_LEFT, spec) : NULL;
    ad_view *target = rank == last ? new_view(NULL, spec) : NULL;
    ad_view *part = VIEW(NULL, AD_SHAPE(2, 3), .space = space, .adjoint = true);
    ad_real loss = ad_const(0);
    ad_tape *tape = joined_tape();
    OK(ad_mpi_scatter(world, ad_mpi_view(part), ad_mpi_view(source), NULL, 0));
    OK(ad_mpi_gather(world, ad_mpi_view(target), ad_mpi_view(part), NULL, last));
    if (target)
        OK(ad_view_dot(target, target, &loss));
    OK(ad_tape_end(tape));
    OK(ad_vjp(tape, &loss, DOUBLES(0.5), 1, NULL, 0, 1, NULL));
    ALL_NEAR(values_of(part), counting(count) + 6 * (size_t)rank, 6, 0);
    if (source)
        ALL_NEAR(adjoints_of(source), counting(count), count, 0);
}

TEST(mpi_collectives, parts_have_their_own_ranks_and_share_the_recording)
{
    MPI_Comm alike;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &alike);
    ad_mpi_communicator *part;
    OK(ad_mpi_communicator_part(world, alike, &part));
    MPI_Comm_free(&alike);
    const int highest = last - (last - rank) % 2, members = highest / 2 + 1;

    ad_tape *tape = joined_tape();
    ad_real x = ad_input(rank + 1), y = x, total;
    OK(ad_mpi_broadcast(part, ad_mpi_reals(&y, 1), 0));
    OK(ad_mpi_reduce(world, ad_mpi_reals(&total, 1), ad_mpi_reals(&y, 1), AD_SUM, 0));
    OK(ad_tape_end(tape));
    SAME(ad_value(y), highest + 1);
    SAME(slope(tape, rank ? ad_const(0) : total, x), rank == highest ? members : 0);
    OK(ad_mpi_communicator_free(part));
}

TEST(mpi_collectives, any_communicator_can_be_a_whole)
{
    MPI_Comm alike;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &alike);
    ad_mpi_communicator *half;
    OK(ad_mpi_communicator_new(alike, &half));
    MPI_Comm_free(&alike);
    ad_tape *tape = begun_tape();
    OK(ad_mpi_join(half));
    ad_real x = ad_input(1), y;
    OK(ad_mpi_allreduce(half, ad_mpi_reals(&y, 1), ad_mpi_reals(&x, 1), AD_SUM));
    OK(ad_tape_end(tape));
    const int members = (size + 1 - rank % 2) / 2;
    for (int sweep = 0; sweep <= rank % 2; sweep++)
        SAME(slope(tape, y, x), members);
    OK(ad_mpi_communicator_free(half));
}
