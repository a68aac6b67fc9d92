/* Closed forms and tables for series: see series.h. */
#include "ir/reroll/series.h"

#include "ir/integers.h"
#include "ir/regions.h"

#include <math.h>

enum {
    /* A longer table that repeats is cut to its period. A shorter one is not worth the division. */
    LONGEST_WHOLE_TABLE = 4096
};

static double real_of(int64_t bits)
{
    return (ad_scalar){.integer = bits}.real;
}

static int64_t bits_of(double real)
{
    return (ad_scalar){.real = real}.integer;
}

static uint32_t next_that_matters(const int64_t *series, uint32_t turns, uint32_t turn)
{
    while (turn < turns && series[turn] == AD_ANY_NUMBER)
        turn++;
    return turn;
}

bool ad_series_is_affine(const int64_t *series, uint32_t turns, int64_t *first, int64_t *step)
{
    const uint32_t a = next_that_matters(series, turns, 0);
    const uint32_t b = next_that_matters(series, turns, a + 1);
    *step = b < turns ? ad_isub(series[b], series[a], 0) / (b - a) : 0;
    *first = a < turns ? ad_isub(series[a], ad_imul(*step, a, 0), 0) : 0;
    for (uint32_t t = a; t < turns; t++)
        if (series[t] != AD_ANY_NUMBER && series[t] != ad_iadd(*first, ad_imul(*step, t, 0), 0))
            return false;
    return true;
}

/* The shortest period of the numbers, by the failure function of Knuth, Morris and Pratt. It is
 * their count if memory is short. */
static uint32_t period_of(const int64_t *numbers, uint32_t count)
{
    AD_SCOPED uint32_t *border = ad_array_new(count, sizeof *border);
    if (!border)
        return count;
    for (uint32_t k = 1, length = 0; k < count; k++) {
        while (length && numbers[k] != numbers[length])
            length = border[length - 1];
        length += numbers[k] == numbers[length];
        border[k] = length;
    }
    return count - border[count - 1];
}

/* Gives the entry of a table for this turn. Where any number will do, it has that of a neighbour,
 * so that the unused work of such a turn has ordinary operands. */
static ad_ref emit_table(ad_series_writer w, const int64_t *series)
{
    AD_SCOPED int64_t *filled = ad_array_new(w.turns, sizeof *filled);
    AD_SCOPED double *table = ad_array_new(w.turns, sizeof *table);
    if (!filled || !table) {
        ad_builder_fail(w.builder, ad_fail_memory());
        return AD_REF_FAILED;
    }
    int64_t last = series[next_that_matters(series, w.turns, 0)];
    for (uint32_t t = 0; t < w.turns; t++) {
        filled[t] = last = series[t] == AD_ANY_NUMBER ? last : series[t];
        table[t] = real_of(last);
    }
    uint32_t size = w.turns > LONGEST_WHOLE_TABLE ? period_of(filled, w.turns) : w.turns;
    ad_ref index = w.counter;
    if (size <= w.turns / 2)
        index = ad_emit_integer(w.builder, AD_INT_MOD, index,
                                ad_emit_integer_constant(w.builder, size));
    else
        size = w.turns;
    return ad_emit_get(w.builder, ad_emit_constants(w.builder, table, size), index);
}

static ad_ref with_constant(ad_builder *builder, ad_integer_op op, ad_ref value, int64_t constant)
{
    return ad_emit_integer(builder, op, value, ad_emit_integer_constant(builder, constant));
}

