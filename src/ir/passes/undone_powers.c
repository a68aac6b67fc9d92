/* In cbrt(x^3) the inner slope is 0 at 0, so the chain rule gives 0 where the derivative is 1. This
 * pass makes it NaN there, as tape/undone_powers.c does for the tape.
 *
 * The power may reach the root by any path: through sums, selects, carries and arrays. So each
 * value on such a path gets a *shadow*, which takes the same path. It is 0 unless a power with the
 * base 0 bears on the value. Then it is the inverse of the least such degree, and its slope for
 * each such base is NaN. A root that is 0, and whose order is no higher, takes on those slopes:
 *
 *     p = x * x * x                  p' = attach(x == 0 ? 1 / 3 : 0, x, x == 0 ? NaN : 0)
 *     s = select(c, p, z)      ->    s' = select(c, p', 0)
 *     y = cbrt(s)                    y = attach(cbrt(s), y == 0 && s' >= 1 / 3 ? s' : 0, 1)
 *
 * Values keep their bits, and code in which no root can undo a power is left as it is. */
#include "ir/fixpoint.h"
#include "ir/passes/adjoint/activity.h"
#include "ir/passes/passes.h"
#include "ir/regions.h"
#include "ir/singular.h"
#include "ir/symbolic.h"
#include "ops/monomial.h"

enum {
    /* A loop that multiplies its state by one value makes a power of any degree. This is the least
     * that a root can undo. */
    DEGREE_OF_LOOP = 3
};

/* What is known of one value of the old code. */
typedef struct value_facts {
    double order; /* the least of the roots that it reaches, or infinity */
    bool has_shadow;
    ad_ref shadow; /* in the new code */
    /* Its expansion (ops/monomial.h), as a range of the list of factors. It is empty unless the
     * value is a product. */
    size_t first_factor, factor_count;
} value_facts;

typedef struct rewrite {
    ad_builder *builder;
    const ad_instr *code;
    ad_ref *names;
    value_facts *facts;
    AD_VECTOR(ad_factor) factors;
} rewrite;

static bool is_power(const ad_instr *instr)
{
    return ad_applies(instr, AD_OP_POW) || ad_applies(instr, AD_OP_POWI);
}

/* Two reads of one element of a local array are never merged. */
static bool is_same_base(const ad_instr *code, ad_ref a, ad_ref b)
{
    return a == b || (code[a].kind == AD_GET && code[b].kind == AD_GET &&
                      code[a].args[AD_THE_ARRAY] == code[b].args[AD_THE_ARRAY] &&
                      code[a].args[AD_THE_INDEX] == code[b].args[AD_THE_INDEX]);
}

static bool add_factor(const rewrite *r, ad_factor factor, ad_monomial *m)
{
    for (size_t k = 0; k < m->count; k++)
        if (is_same_base(r->code, (ad_ref)m->factors[k].base, (ad_ref)factor.base))
            factor.base = m->factors[k].base;
    const ad_instr *base = &r->code[factor.base];
    return (base->kind == AD_CONSTANT && base->constant != 0) || ad_monomial_multiply(m, factor);
}

/* Multiplies the monomial by the value's expansion. Returns false if there is no room. */
static bool add_value(const rewrite *r, ad_ref value, ad_monomial *m)
{
    const value_facts *facts = &r->facts[value];
    for (size_t k = 0; k < facts->factor_count; k++)
        if (!add_factor(r, r->factors.items[facts->first_factor + k], m))
            return false;
    return facts->factor_count || add_factor(r, (ad_factor){.base = value, .degree = 1}, m);
}

/* Expands a pow or a powi. A fractional power of a product keeps that as its base, since (x^2)^1.5
 * is even and x^3 is not. */
static void expand_power(const rewrite *r, ad_ref i, ad_monomial *m)
{
    const ad_ref *args = r->code[i].args;
    const double exponent = ad_constant_exponent(r->code, i);
    if (exponent <= 0 || !add_value(r, args[0], m))
        return;
    if (exponent != floor(exponent) &&
        (m->count != 1 || m->factors[0].degree != 1 || m->factors[0].exponent))
        *m = (ad_monomial){1, {{.base = args[0], .degree = 1}}};
    for (ad_factor *f = m->factors; f < m->factors + m->count; f++)
        if (isnan(exponent))
            f->exponent = args[1];
        else
            f->degree *= exponent;
}

