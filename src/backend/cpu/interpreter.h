/* The CPU executor interprets code one step at a time, each over a whole tile
 * of items, so that dispatch is paid once for many SIMD vectors.
 *
 * A thread's memory holds the scalars, which are the values that all items
 * share, and then the slots, each with one double per lane. */
#ifndef AD_BACKEND_CPU_INTERPRETER_H
#define AD_BACKEND_CPU_INTERPRETER_H

#include "backend/cpu/kernels.h"
#include "backend/executor.h"

enum {
    AD_LANE_BLOCK = 32, /* a tile's lanes are a multiple of this */
    AD_CHUNK = 256,     /* the items that are summed before anything is combined in a tree */
    AD_SUM_LANES = 8,   /* within a chunk, item i goes to partial sum i mod 8 */
    AD_WINDOW = 4       /* the columns that are transposed at once */
};

/* A pair is (a first b) second c, for two of add, sub, mul and div. */
enum {
    AD_ARITHMETIC = AD_OP_DIV + 1
};
_Static_assert(AD_OP_ADD == 0 && AD_OP_SUB == 1 && AD_OP_MUL == 2 && AD_OP_DIV == 3,
               "the numbers of these four index the pairs");

/* Arithmetic kernels come in 8 variants: bit k says that operand k is a scalar. */
#define AD_OP_HANDLER(op) (8 * (op))
/* A function of libmvec has at most two operands, which leaves room for its variants on libm. */
#define AD_EXACT_HANDLER(op) (AD_OP_HANDLER(op) + 4)
#define AD_PAIR_HANDLER(first, second, reversed)                                                   \
    (8 * (AD_OP_COUNT + ((first)*AD_ARITHMETIC + (second)) * 2 + (reversed)))
enum {
    AD_ARITHMETIC_HANDLERS = AD_PAIR_HANDLER(AD_ARITHMETIC, 0, 0)
};

/* The other kernels read slots alone. */
typedef enum ad_transfer_kind {
    AD_DO_SPLAT, /* but for this one, which fills a slot from a scalar */
    AD_DO_INDEX,
    AD_DO_LOAD,
    AD_DO_GATHER,
    AD_DO_LOAD_WINDOW, /* loads a window of columns into out and in[] */
    AD_DO_DRAW,        /* makes an even draw in out, and the next in in[0] */
    AD_DO_STORE,
    AD_DO_SCATTER,
    AD_DO_STORE_WINDOW, /* stores a window of columns from out and in[] */
    AD_DO_REDUCE,
    AD_DO_REDUCE_M2,
    AD_DO_TALLY,
    AD_DO_CALL_ARGUMENT,
    AD_DO_CALL,
    AD_DO_CALL_RESULT,
    AD_DO_KERNEL, /* its `instr` is the number of the kernel */
    AD_DO_GUARD,  /* has no kernel, since run.c stops at it */
    AD_TRANSFERS
} ad_transfer_kind;

typedef struct ad_step {
    uint32_t handler; /* transfers follow the arithmetic kernels */
    ad_ref instr;
    uint32_t out, in[3]; /* offsets into memory; 0 is the constant 0 */
} ad_step;

typedef struct ad_cpu_plan {
    ad_ir ir;
    const struct ad_handler_set *handlers;
    AD_VECTOR(ad_instr) scalars; /* code whose operands are offsets */
    AD_VECTOR(ad_step) steps;
    AD_VECTOR(ad_instr) reductions;
    ad_cpu_kernels kernels;
    size_t lanes, memory_size; /* in doubles */
    /* Loads may leave their values in the views' memory, and operands are found through
     * a table. That spares short code a copy for each load, and would slow long code down. */
    bool loads_in_place;
    bool has_m2;
    size_t guard;      /* the number of the step that speculate.c added, or 0 */
    size_t call_width; /* the most operands and results of a call */
} ad_cpu_plan;

