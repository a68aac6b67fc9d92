/* The instructions for a recording's tables. A table is an array, and each access checks its index:
 *
 *     n1 = table(3, x, y, z)           v4 = array 3, and a set for each entry
 *     n2 = get(n1, i)           =>     v9 = i as an integer, clamped to 0 ... 2
 *                                           check that it equals i
 *                                      v12 = get v4, v9
 *
 * A search also checks that the knots are in order. That is found once, where the table is
 * declared, and each write brings it up to date from the entry's two neighbours. */
#ifndef AD_IR_FROM_TAPE_TABLES_H
#define AD_IR_FROM_TAPE_TABLES_H

#include "ir/builder.h"

/* A table in the code. */
typedef struct ad_translated_table {
    uint32_t size;
    bool is_written, is_searched; /* anywhere in the recording */
    ad_ref array;
    /* For a table that is searched: the `disorder` of tape/entries.h. If the table is also written,
     * this is an array whose one element holds it. */
    ad_ref disorder;
} ad_translated_table;

/* Declares a table whose size and flags are set. `entries` is NULL for zeros. */
void ad_translate_table(ad_builder *builder, ad_translated_table *table, const ad_ref *entries);

/* Writes an access with one of the codes of tape/format.h, whose operands follow the table there.
 * Returns the value of a read. */
ad_ref ad_translate_access(ad_builder *builder, int code, const ad_translated_table *table,
                           const ad_ref *operands);

#endif
