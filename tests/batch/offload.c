/* Offloading: rows pass through two staging buffers, and no bit differs from a batch that holds
 * them all. On the host the staging buffers are host memory, which only the library's insides can
 * ask for. */
#include "batch/launch.h"
#include "batch/model/model.h"
#include "batch/parts.h"
#include "support/check.h"

EXECUTOR_SUITE(batch_offload)

enum {
    ITEMS = 5003,
    /* In two staging buffers: x and its adjoint, y and its seeds as floats, and a status. */
    ITEM_BYTES = 2 * (2 * 3 * 8 + 2 * 2 * 4 + 4)
};

/* Of a shared scale and a row x, whose first entry decides the path. */
static void function(const ad_real *const *arguments, ad_real *const *results, void *user)
{
    (void)user;
    const ad_real *x = arguments[1], size = ad_is_gt(x[0], 0) ? x[0] : ad_neg(x[0]);
    results[0][0] = ad_mul(ad_mul(arguments[0][0], size), x[1]);
    results[0][1] = ad_mul(x[2], ad_random_normal(0));
}

static const ad_program *new_program(void)
{
    ad_tape *tape = begun_tape();
    ad_real in[4], y[2];
    ad_inputs(in, DOUBLES(1, 1, 1, 1), 4);
    function((const ad_real *[]){in, in + 1}, (ad_real *[]){y}, NULL);
    OK(ad_tape_end(tape));
    return compiled(tape, AD_SPANS({in, 1}, {in + 1, 3}), AD_SPANS({y, 2}));
}

typedef struct problem {
    ad_view *arguments[2], *y, *status;
} problem;

static problem new_problem(ad_space space, int layout, int64_t items, double lowest)
{
    const problem p = {
        {VIEW(DOUBLES(0.3), AD_SHAPE(1), .space = space, .adjoint = true),
         laid_out(uniform((size_t)items * 3, lowest, 3), layout,
                  (ad_view_spec){AD_SHAPE(items, 3), .space = space, .adjoint = true})},
        laid_out(NULL, layout,
                 (ad_view_spec){AD_SHAPE(items, 2), .space = space, .type = AD_FLOAT32,
                                .adjoint = true}),
        status_view(space, items)};
    dirtied(adjoint_view(p.arguments[0]));
    dirtied(adjoint_view(p.arguments[1]));
    OK(ad_deep_copy(adjoint_view(p.y), VIEW(uniform((size_t)items * 2, 1, 2), AD_SHAPE(items, 2))));
    return p;
}

static ad_status replay_part(void *program, const ad_binding *part, double *row,
                             ad_batch_report *report)
{
    return ad_replay(program, part, row, report, &(uint64_t){0});
}

/* Runs the model if there is one. Items that diverge are no failure. */
static ad_status run(const problem *p, ad_model *model, ad_batch_options options)
{
    options.status = p->status;
    const ad_status status =
        model ? ad_model_grad(model, p->arguments, 2, &p->y, 1, &options)
              : ad_batch_grad(new_program(), p->arguments, 2, &p->y, 1, &options);
    return status == AD_ERROR_DIVERGED ? AD_OK : status;
}

static ad_status run_offloaded(ad_space space, const problem *p, ad_model *model,
                               ad_batch_options options)
{
    options.offload = space == AD_CUDA;
    if (options.offload)
        return run(p, model, options);
    options.status = p->status;
    ad_binding binding;
    OK(ad_binding_from_call(&(ad_batch_call){p->arguments, &p->y, 2, 1, &options, true},
                            (size_t[]){1, 3, 2}, 2, 1, &binding));
    for (size_t port = 0; port <= ad_status_port(2, 1); port++)
        binding.offloaded[port] = binding.views[port].buffer != NULL;
    ad_batch_report spare;
    const ad_part_runner runner = model
                                      ? (ad_part_runner){ad_model_run_block, model, AD_MODEL_GRAIN}
                                      : (ad_part_runner){replay_part, (void *)new_program(), 0};
    return ad_parts_run(&runner, &binding, ad_batch_begin(&options, &spare));
}

static void check_rows(const problem *got, const problem *want, int64_t items)
{
    cr_expect_arr_eq(values_of(got->y), values_of(want->y), (size_t)items * 2 * sizeof(float));
    cr_expect_arr_eq(values_of(got->status), values_of(want->status),
                     (size_t)items * sizeof(int32_t));
    cr_expect(same_bits(adjoints_of(got->arguments[1]), adjoints_of(want->arguments[1]),
                        (size_t)items * 3));
}

