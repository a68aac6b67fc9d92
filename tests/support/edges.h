/* The tables of single operations at hard points. */
#ifndef TESTS_SUPPORT_EDGES_H
#define TESTS_SUPPORT_EDGES_H

#include <adtape.h>

typedef struct operation {
    const char *name;
    int arity;    /* without the int */
    bool has_int; /* the second operand is an int */
    ad_real (*by_macro)(const ad_real *x, int n);
    ad_real (*by_function)(const ad_real *x, int n);
} operation;

typedef struct edge {
    const operation *op;
    double x[3];
    int n;
    double want[4]; /* the value, then the partials */
    bool any[4];    /* the table accepts anything there */
    const char *file;
    int line;
} edge;

/* All rows of both tables but the `extreme` ones. Every operation has some. */
const edge *load_edges(size_t *count);

/* Checks the value, and the partial of each operand whose bit is set in `active`. */
void check_edge(const edge *row, unsigned active, double value, const double *partials);

#endif
