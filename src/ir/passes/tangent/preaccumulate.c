/* Preaccumulation: multiplies slopes together once, before they meet the directions.
 *
 * With n directions, each step of a chain takes n products. Here a value's tangents are instead
 * *deferred*, as a linear combination of those of earlier values, its *bases*:
 *
 *     v2 = sin v1          t2 = c2 t1, with c2 = cos v1
 *     v3 = mul v2, v2      t3 = c3 t1, with c3 = c2 v2 + c2 v2
 *     next v3              only now is c3 t1 written, for each direction
 *
 * A coefficient of 0 may meet an infinite tangent of its base. The product is 0 only if each path
 * from the base passes a slope of 0 that rules out an influence (ops/singular.h). So such a
 * coefficient has a condition beside it, which only the repaired code computes. */
#include "ir/passes/tangent/sweep.h"
#include "ir/regions.h"

/* One term of a linear combination. */
typedef struct summand {
    ad_ref base;
    ad_term coefficient;
    /* These two mean something only for a base that has singularities. */
    ad_ref influence; /* is not 0 where the base has an influence */
    bool incidental;  /* the coefficient can be 0 by chance */
} summand;

struct ad_deferred_tangents {
    AD_VECTOR(summand) summands;
    uint32_t uses;
    bool leaves; /* one of its users is no operation of the same region */
};

typedef struct ad_deferred_tangents deferred;

ad_status ad_deferred_open(ad_tangent_sweep *s)
{
    const ad_ir *function = s->function;
    AD_SCOPED_REGIONS regions = {0};
    AD_TRY(ad_regions_find(function, &regions));
    s->deferred = ad_array_new(function->code.count, sizeof *s->deferred);
    if (!s->deferred)
        return ad_fail_memory();
    for (ad_ref i = 1; i < function->code.count; i++) {
        const ad_instr *instr = &function->code.items[i];
        for (int k = 0; s->wanted[i] && k < AD_MAX_OPERANDS; k++) {
            const ad_ref operand = instr->args[k];
            const bool is_op = instr->kind == AD_APPLY;
            if ((is_op && ad_op_zero_kind(instr->op, k) == AD_ZERO_ALWAYS) ||
                instr->kind == AD_INTEGER)
                continue;
            s->deferred[operand].uses += k == 0 || operand != instr->args[k - 1];
            s->deferred[operand].leaves |= !is_op || regions.owner[operand] != regions.owner[i];
        }
    }
    return AD_OK;
}

void ad_deferred_free(const ad_tangent_sweep *s)
{
    for (size_t i = 0; s->deferred && i < s->function->code.count; i++)
        free(s->deferred[i].summands.items);
    free(s->deferred);
}

static bool is_one(const ad_builder *builder, ad_term term)
{
    const ad_instr *instr = ad_builder_at(builder, term.ref);
    return instr->kind == AD_CONSTANT && fabs(instr->constant) == 1;
}

/* Writes the value's tangents if they are deferred, which makes it a base. The summands that need
 * no product come first, so that each of the others can be fused into the sum. */
static void write_out(const ad_tangent_sweep *s, ad_ref value)
{
    deferred *own = &s->deferred[value];
    for (int multiplies = 0; multiplies < 2; multiplies++)
        for (size_t t = 0; t < own->summands.count; t++) {
            const summand x = own->summands.items[t];
            const ad_tangents *base = &s->tangents[x.base];
            if (multiplies ==
                (is_one(s->builder, x.coefficient) || is_one(s->builder, base->items[0].term)))
                continue;
            const ad_factor by = {.slope = x.coefficient,
                                  .mask = x.incidental ? x.influence : AD_REF_ZERO};
            ad_tangents_add_scaled(s->builder, &s->tangents[value], by, base);
        }
    own->summands.count = 0;
}

