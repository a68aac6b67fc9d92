/* Listing infinite partial derivatives, and finding their limits: see singular.h. */
#include "tape/singular.h"

#include "base/fpu.h"
#include "ops/singular.h"
#include "tape/undone_powers.h"

#include <adtape/ops.h>

enum {
    /* These searches from a singular node are bounded, so that recording stays linear in time. They
     * read at most this many nodes, which is enough for a short sum of squares, and go at most this
     * deep. */
    MOST_NODES = 24,
    MOST_DEPTH = 6
};

double ad_entry_exponent(const ad_tape *tape, const ad_entry *entry)
{
    if (entry->code != AD_OP_POW && entry->code != AD_OP_POWI)
        return NAN;
    const ad_operand exponent = ad_entry_operand(tape, entry, 1);
    return exponent.active ? NAN : exponent.constant;
}

size_t ad_entry_cofactor(const ad_entry *entry, size_t k)
{
    if ((entry->code == AD_OP_MUL || entry->code == AD_OP_FMA) && k < 2)
        return 1 - k;
    if (entry->code == AD_CODE_FUSED + AD_FUSED_DOT)
        return (k + entry->count / 2) % entry->count;
    return entry->code == AD_CODE_FUSED + AD_FUSED_SQUARED_NORM ? k : SIZE_MAX;
}

bool ad_singularity_is_in_scope(const ad_tape *tape)
{
    while (tape && !tape->singular.count)
        tape = !tape->captures ? NULL : tape->parent ? tape->parent : tape->outer;
    return tape != NULL;
}

size_t ad_singular_count_before(const ad_tape *tape, uint64_t node)
{
    return node ? ad_count_up_to(tape->singular.items, tape->singular.count,
                                 sizeof(ad_singular_slope), node - 1)
                : 0;
}

/* A search backwards from a root whose derivative is infinite. */
typedef struct search {
    ad_tape *tape;
    uint64_t root;
    double order; /* the exponent of the root, or NaN */
    int nodes_left;
} search;

void ad_singular_list(ad_tape *tape, ad_singular_slope slope)
{
    if (!ad_vector_push(&tape->singular, slope))
        ad_tape_keep_error(ad_fail_memory());
}

/* Whether every path from the node to the inputs has a derivative of 0 on it, as for x^2 + y^2 at
 * the origin. The root's infinite derivative then reaches no input, and need not be listed. But
 * where the root cancels such a 0, as cbrt does that of x^3, this lists an indirect entry for x. */
static bool is_flat(search *s, uint64_t node)
{
    const ad_entry entry = ad_tape_entry(s->tape, node);
    s->nodes_left--;
    if (s->nodes_left < 0 || (!ad_code_is_operation(entry.code) && entry.code != AD_CODE_LINEAR))
        return false;
    bool flat = true;
    for (size_t k = 0; k < entry.count; k++) {
        const ad_operand operand = ad_entry_operand(s->tape, &entry, k);
        if (operand.active && operand.slope != 0)
            flat &= is_flat(s, operand.node);
    }
    if (!isnan(s->order))
        ad_list_if_undone(s->tape, s->root, s->order, &entry);
    return flat;
}

/* A fast is_flat for the commonest operands of a square root: arithmetic, integer powers, fmax and
 * fmin. It reads the records in place, of which `earlier` lie before this one in its block. False
 * means only that is_flat must decide. */
static bool is_plainly_flat(const ad_tape_record_ *record, const ad_opcode_ *code, size_t earlier,
                            int depth)
{
    for (size_t k = 0; k < 2; k++) {
        const size_t distance = ad_operand_distance(record, k);
        if (!distance || record->partial[k] == 0)
            continue;
        if (distance > earlier || !depth)
            return false;
        const int op = (code - distance)->op;
        if ((!ad_op_has(op, AD_BASIC) && op != AD_OP_POWI && op != AD_OP_FMAX &&
             op != AD_OP_FMIN) ||
            !is_plainly_flat(record - distance, code - distance, earlier - distance, depth - 1))
            return false;
    }
    return true;
}

/* Near the branch point of a square root, acos and the like, the squared change in y is
 * proportional to the change in the operand. Returns that ratio, or 0 for any other singularity. */
static double slope_of_square(int code, double order, double y)
{
    if (code == AD_OP_ACOSH)
        return 2;
    if (code == AD_OP_ACOS || code == AD_OP_ASIN) {
        const bool at_one = code == AD_OP_ACOS ? y == 0 : y > 0;
        return at_one ? -2 : 2;
    }
    return order == 0.5;
}

static void note_slopes(ad_tape *tape, uint64_t node, double y)
{
    AD_HOLD_TRAPS_IF_ON;
    const ad_entry entry = ad_tape_entry(tape, node);
    const bool is_row = entry.code < AD_OP_COUNT;
    const double exponent = ad_entry_exponent(tape, &entry);
    const double order = ad_root_order(tape, node);
    for (size_t k = 0; k < entry.count; k++) {
        const ad_operand operand = ad_entry_operand(tape, &entry, k);
        const unsigned kind =
            is_row ? ad_op_singularities((ad_op)entry.code, (int)k, exponent) : AD_BRANCH_POINT;
        search s = {.tape = tape, .root = node, .order = order, .nodes_left = MOST_NODES};
        if (!operand.active || isfinite(operand.slope) || !kind || is_flat(&s, operand.node))
            continue;
        if (s.nodes_left < 0)
            ad_list_distant_powers(tape, node, order, operand.node);
        ad_singular_list(
            tape, (ad_singular_slope){.node = node,
                                      .operand = operand.node,
                                      .slope_of_square = slope_of_square(entry.code, order, y),
                                      .kind = (uint8_t)kind});
    }
}

