/* A random program, with the views and the numbers to run it on.
 *
 * Its ports are the arguments, then the results, and their columns are laid end
 * to end. Node c is the input of column c. */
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

/* Each derivative pass doubles the ports: port p of the function has its
 * numbers of level l in port l * port_count + p. */
enum {
    PRIMAL,
    ADJOINT,
    LEVELS
};

/* All that one item reads and writes. */
typedef struct point {
    double numbers[LEVELS][MAX_COLUMNS];
} point;

typedef struct node {
    operation op;
    int count, operands[MAX_OPERANDS];
    double parameter; /* a constant's value, an exponent or a width */
} node;

typedef struct port {
    int first, width;
    bool shared, adjoint;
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

void sample_generate(uint64_t seed, sample *s);

/* A number below `bound`, which the seed and `question` decide. */
int sample_choice(const sample *s, uint64_t question, int bound);

static inline int sample_point_of(const sample *s, int item)
{
    return item < s->point_count ? item : sample_choice(s, (uint64_t)item, s->point_count);
}

/* A port's outputs are a result's values, or an argument's adjoints. */
static inline int sample_output_level(const sample *s, int p)
{
    return p < s->argument_count ? ADJOINT : PRIMAL;
}

static inline bool sample_has_output(const sample *s, int p)
{
    return p >= s->argument_count || (s->differentiate && s->ports[p].adjoint);
}

/* Runs the nodes through the public interface. The inputs are in place. */
void sample_record(const sample *s, ad_real *nodes);

#endif
