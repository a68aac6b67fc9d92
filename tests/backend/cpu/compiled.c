/* The CPU's compiled kernels against its interpreter, and when the JIT turns to them. */
#include "backend/jit.h"
#include "gpu/runtime/support.h"
#include "ir/builder.h"

#include <dirent.h>
#include <fcntl.h>
#include <float.h>
#include <glob.h>
#include <omp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const double special[] = {0,   -0.0, 1,      -1,       2,        0.3,      -2.5,
                                 1e9, NAN,  5e-324, -DBL_MAX, INFINITY, -INFINITY};
enum {
    SPECIALS = COUNT(special),
    ITEMS = SPECIALS * SPECIALS * SPECIALS,
    HOT_ITEMS = 1 << 22
};

static void require_vectors(void)
{
    uint64_t target = 0;
    OK(ad_cpu_executor.target(&target));
    if (!target)
        cr_skip_test("only code for AVX2 or AVX-512 is compiled");
}

static void set(const char *name, const char *value)
{
    cr_assert_eq(value ? setenv(name, value, 1) : unsetenv(name), 0);
}

static int entries_of(const char *path)
{
    int count = 0;
    DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    if (folder)
        closedir(folder);
    return count;
}

static bool takes_integer(ad_op op)
{
    return op == AD_OP_LDEXP || op == AD_OP_POLYGAMMA;
}

/* Column `op` of the result is that operation of the three operands. */
static const double *apply_all(const char *when)
{
    AD_SCOPED_BUILDER builder = ad_builder_new(NULL);
    builder.ir.form = AD_FORM_BOUND;
    ad_builder_add_port(&builder, (ad_port){.width = 3, .order = AD_ORDER_ITEMS});
    ad_builder_add_port(&builder, (ad_port){.width = AD_OP_COUNT, .order = AD_ORDER_ITEMS});
    ad_ref x[3];
    for (uint32_t k = 0; k < 3; k++)
        x[k] = ad_emit(&builder, (ad_instr){.kind = AD_LOAD, .column = k});
    for (ad_op op = 0; op < AD_OP_COUNT; op++) {
        const int arity = ad_ops[op].arity;
        if (ad_ops[op].composite || takes_integer(op))
            continue;
        const ad_ref y = ad_emit_op(&builder, op, x[0], arity > 1 ? x[1] : 0, arity > 2 ? x[2] : 0);
        ad_emit(&builder, (ad_instr){.kind = AD_STORE, .args = {y}, .port = 1, .column = op});
    }
    AD_SCOPED_IR ir = {0};
    OK(ad_builder_finish(&builder, "apply_all", &ir));

    double *operands = filled(3 * (size_t)ITEMS, 0);
    double *results = filled(AD_OP_COUNT * (size_t)(ITEMS + 1), 77);
    for (int i = 0; i < ITEMS; i++)
        for (int k = 0, rest = i; k < 3; k++, rest /= SPECIALS)
            operands[k * ITEMS + i] = special[rest % SPECIALS];
    const ad_place places[] = {{(char *)operands, ITEMS, {1}}, {(char *)results, ITEMS + 1, {1}}};
    ad_jit jit;
    set("ADTAPE_COMPILE", when);
    OK(ad_jit_start(&jit, &ad_cpu_executor, &ir));
    OK(ad_jit_run(&jit, &(ad_launch){.extents = {ITEMS}, .places = places}));
    ad_jit_free(&jit);
    return results;
}

static void expect_the_bits_of_the_interpreter(void)
{
    const char *const caps[] = {"avx2", NULL};
    for (size_t c = 0; c < COUNT(caps); c++) {
        set("ADTAPE_ISA", caps[c]);
        require_vectors();
        const char *cache = formatted("%s/adtape", use_empty_cache());
        const double *want = apply_all("never");
        cr_assert_eq(entries_of(cache), 0);
        const double *got = apply_all("always");
        cr_assert_eq(entries_of(cache), 1);
        for (int i = 0; i < AD_OP_COUNT * (ITEMS + 1); i++)
            if (!same_bits(&got[i], &want[i], 1) && !(isnan(got[i]) && isnan(want[i])))
                cr_assert_fail("%s of item %d is %a, not %a", ad_ops[i / (ITEMS + 1)].name,
                               i % (ITEMS + 1), got[i], want[i]);
    }
}

TEST(cpu_compiled, every_operation_gives_the_bits_of_the_interpreter)
{
    expect_the_bits_of_the_interpreter();
}

