/* Finds the functions whose last bits decide something, and marks them AD_BIT_EXACT.
 *
 * Executors have fast versions of exp, log10 and the like, which may be a few ULP from libm's. That
 * is harmless until the value meets an edge: a step, a comparison, an integer, or the end of a
 * function's domain. There one ULP can turn 7 into 8, or 0 into NaN.
 *
 *     v1 = log10(x)          marked, since ceil follows
 *     v2 = ceil(v1)
 *     v3 = exp(y)            not marked: fmax is continuous, and the operand of sqrt is positive
 *     v4 = fmax(v2, sqrt(v3))
 *
 * A walk back from the effects finds the *demand* on each value: how much of it must be as libm
 * would give it. An approximate function is marked if all its bits are demanded. Rules about signs
 * keep demands from spreading, as at v3. The pass runs before differentiation, so a sweep that
 * computes a value again takes the same side of each edge.
 *
 * A region's condition and a loop's bounds are edges. An index is none in itself: its edge is the
 * rounding or comparison that made it, which may be marked AD_CONTINUOUS, as in an interpolation.
 */
#include "ir/passes/edges.h"

#include "ir/fixpoint.h"
#include "ir/integers.h"
#include "ir/passes/passes.h"
#include "ir/ranges.h"
#include "ir/verify.h"

#include <math.h>
#include <string.h>

/* How much of a value must be right. Each includes the ones before it, so they are compared. */
typedef enum demand {
    NOTHING,
    /* Whether it is exactly 0, because a pole lies there. Few programs go there, so this is taken
     * seriously only for a difference such as f(x) - y, which is expected to cancel. */
    POLE,
    SIGN, /* whether it is negative */
    ZERO, /* whether it is negative, and whether it is 0 */
    BITS  /* every bit */
} demand;
_Static_assert(NOTHING < POLE && POLE < SIGN && SIGN < ZERO && ZERO < BITS, "demands are ordered");

/* What an operation's own edges demand of its first two operands, however its value is used. */
static const demand edges[AD_OP_COUNT][2] = {[AD_OP_LT] = {BITS, BITS},
                                             [AD_OP_LE] = {BITS, BITS},
                                             [AD_OP_GT] = {BITS, BITS},
                                             [AD_OP_GE] = {BITS, BITS},
                                             [AD_OP_EQ] = {BITS, BITS},
                                             [AD_OP_NE] = {BITS, BITS},
                                             [AD_OP_SAME] = {BITS, BITS},
                                             [AD_OP_AND] = {ZERO, ZERO},
                                             [AD_OP_OR] = {ZERO, ZERO},
                                             [AD_OP_NOT] = {ZERO},
                                             [AD_OP_SELECT] = {ZERO},
                                             [AD_OP_FLOOR] = {BITS},
                                             [AD_OP_CEIL] = {BITS},
                                             [AD_OP_TRUNC] = {BITS},
                                             [AD_OP_ROUND] = {BITS},
                                             [AD_OP_RINT] = {BITS},
                                             [AD_OP_FMOD] = {BITS, BITS},
                                             [AD_OP_REMAINDER] = {BITS, BITS},
                                             [AD_OP_COPYSIGN] = {NOTHING, SIGN},
                                             [AD_OP_ATAN2] = {SIGN},
                                             [AD_OP_SQRT] = {SIGN},
                                             [AD_OP_POW] = {SIGN, BITS},
                                             [AD_OP_ASIN] = {BITS},
                                             [AD_OP_ACOS] = {BITS},
                                             [AD_OP_ACOSH] = {BITS},
                                             [AD_OP_ATANH] = {BITS},
                                             [AD_OP_LOG1P] = {BITS},
                                             [AD_OP_NORMCDFINV] = {BITS},
                                             [AD_OP_DIV] = {NOTHING, POLE},
                                             [AD_OP_LOG] = {POLE},
                                             [AD_OP_LOG2] = {POLE},
                                             [AD_OP_LOG10] = {POLE},
                                             [AD_OP_LGAMMA] = {POLE},
                                             [AD_OP_TGAMMA] = {POLE},
                                             [AD_OP_DIGAMMA] = {POLE}};

/* How the sign of a value follows from those of its operands. */
typedef enum sign_rule {
    UNKNOWN,
    POSITIVE,      /* it is positive, whatever they are */
    MAGNITUDE,     /* it is never negative, and is 0 where they are */
    TRUTH,         /* it is 0 or 1; sign_rule_of gives this for every AD_BOOLEAN */
    SAME_AS_FIRST, /* the first one's sign decides it, and it is negative only if that is */
    PRODUCT,       /* their signs decide it, and it is negative only if one of them is */
    SIGNS_ALONE,   /* their signs decide it */
    SUM            /* it is negative only if one of them is */
} sign_rule;

