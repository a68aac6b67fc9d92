/* Freezing a recording: what a program keeps, and what is refused. */
#include "support/check.h"

EXECUTOR_SUITE(program_compile)

static ad_status try_compile(const ad_tape *tape, const ad_span *arguments, size_t argument_count,
                             const ad_span *results, size_t result_count)
{
    ad_program *program = zeroed(1, 1);
    const ad_status status =
        ad_compile(tape, arguments, argument_count, results, result_count, NULL, &program);
    if (status == AD_OK)
        ad_program_free(program);
    else
        cr_expect_null(program);
    return status;
}

TEST(program_compile, arguments_are_inputs_each_once_and_all_that_are_used)
{
    ad_real x[3];
    ad_tape *tape = begun_tape();
    OK(ad_inputs(x, DOUBLES(1, 2, 3), 3));
    const ad_real y = ad_mul(x[0], x[1]), constant = ad_const(2);
    OK(ad_tape_end(tape));
    const ad_span result = {&y, 1};
    FAILS(try_compile(tape, AD_SPANS({x, 1}), &result, 1), AD_ERROR_ARGUMENT, "input");
    FAILS(try_compile(tape, AD_SPANS({x, 2}, {&constant, 1}), &result, 1), AD_ERROR_ARGUMENT,
          "constant");
    FAILS(try_compile(tape, AD_SPANS({x, 2}, {&y, 1}), &result, 1), AD_ERROR_ARGUMENT, "input");
    FAILS(try_compile(tape, AD_SPANS({x, 2}, {x + 1, 2}), &result, 1), AD_ERROR_ARGUMENT, "");
    OK(try_compile(tape, AD_SPANS({x, 2}), &result, 1));
    OK(try_compile(tape, AD_SPANS({x + 1, 2}, {x, 1}), &result, 1));
}

TEST(program_compile, an_input_that_only_steers_or_is_stopped_cannot_be_left_out)
{
    for (int way = 0; way < 4; way++) {
        ad_tape *tape = begun_tape();
        const ad_real x = ad_input(1), other = ad_input(2);
        const ad_real factor = way == 0   ? ad_const(ad_is_lt(other, 5))
                               : way == 1 ? ad_const(ad_value(other))
                               : way == 2 ? ad_stop_gradient(other)
                                          : ad_floor(other);
        const ad_real y = ad_mul(x, factor);
        OK(ad_tape_end(tape));
        FAILS(try_compile(tape, AD_SPANS({&x, 1}), AD_SPANS({&y, 1})), AD_ERROR_ARGUMENT, "input");
    }
}

TEST(program_compile, open_failed_and_stale_recordings_are_refused)
{
    ad_tape *tape = begun_tape();
    const ad_real old = ad_input(1);
    FAILS(try_compile(tape, AD_SPANS({&old, 1}), AD_SPANS({&old, 1})), AD_ERROR_STATE,
          "ad_tape_end");
    OK(ad_tape_end(tape));
    OK(ad_tape_begin(tape));
    ad_real x = ad_input(1);
    OK(ad_tape_end(tape));
    FAILS(try_compile(tape, AD_SPANS({&x, 1}, {&old, 1}), AD_SPANS({&x, 1})), AD_ERROR_STALE,
          "recording");
    FAILS(try_compile(tape, AD_SPANS({&x, 1}), AD_SPANS({&old, 1})), AD_ERROR_STALE, "recording");
    OK(ad_tape_begin(tape));
    x = ad_input(1);
    ad_add(x, old);
    FAILS(ad_tape_end(tape), AD_ERROR_STALE, "recording");
    FAILS(try_compile(tape, AD_SPANS({&x, 1}), AD_SPANS({&x, 1})), AD_ERROR_STALE, "recording");
}

TEST(program_compile, null_arguments_are_refused)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(1);
    OK(ad_tape_end(tape));
    const ad_span span = {&x, 1};
    ad_program_free(NULL);
    FAILS(try_compile(NULL, &span, 1, &span, 1), AD_ERROR_ARGUMENT, "NULL");
    FAILS(try_compile(tape, NULL, 1, &span, 1), AD_ERROR_ARGUMENT, "NULL");
    FAILS(try_compile(tape, &span, 1, NULL, 1), AD_ERROR_ARGUMENT, "NULL");
    FAILS(try_compile(tape, AD_SPANS({NULL, 1}), &span, 1), AD_ERROR_ARGUMENT, "NULL");
    FAILS(try_compile(tape, &span, 1, AD_SPANS({NULL, 1})), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_compile(tape, &span, 1, &span, 1, NULL, NULL), AD_ERROR_ARGUMENT, "NULL");
}

