/* A *sample* is one random program, with the views and the numbers to run it on.
 *
 * Its ports are the arguments and then the results, and their columns are numbered end to end. Its
 * first nodes are the inputs: node c is that of column c. */
#ifndef TESTS_PROPERTY_SAMPLE_H
#define TESTS_PROPERTY_SAMPLE_H

#include "property/operations.h"

#include <adtape.h>

enum {
    MAX_NODES = 8192,
    MAX_OPERANDS = 9,
    MAX_PORTS = 6,
    MAX_COLUMNS = 4 * MAX_PORTS,
    MAX_POINTS = 6
};

/* The levels of a column's numbers: its value and its adjoint. The adjoint pass doubles the ports,
 * so port p of the function has its numbers of level l in port l * port_count + p. */
enum {
    PRIMAL,
    ADJOINT,
    LEVELS
};

/* All that one item reads and writes. */
typedef struct point {
    double numbers[LEVELS][MAX_COLUMNS];
} point;

/* One operation. Its operands are earlier nodes. */
typedef struct node {
    operation op;
    int count, operands[MAX_OPERANDS];
    double parameter; /* a constant's value, an exponent or a width */
} node;

/* An argument or a result, and the view that holds it. */
typedef struct port {
    int first, width; /* its columns */
    bool shared;      /* one row serves all items */
    bool adjoint;     /* the view has an adjoint */
    ad_layout layout;
    ad_type type;
} port;

typedef struct sample {
    uint64_t seed;
    bool pure;    /* it has only + - * / and sqrt */
    bool special; /* it has infinities, NaN and operands outside their domains */
    bool calls, preaccumulates, differentiate;

    int argument_count, port_count, input_count, column_count;
    port ports[MAX_PORTS];
    int results[MAX_COLUMNS]; /* the node of each result's column */

    /* Each item is a copy of one of a few points. Programs are recorded at the first. */
    int point_count, item_count;
    point points[MAX_POINTS];

    int node_count;
    node nodes[MAX_NODES];
} sample;

/* Makes the sample of this seed. */
void sample_generate(uint64_t seed, sample *s);

/* A random number below `bound`, which depends only on the seed and on `question`. Each use of it
 * asks its own question, so no check changes the choices of another. */
int sample_choice(const sample *s, uint64_t question, int bound);

/* The point of which an item is a copy. */
static inline int sample_point_of(const sample *s, int item)
{
    return item < s->point_count ? item : sample_choice(s, (uint64_t)item, s->point_count);
}

/* A port's outputs are a result's values, or an argument's adjoints. */
static inline int sample_output_level(const sample *s, int p)
{
    return p < s->argument_count ? ADJOINT : PRIMAL;
}

/* Whether a run writes anything for port p. */
static inline bool sample_has_output(const sample *s, int p)
{
    return p >= s->argument_count || (s->differentiate && s->ports[p].adjoint);
}

/* Computes each node through the public interface. The caller has put the inputs in `nodes`. */
void sample_record(const sample *s, ad_real *nodes);

#endif
