/* What the files of handlers share. They are compiled once for each instruction set, whose name is
 * in AD_ISA, and transfer.c gathers their transfers in one table. */
#ifndef AD_BACKEND_CPU_HANDLERS_H
#define AD_BACKEND_CPU_HANDLERS_H

#include "backend/cpu/interpreter.h"

/* The name of a function in this instruction set. */
#define AD_FOR_ISA(name) AD_JOIN_(name##_, AD_ISA)

/* control.c */
ad_handler AD_FOR_ISA(ad_step_enter), AD_FOR_ISA(ad_step_repeat), AD_FOR_ISA(ad_step_assign),
    AD_FOR_ISA(ad_step_final_counter), AD_FOR_ISA(ad_step_check), AD_FOR_ISA(ad_step_status),
    AD_FOR_ISA(ad_step_skip);

/* arrays.c */
ad_handler AD_FOR_ISA(ad_step_array), AD_FOR_ISA(ad_step_get), AD_FOR_ISA(ad_step_get_column),
    AD_FOR_ISA(ad_step_write), AD_FOR_ISA(ad_step_store_array), AD_FOR_ISA(ad_step_reduce_array),
    AD_FOR_ISA(ad_step_reduce_array_m2);

/* draws.c */
ad_handler AD_FOR_ISA(ad_step_draw), AD_FOR_ISA(ad_step_numbered_draw);

/* See ad_kernel_context for these two. */
const double *AD_FOR_ISA(ad_draw_shared)(ad_tile *tile, unsigned ref, long first, long lanes,
                                         const long *rows, long number);
void AD_FOR_ISA(ad_draw_each)(ad_tile *tile, unsigned ref, long first, long lanes, const long *rows,
                              const long *numbers, double *out);

/* run_kernel.c */
ad_handler AD_FOR_ISA(ad_step_kernel);

/* The instruction of the transfer that is running. */
static inline const ad_instr *ad_running(const ad_tile *tile)
{
    return &tile->plan->ir.code.items[tile->step->instr];
}

/* Whether operand k of that transfer is a scalar and not a slot. */
static inline bool ad_has_scalar(const ad_tile *tile, int k)
{
    return tile->step->in[k] < tile->plan->first_slot;
}

/* Fills the spare lanes with a real item's value. Junk could send later steps down the slow paths
 * for subnormal numbers or huge arguments. */
static inline void ad_pad(double *slot, size_t count, size_t lanes)
{
    for (size_t lane = count; lane < lanes; lane++)
        ((ad_lane_integer *)slot)[lane] = *(const ad_lane_integer *)slot;
}

#endif
