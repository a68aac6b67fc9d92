/* Colours the columns of a sparse matrix, so that those of one colour can share a direction.
 *
 * ColPack does the work. It is C++, so it lives in a module of its own, which is loaded at first
 * use. A program that colours nothing needs neither ColPack nor the C++ runtime. */
#ifndef AD_PROGRAM_SPARSE_COLOUR_H
#define AD_PROGRAM_SPARSE_COLOUR_H

#include <adtape/sparse.h>

/* Gives each column a colour, counted from 0, so that columns of one colour share no row. With
 * `star`, the pattern must be symmetric, and fewer colours do: it is enough that each entry or its
 * mirror image is the only one of its colour in its row. */
ad_status ad_colour(const ad_pattern *pattern, bool star, uint32_t *colours);

/* The one function that the module exports. It does the same, and returns false if memory is
 * short. */
AD_API_ bool ad_colpack_colour(const ad_pattern *pattern, bool star, uint32_t *colours);

#endif
