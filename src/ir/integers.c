/* The table of integer operations, their folding, and the conversions: see integers.h. */
#include "ir/integers.h"

#include "ir/ranges.h"

/* No identity applies. This cannot be AD_REF_NONE, since a fold may well give the constant 0. */
#define UNFOLDED UINT32_MAX

/* A row's NONE, for an operand that it does not take. */
#define AD_NONE AD_F64
#define COUNT_NONE 0
#define COUNT_F64 1
#define COUNT_BOOL 1
#define COUNT_I64 1
#define ARITY(a, b, c) (COUNT_##a + COUNT_##b + COUNT_##c)
#define TYPES(a, b, c) AD_##a, AD_##b, AD_##c

const ad_integer_op_info ad_integer_ops[AD_INT_COUNT] = {
#define INTEGER(NAME, its_name, RESULT, types, value)                                              \
    [AD_INT_##NAME] = {.name = #its_name,                                                          \
                       .arity = ARITY types,                                                       \
                       .result = AD_##RESULT,                                                      \
                       .operands = {TYPES types}},
#include "ops/integers.def"
};

/* The member of ad_scalar that holds each type. */
#define AS_F64(x) (x).real
#define AS_BOOL(x) (x).real
#define AS_I64(x) (x).integer
#define AS_NONE(x) 0
#define OPERANDS(A, B, C) (AS_##A(a), AS_##B(b), AS_##C(c))

ad_scalar ad_integer_op_value(ad_integer_op op, ad_scalar a, ad_scalar b, ad_scalar c)
{
    ad_scalar y = {0};
    switch (op) {
#define INTEGER(NAME, name, RESULT, types, value)                                                  \
    case AD_INT_##NAME:                                                                            \
        AS_##RESULT(y) = ad_##name OPERANDS types;                                                 \
        break;
#include "ops/integers.def"
    case AD_INT_COUNT:
        break;
    }
    return y;
}

ad_ref ad_emit_integer_constant(ad_builder *builder, int64_t value)
{
    return ad_emit(builder, (ad_instr){.kind = AD_INTEGER_CONSTANT, .integer = value});
}

/* Brings constants to the outside of a sum, where they add up: (i + 2) + 3 is i + 5. */
static ad_ref fold_offset(ad_builder *builder, ad_ref a, int64_t offset)
{
    const ad_instr inner = *ad_builder_at(builder, a),
                   *last = ad_builder_at(builder, inner.args[1]);
    if (!offset)
        return a;
    if (!ad_applies_integer(&inner, AD_INT_ADD) || !ad_is_constant(last))
        return UNFOLDED;
    const ad_ref total = ad_emit_integer_constant(builder, ad_iadd(last->integer, offset, 0));
    return ad_emit_integer(builder, AD_INT_ADD, inner.args[0], total);
}

/* For the operations that order two integers, where their ranges settle it. */
static ad_ref fold_order(ad_builder *builder, ad_integer_op op, ad_ref a, ad_ref b)
{
    const ad_range_of_value x = ad_ir_range(&builder->ir, a), y = ad_ir_range(&builder->ir, b);
    const bool never_above = a == b || x.most <= y.least, never_below = a == b || x.least >= y.most;
    if (op == AD_INT_MIN || op == AD_INT_MAX) {
        if (!never_above && !never_below)
            return UNFOLDED;
        return never_above == (op == AD_INT_MIN) ? a : b;
    }
    const bool holds = op == AD_INT_LT ? x.most < y.least : never_above;
    const bool fails = op == AD_INT_LT ? never_below : x.least > y.most;
    return holds || fails ? ad_emit_constant(builder, holds) : UNFOLDED;
}

static ad_ref fold(ad_builder *builder, ad_integer_op op, ad_ref a, ad_ref b, ad_ref c)
{
    const ad_instr x = *ad_builder_at(builder, a), y = *ad_builder_at(builder, b);
    const bool by_one = ad_is_constant(&y) && y.integer == 1;
    switch (op) {
    case AD_INT_ADD:
        return ad_is_constant(&y) ? fold_offset(builder, a, y.integer) : UNFOLDED;
    case AD_INT_SUB:
        if (!ad_is_constant(&y))
            return a == b ? AD_REF_ZERO : UNFOLDED;
        return ad_emit_integer(builder, AD_INT_ADD, a,
                               ad_emit_integer_constant(builder, ad_isub(0, y.integer, 0)));
    case AD_INT_MUL:
        return by_one ? a : b == AD_REF_ZERO ? AD_REF_ZERO : UNFOLDED;
    case AD_INT_DIV:
        return by_one ? a : UNFOLDED;
    case AD_INT_MIN:
    case AD_INT_MAX:
    case AD_INT_LT:
    case AD_INT_LE:
        return fold_order(builder, op, a, b);
    case AD_INT_SELECT:
        if (x.kind == AD_CONSTANT)
            return x.constant != 0 ? b : c;
        return b == c ? b : UNFOLDED;
    default:
        return UNFOLDED;
    }
}

