/* Constant folding and algebraic identities, which the builder applies to each operation before it
 * writes it:
 *
 *     mul 2, 3  ->  6          div x, 4        ->  mul x, 0.25
 *     mul x, 1  ->  x          add x, (neg y)  ->  sub x, y
 *
 * An identity is used only if it changes no bit of any value. So x + 0 stays, since it turns -0
 * into +0. Derivative code alone may lose the sign of a zero.
 *
 * Each fold_* function returns the simpler value, or UNFOLDED. By then a constant operand of a
 * commutative operation is its second. */
#include "ir/builder.h"

#include "ir/passes/passes.h"
#include "ops/special.h"

/* No identity applies. This cannot be AD_REF_NONE, since a fold may well give the constant 0. */
#define UNFOLDED UINT32_MAX

static bool is_constant(const ad_builder *builder, ad_ref ref, double value)
{
    const ad_instr *instr = ad_builder_at(builder, ref);
    return instr->kind == AD_CONSTANT && instr->constant == value;
}

/* Whether the value is known to be 0 or 1. */
static bool is_truth(const ad_builder *builder, ad_ref ref)
{
    return ad_builder_at(builder, ref)->type == AD_BOOL;
}

static bool is_finite_and_not_zero(const ad_instr *instr)
{
    return instr->kind == AD_CONSTANT && isfinite(instr->constant) && instr->constant != 0;
}

/* For add and sub. The zeros that change nothing are those of x + -0 and x - +0. */
static ad_ref fold_sum(ad_builder *builder, ad_op op, ad_ref a, ad_ref b)
{
    const ad_instr left = *ad_builder_at(builder, a), right = *ad_builder_at(builder, b);
    if (is_constant(builder, b, 0) && (signbit(right.constant) != 0) == (op == AD_OP_ADD))
        return a;
    if (ad_applies(&right, AD_OP_NEG))
        return ad_emit_binary(builder, op == AD_OP_ADD ? AD_OP_SUB : AD_OP_ADD, a, right.args[0]);
    if (op == AD_OP_ADD && ad_applies(&left, AD_OP_NEG))
        return ad_emit_binary(builder, AD_OP_SUB, b, left.args[0]);
    return UNFOLDED;
}

/* For mul and mulz. A factor that is finite and not 0 leaves mulz nothing to repair. */
static ad_ref fold_product(ad_builder *builder, ad_op op, ad_ref a, ad_ref b)
{
    if (is_constant(builder, b, 1))
        return a;
    if (is_constant(builder, b, -1))
        return ad_emit_unary(builder, AD_OP_NEG, a);
    if (op == AD_OP_MUL)
        return UNFOLDED;
    if (is_finite_and_not_zero(ad_builder_at(builder, a)) ||
        is_finite_and_not_zero(ad_builder_at(builder, b)))
        return ad_emit_binary(builder, AD_OP_MUL, a, b);
    if (!builder->derivative_only)
        return UNFOLDED;
    if (is_constant(builder, b, 0))
        return AD_REF_ZERO;
    /* A truth value has no slope, so this select keeps every derivative. */
    if (is_truth(builder, b))
        return ad_emit_op(builder, AD_OP_SELECT, b, a, AD_REF_ZERO);
    return is_truth(builder, a) ? ad_emit_op(builder, AD_OP_SELECT, a, b, AD_REF_ZERO) : UNFOLDED;
}

/* Dividing by a power of two is multiplying by its inverse, if that is exact. */
static ad_ref fold_quotient(ad_builder *builder, ad_ref a, ad_ref b)
{
    const ad_instr *divisor = ad_builder_at(builder, b);
    int exponent;
    if (divisor->kind != AD_CONSTANT || fabs(frexp(divisor->constant, &exponent)) != 0.5 ||
        !isnormal(1 / divisor->constant))
        return UNFOLDED;
    return ad_emit_binary(builder, AD_OP_MUL, a, ad_emit_constant(builder, 1 / divisor->constant));
}

/* A constant condition picks its side, and a negated one swaps the two. */
static ad_ref fold_select(ad_builder *builder, ad_ref condition, ad_ref a, ad_ref b)
{
    const ad_instr test = *ad_builder_at(builder, condition);
    if (a == b)
        return a;
    if (test.kind == AD_CONSTANT)
        return test.constant != 0 ? a : b;
    if (ad_applies(&test, AD_OP_NOT) ||
        (ad_applies(&test, AD_OP_EQ) && test.args[1] == AD_REF_ZERO &&
         is_truth(builder, test.args[0])))
        return ad_emit_op(builder, AD_OP_SELECT, test.args[0], b, a);
    return UNFOLDED;
}

