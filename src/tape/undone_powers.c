/* Recognises powers on a tape, and searches for them behind a root: see undone_powers.h. */
#include "tape/undone_powers.h"

#include "ops/monomial.h"
#include "ops/singular.h"
#include "tape/singular.h"

enum {
    /* For each node of the tape, searches may read this many that an earlier search has read. */
    REREADS_PER_NODE = 4
};

/* What tape->odd_powers holds for a node. From SEARCHED on, it is that plus the root whose search
 * came through the node. */
enum {
    NONE_BEHIND, /* neither the node nor any that it has a slope for is an odd power at 0 */
    SOME_BEHIND,
    SEARCHED
};

static bool is_zero_constant(ad_operand operand)
{
    return !operand.active && operand.constant == 0;
}

/* The functions below multiply a monomial by the factors of a product that is 0, each raised as
 * `power` says. They leave out those that are not 0, and return false if it is no such product. */

/* For the product of operand k and its cofactor. The slope for each is the value of the other. */
static bool add_pair(const ad_tape *tape, const ad_entry *entry, size_t k, ad_power_of power,
                     ad_monomial *m)
{
    const ad_operand pair[] = {ad_entry_operand(tape, entry, k),
                               ad_entry_operand(tape, entry, ad_entry_cofactor(entry, k))};
    for (int j = 0; j < 2; j++) {
        const ad_operand other = pair[1 - j];
        if (is_zero_constant(other) || (pair[j].active && (!other.active || other.slope == 0) &&
                                        !ad_monomial_multiply(m, pair[j].node, power)))
            return false;
    }
    return true;
}

/* For an ad_product, whose slopes tell which factors are 0: see ops/fused.c. */
static bool add_product(const ad_tape *tape, const ad_entry *entry, ad_power_of power,
                        ad_monomial *m)
{
    for (size_t k = 0; k < entry->count; k++) {
        const ad_operand factor = ad_entry_operand(tape, entry, k);
        const bool is_zero = factor.active && (factor.slope != 0 || signbit(factor.slope));
        if (is_zero_constant(factor) || (is_zero && !ad_monomial_multiply(m, factor.node, power)))
            return false;
    }
    return true;
}

/* The degree of the entry in its first operand, at 0, without a polynomial's constant term. It is
 * NaN for an active exponent, which the tape does not keep, and 0 if the entry is no power. */
static double degree_at_zero(const ad_tape *tape, const ad_entry *entry)
{
    if (entry->code == AD_OP_POW || entry->code == AD_OP_POWI)
        return ad_entry_exponent(tape, entry);
    if (entry->code == AD_OP_NEG || entry->code == AD_OP_DIV)
        return ad_entry_operand(tape, entry, 0).slope != 0;
    if (entry->code != AD_CODE_FUSED + AD_FUSED_POLYNOMIAL)
        return 0;
    for (size_t k = 2; k < entry->count; k++)
        if (!is_zero_constant(ad_entry_operand(tape, entry, k)))
            return (double)(k - 1);
    return 0;
}

/* How many terms the entry adds up that may be products. */
static size_t count_terms(const ad_entry *entry)
{
    if (entry->code == AD_CODE_FUSED + AD_FUSED_DOT)
        return entry->count / 2;
    if (entry->code == AD_CODE_FUSED + AD_FUSED_SQUARED_NORM)
        return entry->count;
    return ad_code_is_operation(entry->code) && entry->count;
}

