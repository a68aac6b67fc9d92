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
    AD_MOST_POWERS = 16
};

/* The base to the power of the degree, times the value `exponent` unless that is 0. Values are
 * named by their positions in the code, so an operand has a lower one than its user. */
typedef struct ad_power_of {
    uint64_t base, exponent;
    double degree;
    bool is_final; /* it cannot be expanded */
} ad_power_of;

typedef struct ad_monomial {
    size_t count;
    ad_power_of powers[AD_MOST_POWERS];
} ad_monomial;

/* Multiplies the monomial by `base`, raised as `power` raises its own. Returns false if there is no
 * room. */
bool ad_monomial_multiply(ad_monomial *monomial, uint64_t base, ad_power_of power);

/* Multiplies `others`, the rest of a monomial, by the factors of the power. Returns false if it has
 * none, or if there is no room. */
typedef bool ad_expander(const void *code, ad_power_of power, ad_monomial *others);

/* Expands a bounded number of powers, the latest base first. So the uses of a product are merged
 * before it is expanded, and the bound never leaves it expanded in only some of them. */
void ad_monomial_expand(ad_monomial *monomial, ad_expander *expand, const void *code);

#endif
