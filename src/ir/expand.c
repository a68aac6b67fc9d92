/* Rewrites the tape's operations with many operands (ops/fused.h) into elementwise instructions:
 *
 *     dot(x0, x1; y0, y1)    ->    (0 + x0 * y0) + x1 * y1
 *
 * Each function here mirrors the one in ops/fused.c. It must round in the same order, so that a
 * guard which held on the tape holds in the program.
 *
 * Where differentiating the steps would overflow or cancel, the value goes through stop_gradient,
 * and `attach` gives it each operand's slope directly. */
#include "ir/integers.h"
#include "ir/regions.h"
#include "ir/search.h"
#include "ir/symbolic.h"

/* Operand i of the operation at hand. */
#define X(i) AD_EXPR(operands[i])

static ad_expr sum(ad_builder *builder, const ad_ref *operands, size_t n)
{
    ad_expr total = K(0);
    for (size_t i = 0; i < n; i++)
        total = ADD(total, X(i));
    return total;
}

/* The sum of operand i times operand distance + i. With a distance of 0 it is the squared norm. */
static ad_expr dot(ad_builder *builder, const ad_ref *operands, size_t n, size_t distance)
{
    ad_expr total = K(0);
    for (size_t i = 0; i < n; i++)
        total = ADD(total, MUL(X(i), X(distance + i)));
    return total;
}

static ad_expr product(ad_builder *builder, const ad_ref *operands, size_t n)
{
    ad_expr total = K(1);
    for (size_t i = 0; i < n; i++)
        total = MUL(total, X(i));
    return total;
}

/* One operand of a norm or of logsumexp. */
typedef struct element {
    ad_expr term;    /* the operand once it is scaled, or its exponential */
    ad_expr summand; /* what it adds to the total */
    ad_expr others;  /* the others' total; until attach_slopes, only of those before it */
} element;

/* Gives y, for each operand, the slope row(its term, the total of the others, whole). Only second
 * derivatives use the totals of the others. They are added up from both ends, since subtracting a
 * term from the whole total would cancel. */
static ad_expr attach_slopes(ad_expr y, const ad_ref *operands, element *elements, size_t n,
                             ad_op row, ad_expr whole)
{
    ad_builder *builder = y.builder;
    ad_expr after = K(0);
    for (size_t i = n; i-- > 0;) {
        elements[i].others = ADD(elements[i].others, after);
        after = ADD(after, elements[i].summand);
    }
    for (size_t i = 0; i < n; i++) {
        const ad_ref slope =
            ad_emit_op(builder, row, elements[i].term.ref, elements[i].others.ref, whole.ref);
        y = ATTACH(y, X(i), AD_EXPR(slope));
    }
    return y;
}

static ad_expr norm(ad_builder *builder, const ad_ref *operands, size_t n)
{
    AD_SCOPED element *elements = ad_array_new(n, sizeof *elements);
    if (!elements) {
        ad_builder_fail(builder, ad_fail_memory());
        return K(0);
    }
    ad_expr largest = K(0), total = K(0);
    for (size_t i = 0; i < n; i++)
        largest = FMAX(FABS(X(i)), largest);
    const ad_expr scale = IF(GT(largest, K(AD_NORM_LARGE)), K(1 / AD_NORM_SCALE),
                             IF(LT(largest, K(AD_NORM_SMALL)), K(AD_NORM_SCALE), K(1)));
    for (size_t i = 0; i < n; i++) {
        const ad_expr scaled = MUL(X(i), scale);
        elements[i] = (element){.term = scaled, .summand = MUL(scaled, scaled), .others = total};
        total = ADD(total, elements[i].summand);
    }
    const ad_expr root = SQRT(total);
    return attach_slopes(STOP_GRADIENT(DIV(root, scale)), operands, elements, n, AD_OP_UNIT, root);
}

static ad_expr logsumexp(ad_builder *builder, const ad_ref *operands, size_t n)
{
    AD_SCOPED element *elements = ad_array_new(n, sizeof *elements);
    if (!elements) {
        ad_builder_fail(builder, ad_fail_memory());
        return K(0);
    }
    ad_expr largest = K(-INFINITY), ties = K(0), rest = K(0), total = K(0);
    for (size_t i = 0; i < n; i++)
        largest = FMAX(X(i), largest);
    largest = STOP_GRADIENT(largest);
    for (size_t i = 0; i < n; i++) {
        const ad_expr term = EXP(GAP(X(i), largest)), tied = EQ(X(i), largest);
        ties = ADD(ties, tied);
        rest = ADD(rest, IF(tied, K(0), term));
        elements[i] = (element){.term = term, .summand = term, .others = total};
        total = ADD(total, term);
    }
    const ad_expr y = STOP_GRADIENT(ADD(largest, LOG1P(ADD(SUB(ties, K(1)), rest))));
    return attach_slopes(y, operands, elements, n, AD_OP_PORTION, DIV(K(1), total));
}

static ad_expr polynomial(ad_builder *builder, const ad_ref *operands, size_t n)
{
    ad_expr value = n > 1 ? X(n - 1) : K(0);
    for (size_t k = n - 1; k-- > 1;)
        value = ADD(MUL(value, X(0)), X(k));
    return value;
}

/* The ends of one piece of a broken line. */
typedef struct piece {
    ad_expr left, right; /* the knots */
    ad_expr low, high;   /* their values */
} piece;

