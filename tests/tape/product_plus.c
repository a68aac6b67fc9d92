/* Built once for each function of the header, which PRODUCT_PLUS names. */
#include "product_plus.h"

ad_real PRODUCT_PLUS(const ad_real *x)
{
    return ad_add(ad_mul(x[0], x[1]), x[2]);
}
