/* Merging and expanding the powers of a product: see monomial.h. */
#include "ops/monomial.h"

enum {
    MOST_EXPANSIONS = 32
};

bool ad_monomial_multiply(ad_monomial *monomial, uint64_t base, ad_power_of power)
{
    for (ad_power_of *p = monomial->powers; p < monomial->powers + monomial->count; p++) {
        if (p->base == base && p->exponent == power.exponent) {
            p->degree += power.degree;
            return true;
        }
    }
    if (monomial->count == AD_MOST_POWERS)
        return false;
    monomial->powers[monomial->count++] =
        (ad_power_of){.base = base, .exponent = power.exponent, .degree = power.degree};
    return true;
}

/* The power with the latest base among those that are not final, or NULL. */
static ad_power_of *latest_open(ad_monomial *monomial)
{
    ad_power_of *latest = NULL;
    for (ad_power_of *p = monomial->powers; p < monomial->powers + monomial->count; p++)
        if (!p->is_final && (!latest || p->base > latest->base))
            latest = p;
    return latest;
}

void ad_monomial_expand(ad_monomial *monomial, ad_expander *expand, const void *code)
{
    ad_power_of *next;
    for (int done = 0; done < MOST_EXPANSIONS && (next = latest_open(monomial));) {
        ad_monomial others = *monomial;
        others.powers[next - monomial->powers] = others.powers[--others.count];
        if (expand(code, *next, &others)) {
            *monomial = others;
            done++;
        } else {
            next->is_final = true;
        }
    }
}
