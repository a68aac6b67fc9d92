/* Forward mode through a checkpointed loop. */
#include "tape/tangent/scenario.h"

EXECUTOR_SUITE(checkpoint_tangents)

typedef struct mixing {
    ad_view *weights, *gain;
    const ad_checkpoint_step *step;
} mixing;

/* The second view of the state adds up a cost for each row. */
static void mix_cell(const ad_real *at, void *user)
{
    const mixing *m = user;
    const ad_real x = ad_load(m->step->views[0], at[0], at[1]);
    const ad_real pull =
        ad_mul(ad_load(m->weights, at[0], at[1]), ad_sin(ad_load(m->step->views[0], at[1], at[0])));
    ad_store(m->step->next[0], at[0], at[1], ad_fma(ad_load(m->gain, 0), pull, ad_mul(0.8, x)));
    ad_store_add(m->step->next[1], at[0], ad_mul(0.01, ad_mul(x, pull)));
}

static int mix(ad_checkpoint_step *step, void *user)
{
    mixing m = *(mixing *)user;
    m.step = step;
    return ad_parallel_for(AD_BOX({0, SIDE}, {0, SIDE}), mix_cell, &m, NULL);
}

static ad_real mix_for_long(ad_view *a, ad_view *b, ad_real s, ad_budget spill)
{
    ad_view *x = like(a), *costs = PART(like(a), AD_ALL, AD_AT(1));
    mixing m = {b, .gain = like(costs)};
    OK(ad_deep_copy(x, a));
    OK(ad_store(m.gain, 0, ad_mul(0.3, s)));
    const ad_checkpoint_spec spec = {
        "mixing", mix, &m, sizeof m, .steps = 7, .budget.snapshots = 2, .spill = spill};
    OK(ad_checkpoint_loop(&spec, NULL, 0, AD_VIEWS(x, costs), NULL));
    return ad_add(cubic(x), cubic(costs));
}

static ad_real with_snapshots(ad_view *a, ad_view *b, ad_real s)
{
    return mix_for_long(a, b, s, (ad_budget){0});
}

static ad_real with_spills(ad_view *a, ad_view *b, ad_real s)
{
    return mix_for_long(a, b, s, (ad_budget){.snapshots = 2});
}

EXECUTOR_TEST(checkpoint_tangents, views_carry_them_and_give_hessian_vector_products)
{
    check_scenario(with_snapshots, space);
    check_scenario(with_spills, space);
}

static ad_real square(const ad_real *x, void *user)
{
    (void)user;
    return ad_mul(x[0], x[0]);
}

static int square_in_place(ad_checkpoint_step *step, void *layout)
{
    cr_expect_eq(ad_view_describe(step->next[0])->tangent_layout, *(unsigned *)layout);
    return ad_view_map(step->next[0], step->views, 1, square, NULL, NULL);
}

/* x^8 and 8 x^7. */
EXECUTOR_TEST(checkpoint_tangents, forward_mode_needs_no_adjoint_and_no_recording)
{
    for (int recorded = 0; recorded < 2; recorded++)
        for (int layout = AD_TANGENTS_IN_PLANES; layout <= AD_TANGENTS_TOGETHER; layout++) {
            ad_view *x = VIEW(DOUBLES(2, 3), AD_SHAPE(2), .space = space, .tangents = 1,
                              .tangent_layout = layout);
            OK(ad_view_fill(plane_of(x, 1), 1));
            ad_tape *tape = recorded ? begun_tape() : NULL;
            const ad_checkpoint_spec spec = {"squaring", square_in_place, &layout, .steps = 3,
                                             .budget.snapshots = 1};
            OK(ad_checkpoint_loop(&spec, NULL, 0, &x, 1, NULL));
            OK(tape ? ad_tape_end(tape) : AD_OK);
            ALL_SAME(values_of(plane_of(x, 0)), 256, 6561);
            ALL_SAME(values_of(plane_of(x, 1)), 1024, 17496);
        }
}

typedef enum route {
    IN_AN_OPERATION,
    AS_THE_COST,
    IN_A_BODY,
    IN_AN_INNER_LOOP,
    ROUTES
} route;

typedef struct visitor {
    ad_real value;
    route route;
    int64_t at; /* the one step that uses it */
} visitor;

