/* Searches for powers behind a root: see undone_powers.h. */
#include "tape/undone_powers.h"

#include "ops/singular.h"
#include "tape/powers.h"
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

static void list_indirect(ad_tape *tape, uint64_t root, uint64_t node)
{
    ad_singular_list(
        tape, (ad_singular_slope){
                  .node = root, .operand = node, .kind = AD_BRANCH_POINT, .is_indirect = true});
}

void ad_list_if_undone(ad_tape *tape, uint64_t root, double order, const ad_entry *entry)
{
    uint64_t bases[AD_MOST_BASES];
    for (size_t k = 0; k < ad_count_terms(entry); k++)
        for (size_t b = ad_undone_bases(tape, entry, k, order, bases); b-- > 0;)
            list_indirect(tape, root, bases[b]);
}

/* A root of order 0 undoes every odd power. */
static bool has_odd_power(const ad_tape *tape, const ad_entry *entry)
{
    uint64_t bases[AD_MOST_BASES];
    for (size_t k = 0; k < ad_count_terms(entry); k++)
        if (ad_undone_bases(tape, entry, k, 0, bases))
            return true;
    return false;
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
        bool some = has_odd_power(tape, &entry);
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
