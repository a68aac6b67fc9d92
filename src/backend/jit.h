/* The JIT's tiering policy: when to interpret code, and when to compile it. It is the same for
 * every executor, which supplies only the two tiers and their costs.
 *
 * Compiling takes from tens of milliseconds to minutes, and nobody knows in advance how often code
 * will run. So code starts in the interpreter, and the JIT adds up the time that it spends there,
 * including the launch that is about to begin:
 *
 *     time spent >= cost of a lookup     take the compiled code from the disk cache, if it is there
 *     time spent >= cost of compiling,   compile it in a background task
 *       times the executor's patience
 *
 * Each step is thus paid for by the time that has already been lost, as in the ski-rental problem.
 * A step that costs 0 is taken before the first launch, on the caller's thread. Times are the
 * executor's estimates and not readings of a clock, so the machine's load does not change when
 * compiling starts. Both tiers give the same bits, so launches are interpreted until it ends.
 *
 * A launch on the GPU keeps the tier that it began in. So one that would take far longer to
 * interpret than its code takes to compile first gives the compiler a moment, since it then ends
 * sooner.
 *
 * A launch cannot be interpreted meanwhile if it must repeat bits that the tiers would not share,
 * as atomic additions in a loop on one thread must. Its code is compiled at once.
 *
 * ADTAPE_COMPILE=always compiles before the first launch, and ADTAPE_COMPILE=never only interprets.
 */
#ifndef AD_BACKEND_JIT_H
#define AD_BACKEND_JIT_H

#include "backend/executor.h"
#include "base/background.h"

#include <stdatomic.h>
#include <sys/types.h>

/* Code in an executor's hands, and its progress from the interpreter to machine code. It must not
 * move once it has run. */
typedef struct ad_jit {
    const ad_executor *executor;
    uint64_t target;
    void *code; /* from the executor's `prepare` */
    _Atomic ad_tier tier;
    _Atomic pid_t holder; /* the process of the one thread that may use the members below, or 0 */
    ad_jit_costs costs;
    double seconds_interpreted;
    bool has_looked_up;
    ad_task *task; /* that is compiling, or NULL */
    /* The task writes these. The message is that of a fault in the library, or NULL. */
    bool has_compiled;
    char *fault;
} ad_jit;

/* Hands bound code to an executor, which may rewrite or take it; the caller still frees `ir`. If
 * the code is to be compiled before its first launch, a failure to compile is returned. After any
 * failure there is nothing to free. */
ad_status ad_jit_start(ad_jit *jit, const ad_executor *executor, ad_ir *ir);

/* Runs a launch, and first starts to compile the code if that is due. If compiling fails, the code
 * is interpreted from then on, and only a failure of the verifier is returned, by a later launch.
 * Any number of threads may call it at once. */
ad_status ad_jit_run(ad_jit *jit, const ad_launch *launch);

/* Cancels any compiling, and frees the code of both tiers. */
void ad_jit_free(ad_jit *jit);

#endif
