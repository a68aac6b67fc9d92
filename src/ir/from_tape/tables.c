/* Declaring and accessing tables: see tables.h. */
#include "ir/from_tape/tables.h"

#include "ir/integers.h"
#include "ir/regions.h"
#include "ir/search.h"
#include "tape/format.h"

enum {
    /* The order of up to this many knots is tested without a loop. If all items share them, that
     * code runs once for a launch. */
    MOST_KNOTS_IN_LINE = 256
};

static ad_ref integer(ad_builder *builder, int64_t value)
{
    return ad_emit_integer_constant(builder, value);
}

static ad_ref is_out_of_order(ad_builder *builder, ad_ref left, ad_ref right)
{
    return ad_emit_binary(builder, AD_OP_EQ, ad_emit_binary(builder, AD_OP_LE, left, right),
                          AD_REF_ZERO);
}

/* Counts the pairs of neighbours in the array that are out of order, in a loop. */
static ad_ref count_in_loop(ad_builder *builder, const ad_translated_table *table)
{
    ad_ref count = AD_REF_ZERO;
    const uint32_t pairs = table->size - 1;
    const ad_ref loop = ad_begin_loop(
        builder, (ad_loop_bounds){.upper = integer(builder, pairs), .most_turns = pairs},
        (ad_carried){.values = &count, .count = 1});
    const ad_ref left = ad_emit_get(builder, table->array, loop);
    const ad_ref next = ad_emit_integer(builder, AD_INT_ADD, loop, integer(builder, 1));
    const ad_ref right = ad_emit_get(builder, table->array, next);
    count = ad_emit_binary(builder, AD_OP_ADD, count, is_out_of_order(builder, left, right));
    ad_end_region(builder, loop, AD_REF_UNUSED, &count);
    return count;
}

static ad_ref initial_disorder(ad_builder *builder, const ad_translated_table *table,
                               const ad_ref *entries)
{
    if (!entries)
        return AD_REF_ZERO;
    const uint32_t last = table->size - 1;
    const ad_ref at_first = is_out_of_order(builder, entries[0], entries[0]);
    ad_ref count = ad_emit_binary(builder, AD_OP_ADD, at_first,
                                  is_out_of_order(builder, entries[last], entries[last]));
    /* For constants the code in line folds away. */
    if (table->size > MOST_KNOTS_IN_LINE && ad_builder_at(builder, table->array)->kind == AD_ARRAY)
        return ad_emit_binary(builder, AD_OP_ADD, count, count_in_loop(builder, table));
    for (uint32_t k = 0; k < last; k++)
        count = ad_emit_binary(builder, AD_OP_ADD, count,
                               is_out_of_order(builder, entries[k], entries[k + 1]));
    return count;
}

static ad_ref declare_writable(ad_builder *builder, uint32_t size, const ad_ref *entries)
{
    bool has_zeros = !entries;
    for (uint32_t k = 0; k < size && !has_zeros; k++)
        has_zeros = entries[k] == AD_REF_ZERO;
    const ad_ref array = ad_emit_array(builder, size, AD_REF_UNUSED, has_zeros);
    for (uint32_t k = 0; entries && k < size; k++)
        if (entries[k] != AD_REF_ZERO)
            ad_emit_write(builder, AD_SET, array, integer(builder, k), entries[k]);
    return array;
}

void ad_translate_table(ad_builder *builder, ad_translated_table *table, const ad_ref *entries)
{
    table->array = entries && !table->is_written ? ad_emit_table(builder, entries, table->size)
                                                 : declare_writable(builder, table->size, entries);
    if (!table->is_searched)
        return;
    table->disorder = initial_disorder(builder, table, entries);
    if (table->is_written)
        table->disorder = declare_writable(builder, 1, &table->disorder);
}

/* The part of the disorder that involves the entry at this index. */
static ad_ref disorder_around(ad_builder *builder, const ad_translated_table *table, ad_ref index)
{
    const ad_ref one = integer(builder, 1), last = integer(builder, table->size - 1);
    const ad_ref before = ad_emit_integer(
        builder, AD_INT_MAX, ad_emit_integer(builder, AD_INT_SUB, index, one), AD_REF_ZERO);
    const ad_ref after = ad_emit_integer(builder, AD_INT_MIN,
                                         ad_emit_integer(builder, AD_INT_ADD, index, one), last);
    const ad_ref left = ad_emit_get(builder, table->array, before);
    const ad_ref own = ad_emit_get(builder, table->array, index);
    const ad_ref right = ad_emit_get(builder, table->array, after);
    const ad_ref on_the_left = is_out_of_order(builder, left, own);
    return ad_emit_binary(builder, AD_OP_ADD, on_the_left, is_out_of_order(builder, own, right));
}

static void write_entry(ad_builder *builder, ad_kind kind, const ad_translated_table *table,
                        ad_ref index, ad_ref value)
{
    const ad_ref before = table->is_searched ? disorder_around(builder, table, index) : AD_REF_ZERO;
    ad_emit_write(builder, kind, table->array, index, value);
    if (table->is_searched)
        ad_emit_write(
            builder, AD_ADD_TO, table->disorder, AD_REF_ZERO,
            ad_emit_binary(builder, AD_OP_SUB, disorder_around(builder, table, index), before));
}

static ad_ref search(ad_builder *builder, const ad_translated_table *knots, ad_ref x)
{
    const ad_ref disorder =
        knots->is_written ? ad_emit_get(builder, knots->disorder, AD_REF_ZERO) : knots->disorder;
    ad_emit_check(builder, ad_emit_binary(builder, AD_OP_EQ, disorder, AD_REF_ZERO),
                  AD_ITEM_BAD_INDEX);
    return ad_emit_to_real(builder, ad_emit_search(builder, knots->array, x));
}

ad_ref ad_translate_access(ad_builder *builder, int code, const ad_translated_table *table,
                           const ad_ref *operands)
{
    if (builder->status != AD_OK)
        return AD_REF_FAILED;
    if (code == AD_CODE_SEARCH)
        return search(builder, table, operands[0]);
    const ad_ref index =
        ad_emit_checked_integer(builder, operands[0], 0, table->size - 1, AD_ITEM_BAD_INDEX);
    if (code == AD_CODE_GET)
        return ad_emit_get(builder, table->array, index);
    write_entry(builder, code == AD_CODE_SET ? AD_SET : AD_ADD_TO, table, index, operands[1]);
    return AD_REF_NONE;
}
