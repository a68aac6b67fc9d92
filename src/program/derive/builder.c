/* The two ends of the derivative builder: opening a program, with a check of the options, and
 * making the new program. The steps between are in differentiate.c and matrix.c. */
#include "program/derive/builder.h"

#include "ir/passes/passes.h"

/* Refuses a set of passive arguments or results that has a bit past the `count` that there are. */
static ad_status check_mask(const char *what, uint64_t mask, size_t count)
{
    if (mask >> count)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "passive_%ss has bit %d set, but the program has %zu %ss; bit 0 stands for "
                       "the first",
                       what, 63 - __builtin_clzll(mask), count, what);
    return AD_OK;
}

static ad_status check_options(const ad_program *program, const ad_derive_options *options,
                               unsigned takes)
{
    AD_TRY(check_mask("argument", options->passive_arguments, program->argument_count));
    AD_TRY(check_mask("result", options->passive_results, program->result_count));
    if (options->directions && !(takes & AD_TAKES_DIRECTIONS))
        return ad_fail(AD_ERROR_ARGUMENT, "a whole Jacobian or Hessian takes no directions; leave "
                                          "the option 0, or ask for a product");
    if (options->weighted && !(takes & AD_TAKES_WEIGHTS))
        return ad_fail(AD_ERROR_ARGUMENT, "only second derivatives are weighted; for a weighted "
                                          "gradient, use ad_program_vjp");
    return ad_derivative_check_size(options->directions, 1);
}

ad_status ad_derivative_open(const ad_program *program, const ad_derive_options *options,
                             unsigned takes, ad_derivative_builder *derivation)
{
    if (!program)
        return ad_fail(AD_ERROR_ARGUMENT, "the program is NULL; make one with ad_compile");
    derivation->source = program;
    if (options)
        derivation->options = *options;
    options = &derivation->options;
    AD_TRY(check_options(program, options, takes));
    for (uint32_t a = 0; a < program->argument_count; a++) {
        ad_ports_add(&derivation->arguments, a);
        if (!(options->passive_arguments >> a & 1))
            ad_ports_add(&derivation->inputs, a);
    }
    for (uint32_t r = 0; r < program->result_count; r++) {
        const uint32_t port = (uint32_t)program->argument_count + r;
        if (!options->highest_only)
            ad_ports_add(&derivation->results, port);
        if (!(options->passive_results >> r & 1))
            ad_ports_add(&derivation->outputs, port);
    }
    return ad_ir_copy(&program->function, &derivation->ir);
}

void ad_derivative_free(ad_derivative_builder *derivation)
{
    ad_ir_free(&derivation->ir);
}

size_t ad_derivative_width(const ad_derivative_builder *derivation, const ad_ports *ports)
{
    size_t width = 0;
    for (size_t i = 0; i < ports->count; i++)
        width += derivation->ir.ports.items[ports->items[i]].width;
    return width;
}

int64_t ad_derivative_place(const ad_derivative_builder *derivation, const ad_ports *ports,
                            const ad_instr *access)
{
    int64_t first = 0;
    for (size_t i = 0; i < ports->count; i++) {
        if (ports->items[i] == access->port)
            return first + access->column;
        first += derivation->ir.ports.items[ports->items[i]].width;
    }
    return -1;
}

ad_status ad_derivative_check_size(size_t rows, size_t columns)
{
    if (columns && rows > AD_MAX_COLUMNS / columns)
        return ad_fail(AD_ERROR_LIMIT,
                       "%zu by %zu derivatives are more than the limit of %d values; ask for fewer "
                       "directions, or for a sparse matrix",
                       rows, columns, AD_MAX_COLUMNS);
    return AD_OK;
}

/* Appends the declarations of the listed ports to the new function. `what` is "argument" or
 * "result". */
static ad_status add_ports(const ad_derivative_builder *derivation, const char *what,
                           const ad_ports *ports, ad_ir *function)
{
    if (ports->count > AD_MAX_ARGUMENTS)
        return ad_fail(AD_ERROR_LIMIT,
                       "the derivative would have %zu %ss, and the limit is %d; put several "
                       "values into one span, or make some passive",
                       ports->count, what, AD_MAX_ARGUMENTS);
    for (size_t i = 0; i < ports->count; i++)
        if (!ad_vector_push(&function->ports, derivation->ir.ports.items[ports->items[i]]))
            return ad_fail_memory();
    return ad_derivative_check_size(ad_derivative_width(derivation, ports), 1);
}

/* Copies the code with a program's ports: the listed arguments, then the listed results. A store to
 * any other port is dropped. So is all that only such stores need, which includes every load from a
 * port that is no argument. */
static ad_status arrange(const ad_derivative_builder *derivation, ad_ir *function)
{
    AD_TRY(ad_ir_copy(&derivation->ir, function));
    function->ports.count = 0;
    AD_TRY(add_ports(derivation, "argument", &derivation->arguments, function));
    AD_TRY(add_ports(derivation, "result", &derivation->results, function));
    for (size_t i = 0; i < function->code.count; i++) {
        ad_instr *instr = &function->code.items[i];
        if (!ad_has_port(instr))
            continue;
        if (!ad_is_store(instr)) {
            instr->port = (uint32_t)ad_ports_find(&derivation->arguments, instr->port);
            continue;
        }
        const size_t result = ad_ports_find(&derivation->results, instr->port);
        instr->port = (uint32_t)(derivation->arguments.count + result);
        if (result == derivation->results.count)
            *instr = (ad_instr){.kind = AD_CONSTANT}; /* which nothing uses */
    }
    AD_TRY(ad_ir_finish_pass(function, "arrange_ports"));
    for (size_t i = 0; i < function->code.count; i++) {
        const ad_instr *instr = &function->code.items[i];
        if (ad_has_port(instr) && !ad_is_store(instr) && instr->port >= derivation->arguments.count)
            return ad_fail(AD_ERROR_INTERNAL,
                           "a derivative reads seeds that it is not given; this "
                           "is a fault in adtape, and ADTAPE_DUMP shows the code");
    }
    return ad_ir_is_straight_line(function) ? AD_OK : ad_ir_hoist(function);
}

ad_status ad_derivative_finish(ad_derivative_builder *derivation, ad_program **result)
{
    AD_SCOPED_IR function = {0};
    AD_TRY(arrange(derivation, &function));
    return ad_program_new(&function, derivation->arguments.count, &derivation->source->labels,
                          result);
}
