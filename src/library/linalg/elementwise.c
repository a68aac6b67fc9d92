/* Each operation of elementwise.h is a measuring loop (library/array/measure.h) whose maximum is
 * ignored. */
#include "library/linalg/elementwise.h"

#include <adtape/ops.h>
#include <float.h>
#include <math.h>

ad_status ad_update_elements(void (*rule)(const ad_measured *, const void *), const void *user,
                             const ad_view *first, const ad_view *second)
{
    const ad_measuring pass = {.measure = rule, .user = user, .written = 1, .sizes = 1};
    return ad_measure_elements(&pass, (ad_view[]){*first, *second}, 2, &(double){0});
}

static void combine_element(const ad_measured *element, const void *user)
{
    const double *factors = user;
    ad_real *v = element->values;
    v[0] = ad_add(ad_mul(factors[0], v[0]), ad_mul(factors[1], v[1]));
}

double ad_power_of_two_below(double x)
{
    return ldexp(1, ilogb(fmin(fmax(x, DBL_MIN), 1 / DBL_MIN)));
}

ad_status ad_linear_combination(double first_factor, const ad_view *first, double second_factor,
                                const ad_view *second)
{
    return ad_update_elements(combine_element, (double[]){first_factor, second_factor}, first,
                              second);
}
