/* Compiling into the disk cache, which needs no GPU. */
#include "gpu/runtime/kernel.h"
#include "support.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    ARCHITECTURE = 80
};

static ad_status compile(const char *source)
{
    return ad_cuda_kernels_compile(&source, 1, ARCHITECTURE);
}

static const char *entry(const char *source)
{
    return entry_of(source, ARCHITECTURE);
}

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static size_t files_in(const char *root)
{
    glob_t found = {0};
    glob(formatted("%s/adtape/*", root), 0, NULL, &found);
    const size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static bool holds(const char *path, ad_binary want)
{
    const ad_binary got = read_file(path);
    return got.bytes == want.bytes && memcmp(got.data, want.data, want.bytes) == 0;
}

static ad_binary filler(size_t bytes)
{
    return (ad_binary){zeroed(bytes, 1), bytes};
}

static void set_last_use(const char *path, time_t seconds)
{
    const struct timespec times[] = {{.tv_sec = seconds}, {.tv_sec = seconds}};
    cr_assert_eq(utimensat(AT_FDCWD, path, times, 0), 0);
}

TEST(gpu_disk, a_warm_start_neither_compiles_nor_loads_nvrtc)
{
    use_empty_cache();
    plant_entry("this does not compile", ARCHITECTURE, filler(100));
    OK(compile("this does not compile"));
    cr_expect_null(dlopen("libnvrtc.so.13", RTLD_NOW | RTLD_NOLOAD));
    cr_expect_null(dlopen("libnvrtc.so.12", RTLD_NOW | RTLD_NOLOAD));
    cr_expect_neq(compile("nor does this"), AD_OK);
}

TEST(gpu_disk, each_distinct_source_and_architecture_has_one_entry_with_nvrtc)
{
    require_nvrtc();
    const char *root = use_empty_cache();
    const char *sources[] = {counting_source(1), counting_source(20), counting_source(1)};
    OK(ad_cuda_kernels_compile(sources, 0, ARCHITECTURE));
    cr_expect_eq(files_in(root), 0);
    OK(ad_cuda_kernels_compile(sources, COUNT(sources), ARCHITECTURE));
    cr_expect_eq(files_in(root), 2);
    OK(ad_cuda_kernels_compile(sources, 1, 90));
    cr_expect_eq(files_in(root), 3);

    const ad_binary cubin = read_file(entry(sources[1]));
    const char *name =
        formatted("ad_%s", ad_hash_digits(ad_compile_key(sources[1], ARCHITECTURE)).text);
    cr_expect_eq(memcmp(cubin.data, "\177ELF", 4), 0);
    cr_expect_not_null(memmem(cubin.data, cubin.bytes, name, strlen(name) + 1));
}

TEST(gpu_disk, kernels_can_include_the_table_of_operations_with_nvrtc)
{
    require_nvrtc();
    use_empty_cache();
    OK(compile("#define AD_SPECIAL static __device__ inline\n"
               "#define NAN nan(\"\")\n"
               "#define INFINITY __longlong_as_double(0x7ffLL << 52)\n"
               "#include \"ops/scalar.h\"\n"
               "extern \"C\" __global__ void AD_KERNEL(double *x) { *x = LGAMMA(SIN(*x)); }\n"));
    OK(compile("#define AD_RANK 1\n#define AD_NUMBERS 0\n#define AD_PORTS 0\n"
               "#define AD_GROWING_ARRAYS 0\n#include \"prelude.cuh\"\n"
               "extern \"C\" __global__ void AD_KERNEL(double *x) { *x = 1; }\n"));
}

TEST(gpu_disk, a_failure_on_any_thread_reaches_the_caller_with_nvrtc)
{
    require_nvrtc();
    for (int bad = 0; bad < 4; bad++) {
        use_empty_cache();
        const char *sources[4];
        for (int i = 0; i < 4; i++) /* longest first is the order of compilation */
            sources[i] = formatted("%s%*s%s", counting_source(i), 100 * (4 - i), "",
                                   i == bad ? "__device__ int x = misspelt;" : "");
        FAILS(ad_cuda_kernels_compile(sources, 4, ARCHITECTURE), AD_ERROR_DEVICE, "misspelt");
        cr_expect_not(exists(entry(sources[bad])));
    }
    const char *source = counting_source(1);
    FAILS(ad_cuda_kernels_compile(&source, 1, 11), AD_ERROR_UNAVAILABLE, "sm_11");
}

TEST(gpu_disk, a_damaged_truncated_or_swapped_entry_is_rebuilt_with_nvrtc)
{
    require_nvrtc();
    use_empty_cache();
    const char *source = counting_source(1), *path = entry(source);
    OK(compile(source));
    OK(compile(counting_source(2)));
    const ad_binary good = read_file(path);
    const ad_binary faults[] = {
        read_file(path),
        read_file(path),
        read_file(path),
        {good.data, 0},
        {good.data, 16},
        {good.data, good.bytes / 2},
        {good.data, good.bytes - 1},
        {good.data, good.bytes + 1},
        filler(good.bytes),
        read_file(entry(counting_source(2))),
    };
    faults[0].data[0] ^= 1;
    faults[1].data[good.bytes / 2] ^= 1;
    faults[2].data[good.bytes - 1] ^= 1;
    for (size_t i = 0; i < COUNT(faults); i++) {
        write_file(path, faults[i]);
        OK(compile(source));
        cr_expect(holds(path, good), "fault %zu was taken for an entry", i);
    }
}

TEST(gpu_disk, a_pipe_or_a_folder_in_an_entrys_place_does_no_harm_with_nvrtc)
{
    require_nvrtc();
    const char *root = use_empty_cache();
    const char *source = counting_source(1), *path = entry(source);
    OK(compile(source));
    const ad_binary good = read_file(path);
    cr_assert(unlink(path) == 0 && mkfifo(path, S_IRWXU) == 0);
    OK(compile(source));
    cr_expect(holds(path, good));
    cr_assert(unlink(path) == 0 && mkdir(path, S_IRWXU) == 0);
    OK(compile(source));
    cr_expect_eq(files_in(root), 1, "a draft was left behind");
}

TEST(gpu_disk, a_cache_that_cannot_be_written_is_no_error_with_nvrtc)
{
    require_nvrtc();
    const char *root = use_empty_cache(), *folder = formatted("%s/adtape", root);
    plant_entry("this does not compile", ARCHITECTURE, filler(100));
    cr_assert_eq(chmod(entry("this does not compile"), S_IRUSR), 0);
    cr_assert_eq(chmod(folder, S_IRUSR | S_IXUSR), 0);
    OK(compile("this does not compile"));
    OK(compile(counting_source(1)));
    cr_assert_eq(chmod(folder, S_IRWXU), 0);

    /* Permissions do not stop root, but these do. */
    struct rlimit limit;
    cr_assert_eq(getrlimit(RLIMIT_FSIZE, &limit), 0);
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, limit.rlim_max}), 0);
    const ad_status status = compile(counting_source(2));
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &limit), 0);
    OK(status);
    cr_expect_not(exists(entry(counting_source(2))));
    cr_assert_eq(setenv("XDG_CACHE_HOME", entry("this does not compile"), 1), 0);
    OK(compile(counting_source(3)));
}

