/* Elementwise operations, named as in <math.h>.
 *
 * Each is an exported function on ad_real and a macro of the same name, whose
 * operands may also be any C number. On constants they record nothing and need
 * no tape. A failure is kept on the tape, and ad_tape_end returns it. */
#ifndef ADTAPE_OPS_H
#define ADTAPE_OPS_H

#include <adtape/detail/integer_arguments.h>
#include <adtape/detail/record.h>

/* Arithmetic. ad_fma rounds once. */
AD_API_ ad_real ad_add(ad_real a, ad_real b);
AD_API_ ad_real ad_sub(ad_real a, ad_real b);
AD_API_ ad_real ad_mul(ad_real a, ad_real b);
AD_API_ ad_real ad_div(ad_real a, ad_real b);
AD_API_ ad_real ad_neg(ad_real a);
AD_API_ ad_real ad_fma(ad_real a, ad_real b, ad_real c);
#define ad_add(a, b) AD_ARITHMETIC_(ad_add)(AD_REAL(a), AD_REAL(b))
#define ad_sub(a, b) AD_ARITHMETIC_(ad_sub)(AD_REAL(a), AD_REAL(b))
#define ad_mul(a, b) AD_ARITHMETIC_(ad_mul)(AD_REAL(a), AD_REAL(b))
#define ad_div(a, b) AD_ARITHMETIC_(ad_div)(AD_REAL(a), AD_REAL(b))
#define ad_neg(a) AD_ARITHMETIC_(ad_neg)(AD_REAL(a))
#define ad_fma(a, b, c) ad_fma(AD_REAL(a), AD_REAL(b), AD_REAL(c))

/* Trigonometric and hyperbolic functions. */
AD_API_ ad_real ad_sin(ad_real a);
AD_API_ ad_real ad_cos(ad_real a);
AD_API_ ad_real ad_tan(ad_real a);
AD_API_ ad_real ad_asin(ad_real a);
AD_API_ ad_real ad_acos(ad_real a);
AD_API_ ad_real ad_atan(ad_real a);
AD_API_ ad_real ad_atan2(ad_real a, ad_real b);
AD_API_ ad_real ad_sinh(ad_real a);
AD_API_ ad_real ad_cosh(ad_real a);
AD_API_ ad_real ad_tanh(ad_real a);
AD_API_ ad_real ad_asinh(ad_real a);
AD_API_ ad_real ad_acosh(ad_real a);
AD_API_ ad_real ad_atanh(ad_real a);
#define ad_sin(a) ad_sin(AD_REAL(a))
#define ad_cos(a) ad_cos(AD_REAL(a))
#define ad_tan(a) ad_tan(AD_REAL(a))
#define ad_asin(a) ad_asin(AD_REAL(a))
#define ad_acos(a) ad_acos(AD_REAL(a))
#define ad_atan(a) ad_atan(AD_REAL(a))
#define ad_atan2(a, b) ad_atan2(AD_REAL(a), AD_REAL(b))
#define ad_sinh(a) ad_sinh(AD_REAL(a))
#define ad_cosh(a) ad_cosh(AD_REAL(a))
#define ad_tanh(a) ad_tanh(AD_REAL(a))
#define ad_asinh(a) ad_asinh(AD_REAL(a))
#define ad_acosh(a) ad_acosh(AD_REAL(a))
#define ad_atanh(a) ad_atanh(AD_REAL(a))

/* Exponentials, logarithms and powers. The derivative of sqrt at 0 is infinite. An exponent n is
 * never truncated: ad_powi with a fraction is ad_pow, and any other n that is not an int is an
 * error. */
AD_API_ ad_real ad_exp(ad_real a);
AD_API_ ad_real ad_exp2(ad_real a);
AD_API_ ad_real ad_expm1(ad_real a);
AD_API_ ad_real ad_log(ad_real a);
AD_API_ ad_real ad_log2(ad_real a);
AD_API_ ad_real ad_log10(ad_real a);
AD_API_ ad_real ad_log1p(ad_real a);
AD_API_ ad_real ad_sqrt(ad_real a);
AD_API_ ad_real ad_cbrt(ad_real a);
AD_API_ ad_real ad_hypot(ad_real a, ad_real b);
AD_API_ ad_real ad_pow(ad_real a, ad_real b);
AD_API_ ad_real ad_powi(ad_real a, int n);
AD_API_ ad_real ad_ldexp(ad_real a, int n);
#define ad_exp(a) ad_exp(AD_REAL(a))
#define ad_exp2(a) ad_exp2(AD_REAL(a))
#define ad_expm1(a) ad_expm1(AD_REAL(a))
#define ad_log(a) ad_log(AD_REAL(a))
#define ad_log2(a) ad_log2(AD_REAL(a))
#define ad_log10(a) ad_log10(AD_REAL(a))
#define ad_log1p(a) ad_log1p(AD_REAL(a))
#define ad_sqrt(a) ad_sqrt(AD_REAL(a))
#define ad_cbrt(a) ad_cbrt(AD_REAL(a))
#define ad_hypot(a, b) ad_hypot(AD_REAL(a), AD_REAL(b))
#define ad_pow(a, b) ad_pow(AD_REAL(a), AD_REAL(b))
#define ad_powi(a, n) ad_powi_(AD_REAL(a), n)
#define ad_ldexp(a, n) ad_ldexp_(AD_REAL(a), n)

