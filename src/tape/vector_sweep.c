/* Sweeps in either direction with k numbers for each record, which lie together. */
#include "base/fpu.h"
#include "ops/scalar.h"
#include "tape/influence.h"
#include "tape/sweep.h"

#include <inttypes.h>

typedef struct sweep {
    ad_tape *tape;
    size_t k;
    bool forward;
    double *rows;
    double *scratch;              /* one adjoint for each node, which is what a pullback works on */
    ad_tape_influence *influence; /* in forward mode, if the tape has infinite slopes */
} sweep;

/* The values that a sweep starts from, or is read at. */
typedef struct endpoints {
    const ad_real *values;
    size_t count;
    bool is_y; /* so it may hold constants */
} endpoints;

/* Adds along the edge from an operand to its user, or against it. */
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

/* Adds NaN in each direction where the operand's tangent is not 0, or only where it is not finite.
 */
static void poison(const sweep *s, uint64_t operand, uint64_t user, bool unless_finite)
{
    for (size_t d = 0; d < s->k; d++) {
        const double tangent = s->rows[operand * s->k + d];
        if (unless_finite ? !isfinite(tangent) : tangent != 0)
            s->rows[user * s->k + d] = NAN;
    }
}

/* Forward mode passes over slopes of 0. This adds what they give against infinite tangents. */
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

/* An AD_CODE_EXTRA_OPERANDS record is an operand of the next, with slope 1. */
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

/* A pullback gives a row of the Jacobian for each output, or the adjoints for one direction. */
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

/* Calls from `end` on have no bearing on the result. */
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
        *(s->forward ? &begin : &end) = call.node + 1;
    }
    sweep_range(s, begin, end);
    return AD_OK;
}

/* A view's adjoint has room for one direction. */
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

/* Sets *node to UINT64_MAX for a constant y. */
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
    /* No node reaches a view, but the adjoints that an earlier sweep left must go. */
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

/* Whether an adjoint of 0 has an effect depends on the seeds, so each set is swept by itself. */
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
    ad_status status;
    if ((from.count && (!from.values || (k && !seeds))) ||
        (to.count && (!to.values || (k && !results)))) {
        status = ad_fail(AD_ERROR_ARGUMENT, "the arrays given to a sweep must not be NULL");
    } else if ((status = ad_tape_claim(tape)) == AD_OK) {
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
    return sweep_many(tape, k, (endpoints){x, n, false}, directions, (endpoints){y, m, true},
                      tangents);
}

ad_status ad_vector_vjp(ad_tape *tape, const ad_real *y, const double *seeds, size_t m,
                        const ad_real *x, size_t n, size_t k, double *gradients)
{
    AD_HOLD_TRAPS_IF_ON;
    return sweep_many(tape, k, (endpoints){y, m, true}, seeds, (endpoints){x, n, false}, gradients);
}
