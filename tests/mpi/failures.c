/* One rank fails, or breaks the rules. The others must hear of it, and never wait for good. */
#include "ranks.h"

#include <unistd.h>

static ad_status pass_on(ad_real *x)
{
    return ad_mpi_send_receive(world, ad_mpi_reals(x, 1), after, 0, ad_mpi_reals(x, 1), before, 0,
                               NULL);
}

TEST(mpi_failures, a_rank_that_gives_up_ends_the_waits_of_all)
{
    for (int culprit = 0; culprit < size; culprit++) {
        ad_tape *tape = joined_tape();
        ad_real x = ad_input(1), y;
        if (rank == culprit) {
            ad_mpi_fail(world, "the mesh is torn");
        } else {
            ALL_FAIL(ad_mpi_allreduce(world, ad_mpi_reals(&y, 1), ad_mpi_reals(&x, 1), AD_SUM),
                     AD_ERROR_CALLBACK, culprit, "the mesh is torn");
            SAME(ad_value(y), NAN);
        }
        ALL_FAIL(ad_tape_end(tape), AD_ERROR_CALLBACK, culprit, "the mesh is torn");
        ALL_FAIL(ad_grad(tape, x, &x, 1, &(double){0}), AD_ERROR_CALLBACK, culprit, "torn");
        check_still_works();
    }
}

TEST(mpi_failures, an_error_on_one_tape_fails_them_all)
{
    ad_tape *tape = new_tape();
    OK(ad_tape_set_limits(tape, rank == last ? 50 : 0, 0));
    OK(ad_tape_begin(tape));
    OK(ad_mpi_join(world));
    ad_real x = ad_input(1);
    for (int step = 0; step < 100; step++) {
        x = ad_sin(x);
        pass_on(&x);
    }
    SAME(ad_value(x), NAN);
    ALL_FAIL(ad_tape_end(tape), AD_ERROR_LIMIT, last, "nodes");
    check_still_works();
}

TEST(mpi_failures, when_all_fail_they_report_the_same_one)
{
    ad_mpi_fail(world, "everyone");
    ALL_FAIL(ad_mpi_agree(world), AD_ERROR_CALLBACK, 0, "everyone");
    OK(ad_mpi_agree(world));
}

static int copy_value(const double *x, size_t n, double *y, size_t m, void *user)
{
    (void)n, (void)m, (void)user;
    *y = *x;
    return 0;
}

static int fail_when_told(const double *x, double *slope, size_t n, const double *y,
                          const double *seed, size_t m, void *fails)
{
    (void)x, (void)n, (void)y, (void)m;
    *slope = *seed;
    return *(bool *)fails;
}

TEST(mpi_failures, a_pullback_that_fails_ends_the_sweep_on_all)
{
    bool fails = rank == last;
    const ad_external_spec spec = {"brittle", copy_value, fail_when_told, .user = &fails};
    ad_tape *tape = joined_tape();
    ad_real x = ad_input(1), y = x;
    for (int step = 0; step < 2 * size; step++) {
        OK(pass_on(&y));
        OK(ad_external(&spec, (ad_real[]){y}, 1, &y, 1));
    }
    OK(ad_tape_end(tape));
    double g = 0;
    ALL_FAIL(ad_grad(tape, y, &x, 1, &g), AD_ERROR_CALLBACK, last, "brittle");
    SAME(g, NAN);
    fails = false;
    SAME(slope(tape, y, x), 1);
}

TEST(mpi_failures, a_bad_argument_to_one_sweep_fails_them_all)
{
    ad_tape *tape = joined_tape();
    ad_real x = ad_input(1), y = x;
    OK(pass_on(&y));
    OK(ad_tape_end(tape));
    double g;
    ALL_FAIL(ad_grad(tape, y, &x, 1, rank == last ? NULL : &g), AD_ERROR_ARGUMENT, last, "NULL");
    x = rank == 0 ? ad_const(1) : x;
    ALL_FAIL(ad_grad(tape, y, &x, 1, &g), AD_ERROR_ARGUMENT, 0, "is a constant");
}

