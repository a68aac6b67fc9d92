/* Workspaces, which evaluate a program at one point. */
#include "program/derived.h"
#include "tape/rules/specs.h"

static ad_workspace *workspace_of(const ad_program *program)
{
    ad_workspace *workspace;
    OK(ad_workspace_new(program, &workspace));
    return workspace;
}

static ad_real logarithm_below_10(const ad_real *x)
{
    return ad_is_lt(x[0], 10) ? ad_log(x[0]) : x[0];
}

TEST(point, a_solver_can_back_off_from_a_domain_error_or_a_failed_guard)
{
    ad_workspace *w = workspace_of(compiled_at(logarithm_below_10, DOUBLES(2), 1));
    double y = 0;
    FAILS(ad_workspace_eval(w, AD_ARGUMENTS(DOUBLES(11)), AD_RESULTS(&y)), AD_ERROR_DIVERGED,
          "path");
    SAME(y, NAN);
    FAILS(ad_workspace_eval(w, AD_ARGUMENTS(DOUBLES(-1)), AD_RESULTS(&y)), AD_ERROR_NUMERIC,
          "domain");
    FAILS(ad_workspace_eval(w, AD_ARGUMENTS(DOUBLES(0)), AD_RESULTS(&y)), AD_ERROR_NUMERIC, "-inf");
    OK(ad_workspace_eval(w, AD_ARGUMENTS(DOUBLES(3)), AD_RESULTS(&y)));
    SAME(y, log(3));
    ad_workspace_free(w);
}

TEST(point, a_result_may_overwrite_an_argument_or_be_left_out)
{
    ad_workspace *w = workspace_of(problem_71());
    release_fixtures();
    double x[] = {1, 2, 3, 4};
    OK(ad_workspace_eval(w, AD_ARGUMENTS(x, DOUBLES(NAN)), AD_RESULTS(NULL, x)));
    ALL_SAME(x, 24, 30, 3, 4);
    ad_workspace_free(w);
}

static ad_real guarded_polar(const ad_real *x)
{
    const ad_external_spec spec = polar_spec(true);
    ad_real y[2] = {0};
    if (ad_is_gt(ad_exp(ad_mul(x[0], 2)), 1))
        ad_external(&spec, x, 2, y, 2);
    return y[0];
}

TEST(point, a_guard_keeps_a_users_function_in_its_domain_and_its_failure_is_reported)
{
    const ad_program *guarded = compiled_at(guarded_polar, DOUBLES(1, 1), 2);
    SAME(*results_with(AD_ERROR_DIVERGED, guarded, AD_ARGUMENTS(DOUBLES(-1, 0))), NAN);
    SAME(*results_with(AD_ERROR_CALLBACK, polar_program(), AD_ARGUMENTS(DOUBLES(-1, 0))), NAN);
    SAME(*AT(guarded, DOUBLES(3, 0)), 3);
}

TEST(point, bad_calls_are_refused)
{
    ad_workspace *w;
    double y[2];
    FAILS(ad_workspace_new(NULL, &w), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_workspace_eval(w, NULL, 0, NULL, 0), AD_ERROR_ARGUMENT, "NULL");
    w = workspace_of(problem_71());
    FAILS(ad_workspace_eval(w, AD_ARGUMENTS(y), AD_RESULTS(y, y)), AD_ERROR_SHAPE, "has 2 and 2");
    FAILS(ad_workspace_eval(w, AD_ARGUMENTS(filled(4, 1), NULL), AD_RESULTS(y, y)),
          AD_ERROR_ARGUMENT, "argument 1");
    ad_workspace_free(w);
}

TEST(point, a_declared_array_that_is_too_short_is_refused_before_anything_is_written)
{
    ad_workspace *w = workspace_of(problem_71());
    double x[] = {1, 2, 3, 4}, p = 1, f = 7, g[] = {7, 7}, longer[5];
    FAILS(ad_workspace_eval(w, AD_ARGUMENTS(x, &p), AD_RESULTS(g, &f)), AD_ERROR_SHAPE,
          "result 1 holds 1 numbers, but the program's has 2");
    FAILS(ad_workspace_eval(w, AD_ARGUMENTS(&x[1], &p), AD_RESULTS(&f, g)), AD_ERROR_SHAPE,
          "argument 0 holds 3");
    FAILS(ad_workspace_eval(w, AD_ARGUMENTS(x, &p), AD_RESULTS(NULL, &f)), AD_ERROR_SHAPE,
          "result 1 holds 1");
    ALL_SAME(g, 7, 7);
    OK(ad_workspace_eval(w, AD_ARGUMENTS(x, (double[]){1, 0}), AD_RESULTS(longer, longer + 3)));
    ALL_SAME(longer + 3, 24, 30);
    OK(ad_workspace_eval(w, (const double *[]){x, &p}, 2, (double *[]){&f, g}, 2));
    ALL_SAME(g, 24, 30);
    ad_workspace_free(w);
}

