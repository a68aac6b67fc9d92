/* Removes duplicates from a list of CUDA sources, and reads or compiles their cubins. */
#include "gpu/runtime/build.h"

#include "base/background.h"
#include "base/dump.h"
#include "base/error.h"
#include "base/memory.h"
#include "gpu/runtime/loader.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

static int longest_first(const void *a, const void *b)
{
    const ad_job *x = a, *y = b;
    if (x->length != y->length)
        return x->length > y->length ? -1 : 1;
    return ad_hash_compare(x->key, y->key);
}

ad_status ad_build_plan(ad_build *build, const char *const *sources, size_t count, int architecture)
{
    AD_SCOPED ad_job *given = ad_array_new(count, sizeof *given);
    ad_job *jobs = ad_array_new(count, sizeof *jobs);
    build->jobs = jobs;
    build->job_of_source = ad_array_new(count, sizeof(size_t));
    build->job_count = 0;
    build->architecture = architecture;
    if (!given || !jobs || !build->job_of_source)
        return ad_fail_memory();
    ad_disk_locate(&build->disk);
    for (size_t i = 0; i < count; i++) {
        given[i] = (ad_job){.source = sources[i],
                            .length = strlen(sources[i]),
                            .key = ad_compile_key(sources[i], architecture)};
        jobs[i] = given[i];
    }
    qsort(jobs, count, sizeof *jobs, longest_first);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || longest_first(&jobs[i], &jobs[build->job_count - 1]) != 0)
            jobs[build->job_count++] = jobs[i];
    for (size_t i = 0; i < count; i++) {
        const ad_job *job = bsearch(&given[i], jobs, build->job_count, sizeof *jobs, longest_first);
        build->job_of_source[i] = (size_t)(job - jobs);
    }
    return AD_OK;
}

void ad_build_free(ad_build *build)
{
    for (size_t i = 0; i < build->job_count; i++) {
        free(build->jobs[i].cubin.data);
        ad_cuda_kernel_release(build->jobs[i].kernel);
    }
    free(build->jobs);
    free(build->job_of_source);
}

static bool is_waiting(const ad_job *job)
{
    return !job->kernel && !job->cubin.data;
}

void ad_build_read(ad_build *build)
{
    for (ad_job *job = build->jobs; job < build->jobs + build->job_count; job++) {
        if (!is_waiting(job))
            continue;
        ad_dump_text(ad_cuda_kernel_name_of(job->key).text, "cu", job->source);
        job->cubin = ad_disk_read(&build->disk, job->key);
    }
}

ad_status ad_build_compile(ad_build *build)
{
    size_t waiting = 0;
    for (size_t i = 0; i < build->job_count; i++)
        waiting += is_waiting(&build->jobs[i]);
    if (waiting == 0)
        return AD_OK;
    AD_TRY(ad_nvrtc_load());

    /* The first thread to fail leaves its message here, since ad_last_error is per thread. */
    atomic_bool failed = false;
    ad_status status = AD_OK;
    char message[AD_MESSAGE_SIZE];
    const ad_task *task = ad_task_current();
#pragma omp parallel for schedule(dynamic, 1) if (waiting > 1)
    for (size_t i = 0; i < build->job_count; i++) {
        ad_job *job = &build->jobs[i];
        if (failed || !is_waiting(job) || ad_task_is_cancelled(task))
            continue;
        const ad_status own =
            ad_compile_cubin(job->source, job->key, build->architecture, &job->cubin);
        if (own == AD_OK) {
            ad_disk_write(&build->disk, job->key, job->cubin);
        } else if (!atomic_exchange(&failed, true)) {
            status = own;
            snprintf(message, sizeof message, "%s", ad_last_error());
        }
    }
    ad_disk_trim(&build->disk);
    if (ad_task_is_cancelled(task))
        return ad_fail(AD_ERROR_CANCELLED, "the kernels are no longer wanted");
    return status == AD_OK ? AD_OK : ad_fail(status, "%s", message);
}
