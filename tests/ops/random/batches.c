/* Draws in batches and models: each item gets those that the tape would give it. */
#include "batch/summaries.h"
#include "oracle.h"
#include "workloads/batch.h"

EXECUTOR_SUITE(random_batches)

#define SEED UINT64_C(0xfedcba9876543210)

/* Whole pairs in either order, halves of pairs, and the last number. */
static const int64_t numbers[] = {0, 1, 7, 6, 2, 5, (INT64_C(1) << 33) + 1, AD_MAX_DRAWS - 1};

enum {
    WIDTH = 2 * COUNT(numbers)
};

static void draw_row(ad_real *row)
{
    for (size_t k = 0; k < COUNT(numbers); k++) {
        row[2 * k] = ad_random_uniform(numbers[k]);
        row[2 * k + 1] = ad_random_normal(numbers[k]);
    }
}

static double *rows_on_the_tape(int64_t first, int64_t items)
{
    double *rows = filled((size_t)items * WIDTH, 0);
    ad_tape *tape = begun_tape();
    for (int64_t i = 0; i < items; i++) {
        ad_real row[WIDTH];
        OK(ad_random_set(SEED, first + i));
        draw_row(row);
        for (int k = 0; k < WIDTH; k++)
            rows[i * WIDTH + k] = ad_peek(row[k]);
    }
    OK(ad_tape_end(tape));
    return rows;
}

EXECUTOR_TEST(random_batches, draws_have_the_bits_of_the_tape_for_any_split)
{
    ad_tape *tape = begun_tape();
    ad_real unused = ad_input(0), row[WIDTH];
    draw_row(row);
    OK(ad_tape_end(tape));
    const ad_program *program = compiled(tape, AD_SPANS({&unused, 1}), AD_SPANS({row, WIDTH}));
    ad_view *shared = VIEW(NULL, AD_SHAPE(1), .space = space);

    const int64_t items = 5003, firsts[] = {0, (INT64_C(1) << 32) - 777, AD_MAX_ITEMS - items};
    const int64_t cuts[][5] = {{0, items, items, items, items}, {0, 1, 34, 2049, items}};
    for (int layout = 0; layout < LAYOUTS; layout++) {
        const double *want = rows_on_the_tape(firsts[layout], items);
        SAME(want[(items - 1) * WIDTH], expected_uniform(SEED, firsts[layout] + items - 1, 0));
        for (size_t c = 0; c < COUNT(cuts); c++) {
            ad_view *rows =
                laid_out(NULL, layout, (ad_view_spec){AD_SHAPE(items, WIDTH), .space = space});
            for (int k = 0; k < 4; k++)
                OK(ad_batch_eval(program, AD_VIEWS(shared),
                                 AD_VIEWS(PART(rows, AD_SLICE(cuts[c][k], cuts[c][k + 1]), AD_ALL)),
                                 &(ad_batch_options){.seed = SEED,
                                                     .first_item = firsts[layout] + cuts[c][k],
                                                     .threads = 1 + k}));
            cr_expect(same_bits(values_of(rows), want, (size_t)items * WIDTH),
                      "layout %d, split %zu", layout, c);
        }
    }
}

/* On the GPU these are more items than one launch takes. */
EXECUTOR_TEST(random_batches, moments_are_those_of_independent_uniforms_and_normals)
{
    const int64_t items = (INT64_C(1) << (space == AD_CUDA ? 31 : 20)) + 1001;
    ad_tape *tape = begun_tape();
    const ad_real unused = ad_input(0), u = ad_random_uniform(0), z = ad_random_normal(0);
    const ad_real other = ad_random_normal(1), square = ad_mul(z, z);
    const ad_real y[] = {u,
                         ad_mul(u, u),
                         ad_mul(u, ad_random_uniform(1)),
                         z,
                         square,
                         ad_mul(square, square),
                         ad_mul(z, other),
                         ad_mul(square, ad_mul(other, other)),
                         ad_mul(square, u),
                         ad_gt(other, 3)};
    const double want[COUNT(y)] = {0.5, 1.0 / 3, 0.25, 0, 1, 3, 0, 1, 0.5, erfc(3 / M_SQRT2) / 2};
    OK(ad_tape_end(tape));
    SCOPED_SUMMARY summary = new_summary();
    OK(ad_batch_eval(compiled(tape, AD_SPANS({&unused, 1}), AD_SPANS({y, COUNT(y)})),
                     AD_VIEWS(VIEW(NULL, AD_SHAPE(1), .space = space)),
                     AD_VIEWS(VIEW(NULL, AD_SHAPE(COUNT(y)), .space = space)),
                     &(ad_batch_options){.items = items, .summary = summary}));
    double means[COUNT(y)], errors[COUNT(y)];
    OK(ad_summary_result(summary, 0, means, errors));
    for (size_t k = 0; k < COUNT(y); k++)
        cr_expect(fabs(means[k] - want[k]) < 4 * errors[k], "moment %zu is %g", k, means[k]);
    NEAR(errors[0], 1 / sqrt(12 * (double)items), 0.01);
    NEAR(errors[3], 1 / sqrt((double)items), 0.01);
}

