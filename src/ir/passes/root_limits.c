/* A root has an infinite slope at 0, and an even function of it has the slope 0 there. The chain
 * rule can only give NaN for the two, though together they are smooth. This pass finds such pairs
 * before a derivative is taken, and writes the outer function in terms of the root's square:
 *
 *     r = sqrt(q)                r = sqrt(q)
 *     y = r * r          ->      y = attach(stop_gradient(r * r), q, 1)
 *
 * Values keep their bits. The roots are sqrt, acos and acosh, and also fabs, hypot and norms, whose
 * slopes are finite but whose curvatures are not. The outer functions are squares, cos and cosh.
 * Factors may stand between the two, as in cos(k * r). tape/singular.c takes the same limits for
 * the tape's first derivatives.
 *
 * undone_powers.c handles the opposite order, as in cbrt(x^3). */
#include "ir/passes/passes.h"
#include "ir/singular.h"
#include "ir/symbolic.h"

/* How deep the patterns are searched. The time is exponential in this depth. */
enum {
    MOST_FACTORS = 3 /* enough for 0.5 * k * r / s */
};

typedef struct rewrite {
    ad_builder *builder;
    const ad_instr *code;
    ad_ref *names;
} rewrite;

bool ad_is_norm(const ad_instr *code, ad_ref i)
{
    return ad_applies(&code[i], AD_OP_ATTACH) && ad_applies(&code[code[i].args[2]], AD_OP_UNIT);
}

static bool is_power(const ad_instr *code, ad_ref i, double exponent)
{
    return (ad_applies(&code[i], AD_OP_POW) || ad_applies(&code[i], AD_OP_POWI)) &&
           ad_constant_exponent(code, i) == exponent;
}

/* Whether instruction i is one of the roots that the top of this file lists. */
static bool is_root(const ad_instr *code, ad_ref i)
{
    const ad_op op = code[i].op;
    return code[i].kind == AD_APPLY &&
           (op == AD_OP_SQRT || op == AD_OP_ACOS || op == AD_OP_ACOSH || op == AD_OP_FABS ||
            op == AD_OP_HYPOT || is_power(code, i, 0.5) || ad_is_norm(code, i));
}

/* Whether two instructions apply one operation to the same operands. Equal roots are not merged in
 * code that keeps its duplicates. */
static bool is_same(const ad_instr *a, const ad_instr *b)
{
    return ad_applies(a, b->op) && a->args[0] == b->args[0] && a->args[1] == b->args[1] &&
           a->args[2] == b->args[2];
}

/* Looks for a root among the factors of a value, through at most `factors` operations. Unless
 * `wanted` is AD_REF_NONE, the root must equal that one. Returns it, or AD_REF_NONE. */
static ad_ref find_root(const ad_instr *code, ad_ref value, ad_ref wanted, int factors)
{
    if (wanted != AD_REF_NONE ? is_same(&code[value], &code[wanted]) : is_root(code, value))
        return value;
    ad_ref root = AD_REF_NONE;
    for (int k = 0; factors && root == AD_REF_NONE && k < ad_factor_count(&code[value]); k++)
        root = find_root(code, code[value].args[k], wanted, factors - 1);
    return root;
}

ad_ref ad_root_within(const ad_instr *code, ad_ref value)
{
    return find_root(code, value, AD_REF_NONE, MOST_FACTORS);
}

ad_ref ad_root_under(const ad_instr *code, ad_ref i)
{
    const ad_instr *instr = &code[i];
    if (instr->kind != AD_APPLY || instr->derivative_only)
        return AD_REF_NONE;
    if (instr->op == AD_OP_COS || instr->op == AD_OP_COSH || is_power(code, i, 2))
        return ad_root_within(code, instr->args[0]);
    for (int k = 0; (instr->op == AD_OP_MUL || instr->op == AD_OP_FMA) && k < 2; k++) {
        const ad_ref root = ad_root_within(code, instr->args[k]);
        if (root != AD_REF_NONE &&
            find_root(code, instr->args[1 - k], root, MOST_FACTORS) != AD_REF_NONE)
            return root;
    }
    return AD_REF_NONE;
}

/* A value of the old code, as an expression of the new. */
#define NAMED(ref) AD_EXPR(r->names[ref])

/* Writes a value that is a multiple of the root again, with `instead` in the root's place. */
static ad_expr substitute(const rewrite *r, ad_ref value, ad_ref root, ad_expr instead, int factors)
{
    ad_builder *builder = r->builder;
    const ad_instr *instr = &r->code[value];
    if (is_same(instr, &r->code[root]))
        return instead;
    const int k = find_root(r->code, instr->args[0], root, factors - 1) != AD_REF_NONE ? 0 : 1;
    ad_instr renamed = ad_instr_renamed(*instr, r->names);
    renamed.args[k] = substitute(r, instr->args[k], root, instead, factors - 1).ref;
    return AD_EXPR(ad_emit_op(builder, instr->op, renamed.args[0], renamed.args[1], AD_REF_UNUSED));
}

