/* The CPU's compiled tier. A *kernel* is a run of instructions that is compiled to one C function
 * on SIMD vectors. The interpreter calls it as a single step, so its values stay in registers. It
 * gives the same bits as its instructions would if they were interpreted.
 *
 * Code becomes kernels in four stages: kernels.c chooses the runs, lower_kernel.c lists what each
 * one exchanges with the interpreter, dialect.c prints them, and compiler.c compiles the text. */
#ifndef AD_BACKEND_CPU_KERNELS_H
#define AD_BACKEND_CPU_KERNELS_H

#include "ir/ir.h"

enum {
    /* The processor prefetches about this many streams of memory by itself. The loads of a wider
     * port are left to the interpreter, which prefetches for them. */
    AD_FEW_COLUMNS = 8,
    /* The length that a kernel aims at, in units of ad_instr_cost. Longer ones would spill their
     * values from the registers anyway, and fewer of them would be equal. */
    AD_CPU_KERNEL_COST = 200,
    /* A kernel's statements stay in registers, so about this many cost as much as a step. */
    AD_STATEMENTS_PER_STEP = 4,
    /* More loads and stores than a kernel can have, since no segment is twice its target. */
    AD_CPU_KERNEL_ACCESSES = 2 * AD_CPU_KERNEL_COST
};

/* Where the elements of an access lie. The strides count elements. */
typedef struct ad_cpu_access {
    void *data;
    int64_t row_stride, column_stride;
} ad_cpu_access;

/* A function of libmvec, which takes one or two vectors. It is cast to its real type to be called.
 */
typedef void ad_vector_math(void);

/* A kernel's compiled function, as the macro KERNEL of vectors.h declares it. It finds its k-th
 * scalar or slot at memory + offsets[k], and the tile's first element of its k-th load or store at
 * columns[k]. Its text thus names no slot, port or constant, and the turns of an unrolled loop
 * share one function.
 *
 * It runs the lanes from `first`, which is 0 or less, up to `lanes`. Those in [0, count) are items,
 * and the others touch no port. `math` is indexed by operation. */
typedef void ad_cpu_kernel_function(double *memory, const uint32_t *offsets, double *const *columns,
                                    long first, long count, long lanes,
                                    ad_vector_math *const *math);

/* One kernel. Its values and its accesses are ranges of the lists in ad_cpu_kernels. */
typedef struct ad_cpu_kernel {
    ad_ref begin, end; /* its instructions */
    size_t first_value, first_access;
    uint32_t value_count, access_count;
    bool writes_slots;
    size_t function_number; /* the source names its function kernel_NUMBER */
    ad_cpu_kernel_function *function;
} ad_cpu_kernel;

/* All the kernels of a plan. All-zero bytes are the empty set. */
typedef struct ad_cpu_kernels {
    AD_VECTOR(ad_cpu_kernel) list;
    AD_VECTOR(ad_ref) values;    /* each kernel's live-in and live-out values */
    AD_VECTOR(uint32_t) offsets; /* for each of those, where it lies in a thread's memory */
    AD_VECTOR(ad_ref) accesses;  /* each kernel's loads and stores */
    size_t statement_count;      /* of all the kernels together */
    void *library;               /* that holds their functions, from dlopen */
} ad_cpu_kernels;

/* How many statements a kernel's function has: one for each instruction, and one for each value
 * that it reads from the thread's memory or writes there. */
static inline size_t ad_cpu_kernel_statements(const ad_cpu_kernel *kernel)
{
    return (size_t)(kernel->end - kernel->begin) + kernel->value_count;
}

/* Frees the lists and unloads the machine code. */
void ad_cpu_kernels_free(ad_cpu_kernels *kernels);

/* Chooses the kernels, and reorders the code so that each is a run of it. *kernel_of, which the
 * caller frees, gives each instruction a number that its kernel shares with no other, or 0 if it is
 * left to the interpreter. `math` has, for each operation, its function in libmvec or NULL. */
ad_status ad_cpu_kernels_form(ad_ir *ir, ad_vector_math *const *math, uint32_t **kernel_of);

/* Prints C source, which the caller frees, with a function for each distinct kernel, and sets their
 * function numbers. *statements is the total length of those functions. */
ad_status ad_cpu_kernels_print(ad_cpu_kernels *kernels, const ad_ir *ir,
                               ad_vector_math *const *math, char **source, size_t *statements);

/* Gives each kernel its function, from the disk cache or else from the system's C compiler, which
 * gets `flags` up to a NULL. With `only_if_cached`, a miss succeeds and leaves `library` NULL. */
ad_status ad_cpu_kernels_load(ad_cpu_kernels *kernels, const char *source, const char *const *flags,
                              bool only_if_cached);

#endif
