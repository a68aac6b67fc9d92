/* ad_compile: names a recording's arguments and results, and freezes it. */
#include "base/fpu.h"
#include "ir/from_tape/freeze.h"
#include "ir/passes/passes.h"
#include "program/program.h"

#include <inttypes.h>

/* Where an input is found among the arguments. */
typedef struct binding {
    uint32_t argument_plus_one, column;
} binding;

typedef struct choices {
    bool keep_duplicates, lasting;
} choices;

static ad_status add_ports(ad_builder *builder, const char *what, const ad_span *spans,
                           size_t count, size_t *columns)
{
    if (count > AD_MAX_ARGUMENTS)
        return ad_fail(AD_ERROR_LIMIT,
                       "%zu %ss are more than the limit of %d; put several values into one span",
                       count, what, AD_MAX_ARGUMENTS);
    *columns = 0;
    for (size_t s = 0; s < count; s++) {
        if (!spans || (spans[s].width && !spans[s].values))
            return ad_fail(AD_ERROR_ARGUMENT, "ad_compile: %s %zu is NULL", what, s);
        if (spans[s].width > AD_MAX_COLUMNS - *columns)
            return ad_fail(AD_ERROR_LIMIT, "the %ss hold more than the limit of %d values", what,
                           AD_MAX_COLUMNS);
        *columns += spans[s].width;
        ad_builder_add_port(builder, (ad_port){.width = (uint32_t)spans[s].width});
    }
    return builder->status;
}

static ad_status locate(const ad_tape *tape, const char *what, const ad_span *spans, size_t s,
                        size_t column, uint64_t *node)
{
    if (ad_tape_locate(tape, spans[s].values[column], "value", column, node) == AD_OK)
        return AD_OK;
    return ad_fail(spans[s].values[column].id_ ? AD_ERROR_STALE : AD_ERROR_ARGUMENT, "%s %zu: %s",
                   what, s, ad_last_error());
}

static ad_status bind_inputs(const ad_tape *tape, const ad_span *arguments, size_t count,
                             binding *bindings)
{
    for (uint32_t a = 0; a < count; a++)
        for (uint32_t column = 0; column < arguments[a].width; column++) {
            uint64_t node;
            AD_TRY(locate(tape, "argument", arguments, a, column, &node));
            if (ad_tape_entry(tape, node).code != AD_CODE_INPUT)
                return ad_fail(AD_ERROR_ARGUMENT,
                               "argument %u: value[%u] was computed; arguments hold the values "
                               "that ad_input returned",
                               a, column);
            if (bindings[node].argument_plus_one)
                return ad_fail(AD_ERROR_ARGUMENT,
                               "argument %u: value[%u] is given twice; list each input once", a,
                               column);
            bindings[node] = (binding){a + 1, column};
        }
    return AD_OK;
}

static ad_ref load_argument(ad_builder *builder, const ad_entry *entry, void *context)
{
    const binding found = ((const binding *)context)[entry->node];
    if (!found.argument_plus_one && builder->status == AD_OK)
        builder->status = ad_fail(AD_ERROR_ARGUMENT,
                                  "the input with the value %g (node %" PRIu64 ") is used, but is "
                                  "not among the arguments; add it, or make it with ad_const",
                                  entry->value, entry->node);
    return ad_emit(
        builder,
        (ad_instr){.kind = AD_LOAD, .port = found.argument_plus_one - 1, .column = found.column});
}

static ad_status list_results(const ad_tape *tape, const ad_span *results, size_t count,
                              ad_real *list)
{
    for (size_t r = 0; r < count; r++)
        for (size_t column = 0; column < results[r].width; column++) {
            if (results[r].values[column].id_)
                AD_TRY(locate(tape, "result", results, r, column, &(uint64_t){0}));
            *list++ = results[r].values[column];
        }
    return AD_OK;
}

static ad_status compile(const ad_tape *tape, const ad_span *arguments, const ad_span *results,
                         choices chosen, ad_program *program)
{
    AD_SCOPED_BUILDER builder = ad_builder_new(NULL);
    builder.ir.keep_duplicates = chosen.keep_duplicates;
    size_t columns;
    AD_TRY(add_ports(&builder, "argument", arguments, program->argument_count, &columns));
    AD_TRY(add_ports(&builder, "result", results, program->result_count, &columns));
    AD_SCOPED binding *bindings = ad_array_new(ad_tape_length(tape), sizeof *bindings);
    AD_SCOPED ad_real *list = ad_array_new(columns, sizeof *list);
    AD_SCOPED ad_ref *names = ad_array_new(columns, sizeof *names);
    if (!bindings || !list || !names)
        return ad_fail_memory();
    AD_TRY(bind_inputs(tape, arguments, program->argument_count, bindings));
    AD_TRY(list_results(tape, results, program->result_count, list));
    AD_TRY(ad_freeze(tape, &(ad_leaves){load_argument, bindings}, chosen.lasting, list, columns,
                     &builder, names));

    builder.label = 0;
    for (uint32_t r = 0, i = 0; r < program->result_count; r++)
        for (uint32_t column = 0; column < results[r].width; column++)
            ad_emit(&builder, (ad_instr){.kind = AD_STORE,
                                         .args = {names[i++]},
                                         .port = (uint32_t)program->argument_count + r,
                                         .column = column});
    for (size_t i = 1; i <= tape->labels.list.count; i++)
        AD_TRY(ad_labels_add(&program->labels, ad_labels_text(&tape->labels, i), &(uint32_t){0}));
    AD_TRY(ad_builder_finish(&builder, "from_tape", &program->function));
    return ad_ir_mark_exact(&program->function);
}

static ad_status new_program(const ad_tape *tape, const ad_span *arguments, size_t argument_count,
                             const ad_span *results, size_t result_count, choices chosen,
                             ad_program **result)
{
    AD_HOLD_TRAPS;
    AD_TRY(ad_tape_check_no_error(tape));
    if (tape->recording)
        return ad_fail(AD_ERROR_STATE, "the tape is still recording; call ad_tape_end first");
    ad_program *program = calloc(1, sizeof *program + sizeof *program->plans);
    if (!program)
        return ad_fail_memory();
    program->argument_count = argument_count;
    program->result_count = result_count;
    program->plans = (ad_plans *)(program + 1);
    const ad_status status = compile(tape, arguments, results, chosen, program);
    if (status == AD_OK)
        *result = program;
    else
        ad_program_free(program);
    return status;
}

ad_status ad_compile(const ad_tape *tape, const ad_span *arguments, size_t argument_count,
                     const ad_span *results, size_t result_count, const ad_compile_options *options,
                     ad_program **result)
{
    if (!result)
        return ad_fail_null("program");
    *result = NULL;
    const choices chosen = {.keep_duplicates = options && options->keep_duplicates,
                            .lasting = true};
    return new_program(tape, arguments, argument_count, results, result_count, chosen, result);
}

ad_status ad_compile_path(const ad_tape *tape, const ad_span *arguments, size_t argument_count,
                          const ad_span *results, size_t result_count, ad_program **program)
{
    return new_program(tape, arguments, argument_count, results, result_count, (choices){0},
                       program);
}
