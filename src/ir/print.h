/* Lists code for the people who work on its passes. Unlike ad_program_print, which shows a user's
 * function in the user's terms, it shows every field of every instruction, in any form. */
#ifndef AD_IR_PRINT_H
#define AD_IR_PRINT_H

#include "ir/ir.h"

#include <stdio.h>

/* Writes the declarations, then a line for each instruction but the constant at position 0. The
 * code may be malformed: no operand or index is followed. */
void ad_ir_print(const ad_ir *ir, FILE *stream);

/* The name of the instruction's operation if it is an AD_APPLY, else that of its kind. It is "?"
 * if the tables have no such row. */
const char *ad_instr_name(const ad_instr *instr);

#endif
