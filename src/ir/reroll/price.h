/* What the loop of a plan would save and cost. choose.h weighs the two. */
#ifndef AD_IR_REROLL_PRICE_H
#define AD_IR_REROLL_PRICE_H

#include "ir/reroll/plan.h"

enum {
    AD_LEAST_WORK_OF_TURN = 4 /* what counting and one carry add */
};

/* The price of a plan. Sizes count instructions, and work is in the units of ad_instr_cost. */
typedef struct ad_price {
    double old_size; /* of what the loop replaces */
    double body_size;
    double fixed_size; /* of the part of the body that no later round can shrink */
    double edge_size;  /* of what fills its arrays, and fetches its exits from them */
    double fill_size;  /* of the first of those alone */
    double added_work; /* in all its turns */
    double edge_work;  /* in filling its arrays */
    bool splits_draws; /* some turn makes a pair of draws, and uses only one */
} ad_price;

/* Prices a plan that is possible. */
ad_price ad_price_of(const ad_outline *outline, const ad_loop_plan *plan);

#endif