static int is_precise(int64_t done, int64_t total, void *summary)
{
    (void)total;
    double error;
    OK(ad_summary_result(summary, 0, NULL, &error));
    NEAR(error, 1 / sqrt((double)done), 0.2);
    return error < 0.01;
}

static ad_real noisy(const ad_real *x)
{
    return ad_add(x[0], ad_random_normal(0));
}

EXECUTOR_TEST(random_batches, progress_can_stop_at_a_target_error)
{
    SCOPED_SUMMARY summary = new_summary();
    ad_view *x = VIEW(DOUBLES(5), AD_SHAPE(1), .space = space);
    ad_batch_report report;
    const ad_batch_options options = {.items = AD_MAX_ITEMS,
                                      .report = &report,
                                      .summary = summary,
                                      .progress = is_precise,
                                      .user = summary};
    FAILS(ad_batch_eval(compiled_at(noisy, DOUBLES(0), 1), AD_VIEWS(x),
                        AD_VIEWS(VIEW(NULL, AD_SHAPE(1), .space = space)), &options),
          AD_ERROR_CANCELLED, "cancelled");
    double mean;
    OK(ad_summary_result(summary, 0, &mean, NULL));
    NEAR(mean, 5, 0.01);
    cr_expect(report.items > 9000 && report.items < 22000);
}

static const batch_workload *const heston = &batch_workloads[BATCH_HESTON];

static ad_real heston_with_draws(const ad_real *p)
{
    ad_real z[BATCH_MAX_ITEM];
    for (size_t k = 0; k < heston->item_width; k++)
        z[k] = ad_random_normal((int64_t)k);
    return heston->record(p, z);
}

/* It is long enough to be cut into pieces, whose sweeps make the draws again. */
EXECUTOR_TEST(random_batches, heston_has_the_gradient_and_curvature_of_its_stored_normals)
{
    const int64_t items = 301, first = 1000, width = (int64_t)heston->item_width;
    double p[7], *z = filled((size_t)(items * width), 0);
    heston->fill_shared(p);
    for (int64_t i = 0; i < items * width; i++)
        z[i] = expected_normal(SEED, first + i / width, i % width);
    ad_program *stored, *stored_hvp, *drawn = compiled_at(heston_with_draws, p, 7), *drawn_hvp;
    OK(batch_workload_compile(heston, &stored));
    OK(ad_program_hvp(keep_program(stored), &(ad_derive_options){.passive_arguments = 1 << 1},
                      &stored_hvp));
    OK(ad_program_hvp(drawn, NULL, &drawn_hvp));

    ad_view *want[3], *got[3];
    for (int r = 0; r < 3; r++) {
        want[r] = VIEW(NULL, AD_SHAPE(r ? 7 : 1));
        got[r] = VIEW(NULL, AD_SHAPE(r ? 7 : 1), .space = space);
    }
    OK(ad_batch_eval(
        keep_program(stored_hvp),
        AD_VIEWS(VIEW(p, AD_SHAPE(7)), VIEW(z, AD_SHAPE(items, width)), VIEW(p, AD_SHAPE(7))), want,
        3, NULL));
    const ad_batch_options options = {.items = items, .first_item = first, .seed = SEED};
    ad_view *parameters = VIEW(p, AD_SHAPE(7), .space = space, .adjoint = true);
    OK(ad_batch_grad(drawn, AD_VIEWS(parameters), got, 1, &options));
    ALL_NEAR(adjoints_of(parameters), values_of(want[1]), 7, 1e-9);
    OK(ad_batch_eval(keep_program(drawn_hvp), AD_VIEWS(parameters, parameters), got, 3, &options));
    for (int r = 0; r < 3; r++)
        ALL_NEAR(values_of(got[r]), values_of(want[r]), r ? 7 : 1, 1e-7);
}

