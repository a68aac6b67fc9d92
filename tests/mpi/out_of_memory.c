/* Each allocation of one rank fails in turn. All ranks must then fail alike, and leak nothing. */
#include "base/faulty_memory.h"
#include "ranks.h"

#define TRY(call) (status = status == AD_OK ? (call) : status)

typedef struct scene {
    ad_view *field, *shared, *total;
    const ad_program *program;
} scene;

static ad_status exchange_and_sweep(ad_mpi_communicator *all, const scene *s, double *gradient)
{
    ad_tape *tape = ad_tape_new();
    if (!tape)
        return AD_ERROR_MEMORY;
    ad_tape_begin(tape);
    ad_mpi_join(all);
    const ad_real x = ad_input(rank + 1);
    ad_real y[2] = {x, x};
    ad_mpi_request *request;
    ad_mpi_send_receive_begin(all, ad_mpi_reals(y, 2), after, 0, ad_mpi_view(s->field), before, 0,
                              &request);
    ad_mpi_wait(&request, 1, NULL);
    ad_mpi_allreduce(all, ad_mpi_reals(y, 2), ad_mpi_view(s->field), AD_MAXIMUM);
    ad_status status = ad_tape_end(tape);
    TRY(ad_grad(tape, y[1], &x, 1, gradient));
    ad_tape_free(tape);
    return status;
}

/* A rank that fails outside the library's sight just leaves. */
static ad_status attempt(const scene *s)
{
    ad_mpi_communicator *all;
    double gradient = NAN;
    ad_status status = ad_mpi_communicator_new(MPI_COMM_WORLD, &all);
    TRY(exchange_and_sweep(all, s, &gradient));
    TRY(ad_mpi_batch_grad(all, s->program, AD_VIEWS(s->shared), AD_VIEWS(s->total),
                          &(ad_batch_options){.items = 1100}));
    if (status == AD_OK)
        SAME(gradient, rank == last ? size : 0);
    else if (all)
        ad_mpi_fail(all, "no tape");
    ad_mpi_communicator_free(all);
    return status;
}

static ad_real square(const ad_real *x)
{
    return ad_mul(x[0], x[0]);
}

static void fail_each_allocation(const scene *s, int culprit, bool lasting)
{
    for (long first = 0;; first++) {
        memory_fail_at(rank == culprit ? first : -1, lasting);
        const ad_status status = attempt(s);
        int worst[] = {memory_recover(), status != AD_OK, status == AD_OK};
        const size_t leaks = memory_leaks();
        cr_expect(leaks == 0, "%zu leaks after allocation %ld failed", leaks, first);
        MPI_Allreduce(MPI_IN_PLACE, worst, 3, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        cr_expect(worst[1] != worst[2], "allocation %ld failed only some ranks", first);
        if (rank == culprit)
            cr_assert(status == AD_OK || status == AD_ERROR_MEMORY);
        if (!worst[0]) {
            cr_assert(status == AD_OK && first > 20);
            return;
        }
    }
}

TEST(mpi_memory, a_rank_out_of_memory_leaves_no_other_waiting)
{
    const scene s = {VIEW(NULL, AD_SHAPE(2), .adjoint = true),
                     VIEW(DOUBLES(3), AD_SHAPE(1), .adjoint = true), VIEW(NULL, AD_SHAPE(1)),
                     compiled_at(square, DOUBLES(1), 1)};
    OK(attempt(&s));
    fail_each_allocation(&s, 0, false);
    fail_each_allocation(&s, last, true);
    SAME(*(double *)adjoints_of(s.shared), 6600);
}
