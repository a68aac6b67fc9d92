/* The inside of an ad_workspace, which evaluates a program at one point without allocating.
 *
 * One point has no items to share a dispatch among, as the CPU executor's tiles do. So the code is
 * reordered into *runs* of equal operations, and a dispatch, with the branch that it may
 * mispredict, is paid once for a run. workspace.c makes the runs, and eval.c interprets them. */
#ifndef AD_BACKEND_SCALAR_WORKSPACE_H
#define AD_BACKEND_SCALAR_WORKSPACE_H

#include "ir/passes/relax.h"
#include "program/program.h"

#include <adtape/derive.h>
#include <adtape/workspace.h>
#include <stdatomic.h>

/* A run is a word for its kind, a word for its count, and then that many steps. The words of a step
 * depend on the kind. Values are named by their offsets in the workspace's memory.
 *
 *     an ad_op               the result, then the operands
 *     AD_RUN_GUARD           the condition
 *     AD_RUN_CALL_ARGUMENT   the argument's position in the call, then its value
 *     AD_RUN_CALL            the function's index, then whether its pullback is meant
 *     AD_RUN_CALL_RESULT     the result, then its position in the call */
enum {
    AD_RUN_GUARD = AD_OP_COUNT,
    AD_RUN_CALL_ARGUMENT,
    AD_RUN_CALL,
    AD_RUN_CALL_RESULT
};

enum {
    /* A run's first word holds two kinds of this many bits. The low one is for the code as it is,
     * and the high one for the relaxed code, which is tried first (see ir/passes/relax.h). */
    AD_KIND_BITS = 16
};

/* A program as runs, and the memory that they work in. */
struct ad_workspace {
    ad_program_signature signature;
    ad_ir declarations; /* keeps the user's functions alive; its code is freed once it is runs */
    AD_VECTOR(uint32_t) runs;
    ad_relaxation relaxation;
    uint32_t *result_offsets; /* where each column of each result lies after the last run */
    /* The constant 0, the arguments, the other constants, the slots, and then room for a call. */
    double *memory;
    double *call_operands, *call_results; /* point into `memory` */
    atomic_bool running;                  /* catches a second evaluation during the first */
};

/* Evaluates the program. The caller has checked that the lists have the program's counts, and their
 * arrays its widths. A result that is NULL is not stored. */
ad_status ad_workspace_run(ad_workspace *workspace, const double *const *arguments,
                           double *const *results);

#endif
