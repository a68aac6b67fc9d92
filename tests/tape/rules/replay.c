/* Users' rules away from the recorded point: right, or refused by name. */
#include "specs.h"

EXECUTOR_SUITE(rule_replay)

static ad_real sine_by_rule(const ad_real *x)
{
    return ad_rule(ad_sin(*x), x, (ad_real[]){ad_cos(*x)}, 1);
}

EXECUTOR_TEST(rule_replay, a_rule_recomputes_its_value_and_its_partial)
{
    const replay run =
        replay_rows(compiled_at(sine_by_rule, DOUBLES(1), 1), space, DOUBLES(2), 1, 1, 1);
    NEAR(run.y[0], sin(2), 1e-15);
    NEAR(run.gradient[0], cos(2), 1e-15);
}

/* The value's own slopes, which are infinite at 0, must not count. */
static ad_real overruled(const ad_real *x)
{
    return ad_rule(ad_sqrt(ad_mul(x[0], x[1])), x, (ad_real[]){ad_mul(10, x[1]), ad_const(-3)}, 2);
}

EXECUTOR_TEST(rule_replay, a_rule_has_the_slopes_it_gives_and_no_others)
{
    const replay run =
        replay_rows(compiled_at(overruled, DOUBLES(1, 1), 2), space, DOUBLES(2, 8, 0, 5), 2, 2, 1);
    ALL_SAME(run.y, 4, 0);
    ALL_SAME(run.gradient, 80, -3, 50, -3);
}

static ad_real root_of(const ad_real *x, bool replayable)
{
    const ad_implicit_spec spec = square_root_spec(replayable);
    ad_real root;
    OK(ad_implicit(&spec, x, 1, &root, 1));
    return root;
}

static ad_real replayable_root(const ad_real *x)
{
    return root_of(x, true);
}

static ad_real product_of_polar(const ad_real *x, bool replayable)
{
    const ad_external_spec spec = polar_spec(replayable);
    ad_real y[2];
    OK(ad_external(&spec, (ad_real[]){ad_mul(2, x[0]), x[1]}, 2, y, 2));
    return ad_add(ad_mul(y[0], y[1]), x[0]);
}

static ad_real replayable_polar(const ad_real *x)
{
    return product_of_polar(x, true);
}

static ad_status run_once(const ad_program *program, ad_space space, const double *x, int64_t n)
{
    ad_view *in = VIEW(x, AD_SHAPE(1, n), .space = space, .adjoint = true);
    ad_view *out = VIEW(NULL, AD_SHAPE(1, 1), .space = space);
    return ad_batch_grad(program, AD_VIEWS(in), AD_VIEWS(out), NULL);
}

EXECUTOR_TEST(rule_replay, a_root_is_solved_again_on_the_cpu_and_refused_on_the_gpu)
{
    const ad_program *program = compiled_at(replayable_root, DOUBLES(4), 1);
    if (space == AD_CUDA) {
        FAILS(run_once(program, space, DOUBLES(9), 1), AD_ERROR_UNSUPPORTED, "newton");
        return;
    }
    const replay run = replay_rows(program, space, DOUBLES(9), 1, 1, 1);
    NEAR(run.y[0], 3, 1e-15);
    NEAR(run.gradient[0], 1.0 / 6, 1e-15);
}

EXECUTOR_TEST(rule_replay, an_external_is_called_again_on_the_cpu_and_refused_on_the_gpu)
{
    const ad_program *program = compiled_at(replayable_polar, DOUBLES(1, 1), 2);
    if (space == AD_CUDA) {
        FAILS(run_once(program, space, DOUBLES(3, 0.5), 2), AD_ERROR_UNSUPPORTED, "polar");
        return;
    }
    const replay run = replay_rows(program, space, DOUBLES(3, 0.5), 1, 2, 1);
    NEAR(run.y[0], 18 * sin(1) + 3, 1e-14);
    ALL_NEAR(run.gradient, DOUBLES(12 * sin(1) + 1, 36 * cos(1)), 2, 1e-14);
}

TEST(rule_replay, a_root_outlives_its_tape_and_replays_for_many_items)
{
    enum {
        ITEMS = 3001
    };
    ad_tape *tape = ad_tape_new();
    OK(ad_tape_begin(tape));
    const ad_real x = ad_input(4), root = replayable_root(&x);
    OK(ad_tape_end(tape));
    const ad_program *program = compiled(tape, AD_SPANS({&x, 1}), AD_SPANS({&root, 1}));
    ad_tape_free(tape);

    const double *at = uniform(ITEMS, 1, 100);
    double *want = filled(ITEMS, 0);
    for (size_t i = 0; i < ITEMS; i++)
        want[i] = 0.5 / sqrt(at[i]);
    ad_view *in = VIEW(at, AD_SHAPE(ITEMS, 1), .adjoint = true);
    ad_view *out = VIEW(NULL, AD_SHAPE(ITEMS, 1));
    OK(ad_batch_grad(program, AD_VIEWS(in), AD_VIEWS(out), &(ad_batch_options){.threads = 4}));
    ALL_NEAR(adjoints_of(in), want, ITEMS, 1e-14);
}

static int counted_root(const double *x, size_t n, double *root, size_t m, void *calls)
{
    ++*(int *)calls;
    return square_root_spec(true).solve(x, n, root, m, NULL);
}

