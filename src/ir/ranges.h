/* Value ranges: bounds on a value that hold for every item and turn, found by interval arithmetic
 * on the instructions behind it. They prove indices whole and in range, so that no check is needed:
 *
 *     v1 = loop 0, 10                  0 to 9, whole
 *     v2 = to_real v1                  0 to 9, whole
 *     v3 = fma v2, 2, 1                1 to 19, whole
 *
 * Each question looks at a few dozen instructions at most, so it may be asked as code is written.
 */
#ifndef AD_IR_RANGES_H
#define AD_IR_RANGES_H

#include "ir/ir.h"

/* What is known of a value. A bound of 2^53 or more in size is given as infinite. */
typedef struct ad_range_of_value {
    double least, most; /* these hold unless the value is NaN */
    bool may_be_nan;
    bool is_whole; /* it has no fraction, though it may be infinite or NaN */
} ad_range_of_value;

/* The range of a value of any type. */
ad_range_of_value ad_ir_range(const ad_ir *ir, ad_ref value);

/* The range of a - b, for two integers. Terms that they share cancel, so that the bounds 13 i and
 * min(13 (i + 1), n) are known to be at most 13 apart. */
ad_range_of_value ad_ir_range_of_difference(const ad_ir *ir, ad_ref a, ad_ref b);

/* Whether every value in the range is an integer below 2^53 in size. */
bool ad_range_is_exact_integer(ad_range_of_value range);

/* Whether an integer is sure to be even. Draws 2k and 2k + 1 are then known to be one pair. */
bool ad_ir_is_even(const ad_ir *ir, ad_ref integer);

#endif
