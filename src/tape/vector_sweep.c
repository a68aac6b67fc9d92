/* Sweeps in vector mode, which carry k numbers for each node: tangents from first to last for
 * ad_jvp, or adjoints from last to first for ad_vjp with several sets of seeds. Both use the
 * partial derivatives on the tape, so one set of functions serves the two directions. */
#include "base/fpu.h"
#include "ops/scalar.h"
#include "tape/influence.h"
#include "tape/sweep.h"

#include <inttypes.h>

/* The state of one sweep. */
typedef struct sweep {
    ad_tape *tape;
    size_t k;
    bool forward;
    double *rows;                 /* k numbers for each node */
    double *scratch;              /* one adjoint for each node, which is what a pullback works on */
    ad_tape_influence *influence; /* in forward mode, if the tape has infinite slopes */
} sweep;

/* The values that a sweep is seeded at, or is read at: either the inputs x or the results y. */
typedef struct endpoints {
    const ad_real *values;
    size_t count;
    bool is_y; /* only y may hold constants */
} endpoints;

/* Adds `slope` times the operand's row to the user's in forward mode, and the other way in
 * reverse. */
static inline void propagate_edge(const sweep *s, uint64_t operand, uint64_t user, double slope)
{
    const double *restrict from = s->rows + (s->forward ? operand : user) * s->k;
    double *restrict to = s->rows + (s->forward ? user : operand) * s->k;
    if (isfinite(slope) && slope != 0)
        for (size_t d = 0; d < s->k; d++)
            to[d] += slope * from[d];
    else if (slope != 0)
        for (size_t d = 0; d < s->k; d++)
            to[d] += MULZ(slope, from[d]);
}

/* Makes the user's tangent NaN in each direction where the operand's is not 0. With
 * `unless_finite`, it does so only where the operand's is infinite or NaN. */
static void poison(const sweep *s, uint64_t operand, uint64_t user, bool unless_finite)
{
    for (size_t d = 0; d < s->k; d++) {
        const double tangent = s->rows[operand * s->k + d];
        if (unless_finite ? !isfinite(tangent) : tangent != 0)
            s->rows[user * s->k + d] = NAN;
    }
}

/* propagate_edge skips partial derivatives of 0. In forward mode, this adds what they give against
 * infinite tangents, which is a limit or NaN: see influence.h. */
static void propagate_zero_slopes(const sweep *s, uint64_t node)
{
    const ad_entry entry = ad_tape_entry(s->tape, node);
    for (size_t k = 0; k < entry.count && entry.code != AD_CODE_CALL; k++) {
        const ad_operand operand = ad_entry_operand(s->tape, &entry, k);
        if (!operand.active || operand.slope != 0)
            continue;
        ad_limit_edge limit;
        const ad_zero_slope slope = ad_classify_zero_slope(s->influence, &entry, k, &limit);
        if (slope == AD_ZERO_HAS_LIMIT)
            propagate_edge(s, limit.node, node, limit.slope);
        else if (slope == AD_ZERO_GIVES_NAN)
            poison(s, operand.node, node, true);
    }
    const ad_singular_slope *slopes = s->tape->singular.items;
    for (size_t i = ad_singular_count_before(s->tape, node + 1); i-- > 0 && slopes[i].node == node;)
        if (slopes[i].is_indirect)
            poison(s, slopes[i].operand, node, false);
}

/* Sweeps the nodes from `begin` up to `end`, without running pullbacks. A record of extra operands
 * is treated as a node that the next record uses, with the derivative 1. */
static void sweep_range(const sweep *s, uint64_t begin, uint64_t end)
{
    const ad_tape_block *block = NULL;
    for (uint64_t done = 0; done < end - begin; done++) {
        const uint64_t node = s->forward ? begin + done : end - 1 - done;
        if (!block || node - block->first >= block->capacity)
            block = ad_storage_block_of(s->tape, node);
        const ad_tape_record_ *record = &ad_block_records(block)[node - block->first];
        const bool more = ad_block_codes(block)[node - block->first].op == AD_CODE_EXTRA_OPERANDS;
        if (more && !s->forward)
            propagate_edge(s, node, node + 1, 1);
        for (size_t k = 0; k < 2; k++)
            if (ad_operand_distance(record, k))
                propagate_edge(s, node - ad_operand_distance(record, k), node, record->partial[k]);
        if (more && s->forward)
            propagate_edge(s, node, node + 1, 1);
        if (s->influence)
            propagate_zero_slopes(s, node);
    }
}

