/* The CPU's vectorised interpreter. Code is lowered to a list of *steps*. Each step names a
 * *handler*, which is a C function that does one operation for a whole *tile* of up to 2,048 items.
 * So a dispatch is paid once for many SIMD vectors. Each item of a tile has a *lane*.
 *
 * Each thread has its own memory for values, which steps address by offsets:
 *
 *     | scalars | slot 0 | slot 1 | ...
 *
 * A *scalar* is a value that all items share, and is computed once for a launch. A *slot* has a
 * double for each lane, and holds one value after another. lower.c makes the steps, and run.c runs
 * them. */
#ifndef AD_BACKEND_CPU_INTERPRETER_H
#define AD_BACKEND_CPU_INTERPRETER_H

#include "backend/cpu/kernels.h"
#include "backend/executor.h"

enum {
    /* Handlers work in blocks of this many lanes: four vectors of AVX-512, in one unrolled loop. */
    AD_LANE_BLOCK = 32,
    /* A reduction's tree has a leaf for each *chunk* of this many items. Within a chunk, item i
     * goes to partial sum i mod AD_SUM_LANES, which is the width of the widest vector. Neither
     * depends on the instruction set or on the tile, so no bit of a sum does. */
    AD_CHUNK = 256,
    AD_SUM_LANES = 8,
    /* Where rows lie together, a *window* of this many columns is moved at once, by 4 x 4
     * transposes in registers. */
    AD_WINDOW = 4
};

/* A *pair* is two operations that run as one step, (a FIRST b) SECOND c, which saves a trip through
 * a slot. Both are among the first AD_ARITHMETIC of the table: add, sub, mul and div. */
enum {
    AD_ARITHMETIC = AD_OP_DIV + 1
};
_Static_assert(AD_OP_ADD == 0 && AD_OP_SUB == 1 && AD_OP_MUL == 2 && AD_OP_DIV == 3,
               "the numbers of these four index the pairs");

/* These give the number of an operation's first handler. It has up to 8 *variants*, which follow:
 * bit k of the variant says that operand k is a scalar and not a slot. */
#define AD_OP_HANDLER(op) (8 * (op))
/* The handler that gives libm's bits, for an instruction that is marked AD_BIT_EXACT. A function of
 * libmvec has at most two operands, so its variants 4 to 7 are free for this. */
#define AD_EXACT_HANDLER(op) (AD_OP_HANDLER(op) + 4)
/* The handler of a pair. If it is `reversed`, it computes c SECOND (a FIRST b). */
#define AD_PAIR_HANDLER(first, second, reversed)                                                   \
    (8 * (AD_OP_COUNT + ((first)*AD_ARITHMETIC + (second)) * 2 + (reversed)))
enum {
    AD_ARITHMETIC_HANDLERS = AD_PAIR_HANDLER(AD_ARITHMETIC, 0, 0)
};

/* Steps other than arithmetic are *transfers*, since most of them move values to or from memory.
 * Most run the kind of instruction that they are named for. Their operands are always slots, but
 * for that of a splat and for a draw's row. */
typedef enum ad_transfer_kind {
    AD_DO_SPLAT, /* fills a slot with a scalar */
    AD_DO_INDEX,
    AD_DO_LOAD,
    AD_DO_GATHER,
    AD_DO_LOAD_WINDOW, /* loads four columns, into `out` and the three of `in` */
    AD_DO_DRAW,        /* makes a pair of draws: the even one in `out`, and the odd one in in[0] */
    AD_DO_STORE,
    AD_DO_SCATTER,
    AD_DO_STORE_WINDOW, /* stores four columns, from `out` and the three of `in` */
    AD_DO_REDUCE,
    AD_DO_REDUCE_M2,
    AD_DO_TALLY,
    AD_DO_CALL_ARGUMENT,
    AD_DO_CALL,
    AD_DO_CALL_RESULT,
    AD_DO_KERNEL, /* calls a compiled kernel; the step's `instr` is that kernel's index */
    AD_DO_GUARD,  /* has no handler, since run.c stops before it and tests its value itself */
    AD_TRANSFERS
} ad_transfer_kind;

/* One instruction of the interpreter. */
typedef struct ad_step {
    uint32_t handler;    /* for a transfer, AD_ARITHMETIC_HANDLERS plus its ad_transfer_kind */
    ad_ref instr;        /* that it was lowered from */
    uint32_t out, in[3]; /* offsets into the thread's memory; offset 0 holds the constant 0 */
} ad_step;

