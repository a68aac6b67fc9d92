/* What loops and branches refuse, on the tape and with no recording. */
#include "cases.h"

#include <setjmp.h>
#include <string.h>

/* Takes three turns on a fresh recording, and ends it. */
static ad_status three_turns(ad_turn_function body, void *user)
{
    ad_tape *tape = begun_tape();
    ad_real state = ad_input(1);
    const ad_status status = ad_for(0, 3, &state, 1, body, user);
    cr_assert_eq(isnan(ad_value(state)) != 0, status != AD_OK);
    cr_assert_eq(ad_tape_end(tape), status);
    return status;
}

TEST(control_errors, bad_bounds_fail_the_call_and_make_the_state_nan)
{
    const struct {
        double begin, end;
        ad_status status;
        const char *words;
    } cases[] = {{0, -1, AD_ERROR_ARGUMENT, "negative"},    {0, 2.5, AD_ERROR_ARGUMENT, "whole"},
                 {0.5, 0.5, AD_ERROR_ARGUMENT, "whole"},    {NAN, 1, AD_ERROR_ARGUMENT, "whole"},
                 {0, INFINITY, AD_ERROR_ARGUMENT, "whole"}, {0, 1e10, AD_ERROR_LIMIT, "limit"}};
    ad_tape *tape = new_tape();
    for (size_t i = 0; i < COUNT(cases); i++) {
        ad_real state = ad_const(1);
        FAILS(ad_for(cases[i].begin, cases[i].end, &state, 1, add_turn, NULL), cases[i].status,
              cases[i].words);
        cr_assert(isnan(ad_value(state)));
        for (int is_computed = 0; is_computed < 2; is_computed++) {
            OK(ad_tape_begin(tape));
            state = ad_input(1);
            const ad_real end = is_computed ? ad_input(cases[i].end) : ad_const(cases[i].end);
            FAILS(ad_for(cases[i].begin, end, &state, 1, add_turn, NULL), cases[i].status,
                  cases[i].words);
            cr_assert(isnan(ad_value(state)));
            FAILS(ad_tape_end(tape), cases[i].status, cases[i].words);
        }
    }
}

TEST(control_errors, null_arguments_are_refused)
{
    ad_real state = ad_const(1);
    FAILS(ad_for(0, 1, NULL, 1, add_turn, NULL), AD_ERROR_ARGUMENT, "state");
    FAILS(ad_for(0, 1, &state, 1, NULL, NULL), AD_ERROR_ARGUMENT, "body");
    FAILS(ad_while(NULL, &state, 1, add_turn, NULL), AD_ERROR_ARGUMENT, "condition");
    FAILS(ad_if(1, &state, SIZE_MAX, square_state, NULL, NULL), AD_ERROR_LIMIT, "use a table");
    FAILS(ad_tape_set_max_turns(NULL, 1), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_tape_set_max_turns(new_tape(), 0), AD_ERROR_ARGUMENT, "from 1 to");
    FAILS(ad_tape_set_max_turns(new_tape(), INT64_C(1) << 31), AD_ERROR_ARGUMENT, "from 1 to");
}

static void count_down(ad_real turn, ad_real *state, void *user)
{
    (void)turn, (void)user;
    state[0] = ad_sub(state[0], 1);
}

TEST(control_errors, a_loop_may_take_exactly_the_limit_of_turns)
{
    ad_tape *tape = new_tape();
    OK(ad_tape_set_max_turns(tape, 5));
    OK(ad_tape_begin(tape));
    OK(ad_while(is_positive, (ad_real[]){ad_input(5)}, 1, count_down, NULL));
    OK(ad_for(0, ad_input(5), (ad_real[]){ad_input(0)}, 1, add_turn, NULL));
    OK(ad_for(0, 6, (ad_real[]){ad_input(0)}, 1, add_turn, NULL));
    FAILS(ad_while(is_positive, (ad_real[]){ad_input(6)}, 1, count_down, NULL), AD_ERROR_LIMIT,
          "ad_tape_set_max_turns");
    OK(ad_tape_begin(tape));
    FAILS(ad_for(0, ad_input(6), (ad_real[]){ad_input(0)}, 1, add_turn, NULL), AD_ERROR_LIMIT,
          "ad_tape_set_max_turns");
}

static int drain_in_a_step(ad_checkpoint_step *step, void *user)
{
    return ad_while(is_positive, step->scalars, 1, count_down, user) != AD_OK;
}

