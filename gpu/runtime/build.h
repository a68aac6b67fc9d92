/* Getting the cubins of a list of sources, from the disk cache or from NVRTC. */
#ifndef AD_GPU_RUNTIME_BUILD_H
#define AD_GPU_RUNTIME_BUILD_H

#include "gpu/runtime/compile.h"
#include "gpu/runtime/kernel.h"

/* One distinct source. A job that has a cubin or a kernel needs no more work. */
typedef struct ad_job {
    const char *source;
    size_t length;
    ad_hash key;
    ad_binary cubin;
    ad_cuda_kernel *kernel; /* a counted reference */
} ad_job;

typedef struct ad_build {
    int architecture;
    ad_job *jobs; /* longest first, so that parallel compilations end together */
    size_t job_count;
    size_t *job_of_source;
    ad_disk disk;
} ad_build;

#define AD_SCOPED_BUILD __attribute__((cleanup(ad_build_free))) ad_build

/* The build must be freed after a failure too. */
ad_status ad_build_plan(ad_build *build, const char *const *sources, size_t count,
                        int architecture);
void ad_build_free(ad_build *build);

/* Gives a cubin to the waiting jobs that the disk cache holds. */
void ad_build_read(ad_build *build);

/* Gives a cubin to all waiting jobs, and writes it to the disk cache. */
ad_status ad_build_compile(ad_build *build);

#endif
