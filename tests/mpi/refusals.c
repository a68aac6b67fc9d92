/* Calls that cannot give a right derivative. */
#include "ranks.h"

/* The call fails here, and the recording on every rank. */
#define REFUSED(call, status, words)                                                               \
    do {                                                                                           \
        ad_tape *tape_ = joined_tape();                                                            \
        FAILS(call, status, words);                                                                \
        FAILS(ad_tape_end(tape_), status, words);                                                  \
    } while (0)

static ad_status to_self(ad_mpi_buffer sent, ad_mpi_buffer received)
{
    return ad_mpi_send_receive(world, sent, rank, 0, received, rank, 0, NULL);
}

#define BUFFER(...) ad_mpi_view(VIEW(NULL, __VA_ARGS__))

TEST(mpi_refusals, the_ends_must_match)
{
    REFUSED(to_self(BUFFER(AD_SHAPE(2, 3)), BUFFER(AD_SHAPE(3, 2))), AD_ERROR_SHAPE,
            "sent (2, 3) float64, but this rank has (3, 2) float64");
    REFUSED(to_self(BUFFER(AD_SHAPE(2)), BUFFER(AD_SHAPE(2), .type = AD_FLOAT32)), AD_ERROR_SHAPE,
            "float32");
    REFUSED(to_self(BUFFER(AD_SHAPE(2), .tangents = 2), BUFFER(AD_SHAPE(2, 3))), AD_ERROR_SHAPE,
            "with 2 tangents");
    REFUSED(to_self(BUFFER(AD_SHAPE(2), .adjoint = true), BUFFER(AD_SHAPE(2))), AD_ERROR_ARGUMENT,
            "without an adjoint");
    check_still_works();
}

TEST(mpi_refusals, arguments_are_checked)
{
    ad_real x = ad_const(1);
    const ad_mpi_buffer one = ad_mpi_reals(&x, 1);
    REFUSED(ad_mpi_send(world, one, size, 0), AD_ERROR_ARGUMENT, "the destination is");
    REFUSED(ad_mpi_send(world, one, MPI_ANY_SOURCE, 0), AD_ERROR_ARGUMENT, "the destination is");
    REFUSED(ad_mpi_send(world, one, 0, MPI_ANY_TAG), AD_ERROR_ARGUMENT, "the tag is");
    REFUSED(ad_mpi_send(world, ad_mpi_view(NULL), 0, 0), AD_ERROR_ARGUMENT, "NULL");
    REFUSED(ad_mpi_send(NULL, one, 0, 0), AD_ERROR_ARGUMENT, "the communicator is NULL");
    REFUSED(ad_mpi_send_begin(world, one, 0, 0, NULL), AD_ERROR_ARGUMENT, "NULL");
    REFUSED(to_self(one, ad_mpi_const_reals(&x, 1)), AD_ERROR_ARGUMENT, "constant scalars");
    REFUSED(ad_mpi_broadcast(world, one, -1), AD_ERROR_ARGUMENT, "the root is -1");
    REFUSED(ad_mpi_allreduce(world, one, one, (ad_reduction)3), AD_ERROR_ARGUMENT,
            "not a reduction");
    REFUSED(ad_mpi_allreduce(world, one, BUFFER(AD_SHAPE(1), .type = AD_INT32), AD_SUM),
            AD_ERROR_SHAPE, "integers");
    REFUSED(ad_mpi_scatter(world, one, one, zeroed((size_t)size, sizeof(int64_t)), 0),
            AD_ERROR_SHAPE, "not the sum");
    REFUSED(ad_mpi_agree(world), AD_ERROR_STATE, "in use by a recording");
    REFUSED(ad_mpi_join(world), AD_ERROR_STATE, "in use by a recording");
    ad_mpi_communicator *none;
    FAILS(ad_mpi_communicator_new(MPI_COMM_NULL, &none), AD_ERROR_ARGUMENT, "MPI_COMM_NULL");
    check_still_works();
}

