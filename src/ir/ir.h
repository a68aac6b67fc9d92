/* The intermediate representation: a list of typed instructions, in static single assignment form.
 *
 * Code describes the work of one *item*, such as a row of a batch or an index of a parallel loop,
 * and executors run it for many. It reaches memory through *ports*: tables with a row for each item
 * and a fixed number of columns. A value is named by the position of its instruction:
 *
 *     v1 = load port0[0]
 *     v2 = sin v1
 *     v4 = mul v2, 0.5
 *     v5:  store port1[0], v4
 *
 * A constant is an instruction too, here v3, but listings show its value where it is used.
 * Loops and branches are brackets in the list, which regions.h describes. kinds.def lists the kinds
 * of instruction, and verify.c checks the rules that all code keeps. */
#ifndef AD_IR_IR_H
#define AD_IR_IR_H

#include "base/labels.h"
#include "ops/external.h"
#include "ops/ops.h"

#include <adtape/batch.h>
#include <adtape/view.h>

/* The position of an instruction in its code, which also names its value. */
typedef uint32_t ad_ref;

/* Instruction 0 of all code is the constant +0. Its position stands in wherever there is no other,
 * so zeroed memory is a valid default, and a walk may follow all three operands of any instruction.
 * These names say which meaning is intended. */
enum {
    AD_REF_ZERO = 0,   /* the zero of every type: +0, false or the integer 0 */
    AD_REF_UNUSED = 0, /* an operand that the instruction does not take, or that is left out */
    AD_REF_NONE = 0,   /* a search found no instruction, or a value has no name yet */
    AD_REF_FAILED = 0  /* the builder has failed, and its status says why */
};

enum {
    AD_MAX_OPERANDS = 3,
    AD_MAX_TALLIES = 8 /* the counters that a launch returns: see AD_TALLY in kinds.def */
};

/* Passes multiply the length of code, so this leaves an ad_ref room to spare. */
#define AD_MAX_INSTRUCTIONS (UINT32_C(1) << 30)

/* The kinds of kinds.def: AD_CONSTANT, AD_APPLY, AD_LOAD and so on. */
typedef enum ad_kind {
#define KIND(NAME, ...) AD_##NAME,
#include "ir/kinds.def"
} ad_kind;

enum {
    AD_KIND_COUNT = 0
#define KIND(...) +1 /* NOLINT(bugprone-macro-parentheses): a term of the sum */
#include "ir/kinds.def"
};

/* The type of a value. As in C, a truth value may stand where a real number is wanted, as 0 or 1,
 * and a real number may stand for a condition, which holds unless it is 0. An integer and a real
 * number never stand for each other: ops/integers.def has the conversions. */
typedef enum ad_value_type {
    AD_F64,
    AD_BOOL,
    AD_I64
} ad_value_type;

/* What an operand means to its instruction. */
typedef enum ad_operand_role {
    AD_OPERAND_UNUSED,      /* it must be AD_REF_UNUSED */
    AD_OPERAND_OF_OP,       /* an operand of `op`; those past its arity are unused */
    AD_OPERAND_VALUE,       /* the real number or truth value that is reduced, tested or passed */
    AD_OPERAND_INTEGER,     /* an index, a bound or a size */
    AD_OPERAND_ANY,         /* what is stored or carried, which may be of any type */
    AD_OPERAND_ARRAY,       /* an instruction with the flag AD_IS_ARRAY */
    AD_OPERAND_ROW,         /* an integer: the row to access, in place of the item's own */
    AD_OPERAND_UNBOUND_ROW, /* the same, of any type; it is unused in bound code */
    AD_OPERAND_SKIP,        /* where its value is not 0, nothing is done, and a load gives 0 */
    AD_OPERAND_LINK         /* an earlier part of the same call or region, which it keeps alive */
} ad_operand_role;

/* The index in ad_instr.args of the operand with each role. */
enum {
    AD_VALUE = 0,
    AD_ROW = 1,
    AD_LINK = 1,
    AD_SKIP = 2,
    /* Those of a loop. */
    AD_LOWER_BOUND = 0,
    AD_UPPER_BOUND = 1,
    /* Those of an access to an array. */
    AD_THE_ARRAY = 0,
    AD_THE_INDEX = 1,
    AD_THE_ELEMENT = 2
};