/* Expands instruction i, or the product within an fma. It leaves the monomial empty if there is
 * none. A sign and a divisor do not move a value's zeros, so they are left out. */
static void expand(const rewrite *r, ad_ref i, ad_monomial *m)
{
    const ad_instr *instr = &r->code[i];
    const ad_ref *args = instr->args;
    m->count = 0;
    if (is_power(instr))
        expand_power(r, i, m);
    if ((ad_applies(instr, AD_OP_ADD) || ad_applies(instr, AD_OP_SUB)) &&
        (args[0] == AD_REF_ZERO || args[1] == AD_REF_ZERO))
        add_value(r, args[args[0] == AD_REF_ZERO], m);
    bool fits = true;
    for (int k = 0; k < (ad_applies(instr, AD_OP_FMA) ? 2 : ad_factor_count(instr)); k++)
        fits &= add_value(r, args[k], m);
    m->count = fits ? m->count : 0;
}

static bool has_base(const rewrite *r, ad_ref value, uint64_t base)
{
    const value_facts *facts = &r->facts[value];
    for (size_t k = 0; k < facts->factor_count; k++)
        if (is_same_base(r->code, (ad_ref)r->factors.items[facts->first_factor + k].base,
                         (ad_ref)base))
            return true;
    return is_same_base(r->code, value, (ad_ref)base);
}

/* Whether factor k is the first with its base, and a root of this order may undo all that have it.
 */
static bool may_be_undone(const ad_monomial *m, size_t k, double order)
{
    double degree = 0;
    for (size_t j = 0; j < m->count; j++) {
        if (m->factors[j].base != m->factors[k].base)
            continue;
        if (j < k)
            return false;
        degree += m->factors[j].exponent ? NAN : m->factors[j].degree;
    }
    return ad_root_undoes_power(order, degree);
}

/* Given the expansion of instruction i, returns a bit for each factor that it raises to a power
 * which a root may undo. A power that only one operand has is left to that operand's shadow. For a
 * product that a loop repeats, *m becomes the power that the loop makes. */
static unsigned find_powers(const rewrite *r, ad_ref i, ad_monomial *m)
{
    const ad_instr *instr = &r->code[i];
    const bool multiplies = ad_applies(instr, AD_OP_MUL) || ad_applies(instr, AD_OP_FMA);
    for (int k = 0; multiplies && k < 2; k++) {
        const ad_instr *state = &r->code[instr->args[k]];
        const ad_ref factor = instr->args[1 - k];
        if (state->kind == AD_CARRY && factor < state->args[AD_LINK] &&
            r->code[factor].kind != AD_CONSTANT) {
            *m = (ad_monomial){1, {{.base = factor, .degree = DEGREE_OF_LOOP}}};
            return may_be_undone(m, 0, r->facts[i].order);
        }
    }
    if (!multiplies && !is_power(instr))
        return 0;
    unsigned powers = 0;
    for (size_t k = 0; k < m->count; k++)
        if (may_be_undone(m, k, r->facts[i].order) &&
            (!multiplies || (has_base(r, instr->args[0], m->factors[k].base) &&
                             has_base(r, instr->args[1], m->factors[k].base))))
            powers |= 1U << k;
    return powers;
}

/* Lists the expansion of each product that reaches a root, and gives a shadow to those that make a
 * power which it may undo. Returns false if memory is short. */
static bool mark_powers(rewrite *r, size_t length)
{
    ad_monomial m;
    for (ad_ref i = 1; i < length; i++) {
        value_facts *own = &r->facts[i];
        if (isinf(own->order))
            continue;
        expand(r, i, &m);
        const bool is_sum = ad_applies(&r->code[i], AD_OP_FMA) && r->code[i].args[2] != AD_REF_ZERO;
        own->first_factor = r->factors.count;
        own->factor_count = is_sum ? 0 : m.count;
        for (size_t k = 0; k < own->factor_count; k++)
            if (!ad_vector_push(&r->factors, m.factors[k]))
                return false;
        own->has_shadow = find_powers(r, i, &m);
    }
    return true;
}

/* The order of the root that instruction i takes, such as 1/3 for cbrt, or NaN if it takes none.
 * That of a pow whose exponent is no constant may be as low as 0. */
static double least_order(const ad_instr *code, ad_ref i)
{
    if (code[i].kind != AD_APPLY || code[i].derivative_only)
        return NAN;
    const double exponent = ad_constant_exponent(code, i);
    return code[i].op == AD_OP_POW && isnan(exponent) ? 0 : ad_op_root_order(code[i].op, exponent);
}

