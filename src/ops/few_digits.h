/* Recognises results that may be exact cases of a function, such as log10(1000) or cbrt(8), so that
 * an executor can compute them with more care. This file is also compiled for the GPU. */
#ifndef AD_OPS_FEW_DIGITS_H
#define AD_OPS_FEW_DIGITS_H

/* A double is short if the last 16 bits of its significand are 0, as in any integer below 2^37. */
#define AD_HAS_FEW_DIGITS(bits) (((bits)&0xffff) == 0)

/* Whether it lies within 4 ULP of a short one, which is the error of libmvec. One random result in
 * 7,000 does. `bits` may be a vector. */
#define AD_NEARLY_HAS_FEW_DIGITS(bits) ((((bits) + 4) & 0xffff) <= 8)

#endif
