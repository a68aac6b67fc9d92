/* The reverse sweep, and the calls that return its results. */
#include "tape/sweep.h"

#include "ops/special.h"
#include "tape/reader.h"

#include <string.h>

/* Whether a weight can be multiplied without a thought for "zero wins". */
static inline bool is_finite_and_not_zero(double weight)
{
    uint64_t bits;
    memcpy(&bits, &weight, sizeof bits);
    return (bits << 1) - 1 < UINT64_C(0xffe0000000000000) - 1;
}

/* Sweeps the records [0, count) of a block, with `adjoints` at its first. What a
 * node owes the one just before it travels in a register, because a chain
 * would otherwise wait for each store to be read back. Returns the last weight,
 * which AD_CODE_MORE records in the next stretch may need. */
static double sweep_records(const ad_node_ *records, const ad_opcode_ *codes, double *adjoints,
                            size_t count, double weight)
{
    for (size_t i = count; i-- > 0;) {
        if (codes[i].op != AD_CODE_MORE)
            weight = adjoints[i];
        while (is_finite_and_not_zero(weight)) {
            const size_t a = records[i].back[0], b = records[i].back[1];
            const double to_a = weight * records[i].partial[0];
            const double to_b = weight * records[i].partial[1];
            double previous;
            if (b == 1) {
                if (a)
                    *(adjoints + i - a) += to_a;
                previous = *(adjoints + i - 1) += to_b;
            } else {
                if (b)
                    *(adjoints + i - b) += to_b;
                if (!a)
                    goto next;
                previous = *(adjoints + i - a) += to_a;
                if (a != 1)
                    goto next;
            }
            /* An operand is never an AD_CODE_MORE record. */
            if (i == 0)
                return weight;
            weight = previous;
            i--;
        }
        if (weight != 0)
            for (int k = 0; k < 2; k++)
                if (records[i].back[k] && records[i].partial[k] != 0)
                    *(adjoints + i - records[i].back[k]) += weight * records[i].partial[k];
    next:;
    }
    return weight;
}

static void sweep_range(const ad_tape *tape, double *adjoints, uint64_t begin, uint64_t end)
{
    double weight = 0;
    while (end > begin) {
        const ad_tape_block *block = ad_storage_block_of(tape, end - 1);
        const uint64_t first = AD_MAX(begin, block->first), skipped = first - block->first;
        weight = sweep_records(ad_block_records(block) + skipped, ad_block_codes(block) + skipped,
                               adjoints + first, end - first, weight);
        end = first;
    }
}

ad_status ad_sweep_stretch(const ad_tape *tape, double *adjoints, uint64_t begin, uint64_t end)
{
    size_t c = tape->calls.count;
    if (c && tape->calls.items[0].node < end)
        c = (size_t)(ad_tape_call_at(tape, end - 1) - tape->calls.items) + 1;
    while (c-- > 0 && tape->calls.items[c].node >= begin) {
        /* A copy, since a pullback may record on a tape that is still open. */
        ad_call call = tape->calls.items[c];
        if (call.node >= end || !call.pullback)
            continue;
        const ad_call *next = c ? &tape->calls.items[c - 1] : NULL;
        if (next && next->node >= begin && next->pullback == call.pullback)
            call.successor = next->data;
        sweep_range(tape, adjoints, call.node + 1, end);
        AD_TRY(call.pullback(&call, tape, adjoints));
        end = call.node + 1;
    }
    sweep_range(tape, adjoints, begin, end);
    return AD_OK;
}

ad_status ad_sweep(ad_tape *tape, const ad_real *y, const double *seeds, size_t m,
                   const double **result)
{
    double *adjoints;
    AD_TRY(ad_storage_adjoints(tape, &adjoints));
    memset(adjoints, 0, ad_tape_length(tape) * sizeof *adjoints);
    uint64_t end = tape->swept_whole ? ad_tape_length(tape) : 0, node;
    for (size_t j = 0; j < m; j++) {
        if (!y[j].id_)
            continue;
        AD_TRY(ad_tape_locate(tape, y[j], "y", j, &node));
        adjoints[node] += seeds[j];
        end = AD_MAX(end, node + 1);
    }
    tape->sweeping = true;
    ad_tape_guest *guest = tape->guest;
    ad_status status = guest ? guest->before(guest) : AD_OK;
    if (status == AD_OK) {
        status = ad_sweep_stretch(tape, adjoints, 0, end);
        status = guest ? guest->after(guest, status) : status;
    }
    tape->sweeping = false;
    *result = adjoints;
    return status;
}

static ad_status sweep_and_read(ad_tape *tape, const ad_real *y, const double *seeds, size_t m,
                                const ad_real *x, size_t n, double *gradient)
{
    tape->swept_while_open |= tape->recording;
    const uint64_t first = ad_tape_cursor(tape)->first, length = ad_tape_length(tape);
    const double *adjoints;
    AD_TRY(ad_sweep(tape, y, seeds, m, &adjoints));
    for (size_t i = 0; i < n; i++) {
        uint64_t node = x[i].id_ - first;
        if (node >= length)
            return ad_tape_locate(tape, x[i], "x", i, &node);
        gradient[i] = adjoints[node];
    }
    return AD_OK;
}

static ad_status vjp(ad_tape *tape, const ad_real *y, const double *seeds, size_t m,
                     const ad_real *x, size_t n, double *gradient)
{
    AD_TRY(ad_tape_claim(tape));
    ad_status status = AD_OK;
    if ((m && (!y || !seeds)) || (n && (!x || !gradient)))
        status = ad_fail(AD_ERROR_ARGUMENT, "the arrays given to a sweep must not be NULL");
    status = ad_tape_notify(tape, AD_SWEEP_BEGINS_, status);
    if (status == AD_OK)
        status =
            ad_tape_notify(tape, AD_SWEEP_ENDS_, sweep_and_read(tape, y, seeds, m, x, n, gradient));
    ad_tape_unclaim(tape);
    return status;
}

static ad_status spoil_on_failure(ad_status status, double *output, size_t count)
{
    for (size_t i = 0; status != AD_OK && output && i < count; i++)
        output[i] = NAN;
    return status;
}

ad_status ad_vjp(ad_tape *tape, const ad_real *y, const double *seeds, size_t m, const ad_real *x,
                 size_t n, double *gradient)
{
    return spoil_on_failure(vjp(tape, y, seeds, m, x, n, gradient), gradient, n);
}

ad_status ad_grad(ad_tape *tape, ad_real y, const ad_real *x, size_t n, double *gradient)
{
    return ad_vjp(tape, &y, &(double){1}, 1, x, n, gradient);
}

ad_status ad_jacobian(ad_tape *tape, const ad_real *y, size_t m, const ad_real *x, size_t n,
                      double *jacobian)
{
    ad_status status = ad_tape_check_sound(tape);
    for (size_t j = 0; j < m && status == AD_OK; j++)
        status =
            vjp(tape, y ? &y[j] : NULL, &(double){1}, 1, x, n, jacobian ? jacobian + j * n : NULL);
    return spoil_on_failure(status, jacobian, m * n);
}