ad_shifted ad_emit_integer_series(ad_series_writer w, const int64_t *series)
{
    int64_t least = INT64_MAX, most = INT64_MIN, first, step;
    for (uint32_t t = 0; t < w.turns; t++)
        if (series[t] != AD_ANY_NUMBER) {
            least = AD_MIN(least, series[t]);
            most = AD_MAX(most, series[t]);
        }
    if (ad_series_is_affine(series, w.turns, &first, &step)) {
        ad_ref value = with_constant(w.builder, AD_INT_MUL, w.counter, step);
        if (step) {
            /* The builder drops a bound that the counter's range cannot pass. */
            value = with_constant(w.builder, AD_INT_MAX, value, ad_isub(least, first, 0));
            value = with_constant(w.builder, AD_INT_MIN, value, ad_isub(most, first, 0));
        }
        return (ad_shifted){.value = value, .shift = first};
    }
    AD_SCOPED int64_t *reals = ad_array_new(w.turns, sizeof *reals);
    if (!reals) {
        ad_builder_fail(w.builder, ad_fail_memory());
        return (ad_shifted){.value = AD_REF_FAILED};
    }
    /* Executors make two draws at once only if they can see that a number is even. */
    int64_t factor = 2;
    for (uint32_t t = 0; t < w.turns; t++)
        if (series[t] != AD_ANY_NUMBER && ad_isub(series[t], least, 0) % 2)
            factor = 1;
    for (uint32_t t = 0; t < w.turns; t++) {
        const int64_t entry = ad_isub(series[t], least, 0) / factor;
        reals[t] = series[t] == AD_ANY_NUMBER ? AD_ANY_NUMBER : bits_of((double)entry);
    }
    const ad_ref entry =
        ad_emit_integer(w.builder, AD_INT_FROM_REAL, emit_table(w, reals), AD_REF_UNUSED);
    return (ad_shifted){.value = with_constant(w.builder, AD_INT_MUL, entry, factor),
                        .shift = least};
}

/* Whether the series is turn * step + first in every turn that matters, to the bit, where those two
 * are whole numbers. */
static bool is_whole_and_affine(const int64_t *series, uint32_t turns, double *first, double *step)
{
    const uint32_t a = next_that_matters(series, turns, 0);
    const uint32_t b = next_that_matters(series, turns, a + 1);
    if (b >= turns)
        return false;
    *step = (real_of(series[b]) - real_of(series[a])) / (b - a);
    *first = real_of(series[a]) - *step * a;
    const double largest = fabs(*first) + fabs(*step) * turns;
    if (!(largest < AD_EXACT_INTEGER_LIMIT) || *step != floor(*step) || *first != floor(*first))
        return false;
    for (uint32_t t = a; t < turns; t++)
        if (series[t] != AD_ANY_NUMBER && series[t] != bits_of(t * *step + *first))
            return false;
    return true;
}

ad_ref ad_emit_real_series(ad_series_writer w, const int64_t *series)
{
    double first, step;
    if (!is_whole_and_affine(series, w.turns, &first, &step))
        return emit_table(w, series);
    const ad_ref product =
        ad_emit_binary(w.builder, AD_OP_MUL, ad_emit_to_real(w.builder, w.counter),
                       ad_emit_constant(w.builder, step));
    if (first == 0 && step > 0)
        return product;
    return ad_emit_binary(w.builder, AD_OP_ADD, product, ad_emit_constant(w.builder, first));
}

ad_ref ad_emit_flag_series(ad_series_writer w, const int64_t *series)
{
    /* The first and the last turn with each flag. */
    int64_t first[2] = {w.turns, w.turns}, last[2] = {-1, -1};
    for (uint32_t t = 0; t < w.turns; t++)
        if (series[t] != AD_ANY_NUMBER) {
            first[series[t]] = AD_MIN(first[series[t]], t);
            last[series[t]] = t;
        }
    if (last[1] < first[0])
        return with_constant(w.builder, AD_INT_LE, w.counter, last[1]);
    if (last[0] < first[1])
        return ad_emit_integer(w.builder, AD_INT_LT, ad_emit_integer_constant(w.builder, last[0]),
                               w.counter);
    AD_SCOPED int64_t *reals = ad_array_new(w.turns, sizeof *reals);
    if (!reals) {
        ad_builder_fail(w.builder, ad_fail_memory());
        return AD_REF_FAILED;
    }
    for (uint32_t t = 0; t < w.turns; t++)
        reals[t] = series[t] == 1 ? bits_of(1) : 0;
    return ad_emit_binary(w.builder, AD_OP_NE, emit_table(w, reals), AD_REF_ZERO);
}

ad_ref ad_emit_matters(ad_series_writer w, const int64_t *series)
{
    AD_SCOPED int64_t *flags = ad_array_new(w.turns, sizeof *flags);
    if (!flags) {
        ad_builder_fail(w.builder, ad_fail_memory());
        return AD_REF_FAILED;
    }
    for (uint32_t t = 0; t < w.turns; t++)
        flags[t] = series[t] != AD_ANY_NUMBER;
    return ad_emit_flag_series(w, flags);
}