/* Makes the compiler a script that adds its flags last, where they prevail. */
static void use_careless_wrapper(void)
{
    const char *path = formatted("%s/cc", use_empty_cache()), *compiler = getenv("ADTAPE_CC");
    char *script = formatted("#!/bin/sh\nexec %s \"$@\" -Ofast -ffp-contract=fast -march=native\n",
                             compiler ? compiler : "cc");
    write_file(path, (ad_binary){script, strlen(script)});
    cr_assert_eq(chmod(path, S_IRWXU), 0);
    set("ADTAPE_CC", path);
}

TEST(cpu_compiled, a_wrapper_with_fast_math_changes_no_operation)
{
    use_careless_wrapper();
    expect_the_bits_of_the_interpreter();
}

static ad_real iterate(const ad_real *x)
{
    ad_real y = x[0];
    for (int k = 0; k < 100; k++)
        y = ad_mul(ad_mul(y, 2.9), ad_sub(1, y));
    return y;
}

/* Each call has a program of its own, as a new process would. */
static replay replay_anew(int64_t items)
{
    omp_set_num_threads(1);
    return replay_rows(compiled_at(iterate, DOUBLES(0.5), 1), AD_HOST,
                       uniform((size_t)items, 0.1, 0.9), items, 1, 1);
}

static ad_status try_replaying(void)
{
    ad_view *x = VIEW(NULL, AD_SHAPE(9, 1)), *y = VIEW(NULL, AD_SHAPE(9, 1));
    return ad_batch_eval(compiled_at(iterate, DOUBLES(0.5), 1), AD_VIEWS(x), AD_VIEWS(y), NULL);
}

TEST(cpu_compiled, only_hot_code_is_compiled_and_no_bit_changes)
{
    require_vectors();
    const char *root = use_empty_cache(), *cache = formatted("%s/adtape", root);
    const char *temporary = formatted("%s/tmp", root);
    cr_assert_eq(mkdir(temporary, S_IRWXU), 0);
    set("TMPDIR", temporary);
    set("ADTAPE_COMPILE", NULL);
    const replay cold = replay_anew(1000);
    cr_expect_eq(entries_of(cache), 0);
    const ad_program *program = compiled_at(iterate, DOUBLES(0.5), 1);
    double *x = uniform(HOT_ITEMS, 0.1, 0.9);
    OK(replay_rows(program, AD_HOST, x, HOT_ITEMS, 1, 1).status);
    for (int k = 0; k < 60000 && (!entries_of(cache) || entries_of(temporary)); k++)
        usleep(1000);
    cr_expect_eq(entries_of(cache), 1);
    cr_expect_eq(entries_of(temporary), 0);
    const replay hot = replay_rows(program, AD_HOST, x, HOT_ITEMS, 1, 1);
    OK(hot.status);
    cr_expect(same_bits(hot.y, cold.y, 1000) && same_bits(hot.gradient, cold.gradient, 1000));
}

TEST(cpu_compiled, a_compiler_that_never_ends_holds_up_neither_a_batch_nor_its_release)
{
    require_vectors();
    const char *root = use_empty_cache(), *path = formatted("%s/cc", root);
    const char *temporary = formatted("%s/tmp", root);
    char script[] = "#!/bin/sh\n: >\"$0.started\"\nsleep 100000\n";
    write_file(path, (ad_binary){script, strlen(script)});
    cr_assert(chmod(path, S_IRWXU) == 0 && mkdir(temporary, S_IRWXU) == 0);
    set("ADTAPE_CC", path);
    set("TMPDIR", temporary);
    set("ADTAPE_COMPILE", NULL);
    /* The compiler must inherit neither of these. */
    int ends[2];
    cr_assert(pipe2(ends, O_NONBLOCK) == 0 && signal(SIGTERM, SIG_IGN) != SIG_ERR);
    OK(replay_anew(HOT_ITEMS).status);
    const char *started = formatted("%s.started", path);
    for (int k = 0; k < 60000 && access(started, F_OK) != 0; k++)
        usleep(1000);
    cr_expect_eq(entries_of(temporary), 1);
    close(ends[1]);
    cr_expect_eq(read(ends[0], &(char){0}, 1), 0);
    close(ends[0]);
    release_fixtures();
}

