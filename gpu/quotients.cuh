/* Quotients and square roots with the bits of CUDA's own, in fewer instructions. An operand is
 * *tame* if it is far from the ends of the range of doubles. functions.cuh must come first. */
#ifndef AD_GPU_QUOTIENTS_CUH
#define AD_GPU_QUOTIENTS_CUH

/* 1 / b by Newton's method. It is correctly rounded, by Markstein's theorem, unless the significand
 * of b is all ones. */
AD_DEVICE double ad_tame_inverse(double b)
{
    double inverse = __hiloint2double(__double2hiint(ad_rough_inverse(b)), 1);
    const double error = fma(-b, inverse, 1);
    inverse = fma(inverse, fma(error, error, error), inverse);
    return fma(inverse, fma(-b, inverse, 1), inverse);
}

/* The correctly rounded a / b, by Markstein's correction. CUDA's division also tests for extreme
 * operands, and its branch keeps the compiler from overlapping other work. */
AD_DEVICE double ad_tame_quotient(double a, double b)
{
    const double inverse = ad_tame_inverse(b), quotient = a * inverse;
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

/* An operation's value, and its derivative for the first operand as ops/table.def has it. */
struct ad_value_and_slope {
    double value, slope;
};

/* Whether |x| is between 2^-440 and 2^456, so that a quotient of two such numbers is tame. Its high
 * half is compared as a float, which spares the unit for doubles. */
AD_DEVICE bool ad_is_very_tame(double x)
{
    const float high = fabsf(__int_as_float(__double2hiint(x)));
    return high >= 0x1.ep-55f && high < 0x1.ep+57f;
}

/* a / b and 1 / b. The latter is a by-product of the former. */
AD_DEVICE ad_value_and_slope ad_with_slope_DIV(double a, double b)
{
    if (!ad_is_very_tame(a) || !ad_is_very_tame(b) || __double2loint(b) == -1)
        return {a / b, 1 / b};
    return {ad_tame_quotient(a, b), ad_tame_inverse(b)};
}

/* sqrt(x) and 0.5 / (sqrt(x) + 0). The root's inverse is a by-product of the root. Two steps of
 * Newton's method round it correctly, unless the root's significand is all ones. That of x then
 * nearly is. */
AD_DEVICE ad_value_and_slope ad_with_slope_SQRT(double x)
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