/* Which member of the union in ad_instr a kind uses. The bytes that it does not use are 0. */
typedef enum ad_immediate {
    AD_IMMEDIATE_NONE,
    AD_IMMEDIATE_CONSTANT,
    AD_IMMEDIATE_INTEGER,
    AD_IMMEDIATE_STATUS,
    AD_IMMEDIATE_DIRECTION,
    AD_IMMEDIATE_ZEROED,
    AD_IMMEDIATE_FIRST_CONSTANT, /* `column` */
    AD_IMMEDIATE_MARKS,
    AD_IMMEDIATE_DRAW,
    AD_IMMEDIATE_COLUMN, /* `port` and `column` */
    AD_IMMEDIATE_DIMENSION,
    AD_IMMEDIATE_NUMBER,
    AD_IMMEDIATE_TALLY,
    AD_IMMEDIATE_FUNCTION,
    AD_IMMEDIATE_POSITION
} ad_immediate;

/* The flags of a kind. */
enum {
    AD_HAS_VALUE = 1 << 0,    /* other instructions may take it as an operand */
    AD_HAS_EFFECT = 1 << 1,   /* it stays in the code even though nothing uses it */
    AD_HAS_OP = 1 << 2,       /* it uses the field `op`, which is otherwise 0 */
    AD_READS_PORT = 1 << 3,   /* it loads an element */
    AD_WRITES_PORT = 1 << 4,  /* it stores or adds to an element for each item */
    AD_SCATTERS = 1 << 5,     /* it does so in a row that an operand names */
    AD_REDUCES = 1 << 6,      /* it writes one element for all items */
    AD_PART_OF_CALL = 1 << 7, /* it belongs to a run that no pass may reorder, split or merge */
    AD_CALLS = 1 << 8,        /* it is the part of that run that calls the function */
    AD_SHARED_VALUE = 1 << 9, /* all items get the same value */
    AD_REMATERIALISABLE = 1 << 10, /* it may be repeated: see ad_is_rematerialisable */
    /* The forms that allow it: see ad_form. */
    AD_IN_FUNCTIONS = 1 << 11,        /* function form and primitive form */
    AD_IN_BOUND_CODE = 1 << 12,       /* bound form and speculative form */
    AD_IN_SPECULATIVE_CODE = 1 << 13, /* speculative form, even if not bound form */
    AD_ORDERED = 1 << 14,      /* it is never merged or moved, but goes if nothing needs it */
    AD_OPENS_REGION = 1 << 15, /* it is a loop or an if */
    AD_IS_ARRAY = 1 << 16,     /* it declares an array, which other instructions index */
    AD_WRITES_ARRAY = 1 << 17, /* it changes an element, and is needed if its array is */
    AD_HAS_SIZE = 1 << 18,     /* it uses the field `size`, which is otherwise 0 */
    AD_CHOOSES_TYPE = 1 << 19  /* whoever writes it sets its type to AD_F64 or AD_I64 */
};

/* A row of kinds.def. */
typedef struct ad_kind_info {
    const char *name;
    unsigned cost;
    ad_operand_role operands[AD_MAX_OPERANDS];
    ad_immediate immediate;
    unsigned flags;
} ad_kind_info;

/* The table of kinds, indexed by ad_kind. */
extern const ad_kind_info ad_kinds[AD_KIND_COUNT];

/* The marks of an AD_APPLY. Two operations that differ in them are not merged. */
enum {
    /* This call of a function such as exp must give libm's bits, or on the GPU be rounded
     * correctly, because its last bits can decide a comparison or a rounding. So an executor may
     * not use its faster version of the function. passes/edges.c sets this. */
    AD_BIT_EXACT = 1,
    /* This test or root lies inside a function that is continuous as a whole, such as a norm, so
     * it is no reason to mark its operands AD_BIT_EXACT. */
    AD_CONTINUOUS = 2
};

