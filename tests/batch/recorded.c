/* Batches inside a recording. Expected slopes are worked out from calculus, and are
 * model-labelled. */
#include "support/check.h"

EXECUTOR_SUITE(batch_recorded)

#define ROWS(...)                                                                                  \
    VIEW(DOUBLES(__VA_ARGS__), AD_SHAPE((int64_t)COUNT(DOUBLES(__VA_ARGS__)), 1), .space = space,  \
         .adjoint = true)
#define ONE(value, active) VIEW(DOUBLES(value), AD_SHAPE(1), .space = space, .adjoint = (active))

/* k x^2. The caller frees it. */
static ad_program *new_parabola(void)
{
    ad_tape *tape = begun_tape();
    const ad_real k = ad_input(1), x = ad_input(1), y = ad_mul(k, ad_mul(x, x));
    OK(ad_tape_end(tape));
    ad_program *program;
    OK(ad_compile(tape, AD_SPANS({&k, 1}, {&x, 1}), AD_SPANS({&y, 1}), NULL, &program));
    return program;
}

static ad_real sum_of(ad_view *view)
{
    ad_real sum;
    OK(ad_view_sum(view, &sum));
    return sum;
}

EXECUTOR_TEST(batch_recorded, slopes_pass_through_a_batch_whether_or_not_its_views_were_used_first)
{
    const ad_program *program = keep_program(new_parabola());
    for (int first = 0; first < 2; first++) {
        ad_view *k = ONE(2, true), *x = ROWS(1, 2, 3), *sum = ONE(0, true);
        ad_tape *tape = begun_tape();
        const ad_real before = first ? sum_of(x) : ad_const(0);
        OK(ad_batch_eval(program, AD_VIEWS(k, x), &sum, 1, NULL));
        const ad_real y = ad_fma(10, sum_of(sum), first ? before : sum_of(x));
        OK(ad_tape_end(tape));
        OK(ad_grad(tape, y, NULL, 0, NULL));
        SAME(ad_value(y), 286);
        ALL_SAME(adjoints_of(k), 140);
        ALL_SAME(adjoints_of(x), 41, 81, 121);
    }
}

/* k (k x^2)^2 = k^3 x^4, written over x. */
EXECUTOR_TEST(batch_recorded, a_batch_outlives_its_program_and_the_values_of_its_arguments)
{
    ad_program *program = new_parabola();
    ad_view *k = ONE(0, true), *x = ROWS(1, 2), *between = ROWS(0, 0);
    ad_tape *tape = begun_tape();
    const ad_real scale = ad_input(3);
    OK(ad_view_fill(k, scale));
    OK(ad_batch_eval(program, AD_VIEWS(k, x), &between, 1, NULL));
    OK(ad_batch_eval(program, AD_VIEWS(k, between), &x, 1, NULL));
    ad_program_free(program);
    OK(ad_view_fill(k, 0));
    const ad_real y = sum_of(x);
    OK(ad_tape_end(tape));
    SAME(slope(tape, y, scale), 27 * 17);
    ALL_SAME(adjoints_of(x), 108, 108 * 8);
    ALL_SAME(adjoints_of(between), 0, 0);
}

EXECUTOR_TEST(batch_recorded, a_batch_of_constants_ends_the_slopes_of_what_it_overwrites)
{
    const ad_program *program = keep_program(new_parabola());
    ad_view *out = ONE(0, true);
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(3);
    OK(ad_view_fill(out, x));
    OK(ad_batch_eval(program, AD_VIEWS(ONE(2, false), ONE(5, false)), &out, 1, NULL));
    const ad_real y = ad_mul(x, sum_of(out));
    OK(ad_tape_end(tape));
    SAME(slope(tape, y, x), 50);
}

static ad_real scaled_draw(const ad_real *x)
{
    return ad_mul(x[0], ad_random_uniform(0));
}

EXECUTOR_TEST(batch_recorded, the_sweep_makes_the_draws_of_the_batch_again)
{
    const ad_program *program = compiled_at(scaled_draw, DOUBLES(1), 1);
    ad_view *k = ONE(2, true), *sum = ONE(0, true);
    ad_tape *tape = begun_tape();
    OK(ad_batch_eval(program, &k, 1, &sum, 1,
                     &(ad_batch_options){.items = 700, .first_item = 512, .seed = 9}));
    const ad_real y = sum_of(sum);
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, y, NULL, 0, NULL));
    ALL_SAME(adjoints_of(k), ad_value(y) / 2);
}

typedef struct stepper {
    const ad_program *program;
    ad_view *k;
} stepper;

static int batch_step(ad_checkpoint_step *step, void *user)
{
    const stepper *s = user;
    return ad_batch_eval(s->program, AD_VIEWS(s->k, step->views[0]), step->next, 1, NULL);
}

/* Three steps give k^7 x^8. */
EXECUTOR_TEST(batch_recorded, a_checkpointed_step_may_be_a_batch)
{
    stepper s = {keep_program(new_parabola()), ONE(2, true)};
    ad_view *x = ROWS(1, 0.5);
    const ad_checkpoint_spec spec = {
        "squares", batch_step, &s, .steps = 3, .budget.snapshots = 1, .assigns_next = true};
    ad_tape *tape = begun_tape();
    OK(ad_checkpoint_loop(&spec, NULL, 0, &x, 1, NULL));
    const ad_real y = sum_of(x);
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, y, NULL, 0, NULL));
    ALL_SAME(adjoints_of(x), 1024, 8);
    ALL_SAME(adjoints_of(s.k), 448 + 1.75);
}

