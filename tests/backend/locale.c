/* The process's locale does not reach a program's kernels. */
#include "gpu/partition.h"
#include "program/program.h"
#include "support/check.h"

#include <locale.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* Few machines have such a locale, so one is built in the run's temporary folder. */
static void use_decimal_comma(void)
{
    const char *folder = getenv("XDG_CACHE_HOME");
    if (!folder)
        abort();
    char path[4096];
    snprintf(path, sizeof path, "%s/comma", folder);
    char *command[] = {"localedef",
                       "--force",
                       "--quiet",
                       "-f",
                       "tests/data/comma.charmap",
                       "-i",
                       "tests/data/comma.locale",
                       path,
                       NULL};
    pid_t child;
    if (posix_spawnp(&child, command[0], NULL, NULL, command, environ) != 0)
        cr_skip_test("there is no localedef");
    cr_assert_eq(waitpid(child, NULL, 0), child);
    cr_assert_eq(setenv("LOCPATH", folder, 1), 0);
    cr_assert_not_null(setlocale(LC_NUMERIC, "comma"));
    snprintf(path, sizeof path, "%g", 0.25);
    cr_assert_str_eq(path, "0,25");
}

static ad_real quarter(const ad_real *x)
{
    return ad_mul(x[0], 0.25);
}

static ad_cuda_sources kernel_source(void)
{
    AD_SCOPED_IR ir = {0};
    ad_partition partition = {0};
    ad_cuda_sources sources = {0};
    OK(ad_ir_copy(&compiled_at(quarter, DOUBLES(1), 1)->function, &ir));
    ir.rank = 1;
    OK(ad_partition_cut(&ir, &partition));
    OK(ad_partition_print(&ir, &partition, &sources));
    ad_partition_free(&partition);
    cr_assert_eq(sources.count, 1);
    return sources;
}

TEST(program_locale, a_decimal_comma_gives_the_same_kernel_and_the_same_result)
{
    ad_cuda_sources before = kernel_source();
    use_decimal_comma();
    ad_cuda_sources after = kernel_source();
    cr_expect_str_eq(before.items[0], after.items[0]);
    ad_cuda_sources_free(&before);
    ad_cuda_sources_free(&after);
    ALL_SAME(replay_rows(compiled_at(quarter, DOUBLES(1), 1), AD_HOST, DOUBLES(6), 1, 1, 1).y, 1.5);
}
