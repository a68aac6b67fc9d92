#ifndef AD_TAPE_SWEEP_H
#define AD_TAPE_SWEEP_H

#include "tape/storage.h"

/* Sweeps a claimed tape from zero adjoints plus the seeds. The adjoints of all
 * its nodes, in *result, are valid until the tape is next swept or begun. */
ad_status ad_sweep(ad_tape *tape, const ad_real *y, const double *seeds, size_t m,
                   const double **result);

/* ad_vjp for any number of sets of seeds, through scalars alone. */
ad_status ad_vector_vjp(ad_tape *tape, const ad_real *y, const double *seeds, size_t m,
                        const ad_real *x, size_t n, size_t k, double *gradients);

/* Passes on the adjoints of the nodes from `begin` up to `end`. A pullback may call it. */
ad_status ad_sweep_range(const ad_tape *tape, double *adjoints, uint64_t begin, uint64_t end);

#endif
