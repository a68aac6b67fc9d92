/* ad_program_stats and ad_program_print, which present a program as an ad_graph. Its nodes are the
 * instructions of the function as compiled, before any derivative is taken. */
#include "ops/draws.h"
#include "program/program.h"
#include "tape/inspect/graph.h"

static const ad_instr *instruction(const ad_graph *graph, uint64_t number)
{
    return &((const ad_program *)graph->source)->function.code.items[number];
}

/* Names the column that a load or a store touches, as "2[0]". Results are numbered apart from
 * arguments. */
static void place_in_port(const ad_program *program, const ad_instr *instr, ad_graph_node *node)
{
    const size_t skipped = instr->port < program->argument_count ? 0 : program->argument_count;
    snprintf(node->place, sizeof node->place, "%zu[%u]", instr->port - skipped, instr->column);
}

static ad_graph_node node_of(const ad_graph *graph, uint64_t number)
{
    const ad_program *program = graph->source;
    const ad_instr *instr = instruction(graph, number);
    ad_graph_node node = {.label = instr->label, .operand_count = 1, .bytes = sizeof *instr};
    switch ((ad_kind)instr->kind) {
    case AD_APPLY:
        node.name = ad_ops[instr->op].name;
        node.operand_count = (size_t)ad_ops[instr->op].arity;
        break;
    case AD_LOAD:
        node.name = "argument";
        node.kind = AD_GRAPH_INPUT;
        node.operand_count = 0;
        place_in_port(program, instr, &node);
        break;
    case AD_DRAW:
        node.name =
            ad_fused_ops[instr->draw & AD_DRAW_NORMAL ? AD_FUSED_NORMAL : AD_FUSED_UNIFORM].name;
        node.operand_count = 0;
        snprintf(node.place, sizeof node.place, "%llu", instr->draw % AD_DRAW_NORMAL);
        break;
    case AD_STORE:
        node.name = "result";
        place_in_port(program, instr, &node);
        break;
    case AD_GUARD:
        node.name = "guard";
        node.kind = AD_GRAPH_GUARD;
        break;
    case AD_CALL_ARGUMENT:
        node.name = "pass";
        node.operand_count += instr->args[1] != 0;
        break;
    case AD_CALL:
    case AD_CALL_PULLBACK:
        node.name = "call";
        node.subject = program->function.functions.items[instr->function]->spec.name;
        node.operand_count = instr->args[1] != 0;
        break;
    case AD_CALL_RESULT:
        node.name = "output";
        snprintf(node.place, sizeof node.place, "%u", instr->position);
        break;
    case AD_CONSTANT: /* shown where it is used */
    case AD_INTEGER_CONSTANT:
    case AD_BEGIN_REVERSE:
        node.kind = AD_GRAPH_PADDING;
        break;
    default:
        node.name = ad_kinds[instr->kind].name;
        break;
    }
    return node;
}

static ad_operand operand_of(const ad_graph *graph, uint64_t number, size_t k)
{
    const ad_instr *instr = instruction(graph, number);
    const ad_ref ref =
        instr->args[ad_kinds[instr->kind].operands[0] == AD_OPERAND_UNUSED ? AD_LINK : k];
    const ad_instr *operand = instruction(graph, ref);
    if (operand->kind == AD_CONSTANT)
        return (ad_operand){.constant = operand->constant};
    return (ad_operand){.active = true, .node = ref};
}

static ad_graph graph_of(const ad_program *program)
{
    return (ad_graph){.source = program,
                      .length = program->function.code.count,
                      .labels = &program->labels,
                      .node = node_of,
                      .operand = operand_of};
}

const char *ad_program_label(const ad_program *program, size_t index)
{
    return program ? ad_labels_text(&program->labels, index) : NULL;
}

ad_status ad_program_stats(const ad_program *program, const char *label, ad_stats *stats)
{
    if (!program)
        return ad_fail_null("the program");
    const ad_graph graph = graph_of(program);
    AD_TRY(ad_graph_stats(&graph, label, stats));
    const ad_ir *ir = &program->function;
    stats->bytes_held = sizeof *program + ir->code.capacity * sizeof(ad_instr);
    for (size_t f = 0; f < ir->functions.count; f++)
        stats->bytes_held += ir->functions.items[f]->bytes;
    return AD_OK;
}

ad_status ad_program_print(const ad_program *program, ad_format format, FILE *stream)
{
    if (!program)
        return ad_fail_null("the program");
    const ad_graph graph = graph_of(program);
    return ad_graph_write(&graph, format, stream);
}
