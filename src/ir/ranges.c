/* Interval arithmetic, by recursion over the operands: see ranges.h. */
#include "ir/ranges.h"

#include "ir/integers.h"

#include <math.h>

enum {
    /* The instructions that one question may visit. Indices are short expressions, and without a
     * limit the recursion would take exponential time on a long chain. */
    MOST_VISITS = 48,
    /* The longest array of constants that a question scans, which takes a microsecond or two. */
    MOST_CONSTANTS = 1024,
    /* How deep a difference is taken apart. The time is exponential in these depths. */
    MOST_SUM_DEPTH = 4,
    MOST_CLAMPS = 2
};

typedef ad_range_of_value range;

static const range any_real = {.least = -INFINITY, .most = INFINITY, .may_be_nan = true};
static const range any_integer = {.least = -INFINITY, .most = INFINITY, .is_whole = true};

static bool is_bounded(range x)
{
    return isfinite(x.least) && isfinite(x.most);
}

bool ad_range_is_exact_integer(range x)
{
    return x.is_whole && !x.may_be_nan && is_bounded(x);
}

static range whole(double least, double most)
{
    return (range){.least = least, .most = most, .is_whole = true};
}

static range either(range a, range b)
{
    return (range){.least = fmin(a.least, b.least),
                   .most = fmax(a.most, b.most),
                   .may_be_nan = a.may_be_nan || b.may_be_nan,
                   .is_whole = a.is_whole && b.is_whole};
}

/* For add, sub and mul. The bounds of fractions are rounded outwards to whole numbers, so that they
 * hold in any rounding direction. */
static range arithmetic(ad_op op, range a, range b)
{
    range y = any_real;
    y.is_whole = a.is_whole && b.is_whole;
    if (!is_bounded(a) || !is_bounded(b))
        return y;
    y = (range){.least = INFINITY,
                .most = -INFINITY,
                .may_be_nan = a.may_be_nan || b.may_be_nan,
                .is_whole = y.is_whole};
    const double xs[] = {floor(a.least), ceil(a.most)}, ys[] = {floor(b.least), ceil(b.most)};
    for (int corner = 0; corner < 4; corner++) {
        const double value = ad_op_value(op, xs[corner / 2], ys[corner % 2], 0);
        y.least = fmin(y.least, value);
        y.most = fmax(y.most, value);
    }
    return y;
}

/* For fmin and fmax, which give the other operand where one is NaN. */
static range extreme(ad_op op, range a, range b)
{
    range y = {.least = ad_op_value(op, a.least, b.least, 0),
               .most = ad_op_value(op, a.most, b.most, 0),
               .is_whole = a.is_whole && b.is_whole};
    if (a.may_be_nan)
        y = either(y, b);
    if (b.may_be_nan)
        y = either(y, a);
    y.may_be_nan = a.may_be_nan && b.may_be_nan;
    return y;
}

static range range_of(const ad_ir *ir, ad_ref value, int *visits);

static range range_of_operation(const ad_ir *ir, const ad_instr *instr, int *visits)
{
    const ad_op op = instr->op;
    if (op == AD_OP_SELECT) {
        const range b = range_of(ir, instr->args[1], visits);
        return either(b, range_of(ir, instr->args[2], visits));
    }
    if (!ad_op_has(op, AD_POLYNOMIAL | AD_ROUNDS) && op != AD_OP_FMIN && op != AD_OP_FMAX)
        return any_real;
    /* A constant is the second operand, and is read first so that the limit cannot hide it. */
    const range b = range_of(ir, instr->args[1], visits), a = range_of(ir, instr->args[0], visits);
    if (ad_op_has(op, AD_ROUNDS))
        return (range){.least = floor(a.least),
                       .most = ceil(a.most),
                       .may_be_nan = a.may_be_nan,
                       .is_whole = true};
    if (op == AD_OP_FMIN || op == AD_OP_FMAX)
        return extreme(op, a, b);
    if (op == AD_OP_NEG)
        return arithmetic(AD_OP_SUB, whole(0, 0), a);
    if (op != AD_OP_FMA)
        return arithmetic(op, a, b);
    const range product = arithmetic(AD_OP_MUL, a, b);
    if (fmax(-product.least, product.most) >= AD_EXACT_INTEGER_LIMIT)
        return any_real;
    return arithmetic(AD_OP_ADD, product, range_of(ir, instr->args[2], visits));
}