TEST(control_errors, the_limit_holds_in_checkpointed_steps_that_are_not_recorded)
{
    ad_tape *tape = new_tape();
    OK(ad_tape_set_max_turns(tape, 5));
    OK(ad_tape_begin(tape));
    const ad_checkpoint_spec spec = {
        .name = "drain", .step = drain_in_a_step, .steps = 4, .budget.snapshots = 2};
    FAILS(ad_checkpoint_loop(&spec, (ad_real[]){ad_input(6)}, 1, NULL, 0, NULL), AD_ERROR_LIMIT,
          "limit of 5 turns");
}

static void never_end(ad_real turn, ad_real *state, void *user)
{
    (void)turn;
    ad_while(is_positive, state, 1, add_turn, user);
}

TEST(control_errors, an_endless_loop_fails_before_it_fills_memory)
{
    ad_tape *tape = new_tape();
    for (int is_nested = 0; is_nested < 2; is_nested++) {
        OK(ad_tape_set_limits(tape, 0, 0));
        OK(ad_tape_begin(tape));
        FAILS(ad_while(is_positive, (ad_real[]){ad_input(1)}, 1, is_nested ? never_end : add_turn,
                       NULL),
              AD_ERROR_LIMIT, "did not end within the limit of 10000000 turns");
        ad_tape_end(tape);
        cr_assert_lt(tape_stats(tape, NULL).nodes, 2000000);
    }
    FAILS(ad_while(is_positive, (ad_real[]){ad_const(1)}, 1, never_end, NULL), AD_ERROR_LIMIT,
          "did not end");
}

static void take_many_turns(ad_real turn, ad_real *state, void *user)
{
    (void)turn;
    ad_for(0, 1000, state, 1, add_turn, user);
}

TEST(control_errors, an_endless_loop_around_a_long_one_stops_at_the_tapes_cap)
{
    ad_tape *tape = new_tape();
    OK(ad_tape_set_limits(tape, 3000000, 0));
    OK(ad_tape_begin(tape));
    FAILS(ad_while(is_positive, (ad_real[]){ad_input(1)}, 1, take_many_turns, NULL), AD_ERROR_LIMIT,
          "ad_while did not end within the tape's limit");
}

static void nest(ad_real turn, ad_real *state, void *levels_left)
{
    const int left = *(int *)levels_left;
    if (left)
        ad_for(0, 1, state, 1, nest, &(int){left - 1});
    else
        state[0] = ad_add(state[0], ad_add(turn, 1));
}

TEST(control_errors, nesting_is_refused_just_past_its_limit)
{
    OK(three_turns(nest, &(int){AD_MAX_NESTING - 1}));
    FAILS(three_turns(nest, &(int){AD_MAX_NESTING}), AD_ERROR_LIMIT, "nested more than 16 deep");
}

static void add_counter(ad_real turn, ad_real *state, void *counter)
{
    (void)turn;
    state[0] = ad_add(state[0], ++*(int *)counter);
}

static void add_outside_the_state(ad_real turn, ad_real *state, void *total)
{
    (void)state;
    *(ad_real *)total = ad_add(*(ad_real *)total, turn);
}

/* This body has no state, but the inner one does. */
static void count_afresh(ad_real turn, ad_real *state, void *user)
{
    (void)turn, (void)user;
    ad_for(0, 2, state, 1, add_counter, &(int){0});
}

static void draw_the_next(ad_real turn, ad_real *state, void *counter)
{
    (void)turn;
    state[0] = ad_random_normal(++*(int *)counter);
}

TEST(control_errors, a_body_that_keeps_state_in_c_is_refused)
{
    const char *words = "did something else when called again";
    FAILS(three_turns(add_counter, &(int){0}), AD_ERROR_UNSUPPORTED, words);
    FAILS(three_turns(add_outside_the_state, &(ad_real){0}), AD_ERROR_UNSUPPORTED, words);
    FAILS(three_turns(count_afresh, NULL), AD_ERROR_UNSUPPORTED, words);
    FAILS(three_turns(draw_the_next, &(int){0}), AD_ERROR_UNSUPPORTED, words);
}

static void pay_monthly(ad_real turn, ad_real *state, void *day)
{
    (void)turn;
    if (++*(int *)day % 21 == 0)
        state[0] = ad_add(state[0], 1);
}

TEST(control_errors, state_in_c_that_shows_only_in_a_late_turn_is_refused)
{
    OK(three_turns(pay_monthly, &(int){0}));
    ad_tape *tape = new_tape();
    for (int attempt = 0; attempt < 2; attempt++) {
        OK(ad_tape_begin(tape));
        FAILS(ad_for(0, 252, (ad_real[]){ad_input(0)}, 1, pay_monthly, &(int){0}),
              AD_ERROR_UNSUPPORTED, "did something else");
    }
}

