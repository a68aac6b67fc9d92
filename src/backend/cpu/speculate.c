/* Lets functions that are marked AD_BIT_EXACT run on the fast libmvec, for the items where that is
 * safe.
 *
 * Such a function must give libm's bits, because they may decide on which side of an *edge* an item
 * falls: a discontinuity, such as that of a comparison or of floor. But libm is up to fifteen times
 * slower than libmvec, and hardly any item comes within a few ULP of an edge. So this pass adds a
 * running bound on the error, and one guard ahead of all effects:
 *
 *     v1 = log(x), bit-exact      v1 = log(x), bit-exact
 *     v2 = v1 * a                 m1 = |v1|
 *     v3 = v2 < b        becomes  v2 = v1 * a
 *     store v3                    m2 = m1 * |a|
 *                                 v3 = v2 < b
 *                                 guard m2 * error <= |v2 - b|
 *                                 store v3
 *
 * The items that fail the guard are computed again with libm; see run.c.
 *
 * A value is *uncertain* if libmvec's last bits can change it. Its *magnitude* (m1 and m2 above),
 * times one relative error for the whole code, bounds that change. A magnitude is either 0 or at
 * least the value's own size, so it also covers the rounding of a product. A NaN fails the guard.
 */
#include "backend/cpu/interpreter.h"
#include "ir/passes/edges.h"
#include "ir/symbolic.h"

#include <float.h>

/* Where an operation jumps, has a pole, or leaves its domain. */
typedef enum edge {
    NO_EDGE,
    AT_TIE,
    AT_SECOND_ZERO,
    AT_EITHER_ZERO,
    AT_MULTIPLES, /* of half the second operand */
    /* The rest concern the first operand alone. */
    AT_ZERO,
    AT_INTEGERS,
    AT_HALVES,
    AT_PLUS_OR_MINUS_ONE,
    AT_MINUS_ONE,
    AT_ZERO_AND_ONE
} edge;

/* How errors pass through an operation, away from its edge. */
typedef enum growth {
    UNKNOWN,   /* there is no rule, so the code is left as it is */
    FLAT,      /* the result is constant there, so it has no error */
    UNCHANGED, /* only the sign may change */
    BOUNDED,   /* no slope is above 1 */
    GAUSSIAN,  /* no slope is above that of erf at 0 */
    PRODUCT,   /* plus a third operand, if there is one */
    QUOTIENT,
    RESIDUE, /* a remainder */
    CHOICE,  /* a select */
    EXTREME, /* fmax or fmin */
    EXPONENTIAL,
    HYPERBOLIC,
    TANGENT,
    ANGLE,
    POWER,
    ROOT,
    LOGARITHMIC /* the slope is at most 2 over the distance to the edge */
} growth;