static ad_real invites_reordering(const ad_real *x)
{
    const ad_real divisor = ad_add(x[0], 3), absorbed = ad_sub(ad_add(x[0], 1e9), 1e9);
    const ad_real sum = ad_add(ad_div(x[0], divisor), ad_mul(absorbed, absorbed));
    return ad_sub(ad_div(sum, divisor), ad_div(absorbed, divisor));
}

TEST(cpu_compiled, a_wrapper_with_fast_math_fuses_and_reorders_nothing)
{
    require_vectors();
    use_careless_wrapper();
    replay runs[2];
    for (int compiled = 0; compiled < 2; compiled++) {
        set("ADTAPE_COMPILE", compiled ? "always" : "never");
        runs[compiled] = replay_rows(compiled_at(invites_reordering, DOUBLES(0.5), 1), AD_HOST,
                                     uniform(1000, 0.1, 0.9), 1000, 1, 1);
        OK(runs[compiled].status);
    }
    cr_expect(same_bits(runs[0].y, runs[1].y, 1000));
    cr_expect(same_bits(runs[0].gradient, runs[1].gradient, 1000));
}

TEST(cpu_compiled, without_a_compiler_the_interpreter_serves_unless_told_not_to)
{
    require_vectors();
    use_empty_cache();
    set("ADTAPE_CC", "/nowhere/cc");
    set("ADTAPE_COMPILE", NULL);
    const replay cold = replay_anew(1000), hot = replay_anew(HOT_ITEMS);
    OK(hot.status);
    cr_expect(same_bits(hot.gradient, cold.gradient, 1000));
    set("ADTAPE_COMPILE", "always");
    FAILS(try_replaying(), AD_ERROR_UNAVAILABLE, "ADTAPE_CC");
}

TEST(cpu_compiled, cached_code_needs_no_compiler)
{
    require_vectors();
    use_empty_cache();
    set("ADTAPE_COMPILE", "always");
    const replay first = replay_anew(1000);
    set("ADTAPE_CC", "/nowhere/cc");
    const replay second = replay_anew(1000);
    OK(second.status);
    cr_expect(same_bits(first.gradient, second.gradient, 1000));
}

/* Leaves one entry in the cache, and no compiler. Returns the entry's path. */
static const char *cache_and_lose_the_compiler(void)
{
    require_vectors();
    const char *root = use_empty_cache();
    set("ADTAPE_COMPILE", "always");
    OK(try_replaying());
    set("ADTAPE_CC", "/nowhere/cc");
    glob_t found;
    cr_assert_eq(glob(formatted("%s/adtape/*", root), 0, NULL, &found), 0);
    const char *entry = formatted("%s", found.gl_pathv[0]);
    globfree(&found);
    return entry;
}

TEST(cpu_compiled, damaged_code_is_not_run_but_rebuilt)
{
    cr_assert_eq(truncate(cache_and_lose_the_compiler(), 5000), 0);
    FAILS(try_replaying(), AD_ERROR_UNAVAILABLE, "compiler is missing");
    set("ADTAPE_CC", NULL);
    OK(try_replaying());
}

TEST(cpu_compiled, output_that_is_no_library_does_not_stay_in_the_cache)
{
    require_vectors();
    const char *path = formatted("%s/cc", use_empty_cache());
    char script[] = "#!/bin/sh\nfor last; do :; done\necho nonsense >\"$last\"\n";
    write_file(path, (ad_binary){script, strlen(script)});
    cr_assert_eq(chmod(path, S_IRWXU), 0);
    set("ADTAPE_COMPILE", "always");
    set("ADTAPE_CC", path);
    FAILS(try_replaying(), AD_ERROR_UNAVAILABLE, "could not be compiled");
    set("ADTAPE_CC", NULL);
    OK(try_replaying());
}

TEST(cpu_compiled, code_of_another_user_is_not_run)
{
    const char *entry = cache_and_lose_the_compiler();
    OK(try_replaying());
    if (chown(entry, geteuid() + 1, getegid()) != 0)
        cr_skip_test("only root can give a file away");
    FAILS(try_replaying(), AD_ERROR_UNAVAILABLE, "compiler is missing");
}

TEST(cpu_compiled, an_ignored_sigchld_is_named_as_the_cause)
{
    require_vectors();
    use_empty_cache();
    set("ADTAPE_COMPILE", "always");
    cr_assert_neq(signal(SIGCHLD, SIG_IGN), SIG_ERR);
    FAILS(try_replaying(), AD_ERROR_UNAVAILABLE, "SIGCHLD");
}
