/* The CPU's vectorised interpreter. Code is lowered to a list of *steps*. Each step names a
 * *handler*, which is a C function that does one operation for a whole *tile* of up to 2,048 items.
 * So a dispatch is paid once for many SIMD vectors. Each item of a tile has a *lane*.
 *
 * Each thread has its own memory for values, which steps address by offsets:
 *
 *     | scalars | slot 0 | slot 1 | ...
 *
 * A *scalar* is a value that all lanes share (see lanes.h). Most are computed once for a launch. A
 * *slot* has a double or an integer for each lane, and holds one value after another. lower.c makes
 * the steps, and run.c runs them. */
#ifndef AD_BACKEND_CPU_INTERPRETER_H
#define AD_BACKEND_CPU_INTERPRETER_H

#include "backend/cpu/kernels.h"
#include "backend/cpu/lanes.h"
#include "backend/executor.h"
#include "ops/integers.h"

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
    AD_WINDOW = 4,
    AD_CACHE_LINE = 64 /* in bytes */
};

/* An integer in a slot or a scalar. */
typedef int64_t ad_lane_integer __attribute__((may_alias));

/* Rounds a number of lanes up to whole blocks. */
static inline size_t ad_whole_blocks(size_t lanes)
{
    return (lanes + AD_LANE_BLOCK - 1) / AD_LANE_BLOCK * AD_LANE_BLOCK;
}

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
/* The handler of an operation of ops/integers.def. */
#define AD_INTEGER_HANDLER(op) (AD_PAIR_HANDLER(AD_ARITHMETIC, 0, 0) + 8 * (op))
enum {
    AD_ARITHMETIC_HANDLERS = AD_INTEGER_HANDLER(AD_INT_COUNT)
};

/* Steps other than arithmetic are *transfers*, since most of them move values to or from memory.
 * Most run the kind of instruction that they are named for. Their operands are slots, unless
 * their handler says that one may be a scalar. */
