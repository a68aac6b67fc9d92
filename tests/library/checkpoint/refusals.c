/* Steps that break the rules of a checkpointed loop, and bad arguments to it. */
#include "system.h"

EXECUTOR_SUITE(checkpoint_refusals)

typedef enum fault {
    DRIFTS_IN_A_SCALAR,
    DRIFTS_IN_A_VIEW,
    DRIFTS_IN_THE_COST,
    STOPS_ELSEWHERE,
    RETURNS_FAILURE,
    IGNORES_FAILURE,
    WRITES_ITS_INPUT,
    USES_THE_STATE,
    KEEPS_A_PART,
    LEAVES_A_TAPE_OPEN
} fault;

typedef struct faulty {
    trial trial;
    fault fault;
    int64_t at; /* the step */
    ad_tape *stray;
} faulty;

static int faulty_step(ad_checkpoint_step *step, void *user)
{
    faulty *f = user;
    physics_step(step, &f->trial.system);
    if (step->index != f->at)
        return 0;
    const double drift = step->repeated ? 1e-9 : 0;
    switch (f->fault) {
    case DRIFTS_IN_A_SCALAR:
        step->scalars[1] = ad_add(step->scalars[1], drift);
        break;
    case DRIFTS_IN_A_VIEW:
        return ad_store_add(step->next[0], CELLS - 1, drift);
    case DRIFTS_IN_THE_COST:
        step->cost = ad_add(step->cost, drift);
        break;
    case STOPS_ELSEWHERE:
        step->last = step->repeated;
        break;
    case RETURNS_FAILURE:
        return 7;
    case IGNORES_FAILURE:
        ad_store(step->next[0], CELLS, 1);
        break;
    case WRITES_ITS_INPUT:
        return ad_view_fill(step->views[0], 1);
    case USES_THE_STATE:
        return ad_deep_copy(step->next[0], f->trial.field);
    case KEEPS_A_PART:
        PART(step->next[0], AD_SLICE(0, 2));
        break;
    case LEAVES_A_TAPE_OPEN:
        return ad_tape_begin(f->stray);
    }
    return 0;
}

static ad_status record(faulty *f, double tolerance)
{
    OK(trial_begin(&f->trial));
    trial_loop(&f->trial, (ad_checkpoint_spec){.step = faulty_step,
                                               .user = f,
                                               .steps = 8,
                                               .budget.snapshots = 3,
                                               .tolerance = tolerance});
    return trial_end(&f->trial);
}

EXECUTOR_TEST(checkpoint_refusals, any_step_that_does_not_repeat_itself_fails_the_sweep)
{
    faulty f = {.trial = trial_new(space, COUPLED)};
    outcome found;
    for (f.fault = DRIFTS_IN_A_SCALAR; f.fault <= STOPS_ELSEWHERE; f.fault++) {
        for (f.at = 0; f.at < 7; f.at++) {
            OK(record(&f, 0));
            FAILS(trial_sweep(&f.trial, &found), AD_ERROR_NUMERIC, "did not repeat itself");
            cr_expect(isnan(found.slopes[0]));
        }
    }
}

EXECUTOR_TEST(checkpoint_refusals, a_difference_in_views_alone_is_found_and_can_be_tolerated)
{
    faulty f = {trial_new(space, ROD), DRIFTS_IN_A_VIEW, .at = 7};
    const outcome want = stored_outcome(&f.trial, 8);
    outcome got;
    static const double tolerances[] = {0, 1e-10, 1e-8};
    for (size_t k = 0; k < COUNT(tolerances); k++) {
        OK(record(&f, tolerances[k]));
        OK(trial_sweep(&f.trial, &got)); /* which has the last step already recorded */
        const ad_status status = trial_sweep(&f.trial, &got);
        cr_expect_eq(status, tolerances[k] < 1e-9 ? AD_ERROR_NUMERIC : AD_OK, "%s",
                     ad_last_error());
    }
    check_near_outcomes(&got, &want, 1e-4);
}

