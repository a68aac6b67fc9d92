/* Summaries, shards and progress: a batch in parts has the bits of the whole. */
#include "summaries.h"

EXECUTOR_SUITE(batch_parts)

typedef struct problem {
    const ad_program *program;
    ad_view *scale, *x, *total;
} problem;

/* (scale * x, x * x), for the items whose x is not negative. */
static void scaled(const ad_real *const *arguments, ad_real *const *results, void *user)
{
    (void)user;
    const ad_real x = arguments[1][0];
    results[0][0] = ad_mul(arguments[0][0], ad_is_ge(x, 0) ? x : ad_neg(x));
    results[0][1] = ad_mul(x, x);
}

static problem new_problem(ad_space space, const double *x, int64_t items)
{
    ad_tape *tape = begun_tape();
    ad_real scale = ad_input(1), item = ad_input(1), y[2];
    scaled((const ad_real *[]){&scale, &item}, (ad_real *[]){y}, NULL);
    OK(ad_tape_end(tape));
    return (problem){compiled(tape, AD_SPANS({&scale, 1}, {&item, 1}), AD_SPANS({y, 2})),
                     VIEW(DOUBLES(0.3), AD_SHAPE(1), .space = space, .adjoint = true),
                     VIEW(x, AD_SHAPE(items, 1), .space = space),
                     VIEW(NULL, AD_SHAPE(2), .space = space)};
}

static ad_status run(const problem *p, int64_t first, int64_t end, ad_batch_options options)
{
    options.first_item = first;
    return ad_batch_grad(p->program, AD_VIEWS(p->scale, PART(p->x, AD_SLICE(first, end), AD_ALL)),
                         AD_VIEWS(p->total), &options);
}

typedef struct figures {
    double sums[3], means[3], errors[3];
} figures;

static figures figures_of(const problem *p, const ad_summary *summary)
{
    figures f = {0};
    OK(read_view(p->total, f.sums));
    OK(read_view_adjoint(p->scale, f.sums + 2));
    if (summary) {
        OK(ad_summary_result(summary, 0, f.means, f.errors));
        OK(ad_summary_adjoint(summary, 0, f.means + 2, f.errors + 2));
    }
    return f;
}

static bool same_figures(figures a, figures b)
{
    return same_bits(a.sums, b.sums, 3) && same_bits(a.means, b.means, 3) &&
           same_bits(a.errors, b.errors, 3);
}

/* By two passes in long double, over the items that are not negative. */
static void check_statistics(const double *x, int64_t items, double mean, double error,
                             double tolerance)
{
    long double n = 0, sum = 0, squares = 0;
    for (int64_t i = 0; i < items; i++) {
        n += x[i] >= 0;
        sum += x[i] >= 0 ? x[i] : 0;
    }
    for (int64_t i = 0; i < items; i++)
        squares += x[i] >= 0 ? (x[i] - sum / n) * (x[i] - sum / n) : 0;
    NEAR(mean, (double)(sum / n), 1e-14);
    NEAR(error, (double)sqrtl(squares / (n - 1) / n), tolerance);
}

EXECUTOR_TEST(batch_parts, means_and_errors_are_those_of_the_items_that_did_not_diverge)
{
    const int64_t sizes[] = {40, 300, 4097, 200003};
    for (size_t s = 0; s < COUNT(sizes); s++) {
        double *x = uniform((size_t)sizes[s], -1, 3);
        for (int64_t i = 512; i < 1030 && i < sizes[s]; i++)
            x[i] = -1;
        const problem p = new_problem(space, x, sizes[s]);
        SCOPED_SUMMARY summary = new_summary();
        FAILS(run(&p, 0, sizes[s], (ad_batch_options){.summary = summary}), AD_ERROR_DIVERGED, "");
        const figures f = figures_of(&p, summary);
        check_statistics(x, sizes[s], f.means[0] / 0.3, f.errors[0] / 0.3, 1e-13);
        check_statistics(x, sizes[s], f.means[2], f.errors[2], 1e-13);
    }
}

/* A sum of squares would have no correct digit left. */
EXECUTOR_TEST(batch_parts, errors_are_accurate_when_the_mean_dwarfs_the_spread)
{
    const int64_t items = 100003;
    const double *x = uniform((size_t)items, 1e10, 1e10 + 1);
    const problem p = new_problem(space, x, items);
    SCOPED_SUMMARY summary = new_summary();
    OK(run(&p, 0, items, (ad_batch_options){.summary = summary}));
    const figures f = figures_of(&p, summary);
    check_statistics(x, items, f.means[2], f.errors[2], 1e-7);
}

