/* ad_tape_stats and ad_tape_print, which present a tape as an ad_graph. They also work on a
 * recording that is open or has failed. */
#include "base/fpu.h"
#include "tape/inspect/graph.h"

static void describe_call(const ad_tape *tape, const ad_entry *entry, ad_graph_node *node)
{
    const ad_call *call = ad_tape_call_at(tape, entry->node);
    node->subject = call->name;
    if (entry->code == AD_CODE_CALL) {
        node->name = "call";
        node->bytes += call->bytes;
        node->value = NULL;
    } else if (entry->code == AD_CODE_OUTPUT) {
        node->name = "output";
        node->operand_count = 1;
    } else {
        node->name = "linear";
    }
}

static ad_graph_node node_of(const ad_graph *graph, uint64_t number)
{
    const ad_tape *tape = graph->source;
    const ad_entry entry = ad_tape_entry(tape, number);
    ad_graph_node node = {.value = graph->values ? &graph->values[number] : NULL,
                          .label = ad_tape_label_at(tape, number),
                          .operand_count = entry.count,
                          .bytes = AD_NODE_BYTES};
    if (entry.code == AD_CODE_EXTRA_OPERANDS)
        node.kind = AD_GRAPH_PADDING;
    else if (entry.code == AD_CODE_CALL || entry.code == AD_CODE_OUTPUT ||
             entry.code == AD_CODE_LINEAR)
        describe_call(tape, &entry, &node);
    else
        node.name = ad_entry_name(tape, &entry);
    if (entry.code == AD_CODE_INPUT)
        node.kind = AD_GRAPH_INPUT;
    if (entry.code == AD_CODE_GUARD) {
        node.kind = AD_GRAPH_GUARD;
        node.value = NULL;
    }
    return node;
}

/* An output is shown with its call as its operand. */
static ad_operand operand_of(const ad_graph *graph, uint64_t number, size_t k)
{
    const ad_tape *tape = graph->source;
    const ad_entry entry = ad_tape_entry(tape, number);
    if (entry.code == AD_CODE_OUTPUT)
        return (ad_operand){.active = true, .node = ad_tape_call_at(tape, number)->node};
    return ad_entry_operand(tape, &entry, k);
}

static ad_graph graph_of(const ad_tape *tape, const double *values)
{
    return (ad_graph){.source = tape,
                      .values = values,
                      .length = ad_tape_length(tape),
                      .labels = &tape->labels,
                      .node = node_of,
                      .operand = operand_of};
}

/* All the memory of the tape, and of the inner ones that it owns. */
static uint64_t bytes_held(const ad_tape *tape)
{
    uint64_t bytes = 0;
    for (; tape; tape = tape->inner) {
        bytes += sizeof *tape + tape->adjoints.bytes + tape->call_bytes;
        for (size_t i = 0; i < tape->blocks.count; i++)
            bytes += tape->blocks.items[i].block.bytes;
        /* The records in use on the trace tape are among the `call_bytes` already. */
        if (tape->traces)
            bytes += bytes_held(tape->traces) -
                     (tape->traces->begun ? ad_tape_length(tape->traces) * AD_RECORD_BYTES : 0);
    }
    return bytes;
}

ad_status ad_tape_stats(const ad_tape *tape, const char *label, ad_stats *stats)
{
    AD_TRY(ad_tape_check_readable(tape));
    const ad_graph graph = graph_of(tape, NULL);
    AD_TRY(ad_graph_stats(&graph, label, stats));
    stats->bytes_held = bytes_held(tape);
    return AD_OK;
}

ad_status ad_tape_print(const ad_tape *tape, ad_format format, FILE *stream)
{
    AD_HOLD_TRAPS;
    AD_TRY(ad_tape_check_readable(tape));
    AD_SCOPED double *values = NULL;
    AD_TRY(ad_tape_values(tape, &values));
    const ad_graph graph = graph_of(tape, values);
    return ad_graph_write(&graph, format, stream);
}
