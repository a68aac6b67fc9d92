/* view/diffusion, with and without a recording. Its loops are in workloads/view.c. */
#include "view/adtape.h"
#include "workloads/view.h"

static bool open_views(view_state *state)
{
    const int64_t n = state->problem->size.n;
    return view_open_alike(state, (ad_view_spec){AD_SHAPE(n, n), .adjoint = state->tape != NULL},
                           2);
}

static ad_status compute(view_state *state, ad_real *value)
{
    return view_diffusion(state->inputs[0], state->inputs[1], state->scratch,
                          state->problem->size.steps, value);
}

static double operations(bench_size size)
{
    return 11 * (double)(size.steps * size.n * size.n);
}

const view_form diffusion_loops = {.tool = VIEW_FORM_TOOL(.name = "adtape"),
                                   .open = open_views,
                                   .compute = compute,
                                   .operations = operations};

const view_form diffusion_value = {.tool =
                                       VIEW_FORM_TOOL(.name = "adtape-value", .value_only = true),
                                   .open = open_views,
                                   .compute = compute};
