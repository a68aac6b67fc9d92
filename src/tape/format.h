/* How a tape stores its nodes.
 *
 * A recording is a sequence of 24-byte records (ad_tape_record_), each with a code byte that says
 * what kind of node it is. A node's number is the position of its record. A record has two *slots*,
 * each of which describes an operand: by its distance back and the partial derivative with respect
 * to it, or by the distance 0 and a constant.
 *
 * A node with more operands puts the leading ones in AD_CODE_EXTRA_OPERANDS records just before its
 * own. For example, y = fma(x, 5, sin(x)) at x = 2 is stored as:
 *
 *     number  code            distances  partial
 *     0       INPUT           0, 0       0, 2        (no operands; the value is 2)
 *     1       SIN             1, 0       cos(2), 0
 *     2       EXTRA_OPERANDS  2, 0       5, 5        (x with the derivative 5; the constant 5)
 *     3       FMA             2, 0       1, 0        (sin(x))
 *
 * The values of elementwise nodes are not stored. ad_tape_values computes them again.
 *
 * A symbolic tape, on which a body is traced, may also hold loops, branches and tables. A loop or a
 * branch is a *region* between brackets. This one adds x[i] to s for 0 <= i < n:
 *
 *     n1 = table(3, x0, x1, x2)
 *     n2 = for(0, n, limit, s)          the opener, which is also the turn i
 *     n3 = carry                        one for each value of the state
 *     n4 = get(n1, n2)
 *     n5 = add(n3, n4)
 *     n6 = end(1, n5)
 *     n7 = result                       one for each value of the state */
#ifndef AD_TAPE_FORMAT_H
#define AD_TAPE_FORMAT_H

#include "base/blocks.h"
#include "ops/fused.h"
#include "ops/ops.h"

#include <adtape/detail/record.h>
#include <string.h>

/* The kinds of node. A code below AD_OP_COUNT is an ad_op. */
enum {
    AD_CODE_FUSED = 128,                            /* plus an ad_fused */
    AD_CODE_INPUT = AD_CODE_FUSED + AD_FUSED_COUNT, /* an independent variable */
    AD_CODE_CAPTURE, /* a value of an enclosing recording; partial[0] holds the bits of its id */
    AD_CODE_CALL,    /* an ad_call; its partial derivatives are stored as 0 */
    AD_CODE_OUTPUT,  /* one result of the call before it */
    AD_CODE_LINEAR,  /* a row of a preaccumulated Jacobian, or an access in a parallel loop */
    AD_CODE_EXTRA_OPERANDS, /* no node, but two operands of a later one */
    /* The nodes that only a symbolic tape has, with their operands. Their values are NaN. */
    AD_CODE_FOR,    /* begin, end, the most turns, then the first state */
    AD_CODE_WHILE,  /* the condition for the first state, the most turns, then that state */
    AD_CODE_IF,     /* the condition, then the state where it is 0; no carries follow */
    AD_CODE_CARRY,  /* none */
    AD_CODE_END,    /* whether a while loop goes on, or else 1; then the next state */
    AD_CODE_RESULT, /* none */
    AD_CODE_TABLE,  /* the size, then the entries unless all are 0 */
    /* The table of these four is an AD_CODE_TABLE, or on a trace tape the number of a binding. */
    AD_CODE_GET,    /* a table and an index */
    AD_CODE_SEARCH, /* a table and a value */
    AD_CODE_SET,    /* a table, an index and a value */
    AD_CODE_ADD_TO, /* the same */
    AD_CODE_GUARD =
        AD_CODE_FUSED - 1 /* a replay must check that operand 0 equals the constant operand 1 */
};

_Static_assert((int)AD_OP_COUNT <= (int)AD_CODE_GUARD, "codes overlap");
_Static_assert((int)AD_OP_ADD == (int)AD_CODE_ADD_ && (int)AD_OP_SUB == (int)AD_CODE_SUB_ &&
                   (int)AD_OP_MUL == (int)AD_CODE_MUL_ && (int)AD_OP_DIV == (int)AD_CODE_DIV_ &&
                   (int)AD_OP_NEG == (int)AD_CODE_NEG_,
               "inline recording numbers the table's first rows");