static int count_calls(ad_checkpoint_step *step, void *calls)
{
    const int64_t value = (INT64_C(1) << 60) + ++*(int64_t *)calls;
    return write_view(step->next[0], &value);
}

static int write_nan(ad_checkpoint_step *step, void *user)
{
    (void)user;
    step->scalars[0] = ad_const(step->repeated ? NAN : -NAN);
    return ad_view_fill(step->next[0], step->scalars[0]);
}

EXECUTOR_TEST(checkpoint_refusals, large_integers_are_compared_exactly_and_nan_equals_nan)
{
    ad_view *whole = VIEW(NULL, AD_SHAPE(1), .space = space, .type = AD_INT64);
    ad_view *real = VIEW(NULL, AD_SHAPE(3), .space = space);
    ad_tape *tape = begun_tape();
    ad_real x = ad_input(1);
    ad_checkpoint_spec spec = {"nan", write_nan, &(int64_t){0}, .steps = 3, .budget.snapshots = 1};
    OK(ad_checkpoint_loop(&spec, &x, 1, &real, 1, NULL));
    OK(ad_grad(tape, x, NULL, 0, NULL));
    spec.step = count_calls;
    spec.tolerance = 0.1;
    OK(ad_checkpoint_loop(&spec, &x, 1, &whole, 1, NULL));
    OK(ad_tape_end(tape));
    FAILS(ad_grad(tape, x, NULL, 0, NULL), AD_ERROR_NUMERIC, "a view differs");
}

TEST(checkpoint_refusals, a_step_that_misbehaves_fails_the_loop_and_leaves_the_state)
{
    static const struct {
        fault fault;
        ad_status status;
        const char *words;
    } cases[] = {
        {RETURNS_FAILURE, AD_ERROR_CALLBACK, "the step of \"physics\" returned 7"},
        {IGNORES_FAILURE, AD_ERROR_ARGUMENT, "out of range"},
        {WRITES_ITS_INPUT, AD_ERROR_ARGUMENT, "write to `next`"},
        {USES_THE_STATE, AD_ERROR_ARGUMENT, "view 0 of the state itself"},
        {KEEPS_A_PART, AD_ERROR_ARGUMENT, "kept part of a view"},
        {LEAVES_A_TAPE_OPEN, AD_ERROR_STATE, "changed which tape is recording"},
    };
    faulty f = {trial_new(AD_HOST, COUPLED), .stray = new_tape()};
    for (size_t c = 0; c < COUNT(cases); c++)
        for (f.at = 3; f.at <= 7; f.at += 4) {
            f.fault = cases[c].fault;
            FAILS(record(&f, 0), cases[c].status, cases[c].words);
            SAME(((double *)values_of(f.trial.field))[2], sin(4));
            SAME(ad_peek(f.trial.scalars[0]), ad_peek(ad_tanh(0.7)));
        }
}

static int assign_in_parts(ad_checkpoint_step *step, void *count)
{
    for (int i = 0; i < *(int *)count; i++)
        ad_store(step->next[0], i, ad_mul(2, ad_load(step->views[0], i)));
    return 0;
}

EXECUTOR_TEST(checkpoint_refusals, a_broken_promise_to_assign_gives_nan_and_no_gradient)
{
    for (int count = 1; count <= 2; count++) {
        ad_view *x = VIEW(DOUBLES(1, 3), AD_SHAPE(2), .space = space, .adjoint = true);
        ad_tape *tape = begun_tape();
        const ad_checkpoint_spec spec = {"parts",    assign_in_parts,       &count,
                                         .steps = 3, .budget.snapshots = 2, .assigns_next = true};
        ad_real y;
        OK(ad_checkpoint_loop(&spec, NULL, 0, &x, 1, NULL));
        OK(ad_view_sum(x, &y));
        OK(ad_tape_end(tape));
        SAME(ad_value(y), count == 2 ? 32 : NAN);
        if (count == 1) {
            FAILS(ad_grad(tape, y, NULL, 0, NULL), AD_ERROR_ARGUMENT, "turn off assigns_next");
            continue;
        }
        OK(ad_grad(tape, y, NULL, 0, NULL));
        ALL_SAME(adjoints_of(x), 8, 8);
    }
}

