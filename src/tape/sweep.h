/* Reverse sweeps, for the library's own use. The public ones are in adtape/tape.h. */
#ifndef AD_TAPE_SWEEP_H
#define AD_TAPE_SWEEP_H

#include "tape/storage.h"

/* Gives the m values y their seeds, and all other nodes the adjoint 0, and sweeps. The tape must be
 * claimed (ad_tape_claim), or be private to the caller. *result receives the adjoints of all nodes,
 * which are valid until the tape is next swept or begun. */
ad_status ad_sweep(ad_tape *tape, const ad_real *y, const double *seeds, size_t m,
                   const double **result);

/* ad_vjp in vector mode, which sweeps k sets of seeds at once. It refuses operations on views. */
ad_status ad_vector_vjp(ad_tape *tape, const ad_real *y, const double *seeds, size_t m,
                        const ad_real *x, size_t n, size_t k, double *gradients);

/* Sweeps the nodes from `begin` up to `end`, calls included, on the adjoints as they are. A
 * pullback may call this. */
ad_status ad_sweep_range(const ad_tape *tape, double *adjoints, uint64_t begin, uint64_t end);

#endif