/* One tier of code on the CPU, ready to run. */
typedef struct ad_cpu_plan {
    ad_ir ir;
    const struct ad_handler_set *handlers;
    AD_VECTOR(ad_instr) scalars; /* scalar i has the offset i, and its operands are offsets too */
    AD_VECTOR(ad_step) steps;
    AD_VECTOR(ad_instr) reductions; /* in the order of their steps */
    ad_cpu_kernels kernels;         /* empty in the interpreted tier */
    size_t lanes;                   /* of a full tile */
    size_t memory_size;             /* of the scalars and the slots, in doubles */
    /* A load may leave its values where they are, in the port's memory, so operands are found
     * through a table of addresses. That saves short code a copy for each load. In long code, the
     * table would cost more than the copies. */
    bool loads_in_place;
    bool has_m2;       /* one of the reductions is an AD_REDUCE_M2 */
    size_t guard;      /* the index of the step that tests speculate.c's guard, or 0 for none */
    size_t call_width; /* doubles enough for the arguments and the results of any call */
} ad_cpu_plan;

/* The state of an M2 within a chunk. The mean is not yet known, so deviations are taken from the
 * chunk's first item, its *centre*, and corrected at the end. */
typedef struct ad_centre {
    double value;                    /* NaN until there has been an item */
    double deviations[AD_SUM_LANES]; /* their partial sums */
} ad_centre;

/* The state of one thread, as handlers see it. A tile is a run of items along the last dimension.
 */
typedef struct ad_tile {
    const ad_cpu_plan *plan;
    const ad_launch *launch;
    int64_t index[AD_MAX_RANK]; /* of the first item */
    size_t count;               /* of items; the *spare* lanes beyond them compute junk */
    bool is_threaded;           /* other threads run the same launch */
    const ad_step *step;        /* the transfer that is running */
    double *result;             /* where that transfer has left its value */
    double *memory;             /* the scalars and the slots */
    double **addresses; /* if the plan loads in place, where the value at each offset really is */
    size_t reductions;  /* how many have been done for this tile */
    double *sums;       /* the chunk's AD_SUM_LANES partial results of each reduction */
    ad_centre *centres; /* one for each reduction, if the plan has an M2 */
    double *calls;      /* call_width doubles for each lane */
    int64_t tallies[AD_MAX_TALLIES];
    ad_status status; /* of the first failure, such as that of a user's function */
} ad_tile;

/* The parameters of a handler: the addresses of the step's result and operands, and the tile's
 * count of items, rounded up to whole blocks of lanes. */
#define AD_STEP_PARAMETERS                                                                         \
    __attribute__((unused)) double *out, __attribute__((unused)) double *first,                    \
        __attribute__((unused)) double *second, __attribute__((unused)) double *third,             \
        __attribute__((unused)) size_t lanes, __attribute__((unused)) ad_tile *tile
typedef void ad_handler(AD_STEP_PARAMETERS);

/* Computes an operation for a scalar, with the rounding that the other handlers give it. */
typedef double ad_scalar_handler(ad_op op, double a, double b, double c);

/* The handlers for one instruction set. */
typedef struct ad_handler_set {
    ad_handler *const *arithmetic, *const *transfers;
    ad_vector_math *const *math; /* by operation; NULL where libmvec has none */
    ad_scalar_handler *scalar;
} ad_handler_set;

/* Declares what arithmetic.c, draws.c and transfer.c define. Those files are compiled once for each
 * instruction set, with its name in AD_ISA. */
#define AD_DECLARE_HANDLERS(isa)                                                                   \
    extern ad_handler *const ad_arithmetic_##isa[AD_ARITHMETIC_HANDLERS];                          \
    extern ad_vector_math *const ad_math_##isa[AD_OP_COUNT];                                       \
    ad_scalar_handler ad_scalar_##isa;                                                             \
    ad_handler ad_step_draw_##isa;                                                                 \
    extern ad_handler *const ad_transfers_##isa[AD_TRANSFERS]
AD_DECLARE_HANDLERS(portable);
AD_DECLARE_HANDLERS(avx2);
AD_DECLARE_HANDLERS(avx512);

/* The handlers of a call to a user's function, which all instruction sets share. See call.c. */
ad_handler ad_step_call_argument, ad_step_call, ad_step_call_result;

/* Adds a guard, which holds for the items at which libmvec's results lead to the same side of every
 * discontinuity as libm's would. It leaves the code as it is where that cannot be known, or would
 * not pay. See speculate.c. */
ad_status ad_cpu_speculate(ad_ir *ir, ad_vector_math *const *math);

/* Lowers a plan's code to steps, and fills in all of the plan but its kernels' functions. The plan
 * must have its `ir` and its `handlers`, and keeps its `lanes` if those are not 0. `kernel_of` is
 * from ad_cpu_kernels_form, or NULL for the interpreted tier. */
ad_status ad_cpu_lower(ad_cpu_plan *plan, const uint32_t *kernel_of);

/* Runs the plan for all items of the launch, on as many threads as pay. */
ad_status ad_cpu_run(const ad_cpu_plan *plan, const ad_launch *launch);

/* Expands to a switch that runs BODY(T), where T is the C type of an ad_type's elements. */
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
