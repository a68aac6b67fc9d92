/* Linked with --wrap=ad_cpu_speculate, the first pass that is the CPU's own. So all code that the
 * tests run on the CPU is also written as the kernels that the GPU would run, and those are
 * compiled. */
#include "backend/cpu/interpreter.h"
#include "gpu/partition.h"
#include "gpu/runtime/kernel.h"
#include "gpu/runtime/loader.h"
#include "gpu/runtime/support.h"

#include <stdio.h>

enum {
    OLDEST_ARCHITECTURE = 75,
    MOST_KERNELS = 6, /* of one program; a very long one has hundreds, which take minutes */
    EXIT_SKIPPED = 77 /* as Meson reads it */
};

/* The whole run is skipped, since some tests prepare code on threads that cannot skip a test. */
__attribute__((constructor)) static void leave_without_nvrtc(void)
{
    const ad_status status = ad_nvrtc_load();
    if (status == AD_OK)
        return;
    fprintf(stderr, "%s\n", ad_last_error());
    exit(may_skip_nvrtc(status) ? EXIT_SKIPPED : EXIT_FAILURE);
}

ad_status speculate(ad_ir *ir, ad_vector_math *const *math) __asm__("__real_ad_cpu_speculate");
ad_status compile_and_speculate(ad_ir *ir,
                                ad_vector_math *const *math) __asm__("__wrap_ad_cpu_speculate");

ad_status compile_and_speculate(ad_ir *ir, ad_vector_math *const *math)
{
    if (ir->functions.count)
        return speculate(ir, math);
    AD_SCOPED_IR copy = {0};
    ad_partition partition;
    ad_cuda_sources sources = {0};
    OK(ad_ir_copy(ir, &copy));
    OK(ad_partition_cut(&copy, &partition));
    OK(ad_partition_print(&copy, &partition, &sources));
    OK(ad_cuda_kernels_compile((const char *const *)sources.items,
                               AD_MIN(sources.count, MOST_KERNELS), OLDEST_ARCHITECTURE));
    ad_cuda_sources_free(&sources);
    ad_partition_free(&partition);
    return speculate(ir, math);
}
