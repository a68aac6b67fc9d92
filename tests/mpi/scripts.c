/* Random sequences of all the calls, against one process that plays every rank with scalars on
 * one tape. Each rank keeps its state in scalars or in a view, of any layout. With tangents, the
 * sweep starts from one of the loss's, and so gives a Hessian times a direction. */
#include "ranks.h"

#include <string.h>

EXECUTOR_SUITE(mpi_scripts)

enum {
    N = 8,
    MAX_RANKS = 16,
    MAX_TANGENTS = 2,
    STEPS = 7,
    TRIALS = 36
};

typedef enum call {
    SEND_THEN_RECEIVE,
    SEND_RECEIVE,
    NON_BLOCKING,
    BROADCAST,
    REDUCE,
    ALLREDUCE,
    GATHER,
    SCATTER,
    CALL_COUNT
} call;

typedef struct step {
    call call;
    int root; /* or how far a ring is turned */
    ad_reduction reduction;
    int64_t extents[MAX_RANKS];
} step;

typedef struct state {
    ad_real x[N];
    ad_view *view; /* or NULL */
} state;

static step draw_step(unsigned short *random)
{
    step s = {(call)(nrand48(random) % CALL_COUNT), (int)(nrand48(random) % size),
              .reduction = (ad_reduction)(nrand48(random) % 3)};
    for (int i = 0; i < N; i++)
        s.extents[nrand48(random) % size]++;
    return s;
}

/* Plane 0 is the point, and the others are directions. */
static double start_of(int who, int i, int plane)
{
    return 1.5 + sin(1 + 7 * who + 3 * i + 11 * plane);
}

/* It rises and is convex, so no terms cancel. It differs by rank, so no extremes tie. */
static ad_real bend(const ad_real *x, void *who)
{
    return ad_sqrt(ad_add(ad_mul(x[0], x[0]), 1 + 0.37 * *(int *)who));
}

static void bend_all(state *s, int who)
{
    if (s->view)
        OK(ad_view_map(s->view, AD_VIEWS(s->view), bend, &who, NULL));
    for (int i = 0; i < N && !s->view; i++)
        s->x[i] = bend(&s->x[i], &who);
}

static void start_scalars(state *s, int who, int k, ad_real *inputs)
{
    for (int i = 0; i < N; i++) {
        const ad_real tangents[] = {ad_const(start_of(who, i, 1)), ad_const(start_of(who, i, 2))};
        inputs[i] = ad_input(start_of(who, i, 0));
        s->x[i] = k ? ad_tangents_attach(inputs[i], tangents, (size_t)k) : inputs[i];
    }
}

static ad_view *start_view(ad_space space, int k, int variant)
{
    ad_view *wide = VIEW(NULL, AD_SHAPE(2 * (int64_t)N), .space = space, .adjoint = true,
                         .tangents = k, .tangent_layout = k ? variant % 2 : 0);
    ad_view *view = variant / 2 % 2 ? PART(wide, AD_SLICE_EVERY(1, 2 * (int64_t)N, 2))
                                    : PART(wide, AD_SLICE(0, N));
    for (int plane = 0; plane <= k; plane++) {
        double values[N];
        for (int i = 0; i < N; i++)
            values[i] = start_of(rank, i, plane);
        ad_view *part;
        OK(ad_view_plane(view, plane, &part));
        OK(write_view(keep_view(part), values));
    }
    return view;
}

static ad_real loss_of(state *s, int who, int k)
{
    ad_real loss, tangents[MAX_TANGENTS];
    bend_all(s, who);
    if (s->view)
        OK(ad_view_dot(s->view, s->view, &loss));
    else
        loss = ad_dot(s->x, s->x, N);
    if (!k)
        return loss;
    OK(ad_tangents_read(loss, tangents, (size_t)k));
    return tangents[k - 1];
}

static ad_mpi_buffer first_of(state *s, int64_t count)
{
    return s->view ? ad_mpi_view(PART(s->view, AD_SLICE(0, count)))
                   : ad_mpi_reals(s->x, (size_t)count);
}

