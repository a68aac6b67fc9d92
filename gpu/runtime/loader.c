/* Opens the CUDA driver and NVRTC with dlopen, and checks their versions. */
#include "gpu/runtime/loader.h"

#include "base/error.h"
#include "base/shared_library.h"

struct ad_driver ad_driver;
struct ad_nvrtc ad_nvrtc;

/* Before CUDA 12.1, a kernel's parameters had only 4 KB. */
enum {
    OLDEST_CUDA = 12010
};

static const char *error_text(int result)
{
    const char *text = NULL;
    ad_driver.cuGetErrorString(result, &text);
    return text ? text : "unknown error";
}

static ad_status start_driver(void)
{
    int result = ad_driver.cuInit(0);
    if (result == CUDA_SUCCESS)
        result = ad_driver.cuDriverGetVersion(&ad_driver.version);
    if (result != CUDA_SUCCESS)
        return ad_fail(AD_ERROR_UNAVAILABLE,
                       "the CUDA driver found no usable GPU (error %d: %s); check nvidia-smi and "
                       "CUDA_VISIBLE_DEVICES, or use AD_HOST",
                       result, error_text(result));
    if (ad_driver.version < OLDEST_CUDA)
        return ad_fail(AD_ERROR_UNAVAILABLE, "the CUDA driver is too old; install one for CUDA "
                                             "12.1 or later, or use AD_HOST");
    return AD_OK;
}

static ad_status start_nvrtc(void)
{
    int major = 0, minor = 0;
    ad_nvrtc.nvrtcVersion(&major, &minor);
    ad_nvrtc.version = 1000 * major + 10 * minor;
    if (ad_nvrtc.version < OLDEST_CUDA)
        return ad_fail(AD_ERROR_UNAVAILABLE,
                       "NVRTC is too old; install that of CUDA 12.1 or later, or use AD_HOST");
    return AD_OK;
}

#define DRIVER_SYMBOL(name, suffix, ...) {#name suffix, &ad_driver.name},
#define NVRTC_SYMBOL(name, suffix, ...) {#name suffix, &ad_nvrtc.name},

static const ad_library_symbol driver_symbols[] = {AD_DRIVER_FUNCTIONS(DRIVER_SYMBOL){NULL, NULL}};
static const ad_library_symbol nvrtc_symbols[] = {AD_NVRTC_FUNCTIONS(NVRTC_SYMBOL){NULL, NULL}};

static ad_library driver = {
    .purpose = "AD_CUDA",
    .name = "the CUDA driver",
    .remedy = "install NVIDIA's GPU driver for CUDA 12.1 or later, or use AD_HOST",
    .absent = AD_ERROR_UNAVAILABLE,
    .symbols = driver_symbols,
    .start = start_driver,
};

static ad_library nvrtc = {
    .purpose = "compiling CUDA kernels",
    .name = "NVRTC",
    .remedy = "install the CUDA toolkit, 12.1 or later, and put its lib64 folder on "
              "LD_LIBRARY_PATH, or use AD_HOST",
    .absent = AD_ERROR_UNAVAILABLE,
    .symbols = nvrtc_symbols,
    .start = start_nvrtc,
};

ad_status ad_driver_load(void)
{
    static const char *const files[] = {"libcuda.so.1", NULL};
    return ad_library_load(&driver, files);
}

ad_status ad_nvrtc_load(void)
{
    static const char *const files[] = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so", NULL};
    /* A driver does not run the code of a later major version. */
    return ad_library_load(&nvrtc, files + (driver.loaded && ad_driver.version < 13000));
}

bool ad_driver_is_loaded(void)
{
    return driver.loaded;
}

void *ad_pointer_attribute(const void *data, int attribute)
{
    void *handle = NULL;
    ad_driver.cuPointerGetAttributes(1, &attribute, (void *[]){&handle}, data);
    return handle;
}

ad_status ad_driver_status(int result, const char *action)
{
    if (result == CUDA_SUCCESS)
        return AD_OK;
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return ad_fail(AD_ERROR_MEMORY,
                       "out of GPU memory: CUDA could not %s; free some, or make the problem "
                       "smaller",
                       action);
    return ad_fail(AD_ERROR_DEVICE,
                   "CUDA could not %s (error %d: %s); check that the stream and the views belong "
                   "to the current GPU, and look for an earlier fault with compute-sanitizer",
                   action, result, error_text(result));
}