static void keep_value(ad_real turn, ad_real *state, void *kept)
{
    *(ad_real *)kept = ad_mul(state[0], turn);
}

static void use_value(ad_real turn, ad_real *state, void *kept)
{
    (void)turn;
    state[0] = *(ad_real *)kept;
}

static void use_inner_value(ad_real turn, ad_real *state, void *user)
{
    (void)user;
    ad_real kept;
    ad_for(0, 2, state, 1, keep_value, &kept);
    use_value(turn, state, &kept);
}

TEST(control_errors, a_value_is_stale_outside_its_turn_and_its_recording)
{
    FAILS(three_turns(use_inner_value, NULL), AD_ERROR_STALE, "pass values out in the state");
    ad_tape *tape = new_tape();
    ad_real x, kept;
    for (int use = 0; use < 3; use++) {
        OK(ad_tape_begin(tape));
        x = ad_input(1);
        OK(ad_for(0, 2, &x, 1, keep_value, &kept));
        if (use == 0)
            ad_sin(kept);
        else
            ad_for(0, 2, use == 1 ? &x : &kept, 1, use == 1 ? use_value : add_turn, &kept);
        FAILS(ad_tape_end(tape), AD_ERROR_STALE, "stale");
    }
    FAILS(three_turns(use_value, &x), AD_ERROR_STALE, "another recording");
}

static void index_in_c(ad_real turn, ad_real *state, void *user)
{
    (void)user;
    state[0] = ad_add(state[0], DOUBLES(1, 2, 3)[(int)ad_value(turn)]);
}

static void iterate_in_c(ad_real turn, ad_real *state, void *user)
{
    (void)turn, (void)user;
    while (!ad_is_lt(state[0], 0.1))
        state[0] = ad_mul(state[0], 0.5);
}

TEST(control_errors, c_may_not_branch_on_a_value_of_the_turn)
{
    FAILS(three_turns(index_in_c, NULL), AD_ERROR_UNSUPPORTED, "ad_table_get");
    FAILS(three_turns(iterate_in_c, NULL), AD_ERROR_UNSUPPORTED, "branches on");
}

static void misbehave(ad_real turn, ad_real *state, void *way)
{
    switch (*(int *)way) {
    case 0:
        state[0] = ad_input(1);
        break;
    case 1:
        ad_region_begin("left open");
        break;
    case 2:
        state[0] = ad_tangents_attach(state[0], &turn, 1);
        break;
    case 3:
        ad_view_fill(VIEW(NULL, AD_SHAPE(2), .adjoint = true), state[0]);
        break;
    case 4:
        state[0] = ad_random_normal(ad_sub(1, turn));
        break;
    default:
        ad_recording_fail("the body gave up");
    }
}

TEST(control_errors, a_failure_in_the_body_fails_the_call)
{
    FAILS(three_turns(misbehave, &(int){0}), AD_ERROR_STATE, "ad_input");
    FAILS(three_turns(misbehave, &(int){1}), AD_ERROR_STATE, "ad_region_end");
    FAILS(three_turns(misbehave, &(int){2}), AD_ERROR_UNSUPPORTED, "tangents");
    FAILS(three_turns(misbehave, &(int){3}), AD_ERROR_STATE, "whole views");
    FAILS(three_turns(misbehave, &(int){4}), AD_ERROR_ARGUMENT, "the draw is -1");
    FAILS(three_turns(misbehave, &(int){5}), AD_ERROR_CALLBACK, "gave up");
    FAILS(ad_for(0, 3, (ad_real[]){ad_const(0)}, 1, misbehave, &(int){5}), AD_ERROR_CALLBACK,
          "gave up");
}

static void jump_out(ad_real turn, ad_real *state, void *target)
{
    (void)turn, (void)state;
    longjmp(*(jmp_buf *)target, 1);
}

static void catch_a_jump(ad_real turn, ad_real *state, void *user)
{
    (void)turn, (void)user;
    jmp_buf target;
    if (!setjmp(target))
        ad_for(0, 2, state, 1, jump_out, &target);
}

TEST(control_errors, a_jump_out_of_a_body_fails_the_recording_and_spares_the_next)
{
    ad_tape *tape = begun_tape();
    catch_a_jump(ad_const(0), (ad_real[]){ad_input(1)}, NULL);
    FAILS(ad_tape_end(tape), AD_ERROR_STATE, "longjmp");
    FAILS(three_turns(catch_a_jump, NULL), AD_ERROR_STATE, "longjmp");
    OK(ad_tape_begin(tape));
    ad_real y = ad_input(1);
    OK(ad_for(0, 3, &y, 1, add_turn, NULL));
    OK(ad_tape_end(tape));
    SAME(ad_value(y), 4);
}

