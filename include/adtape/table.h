/* Tables: arrays of ad_real that are indexed by a computed number.
 *
 * Indexing a C array takes ad_value, which freezes the index behind a guard. A replay computes a
 * table's index again, so each item and each turn of a loop reads its own entry. The derivative of
 * a look-up goes to that one entry.
 *
 * A table that holds only constants may be read in any recording, and by many threads at once. One
 * that holds an active value belongs to that value's recording, and one that a body makes lasts
 * only for that turn. Either is stale afterwards, but must still be freed. */
#ifndef ADTAPE_TABLE_H
#define ADTAPE_TABLE_H

#include <adtape/real.h>

typedef struct ad_table ad_table;

/* The most entries that a table can have. */
#define AD_MAX_TABLE_SIZE 100000000

/* Makes a table with a copy of the values, or of zeros if `values` is NULL. The size is at least 1.
 * On failure *table is NULL. This and all failures below are also kept on the current recording. */
AD_API_ ad_status ad_table_new(const ad_real *values, size_t size, ad_table **table);

/* Frees the table. Recordings and programs that have used it stay valid. NULL is ignored. */
AD_API_ void ad_table_free(ad_table *table);

/* The entry at an index, which must be a whole number from 0 to size - 1. If it is not, the call
 * fails, or in a replay the item is flagged. */
AD_API_ ad_real ad_table_get(const ad_table *table, ad_real index);
#define ad_table_get(table, index) ad_table_get(table, AD_REAL(index))

/* Assigns or adds to the entry at such an index. The body of a loop or a branch may write to a
 * table from outside it, but the body of a parallel loop only to tables of its own. */
AD_API_ ad_status ad_table_set(ad_table *table, ad_real index, ad_real value);
AD_API_ ad_status ad_table_add(ad_table *table, ad_real index, ad_real value);
#define ad_table_set(table, index, value) ad_table_set(table, AD_REAL(index), AD_REAL(value))
#define ad_table_add(table, index, value) ad_table_add(table, AD_REAL(index), AD_REAL(value))

/* Finds the interval that holds x, in logarithmic time: the last k <= size - 2 for which
 * knots[k] <= x, or 0 if there is none. Its derivative is 0. There must be two knots or more, and
 * none may be NaN or less than the one before it. If one is, the call fails, or in a replay the
 * item is flagged. */
AD_API_ ad_real ad_table_search(const ad_table *knots, ad_real x);
#define ad_table_search(knots, x) ad_table_search(knots, AD_REAL(x))

#endif
