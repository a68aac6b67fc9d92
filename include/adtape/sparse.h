/* Sparse Jacobians and Hessians. x, y and the options are as in adtape/derive.h.
 *
 * A pattern is read from the program, not from numbers. It holds for all inputs that
 * pass the guards, on both sides of every select, so a listed entry may be 0. */
#ifndef ADTAPE_SPARSE_H
#define ADTAPE_SPARSE_H

#include <adtape/derive.h>

/* Entries are ordered by row, then by column, and count from 0. `rows` and `columns`
 * are the triplet form; `row_starts` and `columns` are CSR. Only the library makes one. */
typedef struct ad_pattern {
    size_t row_count, column_count, entry_count;
    const int32_t *rows, *columns; /* of each entry */
    const int32_t *row_starts;     /* row_count + 1 of them */
    size_t directions;             /* how many the colouring needed; 0 if there was none */
} ad_pattern;

/* The pattern of dy / dx, and that of the Hessian's lower triangle. Here and below,
 * what could not be made is set to NULL. */
AD_API_ ad_status ad_program_jacobian_pattern(const ad_program *program,
                                              const ad_derive_options *options,
                                              ad_pattern **pattern);
AD_API_ ad_status ad_program_hessian_pattern(const ad_program *program,
                                             const ad_derive_options *options,
                                             ad_pattern **pattern);

/* As ad_program_jacobian and ad_program_hessian, but the last result holds only the
 * pattern's entries, in its order. They need ColPack: without it they return
 * AD_ERROR_UNAVAILABLE, and the message says what is missing. */
AD_API_ ad_status ad_program_sparse_jacobian(const ad_program *program,
                                             const ad_derive_options *options,
                                             ad_program **derivative, ad_pattern **pattern);
AD_API_ ad_status ad_program_sparse_hessian(const ad_program *program,
                                            const ad_derive_options *options,
                                            ad_program **derivative, ad_pattern **pattern);

/* Frees a pattern. NULL is ignored. */
AD_API_ void ad_pattern_free(ad_pattern *pattern);

#endif
