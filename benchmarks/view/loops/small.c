/* view/small: one loop for each step, on two buffers in turn. */
#include "view/adtape.h"

typedef struct fisher_step {
    ad_view *u, *rate, *next;
    int64_t n;
} fisher_step;

static bool open_views(view_state *state)
{
    return view_open_alike(state, (ad_view_spec){AD_SHAPE(state->problem->size.n), .adjoint = true},
                           2);
}

static void advance(const ad_real *index, void *user)
{
    const fisher_step *step = user;
    const ad_real i = index[0], u = ad_load(step->u, i);
    const ad_real around = ad_add(ad_load(step->u, ad_sub(i, 1)), ad_load(step->u, ad_add(i, 1)));
    const ad_real spread = ad_mul(0.2, ad_sub(around, ad_mul(2, u)));
    const ad_real growth = ad_mul(ad_mul(0.01, ad_load(step->rate, i)), ad_mul(u, ad_sub(1, u)));
    const ad_real inside = ad_and(ad_gt(i, 0), ad_lt(i, step->n - 1));
    ad_store(step->next, i, ad_select(inside, ad_add(u, ad_add(spread, growth)), u));
}

static ad_status compute(view_state *state, ad_real *value)
{
    const bench_size size = state->problem->size;
    fisher_step step = {.u = state->inputs[0], .rate = state->inputs[1], .n = size.n};
    for (int64_t t = 0; t < size.steps; t++) {
        step.next = state->scratch[t % 2];
        ad_parallel_for(AD_BOX({0, size.n}), advance, &step, NULL);
        step.u = step.next;
    }
    return ad_view_dot(step.u, step.u, value);
}

const view_form small_loops = {
    .tool = VIEW_FORM_TOOL(.name = "adtape"), .open = open_views, .compute = compute};