TEST(mpi_refusals, a_stale_value_is_not_sent)
{
    ad_tape *old = begun_tape();
    ad_real x = ad_input(1);
    OK(ad_tape_end(old));
    REFUSED(ad_mpi_send(world, ad_mpi_reals(&x, 1), after, 0), AD_ERROR_STALE, "recording");
}

TEST(mpi_refusals, a_recording_must_have_joined)
{
    ad_tape *tape = begun_tape();
    ad_real x = ad_input(1);
    FAILS(ad_mpi_broadcast(world, ad_mpi_reals(&x, 1), 0), AD_ERROR_STATE, "ad_mpi_join");
    FAILS(ad_tape_end(tape), AD_ERROR_STATE, "ad_mpi_join");
    FAILS(ad_mpi_agree(world), AD_ERROR_STATE, "ad_mpi_join");
    FAILS(ad_mpi_join(world), AD_ERROR_STATE, "no recording is open");
}

TEST(mpi_refusals, both_ends_record_or_neither)
{
    ad_real x = ad_const(1);
    OK(ad_mpi_send(world, ad_mpi_reals(&x, 1), rank, 0));
    MPI_Barrier(MPI_COMM_WORLD); /* so that no rank's failure comes before another's send */
    ad_tape *tape = joined_tape();
    ad_mpi_receive(world, ad_mpi_reals(&x, 1), rank, 0, NULL);
    FAILS(ad_tape_end(tape), AD_ERROR_STATE, "while it was not recording");
}

TEST(mpi_refusals, scalars_take_derivatives_only_in_a_recording)
{
    ad_real x;
    FAILS(to_self(BUFFER(AD_SHAPE(1), .tangents = 1), ad_mpi_reals(&x, 1)), AD_ERROR_STATE,
          "only in a recording");
    FAILS(ad_mpi_agree(world), AD_ERROR_STATE, "only in a recording");
}

static void send_index(const ad_real *index, void *user)
{
    (void)user;
    ad_mpi_send(world, ad_mpi_const_reals(index, 1), rank, 0);
}

TEST(mpi_refusals, a_loop_body_cannot_communicate)
{
    REFUSED(ad_parallel_for(AD_BOX({0, 4}), send_index, NULL, NULL), AD_ERROR_STATE,
            "a loop's body");
}

TEST(mpi_refusals, only_collective_sweeps_can_use_the_tape)
{
    ad_tape *tape = joined_tape();
    ad_real x = ad_input(1), y;
    double g;
    OK(to_self(ad_mpi_reals(&x, 1), ad_mpi_reals(&y, 1)));
    FAILS(ad_grad(tape, y, &x, 1, &g), AD_ERROR_STATE, "end that first");
    OK(ad_tape_end(tape));
    ad_program *program;
    FAILS(ad_compile(tape, AD_SPANS({&x, 1}), AD_SPANS({&y, 1}), NULL, &program),
          AD_ERROR_UNSUPPORTED, "mpi_send");
    FAILS(ad_jvp(tape, &x, DOUBLES(1), 1, &y, 1, 1, &g), AD_ERROR_UNSUPPORTED, "mpi_send");
    FAILS(ad_tape_find_nonfinite(tape, y, &(ad_finding){0}), AD_ERROR_STATE, "sweep it together");
    SAME(slope(tape, y, x), 1);
    OK(ad_mpi_communicator_free(world));
    world = NULL;
    FAILS(ad_grad(tape, y, &x, 1, &g), AD_ERROR_STATE, "has been freed");
}

TEST(mpi_refusals, selecting_a_gpu_succeeds_or_fails_on_all_ranks)
{
    int count;
    if (ad_device_count(&count) == AD_OK && count > 0) {
        OK(ad_mpi_select_device(world));
        FAILS(ad_device_select(count), AD_ERROR_ARGUMENT, "there is no GPU");
    } else {
        ALL_FAIL(ad_mpi_select_device(world), AD_ERROR_UNAVAILABLE, 0, "");
    }
}
