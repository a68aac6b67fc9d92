/* The users' functions of specs.h. */
#include "specs.h"

static int polar(const double *x, size_t n, double *y, size_t m, void *user)
{
    (void)user;
    if (n != 2 || m != 2 || x[0] < 0)
        return 7;
    y[0] = x[0] * cos(x[1]);
    y[1] = x[0] * sin(x[1]);
    return 0;
}

/* It adds, and so counts on x_adjoint starting as zeros. */
static int polar_pullback(const double *x, double *x_adjoint, size_t n, const double *y,
                          const double *y_adjoint, size_t m, void *user)
{
    (void)user;
    if (n != 2 || m != 2 || x[0] == 0)
        return 9;
    x_adjoint[0] += (y_adjoint[0] * y[0] + y_adjoint[1] * y[1]) / x[0];
    x_adjoint[1] += y_adjoint[1] * y[0] - y_adjoint[0] * y[1];
    return 0;
}

ad_external_spec polar_spec(bool replayable)
{
    return (ad_external_spec){
        .name = "polar", .forward = polar, .pullback = polar_pullback, .replayable = replayable};
}

static int newton(const double *x, size_t n, double *root, size_t m, void *user)
{
    (void)n, (void)m, (void)user;
    *root = 1 + *x;
    for (int step = 0; step < 60; step++)
        *root = (*root + *x / *root) / 2;
    return *x < 0 ? 3 : 0;
}

static void square_minus_x(const ad_real *x, size_t n, const ad_real *root, ad_real *residuals,
                           size_t m, void *user)
{
    (void)n, (void)m, (void)user;
    *residuals = ad_sub(ad_mul(*root, *root), *x);
}

ad_implicit_spec square_root_spec(bool replayable)
{
    return (ad_implicit_spec){
        .name = "newton", .solve = newton, .residual = square_minus_x, .replayable = replayable};
}
