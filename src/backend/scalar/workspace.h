/* The inside of an ad_workspace, which evaluates a program at one point without allocating.
 *
 * One point has no items to share a dispatch among, as the CPU executor's tiles do. So the code is
 * reordered into *runs* of equal operations, and a dispatch, with the branch that it may
 * mispredict, is paid once for a run. workspace.c orders the code, encode.c writes the runs, and
 * eval.c interprets them. */
#ifndef AD_BACKEND_SCALAR_WORKSPACE_H
#define AD_BACKEND_SCALAR_WORKSPACE_H

#include "ir/integers.h"
#include "ir/passes/relax.h"
#include "program/program.h"

#include <adtape/derive.h>
#include <adtape/workspace.h>
#include <stdatomic.h>

/* A run is a word for its kind, a word for its count, and then that many steps. The words of a step
 * depend on the kind. Values are named by their offsets in the workspace's memory.
 *
 *     an ad_op               the result, then the operands
 *     AD_RUN_INTEGER         the result, the ad_integer_op, then three operands
 *     AD_RUN_CHECK           the condition, then the status if it fails
 *     AD_RUN_COPY            the target, then the source
 *     AD_RUN_GET             the result, the array, then the index
 *     AD_RUN_SET, _ADD_TO    the array, the index, then the element
 *     AD_RUN_ZERO            the array, then the integer that counts its elements
 *     AD_RUN_COPY_ARRAY      the target, the source, then the number of elements
 *     AD_RUN_CALL_ARGUMENT   the argument's position in the call, then its value
 *     AD_RUN_CALL            the function's index, then whether its pullback is meant
 *     AD_RUN_CALL_RESULT     the result, then its position in the call
 *
 * The rest jump to a word of the runs, and have one step each. A region begins with one of the
 * first three, which leaves it if no turn is due.
 *
 *     AD_RUN_ENTER_UP, _DOWN   the counter, the bound at which it stops, then the exit
 *     AD_RUN_ENTER_IF          the condition, a word that is not used, then the exit
 *     AD_RUN_REPEAT_UP, _DOWN  the counter, the condition to stop early, then the loop's entry */
enum {
    AD_RUN_INTEGER = AD_OP_COUNT,
    AD_RUN_CHECK,
    AD_RUN_COPY,
    AD_RUN_GET,
    AD_RUN_SET,
    AD_RUN_ADD_TO,
    AD_RUN_ZERO,
    AD_RUN_COPY_ARRAY,
    AD_RUN_ENTER_UP,
    AD_RUN_ENTER_DOWN,
    AD_RUN_ENTER_IF,
    AD_RUN_REPEAT_UP,
    AD_RUN_REPEAT_DOWN,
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
    /* The constant 0, the arguments, the other constants, the arrays, and then the slots. */
    ad_scalar *memory;
    double *call_operands, *call_results; /* one allocation */
    atomic_bool running;                  /* catches a second evaluation during the first */
};

/* An instruction that does work at run time. Constants, loads and stores only name offsets. */
typedef struct ad_workspace_step {
    uint32_t level; /* the longest chain of operands within its block */
    uint32_t ops; /* equal for steps that can share a run; for an operation, the run's first word */
    ad_ref instr;
} ad_workspace_step;

/* Writes the runs for the steps, which are in their final order. offsets[i] is where instruction i
 * leaves its value, or where its array begins. An array that starts as zeros and has a fixed size
 * finds that size just before its first element. */
ad_status ad_workspace_encode(ad_workspace *workspace, const ad_workspace_step *steps, size_t count,
                              const uint32_t *offsets);

/* Evaluates the program. The caller has checked that the lists have the program's counts, and their
 * arrays its widths. A result that is NULL is not stored. */
ad_status ad_workspace_run(ad_workspace *workspace, const double *const *arguments,
                           double *const *results);

#endif
