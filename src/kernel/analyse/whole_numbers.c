/* Writes the arithmetic of a parallel loop's body, and follows its whole numbers. Users compute
 * indices with real numbers, but an address is an integer. So each value that is sure to be whole,
 * because it comes from the item's index, a counter or a view of integers, is also computed in
 * integers. Whichever form nothing uses is dropped later:
 *
 *     x[k[i] + i]      v1 = load k[i]           v2 = load k[i], as an integer
 *                      v3 = add v1, i           v4 = iadd v2, i
 *
 * Its range is followed too, by interval arithmetic. That settles most of the tests and clamps with
 * which the bounds of inner loops and the indices of tables are checked. */
#include "ir/integers.h"
#include "kernel/analyse/analysis.h"

#include <math.h>

enum {
    /* Integers up to this size are the same for problems of all sizes, as an axis is, or the step
     * to a neighbour. So they are compiled into the code. */
    LARGEST_STRUCTURAL = 3
};

ad_ref ad_analysis_integer_literal(ad_analysis *a, int64_t value)
{
    if (llabs(value) <= LARGEST_STRUCTURAL)
        return ad_emit_integer_constant(a->builder, value);
    return ad_analysis_input(
        a, (ad_body_port){.kind = AD_PORT_LITERAL, .value = (double)value, .integer = true});
}

ad_ref ad_analysis_integer_of(ad_analysis *a, const ad_body_value *x)
{
    if (x->has_integer)
        return x->integer;
    if (!x->is_affine)
        return ad_emit_integer(a->builder, AD_INT_FROM_REAL, x->ref, AD_REF_UNUSED);
    ad_ref sum = ad_analysis_integer_literal(a, x->affine.constant);
    for (uint32_t d = 0; d < AD_MAX_RANK; d++) {
        if (!x->affine.coefficients[d])
            continue;
        const ad_ref index = ad_analysis_input(
            a, (ad_body_port){.kind = AD_PORT_INDEX, .which = d, .integer = true});
        const ad_ref factor = ad_analysis_integer_literal(a, x->affine.coefficients[d]);
        sum = ad_emit_integer(a->builder, AD_INT_ADD, sum,
                              ad_emit_integer(a->builder, AD_INT_MUL, index, factor));
    }
    return sum;
}

static bool is_exact(const ad_body_value *x)
{
    return x->is_whole && fmax(-x->least, x->most) < AD_EXACT_INTEGER_LIMIT;
}

/* The real operation that does to whole numbers what an integer one does, or AD_OP_COUNT. */
static ad_op real_counterpart(ad_integer_op op)
{
    static const struct {
        ad_integer_op integer;
        ad_op real;
    } pairs[] = {{AD_INT_ADD, AD_OP_ADD},  {AD_INT_SUB, AD_OP_SUB},  {AD_INT_MUL, AD_OP_MUL},
                 {AD_INT_MIN, AD_OP_FMIN}, {AD_INT_MAX, AD_OP_FMAX}, {AD_INT_LT, AD_OP_LT},
                 {AD_INT_LE, AD_OP_LE},    {AD_INT_EQ, AD_OP_EQ},    {AD_INT_SELECT, AD_OP_SELECT}};
    for (size_t k = 0; k < AD_LENGTH(pairs); k++)
        if (pairs[k].integer == op)
            return pairs[k].real;
    return AD_OP_COUNT;
}

/* Returns a value of which only the range of x[0] - x[1] is set. */
static ad_body_value difference(const ad_analysis *a, const ad_body_value *x)
{
    if (x[0].has_integer && x[1].has_integer && x[0].integer == x[1].integer)
        return (ad_body_value){0};
    const ad_body_value affine = ad_affine_result(a, AD_OP_SUB, x);
    return affine.is_affine
               ? affine
               : (ad_body_value){.least = x[0].least - x[1].most, .most = x[0].most - x[1].least};
}

/* Writes a comparison of two whole numbers. It is a constant if their ranges settle it. */
static ad_ref compare(ad_analysis *a, ad_op op, const ad_body_value *x)
{
    const ad_body_value gap = difference(a, x);
    const double first = ad_op_value(op, gap.least, 0, 0);
    const bool passes_zero = gap.least < 0 && gap.most > 0;
    if (first == ad_op_value(op, gap.most, 0, 0) &&
        (!passes_zero || first == ad_op_value(op, 0, 0, 0)))
        return ad_emit_constant(a->builder, first);
    const bool swaps = op == AD_OP_GT || op == AD_OP_GE;
    const ad_ref left = ad_analysis_integer_of(a, &x[swaps]);
    const ad_ref right = ad_analysis_integer_of(a, &x[!swaps]);
    const ad_integer_op test = op == AD_OP_LT || op == AD_OP_GT   ? AD_INT_LT
                               : op == AD_OP_LE || op == AD_OP_GE ? AD_INT_LE
                                                                  : AD_INT_EQ;
    const ad_ref holds = ad_emit_integer(a->builder, test, left, right);
    return op == AD_OP_NE ? AD_EMIT_OP(a, NOT, holds) : holds;
}

/* Returns a value of which only the range of op(x, y) is set. The operation is monotonic in each
 * operand, so its extremes lie at the corners. */