TEST(gpu_disk, the_least_recently_used_entries_go_first_with_nvrtc)
{
    require_nvrtc();
    const char *root = use_empty_cache();
    const char *names[] = {"oldest, but used again", "old", "newer", "newest"};
    for (size_t i = 0; i < COUNT(names); i++) {
        plant_entry(names[i], ARCHITECTURE, filler(300 << 10));
        set_last_use(entry(names[i]), 1000 + (time_t)i);
    }
    const char *draft = formatted("%s.a1B2c3", entry("killed"));
    const char *foreign = formatted("%s/adtape/notes.txt", root);
    write_file(draft, filler(100));
    write_file(foreign, filler(2 << 20));
    set_last_use(draft, 1);
    set_last_use(foreign, 1);

    cr_assert_eq(setenv("ADTAPE_CACHE_MB", "1", 1), 0);
    OK(compile(names[0]));
    OK(compile(counting_source(1)));
    for (size_t i = 0; i < COUNT(names); i++)
        cr_expect_eq(exists(entry(names[i])), i != 1, "%s", names[i]);
    cr_expect(exists(entry(counting_source(1))));
    cr_expect_not(exists(draft));
    cr_expect(exists(foreign));
}

TEST(gpu_disk, a_bound_of_zero_turns_the_cache_off_with_nvrtc)
{
    require_nvrtc();
    const char *root = use_empty_cache();
    plant_entry("this does not compile", ARCHITECTURE, filler(100));
    cr_assert_eq(setenv("ADTAPE_CACHE_MB", "0", 1), 0);
    FAILS(compile("this does not compile"), AD_ERROR_DEVICE, "NVRTC");
    OK(compile(counting_source(1)));
    cr_expect_eq(files_in(root), 1);
}