/* Finds the piece that holds x, or the nearest, by a chain of selects over all the knots. */
static piece select_piece(ad_expr x, const ad_ref *operands, size_t count)
{
    ad_builder *builder = x.builder;
    const size_t knots = 1, values = 1 + count;
    piece p = {.left = X(knots), .right = X(knots + 1), .low = X(values), .high = X(values + 1)};
    for (size_t k = 1; k + 1 < count; k++) {
        const ad_expr reached = LE(X(knots + k), x);
        p.left = IF(reached, X(knots + k), p.left);
        p.right = IF(reached, X(knots + k + 1), p.right);
        p.low = IF(reached, X(values + k), p.low);
        p.high = IF(reached, X(values + k + 1), p.high);
    }
    return p;
}

/* The same by a search. ad_ir_simplify_tables later removes the cost of filling the tables. */
static piece search_piece(ad_expr x, const ad_ref *operands, size_t count)
{
    ad_builder *builder = x.builder;
    const ad_ref knots = ad_emit_table(builder, operands + 1, (uint32_t)count);
    const ad_ref values = ad_emit_table(builder, operands + 1 + count, (uint32_t)count);
    const ad_ref k = ad_emit_search(builder, knots, x.ref);
    const ad_ref next =
        ad_emit_integer(builder, AD_INT_ADD, k, ad_emit_integer_constant(builder, 1));
    piece p;
    p.left = AD_EXPR(ad_emit_get(builder, knots, k));
    p.right = AD_EXPR(ad_emit_get(builder, knots, next));
    p.low = AD_EXPR(ad_emit_get(builder, values, k));
    p.high = AD_EXPR(ad_emit_get(builder, values, next));
    return p;
}

/* A select in registers costs a SIMD lane far less than a load at an index does. So selects win up
 * to these numbers of knots, which were timed with AVX-512. A search gains sooner if constant knots
 * spare it the bisection, or if it spares the computing of values that are not used. */
static bool search_is_faster(ad_builder *builder, const ad_ref *operands, size_t count)
{
    const size_t middle = 1 + count / 2;
    const ad_instr *knot = ad_builder_at(builder, operands[middle]);
    const ad_instr *value = ad_builder_at(builder, operands[middle + count]);
    const bool is_at_hand = ad_is_rematerialisable(&builder->ir, value);
    switch (builder->tables) {
    case AD_TABLES_IN_PROGRAM:
        if (knot->kind == AD_CONSTANT)
            return count > (is_at_hand ? 20 : 6);
        return count > (is_at_hand ? 48 : 24);
    case AD_TABLES_IN_BODY:
        /* Values that come from views would all be loaded in any case. */
        return is_at_hand && count > 64;
    default:
        return false;
    }
}

/* The tape refuses knots that are not finite and rising; here they give NaN. The builder merges
 * that test among all calls with the same knots, and folds it if they are constants. */
static ad_expr interpolate(ad_builder *builder, const ad_ref *operands, size_t n)
{
    const size_t count = n / 2, knots = 1, values = 1 + count;
    const ad_expr x = X(0), first = X(knots), last = X(knots + count - 1);
    ad_expr valid = AND(LT(FABS(first), K(INFINITY)), LT(FABS(last), K(INFINITY)));
    for (size_t k = 1; k < count; k++)
        valid = AND(valid, LT(X(knots + k - 1), X(knots + k)));
    ad_expr y = X(values);
    if (count > 1) {
        const bool searches = search_is_faster(builder, operands, count);
        const piece p = (searches ? search_piece : select_piece)(x, operands, count);
        /* Beyond the ends t is held at an end, where it can do no harm. */
        const ad_expr before = LT(x, first), after = GT(x, last);
        const ad_expr t = DIV(SUB(IF(OR(before, after), p.left, x), p.left), SUB(p.right, p.left));
        const ad_expr inside = ADD(MULZ(SUB(K(1), t), p.low), MULZ(t, p.high));
        y = IF(before, p.low, IF(after, p.high, inside));
    }
    return MUL(y, IF(valid, K(1), K(NAN)));
}

/* A user's ad_rule: the value, with the partial derivative that was given for each operand. */
static ad_expr rule(ad_builder *builder, const ad_ref *operands, size_t n)
{
    const size_t count = n / 2;
    ad_expr y = STOP_GRADIENT(X(0));
    for (size_t i = 1; i <= count; i++)
        y = ATTACH(y, X(i), X(count + i));
    return y;
}

static ad_ref expand(ad_builder *builder, ad_fused op, const ad_ref *operands, size_t count)
{
    switch (op) {
    case AD_FUSED_SUM:
        return sum(builder, operands, count).ref;
    case AD_FUSED_DOT:
        return dot(builder, operands, count / 2, count / 2).ref;
    case AD_FUSED_PRODUCT:
        return product(builder, operands, count).ref;
    case AD_FUSED_SQUARED_NORM:
        return dot(builder, operands, count, 0).ref;
    case AD_FUSED_NORM:
        return norm(builder, operands, count).ref;
    case AD_FUSED_LOGSUMEXP:
        return logsumexp(builder, operands, count).ref;
    case AD_FUSED_POLYNOMIAL:
        return polynomial(builder, operands, count).ref;
    case AD_FUSED_INTERPOLATE:
        return interpolate(builder, operands, count).ref;
    case AD_FUSED_RULE:
        return rule(builder, operands, count).ref;
    case AD_FUSED_UNIFORM: /* from_tape/control.h writes draws */
    case AD_FUSED_NORMAL:
    case AD_FUSED_COUNT:
        break;
    }
    return AD_REF_FAILED;
}

ad_ref ad_emit_fused(ad_builder *builder, ad_fused op, const ad_ref *operands, size_t count)
{
    /* These functions are continuous, whatever tests and roots they are written with. */
    builder->marks = AD_CONTINUOUS;
    const ad_ref value = expand(builder, op, operands, count);
    builder->marks = 0;
    return value;
}