static size_t output_count(const ad_tape *tape, const ad_call *call)
{
    uint64_t end = call->node + 1;
    while (end < ad_tape_length(tape) && ad_tape_entry(tape, end).code == AD_CODE_OUTPUT)
        end++;
    return end - call->node - 1;
}

/* A call has only a pullback. In reverse, that runs once for each set of seeds. Forward, it runs
 * once for each output, and gives a row of the call's Jacobian. */
static ad_status sweep_call(const sweep *s, ad_call call)
{
    const ad_entry entry = ad_tape_entry(s->tape, call.node);
    const uint64_t first = call.node + 1;
    const size_t m = output_count(s->tape, &call);
    for (size_t pass = 0; pass < (s->forward ? m : s->k); pass++) {
        for (size_t j = 0; j < m; j++)
            s->scratch[first + j] = s->forward ? j == pass : s->rows[(first + j) * s->k + pass];
        AD_TRY(call.pullback(&call, s->tape, s->scratch));
        for (size_t i = 0; i < entry.count; i++) {
            const ad_operand operand = ad_entry_operand(s->tape, &entry, i);
            if (operand.active && s->influence && call.operand_adjoints[i] == 0)
                poison(s, operand.node, first + pass, true);
            else if (operand.active && s->forward)
                propagate_edge(s, operand.node, first + pass, call.operand_adjoints[i]);
            else if (operand.active)
                s->rows[operand.node * s->k + pass] += call.operand_adjoints[i];
        }
    }
    return AD_OK;
}

/* Sweeps the nodes before `end`, as ranges between the calls. */
static ad_status sweep_all(const sweep *s, uint64_t end)
{
    const size_t count = s->tape->calls.count;
    uint64_t begin = 0;
    for (size_t c = 0; c < count; c++) {
        /* A copy, since a pullback may record on a tape that is still open. */
        const ad_call call = s->tape->calls.items[s->forward ? c : count - 1 - c];
        if (call.node >= end || !call.pullback)
            continue;
        sweep_range(s, s->forward ? begin : call.node + 1, s->forward ? call.node + 1 : end);
        AD_TRY(sweep_call(s, call));
        if (s->forward)
            begin = call.node + 1;
        else
            end = call.node + 1;
    }
    sweep_range(s, begin, end);
    return AD_OK;
}

/* Refuses calls that touch views, since a view's adjoint has room for only one direction. Sets *any
 * if the tape has a pullback to run. */
static ad_status check_calls(const ad_tape *tape, bool *any)
{
    for (size_t c = 0; c < tape->calls.count; c++) {
        const ad_call *call = &tape->calls.items[c];
        *any |= call->pullback != NULL;
        if (call->pullback && !call->scalar_only)
            return ad_fail(
                AD_ERROR_UNSUPPORTED,
                "\"%.100s\" has no rule for forward mode or for several seeds at once; "
                "use views with tangents and ad_tangents_read, or one set of seeds at a time",
                call->name);
    }
    return AD_OK;
}

/* Finds the node of value i, or gives UINT64_MAX for a constant y. */
static ad_status locate(const sweep *s, const endpoints *end, size_t i, uint64_t *node)
{
    *node = UINT64_MAX;
    if (end->is_y && !end->values[i].id_)
        return AD_OK;
    return ad_tape_locate(s->tape, end->values[i], end->is_y ? "y" : "x", i, node);
}

static ad_status seed_and_sweep(const sweep *s, const endpoints *from, const double *seeds,
                                const endpoints *to, double *results)
{
    uint64_t node, end = 0;
    const endpoints *y = s->forward ? to : from;
    for (size_t j = 0; j < y->count; j++) {
        AD_TRY(locate(s, y, j, &node));
        end = node == UINT64_MAX ? end : AD_MAX(end, node + 1);
    }
    for (size_t i = 0; i < from->count; i++) {
        AD_TRY(locate(s, from, i, &node));
        for (size_t d = 0; node != UINT64_MAX && d < s->k; d++)
            s->rows[node * s->k + d] += seeds[d * from->count + i];
    }
    s->tape->swept_while_open |= s->tape->recording;
    s->tape->sweeping = true;
    /* No node here touches a view, but the hooks must still clear the adjoints of an earlier
     * sweep. */
    ad_view_hooks *view_hooks = s->forward ? NULL : s->tape->view_hooks;
    ad_status status = view_hooks ? view_hooks->before(view_hooks, end) : AD_OK;
    if (status == AD_OK)
        status = view_hooks ? view_hooks->after(view_hooks, sweep_all(s, end)) : sweep_all(s, end);
    s->tape->sweeping = false;
    AD_TRY(status);
    for (size_t i = 0; i < to->count; i++) {
        AD_TRY(locate(s, to, i, &node));
        for (size_t d = 0; d < s->k; d++)
            results[d * to->count + i] = node == UINT64_MAX ? 0 : s->rows[node * s->k + d];
    }
    return AD_OK;
}

