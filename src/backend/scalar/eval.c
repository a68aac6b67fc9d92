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

/* Does a run that moves values or computes integers, and returns the word after it. */
static const uint32_t *move(ad_scalar *memory, uint32_t kind, uint32_t count, const uint32_t *step)
{
    for (; count && kind == AD_RUN_INTEGER; count--, step += 5)
        memory[step[0]] =
            ad_integer_op_value(step[1], memory[step[2]], memory[step[3]], memory[step[4]]);
    for (; count && kind == AD_RUN_COPY; count--, step += 2)
        memory[step[0]] = memory[step[1]];
    for (; count && kind == AD_RUN_GET; count--, step += 3)
        memory[step[0]] = memory[step[1] + memory[step[2]].integer];
    for (; count && kind == AD_RUN_SET; count--, step += 3)
        memory[step[0] + memory[step[1]].integer] = memory[step[2]];
    for (; count && kind == AD_RUN_ADD_TO; count--, step += 3)
        memory[step[0] + memory[step[1]].integer].real += memory[step[2]].real;
    for (; count && kind == AD_RUN_ZERO; count--, step += 2)
        memset(&memory[step[0]], 0, (size_t)memory[step[1]].integer * sizeof *memory);
    for (; count && kind == AD_RUN_COPY_ARRAY; count--, step += 3)
        memcpy(&memory[step[0]], &memory[step[1]], step[2] * sizeof *memory);
    return step;
}

/* Does a step that begins or ends a turn, and returns whether it jumps. */
static bool jumps(ad_scalar *memory, uint32_t kind, const uint32_t *step)
{
    ad_scalar *own = &memory[step[0]];
    const ad_scalar other = memory[step[1]];
    switch (kind) {
    case AD_RUN_ENTER_UP:
        return own->integer >= other.integer;
    case AD_RUN_ENTER_DOWN:
        if (own->integer <= other.integer)
            return true;
        own->integer--;
        return false;
    case AD_RUN_ENTER_IF:
        return own->real == 0;
    case AD_RUN_REPEAT_UP:
        own->integer++;
        return other.real == 0;
    default:
        return true;
    }
}

/* Adds to a pointer out of the compiler's sight. It would otherwise compute where a run ends from
 * its count, and the next run would wait for that load. Short runs then take half as long again. */
static const uint32_t *past(const uint32_t *step, size_t words)
{
    step += words;
    __asm__("" : "+r"(step));
    return step;
}

/* Does all the runs, with relaxed or with repaired products. It stops at a guard or a check that
 * fails. */
static ad_status run(const ad_workspace *w, bool relaxed)
{
    const int shift = relaxed ? AD_KIND_BITS : 0;
    ad_scalar *const memory = w->memory;
    const uint32_t *step = w->runs.items;
    for (const uint32_t *end = step ? step + w->runs.count : NULL; step != end;) {
        const uint32_t kind = (uint16_t)(*step++ >> shift);
        uint32_t count = *step++;
        switch (kind) {
#define PRIMITIVE(NAME, name, signature, ...)                                                      \
    case AD_OP_##NAME:                                                                             \
        for (; count; count--, step = past(step, 1 + AD_BY_SHAPE(signature, )))                    \
            memory[step[0]].real = AD_CALL_ROW(NAME, signature, memory[step[1]].real,              \
                                               memory[step[2]].real, memory[step[3]].real);        \
        break;
#define COMPOSITE(...)
#include "ops/table.def"
        case AD_RUN_CHECK:
            for (; count; count--, step += 2)
                if (memory[step[0]].real == 0)
                    return ad_fail_check(step[1], "the point");
            break;
        case AD_RUN_ENTER_UP:
        case AD_RUN_ENTER_DOWN:
        case AD_RUN_ENTER_IF:
        case AD_RUN_REPEAT_UP:
        case AD_RUN_REPEAT_DOWN:
            step = jumps(memory, kind, step) ? w->runs.items + step[2] : step + 3;
            break;
        case AD_RUN_CALL_ARGUMENT:
            for (; count; count--, step += 2)
                w->call_operands[step[0]] = memory[step[1]].real;
            break;
        case AD_RUN_CALL:
            for (; count; count--, step += 2)
                AD_TRY(call(w, step[0], step[1]));
            break;
        case AD_RUN_CALL_RESULT:
            for (; count; count--, step += 2)
                memory[step[0]].real = w->call_results[step[1]];
            break;
        default:
            step = move(memory, kind, count, step);
        }
    }
    return AD_OK;
}

static ad_status read_arguments(const ad_workspace *w, const double *const *arguments)
{
    ad_scalar *next = w->memory + 1;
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
            const double value = w->memory[offsets[c]].real;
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
