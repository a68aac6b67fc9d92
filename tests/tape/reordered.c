/* Built so that the compiler may reorder arithmetic, in ways that define no macro. */
#include "reordered.h"

#ifndef __clang__
__attribute__((optimize("fast-math")))
#endif
void record_reordered(ad_real one, ad_real five, ad_real minus_zero, ad_real *results)
{
    results[0] = ad_sub(ad_add(one, 1e16), 1e16);
    results[1] = ad_div(five, 3);
    results[2] = ad_add(minus_zero, 0);
    results[3] = ad_mul(minus_zero, 0);
}
