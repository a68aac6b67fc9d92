/* Writes the code that looks up an entry of a list, by the method that table_shapes.h chose. */
#ifndef AD_IR_PASSES_TABLE_LOOKUPS_H
#define AD_IR_PASSES_TABLE_LOOKUPS_H

#include "ir/builder.h"
#include "ir/passes/table_shapes.h"

/* What the look-ups of one list share, so that each is written in constant time. */
typedef struct ad_lookup_source {
    ad_ref array; /* in the new code: of constants, of columns, or local */
    /* For an array of columns. Entry j is at offset + j * stride in it, unless there is an array of
     * constants with each entry's place. */
    uint32_t first_column;
    int64_t offset, stride;
    ad_ref places;
} ad_lookup_source;

/* The caller sets the first three members, and frees the last. */
typedef struct ad_lookups {
    const ad_lists *lists;
    ad_builder *builder;
    const ad_ref *names;       /* of the old code's values, as far as it has been copied */
    ad_lookup_source *sources; /* by list */
} ad_lookups;

/* Declares the arrays of columns and of constants, at the start of the new code. */
ad_status ad_lookups_begin(ad_lookups *lookups);

/* Fills the local arrays of the lists whose newest entry is this value of the old code. It must be
 * called for each value, in that value's region. */
void ad_lookups_fill_arrays(const ad_lookups *lookups, ad_ref newest);

/* Gives the new name of an entry. */
ad_ref ad_emit_entry(const ad_lookups *lookups, ad_ref entry);

/* Gives the entry at an index, which is an integer of the new code and lies in range. */
ad_ref ad_emit_lookup(const ad_lookups *lookups, ad_list_id id, ad_ref index);

#endif
