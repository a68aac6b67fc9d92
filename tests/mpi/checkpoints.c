/* A checkpointed loop whose steps communicate. */
#include "ranks.h"

EXECUTOR_SUITE(mpi_checkpoints)

enum {
    N = 6,
    STEPS = 23
};

static ad_real mix(const ad_real *x, void *scale)
{
    return ad_add(ad_mul(0.6, x[0]), ad_mul(*(ad_real *)scale, ad_sin(x[1])));
}

static void advance(ad_view *next, ad_view *now, ad_real *scale, ad_view *halo)
{
    ad_mpi_send_receive(world, ad_mpi_view(now), after, 0, ad_mpi_view(halo), before, 0, NULL);
    ad_view_map(next, AD_VIEWS(now, halo), mix, scale, NULL);
    ad_real squares;
    ad_view_dot(next, next, &squares);
    ad_mpi_allreduce(world, ad_mpi_reals(&squares, 1), ad_mpi_reals(&squares, 1), AD_SUM);
    *scale = ad_add(ad_mul(0.5, *scale), ad_div(1, ad_add(squares, 2)));
}

static int take_step(ad_checkpoint_step *step, void *halo)
{
    advance(step->next[0], step->views[0], step->scalars, halo);
    return 0;
}

/* With no snapshots, every step is recorded. The slopes are for the field, then the scale. */
static ad_status slopes_with(int64_t snapshots, ad_space space, double *slopes)
{
    const ad_view_spec spec = {AD_SHAPE(N), .space = space, .adjoint = true};
    ad_view *field = new_view(uniform(N, rank, rank + 1), spec), *halo = new_view(NULL, spec);
    ad_view *next = new_view(NULL, spec);
    ad_tape *tape = joined_tape();
    const ad_real start = ad_input(0.4);
    ad_real scale = start, loss;
    if (snapshots)
        ad_checkpoint_loop(&(ad_checkpoint_spec){"ring", take_step, halo, .steps = STEPS,
                                                 .budget.snapshots = snapshots},
                           &scale, 1, AD_VIEWS(field), NULL);
    for (int step = 0; !snapshots && step < STEPS; step++) {
        advance(next, field, &scale, halo);
        OK(ad_deep_copy(field, next));
    }
    ad_view_dot(field, field, &loss);
    OK(ad_tape_end(tape));
    const ad_status status =
        ad_grad(tape, rank == last ? loss : ad_const(0), &start, 1, &slopes[N]);
    return status == AD_OK ? read_view_adjoint(field, slopes) : status;
}

EXECUTOR_TEST(mpi_checkpoints, the_gradient_is_that_of_the_stored_loop)
{
    double want[N + 1], got[N + 1];
    OK(slopes_with(0, space, want));
    cr_assert(want[0] != 0 && want[N] != 0);
    for (int64_t snapshots = 2; snapshots <= 32; snapshots *= 4) {
        OK(slopes_with(snapshots, space, got));
        ALL_NEAR(got, want, N + 1, 0);
    }
}

static int keep_first_total(ad_checkpoint_step *step, void *total)
{
    if (step->index == 0)
        ad_mpi_allreduce(world, ad_mpi_reals(total, 1), ad_mpi_reals(step->scalars, 1), AD_SUM);
    step->scalars[0] = ad_add(step->scalars[0], *(ad_real *)total);
    return 0;
}

TEST(mpi_checkpoints, a_received_value_cannot_be_kept_for_later_steps)
{
    ad_tape *tape = joined_tape();
    ad_real x = ad_input(1), total;
    ad_checkpoint_loop(&(ad_checkpoint_spec){"totals", keep_first_total, &total, .steps = 4,
                                             .budget.snapshots = 2},
                       &x, 1, NULL, 0, NULL);
    FAILS(ad_tape_end(tape), AD_ERROR_STALE, "in the state");
}

TEST(mpi_checkpoints, ranks_with_different_schedules_fail_together)
{
    double slopes[N + 1];
    const ad_status status = slopes_with(rank ? 3 : 5, AD_HOST, slopes);
    cr_assert(size == 1 ? status == AD_OK : status == AD_ERROR_STATE || status == AD_ERROR_NUMERIC);
    check_still_works();
}
