/* Loops, branches and draws: see control.h. */
#include "ir/from_tape/control.h"

#include "ir/integers.h"
#include "ir/ranges.h"
#include "ir/regions.h"
#include "ops/draws.h"

#include <adtape/control.h>
#include <adtape/detail/integer_arguments.h>
#include <adtape/random.h>

/* An integer as the sum of a constant and of a base, which may be AD_REF_ZERO. */
typedef struct offset_integer {
    ad_ref base;
    int64_t offset;
} offset_integer;

static offset_integer split(const ad_builder *builder, ad_ref integer)
{
    const ad_instr *instr = ad_builder_at(builder, integer);
    if (ad_is_constant(instr))
        return (offset_integer){.base = AD_REF_ZERO, .offset = instr->integer};
    const ad_instr *last = ad_builder_at(builder, instr->args[1]);
    if (ad_applies_integer(instr, AD_INT_ADD) && ad_is_constant(last))
        return (offset_integer){.base = instr->args[0], .offset = last->integer};
    return (offset_integer){.base = integer};
}

static ad_ref is_true(ad_builder *builder, ad_ref x)
{
    return ad_builder_at(builder, x)->type == AD_BOOL
               ? x
               : ad_emit_binary(builder, AD_OP_NE, x, AD_REF_ZERO);
}

static ad_ref is_false(ad_builder *builder, ad_ref x)
{
    return ad_emit_binary(builder, AD_OP_EQ, x, AD_REF_ZERO);
}

/* Checks the bounds of ad_for. Those such as i and i + 4 give a count that is known. */
static ad_loop_bounds counted_bounds(ad_builder *builder, ad_ref begin, ad_ref end, int64_t limit)
{
    ad_loop_bounds bounds = {.most_turns = (uint32_t)limit};
    bounds.lower =
        ad_emit_checked_integer(builder, begin, -AD_MAX_BOUND, AD_MAX_BOUND, AD_ITEM_BAD_COUNT);
    bounds.upper =
        ad_emit_checked_integer(builder, end, -AD_MAX_BOUND, AD_MAX_BOUND, AD_ITEM_BAD_COUNT);
    const ad_range_of_value count =
        ad_ir_range_of_difference(&builder->ir, bounds.upper, bounds.lower);
    const ad_ref turns = count.least == count.most
                             ? ad_emit_integer_constant(builder, (int64_t)count.most)
                             : ad_emit_integer(builder, AD_INT_SUB, bounds.upper, bounds.lower);
    ad_emit_check(builder, ad_emit_integer(builder, AD_INT_LE, AD_REF_ZERO, turns),
                  AD_ITEM_BAD_COUNT);
    const ad_ref most = ad_emit_integer_constant(builder, limit);
    ad_emit_check(builder, ad_emit_integer(builder, AD_INT_LE, turns, most), AD_ITEM_ENDLESS);
    return bounds;
}

ad_open_region ad_translate_opener(ad_builder *builder, const ad_entry *entry, ad_ref *operands,
                                   ad_ref *values)
{
    const size_t leading = ad_operands_before_state(entry->code), count = entry->count - leading;
    ad_carried carried = {.values = operands + leading, .count = count};
    ad_open_region region = {.code = entry->code};
    if (entry->code == AD_CODE_IF) {
        region.opener = ad_begin_if(builder, is_true(builder, operands[0]), carried);
        return region;
    }
    const int64_t limit = (int64_t)ad_builder_at(builder, operands[leading - 1])->constant;
    ad_loop_bounds bounds = {.most_turns = (uint32_t)limit};
    if (entry->code == AD_CODE_FOR) {
        bounds = counted_bounds(builder, operands[0], operands[1], limit);
    } else {
        const ad_ref goes_on = carried.values[carried.count++] = is_true(builder, operands[0]);
        bounds.upper = ad_emit_integer_op(builder, AD_INT_SELECT, goes_on,
                                          ad_emit_integer_constant(builder, limit), AD_REF_ZERO);
    }
    region.opener = ad_begin_loop(builder, bounds, carried);
    values[0] = ad_emit_to_real(builder, region.opener);
    memcpy(values + 1, carried.values, count * sizeof *values);
    return region;
}

void ad_translate_end(ad_builder *builder, ad_open_region region, const ad_entry *entry,
                      ad_ref *operands, ad_ref *results)
{
    const size_t count = entry->count - 1;
    ad_ref *next = operands + 1, stop = AD_REF_UNUSED;
    if (region.code == AD_CODE_WHILE) {
        next[count] = is_true(builder, operands[0]);
        stop = is_false(builder, next[count]);
    }
    ad_end_region(builder, region.opener, stop, next);
    if (region.code == AD_CODE_WHILE)
        ad_emit_check(builder, is_false(builder, next[count]), AD_ITEM_ENDLESS);
    memcpy(results, next, count * sizeof *results);
}

/* A constant part of the number goes into the immediate. Executors can then see that the draws
 * 2 * turn and 2 * turn + 1 are one pair. */
ad_ref ad_translate_draw(ad_builder *builder, bool is_normal, ad_ref number)
{
    const ad_instr *given = ad_builder_at(builder, number);
    offset_integer parts;
    if (given->kind == AD_CONSTANT && ad_is_whole_(given->constant, 0, AD_MAX_DRAWS - 1)) {
        parts = (offset_integer){.offset = (int64_t)given->constant};
    } else {
        const ad_ref integer =
            ad_emit_checked_integer(builder, number, 0, AD_MAX_DRAWS - 1, AD_ITEM_BAD_INDEX);
        if (builder->status != AD_OK)
            return AD_REF_FAILED;
        parts = split(builder, integer);
        if (parts.offset < 0 || ad_ir_range(&builder->ir, parts.base).least < 0)
            parts = (offset_integer){.base = integer};
    }
    return ad_emit(builder,
                   (ad_instr){.kind = AD_DRAW,
                              .args = {parts.base},
                              .draw = (ad_word)parts.offset + (is_normal ? AD_DRAW_NORMAL : 0)});
}