/* The rule for each operation. */
static const struct {
    growth growth;
    edge edge;
} rules[AD_OP_COUNT] = {[AD_OP_LT] = {FLAT, AT_TIE},
                        [AD_OP_LE] = {FLAT, AT_TIE},
                        [AD_OP_EQ] = {FLAT, AT_TIE},
                        [AD_OP_NE] = {FLAT, AT_TIE},
                        [AD_OP_SAME] = {FLAT, AT_TIE},
                        [AD_OP_AND] = {FLAT, AT_EITHER_ZERO},
                        [AD_OP_OR] = {FLAT, AT_EITHER_ZERO},
                        [AD_OP_FLOOR] = {FLAT, AT_INTEGERS},
                        [AD_OP_CEIL] = {FLAT, AT_INTEGERS},
                        [AD_OP_TRUNC] = {FLAT, AT_INTEGERS},
                        [AD_OP_ROUND] = {FLAT, AT_HALVES},
                        [AD_OP_RINT] = {FLAT, AT_HALVES},
                        [AD_OP_NEG] = {UNCHANGED, NO_EDGE},
                        [AD_OP_FABS] = {UNCHANGED, NO_EDGE},
                        [AD_OP_COPYSIGN] = {UNCHANGED, AT_SECOND_ZERO},
                        [AD_OP_ADD] = {BOUNDED, NO_EDGE},
                        [AD_OP_SUB] = {BOUNDED, NO_EDGE},
                        [AD_OP_SIN] = {BOUNDED, NO_EDGE},
                        [AD_OP_COS] = {BOUNDED, NO_EDGE},
                        [AD_OP_ATAN] = {BOUNDED, NO_EDGE},
                        [AD_OP_TANH] = {BOUNDED, NO_EDGE},
                        [AD_OP_ASINH] = {BOUNDED, NO_EDGE},
                        [AD_OP_HYPOT] = {BOUNDED, NO_EDGE},
                        [AD_OP_ERF] = {GAUSSIAN, NO_EDGE},
                        [AD_OP_ERFC] = {GAUSSIAN, NO_EDGE},
                        [AD_OP_MUL] = {PRODUCT, NO_EDGE},
                        [AD_OP_MULZ] = {PRODUCT, NO_EDGE},
                        [AD_OP_FMA] = {PRODUCT, NO_EDGE},
                        [AD_OP_MULADD] = {PRODUCT, NO_EDGE},
                        [AD_OP_MULSUB] = {PRODUCT, NO_EDGE},
                        [AD_OP_DIV] = {QUOTIENT, AT_SECOND_ZERO},
                        [AD_OP_FMOD] = {RESIDUE, AT_MULTIPLES},
                        [AD_OP_REMAINDER] = {RESIDUE, AT_MULTIPLES},
                        [AD_OP_SELECT] = {CHOICE, AT_ZERO},
                        [AD_OP_FMAX] = {EXTREME, NO_EDGE},
                        [AD_OP_FMIN] = {EXTREME, NO_EDGE},
                        [AD_OP_EXP] = {EXPONENTIAL, NO_EDGE},
                        [AD_OP_EXP2] = {EXPONENTIAL, NO_EDGE},
                        [AD_OP_COSH] = {EXPONENTIAL, NO_EDGE},
                        [AD_OP_SINH] = {HYPERBOLIC, NO_EDGE},
                        [AD_OP_EXPM1] = {HYPERBOLIC, NO_EDGE},
                        [AD_OP_TAN] = {TANGENT, NO_EDGE},
                        [AD_OP_ATAN2] = {ANGLE, AT_ZERO},
                        [AD_OP_POW] = {POWER, AT_ZERO},
                        [AD_OP_SQRT] = {ROOT, AT_ZERO},
                        [AD_OP_CBRT] = {ROOT, AT_ZERO},
                        [AD_OP_LOG] = {LOGARITHMIC, AT_ZERO},
                        [AD_OP_LOG2] = {LOGARITHMIC, AT_ZERO},
                        [AD_OP_LOG10] = {LOGARITHMIC, AT_ZERO},
                        [AD_OP_LOG1P] = {LOGARITHMIC, AT_MINUS_ONE},
                        [AD_OP_ASIN] = {LOGARITHMIC, AT_PLUS_OR_MINUS_ONE},
                        [AD_OP_ACOS] = {LOGARITHMIC, AT_PLUS_OR_MINUS_ONE},
                        [AD_OP_ACOSH] = {LOGARITHMIC, AT_PLUS_OR_MINUS_ONE},
                        [AD_OP_ATANH] = {LOGARITHMIC, AT_PLUS_OR_MINUS_ONE},
                        [AD_OP_NORMCDFINV] = {LOGARITHMIC, AT_ZERO_AND_ONE}};

/* The logarithm of a positive double is smaller than this. */
#define LARGEST_LOG 745

/* A function's error does not shrink with a result that underflows, so its magnitude is at least
 * this. The error of such a magnitude is still a normal number. */
#define SMALLEST_MAGNITUDE 0x1p-960

/* What is known of an instruction. */
typedef struct facts {
    bool uncertain;
    bool needed;      /* the guard depends on its value */
    bool checked;     /* the guard tests that it is far from its edge */
    ad_ref name;      /* in the new code */
    ad_ref magnitude; /* in the new code; AD_REF_ZERO if it is certain */
} facts;

/* The state of the rewriting. */
typedef struct speculation {
    ad_builder *builder;
    ad_expr error; /* relative to a magnitude */
    ad_expr safe;  /* whether all checks so far hold */
} speculation;