/* One instruction. */
typedef struct ad_instr {
    ad_kind kind : 8;
    ad_op op : 8; /* for AD_INTEGER, an ad_integer_op: see ad_integer_op_of */
    /* Of its value. ad_ir_append fills it in, unless the kind has the flag AD_CHOOSES_TYPE. */
    ad_value_type type : 8;
    uint32_t derivative_only : 8; /* no value of the function needs it; its rounding may change */
    uint32_t label;               /* the user's label under which it was recorded */
    ad_ref args[AD_MAX_OPERANDS];
    uint32_t size; /* the elements of an array, or the most turns of a loop */
    /* The immediate. kinds.def says which member each kind uses. */
    union {
        double constant;
        int64_t integer;
        uint64_t status;     /* an ad_item_status */
        uint64_t descending; /* 1 if a loop's counter runs down, from its upper bound less 1 */
        uint64_t zeroed;     /* 1 if an array starts as zeros, and 0 if its elements start unset */
        uint64_t marks;
        uint64_t draw; /* which of the item's draws: see ops/draws.h */
        struct {
            union {
                uint32_t port;
                uint32_t function; /* in ad_ir.functions */
            };
            /* These indices lie in one place, so an executor's encoding of an instruction can
             * hold any of them in one field. */
            union {
                uint32_t column;
                uint32_t dimension; /* of the item's index */
                uint32_t number;    /* among the launch's numbers */
                uint32_t tally;
                uint32_t position; /* among a call's arguments, or among its results */
            };
        };
        uint64_t bits; /* any of these, for copying, hashing and comparing */
    };
} ad_instr;

_Static_assert(sizeof(ad_instr) == 32, "instructions are hashed as bytes, so have no padding");
_Static_assert(AD_KIND_COUNT <= 1 << 8 && AD_OP_COUNT <= 1 << 8, "the bit-fields are too narrow");
_Static_assert(AD_CONSTANT == 0, "all-zero bytes must be the constant 0");

/* What executors may assume of a port's strides. */
typedef enum ad_order {
    AD_ORDER_ANY,
    AD_ORDER_ITEMS,  /* within a column, neighbours in the last dimension are adjacent in memory */
    AD_ORDER_COLUMNS /* the columns of a row are adjacent; the rank is 1 and no access is skipped */
} ad_order;

/* A table in memory, with a row for each item. Its address and strides come with each launch. */
typedef struct ad_port {
    uint32_t width; /* the number of columns */
    ad_type type;   /* of its elements, which loads and stores convert to and from doubles */
    ad_order order;
    /* If not 0, the port this many places earlier has equal strides, so the two can share the
     * arithmetic of their addresses. */
    uint32_t same_strides_distance;
    /* A store may change what was loaded from it, so its loads are never repeated, merged or
     * moved. A function that has such a port cannot be differentiated. */
    bool rewritten;
} ad_port;

/* How far code has come on its way to an executor. Each form allows other instructions. */
typedef enum ad_form {
    /* A mathematical function from the columns that it reads to those that it stores. Outside
     * regions it loads or stores each column at most once, though arrays of columns may overlap
     * those and each other. Its guards come before its stores. Only this form can be
     * differentiated, which gives this form again. */
    AD_FORM_FUNCTION,
    /* The same, with composites rewritten into primitives. Their derivative rules are lost. */
    AD_FORM_PRIMITIVE,
    /* What executors run. It says how each port is accessed, and has no composites or guards. */
    AD_FORM_BOUND,
    /* Bound form with at most one guard, ahead of every other effect. Only the CPU executor makes
     * and runs it. */
    AD_FORM_SPECULATIVE
} ad_form;

/* Code, and the declarations of what it refers to. All-zero bytes can be freed. */
typedef struct ad_ir {
    AD_VECTOR(ad_instr) code;
    AD_VECTOR(ad_port) ports;
    AD_VECTOR(ad_function *) functions; /* it holds a reference to each */
    AD_VECTOR(double) constants;        /* the elements of the AD_CONSTANTS arrays */
    ad_form form;
    int rank;             /* how many dimensions the items' index has */
    uint32_t numbers;     /* how many numbers a launch supplies */
    bool keep_duplicates; /* the user asked that equal operations of the function stay apart */
} ad_ir;

/* Frees the code and its declarations, and leaves all-zero bytes. */
void ad_ir_free(ad_ir *ir);

/* Declares an ad_ir that is freed at the end of its scope. */
#define AD_SCOPED_IR __attribute__((cleanup(ad_ir_free))) ad_ir

/* Makes *copy hold the declarations of `ir`, and no instruction yet, with room for as many as `ir`
 * has. The copy must be freed after a failure too. */
ad_status ad_ir_copy_declarations(const ad_ir *ir, ad_ir *copy);

/* Copies the declarations and the code. The copy must be freed after a failure too. */
ad_status ad_ir_copy(const ad_ir *ir, ad_ir *copy);

/* Frees the target and moves the source into it, which leaves the source empty. */
void ad_ir_move(ad_ir *source, ad_ir *target);

/* The type that the instruction's value must have, given its kind and its operation. */
ad_value_type ad_instr_type(const ad_instr *instr);