/* For and and or. A constant either decides the result, or leaves it to the other operand. */
static ad_ref fold_logic(ad_builder *builder, ad_op op, ad_ref a, ad_ref b)
{
    const ad_instr *right = ad_builder_at(builder, b);
    if (right->kind != AD_CONSTANT)
        return a == b && is_truth(builder, a) ? a : UNFOLDED;
    if ((right->constant != 0) == (op == AD_OP_OR))
        return ad_emit_constant(builder, op == AD_OP_OR);
    return ad_emit_binary(builder, AD_OP_NE, a, AD_REF_ZERO);
}

/* For eq, ne and same, when they compare a truth value with 0 or 1. That is the truth value itself,
 * or its opposite. */
static ad_ref fold_test(ad_builder *builder, ad_op op, ad_ref a, ad_ref b)
{
    if (!is_truth(builder, a))
        return UNFOLDED;
    if (op == AD_OP_NE ? b == AD_REF_ZERO : is_constant(builder, b, 1))
        return a;
    if (op == AD_OP_NE || b != AD_REF_ZERO)
        return UNFOLDED;
    const ad_instr test = *ad_builder_at(builder, a);
    if (ad_applies(&test, AD_OP_EQ) || ad_applies(&test, AD_OP_NE))
        return ad_emit_binary(builder, test.op == AD_OP_EQ ? AD_OP_NE : AD_OP_EQ, test.args[0],
                              test.args[1]);
    return op == AD_OP_SAME ? ad_emit_binary(builder, AD_OP_EQ, a, AD_REF_ZERO) : UNFOLDED;
}

/* Writes a small constant power as the products that ad_power would form, since its loop does not
 * run on SIMD lanes. Function form keeps the powi, whose derivative is simpler. */
static ad_ref fold_power(ad_builder *builder, ad_ref x, ad_ref exponent)
{
    const ad_instr n = *ad_builder_at(builder, exponent);
    if (builder->ir.form == AD_FORM_FUNCTION || n.kind != AD_CONSTANT ||
        !(fabs(n.constant) <= AD_SMALL_EXPONENT))
        return UNFOLDED;
    const ad_ref one = ad_emit_constant(builder, 1);
    ad_ref power = one;
    for (int bits = (int)fabs(n.constant); bits; bits >>= 1) {
        if (bits & 1)
            power = ad_emit_binary(builder, AD_OP_MUL, power, x);
        x = ad_emit_binary(builder, AD_OP_MUL, x, x);
    }
    return n.constant < 0 ? ad_emit_binary(builder, AD_OP_DIV, one, power) : power;
}

/* Each identity leads to simpler operands, so the recursion is a few calls deep. */
static ad_ref fold(ad_builder *builder, ad_op op, ad_ref a, ad_ref b, ad_ref c)
{
    if (op == AD_OP_ADD || op == AD_OP_SUB)
        return fold_sum(builder, op, a, b);
    if (op == AD_OP_MUL || op == AD_OP_MULZ)
        return fold_product(builder, op, a, b);
    if (op == AD_OP_DIV)
        return fold_quotient(builder, a, b);
    if (op == AD_OP_NEG && ad_applies(ad_builder_at(builder, a), AD_OP_NEG))
        return ad_builder_at(builder, a)->args[0];
    if (op == AD_OP_SELECT)
        return fold_select(builder, a, b, c);
    if (op == AD_OP_AND || op == AD_OP_OR)
        return fold_logic(builder, op, a, b);
    if (op == AD_OP_EQ || op == AD_OP_NE || op == AD_OP_SAME)
        return fold_test(builder, op, a, b);
    if (op == AD_OP_NOT)
        return ad_emit_binary(builder, AD_OP_EQ, a, AD_REF_ZERO);
    return op == AD_OP_POWI ? fold_power(builder, a, b) : UNFOLDED;
}

ad_ref ad_emit_op(ad_builder *builder, ad_op op, ad_ref a, ad_ref b, ad_ref c)
{
    const ad_instr *x = ad_builder_at(builder, a), *y = ad_builder_at(builder, b),
                   *z = ad_builder_at(builder, c);
    const bool a_is_constant = x->kind == AD_CONSTANT, b_is_constant = y->kind == AD_CONSTANT;
    if (a_is_constant && b_is_constant && z->kind == AD_CONSTANT)
        return ad_emit_constant(builder, ad_op_value(op, x->constant, y->constant, z->constant));
    /* A commutative operation takes a constant last, and other operands in the order of the code,
     * so that a + b and b + a are merged. */
    const bool swap = ad_op_has(op, AD_COMMUTES) && (a_is_constant || (!b_is_constant && a > b));
    const ad_instr instr = {.kind = AD_APPLY,
                            .op = op,
                            .args = {swap ? b : a, swap ? a : b, c},
                            .marks = builder->marks ? builder->marks & ad_op_marks(op) : 0};
    const ad_ref folded = fold(builder, op, instr.args[0], instr.args[1], c);
    if (folded != UNFOLDED)
        return folded;
    if (builder->ir.form != AD_FORM_FUNCTION && ad_ops[op].composite)
        return ad_emit_composite(builder, op, instr.args);
    return ad_emit(builder, instr);
}
