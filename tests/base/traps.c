/* With traps on, arithmetic that is clean in plain C must be clean here. A trap ends the test. */
#include "support/check.h"
#include "support/edges.h"

#include <fenv.h>
#include <float.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum {
    TRAPS = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW,
    ITEMS = 1001 /* so that the last vector has spare lanes */
};

static void turn_traps_on(void)
{
    feclearexcept(FE_ALL_EXCEPT);
    if (feenableexcept(TRAPS) < 0)
        cr_skip_test("this processor cannot trap");
}

static sigjmp_buf after_trap;

static void leave_trap(int signal)
{
    siglongjmp(after_trap, signal);
}

static bool traps(const operation *op, const ad_real *x, int n)
{
    cr_assert_neq(signal(SIGFPE, leave_trap), SIG_ERR);
    const bool trapped = sigsetjmp(after_trap, true) != 0;
    if (!trapped) {
        turn_traps_on();
        op->by_function(x, n);
    }
    fedisableexcept(TRAPS);
    return trapped;
}

TEST(base_traps, an_operation_traps_for_its_value_and_never_for_a_slope)
{
    size_t count;
    const edge *rows = load_edges(&count);
    begun_tape();
    for (const edge *row = rows; row < rows + count; row++) {
        const ad_real x[] = {ad_input(row->x[0]), ad_input(row->x[1]), ad_input(row->x[2])};
        const double value = ad_peek(row->op->by_function(x, row->n));
        if (isfinite(value))
            cr_expect(!traps(row->op, x, row->n), "%s:%d traps", row->file, row->line);
        else if (!strcmp(row->op->name, "log") && row->x[0] <= 0)
            cr_expect(traps(row->op, x, row->n), "%s:%d does not trap", row->file, row->line);
    }
}

/* Operations skip the trap mask between powers of two, so a wrong bound shows beside one. */
TEST(base_traps, no_slope_traps_beside_a_power_of_two)
{
    const double sizes[] = {0x1p-32, 0.5, 1, 2, 16, 32, 256, 512, 1024, 0x1p32};
    double points[4 * COUNT(sizes)];
    for (size_t i = 0; i < COUNT(points); i++)
        points[i] = (i & 1 ? -1 : 1) * nextafter(sizes[i / 4], i & 2 ? 0 : sizes[i / 4]);
    size_t count;
    const edge *rows = load_edges(&count);
    begun_tape();
    for (size_t r = 0; r < count; r++) {
        const operation *op = rows[r].op;
        if (r > 0 && op == rows[r - 1].op)
            continue;
        for (size_t i = 0; i < COUNT(points); i++)
            for (size_t j = 0; j < (op->arity > 1 ? COUNT(points) : 1); j++) {
                const ad_real x[] = {ad_input(points[i]), ad_input(points[j]), ad_input(1)};
                if (isfinite(ad_peek(op->by_function(x, 15))) && traps(op, x, 15))
                    cr_expect_fail("%s traps at %a, %a", op->name, points[i], points[j]);
            }
    }
}

#ifdef __x86_64__
TEST(base_traps, the_trap_for_subnormal_operands_is_held_too)
{
    const unsigned usual = __builtin_ia32_stmxcsr(), subnormal_mask = 1 << 8;
    __builtin_ia32_ldmxcsr(usual & ~subnormal_mask);
    const ad_real angle = ad_asin(0);
    const unsigned after = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(usual);
    SAME(ad_value(angle), 0);
    cr_expect_eq(after & subnormal_mask, 0);
}
#endif

TEST(base_traps, a_tiny_constant_divisor_does_not_trap)
{
    turn_traps_on();
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(3), y = ad_div(x, 0x1p-600);
    OK(ad_tape_end(tape));
    SAME(slope(tape, y, x), 0x1p600);
}

/* At 0, the unused side of the select has an infinite slope. The bound overflows in a sweep. */
static ad_real guarded_root(const ad_real *x)
{
    const ad_real root = ad_select(ad_gt(x[0], 0), ad_sqrt(x[0]), 0);
    const ad_real terms[] = {ad_mul(4, ad_fmin(root, DBL_MAX)), ad_const(-INFINITY)};
    return ad_add(ad_logsumexp(terms, 2), ad_div(1, ad_add(x[0], 1)));
}

TEST(base_traps, sweeps_and_workspaces_do_not_trap)
{
    turn_traps_on();
    ad_tape *tape = begun_tape();
    const ad_real x[] = {ad_input(0), ad_input(4)};
    const ad_real y = ad_add(guarded_root(&x[0]), guarded_root(&x[1]));
    OK(ad_tape_end(tape));
    double gradient[2], derivative;
    OK(ad_grad(tape, y, x, 2, gradient));
    ALL_NEAR(gradient, DOUBLES(-1, 0.96), 2, 1e-15);
    OK(ad_jvp(tape, x, DOUBLES(1, 1), 2, &y, 1, 1, &derivative));
    NEAR(derivative, -0.04, 1e-14);

    ad_program *hessian;
    ad_workspace *workspace;
    OK(ad_program_hessian(compiled_at(guarded_root, DOUBLES(4), 1),
                          &(ad_derive_options){.highest_only = true}, &hessian));
    OK(ad_workspace_new(keep_program(hessian), &workspace));
    OK(ad_workspace_eval(workspace, AD_ARGUMENTS(DOUBLES(0)), AD_RESULTS(&derivative)));
    ad_workspace_free(workspace);
    SAME(derivative, 2);
    cr_expect_eq(fegetexcept(), TRAPS);
}