static void free_the_tape(ad_real *state, void *tape)
{
    (void)state;
    ad_tape_free(tape);
}

static void begin_the_tape(ad_real *state, void *tape)
{
    (void)state;
    ad_tape_begin(tape);
}

TEST(control_errors, a_body_may_not_change_which_tape_is_recording)
{
    ad_tape *tape = ad_tape_new(), *other = new_tape();
    OK(ad_tape_begin(tape));
    FAILS(ad_if(ad_input(1), NULL, 0, begin_the_tape, NULL, other), AD_ERROR_STATE, "which tape");
    ad_tape_end(other);
    FAILS(ad_tape_end(tape), AD_ERROR_STATE, "which tape");
    OK(ad_tape_begin(tape));
    FAILS(ad_if(ad_input(1), NULL, 0, begin_the_tape, NULL, tape), AD_ERROR_STATE, "which tape");
    OK(ad_tape_begin(tape));
    FAILS(ad_if(ad_input(1), NULL, 0, free_the_tape, NULL, tape), AD_ERROR_STATE, "which tape");
}

TEST(control_errors, traces_count_against_the_tapes_memory_cap)
{
    ad_tape *tape = new_tape();
    OK(ad_tape_set_limits(tape, 0, 100000));
    OK(ad_tape_begin(tape));
    ad_real never = ad_input(0);
    for (int i = 0; i < 1000; i++)
        ad_if(never, (ad_real[]){never}, 1, square_state, NULL, NULL);
    FAILS(ad_tape_end(tape), AD_ERROR_LIMIT, "memory cap");
    OK(ad_tape_begin(tape));
    FAILS(ad_for(0, 1, (ad_real[]){ad_input(1)}, 1, iterate_in_c, NULL), AD_ERROR_LIMIT,
          "memory cap");
    ad_tape_end(tape);
    cr_assert_lt(tape_stats(tape, NULL).bytes_held, 300000);
}

static int solve_scaled(const double *x, size_t n, double *root, size_t m, void *scale)
{
    (void)n, (void)m;
    root[0] = x[0] * *(double *)scale;
    return 0;
}

static void scaled_residual(const ad_real *x, size_t n, const ad_real *root, ad_real *residuals,
                            size_t m, void *scale)
{
    (void)n, (void)m;
    residuals[0] = ad_sub(root[0], ad_mul(x[0], *(double *)scale));
}

/* Unlike a plain local, memory from alloca is on the real stack under AddressSanitizer too. */
static void double_implicitly(ad_real turn, ad_real *state, void *outer_scale)
{
    (void)turn;
    double *local_scale = __builtin_alloca(sizeof *local_scale);
    *local_scale = 2;
    const ad_implicit_spec spec = {.name = "scaled",
                                   .solve = solve_scaled,
                                   .residual = scaled_residual,
                                   .user = outer_scale ? outer_scale : local_scale};
    ad_implicit(&spec, state, 1, state, 1);
}

TEST(control_errors, a_callbacks_data_may_not_be_a_local_of_the_body)
{
    OK(three_turns(double_implicitly, &(double){2}));
    FAILS(three_turns(double_implicitly, NULL), AD_ERROR_ARGUMENT, "declare it outside the body");
}

/* Each call counts its name against the tape's memory, so a long name stands in for a long turn. */
static void solve_and_count_down(ad_real turn, ad_real *state, void *name)
{
    static double scale = 1;
    const ad_implicit_spec spec = {
        .name = name, .solve = solve_scaled, .residual = scaled_residual, .user = &scale};
    ad_implicit(&spec, state, 1, state, 1);
    count_down(turn, state, NULL);
}

TEST(control_errors, a_while_loop_that_cannot_be_rehearsed_has_a_limit_on_memory)
{
    char *name = memset(zeroed((1 << 20) + 1, 1), 'n', 1 << 20);
    ad_tape *tape = begun_tape();
    for (int loop = 0; loop < 2; loop++)
        OK(ad_while(is_positive, (ad_real[]){ad_input(1000)}, 1, solve_and_count_down, name));
    FAILS(ad_while(is_positive, (ad_real[]){ad_input(1100)}, 1, solve_and_count_down, name),
          AD_ERROR_LIMIT, "did not end within 1 GiB");
    OK(ad_tape_set_limits(tape, 1000000, 0));
    OK(ad_tape_begin(tape));
    OK(ad_while(is_positive, (ad_real[]){ad_input(1100)}, 1, solve_and_count_down, name));
    OK(ad_tape_end(tape));
}
