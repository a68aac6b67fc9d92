/* Replay at one point interprets runs of equal operations, so that a dispatch, and the
 * branch that it may mispredict, is paid once for many of them.
 *
 * Memory holds the constant 0, the arguments, the other constants, and then slots. */
#ifndef AD_BACKEND_SCALAR_WORKSPACE_H
#define AD_BACKEND_SCALAR_WORKSPACE_H

#include "ir/passes/relax.h"
#include "program/program.h"

#include <adtape/derive.h>
#include <adtape/workspace.h>
#include <stdatomic.h>

/* A run is its kind, its count, and then that many steps. Places are offsets into memory.
 *
 *   an ad_op       the result's place, then the operands'
 *   AD_RUN_GUARD   the condition's place
 *   AD_RUN_CALL_ARGUMENT    the operand's number in the call, and its place
 *   AD_RUN_CALL    the function, and whether it is its pullback
 *   AD_RUN_CALL_RESULT    the result's place, and its number in the call
 *
 * The first word holds two kinds: the run's own, and above it the one that ad_ir_relax
 * allows. A replay tries those first, and runs again with the repairs after a NaN. */
enum {
    AD_RUN_GUARD = AD_OP_COUNT,
    AD_RUN_CALL_ARGUMENT,
    AD_RUN_CALL,
    AD_RUN_CALL_RESULT
};

enum {
    AD_KIND_BITS = 16
};

struct ad_workspace {
    ad_program_signature signature;
    ad_ir declarations; /* holds the functions */
    AD_VECTOR(uint32_t) runs;
    ad_relaxation relaxation;
    uint32_t *result_offsets; /* of all the results' columns */
    double *memory;
    double *call_operands, *call_results; /* in `memory` */
    atomic_bool running;
};

/* The lists have the program's counts, and their arrays have its widths. */
ad_status ad_workspace_run(ad_workspace *workspace, const double *const *arguments,
                           double *const *results);

#endif