EXECUTOR_TEST(batch_recorded, a_batch_that_the_recording_does_not_use_leaves_it_alone)
{
    const ad_program *program = keep_program(new_parabola());
    ad_view *k = ONE(2, true), *x = ROWS(1, 2), *sum = ONE(0, false);
    ad_tape *tape = begun_tape();
    const ad_real t = ad_input(3);
    OK(ad_batch_eval(program, AD_VIEWS(k, x), &sum, 1, NULL));
    OK(ad_batch_grad(program, AD_VIEWS(k, x), &sum, 1, NULL));
    const ad_real y = ad_mul(t, *(double *)values_of(sum));
    OK(ad_tape_end(tape));
    SAME(slope(tape, y, t), 10);
    ALL_SAME(adjoints_of(x), 4, 8);
    compiled(tape, AD_SPANS({&t, 1}), AD_SPANS({&y, 1}));
}

static void parabola(const ad_real *const *arguments, ad_real *const *results, void *user)
{
    (void)user;
    results[0][0] = ad_mul(arguments[0][0], ad_powi(arguments[1][0], 2));
}

TEST(batch_recorded, a_result_whose_slopes_were_dropped_cannot_enter_the_recording)
{
    const ad_space space = AD_HOST;
    const ad_program *program = keep_program(new_parabola());
    ad_view *k = ONE(2, false), *x = ROWS(1, 2), *passive = ONE(0, false), *active = ONE(0, true);
    ad_real y;
    ad_tape *tape = begun_tape();
    OK(ad_batch_eval(program, AD_VIEWS(k, x), &passive, 1, NULL));
    FAILS(ad_view_sum(passive, &y), AD_ERROR_STATE, "a batch is not recorded");
    FAILS(ad_tape_end(tape), AD_ERROR_STATE, "a batch is not recorded");

    OK(ad_tape_begin(tape));
    ad_view *onward = ONE(0, false);
    OK(ad_batch_eval(program, AD_VIEWS(k, x), &passive, 1, NULL));
    OK(ad_batch_eval(program, AD_VIEWS(k, passive), &onward, 1, NULL));
    FAILS(ad_view_sum(onward, &y), AD_ERROR_STATE, "a batch is not recorded");
    ad_tape_end(tape);

    OK(ad_tape_begin(tape));
    OK(ad_batch_grad(program, AD_VIEWS(k, x), &passive, 1, NULL));
    SAME(ad_peek(sum_of(passive)), 10);
    FAILS(ad_view_sum(x, &y), AD_ERROR_STATE, "a batch is not recorded");
    ad_tape_end(tape);

    OK(ad_tape_begin(tape));
    ad_model *model = new_model(parabola, NULL, AD_WIDTHS(1, 1), 1, 0);
    OK(ad_model_eval(model, AD_VIEWS(k, x), &active, 1, NULL));
    FAILS(ad_view_sum(active, &y), AD_ERROR_STATE, "a batch is not recorded");
    ad_tape_end(tape);
}

static ad_real positive_part(const ad_real *x)
{
    return ad_is_gt(x[0], 0) ? x[0] : ad_const(0);
}

TEST(batch_recorded, the_tape_keeps_a_refusal_but_not_a_divergence_that_it_has_no_part_in)
{
    const ad_program *program = compiled_at(positive_part, DOUBLES(1), 1);
    ad_view *x = VIEW(DOUBLES(-1), AD_SHAPE(1)), *y = VIEW(NULL, AD_SHAPE(1));
    ad_view *wide = VIEW(NULL, AD_SHAPE(2));
    ad_tape *tape = begun_tape();
    FAILS(ad_batch_eval(program, &x, 1, &y, 1, NULL), AD_ERROR_DIVERGED, "left the recorded path");
    OK(ad_tape_end(tape));
    OK(ad_tape_begin(tape));
    ad_batch_eval(program, &x, 1, &wide, 1, NULL);
    FAILS(ad_tape_end(tape), AD_ERROR_SHAPE, "columns");
    OK(ad_tape_begin(tape));
    ad_model_eval(new_model(parabola, NULL, AD_WIDTHS(1, 1), 1, 0), AD_VIEWS(x, x), &wide, 1, NULL);
    FAILS(ad_tape_end(tape), AD_ERROR_SHAPE, "columns");
}

static void run_batch(const ad_real *index, void *program)
{
    (void)index;
    ad_view *x = VIEW(NULL, AD_SHAPE(1)), *y = VIEW(NULL, AD_SHAPE(1));
    ad_batch_eval(program, &x, 1, &y, 1, NULL);
}

TEST(batch_recorded, a_body_cannot_hold_a_batch)
{
    ad_program *program = compiled_at(positive_part, DOUBLES(1), 1);
    FAILS(ad_parallel_for(AD_BOX({0, 2}), run_batch, program, NULL), AD_ERROR_STATE, "a batch");
}

TEST(batch_recorded, slopes_pass_through_an_offloaded_batch_on_cuda)
{
    require_gpu();
    const ad_space space = AD_HOST;
    ad_view *k = ONE(2, true), *x = ROWS(1, 2, 3), *y = ROWS(0, 0, 0);
    const ad_program *program = keep_program(new_parabola());
    ad_tape *tape = begun_tape();
    OK(ad_batch_eval(program, AD_VIEWS(k, x), &y, 1, &(ad_batch_options){.offload = true}));
    const ad_real sum = ad_mul(10, sum_of(y));
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, sum, NULL, 0, NULL));
    ALL_SAME(adjoints_of(k), 140);
    ALL_SAME(adjoints_of(x), 40, 80, 120);
}