static ad_body_value range_of(ad_op op, const ad_body_value *x, const ad_body_value *y)
{
    ad_body_value z = {.is_whole = true, .least = INFINITY, .most = -INFINITY};
    for (int corner = 0; corner < 4; corner++) {
        const double value =
            ad_op_value(op, corner / 2 ? x->least : x->most, corner % 2 ? y->least : y->most, 0);
        z.least = fmin(z.least, isnan(value) ? -INFINITY : value);
        z.most = fmax(z.most, isnan(value) ? INFINITY : value);
    }
    return z;
}

static ad_body_value with_integer(ad_body_value y, ad_ref integer)
{
    y.has_integer = true;
    y.integer = integer;
    return y;
}

/* For add, sub and mul. An affine function of the item's index alone needs no code yet. */
static ad_body_value arithmetic(ad_analysis *a, ad_op op, const ad_body_value *x)
{
    ad_body_value y = ad_affine_result(a, op, x);
    if (y.is_affine && !ad_affine_has_counter(a, &y.affine))
        return y;
    if (!y.is_affine)
        y = range_of(op, &x[0], &x[1]);
    if (!is_exact(&x[0]) || !is_exact(&x[1]) || !is_exact(&y))
        return (ad_body_value){0};
    const ad_ref left = ad_analysis_integer_of(a, &x[0]), right = ad_analysis_integer_of(a, &x[1]);
    const ad_integer_op same = op == AD_OP_ADD   ? AD_INT_ADD
                               : op == AD_OP_SUB ? AD_INT_SUB
                                                 : AD_INT_MUL;
    return with_integer(y, ad_emit_integer(a->builder, same, left, right));
}

static ad_body_value extreme(ad_analysis *a, ad_op op, const ad_body_value *x)
{
    const ad_body_value gap = difference(a, x);
    if (a->has_regions && (gap.most <= 0 || gap.least >= 0))
        return x[(gap.most <= 0) != (op == AD_OP_FMIN)];
    const ad_ref left = ad_analysis_integer_of(a, &x[0]), right = ad_analysis_integer_of(a, &x[1]);
    return with_integer(
        range_of(op, &x[0], &x[1]),
        ad_emit_integer(a->builder, op == AD_OP_FMIN ? AD_INT_MIN : AD_INT_MAX, left, right));
}

/* Returns what is known of op(x[0], x[1], x[2]) as a whole number. Its ref is not to be used. */
static ad_body_value as_whole_number(ad_analysis *a, ad_op op, const ad_body_value *x)
{
    if (op == AD_OP_SELECT && x[1].is_whole && x[2].is_whole) {
        const ad_body_value y = {.is_whole = true,
                                 .least = fmin(x[1].least, x[2].least),
                                 .most = fmax(x[1].most, x[2].most)};
        const ad_ref yes = ad_analysis_integer_of(a, &x[1]), no = ad_analysis_integer_of(a, &x[2]);
        return with_integer(y, ad_emit_integer_op(a->builder, AD_INT_SELECT, x[0].ref, yes, no));
    }
    if (op == AD_OP_COUNT || !x[0].is_whole || !x[1].is_whole || !x[2].is_whole)
        return (ad_body_value){0};
    if (op == AD_OP_ADD || op == AD_OP_SUB || op == AD_OP_MUL)
        return arithmetic(a, op, x);
    if (op == AD_OP_NEG)
        return arithmetic(a, AD_OP_SUB, (ad_body_value[]){x[1], x[0]});
    if (op == AD_OP_FMA) {
        const ad_body_value product = arithmetic(a, AD_OP_MUL, x);
        return product.is_whole ? arithmetic(a, AD_OP_ADD, (ad_body_value[]){product, x[2]})
                                : product;
    }
    return op == AD_OP_FMIN || op == AD_OP_FMAX ? extreme(a, op, x) : (ad_body_value){0};
}

static ad_ref copy(ad_analysis *a, ad_instr instr, const ad_body_value *x)
{
    const ad_ref operands[] = {x[0].ref, x[1].ref, x[2].ref};
    for (ad_ref k = 0; k < AD_MAX_OPERANDS; k++)
        instr.args[k] = k;
    return ad_emit_copy(a->builder, &instr, operands);
}

ad_body_value ad_analysis_compute(ad_analysis *a, const ad_instr *instr, const ad_body_value *x)
{
    const ad_op op =
        instr->kind == AD_APPLY ? instr->op : real_counterpart(ad_integer_op_of(instr));
    ad_body_value y = {0};
    if (op != AD_OP_COUNT && ad_op_has(op, AD_COMPARISON)) {
        const bool in_integers = a->has_regions && x[0].is_whole && x[1].is_whole;
        if (instr->kind == AD_INTEGER || !ad_compare_indices(a, op, x, &y.ref))
            y.ref = in_integers ? compare(a, op, x) : copy(a, *instr, x);
        return y;
    }
    const bool converts = ad_applies_integer(instr, AD_INT_FROM_REAL) ||
                          (ad_applies_integer(instr, AD_INT_TO_REAL) && is_exact(&x[0]));
    y = converts ? x[0] : as_whole_number(a, op, x);
    if (instr->type != AD_I64) {
        y.ref = copy(a, *instr, x);
        return y;
    }
    if (!y.is_whole)
        y = with_integer((ad_body_value){.is_whole = true, .least = -INFINITY, .most = INFINITY},
                         copy(a, *instr, x));
    y = with_integer(y, ad_analysis_integer_of(a, &y));
    y.ref = y.integer;
    return y;
}
