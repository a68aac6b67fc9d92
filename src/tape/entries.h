/* What an ad_table is made of, and the operations on its entries at known positions.
 *
 * A recording must keep a table's entries as they were when it first needed them, though the user
 * may write or free the table. So the entries are an object of their own, which counts its
 * references and is copied if it is written while shared. Reading changes nothing, so any number of
 * threads may read one table. */
#ifndef AD_TAPE_ENTRIES_H
#define AD_TAPE_ENTRIES_H

#include <adtape/table.h>
#include <stdatomic.h>

typedef struct ad_entries {
    atomic_size_t references;
    /* How many pairs of neighbours are out of order or hold a NaN. The first and the last entry
     * also count as their own neighbours. A search requires that there are none. */
    size_t disorder;
    ad_real values[];
} ad_entries;

struct ad_table {
    atomic_size_t references; /* the user's, and those of recordings */
    size_t size;
    ad_entries *entries; /* NULL if a traced body made the table */
    uint64_t version;    /* counts the writes */
    /* The id of a node that must not be stale for the table to be used, or 0 for a table of
     * constants. If a traced body made the table, this is its AD_CODE_TABLE. */
    uint64_t witness;
    /* It was written at an active index or by a body, so that in a replay any entry may differ. */
    bool is_computed;
    /* For a table that a traced body made: the opener of the region around it, or 0, and the id of
     * a second AD_CODE_TABLE with its entries' tangents, direction by direction, or 0. */
    uint64_t region, tangents;
    size_t directions;
};

/* Makes a table with one reference and no entries, or returns NULL if memory is short. */
ad_table *ad_table_without_entries(size_t size);

/* Takes another reference, which ad_table_free drops, and returns the table. */
ad_table *ad_table_retain(const ad_table *table);

/* The same for entries. Releasing NULL does nothing. */
ad_entries *ad_entries_retain(ad_entries *entries);
void ad_entries_release(ad_entries *entries);

/* Replaces all entries by the values, or by zeros if that is NULL. */
ad_status ad_table_fill(ad_table *table, const ad_real *values);

/* Gives an index as a position, or fails if it is none of the table's. */
ad_status ad_table_position(const ad_table *table, double index, size_t *position);

/* Assigns to one entry. */
ad_status ad_table_assign(ad_table *table, size_t position, ad_real value);

/* Finds the interval of x, as ad_table_search defines it, or fails if the knots are not in order.
 */
ad_status ad_table_interval(const ad_table *knots, double x, size_t *interval);

#endif
