/* usage: tests/mpi/launch RANKS PROGRAM PATTERN, which selects tests as a shell would files. */
#include "mpi/ranks.h"

#include <fnmatch.h>
#include <stdarg.h>
#include <string.h>

#ifdef TESTS_SANITIZED
/* Open MPI never frees much of what it allocates at its start and end. */
__attribute__((weak)) void leaks_ignore(void) __asm__("__lsan_disable");
__attribute__((weak)) void leaks_watch(void) __asm__("__lsan_enable");
__attribute__((weak)) void leaks_check(void) __asm__("__lsan_do_leak_check");
#define SANITIZER(call) ((call) ? (call)() : (void)0)
#else
#define SANITIZER(call) ((void)0)
#endif

enum {
    EXIT_SKIPPED = 77 /* as Meson reads it */
};

ad_mpi_communicator *world;
int rank, size, last, before, after;

static rank_test *tests, **tail = &tests;
static const char *current = "";

void runner_enlist(rank_test *test)
{
    *tail = test;
    tail = &test->next;
}

static void report(const char *verdict, const char *format, va_list arguments)
{
    char text[4096];
    vsnprintf(text, sizeof text, format, arguments);
    fprintf(stderr, "%s on rank %d of %d: %s: %s\n", verdict, rank, size, current, text);
}

void runner_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report("FAILED", format, arguments);
    va_end(arguments);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

static __attribute__((noreturn)) void finish(int code)
{
    SANITIZER(leaks_check);
    MPI_Finalize();
    exit(code);
}

void runner_skip(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report("skipped", format, arguments);
    va_end(arguments);
    OK(ad_mpi_communicator_free(world));
    finish(EXIT_SKIPPED);
}

static void run(const rank_test *test)
{
    current = test->name;
    OK(ad_mpi_communicator_new(MPI_COMM_WORLD, &world));
    if (strstr(test->name, "_on_cuda")) {
        require_gpu();
        OK(ad_mpi_select_device(world));
    }
    test->body();
    test->fini();
    OK(ad_mpi_communicator_free(world));
    if (rank == 0)
        fprintf(stderr, "ok  %s\n", test->name);
}

int main(int argc, char **argv)
{
    FAILS(ad_mpi_communicator_new(MPI_COMM_WORLD, &world), AD_ERROR_STATE, "MPI is not running");
    SANITIZER(leaks_ignore);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &(int){0});
    SANITIZER(leaks_watch);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    last = size - 1;
    before = (rank + last) % size;
    after = (rank + 1) % size;

    int count = 0;
    for (const rank_test *test = tests; test; test = test->next)
        if (argc == 2 && fnmatch(argv[1], test->name, FNM_EXTMATCH) == 0) {
            run(test);
            count++;
        }
    if (rank == 0)
        fprintf(stderr, "%d tests passed on %d ranks\n", count, size);
    finish(count ? EXIT_SUCCESS : EXIT_FAILURE);
}