_Static_assert(sizeof(ad_real) == 16 && sizeof(ad_tape_record_) == 24,
               "inline recording and the sweep count on these sizes");

/* Whether the code is AD_CODE_FUSED plus an ad_fused. */
static inline bool ad_code_is_fused(int code)
{
    return code >= AD_CODE_FUSED && code < AD_CODE_FUSED + AD_FUSED_COUNT;
}

/* Whether the node is an elementwise or a fused operation, and so a known function of its
 * operands. */
static inline bool ad_code_is_operation(int code)
{
    return code < AD_OP_COUNT || ad_code_is_fused(code);
}

/* Whether the node is a random draw. */
static inline bool ad_code_is_draw(int code)
{
    return code == AD_CODE_FUSED + AD_FUSED_UNIFORM || code == AD_CODE_FUSED + AD_FUSED_NORMAL;
}

/* Whether the node is part of a region's brackets, or declares or accesses a table. */
static inline bool ad_code_is_control(int code)
{
    return code >= AD_CODE_FOR && code <= AD_CODE_ADD_TO;
}

static inline bool ad_code_opens_region(int code)
{
    return code == AD_CODE_FOR || code == AD_CODE_WHILE || code == AD_CODE_IF;
}

static inline bool ad_code_writes_table(int code)
{
    return code == AD_CODE_SET || code == AD_CODE_ADD_TO;
}

static inline bool ad_code_accesses_table(int code)
{
    return code == AD_CODE_GET || code == AD_CODE_SEARCH || ad_code_writes_table(code);
}

/* How many operands of an opener or an end come before the state. */
static inline size_t ad_operands_before_state(int code)
{
    return code == AD_CODE_FOR ? 3 : code == AD_CODE_WHILE ? 2 : 1;
}

/* Whether a constant in operand k of a node shapes the code that is written for it, as a bound or
 * an index does. It must then stay a constant in that code. */
static inline bool ad_is_structural_operand(int code, size_t k)
{
    if (ad_code_opens_region(code) || code == AD_CODE_END)
        return k < ad_operands_before_state(code);
    return code == AD_CODE_TABLE || (ad_code_accesses_table(code) && k < 2);
}

/* Whether the node keeps all its operands in the records before its own. In its own, partial[0] is
 * then the number of operands, and partial[1] is the node's value. */
static inline bool ad_code_stores_value(int code)
{
    return code >= AD_OP_COUNT && code != AD_CODE_GUARD;
}

/* The memory that a record takes with its code, and with its adjoint too. */
enum {
    AD_RECORD_BYTES = sizeof(ad_tape_record_) + sizeof(ad_opcode_),
    AD_NODE_BYTES = AD_RECORD_BYTES + sizeof(double)
};

/* Room for `capacity` consecutive records, of which the first is number `first`. A block never
 * moves, so a growing tape copies nothing. */
typedef struct ad_tape_block {
    ad_block block; /* the records, then their codes */
    uint64_t first, capacity;
} ad_tape_block;

/* How many records earlier the operand in slot k lies, or 0 for a constant. */
static inline size_t ad_operand_distance(const ad_tape_record_ *record, size_t k)
{
    /* Loading one half costs the sweep less than loading the word and then shifting it. */
    const size_t half = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? !k : k;
    uint32_t distance;
    memcpy(&distance, (const char *)&record->distances + half * sizeof distance, sizeof distance);
    return distance;
}

/* The block's two arrays: its records, and their codes. */
static inline ad_tape_record_ *ad_block_records(const ad_tape_block *block)
{
    return block->block.memory;
}

static inline ad_opcode_ *ad_block_codes(const ad_tape_block *block)
{
    return (ad_opcode_ *)(ad_block_records(block) + block->capacity);
}

#endif