ad_ref ad_emit_integer_op(ad_builder *builder, ad_integer_op op, ad_ref a, ad_ref b, ad_ref c)
{
    if (builder->status != AD_OK)
        return AD_REF_FAILED;
    const ad_instr *x = ad_builder_at(builder, a), *y = ad_builder_at(builder, b),
                   *z = ad_builder_at(builder, c);
    if (ad_is_constant(x) && ad_is_constant(y) && ad_is_constant(z)) {
        const ad_scalar value = ad_integer_op_value(op, (ad_scalar){.integer = x->integer},
                                                    (ad_scalar){.integer = y->integer},
                                                    (ad_scalar){.integer = z->integer});
        return ad_integer_ops[op].result == AD_I64
                   ? ad_emit_integer_constant(builder, value.integer)
                   : ad_emit_constant(builder, value.real);
    }
    /* As for real numbers, a commutative operation takes a constant last. */
    const bool commutes = op == AD_INT_ADD || op == AD_INT_MUL || op == AD_INT_MIN ||
                          op == AD_INT_MAX || op == AD_INT_EQ;
    const bool swap = commutes && (ad_is_constant(x) || (!ad_is_constant(y) && a > b));
    const ad_instr instr = {
        .kind = AD_INTEGER, .op = (ad_op)op, .args = {swap ? b : a, swap ? a : b, c}};
    const ad_ref folded = fold(builder, op, instr.args[0], instr.args[1], c);
    return folded != UNFOLDED ? folded : ad_emit(builder, instr);
}

static bool is_exact_integer(const ad_builder *builder, ad_ref value)
{
    return ad_range_is_exact_integer(ad_ir_range(&builder->ir, value));
}

/* Gives the integer operation that does what a real one does to whole numbers, or AD_INT_COUNT. */
static ad_integer_op counterpart(ad_op op)
{
    switch (op) {
    case AD_OP_ADD:
        return AD_INT_ADD;
    case AD_OP_SUB:
        return AD_INT_SUB;
    case AD_OP_MUL:
        return AD_INT_MUL;
    case AD_OP_FMIN:
        return AD_INT_MIN;
    case AD_OP_FMAX:
        return AD_INT_MAX;
    default:
        return AD_INT_COUNT;
    }
}

/* The recursion is shallow, because ad_ir_range knows nothing of a long chain. */
ad_ref ad_emit_to_integer(ad_builder *builder, ad_ref value)
{
    const ad_instr instr = *ad_builder_at(builder, value);
    if (instr.type == AD_I64 || builder->status != AD_OK)
        return value;
    const ad_ref *x = instr.args;
    if (ad_applies_integer(&instr, AD_INT_TO_REAL) && is_exact_integer(builder, value))
        return x[0];
    const bool is_fma = ad_applies(&instr, AD_OP_FMA);
    const bool is_integer_arithmetic =
        instr.kind == AD_APPLY && (is_fma || counterpart(instr.op) != AD_INT_COUNT) &&
        is_exact_integer(builder, value) && is_exact_integer(builder, x[0]) &&
        is_exact_integer(builder, x[1]) && is_exact_integer(builder, x[2]);
    if (!is_integer_arithmetic)
        return ad_emit_integer(builder, AD_INT_FROM_REAL, value, AD_REF_UNUSED);
    const ad_ref a = ad_emit_to_integer(builder, x[0]), b = ad_emit_to_integer(builder, x[1]);
    const ad_ref y = ad_emit_integer(builder, is_fma ? AD_INT_MUL : counterpart(instr.op), a, b);
    return is_fma ? ad_emit_integer(builder, AD_INT_ADD, y, ad_emit_to_integer(builder, x[2])) : y;
}

ad_ref ad_emit_to_real(ad_builder *builder, ad_ref value)
{
    return ad_builder_at(builder, value)->type == AD_I64
               ? ad_emit_integer(builder, AD_INT_TO_REAL, value, AD_REF_UNUSED)
               : value;
}

void ad_emit_check(ad_builder *builder, ad_ref condition, ad_item_status status)
{
    const ad_instr *test = ad_builder_at(builder, condition);
    if (test->kind != AD_CONSTANT || test->constant == 0)
        ad_emit(builder, (ad_instr){.kind = AD_CHECK, .args = {condition}, .status = status});
}

ad_ref ad_emit_checked_integer(ad_builder *builder, ad_ref value, int64_t least, int64_t most,
                               ad_item_status status)
{
    if (builder->status != AD_OK)
        return AD_REF_FAILED;
    const ad_ref integer = ad_emit_to_integer(builder, value);
    const ad_ref raised =
        ad_emit_integer(builder, AD_INT_MAX, integer, ad_emit_integer_constant(builder, least));
    const ad_ref clamped =
        ad_emit_integer(builder, AD_INT_MIN, raised, ad_emit_integer_constant(builder, most));
    if (!is_exact_integer(builder, value)) {
        /* One comparison catches a fraction, a NaN and a number out of range. */
        const ad_ref back = ad_emit_to_real(builder, clamped);
        ad_emit_check(builder,
                      ad_emit_binary(builder, AD_OP_EQ, back, ad_emit_to_real(builder, value)),
                      status);
    } else if (clamped != integer) {
        ad_emit_check(builder, ad_emit_integer(builder, AD_INT_EQ, clamped, integer), status);
    }
    return clamped;
}
