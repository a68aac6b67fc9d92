/* How nodes are stored. */
#ifndef AD_TAPE_RECORDS_H
#define AD_TAPE_RECORDS_H

#include "base/blocks.h"
#include "ops/fused.h"
#include "ops/ops.h"

#include <adtape/detail/record.h>
#include <string.h>

/* Codes below AD_CODE_FUSED are ad_op. The record of a node with a code from
 * AD_CODE_FUSED on has no operands: partial[0] holds their count, and
 * partial[1] the node's value. */
enum {
    AD_CODE_FUSED = 128, /* plus an ad_fused */
    AD_CODE_INPUT = AD_CODE_FUSED + AD_FUSED_COUNT,
    AD_CODE_CAPTURE, /* a value of an enclosing recording; partial[0] holds the bits of its id */
    AD_CODE_CALL,    /* see ad_call; its operands' slopes are 0 */
    AD_CODE_OUTPUT,  /* one result of the call before it */
    AD_CODE_LINEAR,  /* known only by its slopes; a call before it has its name */
    AD_CODE_EXTRA_OPERANDS,
    AD_CODE_GUARD = AD_CODE_FUSED - 1 /* holds while operand 0 is the constant operand 1 */
};

_Static_assert((int)AD_OP_COUNT <= (int)AD_CODE_GUARD, "codes overlap");
_Static_assert((int)AD_OP_ADD == (int)AD_CODE_ADD_ && (int)AD_OP_SUB == (int)AD_CODE_SUB_ &&
                   (int)AD_OP_MUL == (int)AD_CODE_MUL_ && (int)AD_OP_DIV == (int)AD_CODE_DIV_ &&
                   (int)AD_OP_NEG == (int)AD_CODE_NEG_,
               "inline recording numbers the table's first rows");
_Static_assert(sizeof(ad_real) == 16 && sizeof(ad_tape_record_) == 24,
               "the public layout is fixed");

enum {
    AD_RECORD_BYTES = sizeof(ad_tape_record_) + sizeof(ad_opcode_),
    AD_NODE_BYTES = AD_RECORD_BYTES + sizeof(double) /* with its adjoint */
};

typedef struct ad_tape_block {
    ad_block block; /* the records, then their codes */
    uint64_t first, capacity;
} ad_tape_block;

/* How far back operand k lies; 0 for a constant. */
static inline size_t ad_operand_distance(const ad_tape_record_ *record, size_t k)
{
    /* Loading a half costs the sweep less than cutting it from the whole. */
    const size_t half = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? !k : k;
    uint32_t distance;
    memcpy(&distance, (const char *)&record->distances + half * sizeof distance, sizeof distance);
    return distance;
}

static inline ad_tape_record_ *ad_block_records(const ad_tape_block *block)
{
    return block->block.memory;
}

static inline ad_opcode_ *ad_block_codes(const ad_tape_block *block)
{
    return (ad_opcode_ *)(ad_block_records(block) + block->capacity);
}

#endif
