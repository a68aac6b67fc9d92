/* A tape or a program as statistics and listings see it: numbered nodes, each
 * with a name, a label and operands. */
#ifndef AD_TAPE_INSPECT_GRAPH_H
#define AD_TAPE_INSPECT_GRAPH_H

#include "tape/reader.h"

#include <adtape/inspect.h>

typedef enum ad_graph_node_kind {
    AD_GRAPH_OPERATION,
    AD_GRAPH_INPUT,
    AD_GRAPH_GUARD,
    AD_GRAPH_PADDING /* takes room, but is no node */
} ad_graph_node_kind;

typedef struct ad_graph_node {
    ad_graph_node_kind kind;
    const char *name;    /* ours, so it needs no escapes */
    const char *subject; /* the name of a user's function, or NULL */
    char place[48];      /* what the node reads or writes, such as "0[3]", or "" */
    const double *value; /* or NULL */
    uint32_t label;
    size_t operand_count, bytes;
} ad_graph_node;

typedef struct ad_graph {
    const void *source;
    const double *values; /* of a tape's nodes, or NULL */
    uint64_t length;
    const ad_labels *labels;
    ad_graph_node (*node)(const struct ad_graph *graph, uint64_t node);
    ad_operand (*operand)(const struct ad_graph *graph, uint64_t node, size_t k);
} ad_graph;

/* Fills all of the statistics but bytes_held. */
ad_status ad_graph_stats(const ad_graph *graph, const char *label, ad_stats *stats);

ad_status ad_graph_write(const ad_graph *graph, ad_format format, FILE *stream);

typedef struct ad_digits {
    char text[32];
} ad_digits;

/* Short where that loses nothing, else all 17 digits. */
ad_digits ad_digits_of(double value);

#endif
