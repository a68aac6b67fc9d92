/* Makes patterns from lists of positions. A pattern is one allocation: the struct, then its arrays.
 */
#include "program/sparse/pattern.h"

static int by_position(const void *a, const void *b)
{
    const ad_position *x = a, *y = b;
    return x->row != y->row ? x->row - y->row : x->column - y->column;
}

ad_status ad_pattern_new(size_t row_count, size_t column_count, ad_position *positions,
                         size_t count, ad_pattern **result)
{
    size_t entries = 0;
    if (count)
        qsort(positions, count, sizeof *positions, by_position);
    for (size_t e = 0; e < count; e++)
        if (!entries || by_position(&positions[entries - 1], &positions[e]))
            positions[entries++] = positions[e];
    ad_pattern *pattern =
        calloc(1, sizeof *pattern + (2 * entries + row_count + 1) * sizeof(int32_t));
    if (!pattern)
        return ad_fail_memory();
    int32_t *rows = (int32_t *)(pattern + 1), *columns = rows + entries;
    int32_t *starts = columns + entries;
    for (size_t e = 0; e < entries; e++) {
        rows[e] = positions[e].row;
        columns[e] = positions[e].column;
        starts[rows[e] + 1]++;
    }
    for (size_t row = 0; row < row_count; row++)
        starts[row + 1] += starts[row];
    *pattern = (ad_pattern){.row_count = row_count,
                            .column_count = column_count,
                            .entry_count = entries,
                            .rows = rows,
                            .columns = columns,
                            .row_starts = starts};
    *result = pattern;
    return AD_OK;
}

ad_status ad_pattern_reflect(const ad_pattern *pattern, ad_reflection how, ad_pattern **result)
{
    AD_SCOPED ad_position *positions = ad_array_new(2 * pattern->entry_count, sizeof *positions);
    if (!positions)
        return ad_fail_memory();
    size_t count = 0;
    for (size_t e = 0; e < pattern->entry_count; e++) {
        const int32_t row = pattern->rows[e], column = pattern->columns[e];
        if (how == AD_SYMMETRIC || (how == AD_LOWER && row >= column))
            positions[count++] = (ad_position){.row = row, .column = column};
        if (how != AD_LOWER || row < column)
            positions[count++] = (ad_position){.row = column, .column = row};
    }
    return ad_pattern_new(pattern->column_count, pattern->row_count, positions, count, result);
}

void ad_pattern_free(ad_pattern *pattern)
{
    free(pattern);
}
