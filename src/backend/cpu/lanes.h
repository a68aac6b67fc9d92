/* How the lanes of a tile or of a SIMD vector behave in code with regions.
 *
 * Lanes take the turns of a loop in step, while any of them has one left. A value that is then the
 * same in all lanes, such as the counter of a loop with shared bounds, is held once, as a *scalar*.
 * A region *diverges* if lanes may take different numbers of turns in it. Those that sit out a turn
 * are *masked*: they keep their carries, and touch no memory.
 *
 *     v3 = loop 0, n               scalar; diverges if n is the item's own
 *       v4 = carry x, of v3
 *       v5 = get constants, v3     scalar
 *       v6 = mul v4, v5
 *
 * A scalar function such as exp comes from libm, and any other from libmvec. So both tiers follow
 * this one analysis, or their bits would differ. */
#ifndef AD_BACKEND_CPU_LANES_H
#define AD_BACKEND_CPU_LANES_H

#include "ir/ir.h"

/* What is known of one instruction. */
typedef struct ad_lane_facts {
    ad_ref owner; /* as in ad_regions */
    ad_ref end;   /* of the region that it opens */
    bool is_scalar;
    bool is_uniform; /* it is a scalar that is also the same in every turn and tile */
    bool diverges;   /* it opens a region that does */
    bool is_masked;  /* a region that holds it diverges */
    /* It opens a *nest*: an outermost region among those that are short enough to be compiled as
     * one function. Its results are never scalars, since a nest runs for a few lanes at a time. */
    bool is_nest;
    /* It is an array in the thread's own memory: a local one, or columns that are *staged*. Those
     * are copied there once, because a loop reads most of them. */
    bool is_local;
    /* It is a large local array of which an item adds to few elements, and that is then summed. */
    bool is_sparse;
    float
        runs; /* about how often an item runs it; bounds that are not known count for a few turns */
} ad_lane_facts;

/* Returns the facts of each instruction in an array that the caller frees, or NULL if memory is
 * short. */
ad_lane_facts *ad_cpu_analyse_lanes(const ad_ir *ir);

/* About how many instructions an item runs. */
double ad_cpu_estimate_work(const ad_ir *ir, const ad_lane_facts *facts);

#endif
