/* The analysis of influence: see influence.h. */
#include "tape/influence.h"

#include "ops/singular.h"

/* A node's mark has these bits. Its lower bits are the ad_singularity set of all that the node
 * depends on. */
enum {
    HAS_INFLUENCE = 1 << 6,
    INVERTED = 1 << 7 /* if its value were infinite, a later node would make that finite again */
};

_Static_assert((int)AD_QUANTILE < (int)HAS_INFLUENCE, "the bits of a mark overlap");

void ad_tape_influence_free(ad_tape_influence *influence)
{
    free(influence->marks);
}

ad_status ad_tape_influence_open(ad_tape_influence *influence)
{
    if (influence->marks)
        return AD_OK;
    influence->known = influence->end;
    influence->marks = ad_array_new(influence->end, sizeof *influence->marks);
    return influence->marks ? AD_OK : ad_fail_memory();
}

/* ad_op_zero_kind for any kind of node. */
static ad_zero_kind zero_kind_of(const ad_tape *tape, const ad_entry *entry, size_t k)
{
    if (entry->code < AD_OP_COUNT)
        return ad_entry_exponent(tape, entry) == 0 ? AD_ZERO_ALWAYS
                                                   : ad_op_zero_kind((ad_op)entry->code, (int)k);
    switch (entry->code - AD_CODE_FUSED) {
    case AD_FUSED_DOT:
    case AD_FUSED_PRODUCT:
        return AD_ZERO_FACTOR;
    case AD_FUSED_UNIFORM:
    case AD_FUSED_NORMAL:
        return AD_ZERO_ALWAYS;
    case AD_FUSED_INTERPOLATE:
        return AD_ZERO_STRUCTURAL;
    case AD_FUSED_POLYNOMIAL:
        /* With only one coefficient it is a constant. */
        return entry->count <= 2 ? AD_ZERO_ALWAYS : k ? AD_ZERO_FACTOR : AD_ZERO_INCIDENTAL;
    case AD_FUSED_RULE:
        /* The operands are the value, x and the partials. Derivatives pass only through x. */
        return k == 0 || k > entry->count / 2 ? AD_ZERO_ALWAYS : AD_ZERO_INCIDENTAL;
    default:
        return entry->code == AD_CODE_GUARD ? AD_ZERO_ALWAYS : AD_ZERO_INCIDENTAL;
    }
}

/* A forward pass that marks each node with the kinds of singularity that it depends on. */
static void find_singularities(ad_tape_influence *e)
{
    const ad_tape *tape = e->tape;
    e->has_singularities = true;
    for (size_t i = 0; i < ad_singular_count_before(tape, e->end); i++)
        e->marks[tape->singular.items[i].node] |= tape->singular.items[i].kind;
    for (uint64_t node = tape->singular.count ? tape->singular.items[0].node : e->end;
         node < e->end; node++) {
        const ad_entry entry = ad_tape_entry(tape, node);
        unsigned inherited = entry.code == AD_CODE_OUTPUT ? e->marks[node - 1] : 0;
        for (size_t k = 0; k < entry.count; k++) {
            const ad_operand operand = ad_entry_operand(tape, &entry, k);
            if (!operand.active || !(e->marks[operand.node] & (HAS_INFLUENCE - 1)))
                continue;
            const ad_zero_kind kind = zero_kind_of(tape, &entry, k);
            if (operand.slope != 0 || (kind != AD_ZERO_ALWAYS && kind != AD_ZERO_STRUCTURAL))
                inherited |= e->marks[operand.node];
        }
        if (entry.code < AD_OP_COUNT && !ad_op_keeps_poles((ad_op)entry.code))
            inherited &= ~(unsigned)AD_POLE;
        e->marks[node] |= inherited & (HAS_INFLUENCE - 1);
    }
}

/* The set of singularities that the operand depends on. The first call that needs them runs the
 * pass. */
static unsigned singularities_of(ad_tape_influence *e, ad_operand operand)
{
    if (operand.active && e->captures_roots)
        return AD_BRANCH_POINT;
    if (!operand.active || !ad_singular_count_before(e->tape, operand.node + 1))
        return AD_SMOOTH;
    if (!e->has_singularities)
        find_singularities(e);
    return e->marks[operand.node] & (HAS_INFLUENCE - 1);
}

/* For a product or a quotient whose derivative for operand k is 0 because another factor is 0.
 * Tells whether that factor depends on no root (singular.h), so that its own derivative is finite.
 * The 0 is then final. */
