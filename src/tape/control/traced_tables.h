/* Tables on a symbolic tape, where each access is a node of tape/format.h.
 *
 * A table that the body makes is a node too. One from outside is named by its binding on a trace
 * tape, and is copied into a node in a parallel loop's body, whose trace must stand alone.
 *
 * In such a body, entries may have tangents, which a second table holds. The need for it may first
 * show at a write inside a region, though it must be declared outside. The table then *awaits*
 * tangents, and the region is traced again once it has them. */
#ifndef AD_TAPE_CONTROL_TRACED_TABLES_H
#define AD_TAPE_CONTROL_TRACED_TABLES_H

#include "tape/entries.h"

/* Declares a table that has no entries yet, with the values, or zeros if that is NULL. */
ad_status ad_traced_table_declare(ad_table *table, const ad_real *values);

/* Records an access of the kind `code`, whose operands follow the table as format.h lists them.
 * *result receives the value of a read. */
ad_status ad_traced_table_access(int code, const ad_table *table, const ad_real *operands,
                                 ad_real *result);

/* Forgets the copies that were made in the region with this opener, which is ending. */
void ad_traced_tables_leave(uint64_t opener);

/* Whether a table that was made directly in the innermost open region awaits tangents. */
bool ad_traced_tables_await_tangents(void);

/* Declares the tangents of those tables, as zeros. */
ad_status ad_traced_tables_give_tangents(void);

#endif