EXECUTOR_TEST(program_compile, the_most_arguments_and_results_run_and_one_more_is_refused)
{
    enum {
        MOST = AD_MAX_ARGUMENTS
    };
    ad_real x[MOST + 1], y[MOST + 1];
    ad_span arguments[MOST + 1], results[MOST + 1];
    ad_view *in[MOST], *out[MOST];
    ad_tape *tape = begun_tape();
    for (int k = 0; k <= MOST; k++) {
        x[k] = ad_input(1);
        y[k] = ad_mul(x[k], x[k]);
        arguments[k] = (ad_span){&x[k], 1};
        results[k] = (ad_span){&y[k], 1};
    }
    OK(ad_tape_end(tape));
    FAILS(try_compile(tape, arguments, MOST + 1, results, MOST), AD_ERROR_LIMIT, "32");
    FAILS(try_compile(tape, arguments, MOST, results, MOST + 1), AD_ERROR_LIMIT, "32");
    for (int k = 0; k < MOST; k++) {
        in[k] = VIEW(DOUBLES(k), AD_SHAPE(1, 1), .space = space, .adjoint = true);
        out[k] = VIEW(NULL, AD_SHAPE(1, 1), .space = space, .adjoint = true);
        OK(write_view(adjoint_view(out[k]), DOUBLES(3)));
    }
    const ad_batch_options options = {.status = status_view(space, 1)};
    OK(ad_batch_grad(compiled(tape, arguments, MOST, results, MOST), in, MOST, out, MOST,
                     &options));
    for (int k = 0; k < MOST; k++) {
        ALL_SAME(values_of(out[k]), k * k);
        ALL_SAME(adjoints_of(in[k]), 6 * k);
    }
}

EXECUTOR_TEST(program_compile, results_may_be_inputs_constants_or_repeats_and_outlive_the_tape)
{
    ad_real x[3];
    ad_tape *tape = ad_tape_new();
    OK(ad_tape_begin(tape));
    OK(ad_inputs(x, DOUBLES(1, 2, 3), 3));
    const ad_real product = ad_mul(x[0], x[1]), y[] = {product, x[1], ad_const(9), product};
    OK(ad_tape_end(tape));
    const ad_real shuffled[] = {x[2], x[1], x[0]};
    const ad_program *program = compiled(tape, AD_SPANS({shuffled, 3}), AD_SPANS({y, 4}));
    ad_tape_free(tape);
    const replay run = replay_rows(program, space, DOUBLES(NAN, 5, 7), 1, 3, 4);
    ALL_SAME(run.y, 35, 5, 9, 35);
    ALL_SAME(run.gradient, 0, 15, 10);
}

EXECUTOR_TEST(program_compile, special_constants_are_kept_bit_for_bit)
{
    const double constants[] = {INFINITY, -INFINITY, NAN, nan("0x1234"), -0.0, 0, 5e-324, 0.1};
    const size_t n = COUNT(constants);
    ad_real y[COUNT(constants) + 5];
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(-1);
    for (size_t k = 0; k < n; k++)
        y[k] = ad_select(ad_gt(x, 0), constants[k], x);
    y[n] = ad_div(x, 0.0);
    y[n + 1] = ad_div(x, -0.0);
    y[n + 2] = ad_mul(x, 5e-324);
    /* -0 + 0 is 0, so adding 0 is not the identity that adding -0 is. */
    y[n + 3] = ad_div(1, ad_add(ad_mul(x, -0.0), 0.0));
    y[n + 4] = ad_div(1, ad_add(ad_mul(x, -0.0), -0.0));
    OK(ad_tape_end(tape));
    const ad_program *program = compiled(tape, AD_SPANS({&x, 1}), AD_SPANS({y, COUNT(y)}));
    const replay run = replay_rows(program, space, DOUBLES(2), 1, 1, COUNT(y));
    cr_expect(same_bits(run.y, constants, n));
    ALL_SAME(run.y + n, INFINITY, -INFINITY, 1e-323, INFINITY, -INFINITY);
}

TEST(program_compile, numbers_from_a_passive_view_are_not_frozen_unless_they_were_copied_out)
{
    ad_view *table = VIEW(DOUBLES(2, 0, 0, 3), AD_SHAPE(2, 2));
    ad_tape *tape = new_tape();
    for (int way = 0; way < 6; way++) {
        OK(ad_tape_begin(tape));
        ad_real x = ad_input(1), factor = way == 0 ? ad_load(table, 1, 1) : ad_const(0);
        OK(way == 1   ? ad_view_sum(table, &factor)
           : way == 2 ? ad_view_dot(table, table, &factor)
           : way == 3 ? ad_view_norm(table, &factor)
           : way == 4 ? ad_logdet(table, NULL, &factor, NULL)
                      : AD_OK);
        const ad_real y = ad_mul(x, way == 5 ? ad_const(*(double *)values_of(table)) : factor);
        OK(ad_tape_end(tape));
        if (way == 5)
            OK(try_compile(tape, AD_SPANS({&x, 1}), AD_SPANS({&y, 1})));
        else
            FAILS(try_compile(tape, AD_SPANS({&x, 1}), AD_SPANS({&y, 1})), AD_ERROR_UNSUPPORTED,
                  "took numbers from a view");
    }
}
