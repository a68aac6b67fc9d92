/* The GPU's correctly rounded functions, run on the host. Expected values are libm's in long
 * double. */
#include "ops/special.h"
#include "support/check.h"

#include "gpu/correct_rounding.h"

#include <float.h>

enum {
    SAMPLES = 2000
};

static const struct {
    ad_op op;
    long double (*of_one)(long double), (*of_two)(long double, long double);
    double low, high; /* of the first operand */
} cases[] = {{AD_OP_EXP, expl, NULL, -700, 700},
             {AD_OP_EXP, expl, NULL, -1e-3, 1e-3},
             {AD_OP_EXP2, exp2l, NULL, -1000, 1000},
             {AD_OP_LOG, logl, NULL, 0, 4},
             {AD_OP_LOG, logl, NULL, 1 - 1e-9, 1 + 1e-9},
             {AD_OP_LOG2, log2l, NULL, 0, 1e300},
             {AD_OP_LOG10, log10l, NULL, 0, 1e-310},
             {AD_OP_SIN, sinl, NULL, -1e12, 1e12},
             {AD_OP_COS, cosl, NULL, -7, 7},
             {AD_OP_TAN, tanl, NULL, 1.57, 1.571},
             {AD_OP_ASIN, asinl, NULL, -1, 1},
             {AD_OP_ACOS, acosl, NULL, 1 - 1e-13, 1 - 1e-15},
             {AD_OP_ATAN, atanl, NULL, -50, 50},
             {AD_OP_CBRT, cbrtl, NULL, -1e9, 1e9},
             {AD_OP_POW, NULL, powl, 0, 1e6},
             {AD_OP_HYPOT, NULL, hypotl, -50, 50},
             {AD_OP_ATAN2, NULL, atan2l, -50, 50}};

TEST(gpu_rounded, a_result_that_is_a_few_ulp_off_is_rounded_correctly)
{
    _Static_assert(LDBL_MANT_DIG >= 64, "long double is wider than double");
    const double *b = uniform(SAMPLES + 1, -40, 40) + 1;
    for (size_t c = 0; c < COUNT(cases); c++) {
        const double *a = uniform(SAMPLES, cases[c].low, cases[c].high);
        for (int i = 0; i < SAMPLES; i++) {
            const long double want =
                cases[c].of_one ? cases[c].of_one(a[i]) : cases[c].of_two(a[i], b[i]);
            const double ulp = ldexp(1, ilogbl(want) - 52),
                         guess = (double)want + (i % 5 - 2) * ulp;
            const double got = ad_round_correctly(cases[c].op, a[i], b[i], guess);
            /* The expected value has 11 bits more, of which the last three may be wrong. */
            cr_assert_leq(fabsl(got - want), (0.5 + 0x1p-8) * ulp, "case %zu at %a, %a", c, a[i],
                          b[i]);
        }
    }
}

TEST(gpu_rounded, exact_cases_and_the_ends_of_domains_come_out_exactly)
{
    const double above = 1 + 0x1p-51;
    SAME(ad_round_correctly(AD_OP_LOG10, 1e7, 0, 7 * above), 7);
    SAME(ad_round_correctly(AD_OP_POW, -10, 21, -1e21 * above), -1e21);
    SAME(ad_round_correctly(AD_OP_CBRT, 27, 0, 3 * above), 3);
    SAME(ad_round_correctly(AD_OP_HYPOT, 20, 21, 29 * above), 29);
    SAME(ad_round_correctly(AD_OP_TGAMMA, 13, 0, 479001600 * above), 479001600);
    SAME(ad_round_correctly(AD_OP_ACOS, -1, 0, M_PI * above), M_PI);
    SAME(ad_round_correctly(AD_OP_ASIN, 1, 0, M_PI_2 * above), M_PI_2);
    SAME(ad_round_correctly(AD_OP_EXP2, -1074, 0, 0x1p-1074), 0x1p-1074);
    SAME(ad_round_correctly(AD_OP_POW, NAN, 0, 1), 1);
    SAME(ad_round_correctly(AD_OP_POW, -1, INFINITY, 1), 1);
    SAME(ad_round_correctly(AD_OP_ATAN, INFINITY, 0, M_PI_2), M_PI_2);
    SAME(ad_round_correctly(AD_OP_LOG, 0, 0, -INFINITY), -INFINITY);
}
