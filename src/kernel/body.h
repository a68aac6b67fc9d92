/* A *body* is what one item of a parallel loop (loop.h) does: IR in function form, together with
 * the meaning of each of its ports. For y[i] = s * x[i + 1], where s is a scalar of the recording:
 *
 *     v1 = load port0          port 0: number 0, active
 *     v2 = load port1          port 1: element of access 0       access 0: slot 0, index i + 1
 *     v3 = mul v1, v2
 *     store port2, v3          port 2: assign to access 1        access 1: slot 1, index i
 *
 * Its views are known by their *slots*, or positions in the loop's list of them, and its scalar
 * arguments are its *numbers*. A body knows its box and the extents of its views, but neither their
 * addresses nor the values of its numbers. An item loads an element at most once before it stores
 * to it, so a load never sees a store of the same loop. An element that differs from turn to turn
 * of an inner loop is loaded and stored inside that loop.
 *
 * If the code computes an element's indices, as in x[k[i]], the access has a row operand. That is
 * an integer: the sum of each index times a port that stands for its stride. Binding supplies the
 * strides, so the body also serves a saved copy of the view that has other strides. */
#ifndef AD_KERNEL_BODY_H
#define AD_KERNEL_BODY_H

#include "ir/builder.h"
#include "kernel/geometry.h"

/* What a port stands for. `which` and `value` are fields of ad_body_port. */
typedef enum ad_body_port_kind {
    AD_PORT_NONE,
    /* Ports that are loaded. */
    AD_PORT_INDEX,          /* the item's index in dimension `which` */
    AD_PORT_INDEX_AT_LEAST, /* whether that index is `value` or more */
    AD_PORT_NUMBER,         /* the loop's number `which`, and one more for each further column */
    AD_PORT_LITERAL,        /* the constant `value`, which is kept out of the compiled code */
    AD_PORT_STRIDE,         /* stands for the stride of dimension `which`, in a row */
    AD_PORT_ELEMENT,        /* the element of access `which`, as it was before the loop */
    /* Ports that are stored. Only the item itself may load an element that it assigns, and no item
     * may load one that is added to. */
    AD_PORT_ASSIGN, /* assigns the element of access `which` */
    AD_PORT_ADD,    /* adds to it */
    AD_PORT_TERM,   /* the item's term of the reduction `which`, or an array of terms from it on */
    AD_PORT_FAULT   /* whether the item commits the fault `which` */
} ad_body_port_kind;

/* *Faults*: errors that can only be found while the loop runs. A launch counts each in the tally,
 * or counter, of that number, and fails if any item commits one. */
enum {
    AD_FAULT_INDEX,   /* it needs an element that is out of range */
    AD_FAULT_INTEGER, /* it stores what the view's integers cannot hold */
    AD_FAULT_ROUNDED, /* it computes with an integer that a double may not hold */
    /* It fails an AD_CHECK. What the code stores for this fault means nothing: binding counts the
     * item's status s in the tally ad_tally_of_check(s). */
    AD_FAULT_CHECK
};

/* The tally of the items that have failed a check with this status. */
static inline uint32_t ad_tally_of_check(ad_item_status status)
{
    return AD_FAULT_CHECK + (uint32_t)(status - AD_ITEM_BAD_INDEX);
}

/* The meaning of one port of a body's code. */
typedef struct ad_body_port {
    ad_body_port_kind kind;
    uint32_t which;
    double value;
    ad_op op;     /* how terms are combined: add, fmin or fmax */
    bool active;  /* a load that has an adjoint, or a store that passes one on */
    bool steep;   /* a load from a steep view; see reverse/steep.h */
    bool integer; /* its value has the type AD_I64 */
    bool high;    /* it adds the upper bits of an integer, which are summed apart from the lower */
} ad_body_port;

/* All-zero bytes are a body that can be freed. */
typedef struct ad_body {
    ad_ir function;                /* the code */
    AD_VECTOR(ad_body_port) ports; /* parallel to function.ports */
    AD_VECTOR(ad_access) accesses; /* the elements of views that an item touches */
    AD_VECTOR(uint32_t) shared;    /* the ports of indices, their tests and strides */
    int rank;                      /* of the box; inner loops take the dimensions after it */
    /* The loop's numbers from this one on are its active scalars. */
    uint32_t first_active_number, active_numbers;
    ad_box box;       /* the items */
    uint32_t results; /* the number of reductions */
} ad_body;

/* Frees what the body owns, and leaves it all zeros. */
void ad_body_free(ad_body *body);
#define AD_SCOPED_BODY __attribute__((cleanup(ad_body_free))) ad_body

/* Writes a load from a port with this meaning, into the builder of the body's code. The port is
 * added unless an equal one can be shared. Here and below, failures go to the builder. */
ad_ref ad_body_load(ad_body *body, ad_builder *builder, ad_body_port port, ad_ref row, ad_ref skip);

/* Adds a port with this meaning and `size` columns, and writes an instruction for all of them:
 * AD_COLUMNS, or AD_STORE_ARRAY of an array. */
ad_ref ad_body_columns(ad_body *body, ad_builder *builder, ad_body_port port, ad_kind kind,
                       ad_ref array, uint32_t size);

/* Adds a port with this meaning, and writes a store to it. */
void ad_body_store(ad_body *body, ad_builder *builder, ad_body_port port, ad_ref value, ad_ref row,
                   ad_ref skip);

/* Adds an access, and returns its number. */
uint32_t ad_body_add_access(ad_body *body, ad_builder *builder, ad_access access);

/* Returns the port that an instruction of the body loads or stores, or one of kind AD_PORT_NONE. */
ad_body_port ad_body_port_of(const ad_body *body, const ad_instr *instr);

/* Returns the access that an instruction of the body makes, or NULL. */
const ad_access *ad_body_access_of(const ad_body *body, const ad_instr *instr);

/* Whether the body's code has an instruction of this kind. */
bool ad_body_has(const ad_body *body, ad_kind kind);

/* Writes a row of the body's code into other code, with an integer for each dimension's stride.
 * `names` gives the values that the indices have there. */
ad_ref ad_body_emit_row(const ad_body *body, ad_ref row, const ad_ref *names, const ad_ref *strides,
                        ad_builder *builder);

/* AD_EMIT_OP(state, ADD, x, y) writes an operation into state->builder, and returns its value. */
#define AD_EMIT_OP(a, OP, ...) AD_EMIT_PADDED(a, OP, __VA_ARGS__, 0, 0, 0)
#define AD_EMIT_PADDED(a, OP, x, y, z, ...) ad_emit_op((a)->builder, AD_OP_##OP, x, y, z)

/* Whether the port touches a view, so that `which` is the number of an access. */
static inline bool ad_body_port_is_access(ad_body_port port)
{
    return port.kind == AD_PORT_ELEMENT || port.kind == AD_PORT_ASSIGN || port.kind == AD_PORT_ADD;
}

/* Whether the code stores to the port. */
static inline bool ad_body_port_is_output(ad_body_port port)
{
    return port.kind == AD_PORT_ASSIGN || port.kind == AD_PORT_ADD || port.kind == AD_PORT_TERM ||
           port.kind == AD_PORT_FAULT;
}

#endif
