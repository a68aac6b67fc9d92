/* view/statements: one map for each statement. */
#include "view/adtape.h"

static bool open_views(view_state *state)
{
    return view_open_alike(state, (ad_view_spec){AD_SHAPE(state->problem->size.n), .adjoint = true},
                           6);
}

static ad_real add(const ad_real *x, void *unused)
{
    (void)unused;
    return ad_add(x[0], x[1]);
}

static ad_real subtract(const ad_real *x, void *unused)
{
    (void)unused;
    return ad_sub(x[0], x[1]);
}

static ad_real multiply(const ad_real *x, void *unused)
{
    (void)unused;
    return ad_mul(x[0], x[1]);
}

static ad_real divide(const ad_real *x, void *unused)
{
    (void)unused;
    return ad_div(x[0], x[1]);
}

static ad_status compute(view_state *state, ad_real *value)
{
    ad_view *x = state->inputs[0], *y = state->inputs[1];
    ad_view *a = state->scratch[0], *b = state->scratch[1], *c = state->scratch[2];
    ad_view *d = state->scratch[3], *e = state->scratch[4], *f = state->scratch[5];
    ad_view_map(a, AD_VIEWS(x, y), multiply, NULL, NULL);
    ad_view_map(b, AD_VIEWS(a, x), add, NULL, NULL);
    ad_view_map(c, AD_VIEWS(b, b), multiply, NULL, NULL);
    ad_view_map(d, AD_VIEWS(c, y), subtract, NULL, NULL);
    ad_view_map(e, AD_VIEWS(d, x), divide, NULL, NULL);
    ad_view_map(f, AD_VIEWS(e, a), multiply, NULL, NULL);
    return ad_view_sum(f, value);
}

const view_form statements_loops = {
    .tool = VIEW_FORM_TOOL(.name = "adtape"), .open = open_views, .compute = compute};