typedef enum ad_transfer_kind {
    AD_DO_SCALAR, /* computes the scalar at the offset `out` */
    AD_DO_ASSIGN, /* copies a scalar or a slot, or fills a slot with a scalar */
    /* The `instr` of these three is an index into the plan's regions. */
    AD_DO_ENTER,
    AD_DO_REPEAT,
    AD_DO_FINAL_COUNTER,
    AD_DO_SKIP, /* adds the masked lanes to a skip operand */
    AD_DO_CHECK,
    AD_DO_STATUS,
    AD_DO_ARRAY,
    AD_DO_STAGE, /* copies columns to a local array */
    AD_DO_GET,
    AD_DO_GET_COLUMN, /* gets an element of a read-only array */
    AD_DO_WRITE,      /* sets an element, or adds to it */
    AD_DO_STORE_ARRAY,
    AD_DO_REDUCE_ARRAY,
    AD_DO_REDUCE_ARRAY_M2,
    AD_DO_NUMBERED_DRAW, /* one draw, whose pair is remembered */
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

/* A region that the interpreter runs. */
typedef struct ad_cpu_region {
    ad_ref opener;
    uint32_t depth;         /* how many regions hold it */
    uint32_t enter, repeat; /* the indices of its first step and its last */
} ad_cpu_region;

/* One tier of code on the CPU, ready to run. */
typedef struct ad_cpu_plan {
    ad_ir ir;
    const struct ad_handler_set *handlers;
    ad_lane_facts *facts;    /* by instruction */
    uint32_t *array_numbers; /* by instruction: a local array's index among the tile's */
    /* Scalar i has the offset i, and its operands other than arrays are offsets too. The first
     * `uniform_count` are computed once for a launch, and the others by steps. */
    AD_VECTOR(ad_instr) scalars;
    uint32_t uniform_count;
    AD_VECTOR(ad_step) steps;
    AD_VECTOR(ad_cpu_region) regions;
    /* In the order of their steps, with an entry for each element of an array. That of an M2 has in
     * its `size` how far before it the sum of the same values is. */
    AD_VECTOR(ad_instr) reductions;
    ad_cpu_kernels kernels;  /* empty in the interpreted tier */
    size_t lanes;            /* of a slot */
    size_t items;            /* of a full tile: `lanes`, or fewer bundles if arrays are large */
    size_t first_slot;       /* its offset */
    size_t memory_size;      /* of the scalars and the slots, in doubles */
    size_t array_count;      /* of local arrays */
    size_t depth;            /* the most regions that steps open at once */
    size_t remembered_pairs; /* of numbered draws: 0, or 1 more than a power of two */
    double work; /* for an item, in steps, if loops take as many turns as they seem to */
    /* A load may leave its values where they are, in the port's memory, so operands are found
     * through a table of addresses. That saves short code a copy for each load. In long code, the
     * table would cost more than the copies. */
    bool loads_in_place;
    bool is_straight_line;
    bool scatters_in_region; /* a region holds an AD_SCATTER_ADD */
    bool only_sums;          /* all reductions are plain sums */
    bool has_m2;             /* one of the reductions is an AD_REDUCE_M2 */
    size_t guard;      /* the index of the step that tests speculate.c's guard, or 0 for none */
    size_t call_width; /* doubles enough for the arguments and the results of any call */
} ad_cpu_plan;

/* The state of an M2 within a chunk. The mean is not yet known, so deviations are taken from the
 * chunk's first item, its *centre*, and corrected at the end. */
typedef struct ad_centre {
    double value;                    /* NaN until there has been an item */
    double deviations[AD_SUM_LANES]; /* their partial sums */
} ad_centre;

/* The lanes that run: `count` of them from `first` on, which starts a block. */
typedef struct ad_lane_range {
    size_t first, count;
    const int64_t *mask; /* for each, all bits set or none; NULL if none is masked */
} ad_lane_range;

/* The state of a region that is running. Each array has an entry for each lane of `outer`. */
typedef struct ad_frame {
    ad_lane_range outer;
    int64_t *pending; /* a mask of the lanes that have not left the region */
    int64_t *live;    /* a mask of those that take this turn */
    int64_t *reached; /* their counters */
    size_t failures;  /* how many of the tile's had happened when `pending` was last updated */
} ad_frame;

/* The memory of a local array: see arrays.c. */
typedef struct ad_local_array {
    double *data;
    size_t stride; /* from one bundle to the next, in doubles */
} ad_local_array;

/* Which pair of draws a bundle has in an entry of the cache. */
typedef struct ad_draw_tag {
    uint64_t pair, tile; /* the latter is 0 if it has none */
    ad_ref row;
} ad_draw_tag;

/* The pairs of numbered draws that the tile has made lately: see draws.c. */
typedef struct ad_draw_cache {
    double *values;       /* two slots for each entry */
    ad_draw_tag *tags;    /* for each entry and bundle */
    uint64_t *last_pairs; /* for each lane, its pair in the last entry */
} ad_draw_cache;

/* The state of one thread, as handlers see it. A tile is a run of items along the last dimension.
 * Inside a region it may be narrowed, and handlers then see only the lanes from `first` on. */
typedef struct ad_tile {
    const ad_cpu_plan *plan;
    const ad_launch *launch;
    int64_t index[AD_MAX_RANK]; /* of the first item */
    size_t first;               /* that item's lane in the whole tile */
    size_t count;               /* of items; the *spare* lanes beyond them compute junk */
    const int64_t *mask;        /* as in ad_lane_range */
    uint64_t serial;            /* counts the thread's tiles, from 1 */
    size_t next_step;           /* a transfer changes it to jump */
    bool is_threaded;           /* other threads run the same launch */
    const ad_step *step;        /* the transfer that is running */
    double *result;             /* where that transfer has left its value */
    double *memory;             /* the scalars and the slots */
    double **addresses;   /* if the plan loads in place, where the value at each offset really is */
    size_t reductions;    /* how many have been done for this tile */
    double *sums;         /* the chunk's AD_SUM_LANES partial results of each reduction */
    ad_centre *centres;   /* one for each reduction, if the plan has an M2 */
    double *calls;        /* call_width doubles for each lane */
    double *pending_sums; /* the subtrees of chunks that have no sibling yet */
    double *statuses;     /* for each lane of the whole tile, that of its failed check, or 0 */
    size_t failures;      /* it rises whenever a lane fails, and is 0 if none has */
    ad_frame *frames;     /* by depth */
    ad_local_array *arrays;
    ad_draw_cache draws;
    ad_kernel_context context;
    ad_cpu_access *accesses; /* of the kernel that is running */
    size_t bytes;            /* of the one block that holds all of these but the arrays' elements */
    uint64_t work;           /* the steps that code with regions has run, times their lanes */
    int64_t tallies[AD_MAX_TALLIES];
    ad_status status; /* of the first failure, such as that of a user's function */
} ad_tile;

/* Gives a tile that has its plan and its launch all its memory, and computes the scalars that hold
 * for the launch. It must be closed after a failure too. */
ad_status ad_tile_open(ad_tile *tile, size_t pending_rows);
void ad_tile_close(ad_tile *tile);

/* Computes the scalar at this offset. */
void ad_tile_compute_scalar(const ad_tile *tile, uint32_t offset);

/* Declares the local array `ref` for `count` lanes of the whole tile, from `first` on. What it held
 * before is lost in all lanes. If memory is short, it sets the tile's status and returns NULL. */
const ad_local_array *ad_cpu_declare_array(ad_tile *tile, ad_ref ref, int64_t needed, size_t first,
                                           size_t count);

static inline int64_t ad_element_bytes(ad_type type)
{
    return type == AD_FLOAT32 || type == AD_INT32 ? 4 : 8;
}

/* Locates the first column that an instruction names, of a port or of the constants. The row is
 * that of the tile's first item, or row 0 if an operand names one. */
static inline ad_cpu_access ad_cpu_access_of(const ad_tile *tile, const ad_instr *instr)
{
    const ad_ir *ir = &tile->plan->ir;
    if (instr->kind == AD_CONSTANTS)
        return (ad_cpu_access){.data = ir->constants.items + instr->column, .column_stride = 1};
    const ad_place *place = &tile->launch->places[instr->port];
    const bool is_shared = instr->kind == AD_UNIFORM || instr->kind == AD_SHARED_COLUMNS;
    const bool names_row =
        instr->kind == AD_GATHER || ad_instr_has(instr, AD_SCATTERS) || instr->args[AD_ROW];
    int64_t offset = instr->column * place->column_stride;
    for (int d = 0; !is_shared && !names_row && d < ir->rank; d++)
        offset += tile->index[d] * place->strides[d];
    const int64_t bytes = ad_element_bytes(ir->ports.items[instr->port].type);
    return (ad_cpu_access){.data = place->data + offset * bytes,
                           .row_stride =
                               is_shared ? 0 : place->strides[names_row ? 0 : ir->rank - 1],
                           .column_stride = place->column_stride};
}

/* The parameters of a handler: the addresses of the step's result and operands, and the tile's
 * count of items, rounded up to whole blocks of lanes. */
#define AD_STEP_PARAMETERS                                                                         \
    __attribute__((unused)) double *out, __attribute__((unused)) double *first,                    \
        __attribute__((unused)) double *second, __attribute__((unused)) double *third,             \
        __attribute__((unused)) size_t lanes, __attribute__((unused)) ad_tile *tile
typedef void ad_handler(AD_STEP_PARAMETERS);

/* Computes an operation for a scalar, with the rounding that the other handlers give it. */
typedef double ad_scalar_handler(unsigned op, double a, double b, double c);

/* The index in `math` of the function `by_lane` of ad_kernel_context. */
#define AD_BY_LANE AD_OP_COUNT

/* The handlers for one instruction set. */
typedef struct ad_handler_set {
    ad_handler *const *arithmetic, *const *transfers;
    ad_vector_math *const
        *math; /* by operation; NULL where libmvec has none. See also AD_BY_LANE. */
    ad_scalar_handler *scalar;
} ad_handler_set;

/* Declares what arithmetic.c and transfer.c define. Those files are compiled once for each
 * instruction set, with its name in AD_ISA. */
#define AD_DECLARE_HANDLERS(isa)                                                                   \
    extern ad_handler *const ad_arithmetic_##isa[AD_ARITHMETIC_HANDLERS];                          \
    extern ad_vector_math *const ad_math_##isa[AD_OP_COUNT + 1];                                   \
    ad_scalar_handler ad_scalar_##isa;                                                             \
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
 * must have its `ir` and its `handlers`, and keeps its `items` if those are not 0. `kernel_of` is
 * from ad_cpu_kernels_form, or NULL for the interpreted tier. */
ad_status ad_cpu_lower(ad_cpu_plan *plan, const uint32_t *kernel_of);

/* A plan of the same code that may become ready during a launch. The launch's calling thread calls
 * `load` now and then, which may set the plan. */
typedef struct ad_cpu_next_tier {
    const _Atomic(const ad_cpu_plan *) *plan;
    ad_status (*load)(void *code);
    void *code;
} ad_cpu_next_tier;

/* Runs the plan for all items of the launch, on as many threads as pay. *work is the
 * expected number of steps for an item. If the interpreter runs regions, it receives the true one.
 * `next_tier` may be NULL. Once its plan is set, the launch goes on with that. */
ad_status ad_cpu_run(const ad_cpu_plan *plan, const ad_cpu_next_tier *next_tier,
                     const ad_launch *launch, double *work);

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
