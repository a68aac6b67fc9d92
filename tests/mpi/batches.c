/* Sharded batches, against the same batch in one process. */
#include "ranks.h"

EXECUTOR_SUITE(mpi_batches)

/* What a batch of two shared values and one summed result gives. */
typedef struct outcome {
    ad_view *shared, *total;
    ad_summary *summary;
    ad_batch_report report;
} outcome;

static ad_batch_options prepare(outcome *o, ad_space space, ad_batch_options options)
{
    o->shared = dirtied(VIEW(NULL, AD_SHAPE(2), .space = space, .adjoint = true));
    OK(write_view(o->shared, DOUBLES(0.3, 1.7)));
    o->total = dirtied(VIEW(NULL, AD_SHAPE(1), .space = space));
    OK(ad_summary_new(&o->summary));
    options.summary = o->summary;
    options.report = &o->report;
    return options;
}

static void check_same_bits(outcome *got, outcome *want)
{
    cr_assert(same_bits(values_of(got->total), values_of(want->total), 1));
    cr_assert(same_bits(adjoints_of(got->shared), adjoints_of(want->shared), 2));
    double statistics[2][6];
    for (int k = 0; k < 2; k++) {
        ad_summary *summary = (k ? got : want)->summary;
        OK(ad_summary_result(summary, 0, &statistics[k][0], &statistics[k][1]));
        OK(ad_summary_adjoint(summary, 0, &statistics[k][2], &statistics[k][4]));
        ad_summary_free(summary);
    }
    ALL_NEAR(statistics[1], statistics[0], 6, 0);
    cr_assert(got->report.items == want->report.items);
    cr_assert(got->report.first_item == want->report.first_item);
    cr_assert(got->report.diverged == want->report.diverged);
}

static ad_real payoff(const ad_real *theta, ad_real z)
{
    return ad_mul(ad_exp(ad_mul(theta[1], z)), ad_sin(ad_add(theta[0], z)));
}

static ad_real drawn_payoff(const ad_real *theta)
{
    return payoff(theta, ad_random_normal(0));
}

/* Items whose row is 2.5 or more diverge. */
static ad_program *program_of_rows(void)
{
    ad_tape *tape = begun_tape();
    ad_real x[3];
    ad_inputs(x, DOUBLES(1, 1, 1), 3);
    const ad_real y = ad_is_lt(x[2], 2.5) ? payoff(x, x[2]) : x[2];
    OK(ad_tape_end(tape));
    return compiled(tape, AD_SPANS({x, 2}, {x + 2, 1}), AD_SPANS({&y, 1}));
}

