/* The choice of an undo log for an array, and its code. undo.c has an example. */
#ifndef AD_IR_PASSES_ADJOINT_UNDO_H
#define AD_IR_PASSES_ADJOINT_UNDO_H

#include "ir/passes/adjoint/slice.h"
#include "ir/passes/adjoint/sweep.h"

enum {
    AD_LOGGED_DOUBLES = 2 /* for each write: its index, and the element that it overwrites */
};

/* Whether the reverse of a turn finds the array as it was at this position of the turn. */
static inline bool ad_log_restores(const ad_undo_log *log, ad_ref position)
{
    return log->undoes_first ? position < log->first_write : position > log->last_write;
}

static inline bool ad_is_write_to(const ad_instr *instr, ad_ref array)
{
    return ad_instr_has(instr, AD_WRITES_ARRAY) && instr->args[AD_THE_ARRAY] == array;
}

/* Plans a log for an array that is an input of the slice, which holds what a loop's reverse reads.
 * Returns whether that takes less memory than keeping the reads. No inner region may write it. */
bool ad_plan_undo_log(const ad_code_slice *slice, ad_ref array, ad_undo_log *log);

/* Keeps what undoes a write, which must not have been copied yet. */
void ad_log_write(ad_sweep *s, ad_ref write, ad_place place);

/* Copies the logged arrays of a loop that has just ended. */
void ad_copy_logged_arrays(ad_sweep *s, ad_ref loop);

/* Names those copies, and undoes the writes of the turn that is being reversed. It is called before
 * that turn's reverse, with `is_first`, and after it. */
void ad_undo_writes(ad_sweep *s, ad_ref loop, bool is_first);

#endif
