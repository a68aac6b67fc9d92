/* What the host and the kernels agree on. A kernel's one parameter is a header,
 * the extents and their reciprocals, the numbers and the places, all in 8-byte words. */
#ifndef AD_GPU_PARAMETERS_H
#define AD_GPU_PARAMETERS_H

enum {
    AD_WARP = 32,
    AD_BLOCK = 128,                /* threads */
    AD_FINAL_BLOCK = 256,          /* threads that combine partial sums */
    AD_FINAL_RUN = 8,              /* the partial sums that each of them takes */
    AD_STEPS_AHEAD = 16,           /* that the interpreter prefetches */
    AD_NONFINITE_TOTALS_TALLY = 3, /* counts the totals that are not finite */
    AD_FINAL_GROUP = AD_FINAL_BLOCK * AD_FINAL_RUN
};

/* A row of partial sums for each reduction. */
typedef struct ad_partials {
    double *data;
    long long length, stride;
} ad_partials;

enum {
    AD_STEP_APPLY,
    AD_STEP_APPLY_EXACT,
    AD_STEP_INDEX,
    AD_STEP_NUMBER,
    AD_STEP_DRAW,
    /* These five touch a port. */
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

/* An operand is a slot, or with this bit a step whose `bits` are its value. */
#define AD_CONSTANT_OPERAND 0x80000000U

/* One instruction, for the interpreter. */
typedef struct ad_gpu_step {
    unsigned char action, op, type, has_row;
    unsigned out, in[3];
    unsigned long long bits; /* as in the instruction: the port is the low half */
} ad_gpu_step;

typedef struct ad_launch_header {
    long long first, end; /* the items of this launch, counted through the whole box */
    unsigned long long seed;
    long long first_item; /* as draws count them, of index 0 */
    double *uniforms;
    double *scratch; /* by block, slot and thread */
    long long slots;
    const ad_gpu_step *steps;
    unsigned long long *tallies; /* NULL if the code has none */
    ad_partials partials;        /* one per warp, or what a fold reads */
    ad_partials combined;        /* what a fold writes; with no data, it writes the ports */
} ad_launch_header;

#endif
