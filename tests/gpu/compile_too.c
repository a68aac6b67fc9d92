/* Linked with --wrap=ad_cpu_lower: all code that the tests run on the CPU is also
 * written as the kernels that the GPU would run, and those are compiled. */
#include "backend/cpu/steps.h"
#include "gpu/pieces.h"
#include "gpu/runtime/kernel.h"
#include "gpu/runtime/loader.h"
#include "runtime_support.h"

#include <stdio.h>

enum {
    OLDEST_ARCHITECTURE = 75,
    EXIT_SKIPPED = 77 /* as Meson reads it */
};

/* The whole run is skipped, since some tests lower code on threads that cannot skip a test. */
__attribute__((constructor)) static void leave_without_nvrtc(void)
{
    const ad_status status = ad_nvrtc_load();
    if (status == AD_OK)
        return;
    fprintf(stderr, "%s\n", ad_last_error());
    exit(may_skip_nvrtc(status) ? EXIT_SKIPPED : EXIT_FAILURE);
}

ad_status lower(ad_cpu_plan *plan, const uint32_t *group_of) __asm__("__real_ad_cpu_lower");
ad_status lower_and_compile(ad_cpu_plan *plan,
                            const uint32_t *group_of) __asm__("__wrap_ad_cpu_lower");

ad_status lower_and_compile(ad_cpu_plan *plan, const uint32_t *group_of)
{
    if (plan->ir.functions.count || group_of)
        return lower(plan, group_of);
    AD_SCOPED_IR ir = {0};
    ad_pieces pieces;
    ad_sources sources = {0};
    OK(ad_ir_copy(&plan->ir, &ir));
    OK(ad_pieces_cut(&ir, &pieces));
    OK(ad_pieces_emit(&ir, &pieces, &sources));
    OK(ad_kernels_compile((const char *const *)sources.items, sources.count, OLDEST_ARCHITECTURE));
    ad_sources_free(&sources);
    ad_pieces_free(&pieces);
    return lower(plan, group_of);
}
