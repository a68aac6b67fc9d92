/* The inner loops of the reverse sweep: see propagate.h. A node's adjoint is called its *weight*
 * while the node is swept. sweep_nodes chooses among four loops by the next weight:
 *
 *     finite and not 0                     sweep_ordinary, where nearly all the time goes
 *     infinite or NaN                      sweep_carefully, which tests for derivatives of 0
 *     0, in a record of extra operands     sweep_extra_operands, with the weight of their node
 *     0 otherwise                          skip_zeros */
#include "tape/propagate.h"

#include <string.h>

/* Whether the weight needs no care: it is worth propagating, and times a derivative of 0 it gives
 * 0. */
static inline bool is_finite_and_not_zero(double weight)
{
    /* The bits come from an opaque copy, or gcc would keep the weight itself in an integer
     * register. */
    const double copy = ad_rounded_(weight);
    uint64_t bits;
    memcpy(&bits, &copy, sizeof bits);
    /* The shift drops the sign, and subtracting 1 wraps 0 around to the top, past infinity and the
     * NaNs. So one comparison excludes all three. */
    return __builtin_expect((bits << 1) - 1 < UINT64_C(0xffe0000000000000) - 1, 1);
}

/* Whether all the weights are 0 or -0. */
static inline bool are_zero(const double *weights, int count)
{
    uint64_t any = 0;
    for (int k = 0; k < count; k++) {
        uint64_t bits;
        memcpy(&bits, &weights[k], sizeof bits);
        any |= bits;
    }
    return any << 1 == 0;
}

/* Where a sweep stands in a block: the last record swept, and its adjoint. */
typedef struct position {
    const ad_tape_record_ *record;
    double *adjoint;
    double weight; /* that adjoint before any clearing; the node's extra operands use it too */
} position;

/* Adds to the adjoint of the operand in slot k. A constant's distance is 0, so its meaningless
 * product lands on the node's own adjoint, which the caller then overwrites. That costs less than a
 * branch. */
AD_INLINE_ void propagate_operand(const position *at, size_t k)
{
    *(at->adjoint - ad_operand_distance(at->record, k)) += at->weight * at->record->partial[k];
}

/* Sweeps a node whose operand in slot `link` is the node just before it. Returns the adjoint of the
 * next node to sweep, without storing it.
 *
 * If the other operand lies two records back, and the node between does not use it, the pattern is
 * `total = total + term`. Then the term is swept here too, and the adjoint returned is the earlier
 * total's. */
AD_INLINE_ double follow_link(position *at, size_t link, const double *stop, bool clear)
{
    const ad_tape_record_ *record = at->record;
    double *adjoint = at->adjoint;
    const size_t other = ad_operand_distance(record, !link);
    const double contribution = at->weight * record->partial[!link];
    const double linked = adjoint[-1] + at->weight * record->partial[link];
    if (other == 2 && __builtin_expect(adjoint > stop, 1) &&
        ad_operand_distance(record - 1, 0) != 1 && ad_operand_distance(record - 1, 1) != 1 &&
        is_finite_and_not_zero(linked)) {
        *adjoint = clear ? 0 : at->weight;
        *at = (position){record - 1, adjoint - 1, linked};
        propagate_operand(at, 1);
        propagate_operand(at, 0);
        return adjoint[-2] + contribution;
    }
    if (__builtin_expect(other == 1, 0))
        return linked + contribution;
    *(adjoint - other) += contribution;
    return linked;
}

/* Sweeps down to `stop` for as long as the weights are finite and not 0, as the first must be.
 * There must be an adjoint before `stop`, since the loop reads one ahead.
 *
 * If all adjoints went through memory, a chain or a running total would wait for each store to be
 * read back. So a node's contribution to the node before it stays in a register, and so does a
 * total's adjoint while its term is swept. The branches that the loop takes limit its speed, so it
 * has no more special cases than these. */
AD_INLINE_ void sweep_ordinary(position *at, const double *stop, bool clear)
{
    double next = at->adjoint[-1];
    do {
        *at = (position){at->record - 1, at->adjoint - 1, next};
        if (ad_operand_distance(at->record, 1) == 1) {
            next = follow_link(at, 1, stop, clear);
        } else if (ad_operand_distance(at->record, 0) == 1) {
            next = follow_link(at, 0, stop, clear);
        } else {
            propagate_operand(at, 1);
            propagate_operand(at, 0);
            next = at->adjoint[-1];
        }
        *at->adjoint = clear ? 0 : at->weight;
    } while (is_finite_and_not_zero(next) && __builtin_expect(at->adjoint != stop, 1));
    at->adjoint[-1] = next;
}

