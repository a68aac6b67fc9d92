/* Defines ad_sin, ad_pow and the other public elementwise functions, by expanding ops/table.def.
 * Each computes the value and the partial derivatives that its row gives, and records a node. The
 * row's shape, such as UNARY, picks one of the macros whose names end in _FUNCTION. */
#include "ops/scalar.h"
#include "ops/singular.h"
#include "tape/record.h"
#include "tape/singular.h"
#include "tape/traps.h"

#include <adtape/branch.h>
#include <adtape/ops.h>

ad_real ad_refuse_number_(const char *what, double n)
{
    return ad_record_failure(
        ad_fail(AD_ERROR_ARGUMENT,
                "%s is %.17g, which its integer type cannot hold; round it, or cast it", what, n),
        NAN);
}

/* The body of a function with one or two operands. The row's formulas refer to a, b and y. A
 * derivative is computed only for an active operand, since it may cost as much as a logarithm. */
#define RECORD(NAME, shape, first, second, a_slope, b_slope)                                       \
    const ad_real left = (first), right = (second);                                                \
    const double a = left.value_, b = right.value_, y = AD_CALL_ROW(NAME, shape, a, b, 0);         \
    (void)b;                                                                                       \
    const double slopes[] = {left.id_ ? (a_slope) : 0, right.id_ ? (b_slope) : 0};                 \
    const ad_real node = ad_record_(AD_OP_##NAME, y, left, slopes[0], right, slopes[1]);           \
    return ad_op_singularities(AD_OP_##NAME, 0, NAN) & (AD_BRANCH_POINT | AD_POLE)                 \
               ? ad_singular_check(node, slopes, 2)                                                \
               : node

/* Defines name_held, the slow path that calls the function again with traps held: see traps.h. */
#define HELD_FUNCTION(NAME, name, ...)                                                             \
    __attribute__((cold, noinline)) static ad_real name##_held(ad_real first, ad_real second)      \
    {                                                                                              \
        ad_real y;                                                                                 \
        {                                                                                          \
            AD_HOLD_TRAPS_IF_ON;                                                                   \
            y = (name)(__VA_ARGS__);                                                               \
        }                                                                                          \
        ad_trap_for_value(AD_OP_##NAME, y.value_, first.value_, second.value_);                    \
        return y;                                                                                  \
    }

#define HOLD_TRAPS_IF_NEEDED(NAME, name, first, second)                                            \
    if (ad_must_hold_traps(AD_OP_##NAME, (first).value_, (second).value_))                         \
    return name##_held(first, second)

#define UNARY_FUNCTION(NAME, name, a_slope, ...)                                                   \
    HELD_FUNCTION(NAME, name, first)                                                               \
    ad_real(name)(ad_real operand)                                                                 \
    {                                                                                              \
        HOLD_TRAPS_IF_NEEDED(NAME, name, operand, ad_const(0));                                    \
        RECORD(NAME, UNARY, operand, ad_const(0), a_slope, 0);                                     \
    }

#define BINARY_FUNCTION(NAME, name, a_slope, b_slope, ...)                                         \
    HELD_FUNCTION(NAME, name, first, second)                                                       \
    ad_real(name)(ad_real first, ad_real second)                                                   \
    {                                                                                              \
        HOLD_TRAPS_IF_NEEDED(NAME, name, first, second);                                           \
        RECORD(NAME, BINARY, first, second, a_slope, b_slope);                                     \
    }

#define WITH_INT_FUNCTION(NAME, name, a_slope, ...)                                                \
    HELD_FUNCTION(NAME, name, first, (int)second.value_)                                           \
    ad_real(name)(ad_real operand, int n)                                                          \
    {                                                                                              \
        HOLD_TRAPS_IF_NEEDED(NAME, name, operand, ad_const(n));                                    \
        RECORD(NAME, BINARY, operand, ad_const(n), a_slope, 0);                                    \
    }

/* Records an operation with three operands. Where nothing is captured and the block has room, it
 * does what ad_record_node would at a fifth of the cost. */
AD_INLINE_ ad_real record_three(ad_op op, double y, const ad_real *x, const double *slopes)
{
    const uint64_t next = ad_thread_cursor_.next, used = next - ad_thread_cursor_.first;
    uint64_t distances[3];
    double slots[3];
    bool plain = ad_thread_cursor_.limit - next >= 2;
#pragma GCC unroll 3
    for (size_t k = 0; k < 3; k++) {
        plain &= !x[k].id_ || ad_is_recorded_(x[k].id_, next, used);
        distances[k] = x[k].id_ ? next + k / 2 - x[k].id_ : 0;
        slots[k] = x[k].id_ ? slopes[k] : x[k].value_;
    }
    if (!plain)
        return ad_record_node((int)op, y, &(ad_operands){x, 3}, 1, slopes);
    ad_append_(AD_CODE_EXTRA_OPERANDS, distances[0], slots[0], distances[1], slots[1]);
    return ad_make_real_(y, ad_append_((uint8_t)op, distances[2], slots[2], 0, 0));
}

#define TERNARY_FUNCTION(NAME, name, ...)                                                          \
    ad_real(name)(ad_real first, ad_real second, ad_real third)                                    \
    {                                                                                              \
        const double a = first.value_, b = second.value_, c = third.value_, y = NAME(a, b, c);     \
        if (!(first.id_ | second.id_ | third.id_))                                                 \
            return ad_const(y);                                                                    \
        return record_three(AD_OP_##NAME, y, (ad_real[]){first, second, third},                    \
                            (double[]){__VA_ARGS__});                                              \
    }

/* Rows of these shapes are used only inside derivative rules, and have no public function. */
#define INNER_1_FUNCTION(...)
#define INNER_2_FUNCTION(...)
#define INNER_3_FUNCTION(...)

#define PRIMITIVE(NAME, name, shape, cost, flags, value, ...)                                      \
    shape##_FUNCTION(NAME, ad_##name, __VA_ARGS__)
#define COMPOSITE PRIMITIVE
#include "ops/table.def"

/* The call of a row's public function on the operands x. */
#define UNARY_CASE(NAME, name)                                                                     \
    case AD_OP_##NAME:                                                                             \
        return (name)(x[0]);
#define BINARY_CASE(NAME, name)                                                                    \
    case AD_OP_##NAME:                                                                             \
        return (name)(x[0], x[1]);
#define WITH_INT_CASE(NAME, name)                                                                  \
    case AD_OP_##NAME:                                                                             \
        return (name)(x[0], (int)x[1].value_);
#define TERNARY_CASE(NAME, name)                                                                   \
    case AD_OP_##NAME:                                                                             \
        return (name)(x[0], x[1], x[2]);
#define INNER_1_CASE(...)
#define INNER_2_CASE(...)
#define INNER_3_CASE(...)

ad_real ad_record_operation(ad_op op, const ad_real *x)
{
    switch (op) {
#define PRIMITIVE(NAME, name, shape, ...) shape##_CASE(NAME, ad_##name)
#define COMPOSITE PRIMITIVE
#include "ops/table.def"
    case AD_OP_GAP: {
        /* ad_smooth_max records this inner row. */
        AD_HOLD_TRAPS_IF_ON;
        return ad_record_(AD_OP_GAP, GAP(x[0].value_, x[1].value_), x[0], 1, x[1], -1);
    }
    default:
        return ad_record_failure(
            ad_fail(AD_ERROR_INTERNAL, "%s cannot be recorded; report this", ad_ops[op].name), NAN);
    }
}
