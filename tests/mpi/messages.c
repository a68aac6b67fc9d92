/* Point-to-point calls. */
#include "ranks.h"

EXECUTOR_SUITE(mpi_messages)

TEST(mpi_messages, adjoints_find_their_senders_through_wildcards)
{
    ad_tape *tape = joined_tape();
    ad_real x[2], loss = ad_const(0);
    ad_inputs(x, DOUBLES(rank, 100 + rank), 2);
    for (int tag = 0; tag < 2; tag++)
        OK(ad_mpi_send(world, ad_mpi_const_reals(&x[tag], 1), 0, tag));
    for (int k = 0; rank == 0 && k < 2 * size; k++) {
        ad_real y;
        ad_mpi_origin origin;
        OK(ad_mpi_receive(world, ad_mpi_reals(&y, 1), MPI_ANY_SOURCE, MPI_ANY_TAG, &origin));
        SAME(ad_value(y), 100 * origin.tag + origin.source);
        loss = ad_add(loss, ad_mul(y, 1 + origin.tag + 10 * origin.source));
    }
    OK(ad_tape_end(tape));
    double g[2];
    OK(ad_grad(tape, loss, x, 2, g));
    ALL_SAME(g, 1 + 10 * rank, 2 + 10 * rank);
}

TEST(mpi_messages, tags_select_and_equal_tags_keep_their_order)
{
    ad_real y[3];
    const int tags[] = {7, INT32_MAX, 7};
    for (int k = 0; k < 3; k++)
        OK(ad_mpi_send(world, ad_mpi_const_reals((ad_real[]){ad_const(k)}, 1), after, tags[k]));
    ad_mpi_request *requests[3];
    OK(ad_mpi_receive_begin(world, ad_mpi_reals(&y[0], 1), before, INT32_MAX, &requests[2]));
    OK(ad_mpi_receive_begin(world, ad_mpi_reals(&y[1], 1), before, 7, &requests[1]));
    OK(ad_mpi_receive_begin(world, ad_mpi_reals(&y[2], 1), before, 7, &requests[0]));
    ad_mpi_origin origins[3];
    OK(ad_mpi_wait(requests, 3, origins));
    ALL_SAME(DOUBLES(ad_value(y[0]), ad_value(y[1]), ad_value(y[2])), 1, 0, 2);
    cr_assert(!requests[0] && origins[2].tag == INT32_MAX && origins[2].source == before);
}

TEST(mpi_messages, the_null_rank_sends_and_receives_nothing)
{
    ad_tape *tape = joined_tape();
    ad_real x = ad_input(rank + 1), y = ad_const(-1);
    ad_mpi_request *request;
    ad_mpi_origin origin;
    OK(ad_mpi_send_receive_begin(world, ad_mpi_reals(&x, 1), rank < last ? after : MPI_PROC_NULL, 0,
                                 ad_mpi_reals(&y, 1), rank ? before : MPI_PROC_NULL, 0, &request));
    OK(ad_mpi_wait(&request, 1, &origin));
    OK(ad_tape_end(tape));
    cr_assert(origin.source == (rank ? before : MPI_PROC_NULL));
    SAME(ad_value(y), rank ? rank : -1);
    SAME(slope(tape, y, x), rank < last);
}

