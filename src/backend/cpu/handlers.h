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
ad_handler AD_FOR_ISA(ad_step_array), AD_FOR_ISA(ad_step_stage), AD_FOR_ISA(ad_step_get),
    AD_FOR_ISA(ad_step_get_column), AD_FOR_ISA(ad_step_write), AD_FOR_ISA(ad_step_store_array),
    AD_FOR_ISA(ad_step_reduce_array), AD_FOR_ISA(ad_step_reduce_array_m2);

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

/* Declares a function that does nothing but prefetch. GCC finds no effect in one, and drops its
 * calls unless they are inlined first. */
#define AD_ONLY_PREFETCHES static inline __attribute__((always_inline))

/* Prefetches the bytes from data + offset on, into the second level of the cache. */
AD_ONLY_PREFETCHES void ad_prefetch(const char *data, int64_t offset, size_t bytes)
{
    for (size_t done = 0; done < bytes; done += AD_CACHE_LINE)
        __builtin_prefetch(data + offset + done, 0, 2);
}

/* Four doubles at any address. */
typedef double ad_quad
    __attribute__((vector_size(AD_WINDOW * sizeof(double)), aligned(8), may_alias));

/* Transposes a block of 4 x 4 doubles, given the addresses of its rows. */
static inline void ad_transpose(double *const from[AD_WINDOW], double *const to[AD_WINDOW])
{
    const ad_quad a = *(ad_quad *)from[0], b = *(ad_quad *)from[1], c = *(ad_quad *)from[2],
                  d = *(ad_quad *)from[3];
    const ad_quad ab_even = {a[0], b[0], a[2], b[2]}, ab_odd = {a[1], b[1], a[3], b[3]};
    const ad_quad cd_even = {c[0], d[0], c[2], d[2]}, cd_odd = {c[1], d[1], c[3], d[3]};
    *(ad_quad *)to[0] = __builtin_shufflevector(ab_even, cd_even, 0, 1, 4, 5);
    *(ad_quad *)to[1] = __builtin_shufflevector(ab_odd, cd_odd, 0, 1, 4, 5);
    *(ad_quad *)to[2] = __builtin_shufflevector(ab_even, cd_even, 2, 3, 6, 7);
    *(ad_quad *)to[3] = __builtin_shufflevector(ab_odd, cd_odd, 2, 3, 6, 7);
}

#endif
