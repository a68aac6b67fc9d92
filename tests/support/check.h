/* Declaring tests, and the checks that they share. */
#ifndef TESTS_SUPPORT_CHECK_H
#define TESTS_SUPPORT_CHECK_H

#include "fixtures.h"
#include "transfer.h"

#include <adtape.h>
#include <criterion/criterion.h>
#include <math.h>

#define COUNT(array) (sizeof(array) / sizeof(__typeof__((array)[0])))
#define DOUBLES(...) ((double[]){__VA_ARGS__})

/* A test whose fixtures are freed when it ends. */
#define TEST(suite, name) Test(suite, name, .fini = release_fixtures)

typedef struct executor_test {
    const char *name;
    void (*body)(ad_space space);
    struct executor_test *next;
} executor_test;

/* EXECUTOR_TEST(suite, name) { ... } is a body that receives `space`. On the
 * host each body is a test, named *_on_host. Starting CUDA is slow and every
 * test is a process, so EXECUTOR_SUITE, which comes first in the file, makes one
 * test, named *_on_cuda, that runs all of the suite's bodies on the GPU. */
#define EXECUTOR_SUITE(suite)                                                                      \
    static executor_test *suite##_bodies;                                                          \
    TEST(suite, every_case_holds_on_cuda)                                                          \
    {                                                                                              \
        run_on_cuda(suite##_bodies);                                                               \
    }

#define EXECUTOR_TEST(suite, name)                                                                 \
    static void name(ad_space space);                                                              \
    __attribute__((constructor)) static void name##_enlist(void)                                   \
    {                                                                                              \
        static executor_test test = {#name, name, NULL};                                           \
        test.next = suite##_bodies;                                                                \
        suite##_bodies = &test;                                                                    \
    }                                                                                              \
    TEST(suite, name##_on_host)                                                                    \
    {                                                                                              \
        name(AD_HOST);                                                                             \
    }                                                                                              \
    static void name(ad_space space)

/* With no GPU, ends the test as skipped, or as failed if ADTAPE_REQUIRE_GPU is set. */
void require_gpu(void);
void run_on_cuda(const executor_test *bodies);

/* Ends the test, or the body, unless the call succeeds. */
#define OK(call) check_ok(call, #call, __FILE__, __LINE__)

/* The call must return `status` and leave a new message that contains `words`. */
#define FAILS(call, status, words)                                                                 \
    check_failure((plant_old_message(), call), status, words, #call, __FILE__, __LINE__)

/* Within a relative tolerance, which for ALL_SAME and SAME is 0. Infinities and
 * NaN must match; the sign of a zero does not count. */
#define ALL_NEAR(got, want, count, tolerance)                                                      \
    check_near(got, want, count, tolerance, #got, __FILE__, __LINE__)
#define NEAR(got, want, tolerance)                                                                 \
    check_near(DOUBLES(got), DOUBLES(want), 1, tolerance, #got, __FILE__, __LINE__)
#define SAME(got, want) check_near(DOUBLES(got), DOUBLES(want), 1, 0, #got, __FILE__, __LINE__)
#define ALL_SAME(got, ...)                                                                         \
    check_near(got, DOUBLES(__VA_ARGS__), COUNT(DOUBLES(__VA_ARGS__)), 0, #got, __FILE__, __LINE__)

#define CONTAINS(text, words) check_contains(text, words, __FILE__, __LINE__)

bool is_near(double got, double want, double tolerance);
bool same_bits(const double *a, const double *b, size_t count);
size_t occurrences(const char *text, const char *words);

void plant_old_message(void);
void check_ok(ad_status got, const char *call, const char *file, int line);
void check_failure(ad_status got, ad_status want, const char *words, const char *call,
                   const char *file, int line);
void check_near(const double *got, const double *want, size_t count, double tolerance,
                const char *what, const char *file, int line);
void check_contains(const char *text, const char *words, const char *file, int line);

#endif