static bool has_steady_zero(ad_tape_influence *e, const ad_entry *entry, size_t k)
{
    if (entry->code == AD_OP_DIV) {
        /* The divisor may be infinite instead, and then the numerator's slope is 0 too. */
        const ad_operand numerator = ad_entry_operand(e->tape, entry, 0);
        return numerator.active
                   ? numerator.slope != 0 && !(singularities_of(e, numerator) & AD_BRANCH_POINT)
                   : numerator.constant == 0;
    }
    const size_t other = ad_entry_cofactor(entry, k);
    if (other != SIZE_MAX)
        return !(singularities_of(e, ad_entry_operand(e->tape, entry, other)) & AD_BRANCH_POINT);
    bool steady = true;
    for (size_t j = 0; j < entry->count; j++) {
        const ad_operand factor = ad_entry_operand(e->tape, entry, j);
        if (!factor.active && factor.constant == 0 &&
            entry->code == AD_CODE_FUSED + AD_FUSED_PRODUCT)
            return true;
        steady &= j == k || !(singularities_of(e, factor) & AD_BRANCH_POINT);
    }
    return steady;
}

static ad_zero_slope classify(ad_tape_influence *e, const ad_entry *entry, size_t k,
                              ad_limit_edge *limit)
{
    const ad_operand operand = ad_entry_operand(e->tape, entry, k);
    const ad_zero_kind kind = zero_kind_of(e->tape, entry, k);
    if (kind == AD_ZERO_ALWAYS || kind == AD_ZERO_STRUCTURAL ||
        (kind == AD_ZERO_TAIL && !(singularities_of(e, operand) & AD_QUANTILE)))
        return AD_ZERO_IS_FINAL;
    if (ad_singular_limit(e->tape, entry, k, limit))
        return AD_ZERO_HAS_LIMIT;
    return kind == AD_ZERO_FACTOR && has_steady_zero(e, entry, k) ? AD_ZERO_IS_FINAL
                                                                  : AD_ZERO_GIVES_NAN;
}

/* Whether the entry can turn an infinite operand k into a finite value. A call or a preaccumulation
 * is opaque, so it is assumed to. */
static bool inverts_poles(const ad_tape *tape, const ad_entry *entry, size_t k)
{
    if (entry->code >= AD_OP_COUNT)
        return entry->code == AD_CODE_CALL || entry->code == AD_CODE_LINEAR;
    return ad_op_inverts_poles((ad_op)entry->code, (int)k, ad_entry_exponent(tape, entry));
}

ad_zero_slope ad_classify_zero_slope(ad_tape_influence *influence, const ad_entry *entry, size_t k,
                                     ad_limit_edge *limit)
{
    const unsigned before =
        singularities_of(influence, ad_entry_operand(influence->tape, entry, k));
    if (!before || (before == AD_POLE && !inverts_poles(influence->tape, entry, k)))
        return AD_ZERO_IS_FINAL;
    return classify(influence, entry, k, limit);
}

/* Passes influence from a node that has it to its operands, and adds any limits to the adjoints. */
static void mark_operands(ad_tape_influence *e, double *adjoints, uint64_t node)
{
    const ad_entry entry = ad_tape_entry(e->tape, node);
    const ad_call *call = entry.code == AD_CODE_OUTPUT ? ad_tape_call_at(e->tape, node) : NULL;
    if (call && !call->handles_roots)
        e->marks[call->node] |= HAS_INFLUENCE;
    const bool keeps = entry.code >= AD_OP_COUNT || ad_op_keeps_poles((ad_op)entry.code);
    for (size_t k = 0; k < entry.count; k++) {
        const ad_operand operand = ad_entry_operand(e->tape, &entry, k);
        if (!operand.active)
            continue;
        ad_limit_edge limit;
        const ad_zero_slope slope =
            operand.slope == 0 ? classify(e, &entry, k, &limit) : AD_ZERO_GIVES_NAN;
        if (slope == AD_ZERO_HAS_LIMIT && limit.slope != 0) {
            adjoints[limit.node] += adjoints[node] * limit.slope;
            e->marks[limit.node] |= HAS_INFLUENCE;
        }
        if (slope != AD_ZERO_GIVES_NAN)
            continue;
        e->marks[operand.node] |= HAS_INFLUENCE;
        if (inverts_poles(e->tape, &entry, k) || (keeps && e->marks[node] & INVERTED))
            e->marks[operand.node] |= INVERTED;
    }
}

/* A fast mark_operands for one record of the operation `op`, whose first slot is operand k. `mark`
 * is the record's own. Returns false at a derivative of 0 that mark_operands must classify. */
