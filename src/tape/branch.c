/* The functions of adtape/branch.h that are not rows of the table of operations: the tests for C's
 * `if`, which record a guard, and the smooth step and maximum. */
#include "base/fpu.h"
#include "tape/record.h"

#include <adtape/branch.h>
#include <adtape/ops.h>
#include <math.h>

/* Defines ad_is_lt or the like. Reading the comparison with ad_value records the guard. */
#define GUARDED(name)                                                                              \
    bool(ad_is_##name)(ad_real a, ad_real b)                                                       \
    {                                                                                              \
        return ad_value(ad_##name(a, b)) != 0;                                                     \
    }

GUARDED(lt)
GUARDED(le)
GUARDED(gt)
GUARDED(ge)
GUARDED(eq)
GUARDED(ne)

bool(ad_is_nan)(ad_real a)
{
    return ad_is_ne(a, a);
}

bool(ad_is_finite)(ad_real a)
{
    return ad_is_lt(ad_fabs(a), INFINITY);
}

bool(ad_is_true)(ad_real a)
{
    return ad_is_ne(a, 0);
}

static ad_status check_width(double width)
{
    if (width > 0 && width < INFINITY)
        return AD_OK;
    return ad_fail(AD_ERROR_ARGUMENT, "a smoothing width of %g; it must be positive and finite",
                   width);
}

ad_real(ad_smooth_step)(ad_real x, double width)
{
    AD_HOLD_TRAPS_IF_ON;
    const ad_status status = check_width(width);
    return status == AD_OK ? ad_sigmoid(ad_div(x, width)) : ad_record_failure(status, NAN);
}

ad_real(ad_smooth_max)(ad_real a, ad_real b, double width)
{
    AD_HOLD_TRAPS_IF_ON;
    const ad_status status = check_width(width);
    if (status != AD_OK)
        return ad_record_failure(status, NAN);
    /* This is high + width * softplus((low - high) / width). Only the gap is divided by the width,
     * so nothing overflows. Unlike fmax, a select keeps the second derivatives right at a tie. */
    const ad_real first = ad_gt(a, b), high = ad_select(first, a, b), low = ad_select(first, b, a);
    const ad_real gap = ad_record_operation(AD_OP_GAP, (ad_real[]){low, high});
    return ad_add(high, ad_mul(width, ad_softplus(ad_div(gap, width))));
}
