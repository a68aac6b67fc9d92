/* Runs NVRTC on one source, and turns its failures into errors that name a remedy. */
#include "gpu/runtime/compile.h"

#include "base/cache/embedded.h"
#include "base/dump.h"
#include "base/error.h"
#include "base/fpu.h"
#include "base/memory.h"
#include "gpu/runtime/loader.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* The headers that a kernel may include. gpu/meson.build lists them. */
extern const ad_embedded ad_cuda_headers;

enum {
    OLDEST_ARCHITECTURE = 75 /* Turing, the oldest that CUDA 13 compiles for */
};

/* Without fused multiply-adds the GPU rounds as the host does. No header may
 * come from the working directory, since the key would not cover it. */
static const char *const fixed_options[] = {"--fmad=false", "-std=c++17", "--no-source-include"};

/* The hash of the options and the headers, with which every key begins. */
static ad_hash setting;

static ad_hash add_text(ad_hash before, const char *text)
{
    return ad_hash_add(before, text, strlen(text));
}

static void hash_setting(void)
{
    for (size_t i = 0; i < AD_LENGTH(fixed_options); i++)
        setting = add_text(setting, fixed_options[i]);
    for (int i = 0; i < ad_cuda_headers.count; i++)
        setting = add_text(add_text(setting, ad_cuda_headers.names[i]), ad_cuda_headers.texts[i]);
}

ad_hash ad_compile_key(const char *source, int architecture)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, hash_setting);
    return add_text(ad_hash_add(setting, &architecture, sizeof architecture), source);
}

ad_cuda_kernel_name ad_cuda_kernel_name_of(ad_hash key)
{
    ad_cuda_kernel_name name;
    snprintf(name.text, sizeof name.text, "ad_%s", ad_hash_digits(key).text);
    return name;
}

ad_status ad_compile_check(int architecture, int driver_version)
{
    if (architecture < OLDEST_ARCHITECTURE)
        return ad_fail(AD_ERROR_UNAVAILABLE,
                       "the GPU has compute capability %d.%d, and the kernels need 7.5; choose "
                       "another with ad_device_select, or use AD_HOST",
                       architecture / 10, architecture % 10);
    AD_TRY(ad_nvrtc_load());
    if (ad_nvrtc.version / 1000 > driver_version / 1000)
        return ad_fail(AD_ERROR_UNAVAILABLE,
                       "the driver is for CUDA %d, and cannot run kernels from NVRTC %d; "
                       "update the driver, or install the NVRTC that matches it",
                       driver_version / 1000, ad_nvrtc.version / 1000);
    int count = 0;
    ad_nvrtc.nvrtcGetNumSupportedArchs(&count);
    AD_SCOPED int *supported = ad_array_new((size_t)count, sizeof *supported);
    if (!supported)
        return ad_fail_memory();
    ad_nvrtc.nvrtcGetSupportedArchs(supported);
    for (int i = 0; i < count; i++)
        if (supported[i] == architecture)
            return AD_OK;
    return ad_fail(AD_ERROR_UNAVAILABLE,
                   "NVRTC %d.%d cannot compile for sm_%d; install a CUDA toolkit that supports "
                   "this GPU, or use AD_HOST",
                   ad_nvrtc.version / 1000, ad_nvrtc.version % 1000 / 10, architecture);
}

/* Returns the log from its first line that reports an error, or all of it if none does. */
static const char *first_error(const char *log)
{
    const char *line = strstr(log, "error");
    while (line && line > log && line[-1] != '\n')
        line--;
    return line ? line : log;
}

/* Returns NVRTC's messages, for the caller to free, or NULL if memory is short. */
static char *read_log(void *program)
{
    size_t size = 0;
    if (program)
        ad_nvrtc.nvrtcGetProgramLogSize(program, &size);
    char *log = ad_array_new(size + 1, 1);
    if (log && size > 0)
        ad_nvrtc.nvrtcGetProgramLog(program, log);
    return log;
}

