/* The printer's dialect for the CPU's kernels: C on SIMD vectors, in the terms of the files in
 * prelude/. A kernel that multiplies a column by a scalar and leaves the result in a slot reads:
 *
 *     KERNEL(kernel_1) {
 *     GROUP_OF(1 * WIDTH, 0)
 *     const all_real v1_0 = all_reals(SCALAR(one_real, 0));
 *     EACH_GROUP
 *     const all_truth m2_0 = all_items(0);
 *     const all_real v3_0 = all_load(BASE(double, 0) + LANE(0), m2_0);
 *     const all_real v4_0 = mul_(all_, v3_0, v1_0);
 *     SLOT(all_real, 1, 0) = v4_0;
 *     }
 *     CLEAR_UPPER_HALVES
 *     }
 *
 * The numbers in parentheses index the kernel's own lists of values and of accesses. The text holds
 * nothing else but integers and the names of operations, so nothing that a user wrote reaches the
 * compiler.
 *
 * The turns of a loop depend on each other, so one vector would leave the core waiting. A nest
 * therefore runs several side by side. Each statement on vectors is written once, on one line, with
 * `@` for the vector's number, and source.c then repeats the line for each.
 *
 * dialect.c spells values and operations, dialect_memory.c accesses and draws, and
 * dialect_regions.c regions and checks. */
#ifndef AD_BACKEND_CPU_DIALECT_H
#define AD_BACKEND_CPU_DIALECT_H

#include "backend/cpu/kernels.h"
#include "backend/printer.h"

/* How a value is held: as a real, a truth value or an integer, in a scalar or in vectors. */
typedef struct ad_holding {
    ad_value_type type;
    bool is_scalar;
} ad_holding;

/* What the printing of a kernel knows of one instruction. */
typedef struct ad_kernel_notes {
    uint32_t value;  /* its index among the kernel's values, if it is live-in or live-out */
    uint32_t access; /* its index among the kernel's accesses, if it has one */
    /* For an opener, the number of the variables m: the mask of its turn, p: the lanes that still
     * wait, and r: the counters that the lanes have reached. */
    uint32_t mask;
    bool is_listed;       /* it is among the kernel's values */
    bool may_need_repair; /* it is a relaxed product, or a NaN of one is sure to reach it */
    bool is_tested;       /* the same, and no other instruction of the kernel passes its NaN on */
} ad_kernel_notes;

/* The state of the dialect. */
typedef struct ad_kernel_printing {
    const ad_cpu_kernel *kernel;
    const ad_lane_facts *facts; /* by instruction */
    ad_kernel_notes *notes;     /* by instruction */
    ad_vector_math *const *math;
    bool is_lone;         /* the function runs one lane at a time, so all values are scalars */
    bool may_have_failed; /* the code has a check, here or elsewhere */
    bool has_checks;      /* the variables `ok` are the mask of the lanes that have not failed */
    bool defers_effects;  /* until after the test for a NaN */
    uint32_t vectors;     /* in a group */
    uint32_t live;        /* the number of the mask of the lanes that the kernel runs for */
} ad_kernel_printing;

extern const ad_dialect ad_cpu_dialect;

/* How the value of an instruction is held in the kernel that is being printed. */
ad_holding ad_holding_of(const ad_printer *printer, ad_ref ref);

/* How a value of this type is held if it differs between lanes. */
static inline ad_holding ad_in_lanes(const ad_printer *printer, ad_value_type type)
{
    const ad_kernel_printing *state = printer->state;
    return (ad_holding){.type = type, .is_scalar = state->is_lone};
}

/* The prefix of the operations on a value that is held so, and its C type. */
static inline const char *ad_prefix(ad_holding holding)
{
    return holding.is_scalar ? "one_" : "all_";
}
const char *ad_c_type(ad_holding holding);

/* Writes a value as an expression, converted to how it is wanted, and then `after`. */
void ad_print_as(ad_printer *printer, ad_ref ref, ad_holding wanted, const char *after);

/* The number of the mask of the lanes that run an instruction. */
uint32_t ad_mask_around(const ad_printer *printer, ad_ref ref);

/* These are the dialect's entries for the kinds that they are named for. */
ad_instr_printer ad_print_cpu_load, ad_print_cpu_store, ad_print_cpu_array, ad_print_cpu_get,
    ad_print_cpu_write, ad_print_cpu_draw, ad_print_cpu_index;
ad_instr_printer ad_print_cpu_loop, ad_print_cpu_if, ad_print_cpu_next, ad_print_cpu_end,
    ad_print_cpu_result, ad_print_cpu_check, ad_print_cpu_status;

#endif