/* A chunk's spread is found from its deviations from one of its own items. */
typedef struct ad_centre {
    double value; /* NaN until there is an item */
    double deviations[AD_SUM_LANES];
} ad_centre;

/* One thread's state. A tile is a run of items along the last dimension. */
typedef struct ad_tile {
    const ad_cpu_plan *plan;
    const ad_launch *launch;
    int64_t index[AD_MAX_RANK]; /* of the first item */
    size_t count;               /* of items; the lanes beyond them compute junk */
    bool is_threaded;           /* other threads are running too */
    const ad_step *step;        /* the transfer that is running */
    double *result;             /* where it left its value */
    double *memory;
    double **addresses; /* by offset, if the plan loads_in_place */
    size_t reductions;  /* done so far for this tile */
    double *sums;       /* AD_SUM_LANES for each reduction */
    ad_centre *centres; /* for each reduction, if the plan has spreads */
    double *calls;      /* call_width for each lane */
    int64_t tallies[AD_MAX_TALLIES];
    ad_status status;
} ad_tile;

/* A window's columns are `out` and the three operands, whichever way it moves. */
#define AD_STEP_PARAMETERS                                                                         \
    __attribute__((unused)) double *out, __attribute__((unused)) double *first,                    \
        __attribute__((unused)) double *second, __attribute__((unused)) double *third,             \
        __attribute__((unused)) size_t lanes, __attribute__((unused)) ad_tile *tile
typedef void ad_handler(AD_STEP_PARAMETERS);

typedef double ad_scalar_handler(ad_op op, double a, double b, double c);

typedef struct ad_handler_set {
    ad_handler *const *arithmetic, *const *transfers;
    ad_vector_math *const *math; /* by operation; NULL where libmvec has none */
    ad_scalar_handler *scalar;
} ad_handler_set;

/* arithmetic.c, draws.c and transfer.c are compiled once for each instruction set. */
#define AD_DECLARE_HANDLERS(isa)                                                                   \
    extern ad_handler *const ad_arithmetic_##isa[AD_ARITHMETIC_HANDLERS];                          \
    extern ad_vector_math *const ad_math_##isa[AD_OP_COUNT];                                       \
    ad_scalar_handler ad_scalar_##isa;                                                             \
    ad_handler ad_step_draw_##isa;                                                                 \
    extern ad_handler *const ad_transfers_##isa[AD_TRANSFERS]
AD_DECLARE_HANDLERS(portable);
AD_DECLARE_HANDLERS(avx2);
AD_DECLARE_HANDLERS(avx512);

ad_handler ad_step_call_argument, ad_step_call, ad_step_call_result;

/* Adds a guard that holds for the items at which libmvec takes libm's side of every edge. Leaves
 * the code as it is where that cannot be known, or would not pay. */
ad_status ad_cpu_speculate(ad_ir *ir, ad_vector_math *const *math);

/* Fills in all of a plan that has its code, and may have its lanes, but for its kernels' code.
 * `kernel_of` is from ad_cpu_kernels_form, or NULL. */
ad_status ad_cpu_lower(ad_cpu_plan *plan, const uint32_t *kernel_of);

ad_status ad_cpu_run(const ad_cpu_plan *plan, const ad_launch *launch);

/* Expands to BODY(T) for the C type T of the elements. */
#define AD_FOR_TYPE(type, BODY)                                                                    \
    switch (type) {                                                                                \
    case AD_FLOAT64: {                                                                             \
        BODY(double)                                                                               \
    } break;                                                                                       \
    case AD_FLOAT32: {                                                                             \
        BODY(float)                                                                                \
    } break;                                                                                       \
    case AD_INT32: {                                                                               \
        BODY(int32_t)                                                                              \
    } break;                                                                                       \
    case AD_INT64: {                                                                               \
        BODY(int64_t)                                                                              \
    } break;                                                                                       \
    }

#endif