TEST(rule_replay, items_with_equal_operands_share_a_root_and_keep_their_own_slopes)
{
    enum {
        ITEMS = 2000,
        RUN = 50
    };
    int calls = 0;
    ad_implicit_spec spec = square_root_spec(true);
    spec.solve = counted_root;
    spec.user = &calls;
    ad_tape *tape = begun_tape();
    ad_real x[2], root;
    OK(ad_inputs(x, DOUBLES(4, 1), 2));
    OK(ad_implicit(&spec, x, 1, &root, 1));
    const ad_real y = ad_mul(root, x[1]);
    OK(ad_tape_end(tape));
    const ad_program *program = compiled(tape, AD_SPANS({x, 2}), AD_SPANS({&y, 1}));

    double at[ITEMS][2], want[ITEMS][2];
    for (int i = 0; i < ITEMS; i++) {
        const int run = 1 + i / RUN;
        at[i][0] = run * run;
        at[i][1] = i % RUN;
        want[i][0] = 0.5 * at[i][1] / run;
        want[i][1] = run;
    }
    ad_view *in = VIEW(at, AD_SHAPE(ITEMS, 2), .adjoint = true);
    OK(ad_batch_grad(program, AD_VIEWS(in), AD_VIEWS(VIEW(NULL, AD_SHAPE(1))),
                     &(ad_batch_options){.threads = 1}));
    ALL_NEAR(adjoints_of(in), (const double *)want, sizeof want / sizeof(double), 1e-14);
    cr_expect_lt(calls, ITEMS / 10);
}

TEST(rule_replay, a_failed_callback_fails_the_batch_by_name)
{
    const ad_program *polar = compiled_at(replayable_polar, DOUBLES(1, 1), 2);
    FAILS(run_once(polar, AD_HOST, DOUBLES(-1, 1), 2), AD_ERROR_CALLBACK, "\"polar\" returned 7");
    FAILS(run_once(compiled_at(replayable_root, DOUBLES(4), 1), AD_HOST, DOUBLES(-1), 1),
          AD_ERROR_CALLBACK, "\"newton\" returned 3");
}

static ad_real guarded_root(const ad_real *x)
{
    return ad_is_gt(*x, 0) ? replayable_root(x) : ad_const(0);
}

TEST(rule_replay, a_guard_keeps_a_solver_from_inputs_that_it_was_never_given)
{
    const replay run =
        replay_rows(compiled_at(guarded_root, DOUBLES(4), 1), AD_HOST, DOUBLES(9, -1), 2, 1, 1);
    cr_expect_eq(run.status, AD_ERROR_DIVERGED);
    ALL_SAME(run.y, 3, NAN);
}

static ad_status compile_at_4(scalar_function function)
{
    ad_tape *tape = begun_tape();
    ad_real x[2];
    OK(ad_inputs(x, DOUBLES(4, 4), 2));
    const ad_real y = function(x);
    OK(ad_tape_end(tape));
    ad_program *program;
    const ad_status status = ad_compile(tape, AD_SPANS({x, 2}), AD_SPANS({&y, 1}), NULL, &program);
    ad_program_free(program);
    return status;
}

static ad_real private_root(const ad_real *x)
{
    return root_of(x, false);
}

static ad_real private_polar(const ad_real *x)
{
    return product_of_polar(x, false);
}

static ad_real private_polar_of_constants(const ad_real *x)
{
    return ad_mul(*x, product_of_polar((ad_real[]){ad_const(1), ad_const(2)}, false));
}

TEST(rule_replay, a_function_that_is_not_replayable_is_refused_by_name)
{
    FAILS(compile_at_4(private_root), AD_ERROR_UNSUPPORTED, "newton");
    FAILS(compile_at_4(private_polar), AD_ERROR_UNSUPPORTED, "polar");
    FAILS(compile_at_4(private_polar_of_constants), AD_ERROR_UNSUPPORTED, "polar");
}

static ad_real condensed(const ad_real *x, ad_real (*function)(ad_real))
{
    OK(ad_preaccumulate_begin("stretch"));
    ad_real y = function(*x);
    OK(ad_preaccumulate_end(&y, 1));
    return y;
}

static ad_real condensed_root(const ad_real *x)
{
    return condensed(x, ad_sqrt);
}

static ad_real condensed_floor(const ad_real *x)
{
    return condensed(x, ad_floor);
}

static ad_real branch_inside(const ad_real *x)
{
    OK(ad_preaccumulate_begin("stretch"));
    const bool small = ad_is_lt(*x, 5);
    OK(ad_preaccumulate_end(NULL, 0));
    return small ? *x : ad_neg(*x);
}

static ad_real read_after_the_end(const ad_real *x)
{
    OK(ad_preaccumulate_begin("stretch"));
    const ad_real square = ad_mul(*x, *x);
    OK(ad_preaccumulate_end(NULL, 0));
    return ad_mul(*x, ad_value(square));
}

TEST(rule_replay, whatever_depends_on_a_preaccumulation_is_refused_by_name)
{
    FAILS(compile_at_4(condensed_root), AD_ERROR_UNSUPPORTED, "stretch");
    FAILS(compile_at_4(condensed_floor), AD_ERROR_UNSUPPORTED, "stretch");
    FAILS(compile_at_4(branch_inside), AD_ERROR_UNSUPPORTED, "stretch");
    FAILS(compile_at_4(read_after_the_end), AD_ERROR_UNSUPPORTED, "stretch");
}