static const sign_rule signs[AD_OP_COUNT] = {[AD_OP_EXP] = POSITIVE,
                                             [AD_OP_EXP2] = POSITIVE,
                                             [AD_OP_COSH] = POSITIVE,
                                             [AD_OP_ERFC] = POSITIVE,
                                             [AD_OP_SQRT] = MAGNITUDE,
                                             [AD_OP_HYPOT] = MAGNITUDE,
                                             [AD_OP_FABS] = MAGNITUDE,
                                             [AD_OP_SIGMOID] = POSITIVE,
                                             [AD_OP_SOFTPLUS] = POSITIVE,
                                             [AD_OP_NORMCDF] = POSITIVE,
                                             [AD_OP_NORMPDF] = POSITIVE,
                                             [AD_OP_STOP_GRADIENT] = SAME_AS_FIRST,
                                             [AD_OP_ATTACH] = SAME_AS_FIRST,
                                             [AD_OP_POW] = SAME_AS_FIRST,
                                             [AD_OP_POWI] = SAME_AS_FIRST,
                                             [AD_OP_LDEXP] = SAME_AS_FIRST,
                                             [AD_OP_CBRT] = SAME_AS_FIRST,
                                             [AD_OP_EXPM1] = SAME_AS_FIRST,
                                             [AD_OP_LOG1P] = SAME_AS_FIRST,
                                             [AD_OP_ATAN] = SAME_AS_FIRST,
                                             [AD_OP_SINH] = SAME_AS_FIRST,
                                             [AD_OP_TANH] = SAME_AS_FIRST,
                                             [AD_OP_ERF] = SAME_AS_FIRST,
                                             [AD_OP_MUL] = PRODUCT,
                                             [AD_OP_MULZ] = PRODUCT,
                                             [AD_OP_DIV] = PRODUCT,
                                             [AD_OP_FMAX] = PRODUCT,
                                             [AD_OP_FMIN] = PRODUCT,
                                             [AD_OP_NEG] = SIGNS_ALONE,
                                             [AD_OP_SELECT] = SIGNS_ALONE,
                                             [AD_OP_ADD] = SUM,
                                             [AD_OP_FMA] = SUM};

static sign_rule sign_rule_of(ad_op op)
{
    return ad_ops[op].flags & AD_BOOLEAN ? TRUTH : signs[op];
}

/* The code, and what is known of its signs. */
typedef struct walk {
    const ad_ir *ir;
    const bool *never_negative; /* by instruction */
} walk;

uint64_t ad_op_marks(ad_op op)
{
    const bool has_edge = edges[op][0] > POLE || edges[op][1] > POLE;
    return (ad_op_has(op, AD_APPROXIMATE) ? AD_BIT_EXACT : 0) | (has_edge ? AD_CONTINUOUS : 0);
}

static bool is_even_power(const walk *w, const ad_instr *instr)
{
    const ad_instr *second = &w->ir->code.items[instr->args[1]];
    if (instr->op == AD_OP_POWI || instr->op == AD_OP_POW)
        return second->kind == AD_CONSTANT && fmod(second->constant, 2) == 0;
    return instr->op == AD_OP_MUL && instr->args[0] == instr->args[1];
}

static bool has_negative_constant(const ad_ir *ir, const ad_instr *array)
{
    for (uint32_t e = 0; e < array->size; e++)
        if (signbit(ir->constants.items[array->column + e]))
            return true;
    return false;
}

/* The same question as is_never_negative, for the kinds other than AD_APPLY. For a carry or an
 * array, the answer is about what it holds at first. */
static bool holds_nothing_negative(const walk *w, ad_ref i)
{
    const ad_instr *instr = &w->ir->code.items[i];
    switch (instr->kind) {
    case AD_CONSTANT:
        return !signbit(instr->constant);
    case AD_CONSTANTS:
        return !has_negative_constant(w->ir, instr);
    case AD_ARRAY:
        return true;
    case AD_CARRY:
    case AD_GET:
        return w->never_negative[instr->args[0]];
    case AD_RESULT:
        return w->never_negative[instr->args[AD_LINK]];
    case AD_INTEGER:
        return instr->type != AD_I64 && ad_ir_range(w->ir, i).least >= 0;
    default:
        return false;
    }
}

