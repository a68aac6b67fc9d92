/* An oracle for bodies with inner loops, branches and tables. It calls the body once for each item,
 * outside any parallel loop, where each access is made at once and each turn is taken in order. */
#ifndef TESTS_KERNEL_BY_ITEMS_H
#define TESTS_KERNEL_BY_ITEMS_H

#include "shorthand.h"

/* What a body has to work on. Views are of doubles and active, but for the integers. */
typedef struct scene {
    ad_view *x, *y; /* `columns` and `rows` elements */
    ad_view *a, *b; /* `rows` by `columns` */
    /* A sparse matrix with `columns` columns, whose row i has i % 5 entries, but for a long one. */
    ad_view *starts, *indices, *entries;
    int64_t rows, columns;
    ad_real s; /* an active scalar */
    ad_real i; /* the item */
    ad_real j; /* for a body's own use, as is the table */
    ad_table *table;
    bool in_order; /* the oracle is calling */
} scene;

/* Loads from a vector at an index that may be out of range, where the body does not need the
 * element. The oracle makes each load at once, so it takes 0 there. */
ad_real load_if_needed(const scene *o, ad_view *vector, ad_real index);

/* ITEM(name) { ... } is a body with the scene o, whose term is what it returns. TURN(name) has the
 * counter k and the state t as well, and SIDE(name) has only the state. */
typedef ad_real (*item_function)(scene *o);
#define ITEM(name) static ad_real name(scene *o)
#define TURN(name)                                                                                 \
    static void name##_turn(ad_real k, ad_real *t, scene *o);                                      \
    static void name(ad_real k, ad_real *t, void *o)                                               \
    {                                                                                              \
        name##_turn(k, t, o);                                                                      \
    }                                                                                              \
    static void name##_turn(__attribute__((unused)) ad_real k, __attribute__((unused)) ad_real *t, \
                            __attribute__((unused)) scene *o)
#define SIDE(name)                                                                                 \
    static void name##_side(ad_real *t, scene *o);                                                 \
    static void name(ad_real *t, void *o)                                                          \
    {                                                                                              \
        name##_side(t, o);                                                                         \
    }                                                                                              \
    static void name##_side(__attribute__((unused)) ad_real *t, __attribute__((unused)) scene *o)

/* Gives what the turns of a loop add to a state that starts as 0. */
static inline ad_real sum_over(ad_real begin, ad_real end, ad_turn_function turn, scene *o)
{
    ad_real sum = ad_const(0);
    ad_for(begin, end, &sum, 1, turn, o);
    return sum;
}

#define SUM(begin, end, turn) sum_over(AD_REAL(begin), AD_REAL(end), turn, o)

/* Makes a scene with the same numbers each time. Its integers have the given type. */
scene new_scene(ad_space space, int64_t rows, int64_t columns, ad_type integers);

/* Runs the body as a parallel loop over the scene's rows, and gives the sum of its terms. */
ad_status run_items(item_function body, scene *o, ad_real *sum);

/* Checks the loop's sum and stores, and the gradient of a function of them all, against the oracle.
 */
void agrees_with_items(item_function body, ad_space space, int64_t rows, int64_t columns);

/* Checks the same against another body, which is also run as a parallel loop. */
void agrees_with_loop(item_function body, item_function other, ad_space space, int64_t rows,
                      int64_t columns);

#endif
