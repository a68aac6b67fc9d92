/* Colouring, by ColPack. That is C++, so it lives in a module of its own, which is loaded
 * at first use: nobody else needs ColPack or the C++ runtime. */
#ifndef AD_PROGRAM_SPARSE_COLOUR_H
#define AD_PROGRAM_SPARSE_COLOUR_H

#include <adtape/sparse.h>

/* Gives each column a colour from 0 on. Columns of one colour share no row; or, for a
 * symmetric pattern with `star`, each entry or its mirror image is alone with its colour
 * in its row. */
ad_status ad_colour(const ad_pattern *pattern, bool star, uint32_t *colours);

/* The module's one function. It returns false if memory is short. */
AD_API_ bool ad_colpack_colour(const ad_pattern *pattern, bool star, uint32_t *colours);

#endif
