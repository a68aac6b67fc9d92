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

int64_t ad_usual_step(const int64_t *series, uint32_t turns)
{
    /* The majority vote of Boyer and Moore. */
    int64_t step = 0;
    for (uint32_t t = 1, lead = 0; t < turns; t++) {
        if (series[t] == AD_ANY_NUMBER || series[t - 1] == AD_ANY_NUMBER)
            continue;
        const int64_t difference = ad_isub(series[t], series[t - 1], 0);
        step = lead ? step : difference;
        lead = difference == step ? lead + 1 : lead - 1;
    }
    return step;
}

static ad_ref with_constant(ad_builder *builder, ad_integer_op op, ad_ref value, int64_t constant)
{
    return ad_emit_integer(builder, op, value, ad_emit_integer_constant(builder, constant));
}

/* A series of zeros for the caller to free, or NULL if the builder has failed. */
static int64_t *new_series(ad_builder *builder, uint32_t turns)
{
    int64_t *series = ad_array_new(turns, sizeof *series);
    if (!series)
        ad_builder_fail(builder, ad_fail_memory());
    return series;
}

/* The outer loop of a nest, in which a series has a number for each row. */
static ad_series_writer outer_loop(ad_series_writer w)
{
    return (ad_series_writer){.builder = w.builder, .turns = w.rows.count, .counter = w.row};
}

/* Gives the first turn of the row at hand, or else its length. */
static ad_ref emit_row_property(ad_series_writer w, bool is_length)
{
    AD_SCOPED int64_t *series = new_series(w.builder, w.rows.count);
    if (!series)
        return AD_REF_FAILED;
    for (uint32_t r = 0; r < w.rows.count; r++)
        series[r] = is_length ? w.rows.starts[r + 1] - w.rows.starts[r] : w.rows.starts[r];
    const ad_shifted number = ad_emit_integer_series(outer_loop(w), series);
    return with_constant(w.builder, AD_INT_ADD, number.value, number.shift);
}

ad_ref ad_emit_row_length(ad_series_writer w)
{
    return emit_row_property(w, true);
}

/* The same loop, with a counter that runs through all its turns even if it is a nest. */
static ad_series_writer flattened(ad_series_writer w)
{
    if (w.rows.count)
        w.counter = ad_emit_integer(w.builder, AD_INT_ADD, emit_row_property(w, false), w.counter);
    w.rows = (ad_rows){0};
    return w;
}

/* If the loop is a nest and the series has this step along every row, returns the series of the
 * rows' first numbers, which the caller frees. Otherwise returns NULL. */