static void communicate(state *s, const step *t)
{
    const ad_mpi_buffer all = first_of(s, N), part = first_of(s, t->extents[rank]);
    const int to = (rank + t->root) % size, from = (rank - t->root + size) % size;
    ad_mpi_request *requests[2];
    switch (t->call) {
    case SEND_THEN_RECEIVE:
        OK(ad_mpi_send(world, all, to, 1));
        OK(ad_mpi_receive(world, all, from, 1, NULL));
        break;
    case SEND_RECEIVE:
        OK(ad_mpi_send_receive(world, all, to, 2, all, from, 2, NULL));
        break;
    case NON_BLOCKING:
        OK(ad_mpi_receive_begin(world, all, from, 3, &requests[0]));
        OK(ad_mpi_send_begin(world, all, to, 3, &requests[1]));
        bend_all(s, rank);
        OK(ad_mpi_wait(requests, 2, NULL));
        break;
    case BROADCAST:
        OK(ad_mpi_broadcast(world, all, t->root));
        break;
    case REDUCE:
        OK(ad_mpi_reduce(world, all, all, t->reduction, t->root));
        break;
    case ALLREDUCE:
        OK(ad_mpi_allreduce(world, all, all, t->reduction));
        break;
    case GATHER:
        OK(ad_mpi_gather(world, all, part, t->extents, t->root));
        break;
    case SCATTER:
    case CALL_COUNT:
        OK(ad_mpi_scatter(world, part, all, t->extents, t->root));
    }
}

static ad_real reduced(const state *all, int i, ad_reduction reduction)
{
    ad_real y = all[0].x[i];
    for (int who = 1; who < size; who++) {
        const ad_real x = all[who].x[i];
        y = reduction == AD_SUM       ? ad_add(y, x)
            : reduction == AD_MINIMUM ? ad_fmin(y, x)
                                      : ad_fmax(y, x);
    }
    return y;
}

static void play(state *all, const step *t)
{
    state old[MAX_RANKS];
    memcpy(old, all, sizeof old);
    for (int who = 0, at = 0; who < size; at += (int)t->extents[who++])
        for (int i = 0; i < N; i++) {
            if (t->call <= NON_BLOCKING)
                all[(who + t->root) % size].x[i] = old[who].x[i];
            if (t->call == BROADCAST)
                all[who].x[i] = old[t->root].x[i];
            if (t->call == ALLREDUCE || (t->call == REDUCE && who == t->root))
                all[who].x[i] = reduced(old, i, t->reduction);
            if (t->call == GATHER && i < t->extents[who])
                all[t->root].x[at + i] = old[who].x[i];
            if (t->call == SCATTER && i < t->extents[who])
                all[who].x[i] = old[t->root].x[at + i];
        }
}

/* Returns this rank's loss, and gives the slopes of all ranks' for its inputs. */
static double in_one_process(const step *script, int k, double *gradient)
{
    state all[MAX_RANKS] = {0};
    ad_real inputs[MAX_RANKS][N], losses[MAX_RANKS];
    ad_tape *tape = begun_tape();
    for (int who = 0; who < size; who++)
        start_scalars(&all[who], who, k, inputs[who]);
    for (int t = 0; t < STEPS; t++) {
        for (int who = 0; who < size; who++)
            bend_all(&all[who], who);
        play(all, &script[t]);
    }
    for (int who = 0; who < size; who++)
        losses[who] = loss_of(&all[who], who, k);
    OK(ad_tape_end(tape));
    OK(ad_vjp(tape, losses, filled((size_t)size, 1), (size_t)size, inputs[rank], N, 1, gradient));
    return ad_value(losses[rank]);
}

static void try_script(ad_space space, int trial)
{
    unsigned short random[3] = {1, (unsigned short)trial, 2};
    step script[STEPS];
    for (int t = 0; t < STEPS; t++)
        script[t] = draw_step(random);
    const int k = trial % (MAX_TANGENTS + 1), variant = trial / 3 + rank;
    double want[N], got[N];
    const double want_loss = in_one_process(script, k, want);

    state s = {.view = variant % 3 ? start_view(variant % 5 ? space : AD_HOST, k, variant) : NULL};
    ad_real inputs[N];
    ad_tape *tape = joined_tape();
    if (!s.view)
        start_scalars(&s, rank, k, inputs);
    for (int t = 0; t < STEPS; t++) {
        bend_all(&s, rank);
        communicate(&s, &script[t]);
    }
    const ad_real loss = loss_of(&s, rank, k);
    OK(ad_tape_end(tape));
    NEAR(ad_value(loss), want_loss, 1e-12);
    for (int sweep = 0; sweep < 2; sweep++) {
        OK(ad_grad(tape, loss, inputs, s.view ? 0 : N, got));
        ALL_NEAR(s.view ? adjoints_of(s.view) : got, want, N, 1e-11);
    }
}

EXECUTOR_TEST(mpi_scripts, gradients_and_curvatures_match_one_process)
{
    cr_assert(size <= MAX_RANKS);
    for (int trial = 0; trial < TRIALS; trial++)
        try_script(space, trial);
}
