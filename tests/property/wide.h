/* The oracle's numbers: more digits than a double, and a much wider range. */
#ifndef TESTS_PROPERTY_WIDE_H
#define TESTS_PROPERTY_WIDE_H

#include <float.h>
#include <math.h>

#ifdef HAVE_QUADMATH
#include <quadmath.h>
typedef __float128 wide;
#define WIDE(function) function##q
#define WIDE_DIGITS FLT128_MANT_DIG
#else
typedef long double wide;
#define WIDE(function) function##l
#define WIDE_DIGITS LDBL_MANT_DIG
#endif

_Static_assert(WIDE_DIGITS >= 64, "the oracle needs more digits than a double has");

#endif
