/* The plan of a loop: where each operand of its body comes from, and how values leave it.
 *
 * An operand of a slot has a value in each turn in which the slot is active. That list is a
 * *bundle*, and a *source* is an expression that gives it. For a slot `add a, b` and four turns:
 *
 *     a:  x  add0  add1  add2      a carry, which starts as x and is then this slot
 *     b:  z[0]  z[2]  z[4]  z[6]   a read of z, at the series of indices 0, 2, 4, 6
 *
 * Every bundle of real numbers has some source, so turns that are aligned badly only give a plan
 * with a high price. */
#ifndef AD_IR_REROLL_PLAN_H
#define AD_IR_REROLL_PLAN_H

#include "ir/reroll/align.h"
#include "ir/reroll/series.h"

/* The kinds of source. Each names the fields of ad_source that it uses. */
typedef enum ad_source_kind {
    AD_FROM_OUTSIDE, /* the value `index` of the old code, which is the same in all turns */
    AD_FROM_SLOT,    /* slot `index`, in this turn */
    AD_FROM_CARRY,   /* carry `index` */
    AD_FROM_ARRAY,   /* the local array `index`, at the series */
    AD_FROM_NUMBERS, /* the series, which holds the bits of real numbers */
    AD_FROM_OFFSETS, /* the integer args[0], plus the series */
    AD_FROM_WINDOW,  /* window `index`, at args[0] plus the series */
    AD_FROM_DRAWS,   /* the draw whose number is args[0] plus the series; normal if `index` is 1 */
    AD_FROM_FORMULA, /* the instruction `index` of the old code, with `args` for its operands */
    AD_FROM_CHOICE   /* args[0] in the turns in which the series is 1, and args[1] in the others */
} ad_source_kind;

/* The position of a source in its plan. Source 0 is the constant 0. */
typedef uint32_t ad_source_ref;

/* A source. Its `args` are earlier sources. */
typedef struct ad_source {
    ad_source_kind kind;
    uint32_t index;
    ad_source_ref args[AD_MAX_OPERANDS];
    int64_t *series;    /* it owns this, or has none */
    bool is_integer;    /* set for a choice */
    uint32_t frequency; /* about how many turns compute it */
} ad_source;

/* A slot of the body. */
typedef struct ad_slot {
    ad_ref model;    /* one of its members */
    uint32_t active; /* how many it has */
    bool is_needed;
    ad_source_ref args[AD_MAX_OPERANDS];
    /* If it writes values to a local array, that array and the series of their elements. */
    uint32_t array;
    int64_t *elements;
    /* A store that is plain writes to an array instead, which is stored after the loop. These are
     * that array's window, and the series of the columns. */
    uint32_t window;
    int64_t *columns;
} ad_slot;

/* A carried value. */
typedef struct ad_carry {
    ad_ref *values; /* the old code's value, or AD_ABSENT, before each turn and after the last */
    ad_source_ref next;
    bool is_integer;
} ad_carry;

/* The elements from `first` up to `end` of a port or of the code's constants. `kind` is AD_COLUMNS,
 * AD_CONSTANTS or AD_STORE_ARRAY. */
typedef struct ad_window {
    ad_kind kind;
    uint32_t port, first, end;
} ad_window;

/* A local array. */
typedef struct ad_local_array {
    uint32_t size;
    bool is_zeroed; /* a turn that has no use for an element may read it before it is written */
} ad_local_array;

/* A value of the old code, and the element of a local array that holds it. */
typedef struct ad_placed_value {
    ad_ref value;
    uint32_t array, element;
} ad_placed_value;

/* A value of the old code, and the carry that ends with it. */
typedef struct ad_carried_exit {
    ad_ref value;
    uint32_t carry;
} ad_carried_exit;

/* The plan. All-zero bytes can be freed. */
typedef struct ad_loop_plan {
    ad_alignment alignment;
    bool is_possible;
    ad_slot *slots;
    ad_rows rows; /* which rows.h finds, once the plan is chosen */
    AD_VECTOR(ad_source) sources;
    AD_VECTOR(ad_carry) carries;
    AD_VECTOR(ad_window) windows;
    AD_VECTOR(ad_local_array) arrays;
    AD_VECTOR(ad_placed_value) fills; /* what the arrays hold before the loop */
    /* The *exits* are the loop's values that later code uses. One that is cheap to compute from
     * leaves need not be listed, and is then computed again. */
    AD_VECTOR(ad_carried_exit) carried_exits;
    AD_VECTOR(ad_placed_value) array_exits;
    /* The instructions before the loop whose work formulas take over, and their cost. */
    double moved_size, moved_work;
    /* If not 0, the bundles suggest that this many turns would make a better one, and that one such
     * begins with the turn `phase`. */
    uint32_t period, phase;
} ad_loop_plan;

/* Plans a loop for the proposal. The plan must be freed after a failure too. */
ad_status ad_plan_loop(const ad_outline *outline, const ad_repeat *repeat, ad_loop_plan *plan);

/* Frees the plan, and leaves all-zero bytes. AD_SCOPED_LOOP_PLAN does so at the end of the block.
 */
void ad_loop_plan_free(ad_loop_plan *plan);
#define AD_SCOPED_LOOP_PLAN __attribute__((cleanup(ad_loop_plan_free))) ad_loop_plan

/* The turn and the slot of a statement that the loop spans. */
static inline ad_home ad_home_of(const ad_outline *outline, const ad_loop_plan *plan, ad_ref value)
{
    return plan->alignment.homes[outline->statement[value] - plan->alignment.first_statement];
}

#endif
