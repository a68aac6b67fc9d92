/* Walks over the short expressions from which indices are made: see indices.h. */
#include "gpu/indices.h"

#include "ir/integers.h"
#include "ir/ranges.h"

enum {
    /* How deep a walk goes. With constants of 32 bits, that also keeps offsets from overflowing. */
    MOST_LEVELS = 8
};

static bool is_small_constant(const ad_instr *instr)
{
    return ad_is_constant(instr) && instr->integer >= INT32_MIN && instr->integer <= INT32_MAX;
}

ad_split_index ad_index_split(const ad_ir *ir, ad_ref index)
{
    const ad_instr *code = ir->code.items;
    ad_split_index split = {.base = index};
    for (int level = 0; level < MOST_LEVELS; level++) {
        const ad_instr *instr = &code[split.base];
        const ad_ref a = instr->args[0], b = instr->args[1];
        if (is_small_constant(instr))
            return (ad_split_index){.offset = split.offset + instr->integer};
        if (ad_applies_integer(instr, AD_INT_ADD) && is_small_constant(&code[a]))
            split = (ad_split_index){.base = b, .offset = split.offset + code[a].integer};
        else if (ad_applies_integer(instr, AD_INT_ADD) && is_small_constant(&code[b]))
            split = (ad_split_index){.base = a, .offset = split.offset + code[b].integer};
        else if (ad_applies_integer(instr, AD_INT_SUB) && is_small_constant(&code[b]))
            split = (ad_split_index){.base = a, .offset = split.offset - code[b].integer};
        else
            break;
    }
    return split;
}

ad_ref ad_index_varying_part(const ad_ir *ir, const bool *same, ad_ref index)
{
    for (int level = 0; level < MOST_LEVELS && !same[index]; level++) {
        const ad_instr *instr = &ir->code.items[index];
        const bool adds = ad_applies_integer(instr, AD_INT_ADD);
        if ((adds || ad_applies_integer(instr, AD_INT_SUB)) && same[instr->args[1]])
            index = instr->args[0];
        else if (adds && same[instr->args[0]])
            index = instr->args[1];
        else
            break;
    }
    return same[index] ? AD_REF_ZERO : index;
}

static bool find_stride(const ad_ir *ir, ad_ref index, ad_ref loop, int level, int64_t *stride)
{
    const ad_instr *code = ir->code.items, *instr = &code[index];
    *stride = index == loop;
    if (index <= loop || ad_is_constant(instr))
        return true;
    int64_t a, b;
    if (instr->kind != AD_INTEGER || level == MOST_LEVELS ||
        !find_stride(ir, instr->args[0], loop, level + 1, &a) ||
        !find_stride(ir, instr->args[1], loop, level + 1, &b))
        return false;
    const ad_integer_op op = ad_integer_op_of(instr);
    if (op == AD_INT_ADD || op == AD_INT_SUB)
        *stride = op == AD_INT_ADD ? a + b : a - b;
    else if (op == AD_INT_MUL && is_small_constant(&code[instr->args[1]]))
        *stride = a * code[instr->args[1]].integer;
    else if (op == AD_INT_MUL && is_small_constant(&code[instr->args[0]]))
        *stride = b * code[instr->args[0]].integer;
    else if (op == AD_INT_SELECT || a || b)
        return false;
    return *stride >= INT32_MIN && *stride <= INT32_MAX;
}

bool ad_index_stride(const ad_ir *ir, ad_ref index, ad_ref loop, int64_t *stride)
{
    return find_stride(ir, index, loop, 0, stride);
}

bool ad_index_is_narrow(const ad_ir *ir, ad_ref integer)
{
    const ad_range_of_value range = ad_ir_range(ir, integer);
    return range.least >= INT32_MIN && range.most <= INT32_MAX;
}
