/* Parallel regions, in a process that may fork.
 *
 * A child inherits no worker. LLVM's OpenMP runtime knows that, but GCC's libgomp keeps a pointer
 * to the team in the forking thread's thread-local storage, and the child's first region waits for
 * that team for good. Stopping the workers before the fork would cost the parent its threadprivate
 * data. So the parent is left alone, and the child replaces that pointer. */
#include "base/threads.h"

#include "base/fpu.h"
#include "base/macros.h"

#include <dlfcn.h>
#include <link.h>
#include <omp.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/single_threaded.h>
#include <sys/stat.h>

/* The argument of __tls_get_addr, the ELF ABI's way to a module's thread-local block. */
typedef struct tls_index {
    size_t module, offset;
} tls_index;

/* Only the OpenMP runtimes of LLVM and Intel have this function, so it tells them from libgomp.
 * Either may be linked in libgomp's place, and both handle a fork themselves. */
// NOLINTNEXTLINE(readability-redundant-declaration): their header does not make it weak.
extern int kmp_get_stacksize(void) __attribute__((weak));

/* A module's thread-local storage on one thread, and the image that initialises it. */
typedef struct tls_block {
    void *address; /* NULL if there is none */
    const void *image;
    size_t image_bytes, bytes; /* the rest starts as zeros */
} tls_block;

/* libgomp's storage on this thread. It is looked up before a fork, since in the child the loader's
 * lock may be held by a thread that no longer exists. */
static _Thread_local tls_block libgomp_block;

/* Set in a child that cannot replace libgomp's pointer. It then runs parallel regions on one
 * thread. */
static _Thread_local bool has_lost_team;

/* A callback for dl_iterate_phdr. Sets libgomp_block if the module is the named file. */
static int find_block(struct dl_phdr_info *module, size_t size, void *file)
{
    (void)size;
    if (strcmp(module->dlpi_name, file) != 0)
        return 0;
    /* The function is looked up at run time, since a static executable cannot link it. */
    void *(*tls_address)(tls_index *);
    *(void **)&tls_address = dlsym(RTLD_DEFAULT, "__tls_get_addr");
    for (const ElfW(Phdr) *segment = module->dlpi_phdr;
         segment < module->dlpi_phdr + module->dlpi_phnum; segment++)
        if (segment->p_type == PT_TLS && tls_address)
            libgomp_block = (tls_block){
                .address = tls_address(&(tls_index){.module = module->dlpi_tls_modid}),
                // NOLINTNEXTLINE(performance-no-int-to-ptr): ELF gives addresses as integers.
                .image = (const void *)(module->dlpi_addr + segment->p_vaddr),
                .image_bytes = segment->p_filesz,
                .bytes = segment->p_memsz};
    return 1;
}

/* The process may have several copies of libgomp; ours is the one that our calls reach. If that
 * is linked statically, its storage lies among the program's, and must not be touched. */
static void before_fork(void)
{
    Dl_info runtime;
    if (!libgomp_block.address && dladdr((void *)omp_get_level, &runtime) &&
        strstr(basename(runtime.dli_fname), "libgomp"))
        dl_iterate_phdr(find_block, (void *)runtime.dli_fname);
}

/* Replaces libgomp's pointer to its team by one to a new, empty team. libgomp's layout is private,
 * so the pointer is found by experiment: reset the storage to that of a new thread, run a region of
 * one thread, and see which words change. All other words are restored, since they hold the
 * program's OpenMP settings, and its place in any loop or task that it forked from. */
static void renew_team(const tls_block *block)
{
    const size_t count = block->bytes / sizeof(uintptr_t), bytes = count * sizeof(uintptr_t);
    uintptr_t *const words = block->address, inherited[count], initial[count];
    memset(initial, 0, bytes);
    memcpy(initial, block->image, AD_MIN(block->image_bytes, bytes));
    memcpy(inherited, words, bytes);
    /* This thread has never used OpenMP, and a region could bind it to a core. */
    if (memcmp(inherited, initial, bytes) == 0)
        return;
    memcpy(words, initial, bytes);
#pragma omp parallel num_threads(1)
    __asm__ volatile("" ::: "memory"); /* an empty region would be left out */
    for (size_t i = 0; i < count; i++)
        if (words[i] == initial[i])
            words[i] = inherited[i];
}

/* Runs in the child after a fork. */
static void forget_team(void)
{
    if (!libgomp_block.address)
        has_lost_team = !kmp_get_stacksize;
    /* A region of several threads cannot end in the child, and those inside it use no team. */
    else if (!omp_in_parallel())
        renew_team(&libgomp_block);
}

/* Whether the process has had other threads, and has none now. Linux counts the links to this
 * folder as two and one for each thread. */
static bool has_lost_threads(void)
{
    struct stat tasks;
    return !__libc_single_threaded && stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 3;
}

/* The program's own parallel regions may start the team before any of ours. So the handlers are
 * installed as the library loads, and not at its first region. */
__attribute__((constructor)) static void prepare_for_forks(void)
{
    pthread_atfork(before_fork, NULL, forget_team);
    /* The process may already be a forked child, which loads the library with dlopen. */
    if (has_lost_threads()) {
        before_fork();
        if (libgomp_block.address)
            forget_team();
    }
}

void ad_threads_run(int count, void (*work)(void *context), void *context)
{
    if (has_lost_team) {
        AD_HOLD_TRAPS;
        work(context);
        return;
    }
    /* A new worker inherits this thread's traps, and keeps them in the program's own regions. */
    AD_RESUME_TRAPS;
    femode_t callers;
    fegetmode(&callers);
#pragma omp parallel num_threads(count)
    {
        AD_USE_FPU_MODE(&callers);
        AD_HOLD_TRAPS;
        work(context);
    }
}