static range range_of_integer_op(const ad_ir *ir, const ad_instr *instr, int *visits)
{
    const range b = range_of(ir, instr->args[1], visits);
    const ad_integer_op op = ad_integer_op_of(instr);
    if (op == AD_INT_SELECT)
        return either(b, range_of(ir, instr->args[2], visits));
    const range a = range_of(ir, instr->args[0], visits);
    switch (op) {
    case AD_INT_ADD:
        return arithmetic(AD_OP_ADD, a, b);
    case AD_INT_SUB:
        return arithmetic(AD_OP_SUB, a, b);
    case AD_INT_MUL: {
        /* A product that wraps around does not keep even its sign. */
        const range product = arithmetic(AD_OP_MUL, a, b);
        return fmax(-product.least, product.most) < 0x1p62 ? product : any_integer;
    }
    case AD_INT_DIV:
        if (b.least == b.most && b.least > 0 && is_bounded(a))
            return whole((double)ad_idiv((int64_t)a.least, (int64_t)b.least, 0),
                         (double)ad_idiv((int64_t)a.most, (int64_t)b.least, 0));
        return either(a, whole(0, 0));
    case AD_INT_MOD:
        return whole(0, fmax(b.most - 1, 0));
    case AD_INT_MIN:
        return extreme(AD_OP_FMIN, a, b);
    case AD_INT_MAX:
        return extreme(AD_OP_FMAX, a, b);
    case AD_INT_FROM_REAL:
        return a.may_be_nan || !is_bounded(a) ? any_integer : whole(trunc(a.least), trunc(a.most));
    default:
        return a;
    }
}

/* Within the loop, its counter lies below the upper bound. Afterwards it may equal either bound. */
static range range_of_counter(const ad_ir *ir, const ad_instr *loop, bool is_final, int *visits)
{
    const range lower = range_of(ir, loop->args[AD_LOWER_BOUND], visits);
    const range upper = range_of(ir, loop->args[AD_UPPER_BOUND], visits);
    const double end = fmin(upper.most, lower.most + loop->size);
    return whole(lower.least, is_final ? fmax(end, lower.most) : fmax(end - 1, lower.least));
}

static range range_of_constants(const ad_ir *ir, const ad_instr *array)
{
    const double *numbers = ir->constants.items + array->column;
    range all = whole(INFINITY, -INFINITY);
    for (uint32_t k = 0; k < array->size; k++) {
        /* Only an index is worth the rest of the scan. */
        if (numbers[k] != floor(numbers[k]))
            return any_real;
        all.least = AD_MIN(all.least, numbers[k]);
        all.most = AD_MAX(all.most, numbers[k]);
    }
    return all;
}

static range unrounded_range_of(const ad_ir *ir, const ad_instr *instr, int *visits)
{
    if (ad_is_constant(instr)) {
        const double x = instr->kind == AD_CONSTANT ? instr->constant : (double)instr->integer;
        return isnan(x) ? any_real : (range){.least = x, .most = x, .is_whole = x == floor(x)};
    }
    if (instr->type == AD_BOOL)
        return whole(0, 1);
    if (++*visits > MOST_VISITS)
        return any_real;
    if (instr->kind == AD_APPLY)
        return range_of_operation(ir, instr, visits);
    if (instr->kind == AD_INTEGER)
        return range_of_integer_op(ir, instr, visits);
    if (instr->kind == AD_GET) {
        const ad_instr *array = &ir->code.items[instr->args[AD_THE_ARRAY]];
        if (array->kind == AD_CONSTANTS && array->size <= MOST_CONSTANTS)
            return range_of_constants(ir, array);
    }
    if (instr->kind == AD_LOOP)
        return range_of_counter(ir, instr, false, visits);
    if (instr->kind == AD_RESULT && ir->code.items[instr->args[AD_LINK]].kind == AD_LOOP)
        return range_of_counter(ir, &ir->code.items[instr->args[AD_LINK]], true, visits);
    if (ad_instr_has(instr, AD_READS_PORT) && ir->ports.items[instr->port].type == AD_INT32)
        return whole(INT32_MIN, INT32_MAX);
    return any_real;
}

static range range_of(const ad_ir *ir, ad_ref value, int *visits)
{
    const ad_instr *instr = &ir->code.items[value];
    range x = unrounded_range_of(ir, instr, visits);
    if (instr->type == AD_I64) {
        x.is_whole = true;
        x.may_be_nan = false;
    }
    /* Larger bounds may have been rounded, and so may be wrong. */
    if (!(fabs(x.least) < AD_EXACT_INTEGER_LIMIT))
        x.least = -INFINITY;
    if (!(fabs(x.most) < AD_EXACT_INTEGER_LIMIT))
        x.most = INFINITY;
    return x;
}

range ad_ir_range(const ad_ir *ir, ad_ref value)
{
    return range_of(ir, value, &(int){0});
}

/* A sum of multiples of integers. A term with the value AD_REF_NONE is a multiple of 1. */
typedef struct linear_form {
    size_t count;
    struct {
        ad_ref value;
        int64_t factor;
    } terms[2 << MOST_SUM_DEPTH];
} linear_form;

