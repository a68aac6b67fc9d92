/* A step may use any operation, and what it computes leaves it only through the state. */
#include "support/check.h"

EXECUTOR_SUITE(checkpoint_operations)

enum {
    STEPS = 7
};

typedef enum operation {
    OF_A_SCALAR,
    OF_A_PARAMETER,
    FUSED,
    RULE,
    EXTERNAL,
    IMPLICIT,
    PREACCUMULATED,
    LOAD,
    SUM,
    NORM,
    LOGSUMEXP,
    MAXIMUM,
    LOGDET,
    OF_A_MIRROR,
    INNER_LOOP,
    OPERATION_COUNT
} operation;

typedef struct plant {
    operation operation;
    ad_real gain;
    ad_view *weights;
    bool caches; /* step 0 computes `term` for all steps */
    bool stops;  /* so the loop records no step */
    ad_real term;
} plant;

static int cube(const double *x, size_t n, double *y, size_t m, void *user)
{
    (void)n, (void)m, (void)user;
    y[0] = x[0] * x[0] * x[0];
    return 0;
}

static int pull_cube(const double *x, double *x_adjoint, size_t n, const double *y,
                     const double *y_adjoint, size_t m, void *user)
{
    (void)n, (void)y, (void)m, (void)user;
    x_adjoint[0] = 3 * x[0] * x[0] * y_adjoint[0];
    return 0;
}

static void miss_cube(const ad_real *x, size_t n, const ad_real *root, ad_real *residuals, size_t m,
                      void *user)
{
    (void)n, (void)m, (void)user;
    residuals[0] = ad_sub(root[0], ad_powi(x[0], 3));
}

static void load_element(const ad_real *index, ad_real *terms, void *view)
{
    terms[0] = ad_load_at(view, index, 2);
}

static int take_sine(ad_checkpoint_step *step, void *user)
{
    (void)user;
    step->scalars[0] = ad_sin(step->scalars[0]);
    return 0;
}

static ad_real term_of(const plant *p, ad_real x, ad_view *field)
{
    ad_real y = x;
    ad_view *copy = NULL;
    switch (p->operation) {
    case OF_A_SCALAR:
        return ad_mul(x, x);
    case OF_A_PARAMETER:
        return ad_div(p->gain, 3);
    case FUSED:
        return ad_dot(&x, &p->gain, 1);
    case RULE:
        return ad_rule(ad_const(2 * ad_value(x)), &x, &(ad_real){2, 0}, 1);
    case EXTERNAL:
        ad_external(&(ad_external_spec){"cube", cube, .pullback = pull_cube}, &p->gain, 1, &y, 1);
        break;
    case IMPLICIT:
        ad_implicit(&(ad_implicit_spec){"cube", cube, .residual = miss_cube}, &p->gain, 1, &y, 1);
        break;
    case PREACCUMULATED:
        ad_preaccumulate_begin("product");
        y = ad_mul(ad_sin(x), p->gain);
        ad_preaccumulate_end(&y, 1);
        break;
    case LOAD:
        return ad_load(field, 0, 1);
    case SUM:
        ad_input_view(p->weights);
        ad_view_sum(p->weights, &y);
        break;
    case NORM:
        ad_view_norm(field, &y);
        break;
    case LOGSUMEXP:
        ad_view_logsumexp(field, &y);
        break;
    case MAXIMUM:
        ad_parallel_reduce(AD_BOX({0, 2}, {0, 2}), load_element, field, AD_REDUCTIONS(AD_MAXIMUM),
                           NULL, &y);
        break;
    case LOGDET:
        ad_logdet(field, NULL, &y, NULL);
        break;
    case OF_A_MIRROR:
        ad_view_mirror(field, AD_HOST, &copy);
        ad_deep_copy(copy, field);
        ad_view_dot(copy, copy, &y);
        ad_view_free(copy);
        break;
    case INNER_LOOP:
        ad_checkpoint_loop(
            &(ad_checkpoint_spec){"sines", take_sine, .steps = 3, .budget.snapshots = 1}, &y, 1,
            NULL, 0, NULL);
        break;
    case OPERATION_COUNT:
        break;
    }
    return y;
}

/* Two different values, which a body must keep apart. */
static ad_real scale(const ad_real *x, void *factors)
{
    const ad_real *f = factors;
    return ad_mul(x[0], ad_fma(0.01, ad_sub(f[0], f[1]), 1));
}

static int take_step(ad_checkpoint_step *step, void *user)
{
    plant *p = user;
    if (!p->caches || step->index == 0)
        p->term = term_of(p, step->scalars[0], step->views[0]);
    step->scalars[0] = ad_sin(ad_add(step->scalars[0], p->term));
    step->last = p->stops && step->index == STEPS - 1;
    return ad_view_map(step->next[0], step->views, 1, scale, (ad_real[]){step->scalars[0], p->term},
                       NULL);
}

typedef struct run {
    ad_tape *tape;
    ad_view *field;
    ad_real inputs[2], x;
} run;

static run begin_run(plant *p, ad_space space)
{
    static const double start[] = {2, 0.5, 0.3, 1.5};
    const ad_view_spec spec = {AD_SHAPE(2, 2), .space = space, .adjoint = true};
    p->weights = new_view(start, spec);
    run r = {.field = new_view(start, spec), .tape = begun_tape()};
    r.x = r.inputs[0] = ad_input(0.4);
    p->gain = r.inputs[1] = ad_input(0.7);
    return r;
}

