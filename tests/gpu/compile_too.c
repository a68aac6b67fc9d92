/* Linked with --wrap=ad_cpu_lower: all code that the tests run on the CPU is also
 * written as the kernels that the GPU would run, and those are compiled. */
#include "cpu/steps.h"
#include "gpu/pieces.h"
#include "gpu/runtime/kernel.h"
#include "runtime_support.h"

enum {
    OLDEST_ARCHITECTURE = 75
};

ad_status lower(ad_cpu_plan *plan, const uint32_t *group_of) __asm__("__real_ad_cpu_lower");
ad_status lower_and_compile(ad_cpu_plan *plan,
                            const uint32_t *group_of) __asm__("__wrap_ad_cpu_lower");

ad_status lower_and_compile(ad_cpu_plan *plan, const uint32_t *group_of)
{
    if (plan->ir.functions.count || group_of)
        return lower(plan, group_of);
    require_nvrtc();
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
