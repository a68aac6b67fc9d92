/* Integers in the IR: the types of their operations, and how to write them.
 *
 * Users compute indices with real numbers. ad_emit_to_integer moves that arithmetic to integers
 * wherever ranges.h shows it to be exact:
 *
 *     v2 = to_real v1                  (v1 is a loop's counter)
 *     v3 = mul v2, 3            ->     v5 = imul v1, 3
 *     v4 = to_integer v3 */
#ifndef AD_IR_INTEGERS_H
#define AD_IR_INTEGERS_H

#include "ir/builder.h"
#include "ops/integers.h"

/* A row of ops/integers.def. */
typedef struct ad_integer_op_info {
    const char *name;
    int arity;
    ad_value_type result, operands[AD_MAX_OPERANDS];
} ad_integer_op_info;

/* The table, indexed by ad_integer_op. */
extern const ad_integer_op_info ad_integer_ops[AD_INT_COUNT];

/* The operation of an AD_INTEGER. */
static inline ad_integer_op ad_integer_op_of(const ad_instr *instr)
{
    return (ad_integer_op)instr->op;
}

/* Whether the instruction is an AD_INTEGER with this operation. */
static inline bool ad_applies_integer(const ad_instr *instr, ad_integer_op op)
{
    return instr->kind == AD_INTEGER && ad_integer_op_of(instr) == op;
}

/* A value of any type, as an interpreter holds it. A truth value is the real number 0 or 1. */
typedef union ad_scalar {
    double real;
    int64_t integer;
} ad_scalar;

/* Computes an integer operation. Operands past its arity are ignored. */
ad_scalar ad_integer_op_value(ad_integer_op op, ad_scalar a, ad_scalar b, ad_scalar c);

/* Gives an integer constant. That of 0 is AD_REF_ZERO. */
ad_ref ad_emit_integer_constant(ad_builder *builder, int64_t value);

/* Gives op(a, b, c), folded where that is possible. Operands past the arity are AD_REF_UNUSED. */
ad_ref ad_emit_integer_op(ad_builder *builder, ad_integer_op op, ad_ref a, ad_ref b, ad_ref c);

/* Gives op(a, b), for an operation with two operands. */
static inline ad_ref ad_emit_integer(ad_builder *builder, ad_integer_op op, ad_ref a, ad_ref b)
{
    return ad_emit_integer_op(builder, op, a, b, AD_REF_UNUSED);
}

/* Gives a value as an integer, with any fraction cut off. An integer is returned as it is. */
ad_ref ad_emit_to_integer(ad_builder *builder, ad_ref value);

/* Gives a value as a real number. One that is no integer is returned as it is. */
ad_ref ad_emit_to_real(ad_builder *builder, ad_ref value);

/* Fails the item with this status unless the condition holds. A constant that holds takes no code.
 */
void ad_emit_check(ad_builder *builder, ad_ref condition, ad_item_status status);

/* Gives a real number as an integer from `least` to `most`, which are below 2^53 in size. An item
 * for which it is no such whole number fails with the status, and gets some integer of that range.
 * What ranges.h can prove takes no code. */
ad_ref ad_emit_checked_integer(ad_builder *builder, ad_ref value, int64_t least, int64_t most,
                               ad_item_status status);

/* A double of this size or more may be an integer that was rounded: 2^53 + 1 rounds to it. */
#define AD_EXACT_INTEGER_LIMIT 0x1p53

/* Gives 1 where the magnitude of the value is that limit or more, and 0 elsewhere. */
static inline ad_ref ad_emit_exceeds_exact_integers(ad_builder *builder, ad_ref value)
{
    const ad_ref limit = ad_emit_constant(builder, AD_EXACT_INTEGER_LIMIT);
    return ad_emit_binary(builder, AD_OP_LE, limit, ad_emit_unary(builder, AD_OP_FABS, value));
}

#endif
