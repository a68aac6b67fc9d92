/* The code that a tape calls. */
#ifndef AD_TAPE_CALLBACKS_H
#define AD_TAPE_CALLBACKS_H

#include "ops/external.h"

#include <adtape/tape.h>

/* A node that the sweep hands to other code. Its outputs are the nodes after it. */
typedef struct ad_call {
    uint64_t node;
    const char *name; /* owned by `data`, or static */
    /* Adds to the adjoints of earlier nodes. May be NULL. */
    ad_status (*pullback)(const struct ad_call *call, const ad_tape *tape, double *adjoints);
    void (*release)(void *data);
    void *data;
    ad_function *function;          /* how a program can make the call, or NULL; `data` holds it */
    const double *operand_adjoints; /* what the last pullback added to each operand, or NULL */
    bool scalar_only; /* the pullback adds its operand_adjoints to its operands, and does no more */
    bool handles_roots;    /* the pullback gives NaN for an operand's share that merely is 0, if it
                              must */
    bool carries_tangents; /* those of its operands have been dealt with */
    size_t bytes;          /* that it counts against the memory cap; set by ad_record_call */
    /* For the pullback: the data of a call with the same one, if that is sure to come next. */
    void *successor;
} ad_call;

/* State that a recording has beyond its nodes, and that takes part in its sweeps. */
typedef struct ad_view_hooks {
    /* The sweep visits the nodes before `end`. `after` is called only if `before` succeeded, and
     * returns the sweep's status. */
    ad_status (*before)(struct ad_view_hooks *view_hooks, uint64_t end);
    ad_status (*after)(struct ad_view_hooks *view_hooks, ad_status status);
    void (*poison)(
        struct ad_view_hooks *view_hooks); /* comes after any sweep that fails or is refused */
    void (*end)(struct ad_view_hooks *view_hooks); /* of the recording */
    /* Returns the view_hooks that stays for the next recording, which is NULL if `for_good`. */
    struct ad_view_hooks *(*reset)(struct ad_view_hooks *view_hooks, bool is_freeing);
} ad_view_hooks;

/* What keeps the tangents of a recording's scalars. */
typedef struct ad_tangent_table {
    /* May refuse a call that is about to be recorded. */
    ad_status (*check_call)(const ad_call *call, const ad_real *x, size_t n);
    void (*release)(struct ad_tangent_table *tangent_table);
} ad_tangent_table;

#endif