/* Whether the value is known not to be negative, given that for the instructions before it. */
static bool is_never_negative(const walk *w, ad_ref i)
{
    const ad_instr *instr = &w->ir->code.items[i];
    if (instr->kind != AD_APPLY)
        return holds_nothing_negative(w, i);
    const bool a = w->never_negative[instr->args[0]], b = w->never_negative[instr->args[1]],
               c = w->never_negative[instr->args[2]];
    if (instr->op == AD_OP_FMAX)
        return a || b;
    if (instr->op == AD_OP_SELECT)
        return b && c;
    const sign_rule rule = sign_rule_of(instr->op);
    return rule == POSITIVE || rule == MAGNITUDE || rule == TRUTH || is_even_power(w, instr) ||
           (rule == SAME_AS_FIRST && a) || ((rule == PRODUCT || rule == SUM) && a && b && c);
}

static bool is_approximate(const ad_instr *instr)
{
    return instr->kind == AD_APPLY && ad_op_has(instr->op, AD_APPROXIMATE);
}

/* What a comparison demands of its operands. An error of a few ULP changes no test for a NaN or an
 * infinity, and a comparison with 0 needs only the sign. */
static demand asked_by_comparison(const walk *w, const ad_instr *instr)
{
    if (instr->args[0] == instr->args[1])
        return NOTHING;
    for (int k = 0; k < 2; k++) {
        const ad_instr *operand = &w->ir->code.items[instr->args[k]];
        if (operand->kind == AD_CONSTANT && (isinf(operand->constant) || operand->constant == 0))
            return operand->constant == 0 ? ZERO : NOTHING;
    }
    return BITS;
}

/* What the operation's own edges demand of operand k. It is nothing if they are out of reach, or
 * lie within a continuous function. */
static demand asked_by_edge(const walk *w, const ad_instr *instr, int k)
{
    const bool is_far_from_edge =
        (instr->op == AD_OP_LOG1P || instr->op == AD_OP_POW) && w->never_negative[instr->args[0]];
    return k == 2 || instr->marks & AD_CONTINUOUS || is_far_from_edge ? NOTHING
                                                                      : edges[instr->op][k];
}

/* What operand k of instruction i must have right, for the value to have what its users demand,
 * which is `wanted`. */
static demand asked_by_users(const walk *w, ad_ref i, int k, demand wanted)
{
    const ad_instr *code = w->ir->code.items, *instr = &code[i];
    const sign_rule rule = sign_rule_of(instr->op);
    if (wanted == NOTHING || (instr->op == AD_OP_ATTACH && k > 0))
        return NOTHING;
    if (instr->op == AD_OP_SELECT && k == 0)
        return wanted == BITS ? ZERO : NOTHING;
    if (wanted == BITS)
        return BITS;
    if (rule == POSITIVE || (wanted < ZERO && w->never_negative[i]))
        return NOTHING;
    if (rule == SUM ? w->never_negative[i] : rule != UNKNOWN)
        return wanted;
    if (wanted > POLE)
        return BITS;
    const bool cancels = instr->op == AD_OP_SUB && (is_approximate(&code[instr->args[0]]) ||
                                                    is_approximate(&code[instr->args[1]]));
    return cancels ? BITS : NOTHING;
}

/* Arithmetic on integers is exact, so it has no edge. Only cutting off a fraction is one. */
static demand asked_by_integer(const walk *w, const ad_instr *instr, demand wanted)
{
    const bool rounds =
        ad_applies_integer(instr, AD_INT_FROM_REAL) && !ad_ir_range(w->ir, instr->args[0]).is_whole;
    return rounds || wanted > POLE ? BITS : NOTHING;
}

/* The same question as asked_of_operand, for the kinds other than AD_APPLY. */
static demand asked_by_kind(const walk *w, const ad_instr *instr, int k, demand wanted)
{
    switch (instr->kind) {
    case AD_STORE:
    case AD_STORE_ARRAY:
        /* A store is no edge. If a loop stores to integers, its body has a trunc of its own. */
        return k == AD_VALUE ? NOTHING : BITS;
    case AD_INTEGER:
        return asked_by_integer(w, instr, wanted);
    case AD_CARRY:
    case AD_NEXT:
        return k == AD_VALUE ? wanted : NOTHING;
    case AD_RESULT:
        return wanted;
    case AD_IF:
    case AD_END:
    case AD_CHECK:
        return k == AD_VALUE ? ZERO : NOTHING;
    case AD_GET:
    case AD_SET:
        return k != AD_THE_INDEX ? wanted : wanted == BITS ? BITS : NOTHING;
    case AD_ADD_TO:
        if (k == AD_THE_INDEX)
            return wanted == BITS ? BITS : NOTHING;
        if (w->never_negative[instr->args[AD_THE_ARRAY]])
            return wanted;
        return wanted > POLE ? BITS : NOTHING;
    default:
        /* Bounds, rows, skips, guards, and the arguments of users' functions, which may branch. */
        return BITS;
    }
}

