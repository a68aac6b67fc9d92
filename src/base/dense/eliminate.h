/* Solves a dense linear system in host memory by Gaussian elimination with partial pivoting. */
#ifndef AD_BASE_DENSE_ELIMINATE_H
#define AD_BASE_DENSE_ELIMINATE_H

#include <adtape/status.h>

/* Which code may factorise the matrix. */
typedef enum ad_elimination {
    /* Ours alone, whose bits depend on nothing but the system. */
    AD_ELIMINATE_REPRODUCIBLY,
    /* LAPACK if one is installed and the system is large and no narrow band; otherwise ours. The
     * last bits may then depend on that library, and on how many threads it uses. */
    AD_ELIMINATE_FAST
} ad_elimination;

/* Solves A X = B. `rows` holds [A | B] in row-major order: m rows of `width` numbers, of which the
 * first m are A's. X replaces B, and A is destroyed. An infinite entry of B that is multiplied by 0
 * contributes 0.
 *
 * *log_determinant receives log |det A|. It is -inf, and there is no solution, if A is not finite,
 * or if A is singular to working precision however its rows and columns are scaled. The only
 * failure is a lack of memory. */
ad_status ad_eliminate(double *rows, size_t m, size_t width, ad_elimination method,
                       double *log_determinant);

#endif
