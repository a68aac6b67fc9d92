/* The handlers that call a user's function, one item at a time. Each lane has a row of the tile's
 * `calls`. The steps of the arguments fill it from its start, the call writes the results at its
 * end, and the steps of the results copy those to slots. */
#include "backend/cpu/interpreter.h"

#include <math.h>
#include <string.h>

static double *row_of(const ad_tile *tile, size_t lane)
{
    return tile->calls + lane * tile->plan->call_width;
}

/* Returns where the call's results lie in a lane's row, and sets *count to their number. */
static double *results_of(const ad_tile *tile, const ad_instr *call, size_t lane, size_t *count)
{
    const ad_function *function = tile->plan->ir.functions.items[call->function];
    *count = call->kind == AD_CALL_PULLBACK ? function->inputs : function->outputs;
    return row_of(tile, lane + 1) - *count;
}

void ad_step_call_argument(AD_STEP_PARAMETERS)
{
    const uint32_t operand = tile->plan->ir.code.items[tile->step->instr].position;
    for (size_t lane = 0; lane < tile->count; lane++)
        row_of(tile, lane)[operand] = first[lane];
}

/* A function in a program depends on its arguments alone. So when a lane has the same ones as the
 * lane before, it copies that lane's results, or its pullback reuses what that one has kept. A lane
 * that is skipped, or that follows a failure, gets NaN. */
void ad_step_call(AD_STEP_PARAMETERS)
{
    const ad_instr *call = &tile->plan->ir.code.items[tile->step->instr];
    const ad_function *function = tile->plan->ir.functions.items[call->function];
    const double *last_x = NULL, *last_results = NULL;
    AD_SCOPED double *kept = NULL;
    for (size_t lane = 0, count; lane < tile->count; lane++) {
        const double *x = row_of(tile, lane), *y = x + function->inputs;
        double *results = results_of(tile, call, lane, &count);
        if (tile->status != AD_OK || (tile->step->in[AD_SKIP] && third[lane] != 0)) {
            while (count)
                results[--count] = NAN;
            continue;
        }
        const bool repeats = last_x && memcmp(x, last_x, function->inputs * sizeof *x) == 0;
        if (!repeats) {
            free(kept);
            kept = NULL;
        }
        if (call->kind == AD_CALL_PULLBACK)
            tile->status =
                ad_function_pullback(function, x, results, y, y + function->outputs, &kept);
        else if (repeats)
            memcpy(results, last_results, count * sizeof *results);
        else
            tile->status = ad_function_forward(function, x, results);
        last_x = x;
        last_results = results;
    }
}

/* Spare lanes get the result of lane 0. */
void ad_step_call_result(AD_STEP_PARAMETERS)
{
    const ad_instr *code = tile->plan->ir.code.items, *result = &code[tile->step->instr];
    for (size_t lane = 0, count; lane < lanes; lane++)
        out[lane] = results_of(tile, &code[result->args[AD_LINK]], lane < tile->count ? lane : 0,
                               &count)[result->position];
}