/* An operation y = op(x...) in the new code, with the magnitudes m of its operands. That of a
 * certain value is the constant 0. */
typedef struct operation {
    ad_op op;
    ad_expr y, x[3], m[3];
} operation;

/* The sum of two magnitudes, and below it a multiple of one. Neither writes code for a magnitude of
 * 0. */
static ad_expr plus(ad_expr m, ad_expr n)
{
    return !m.ref ? n : !n.ref ? m : ADD(m, n);
}

static ad_expr times(ad_expr m, ad_expr factor)
{
    return m.ref ? MUL(m, factor) : m;
}

/* Adds a condition to the guard. */
static void require(speculation *s, ad_expr condition)
{
    s->safe = s->safe.ref ? AND(s->safe, condition) : condition;
}

/* Requires that the error of a magnitude be at most `limit`. It tests their difference, which is
 * NaN and so fails if both have overflowed. */
static void require_error_below(speculation *s, ad_expr m, ad_expr limit)
{
    ad_builder *builder = s->builder;
    if (m.ref)
        require(s, LE(K(0), MULSUB(m, s->error, limit)));
}

static ad_expr distance_to_integer(ad_expr x)
{
    return FABS(SUB(x, RINT(x)));
}

/* How far the first operand is from the operation's nearest edge. */
static ad_expr distance_to_edge(const operation *o)
{
    ad_builder *builder = o->y.builder;
    const ad_expr a = o->x[0];
    switch (rules[o->op].edge) {
    case AT_INTEGERS:
        return distance_to_integer(a);
    case AT_HALVES:
        return SUB(K(0.5), distance_to_integer(a));
    case AT_PLUS_OR_MINUS_ONE:
        return FABS(SUB(FABS(a), K(1)));
    case AT_MINUS_ONE:
        return FABS(ADD(a, K(1)));
    case AT_ZERO_AND_ONE:
        return FABS(FMIN(a, SUB(K(1), a)));
    default:
        return FABS(a);
    }
}

/* Requires that the errors of the operands cannot carry the operation across its edge. */
static void check_edge(speculation *s, const operation *o)
{
    ad_builder *builder = s->builder;
    const ad_expr a = o->x[0], b = o->x[1], *m = o->m;
    switch (rules[o->op].edge) {
    case NO_EDGE:
        break;
    case AT_TIE:
        require_error_below(s, plus(m[0], m[1]), FABS(SUB(a, b)));
        break;
    case AT_SECOND_ZERO:
        require_error_below(s, m[1], FABS(b));
        break;
    case AT_EITHER_ZERO:
        require_error_below(s, m[0], FABS(a));
        require_error_below(s, m[1], FABS(b));
        break;
    case AT_MULTIPLES: {
        const ad_expr half = FABS(MUL(b, K(0.5))), halves = FABS(DIV(a, half));
        require_error_below(s, plus(m[0], times(m[1], halves)),
                            MUL(distance_to_integer(halves), half));
        break;
    }
    default:
        require_error_below(s, m[0], distance_to_edge(o));
    }
    /* A negative number has only whole powers. */
    if (o->op == AD_OP_POW && m[1].ref)
        require(s, LT(K(0), a));
}

/* The magnitude of fmax or fmin. An operand that loses by more than both errors adds nothing. */
static ad_expr magnitude_of_extreme(const speculation *s, const operation *o)
{
    ad_builder *builder = s->builder;
    const ad_expr margin = MUL(plus(o->m[0], o->m[1]), s->error);
    ad_expr total = K(0);
    for (int k = 0; k < 2; k++) {
        const ad_expr own = o->x[k], other = o->x[1 - k];
        const ad_expr lag = o->op == AD_OP_FMAX ? SUB(other, own) : SUB(own, other);
        total = plus(total, IF(LT(margin, lag), K(0), o->m[k]));
    }
    return total;
}

/* The magnitude of a function whose slope is about `scale`, and changes by at most a small factor
 * as long as the error of the magnitude `m` stays below 1. That becomes a condition of the
 * guard. */
static ad_expr while_linear(speculation *s, ad_expr m, ad_expr scale, ad_expr size)
{
    ad_builder *builder = s->builder;
    require_error_below(s, m, K(1));
    return plus(times(m, scale), size);
}

