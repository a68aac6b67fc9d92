/* The code that computes a batch's gradient, before it is bound to views (bind_batch.h). */
#ifndef AD_BATCH_GRADIENT_H
#define AD_BATCH_GRADIENT_H

#include "batch/bind_batch.h"

/* Differentiates for the arguments that have adjoints, and gives code with the ports of
 * ad_ir_adjoint. The results' adjoints are the seeds. If no result has one, the sum of all results
 * is differentiated. *gradient must be empty.
 *
 * *is_forward tells whether forward mode was chosen. Unless the signature asks for relaxed code,
 * that falls back on reverse mode for each item whose gradient is not finite. It must not be
 * contracted again, or the other items could get other bits than from the relaxed code. */
ad_status ad_batch_differentiate(const ad_program *program, const ad_batch_signature *signature,
                                 ad_ir *gradient, bool *is_forward);

/* The rough time of an instruction, in multiplications. */
double ad_batch_time_of(const ad_instr *instr);

#endif
