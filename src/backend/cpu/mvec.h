/* Declares the vector math functions of glibc's libmvec, for one instruction set. The build defines
 * AD_VECTOR_MATH as the start of their names in the x86 vector ABI, such as "_ZGVdN4", and
 * AD_VECTOR_WIDTH as the number of lanes. */
#ifndef AD_BACKEND_CPU_MVEC_H
#define AD_BACKEND_CPU_MVEC_H

#include "ops/few_digits.h"

#include <immintrin.h>
#include <math.h>

/* One SIMD register, seen as doubles or as their bits. */
typedef double vector __attribute__((vector_size(AD_VECTOR_WIDTH * sizeof(double))));
typedef unsigned long long words __attribute__((vector_size(sizeof(vector))));

/* LANE_BITS turns a comparison of vectors into an integer, with a bit for each lane where it
 * holds. */
#if AD_VECTOR_WIDTH == 8
#define LANE_BITS(comparison) ((unsigned)_mm512_movepi64_mask((__m512i)(comparison)))
#define VECTOR_FMA _mm512_fmadd_pd
#else
#define LANE_BITS(comparison) ((unsigned)_mm256_movemask_pd((__m256d)(comparison)))
#define VECTOR_FMA _mm256_fmadd_pd
#endif

/* MVEC_1(exp) declares mvec_exp, which takes one vector. MVEC_2 declares a function of two. */
#define MVEC(signature, name, ...)                                                                 \
    extern vector mvec_##name(__VA_ARGS__) __asm__(AD_VECTOR_MATH signature "_" #name);
#define MVEC_1(name) MVEC("v", name, vector)
#define MVEC_2(name) MVEC("vv", name, vector, vector)

/* libmvec's log10 and cbrt miss some exact results: log10(1e7) is not quite 7, and a floor or a
 * ceiling taken later would then be off by one. So CORRECTED(f) defines corrected_f, which calls
 * libm for each lane whose result is close to a number with few digits. libmvec's other functions
 * miss no exact case. */
#define CORRECTED(name)                                                                            \
    MVEC_1(name)                                                                                   \
    static inline vector corrected_##name(vector x)                                                \
    {                                                                                              \
        vector y = mvec_##name(x);                                                                 \
        for (unsigned left = LANE_BITS(AD_NEARLY_HAS_FEW_DIGITS((words)y)); left;                  \
             left &= left - 1)                                                                     \
            y[__builtin_ctz(left)] = name(x[__builtin_ctz(left)]);                                 \
        return y;                                                                                  \
    }
CORRECTED(log10)
CORRECTED(cbrt)

#endif
