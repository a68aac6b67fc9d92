/* ad_program_stats and ad_program_print, which present a program as an ad_graph. Its nodes are the
 * instructions of the function as compiled, before any derivative is taken. */
#include "ir/integers.h"
#include "ops/draws.h"
#include "program/program.h"
#include "tape/inspect/graph.h"

#include <inttypes.h>
#include <string.h>

static const ad_instr *instruction(const ad_graph *graph, uint64_t number)
{
    return &((const ad_program *)graph->source)->function.code.items[number];
}

/* Names the column that a load or a store touches, as "2[0]", or the columns of an array, as
 * "2[0:5]". Results are numbered apart from arguments. */
static void place_in_port(const ad_program *program, const ad_instr *instr, ad_graph_node *node)
{
    const size_t skipped = instr->port < program->argument_count ? 0 : program->argument_count;
    if (instr->size)
        snprintf(node->place, sizeof node->place, "%zu[%u:%u]", instr->port - skipped,
                 instr->column, instr->column + instr->size);
    else
        snprintf(node->place, sizeof node->place, "%zu[%u]", instr->port - skipped, instr->column);
}

/* Lists the operands that are shown, and returns their number. One that may be left out is shown
 * only if it is there. */
static size_t shown_operands(const ad_instr *instr, ad_ref shown[AD_MAX_OPERANDS])
{
    const bool first_is_optional =
        instr->kind == AD_END || instr->kind == AD_ARRAY || instr->kind == AD_DRAW;
    int arity = instr->kind == AD_APPLY ? ad_ops[instr->op].arity : 0;
    if (instr->kind == AD_INTEGER)
        arity = ad_integer_ops[ad_integer_op_of(instr)].arity;
    size_t count = 0;
    for (int k = 0; k < AD_MAX_OPERANDS; k++) {
        const ad_operand_role role = ad_kinds[instr->kind].operands[k];
        const bool is_required =
            role == AD_OPERAND_VALUE || role == AD_OPERAND_INTEGER || role == AD_OPERAND_ANY;
        if (instr->args[k] != AD_REF_UNUSED || k < arity || (is_required && !first_is_optional))
            shown[count++] = instr->args[k];
    }
    return count;
}

static const char *what_is_checked(ad_item_status status)
{
    if (status == AD_ITEM_BAD_INDEX)
        return "index";
    return status == AD_ITEM_BAD_COUNT ? "count" : "ended";
}

static ad_graph_node node_of(const ad_graph *graph, uint64_t number)
{
    const ad_program *program = graph->source;
    const ad_instr *instr = instruction(graph, number);
    ad_graph_node node = {.name = ad_kinds[instr->kind].name,
                          .label = instr->label,
                          .operand_count = shown_operands(instr, (ad_ref[AD_MAX_OPERANDS]){0}),
                          .bytes = sizeof *instr,
                          .opens_region = ad_instr_has(instr, AD_OPENS_REGION),
                          .ends_region = instr->kind == AD_END};
    switch ((ad_kind)instr->kind) {
    case AD_APPLY:
        node.name = ad_ops[instr->op].name;
        break;
    case AD_INTEGER:
        node.name = ad_integer_ops[ad_integer_op_of(instr)].name;
        break;
    case AD_LOAD:
    case AD_COLUMNS:
        node.name = "argument";
        node.kind = AD_GRAPH_INPUT;
        place_in_port(program, instr, &node);
        break;
    case AD_DRAW:
        node.name =
            ad_fused_ops[instr->draw & AD_DRAW_NORMAL ? AD_FUSED_NORMAL : AD_FUSED_UNIFORM].name;
        snprintf(node.place, sizeof node.place, "%llu%s", instr->draw % AD_DRAW_NORMAL,
                 node.operand_count ? " + " : "");
        break;
    case AD_STORE:
    case AD_STORE_ARRAY:
        node.name = "result";
        place_in_port(program, instr, &node);
        break;
    case AD_GUARD:
        node.kind = AD_GRAPH_GUARD;
        break;
    case AD_CHECK:
        snprintf(node.place, sizeof node.place, "%s", what_is_checked(instr->status));
        break;
    case AD_LOOP:
        snprintf(node.place, sizeof node.place, "%s", instr->descending ? "down" : "");
        break;
    case AD_RESULT:
        node.name = "last";
        break;
    case AD_ARRAY:
    case AD_CONSTANTS:
        snprintf(node.place, sizeof node.place, "[%" PRIu32 "]", instr->size);
        node.bytes += instr->kind == AD_CONSTANTS ? instr->size * sizeof(double) : 0;
        break;
    case AD_CALL_ARGUMENT:
        node.name = "pass";
        break;
    case AD_CALL:
    case AD_CALL_PULLBACK:
        node.name = "call";
        node.subject = program->function.functions.items[instr->function]->spec.name;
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
        break;
    }
    return node;
}

static ad_operand operand_of(const ad_graph *graph, uint64_t number, size_t k)
{
    ad_ref shown[AD_MAX_OPERANDS] = {0};
    shown_operands(instruction(graph, number), shown);
    const ad_instr *operand = instruction(graph, shown[k]);
    if (operand->kind == AD_CONSTANT)
        return (ad_operand){.constant = operand->constant};
    if (operand->kind == AD_INTEGER_CONSTANT)
        return (ad_operand){.constant = (double)operand->integer};
    return (ad_operand){.active = true, .node = shown[k]};
}

/* Counts the columns that the instructions with this label read, or all if it is NULL. Arrays of
 * columns may overlap loads and each other. */
static ad_status count_inputs(const ad_program *program, const char *label, uint64_t *inputs)
{
    const ad_ir *ir = &program->function;
    size_t starts[AD_MAX_ARGUMENTS + 1] = {0};
    for (size_t a = 0; a < program->argument_count; a++)
        starts[a + 1] = starts[a] + ir->ports.items[a].width;
    AD_SCOPED bool *is_read = ad_array_new(starts[program->argument_count], sizeof *is_read);
    if (!is_read)
        return ad_fail_memory();
    *inputs = 0;
    for (const ad_instr *instr = ir->code.items; instr < ir->code.items + ir->code.count; instr++) {
        if (!ad_has_port(instr) || ad_is_store(instr) ||
            (label && strcmp(ad_program_label(program, instr->label), label) != 0))
            continue;
        bool *first = &is_read[starts[instr->port] + instr->column];
        for (bool *column = first; column < first + AD_MAX(instr->size, 1); column++) {
            *inputs += !*column;
            *column = true;
        }
    }
    return AD_OK;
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
    if (!ad_ir_is_straight_line(ir))
        AD_TRY(count_inputs(program, label, &stats->inputs));
    stats->bytes_held = sizeof *program + ir->code.capacity * sizeof(ad_instr) +
                        ir->constants.capacity * sizeof(double);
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
