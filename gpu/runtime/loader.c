#include "gpu/runtime/loader.h"

#include "base/error.h"
#include "base/memory.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

struct ad_driver ad_driver;
struct ad_nvrtc ad_nvrtc;

static atomic_bool driver_loaded, nvrtc_loaded;

typedef struct symbol {
    const char *name;
    void *pointer; /* to the function pointer */
} symbol;

/* Returns the first name that the library lacks, or NULL. */
static const char *bind_symbols(void *library, const symbol *symbols, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        void *const address = dlsym(library, symbols[i].name);
        if (!address)
            return symbols[i].name;
        memcpy(symbols[i].pointer, &address, sizeof address);
    }
    return NULL;
}

static const char *error_text(int result)
{
    const char *text = NULL;
    ad_driver.cuGetErrorString(result, &text);
    return text ? text : "unknown error";
}

static ad_status open_driver(void)
{
#define DRIVER_SYMBOL(name, suffix, ...) {#name suffix, &ad_driver.name},
    static const symbol symbols[] = {AD_DRIVER_FUNCTIONS(DRIVER_SYMBOL)};
    void *const library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return ad_fail(AD_ERROR_NO_DEVICE,
                       "no CUDA driver (%.200s); install NVIDIA's GPU driver, or use AD_HOST",
                       dlerror());
    const char *const missing = bind_symbols(library, symbols, AD_LENGTH(symbols));
    if (missing)
        return ad_fail(AD_ERROR_NO_DEVICE,
                       "the CUDA driver is too old (it lacks %s); install one for CUDA 12 or "
                       "later, or use AD_HOST",
                       missing);
    int result = ad_driver.cuInit(0);
    if (result == CUDA_SUCCESS)
        result = ad_driver.cuDriverGetVersion(&ad_driver.version);
    if (result != CUDA_SUCCESS)
        return ad_fail(AD_ERROR_NO_DEVICE,
                       "the CUDA driver found no usable GPU (error %d: %s); check nvidia-smi and "
                       "CUDA_VISIBLE_DEVICES, or use AD_HOST",
                       result, error_text(result));
    return AD_OK;
}

static ad_status open_nvrtc(void)
{
#define NVRTC_SYMBOL(name, suffix, ...) {#name suffix, &ad_nvrtc.name},
    static const symbol symbols[] = {AD_NVRTC_FUNCTIONS(NVRTC_SYMBOL)};
    static const char *const names[] = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"};
    /* A driver does not run the code of a later major version. */
    const bool older_driver = ad_driver_is_loaded() && ad_driver.version < 13000;
    void *library = NULL;
    for (size_t i = older_driver; !library && i < AD_LENGTH(names); i++)
        library = dlopen(names[i], RTLD_NOW);
    if (!library)
        return ad_fail(AD_ERROR_NO_DEVICE,
                       "no NVRTC, which compiles CUDA kernels: %slibnvrtc.so.12 was not found; "
                       "install the CUDA toolkit and put its lib64 folder on LD_LIBRARY_PATH, or "
                       "use AD_HOST",
                       older_driver ? "" : "libnvrtc.so.13 or ");
    int major = 0, minor = 0;
    if (bind_symbols(library, symbols, AD_LENGTH(symbols)) ||
        ad_nvrtc.nvrtcVersion(&major, &minor) != NVRTC_SUCCESS || major < 12)
        return ad_fail(AD_ERROR_NO_DEVICE,
                       "NVRTC is too old; install that of CUDA 12 or later, or use AD_HOST");
    ad_nvrtc.version = 1000 * major + 10 * minor;
    return AD_OK;
}

static ad_status load_once(atomic_bool *loaded, ad_status (*open_library)(void))
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (*loaded)
        return AD_OK;
    pthread_mutex_lock(&lock);
    const ad_status status = *loaded ? AD_OK : open_library();
    *loaded = status == AD_OK;
    pthread_mutex_unlock(&lock);
    return status;
}

ad_status ad_driver_load(void)
{
    return load_once(&driver_loaded, open_driver);
}

ad_status ad_nvrtc_load(void)
{
    return load_once(&nvrtc_loaded, open_nvrtc);
}

bool ad_driver_is_loaded(void)
{
    return driver_loaded;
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
