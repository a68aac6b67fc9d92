/* Hot code is compiled, a kernel of instructions at a time. A kernel is then one step, whose
 * values stay in registers, and which gives the bits that its instructions would have. */
#ifndef AD_BACKEND_CPU_KERNELS_H
#define AD_BACKEND_CPU_KERNELS_H

#include "ir/ir.h"

enum {
    AD_FEW_COLUMNS = 8,       /* the processor follows this many streams by itself */
    AD_CPU_KERNEL_COST = 200, /* about; in units of ad_instr_cost */
    AD_CPU_KERNEL_ACCESSES = 2 * AD_CPU_KERNEL_COST, /* more than a kernel has instructions */
    AD_GROUP_LINES = 5 * AD_CPU_KERNEL_ACCESSES
};

typedef void ad_vector_math(void); /* stands for a function of one or two vectors */

typedef enum ad_line_kind {
    /* These take the kernel's next offset. */
    AD_LINE_SCALAR,
    AD_LINE_READ,
    AD_LINE_WRITE,
    /* These take its next row. */
    AD_LINE_LOAD,
    AD_LINE_STORE,
    AD_LINE_APPLY,
    AD_LINE_CALL
} ad_line_kind;

/* A line names no slot, port or number, so the turns of an unrolled loop share their code. */
typedef struct ad_line {
    uint8_t kind, op;
    uint16_t args[3]; /* the kernel's lines, counted from 1; 0 is the constant 0 */
} ad_line;

/* Runs the lanes from `first`, which is 0 or less, up to `lanes`. Those in [0, count) are items.
 * vectors.h has the same parameters. */
typedef void ad_cpu_kernel_function(double *memory, const uint32_t *offsets, double *const *rows,
                                    long first, long count, long lanes,
                                    ad_vector_math *const *math);

typedef struct ad_cpu_kernel {
    size_t first_line, first_offset, first_row;
    uint32_t lines, rows;
    bool writes_slots;
    size_t function; /* its number in the source */
    ad_cpu_kernel_function *code;
} ad_cpu_kernel;

/* All-zero bytes can be freed. */
typedef struct ad_cpu_kernels {
    AD_VECTOR(ad_cpu_kernel) list;
    AD_VECTOR(ad_line) lines;
    AD_VECTOR(uint32_t) offsets; /* into a thread's memory */
    AD_VECTOR(ad_ref) rows;      /* the loads and stores */
    void *library;               /* from dlopen */
} ad_cpu_kernels;

void ad_cpu_kernels_free(ad_cpu_kernels *kernels);

/* Reorders the code so that each kernel is a run of it. *kernel_of, for the caller to free, has a
 * number for each instruction, which is 0 outside all kernels. `math` is by operation. */
ad_status ad_cpu_kernels_form(ad_ir *ir, ad_vector_math *const *math, uint32_t **kernel_of);

/* C source, for the caller to free, with a function for each distinct kernel. *lines is its length.
 */
ad_status ad_cpu_kernels_emit(ad_cpu_kernels *kernels, char **source, size_t *lines);

/* Gives each kernel its code, from the disk cache or else, if allowed, from the system's compiler
 * with these flags, up to a NULL. AD_ERROR_UNSUPPORTED means that neither had it. */
ad_status ad_cpu_kernels_load(ad_cpu_kernels *kernels, const char *source, const char *const *flags,
                              bool may_compile);

#endif
