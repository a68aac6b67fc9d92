/* Launches the kernel of fingerprint.cuh, which takes and checks fingerprints of device memory. */
#include "view/fingerprint_scan.h"

#include "base/macros.h"
#include "gpu/parameters.h"
#include "gpu/runtime/kernel.h"

enum {
    MOST_BLOCKS = 1 << 20 /* far more than fill a GPU; beyond it, warps take several tasks */
};

const char *const ad_cuda_scan_source = "#include \"fingerprint.cuh\"\n";

ad_status ad_cuda_scan(const ad_scan *scan)
{
    const long long warps = AD_BLOCK / AD_WARP;
    ad_cuda_kernel *kernel;
    AD_TRY(ad_cuda_kernels_load(&ad_cuda_scan_source, 1, &kernel));
    const ad_status status = ad_cuda_kernel_launch(
        kernel, (unsigned)AD_MIN((scan->tasks + warps - 1) / warps, MOST_BLOCKS), AD_BLOCK, 0,
        scan);
    ad_cuda_kernel_release(kernel);
    return status;
}
