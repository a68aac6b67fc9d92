/* The cost model: which proposals become loops.
 *
 * A loop saves instructions, and adds work: indices, reads of tables, choices, and the values that
 * its reverse sweep must keep. It is made if
 *
 *     instructions saved / worth_doubling  >  log2(1 + work added / all the code's work).
 *
 * So a time loop is rolled, and a short loop inside it is not, since that would slow every step and
 * save little. Proposals that cut one range into turns of different lengths are rivals, of which
 * the one with the greatest difference between those two sides wins. */
#ifndef AD_IR_REROLL_CHOOSE_H
#define AD_IR_REROLL_CHOOSE_H

#include "ir/reroll/plan.h"
#include "ir/reroll/reroll.h"

/* A list of plans, which owns them. */
typedef AD_VECTOR(ad_loop_plan) ad_loop_plans;

/* Lists the plans of one round, in the order of the code. The list must be freed after a failure
 * too. */
ad_status ad_choose_loops(const ad_outline *outline, ad_reroll_policy policy, ad_loop_plans *plans);

/* Frees the list. AD_SCOPED_LOOP_PLANS does so at the end of the block. */
void ad_loop_plans_free(ad_loop_plans *plans);
#define AD_SCOPED_LOOP_PLANS __attribute__((cleanup(ad_loop_plans_free))) ad_loop_plans

#endif
