/* Linear SSA: an instruction's position is its value's name, and operands come
 * before their users. The code describes one item; executors run it for many.
 *
 * Instruction 0 is the constant 0, and every operand that is not used names it.
 *
 * Code is in *function form* while it has only constants, operations, draws,
 * loads, stores, guards and calls, each column is loaded or stored at most once,
 * and all guards come before all stores. Derivative passes map that form to itself.
 * A front end then binds it to memory, which leaves no guards or composites. */
#ifndef AD_IR_IR_H
#define AD_IR_IR_H

#include "base/labels.h"
#include "ops/external.h"
#include "ops/ops.h"

#include <adtape/view.h>

typedef uint32_t ad_ref;

/* Passes multiply the length, so programs start well below this. */
#define AD_MAX_INSTRUCTIONS (UINT32_C(1) << 30)

/* Where the instructions that touch memory keep their operands. If the skip
 * operand is not 0, memory is left alone, and a load gives 0. */
enum {
    AD_VALUE,
    AD_ROW,
    AD_SKIP
};

typedef enum ad_kind {
    AD_CONSTANT,
    AD_APPLY,   /* op(args) */
    AD_INDEX,   /* the item's index in dimension `column` */
    AD_NUMBER,  /* the launch's number `column` */
    AD_UNIFORM, /* a column of a port that all items share */
    AD_LOAD,    /* a column of the item's row */
    AD_GATHER,  /* a column of the row that an operand names */
    AD_DRAW, /* the random draw `bits` of ops/draws.h, for the item or for the row that an operand
                names */
    /* A call is a run of instructions that no pass reorders or merges. */
    AD_CALL_ARGUMENT, /* makes args[0] operand `column` of the call; args[1] is the pass before */
    AD_CALL, /* function `port`, or its pullback if `column` is 1; args[1] is the last pass */
    AD_CALL_RESULT, /* result `column` of the call args[1] */
    /* The rest have effects, and no value. */
    AD_STORE,
    AD_SCATTER, /* adds to the element if `op` is add, and assigns it if that is select */
    AD_REDUCE,  /* combines the items' values by `op` into a column of a shared port; see moments.h
                 */
    AD_TALLY,   /* counts in tally `column` the items whose value is not 0 */
    AD_GUARD,   /* the item has left the recorded path if the value is 0 */
    AD_BEGIN_REVERSE /* the reverse sweep begins here */
} ad_kind;

/* The marks of an operation. Two that differ in them are not merged. */
enum {
    AD_EXACT = 1,     /* a function whose last bits matter, so no faster version will do; see
                         ir/passes/edges.c */
    AD_CONTINUOUS = 2 /* a test or a root within a continuous function, so it makes no jump */
};

typedef struct ad_instr {
    ad_kind kind : 5;
    ad_op op : 7;
    uint32_t derived : 1; /* serves derivatives alone, so its roundings may change */
    uint32_t label : AD_LABEL_BITS;
    ad_ref args[3];
    union {
        double constant;
        uint64_t bits;
        uint64_t marks; /* of AD_APPLY */
        struct {
            uint32_t port, column;
        };
    };
} ad_instr;

_Static_assert(sizeof(ad_instr) == 24, "an instruction is three words");

/* What executors may assume of a port's strides. */
typedef enum ad_order {
    AD_ORDER_ANY,
    AD_ORDER_ITEMS,  /* neighbours in the last dimension lie together */
    AD_ORDER_COLUMNS /* a row lies together; the rank is 1, and no access is skipped */
} ad_order;

/* A table in memory, with a row for each item. */
typedef struct ad_port {
    uint32_t width;
    ad_type type;
    ad_order order;
    uint32_t same_strides_distance; /* how many ports earlier lies one with equal strides, or 0 */
    bool rewritten; /* a store may change what was loaded, so loads cannot be repeated */
} ad_port;

/* All-zero bytes can be freed. */
typedef struct ad_ir {
    AD_VECTOR(ad_instr) code;
    AD_VECTOR(ad_port) ports;
    AD_VECTOR(ad_function *) functions; /* counted references */
    int rank;                           /* of the items' index */
    uint32_t numbers;
    bool keep_duplicates;
} ad_ir;

void ad_ir_free(ad_ir *ir);
#define AD_SCOPED_IR __attribute__((cleanup(ad_ir_free))) ad_ir

/* Copies all but the code. On failure the copy must still be freed. */
ad_status ad_ir_copy_declarations(const ad_ir *ir, ad_ir *copy);
ad_status ad_ir_copy(const ad_ir *ir, ad_ir *copy);

/* Frees the target and moves the source into it. */
void ad_ir_move(ad_ir *source, ad_ir *target);

/* Appends the instruction as it is. */
ad_status ad_ir_append(ad_ir *ir, ad_instr instr, ad_ref *ref);

static inline bool ad_has_effect(const ad_instr *instr)
{
    return instr->kind >= AD_STORE;
}

static inline bool ad_is_call_part(const ad_instr *instr)
{
    return instr->kind >= AD_CALL_ARGUMENT && instr->kind <= AD_CALL_RESULT;
}

static inline bool ad_applies(const ad_instr *instr, ad_op op)
{
    return instr->kind == AD_APPLY && instr->op == op;
}

static inline bool ad_is_exact(const ad_instr *instr)
{
    return instr->kind == AD_APPLY && instr->marks & AD_EXACT;
}

static inline ad_instr ad_instr_renamed(ad_instr instr, const ad_ref *names)
{
    for (int k = 0; k < 3; k++)
        instr.args[k] = names[instr.args[k]];
    return instr;
}

/* Whether the value can be had again anywhere, for the price of a load or a draw. */
bool ad_is_rematerialisable(const ad_ir *ir, const ad_instr *instr);

/* About how many multiplications the instruction is worth. */
unsigned ad_instr_cost(const ad_instr *instr);

/* The position of the first AD_BEGIN_REVERSE, or 0. */
ad_ref ad_ir_reverse_start(const ad_ir *ir);

/* Refuses code with random draws. `user` is the function that cannot make them. */
ad_status ad_ir_check_no_draws(const ad_ir *ir, const char *user);

/* These return an entry per instruction, for the caller to free; NULL if memory is short. */
uint32_t *ad_ir_use_counts(const ad_ir *ir);
bool *ad_ir_uniform(const ad_ir *ir); /* whether all items have the same value */

#endif
