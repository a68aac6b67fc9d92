/* Recognises powers on a tape, and searches for them behind a root: see undone_powers.h. */
#include "tape/undone_powers.h"

#include "ops/singular.h"
#include "tape/singular.h"

enum {
    MOST_DEPTH = 6,    /* of the products that make one power */
    MOST_FACTORS = 16, /* of an ad_product, which is read in quadratic time */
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

/* A power of one node, up to a factor that is not 0. */
typedef struct monomial {
    uint64_t base;
    double degree; /* NaN if it depends on an active exponent, which the tape does not keep */
} monomial;

/* Looks through at most `depth` products with 1, to the node that they copy. */
static uint64_t original(const ad_tape *tape, uint64_t node, int depth)
{
    const ad_entry entry = ad_tape_entry(tape, node);
    for (size_t k = 0; depth && entry.code == AD_OP_MUL && k < 2; k++) {
        const ad_operand factor = ad_entry_operand(tape, &entry, k);
        const ad_operand other = ad_entry_operand(tape, &entry, 1 - k);
        if (!factor.active && factor.constant == 1 && other.active)
            return original(tape, other.node, depth - 1);
    }
    return node;
}

static monomial monomial_of(const ad_tape *tape, uint64_t node, int depth);

/* Does what monomial_of does, for the product of the entry's operand k and its cofactor. */
static monomial product_of(const ad_tape *tape, const ad_entry *entry, size_t k, int depth)
{
    const monomial itself = {entry->node, 1};
    const ad_operand a = ad_entry_operand(tape, entry, k);
    const ad_operand b = ad_entry_operand(tape, entry, ad_entry_cofactor(entry, k));
    if (!a.active || !b.active) {
        /* ad_tangents_attach records a product with 1, whose tangents are not those of its factor.
         * So the search stops there. */
        const double factor = (a.active ? b : a).constant;
        return factor == 0 || factor == 1 || (!a.active && !b.active)
                   ? itself
                   : monomial_of(tape, a.active ? a.node : b.node, depth);
    }
    /* The slope for each factor is the value of the other. */
    if ((a.slope == 0) != (b.slope == 0))
        return monomial_of(tape, a.slope != 0 ? a.node : b.node, depth);
    const monomial left = monomial_of(tape, a.node, depth),
                   right = monomial_of(tape, b.node, depth);
    return original(tape, left.base, MOST_DEPTH) == original(tape, right.base, MOST_DEPTH)
               ? (monomial){AD_MIN(left.base, right.base), left.degree + right.degree}
               : itself;
}

/* Recognises a node that is 0 as a power of an earlier one, such as 2 * x * x. Failing that, it is
 * its own first power. */
static monomial monomial_of(const ad_tape *tape, uint64_t node, int depth)
{
    const ad_entry entry = ad_tape_entry(tape, node);
    if (!ad_code_is_operation(entry.code) || !entry.count)
        return (monomial){node, 1};
    const ad_operand first = ad_entry_operand(tape, &entry, 0);
    const double exponent = ad_entry_exponent(tape, &entry);
    if (first.active && (exponent > 0 || (entry.code == AD_OP_POW && isnan(exponent))))
        return (monomial){first.node, exponent};
    const bool scales = entry.code == AD_OP_NEG || entry.code == AD_OP_DIV;
    if (depth && scales && first.active && first.slope != 0)
        return monomial_of(tape, first.node, depth - 1);
    return entry.code == AD_OP_MUL && depth ? product_of(tape, &entry, 0, depth - 1)
                                            : (monomial){node, 1};
}

/* The power, within an ad_product, of the base of its factor k. The tape does not say which factors
 * are 0, so any may be once all slopes are. */
static monomial power_of_factor(const ad_tape *tape, const ad_entry *entry, size_t k)
{
    monomial power = {monomial_of(tape, ad_entry_operand(tape, entry, k).node, MOST_DEPTH).base, 0};
    for (size_t j = 0; j < entry->count; j++) {
        const ad_operand factor = ad_entry_operand(tape, entry, j);
        if (factor.active ? factor.slope != 0 : factor.constant == 0)
            return (monomial){entry->node, 1};
        if (!factor.active)
            continue;
        const monomial part = monomial_of(tape, factor.node, MOST_DEPTH);
        power.degree += part.base == power.base ? part.degree : 0;
    }
    return power;
}

/* Whether the entry's operand k is passive, or has the slope 0. */
static bool is_flat_in(const ad_tape *tape, const ad_entry *entry, size_t k)
{
    const ad_operand operand = ad_entry_operand(tape, entry, k);
    return !operand.active || operand.slope == 0;
}

/* How many powers at 0 the entry may hold: one for each term of a dot product, and one for each
 * factor of a product. */
static size_t count_powers(const ad_entry *entry)
{
    if (entry->code == AD_CODE_FUSED + AD_FUSED_DOT)
        return entry->count / 2;
    if (entry->code == AD_CODE_FUSED + AD_FUSED_PRODUCT)
        return entry->count <= MOST_FACTORS ? entry->count : 0;
    return entry->code < AD_OP_COUNT && entry->count;
}

/* Gives the k-th of them. Where there is none, the entry is its own first power. */
static monomial power_at_zero(const ad_tape *tape, const ad_entry *entry, size_t k)
{
    const monomial itself = {entry->node, 1};
    if (entry->code == AD_CODE_FUSED + AD_FUSED_PRODUCT)
        return ad_entry_operand(tape, entry, k).active ? power_of_factor(tape, entry, k) : itself;
    const size_t cofactor = ad_entry_cofactor(entry, k);
    const bool is_product = cofactor != SIZE_MAX;
    if (!is_flat_in(tape, entry, k) ||
        !is_flat_in(tape, entry, is_product ? cofactor : entry->count - 1))
        return itself;
    return is_product ? product_of(tape, entry, k, MOST_DEPTH - 1)
                      : monomial_of(tape, entry->node, MOST_DEPTH);
}

static void list_indirect(ad_tape *tape, uint64_t root, uint64_t node)
{
    ad_singular_list(
        tape, (ad_singular_slope){
                  .node = root, .operand = node, .kind = AD_BRANCH_POINT, .is_indirect = true});
}

void ad_list_if_undone(ad_tape *tape, uint64_t root, double order, const ad_entry *entry)
{
    for (size_t k = 0; k < count_powers(entry); k++) {
        const monomial power = power_at_zero(tape, entry, k);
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
        for (size_t k = 0; !some && k < count_powers(&entry); k++)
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
