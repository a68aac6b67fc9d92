/* Making patterns. */
#ifndef AD_PROGRAM_SPARSE_PATTERN_H
#define AD_PROGRAM_SPARSE_PATTERN_H

#include "program/derive/builder.h"

#include <adtape/sparse.h>

typedef struct ad_position {
    int32_t row, column;
} ad_position;

/* Sorts the positions, and takes each once. */
ad_status ad_pattern_new(size_t row_count, size_t column_count, ad_position *positions,
                         size_t count, ad_pattern **result);

typedef enum ad_reflection {
    AD_TRANSPOSED,
    AD_LOWER,    /* each entry, or its mirror image if that is in the lower triangle */
    AD_SYMMETRIC /* each entry and its mirror image */
} ad_reflection;

ad_status ad_pattern_reflect(const ad_pattern *pattern, ad_reflection how, ad_pattern **result);

/* Which of the derivation's outputs can vary with which of its inputs. */
ad_status ad_pattern_detect(const ad_derivative_builder *derivation, ad_pattern **pattern);

#endif