static ad_status explain(void *program, int result, int architecture)
{
    if (result == NVRTC_ERROR_OUT_OF_MEMORY)
        return ad_fail_memory();
    AD_SCOPED char *log = read_log(program);
    if (!log)
        return ad_fail_memory();
    if (result == NVRTC_ERROR_INVALID_OPTION || result == NVRTC_ERROR_BUILTIN_OPERATION_FAILURE)
        return ad_fail(AD_ERROR_UNAVAILABLE,
                       "NVRTC %d.%d cannot compile for sm_%d; install a complete CUDA toolkit "
                       "that supports this GPU, or use AD_HOST. It says: %s",
                       ad_nvrtc.version / 1000, ad_nvrtc.version % 1000 / 10, architecture,
                       first_error(log));
    return ad_fail(AD_ERROR_DEVICE,
                   "NVRTC could not compile a kernel (error %d); please report this: %s", result,
                   first_error(log));
}

/* Dumps NVRTC's options, and what it said. */
static void dump_log(void *program, ad_hash key, const char *const *options, int count)
{
    FILE *dump = ad_dump_open(ad_cuda_kernel_name_of(key).text, "log");
    if (!dump)
        return;
    for (int i = 0; i < count; i++)
        fprintf(dump, "%s%c", options[i], i < count - 1 ? ' ' : '\n');
    AD_SCOPED char *log = read_log(program);
    fputs(log ? log : "", dump);
    fclose(dump);
}

static int run_compiler(void *program, ad_hash key, int architecture)
{
    char target[32], name[64];
    snprintf(target, sizeof target, "-arch=sm_%d", architecture);
    snprintf(name, sizeof name, "-DAD_KERNEL=%s", ad_cuda_kernel_name_of(key).text);
    const char *options[AD_LENGTH(fixed_options) + 3] = {target, name};
    int count = 2;
    for (size_t i = 0; i < AD_LENGTH(fixed_options); i++)
        options[count++] = fixed_options[i];
    /* From 12.9 NVRTC would start the driver, to keep a second copy in a cache of its own. */
    if (ad_nvrtc.version >= 12090)
        options[count++] = "--no-cache";
    const int result = ad_nvrtc.nvrtcCompileProgram(program, count, options);
    dump_log(program, key, options, count);
    return result;
}

static int take_cubin(void *program, ad_binary *cubin)
{
    const int result = ad_nvrtc.nvrtcGetCUBINSize(program, &cubin->bytes);
    if (result != NVRTC_SUCCESS)
        return result;
    cubin->data = ad_array_new(cubin->bytes, 1);
    return cubin->data ? ad_nvrtc.nvrtcGetCUBIN(program, cubin->data) : NVRTC_ERROR_OUT_OF_MEMORY;
}

ad_status ad_compile_cubin(const char *source, ad_hash key, int architecture, ad_binary *cubin)
{
    /* NVRTC converts decimal constants on this thread, so the caller's rounding direction would
     * otherwise end up in the disk cache. */
    AD_USE_FPU_MODE(FE_DFL_MODE);
    *cubin = (ad_binary){0};
    void *program = NULL;
    int result = ad_nvrtc.nvrtcCreateProgram(&program, source, "kernel.cu", ad_cuda_headers.count,
                                             ad_cuda_headers.texts, ad_cuda_headers.names);
    if (result == NVRTC_SUCCESS)
        result = run_compiler(program, key, architecture);
    if (result == NVRTC_SUCCESS)
        result = take_cubin(program, cubin);
    ad_status status = AD_OK;
    if (result != NVRTC_SUCCESS) {
        free(cubin->data);
        *cubin = (ad_binary){0};
        status = explain(program, result, architecture);
    }
    if (program)
        ad_nvrtc.nvrtcDestroyProgram(&program);
    return status;
}
