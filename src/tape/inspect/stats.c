/* Counts the nodes and bytes of a tape or a program, for ad_tape_stats and ad_program_stats. */
#include "tape/inspect/graph.h"

#include <string.h>

static ad_status find_label(const ad_labels *labels, const char *label, size_t *index)
{
    const char *text;
    for (*index = 0; (text = ad_labels_text(labels, *index)); ++*index)
        if (strcmp(text, label) == 0)
            return AD_OK;
    return ad_fail(AD_ERROR_ARGUMENT,
                   "no region has the label \"%.100s\"; ad_tape_label and ad_program_label list "
                   "those that exist",
                   label);
}

ad_status ad_graph_stats(const ad_graph *graph, const char *label, ad_stats *stats)
{
    if (!stats)
        return ad_fail(AD_ERROR_ARGUMENT, "the struct for the statistics must not be NULL");
    *stats = (ad_stats){0};
    size_t wanted = 0;
    if (label)
        AD_TRY(find_label(graph->labels, label, &wanted));
    for (uint64_t i = 0; i < graph->length; i++) {
        const ad_graph_node node = graph->node(graph, i);
        if (label && node.label != wanted)
            continue;
        stats->nodes += node.kind != AD_GRAPH_PADDING;
        stats->inputs += node.kind == AD_GRAPH_INPUT;
        stats->guards += node.kind == AD_GRAPH_GUARD;
        stats->bytes += node.bytes;
    }
    return AD_OK;
}