TEST(mpi_batches, shards_tile_the_items_evenly_at_multiples_of_the_grain)
{
    for (int64_t items = 0; items < 60; items++) {
        ad_range mine;
        int64_t count, begin = 0;
        OK(ad_mpi_shard(world, items, 4, &mine));
        count = mine.end - mine.begin;
        MPI_Scan(&count, &begin, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
        cr_assert(mine.end == begin && (rank < last || mine.end == items));
        cr_assert(count >= 0 && count < items / size + 5 && (!count || mine.begin % 4 == 0));
    }
    FAILS(ad_mpi_shard(world, 5, 0, &(ad_range){0}), AD_ERROR_ARGUMENT, "the grain is 0");
}

EXECUTOR_TEST(mpi_batches, random_draws_give_the_bits_of_one_process)
{
    const ad_program *program = compiled_at(drawn_payoff, DOUBLES(1, 1), 2);
    const int64_t cases[][2] = {{1, 0}, {257, 0}, {1300, 0}, {100003, 0}, {3000, 77}, {9, 1021}};
    for (size_t c = 0; c < COUNT(cases); c++) {
        const ad_batch_options whole = {
            .items = cases[c][0], .first_item = cases[c][1], .seed = ~c};
        outcome got, want;
        const ad_batch_options one = prepare(&want, space, whole),
                               all = prepare(&got, space, whole);
        OK(ad_batch_grad(program, AD_VIEWS(want.shared), AD_VIEWS(want.total), &one));
        OK(ad_mpi_batch_grad(world, program, AD_VIEWS(got.shared), AD_VIEWS(got.total), &all));
        check_same_bits(&got, &want);
    }
}

static void compare_rows(ad_space space, int64_t items, ad_range mine, double high)
{
    const ad_program *program = program_of_rows();
    const int64_t count = mine.end - mine.begin;
    const double *z = uniform((size_t)items, -2, high);
    ad_view *rows = VIEW(z, AD_SHAPE(items, 1), .space = space, .adjoint = true);
    ad_view *my_rows = VIEW(z + mine.begin, AD_SHAPE(count, 1), .space = space, .adjoint = true);
    outcome got, want;
    const ad_batch_options one = prepare(&want, space, (ad_batch_options){0});
    const ad_batch_options all =
        prepare(&got, space, (ad_batch_options){.status = status_view(space, count)});
    const ad_status status = high > 2.5 ? AD_ERROR_DIVERGED : AD_OK;
    cr_assert(ad_batch_grad(program, AD_VIEWS(want.shared, rows), AD_VIEWS(want.total), &one) ==
              status);
    cr_assert(ad_mpi_batch_grad(world, program, AD_VIEWS(got.shared, my_rows), AD_VIEWS(got.total),
                                &all) == status);
    check_same_bits(&got, &want);
    ALL_NEAR(adjoints_of(my_rows), (double *)adjoints_of(rows) + mine.begin, (size_t)count, 0);
    const int32_t *flags = values_of(all.status);
    for (int64_t i = 0; i < count; i++)
        cr_assert(flags[i] == (z[mine.begin + i] < 2.5 ? AD_ITEM_OK : AD_ITEM_DIVERGED));
}

EXECUTOR_TEST(mpi_batches, rows_give_the_bits_of_one_process_for_any_cuts)
{
    const int64_t counts[] = {300, 5001};
    for (size_t c = 0; c < COUNT(counts); c++) {
        ad_range mine;
        OK(ad_mpi_shard(world, counts[c], AD_BATCH_GRAIN, &mine));
        compare_rows(space, counts[c], mine, 2);
        compare_rows(space, counts[c], mine, 3);
    }
    /* Uneven, and with nothing for rank 0. */
    const int64_t items = (int64_t)last * size * AD_BATCH_GRAIN + 9;
    const ad_range mine = {(int64_t)(rank - 1) * rank * AD_BATCH_GRAIN,
                           rank == last ? items : (int64_t)rank * (rank + 1) * AD_BATCH_GRAIN};
    compare_rows(space, items, mine, 2);
}

static void branching(const ad_real *const *x, ad_real *const *y, void *user)
{
    (void)user;
    const ad_real u = ad_random_uniform(0);
    y[0][0] = ad_is_lt(u, x[0][0]) ? ad_mul(u, x[0][1]) : ad_div(x[0][0], u);
}

EXECUTOR_TEST(mpi_batches, a_model_gives_the_bits_of_one_process)
{
    ad_model *model = new_model(branching, NULL, AD_WIDTHS(2), 1, 0);
    const ad_batch_options whole = {.items = 2 * AD_MODEL_GRAIN + 100, .seed = 5};
    outcome got, want;
    const ad_batch_options one = prepare(&want, space, whole), all = prepare(&got, space, whole);
    OK(ad_model_grad(model, AD_VIEWS(want.shared), AD_VIEWS(want.total), &one));
    OK(ad_mpi_model_grad(world, model, AD_VIEWS(got.shared), AD_VIEWS(got.total), &all));
    check_same_bits(&got, &want);
    const ad_batch_options few = {.items = 100};
    OK(ad_model_eval(model, AD_VIEWS(want.shared), AD_VIEWS(want.total), &few));
    OK(ad_mpi_model_eval(world, model, AD_VIEWS(got.shared), AD_VIEWS(got.total), &few));
    cr_assert(same_bits(values_of(got.total), values_of(want.total), 1));
}

static ad_status eval_rows(int64_t rows, int64_t columns, ad_batch_options options)
{
    return ad_mpi_batch_eval(world, program_of_rows(),
                             AD_VIEWS(VIEW(NULL, AD_SHAPE(2)), VIEW(NULL, AD_SHAPE(rows, columns))),
                             AD_VIEWS(VIEW(NULL, AD_SHAPE(1))), &options);
}

TEST(mpi_batches, a_mistake_on_one_rank_fails_the_batch_on_all)
{
    ad_batch_report report = {.items = 1};
    ALL_FAIL(eval_rows(256, 1 + (rank == last), (ad_batch_options){.report = &report}),
             AD_ERROR_SHAPE, last, "2 columns");
    cr_assert(report.items == 0);
    ALL_FAIL(eval_rows(256, 1, (ad_batch_options){.items = -(rank == last)}), AD_ERROR_ARGUMENT,
             last, "items is -1");
    FAILS(eval_rows(256, 1, (ad_batch_options){.items = 7}), AD_ERROR_SHAPE, "rows in all");
    if (size > 1) {
        FAILS(eval_rows(256, 1, (ad_batch_options){.seed = rank}), AD_ERROR_ARGUMENT, "`seed`");
        FAILS(eval_rows(100, 1, (ad_batch_options){0}), AD_ERROR_SHAPE, "multiples of 256");
    }
    OK(eval_rows(256, 1, (ad_batch_options){.report = &report}));
    cr_assert(report.items == 256 * (int64_t)size);
}

static ad_real add_noise(const ad_real *x)
{
    return ad_add(x[0], ad_random_uniform(0));
}

TEST(mpi_batches, no_count_unequal_shared_values_and_a_total_that_overflows_fail_on_all)
{
    const ad_program *program = compiled_at(add_noise, DOUBLES(1), 1);
    ad_view *large = VIEW(DOUBLES(0x1p1015), AD_SHAPE(1)), *sum = VIEW(NULL, AD_SHAPE(1));
    ad_view *own = VIEW(DOUBLES(rank), AD_SHAPE(1));
    const ad_batch_options two_grains = {.items = INT64_C(2) * AD_BATCH_GRAIN};
    FAILS(ad_mpi_batch_eval(world, program, &large, 1, &sum, 1, NULL), AD_ERROR_ARGUMENT,
          "`items`");
    FAILS(ad_mpi_batch_eval(world, program, &large, 1, &sum, 1, &two_grains), AD_ERROR_NUMERIC,
          "overflowed");
    if (size > 1)
        FAILS(ad_mpi_batch_eval(world, program, &own, 1, &sum, 1, &two_grains), AD_ERROR_ARGUMENT,
              "shared arguments");
}

static int cancel_on(int64_t done, int64_t total, void *culprit)
{
    (void)done, (void)total;
    return rank == *(int *)culprit;
}

/* The other ranks' shards would take days. */
TEST(mpi_batches, one_rank_cancels_the_work_of_all)
{
    outcome o;
    const ad_batch_options options =
        prepare(&o, AD_HOST,
                (ad_batch_options){.items = AD_MAX_ITEMS, .progress = cancel_on, .user = &last});
    ALL_FAIL(ad_mpi_batch_grad(world, compiled_at(drawn_payoff, DOUBLES(1, 1), 2),
                               AD_VIEWS(o.shared), AD_VIEWS(o.total), &options),
             AD_ERROR_CANCELLED, last, "cancelled");
    FAILS(ad_summary_result(o.summary, 0, NULL, NULL), AD_ERROR_STATE, "empty");
    ad_summary_free(o.summary);
}

/* Looks the item's column up in a table of the two shared values. */
static const ad_program *program_with_table(void)
{
    ad_tape *tape = begun_tape();
    ad_real x[3];
    ad_table *table;
    OK(ad_inputs(x, DOUBLES(1, 1, 1), 3));
    OK(ad_table_new(x, 2, &table));
    const ad_real y = ad_mul(ad_exp(ad_table_get(table, x[2])), ad_random_normal(0));
    ad_table_free(table);
    OK(ad_tape_end(tape));
    return compiled(tape, AD_SPANS({x, 2}, {x + 2, 1}), AD_SPANS({&y, 1}));
}

EXECUTOR_TEST(mpi_batches, a_table_keeps_its_bits_and_every_rank_names_the_cause_of_a_flag)
{
    const int64_t items = 2000;
    double *indices = filled((size_t)items, 0);
    for (int64_t i = 0; i < items; i++)
        indices[i] = i == items - 1 ? 2 : (double)(i % 2);
    ad_range mine;
    OK(ad_mpi_shard(world, items, AD_BATCH_GRAIN, &mine));
    ad_view *rows = VIEW(indices, AD_SHAPE(items, 1), .space = space);
    ad_view *my_rows =
        VIEW(indices + mine.begin, AD_SHAPE(mine.end - mine.begin, 1), .space = space);
    outcome got, want;
    const ad_batch_options one = prepare(&want, space, (ad_batch_options){0});
    const ad_batch_options all = prepare(&got, space, (ad_batch_options){0});
    const ad_program *program = program_with_table();
    const char *cause = "1 of 2000 items have NaN rows and are in no sum: an item used an index";
    FAILS(ad_batch_grad(program, AD_VIEWS(want.shared, rows), AD_VIEWS(want.total), &one),
          AD_ERROR_DIVERGED, cause);
    FAILS(
        ad_mpi_batch_grad(world, program, AD_VIEWS(got.shared, my_rows), AD_VIEWS(got.total), &all),
        AD_ERROR_DIVERGED, cause);
    check_same_bits(&got, &want);
}