/* The whole demand of instruction i on its operand k, if `wanted` is that on its own value, or on
 * the carry or array that it assigns to. */
static demand asked_of_operand(const walk *w, ad_ref i, int k, demand wanted)
{
    const ad_instr *instr = &w->ir->code.items[i];
    if (instr->kind != AD_APPLY)
        return asked_by_kind(w, instr, k, wanted);
    /* A truth value is settled by its own edge, whatever its users want. */
    if (sign_rule_of(instr->op) == TRUTH) {
        if (instr->marks & AD_CONTINUOUS && wanted == NOTHING)
            return NOTHING;
        return edges[instr->op][0] == BITS ? asked_by_comparison(w, instr) : ZERO;
    }
    const demand own = asked_by_edge(w, instr, k), passed = asked_by_users(w, i, k, wanted);
    return AD_MAX(own, passed);
}

/* A carry or an array is taken to stay as it begins, until an assignment shows otherwise. */
static bool *find_never_negative(const ad_ir *ir)
{
    bool *never_negative = ad_array_new(ir->code.count, sizeof *never_negative);
    if (!never_negative)
        return NULL;
    memset(never_negative, true, ir->code.count * sizeof *never_negative);
    const walk w = {.ir = ir, .never_negative = never_negative};
    for (ad_fixpoint pass = ad_fixpoint_forwards(ir); ad_fixpoint_advance(&pass);) {
        const ad_instr *instr = &ir->code.items[pass.at];
        never_negative[pass.at] = never_negative[pass.at] && is_never_negative(&w, pass.at);
        const ad_ref assigned = ad_assigned_by(instr);
        if (assigned != AD_REF_NONE && never_negative[assigned] &&
            !never_negative[instr->args[ad_assigned_operand(instr)]]) {
            never_negative[assigned] = false;
            pass.repeat = true;
        }
    }
    return never_negative;
}

uint8_t *ad_ir_edge_operands(const ad_ir *ir)
{
    AD_SCOPED bool *never_negative = find_never_negative(ir);
    uint8_t *operands = never_negative ? ad_array_new(ir->code.count, sizeof *operands) : NULL;
    const walk w = {.ir = ir, .never_negative = never_negative};
    for (ad_ref i = 1; operands && i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        /* What is reduced or scattered is only stored, so the walk starts past that operand. */
        const bool only_stores = ad_instr_has(instr, AD_REDUCES | AD_SCATTERS);
        for (int k = only_stores ? AD_VALUE + 1 : 0; k < AD_MAX_OPERANDS; k++) {
            const demand asked = asked_of_operand(&w, i, k, NOTHING);
            if (asked >= (never_negative[instr->args[k]] ? ZERO : POLE))
                operands[i] |= (uint8_t)(1 << k);
        }
    }
    return operands;
}

ad_status ad_ir_mark_bit_exact(ad_ir *function)
{
    ad_instr *code = function->code.items;
    const size_t length = function->code.count;
    AD_SCOPED bool *never_negative = find_never_negative(function);
    AD_SCOPED uint8_t *demands = ad_array_new(length, sizeof *demands);
    if (!never_negative || !demands)
        return ad_fail_memory();
    const walk w = {.ir = function, .never_negative = never_negative};
    for (ad_fixpoint pass = ad_fixpoint_backwards(function); ad_fixpoint_advance(&pass);) {
        const ad_ref i = pass.at, assigned = ad_assigned_by(&code[i]);
        const demand wanted = demands[assigned != AD_REF_NONE ? assigned : i];
        if (wanted == BITS && is_approximate(&code[i]))
            code[i].marks |= AD_BIT_EXACT;
        for (int k = 0; k < AD_MAX_OPERANDS; k++) {
            const ad_ref operand = code[i].args[k];
            const demand asked =
                operand != AD_REF_ZERO ? asked_of_operand(&w, i, k, wanted) : NOTHING;
            if (asked > demands[operand]) {
                demands[operand] = (uint8_t)asked;
                pass.repeat |= ad_is_assignable(&code[operand]);
            }
        }
    }
    return ad_ir_check_pass(function, "edges");
}
