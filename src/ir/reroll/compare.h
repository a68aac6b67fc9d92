/* Checks rerolled code against the code that it replaces, by running both on symbols.
 *
 * The symbol of a value is a hash of its operation and its operands' symbols. What the writer added
 * is run for real: its loops turn by turn, its ifs and choices by their flags, and its arrays
 * element by element. So if the new code is right, each of its values gets the symbol of the old
 * one, and the two have the same effects in the same order. The check uses nothing of the plans.
 * Its hashes have 64 bits, so it would pass wrong code about once in 10^19 comparisons. */
#ifndef AD_IR_REROLL_COMPARE_H
#define AD_IR_REROLL_COMPARE_H

#include "ir/reroll/write.h"

/* Sets *is_same to whether the new code keeps the rules of the IR, and does what the old does. */
ad_status ad_compare_rolled(const ad_outline *outline, const ad_rolled *rolled, bool *is_same);

#endif