static inline bool mark_record(uint8_t *mark, const ad_tape_record_ *record, ad_op op, int k)
{
    for (int half = 0; half < 2; half++) {
        const size_t distance = ad_operand_distance(record, (size_t)half);
        if (distance && record->partial[half] != 0) {
            *(mark - distance) |= HAS_INFLUENCE;
        } else if (distance && op != AD_OP_SELECT) {
            const ad_zero_kind kind = ad_op_zero_kind(op, k + half);
            if (kind != AD_ZERO_ALWAYS && kind != AD_ZERO_STRUCTURAL)
                return false;
        }
    }
    return true;
}

/* The fast path for a node whose adjoint is not 0, which reads its records in place. No pole lies
 * just behind such a node, so INVERTED need not be passed on. Returns false if mark_operands must
 * do the work. */
static inline bool mark_in_place(uint8_t *mark, const ad_tape_block *block, size_t position)
{
    const ad_tape_record_ *record = &ad_block_records(block)[position];
    const int code = ad_block_codes(block)[position].op;
    if (code >= AD_OP_COUNT)
        return code == AD_CODE_INPUT;
    if (ad_ops[code].arity < 3)
        return mark_record(mark, record, (ad_op)code, 0);
    return position && mark_record(mark, record, (ad_op)code, 2) &&
           mark_record(mark - 1, record - 1, (ad_op)code, 0);
}

bool ad_node_has_influence(ad_tape_influence *influence, double *adjoints, uint64_t node,
                           unsigned kind)
{
    uint8_t *marks = influence->marks;
    const ad_tape_block *block = NULL;
    for (uint64_t user = influence->known; user-- > node + 1;) {
        const bool has_adjoint = adjoints[user] != 0;
        if (!has_adjoint && !(marks[user] & HAS_INFLUENCE))
            continue;
        if (!block || user < block->first)
            block = ad_storage_block_of(influence->tape, user);
        if (!has_adjoint || !mark_in_place(&marks[user], block, user - block->first))
            mark_operands(influence, adjoints, user);
    }
    influence->known = AD_MIN(influence->known, node + 1);
    return marks[node] & (kind == AD_POLE ? INVERTED : HAS_INFLUENCE);
}

/* Whether one of the record's operands depends on a root, through a derivative that is not a final
 * 0. `follows` is the record's own flag, in an array of such flags. */
static bool passes_root_on(const uint8_t *follows, const ad_tape_record_ *record, int code, int k)
{
    for (int half = 0; half < 2; half++) {
        const size_t distance = ad_operand_distance(record, (size_t)half);
        if (!distance || !*(follows - distance))
            continue;
        if (record->partial[half] != 0 || code >= AD_OP_COUNT)
            return true;
        const ad_zero_kind kind = ad_op_zero_kind((ad_op)code, k + half);
        if (kind != AD_ZERO_ALWAYS && kind != AD_ZERO_STRUCTURAL)
            return true;
    }
    return false;
}

/* Updates the flag of a record that has it set, or has an operand that does. A record of extra
 * operands sets that of the next record instead. Returns whether this is a node's own record, and
 * it depends on a root. */
static bool follow_root(uint8_t *follows, const ad_tape_block *block, size_t position, size_t count)
{
    const ad_opcode_ *code = &ad_block_codes(block)[position];
    const ad_tape_record_ *record = &ad_block_records(block)[position];
    if (code->op == AD_CODE_EXTRA_OPERANDS) {
        const int owner = position + 1 < count ? code[1].op : AD_CODE_EXTRA_OPERANDS;
        follows[1] |= *follows || passes_root_on(follows, record, owner, 0);
        return false;
    }
    const int k = code->op < AD_OP_COUNT && ad_ops[code->op].arity == 3 ? 2 : 0;
    *follows |= passes_root_on(follows, record, code->op, k);
    return *follows;
}

bool ad_roots_are_cut_off(const ad_tape *tape, const double *adjoints, uint64_t end)
{
    const size_t listed = ad_singular_count_before(tape, end);
    if (!listed)
        return true;
    AD_SCOPED uint8_t *follows = ad_array_new(end + 1, sizeof *follows);
    if (!follows)
        return false;
    for (size_t i = 0; i < listed; i++)
        follows[tape->singular.items[i].node] = true;
    for (uint64_t node = tape->singular.items[0].node; node < end;) {
        const ad_tape_block *block = ad_storage_block_of(tape, node);
        const size_t count = AD_MIN(block->capacity, end - block->first);
        const ad_tape_record_ *record = ad_block_records(block) + (node - block->first);
        uint8_t *const first = follows + block->first;
        for (uint8_t *own = follows + node; own != first + count; own++, record++)
            if ((*own | *(own - ad_operand_distance(record, 0)) |
                 *(own - ad_operand_distance(record, 1))) &&
                follow_root(own, block, (size_t)(own - first), count) &&
                adjoints[own - follows] != 0)
                return false;
        node = block->first + count;
    }
    return true;
}
