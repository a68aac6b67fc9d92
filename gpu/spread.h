/* Spread loops: a warp shares out the turns of its items' loops over sparse rows or lists.
 *
 * If each lane walks its own row, no load coalesces, and one long row holds up the whole launch.
 * But little of such a loop depends on its carries. That little is its *serial part*, and the other
 * values that it reads are its *terms*:
 *
 *     v3 = loop begin, end
 *       v4 = carry 0, of v3
 *       v5 = gather port0[0], row v3
 *       v6 = mul v5, x                   a term
 *       v7 = add v4, v6                  the serial part
 *       v8:  next v7, of v4
 *
 * So the loop runs in *rounds*. In each, every item offers some of its turns, and these are laid
 * end to end. The lanes compute them side by side, whoever's they are, and leave the terms in
 * shared memory. Each lane then runs the serial part of its own turns, in their order, so no bit
 * changes.
 */
#ifndef AD_GPU_SPREAD_H
#define AD_GPU_SPREAD_H

#include "gpu/survey.h"

enum {
    /* The shared memory of a warp, in doubles for each lane. More would leave little of the cache,
     * which lies in the same memory. */
    AD_SPREAD_COLUMNS = 23
};

/* The shared memory that a term takes for each turn. */
static inline unsigned ad_term_bytes(const ad_instr *term)
{
    return term->type == AD_BOOL ? 1 : sizeof(double);
}

/* Decides whether an outermost loop is spread. If so, it fills in the survey's facts about the loop
 * and its instructions. */
void ad_spread_survey(const ad_ir *ir, const ad_survey *survey, ad_ref loop);

#endif
