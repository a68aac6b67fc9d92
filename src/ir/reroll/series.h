/* A series is a number for each turn of a loop. These functions write the code that gives it from
 * the loop's counter i, which starts at 0:
 *
 *     4, 6, 8, 10            4 + 2 i
 *     3, 1, 4, 3, 1, 4       get [3, 1, 4], i mod 3       (in a long loop)
 *     anything else          get [...], i
 *
 * If the loop is written as a nest, a series that goes in equal steps along each row is the series
 * of the rows' first numbers, plus a multiple of the inner counter. */
#ifndef AD_IR_REROLL_SERIES_H
#define AD_IR_REROLL_SERIES_H

#include "ir/builder.h"

/* The entry of a series in a turn for which any number will do. As a double it is a signalling
 * NaN, which no arithmetic gives. */
#define AD_ANY_NUMBER INT64_C(0x7ff4000000000001)

/* The rows of rows.h. Row r has the turns from starts[r] up to starts[r + 1]. */
typedef struct ad_rows {
    uint32_t *starts;
    uint32_t count; /* 0 if the loop is no nest */
} ad_rows;

/* The loop in which series are written. */
typedef struct ad_series_writer {
    ad_builder *builder;
    uint32_t turns;
    ad_ref counter; /* in a nest, that of the inner loop */
    ad_rows rows;
    ad_ref row; /* the counter of the outer loop */
} ad_series_writer;

/* An integer, as a value and a constant that has yet to be added to it. Series that differ by a
 * constant share the value. */
typedef struct ad_shifted {
    ad_ref value;
    int64_t shift;
} ad_shifted;

/* Whether the entries that matter are first + step * turn. If so, it gives those two. */
bool ad_series_is_affine(const int64_t *series, uint32_t turns, int64_t *first, int64_t *step);

/* The same for real numbers, to the bit, where those two are whole numbers. */
bool ad_real_series_is_affine(const int64_t *series, uint32_t turns, double *first, double *step);

/* The difference between neighbouring entries that is the most frequent, if most have one. */
int64_t ad_usual_step(const int64_t *series, uint32_t turns);

/* Gives a series of integers, which are below 2^53 in size. It stays between the least and the
 * greatest of them in the other turns too. */
ad_shifted ad_emit_integer_series(ad_series_writer writer, const int64_t *series);

/* Gives a series of real numbers, whose entries are their bits. Whole numbers in equal steps are
 * real arithmetic on the counter, in which a parallel loop can recognise an affine index. */
ad_ref ad_emit_real_series(ad_series_writer writer, const int64_t *series);

/* Gives a series of 0 and 1 as a condition. */
ad_ref ad_emit_flag_series(ad_series_writer writer, const int64_t *series);

/* Gives the condition that a series has a number that matters in this turn. */
ad_ref ad_emit_matters(ad_series_writer writer, const int64_t *series);

/* Gives the number of turns in the row at hand. */
ad_ref ad_emit_row_length(ad_series_writer writer);

#endif