AD_INLINE_ ad_real ad_powi_(ad_real a, double n)
{
    if (ad_is_int_(n))
        return (ad_powi)(a, (int)n);
    return __builtin_isless(__builtin_fabs(n), INT32_MAX)
               ? ad_pow(a, n)
               : ad_refuse_number_("the exponent of ad_powi", n);
}

AD_INLINE_ ad_real ad_ldexp_(ad_real a, double n)
{
    return ad_is_int_(n) ? (ad_ldexp)(a, (int)n) : ad_refuse_number_("the exponent of ad_ldexp", n);
}

/* Error and gamma functions. ad_digamma is the derivative of ad_lgamma. */
AD_API_ ad_real ad_erf(ad_real a);
AD_API_ ad_real ad_erfc(ad_real a);
AD_API_ ad_real ad_lgamma(ad_real a);
AD_API_ ad_real ad_tgamma(ad_real a);
AD_API_ ad_real ad_digamma(ad_real a);
#define ad_erf(a) ad_erf(AD_REAL(a))
#define ad_erfc(a) ad_erfc(AD_REAL(a))
#define ad_lgamma(a) ad_lgamma(AD_REAL(a))
#define ad_tgamma(a) ad_tgamma(AD_REAL(a))
#define ad_digamma(a) ad_digamma(AD_REAL(a))

/* Functions with kinks. The derivative of fabs at 0 is 0, and a tie splits a derivative evenly.
 * The sign of a NaN may differ between executors, and so may ad_copysign(a, NaN). */
AD_API_ ad_real ad_fabs(ad_real a);
AD_API_ ad_real ad_copysign(ad_real a, ad_real b);
AD_API_ ad_real ad_fmax(ad_real a, ad_real b);
AD_API_ ad_real ad_fmin(ad_real a, ad_real b);
AD_API_ ad_real ad_fdim(ad_real a, ad_real b);
AD_API_ ad_real ad_fmod(ad_real a, ad_real b);
AD_API_ ad_real ad_remainder(ad_real a, ad_real b);
#define ad_fabs(a) ad_fabs(AD_REAL(a))
#define ad_copysign(a, b) ad_copysign(AD_REAL(a), AD_REAL(b))
#define ad_fmax(a, b) ad_fmax(AD_REAL(a), AD_REAL(b))
#define ad_fmin(a, b) ad_fmin(AD_REAL(a), AD_REAL(b))
#define ad_fdim(a, b) ad_fdim(AD_REAL(a), AD_REAL(b))
#define ad_fmod(a, b) ad_fmod(AD_REAL(a), AD_REAL(b))
#define ad_remainder(a, b) ad_remainder(AD_REAL(a), AD_REAL(b))

/* Steps, whose derivative is 0 everywhere. */
AD_API_ ad_real ad_floor(ad_real a);
AD_API_ ad_real ad_ceil(ad_real a);
AD_API_ ad_real ad_trunc(ad_real a);
AD_API_ ad_real ad_round(ad_real a);
AD_API_ ad_real ad_rint(ad_real a);
#define ad_floor(a) ad_floor(AD_REAL(a))
#define ad_ceil(a) ad_ceil(AD_REAL(a))
#define ad_trunc(a) ad_trunc(AD_REAL(a))
#define ad_round(a) ad_round(AD_REAL(a))
#define ad_rint(a) ad_rint(AD_REAL(a))

/* 1 / (1 + exp(-a)), log(1 + exp(a)) and log(exp(a) + exp(b)), without overflow. */
AD_API_ ad_real ad_sigmoid(ad_real a);
AD_API_ ad_real ad_softplus(ad_real a);
AD_API_ ad_real ad_logaddexp(ad_real a, ad_real b);
#define ad_sigmoid(a) ad_sigmoid(AD_REAL(a))
#define ad_softplus(a) ad_softplus(AD_REAL(a))
#define ad_logaddexp(a, b) ad_logaddexp(AD_REAL(a), AD_REAL(b))

/* The standard normal distribution: its CDF, density, quantile and log CDF. */
AD_API_ ad_real ad_normcdf(ad_real a);
AD_API_ ad_real ad_normpdf(ad_real a);
AD_API_ ad_real ad_normcdfinv(ad_real a);
AD_API_ ad_real ad_normlogcdf(ad_real a);
#define ad_normcdf(a) ad_normcdf(AD_REAL(a))
#define ad_normpdf(a) ad_normpdf(AD_REAL(a))
#define ad_normcdfinv(a) ad_normcdfinv(AD_REAL(a))
#define ad_normlogcdf(a) ad_normlogcdf(AD_REAL(a))

/* The value of a, with derivative 0. A replay recomputes it. */
AD_API_ ad_real ad_stop_gradient(ad_real a);
#define ad_stop_gradient(a) ad_stop_gradient(AD_REAL(a))

#endif
