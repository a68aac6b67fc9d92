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
    AD_NONFINITE_TOTALS_TALLY = 7,
    /* A window is this many neighbouring columns of a port whose rows lie together. Its doubles
     * fill one 128-byte line of the GPU's cache. */
    AD_WINDOW_COLUMNS = 16,
    AD_DRAW_KEYS = 20,
    /* The words of ad_launch_header.leases that come before the queue: see arrays.cuh. */
    AD_LEASE_COUNTERS = 2
};

/* Partial results: `length` of them for each reduction, in rows that lie `stride` apart. */
typedef struct ad_partials {
    double *data;
    long long length, stride;
} ad_partials;

/* The interpreter's actions. Most follow the kinds of instruction in ir/kinds.def, and bytecode.c
 * shows how regions are written with the others. */
enum {
    /* Only the lanes that are awake take these steps, and they have a result. */
    AD_STEP_APPLY,
    AD_STEP_APPLY_EXACT,
    AD_STEP_INTEGER,
    AD_STEP_MOVE,
    AD_STEP_INDEX,
    AD_STEP_NUMBER,
    AD_STEP_DRAW,
    AD_STEP_STATUS,
    AD_STEP_LOAD,    /* this and a store serve for every kind of row */
    AD_STEP_COLUMNS, /* gives the offset of a row in its port */
    AD_STEP_GET_COLUMN,
    AD_STEP_GET_CONSTANT,
    AD_STEP_ARRAY, /* gives the array's first row of storage */
    AD_STEP_GET,
    /* The same, with no result. */
    AD_STEP_STORE,
    AD_STEP_SCATTER_ADD,
    AD_STEP_SET,
    AD_STEP_ADD_TO,
    AD_STEP_STORE_ARRAY,
    AD_STEP_CHECK,
    AD_STEP_LAST_TURN_IF,
    /* The whole warp takes these. */
    AD_STEP_REDUCE,
    AD_STEP_REDUCE_M2,
    AD_STEP_REDUCE_ARRAY,
    AD_STEP_REDUCE_ARRAY_M2,
    AD_STEP_TALLY,
    AD_STEP_TABLE,
    AD_STEP_ADD_TO_TABLE,
    AD_STEP_REDUCE_TABLE,
    AD_STEP_GREATEST_BOUND,
    AD_STEP_SLEEP_UNLESS,
    AD_STEP_WAKE,
    AD_STEP_JUMP,
    AD_STEP_STOP
};

/* The flags of a step. */
enum {
    AD_STEP_HAS_ROW = 1 << 0,       /* it has a row operand */
    AD_STEP_INTEGER_VALUE = 1 << 1, /* what it gives or stores is an integer */
    AD_STEP_ZEROED = 1 << 2,        /* its array starts as zeros */
    AD_STEP_GROWING = 1 << 3        /* its array is a growing one */
};

/* The type of a port's elements. Kernels cannot include ad_type. */
enum {
    AD_STEP_FLOAT64,
    AD_STEP_FLOAT32,
    AD_STEP_INT32,
    AD_STEP_INT64
};

/* An operand of a step is the number of a slot of scratch memory. With this bit set, it is instead
 * an index into the launch's constants. Either holds an integer as its bits. */
#define AD_CONSTANT_OPERAND 0x80000000U

/* One instruction of the interpreter's bytecode. */
typedef struct ad_gpu_step {
    unsigned char action, op;
    unsigned char type; /* of the port that it accesses */
    unsigned char flags;
    unsigned out, in[3];
    /* The instruction's immediate. An access has its port in the low half and its column in the
     * high half. The high half also says which dimension, number or tally those steps mean. Draws
     * are made in pairs: bits / 2 names the pair, and bits % 2 picks one of the two. The bit
     * AD_DRAW_NORMAL (ops/draws.h) is set for a normal draw. The steps of regions have their target
     * in the low half and their depth in the high half. Those of arrays and tables have their place
     * in storage in the low half and their size in the high half. */
    unsigned long long bits;
} ad_gpu_step;

/* The part of a kernel's parameters that is the same for all code. The rest follows it in 8-byte
 * words: see ad_parameters in prelude.cuh. */
typedef struct ad_launch_header {
    /* The *slice*, which is the range of items that run now. Items are numbered through all the
     * launch's dimensions, last index fastest. */
    long long first, end;
    unsigned long long seed;     /* of the draws */
    unsigned keys[AD_DRAW_KEYS]; /* that it gives Philox, two for each round */
    long long first_item;        /* the number that draws give the item with index 0 */
    double *uniforms;            /* the values that all items share; see partition.h */
    double *scratch;          /* the values that cross between kernels, by block, slot and thread */
    long long slots;          /* of scratch memory for each item */
    const ad_gpu_step *steps; /* for the interpreter */
    const double *constants;  /* of AD_CONSTANTS arrays, and then those of the interpreter */
    /* The memory of local arrays, which arrays.h describes. */
    double *storage;
    long long share_rows;  /* the rows in one warp's share of it */
    unsigned shares;       /* how many of those there are */
    unsigned is_sizing;    /* not 0 if the launch only measures arrays, and must store nothing */
    unsigned *leases;      /* zeros if warps lease shares or refill their lanes, and else NULL */
    unsigned *needed_rows; /* for each growing array, the most that an item has lacked room for */
    unsigned long long *tallies; /* NULL if the code has none */
    ad_partials partials;        /* what warps write, and the final reduction reads */
    ad_partials combined; /* what the final reduction writes; without data, it writes the ports */
} ad_launch_header;

#endif
