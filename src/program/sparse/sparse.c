/* The public calls for sparse Jacobians and Hessians, which are computed by compression.
 *
 * Columns that share no row get one colour, and one direction of forward mode serves them all. Each
 * entry is then read from the tangent of its row in the direction of its colour:
 *
 *     a . b                    a b       columns 0 and 1 have the first colour,
 *     . c d          ->        c d       and column 2 has the second */
#include "base/fpu.h"
#include "program/sparse/colour.h"
#include "program/sparse/pattern.h"

/* How one matrix is compressed. */
typedef struct compression {
    ad_pattern *pattern; /* of the entries that are wanted; it receives the number of directions */
    /* The matrix whose columns are coloured: the pattern itself, its transpose, or for a Hessian
     * both of its triangles. */
    const ad_pattern *coloured;
    bool transposed, symmetric;
} compression;

/* The index of an entry that the pattern has, by a binary search of its row. */
static size_t entry_at(const ad_pattern *pattern, int32_t row, int32_t column)
{
    int32_t low = pattern->row_starts[row], high = pattern->row_starts[row + 1];
    while (low < high) {
        const int32_t middle = low + (high - low) / 2;
        if (pattern->columns[middle] < column)
            low = middle + 1;
        else
            high = middle;
    }
    return (size_t)low;
}

/* Finds, for each wanted entry, a tangent that holds it alone: one where no other entry of the row
 * has its colour. That also checks the colouring, which comes from another library. */
static ad_status recover(const compression *c, const uint32_t *colours, ad_pick *picks)
{
    const ad_pattern *seen = c->coloured;
    AD_SCOPED uint32_t *counts = ad_array_new(c->pattern->directions, sizeof *counts);
    AD_SCOPED bool *found = ad_array_new(c->pattern->entry_count, sizeof *found);
    if (!counts || !found)
        return ad_fail_memory();
    for (int32_t row = 0; row < (int32_t)seen->row_count; row++) {
        const int32_t *begin = seen->columns + seen->row_starts[row];
        const int32_t *end = seen->columns + seen->row_starts[row + 1];
        for (const int32_t *column = begin; column < end; column++)
            counts[colours[*column]]++;
        for (const int32_t *column = begin; column < end; column++) {
            if (counts[colours[*column]] > 1)
                continue;
            const size_t entry = c->transposed || (c->symmetric && *column > row)
                                     ? entry_at(c->pattern, *column, row)
                                     : entry_at(c->pattern, row, *column);
            picks[entry] = (ad_pick){.output = (uint32_t)row, .direction = colours[*column]};
            found[entry] = true;
        }
        for (const int32_t *column = begin; column < end; column++)
            counts[colours[*column]] = 0;
    }
    for (size_t e = 0; e < c->pattern->entry_count; e++)
        if (!found[e])
            return ad_fail(AD_ERROR_UNSUPPORTED,
                           "ColPack's colouring does not tell entry (%d, %d) from the others; ask "
                           "for the dense matrix",
                           c->pattern->rows[e], c->pattern->columns[e]);
    return AD_OK;
}

/* Colours the columns, and adds the result that holds the entries. */
static ad_status compress(ad_derivative_builder *derivation, const compression *c)
{
    AD_SCOPED uint32_t *colours = ad_array_new(c->coloured->column_count, sizeof *colours);
    AD_SCOPED ad_pick *picks = ad_array_new(c->pattern->entry_count, sizeof *picks);
    if (!colours || !picks)
        return ad_fail_memory();
    AD_TRY(ad_colour(c->coloured, c->symmetric, colours));
    for (size_t i = 0; i < c->coloured->column_count; i++)
        c->pattern->directions = AD_MAX(c->pattern->directions, (size_t)colours[i] + 1);
    AD_TRY(recover(c, colours, picks));
    if (c->transposed)
        AD_TRY(ad_derivative_transpose(derivation));
    /* Colours leave few directions, so straight-line code is kept as long as memory allows. */
    return ad_derivative_matrix(derivation,
                                &(ad_matrix_request){.colours = colours,
                                                     .directions = (uint32_t)c->pattern->directions,
                                                     .picks = picks,
                                                     .count = c->pattern->entry_count,
                                                     .short_length = 2 * (size_t)AD_MOST_UNROLLED});
}

