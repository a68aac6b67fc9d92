/* Private disk caches, kernels that count, and other helpers for the tests of the CUDA runtime. */
#include "support.h"

#include "gpu/runtime/loader.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

bool may_skip_nvrtc(ad_status status)
{
    const char *required = getenv("ADTAPE_REQUIRE_NVRTC");
    return status == AD_ERROR_UNAVAILABLE && !(required && strcmp(required, "1") == 0);
}

void require_nvrtc(void)
{
    const ad_status status = ad_nvrtc_load();
    if (may_skip_nvrtc(status))
        cr_skip_test("%s", ad_last_error());
    OK(status);
}

char *formatted(const char *format, ...)
{
    char *text = zeroed(PATH_MAX, 1);
    va_list arguments;
    va_start(arguments, format);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): said of any file that is built twice */
    vsnprintf(text, PATH_MAX, format, arguments);
    va_end(arguments);
    return text;
}

/* It lies within the run's own cache, which is removed at the end. */
const char *use_empty_cache(void)
{
    char *folder = formatted("%s/XXXXXX", getenv("XDG_CACHE_HOME"));
    cr_assert_not_null(mkdtemp(folder));
    cr_assert_eq(setenv("XDG_CACHE_HOME", folder, 1), 0);
    cr_assert_eq(unsetenv("ADTAPE_CACHE_MB"), 0);
    return folder;
}

const char *entry_of(const char *source, int architecture)
{
    return formatted("%s/adtape/%s.kernel", getenv("XDG_CACHE_HOME"),
                     ad_hash_digits(ad_compile_key(source, architecture)).text);
}

void plant_entry(const char *source, int architecture, ad_binary cubin)
{
    ad_disk disk;
    ad_disk_locate(&disk);
    ad_disk_write(&disk, ad_compile_key(source, architecture), cubin);
}

ad_binary read_file(const char *path)
{
    struct stat info;
    cr_assert_eq(stat(path, &info), 0, "%s is missing", path);
    const ad_binary contents = {zeroed((size_t)info.st_size + 1, 1), (size_t)info.st_size};
    FILE *file = fopen(path, "rb");
    cr_assert_not_null(file);
    const size_t count = fread(contents.data, 1, contents.bytes, file);
    fclose(file);
    cr_assert_eq(count, contents.bytes);
    return contents;
}

void write_file(const char *path, ad_binary contents)
{
    FILE *file = fopen(path, "wb");
    cr_assert_not_null(file);
    const size_t count = fwrite(contents.data, 1, contents.bytes, file);
    const int closed = fclose(file);
    cr_assert(count == contents.bytes && closed == 0);
}

const char *counting_source(int number)
{
    return formatted("#define NUMBER %d\n"
                     "struct counting { long long *out, delay, shared_word; };\n"
                     "extern __shared__ long long words[];\n"
                     "extern \"C\" __global__ void AD_KERNEL(counting job) {\n"
                     "    for (long long start = clock64(); clock64() - start < job.delay;) {}\n"
                     "    const long long i = blockIdx.x * blockDim.x + threadIdx.x;\n"
                     "    long long value = NUMBER + i;\n"
                     "    if (job.shared_word) {\n"
                     "        volatile long long *word = words + job.shared_word + threadIdx.x;\n"
                     "        *word = value;\n"
                     "        value = *word;\n"
                     "    }\n"
                     "    job.out[i] = value;\n"
                     "}\n",
                     number);
}

void *driver_function(const char *name)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    void *function = driver ? dlsym(driver, name) : NULL;
    if (!function)
        abort();
    return function;
}
