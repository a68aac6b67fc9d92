/* Linked with a host backend that opens libmock-blas.so. Each test is a process, and decides which
 * build of mock_blas.c has that name, and which other is in the process already. */
#include "support/check.h"

#include <dlfcn.h>

static void open_mock(const char *path, int scope)
{
    cr_assert(dlopen(path, RTLD_NOW | scope), "%s", dlerror());
}

#define MOCK(name) MOCK_FOLDER "/lib" name ".so"

static void check_products(void)
{
    ad_view *a = VIEW(DOUBLES(1, 2, 3, 4), AD_SHAPE(2, 2)), *x = VIEW(DOUBLES(1, -1), AD_SHAPE(2));
    OK(ad_matmul(x, a, x, NULL));
    ALL_SAME(values_of(x), -1, -1);
    OK(ad_matmul(a, a, a, NULL));
    ALL_SAME(values_of(a), 7, 10, 15, 22);
}

static void check_factorisations(void)
{
    ad_view *a = VIEW(DOUBLES(0, 1, 4, 1, 2, 3, 5, 6, 0), AD_SHAPE(3, 3));
    ad_view *x = VIEW(DOUBLES(14, 14, 17), AD_SHAPE(3));
    OK(ad_solve(x, a, x, NULL));
    ALL_NEAR(values_of(x), DOUBLES(1, 2, 3), 3, 1e-13);
    ad_real logarithm;
    int sign;
    OK(ad_logdet(a, NULL, &logarithm, &sign));
    NEAR(sign * exp(ad_value(logarithm)), -1, 1e-13);
    ad_view *covariance = VIEW(DOUBLES(4, 2, 2, 10), AD_SHAPE(2, 2));
    OK(ad_cholesky(covariance, covariance, NULL));
    ALL_SAME(values_of(covariance), 2, 0, 1, 3);
}

TEST(linalg_integer_sizes, the_library_may_have_32_bit_integers)
{
    open_mock(MOCK("named32"), RTLD_LOCAL);
    check_products();
    check_factorisations();
}

TEST(linalg_integer_sizes, the_library_may_have_64_bit_integers)
{
    open_mock(MOCK("named64"), RTLD_LOCAL);
    check_products();
    check_factorisations();
}

TEST(linalg_integer_sizes, the_process_may_hold_a_library_with_other_integers)
{
    open_mock(MOCK("other64"), RTLD_GLOBAL);
    open_mock(MOCK("named32"), RTLD_LOCAL);
    check_products();
    check_factorisations();
}

TEST(linalg_integer_sizes, a_lapack_that_would_call_a_blas_with_other_integers_is_refused)
{
    open_mock(MOCK("other64_without_lapack"), RTLD_GLOBAL);
    open_mock(MOCK("named32"), RTLD_LOCAL);
    check_products();
    ad_view *a = VIEW(DOUBLES(4, 2, 2, 10), AD_SHAPE(2, 2));
    FAILS(ad_cholesky(a, a, NULL), AD_ERROR_UNAVAILABLE, "32 or 64 bits");
    FAILS(ad_solve(a, a, a, NULL), AD_ERROR_UNAVAILABLE, "32 or 64 bits");
}