static ad_status loop(run *r, plant *p)
{
    return ad_checkpoint_loop(&(ad_checkpoint_spec){"plant", take_step, p,
                                                    .steps = p->stops ? 100 : STEPS,
                                                    .budget.snapshots = 2},
                              &r->x, 1, &r->field, 1, NULL);
}

/* The slopes are for the two inputs, and then the field. */
static ad_status finish(run *r, ad_real more, double *slopes)
{
    ad_real sum;
    ad_view_sum(r->field, &sum);
    const ad_real loss = ad_add(ad_add(sum, r->x), more);
    ad_tape_end(r->tape);
    const ad_status status = ad_grad(r->tape, loss, r->inputs, 2, slopes);
    return status == AD_OK ? read_view_adjoint(r->field, slopes + 2) : status;
}

EXECUTOR_TEST(checkpoint_operations, each_has_the_slopes_of_the_stored_loop)
{
    for (plant p = {0}; p.operation < OPERATION_COUNT; p.operation++) {
        double want[6], got[6];
        run r = begin_run(&p, space);
        ad_view *next = VIEW(NULL, AD_SHAPE(2, 2), .space = space, .adjoint = true);
        for (int k = 0; k < STEPS; k++) {
            OK(take_step(&(ad_checkpoint_step){k, false, &r.x, &r.field, .next = &next}, &p));
            OK(ad_deep_copy(r.field, next));
        }
        OK(finish(&r, ad_const(0), want));
        r = begin_run(&p, space);
        loop(&r, &p);
        cr_expect_eq(finish(&r, ad_const(0), got), AD_OK, "%d: %s", p.operation, ad_last_error());
        ALL_NEAR(got, want, 6, 1e-14);
    }
}

/* Its value is right on every call, so no comparison of states could find it. */
EXECUTOR_TEST(checkpoint_operations, a_value_kept_for_later_steps_is_refused)
{
    for (plant p = {.caches = true}; p.operation < OPERATION_COUNT; p.operation++)
        for (int stops = 0; stops < 2; stops++) {
            p.stops = stops;
            run r = begin_run(&p, space);
            loop(&r, &p);
            cr_expect_eq(finish(&r, ad_const(0), (double[6]){0}), AD_ERROR_STALE, "%d: %s",
                         p.operation, ad_last_error());
        }
}

TEST(checkpoint_operations, a_value_kept_for_after_the_loop_can_only_be_read)
{
    plant p = {OF_A_PARAMETER, .stops = true};
    run r = begin_run(&p, AD_HOST);
    OK(loop(&r, &p));
    SAME(ad_value(p.term), 0.7 / 3);
    FAILS(ad_grad(r.tape, p.term, r.inputs, 1, &(double){0}), AD_ERROR_STALE, "in the state");
    FAILS(finish(&r, p.term, (double[6]){0}), AD_ERROR_STALE, "in the state");
}

TEST(checkpoint_operations, with_no_recording_a_kept_value_is_a_constant)
{
    for (plant p = {0}; p.operation < OPERATION_COUNT; p.operation++) {
        run r = begin_run(&p, AD_HOST);
        OK(ad_tape_end(r.tape));
        r.x = ad_const(0.4);
        OK(loop(&r, &p));
        const double kept = ad_peek(p.term);
        cr_assert(isfinite(kept) && kept != 0, "%d: %g", p.operation, kept);

        /* A later recording accepts it, records nothing for work on it alone, and has no derivative
         * with respect to it. */
        ad_tape *tape = begun_tape();
        const ad_real x = ad_input(3), y = ad_mul(x, ad_neg(p.term));
        OK(ad_tape_end(tape));
        ad_stats stats;
        OK(ad_tape_stats(tape, NULL, &stats));
        cr_expect_eq(stats.nodes, 2);
        SAME(slope(tape, y, x), -kept);
        FAILS(ad_grad(tape, y, &p.term, 1, &(double){0}), AD_ERROR_ARGUMENT, "is a constant");
    }
}

typedef struct batched {
    ad_program *program;
    ad_view *argument, *result;
} batched;

static int replay_step(ad_checkpoint_step *step, void *user)
{
    const batched *r = user;
    ad_view *argument = r->argument ? r->argument : step->views[0];
    const ad_status status = ad_batch_eval(r->program, &argument, 1, &r->result, 1, NULL);
    return status != AD_OK || ad_deep_copy(step->next[0], r->result) != AD_OK;
}

TEST(checkpoint_operations, a_batch_cannot_hide_the_slopes_of_the_state_or_a_parameter)
{
    batched r = {.result = VIEW(NULL, AD_SHAPE(1))};
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(1), y = ad_sin(x);
    OK(ad_tape_end(tape));
    OK(ad_compile(tape, AD_SPANS({&x, 1}), AD_SPANS({&y, 1}), NULL, &r.program));
    ad_view *state = VIEW(NULL, AD_SHAPE(1), .adjoint = true);
    ad_view *parameter = VIEW(NULL, AD_SHAPE(1), .adjoint = true);
    const ad_checkpoint_spec spec = {"replay",   replay_step,           &r,
                                     .steps = 3, .budget.snapshots = 1, .assigns_next = true};
    for (int k = 0; k < 2; k++, r.argument = parameter) {
        OK(ad_tape_begin(tape));
        OK(ad_view_fill(parameter, ad_input(0.5)));
        FAILS(ad_checkpoint_loop(&spec, NULL, 0, &state, 1, NULL), AD_ERROR_STATE,
              "a batch is not recorded");
        ad_tape_end(tape);
    }
    ad_program_free(r.program);
}
