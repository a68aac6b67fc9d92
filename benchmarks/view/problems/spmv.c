/* view/spmv, with and without its long row: the inputs, and the derivative written out. */
#include "view/adtape.h"

/* Row 0 is a corner of the grid. */
enum {
    CORNER_ENTRIES = 8
};

static int64_t extra_entries(bench_size size)
{
    return size.steps > 0 ? size.steps - CORNER_ENTRIES : 0;
}

/* Along one axis, n points have 3n - 2 neighbours in all, themselves included. */
static void shape(bench_problem *problem)
{
    const int64_t n = problem->size.n, rows = n * n * n, along = 3 * n - 2;
    const int64_t entries = along * along * along + extra_entries(problem->size);
    view_shape_input(problem, 0, 1, entries);
    problem->tables[SPMV_STARTS] = (bench_array){1, rows + 1, NULL};
    problem->tables[SPMV_COLUMNS] = (bench_array){1, entries, NULL};
    problem->tables[SPMV_VECTOR] = (bench_array){1, rows, NULL};
}

/* The coordinates within 1 of i. */
static ad_range around(int64_t i, int64_t n)
{
    return (ad_range){i > 0 ? i - 1 : 0, i + 1 < n ? i + 2 : n};
}

static int64_t count_around(int64_t i, int64_t n)
{
    return around(i, n).end - around(i, n).begin;
}

static void fill_row(int64_t row, int64_t n, double *columns, double *entries)
{
    const ad_range x = around(row / n / n, n), y = around(row / n % n, n), z = around(row % n, n);
    for (int64_t i = x.begin; i < x.end; i++) {
        for (int64_t j = y.begin; j < y.end; j++) {
            for (int64_t k = z.begin; k < z.end; k++) {
                const int64_t column = (i * n + j) * n + k;
                *columns++ = (double)column;
                *entries++ = column == row ? 27.5 : -1 + 0.05 * sin((double)(row + column));
            }
        }
    }
}

static void fill(const bench_problem *problem)
{
    const int64_t n = problem->size.n, rows = n * n * n, extra = extra_entries(problem->size);
    double *entries = problem->inputs[0].data, *starts = problem->tables[SPMV_STARTS].data;
    double *columns = problem->tables[SPMV_COLUMNS].data;
    starts[0] = 0;
    for (int64_t row = 0, end = extra; row < rows; row++) {
        end +=
            count_around(row / n / n, n) * count_around(row / n % n, n) * count_around(row % n, n);
        starts[row + 1] = (double)end;
    }
#pragma omp parallel for
    for (int64_t row = 0; row < rows; row++)
        fill_row(row, n, columns + (int64_t)starts[row], entries + (int64_t)starts[row]);
    for (int64_t k = CORNER_ENTRIES; k < CORNER_ENTRIES + extra; k++) {
        columns[k] = (double)(7 * k % rows);
        entries[k] = 0.01;
    }
    bench_fill_uniform(&problem->tables[SPMV_VECTOR], 0, 0, 1);
}

/* With y = A b, the derivative for the entry at (i, j) is 2 y[i] b[j]. */
static void solve(const bench_problem *problem)
{
    const double *entries = problem->inputs[0].data, *starts = problem->tables[SPMV_STARTS].data;
    const double *columns = problem->tables[SPMV_COLUMNS].data;
    const bench_array *b = &problem->tables[SPMV_VECTOR];
    double *gradient = problem->expected[1], total = 0;
#pragma omp parallel for reduction(+ : total)
    for (int64_t row = 0; row < b->columns; row++) {
        const int64_t begin = (int64_t)starts[row], end = (int64_t)starts[row + 1];
        double y = 0;
        for (int64_t k = begin; k < end; k++)
            y += entries[k] * b->data[(int64_t)columns[k]];
        for (int64_t k = begin; k < end; k++)
            gradient[k] = 2 * y * b->data[(int64_t)columns[k]];
        total += y * y;
    }
    *problem->expected[0] = total;
}

static const bench_case cases[] = {
    {"view/spmv", VIEW_SPMV, {64, 0}, {128, 0}, {2, 0}},
    {"view/spmv-long-row", VIEW_SPMV, {64, 1000}, {128, 1000}, {4, 37}},
};

const bench_family view_spmv_family = {
    .cases = cases,
    .case_count = BENCH_COUNT(cases),
    .tools = VIEW_TOOLS(&spmv_rows.tool, &spmv_entries.tool, &spmv_padded.tool, VIEW_PEERS),
    .shape = shape,
    .fill = fill,
    .solve = solve};
