/* Nonlinear diffusion on a field whose rows are split over MPI ranks, and the gradient of its
 * final energy for the first field and for the conductivity.
 *
 * Rank 0 deals the rows out, neighbours exchange halos at each step, and one sweep brings the
 * slopes all the way back. Rank 0 then checks them against the same work done alone.
 * usage: mpirun -n RANKS mpi_diffusion [SIDE [STEPS]] */
#include <adtape.h>
#include <adtape/mpi.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Some rows of the field. `now` and `next` have a halo row before them, and one after. */
typedef struct slab {
    int64_t side, first, rows;
    ad_view *now, *next, *conductivity;
} slab;

/* Enough for a program that ends at its first error. One that goes on needs no MPI_Abort: all
 * ranks get the error from ad_tape_end or from the sweep. */
static void check(ad_status status)
{
    if (status != AD_OK) {
        fprintf(stderr, "mpi_diffusion: %s\n", ad_last_error());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static ad_view *new_field(int64_t rows, int64_t side, ad_space space)
{
    ad_view *field;
    check(ad_view_new(&(ad_view_spec){AD_SHAPE(rows, side), .space = space, .adjoint = true},
                      &field));
    return field;
}

static slab new_slab(int64_t side, int64_t first, int64_t rows, ad_space space)
{
    return (slab){side,
                  first,
                  rows,
                  new_field(rows + 2, side, space),
                  new_field(rows + 2, side, space),
                  new_field(rows, side, space)};
}

static void free_slab(slab *s)
{
    ad_view_free(s->now);
    ad_view_free(s->next);
    ad_view_free(s->conductivity);
}

static ad_view *rows_of(ad_view *field, int64_t begin, int64_t count)
{
    ad_view *rows;
    check(ad_subview(field, AD_SLICES(AD_SLICE(begin, begin + count), AD_ALL), &rows));
    return rows;
}

static void diffuse(const ad_real *cell, void *user)
{
    const slab *s = user;
    const ad_real i = cell[0], j = cell[1], u = ad_load(s->now, i, j);
    const ad_real around =
        ad_add(ad_add(ad_load(s->now, ad_sub(i, 1), j), ad_load(s->now, ad_add(i, 1), j)),
               ad_add(ad_load(s->now, i, ad_sub(j, 1)), ad_load(s->now, i, ad_add(j, 1))));
    const ad_real rate =
        ad_mul(ad_mul(0.1, ad_load(s->conductivity, ad_sub(i, 1), j)), ad_add(1, ad_mul(u, u)));
    ad_store(s->next, i, j, ad_add(u, ad_mul(rate, ad_sub(around, ad_mul(4, u)))));
}

/* Sends one row to a neighbour, and fills a halo row from the other. */
static void shift(ad_mpi_communicator *world, const slab *s, int64_t row, int to, int64_t halo,
                  int from)
{
    ad_view *sent = rows_of(s->now, row, 1), *received = rows_of(s->now, halo, 1);
    ad_mpi_send_receive(world, ad_mpi_view(sent), to, 0, ad_mpi_view(received), from, 0, NULL);
    ad_view_free(sent);
    ad_view_free(received);
}

/* Returns the slab's share of the energy. The field's border keeps its values. */
static ad_real simulate(ad_mpi_communicator *world, int rank, slab *s, long steps)
{
    const bool top = s->first == 0, bottom = s->first + s->rows == s->side;
    const int above = top ? MPI_PROC_NULL : rank - 1, below = bottom ? MPI_PROC_NULL : rank + 1;
    ad_deep_copy(s->next, s->now);
    for (long step = 0; step < steps; step++) {
        if (world) {
            shift(world, s, 1, above, s->rows + 1, below);
            shift(world, s, s->rows, below, 0, above);
        }
        ad_parallel_for(AD_BOX({1 + top, 1 + s->rows - bottom}, {1, s->side - 1}), diffuse, s,
                        NULL);
        ad_view *const old = s->now;
        s->now = s->next;
        s->next = old;
    }
    ad_view *own = rows_of(s->now, 1, s->rows);
    ad_real squares;
    ad_view_dot(own, own, &squares);
    ad_view_free(own);
    return ad_mul(squares, 0.5);
}

/* Both return the energy, and leave its slopes in the adjoints of rank 0's two whole fields. */
static double together(ad_mpi_communicator *world, ad_view *const *whole, int64_t side, long steps,
                       ad_space space)
{
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int64_t rows[size];
    for (int k = 0; k < size; k++)
        rows[k] = side * (k + 1) / size - side * k / size;
    slab s = new_slab(side, side * rank / size, rows[rank], space);
    ad_view *own = rows_of(s.now, 1, s.rows);

    ad_tape *tape = ad_tape_new();
    ad_tape_begin(tape);
    ad_mpi_join(world);
    ad_mpi_scatter(world, ad_mpi_view(own), ad_mpi_view(whole[0]), rows, 0);
    ad_mpi_scatter(world, ad_mpi_view(s.conductivity), ad_mpi_view(whole[1]), rows, 0);
    ad_real share = simulate(world, rank, &s, steps), energy = ad_const(0);
    ad_mpi_reduce(world, ad_mpi_reals(&energy, 1), ad_mpi_reals(&share, 1), AD_SUM, 0);
    check(ad_tape_end(tape));
    /* All ranks sweep. The energy is the constant 0 on all but rank 0, so it is seeded once. */
    check(ad_grad(tape, energy, NULL, 0, NULL));

    ad_tape_free(tape);
    ad_view_free(own);
    free_slab(&s);
    return ad_value(energy);
}

static double alone(ad_view *const *whole, int64_t side, long steps, ad_space space)
{
    slab s = new_slab(side, 0, side, space);
    ad_view *own = rows_of(s.now, 1, side);
    ad_tape *tape = ad_tape_new();
    ad_tape_begin(tape);
    ad_deep_copy(own, whole[0]);
    ad_deep_copy(s.conductivity, whole[1]);
    const ad_real energy = simulate(NULL, 0, &s, steps);
    check(ad_tape_end(tape));
    check(ad_grad(tape, energy, NULL, 0, NULL));
    ad_tape_free(tape);
    ad_view_free(own);
    free_slab(&s);
    return ad_value(energy);
}

/* The same numbers, from `low` to 1, at each call. */
static ad_view *random_field(int64_t side, double low, unsigned short seed)
{
    ad_view *field = new_field(side, side, AD_HOST);
    double *values = ad_view_data(field);
    unsigned short state[3] = {1, 2, seed};
    for (int64_t i = 0; i < side * side; i++)
        values[i] = low + (1 - low) * erand48(state);
    return field;
}

static ad_real difference(const ad_real *x, void *user)
{
    (void)user;
    return ad_sub(x[0], x[1]);
}

static bool slopes_agree(const char *name, ad_view *split, ad_view *single)
{
    ad_view *a, *b;
    ad_real length, gap;
    check(ad_view_adjoint(split, &a));
    check(ad_view_adjoint(single, &b));
    check(ad_view_norm(a, &length));
    check(ad_view_map(a, AD_VIEWS(a, b), difference, NULL, NULL));
    check(ad_view_norm(a, &gap));
    printf("slopes for the %-12s  norm %.10g, and %.1e from one process's\n", name,
           ad_value(length), ad_value(gap));
    ad_view_free(a);
    ad_view_free(b);
    return ad_value(gap) < 1e-13 * ad_value(length);
}

static bool check_alone(ad_view *const *whole, double energy, int64_t side, long steps,
                        ad_space space)
{
    ad_view *single[] = {random_field(side, 0, 1), random_field(side, 0.5, 2)};
    const double expected = alone(single, side, steps, space);
    printf("energy %.15g, and %.15g in one process\n", energy, expected);
    bool agree = fabs(energy - expected) < 1e-13 * expected;
    agree &= slopes_agree("first field", whole[0], single[0]);
    agree &= slopes_agree("conductivity", whole[1], single[1]);
    ad_view_free(single[0]);
    ad_view_free(single[1]);
    return agree;
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const long side = argc > 1 ? strtol(argv[1], NULL, 10) : 512;
    const long steps = argc > 2 ? strtol(argv[2], NULL, 10) : 50;
    if (side < 3 || side < size || steps < 1) {
        if (rank == 0)
            fprintf(stderr, "usage: mpi_diffusion [SIDE [STEPS]], with 3 rows or more, and one for "
                            "each rank\n");
        MPI_Finalize();
        return 2;
    }

    ad_mpi_communicator *world;
    check(ad_mpi_communicator_new(MPI_COMM_WORLD, &world));
    const bool on_gpus = ad_mpi_select_device(world) == AD_OK && ad_space_check(AD_CUDA) == AD_OK;
    const ad_space space = on_gpus ? AD_CUDA : AD_HOST;
    ad_view *whole[2] = {NULL, NULL};
    if (rank == 0) {
        printf("%ld by %ld cells, %ld steps, on the %s; ranks: %d\n", side, side, steps,
               on_gpus ? "GPU" : "CPU", size);
        whole[0] = random_field(side, 0, 1);
        whole[1] = random_field(side, 0.5, 2);
    }
    const double energy = together(world, whole, side, steps, space);
    check(ad_mpi_communicator_free(world));

    const bool right = rank != 0 || check_alone(whole, energy, side, steps, space);
    ad_view_free(whole[0]);
    ad_view_free(whole[1]);
    MPI_Finalize();
    return right ? 0 : 1;
}