TEST(mpi_failures, a_message_that_never_comes_is_not_waited_for)
{
    ad_real y;
    for (int source = 0; source < 2; source++) {
        ad_tape *tape = joined_tape();
        if (rank == 0)
            FAILS(
                ad_mpi_receive(world, ad_mpi_reals(&y, 1), source ? MPI_ANY_SOURCE : last, 0, NULL),
                AD_ERROR_STATE, "ever send");
        ALL_FAIL(ad_tape_end(tape), AD_ERROR_STATE, 0, "ever send");
    }
    check_still_works();
}

TEST(mpi_failures, a_slow_rank_is_no_failure)
{
    ad_tape *tape = joined_tape();
    ad_real x = ad_input(4), y = ad_const(0);
    if (rank == last) {
        usleep(300000);
        OK(ad_mpi_send(world, ad_mpi_reals(&x, 1), 0, 0));
    }
    if (rank == 0)
        OK(ad_mpi_receive(world, ad_mpi_reals(&y, 1), MPI_ANY_SOURCE, 0, NULL));
    OK(ad_tape_end(tape));
    SAME(slope(tape, y, x), rank == last);
}

TEST(mpi_failures, a_message_that_nobody_receives_is_reported_and_gone)
{
    ad_view *large = VIEW(NULL, AD_SHAPE(1 << 20), .adjoint = true);
    ad_tape *tape = joined_tape();
    if (rank == last)
        OK(ad_mpi_send(world, ad_mpi_view(large), 0, 0));
    FAILS(ad_tape_end(tape), AD_ERROR_STATE, "sent but not received");
    check_still_works();
}

TEST(mpi_failures, a_request_does_not_outlive_its_recording)
{
    ad_tape *tape = joined_tape();
    ad_real x = ad_input(1), y;
    ad_mpi_request *request;
    OK(ad_mpi_send_receive_begin(world, ad_mpi_reals(&x, 1), after, 0, ad_mpi_reals(&y, 1), before,
                                 0, &request));
    FAILS(ad_tape_end(tape), AD_ERROR_STATE, "wait for every request");
    FAILS(ad_mpi_wait(&request, 1, NULL), AD_ERROR_STATE, "expired");
    check_still_works();
}

TEST(mpi_failures, a_tape_that_is_dropped_fails_the_others)
{
    ad_tape *tape = ad_tape_new();
    OK(ad_tape_begin(tape));
    OK(ad_mpi_join(world));
    if (rank != 0)
        ALL_FAIL(ad_tape_end(tape), AD_ERROR_STATE, 0, "freed or begun again");
    ad_tape_free(tape);
    check_still_works();
}

TEST(mpi_failures, ranks_that_sweep_different_tapes_are_refused)
{
    ad_tape *tapes[2];
    for (int t = 0; t < 2; t++)
        OK(ad_tape_end(tapes[t] = joined_tape()));
    if (size > 1)
        FAILS(ad_grad(tapes[rank == 0], ad_const(0), NULL, 0, NULL), AD_ERROR_STATE, "out of step");
    check_still_works();
}

TEST(mpi_failures, ranks_in_different_collectives_are_refused)
{
    ad_real x = ad_const(1);
    ad_mpi_allreduce(world, ad_mpi_reals(&x, 1), ad_mpi_reals(&x, 1), rank ? AD_SUM : AD_MAXIMUM);
    if (size > 1)
        ALL_FAIL(ad_mpi_agree(world), AD_ERROR_ARGUMENT, 0, "another collective");
    check_still_works();
}

/* It meets the others at their first agreement, so they must not wait for it at the next. */
TEST(mpi_failures, a_rank_that_leaves_early_is_never_waited_for_again)
{
    if (rank != last) {
        ad_tape *tape = joined_tape();
        ad_real x = ad_input(1);
        FAILS(ad_mpi_broadcast(world, ad_mpi_reals(&x, 1), last), AD_ERROR_CALLBACK, "no input");
        ALL_FAIL(ad_tape_end(tape), AD_ERROR_CALLBACK, last, "no input");
        ALL_FAIL(ad_mpi_agree(world), AD_ERROR_CALLBACK, last, "no input");
        FAILS(pass_on(&x), AD_ERROR_CALLBACK, "no input");
    } else {
        ad_mpi_fail(world, "no input");
    }
    ALL_FAIL(ad_mpi_communicator_free(world), AD_ERROR_CALLBACK, last, "no input");
    world = NULL;
}