TEST(mpi_messages, your_own_messages_never_meet_ours)
{
    int mine;
    MPI_Request request;
    MPI_Irecv(&mine, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
    check_still_works();
    MPI_Send(&rank, 1, MPI_INT, after, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    cr_assert(mine == before);
}

TEST(mpi_messages, each_row_of_a_jacobian_is_one_sweep_of_all_ranks)
{
    ad_tape *tape = joined_tape();
    ad_real x[2], y[2];
    ad_inputs(x, DOUBLES(2 + rank, 5), 2);
    OK(ad_mpi_send_receive(world, ad_mpi_reals(x, 2), after, 0, ad_mpi_reals(y, 2), before, 0,
                           NULL));
    y[0] = ad_mul(y[0], y[1]);
    OK(ad_tape_end(tape));
    double jacobian[4];
    OK(ad_jacobian(tape, y, 2, x, 2, jacobian));
    ALL_SAME(jacobian, 5, 2 + rank, 0, 1);
}

TEST(mpi_messages, two_tapes_can_be_swept_in_any_order)
{
    ad_tape *tapes[2];
    ad_real x[2], y[2];
    for (int t = 0; t < 2; t++) {
        tapes[t] = joined_tape();
        x[t] = ad_input(1);
        OK(ad_mpi_allreduce(world, ad_mpi_reals(&y[t], 1), ad_mpi_reals(&x[t], 1), AD_SUM));
        y[t] = ad_mul(y[t], t + 2);
        OK(ad_tape_end(tapes[t]));
    }
    for (int t = 0; t < 4; t++)
        SAME(slope(tapes[t % 2], y[t % 2], x[t % 2]), (t % 2 + 2) * size);
}

EXECUTOR_TEST(mpi_messages, layouts_and_spaces_may_differ_between_the_ends)
{
    const ad_view_spec spec = {AD_SHAPE(2, 3), .space = space, .adjoint = true};
    for (int layout = 0; layout < LAYOUTS; layout++) {
        ad_view *x = laid_out(DOUBLES(rank, 1, 2, 3, 4, 5), layout, spec);
        ad_view *y = laid_out(filled(6, 9), (layout + 1) % LAYOUTS,
                              (ad_view_spec){AD_SHAPE(2, 3), .adjoint = true});
        ad_real loss;
        ad_tape *tape = joined_tape();
        OK(ad_mpi_send_receive(world, ad_mpi_view(x), after, 0, ad_mpi_view(y), before, 0, NULL));
        OK(ad_view_dot(y, y, &loss));
        OK(ad_tape_end(tape));
        OK(ad_grad(tape, loss, NULL, 0, NULL));
        ALL_SAME(values_of(y), before, 1, 2, 3, 4, 5);
        ALL_SAME(adjoints_of(x), 2 * rank, 2, 4, 6, 8, 10);
        ALL_SAME(adjoints_of(y), 0, 0, 0, 0, 0, 0);
    }
}

EXECUTOR_TEST(mpi_messages, every_type_and_rank_travels)
{
    ad_view *big = VIEW((int64_t[]){INT64_MAX - rank}, .space = space, .type = AD_INT64);
    ad_view *none = VIEW(NULL, AD_SHAPE(3, 0), .space = space, .adjoint = true);
    ad_view *narrow =
        VIEW((float[]){(float)rank + 0.5f}, .space = space, .type = AD_FLOAT32, .adjoint = true);
    ad_view *const views[] = {big, none, narrow};
    ad_tape *tape = joined_tape();
    for (size_t v = 0; v < COUNT(views); v++)
        OK(ad_mpi_send_receive(world, ad_mpi_view(views[v]), after, 0, ad_mpi_view(views[v]),
                               before, 0, NULL));
    ad_real loss;
    OK(ad_view_dot(narrow, narrow, &loss));
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, loss, NULL, 0, NULL));
    cr_assert(*(int64_t *)values_of(big) == INT64_MAX - before);
    SAME(*(float *)values_of(narrow), before + 0.5);
    SAME(*(float *)adjoints_of(narrow), 2 * rank + 1);
}

EXECUTOR_TEST(mpi_messages, passive_values_end_the_derivatives_of_what_they_overwrite)
{
    ad_view *x = VIEW(DOUBLES(1, 2), AD_SHAPE(2), .space = space, .adjoint = true);
    ad_tape *tape = joined_tape();
    OK(ad_mpi_send_receive(world, ad_mpi_const_reals((ad_real[]){ad_const(7)}, 1), after, 0,
                           ad_mpi_view(PART(x, AD_SLICE(0, 1))), before, 0, NULL));
    ad_real loss;
    OK(ad_view_dot(x, x, &loss));
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, loss, NULL, 0, NULL));
    SAME(ad_value(loss), 53);
    ALL_SAME(adjoints_of(x), 0, 4);
}

/* Over 16 MiB, it goes in two fragments. All ranks send before any receives. */
EXECUTOR_TEST(mpi_messages, a_large_message_arrives_whole)
{
    const int64_t n = (2 << 20) + 5;
    double *values = counting((size_t)n);
    ad_view *x = VIEW(values, AD_SHAPE(n), .space = space, .adjoint = true);
    ad_view *y = VIEW(NULL, AD_SHAPE(n), .space = space, .adjoint = true);
    ad_real loss;
    ad_tape *tape = joined_tape();
    OK(ad_mpi_send(world, ad_mpi_view(x), after, 0));
    OK(ad_mpi_receive(world, ad_mpi_view(y), before, 0, NULL));
    OK(ad_view_dot(y, y, &loss));
    OK(ad_tape_end(tape));
    OK(ad_vjp(tape, &loss, DOUBLES(0.5), 1, NULL, 0, 1, NULL));
    ALL_NEAR(values_of(y), values, (size_t)n, 0);
    ALL_NEAR(adjoints_of(x), values, (size_t)n, 0);
}

EXECUTOR_TEST(mpi_messages, forward_mode_needs_no_recording)
{
    ad_view *x = VIEW(NULL, AD_SHAPE(2), .space = space, .tangents = 1), *flat;
    OK(ad_view_flat(x, &flat));
    OK(write_view(keep_view(flat), DOUBLES(1, rank, 2, -rank)));
    OK(ad_mpi_send_receive(world, ad_mpi_view(x), after, 0, ad_mpi_view(x), before, 0, NULL));
    ALL_SAME(values_of(flat), 1, before, 2, -before);
}
