/* Recognises results that may be exact cases of a function, such as log10(1000) or cbrt(8). Users
 * round such results or compare them, so an executor computes them again with more care. The macros
 * take the bits of a double, or a vector of such. This file is also compiled for the GPU. */
#ifndef AD_OPS_FEW_DIGITS_H
#define AD_OPS_FEW_DIGITS_H

/* Whether the last 16 bits of the significand are 0, as they are in any integer below 2^37. */
#define AD_HAS_FEW_DIGITS(bits) (((bits)&0xffff) == 0)

/* Whether the double lies within 4 ULP of such a number, which is the error of libmvec. One random
 * result in 7,000 does. */
#define AD_NEARLY_HAS_FEW_DIGITS(bits) ((((bits) + 4) & 0xffff) <= 8)

#endif