static bool passes_shadow(const ad_instr *instr, int k)
{
    return instr->args[k] != AD_REF_UNUSED && instr->type != AD_I64 && !ad_is_call_part(instr) &&
           ad_passes_adjoint(instr, k);
}

/* Passes orders back to the operands. Returns whether that of a carry or an array has changed. */
static bool mark_orders(const rewrite *r, ad_ref i)
{
    const ad_instr *instr = &r->code[i];
    r->facts[i].order = fmin(r->facts[i].order, r->facts[ad_assigned_by(instr)].order);
    bool changed = false;
    for (int k = 0; k < AD_MAX_OPERANDS; k++) {
        const double order = fmin(r->facts[i].order, k == 0 ? least_order(r->code, i) : NAN);
        if (order >= r->facts[instr->args[k]].order || !passes_shadow(instr, k))
            continue;
        r->facts[instr->args[k]].order = order;
        changed |= ad_is_assignable(&r->code[instr->args[k]]);
    }
    return changed;
}

/* Gives a value a shadow if an operand has one. Returns whether that gives one to a carry or an
 * array. */
static bool mark_shadow(const rewrite *r, ad_ref i)
{
    const ad_instr *instr = &r->code[i];
    value_facts *own = &r->facts[i];
    if (isinf(own->order) || own->has_shadow)
        return false;
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        own->has_shadow |= r->facts[instr->args[k]].has_shadow && passes_shadow(instr, k);
    const ad_ref assigned = ad_assigned_by(instr);
    if (!own->has_shadow || assigned == AD_REF_NONE || r->facts[assigned].has_shadow)
        return false;
    r->facts[assigned].has_shadow = true;
    return true;
}

/* Fills the facts in, and sets whether any value needs a shadow. */
static ad_status find_shadows(rewrite *r, const ad_ir *function, bool *any)
{
    for (size_t i = 0; i < function->code.count; i++)
        r->facts[i].order = INFINITY;
    for (ad_fixpoint walk = ad_fixpoint_backwards(function); ad_fixpoint_advance(&walk);)
        walk.repeat |= mark_orders(r, walk.at);
    if (!mark_powers(r, function->code.count))
        return ad_fail_memory();
    for (ad_fixpoint walk = ad_fixpoint_forwards(function); ad_fixpoint_advance(&walk);) {
        walk.repeat |= mark_shadow(r, walk.at);
        *any |= r->facts[walk.at].has_shadow;
    }
    return AD_OK;
}

/* A value of the old code, and its shadow, as expressions of the new. */
#define NAMED(ref) AD_EXPR(r->names[ref])
#define SHADOW(ref) AD_EXPR(r->facts[ref].shadow)

/* The shadow of a value on which two others bear. It has the slopes of both. */
static ad_expr joined(ad_expr a, ad_expr b)
{
    ad_builder *builder = a.builder;
    if (a.ref == AD_REF_ZERO || b.ref == AD_REF_ZERO)
        return a.ref == AD_REF_ZERO ? b : a;
    return ATTACH(STOP_GRADIENT(FMAX(a, b)), ADD(a, b), K(1));
}

/* The shadow for the power of one base within a product. */
static ad_expr shadow_of_power(const rewrite *r, const ad_monomial *p, uint64_t base)
{
    ad_builder *builder = r->builder;
    ad_expr degree = K(0), applies = EQ(NAMED(base), K(0));
    for (const ad_factor *f = p->factors; f < p->factors + p->count; f++) {
        const ad_expr part =
            f->exponent ? MUL(K(f->degree), STOP_GRADIENT(NAMED(f->exponent))) : K(f->degree);
        if (f->base == base)
            degree = ADD(degree, part);
        else
            applies = AND(applies, OR(NAMED(f->base), EQ(part, K(0))));
    }
    /* This and the test in with_undone_zeros are ad_root_undoes_power, as code. */
    applies = AND(applies, AND(GT(degree, K(1)), FMOD(degree, K(2))));
    return ATTACH(IF(applies, DIV(K(1), degree), K(0)), NAMED(base), IF(applies, K(NAN), K(0)));
}

/* What operand k adds to the shadow of operation i, which is nothing where its slope is 0. The
 * costly slopes are taken to be other than 0, but for that of a power at 0. */