static int halve(ad_checkpoint_step *step, void *user)
{
    (void)user;
    step->scalars[0] = ad_mul(0.5, step->scalars[0]);
    return 0;
}

#define LOOP(views, ...)                                                                           \
    ad_checkpoint_loop(&(ad_checkpoint_spec){.budget.snapshots = 1, __VA_ARGS__}, &x, 1, views, 2, \
                       NULL)

TEST(checkpoint_refusals, bad_arguments_are_named)
{
    ad_real x = ad_const(1);
    ad_view *a = VIEW(NULL, AD_SHAPE(4)), *views[] = {a, VIEW(NULL, AD_SHAPE(4))};
    FAILS(ad_checkpoint_loop(NULL, &x, 1, NULL, 0, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(LOOP(NULL, .name = "a", .step = halve), AD_ERROR_ARGUMENT, "NULL");
    FAILS(LOOP(views, .name = "a"), AD_ERROR_ARGUMENT, "NULL");
    FAILS(LOOP(views, .step = halve), AD_ERROR_ARGUMENT, "NULL");
    FAILS(LOOP(views, .name = "a", .step = halve, .user_bytes = 1), AD_ERROR_ARGUMENT, "NULL");
    FAILS(LOOP(views, .name = "a", .step = halve, .steps = -1), AD_ERROR_ARGUMENT, "negative");
    FAILS(LOOP(views, .name = "a", .step = halve, .tolerance = NAN), AD_ERROR_ARGUMENT, "toler");
    FAILS(LOOP(views, .name = "a", .step = halve, .steps = INT64_MAX), AD_ERROR_LIMIT, "2^48");
    views[1] = NULL;
    FAILS(LOOP(views, .name = "a", .step = halve), AD_ERROR_ARGUMENT, "view 1 must not be NULL");
    views[1] = PART(a, AD_SLICE(1, 2));
    FAILS(LOOP(views, .name = "a", .step = halve), AD_ERROR_ARGUMENT, "overlaps an earlier one");
    views[1] = WRAP(DOUBLES(1), NULL, AD_SHAPE(2), .layout = AD_LAYOUT_STRIDED);
    FAILS(LOOP(views, .name = "a", .step = halve), AD_ERROR_ARGUMENT, "overlaps itself");
}

TEST(checkpoint_refusals, what_cannot_hold_the_node_says_so)
{
    const ad_checkpoint_spec spec = {"halving", halve, .steps = 3, .budget.snapshots = 1};
    ad_tape *tape = begun_tape();
    ad_real start = ad_input(1), x = start;
    OK(ad_checkpoint_loop(&spec, &x, 1, NULL, 0, NULL));
    OK(ad_tape_end(tape));
    ad_program *program;
    FAILS(ad_compile(tape, AD_SPANS({&start, 1}), AD_SPANS({&x, 1}), NULL, &program),
          AD_ERROR_UNSUPPORTED, "halving");
    FAILS(ad_jvp(tape, &start, DOUBLES(1), 1, &x, 1, 1, DOUBLES(0)), AD_ERROR_UNSUPPORTED,
          "halving");

    OK(ad_tape_begin(tape));
    x = ad_input(1);
    OK(ad_preaccumulate_begin("stretch"));
    FAILS(ad_checkpoint_loop(&spec, &x, 1, NULL, 0, NULL), AD_ERROR_STATE, "preaccumulation");
}

typedef struct misplaced {
    ad_view *elsewhere; /* or NULL, for a view of the step's own */
    bool read, delivered;
} misplaced;

static int decay_elsewhere(ad_checkpoint_step *step, void *user)
{
    const misplaced *m = user;
    ad_view *own = NULL;
    if (!m->elsewhere)
        OK(ad_view_mirror(step->views[0], ad_view_describe(step->views[0])->space, &own));
    ad_view *out = own ? own : m->elsewhere;
    if (step->index == 0)
        ad_view_data(step->next[0]); /* to have its address is not to write it */
    OK(ad_deep_copy(out, step->views[0]));
    OK(ad_store_add(out, 0, -1));
    if (m->read)
        OK(ad_view_sum(out, &step->cost));
    if (m->delivered && step->index == 1)
        OK(ad_deep_copy(step->next[0], out));
    ad_view_free(own);
    return 0;
}

EXECUTOR_TEST(checkpoint_refusals, steps_that_compute_the_state_but_never_store_it_are_refused)
{
    for (int k = 0; k < 8; k++) {
        ad_view *x = VIEW(DOUBLES(1, 3), AD_SHAPE(2), .space = space, .adjoint = true);
        misplaced m = {k & 1 ? VIEW(NULL, AD_SHAPE(2), .space = space, .adjoint = true) : NULL,
                       .read = k & 2, .delivered = k & 4};
        const ad_checkpoint_spec spec = {"decay", decay_elsewhere, &m, .steps = 3,
                                         .budget.snapshots = 2};
        ad_tape *tape = begun_tape();
        ad_checkpoint_loop(&spec, NULL, 0, &x, 1, NULL);
        if (m.delivered)
            OK(ad_tape_end(tape));
        else
            FAILS(ad_tape_end(tape), AD_ERROR_ARGUMENT, "wrote next[0]");
        ALL_SAME(values_of(x), m.delivered ? 0 : 1, 3);
    }
}

static int decay_elsewhere_and_count(ad_checkpoint_step *step, void *user)
{
    step->scalars[0] = ad_add(step->scalars[0], 1);
    step->last = step->index == 2;
    return decay_elsewhere(step, user);
}

EXECUTOR_TEST(checkpoint_refusals, steps_that_only_read_the_state_they_computed_are_refused)
{
    for (int k = 0; k < 4; k++) {
        ad_view *x = VIEW(DOUBLES(1, 3), AD_SHAPE(2), .space = space, .adjoint = true);
        misplaced m = {.read = true, .delivered = k & 1};
        const ad_checkpoint_spec spec = {"decay", decay_elsewhere_and_count, &m,
                                         .steps = k & 2 ? 9 : 2, .budget.snapshots = 2};
        ad_tape *tape = begun_tape();
        ad_real time = ad_const(0);
        ad_checkpoint_loop(&spec, &time, 1, &x, 1, NULL);
        if (m.delivered)
            OK(ad_tape_end(tape));
        else
            FAILS(ad_tape_end(tape), AD_ERROR_ARGUMENT, "wrote next[0]");
    }
}

/* Only step `*lapse` leaves an element unassigned. */
static int assign_with_a_lapse(ad_checkpoint_step *step, void *lapse)
{
    if (step->index == *(int *)lapse)
        return ad_store(step->next[0], 0, 1);
    return ad_view_fill(step->next[0], 2);
}

EXECUTOR_TEST(checkpoint_refusals, an_unassigned_element_is_nan_and_not_an_earlier_steps_value)
{
    for (int lapse = 0; lapse < 4; lapse++) {
        ad_view *x = VIEW(DOUBLES(1, 3), AD_SHAPE(2), .space = space);
        const ad_checkpoint_spec spec = {"lapse",
                                         assign_with_a_lapse,
                                         &lapse,
                                         .steps = lapse + 1,
                                         .budget.snapshots = 2,
                                         .assigns_next = true};
        OK(ad_checkpoint_loop(&spec, NULL, 0, &x, 1, NULL));
        ALL_SAME(values_of(x), 1, NAN);
    }
}
