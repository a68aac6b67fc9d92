/* The ways in which a tape calls the layers above it, which it knows only through these tables of
 * functions. */
#ifndef AD_TAPE_CALLBACKS_H
#define AD_TAPE_CALLBACKS_H

#include "ops/external.h"

#include <adtape/tape.h>

/* How to make a call that the body of a loop or a branch has put off, since it had no values while
 * it was traced. The arguments `data`, `a` and `b` are those of an ad_call. */
typedef struct ad_deferred {
    /* Makes the call in one turn, with the operands x, and writes its results to y. */
    ad_status (*make)(void *data, const ad_real *x, ad_real *y);
    bool (*is_same)(const void *a, const void *b);
    bool has_effect; /* making it once more could change something */
} ad_deferred;

/* A node whose derivative is computed by other code: a user's function, a parallel loop, an array
 * operation. Its scalar results are the AD_CODE_OUTPUT nodes that follow it. */
typedef struct ad_call {
    uint64_t node;    /* its number; set by ad_record_call */
    const char *name; /* for messages; owned by `data`, or static */
    /* Reads the adjoints of the call's outputs, and adds to those of earlier nodes. `adjoints` is
     * indexed by node. The pullback is NULL for a call that only holds a name or data. */
    ad_status (*pullback)(const struct ad_call *call, const ad_tape *tape, double *adjoints);
    void (*release)(void *data); /* called once, when the recording is discarded */
    void *data;
    /* The function by which a program can replay the call, or NULL if none can. `data` holds it. */
    ad_function *function;
    /* Set if the call is on a trace tape, which refuses any other. */
    const ad_deferred *deferred;
    /* What the last pullback added to the adjoint of each operand, or NULL if that is not kept. */
    const double *operand_adjoints;
    /* The pullback touches no view: it only adds `operand_adjoints` to its operands' adjoints. */
    bool scalar_only;
    /* The pullback itself deals with operands that depend on an infinite derivative, such as that
     * of sqrt at 0. So if an output has influence (influence.h), the sweep does not assume that all
     * operands have it too. */
    bool handles_roots;
    /* The caller has propagated its operands' tangents. Otherwise operands with tangents are
     * refused. */
    bool carries_tangents;
    /* The memory that it counts against the tape's cap. ad_record_call sets this. */
    size_t bytes;
    /* The sweep sets this for the pullback. If the next call to be swept has the same pullback, it
     * is that call's `data`, so that the two can be fused. Otherwise it is NULL. */
    void *successor;
} ad_call;

/* How the view state, which is what a recording knows of views, takes part in the tape's life. */
typedef struct ad_view_hooks {
    /* These come before and after a reverse sweep, which visits the nodes before `end`. `after` is
     * called only if `before` succeeded. It gets the sweep's status, and returns the final one. */
    ad_status (*before)(struct ad_view_hooks *view_hooks, uint64_t end);
    ad_status (*after)(struct ad_view_hooks *view_hooks, ad_status status);
    /* Fills the views' adjoints with NaN. It comes after any sweep that fails or is refused. */
    void (*poison)(struct ad_view_hooks *view_hooks);
    /* Comes as the recording ends. */
    void (*end)(struct ad_view_hooks *view_hooks);
    /* Discards the recording's state, as the tape begins again or is freed. Returns the hooks that
     * stay for the next recording, or NULL, as it must if `is_freeing`. */
    struct ad_view_hooks *(*reset)(struct ad_view_hooks *view_hooks, bool is_freeing);
} ad_view_hooks;

/* The part of a recording's table of tangents that the tape calls: see tangent/table.h. */
typedef struct ad_tangent_table {
    /* Comes before a call on the operands x is recorded, and fails if their tangents would be
     * lost. */
    ad_status (*check_call)(const ad_call *call, const ad_real *x, size_t n);
    /* Comes as the recording ends, and says whether an event (tape/events.h) uses a value with
     * tangents. */
    bool (*events_use_tangents)(const ad_tape *tape);
    void (*release)(struct ad_tangent_table *tangent_table);
} ad_tangent_table;

#endif
