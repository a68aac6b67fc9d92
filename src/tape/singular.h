/* The places on a tape where a slope is infinite: see ops/singular.h. They are rare, so they are
 * listed as they are recorded, and a sweep of a tape that has none takes no care of them. */
#ifndef AD_TAPE_SINGULAR_H
#define AD_TAPE_SINGULAR_H

#include "tape/reader.h"

#include <math.h>

/* Lists the slopes of y that are not finite. y is the last node of the current recording, or else
 * it is left alone. Returns y. */
ad_real ad_singular_note(ad_real y);

/* Does so if one of the slopes, which are y's, needs it. */
static inline ad_real ad_singular_check(ad_real y, const double *slopes, size_t count)
{
    for (size_t k = 0; k < count; k++)
        if (__builtin_expect(!isfinite(slopes[k]), 0))
            return ad_singular_note(y);
    return y;
}

/* Lists the last node of the current recording, the output of a call that may hold a root. If its
 * adjoint is 0, a sweep makes that -0 where the output has an effect, for the pullback to see. */
void ad_singular_note_output(ad_real y);

/* Whether the value is near an infinite slope of the tape, which may be NULL, and depends on it. */
bool ad_depends_on_root(const ad_tape *tape, uint64_t id);

/* Whether the tape has such a slope, or any tape whose values it may use. */
bool ad_singularity_is_in_scope(const ad_tape *tape);

/* How many of the listed slopes belong to nodes before this one. */
size_t ad_singular_count_before(const ad_tape *tape, uint64_t node);

/* The exponent of a power if it is a constant, else NaN. */
double ad_entry_exponent(const ad_tape *tape, const ad_entry *entry);

/* For operand k of a product, the other factor; for that of a square, k itself; else SIZE_MAX. */
size_t ad_entry_cofactor(const ad_entry *entry, size_t k);

/* A slope from a node straight to an earlier one. */
typedef struct ad_limit_edge {
    uint64_t node;
    double slope;
} ad_limit_edge;

/* Operand k of the entry has the slope 0. If it follows a square root at 0 or the like, and the
 * entry is even in it, this finds the limit of the two slopes' product. */
bool ad_singular_limit(const ad_tape *tape, const ad_entry *entry, size_t k, ad_limit_edge *limit);

#endif
