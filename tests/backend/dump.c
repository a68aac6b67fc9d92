/* ADTAPE_DUMP keeps the generated C and CUDA, and what the compilers said of them. */
#include "backend/executor.h"
#include "gpu/runtime/kernel.h"
#include "gpu/runtime/support.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Sends dumps to a new folder. The disk cache is left as it is. */
static const char *dump_to(const char *root, const char *name)
{
    const char *folder = formatted("%s/%s", root, name);
    cr_assert_eq(setenv("ADTAPE_DUMP", folder, 1), 0);
    return folder;
}

/* The text of the one dump whose name ends so, or NULL if there is none. */
static const char *dumped(const char *folder, const char *ending)
{
    glob_t found;
    if (glob(formatted("%s/*%s", folder, ending), 0, NULL, &found) != 0)
        return NULL;
    cr_assert_eq(found.gl_pathc, 1);
    const char *text = read_file(found.gl_pathv[0]).data;
    globfree(&found);
    return text;
}

/* Has all code compiled, by a script that writes to both of its streams and then runs `last_line`.
 * Returns a folder for the test's own files. */
static const char *use_talkative_compiler(const char *last_line)
{
    uint64_t target = 0;
    OK(ad_cpu_executor.target(&target));
    if (!target)
        cr_skip_test("only code for AVX2 or AVX-512 is compiled");
    const char *root = use_empty_cache(), *path = formatted("%s/cc", root);
    char *script = formatted("#!/bin/sh\necho a remark\necho a warning >&2\n%s\n", last_line);
    write_file(path, (ad_binary){.data = script, .bytes = strlen(script)});
    cr_assert_eq(chmod(path, S_IRWXU), 0);
    cr_assert_eq(setenv("ADTAPE_CC", path, 1), 0);
    cr_assert_eq(setenv("ADTAPE_COMPILE", "always", 1), 0);
    return root;
}

static ad_real root_of(const ad_real *x)
{
    return ad_sqrt(x[0]);
}

static ad_status run_new_program(void)
{
    ad_view *x = VIEW(NULL, AD_SHAPE(9, 1)), *y = VIEW(NULL, AD_SHAPE(9, 1));
    return ad_batch_eval(compiled_at(root_of, DOUBLES(4), 1), AD_VIEWS(x), AD_VIEWS(y), NULL);
}

TEST(backend_dump, c_is_dumped_whether_compiled_or_cached_with_the_messages_of_a_success)
{
    const char *root = use_talkative_compiler("exec cc \"$@\"");
    const char *cold = dump_to(root, "cold");
    OK(run_new_program());
    CONTAINS(dumped(cold, "-cpu_kernels.c"), "= sqrt_(all_, v");
    CONTAINS(dumped(cold, "-cc.log"), " -ffp-contract=off ");
    CONTAINS(dumped(cold, "-cc.log"), "\na remark\na warning\n");

    const char *warm = dump_to(root, "warm");
    OK(run_new_program());
    cr_expect_str_eq(dumped(warm, "-cpu_kernels.c"), dumped(cold, "-cpu_kernels.c"));
    cr_expect_null(dumped(warm, "-cc.log"));
}

TEST(backend_dump, the_messages_of_a_c_compiler_that_fails_are_dumped)
{
    const char *folder = dump_to(use_talkative_compiler("exit 1"), "dumps");
    FAILS(run_new_program(), AD_ERROR_UNAVAILABLE, "ADTAPE_DUMP");
    CONTAINS(dumped(folder, "-cc.log"), "a warning");
}

TEST(backend_dump, cuda_and_its_messages_are_dumped_under_the_kernels_name_with_nvrtc)
{
    require_nvrtc();
    const char *root = use_empty_cache(), *cold = dump_to(root, "cold");
    const char *source = "extern \"C\" __global__ void AD_KERNEL() { int never_used; }\n";
    const ad_cuda_kernel_name name = ad_cuda_kernel_name_of(ad_compile_key(source, 75));
    OK(ad_cuda_kernels_compile(&source, 1, 75));
    cr_expect_str_eq(dumped(cold, formatted("-%s.cu", name.text)), source);
    CONTAINS(dumped(cold, formatted("-%s.log", name.text)), "-arch=sm_75");
    CONTAINS(dumped(cold, ".log"), "never_used");

    const char *warm = dump_to(root, "warm");
    OK(ad_cuda_kernels_compile(&source, 1, 75));
    cr_expect_str_eq(dumped(warm, ".cu"), source);
    cr_expect_null(dumped(warm, ".log"));

    const char *broken = dump_to(root, "broken");
    source = "not_a_type x;\n";
    FAILS(ad_cuda_kernels_compile(&source, 1, 75), AD_ERROR_DEVICE, "NVRTC");
    CONTAINS(dumped(broken, ".log"), "not_a_type");
}
