/* What one item of a loop does: code in function form, and the meaning of each of
 * its ports. A body knows its box and the shapes of its views, but neither their
 * addresses nor its numbers.
 *
 * The row of a scattered access is a chain of muladd(index, stride, rest), so
 * that it can be written again for a copy of the view with other strides. */
#ifndef AD_KERNEL_BODY_H
#define AD_KERNEL_BODY_H

#include "ir/builder.h"
#include "kernel/geometry.h"

typedef enum ad_body_port_kind {
    AD_PORT_NONE,
    /* Loaded. */
    AD_PORT_INDEX,          /* in dimension `which` */
    AD_PORT_INDEX_AT_LEAST, /* whether that index is `value` or more */
    AD_PORT_NUMBER,         /* number `which` */
    AD_PORT_LITERAL,        /* `value`, kept out of the compiled code */
    AD_PORT_STRIDE,         /* in dimension `which`; for a row's chain alone */
    AD_PORT_ELEMENT,        /* access `which`, as are the next two */
    /* Stored. Only the item itself may load what it assigns, and none what it adds to. */
    AD_PORT_ASSIGN,
    AD_PORT_ADD,
    AD_PORT_TERM, /* of result `which` */
    AD_PORT_FAULT /* whether the item commits the fault `which` */
} ad_body_port_kind;

enum {
    AD_FAULT_INDEX,   /* it needs an element that is out of range */
    AD_FAULT_INTEGER, /* it stores what the view's integers cannot hold */
    AD_FAULT_ROUNDED  /* it computes with an integer that a double may not hold */
};

typedef struct ad_body_port {
    ad_body_port_kind kind;
    uint32_t which;
    double value;
    ad_op op;    /* of a term */
    bool active; /* a load that has an adjoint, or a store that passes one on */
    bool steep;  /* a load from a steep view: see kernel/reverse/steep.h */
    bool raw;    /* the element's 64 bits are moved as if they were a double's */
    bool high;   /* it adds the upper bits of an integer, which are summed apart from the lower */
} ad_body_port;

/* All-zero bytes can be freed. */
typedef struct ad_body {
    ad_ir function;
    AD_VECTOR(ad_body_port) ports; /* by port */
    AD_VECTOR(ad_access) accesses;
    ad_box box;
    uint32_t results;
} ad_body;

void ad_body_free(ad_body *body);
#define AD_SCOPED_BODY __attribute__((cleanup(ad_body_free))) ad_body

/* Each adds a port. Failures go to the builder. */
ad_ref ad_body_load(ad_body *body, ad_builder *builder, ad_body_port port, ad_ref row, ad_ref skip);
void ad_body_store(ad_body *body, ad_builder *builder, ad_body_port port, ad_ref value, ad_ref row,
                   ad_ref skip);
uint32_t ad_body_add_access(ad_body *body, ad_builder *builder, ad_access access);

/* What an instruction of the body's code loads or stores, or a terminal of no kind. */
ad_body_port ad_body_port_of(const ad_body *body, const ad_instr *instr);

#define AD_EMIT_OP(a, OP, ...) AD_EMIT_PADDED(a, OP, __VA_ARGS__, 0, 0, 0)
#define AD_EMIT_PADDED(a, OP, x, y, z, ...) ad_emit_op((a)->builder, AD_OP_##OP, x, y, z)

static inline bool ad_body_port_is_access(ad_body_port port)
{
    return port.kind >= AD_PORT_ELEMENT && port.kind <= AD_PORT_ADD;
}

#endif
