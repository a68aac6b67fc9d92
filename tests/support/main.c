/* Runs Criterion with an empty kernel cache of its own, so that tests neither
 * depend on the user's cache nor fill it. The test processes inherit it. */
#include <criterion/criterion.h>
#include <criterion/hooks.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    EXIT_SKIPPED = 77 /* as Meson reads it */
};

static bool nothing_ran;

ReportHook(POST_ALL)(struct criterion_global_stats *stats)
{
    nothing_ran = stats->tests_passed + stats->tests_failed == 0;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

int main(int argc, char **argv)
{
    char cache[4096];
    const char *parent = getenv("TMPDIR");
    snprintf(cache, sizeof cache, "%s/adtape-tests-XXXXXX", parent ? parent : "/tmp");
    if (!mkdtemp(cache) || setenv("XDG_CACHE_HOME", cache, 1) != 0) {
        perror(cache);
        return EXIT_FAILURE;
    }
    struct criterion_test_set *tests = criterion_initialize();
    const bool passed = !criterion_handle_args(argc, argv, true) || criterion_run_all_tests(tests);
    criterion_finalize(tests);
    nftw(cache, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    if (!passed)
        return EXIT_FAILURE;
    return nothing_ran ? EXIT_SKIPPED : EXIT_SUCCESS;
}