/* The two instances of sweep_ordinary. They are not inlined, so that the loop has all the
 * registers. */
__attribute__((noinline)) static position sweep_keeping(const ad_tape_record_ *record,
                                                        double *adjoint, const double *stop)
{
    position at = {record, adjoint, 0};
    sweep_ordinary(&at, stop, false);
    return at;
}

__attribute__((noinline)) static position sweep_clearing(const ad_tape_record_ *record,
                                                         double *adjoint, const double *stop)
{
    position at = {record, adjoint, 0};
    sweep_ordinary(&at, stop, true);
    return at;
}

/* Sweeps one record with any weight but 0. */
AD_INLINE_ void sweep_carefully(position *at, double weight, bool clear)
{
    const ad_tape_record_ *record = --at->record;
    double *adjoint = --at->adjoint;
    for (size_t k = 2; k-- > 0;)
        if (ad_operand_distance(record, k) && record->partial[k] != 0)
            *(adjoint - ad_operand_distance(record, k)) += weight * record->partial[k];
    if (clear)
        *adjoint = 0;
    at->weight = weight;
}

/* Sweeps the AD_CODE_EXTRA_OPERANDS records that end at `code`, with their node's weight. */
AD_INLINE_ void sweep_extra_operands(position *at, const ad_opcode_ *code, const double *stop)
{
    const bool ordinary = is_finite_and_not_zero(at->weight);
    do {
        if (!ordinary) {
            sweep_carefully(at, at->weight, false);
            continue;
        }
        *at = (position){at->record - 1, at->adjoint - 1, at->weight};
        propagate_operand(at, 1);
        propagate_operand(at, 0);
        *at->adjoint = 0;
    } while (at->adjoint != stop && (--code)->op == AD_CODE_EXTRA_OPERANDS);
}

/* Skips the nodes whose adjoints are 0, without reading their records. */
AD_INLINE_ void skip_zeros(position *at, const double *stop)
{
    double *adjoint = at->adjoint - 1;
    while (adjoint - stop >= 4 && are_zero(adjoint - 4, 4))
        adjoint -= 4;
    while (adjoint != stop && are_zero(adjoint - 1, 1))
        adjoint--;
    *at = (position){at->record - (at->adjoint - adjoint), adjoint, 0};
}

/* With `clear`, the range's adjoints are left at 0. */
AD_INLINE_ void sweep_nodes(const ad_tape *tape, double *adjoints, uint64_t begin, uint64_t end,
                            bool clear)
{
    position at = {.adjoint = adjoints + end};
    while (end > begin) {
        const ad_tape_block *block = ad_storage_block_of(tape, end - 1);
        const ad_opcode_ *codes = ad_block_codes(block);
        const double *block_start = adjoints + block->first;
        at.record = ad_block_records(block) + (end - block->first);
        const uint64_t first = AD_MAX(begin, block->first);
        const double *stop = adjoints + first;
        const double *ordinary_stop = adjoints + AD_MAX(first, 1);
        end = first;
        while (at.adjoint != stop) {
            const double weight = at.adjoint[-1];
            const ad_opcode_ *code = &codes[at.adjoint - 1 - block_start];
            if (is_finite_and_not_zero(weight) && at.adjoint > ordinary_stop)
                at = (clear ? sweep_clearing : sweep_keeping)(at.record, at.adjoint, ordinary_stop);
            else if (weight != 0)
                sweep_carefully(&at, weight, clear);
            /* A record of extra operands is nobody's operand, so its own adjoint is 0. */
            else if (at.weight != 0 && code->op == AD_CODE_EXTRA_OPERANDS)
                sweep_extra_operands(&at, code, stop);
            else
                skip_zeros(&at, stop);
        }
    }
}

void ad_propagate(const ad_tape *tape, double *adjoints, uint64_t begin, uint64_t end)
{
    sweep_nodes(tape, adjoints, begin, end, false);
}

void ad_propagate_and_clear(const ad_tape *tape, double *adjoints, uint64_t begin, uint64_t end)
{
    sweep_nodes(tape, adjoints, begin, end, true);
}
