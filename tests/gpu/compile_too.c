/* Linked with --wrap=ad_cpu_lower: all code that the tests run on the CPU is also
 * written as the kernels that the GPU would run, and those are compiled. */
#include "backend/cpu/interpreter.h"
#include "gpu/partition.h"
#include "gpu/runtime/kernel.h"
#include "gpu/runtime/loader.h"
#include "gpu/runtime/support.h"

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

ad_status lower(ad_cpu_plan *plan, const uint32_t *kernel_of) __asm__("__real_ad_cpu_lower");
ad_status lower_and_compile(ad_cpu_plan *plan,
                            const uint32_t *kernel_of) __asm__("__wrap_ad_cpu_lower");

ad_status lower_and_compile(ad_cpu_plan *plan, const uint32_t *kernel_of)
{
    if (plan->ir.functions.count || kernel_of)
        return lower(plan, kernel_of);
    AD_SCOPED_IR ir = {0};
    ad_partition partition;
    ad_cuda_sources sources = {0};
    OK(ad_ir_copy(&plan->ir, &ir));
    OK(ad_partition_cut(&ir, &partition));
    OK(ad_partition_print(&ir, &partition, &sources));
    OK(ad_cuda_kernels_compile((const char *const *)sources.items, sources.count,
                               OLDEST_ARCHITECTURE));
    ad_cuda_sources_free(&sources);
    ad_partition_free(&partition);
    return lower(plan, kernel_of);
}
