/* What the files that make a plan share: plan.c for slots and exits; sources.c, operands.c and
 * formulas.c for bundles; and carries.c and arrays.c for values that pass from turn to turn.
 *
 * A bundle is an array with a value of the old code, or AD_ABSENT, for each turn. As with the
 * builder, callers need not check each step. After a failure, or once the plan has proved
 * impossible, every source is source 0. */
#ifndef AD_IR_REROLL_PLANNER_H
#define AD_IR_REROLL_PLANNER_H

#include "ir/reroll/map.h"
#include "ir/reroll/plan.h"

/* A plan that is being made. */
typedef struct ad_planner {
    const ad_outline *outline;
    const ad_instr *code;
    ad_loop_plan *plan;
    uint32_t turns;
    ad_status status;
    ad_map known;                /* from the hash of a bundle to its source */
    AD_VECTOR(uint32_t) waiting; /* needed slots whose operands have no sources yet */
    uint32_t frequency;          /* that of new sources */
} ad_planner;

/* Whether planning goes on. */
static inline bool ad_is_planning(const ad_planner *p)
{
    return p->status == AD_OK && p->plan->is_possible;
}

/* Returns whether an allocation succeeded. If not, the planner fails. */
static inline bool ad_planner_has(ad_planner *p, bool allocated)
{
    if (!allocated && p->status == AD_OK)
        p->status = ad_fail_memory();
    return allocated;
}

/* Gives up the plan, and returns source 0. */
ad_source_ref ad_give_up(ad_planner *p);

/* A new bundle that is absent in all turns and after the last, or a new series in which any number
 * will do. The caller frees it. If it is NULL, the planner has failed. */
ad_ref *ad_new_bundle(ad_planner *p);
int64_t *ad_new_series(ad_planner *p);

/* Adds a source to the plan, which takes over its series. */
ad_source_ref ad_add_source(ad_planner *p, ad_source source);

/* Marks a slot as needed, so that its operands will get sources. */
void ad_need_slot(ad_planner *p, uint32_t slot);

/* Returns the number of a window that includes this one. The columns of a port get one window. */
uint32_t ad_add_window(ad_planner *p, ad_window window);

/* The turn that computes a value, or -1 if it is a leaf or comes before the loop. */
static inline int64_t ad_turn_of(const ad_planner *p, ad_ref value)
{
    if (value < p->plan->alignment.begin || p->outline->is_leaf[value])
        return -1;
    return ad_home_of(p->outline, p->plan, value).turn;
}

/* The first turn in which a bundle has a value, or the number of turns. */
static inline uint32_t ad_first_turn(const ad_planner *p, const ad_ref *bundle)
{
    uint32_t t = 0;
    while (t < p->turns && bundle[t] == AD_ABSENT)
        t++;
    return t;
}

/* An integer of the old code, as a base and a constant offset. */
ad_shifted ad_split_integer(const ad_planner *p, ad_ref integer);

/* Whether the value can be had before the loop: it comes earlier, or is cheap to compute there. */
bool ad_is_outside(const ad_planner *p, ad_ref value);

/* Gives the source of a bundle, which has a value in some turn. */
ad_source_ref ad_source_of(ad_planner *p, const ad_ref *bundle);

/* Fills `args` with the sources of the operands of a bundle of instructions with one key. */
void ad_sources_of_operands(ad_planner *p, const ad_ref *bundle, ad_source_ref *args);

/* Gives a formula for a bundle, or source 0 if it has none that is cheap. */
ad_source_ref ad_formula_of(ad_planner *p, const ad_ref *bundle);

/* Whether a formula gives nearly all the values of a bundle, though not all. If so, `part` is the
 * bundle of those. */
bool ad_take_formula(const ad_planner *p, const ad_ref *bundle, ad_ref *part);

/* Gives `a` in the turns in which the series of flags is 1, and `b` in the others. It takes over
 * the series. */
ad_source_ref ad_choose(ad_planner *p, int64_t *flags, ad_source_ref a, ad_source_ref b,
                        bool is_integer);

/* Whether a short chain of carries can give a bundle of values that come before their turns. */
bool ad_can_carry(const ad_planner *p, const ad_ref *bundle);

/* Returns the number of a carry that gives such a bundle. This one has an entry for after the last
 * turn too. */
uint32_t ad_carry_of(ad_planner *p, const ad_ref *bundle);

/* Gives the plan its local arrays. Until then a source from an array has values of the old code in
 * its series, and an exit in an array has only its value. */
void ad_allocate_arrays(ad_planner *p);

#endif
