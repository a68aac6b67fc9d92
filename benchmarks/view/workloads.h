/* What the view workloads compute, and from what. C and CUDA both include this.
 *
 * Each has one value, and its gradient is taken for one or two inputs. Tables are passive.
 *
 *   residual    Inputs x and b, each one row of n. y = 3x; r[i] = 2y[i] - y[i-1] - y[i+1] - b[i],
 *               with y = 0 outside; the value is the sum of r^2.
 *   diffusion   Inputs u and kappa, each n by n. At each of the steps the border stays, and inside
 *               u' = u + 0.1 kappa (1 + u^2) (north + south + east + west - 4u); the value
 *               is the sum of u^2 / 2 at the end.
 *   wave        Acoustic waves on n^3 points, from rest. The input c is the squared Courant number
 *               of each point. With d the damping and L an eighth-order Laplacian, each step is
 *               next = d (2 current - d previous + c L current), and the field stays 0 within
 *               WAVE_HALO of a face. A Ricker wavelet is then added at the centre. The value is the
 *               sum, over all steps and receivers, of (next - observed)^2.
 *   spmv        The input is the entries of a matrix A in compressed sparse rows: the 27-point
 *               stencil of a grid of n^3 points. If `steps` is not 0, row 0 is given that many
 *               entries, as a constraint or a well would. The value is |A b|^2.
 *   md          The input is the positions of 4 n^3 atoms, one to a row, in a periodic box. The
 *               value is the sum of the squared Lennard-Jones forces, from full neighbour lists.
 *   pairs       Inputs x, n by 3, and w, one row of n. The value is the sum over all i and j of
 *               w[i] w[j] exp(-10 |x[i] - x[j]|^2). No tool uses the symmetry to skip pairs.
 *   small       Fisher's equation. Inputs u and r, each one row of n. At each of the steps the ends
 *               stay, and inside u' = u + 0.2 (west - 2u + east) + 0.01 r u (1 - u); the value is
 *               the sum of u^2 at the end.
 *   statements  Inputs x and y, each one row of n. One loop for each of a = x y, b = a + x,
 *               c = b b, d = c - y, e = d / x and f = e a; the value is the sum of f. */
#ifndef VIEW_WORKLOADS_H
#define VIEW_WORKLOADS_H

#include <math.h>

typedef enum view_workload {
    VIEW_RESIDUAL,
    VIEW_DIFFUSION,
    VIEW_WAVE,
    VIEW_SPMV,
    VIEW_MD,
    VIEW_PAIRS,
    VIEW_SMALL,
    VIEW_STATEMENTS
} view_workload;

/* Where each table lies among a problem's. The first VIEW_INTEGER_TABLES hold whole numbers. */
enum {
    VIEW_INTEGER_TABLES = 2,
    VIEW_TABLES = 4,

    WAVE_RECEIVERS = 0, /* a row for each: its last two indices. The first is wave_depth(n). */
    WAVE_DAMPING = 2,   /* n^3 */
    WAVE_OBSERVED = 3,  /* steps by receivers */

    SPMV_STARTS = 0,  /* each row's first entry, and then the number of entries */
    SPMV_COLUMNS = 1, /* of each entry */
    SPMV_VECTOR = 2,  /* b */

    MD_COUNTS = 0,    /* the length of each atom's list */
    MD_NEIGHBOURS = 1 /* atoms by MD_ROOM; a row is 0 past the end of its list */
};

enum {
    WAVE_HALO = 4,
    MD_ROOM = 100
};

/* The second difference's weights at distances 0 to WAVE_HALO. */
#define WAVE_WEIGHTS                                                                               \
    {                                                                                              \
        -205.0 / 72, 8.0 / 5, -1.0 / 5, 8.0 / 315, -1.0 / 560                                      \
    }

/* The side of the lattice's cell, and the distance past which atoms exert no force. */
#define MD_CELL 1.68
#define MD_CUTOFF 2.5

static inline int wave_depth(int n)
{
    return n / 2 - 6;
}

/* The receivers are every second point of a plane, in both directions. */
static inline int wave_receiver_count(int n)
{
    const int side = (n - 2 * WAVE_HALO + 1) / 2;
    return side * side;
}

static inline double wave_source(int step)
{
    const double a = 0.25 * (step - 10);
    return (1 - 2 * a * a) * exp(-a * a);
}

#endif
