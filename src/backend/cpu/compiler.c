/* From source to loaded code, through the disk cache and the system's C compiler. Both pass
 * through a private folder, so no file changes while it is mapped. */
#include "backend/cpu/kernels.h"
#include "base/cache/disk.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_FLAGS = 8
};

/* The code is already in vectors and in order: -O2 takes five times as long, and gains nothing. */
static const char *const fixed_flags[] = {"-Og",
                                          "-ffp-contract=off",
                                          "-fno-stack-protector",
                                          "-freorder-blocks",
                                          "-fPIC",
                                          "-shared",
                                          "-nostdlib",
                                          "-pipe",
                                          "-o"};

typedef struct temporary_folder {
    char folder[PATH_MAX - 64], source[PATH_MAX], library[PATH_MAX];
} temporary_folder;

static ad_status refuse(const char *cause)
{
    return ad_fail(AD_ERROR_UNAVAILABLE,
                   "code for the CPU could not be compiled (%s); name gcc or clang in ADTAPE_CC, "
                   "let TMPDIR hold programs, or unset ADTAPE_COMPILE",
                   cause);
}

/* dlopen knows a library by its name, so none is used twice. */
static ad_status open_folder(temporary_folder *w)
{
    static atomic_ulong opened;
    const char *root = secure_getenv("TMPDIR");
    snprintf(w->folder, sizeof w->folder, "%s/adtape-XXXXXX", root && *root == '/' ? root : "/tmp");
    if (!mkdtemp(w->folder))
        return refuse("no temporary folder");
    snprintf(w->source, sizeof w->source, "%s/kernels.c", w->folder);
    snprintf(w->library, sizeof w->library, "%s/kernels-%lu.so", w->folder, opened++);
    return AD_OK;
}

static void close_folder(const temporary_folder *w)
{
    unlink(w->source);
    unlink(w->library);
    rmdir(w->folder);
}

static bool create(const char *path, ad_binary contents)
{
    return ad_binary_write(open(path, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRWXU), &contents, 1);
}

static ad_status run_compiler(const temporary_folder *w, const char *const *flags)
{
    const char *name = secure_getenv("ADTAPE_CC");
    const char *words[MAX_FLAGS + AD_LENGTH(fixed_flags) + 4] = {name ? name : "cc", w->source};
    size_t count = 2;
    while (*flags)
        words[count++] = *flags++;
    for (size_t f = 0; f < AD_LENGTH(fixed_flags); f++)
        words[count++] = fixed_flags[f];
    words[count] = w->library;

    posix_spawn_file_actions_t quiet;
    int error = posix_spawn_file_actions_init(&quiet), outcome = -1;
    for (int stream = 0; stream < 3 && !error; stream++)
        error = posix_spawn_file_actions_addopen(&quiet, stream, "/dev/null", O_RDWR, 0);
    pid_t child;
    /* A program with raised privileges must not run what its caller's PATH names. */
    if (!error && !getauxval(AT_SECURE) &&
        posix_spawnp(&child, words[0], &quiet, NULL, (char *const *)words, environ) == 0)
        do
            error = waitpid(child, &outcome, 0) < 0 ? errno : 0;
        while (error == EINTR);
    posix_spawn_file_actions_destroy(&quiet);
    /* A linker that was killed may have left half a library. */
    if (error == ECHILD)
        return refuse("the compiler's outcome is lost if SIGCHLD is ignored, or a handler waits "
                      "for any child");
    return outcome == 0 ? AD_OK : refuse("the compiler is missing, or failed");
}

static ad_status bind(ad_cpu_kernels *kernels, const temporary_folder *w)
{
    if (!(kernels->library = dlopen(w->library, RTLD_NOW | RTLD_LOCAL)))
        return refuse(dlerror());
    for (ad_cpu_kernel *kernel = kernels->list.items;
         kernel < kernels->list.items + kernels->list.count; kernel++) {
        char name[32];
        snprintf(name, sizeof name, "kernel_%zu", kernel->function_number);
        if (!(*(void **)&kernel->function = dlsym(kernels->library, name)))
            return refuse("a function is missing");
    }
    return AD_OK;
}

static ad_status compile(ad_cpu_kernels *kernels, const temporary_folder *w, const char *source,
                         const char *const *flags)
{
    if (!create(w->source, (ad_binary){(char *)source, strlen(source)}))
        return refuse("no room for its source");
    AD_TRY(run_compiler(w, flags));
    return bind(kernels, w);
}

static ad_hash key_of(const char *source, const char *const *flags)
{
    ad_hash key = ad_hash_add((ad_hash){0}, source, strlen(source));
    for (size_t f = 0; f < AD_LENGTH(fixed_flags); f++)
        key = ad_hash_add(key, fixed_flags[f], strlen(fixed_flags[f]));
    for (; *flags; flags++)
        key = ad_hash_add(key, *flags, strlen(*flags));
    return key;
}

ad_status ad_cpu_kernels_load(ad_cpu_kernels *kernels, const char *source, const char *const *flags,
                              bool only_if_cached)
{
    const ad_hash key = key_of(source, flags);
    ad_disk disk;
    ad_disk_locate(&disk);
    ad_binary binary = ad_disk_read(&disk, key);
    if (!binary.data && only_if_cached)
        return AD_OK;
    temporary_folder w;
    ad_status status = open_folder(&w);
    if (status != AD_OK) {
        free(binary.data);
        return status;
    }
    if (binary.data) {
        status = create(w.library, binary) ? bind(kernels, &w) : refuse("no room for it");
    } else if ((status = compile(kernels, &w, source, flags)) == AD_OK &&
               (binary = ad_binary_read(w.library)).data) {
        ad_disk_write(&disk, key, binary);
        ad_disk_trim(&disk);
    }
    free(binary.data);
    close_folder(&w);
    return status;
}
