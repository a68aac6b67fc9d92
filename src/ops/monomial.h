/* Products of powers, such as x^3 y, as the tape and the passes find them in code.
 *
 * One power can be written in many ways: x * x * x, or u = -x and powi(u, 2) * u. So each factor
 * that is itself a product is *expanded* into its own factors, until all ways give one form. */
#ifndef AD_OPS_MONOMIAL_H
#define AD_OPS_MONOMIAL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    AD_MOST_FACTORS = 16
};

/* The base to the power of the degree, which the value `exponent` multiplies unless that is 0.
 * Values are named by their positions in the code. */
typedef struct ad_factor {
    uint64_t base, exponent;
    double degree;
} ad_factor;

typedef struct ad_monomial {
    size_t count;
    ad_factor factors[AD_MOST_FACTORS];
} ad_monomial;

/* Multiplies the monomial by the factor. Returns false if there is no room. */
static inline bool ad_monomial_multiply(ad_monomial *monomial, ad_factor factor)
{
    for (ad_factor *f = monomial->factors; f < monomial->factors + monomial->count; f++) {
        if (f->base == factor.base && f->exponent == factor.exponent) {
            f->degree += factor.degree;
            return true;
        }
    }
    if (monomial->count == AD_MOST_FACTORS)
        return false;
    monomial->factors[monomial->count++] = factor;
    return true;
}

#endif