static ad_expr shadow_through(const rewrite *r, ad_ref i, int k)
{
    ad_builder *builder = r->builder;
    const ad_instr *instr = &r->code[i];
    const ad_expr shadow = SHADOW(instr->args[k]);
    if (shadow.ref == AD_REF_ZERO || !passes_shadow(instr, k))
        return K(0);
    if (is_power(instr) && k == 0)
        return IF(NAMED(instr->args[0]), shadow, K(0));
    if (ad_op_has(instr->op, AD_APPROXIMATE))
        return shadow;
    const ad_use use = {.code = r->code, .user = i, .k = k};
    return IF(AD_EXPR(ad_use_slope(builder, use, r->names).ref), shadow, K(0));
}

static ad_expr shadow_of_operation(const rewrite *r, ad_ref i)
{
    ad_builder *builder = r->builder;
    ad_monomial m;
    expand(r, i, &m);
    ad_expr shadow = K(0);
    for (unsigned powers = find_powers(r, i, &m); powers; powers &= powers - 1)
        shadow = joined(shadow, shadow_of_power(r, &m, m.factors[__builtin_ctz(powers)].base));
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        shadow = joined(shadow, shadow_through(r, i, k));
    return shadow;
}

/* Gives a root the slopes of its operand's shadow, where it is 0 and undoes the power. */
static ad_expr with_undone_zeros(const rewrite *r, ad_ref i)
{
    ad_builder *builder = r->builder;
    const ad_instr *instr = &r->code[i];
    const ad_expr y = NAMED(i), shadow = SHADOW(instr->args[0]);
    const ad_expr order =
        instr->op == AD_OP_POW ? NAMED(instr->args[1]) : K(least_order(r->code, i));
    const ad_expr undoes = AND(EQ(y, K(0)), LE(order, MUL(shadow, K(AD_ABOUT_ONE))));
    return ATTACH(y, IF(undoes, shadow, K(0)), K(1));
}

/* Repeats a part of a region or an access to an array, on the shadows of its operands. */
static void mirror(const rewrite *r, ad_ref i)
{
    ad_builder *builder = r->builder;
    const ad_instr *instr = &r->code[i];
    const ad_ref assigned = ad_assigned_by(instr);
    if (!r->facts[assigned != AD_REF_NONE ? assigned : i].has_shadow)
        return;
    ad_instr copy = ad_instr_renamed(*instr, r->names);
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        if (passes_shadow(instr, k) || instr->args[k] == assigned)
            copy.args[k] = r->facts[instr->args[k]].shadow;
    if (instr->kind == AD_ADD_TO) {
        const ad_ref old = ad_emit_get(builder, copy.args[AD_THE_ARRAY], copy.args[AD_THE_INDEX]);
        copy.args[AD_THE_ELEMENT] = joined(AD_EXPR(old), AD_EXPR(copy.args[AD_THE_ELEMENT])).ref;
        copy.kind = AD_SET;
    }
    r->facts[i].shadow = ad_emit(builder, copy);
}

static ad_status write_with_shadows(rewrite r, const ad_ir *function, ad_ir *rewritten)
{
    AD_SCOPED_BUILDER builder = ad_builder_new(function);
    r.builder = &builder;
    for (ad_ref i = 1; i < function->code.count; i++) {
        r.names[i] = ad_emit_copy(&builder, &r.code[i], r.names);
        if (r.code[i].kind != AD_APPLY)
            mirror(&r, i);
        else if (r.facts[i].has_shadow)
            r.facts[i].shadow = shadow_of_operation(&r, i).ref;
        if (!isnan(least_order(r.code, i)) && r.facts[r.code[i].args[0]].shadow != AD_REF_ZERO)
            r.names[i] = with_undone_zeros(&r, i).ref;
    }
    return ad_builder_finish(&builder, "undone_powers", rewritten);
}

ad_status ad_ir_flag_undone_powers(const ad_ir *function, ad_ir *rewritten)
{
    AD_SCOPED value_facts *facts = ad_array_new(function->code.count, sizeof *facts);
    AD_SCOPED ad_ref *names = ad_array_new(function->code.count, sizeof *names);
    if (!facts || !names)
        return ad_fail_memory();
    rewrite r = {.code = function->code.items, .names = names, .facts = facts};
    bool needs_shadows = false;
    ad_status status = find_shadows(&r, function, &needs_shadows);
    if (needs_shadows)
        status = write_with_shadows(r, function, rewritten);
    free(r.factors.items);
    return status;
}