/* Reverse mode for a tape with infinite derivatives. Which nodes have influence depends on the
 * seeds, so each set gets a sweep of its own. */
static ad_status sweep_one_by_one(const sweep *s, const endpoints *y, const double *seeds,
                                  const endpoints *x, double *results)
{
    s->tape->swept_while_open |= s->tape->recording;
    for (size_t d = 0; d < s->k; d++) {
        const double *adjoints;
        AD_TRY(ad_sweep(s->tape, y->values, seeds + d * y->count, y->count, &adjoints));
        for (size_t i = 0; i < x->count; i++) {
            uint64_t node;
            AD_TRY(locate(s, x, i, &node));
            results[d * x->count + i] = adjoints[node];
        }
    }
    return AD_OK;
}

static ad_status sweep_claimed(ad_tape *tape, size_t k, const endpoints *from, const double *seeds,
                               const endpoints *to, double *results)
{
    const uint64_t length = ad_tape_length(tape);
    bool calls = false;
    AD_TRY(check_calls(tape, &calls));
    if (length && k > (tape->max_bytes ? tape->max_bytes : SIZE_MAX) / sizeof(double) / length)
        return ad_fail(AD_ERROR_LIMIT,
                       "%zu directions for %" PRIu64 " nodes would pass the tape's memory cap; "
                       "sweep fewer at a time",
                       k, length);
    if (tape->singular.count && !to->is_y)
        return sweep_one_by_one(&(sweep){.tape = tape, .k = k}, from, seeds, to, results);
    AD_SCOPED_TAPE_INFLUENCE influence = {.tape = tape, .end = length};
    if (tape->singular.count)
        AD_TRY(ad_tape_influence_open(&influence));
    AD_SCOPED double *rows = ad_array_new(length * k, sizeof *rows);
    AD_SCOPED double *scratch = ad_array_new(calls ? length : 0, sizeof *scratch);
    if (!rows || !scratch)
        return ad_fail_memory();
    const sweep s = {.tape = tape,
                     .k = k,
                     .forward = to->is_y,
                     .rows = rows,
                     .scratch = scratch,
                     .influence = tape->singular.count ? &influence : NULL};
    return seed_and_sweep(&s, from, seeds, to, results);
}

static ad_status sweep_many(ad_tape *tape, size_t k, endpoints from, const double *seeds,
                            endpoints to, double *results)
{
    const bool lacking = (from.count && (!from.values || (k && !seeds))) ||
                         (to.count && (!to.values || (k && !results)));
    ad_status status =
        lacking ? ad_fail(AD_ERROR_ARGUMENT, "the arrays given to a sweep must not be NULL")
                : ad_tape_claim(tape);
    if (status == AD_OK) {
        status = sweep_claimed(tape, k, &from, seeds, &to, results);
        ad_tape_unclaim(tape);
    }
    for (size_t i = 0; status != AD_OK && results && i < k * to.count; i++)
        results[i] = NAN;
    return status;
}

ad_status ad_jvp(ad_tape *tape, const ad_real *x, const double *directions, size_t n,
                 const ad_real *y, size_t m, size_t k, double *tangents)
{
    AD_HOLD_TRAPS_IF_ON;
    return sweep_many(tape, k, (endpoints){.values = x, .count = n}, directions,
                      (endpoints){.values = y, .count = m, .is_y = true}, tangents);
}

ad_status ad_vector_vjp(ad_tape *tape, const ad_real *y, const double *seeds, size_t m,
                        const ad_real *x, size_t n, size_t k, double *gradients)
{
    AD_HOLD_TRAPS_IF_ON;
    return sweep_many(tape, k, (endpoints){.values = y, .count = m, .is_y = true}, seeds,
                      (endpoints){.values = x, .count = n}, gradients);
}
