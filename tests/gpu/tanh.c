/* The GPU's tanh, compiled for the host, against that of long double. */
#include "ops/draws.h"
#include "support/check.h"

#include <float.h>

#define AD_COEFFICIENTS static const double
#define ad_rough_inverse(x) ((1 + 0x1p-20) / (x))
#include "gpu/tanh.h"

enum {
    SAMPLES = 200000
};

/* The greatest error in ULP, over arguments up to `reach` in size. */
static double worst_error(double reach)
{
    const double *x = uniform(SAMPLES, -reach, reach);
    double worst = 0;
    for (int i = 0; i < SAMPLES; i++) {
        const long double wanted = tanhl(x[i]);
        const double error =
            (double)(fabsl(ad_device_tanh(x[i]) - wanted) / ldexpl(1, ilogbl(wanted) - 52));
        worst = error <= worst ? worst : isnan(error) ? INFINITY : error;
    }
    return worst;
}

TEST(gpu_tanh, is_within_its_bound)
{
    if (LDBL_MANT_DIG <= DBL_MANT_DIG)
        cr_skip_test("long double is no wider than double");
    const double reaches[] = {1e-300, 1e-8, 0.01, 0.4, 1, 5, 25, 708};
    for (size_t k = 0; k < COUNT(reaches); k++)
        cr_expect_lt(worst_error(reaches[k]), 2.7, "at %g", reaches[k]);
}

TEST(gpu_tanh, is_exact_at_the_ends)
{
    const double x[] = {0, -0.0, 5e-324, -1e-310, 19.5, 709.9, -746, 1e300, INFINITY, -INFINITY};
    for (size_t k = 0; k < COUNT(x); k++)
        cr_expect(same_bits(&(double){ad_device_tanh(x[k])}, &(double){tanh(x[k])}, 1), "%g", x[k]);

    cr_expect(isnan(ad_device_tanh(NAN)));
}
