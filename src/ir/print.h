/* Lists code for the people who work on its passes. Unlike ad_program_print, which shows a user's
 * function in the user's terms, it shows every field of every instruction, in any form. */
#ifndef AD_IR_PRINT_H
#define AD_IR_PRINT_H

#include "ir/ir.h"

#include <stdio.h>

/* Writes the declarations, and then a line for each instruction. A constant has no line: its value
 * is written where it is used, so the positions have gaps. The code may be malformed. */
void ad_ir_print(const ad_ir *ir, FILE *stream);

/* Writes the instruction at this position as the listing does, without a newline. */
void ad_ir_print_instr(const ad_ir *ir, ad_ref position, FILE *stream);

#endif
