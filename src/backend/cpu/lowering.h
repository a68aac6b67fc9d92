/* The state of lowering, which lower.c, lower_region.c and lower_kernel.c share.
 *
 * Slots can be assigned only once the lifetimes of all values are known. So steps are first written
 * with *locations* in place of offsets. The location of a scalar is its offset. That of any other
 * value is AD_FIRST_VALUE plus its index in `values`. An array of columns has that of its row. */
#ifndef AD_BACKEND_CPU_LOWERING_H
#define AD_BACKEND_CPU_LOWERING_H

#include "backend/cpu/interpreter.h"
#include "ir/liveness.h"

#define AD_FIRST_VALUE (UINT32_C(1) << 31)

/* The lowering of one plan. */
typedef struct ad_lowering {
    ad_cpu_plan *plan;
    const ad_instr *code;
    /* These three are by instruction. */
    const ad_lane_facts *facts;
    ad_ref *paired_with; /* the other operation or draw that shares its step, or AD_REF_NONE */
    uint32_t *locations; /* 0 until it has one */

    struct ad_cpu_window *windows;
    size_t *first_window;          /* for each port, an index into `windows` */
    AD_VECTOR(ad_lifetime) values; /* that need a slot */
    uint32_t clock; /* the time in lifetimes: it counts steps, and the slots that kernels write */
    uint32_t depth; /* how many regions are open */
    bool has_checks;
    bool failed;     /* memory ran short */
    bool speculates; /* the code has a guard, so even functions marked AD_BIT_EXACT start on libmvec
                      */

    /* These three are by instruction, and are NULL if the code has no kernels. */
    const uint32_t *kernel_of; /* from ad_cpu_kernels_form */
    const uint32_t *last_uses; /* from ad_ir_last_uses */
    ad_ref *last_reader;       /* the beginning of the latest kernel to which it was live-in */
} ad_lowering;

/* Returns the location of a new value, which the next step writes. */
static inline uint32_t ad_lowering_new_value(ad_lowering *l)
{
    l->failed |= !ad_vector_push(&l->values, (ad_lifetime){.born = l->clock, .dies = l->clock + 1});
    return AD_FIRST_VALUE + (uint32_t)l->values.count - 1;
}

/* The same, but it is a new scalar if the instruction is a scalar. */
uint32_t ad_lowering_new_location(ad_lowering *l, ad_ref ref);

/* Returns the location of a slot with the value. For a scalar, it adds a step that fills one. */
uint32_t ad_lowering_in_slot(ad_lowering *l, ad_ref ref);

/* Keeps a value alive until the next step, which reads it, and returns its location. */
static inline uint32_t ad_lowering_use(ad_lowering *l, uint32_t location)
{
    if (location >= AD_FIRST_VALUE && !l->failed)
        l->values.items[location - AD_FIRST_VALUE].dies = l->clock;
    return location;
}

/* Appends a step, and advances the clock. */
static inline void ad_lowering_add_step(ad_lowering *l, ad_step step)
{
    l->failed |= !ad_vector_push(&l->plan->steps, step);
    l->clock++;
}

/* Lowers the instructions [begin, end), which hold whole regions. */
void ad_lower_between(ad_lowering *l, ad_ref begin, ad_ref end);

/* Lowers a region and its results, and returns the position after them. */
ad_ref ad_lower_region(ad_lowering *l, ad_ref opener);

/* Assigns slots and chooses the tile's width, and then replaces all locations with offsets. */
ad_status ad_lower_to_offsets(ad_lowering *l);

/* Adds the kernel that starts at `begin` as one step, and returns the position after it. */
ad_ref ad_lower_kernel(ad_lowering *l, ad_ref begin);

#endif
