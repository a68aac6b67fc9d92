/* The verifier's rules for regions and arrays. Each function returns the rule that is broken, as a
 * sentence for the message, or NULL. */
#ifndef AD_IR_VERIFY_REGIONS_H
#define AD_IR_VERIFY_REGIONS_H

#include "ir/regions.h"

/* Checks that openers and ends pair up, and sets *at to the instruction where they do not. */
const char *ad_brackets_fault(const ad_ir *ir, ad_ref *at);

/* Checks the place of instruction i, the scopes of its operands, and its use of an array. */
const char *ad_region_fault(const ad_ir *ir, const ad_regions *regions, ad_ref i);

#endif