static void give_value(const ad_real *index, ad_real *terms, void *value)
{
    terms[0] = ad_mul(ad_add(index[0], 1), *(ad_real *)value);
}

/* Adds the value to the scalar or to the cost, once. */
static int visit(ad_checkpoint_step *step, void *user)
{
    visitor *v = user;
    ad_real added = {0};
    if (step->index != v->at)
        return 0;
    if (v->route == IN_AN_INNER_LOOP) {
        visitor inner = {v->value, IN_AN_OPERATION, 1};
        const ad_checkpoint_spec spec = {"inner",      visit,      &inner,
                                         sizeof inner, .steps = 3, .budget.snapshots = 1};
        return ad_checkpoint_loop(&spec, step->scalars, 1, NULL, 0, NULL);
    }
    if (v->route == IN_A_BODY)
        ad_parallel_reduce(AD_BOX({0, 1}), give_value, &v->value, AD_REDUCTIONS(AD_SUM), NULL,
                           &added);
    else
        *(v->route == AS_THE_COST ? &step->cost : &added) = v->value;
    step->scalars[0] = ad_add(step->scalars[0], added);
    return 0;
}

static ad_real with_a_tangent(double value)
{
    return ad_tangents_attach(ad_input(value), &(ad_real){1, 0}, 1);
}

TEST(checkpoint_tangents, a_scalar_that_has_some_is_refused_wherever_a_step_meets_it)
{
    ad_tape *tape = new_tape();
    visitor v;
    const ad_checkpoint_spec spec = {"visits", visit, &v, .steps = 4, .budget.snapshots = 2};
    const char *const refusal = "cannot carry the tangents of a scalar";
    for (v.route = 0; v.route < ROUTES; v.route++)
        for (v.at = 0; v.at < spec.steps; v.at++) {
            OK(ad_tape_begin(tape));
            ad_real x = ad_input(1);
            v.value = ad_exp(with_a_tangent(2));
            FAILS(ad_checkpoint_loop(&spec, &x, 1, NULL, 0, NULL), AD_ERROR_UNSUPPORTED, refusal);
        }
    OK(ad_tape_begin(tape));
    ad_real x = with_a_tangent(1);
    FAILS(ad_checkpoint_loop(&spec, &x, 1, NULL, 0, NULL), AD_ERROR_UNSUPPORTED, refusal);
}

/* y = (x + value) s, whose tangent along s is x + value. */
TEST(checkpoint_tangents, scalars_that_no_step_meets_may_have_them)
{
    ad_tape *tape = new_tape();
    for (route r = 0; r < ROUTES; r++) {
        OK(ad_tape_begin(tape));
        const ad_real s = with_a_tangent(5);
        ad_real x = ad_input(1), tangent;
        visitor v = {ad_input(2), r, 1};
        const ad_checkpoint_spec spec = {"visits", visit, &v, .steps = 4, .budget.snapshots = 2};
        ad_checkpoint_result result;
        OK(ad_checkpoint_loop(&spec, &x, 1, NULL, 0, &result));
        const ad_real y = ad_mul(ad_add(x, result.cost), s);
        OK(ad_tangents_read(y, &tangent, 1));
        OK(ad_tape_end(tape));
        SAME(ad_peek(tangent), 3);
        SAME(slope(tape, y, v.value), 5);
        SAME(slope(tape, tangent, v.value), 1);
    }
}

static int sum_as_cost(ad_checkpoint_step *step, void *user)
{
    (void)user;
    return ad_view_sum(step->views[0], &step->cost);
}

TEST(checkpoint_tangents, a_cost_cannot_take_them_from_a_view)
{
    ad_view *x = VIEW(DOUBLES(2), AD_SHAPE(1), .tangents = 1, .adjoint = true);
    ad_tape *tape = new_tape();
    for (int64_t steps = 1; steps <= 2; steps++) {
        OK(ad_tape_begin(tape));
        const ad_checkpoint_spec spec = {"summing", sum_as_cost, .steps = steps,
                                         .budget.snapshots = 1};
        cr_expect_neq(ad_checkpoint_loop(&spec, NULL, 0, &x, 1, NULL), AD_OK);
        CONTAINS(ad_last_error(), "a view with tangents");
    }
}
