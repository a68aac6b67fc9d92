/* Batches of any size, and sums whose bits do not depend on how the work is split. */
#include "support/check.h"

EXECUTOR_SUITE(batch_sums)

/* From a shared scale and an item x: scale * x * x, twice, to keep by row and to sum. */
static const ad_program *scaled_square(void)
{
    ad_tape *tape = begun_tape();
    const ad_real scale = ad_input(1), x = ad_input(1), y = ad_mul(scale, ad_mul(x, x));
    OK(ad_tape_end(tape));
    return compiled(tape, AD_SPANS({&scale, 1}, {&x, 1}), AD_SPANS({&y, 1}, {&y, 1}));
}

EXECUTOR_TEST(batch_sums, batches_of_any_size_are_right_and_write_nothing_outside_their_views)
{
    const int64_t sizes[] = {0, 1, 63, 65, 4097, 1000003}, before = 3, after = 1100;
    const ad_program *program = scaled_square();
    for (size_t s = 0; s < COUNT(sizes); s++) {
        const int64_t items = sizes[s], end = before + items, rows = end + after;
        double *x = filled((size_t)rows, NAN), squares = 0;
        double *values = filled((size_t)rows, -77), *slopes = filled((size_t)rows, -77);
        for (int64_t i = before; i < end; i++) {
            x[i] = (double)(i % 1009);
            squares += x[i] * x[i];
            values[i] = 3 * x[i] * x[i];
            slopes[i] = 12 * x[i];
        }
        ad_view *scale = dirtied(VIEW(NULL, AD_SHAPE(1), .space = space, .adjoint = true));
        ad_view *in = dirtied(VIEW(NULL, AD_SHAPE(rows, 1), .space = space, .adjoint = true));
        ad_view *out = dirtied(VIEW(NULL, AD_SHAPE(rows, 1), .space = space));
        ad_view *sum = dirtied(VIEW(NULL, AD_SHAPE(1), .space = space));
        ad_view *status = status_view(space, rows);
        OK(write_view(scale, DOUBLES(3)));
        OK(write_view(in, x));
        ad_view *arguments[] = {scale, PART(in, AD_SLICE(before, end), AD_ALL)};
        ad_view *results[] = {PART(out, AD_SLICE(before, end), AD_ALL), sum};
        ad_batch_report report = {.diverged = -1, .nonfinite = -1};
        const ad_batch_options options = {.status = PART(status, AD_SLICE(before, end)),
                                          .report = &report};
        OK(ad_batch_grad(program, arguments, 2, results, 2, &options));

        ALL_NEAR(values_of(out), values, (size_t)rows, 0);
        ALL_NEAR(adjoints_of(in), slopes, (size_t)rows, 0);
        ALL_SAME(values_of(sum), 3 * squares);
        ALL_SAME(adjoints_of(scale), 2 * squares);
        const int32_t *statuses = values_of(status);
        int64_t wrong = 0;
        for (int64_t i = 0; i < rows; i++)
            wrong += statuses[i] != (i >= before && i < end ? AD_ITEM_OK : -1);
        cr_expect(wrong == 0 && report.diverged == 0 && report.nonfinite == 0, "%lld items",
                  (long long)items);
    }
}

/* Writes the sum and the scale's adjoint. */
static void sum_squares(const ad_program *program, ad_space space, const double *x, int64_t items,
                        int layout, int threads, double *sums)
{
    const ad_view_spec rows = {AD_SHAPE(items, 1), .space = space};
    ad_view *scale = VIEW(DOUBLES(0.1), AD_SHAPE(1), .space = space, .adjoint = true);
    ad_view *in = laid_out(x, layout, rows), *out = laid_out(NULL, layout, rows);
    ad_view *sum = VIEW(NULL, AD_SHAPE(1), .space = space);
    OK(ad_batch_grad(program, AD_VIEWS(scale, in), AD_VIEWS(out, sum),
                     &(ad_batch_options){.threads = threads}));
    OK(read_view(sum, &sums[0]));
    OK(read_view_adjoint(scale, &sums[1]));
}

EXECUTOR_TEST(batch_sums, sums_have_the_same_bits_for_any_thread_count_and_layout)
{
    const int64_t sizes[] = {777, 20011, 300007};
    const int threads[] = {1, 2, 3, 7, 0, 1};
    const ad_program *program = scaled_square();
    for (size_t s = 0; s < COUNT(sizes); s++) {
        const double *x = uniform((size_t)sizes[s], -1e3, 1e3);
        long double exact = 0;
        for (int64_t i = 0; i < sizes[s]; i++)
            exact += (long double)x[i] * x[i];
        double sums[COUNT(threads)][2];
        for (size_t t = 0; t < COUNT(threads); t++) {
            sum_squares(program, space, x, sizes[s], (int)(t % LAYOUTS), threads[t], sums[t]);
            cr_expect(same_bits(sums[t], sums[0], 2), "%lld items on %d threads",
                      (long long)sizes[s], threads[t]);
        }
        ALL_NEAR(sums[0], DOUBLES((double)(0.1 * exact), (double)(2 * exact)), 2, 1e-13);
    }
}

/* A term's place in the order of a sum depends on its index, not on the batch's size. */
EXECUTOR_TEST(batch_sums, items_that_add_zero_at_the_end_change_no_bit)
{
    const int64_t items = 20011;
    const ad_program *program = scaled_square();
    double *x = uniform(400000, -1e3, 1e3), first[2], padded[2];
    for (int64_t i = items; i < 400000; i++)
        x[i] = 0;
    sum_squares(program, space, x, items, AD_LAYOUT_RIGHT, 0, first);
    for (int64_t size = items + 1; size < 400000; size *= 4) {
        sum_squares(program, space, x, size, AD_LAYOUT_RIGHT, 0, padded);
        cr_expect(same_bits(first, padded, 2), "%lld items", (long long)size);
    }
}

static ad_real exact_operations(const ad_real *x)
{
    const ad_real ratio =
        ad_div(ad_add(ad_mul(x[0], x[1]), x[2]), ad_sub(x[0], ad_mul(x[1], x[1])));
    return ad_sub(ad_div(ad_sqrt(x[2]), 3), ad_mul(ratio, x[1]));
}

EXECUTOR_TEST(batch_sums, arithmetic_and_roots_give_the_bits_of_plain_c)
{
    const size_t items = 10007;
    const double *x = uniform(3 * items, 0.5, 4);
    double *want = filled(items, 0);
    for (size_t i = 0; i < items; i++) {
        const double a = x[3 * i], b = x[3 * i + 1], c = x[3 * i + 2];
        want[i] = sqrt(c) / 3 - (a * b + c) / (a - b * b) * b;
    }
    const ad_program *program = compiled_at(exact_operations, x, 3);
    ALL_NEAR(replay_rows(program, space, x, (int64_t)items, 3, 1).y, want, items, 0);
}
