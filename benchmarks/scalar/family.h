/* scalar/: one function of one vector, recorded and swept on every call.
 *
 * Input 0 is the vector. Input 1 holds libor's normals, which are passive. */
#ifndef SCALAR_FAMILY_H
#define SCALAR_FAMILY_H

#include "harness/bench.h"

typedef enum scalar_workload {
    SCALAR_LLSQ, /* a polynomial's misfit to sign(t), at n points */
    SCALAR_ODE,  /* Runge-Kutta steps on a chain of n equations */
    SCALAR_DET,  /* an n by n determinant, by cofactor expansion */
    SCALAR_LIBOR /* one path of the batch workload */
} scalar_workload;

enum {
    LLSQ_COEFFICIENTS = 128,
    ODE_OUTPUT = 10, /* the component that is differentiated */
    DET_MAX_ORDER = 10,
    SCALAR_WORK = 5 /* the work vectors that a function may use */
};

/* The columns that remain in a minor, as a list: next[order] is the first, and
 * `order` ends it. */
static inline void det_link_columns(int *next, int order)
{
    for (int column = 0; column <= order; column++)
        next[column] = (column + 1) % (order + 1);
}

extern const bench_family scalar_family;
extern const bench_tool scalar_plain, scalar_adtape;

void scalar_solve(const bench_problem *problem);

#endif