TEST(base_traps, batches_do_not_trap_interpreted_or_compiled)
{
    turn_traps_on();
    const char *const tiers[] = {"never", "always"};
    for (size_t t = 0; t < COUNT(tiers); t++) {
        cr_assert_eq(setenv("ADTAPE_COMPILE", tiers[t], 1), 0);
        const replay run = replay_rows(compiled_at(guarded_root, DOUBLES(4), 1), AD_HOST,
                                       counting(ITEMS), ITEMS, 1, 1);
        OK(run.status);
        ALL_NEAR(DOUBLES(run.gradient[0], run.gradient[4]), DOUBLES(-1, 0.96), 2, 1e-15);
    }
    cr_expect_eq(fegetexcept(), TRAPS);
}

static void root_of_element(const ad_real *i, ad_real *terms, void *view)
{
    const ad_real x = ad_load(view, i[0]);
    terms[0] = guarded_root(&x);
}

TEST(base_traps, loops_do_not_trap_and_the_workers_that_they_start_do)
{
    turn_traps_on();
    const int64_t n = 100001;
    ad_view *x = VIEW(counting((size_t)n), AD_SHAPE(n), .adjoint = true);
    ad_tape *tape = begun_tape();
    OK(ad_input_view(x));
    ad_real sum;
    OK(ad_parallel_reduce(AD_BOX({0, n}), root_of_element, x, AD_REDUCTIONS(AD_SUM),
                          &(ad_loop_options){.threads = 2}, &sum));
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, sum, NULL, 0, NULL));
    const double *gradient = adjoints_of(x);
    ALL_NEAR(DOUBLES(gradient[0], gradient[4]), DOUBLES(-1, 0.96), 2, 1e-15);
    int trapping = 0;
#pragma omp parallel num_threads(2) reduction(+ : trapping)
    trapping += fegetexcept() == TRAPS;
    cr_expect_eq(trapping, 2);
}

/* The gradient of log det A + |A^-1 b| for A = diag(2, 4) and b = (6, 16). */
TEST(base_traps, linear_algebra_does_not_trap)
{
    turn_traps_on();
    ad_view *a = VIEW(DOUBLES(2, 0, 0, 4), AD_SHAPE(2, 2), .adjoint = true);
    ad_view *b = VIEW(DOUBLES(6, 16), AD_SHAPE(2)), *x = VIEW(NULL, AD_SHAPE(2), .adjoint = true);
    ad_tape *tape = begun_tape();
    OK(ad_input_view(a));
    ad_real logdet, norm;
    OK(ad_solve(x, a, b, NULL));
    OK(ad_logdet(a, NULL, &logdet, NULL));
    OK(ad_view_norm(x, &norm));
    const ad_real y = ad_add(logdet, norm);
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, y, NULL, 0, NULL));
    ALL_NEAR(adjoints_of(a), DOUBLES(0.5 - 0.9, -1.2, -0.6, 0.25 - 0.8), 4, 1e-14);
    cr_expect_eq(fegetexcept(), TRAPS);
}

static int report_traps(const double *x, size_t n, double *y, size_t m, void *user)
{
    (void)x, (void)n, (void)m, (void)user;
    *y = fegetexcept();
    return 0;
}

static int pull_nothing(const double *x, double *x_adjoint, size_t n, const double *y,
                        const double *y_adjoint, size_t m, void *user)
{
    (void)x, (void)n, (void)y, (void)y_adjoint, (void)m, (void)user;
    *x_adjoint = 0;
    return 0;
}

static ad_real traps_in_callback(const ad_real *x)
{
    ad_real y;
    OK(ad_external(&(ad_external_spec){"traps", report_traps, pull_nothing, .replayable = true}, x,
                   1, &y, 1));
    return y;
}

TEST(base_traps, callbacks_run_with_the_callers_traps_on_every_thread)
{
    const ad_program *program = compiled_at(traps_in_callback, DOUBLES(1), 1);
    ad_view *x = VIEW(counting(ITEMS), AD_SHAPE(ITEMS, 1)), *sum = VIEW(NULL, AD_SHAPE(1));
    const ad_batch_options options = {.threads = 2};
    OK(ad_batch_eval(program, AD_VIEWS(x), AD_VIEWS(sum), &options));
    ALL_SAME(values_of(sum), 0);
    turn_traps_on();
    OK(ad_batch_eval(program, AD_VIEWS(x), AD_VIEWS(sum), &options));
    ALL_SAME(values_of(sum), ITEMS * TRAPS);
}
