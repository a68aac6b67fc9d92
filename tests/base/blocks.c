/* Where a tape's memory comes from. Built twice: with jemalloc and without. */
#include "support/check.h"

#include <dlfcn.h>
#include <malloc.h>
#include <sys/resource.h>

enum {
    NODES = 2000000,
    LEAST_BYTES = 16 * NODES /* two partials each */
};

static void record_and_sweep(ad_tape *tape)
{
    OK(ad_tape_begin(tape));
    const ad_real x = ad_input(1);
    ad_real y = x;
    for (int i = 1; i < NODES; i++)
        y = ad_add(y, x);
    OK(ad_tape_end(tape));
    SAME(slope(tape, y, x), NODES);
}

static long page_faults(void)
{
    struct rusage usage;
    cr_assert_eq(getrusage(RUSAGE_SELF, &usage), 0);
    return usage.ru_minflt;
}

TEST(base_arena, the_next_recording_reuses_the_memory)
{
    ad_tape *tape = new_tape();
    record_and_sweep(tape);
    const uint64_t held = tape_stats(tape, NULL).bytes_held;
    cr_expect_geq(held, LEAST_BYTES);
    const long faults = page_faults();
    for (int i = 0; i < 3; i++)
        record_and_sweep(tape);
    const long new_faults = page_faults() - faults;
    cr_expect_eq(tape_stats(tape, NULL).bytes_held, held);
#ifdef TESTS_SANITIZED
    (void)new_faults; /* the sanitizer's shadow memory faults too */
#else
    cr_expect_lt(new_faults, 100, "%ld pages were touched for the first time", new_faults);
#endif
}

#ifdef WITH_JEMALLOC
#include <jemalloc/jemalloc.h>
#include <string.h>

static unsigned arena_count(void)
{
    unsigned count = 0;
    size_t size = sizeof count;
    cr_assert_eq(mallctl("arenas.narenas", &count, &size, NULL, 0), 0);
    return count;
}

/* Arenas that a program creates are numbered after those that serve malloc. */
static size_t bytes_in_arenas_from(unsigned first)
{
    uint64_t epoch = 1;
    cr_assert_eq(mallctl("epoch", NULL, NULL, &epoch, sizeof epoch), 0);
    size_t total = 0;
    for (unsigned arena = first; arena < arena_count(); arena++) {
        char name[64];
        size_t bytes = 0, size = sizeof bytes;
        snprintf(name, sizeof name, "stats.arenas.%u.large.allocated", arena);
        if (mallctl(name, &bytes, &size, NULL, 0) == 0)
            total += bytes;
    }
    return total;
}

TEST(base_arena, with_jemalloc_the_tape_lives_in_a_private_arena)
{
    const unsigned first_private = arena_count();
    record_and_sweep(new_tape());
    cr_expect_geq(bytes_in_arenas_from(first_private), LEAST_BYTES);
    release_fixtures();
    cr_expect_eq(bytes_in_arenas_from(first_private), 0);
}

TEST(base_arena, new_tapes_do_not_use_up_jemallocs_arenas)
{
    unsigned after_first = 0;
    for (int i = 0; i < 100; i++) {
        ad_tape *tape = begun_tape();
        ad_input(1);
        OK(ad_tape_end(tape));
        release_fixtures();
        after_first = i ? after_first : arena_count();
    }
    cr_expect_eq(arena_count(), after_first);
}

static void use_view_of(int64_t bytes)
{
    ad_view *view;
    OK(ad_view_new(&(ad_view_spec){AD_SHAPE(bytes / 8)}, &view));
    memset(ad_view_data(view), 1, (size_t)bytes);
    ad_view_free(view);
}

TEST(base_arena, a_freed_tape_goes_back_to_the_system_at_once)
{
    const int64_t limit = process_bytes("VmRSS") + LEAST_BYTES / 2;
    record_and_sweep(new_tape());
    cr_assert_gt(process_bytes("VmRSS"), limit);
    release_fixtures();
    cr_expect_leq(process_bytes("VmRSS"), limit);
}

TEST(base_arena, a_freed_view_goes_back_at_once_while_a_tape_lives)
{
    record_and_sweep(new_tape());
    const int64_t limit = process_bytes("VmRSS") + LEAST_BYTES / 2;
    use_view_of(LEAST_BYTES);
    cr_expect_leq(process_bytes("VmRSS"), limit);
}

TEST(base_arena, a_view_that_grows_does_not_keep_its_earlier_sizes)
{
    const int64_t before = process_bytes("VmRSS"), largest = 64 << 20;
    for (int64_t bytes = largest / 2; bytes <= largest; bytes += largest / 16)
        use_view_of(bytes);
    cr_expect_lt(process_bytes("VmRSS") - before, 3 * largest / 2);
}
#else
TEST(base_arena, without_jemalloc_the_tape_is_mapped_and_unmapped)
{
    cr_assert_null(dlsym(RTLD_DEFAULT, "mallocx"), "this binary must not have jemalloc");
    const struct mallinfo2 before = mallinfo2();
    const int64_t mapped_before = process_bytes("VmSize");
    record_and_sweep(new_tape());
    const struct mallinfo2 after = mallinfo2();
    const int64_t mapped = process_bytes("VmSize");
    cr_expect_geq(mapped - mapped_before, LEAST_BYTES);
    cr_expect_lt(after.uordblks + after.hblkhd, before.uordblks + before.hblkhd + (1 << 20));
    release_fixtures();
    cr_expect_geq(mapped - process_bytes("VmSize"), LEAST_BYTES);
}
#endif