static int64_t *row_starts(ad_series_writer w, const int64_t *series, int64_t step)
{
    int64_t *firsts = w.rows.count ? new_series(w.builder, w.rows.count) : NULL;
    for (uint32_t r = 0; firsts && r < w.rows.count; r++) {
        firsts[r] = AD_ANY_NUMBER;
        for (uint32_t t = w.rows.starts[r]; t < w.rows.starts[r + 1]; t++) {
            if (series[t] == AD_ANY_NUMBER)
                continue;
            const int64_t first = ad_isub(series[t], ad_imul(step, t - w.rows.starts[r], 0), 0);
            if (firsts[r] != AD_ANY_NUMBER && firsts[r] != first) {
                free(firsts);
                return NULL;
            }
            firsts[r] = first;
        }
    }
    return firsts;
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

static ad_shifted emit_integer_table(ad_series_writer w, const int64_t *series, int64_t least)
{
    AD_SCOPED int64_t *reals = new_series(w.builder, w.turns);
    if (!reals)
        return (ad_shifted){.value = AD_REF_FAILED};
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

ad_shifted ad_emit_integer_series(ad_series_writer w, const int64_t *series)
{
    int64_t least = INT64_MAX, most = INT64_MIN, step = ad_usual_step(series, w.turns);
    bool matters_always = true;
    for (uint32_t t = 0; t < w.turns; t++) {
        matters_always &= series[t] != AD_ANY_NUMBER;
        least = series[t] == AD_ANY_NUMBER ? least : AD_MIN(least, series[t]);
        most = series[t] == AD_ANY_NUMBER ? most : AD_MAX(most, series[t]);
    }
    AD_SCOPED int64_t *firsts = row_starts(w, series, step);
    ad_shifted x = {0};
    if (firsts) {
        x = ad_emit_integer_series(outer_loop(w), firsts);
    } else {
        w = flattened(w);
        if (!ad_series_is_affine(series, w.turns, &x.shift, &step))
            return emit_integer_table(w, series, least);
    }
    x.value = ad_emit_integer(w.builder, AD_INT_ADD, x.value,
                              with_constant(w.builder, AD_INT_MUL, w.counter, step));
    if (step && !matters_always) {
        /* The builder drops a bound that the counter's range cannot pass. */
        x.value = with_constant(w.builder, AD_INT_MAX, x.value, ad_isub(least, x.shift, 0));
        x.value = with_constant(w.builder, AD_INT_MIN, x.value, ad_isub(most, x.shift, 0));
    }
    return x;
}

bool ad_real_series_is_affine(const int64_t *series, uint32_t turns, double *first, double *step)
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
    AD_SCOPED int64_t *of_rows = row_starts(w, series, 0);
    if (of_rows)
        return ad_emit_real_series(outer_loop(w), of_rows);
    w = flattened(w);
    double first, step;
    if (!ad_real_series_is_affine(series, w.turns, &first, &step))
        return emit_table(w, series);
    const ad_ref product =
        ad_emit_binary(w.builder, AD_OP_MUL, ad_emit_to_real(w.builder, w.counter),
                       ad_emit_constant(w.builder, step));
    if (first == 0 && step > 0)
        return product;
    return ad_emit_binary(w.builder, AD_OP_ADD, product, ad_emit_constant(w.builder, first));
}

/* Whether the flags are `flag` in the first turn of each row, or else in the last, and nowhere
 * else.
 */
static bool marks_ends(ad_series_writer w, const int64_t *series, bool is_first, int64_t flag)
{
    for (uint32_t r = 0; r < w.rows.count; r++)
        for (uint32_t t = w.rows.starts[r]; t < w.rows.starts[r + 1]; t++) {
            const bool is_end = is_first ? t == w.rows.starts[r] : t + 1 == w.rows.starts[r + 1];
            if (series[t] != AD_ANY_NUMBER && (series[t] == flag) != is_end)
                return false;
        }
    return w.rows.count;
}

/* Gives flags that mark one end of each row, or AD_REF_NONE if they do not. */
static ad_ref emit_end_flags(ad_series_writer w, const int64_t *series)
{
    ad_builder *builder = w.builder;
    if (marks_ends(w, series, true, 1))
        return ad_emit_integer(builder, AD_INT_EQ, w.counter, AD_REF_ZERO);
    if (marks_ends(w, series, true, 0))
        return ad_emit_integer(builder, AD_INT_LT, AD_REF_ZERO, w.counter);
    const bool is_set_in_last = marks_ends(w, series, false, 1);
    if (!is_set_in_last && !marks_ends(w, series, false, 0))
        return AD_REF_NONE;
    const ad_ref last = with_constant(builder, AD_INT_ADD, ad_emit_row_length(w), -1);
    return ad_emit_integer(builder, is_set_in_last ? AD_INT_EQ : AD_INT_LT, w.counter, last);
}

ad_ref ad_emit_flag_series(ad_series_writer w, const int64_t *series)
{
    AD_SCOPED int64_t *of_rows = row_starts(w, series, 0);
    const ad_ref by_rows =
        of_rows ? ad_emit_flag_series(outer_loop(w), of_rows) : emit_end_flags(w, series);
    if (by_rows != AD_REF_NONE)
        return by_rows;
    w = flattened(w);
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
    AD_SCOPED int64_t *reals = new_series(w.builder, w.turns);
    for (uint32_t t = 0; reals && t < w.turns; t++)
        reals[t] = series[t] == 1 ? bits_of(1) : 0;
    return reals ? ad_emit_binary(w.builder, AD_OP_NE, emit_table(w, reals), AD_REF_ZERO)
                 : AD_REF_FAILED;
}

ad_ref ad_emit_matters(ad_series_writer w, const int64_t *series)
{
    AD_SCOPED int64_t *flags = new_series(w.builder, w.turns);
    for (uint32_t t = 0; flags && t < w.turns; t++)
        flags[t] = series[t] != AD_ANY_NUMBER;
    return flags ? ad_emit_flag_series(w, flags) : AD_REF_FAILED;
}
