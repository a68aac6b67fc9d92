/* batch/: the workloads of workloads/batch.h and workloads/stepped.h over many items.
 *
 * Input 0 is the one shared row, and input 1 has a row per item; either may have no columns. There
 * is a value per item, and a gradient for one of the two inputs. */
#ifndef BATCH_FAMILY_H
#define BATCH_FAMILY_H

#include "harness/bench.h"

/* The four workloads of workloads/batch.h, and a Hessian-vector product of one. */
extern const bench_family batch_family, curvature_family;

/* The workloads of workloads/stepped.h: those with a fixed number of steps, `adaptive`, and
 * `autocall` with other numbers of strikes. */
extern const bench_family stepped_family, adaptive_family, strikes_family;

/* All of those, for the program's list. */
#define BATCH_FAMILIES                                                                             \
    &batch_family, &stepped_family, &adaptive_family, &strikes_family, &curvature_family

/* The function alone, for any workload: item by item, vectorised over items, and in CUDA. */
extern const bench_tool batch_plain, batch_simd, batch_plain_cuda;

/* What a family's `solve` does, for the workloads of each header. */
void batch_solve(const bench_problem *problem);
void stepped_solve(const bench_problem *problem);

/* One path, for the scalar family. The reference adds its gradient to `gradient`. */
double plain_libor(const double *p, const double *z);
double reference_libor(const double *p, const double *z, double *gradient);

#endif
