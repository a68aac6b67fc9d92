/* The analysis behind tables.c: what the entries of a table have in common, and the cheapest way to
 * give the entry at a computed index.
 *
 * It works on *lists* of values. The entries of a table are a list. If they all apply one
 * operation, then their first operands are another list, and so on down to lists of loads, of
 * constants or of one repeated value. Equal lists are one list, whichever tables they came from. */
#ifndef AD_IR_PASSES_TABLE_SHAPES_H
#define AD_IR_PASSES_TABLE_SHAPES_H

#include "ir/ir.h"

/* Stands in a list of operands for those of an entry that applies another operation. Whatever is
 * looked up there is not used. */
#define AD_ANY_ENTRY UINT32_MAX

enum {
    /* Folding makes an exception of a factor 0, 1 or -1, and a table's ends are often special. A
     * list with more exceptions than this counts as unrelated. */
    AD_MOST_EXCEPTIONS = 8
};

/* What most entries of a list are. The others are its *exceptions*. */
typedef enum ad_list_shape {
    AD_LIST_UNRELATED,
    AD_LIST_REPEATED,  /* one value */
    AD_LIST_CONSTANTS, /* any constants */
    AD_LIST_COLUMNS,   /* loads from one port */
    AD_LIST_OPERATION  /* applications of one operation */
} ad_list_shape;

/* How the entry at a computed index is found. */
typedef enum ad_lookup_method {
    AD_LOOKUP_NEVER,
    AD_LOOKUP_BY_SHAPE,   /* as the shape allows, with a select for each exception */
    AD_LOOKUP_BY_SELECTS, /* with a select for each entry */
    AD_LOOKUP_BY_ARRAY    /* in a local array that is filled with the entries */
} ad_lookup_method;

/* A list's number. Lists come after those of their operands, and none has the number 0. */
typedef uint32_t ad_list_id;

typedef struct ad_list {
    size_t first; /* of its entries, in ad_lists.entries */
    uint32_t size, exceptions;
    uint32_t exception_at[AD_MOST_EXCEPTIONS]; /* their indices */
    ad_list_shape shape;
    ad_ref model;                         /* an entry that has the shape */
    ad_list_id operands[AD_MAX_OPERANDS]; /* for AD_LIST_OPERATION; 0 past the arity */
    uint32_t least_column, most_column;   /* for AD_LIST_COLUMNS */
    ad_ref newest;                        /* the last entry in the code that is no constant */
    ad_list_id sibling;                   /* another list with the same newest entry, or 0 */
    double reads;  /* how often an item looks an entry up. The caller adds those of its tables. */
    bool is_table; /* the caller sets this too */
    ad_lookup_method method;
} ad_list;

/* The lists of one function. All-zero bytes can be freed. */
typedef struct ad_lists {
    const ad_ir *ir;
    AD_VECTOR(ad_list) all;
    AD_VECTOR(ad_ref) entries;
    ad_list_id *ending_at; /* for each instruction, a list of which it is the newest entry, or 0 */
    uint32_t *loads;       /* for each port, how many of its columns the code loads */
} ad_lists;

/* Starts with no list. The lists must be freed after a failure too. */
ad_status ad_lists_init(ad_lists *lists, const ad_ir *function);

/* Frees them. AD_SCOPED_LISTS does so at the end of the block. */
void ad_lists_free(ad_lists *lists);
#define AD_SCOPED_LISTS __attribute__((cleanup(ad_lists_free))) ad_lists

/* Finds the list with these entries, or adds it and those of its operands. */
ad_status ad_lists_add(ad_lists *lists, const ad_ref *entries, uint32_t size, ad_list_id *id);

/* Chooses the method of each list. runs[i] is about how often an item runs instruction i. */
ad_status ad_lists_choose_methods(ad_lists *lists, const float *runs);

/* The entries of a list. The pointer is valid until the next list is added. */
static inline const ad_ref *ad_list_entries(const ad_lists *lists, const ad_list *list)
{
    return lists->entries.items + list->first;
}

/* Whether an entry has the list's shape. AD_ANY_ENTRY does not. */
bool ad_list_fits(const ad_lists *lists, const ad_list *list, ad_ref entry);

#endif
