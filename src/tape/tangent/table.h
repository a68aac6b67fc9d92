/* Forward mode for scalars, as in adtape/tangent.h.
 *
 * A tangent is itself a value of the recording, so a reverse sweep from it gives second
 * derivatives. Tangents are computed lazily. Recording an operation does nothing for them. When
 * something asks for one, the recording's *tangent table* catches up: it visits each new node in
 * order, and records the nodes that compute its tangents.
 *
 *     x = attach(2, dx)      the table maps x to dx
 *     y = sin(x)
 *     read(y)                records dy = cos(x) * dx, and maps y to dy */
#ifndef AD_TAPE_TANGENT_TABLE_H
#define AD_TAPE_TANGENT_TABLE_H

#include "tape/tape.h"

#include <adtape/tangent.h>

/* Gives the current recording a tangent table, if it is the user's own and has none. From then on
 * it refuses calls that would lose tangents. */
ad_status ad_tangents_begin(void);

/* Whether any scalar that the current recording can use may have tangents. */
bool ad_tangents_exist(void);

/* Records the tangents of all nodes so far, so that none of that work falls into what follows. */
ad_status ad_tangents_catch_up(void);

/* Gives k tangents to x, a node of the current recording that nothing has used yet. */
ad_status ad_tangents_set(ad_real x, const ad_real *tangents, size_t k);

/* As ad_tangents_attach, for a result whose tangents the library computed. The result keeps its
 * nesting stamp (see nesting.h), where the user's call starts a new one. */
ad_real ad_tangents_give(ad_real x, const ad_real *tangents, size_t k);

/* The failure for a scalar result that has tangents while no recording is open to hold them. */
ad_status ad_tangents_refuse_unrecorded(void);

/* Writes the tangents of x to an array with room for AD_MAX_TANGENTS, and their number to *k, which
 * is 0 if x has none. This may record nodes. */
ad_status ad_tangents_of(ad_real x, ad_real *tangents, size_t *k);

/* Fails if the tangents of x would come from nested forward mode: see nesting.h. */
ad_status ad_tangents_check_nesting(ad_real x);

#endif
