/* Decides when an executor moves code from its interpreter to machine code. See jit.h. */
#include "backend/jit.h"

#include "base/fpu.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

enum {
    /* A launch waits for the compiler if interpreting it would take this many times as long as
     * compiling. Machine code is at least twice as fast, so that saves more than it costs. It waits
     * for at most half of this, in case the compiler is slower than was thought. */
    WORTH_WAITING = 4,
    LONGEST_WAIT = 3600, /* seconds, for a launch that cannot do without the compiler's outcome */
    POLL_INTERVAL = 200  /* microseconds, while another thread compiles for such a launch */
};

static const ad_jit_costs never_due = {.lookup = INFINITY, .compile = INFINITY};

/* Moves to the tier that the executor has compiled. */
static ad_status promote(ad_jit *jit)
{
    AD_TRY(jit->executor->load ? jit->executor->load(jit->code) : AD_OK);
    atomic_store(&jit->tier, AD_TIER_COMPILED);
    return AD_OK;
}

/* Asks the executor for the compiled tier, on this thread. A miss in the disk cache is the only
 * outcome after which it is asked again. */
static ad_status try_compiled_tier(ad_jit *jit, bool only_if_cached)
{
    bool compiled = false;
    const ad_status status =
        jit->executor->compile(jit->code, only_if_cached, &jit->costs, &compiled);
    if (compiled || status != AD_OK || !only_if_cached)
        jit->costs = never_due;
    return compiled ? promote(jit) : status;
}

static ad_status look_up_if_due(ad_jit *jit)
{
    if (jit->has_looked_up || jit->seconds_interpreted < jit->costs.lookup)
        return AD_OK;
    jit->has_looked_up = true;
    return try_compiled_tier(jit, true);
}

static ad_status choose_first_tier(ad_jit *jit)
{
    const char *setting = getenv("ADTAPE_COMPILE");
    if (setting && !strcmp(setting, "never"))
        jit->costs = never_due;
    if (setting && !strcmp(setting, "always") && isfinite(jit->costs.compile))
        AD_TRY(try_compiled_tier(jit, false));
    AD_TRY(look_up_if_due(jit));
    if (jit->has_looked_up && jit->costs.compile == 0)
        AD_TRY(try_compiled_tier(jit, false));
    if (atomic_load(&jit->tier) == AD_TIER_INTERPRETED && jit->executor->prepare_interpreter)
        return jit->executor->prepare_interpreter(jit->code);
    return AD_OK;
}

ad_status ad_jit_start(ad_jit *jit, const ad_executor *executor, ad_ir *ir)
{
    *jit = (ad_jit){.executor = executor};
    AD_TRY(executor->target(&jit->target));
    AD_TRY(executor->prepare(ir, &jit->code, &jit->costs));
    const ad_status status = choose_first_tier(jit);
    if (status != AD_OK)
        ad_jit_free(jit);
    return status;
}

/* The work of the background task. The interpreter can stand in for code that fails to compile, but
 * a fault that the verifier finds must be seen. */
static void compile_in_background(void *context)
{
    ad_jit *jit = context;
    const ad_executor *executor = jit->executor;
    ad_status status = executor->use_target ? executor->use_target(jit->target) : AD_OK;
    if (status == AD_OK)
        status = executor->compile(jit->code, false, &(ad_jit_costs){0}, &jit->has_compiled);
    if (status == AD_ERROR_INTERNAL)
        jit->fault = strdup(ad_last_error());
}

/* Takes over the outcome of a task that has finished. */
static ad_status collect(ad_jit *jit)
{
    ad_task_end(jit->task);
    jit->task = NULL;
    jit->costs = never_due;
    if (jit->has_compiled)
        return promote(jit);
    return jit->fault ? ad_fail(AD_ERROR_INTERNAL, "%s", jit->fault) : AD_OK;
}

/* The lookup always comes first, since it may raise the estimate of compiling. */
static ad_status take_due_steps(ad_jit *jit, const ad_launch *launch)
{
    const double seconds = jit->executor->seconds_to_interpret(jit->code, launch);
    jit->seconds_interpreted += seconds;
    AD_TRY(look_up_if_due(jit));
    if (!jit->task && jit->has_looked_up &&
        jit->seconds_interpreted >= jit->executor->patience * jit->costs.compile)
        jit->task = ad_task_start(compile_in_background, jit);
    if (!jit->task)
        return AD_OK;
    const double worth_waiting = WORTH_WAITING * jit->costs.compile;
    const bool waits = seconds >= worth_waiting && !jit->executor->changes_tier_midway;
    return ad_task_wait(jit->task, waits ? worth_waiting / 2 : 0) ? collect(jit) : AD_OK;
}

/* Locks the JIT and returns 0, or else returns the process id of the thread that holds the lock. */
static pid_t lock_or_find_holder(ad_jit *jit)
{
    pid_t holder = 0;
    atomic_compare_exchange_strong(&jit->holder, &holder, getpid());
    return holder;
}

/* A launch that comes while another thread is in here goes uncounted. */
static ad_status count_launch(ad_jit *jit, const ad_launch *launch)
{
    if (lock_or_find_holder(jit))
        return AD_OK;
    const ad_status status = take_due_steps(jit, launch);
    atomic_store(&jit->holder, 0);
    return status == AD_ERROR_INTERNAL ? status : AD_OK;
}

/* Compiles the code now, or finds that it cannot be compiled, so that its tier never changes again.
 * A forked child gives up on a thread or a task of its parent's, which it does not have. */
static ad_status settle_tier(ad_jit *jit)
{
    for (pid_t holder = lock_or_find_holder(jit); holder; holder = lock_or_find_holder(jit)) {
        if (holder != getpid())
            return AD_OK;
        usleep(POLL_INTERVAL);
    }
    ad_status status = AD_OK;
    if (jit->task && ad_task_wait(jit->task, LONGEST_WAIT))
        status = collect(jit);
    else if (!jit->task && isfinite(jit->costs.compile))
        status = try_compiled_tier(jit, false);
    atomic_store(&jit->holder, 0);
    return status == AD_ERROR_INTERNAL ? status : AD_OK;
}

ad_status ad_jit_run(ad_jit *jit, const ad_launch *launch)
{
    AD_HOLD_TRAPS;
    if (atomic_load(&jit->tier) == AD_TIER_INTERPRETED) {
        const ad_executor *executor = jit->executor;
        const bool settles =
            executor->needs_final_tier && executor->needs_final_tier(jit->code, launch);
        AD_TRY(settles ? settle_tier(jit) : count_launch(jit, launch));
    }
    return jit->executor->run(jit->code, atomic_load(&jit->tier), launch);
}

/* A forked child cannot free code that its parent was in the middle of compiling. */
void ad_jit_free(ad_jit *jit)
{
    if (atomic_load(&jit->holder) || (jit->task && !ad_task_end(jit->task)))
        return;
    free(jit->fault);
    jit->executor->release(jit->code);
}
