/* Criterion gives each test a process, but a rank can start MPI only once. So this stands in for
 * what tests/support uses of it. Tests run in the order of linking, and the first failed check
 * ends the job. */
#ifndef TESTS_MPI_RUNNER_CRITERION_H
#define TESTS_MPI_RUNNER_CRITERION_H

#include <stdio.h>
#include <stdlib.h>

typedef struct rank_test {
    const char *name;
    void (*body)(void);
    void (*fini)(void);
    struct rank_test *next;
} rank_test;

void runner_enlist(rank_test *test);
__attribute__((noreturn, format(printf, 1, 2))) void runner_fail(const char *format, ...);
__attribute__((noreturn, format(printf, 1, 2))) void runner_skip(const char *format, ...);

#define Test(suite, name, ...)                                                                     \
    static void suite##_##name##_body(void);                                                       \
    __attribute__((constructor)) static void suite##_##name##_enlist(void)                         \
    {                                                                                              \
        static rank_test test = {#suite "/" #name, suite##_##name##_body, __VA_ARGS__};            \
        runner_enlist(&test);                                                                      \
    }                                                                                              \
    static void suite##_##name##_body(void)

#define cr_expect(holds, ...) ((holds) ? (void)0 : runner_fail(__VA_ARGS__))
#define cr_expect_fail runner_fail
#define cr_skip_test runner_skip
#define criterion_abort_test abort

#define cr_assert(holds) cr_expect(holds, "%s:%d: not so: %s", __FILE__, __LINE__, #holds)
#define cr_assert_not_null(pointer) cr_assert((pointer) != NULL)
#define cr_assert_eq(a, b) cr_assert((a) == (b))
#define cr_assert_geq(a, b, ...) cr_expect((a) >= (b), __VA_ARGS__)

#endif