TEST(gpu_disk, the_environment_gives_the_folder_and_the_bound)
{
    ad_disk disk;
    const char *unusable[] = {"", "-1", "12 GB", "many"};
    for (size_t i = 0; i < COUNT(unusable); i++) {
        cr_assert_eq(setenv("ADTAPE_CACHE_MB", unusable[i], 1), 0);
        ad_disk_locate(&disk);
        cr_expect_eq(disk.most_bytes, 1 << 30, "for \"%s\"", unusable[i]);
    }
    const char *home = use_empty_cache();
    cr_assert(setenv("HOME", home, 1) == 0 && setenv("XDG_CACHE_HOME", "relative", 1) == 0);
    plant_entry("a", ARCHITECTURE, filler(100));
    cr_assert_eq(unsetenv("XDG_CACHE_HOME"), 0);
    plant_entry("b", ARCHITECTURE, filler(100));
    cr_expect_eq(files_in(formatted("%s/.cache", home)), 2);
    cr_assert_eq(unsetenv("HOME"), 0);
    ad_disk_locate(&disk);
    cr_expect_eq(disk.most_bytes, 0);
}

typedef struct racer {
    pthread_t thread;
    ad_binary own; /* as many kilobytes as each byte says */
    int wrong;
} racer;

static void *write_and_read(void *argument)
{
    racer *self = argument;
    ad_disk disk;
    ad_disk_locate(&disk);
    const ad_hash key = ad_compile_key("contested", ARCHITECTURE);
    for (int round = 0; round < 100; round++) {
        ad_disk_write(&disk, key, self->own);
        ad_disk_trim(&disk);
        const ad_binary got = ad_disk_read(&disk, key);
        self->wrong += !got.data || got.bytes != (size_t)got.data[0] * 1000 ||
                       memcmp(got.data, got.data + 1, got.bytes - 1) != 0;
        free(got.data);
    }
    return NULL;
}

TEST(gpu_disk, a_reader_among_writers_always_gets_one_whole_entry)
{
    const char *root = use_empty_cache();
    racer racers[4] = {0};
    for (size_t i = 0; i < COUNT(racers); i++) {
        const int kilobytes = 30 * ((int)i + 1);
        racers[i].own = filler((size_t)kilobytes * 1000);
        memset(racers[i].own.data, kilobytes, racers[i].own.bytes);
        cr_assert_eq(pthread_create(&racers[i].thread, NULL, write_and_read, &racers[i]), 0);
    }
    for (size_t i = 0; i < COUNT(racers); i++) {
        cr_assert_eq(pthread_join(racers[i].thread, NULL), 0);
        cr_expect_eq(racers[i].wrong, 0);
    }
    cr_expect_eq(files_in(root), 1);
}
