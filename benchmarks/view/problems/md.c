/* view/md: its inputs, and its derivative written out. */
#include "view/adtape.h"
#include "workloads/random.h"

#include <stdlib.h>

/* A list holds the atoms within this distance: the cutoff and a skin. */
static const double list_radius = 2.8;

/* An atom lies near its lattice site, so its neighbours are at most two cells away on each axis. */
enum {
    SEARCHED_CELLS = 5
};

static void shape(bench_problem *problem)
{
    const int64_t n = problem->size.n, atoms = 4 * n * n * n;
    view_shape_input(problem, 0, atoms, 3);
    problem->tables[MD_COUNTS] = (bench_array){1, atoms, NULL};
    problem->tables[MD_NEIGHBOURS] = (bench_array){atoms, MD_ROOM, NULL};
}

/* Atom i is one of the four in cell i / 4. */
static int64_t cell_along(int64_t atom, int axis, int64_t n)
{
    return atom / 4 / (axis == 0 ? n * n : axis == 1 ? n : 1) % n;
}

/* Writes the vector to atom i from the nearest image of atom j, and returns its squared length. */
static double separation(const bench_problem *problem, int64_t i, int64_t j, double *s)
{
    const double *x = problem->inputs[0].data, box = MD_CELL * (double)problem->size.n;
    for (int axis = 0; axis < 3; axis++) {
        s[axis] = x[3 * i + axis] - x[3 * j + axis];
        s[axis] += s[axis] > box / 2 ? -box : s[axis] < -box / 2 ? box : 0;
    }
    return s[0] * s[0] + s[1] * s[1] + s[2] * s[2];
}

static void list_neighbours(const bench_problem *problem, int64_t atom)
{
    const int64_t n = problem->size.n, span = n < SEARCHED_CELLS ? n : SEARCHED_CELLS;
    double *list = problem->tables[MD_NEIGHBOURS].data + atom * MD_ROOM;
    int64_t cells[3][SEARCHED_CELLS];
    for (int axis = 0; axis < 3; axis++) {
        for (int64_t k = 0; k < span; k++)
            cells[axis][k] = (cell_along(atom, axis, n) + k - span / 2 + n) % n;
    }
    int count = 0;
    for (int64_t a = 0; a < span; a++) {
        for (int64_t b = 0; b < span; b++) {
            for (int64_t k = 0; k < 4 * span && count < MD_ROOM; k++) {
                const int64_t cell = (cells[0][a] * n + cells[1][b]) * n + cells[2][k / 4];
                const int64_t other = 4 * cell + k % 4;
                double s[3];
                if (other != atom &&
                    separation(problem, atom, other, s) < list_radius * list_radius)
                    list[count++] = (double)other;
            }
        }
    }
    problem->tables[MD_COUNTS].data[atom] = count;
}

/* A face-centred cubic lattice, with each coordinate moved by up to 0.125. */
static void fill(const bench_problem *problem)
{
    const bench_array *x = &problem->inputs[0];
#pragma omp parallel for
    for (int64_t atom = 0; atom < x->rows; atom++) {
        for (int axis = 0; axis < 3; axis++) {
            const double within = atom % 4 == 0 || atom % 4 == axis + 1 ? 0 : 0.5;
            const double site =
                MD_CELL * ((double)cell_along(atom, axis, problem->size.n) + within);
            x->data[3 * atom + axis] = site + 0.25 * (random_uniform(0, 3 * atom + axis) - 0.5);
        }
    }
#pragma omp parallel for
    for (int64_t atom = 0; atom < x->rows; atom++)
        list_neighbours(problem, atom);
}

/* The force on atom i from its k-th neighbour j is g s, for their separation s. */
typedef struct interaction {
    int64_t j;
    double s[3];
    double g, g_derivative; /* the derivative is by |s|^2 */
} interaction;

static interaction interact(const bench_problem *problem, int64_t i, int k)
{
    interaction pair = {.j = (int64_t)problem->tables[MD_NEIGHBOURS].data[i * MD_ROOM + k]};
    const double squared = separation(problem, i, pair.j, pair.s);
    if (squared < MD_CUTOFF * MD_CUTOFF) {
        const double q = 1 / squared, q4 = q * q * q * q;
        pair.g = 48 * q4 * q4 * squared - 24 * q4;
        pair.g_derivative = 96 * q4 * q - 336 * q4 * q4;
    }
    return pair;
}

/* A pair's force has the symmetric Jacobian J = g I + 2 g' s s^T, and each pair is in both atoms'
 * lists. So the gradient for atom i is the sum over its neighbours of 2 J (F[i] - F[j]). */
static void solve(const bench_problem *problem)
{
    const int64_t atoms = problem->inputs[0].rows;
    const double *counts = problem->tables[MD_COUNTS].data;
    double *forces = bench_allocate(3 * atoms, sizeof *forces), *gradient = problem->expected[1];
#pragma omp parallel for
    for (int64_t i = 0; i < atoms; i++) {
        for (int k = 0; k < (int)counts[i]; k++) {
            const interaction pair = interact(problem, i, k);
            for (int axis = 0; axis < 3; axis++)
                forces[3 * i + axis] += pair.g * pair.s[axis];
        }
    }
#pragma omp parallel for
    for (int64_t i = 0; i < atoms; i++) {
        for (int k = 0; k < (int)counts[i]; k++) {
            const interaction pair = interact(problem, i, k);
            double v[3], along = 0;
            for (int axis = 0; axis < 3; axis++) {
                v[axis] = 2 * (forces[3 * i + axis] - forces[3 * pair.j + axis]);
                along += v[axis] * pair.s[axis];
            }
            for (int axis = 0; axis < 3; axis++)
                gradient[3 * i + axis] +=
                    pair.g * v[axis] + 2 * pair.g_derivative * along * pair.s[axis];
        }
    }
    for (int64_t k = 0; k < 3 * atoms; k++)
        *problem->expected[0] += forces[k] * forces[k];
    free(forces);
}

static const bench_case cases[] = {
    {"view/md", VIEW_MD, {20, 0}, {50, 0}, {2, 0}},
};

const bench_family view_md_family = {.cases = cases,
                                     .case_count = BENCH_COUNT(cases),
                                     .tools =
                                         VIEW_TOOLS(&md_lists.tool, &md_padded.tool, VIEW_PEERS),
                                     .shape = shape,
                                     .fill = fill,
                                     .solve = solve};