EXECUTOR_TEST(batch_parts, too_few_items_give_nan_and_equal_items_no_error)
{
    const problem p = new_problem(space, filled(1000, 2), 1000);
    SCOPED_SUMMARY summary = new_summary();
    const int64_t sizes[] = {0, 1, 1000};
    for (size_t s = 0; s < COUNT(sizes); s++) {
        OK(run(&p, 0, sizes[s], (ad_batch_options){.summary = summary}));
        const figures f = figures_of(&p, summary);
        SAME(f.sums[1], 4.0 * (double)sizes[s]);
        SAME(f.means[1], s > 0 ? 4 : NAN);
        SAME(f.errors[1], s > 1 ? 0 : NAN);
    }
}

EXECUTOR_TEST(batch_parts, shards_merge_into_the_bits_of_the_whole_in_any_grouping)
{
    const int64_t items = 150001, grain = AD_BATCH_GRAIN;
    const int64_t cuts[][6] = {{0, grain, 2 * grain, 2 * grain, 585 * grain, items},
                               {0, 0, 117 * grain, 256 * grain, 511 * grain, items},
                               {0, 195 * grain, 391 * grain, items, items, items}};
    const problem p = new_problem(space, uniform((size_t)items, 0, 1e3), items);
    SCOPED_SUMMARY part = new_summary();
    OK(run(&p, 0, items, (ad_batch_options){0}));
    const figures plain = figures_of(&p, NULL);
    OK(run(&p, 0, items, (ad_batch_options){.summary = part}));
    const figures whole = figures_of(&p, part);
    cr_expect(same_bits(plain.sums, whole.sums, 3));
    for (size_t c = 0; c < COUNT(cuts); c++) {
        SCOPED_SUMMARY left = new_summary();
        SCOPED_SUMMARY right = new_summary();
        for (int k = 0; k < 5; k++) {
            OK(run(&p, cuts[c][k], cuts[c][k + 1],
                   (ad_batch_options){.summary = part, .threads = 1 + k % 3}));
            OK(merge(k < 2 ? left : right, part));
        }
        OK(merge(left, right));
        OK(ad_summary_sums(left, AD_VIEWS(p.scale, NULL), AD_VIEWS(dirtied(p.total))));
        cr_expect(same_figures(figures_of(&p, left), whole), "split %zu", c);
        ad_batch_report report;
        OK(ad_summary_report(left, &report));
        cr_expect(report.first_item == 0 && report.items == items && report.paths == 1);
    }
}

typedef struct watcher {
    int64_t done, total, calls, cancel_from;
} watcher;

static int on_progress(int64_t done, int64_t total, void *user)
{
    watcher *w = user;
    cr_expect(done > w->done && done <= total && total == w->total);
    w->done = done;
    w->calls++;
    return done >= w->cancel_from;
}

EXECUTOR_TEST(batch_parts, progress_changes_no_bit_and_a_cancelled_batch_can_be_resumed)
{
    const int64_t items = 100003;
    const problem p = new_problem(space, uniform((size_t)items, 0, 1e3), items);
    SCOPED_SUMMARY summary = new_summary();
    SCOPED_SUMMARY rest = new_summary();
    OK(run(&p, 0, items, (ad_batch_options){.summary = summary}));
    const figures whole = figures_of(&p, summary);

    watcher w = {.total = items, .cancel_from = INT64_MAX};
    OK(run(&p, 0, items, (ad_batch_options){.progress = on_progress, .user = &w}));
    cr_expect(same_bits(figures_of(&p, NULL).sums, whole.sums, 3));
    cr_expect(w.done == items && w.calls > 4);

    ad_batch_report report;
    w = (watcher){.total = items, .cancel_from = 5000};
    FAILS(run(&p, 0, items,
              (ad_batch_options){
                  .summary = summary, .report = &report, .progress = on_progress, .user = &w}),
          AD_ERROR_CANCELLED, "cancelled");
    cr_expect(report.items == w.done && w.done < items);
    OK(run(&p, report.items, items, (ad_batch_options){.summary = rest}));
    OK(merge(summary, rest));
    OK(ad_summary_sums(summary, AD_VIEWS(p.scale, p.x), AD_VIEWS(p.total)));
    cr_expect(same_figures(figures_of(&p, summary), whole));
}