/* Appends an instruction, without folding or merging it, and gives its position. */
ad_status ad_ir_append(ad_ir *ir, ad_instr instr, ad_ref *ref);

/* Whether the instruction's kind has any of the flags. */
static inline bool ad_instr_has(const ad_instr *instr, unsigned flags)
{
    return (ad_kinds[instr->kind].flags & flags) != 0;
}

/* Whether the instruction must run even though nothing uses it, as a store must. */
static inline bool ad_has_effect(const ad_instr *instr)
{
    return ad_instr_has(instr, AD_HAS_EFFECT);
}

/* Whether the instruction is an argument of a call, the call itself, or one of its results. */
static inline bool ad_is_call_part(const ad_instr *instr)
{
    return ad_instr_has(instr, AD_PART_OF_CALL);
}

/* Whether the instruction's `port` and `column` name an element. */
static inline bool ad_has_port(const ad_instr *instr)
{
    return ad_kinds[instr->kind].immediate == AD_IMMEDIATE_COLUMN;
}

/* Whether the instruction stores a value or a whole array, as a function does its results. */
static inline bool ad_is_store(const ad_instr *instr)
{
    return instr->kind == AD_STORE || instr->kind == AD_STORE_ARRAY;
}

/* Whether the instruction is an AD_APPLY of this operation. */
static inline bool ad_applies(const ad_instr *instr, ad_op op)
{
    return instr->kind == AD_APPLY && instr->op == op;
}

/* Whether the instruction is a constant of either type. */
static inline bool ad_is_constant(const ad_instr *instr)
{
    return instr->kind == AD_CONSTANT || instr->kind == AD_INTEGER_CONSTANT;
}

/* Whether the instruction must keep its place among others of which this is true: it has an effect,
 * is part of a call or of a region's brackets, or touches a local array or a rewritten port. */
static inline bool ad_is_ordered(const ad_ir *ir, const ad_instr *instr)
{
    return ad_instr_has(instr, AD_HAS_EFFECT | AD_PART_OF_CALL | AD_ORDERED) ||
           (ad_instr_has(instr, AD_READS_PORT) && instr->port < ir->ports.count &&
            ir->ports.items[instr->port].rewritten) ||
           (instr->kind == AD_GET && ir->code.items[instr->args[AD_THE_ARRAY]].kind == AD_ARRAY);
}

/* Whether the instruction is an operation with the mark AD_BIT_EXACT. */
static inline bool ad_is_bit_exact(const ad_instr *instr)
{
    return instr->kind == AD_APPLY && instr->marks & AD_BIT_EXACT;
}

/* Returns the instruction with each operand x replaced by names[x]. A pass that writes new code
 * keeps such an array, from each old position to the new one. */
static inline ad_instr ad_instr_renamed(ad_instr instr, const ad_ref *names)
{
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        instr.args[k] = names[instr.args[k]];
    return instr;
}

/* Whether the value can be had again at any later point by repeating this instruction, which is
 * cheaper than keeping it. A load cannot if it may be skipped, or if its port is rewritten. */
bool ad_is_rematerialisable(const ad_ir *ir, const ad_instr *instr);

/* About how many multiplications the instruction takes as long as. */
unsigned ad_instr_cost(const ad_instr *instr);

/* How many arguments an AD_CALL or AD_CALL_PULLBACK takes, and how many results it gives. */
size_t ad_call_argument_count(const ad_ir *ir, const ad_instr *call);
size_t ad_call_result_count(const ad_ir *ir, const ad_instr *call);

/* The position of AD_BEGIN_REVERSE, or AD_REF_NONE if the code has no reverse sweep. */
ad_ref ad_ir_reverse_start(const ad_ir *ir);

/* Whether the code has no region, array or check. */
bool ad_ir_is_straight_line(const ad_ir *ir);

/* Returns the error, with its cause and remedy, for an item that failed a check with this status.
 * `who` is the subject of the message, such as "the point" or "an item". */
ad_status ad_fail_check(ad_item_status status, const char *who);

/* Refuses code with random draws. `user` names, for the message, what cannot make them. */
ad_status ad_ir_check_no_draws(const ad_ir *ir, const char *user);

/* For each instruction, how many operands name it. The caller frees the array, which is NULL if
 * memory is short. */
uint32_t *ad_ir_use_counts(const ad_ir *ir);

/* For each instruction, whether all items get the same value from it in every turn, so that it can
 * be computed once for a launch. The caller frees the array, which is NULL if memory is short. */
bool *ad_ir_uniform(const ad_ir *ir);

#endif
