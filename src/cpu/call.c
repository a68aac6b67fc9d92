/* Calls users' functions, item by item. Each lane has a row, which starts with
 * a call's operands and ends with its results. */
#include "cpu/steps.h"

#include <math.h>

static double *row_of(const ad_tile *tile, size_t lane)
{
    return tile->calls + lane * tile->plan->call_width;
}

static double *results_of(const ad_tile *tile, const ad_instr *call, size_t lane, size_t *count)
{
    const ad_function *function = tile->plan->ir.functions.items[call->port];
    *count = call->column ? function->inputs : function->outputs;
    return row_of(tile, lane + 1) - *count;
}

void ad_step_pass(AD_STEP_PARAMETERS)
{
    const uint32_t operand = tile->plan->ir.code.items[tile->step->instr].column;
    for (size_t lane = 0; lane < tile->count; lane++)
        row_of(tile, lane)[operand] = first[lane];
}

void ad_step_call(AD_STEP_PARAMETERS)
{
    const ad_instr *call = &tile->plan->ir.code.items[tile->step->instr];
    const ad_function *function = tile->plan->ir.functions.items[call->port];
    for (size_t lane = 0, count; lane < tile->count; lane++) {
        const double *x = row_of(tile, lane), *y = x + function->inputs;
        double *results = results_of(tile, call, lane, &count);
        if (tile->status != AD_OK || (tile->step->in[AD_SKIP] && third[lane] != 0))
            while (count)
                results[--count] = NAN;
        else if (call->column)
            tile->status = ad_function_pullback(function, x, results, y, y + function->outputs);
        else
            tile->status = ad_function_forward(function, x, results);
    }
}

void ad_step_take(AD_STEP_PARAMETERS)
{
    const ad_instr *code = tile->plan->ir.code.items, *take = &code[tile->step->instr];
    for (size_t lane = 0, count; lane < lanes; lane++)
        out[lane] = results_of(tile, &code[take->args[1]], lane < tile->count ? lane : 0,
                               &count)[take->column];
}
