/* Expands a product on the tape into its factors that are 0: see powers.h. The tape keeps no
 * values, so slopes tell which those are. */
#include "tape/powers.h"

#include "ops/monomial.h"
#include "ops/singular.h"
#include "tape/singular.h"

static bool is_zero_constant(ad_operand operand)
{
    return !operand.active && operand.constant == 0;
}

static bool add_factor(ad_monomial *m, ad_operand base, double degree)
{
    return ad_monomial_multiply(m, (ad_factor){.base = base.node, .degree = degree});
}

/* The next functions multiply a monomial by the factors of a product that is 0, and leave out those
 * that are not 0. They return false if it is no such product. */

/* For the product of operand k and its cofactor. The slope for each is the value of the other. */
static bool add_pair(const ad_tape *tape, const ad_entry *entry, size_t k, ad_monomial *m)
{
    const ad_operand pair[] = {ad_entry_operand(tape, entry, k),
                               ad_entry_operand(tape, entry, ad_entry_cofactor(entry, k))};
    for (int j = 0; j < 2; j++)
        if (pair[j].active && (!pair[1 - j].active || pair[1 - j].slope == 0))
            add_factor(m, pair[j], 1);
    return !is_zero_constant(pair[0]) && !is_zero_constant(pair[1]);
}

/* For an ad_product. See ops/fused.c for the signs of its slopes, and of a polynomial's. */
static bool add_product(const ad_tape *tape, const ad_entry *entry, ad_monomial *m)
{
    for (size_t k = 0; k < entry->count; k++) {
        const ad_operand factor = ad_entry_operand(tape, entry, k);
        const bool is_zero = factor.active && (factor.slope != 0 || signbit(factor.slope));
        if (is_zero_constant(factor) || (is_zero && !add_factor(m, factor, 1)))
            return false;
    }
    return true;
}

/* The entry's degree in its first operand, without a polynomial's constant term. It is 0 if the
 * entry is no power of that operand. */
static double degree_at_zero(const ad_tape *tape, const ad_entry *entry, ad_operand first)
{
    if (entry->code == AD_OP_POW || entry->code == AD_OP_POWI)
        return ad_entry_exponent(tape, entry);
    if (entry->code == AD_OP_NEG || entry->code == AD_OP_DIV)
        return first.slope != 0;
    if (entry->code != AD_CODE_FUSED + AD_FUSED_POLYNOMIAL || first.slope != 0 ||
        !signbit(first.slope))
        return 0;
    for (size_t k = 2; k < entry->count; k++)
        if (!is_zero_constant(ad_entry_operand(tape, entry, k)))
            return (double)(k - 1);
    return 0;
}

/* For the entry's k-th term. */
static bool add_term(const ad_tape *tape, const ad_entry *entry, size_t k, ad_monomial *m)
{
    if (ad_entry_cofactor(entry, k) != SIZE_MAX)
        return add_pair(tape, entry, k, m);
    if (entry->code == AD_CODE_FUSED + AD_FUSED_PRODUCT)
        return add_product(tape, entry, m);
    const ad_operand first = ad_entry_operand(tape, entry, 0);
    const double degree = degree_at_zero(tape, entry, first);
    return first.active && !(degree <= 0) && add_factor(m, first, degree);
}

/* For the whole entry, which may add nothing to its product but the constant 0. */
static bool add_entry(const ad_tape *tape, const ad_entry *entry, ad_monomial *m)
{
    if (ad_count_terms(entry) != 1 || entry->count > AD_MOST_EXPANSIONS)
        return false;
    if (entry->code == AD_OP_ADD || entry->code == AD_OP_SUB) {
        const ad_operand a = ad_entry_operand(tape, entry, 0), b = ad_entry_operand(tape, entry, 1);
        return (is_zero_constant(a) || is_zero_constant(b)) && add_factor(m, a.active ? a : b, 1);
    }
    const size_t addend =
        entry->code == AD_OP_FMA ? 2 : entry->code == AD_CODE_FUSED + AD_FUSED_POLYNOMIAL;
    return (!addend || is_zero_constant(ad_entry_operand(tape, entry, addend))) &&
           add_term(tape, entry, 0, m);
}

size_t ad_count_terms(const ad_entry *entry)
{
    if (entry->code == AD_CODE_FUSED + AD_FUSED_DOT)
        return entry->count / 2;
    if (entry->code == AD_CODE_FUSED + AD_FUSED_SQUARED_NORM)
        return entry->count == 1; /* a longer one is common at 0, and its powers are even */
    return ad_code_is_operation(entry->code) && entry->count;
}

/* Whether the entry is a product with 1, as ad_tangents_attach records. */
static bool is_copy(const ad_tape *tape, const ad_entry *entry)
{
    for (size_t k = 0; entry->code == AD_OP_MUL && k < 2; k++) {
        const ad_operand factor = ad_entry_operand(tape, entry, k);
        if (!factor.active && factor.constant == 1)
            return true;
    }
    return false;
}

/* Replaces the factor with the latest base by that base's own factors, and returns whether it
 * could. All uses of a product are thus merged before it is expanded, and the factors that are left
 * can become one only through this step. A fractional power stays, since (x^2)^1.5 is even and x^3
 * is not. A copy may have other tangents than its original, so it stays if it is the only base.
 * Otherwise it is written to *copy. */
static bool expand_latest(const ad_tape *tape, ad_monomial *m, uint64_t *copy)
{
    ad_factor *latest = m->factors;
    for (ad_factor *f = m->factors; f < m->factors + m->count; f++)
        latest = f->base > latest->base ? f : latest;
    const double degree = latest->degree;
    const ad_entry entry = ad_tape_entry(tape, latest->base);
    const bool copies = is_copy(tape, &entry);
    ad_monomial parts;
    parts.count = 0;
    if (degree != floor(degree) || (copies && m->count == 1) || !add_entry(tape, &entry, &parts))
        return false;
    *copy = copies ? entry.node : *copy;
    *latest = m->factors[--m->count];
    for (ad_factor *part = parts.factors; part < parts.factors + parts.count; part++) {
        part->degree *= degree;
        if (!ad_monomial_multiply(m, *part))
            return false;
    }
    return m->count;
}

/* Whether the entry's operand k is passive, or has the slope 0. */
static bool is_flat_in(const ad_tape *tape, const ad_entry *entry, size_t k)
{
    const ad_operand operand = ad_entry_operand(tape, entry, k);
    return !operand.active || operand.slope == 0;
}

size_t ad_undone_bases(const ad_tape *tape, const ad_entry *entry, size_t k, double order,
                       uint64_t bases[AD_MOST_BASES])
{
    const size_t cofactor = ad_entry_cofactor(entry, k);
    ad_monomial m;
    m.count = 0;
    if (!is_flat_in(tape, entry, k) ||
        (cofactor != SIZE_MAX && !is_flat_in(tape, entry, cofactor)) ||
        !add_term(tape, entry, k, &m) || !m.count)
        return 0;
    size_t count = 0;
    uint64_t copy = 0;
    int expansions = 0;
    do {
        if (m.count == 1 && ad_root_undoes_power(order, m.factors[0].degree)) {
            bases[count++] = m.factors[0].base;
            if (copy)
                bases[count++] = copy;
        }
    } while (expansions++ < AD_MOST_EXPANSIONS && expand_latest(tape, &m, &copy));
    return count;
}