static int32_t longest_row(const ad_pattern *pattern)
{
    int32_t longest = 0;
    for (size_t row = 0; row < pattern->row_count; row++)
        longest = AD_MAX(longest, pattern->row_starts[row + 1] - pattern->row_starts[row]);
    return longest;
}

/* Adds the result that holds the pattern's entries. A row needs a colour for each of its entries,
 * so a Jacobian is transposed, and computed in reverse mode, if that makes its longest row
 * shorter. */
static ad_status add_values(ad_derivative_builder *derivation, bool hessian, ad_pattern *pattern)
{
    AD_SCOPED ad_pattern *reflected = NULL;
    AD_TRY(ad_pattern_reflect(pattern, hessian ? AD_SYMMETRIC : AD_TRANSPOSED, &reflected));
    const bool transposed = !hessian && longest_row(reflected) < longest_row(pattern);
    const ad_pattern *coloured = hessian || transposed ? reflected : pattern;
    return compress(derivation, &(compression){.pattern = pattern,
                                               .coloured = coloured,
                                               .transposed = transposed,
                                               .symmetric = hessian});
}

/* For a Hessian, this differentiates once, and gives the lower triangle of the gradient's
 * Jacobian. */
static ad_status find_pattern(ad_derivative_builder *derivation, bool hessian, ad_pattern **pattern)
{
    AD_TRY(ad_derivative_unroll(derivation, AD_MOST_UNROLLED));
    if (!hessian)
        return ad_pattern_detect(derivation, pattern);
    AD_SCOPED ad_pattern *whole = NULL;
    AD_TRY(ad_derivative_gradient(derivation));
    AD_TRY(ad_pattern_detect(derivation, &whole));
    return ad_pattern_reflect(whole, AD_LOWER, pattern);
}

/* Finds the pattern and, unless `derivative` is NULL, makes the program that computes its
 * entries. */
static ad_status derive(const ad_program *program, const ad_derive_options *options, bool hessian,
                        ad_program **derivative, ad_pattern **result)
{
    AD_HOLD_TRAPS;
    if (derivative)
        *derivative = NULL;
    if (!result)
        return ad_fail_null("pattern");
    *result = NULL;
    AD_SCOPED_DERIVATIVE_BUILDER derivation = {0};
    AD_SCOPED ad_pattern *pattern = NULL;
    AD_TRY(ad_derivative_open(program, options, hessian ? AD_TAKES_WEIGHTS : 0, &derivation));
    AD_TRY(find_pattern(&derivation, hessian, &pattern));
    if (derivative) {
        AD_TRY(add_values(&derivation, hessian, pattern));
        AD_TRY(ad_derivative_finish(&derivation, derivative));
    }
    *result = pattern;
    pattern = NULL;
    return AD_OK;
}

ad_status ad_program_jacobian_pattern(const ad_program *program, const ad_derive_options *options,
                                      ad_pattern **pattern)
{
    return derive(program, options, false, NULL, pattern);
}

ad_status ad_program_hessian_pattern(const ad_program *program, const ad_derive_options *options,
                                     ad_pattern **pattern)
{
    return derive(program, options, true, NULL, pattern);
}

static ad_status refuse_null(ad_pattern **pattern)
{
    if (pattern)
        *pattern = NULL;
    return ad_fail(AD_ERROR_ARGUMENT, "derivative must not be NULL; for the pattern alone, use "
                                      "ad_program_jacobian_pattern or ad_program_hessian_pattern");
}

ad_status ad_program_sparse_jacobian(const ad_program *program, const ad_derive_options *options,
                                     ad_program **derivative, ad_pattern **pattern)
{
    return derivative ? derive(program, options, false, derivative, pattern) : refuse_null(pattern);
}

ad_status ad_program_sparse_hessian(const ad_program *program, const ad_derive_options *options,
                                    ad_program **derivative, ad_pattern **pattern)
{
    return derivative ? derive(program, options, true, derivative, pattern) : refuse_null(pattern);
}
