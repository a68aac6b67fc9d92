/* Parallel regions, in a process that may fork.
 *
 * A child inherits no worker. LLVM's OpenMP runtime knows that, but GCC's libgomp keeps a pointer
 * to the team in the forking thread's thread-local storage, and the child's first region waits for
 * that team for good. Stopping the workers before the fork would cost the parent its threadprivate
 * data. So the parent is left alone, and the child gives libgomp the thread-local storage of a new
 * thread. That needs no knowledge of what libgomp keeps there. */
#include "base/threads.h"

#include "base/fpu.h"

#include <dlfcn.h>
#include <link.h>
#include <omp.h>
#include <pthread.h>
#include <string.h>
#include <sys/single_threaded.h>
#include <sys/stat.h>

/* The argument of __tls_get_addr, the ELF ABI's way to a module's thread-local block. */
typedef struct tls_index {
    size_t module, offset;
} tls_index;

/* Only the runtimes of LLVM and Intel have this. Either can stand in for libgomp. */
// NOLINTNEXTLINE(readability-redundant-declaration): their header does not make it weak.
extern int kmp_get_stacksize(void) __attribute__((weak));

typedef struct tls_block {
    void *address; /* NULL if there is none */
    const void *image;
    size_t image_bytes, bytes; /* the rest starts as zeros */
} tls_block;

/* It is found before a fork, since in the child another thread may have left the loader locked. */
static _Thread_local tls_block libgomp_block;
static _Thread_local bool has_lost_team; /* in a child that cannot replace it, and so works alone */

static int find_block(struct dl_phdr_info *module, size_t size, void *file)
{
    (void)size;
    if (strcmp(module->dlpi_name, file) != 0)
        return 0;
    /* It is looked up, since a static executable cannot link it. */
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

static void forget_team(void)
{
    const tls_block *block = &libgomp_block;
    if (!block->address) {
        has_lost_team = !kmp_get_stacksize;
        return;
    }
    /* Inside a region, ours are nested, and do not use the team. */
    if (omp_get_level() > 0)
        return;
    const int threads = omp_get_max_threads(), dynamic = omp_get_dynamic();
    const int levels = omp_get_max_active_levels(), device = omp_get_default_device();
    omp_sched_t schedule;
    int chunk;
    omp_get_schedule(&schedule, &chunk);

    memset(block->address, 0, block->bytes);
    memcpy(block->address, block->image, block->image_bytes);

    omp_set_num_threads(threads);
    omp_set_dynamic(dynamic);
    omp_set_max_active_levels(levels);
    omp_set_default_device(device);
    omp_set_schedule(schedule, chunk);
}

/* Whether the process has had other threads, and has none now. Linux counts the links to this
 * folder as two and one for each thread. */
static bool has_lost_threads(void)
{
    struct stat tasks;
    return !__libc_single_threaded && stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 3;
}

/* The program's own regions may start the team before any of ours, so this cannot wait for one. */
__attribute__((constructor)) static void prepare_for_forks(void)
{
    pthread_atfork(before_fork, NULL, forget_team);
    /* It may be a child that loads us. */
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