EXECUTOR_TEST(batch_parts, a_model_has_statistics_and_shards_at_its_own_grain)
{
    const int64_t items = AD_MODEL_GRAIN + 1001;
    double *x = uniform((size_t)items, -1, 3), *sizes = filled((size_t)items, 0);
    for (int64_t i = 0; i < items; i++)
        sizes[i] = fabs(x[i]);
    const problem p = new_problem(space, x, items);
    ad_model *model = new_model(scaled, NULL, AD_WIDTHS(1, 1), 2, 0);
    SCOPED_SUMMARY summary = new_summary();
    SCOPED_SUMMARY rest = new_summary();
    ad_batch_options options = {.summary = summary};
    OK(ad_model_grad(model, AD_VIEWS(p.scale, p.x), AD_VIEWS(p.total), &options));
    const figures whole = figures_of(&p, summary);
    check_statistics(sizes, items, whole.means[2], whole.errors[2], 1e-13);

    ad_view *head = PART(p.x, AD_SLICE(0, AD_MODEL_GRAIN), AD_ALL);
    ad_view *tail = PART(p.x, AD_SLICE(AD_MODEL_GRAIN, items), AD_ALL);
    OK(ad_model_grad(model, AD_VIEWS(p.scale, head), AD_VIEWS(p.total), &options));
    options = (ad_batch_options){.summary = rest, .first_item = AD_MODEL_GRAIN};
    OK(ad_model_grad(model, AD_VIEWS(p.scale, tail), AD_VIEWS(p.total), &options));
    OK(merge(summary, rest));
    OK(ad_summary_sums(summary, AD_VIEWS(p.scale, p.x), AD_VIEWS(p.total)));
    cr_expect(same_figures(figures_of(&p, summary), whole));

    ad_batch_report report;
    options.report = &report;
    model = new_model(scaled, NULL, AD_WIDTHS(1, 1), 2, 1);
    OK(ad_model_grad(model, AD_VIEWS(p.scale, tail), AD_VIEWS(p.total), &options));
    const figures mixed = figures_of(&p, rest);
    cr_expect(report.scalar_items > 0 && report.scalar_items < 1001);
    check_statistics(sizes + AD_MODEL_GRAIN, 1001, mixed.means[2], mixed.errors[2], 1e-13);
}

EXECUTOR_TEST(batch_parts, the_options_count_the_items_when_no_view_has_rows)
{
    const problem p = new_problem(space, DOUBLES(1), 1);
    ad_view *x = VIEW(DOUBLES(3), AD_SHAPE(1), .space = space);
    ad_view *status = status_view(space, 70001);
    OK(ad_batch_grad(p.program, AD_VIEWS(p.scale, x), AD_VIEWS(p.total),
                     &(ad_batch_options){.items = 70001, .status = status}));
    ALL_NEAR(figures_of(&p, NULL).sums, DOUBLES(0.9 * 70001, 9 * 70001, 3 * 70001), 3, 1e-14);
    cr_expect_arr_eq(values_of(status), zeroed(70001, 4), (size_t)70001 * 4);
}

TEST(batch_parts, bad_ranges_and_parts_that_do_not_fit_are_refused)
{
    const problem p = new_problem(AD_HOST, uniform(1000, 0, 1), 1000);
    FAILS(run(&p, 0, 1000, (ad_batch_options){.items = 999}), AD_ERROR_SHAPE, "999");
    FAILS(run(&p, 0, 1000, (ad_batch_options){.items = -1}), AD_ERROR_ARGUMENT, "negative");
    FAILS(ad_batch_eval(p.program, AD_VIEWS(p.scale, p.x), AD_VIEWS(p.total),
                        &(ad_batch_options){.first_item = AD_MAX_ITEMS - 999}),
          AD_ERROR_LIMIT, "2^48");

    SCOPED_SUMMARY first = new_summary();
    SCOPED_SUMMARY next = new_summary();
    FAILS(ad_summary_result(first, 0, NULL, NULL), AD_ERROR_STATE, "empty");
    OK(run(&p, 0, 256, (ad_batch_options){.summary = first}));
    FAILS(ad_summary_result(first, 1, NULL, NULL), AD_ERROR_ARGUMENT, "no result 1");
    FAILS(ad_summary_adjoint(first, 1, NULL, NULL), AD_ERROR_ARGUMENT, "not summed");
    FAILS(ad_summary_sums(first, AD_VIEWS(p.scale, p.x), AD_VIEWS(p.x)), AD_ERROR_SHAPE, "(2)");
    FAILS(merge(first, first), AD_ERROR_ARGUMENT, "in order");
    OK(run(&p, 256, 300, (ad_batch_options){.summary = next, .seed = 1}));
    FAILS(merge(first, next), AD_ERROR_SHAPE, "seed");
    OK(run(&p, 256, 300, (ad_batch_options){.summary = next}));
    OK(merge(first, next));
    OK(run(&p, 300, 400, (ad_batch_options){.summary = next}));
    FAILS(merge(first, next), AD_ERROR_ARGUMENT, "multiples of 256");

    char bytes[4096];
    size_t size;
    FAILS(ad_summary_pack(first, bytes, 8, &size), AD_ERROR_ARGUMENT, "room");
    OK(ad_summary_pack(first, bytes, sizeof bytes, &size));
    for (size_t cut = 0; cut < size; cut++)
        FAILS(ad_summary_merge(next, bytes, cut), AD_ERROR_ARGUMENT, "not a summary");
    FAILS(run(&p, 0, 9, (ad_batch_options){.summary = first, .items = 1}), AD_ERROR_SHAPE, "");
    FAILS(ad_summary_result(first, 0, NULL, NULL), AD_ERROR_STATE, "empty");
}
