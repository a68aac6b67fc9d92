/* The tangents of a recording's scalars. They are nodes of the same recording, written
 * only when something asks for one, so recording itself pays nothing. */
#ifndef AD_TAPE_TANGENT_TABLE_H
#define AD_TAPE_TANGENT_TABLE_H

#include "tape/tape.h"

#include <adtape/tangent.h>

/* Tells the current recording, if the user opened one, that it holds forward mode. */
ad_status ad_tangents_begin(void);

/* Whether any scalar that the current recording can use may have tangents. */
bool ad_tangents_exist(void);

/* Gives tangents to a node of the current recording that nothing has used yet. */
ad_status ad_tangents_set(ad_real x, const ad_real *tangents, size_t k);

/* As ad_tangents_attach, for a result whose tangents the library computed. The result keeps its
 * lineage, where the user's call starts a new one. */
ad_real ad_tangents_give(ad_real x, const ad_real *tangents, size_t k);

/* For a scalar result with tangents, where no recording is open. */
ad_status ad_tangents_refuse_unrecorded(void);

/* Writes up to AD_MAX_TANGENTS tangents. *k is 0 if x has none. */
ad_status ad_tangents_of(ad_real x, ad_real *tangents, size_t *k);

/* Refuses x if its tangents would come from forward mode within forward mode. */
ad_status ad_tangents_check_nesting(ad_real x);

#endif
