/* Turns the kernels' source into functions in this process: it takes a shared library from the disk
 * cache or from the system's C compiler, and opens it with dlopen. The library is always opened as
 * a copy in a private temporary folder, so no file changes while it is mapped. */
#include "backend/cpu/kernels.h"
#include "base/background.h"
#include "base/dump.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_FLAGS = 8 /* more than any instruction set adds */
};

/* The source is already vectorised and scheduled, so -O2 would take five times as long as -Og and
 * gain nothing. Without -fcaller-saves, which clang ignores, gcc would keep every value of a loop
 * in memory for the sake of a rare call. The path of the output follows the last flag. */
static const char *const fixed_flags[] = {"-Og",
                                          "-ffp-contract=off",
                                          "-fno-stack-protector",
                                          "-freorder-blocks",
                                          "-fcaller-saves",
                                          "-fPIC",
                                          "-shared",
                                          "-nostdlib",
                                          "-pipe",
                                          "-o"};

/* The paths of a temporary folder and of the files in it. */
typedef struct temporary_folder {
    char path[PATH_MAX - 64], source[PATH_MAX], messages[PATH_MAX], library[PATH_MAX];
} temporary_folder;

static ad_status refuse(const char *cause)
{
    return ad_fail(AD_ERROR_UNAVAILABLE,
                   "code for the CPU could not be compiled (%s); name gcc or clang in ADTAPE_CC, "
                   "let TMPDIR hold programs, or unset ADTAPE_COMPILE",
                   cause);
}

/* dlopen returns a library that is already open under the same path, so each gets a new name. */
static ad_status open_folder(temporary_folder *folder)
{
    static atomic_ulong opened;
    const char *root = secure_getenv("TMPDIR");
    snprintf(folder->path, sizeof folder->path, "%s/adtape-XXXXXX",
             root && *root == '/' ? root : "/tmp");
    if (!mkdtemp(folder->path))
        return refuse("no temporary folder");
    snprintf(folder->source, sizeof folder->source, "%s/kernels.c", folder->path);
    snprintf(folder->messages, sizeof folder->messages, "%s/messages", folder->path);
    snprintf(folder->library, sizeof folder->library, "%s/kernels-%lu.so", folder->path, opened++);
    return AD_OK;
}

static void close_folder(const temporary_folder *folder)
{
    unlink(folder->source);
    unlink(folder->messages);
    unlink(folder->library);
    rmdir(folder->path);
}

static bool create(const char *path, ad_binary contents)
{
    return ad_binary_write(open(path, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRWXU), &contents, 1);
}

/* Starts a program that reads nothing and writes both of its streams to a file, so that it leaves
 * the application's own streams alone. It leads a process group, so that its own children can be
 * stopped with it, and SIGTERM ends it whatever this thread blocks or ignores. It keeps none of the
 * application's files open, since a pipe or a lock would then outlast the application's close. */
static bool spawn(const char *const *words, const char *output, pid_t *child)
{
    posix_spawn_file_actions_t streams;
    /* A program with raised privileges must not run what its caller's PATH names. */
    if (getauxval(AT_SECURE) || posix_spawn_file_actions_init(&streams) != 0)
        return false;
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t none, stop;
    sigemptyset(&none);
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    const bool started =
        posix_spawnattr_setsigmask(&attributes, &none) == 0 &&
        posix_spawnattr_setsigdefault(&attributes, &stop) == 0 &&
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                                  POSIX_SPAWN_SETSIGDEF) == 0 &&
        posix_spawn_file_actions_addopen(&streams, STDIN_FILENO, "/dev/null", O_RDONLY, 0) == 0 &&
        posix_spawn_file_actions_addopen(&streams, STDOUT_FILENO, output, O_WRONLY | O_CREAT,
                                         S_IRUSR | S_IWUSR) == 0 &&
        posix_spawn_file_actions_adddup2(&streams, STDOUT_FILENO, STDERR_FILENO) == 0 &&
#if __GLIBC_PREREQ(2, 34)
        posix_spawn_file_actions_addclosefrom_np(&streams, STDERR_FILENO + 1) == 0 &&
#endif
        posix_spawnp(child, words[0], &streams, &attributes, (char *const *)words, environ) == 0;
    posix_spawn_file_actions_destroy(&streams);
    posix_spawnattr_destroy(&attributes);
    return started;
}

/* Waits for the child, and returns 0 or an errno. A background task looks every millisecond whether
 * it has been cancelled, and then stops the child. */
