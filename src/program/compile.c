/* ad_compile: makes a program from a recording.
 *
 * The user names which inputs are the arguments and which values the results. This file checks
 * those lists, makes a port of each span, and has ir/from_tape write the code between them. */
#include "base/fpu.h"
#include "ir/from_tape/freeze.h"
#include "ir/passes/passes.h"
#include "ir/reroll/reroll.h"
#include "program/program.h"

#include <inttypes.h>

/* Where an input of the tape is found among the arguments. All-zero bytes say that it is not. */
typedef struct binding {
    uint32_t argument_plus_one, column;
} binding;

/* What the caller asks for. */
typedef struct request {
    const ad_tape *tape;
    const ad_span *arguments, *results;
    size_t argument_count, result_count;
    bool keep_duplicates, keep_unrolled;
    bool lasting; /* the program is replayed with no new recording: see ad_freeze */
} request;

/* Declares a port for each span, and counts their columns. `what` is "argument" or "result". */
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

/* Finds the node of one value in span s, or says in which span the bad value is. */
static ad_status locate(const ad_tape *tape, const char *what, const ad_span *spans, size_t s,
                        size_t column, uint64_t *node)
{
    if (ad_tape_locate(tape, spans[s].values[column], "value", column, node) == AD_OK)
        return AD_OK;
    return ad_fail(spans[s].values[column].id_ ? AD_ERROR_STALE : AD_ERROR_ARGUMENT, "%s %zu: %s",
                   what, s, ad_last_error());
}

/* Fills in the binding of each input that is an argument. `bindings` has an entry for each node. */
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
            bindings[node] = (binding){.argument_plus_one = a + 1, .column = column};
        }
    return AD_OK;
}

/* Called for each input that the program depends on, at its first use. The context is the
 * bindings. */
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

/* Checks that each result is a constant or of this tape, and lays them end to end in `list`. */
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

static ad_status write_function(const request *r, ad_ir *function)
{
    AD_SCOPED_BUILDER builder = ad_builder_new(NULL);
    builder.ir.keep_duplicates = r->keep_duplicates;
    builder.tables = AD_TABLES_IN_PROGRAM;
    size_t argument_columns, columns;
    AD_TRY(add_ports(&builder, "argument", r->arguments, r->argument_count, &argument_columns));
    AD_TRY(add_ports(&builder, "result", r->results, r->result_count, &columns));
    AD_SCOPED binding *bindings = ad_array_new(ad_tape_length(r->tape), sizeof *bindings);
    AD_SCOPED ad_real *list = ad_array_new(columns, sizeof *list);
    AD_SCOPED ad_ref *values = ad_array_new(columns, sizeof *values);
    if (!bindings || !list || !values)
        return ad_fail_memory();
    AD_TRY(bind_inputs(r->tape, r->arguments, r->argument_count, bindings));
    AD_TRY(list_results(r->tape, r->results, r->result_count, list));
    const ad_leaves leaves = {.variable = load_argument, .context = bindings};
    AD_TRY(ad_freeze(r->tape, &leaves, r->lasting, list, columns, &builder, values));

    builder.label = 0;
    const ad_ref *value = values;
    for (uint32_t result = 0; result < r->result_count; result++)
        for (uint32_t column = 0; column < r->results[result].width; column++, value++)
            ad_emit(&builder, (ad_instr){.kind = AD_STORE,
                                         .args = {[AD_VALUE] = *value},
                                         .port = (uint32_t)r->argument_count + result,
                                         .column = column});
    return ad_builder_finish(&builder, "from_tape", function);
}

/* Makes loops of the user's plain C loops. 3,000 instructions and their adjoint take the GPU's
 * compiler about ten seconds, and overflow a core's instruction cache. A model's paths are many and
 * are mostly interpreted, so only those that are very long are searched. */
static ad_status find_loops(ad_ir *function, bool lasting, bool *rolled)
{
    const ad_reroll_policy policy = {
        .least_run = lasting ? 200 : 20000, .worth_doubling = 3000, .may_vary_bounds = true};
    return ad_ir_reroll_with_limits(function, policy, rolled);
}

static ad_status compile(const request *r, ad_program **result)
{
    AD_HOLD_TRAPS;
    AD_TRY(ad_tape_check_no_error(r->tape));
    if (r->tape->recording)
        return ad_fail(AD_ERROR_STATE, "the tape is still recording; call ad_tape_end first");
    AD_SCOPED_IR function = {0};
    AD_TRY(write_function(r, &function));
    AD_TRY(ad_ir_simplify_tables(&function));
    AD_TRY(ad_ir_mark_bit_exact(&function));
    const size_t straight_length = ad_ir_is_straight_line(&function) ? function.code.count : 0;
    bool rolled = false;
    if (!r->keep_unrolled)
        AD_TRY(find_loops(&function, r->lasting, &rolled));
    AD_TRY(ad_ir_hoist(&function));
    AD_TRY(ad_program_new(&function, r->argument_count, &r->tape->labels, result));
    (*result)->is_rerolled = rolled;
    (*result)->straight_length = rolled ? straight_length : 0;
    return AD_OK;
}

ad_status ad_compile(const ad_tape *tape, const ad_span *arguments, size_t argument_count,
                     const ad_span *results, size_t result_count, const ad_compile_options *options,
                     ad_program **result)
{
    if (!result)
        return ad_fail_null("program");
    *result = NULL;
    const request r = {.tape = tape,
                       .arguments = arguments,
                       .argument_count = argument_count,
                       .results = results,
                       .result_count = result_count,
                       .keep_duplicates = options && options->keep_duplicates,
                       .keep_unrolled = options && options->keep_unrolled,
                       .lasting = true};
    return compile(&r, result);
}

ad_status ad_compile_path(const ad_tape *tape, const ad_span *arguments, size_t argument_count,
                          const ad_span *results, size_t result_count, ad_program **program)
{
    const request r = {.tape = tape,
                       .arguments = arguments,
                       .argument_count = argument_count,
                       .results = results,
                       .result_count = result_count};
    return compile(&r, program);
}
