/* The derivative builder, which turns a program into a program for one of its derivatives.
 *
 * It starts from a copy of the program's function. Each step below differentiates that once, which
 * adds ports and never removes any. Lists of ports say what each is for. At the end, the ports that
 * are listed as arguments and results become those of the new program, and the rest are dropped.
 * For a Hessian-vector product of y = f(x):
 *
 *     after the step     arguments    results       inputs    outputs
 *     open               x            y             x         y
 *     gradient           x            y, g          x         g
 *     tangents           x, v         y, g, H v                          */
#ifndef AD_PROGRAM_DERIVE_BUILDER_H
#define AD_PROGRAM_DERIVE_BUILDER_H

#include "ir/passes/passes.h"
#include "program/program.h"

#include <adtape/derive.h>

/* A list of port numbers. It has room for a program's own, and for as many from each of two steps.
 * Where its values are numbered, the columns of the ports are laid end to end. */
typedef struct ad_ports {
    size_t count;
    uint32_t items[3 * AD_MAX_ARGUMENTS];
} ad_ports;

/* A derivative program that is being made. */
typedef struct ad_derivative_builder {
    const ad_program *source;
    ad_derive_options options;
    ad_ir ir;
    ad_ports arguments, results; /* of the new program */
    ad_ports inputs, outputs;    /* the next step differentiates the outputs by the inputs */
    size_t matrix_directions;    /* of a dense Jacobian or Hessian, and otherwise 0 */
    bool transposed;             /* the inputs are the seeds of adjoint code */
    /* Whether a step in reverse mode has been taken, and the roles of the program's ports in it. */
    bool reversed;
    ad_port_role roles[2 * AD_MAX_ARGUMENTS];
} ad_derivative_builder;

/* The most instructions that unrolling may add for the sake of a matrix. They take 128 MiB. */
enum {
    AD_MOST_UNROLLED = 1 << 22
};

/* The options that a kind of derivative accepts, as bits of a set. */
enum {
    AD_TAKES_DIRECTIONS = 1,
    AD_TAKES_WEIGHTS = 2
};

/* Checks the options, which may be NULL, against the set `takes`, and starts from the program. The
 * builder must be all-zero bytes, and must be freed after a failure too. */
ad_status ad_derivative_open(const ad_program *program, const ad_derive_options *options,
                             unsigned takes, ad_derivative_builder *derivation);

/* Frees the builder's code. */
void ad_derivative_free(ad_derivative_builder *derivation);

/* Declares a derivative builder that is freed at the end of its scope. */
#define AD_SCOPED_DERIVATIVE_BUILDER                                                               \
    __attribute__((cleanup(ad_derivative_free))) ad_derivative_builder

/* Makes the new program, for the caller to free. */
ad_status ad_derivative_finish(ad_derivative_builder *derivation, ad_program **result);

/* How many values the ports hold together. */
size_t ad_derivative_width(const ad_derivative_builder *derivation, const ad_ports *ports);

/* The number, among the values of these ports, of the first that an instruction accesses. It is -1
 * if that lies in another port. */
int64_t ad_derivative_place(const ad_derivative_builder *derivation, const ad_ports *ports,
                            const ad_instr *access);

/* Refuses a matrix of rows * columns values if no program could return so many. */
ad_status ad_derivative_check_size(size_t rows, size_t columns);

/* Unrolls the program's loops, as ad_ir_unroll does, before any step. In the tangents of
 * straight-line code, each turn has only the directions that reach that turn. */
ad_status ad_derivative_unroll(ad_derivative_builder *derivation, size_t growth);

/* Undoes that, before the step in forward mode. */
ad_status ad_derivative_restore_loops(ad_derivative_builder *derivation);

/* A step in reverse mode: the outputs become the gradient of their sum. If the options ask for
 * weights in that sum, those become arguments. */
ad_status ad_derivative_gradient(ad_derivative_builder *derivation);

/* A step in reverse mode: the inputs become the seeds, and the outputs the adjoints, which are
 * linear in them. So a step in forward mode then gives products with the transposed Jacobian. */
ad_status ad_derivative_transpose(ad_derivative_builder *derivation);

/* A step in forward mode: adds an argument with the directions for each input, and a result with
 * the tangents of each output. */
ad_status ad_derivative_tangents(ad_derivative_builder *derivation);

/* Where an entry of a matrix is found: it is the tangent of one output value in one direction. */
typedef struct ad_pick {
    uint32_t output, direction;
} ad_pick;

/* A matrix of derivatives. Input value i has the seed 1 in direction colours[i], or in direction i
 * if `colours` is NULL. */
typedef struct ad_matrix_request {
    const uint32_t *colours;
    uint32_t directions;
    const ad_pick *picks;
    size_t count; /* of the picks */
    /* Code of up to this many instructions is short enough, even where loops could shorten it. */
    size_t short_length;
} ad_matrix_request;

/* A step in forward mode with constant directions. It adds one result, with a column for each pick.
 */
ad_status ad_derivative_matrix(ad_derivative_builder *derivation, const ad_matrix_request *request);

/* The same step, by a loop over the directions. The one above takes it where that is shorter. */
ad_status ad_derivative_matrix_by_groups(ad_derivative_builder *derivation,
                                         const ad_matrix_request *request);

/* The direction in which an input value has its seed. */
static inline uint32_t ad_colour_of(const ad_matrix_request *request, int64_t input)
{
    return request->colours ? request->colours[input] : (uint32_t)input;
}

/* Appends a port to the list. */
static inline void ad_ports_add(ad_ports *ports, uint32_t port)
{
    ports->items[ports->count++] = port;
}

/* The port's position in the list, or the list's length if it is not there. */
static inline size_t ad_ports_find(const ad_ports *ports, uint32_t port)
{
    size_t i = 0;
    while (i < ports->count && ports->items[i] != port)
        i++;
    return i;
}

#endif