#define EIGHT(x) x, x, x, x, x, x, x, x

TEST(point, the_last_array_of_the_longest_list_is_measured)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(1), y[] = {ad_sin(x), ad_cos(x)};
    OK(ad_tape_end(tape));
    ad_span spans[AD_MAX_ARGUMENTS];
    for (size_t r = 0; r < AD_MAX_ARGUMENTS; r++)
        spans[r] = (ad_span){y, r + 1 < AD_MAX_ARGUMENTS ? 1 : 2};
    ad_workspace *w = workspace_of(compiled(tape, AD_SPANS({&x, 1}), spans, AD_MAX_ARGUMENTS));
    double at = 0, f;
    FAILS(ad_workspace_eval(w, AD_ARGUMENTS(&at),
                            AD_RESULTS(EIGHT(NULL), EIGHT(&f), EIGHT(&f), EIGHT(&f))),
          AD_ERROR_SHAPE, "result 31 holds 1");
    ad_workspace_free(w);
}

TEST(point, a_stated_width_must_be_the_programs)
{
    ad_workspace *w = workspace_of(problem_71());
    double x[] = {1, 2, 3, 4}, p = 1, g[] = {7, 7, 7};
    FAILS(ad_workspace_eval_sized(w, AD_SIZED_ARGUMENTS({x, 4}, {&p, 1}),
                                  AD_SIZED_RESULTS({NULL, 0}, {g, 3})),
          AD_ERROR_SHAPE, "result 1 holds 3");
    FAILS(ad_workspace_eval_sized(w, AD_SIZED_ARGUMENTS({x, 3}, {&p, 1}),
                                  AD_SIZED_RESULTS({NULL, 0}, {g, 2})),
          AD_ERROR_SHAPE, "argument 0 holds 3");
    ALL_SAME(g, 7, 7, 7);
    OK(ad_workspace_eval_sized(w, AD_SIZED_ARGUMENTS({x, 4}, {&p, 1}),
                               AD_SIZED_RESULTS({NULL, 0}, {g, 2})));
    ALL_SAME(g, 24, 30, 7);
    ad_workspace_free(w);
}

/* Copies its operand, after it has tried to run the workspace that `user` points to, if any. */
static int run_again(const double *x, size_t n, double *y, size_t m, void *user)
{
    (void)n, (void)m;
    ad_workspace *workspace = *(ad_workspace **)user;
    double result;
    if (workspace)
        FAILS(ad_workspace_eval(workspace, AD_ARGUMENTS(DOUBLES(5)), AD_RESULTS(&result)),
              AD_ERROR_STATE, "already running");
    *y = *x;
    return 0;
}

static int pull_copy(const double *x, double *x_adjoint, size_t n, const double *y,
                     const double *y_adjoint, size_t m, void *user)
{
    (void)x, (void)n, (void)y, (void)m, (void)user;
    *x_adjoint = *y_adjoint;
    return 0;
}

TEST(point, a_workspace_that_is_running_refuses_a_second_call)
{
    ad_workspace *workspace = NULL;
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(1);
    ad_real y;
    OK(ad_external(
        &(ad_external_spec){"again", run_again, pull_copy, &workspace, .replayable = true}, &x, 1,
        &y, 1));
    OK(ad_tape_end(tape));
    OK(ad_workspace_new(compiled(tape, AD_SPANS({&x, 1}), AD_SPANS({&y, 1})), &workspace));
    double result;
    OK(ad_workspace_eval(workspace, AD_ARGUMENTS(DOUBLES(3)), AD_RESULTS(&result)));
    ad_workspace_free(workspace);
    SAME(result, 3);
}
