/* Decides when an executor moves code from its interpreter to machine code. See jit.h. */
#include "backend/jit.h"

#include "base/fpu.h"

#include <math.h>
#include <string.h>

static const ad_jit_costs never_due = {.lookup = INFINITY, .compile = INFINITY};

/* Asks the executor for the compiled tier. A miss in the disk cache is the only outcome after which
 * it is asked again. */
static ad_status try_compiled_tier(ad_jit *jit, bool only_if_cached)
{
    bool compiled = false;
    const ad_status status =
        jit->executor->compile(jit->code, only_if_cached, &jit->costs, &compiled);
    if (compiled)
        atomic_store(&jit->tier, AD_TIER_COMPILED);
    if (compiled || status != AD_OK || !only_if_cached)
        jit->costs = never_due;
    return status;
}

/* The lookup always comes first, since it may raise the estimate of compiling. */
static ad_status take_due_steps(ad_jit *jit)
{
    if (!jit->has_looked_up) {
        if (jit->seconds_interpreted < jit->costs.lookup)
            return AD_OK;
        jit->has_looked_up = true;
        AD_TRY(try_compiled_tier(jit, true));
    }
    return jit->seconds_interpreted < jit->costs.compile ? AD_OK : try_compiled_tier(jit, false);
}

static ad_status choose_first_tier(ad_jit *jit)
{
    const char *setting = getenv("ADTAPE_COMPILE");
    if (setting && !strcmp(setting, "never"))
        jit->costs = never_due;
    if (setting && !strcmp(setting, "always") && isfinite(jit->costs.compile))
        AD_TRY(try_compiled_tier(jit, false));
    AD_TRY(take_due_steps(jit));
    if (atomic_load(&jit->tier) == AD_TIER_INTERPRETED && jit->executor->prepare_interpreter)
        return jit->executor->prepare_interpreter(jit->code);
    return AD_OK;
}

ad_status ad_jit_start(ad_jit *jit, const ad_executor *executor, ad_ir *ir)
{
    *jit = (ad_jit){.executor = executor, .is_busy = ATOMIC_FLAG_INIT};
    AD_TRY(executor->prepare(ir, &jit->code, &jit->costs));
    const ad_status status = choose_first_tier(jit);
    if (status != AD_OK)
        ad_jit_free(jit);
    return status;
}

/* A launch that comes while another thread is in here goes uncounted. The interpreter can
 * stand in for code that fails to compile, but a fault that the verifier finds must be seen. */
static ad_status count_launch(ad_jit *jit, const ad_launch *launch)
{
    if (atomic_flag_test_and_set(&jit->is_busy))
        return AD_OK;
    jit->seconds_interpreted += jit->executor->seconds_to_interpret(jit->code, launch);
    const ad_status status = take_due_steps(jit);
    atomic_flag_clear(&jit->is_busy);
    return status == AD_ERROR_INTERNAL ? status : AD_OK;
}

ad_status ad_jit_run(ad_jit *jit, const ad_launch *launch)
{
    AD_HOLD_TRAPS;
    if (atomic_load(&jit->tier) == AD_TIER_INTERPRETED)
        AD_TRY(count_launch(jit, launch));
    return jit->executor->run(jit->code, atomic_load(&jit->tier), launch);
}

void ad_jit_free(ad_jit *jit)
{
    jit->executor->release(jit->code);
}
