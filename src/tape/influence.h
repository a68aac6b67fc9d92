/* Which nodes have an effect on the seeded results, although their adjoints are 0. A sweep asks
 * only when such an adjoint meets an infinite slope: the product is 0 for a node without effect,
 * and otherwise NaN. The answers are found from the last node down, as far as they are needed. */
#ifndef AD_TAPE_INFLUENCE_H
#define AD_TAPE_INFLUENCE_H

#include "tape/singular.h"

/* It starts with `tape` and `end`, and the rest 0. */
typedef struct ad_tape_influence {
    const ad_tape *tape;
    uint64_t end;           /* nodes from here on take no part */
    uint64_t known;         /* the nodes from here on have passed their marks to their operands */
    uint8_t *marks;         /* for each node */
    bool captures_roots;    /* any value may follow a root on an enclosing tape; set at the start */
    bool has_singularities; /* whether the marks hold those too */
} ad_tape_influence;

void ad_tape_influence_free(ad_tape_influence *influence);
#define AD_SCOPED_TAPE_INFLUENCE __attribute__((cleanup(ad_tape_influence_free))) ad_tape_influence

/* Must come before the functions below, and may be repeated. */
ad_status ad_tape_influence_open(ad_tape_influence *influence);

/* Whether the node has an effect. For AD_POLE, that is one which makes a pole finite. The adjoints
 * after the node must be whole. Limits that are found on the way are added to earlier adjoints. */
bool ad_node_has_influence(ad_tape_influence *influence, double *adjoints, uint64_t node,
                           unsigned kind);

/* Whether every infinite slope before `end` is cut off from the seeds among the adjoints, as on the
 * unused side of a select. This is one quick pass, after which a sweep can ignore those slopes.
 * False settles nothing. The tape must have no calls. */
bool ad_roots_are_cut_off(const ad_tape *tape, const double *adjoints, uint64_t end);

typedef enum ad_zero_slope {
    AD_ZERO_IS_FINAL,  /* it gives 0, whatever it meets */
    AD_ZERO_HAS_LIMIT, /* a shortcut replaces it */
    AD_ZERO_GIVES_NAN  /* it gives NaN against an infinite tangent */
} ad_zero_slope;

/* For forward mode: what the slope 0 of the entry's operand k means. */
ad_zero_slope ad_classify_zero_slope(ad_tape_influence *influence, const ad_entry *entry, size_t k,
                                     ad_limit_edge *limit);

#endif
