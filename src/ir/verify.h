/* The verifier, which checks the rules that every pass may rely on and must keep.
 *
 * It runs after each pass if the environment variable ADTAPE_VERIFY is 1, as it is in all tests. A
 * broken rule is AD_ERROR_INTERNAL, with a message that names the pass, the instruction and the
 * rule. */
#ifndef AD_IR_VERIFY_H
#define AD_IR_VERIFY_H

#include "ir/ir.h"

/* Whether passes are verified. The variable is read at the first call. */
bool ad_ir_verifying(void);

/* Checks every rule, whatever ADTAPE_VERIFY says. `pass` names what wrote the code. */
ad_status ad_ir_verify(const ad_ir *ir, const char *pass);

/* Checks only what makes it safe to walk the code: that each instruction is of a known kind and
 * follows its operands, and that brackets match. Dead code that is about to be dropped need keep no
 * other rule. */
ad_status ad_ir_verify_walkable(const ad_ir *ir, const char *pass);

/* Ends a pass that must keep the positions of its instructions: dumps the code if ADTAPE_DUMP is
 * set, and verifies it if ADTAPE_VERIFY is. Other passes end with ad_ir_finish_pass or
 * ad_builder_finish, which drop dead code and then call this. */
ad_status ad_ir_check_pass(const ad_ir *ir, const char *pass);

#endif