/* Adds a multiple of an integer. Like the code's own arithmetic, this wraps around. */
static void add_multiple(const ad_ir *ir, ad_ref value, int64_t factor, int depth,
                         linear_form *form)
{
    const ad_instr *instr = &ir->code.items[value], *last = &ir->code.items[instr->args[1]];
    const bool subtracts = ad_applies_integer(instr, AD_INT_SUB);
    if (depth && (subtracts || ad_applies_integer(instr, AD_INT_ADD))) {
        add_multiple(ir, instr->args[0], factor, depth - 1, form);
        add_multiple(ir, instr->args[1], subtracts ? ad_isub(0, factor, 0) : factor, depth - 1,
                     form);
        return;
    }
    if (depth && ad_applies_integer(instr, AD_INT_MUL) && ad_is_constant(last)) {
        add_multiple(ir, instr->args[0], ad_imul(factor, last->integer, 0), depth - 1, form);
        return;
    }
    if (ad_is_constant(instr)) {
        value = AD_REF_NONE;
        factor = ad_imul(factor, instr->integer, 0);
    }
    size_t t = 0;
    while (t < form->count && form->terms[t].value != value)
        t++;
    form->count = AD_MAX(form->count, t + 1);
    form->terms[t].value = value;
    form->terms[t].factor = ad_iadd(form->terms[t].factor, factor, 0);
}

static bool is_small(range x)
{
    return x.least > -AD_EXACT_INTEGER_LIMIT && x.most < AD_EXACT_INTEGER_LIMIT;
}

/* The form is right modulo 2^64, so it is right if both it and the two integers are small. */
static range range_after_cancelling(const ad_ir *ir, ad_ref a, ad_ref b)
{
    const range plain = arithmetic(AD_OP_SUB, ad_ir_range(ir, a), ad_ir_range(ir, b));
    if (!is_bounded(plain))
        return any_integer;
    linear_form form = {0};
    add_multiple(ir, a, 1, MOST_SUM_DEPTH, &form);
    add_multiple(ir, b, -1, MOST_SUM_DEPTH, &form);
    range sum = whole(0, 0);
    for (size_t t = 0; t < form.count; t++) {
        const double factor = (double)form.terms[t].factor;
        const bool is_known = form.terms[t].value == AD_REF_NONE || factor == 0;
        const range term =
            arithmetic(AD_OP_MUL, whole(factor, factor),
                       is_known ? whole(1, 1) : ad_ir_range(ir, form.terms[t].value));
        sum = arithmetic(AD_OP_ADD, sum, term);
        if (!is_small(term) || !is_small(sum))
            return is_small(plain) ? plain : any_integer;
    }
    return whole(fmax(sum.least, plain.least), fmin(sum.most, plain.most));
}

static bool is_clamp(const ad_instr *instr)
{
    return ad_applies_integer(instr, AD_INT_MIN) || ad_applies_integer(instr, AD_INT_MAX);
}

/* min(x, y) - b is min(x - b, y - b), and a - max(x, y) is min(a - x, a - y). */
static range range_of_difference(const ad_ir *ir, ad_ref a, ad_ref b, int clamps)
{
    const range direct = range_after_cancelling(ir, a, b);
    const bool is_first = is_clamp(&ir->code.items[a]);
    const ad_instr *clamp = &ir->code.items[is_first ? a : b];
    if (!clamps || !is_clamp(clamp))
        return direct;
    range sides[2];
    for (int k = 0; k < 2; k++)
        sides[k] = range_of_difference(ir, is_first ? clamp->args[k] : a,
                                       is_first ? b : clamp->args[k], clamps - 1);
    const bool takes_least = ad_applies_integer(clamp, AD_INT_MIN) == is_first;
    const range split = extreme(takes_least ? AD_OP_FMIN : AD_OP_FMAX, sides[0], sides[1]);
    return whole(fmax(split.least, direct.least), fmin(split.most, direct.most));
}

range ad_ir_range_of_difference(const ad_ir *ir, ad_ref a, ad_ref b)
{
    return range_of_difference(ir, a, b, MOST_CLAMPS);
}

static bool is_even(const ad_ir *ir, ad_ref integer, int *visits)
{
    const ad_instr *instr = &ir->code.items[integer];
    if (ad_is_constant(instr))
        return instr->integer % 2 == 0;
    if (instr->kind != AD_INTEGER || ++*visits > MOST_VISITS)
        return false;
    const ad_integer_op op = ad_integer_op_of(instr);
    if (op == AD_INT_MUL)
        return is_even(ir, instr->args[1], visits) || is_even(ir, instr->args[0], visits);
    return (op == AD_INT_ADD || op == AD_INT_SUB) && is_even(ir, instr->args[1], visits) &&
           is_even(ir, instr->args[0], visits);
}

bool ad_ir_is_even(const ad_ir *ir, ad_ref integer)
{
    return is_even(ir, integer, &(int){0});
}
