/* A derivative program in the making. Passes only add ports; the lists say what each
 * port is for, and those that end up in neither `arguments` nor `results` are dropped. */
#ifndef AD_PROGRAM_DERIVE_BUILDER_H
#define AD_PROGRAM_DERIVE_BUILDER_H

#include "program/program.h"

#include <adtape/derive.h>

typedef struct ad_ports {
    size_t count;
    uint32_t items[3 * AD_MAX_ARGUMENTS]; /* a program's, and as many for each of two passes */
} ad_ports;

typedef struct ad_derivative_builder {
    const ad_program *source;
    ad_derive_options options;
    ad_ir ir;
    ad_ports arguments, results;
    ad_ports inputs, outputs; /* the next pass differentiates these by those */
    bool transposed;          /* the inputs are seeds */
} ad_derivative_builder;

/* The options that a kind of derivative has a use for. */
enum {
    AD_TAKES_DIRECTIONS = 1,
    AD_TAKES_WEIGHTS = 2
};

/* The derivation starts as all-zero bytes, and must be freed after a failure too. */
ad_status ad_derivative_open(const ad_program *program, const ad_derive_options *options,
                             unsigned takes, ad_derivative_builder *derivation);
void ad_derivative_free(ad_derivative_builder *derivation);
#define AD_SCOPED_DERIVATIVE_BUILDER                                                               \
    __attribute__((cleanup(ad_derivative_free))) ad_derivative_builder

ad_status ad_derivative_finish(ad_derivative_builder *derivation, ad_program **result);

/* The values that the ports hold together, and the place of an access among them or -1. */
size_t ad_derivative_width(const ad_derivative_builder *derivation, const ad_ports *ports);
int64_t ad_derivative_place(const ad_derivative_builder *derivation, const ad_ports *ports,
                            const ad_instr *access);

/* Refuses a result of rows * columns values if it is too wide. */
ad_status ad_derivative_check_size(size_t rows, size_t columns);

/* The outputs become the gradient of their sum, weighted if the options say so. */
ad_status ad_derivative_gradient(ad_derivative_builder *derivation);

/* The inputs become seeds and the outputs adjoints, which are linear in them. So the next
 * pass, in forward mode, gives products with the transposed Jacobian. */
ad_status ad_derivative_transpose(ad_derivative_builder *derivation);

/* Adds an argument for the directions of each input, and a result for each output. */
ad_status ad_derivative_tangents(ad_derivative_builder *derivation);

/* The tangent of one output in one direction. */
typedef struct ad_pick {
    uint32_t output, direction;
} ad_pick;

/* Seeds input i with 1 in direction colours[i], or in direction i if that is NULL, and
 * adds one result with a column for each pick. */
ad_status ad_derivative_matrix(ad_derivative_builder *derivation, const uint32_t *colours,
                               const ad_pick *picks, size_t count);

static inline void ad_ports_add(ad_ports *ports, uint32_t port)
{
    ports->items[ports->count++] = port;
}

/* The port's position in the list, or the list's length. */
static inline size_t ad_ports_find(const ad_ports *ports, uint32_t port)
{
    size_t i = 0;
    while (i < ports->count && ports->items[i] != port)
        i++;
    return i;
}

#endif