/* Adds a summand to the combination of the value i. */
static void add(const ad_tangent_sweep *s, ad_ref i, summand x)
{
    deferred *own = &s->deferred[i];
    for (size_t t = 0; t < own->summands.count; t++) {
        summand *same = &own->summands.items[t];
        if (same->base != x.base)
            continue;
        same->coefficient = ad_term_sum(s->builder, same->coefficient, x.coefficient);
        if (s->singularities[x.base]) {
            same->influence = ad_emit_binary(s->builder, AD_OP_OR, same->influence, x.influence);
            same->incidental = true; /* the two may cancel */
        }
        return;
    }
    if (!ad_vector_push(&own->summands, x))
        ad_builder_fail(s->builder, ad_fail_memory());
}

static void add_scaled(const ad_tangent_sweep *s, ad_ref i, ad_factor by, summand x)
{
    x.coefficient = ad_factor_times(s->builder, by, x.coefficient);
    if (s->singularities[x.base]) {
        const ad_ref gate = by.mask != AD_REF_ZERO ? by.mask : by.slope.ref;
        x.influence = ad_emit_binary(s->builder, AD_OP_AND, x.influence, gate);
        x.incidental |= by.mask != AD_REF_ZERO;
    }
    add(s, i, x);
}

static bool varies(const ad_tangent_sweep *s, ad_ref value)
{
    return s->tangents[value].count || s->deferred[value].summands.count;
}

/* Adds the operand's combination, times its slope, to that of its user. */
static void follow(const ad_tangent_sweep *s, ad_use use)
{
    const ad_ref operand = ad_use_operand(use);
    const deferred *from = &s->deferred[operand];
    /* An infinite slope gives 0 for a tangent that has cancelled to 0, so it must meet the sum. */
    if (from->summands.count > 1 && ad_use_singularities(use))
        write_out(s, operand);
    const ad_factor by = ad_factor_of(s, use);
    if (ad_term_is_zero(by.slope))
        return;
    for (size_t t = 0; t < from->summands.count; t++)
        add_scaled(s, use.user, by, from->summands.items[t]);
    const ad_ref one = ad_emit_constant(s->builder, 1);
    if (s->tangents[operand].count)
        add_scaled(s, use.user, by,
                   (summand){.base = operand, .coefficient.ref = one, .influence = one});
}

/* The number of directions that the value's bases have between them, up to 64. */
static size_t count_directions(const ad_tangent_sweep *s, const deferred *own)
{
    uint64_t set = 0;
    for (size_t t = 0; t < own->summands.count; t++) {
        const ad_tangents *base = &s->tangents[own->summands.items[t].base];
        for (size_t d = 0; d < base->count; d++)
            set |= UINT64_C(1) << base->items[d].direction % 64;
    }
    return (size_t)__builtin_popcountll(set);
}

void ad_preaccumulate(const ad_tangent_sweep *s, ad_ref i)
{
    const ad_instr *code = s->function->code.items;
    if (code[i].op == AD_OP_SELECT && varies(s, code[i].args[1]) && varies(s, code[i].args[2])) {
        write_out(s, code[i].args[1]);
        write_out(s, code[i].args[2]);
        ad_tangents_of_op(s, i);
        return;
    }
    for (int k = 0; k < AD_MAX_OPERANDS; k++) {
        const ad_use use = {.code = code, .user = i, .k = k};
        const ad_ref operand = ad_use_operand(use);
        if (!varies(s, operand) || ad_op_zero_kind(code[i].op, k) == AD_ZERO_ALWAYS)
            continue;
        follow(s, use);
        s->singularities[i] |= ad_use_passes_on(use, s->singularities[operand]);
    }
    /* Each user pays a product for each summand, in place of one for each direction. */
    const deferred *own = &s->deferred[i];
    const size_t summands = own->summands.count, directions = count_directions(s, own);
    const bool pays = own->uses > 1 ? summands <= AD_MIN(directions, s->callbacks->shared_summands)
                                    : summands <= directions + 1;
    if (own->leaves || !pays)
        write_out(s, i);
}
