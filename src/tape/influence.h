/* Decides whether a node whose adjoint is 0 still has *influence* on the seeded results.
 *
 * A sweep asks this only when such an adjoint meets an infinite partial derivative: see singular.h.
 * At x = 0, r = sqrt(x) gets the adjoint 0 in both of these:
 *
 *     y = select(x > 0, r, 0)    r has no influence, so dy/dx is 0
 *     y = r * sin(r)             the 0 is incidental, so dy/dx is a limit, or NaN if none is known
 *
 * A node has influence if its adjoint is not 0, or if a node with influence uses it. The exception
 * is a use whose partial derivative is a *final* 0, one that means no dependence at all, as on the
 * unused side of a select. The analysis runs from the last node down, alongside the sweep, and only
 * as far as it is asked. */
#ifndef AD_TAPE_INFLUENCE_H
#define AD_TAPE_INFLUENCE_H

#include "tape/singular.h"

/* The state of the analysis. Initialise `tape`, `end` and perhaps `captures_roots`, and zero the
 * rest. */
typedef struct ad_tape_influence {
    const ad_tape *tape;
    uint64_t end;           /* nodes from here on take no part */
    uint64_t known;         /* the nodes from here on have passed their marks to their operands */
    uint8_t *marks;         /* a set of bits for each node */
    bool captures_roots;    /* assume that any value may depend on a root of an enclosing tape */
    bool has_singularities; /* the marks say which singularities each node depends on */
} ad_tape_influence;

/* Frees the marks. AD_SCOPED_TAPE_INFLUENCE declares a variable that does so at the end of its
 * scope. */
void ad_tape_influence_free(ad_tape_influence *influence);
#define AD_SCOPED_TAPE_INFLUENCE __attribute__((cleanup(ad_tape_influence_free))) ad_tape_influence

/* Allocates the marks, unless that has been done. It must come before ad_node_has_influence and
 * ad_classify_zero_slope. */
ad_status ad_tape_influence_open(ad_tape_influence *influence);

/* Whether the node, which has a singularity of this kind (ops/singular.h), has influence. A pole
 * counts only if something brings its infinite value back to a finite one, as 1 / y does. The
 * adjoints of all later nodes must be final. Limits that are found on the way are added to earlier
 * adjoints. */
bool ad_node_has_influence(ad_tape_influence *influence, double *adjoints, uint64_t node,
                           unsigned kind);

/* A quick test, in one forward pass, of whether no seed among the adjoints depends on any infinite
 * derivative before `end`. If so, a sweep can ignore them all. False means only that the full
 * analysis must decide. The tape must have no calls. */
bool ad_roots_are_cut_off(const ad_tape *tape, const double *adjoints, uint64_t end);

/* What a partial derivative of 0 gives when it meets an infinite one. */
typedef enum ad_zero_slope {
    AD_ZERO_IS_FINAL,  /* 0: the operand has no influence through it */
    AD_ZERO_HAS_LIMIT, /* a finite limit, which an ad_limit_edge holds */
    AD_ZERO_GIVES_NAN  /* NaN: the 0 is incidental, and no limit is known */
} ad_zero_slope;

/* For forward mode: classifies the entry's derivative for operand k, which is 0. Sets *limit if
 * there is one. */
ad_zero_slope ad_classify_zero_slope(ad_tape_influence *influence, const ad_entry *entry, size_t k,
                                     ad_limit_edge *limit);

#endif