/* The scale times the first uniform below 0.3, by rejection. */
static void reject(const ad_real *const *arguments, ad_real *const *results, void *user)
{
    (void)user;
    int64_t draw = 0;
    while (ad_is_ge(ad_random_uniform(draw), 0.3))
        draw++;
    results[0][0] = ad_mul(arguments[0][0], ad_random_uniform(draw));
}

EXECUTOR_TEST(random_batches, a_model_gives_each_item_its_draws_on_any_path)
{
    const int64_t items = 2001, first = AD_MODEL_GRAIN - 1000;
    double *want = filled((size_t)items, 1), total = 0;
    for (int64_t i = 0; i < items; i++) {
        for (int64_t draw = 0; want[i] >= 0.3; draw++)
            want[i] = expected_uniform(SEED, first + i, draw);
        total += want[i];
    }
    OK(ad_random_set(5, 6));
    ad_view *scale = VIEW(DOUBLES(1), AD_SHAPE(1), .space = space, .adjoint = true);
    ad_view *rows = VIEW(NULL, AD_SHAPE(items, 1), .space = space);
    ad_batch_report report;
    OK(ad_model_grad(new_model(reject, NULL, AD_WIDTHS(1), 1, 3), AD_VIEWS(scale), AD_VIEWS(rows),
                     &(ad_batch_options){.seed = SEED, .first_item = first, .report = &report}));
    cr_expect(same_bits(values_of(rows), want, (size_t)items));
    ALL_NEAR(adjoints_of(scale), &total, 1, 1e-13);
    cr_expect(report.paths == 3 && report.scalar_items > 0);

    ad_tape *tape = begun_tape();
    SAME(ad_peek(ad_random_uniform(0)), expected_uniform(5, 6, 0));
    OK(ad_tape_end(tape));
    OK(ad_random_set(0, 0));
}

static ad_real signed_by_draw(const ad_real *x)
{
    return ad_is_gt(ad_random_uniform(0), 0.5) ? x[0] : ad_neg(x[0]);
}

EXECUTOR_TEST(random_batches, a_branch_on_a_draw_is_guarded)
{
    const int64_t items = 1000;
    OK(ad_random_set(0, 0));
    const replay run = replay_rows(compiled_at(signed_by_draw, DOUBLES(1), 1), space,
                                   filled(items, 1), items, 1, 1);
    cr_expect_eq(run.status, AD_ERROR_DIVERGED);
    for (int64_t i = 0; i < items; i++) {
        const bool same = (expected_uniform(0, i, 0) > 0.5) == (expected_uniform(0, 0, 0) > 0.5);
        cr_expect_eq(run.item_status[i], same ? AD_ITEM_OK : AD_ITEM_DIVERGED);
    }
}

static void set_the_seed(const ad_real *const *arguments, ad_real *const *results, void *user)
{
    ad_random_set(1, 0);
    reject(arguments, results, user);
}

static void draw_aside(const ad_real *const *arguments, ad_real *const *results, void *status)
{
    ad_tape *tape = begun_tape();
    const double u = ad_peek(ad_random_uniform(0));
    *(ad_status *)status = ad_tape_end(tape);
    results[0][0] = ad_mul(arguments[0][0], u);
}

TEST(random_batches, a_model_keeps_its_key_and_its_draws_to_itself)
{
    ad_view *x = VIEW(DOUBLES(1), AD_SHAPE(1)), *y = VIEW(NULL, AD_SHAPE(1));
    FAILS(ad_model_eval(new_model(set_the_seed, NULL, AD_WIDTHS(1), 1, 0), AD_VIEWS(x), AD_VIEWS(y),
                        NULL),
          AD_ERROR_STATE, "ad_random_set");
    ad_status aside = AD_OK;
    OK(ad_model_eval(new_model(draw_aside, &aside, AD_WIDTHS(1), 1, 0), AD_VIEWS(x), AD_VIEWS(y),
                     NULL));
    cr_expect_eq(aside, AD_ERROR_UNSUPPORTED);
    ALL_SAME(values_of(y), NAN);
}
