/* Compiles one CUDA source to a cubin (GPU machine code) with NVRTC, NVIDIA's run-time compiler. */
#ifndef AD_GPU_RUNTIME_COMPILE_H
#define AD_GPU_RUNTIME_COMPILE_H

#include "base/cache/disk.h"

#include <adtape/status.h>

/* The key under which a source's cubin is cached: a hash of the source, the embedded headers, the
 * options and the architecture. NVRTC's version is left out, so that a warm start need not load it.
 */
ad_hash ad_compile_key(const char *source, int architecture);

/* The name of a kernel's function, which profilers show and dumps bear. */
typedef struct ad_cuda_kernel_name {
    char text[sizeof "ad_" + AD_HASH_DIGITS];
} ad_cuda_kernel_name;

/* Names a kernel "ad_" and the digits of its key. */
ad_cuda_kernel_name ad_cuda_kernel_name_of(ad_hash key);

/* Loads NVRTC, and fails with AD_ERROR_UNAVAILABLE unless it can compile our kernels for that
 * architecture, and a driver of that version can run what it makes. */
ad_status ad_compile_check(int architecture, int driver_version);

/* Compiles a source whose key is `key`. NVRTC must be loaded. The caller frees the cubin's data. */
ad_status ad_compile_cubin(const char *source, ad_hash key, int architecture, ad_binary *cubin);

#endif
