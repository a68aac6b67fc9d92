/* The functions of glibc's libmvec, for one instruction set. AD_VECTOR_MATH is the start of their
 * names in the x86 vector ABI, and AD_VECTOR_WIDTH the number of lanes. */
#ifndef AD_BACKEND_CPU_MVEC_H
#define AD_BACKEND_CPU_MVEC_H

#include "ops/few_digits.h"

#include <immintrin.h>
#include <math.h>

typedef double vector __attribute__((vector_size(AD_VECTOR_WIDTH * sizeof(double))));
typedef unsigned long long words __attribute__((vector_size(sizeof(vector))));

/* LANE_BITS has a bit for each lane in which a comparison holds. */
#if AD_VECTOR_WIDTH == 8
#define LANE_BITS(comparison) ((unsigned)_mm512_movepi64_mask((__m512i)(comparison)))
#define VECTOR_FMA _mm512_fmadd_pd
#else
#define LANE_BITS(comparison) ((unsigned)_mm256_movemask_pd((__m256d)(comparison)))
#define VECTOR_FMA _mm256_fmadd_pd
#endif

/* MVEC_1(exp) declares mvec_exp. */
#define MVEC(signature, name, ...)                                                                 \
    extern vector mvec_##name(__VA_ARGS__) __asm__(AD_VECTOR_MATH signature "_" #name);
#define MVEC_1(name) MVEC("v", name, vector)
#define MVEC_2(name) MVEC("vv", name, vector, vector)

/* libmvec's log10 and cbrt miss exact cases, such as log10(1e7), which a later loop may round up.
 * So libm does again each lane whose result may be one. The other functions miss none. */
#define REPAIRED(name)                                                                             \
    MVEC_1(name)                                                                                   \
    static inline vector repaired_##name(vector x)                                                 \
    {                                                                                              \
        vector y = mvec_##name(x);                                                                 \
        for (unsigned left = LANE_BITS(AD_NEARLY_HAS_FEW_DIGITS((words)y)); left;                  \
             left &= left - 1)                                                                     \
            y[__builtin_ctz(left)] = name(x[__builtin_ctz(left)]);                                 \
        return y;                                                                                  \
    }
REPAIRED(log10)
REPAIRED(cbrt)

#endif
