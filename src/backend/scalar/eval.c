/* Interprets a workspace's runs (see workspace.h): it copies the arguments in, does the runs, and
 * copies the results out. */
#include "backend/scalar/workspace.h"
#include "base/fpu.h"

#include "ops/scalar.h"

#include <string.h>

/* Calls a user's function or its pullback, on the arguments that earlier steps have gathered. */
static ad_status call(const ad_workspace *w, uint32_t index, bool pullback)
{
    const ad_function *function = w->declarations.functions.items[index];
    const double *x = w->call_operands, *y = x + function->inputs;
    AD_SCOPED double *kept = NULL;
    return pullback
               ? ad_function_pullback(function, x, w->call_results, y, y + function->outputs, &kept)
               : ad_function_forward(function, x, w->call_results);
}

/* Does all the runs, with relaxed or with repaired products. It stops at a guard that fails. */
static ad_status run(const ad_workspace *w, bool relaxed)
{
    const int shift = relaxed ? AD_KIND_BITS : 0;
    double *const memory = w->memory;
    const uint32_t *step = w->runs.items;
    for (const uint32_t *end = step ? step + w->runs.count : NULL; step != end;) {
        const uint32_t kind = (uint16_t)(*step++ >> shift);
        uint32_t count = *step++;
        switch (kind) {
#define PRIMITIVE(NAME, name, signature, ...)                                                      \
    case AD_OP_##NAME:                                                                             \
        for (; count; count--, step += 1 + AD_BY_SHAPE(signature, ))                               \
            memory[step[0]] =                                                                      \
                AD_CALL_ROW(NAME, signature, memory[step[1]], memory[step[2]], memory[step[3]]);   \
        break;
#define COMPOSITE(...)
#include "ops/table.def"
        case AD_RUN_GUARD:
            for (; count; count--)
                if (memory[*step++] == 0)
                    return ad_fail(AD_ERROR_DIVERGED,
                                   "the point left the recorded path; use ad_select instead of the "
                                   "branch, or record again at this point");
            break;
        case AD_RUN_CALL_ARGUMENT:
            for (; count; count--, step += 2)
                w->call_operands[step[0]] = memory[step[1]];
            break;
        case AD_RUN_CALL:
            for (; count; count--, step += 2)
                AD_TRY(call(w, step[0], step[1]));
            break;
        case AD_RUN_CALL_RESULT:
            for (; count; count--, step += 2)
                memory[step[0]] = w->call_results[step[1]];
            break;
        }
    }
    return AD_OK;
}

static ad_status read_arguments(const ad_workspace *w, const double *const *arguments)
{
    double *next = w->memory + 1;
    for (size_t a = 0; a < w->signature.argument_count; a++) {
        const size_t width = w->signature.argument_widths[a];
        if (!width)
            continue;
        if (!arguments || !arguments[a])
            return ad_fail(AD_ERROR_ARGUMENT, "argument %zu is NULL; pass its %zu numbers", a,
                           width);
        memcpy(next, arguments[a], width * sizeof *next);
        next += width;
    }
    return AD_OK;
}

/* Stores all the results that are wanted, and reports the first value that is not finite. */
static ad_status write_results(const ad_workspace *w, double *const *results)
{
    ad_status status = AD_OK;
    const uint32_t *offsets = w->result_offsets;
    for (size_t r = 0; r < w->signature.result_count; offsets += w->signature.result_widths[r++])
        for (size_t c = 0; results[r] && c < w->signature.result_widths[r]; c++) {
            const double value = w->memory[offsets[c]];
            results[r][c] = value;
            if (!isfinite(value) && status == AD_OK)
                status = ad_fail(AD_ERROR_NUMERIC,
                                 "value %zu of result %zu is %g; the point may be outside the "
                                 "function's domain, so try one nearer to the last",
                                 c, r, value);
        }
    return status;
}

/* Does the runs and stores the results. If the runs fail, all the results are NaN. */
static ad_status replay(const ad_workspace *w, bool relaxed, double *const *results)
{
    const ad_status status = run(w, relaxed);
    if (status == AD_OK)
        return write_results(w, results);
    for (size_t r = 0; r < w->signature.result_count; r++)
        for (size_t c = 0; results[r] && c < w->signature.result_widths[r]; c++)
            results[r][c] = NAN;
    return status;
}

/* One evaluation, which may be run with and without the repairs of its products. */
typedef struct attempt {
    const ad_workspace *workspace;
    double *const *results;
    ad_status status; /* of the latest run */
} attempt;

static ad_status run_attempt(void *context, bool relaxed, int64_t *nonfinite)
{
    attempt *a = context;
    a->status = replay(a->workspace, relaxed, a->results);
    *nonfinite = a->status == AD_ERROR_NUMERIC;
    return *nonfinite ? AD_OK : a->status;
}

static ad_status evaluate(ad_workspace *workspace, const double *const *arguments,
                          double *const *results)
{
    AD_HOLD_TRAPS_IF_ON;
    AD_TRY(read_arguments(workspace, arguments));
    attempt a = {.workspace = workspace, .results = results};
    AD_TRY(ad_run_with_repairs_if_needed(&workspace->relaxation, run_attempt, &a));
    return a.status;
}

ad_status ad_workspace_run(ad_workspace *workspace, const double *const *arguments,
                           double *const *results)
{
    if (atomic_exchange_explicit(&workspace->running, true, memory_order_acquire))
        return ad_fail(AD_ERROR_STATE, "the workspace is already running, on another thread or "
                                       "around this call; give each its own workspace");
    const ad_status status = evaluate(workspace, arguments, results);
    atomic_store_explicit(&workspace->running, false, memory_order_release);
    return status;
}
