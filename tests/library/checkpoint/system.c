/* The system that the tests of this folder step, and the two ways to run it. */
#include "system.h"

typedef struct rod {
    ad_view *out, *in, *kappa;
    ad_real gain;
} rod;

static void rod_cell(const ad_real *index, void *user)
{
    const rod *r = user;
    const ad_real i = index[0], u = ad_load(r->in, i);
    const ad_real left = ad_select(ad_gt(i, 0), ad_load(r->in, ad_sub(i, 1)), 0);
    const ad_real right = ad_select(ad_lt(i, CELLS - 1), ad_load(r->in, ad_add(i, 1)), 0);
    const ad_real bend = ad_sub(ad_add(left, right), ad_mul(2, u));
    const ad_real flow = ad_mul(ad_mul(r->gain, ad_load(r->kappa, i)), bend);
    ad_store(r->out, i, ad_add(ad_add(u, flow), ad_mul(0.01, ad_sin(u))));
}

ad_status rod_step(ad_view *out, ad_view *in, ad_view *kappa, ad_real gain)
{
    return ad_parallel_for(AD_BOX({0, CELLS}), rod_cell, &(rod){out, in, kappa, gain}, NULL);
}

static ad_real plus_multiple(const ad_real *x, void *factor)
{
    return ad_fma(*(ad_real *)factor, x[1], x[0]);
}

ad_status add_multiple(ad_view *y, ad_real factor, ad_view *x)
{
    return ad_view_map(y, AD_VIEWS(y, x), plus_multiple, &factor, NULL);
}

/* It leaves failures to the library to notice, as code on a tape may. */
int physics_step(ad_checkpoint_step *step, void *system)
{
    physics *p = system;
    ad_real *x = step->scalars, gain = p->gain, total = {0};
    p->calls++;
    p->repeats += step->repeated;
    if (p->parts == COUPLED)
        gain = ad_mul(gain, ad_cos(x[0]));
    if (p->parts & ROD) {
        rod_step(p->spare ? p->spare : step->next[0], step->views[0], p->kappa, gain);
        if (p->spare)
            ad_deep_copy(step->next[0], p->spare);
        if (p->parts == COUPLED || step->index % 3 == 1)
            ad_view_sum(step->next[0], &total);
    }
    if (p->parts & PENDULUM) {
        x[1] = ad_add(ad_sub(x[1], ad_mul(p->gain, ad_sin(x[0]))), ad_mul(1e-4, total));
        x[0] = ad_fma(p->gain, x[1], x[0]);
        total = ad_add(total, x[0]);
    }
    if (step->index % 3 == 1)
        step->cost = ad_mul(ad_mul(total, total), p->gain);
    step->last = step->index + 1 == p->stop_at;
    return 0;
}

ad_view *rod_view(ad_space space, double low, double high)
{
    return VIEW(uniform(CELLS, low, high), AD_SHAPE(CELLS), .space = space, .adjoint = true);
}

trial trial_new(ad_space space, int parts)
{
    return (trial){
        {parts, .kappa = rod_view(space, 0.5, 1)}, rod_view(space, 0, 1), .tape = new_tape()};
}

ad_status trial_begin(trial *t)
{
    double field[CELLS];
    for (int i = 0; i < CELLS; i++)
        field[i] = sin(i * i);
    const ad_status status = write_view(t->field, field);
    ad_tape_begin(t->tape);
    ad_inputs(t->inputs, DOUBLES(0.4, 0.7, -0.2), 1 + SCALARS);
    t->system.gain = ad_mul(0.5, t->inputs[0]);
    t->system.calls = t->system.repeats = 0;
    t->value = ad_const(0);
    for (int i = 0; i < SCALARS; i++)
        t->scalars[i] = ad_tanh(t->inputs[1 + i]);
    ad_input_view(t->field);
    ad_input_view(t->system.kappa);
    return status;
}

void trial_store(trial *t, int64_t steps)
{
    ad_view *other, *views[2] = {t->field};
    OK(ad_view_mirror(t->field, ad_view_describe(t->field)->space, &other));
    views[1] = other;
    ad_real costs = {0};
    for (int64_t k = 0; k < steps; k++) {
        ad_checkpoint_step step = {k, false, t->scalars, &views[k % 2], .next = &views[1 - k % 2]};
        physics_step(&step, &t->system);
        costs = ad_add(costs, step.cost);
    }
    if (steps % 2 && t->system.parts & ROD)
        OK(ad_deep_copy(t->field, other));
    ad_view_free(other);
    t->value = ad_add(t->value, costs);
}

ad_status trial_loop(trial *t, ad_checkpoint_spec spec)
{
    const int parts = t->system.parts;
    spec.name = "physics";
    spec.step = spec.step ? spec.step : physics_step;
    spec.user = spec.user ? spec.user : &t->system;
    const ad_status status = ad_checkpoint_loop(&spec, t->scalars, parts & PENDULUM ? SCALARS : 0,
                                                &t->field, parts & ROD ? 1 : 0, &t->result);
    t->value = ad_add(t->value, t->result.cost);
    return status;
}

ad_status trial_end(trial *t)
{
    ad_real square;
    ad_view_dot(t->field, t->field, &square);
    t->value = ad_add(t->value, ad_fma(t->scalars[0], t->scalars[1], square));
    t->value = ad_add(t->value, ad_exp(t->system.gain));
    return ad_tape_end(t->tape);
}

ad_status trial_sweep(trial *t, outcome *found)
{
    *found = (outcome){.value = ad_peek(t->value),
                       .scalars = {ad_peek(t->scalars[0]), ad_peek(t->scalars[1])}};
    ad_status status = ad_grad(t->tape, t->value, t->inputs, 1 + SCALARS, found->slopes);
    if (status == AD_OK)
        status = read_view(t->field, found->field);
    if (status == AD_OK)
        status = read_view_adjoint(t->field, found->field_slopes);
    return status == AD_OK ? read_view_adjoint(t->system.kappa, found->kappa_slopes) : status;
}

static outcome conclude(trial *t)
{
    outcome found;
    OK(trial_end(t));
    OK(trial_sweep(t, &found));
    return found;
}

outcome stored_outcome(trial *t, int64_t steps)
{
    OK(trial_begin(t));
    trial_store(t, steps);
    return conclude(t);
}

outcome checkpointed_outcome(trial *t, ad_checkpoint_spec spec)
{
    OK(trial_begin(t));
    OK(trial_loop(t, spec));
    return conclude(t);
}

bool same_outcomes(const outcome *a, const outcome *b)
{
    return isfinite(a->value) && same_bits(&a->value, &b->value, sizeof *a / sizeof(double));
}

void check_near_outcomes(const outcome *got, const outcome *want, double tolerance)
{
    ALL_NEAR(&got->value, &want->value, sizeof *got / sizeof(double), tolerance);
}
