/* The CPU's compiled tier. A *kernel* is a run of instructions that is compiled to one C function
 * on SIMD vectors. The interpreter calls it as a single step, so its values stay in registers. It
 * gives the same bits as its instructions would if they were interpreted. It is either free of
 * regions, or is one whole nest of them (see lanes.h) with its results.
 *
 * Code becomes kernels in four stages: kernels.c chooses the runs, lower_kernel.c lists what each
 * one exchanges with the interpreter, source.c prints them, and compiler.c compiles the text. */
#ifndef AD_BACKEND_CPU_KERNELS_H
#define AD_BACKEND_CPU_KERNELS_H

#include "backend/cpu/kernel_call.h"
#include "backend/cpu/lanes.h"
#include "base/cache/disk.h"

enum {
    /* The processor prefetches about this many streams of memory by itself. The loads of a wider
     * port are left to the interpreter, which prefetches for them and for its stores. */
    AD_FEW_COLUMNS = 8,
    /* The length that a kernel aims at, in units of ad_instr_cost. Longer ones would spill their
     * values from the registers anyway, and fewer of them would be equal. */
    AD_CPU_KERNEL_COST = 200,
    /* A kernel's statements stay in registers, so about this many cost as much as a step. */
    AD_STATEMENTS_PER_STEP = 4
};

/* A function of the generated source, which names it kernel_NUMBER. */
typedef struct ad_cpu_function {
    size_t number; /* 0 if there is none */
    ad_cpu_kernel_function *address;
} ad_cpu_function;

/* One kernel. Its values and its accesses are ranges of the lists in ad_cpu_kernels. */
typedef struct ad_cpu_kernel {
    ad_ref begin, end; /* its instructions */
    size_t first_value, first_access;
    uint32_t value_count, access_count;
    bool is_nest;
    bool fills_blocks;       /* it also writes the spare lanes of slots */
    uint32_t vectors, lanes; /* of the group that its function runs at a time */
    ad_cpu_function group;
    /* A loop whose bounds differ between lanes may also have a function that runs one lane at a
     * time, on scalars. This is then the time of its turn over that of a group's, and else 0. */
    double lone_share;
    uint32_t bounds[2]; /* that loop's, as offsets in a thread's memory */
    ad_cpu_function lone;
} ad_cpu_kernel;

/* All the kernels of a plan. All-zero bytes are the empty set. */
typedef struct ad_cpu_kernels {
    AD_VECTOR(ad_cpu_kernel) list;
    AD_VECTOR(ad_ref) values;     /* each kernel's live-in and live-out values */
    AD_VECTOR(uint32_t) offsets;  /* for each of those, where it lies in a thread's memory */
    AD_VECTOR(ad_ref) accesses;   /* each kernel's loads, stores, arrays, draws and indices */
    AD_VECTOR(ad_ref) prefetched; /* the loads and stores whose columns the kernels prefetch */
    uint32_t most_accesses;       /* of one kernel */
    size_t width;                 /* the lanes of a vector */
    size_t statement_count;       /* of all the kernels together */
    ad_binary binary;             /* the shared library, from when it is built until it is opened */
    ad_hash key;                  /* of that, in the disk cache */
    void *library;                /* that holds their functions, from dlopen */
} ad_cpu_kernels;

/* Whether prelude/operations.h has the operation. Kernels call the library for any other. */
bool ad_cpu_has_operation(ad_op op);

/* Sets a nest's `vectors`, `lanes` and `lone_share`, for tiles of this many items. */
void ad_cpu_shape_nest(ad_cpu_kernel *kernel, const ad_ir *ir, const ad_lane_facts *facts,
                       size_t width, size_t items);

/* Frees the lists and unloads the machine code. */
void ad_cpu_kernels_free(ad_cpu_kernels *kernels);

/* Chooses the kernels, and reorders the code so that each is a run of it. *kernel_of, which the
 * caller frees, gives each instruction a number that its kernel shares with no other, or 0 if it is
 * left to the interpreter. `math` has, for each operation, its function in libmvec or NULL. */
ad_status ad_cpu_kernels_form(ad_ir *ir, ad_vector_math *const *math, uint32_t **kernel_of);

/* Prints C source, which the caller frees, with a function for each distinct kernel, and sets their
 * function numbers. *statements is the total length of those functions. */
ad_status ad_cpu_kernels_print(ad_cpu_kernels *kernels, const ad_ir *ir, const ad_lane_facts *facts,
                               ad_vector_math *const *math, char **source, size_t *statements);

/* Takes the kernels' binary from the disk cache or else from the system's C compiler, which gets
 * `flags` up to a NULL. With `only_if_cached`, a miss succeeds and leaves them without one. */
ad_status ad_cpu_kernels_build(ad_cpu_kernels *kernels, const char *source,
                               const char *const *flags, bool only_if_cached);

/* Gives each kernel its function from the binary. A background task must not do this. It would
 * deadlock with a library's constructor or destructor that waits for the task, and a fork at that
 * moment would leave the child's dynamic loader half updated. */
ad_status ad_cpu_kernels_open(ad_cpu_kernels *kernels);

#endif
