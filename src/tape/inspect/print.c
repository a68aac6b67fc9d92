/* Writes a tape or a program as a listing, or as a graph for Graphviz. Both show a node as the same
 * line of text, such as
 *
 *     v2 = mul(v0, 3) = 6  in "payoff" */
#include "tape/inspect/graph.h"

#include <inttypes.h>
#include <math.h>

ad_digits ad_digits_of(double value)
{
    ad_digits digits;
    /* The sign of a NaN means nothing. */
    snprintf(digits.text, sizeof digits.text, "%.15g", isnan(value) ? NAN : value);
    if (isfinite(value) && strtod(digits.text, NULL) != value)
        snprintf(digits.text, sizeof digits.text, "%.17g", value);
    return digits;
}

/* Writes a user's text as a C string, so that it keeps to one line. Graphviz
 * reads escapes and entities in a label, so there it is escaped once more. */
static void write_quoted(const char *text, ad_format format, FILE *stream)
{
    const bool graphviz = format == AD_FORMAT_GRAPHVIZ;
    const char *quote = graphviz ? "\\\"" : "\"", *backslash = graphviz ? "\\\\" : "\\";
    fprintf(stream, " %s", quote);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c == '"' || *c == '\\')
            fprintf(stream, "%s%s", backslash, *c == '"' ? quote : backslash);
        else if (*c == '\n')
            fprintf(stream, "%sn", backslash);
        else if (*c < ' ' || *c == 0x7f)
            fprintf(stream, "%s%03o", backslash, *c);
        else if (*c == '&' && graphviz)
            fputs("&amp;", stream);
        else
            fputc(*c, stream);
    }
    fputs(quote, stream);
}

static void write_line(const ad_graph *graph, uint64_t number, const ad_graph_node *node,
                       ad_format format, FILE *stream)
{
    /* A box in a picture has room for only a few operands, and its arrows show the rest. */
    const size_t shown = AD_MIN(node->operand_count, format == AD_FORMAT_GRAPHVIZ ? 8 : SIZE_MAX);
    fprintf(stream, "v%" PRIu64 " = %s", number, node->name);
    if (node->subject)
        write_quoted(node->subject, format, stream);
    if (*node->place)
        fprintf(stream, " %s", node->place);
    for (size_t k = 0; k < shown; k++) {
        const ad_operand operand = graph->operand(graph, number, k);
        fputs(k ? ", " : "(", stream);
        if (operand.active)
            fprintf(stream, "v%" PRIu64, operand.node);
        else
            fputs(ad_digits_of(operand.constant).text, stream);
    }
    if (shown)
        fputs(shown < node->operand_count ? ", ...)" : ")", stream);
    if (node->value)
        fprintf(stream, " = %s", ad_digits_of(*node->value).text);
    if (node->label) {
        fputs(format == AD_FORMAT_GRAPHVIZ ? "\\nin" : "  in", stream);
        write_quoted(ad_labels_text(graph->labels, node->label), format, stream);
    }
}

static void write_box(const ad_graph *graph, uint64_t number, const ad_graph_node *node,
                      FILE *stream)
{
    fprintf(stream, "  v%" PRIu64 " [label=\"", number);
    write_line(graph, number, node, AD_FORMAT_GRAPHVIZ, stream);
    fputc('"', stream);
    if (node->kind != AD_GRAPH_OPERATION)
        fprintf(stream, ", shape=%s", node->kind == AD_GRAPH_INPUT ? "ellipse" : "octagon");
    if (node->value && !isfinite(*node->value))
        fputs(", color=red", stream);
    fputs("];\n", stream);
    for (size_t k = 0; k < node->operand_count; k++) {
        const ad_operand operand = graph->operand(graph, number, k);
        if (operand.active)
            fprintf(stream, "  v%" PRIu64 " -> v%" PRIu64 ";\n", operand.node, number);
    }
}

ad_status ad_graph_write(const ad_graph *graph, ad_format format, FILE *stream)
{
    if (!stream)
        return ad_fail(AD_ERROR_ARGUMENT, "the stream to write to must not be NULL");
    if (format != AD_FORMAT_LISTING && format != AD_FORMAT_GRAPHVIZ)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "there is no format %d; use AD_FORMAT_LISTING or AD_FORMAT_GRAPHVIZ",
                       format);
    if (format == AD_FORMAT_GRAPHVIZ)
        fputs("digraph adtape {\n  node [shape=box];\n", stream);
    int depth = 0; /* a listing indents the nodes of a region */
    for (uint64_t i = 0; i < graph->length && !ferror(stream); i++) {
        const ad_graph_node node = graph->node(graph, i);
        if (node.kind == AD_GRAPH_PADDING)
            continue;
        depth -= node.ends_region;
        if (format == AD_FORMAT_GRAPHVIZ) {
            write_box(graph, i, &node, stream);
        } else {
            fprintf(stream, "%*s", 2 * depth, "");
            write_line(graph, i, &node, format, stream);
            fputc('\n', stream);
        }
        depth += node.opens_region;
    }
    if (format == AD_FORMAT_GRAPHVIZ)
        fputs("}\n", stream);
    if (fflush(stream) != 0 || ferror(stream))
        return ad_fail(AD_ERROR_IO, "the stream could not be written; check that it is open for "
                                    "writing, and that there is room");
    return AD_OK;
}
