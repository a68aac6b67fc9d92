/* A common form for tapes and programs, so that their statistics and listings are written once. A
 * graph is a sequence of numbered nodes, each with a name, a label and operands. tape_graph.c and
 * program_graph.c provide it, and stats.c and print.c read it. */
#ifndef AD_TAPE_INSPECT_GRAPH_H
#define AD_TAPE_INSPECT_GRAPH_H

#include "tape/reader.h"

#include <adtape/inspect.h>

/* How a node is counted and drawn. */
typedef enum ad_graph_node_kind {
    AD_GRAPH_OPERATION,
    AD_GRAPH_INPUT,
    AD_GRAPH_GUARD,
    AD_GRAPH_PADDING /* takes memory, but is neither counted nor shown */
} ad_graph_node_kind;

/* The description of one node. */
typedef struct ad_graph_node {
    ad_graph_node_kind kind;
    const char *name;    /* of its operation; the library's own text, which needs no escapes */
    const char *subject; /* the name of a user's function, or NULL */
    char place[48];      /* what the node reads or writes, such as "0[3]", or "" */
    const double *value; /* or NULL */
    uint32_t label;
    size_t operand_count, bytes;
    bool opens_region, ends_region; /* it is a bracket of a loop or a branch */
} ad_graph_node;

/* The nodes are numbered from 0 up to `length`. The two functions describe a node, and its operand
 * k. */
typedef struct ad_graph {
    const void *source;   /* the tape or the program */
    const double *values; /* of a tape's nodes, or NULL */
    uint64_t length;
    const ad_labels *labels;
    ad_graph_node (*node)(const struct ad_graph *graph, uint64_t node);
    ad_operand (*operand)(const struct ad_graph *graph, uint64_t node, size_t k);
} ad_graph;

/* Counts the nodes with this label, or all if it is NULL. It leaves bytes_held at 0. */
ad_status ad_graph_stats(const ad_graph *graph, const char *label, ad_stats *stats);

/* Writes the graph as a listing or for Graphviz, and flushes the stream. */
ad_status ad_graph_write(const ad_graph *graph, ad_format format, FILE *stream);

/* A number as text. It is a struct so that it can be returned. */
typedef struct ad_digits {
    char text[32];
} ad_digits;

/* Formats a number so that it reads back exactly: with up to 15 digits if that is enough, and
 * otherwise with 17. */
ad_digits ad_digits_of(double value);

#endif