/* The magnitude of an operation's result: what its operands' errors grow to, plus `size` for its
 * own rounding. The code for terms that a case does not use is pruned later. */
static ad_expr magnitude_of(speculation *s, const operation *o)
{
    ad_builder *builder = s->builder;
    const ad_expr size =
        ad_op_has(o->op, AD_APPROXIMATE) ? FMAX(FABS(o->y), K(SMALLEST_MAGNITUDE)) : FABS(o->y);
    const ad_expr a = FABS(o->x[0]), b = FABS(o->x[1]), *m = o->m;
    if (!m[0].ref && !m[1].ref && !m[2].ref)
        return size;
    switch (rules[o->op].growth) {
    case UNCHANGED:
        return m[0];
    case GAUSSIAN:
        return ADD(MUL(m[0], K(M_2_SQRTPI)), size);
    case PRODUCT: {
        const ad_expr product = plus(times(m[0], plus(times(m[1], s->error), b)), times(m[1], a));
        return ad_ops[o->op].arity == 2 ? product : ADD(plus(product, m[2]), size);
    }
    case QUOTIENT:
        return DIV(plus(m[0], times(m[1], size)), b);
    case RESIDUE:
        return plus(m[0], times(m[1], ADD(DIV(a, b), K(1))));
    case CHOICE:
        return IF(o->x[0], m[1], m[2]);
    case EXTREME:
        return magnitude_of_extreme(s, o);
    case EXPONENTIAL:
        return while_linear(s, m[0], size, size);
    case HYPERBOLIC:
        return while_linear(s, m[0], ADD(size, K(1)), size);
    case TANGENT: {
        const ad_expr secant = SQRT(FMA(size, size, K(1)));
        return while_linear(s, MUL(m[0], secant), secant, size);
    }
    case ANGLE:
        return while_linear(s, DIV(plus(m[0], m[1]), FMAX(a, b)), K(1), size);
    case POWER:
        return while_linear(s, plus(times(m[0], DIV(b, a)), times(m[1], K(LARGEST_LOG))), size,
                            size);
    case ROOT:
        return ADD(MULZ(m[0], DIV(size, a)), size);
    case LOGARITHMIC:
        return ADD(DIV(ADD(m[0], m[0]), distance_to_edge(o)), size);
    default:
        return ADD(plus(m[0], m[1]), size);
    }
}

/* Marks the uncertain values, and returns whether a guard would pay. It would not if the only
 * marked function is exp, since exact_math.h is about as fast as a guard. */
static bool find_uncertain(const ad_ir *ir, ad_vector_math *const *math, const bool *uniform,
                           facts *known)
{
    bool pays = false;
    for (ad_ref i = 1; i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        if (instr->kind != AD_APPLY || uniform[i] || rules[instr->op].growth == FLAT)
            continue;
        known[i].uncertain = ad_is_bit_exact(instr) && math[instr->op];
        pays |= known[i].uncertain && instr->op != AD_OP_EXP;
        /* A select's condition decides only at its edge, and adds no error away from it. */
        for (int k = instr->op == AD_OP_SELECT ? 1 : 0; k < AD_MAX_OPERANDS; k++)
            known[i].uncertain |= known[instr->args[k]].uncertain;
    }
    return pays;
}

/* Marks the operations whose edges must be checked, and the instructions that those checks need.
 * Returns the number of the latter, or 0 if an operation has no rule. `edge_operands` has a bit for
 * each operand in which an instruction has an edge. */
static size_t find_needed(const ad_ir *ir, const uint8_t *edge_operands, facts *known)
{
    size_t count = 0;
    for (ad_ref i = (ad_ref)ir->code.count; i-- > 1;) {
        const ad_instr *instr = &ir->code.items[i];
        const unsigned operands = known[i].needed ? (1U << AD_MAX_OPERANDS) - 1 : edge_operands[i];
        for (int k = 0; k < AD_MAX_OPERANDS; k++)
            known[i].checked |= operands >> k & 1 && known[instr->args[k]].uncertain;
        if (known[i].needed && instr->kind == AD_STATUS)
            return 0;
        if (known[i].checked && (instr->kind != AD_APPLY || rules[instr->op].growth == UNKNOWN))
            return 0;
        for (int k = 0; k < AD_MAX_OPERANDS && (known[i].needed || known[i].checked); k++)
            known[instr->args[k]].needed |= operands >> k & 1;
        count += known[i].needed;
    }
    return count;
}