static void check_same(const problem *got, const problem *want, int64_t items)
{
    check_rows(got, want, items);
    cr_expect(same_bits(adjoints_of(got->arguments[0]), adjoints_of(want->arguments[0]), 1));
}

EXECUTOR_TEST(batch_offload, any_budget_and_layout_gives_the_bits_of_a_resident_batch)
{
    const size_t budgets[] = {(size_t)ITEM_BYTES * AD_BATCH_GRAIN, (size_t)ITEM_BYTES * 1500, 0};
    for (int layout = 0; layout < LAYOUTS; layout++) {
        const problem resident = new_problem(space, layout, ITEMS, -1);
        ad_batch_report want, got;
        ad_batch_options options = {.seed = 3, .first_item = 768, .report = &want};
        OK(run(&resident, NULL, options));
        options.report = &got;
        for (size_t b = 0; b < COUNT(budgets); b++) {
            const problem p = new_problem(AD_HOST, layout, ITEMS, -1);
            options.offload_bytes = budgets[b];
            OK(run_offloaded(space, &p, NULL, options));
            check_same(&p, &resident, ITEMS);
            cr_expect(got.items == ITEMS && got.diverged == want.diverged && got.diverged > 0);
        }
    }
}

EXECUTOR_TEST(batch_offload, views_may_lie_on_either_side)
{
    const problem resident = new_problem(space, AD_LAYOUT_RIGHT, ITEMS, 0);
    OK(run(&resident, NULL, (ad_batch_options){0}));
    problem p = new_problem(space, AD_LAYOUT_RIGHT, ITEMS, 0);
    p.arguments[1] = new_problem(AD_HOST, AD_LAYOUT_LEFT, ITEMS, 0).arguments[1];
    OK(run_offloaded(space, &p, NULL, (ad_batch_options){.offload_bytes = 100000}));
    check_same(&p, &resident, ITEMS);
}

EXECUTOR_TEST(batch_offload, a_model_is_carried_block_by_block)
{
    ad_model *model = new_model(function, NULL, AD_WIDTHS(1, 3), 2, 0);
    const ad_batch_options options = {.first_item = AD_MODEL_GRAIN - 2000};
    const problem resident = new_problem(space, AD_LAYOUT_LEFT, ITEMS, -1);
    const problem p = new_problem(AD_HOST, AD_LAYOUT_LEFT, ITEMS, -1);
    OK(run(&resident, model, options));
    OK(run_offloaded(space, &p, model, options));
    check_same(&p, &resident, ITEMS);
}

static int cancel_late(int64_t done, int64_t total, void *user)
{
    (void)total, (void)user;
    return done > 1000;
}

EXECUTOR_TEST(batch_offload, the_rows_that_were_done_come_back_from_a_cancelled_batch)
{
    const problem resident = new_problem(space, AD_LAYOUT_RIGHT, ITEMS, 0);
    const problem p = new_problem(AD_HOST, AD_LAYOUT_RIGHT, ITEMS, 0);
    OK(run(&resident, NULL, (ad_batch_options){0}));
    ad_batch_report report;
    FAILS(run_offloaded(space, &p, NULL,
                        (ad_batch_options){.progress = cancel_late, .report = &report}),
          AD_ERROR_CANCELLED, "cancelled");
    cr_assert(report.items > 1000 && report.items < ITEMS);
    check_rows(&p, &resident, report.items);
    SAME(((double *)adjoints_of(p.arguments[1]))[report.items * 3], -77);
}

EXECUTOR_TEST(batch_offload, no_items_give_zero_and_too_small_a_budget_is_told_the_least)
{
    const problem none = new_problem(AD_HOST, AD_LAYOUT_RIGHT, 0, 0);
    OK(run_offloaded(space, &none, NULL, (ad_batch_options){0}));
    ALL_SAME(adjoints_of(none.arguments[0]), 0);
    const problem p = new_problem(AD_HOST, AD_LAYOUT_RIGHT, ITEMS, 0);
    const ad_batch_options options = {.offload_bytes = (size_t)ITEM_BYTES * AD_BATCH_GRAIN - 1};
    FAILS(run_offloaded(space, &p, NULL, options), AD_ERROR_LIMIT, "at least 34816");
}

TEST(batch_offload, offloading_without_a_gpu_says_so)
{
    if (ad_space_check(AD_CUDA) == AD_OK)
        cr_skip_test("there is a GPU");
    const problem p = new_problem(AD_HOST, AD_LAYOUT_RIGHT, 10, 0);
    FAILS(run(&p, NULL, (ad_batch_options){.offload = true}), AD_ERROR_UNAVAILABLE, "");
}
