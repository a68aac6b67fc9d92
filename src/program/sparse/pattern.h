/* Making an ad_pattern, which says where a sparse matrix can have entries other than 0. */
#ifndef AD_PROGRAM_SPARSE_PATTERN_H
#define AD_PROGRAM_SPARSE_PATTERN_H

#include "program/derive/builder.h"

#include <adtape/sparse.h>

/* Where one entry of a matrix is. */
typedef struct ad_position {
    int32_t row, column;
} ad_position;

/* Makes a pattern from positions in any order, with or without repeats. It sorts the caller's
 * array. The caller frees the pattern, as it does those below. */
ad_status ad_pattern_new(size_t row_count, size_t column_count, ad_position *positions,
                         size_t count, ad_pattern **result);

/* Which entries a new pattern takes from an old one. The mirror image of (i, j) is (j, i). */
typedef enum ad_reflection {
    AD_TRANSPOSED, /* the mirror image of each entry */
    AD_LOWER,      /* each entry, or its mirror image if that is in the lower triangle */
    AD_SYMMETRIC   /* each entry and its mirror image */
} ad_reflection;

/* Makes such a pattern. Except for AD_TRANSPOSED, the old one must be square. */
ad_status ad_pattern_reflect(const ad_pattern *pattern, ad_reflection how, ad_pattern **result);

/* Finds the pattern of the Jacobian of the builder's outputs by its inputs. It holds at every
 * point. */
ad_status ad_pattern_detect(const ad_derivative_builder *derivation, ad_pattern **pattern);

#endif
