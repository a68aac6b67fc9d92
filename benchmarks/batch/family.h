/* batch/: the workloads of workloads/batch.h over many items.
 *
 * Input 0 is the one shared row, which may be empty, and input 1 has a row per
 * item. There is a value per item, and a gradient for one of the two inputs. */
#ifndef BATCH_FAMILY_H
#define BATCH_FAMILY_H

#include "harness/bench.h"

extern const bench_family batch_family, curvature_family;
extern const bench_tool batch_plain;

void batch_solve(const bench_problem *problem);

/* One path, for the scalar family. The reference adds its gradient to `gradient`. */
double plain_libor(const double *p, const double *z);
double reference_libor(const double *p, const double *z, double *gradient);

#endif
