/* Finds the sparsity pattern of a Jacobian, by working out the set of inputs that each value can
 * vary with. A value's set is the union of its operands' sets, except where their slope is always
 * 0:
 *
 *     v1 = load port0[0]       {0}
 *     v2 = load port0[1]       {1}
 *     v3 = floor v2            {}
 *     v4 = mul v1, v3          {0}
 *     store port1[0], v4       row 0 has an entry in column 0
 *
 * Small sets are written out. A larger one is only known as the union of two others, and is
 * searched when an output needs it: writing out each partial sum of a long sum would take quadratic
 * time. */
#include "program/sparse/pattern.h"

#include "ir/builder.h"

/* The most members of a set that is written out. It bounds the work for each instruction. */
enum {
    SMALL = 16
};

/* A set of inputs. Sets are known by their index in detector.sets, and set 0 is the empty one. */
typedef struct set {
    size_t first;   /* the position of its first member in detector.members */
    uint32_t count; /* of its members, or 0 if it is not written out */
    uint32_t seen;  /* the last output whose search came here, plus one */
    uint32_t of[2]; /* the sets that it is the union of */
} set;

typedef struct detector {
    const ad_derivative_builder *derivation;
    bool has_slope[AD_OP_COUNT][AD_MAX_OPERANDS];
    AD_VECTOR(set) sets;
    AD_VECTOR(int32_t) members;       /* sorted within each set */
    AD_VECTOR(uint32_t) pending;      /* the sets that a search has yet to visit */
    AD_VECTOR(ad_position) positions; /* of the entries that have been found */
    uint32_t *listed;                 /* by input: the last output that has it, plus one */
    bool failed;                      /* memory ran short */
} detector;

/* Fills in has_slope. It writes each rule of the table for operands that are not constants, and
 * sees which fold to 0. */
static ad_status find_zero_slopes(detector *t)
{
    AD_SCOPED_BUILDER builder = ad_builder_new(NULL);
    ad_ref any[4];
    for (uint32_t k = 0; k < AD_LENGTH(any); k++)
        any[k] = ad_emit(&builder, (ad_instr){.kind = AD_LOAD, .column = k});
    for (int op = 0; op < AD_OP_COUNT; op++)
        for (int k = 0; k < AD_MAX_OPERANDS; k++)
            t->has_slope[op][k] = ad_emit_slope(&builder, (ad_op)op, any, any[3], k) != AD_REF_ZERO;
    return builder.status;
}

/* Stores a set with its members, and returns its index. */
static uint32_t add_set(detector *t, set new, const int32_t *members)
{
    new.first = t->members.count;
    for (uint32_t i = 0; i < new.count; i++)
        t->failed |= !ad_vector_push(&t->members, members[i]);
    t->failed |= !ad_vector_push(&t->sets, new);
    return t->failed ? 0 : (uint32_t)t->sets.count - 1;
}

/* Returns the union of two sets. That is one of the two, if it is seen to hold the other. */
static uint32_t unite(detector *t, uint32_t a, uint32_t b)
{
    if (!a || !b || a == b)
        return a ? a : b;
    const set x = t->sets.items[a], y = t->sets.items[b];
    int32_t merged[2 * SMALL];
    uint32_t count = 0;
    for (size_t i = 0, j = 0; x.count && y.count && (i < x.count || j < y.count);) {
        const int32_t left = i < x.count ? t->members.items[x.first + i] : INT32_MAX;
        const int32_t right = j < y.count ? t->members.items[y.first + j] : INT32_MAX;
        merged[count++] = AD_MIN(left, right);
        i += left <= right;
        j += right <= left;
    }
    if (count && (count == x.count || count == y.count))
        return count == x.count ? a : b;
    return add_set(t, (set){.count = count <= SMALL ? count : 0, .of = {a, b}}, merged);
}

/* Adds a position in the row `output` for each member of the set `root`. */
static void list_row(detector *t, int32_t output, uint32_t root)
{
    const uint32_t mark = (uint32_t)output + 1;
    t->failed |= root && !ad_vector_push(&t->pending, root);
    while (t->pending.count && !t->failed) {
        set *s = &t->sets.items[t->pending.items[--t->pending.count]];
        if (s->seen == mark)
            continue;
        s->seen = mark;
        for (int k = 0; !s->count && k < 2; k++)
            t->failed |= !ad_vector_push(&t->pending, s->of[k]);
        for (size_t i = s->first; i < s->first + s->count; i++) {
            const int32_t input = t->members.items[i];
            if (t->listed[input] != mark)
                t->failed |=
                    !ad_vector_push(&t->positions, (ad_position){.row = output, .column = input});
            t->listed[input] = mark;
        }
    }
}

/* Walks the code, and gives each instruction its set. The parts of a call are linked by their
 * operands, so each of its results varies with each of its arguments. */
static ad_status detect(detector *t, uint32_t *set_of)
{
    const ad_derivative_builder *derivation = t->derivation;
    AD_TRY(find_zero_slopes(t));
    add_set(t, (set){0}, NULL);
    for (size_t i = 1; i < derivation->ir.code.count && !t->failed; i++) {
        const ad_instr *instr = &derivation->ir.code.items[i];
        for (int k = 0; k < AD_MAX_OPERANDS; k++)
            if (instr->kind != AD_APPLY || t->has_slope[instr->op][k])
                set_of[i] = unite(t, set_of[i], set_of[instr->args[k]]);
        if (instr->kind != AD_LOAD && instr->kind != AD_STORE)
            continue;
        const bool loads = instr->kind == AD_LOAD;
        const int32_t place = (int32_t)ad_derivative_place(
            derivation, loads ? &derivation->inputs : &derivation->outputs, instr);
        if (place >= 0 && loads)
            set_of[i] = add_set(t, (set){.count = 1}, &place);
        else if (place >= 0)
            list_row(t, place, set_of[i]);
        if (t->positions.count > AD_MAX_COLUMNS)
            return ad_fail(AD_ERROR_LIMIT,
                           "the matrix has more than the limit of %d entries; use products with it "
                           "instead",
                           AD_MAX_COLUMNS);
    }
    return t->failed ? ad_fail_memory() : AD_OK;
}

ad_status ad_pattern_detect(const ad_derivative_builder *derivation, ad_pattern **pattern)
{
    const size_t n = ad_derivative_width(derivation, &derivation->inputs);
    AD_SCOPED uint32_t *set_of = ad_array_new(derivation->ir.code.count, sizeof *set_of);
    AD_SCOPED uint32_t *listed = ad_array_new(n, sizeof *listed);
    if (!set_of || !listed)
        return ad_fail_memory();
    detector t = {.derivation = derivation, .listed = listed};
    ad_status status = detect(&t, set_of);
    if (status == AD_OK)
        status = ad_pattern_new(ad_derivative_width(derivation, &derivation->outputs), n,
                                t.positions.items, t.positions.count, pattern);
    free(t.sets.items);
    free(t.members.items);
    free(t.pending.items);
    free(t.positions.items);
    return status;
}
