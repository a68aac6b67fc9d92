/* Linked with a host backend that names no library. */
#include "support/check.h"

TEST(linalg_without_blas, dense_operations_say_what_is_missing)
{
    ad_view *a = VIEW(DOUBLES(2, 0, 0, 2), AD_SHAPE(2, 2));
    ad_real y;
    FAILS(ad_matmul(a, a, a, NULL), AD_ERROR_UNAVAILABLE, "needs BLAS and LAPACK");
    FAILS(ad_cholesky(a, a, NULL), AD_ERROR_UNAVAILABLE, "install OpenBLAS");
    FAILS(ad_solve(a, a, a, NULL), AD_ERROR_UNAVAILABLE, "option `blas`");
    FAILS(ad_logdet(a, NULL, &y, NULL), AD_ERROR_UNAVAILABLE, "names none");
    ALL_SAME(values_of(a), 2, 0, 0, 2);
}

static ad_real cosine(const ad_real *x, void *user)
{
    (void)user;
    return ad_cos(x[0]);
}

static int step(ad_view *next, ad_view *x, void *user)
{
    return ad_view_map(next, &x, 1, cosine, user, NULL);
}

TEST(linalg_without_blas, an_iteration_needs_none)
{
    ad_view *x = VIEW(NULL, AD_SHAPE(1));
    OK(ad_fixed_point(&(ad_fixed_point_spec){.name = "cosine", .step = step}, x));
    ALL_NEAR(values_of(x), DOUBLES(0.7390851332151607), 1, 1e-9);
}