ad_real ad_singular_note(ad_real y)
{
    if (isnan(y.value_))
        return y;
    ad_tape *tape = ad_tape_current();
    if (!tape || tape->symbolic || y.id_ != ad_thread_cursor_.next - 1 ||
        y.id_ < ad_thread_cursor_.first)
        return y;
    /* Square roots at 0 can be common, as in distances, so they first get the fast test. */
    const uint64_t node = y.id_ - ad_thread_cursor_.first;
    const ad_tape_block *block = &tape->blocks.items[tape->blocks_used - 1];
    const size_t earlier = node - block->first;
    const ad_tape_record_ *record = &ad_block_records(block)[earlier];
    const ad_opcode_ *code = &ad_block_codes(block)[earlier];
    if (code->op == AD_OP_SQRT && is_plainly_flat(record, code, earlier, MOST_DEPTH))
        return y;
    note_slopes(tape, node, y.value_);
    return y;
}

void ad_singular_note_output(ad_real y)
{
    ad_tape *tape = ad_tape_current();
    if (!tape || !ad_tape_owns(tape, y.id_))
        return;
    const uint64_t node = y.id_ - ad_tape_cursor(tape)->first;
    ad_singular_list(tape,
                     (ad_singular_slope){.node = node, .operand = node, .kind = AD_BRANCH_POINT});
}

static bool follows_root(const ad_tape *tape, uint64_t node, int *nodes_left)
{
    const size_t listed = ad_singular_count_before(tape, node + 1);
    if (!listed || *nodes_left <= 0)
        return false;
    --*nodes_left;
    const ad_singular_slope *last = &tape->singular.items[listed - 1];
    if (last->node == node)
        return last->operand != node && last->kind & AD_BRANCH_POINT;
    const ad_entry entry = ad_tape_entry(tape, node);
    for (size_t k = 0; k < entry.count; k++) {
        const ad_operand operand = ad_entry_operand(tape, &entry, k);
        if (operand.active && operand.slope != 0 && follows_root(tape, operand.node, nodes_left))
            return true;
    }
    return false;
}

bool ad_depends_on_root(const ad_tape *tape, uint64_t id)
{
    return tape && tape->singular.count && ad_tape_owns(tape, id) &&
           follows_root(tape, id - ad_tape_cursor(tape)->first, &(int){MOST_NODES});
}

ad_real ad_div_slow_(ad_real a, ad_real b)
{
    return (ad_div)(a, b);
}

/* Walks back from an operand to a root like sqrt at its branch point, through nodes that have just
 * one derivative that is not 0. Returns the root's entry in the list, or NULL. It multiplies
 * *factor by the derivatives on the way. */
static const ad_singular_slope *root_behind(const ad_tape *tape, ad_operand from, double *factor)
{
    for (int depth = 0; from.active && depth < MOST_DEPTH; depth++) {
        const size_t listed = ad_singular_count_before(tape, from.node + 1);
        if (!listed)
            return NULL;
        const ad_singular_slope *last = &tape->singular.items[listed - 1];
        if (last->node == from.node)
            return last->slope_of_square != 0 ? last : NULL;
        const ad_entry entry = ad_tape_entry(tape, from.node);
        from = (ad_operand){0};
        for (size_t k = 0; k < entry.count; k++) {
            const ad_operand operand = ad_entry_operand(tape, &entry, k);
            if (!operand.active || operand.slope == 0)
                continue;
            if (from.active)
                return NULL;
            from = operand;
            *factor *= operand.slope;
        }
    }
    return NULL;
}

bool ad_singular_limit(const ad_tape *tape, const ad_entry *entry, size_t k, ad_limit_edge *limit)
{
    /* The entry changes by `factor` times the product of the changes in operands k and `other`. */
    size_t other = ad_entry_cofactor(entry, k);
    double factor = other == k ? 1 : 0.5;
    if (other == SIZE_MAX) {
        const double exponent = ad_entry_exponent(tape, entry);
        other = k;
        if (entry->code == AD_OP_COS)
            factor = -0.5;
        else if (exponent >= 2)
            factor = exponent == 2;
        else if (entry->code != AD_OP_COSH)
            return false;
    }
    const ad_singular_slope *a = root_behind(tape, ad_entry_operand(tape, entry, k), &factor);
    const ad_singular_slope *b = root_behind(tape, ad_entry_operand(tape, entry, other), &factor);
    if (!a || !b || a->operand != b->operand ||
        ad_tape_entry(tape, a->node).code != ad_tape_entry(tape, b->node).code)
        return false;
    *limit = (ad_limit_edge){a->operand, factor * a->slope_of_square};
    return true;
}
