/* Code on its way to steps. Operands are first given as locations: a scalar's offset, or
 * the number of scalars plus a value's number. Slots replace the values at the end. */
#ifndef AD_BACKEND_CPU_LOWERING_H
#define AD_BACKEND_CPU_LOWERING_H

#include "backend/cpu/interpreter.h"
#include "ir/liveness.h"

typedef struct ad_lowering {
    ad_cpu_plan *plan;
    const ad_instr *code;
    const bool *uniform;
    ad_ref *paired_with; /* the first of a pair names the second, and the second the first */
    uint32_t *locations; /* by instruction; 0 until it has one */
    struct ad_window *windows;
    size_t *first_window; /* by port */
    AD_VECTOR(ad_lifetime) values;
    uint32_t clock; /* counts steps, and the slots that kernels write */
    bool failed;
    bool speculates; /* the code has a guard, so exact functions start on libmvec too */
    /* These three are by instruction, and are NULL if the code has no kernels. */
    const uint32_t *kernel_of; /* from ad_cpu_kernels_form */
    const uint32_t *last_uses; /* from ad_ir_last_uses */
    ad_ref *last_reader;       /* the beginning of the latest kernel to which it was live-in */
} ad_lowering;

static inline uint32_t ad_lowering_new_value(ad_lowering *l)
{
    l->failed |= !ad_vector_push(&l->values, (ad_lifetime){.born = l->clock, .dies = l->clock + 1});
    return (uint32_t)(l->plan->scalars.count + l->values.count - 1);
}

/* Keeps the value alive until now, and returns its location. */
static inline uint32_t ad_lowering_use(ad_lowering *l, uint32_t location)
{
    if (location >= l->plan->scalars.count && !l->failed)
        l->values.items[location - l->plan->scalars.count].dies = l->clock;
    return location;
}

static inline void ad_lowering_add_step(ad_lowering *l, ad_step step)
{
    l->failed |= !ad_vector_push(&l->plan->steps, step);
    l->clock++;
}

/* Adds the kernel that starts at `begin` as one step, and returns the position after it. */
ad_ref ad_lower_kernel(ad_lowering *l, ad_ref begin);

#endif
