/* Runs Criterion with an empty kernel cache of its own, so that tests neither
 * depend on the user's cache nor fill it. The test processes inherit it, and the setting that
 * verifies the IR after each pass.
 *
 * Criterion passes a run in which nothing was tested. Here a filter that matches no test fails,
 * and a run whose tests all skip is reported as skipped. */
#include <criterion/criterion.h>
#include <criterion/hooks.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    EXIT_SKIPPED = 77 /* as Meson reads it */
};

static bool any_started, none_matched, all_skipped;

ReportHook(PRE_INIT)(struct criterion_test *test)
{
    (void)test;
    any_started = true;
}

ReportHook(POST_ALL)(struct criterion_global_stats *stats)
{
    none_matched = !any_started;
    all_skipped = stats->tests_passed + stats->tests_failed == 0;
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
    setenv("ADTAPE_VERIFY", "1", 1);
    struct criterion_test_set *tests = criterion_initialize();
    const bool passed = !criterion_handle_args(argc, argv, true) || criterion_run_all_tests(tests);
    criterion_finalize(tests);
    nftw(cache, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    if (none_matched)
        fputs("no test matches the filter\n", stderr);
    if (!passed || none_matched)
        return EXIT_FAILURE;
    return all_skipped ? EXIT_SKIPPED : EXIT_SUCCESS;
}
