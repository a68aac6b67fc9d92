/* Turns sources into loaded kernels. Each is sought among the context's loaded kernels, then in the
 * disk cache, and only then compiled. */
#include "base/error.h"
#include "base/memory.h"
#include "gpu/runtime/build.h"
#include "gpu/runtime/capture.h"
#include "gpu/runtime/module.h"

/* Loads the job's cubin, if it has one, and frees it. A job whose cubin the driver refuses is thus
 * waiting again. */
static ad_status load_job(ad_context *context, ad_job *job)
{
    if (!job->cubin.data)
        return AD_OK;
    const ad_status status = ad_module_load(context, job->key, job->cubin, &job->kernel);
    free(job->cubin.data);
    job->cubin = (ad_binary){0};
    return status;
}

static ad_status load_missing(ad_context *context, ad_build *build)
{
    AD_RELAX_CAPTURE_MODE;
    ad_build_read(build);
    /* An entry that the driver refuses, such as one from a later NVRTC, is built again. */
    for (size_t i = 0; i < build->job_count; i++)
        if (load_job(context, &build->jobs[i]) == AD_ERROR_MEMORY)
            return AD_ERROR_MEMORY;
    AD_TRY(ad_build_compile(build));
    for (size_t i = 0; i < build->job_count; i++) {
        const ad_status status = load_job(context, &build->jobs[i]);
        if (status == AD_ERROR_DEVICE)
            AD_TRY(ad_compile_check(build->architecture, ad_driver.version));
        AD_TRY(status);
    }
    return AD_OK;
}

ad_status ad_cuda_kernels_load(const char *const *sources, size_t count, ad_cuda_kernel **kernels)
{
    for (size_t i = 0; i < count; i++)
        kernels[i] = NULL;
    ad_context *context;
    AD_TRY(ad_context_enter(&context));
    AD_SCOPED_BUILD build = {0};
    AD_TRY(ad_build_plan(&build, sources, count, context->device.architecture));
    bool complete = true;
    for (size_t i = 0; i < build.job_count; i++) {
        build.jobs[i].kernel = ad_module_find(context, build.jobs[i].key);
        complete = complete && build.jobs[i].kernel;
    }
    if (!complete)
        AD_TRY(load_missing(context, &build));
    for (size_t i = 0; i < count; i++) {
        kernels[i] = build.jobs[build.job_of_source[i]].kernel;
        ad_cuda_kernel_retain(kernels[i]);
    }
    return AD_OK;
}

ad_status ad_cuda_kernels_compile(const char *const *sources, size_t count, int architecture)
{
    AD_SCOPED_BUILD build = {0};
    AD_TRY(ad_build_plan(&build, sources, count, architecture));
    ad_build_read(&build);
    return ad_build_compile(&build);
}
