/* The search for repeats: ranges of statements, and where their turns may begin.
 *
 * Most loops have a statement that looks like no other in the turn, such as the only exp, or the
 * only product with one particular weight. So the statements are sorted into classes in a few such
 * ways, and the members of each class, the *anchors*, are tried as the beginnings of turns. A class
 * is promising where the runs of statements between its anchors recur. */
#ifndef AD_IR_REROLL_REPEATS_H
#define AD_IR_REROLL_REPEATS_H

#include "ir/reroll/outline.h"

enum {
    AD_LEAST_TURNS = 3
};

/* A proposal for a loop. Turn t has the statements from cuts[t] up to cuts[t + 1]. */
typedef struct ad_repeat {
    uint32_t *cuts;
    uint32_t turns;
    bool is_regular; /* its turns all have the same keys */
    double promise;  /* about how many statements a loop would remove */
} ad_repeat;

/* A list of proposals, which owns their cuts. */
typedef AD_VECTOR(ad_repeat) ad_repeats;

/* Lists the proposals that span at least `least_run` instructions, with the most promising first.
 * Of those with nearly the same range and turns it lists one. The list must be freed after a
 * failure too. */
ad_status ad_find_repeats(const ad_outline *outline, size_t least_run, ad_repeats *repeats);

/* Frees the list. AD_SCOPED_REPEATS does so at the end of the block. */
void ad_repeats_free(ad_repeats *repeats);
#define AD_SCOPED_REPEATS __attribute__((cleanup(ad_repeats_free))) ad_repeats

/* Moves all the cuts of a proposal by one distance, to where the fewest values are live, since the
 * loop will carry those. Then it adds or drops turns at both ends, so that they look like others.
 * It may leave too few turns. */
ad_status ad_place_cuts(const ad_outline *outline, ad_repeat *repeat);

/* How many statements the proposal spans. */
static inline uint32_t ad_repeat_length(const ad_repeat *repeat)
{
    return repeat->cuts[repeat->turns] - repeat->cuts[0];
}

/* How many statements two proposals both span. */
static inline uint32_t ad_repeats_overlap(const ad_repeat *a, const ad_repeat *b)
{
    const uint32_t first = AD_MAX(a->cuts[0], b->cuts[0]);
    const uint32_t end = AD_MIN(a->cuts[a->turns], b->cuts[b->turns]);
    return end > first ? end - first : 0;
}

#endif
