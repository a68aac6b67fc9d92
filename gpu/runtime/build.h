/* Obtains the cubins (GPU machine code) of a list of CUDA sources, from the disk cache or else from
 * NVRTC. Equal sources are compiled once, and different ones in parallel. No driver is needed. */
#ifndef AD_GPU_RUNTIME_BUILD_H
#define AD_GPU_RUNTIME_BUILD_H

#include "gpu/runtime/compile.h"
#include "gpu/runtime/kernel.h"

/* The work for one distinct source. A job is waiting until it has a cubin or a loaded kernel. */
typedef struct ad_job {
    const char *source;
    size_t length; /* of the source */
    ad_hash key;   /* from ad_compile_key */
    ad_binary cubin;
    ad_cuda_kernel *kernel; /* a counted reference */
} ad_job;

/* The jobs for one list of sources. */
typedef struct ad_build {
    int architecture; /* such as 90 for sm_90 */
    ad_job *jobs;     /* longest first, so that parallel compilations end together */
    size_t job_count;
    size_t *job_of_source; /* for each source of the list, the index of its job */
    ad_disk disk;
} ad_build;

/* Declares a build that is freed at the end of its block. */
#define AD_SCOPED_BUILD __attribute__((cleanup(ad_build_free))) ad_build

/* Makes a waiting job for each distinct source. The sources must outlive the build, which must be
 * freed after a failure too. */
ad_status ad_build_plan(ad_build *build, const char *const *sources, size_t count,
                        int architecture);

/* Frees the jobs' cubins and releases their kernels. */
void ad_build_free(ad_build *build);

/* Gives each waiting job its cubin, if the disk cache has it, and dumps its source either way. */
void ad_build_read(ad_build *build);

/* Compiles the waiting jobs on OpenMP threads, and writes their cubins to the disk cache. A
 * background task that is cancelled begins no further job, and fails. */
ad_status ad_build_compile(ad_build *build);

#endif
