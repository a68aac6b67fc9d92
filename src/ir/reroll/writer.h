/* What write.c, which copies the code around the loops, shares with write_loop.c. */
#ifndef AD_IR_REROLL_WRITER_H
#define AD_IR_REROLL_WRITER_H

#include "ir/reroll/write.h"

/* The new code as it is being written. */
typedef struct ad_roll_writer {
    const ad_outline *outline;
    const ad_instr *code;
    ad_rolled *rolled;
    ad_builder *builder;
    /* For each old value, its new one. That of a value in a loop's range is AD_REF_NONE until it is
     * asked for, and is then written: as a get if `arrays` gives an array, or else as a copy. */
    ad_ref *names;
    ad_ref *arrays;
    uint32_t *elements; /* in those arrays */
} ad_roll_writer;

/* Gives the new value of an old one. */
ad_ref ad_new_name(ad_roll_writer *w, ad_ref old);

/* The same for a loop that needs only this value of another loop's array. If it is cheap it is
 * computed again, since the other loop may then be dead. */
ad_ref ad_name_single_value(ad_roll_writer *w, ad_ref old);

/* Notes that an instruction has no counterpart in the old code, and returns it. */
ad_ref ad_note_added(ad_roll_writer *w, ad_ref ref);

/* Writes an instruction whose operands are new values. If it accesses an array, and its index may
 * come from a turn that has no use for it, `is_speculative` must be true. */
ad_ref ad_write_instr(ad_roll_writer *w, ad_instr instr, bool is_speculative);

/* Stores an array that the writer has added, from this column on. */
void ad_write_store_array(ad_roll_writer *w, ad_ref array, uint32_t port, uint32_t column);

/* Writes the loop of one plan, and names its exits. */
void ad_write_loop(ad_roll_writer *w, const ad_loop_plan *plan);

#endif
