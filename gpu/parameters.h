/* What the host and the kernels must agree on: the sizes of blocks, the interpreter's bytecode and
 * the start of a kernel's parameters. Both the C compiler and NVRTC read this file. */
#ifndef AD_GPU_PARAMETERS_H
#define AD_GPU_PARAMETERS_H

enum {
    AD_WARP = 32,
    /* The threads of a block. Warps work alone, so blocks can be small, which packs them well onto
     * multiprocessors when each thread takes many registers. */
    AD_BLOCK = 128,
    /* The *final reduction* is the kernel that combines the partial results that warps leave. These
     * are the threads of its block, and the partial results that each of them takes. One launch of
     * it thus serves 65,536 items, and two serve 2^27. */
    AD_FINAL_BLOCK = 256,
    AD_FINAL_RUN = 8,
    AD_FINAL_GROUP = AD_FINAL_BLOCK * AD_FINAL_RUN,
    /* How far ahead the interpreter prefetches its bytecode: four lines of the cache. */
    AD_STEPS_AHEAD = 16,
    /* AD_TALLY_NONFINITE_TOTALS of backend/executor.h, which kernels cannot include. */
    AD_NONFINITE_TOTALS_TALLY = 7
};

/* Partial results: `length` of them for each reduction, in rows that lie `stride` apart. */
typedef struct ad_partials {
    double *data;
    long long length, stride;
} ad_partials;

/* The interpreter's actions, which follow the kinds of instruction in ir/kinds.def. */
enum {
    AD_STEP_APPLY,
    AD_STEP_APPLY_EXACT,
    AD_STEP_INDEX,
    AD_STEP_NUMBER,
    AD_STEP_DRAW,
    AD_STEP_LOAD,
    AD_STEP_GATHER,
    AD_STEP_STORE,
    AD_STEP_SCATTER,
    AD_STEP_SCATTER_ADD,
    AD_STEP_REDUCE,
    AD_STEP_REDUCE_M2,
    AD_STEP_TALLY,
    AD_STEP_STOP
};

/* The type of a port's elements. Kernels cannot include ad_type. */
enum {
    AD_STEP_FLOAT64,
    AD_STEP_FLOAT32,
    AD_STEP_INT32,
    AD_STEP_INT64
};

/* An operand of a step is the number of a slot of scratch memory. With this bit set, it is instead
 * the index of an entry after the last step, whose `bits` are a constant. */
#define AD_CONSTANT_OPERAND 0x80000000U

/* One instruction of the interpreter's bytecode. */
typedef struct ad_gpu_step {
    unsigned char action, op;
    unsigned char type;    /* of the port that it accesses */
    unsigned char has_row; /* it has a row operand, which matters to a draw */
    unsigned out, in[3];
    /* The instruction's immediate. An access has its port in the low half and its column in the
     * high half. The high half also says which dimension, number or tally those steps mean. Draws
     * are made in pairs: bits / 2 names the pair, and bits % 2 picks one of the two. The bit
     * AD_DRAW_NORMAL (ops/draws.h) is set for a normal draw. */
    unsigned long long bits;
} ad_gpu_step;

/* The part of a kernel's parameters that is the same for all code. The rest follows it in 8-byte
 * words: see ad_parameters in prelude.cuh. */
typedef struct ad_launch_header {
    /* The *slice*, which is the range of items that run now. Items are numbered through all the
     * launch's dimensions, last index fastest. */
    long long first, end;
    unsigned long long seed;  /* of the draws */
    long long first_item;     /* the number that draws give the item with index 0 */
    double *uniforms;         /* the values that all items share; see partition.h */
    double *scratch;          /* the values that cross between kernels, by block, slot and thread */
    long long slots;          /* of scratch memory for each item */
    const ad_gpu_step *steps; /* for the interpreter */
    unsigned long long *tallies; /* NULL if the code has none */
    ad_partials partials;        /* what warps write, and the final reduction reads */
    ad_partials combined; /* what the final reduction writes; without data, it writes the ports */
} ad_launch_header;

#endif