/* A slope that is known only at one point of x, with its own derivative `curvature` there. Higher
 * derivatives are NaN. */
static ad_expr limit(ad_expr x, double slope, double curvature)
{
    ad_builder *builder = x.builder;
    return ATTACH(K(slope), x, ATTACH(K(curvature), x, K(NAN)));
}

/* Writes the square of a root in a form that is smooth where the root is 0. */
static ad_expr square_of_root(const rewrite *r, ad_ref root)
{
    ad_builder *builder = r->builder;
    const ad_instr *instr = &r->code[root];
    const ad_expr a = NAMED(instr->args[0]), b = NAMED(instr->args[1]), y = NAMED(root);
    if (instr->op == AD_OP_SQRT || instr->op == AD_OP_POW)
        return a;
    if (instr->op == AD_OP_FABS)
        return MUL(a, a);
    if (instr->op == AD_OP_HYPOT)
        return ADD(MUL(a, a), MUL(b, b));
    if (instr->op == AD_OP_ATTACH) {
        ad_expr total = K(0);
        for (ad_ref i = root; ad_is_norm(r->code, i); i = r->code[i].args[0])
            total = ADD(total, MUL(NAMED(r->code[i].args[1]), NAMED(r->code[i].args[1])));
        return total;
    }
    /* With h = a - 1, acosh(a)^2 is 2 h - h^2 / 3 + ..., and acos(a)^2 is its negative. */
    const double sign = instr->op == AD_OP_ACOSH ? 1 : -1;
    const ad_expr slope = AD_EXPR(ad_emit_slope(
        builder, instr->op, (ad_ref[]){a.ref, AD_REF_UNUSED, AD_REF_UNUSED}, y.ref, 0));
    return ATTACH(STOP_GRADIENT(MUL(y, y)), a,
                  IF(EQ(a, K(1)), limit(a, 2 * sign, -2 * sign / 3), MUL(ADD(y, y), slope)));
}

/* Gives instruction i, an even function of the root, its derivatives by way of the root's
 * square. */
static ad_expr with_limit(const rewrite *r, ad_ref i, ad_ref root)
{
    ad_builder *builder = r->builder;
    const ad_instr *instr = &r->code[i];
    const bool is_product = instr->op == AD_OP_MUL || instr->op == AD_OP_FMA;
    ad_expr square = square_of_root(r, root);
    /* (a r) (b r) is b (a r^2), and the operand a r of a square, cos or cosh counts twice. */
    square = substitute(r, instr->args[0], root, square, MOST_FACTORS);
    square = substitute(r, instr->args[is_product ? 1 : 0], root, square, MOST_FACTORS);
    if (instr->op == AD_OP_FMA)
        square = ADD(square, NAMED(instr->args[2]));
    ad_expr slope = K(1);
    if (instr->op == AD_OP_COS || instr->op == AD_OP_COSH) {
        /* If s is the square of the operand, cosh is 1 + s / 2 + s^2 / 24 + ..., and cos is the
         * same with alternating signs. */
        const ad_expr a = NAMED(instr->args[0]);
        const double half = instr->op == AD_OP_COS ? -0.5 : 0.5;
        slope = IF(EQ(a, K(0)), limit(square, half, 1.0 / 12),
                   MUL(K(half), DIV(instr->op == AD_OP_COS ? SIN(a) : SINH(a), a)));
    }
    return ATTACH(STOP_GRADIENT(NAMED(i)), square, slope);
}

static bool needs_rewriting(const ad_instr *code, size_t length)
{
    for (ad_ref i = 1; i < length; i++)
        if (ad_root_under(code, i) != AD_REF_NONE)
            return true;
    return false;
}

ad_status ad_ir_take_limits(const ad_ir *function, ad_ir *rewritten)
{
    const ad_instr *code = function->code.items;
    const size_t length = function->code.count;
    if (!needs_rewriting(code, length))
        return ad_ir_flag_undone_powers(function, rewritten);
    AD_SCOPED_BUILDER builder = ad_builder_new(function);
    AD_SCOPED ad_ref *names = ad_array_new(length, sizeof *names);
    if (!names)
        return ad_fail_memory();
    const rewrite r = {.builder = &builder, .code = code, .names = names};
    for (ad_ref i = 1; i < length; i++) {
        names[i] = ad_emit_copy(&builder, &code[i], names);
        const ad_ref root = ad_root_under(code, i);
        if (root != AD_REF_NONE)
            names[i] = with_limit(&r, i, root).ref;
    }
    AD_TRY(ad_builder_finish(&builder, "root_limits", rewritten));
    return ad_ir_flag_undone_powers(rewritten, rewritten);
}