/* For the k-th of those. */
static bool add_term(const ad_tape *tape, const ad_entry *entry, size_t k, ad_power_of power,
                     ad_monomial *m)
{
    if (ad_entry_cofactor(entry, k) != SIZE_MAX)
        return add_pair(tape, entry, k, power, m);
    if (entry->code == AD_CODE_FUSED + AD_FUSED_PRODUCT)
        return add_product(tape, entry, power, m);
    const ad_operand base = ad_entry_operand(tape, entry, 0);
    power.degree *= degree_at_zero(tape, entry);
    return base.active && !(power.degree <= 0) && ad_monomial_multiply(m, base.node, power);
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

/* The ad_expander. A copy may have other tangents than its original, so it stays the base unless
 * there are other bases that it may equal. */
static bool expand(const void *tape, ad_power_of power, ad_monomial *others)
{
    const ad_entry entry = ad_tape_entry(tape, power.base);
    if (count_terms(&entry) != 1 || (!others->count && is_copy(tape, &entry)))
        return false;
    if (entry.code == AD_OP_ADD || entry.code == AD_OP_SUB) {
        const ad_operand a = ad_entry_operand(tape, &entry, 0);
        const ad_operand b = ad_entry_operand(tape, &entry, 1);
        return (is_zero_constant(a) || is_zero_constant(b)) &&
               ad_monomial_multiply(others, a.active ? a.node : b.node, power);
    }
    const size_t addend =
        entry.code == AD_OP_FMA ? 2 : entry.code == AD_CODE_FUSED + AD_FUSED_POLYNOMIAL;
    return (!addend || is_zero_constant(ad_entry_operand(tape, &entry, addend))) &&
           add_term(tape, &entry, 0, power, others);
}

/* Whether the entry's operand k is passive, or has the slope 0. */
static bool is_flat_in(const ad_tape *tape, const ad_entry *entry, size_t k)
{
    const ad_operand operand = ad_entry_operand(tape, entry, k);
    return !operand.active || operand.slope == 0;
}

/* The power at 0 that the entry's k-th term is, up to a factor that is not 0. Where it is none, the
 * entry is its own first power. */
static ad_power_of power_at_zero(const ad_tape *tape, const ad_entry *entry, size_t k)
{
    const ad_power_of itself = {.base = entry->node, .degree = 1};
    const size_t cofactor = ad_entry_cofactor(entry, k);
    if (!is_flat_in(tape, entry, k) || (cofactor != SIZE_MAX && !is_flat_in(tape, entry, cofactor)))
        return itself;
    ad_monomial m = {0};
    if (!add_term(tape, entry, k, itself, &m))
        return itself;
    ad_monomial_expand(&m, expand, tape);
    return m.count == 1 ? m.powers[0] : itself;
}

static void list_indirect(ad_tape *tape, uint64_t root, uint64_t node)
{
    ad_singular_list(
        tape, (ad_singular_slope){
                  .node = root, .operand = node, .kind = AD_BRANCH_POINT, .is_indirect = true});
}

void ad_list_if_undone(ad_tape *tape, uint64_t root, double order, const ad_entry *entry)
{
    for (size_t k = 0; k < count_terms(entry); k++) {
        const ad_power_of power = power_at_zero(tape, entry, k);
        if (ad_root_undoes_power(order, power.degree))
            list_indirect(tape, root, power.base);
    }
}

/* Whether operand k of the entry is a way to an odd power. If so, sets *node to that operand. */
static bool leads_to_power(const ad_tape *tape, const ad_entry *entry, size_t k, uint64_t *node)
{
    const ad_operand operand = ad_entry_operand(tape, entry, k);
    *node = operand.node;
    return operand.active && operand.slope != 0 && tape->odd_powers.items[*node] != NONE_BEHIND;
}

/* Extends tape->odd_powers to the nodes before `end`. Returns false if memory is short. */
static bool mark_up_to(ad_tape *tape, uint64_t end)
{
    if (!ad_vector_reserve(&tape->odd_powers, end))
        return false;
    while (tape->odd_powers.count < end) {
        const ad_entry entry = ad_tape_entry(tape, tape->odd_powers.count);
        const bool is_plain = ad_code_is_operation(entry.code) || entry.code == AD_CODE_LINEAR;
        bool some = false;
        for (size_t k = 0; !some && k < count_terms(&entry); k++)
            some = ad_root_undoes_power(0, power_at_zero(tape, &entry, k).degree);
        uint64_t operand;
        for (size_t k = 0; is_plain && !some && k < entry.count; k++)
            some = leads_to_power(tape, &entry, k, &operand);
        tape->odd_powers.items[tape->odd_powers.count++] = some ? SOME_BEHIND : NONE_BEHIND;
    }
    return true;
}

double ad_root_order(const ad_tape *tape, uint64_t root)
{
    const ad_entry entry = ad_tape_entry(tape, root);
    if (entry.code >= AD_OP_COUNT ||
        (entry.code == AD_OP_POW && ad_entry_operand(tape, &entry, 1).active))
        return 0;
    return ad_op_root_order((ad_op)entry.code, ad_entry_exponent(tape, &entry));
}

/* Whether an earlier root has indirect entries. They come just before its direct one. */
static bool undoes_any(const ad_tape *tape, uint64_t root)
{
    return ad_singular_count_before(tape, root + 1) > ad_singular_count_before(tape, root) + 1;
}

/* Returns false if memory is short. */
static bool search(ad_tape *tape, uint64_t root, double order, uint64_t operand)
{
    AD_VECTOR(uint64_t) stack = {0};
    bool has_memory = ad_vector_push(&stack, operand);
    while (has_memory && stack.count) {
        const uint64_t node = stack.items[--stack.count], mark = tape->odd_powers.items[node];
        if (mark == NONE_BEHIND || mark == SEARCHED + root)
            continue;
        tape->reread_nodes += mark >= SEARCHED;
        if (mark >= SEARCHED && tape->reread_nodes > REREADS_PER_NODE * root &&
            ad_root_order(tape, mark - SEARCHED) <= order) {
            if (undoes_any(tape, mark - SEARCHED))
                list_indirect(tape, root, mark - SEARCHED);
            continue;
        }
        tape->odd_powers.items[node] = SEARCHED + root;
        const ad_entry entry = ad_tape_entry(tape, node);
        ad_list_if_undone(tape, root, order, &entry);
        for (size_t k = 0; has_memory && k < entry.count; k++)
            if (leads_to_power(tape, &entry, k, &operand))
                has_memory = ad_vector_push(&stack, operand);
    }
    free(stack.items);
    return has_memory;
}

void ad_list_distant_powers(ad_tape *tape, uint64_t root, double order, uint64_t operand)
{
    if (!isnan(order) && !(mark_up_to(tape, root) && search(tape, root, order, operand)))
        ad_tape_keep_error(ad_fail_memory());
}
