/* The operations of ops/table.def as device functions. Each has three forms:
 *
 *     SIN(a)            inlined
 *     CALL_SIN(a)       not inlined, which keeps long kernels small and quick to compile
 *     EXACT_1(SIN, a)   correctly rounded, for an instruction that is marked AD_BIT_EXACT
 *
 * This file redefines some of CUDA's functions as macros, so it must come before ops/special.h. */
#ifndef AD_GPU_FUNCTIONS_CUH
#define AD_GPU_FUNCTIONS_CUH

#include "correct_rounding.h"
#include "ops/few_digits.h"

/* Rounds OP(a, b) correctly, given CUDA's result y. */
template <int OP> static __device__ __noinline__ double ad_refine(double a, double b, double y)
{
    return ad_round_correctly(OP, a, b, y);
}

/* CUDA's functions may miss an exact result, such as log10(1000), by an ULP or two, and a floor or
 * a ceiling taken later would then be off by one. So a result y is rounded correctly if it is just
 * beside a number with few digits, or is a power or a factorial of integers. */
template <int OP> AD_DEVICE double ad_correct_if_exact(double a, double b, double y)
{
    const unsigned bits = __double2loint(y);
    const bool of_integers =
        (OP == AD_OP_POW || OP == AD_OP_TGAMMA) && a == rint(a) && b == rint(b);
    return !AD_HAS_FEW_DIGITS(bits) && (AD_NEARLY_HAS_FEW_DIGITS(bits) || of_integers)
               ? ad_refine<OP>(a, b, y)
               : y;
}

/* What tanh.h needs. */
#define AD_COEFFICIENTS static __constant__ double

AD_DEVICE double ad_rough_inverse(double x)
{
    double inverse;
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(inverse) : "d"(x));
    return inverse;
}

#include "tanh.h"

#define tanh(a) ad_device_tanh(a)

/* These are the functions that have exact results at other points than 0 and 1. */
#define exp2(a) ad_correct_if_exact<AD_OP_EXP2>(a, 0, exp2(a))
#define log2(a) ad_correct_if_exact<AD_OP_LOG2>(a, 0, log2(a))
#define log10(a) ad_correct_if_exact<AD_OP_LOG10>(a, 0, log10(a))
#define cbrt(a) ad_correct_if_exact<AD_OP_CBRT>(a, 0, cbrt(a))
#define tgamma(a) ad_correct_if_exact<AD_OP_TGAMMA>(a, 0, tgamma(a))
#define hypot(a, b) ad_correct_if_exact<AD_OP_HYPOT>(a, b, hypot(a, b))
#define pow(a, b) ad_correct_if_exact<AD_OP_POW>(a, b, pow(a, b))
#include "ops/scalar.h"

#define PRIMITIVE(NAME, name, shape, ...)                                                          \
    static __device__ __noinline__ double CALL_##NAME(AD_BY_SHAPE(shape, AD_DOUBLES_))             \
    {                                                                                              \
        return AD_CALL_ROW(NAME, shape, a, b, c);                                                  \
    }
#define COMPOSITE(...)
#include "ops/table.def"

/* Gives a if the condition holds, and else b. The compiler would turn a choice between a number and
 * a constant into the GPU's maximum or minimum, which takes seven instructions in place of three.
 */
AD_DEVICE double ad_choose(bool condition, double a, double b)
{
    double chosen;
    asm("{ .reg .pred p; setp.ne.s32 p, %1, 0; selp.f64 %0, %2, %3, p; }"
        : "=d"(chosen)
        : "r"((int)condition), "d"(a), "d"(b));
    return chosen;
}

/* The rows of ops/table.def with these names, written with that. */
#define FMAX(a, b) ad_choose((a) > (b) || (b) != (b), a, b)
#define FMIN(a, b) ad_choose((a) < (b) || (b) != (b), a, b)
#define SIGN(a) ad_choose(fabs(a) > 0, copysign(1.0, a), a)

#define EXACT_1(NAME, a) ad_refine<AD_OP_##NAME>(a, 0, CALL_##NAME(a))
#define EXACT_2(NAME, a, b) ad_refine<AD_OP_##NAME>(a, b, CALL_##NAME(a, b))

#endif