static int wait_for(pid_t child, int *outcome)
{
    const ad_task *task = ad_task_current();
    for (;;) {
        const pid_t ended = waitpid(child, outcome, task ? WNOHANG : 0);
        if (ended > 0)
            return 0;
        if (ended < 0 && errno != EINTR)
            return errno;
        if (ad_task_is_cancelled(task))
            kill(-child, SIGTERM);
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
}

/* Dumps the compiler's command line, and what it said. */
static void dump_messages(const char *const *words, const char *path)
{
    FILE *dump = ad_dump_open("cc", "log");
    if (!dump)
        return;
    for (; *words; words++)
        fprintf(dump, "%s%c", *words, words[1] ? ' ' : '\n');
    const ad_binary messages = ad_binary_read(path);
    if (messages.data)
        fwrite(messages.data, 1, messages.bytes, dump);
    free(messages.data);
    fclose(dump);
}

static ad_status run_compiler(const temporary_folder *folder, const char *const *flags)
{
    const char *name = secure_getenv("ADTAPE_CC");
    /* The other four words are the compiler, the source, the output and a NULL. */
    const char *words[MAX_FLAGS + AD_LENGTH(fixed_flags) + 4] = {name ? name : "cc",
                                                                 folder->source};
    size_t count = 2;
    for (; *flags; flags++)
        words[count++] = *flags;
    for (size_t f = 0; f < AD_LENGTH(fixed_flags); f++)
        words[count++] = fixed_flags[f];
    words[count] = folder->library;

    int error = 0, outcome = -1;
    pid_t child;
    if (spawn(words, folder->messages, &child))
        error = wait_for(child, &outcome);
    dump_messages(words, folder->messages);
    /* The output is not trusted without the exit status: a killed linker leaves half a library. */
    if (error == ECHILD)
        return refuse("the compiler's outcome is lost if SIGCHLD is ignored, or a handler waits "
                      "for any child");
    if (outcome != 0)
        return refuse("the compiler is missing, or failed; ADTAPE_DUMP keeps its messages");
    return AD_OK;
}

static ad_status find_function(void *library, ad_cpu_function *function)
{
    if (!function->number)
        return AD_OK;
    char name[32];
    snprintf(name, sizeof name, "kernel_%zu", function->number);
    *(void **)&function->address = dlsym(library, name);
    return function->address ? AD_OK : refuse("a function is missing");
}

/* Opens a copy of the binary in the folder, and finds each kernel's function in it. */
static ad_status open_library(ad_cpu_kernels *kernels, const temporary_folder *folder)
{
    if (!create(folder->library, kernels->binary))
        return refuse("no room for it");
    kernels->library = dlopen(folder->library, RTLD_NOW | RTLD_LOCAL);
    if (!kernels->library)
        return refuse(dlerror());
    for (size_t k = 0; k < kernels->list.count; k++) {
        AD_TRY(find_function(kernels->library, &kernels->list.items[k].group));
        AD_TRY(find_function(kernels->library, &kernels->list.items[k].lone));
    }
    return AD_OK;
}

static ad_status compile(ad_cpu_kernels *kernels, const temporary_folder *folder,
                         const char *source, const char *const *flags)
{
    if (!create(folder->source, (ad_binary){.data = (char *)source, .bytes = strlen(source)}))
        return refuse("no room for its source");
    AD_TRY(run_compiler(folder, flags));
    kernels->binary = ad_binary_read(folder->library);
    return kernels->binary.data ? AD_OK : refuse("the compiler's output cannot be read");
}

/* The compiler is left out of the key, so cached code serves on a machine that has none. */
static ad_hash key_of(const char *source, const char *const *flags)
{
    ad_hash key = ad_hash_add((ad_hash){0}, source, strlen(source));
    for (size_t f = 0; f < AD_LENGTH(fixed_flags); f++)
        key = ad_hash_add(key, fixed_flags[f], strlen(fixed_flags[f]));
    for (; *flags; flags++)
        key = ad_hash_add(key, *flags, strlen(*flags));
    return key;
}

ad_status ad_cpu_kernels_build(ad_cpu_kernels *kernels, const char *source,
                               const char *const *flags, bool only_if_cached)
{
    ad_disk disk;
    ad_disk_locate(&disk);
    kernels->key = key_of(source, flags);
    kernels->binary = ad_disk_read(&disk, kernels->key);
    if (kernels->binary.data || !only_if_cached)
        ad_dump_text("cpu_kernels", "c", source);
    if (kernels->binary.data || only_if_cached)
        return AD_OK;
    temporary_folder folder;
    AD_TRY(open_folder(&folder));
    const ad_status status = compile(kernels, &folder, source, flags);
    close_folder(&folder);
    AD_TRY(status);
    ad_disk_write(&disk, kernels->key, kernels->binary);
    ad_disk_trim(&disk);
    return AD_OK;
}

ad_status ad_cpu_kernels_open(ad_cpu_kernels *kernels)
{
    temporary_folder folder;
    AD_TRY(open_folder(&folder));
    const ad_status status = open_library(kernels, &folder);
    close_folder(&folder);
    free(kernels->binary.data);
    kernels->binary = (ad_binary){0};
    /* The output of a faulty compiler must not keep a later one from being run. */
    if (status != AD_OK) {
        ad_disk disk;
        ad_disk_locate(&disk);
        ad_disk_remove(&disk, kernels->key);
    }
    return status;
}
