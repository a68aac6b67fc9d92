/* a * b + c, recorded by code that was built with flags that invite fusing. */
#ifndef TESTS_TAPE_PRODUCT_PLUS_H
#define TESTS_TAPE_PRODUCT_PLUS_H

#include <adtape.h>

ad_real product_plus_contracted(const ad_real *x);
ad_real product_plus_fast_math(const ad_real *x);

#endif
