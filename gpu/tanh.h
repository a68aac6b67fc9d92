/* tanh for the GPU, within 2.7 ULP.
 *
 * CUDA's own spends more instructions on loading its coefficients than on arithmetic, and has two
 * branches. This one has none, so the units of a neural network overlap. It is plain C, so that it
 * can be tested without a GPU. The includer must define AD_SPECIAL, AD_COEFFICIENTS as the start of
 * a table's definition, and ad_rough_inverse(x) as 1 / x to 20 bits. */
#ifndef AD_GPU_TANH_H
#define AD_GPU_TANH_H

/* 1 / ln(2), and the two parts of ln(2). */
AD_COEFFICIENTS ad_reduction_by_ln_2[] = {0x1.71547652b82fep+0, 0x1.62e42fefa39efp-1,
                                          0x1.abc9e3b39803fp-56};

/* The polynomial that interpolates (exp(r) - 1 - r) / r^2 at ten Chebyshev nodes, for |r| up to
 * ln(2) / 2. Its powers rise. */
AD_COEFFICIENTS ad_expm1_series[] = {
    0x1.0000000000001p-1,  0x1.5555555555556p-3,  0x1.5555555553d63p-5,  0x1.11111111109b3p-7,
    0x1.6c16c1788bd90p-10, 0x1.a01a01a7c41d5p-13, 0x1.a019b90d2ae7ap-16, 0x1.71de0dae63bb3p-19,
    0x1.289185613a3d6p-22, 0x1.af38a9b0ec855p-26};

/* exp(x) - 1, for |x| below 708 or NaN. It writes x as k ln(2) + r. */
AD_SPECIAL double ad_moderate_expm1(double x)
{
    /* Adding this rounds to an integer, whose last bits are then the exponent of 2^k. */
    const double shift = 0x1.8p52;
    const double shifted = fma(x, ad_reduction_by_ln_2[0], shift), doublings = shifted - shift;
    const double r =
        fma(-doublings, ad_reduction_by_ln_2[2], fma(-doublings, ad_reduction_by_ln_2[1], x));
    double series = ad_expm1_series[9];
    for (int k = 8; k >= 0; k--)
        series = fma(series, r, ad_expm1_series[k]);
    const double power = ad_double_of((ad_bits_of(shifted) + 1023) << 52);
    return fma(power, fma(r * r, series, r), power - 1);
}

/* With m = exp(-|2x|) - 1, which does not cancel, |tanh(x)| is -m / (2 + m). It rounds to 1 from
 * |x| = 19.1 on. */
AD_SPECIAL double ad_device_tanh(double x)
{
    const double m = ad_moderate_expm1(-fabs(x * 2)), divisor = 2 + m;
    const double rough = ad_rough_inverse(divisor), error = fma(-divisor, rough, 1);
    const double inverse = fma(rough, error, rough), quotient = m * inverse;
    const double corrected = fma(inverse, fma(-divisor, quotient, m), quotient);
    return copysign(fabs(x) > 20 ? 1 : corrected, x);
}

#endif
