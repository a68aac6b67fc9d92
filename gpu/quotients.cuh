/* Quotients and square roots with the bits of CUDA's own, in fewer instructions. An operand is
 * *tame* if it is far from the ends of the range of doubles. functions.cuh must come first. */
#ifndef AD_GPU_QUOTIENTS_CUH
#define AD_GPU_QUOTIENTS_CUH

/* The correctly rounded a / b, by Newton's method and Markstein's correction. CUDA's division also
 * tests for extreme operands, and its branch keeps the compiler from overlapping other work. */
AD_DEVICE double ad_tame_quotient(double a, double b)
{
    double inverse = __hiloint2double(__double2hiint(ad_rough_inverse(b)), 1);
    const double error = fma(-b, inverse, 1);
    inverse = fma(inverse, fma(error, error, error), inverse);
    inverse = fma(inverse, fma(-b, inverse, 1), inverse);
    const double quotient = a * inverse;
    return fma(inverse, fma(-b, quotient, a), quotient);
}

/* Half of a tame number, by lowering its exponent. */
AD_DEVICE double ad_tame_half(double x)
{
    return __hiloint2double(__double2hiint(x) - (1 << 20), __double2loint(x));
}

/* 1 / sqrt(x), within an ULP. */
AD_DEVICE double ad_tame_inverse_root(double x)
{
    double inverse;
    asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(inverse) : "d"(x));
    const double error = fma(x, -(inverse * inverse), 1);
    return fma(fma(error, 0.375, 0.5), inverse * error, inverse);
}

/* The correctly rounded square root, given that. */
AD_DEVICE double ad_root_from_inverse(double x, double inverse)
{
    const double root = x * inverse;
    return fma(fma(root, -root, x), ad_tame_half(inverse), root);
}

AD_DEVICE double ad_tame_root(double x)
{
    return ad_root_from_inverse(x, ad_tame_inverse_root(x));
}

/* sqrt(x), and its derivative 0.5 / (sqrt(x) + 0) as ops/table.def has it. */
struct ad_root_and_slope {
    double root, slope;
};

/* The root's inverse is a by-product of the root. Two steps of Newton's method round it correctly,
 * by Markstein's theorem, unless the root's significand is all ones. That of x then nearly is. */
AD_DEVICE ad_root_and_slope ad_root_with_slope(double x)
{
    const bool is_tame = (unsigned)__double2hiint(x) - (64u << 20) < 1920u << 20;
    if (!is_tame || (unsigned)__double2loint(x) >= ~3u)
        return {sqrt(x), 0.5 / (sqrt(x) + 0.0)};
    double inverse = ad_tame_inverse_root(x);
    const double root = ad_root_from_inverse(x, inverse);
    inverse = fma(inverse, fma(-root, inverse, 1), inverse);
    inverse = fma(inverse, fma(-root, inverse, 1), inverse);
    return {root, ad_tame_half(inverse)};
}

#endif
