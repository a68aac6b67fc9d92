/* Batches whose every item is sound, and whose answer would still not be what was meant. */
#include "support/check.h"

EXECUTOR_SUITE(batch_slips)

static ad_real same(const ad_real *x)
{
    return x[0];
}

static ad_real product(const ad_real *x)
{
    return ad_mul(x[0], x[1]);
}

static ad_real noisy(const ad_real *x)
{
    return ad_add(x[0], ad_random_normal(0));
}

static void as_model(const ad_real *const *arguments, ad_real *const *results, void *function)
{
    results[0][0] = (*(scalar_function *)function)(arguments[0]);
}

TEST(batch_slips, draws_need_a_count_of_items)
{
    scalar_function function = noisy;
    const ad_program *program = compiled_at(noisy, DOUBLES(0), 1);
    ad_model *model = new_model(as_model, &function, AD_WIDTHS(1), 1, 0);
    ad_view *x = VIEW(NULL, AD_SHAPE(1), .adjoint = true), *sum = VIEW(NULL, AD_SHAPE(1));
    OK(ad_batch_eval(program, &x, 1, &sum, 1, &(ad_batch_options){.items = 1}));
    OK(ad_model_eval(model, &x, 1, &sum, 1, &(ad_batch_options){.items = 1}));
    FAILS(ad_batch_eval(program, &x, 1, &sum, 1, NULL), AD_ERROR_ARGUMENT, "`items`");
    FAILS(ad_batch_grad(program, &x, 1, &sum, 1, &(ad_batch_options){.first_item = 256}),
          AD_ERROR_ARGUMENT, "`items`");
    FAILS(ad_model_eval(model, &x, 1, &sum, 1, NULL), AD_ERROR_ARGUMENT, "`items`");
}

EXECUTOR_TEST(batch_slips, a_sum_that_overflows_only_as_a_total_is_an_error)
{
    scalar_function function = same;
    const ad_program *program = compiled_at(same, DOUBLES(0), 1);
    ad_model *model = new_model(as_model, &function, AD_WIDTHS(1), 1, 0);
    for (int narrow = 0; narrow < 2; narrow++) {
        ad_view *x = VIEW(DOUBLES(narrow ? 1e36 : 1e306), AD_SHAPE(1), .space = space);
        ad_view *sum =
            VIEW(NULL, AD_SHAPE(1), .space = space, .type = narrow ? AD_FLOAT32 : AD_FLOAT64);
        OK(ad_batch_eval(program, &x, 1, &sum, 1, &(ad_batch_options){.items = 100}));
        ad_batch_options options = {.items = 1000};
        FAILS(ad_batch_eval(program, &x, 1, &sum, 1, &options), AD_ERROR_NUMERIC, "overflowed");
        FAILS(ad_model_eval(model, &x, 1, &sum, 1, &options), AD_ERROR_NUMERIC, "overflowed");
        options.first_item = AD_BATCH_GRAIN;
        FAILS(ad_batch_eval(program, &x, 1, &sum, 1, &options), AD_ERROR_NUMERIC, "overflowed");
    }
    ad_view *x = VIEW(DOUBLES(0, 1e306), AD_SHAPE(2), .space = space, .adjoint = true);
    ad_view *sum = VIEW(NULL, AD_SHAPE(1), .space = space);
    FAILS(ad_batch_grad(compiled_at(product, DOUBLES(1, 1), 2), &x, 1, &sum, 1,
                        &(ad_batch_options){.items = 1000}),
          AD_ERROR_NUMERIC, "overflowed");
}

TEST(batch_slips, parts_that_overflow_only_together_are_an_error)
{
    const ad_program *program = compiled_at(same, DOUBLES(0), 1);
    ad_view *x = VIEW(DOUBLES(0x1p1015), AD_SHAPE(1)), *sum = VIEW(NULL, AD_SHAPE(1));
    ad_summary *parts[2];
    for (int k = 0; k < 2; k++) {
        OK(ad_summary_new(&parts[k]));
        const ad_batch_options options = {.items = AD_BATCH_GRAIN,
                                          .first_item = (int64_t)k * AD_BATCH_GRAIN,
                                          .summary = parts[k]};
        OK(ad_batch_eval(program, &x, 1, &sum, 1, &options));
    }
    size_t size;
    OK(ad_summary_pack(parts[1], NULL, 0, &size));
    void *bytes = zeroed(size, 1);
    OK(ad_summary_pack(parts[1], bytes, size, &size));
    OK(ad_summary_merge(parts[0], bytes, size));
    FAILS(ad_summary_sums(parts[0], &x, 1, &sum, 1), AD_ERROR_NUMERIC, "overflowed");
    FAILS(ad_summary_result(parts[0], 0, DOUBLES(0), NULL), AD_ERROR_NUMERIC, "overflowed");
    ad_summary_free(parts[0]);
    ad_summary_free(parts[1]);
}

EXECUTOR_TEST(batch_slips, an_integer_that_a_double_would_round_is_refused)
{
    scalar_function function = same;
    const ad_program *program = compiled_at(same, DOUBLES(0), 1);
    const int64_t edge = INT64_C(1) << 53;
    ad_view *values =
        VIEW(((int64_t[]){edge - 1, -edge - 1}), AD_SHAPE(2, 1), .space = space, .type = AD_INT64);
    ad_view *fits = PART(values, AD_AT(0), AD_ALL), *shared = PART(values, AD_AT(1), AD_ALL);
    ad_view *sum = VIEW(NULL, AD_SHAPE(1), .space = space);
    OK(ad_batch_eval(program, &fits, 1, &sum, 1, NULL));
    ALL_SAME(values_of(sum), 0x1p53 - 1);
    FAILS(ad_batch_eval(program, &values, 1, &sum, 1, NULL), AD_ERROR_ARGUMENT, "2^53");
    FAILS(ad_batch_eval(program, &shared, 1, &sum, 1, NULL), AD_ERROR_ARGUMENT, "2^53");
    FAILS(ad_model_eval(new_model(as_model, &function, AD_WIDTHS(1), 1, 0), &values, 1, &sum, 1,
                        NULL),
          AD_ERROR_ARGUMENT, "2^53");
}