/* Copies instruction i to the new code. */
static void copy(ad_builder *builder, ad_instr instr, facts *known, ad_ref i)
{
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        instr.args[k] = known[instr.args[k]].name;
    /* Nothing is merged or folded, since the code is already bound to memory. */
    ad_builder_fail(builder, ad_ir_append(&builder->ir, instr, &known[i].name));
}

/* Writes the check and the magnitude of instruction i, if the guard needs them. */
static void add_bounds(speculation *s, const ad_instr *instr, facts *known, ad_ref i)
{
    ad_builder *builder = s->builder;
    operation o = {.op = instr->op, .y = AD_EXPR(known[i].name)};
    for (int k = 0; k < AD_MAX_OPERANDS; k++) {
        o.x[k] = AD_EXPR(known[instr->args[k]].name);
        o.m[k] = AD_EXPR(known[instr->args[k]].magnitude);
    }
    if (known[i].checked)
        check_edge(s, &o);
    if (known[i].needed && known[i].uncertain)
        known[i].magnitude = magnitude_of(s, &o).ref;
}

/* Writes the new code: all that precedes the first effect or that the guard needs, then the guard,
 * then the rest. A load may move ahead of a store, since no load depends on a store of its own
 * item. */
static ad_status rewrite(ad_ir *ir, facts *known, size_t needed)
{
    AD_SCOPED_BUILDER new = ad_builder_new(ir);
    ad_builder *builder = &new;
    builder->ir.form = AD_FORM_SPECULATIVE;
    builder->derivative_only = true;
    /* libm and libmvec are within 10 ULP of each other, and each product may add one. The rest is
     * a margin for terms of second order. An error that is too wide only sends more items to libm.
     */
    const double ulps = 1024 + 4 * (double)needed;
    speculation s = {.builder = builder, .error = K(ulps * DBL_EPSILON), .safe = K(0)};
    bool past_effect = false;
    for (ad_ref i = 1; i < ir->code.count; i++) {
        past_effect |= ad_has_effect(&ir->code.items[i]);
        if (!past_effect || known[i].needed)
            copy(builder, ir->code.items[i], known, i);
        AD_TRY(builder->status);
        add_bounds(&s, &ir->code.items[i], known, i);
    }
    if (s.safe.ref)
        ad_emit(builder, (ad_instr){.kind = AD_GUARD, .args = {s.safe.ref}});
    for (ad_ref i = 1; i < ir->code.count; i++)
        if (!known[i].name)
            copy(builder, ir->code.items[i], known, i);
    return ad_builder_finish(builder, "speculate", ir);
}

/* A user's function must not be called twice. The bound on the error is not carried through regions
 * or local arrays, and nothing that has an order may move ahead of the guard. */
static bool can_be_reordered(const ad_ir *ir)
{
    for (size_t i = 0; i < ir->code.count; i++)
        if (ad_instr_has(&ir->code.items[i], AD_OPENS_REGION) || ir->code.items[i].kind == AD_ARRAY)
            return false;
    return !ir->functions.count;
}

ad_status ad_cpu_speculate(ad_ir *ir, ad_vector_math *const *math)
{
    AD_SCOPED bool *uniform = ad_ir_uniform(ir);
    AD_SCOPED facts *known = ad_array_new(ir->code.count, sizeof *known);
    if (!uniform || !known)
        return ad_fail_memory();
    if (!can_be_reordered(ir) || !find_uncertain(ir, math, uniform, known))
        return AD_OK;
    AD_SCOPED uint8_t *edge_operands = ad_ir_edge_operands(ir);
    if (!edge_operands)
        return ad_fail_memory();
    const size_t needed = find_needed(ir, edge_operands, known);
    return needed ? rewrite(ir, known, needed) : AD_OK;
}
