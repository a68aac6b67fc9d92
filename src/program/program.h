/* The inside of an ad_program: a function in the IR, which ad_compile makes from a recording or
 * derive/ makes from another program, and the plans that executors have prepared from it. */
#ifndef AD_PROGRAM_PROGRAM_H
#define AD_PROGRAM_PROGRAM_H

#include "backend/plans.h"

#include <adtape/derive.h>
#include <adtape/program.h>

/* The most values in all of a program's arguments together, and likewise in its results. */
enum {
    AD_MAX_COLUMNS = 1 << 26
};

/* A public call that makes a derivative, such as ad_program_vjp. */
typedef ad_status ad_derive_call(const ad_program *, const ad_derive_options *, ad_program **);

/* How a derivative was made: see derive/straight.h. */
typedef struct ad_origin {
    ad_program *source; /* to which it holds a reference; NULL if there is no origin */
    ad_derive_call *derive;
    ad_derive_options options;
    size_t directions; /* at least 1 */
} ad_origin;

struct ad_program {
    ad_ir function; /* in function form; its ports are the arguments, then the results */
    size_t argument_count, result_count;
    ad_labels labels; /* the texts of the instructions' labels */
    bool is_rerolled; /* ad_compile has made loops in it */
    /* How many instructions it had before rerolling, if that made all its regions. Otherwise 0. */
    size_t straight_length;
    ad_origin origin; /* only for a dense derivative that has such loops of its source */
    /* The rest changes even in a const program, and is safe to use from several threads. */
    ad_plans *plans;
    _Atomic size_t extra_references; /* besides the one that its maker was given */
};

/* Makes a program with a copy of the labels, and moves the function into it. The first
 * `argument_count` of its ports are the arguments. After a failure the caller still owns it. */
ad_status ad_program_new(ad_ir *function, size_t argument_count, const ad_labels *labels,
                         ad_program **result);

/* Takes another reference to the program, which ad_program_free drops. */
ad_program *ad_program_retain(const ad_program *program);

#endif
