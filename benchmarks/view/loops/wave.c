/* view/wave. Every step is recorded, and three fields take turns. */
#include "view/adtape.h"

enum {
    FIELDS = 3,
    LAPLACIAN = FIELDS /* the scratch view after the fields */
};

typedef struct wave_step {
    const view_state *state;
    ad_view *previous, *current, *next;
    ad_view *observed; /* this step's row */
} wave_step;

static bool open_views(view_state *state, int scratch_count)
{
    const int64_t n = state->problem->size.n;
    return view_open_alike(state, (ad_view_spec){AD_SHAPE(n, n, n), .adjoint = true},
                           scratch_count) &&
           view_open(state, (ad_view_spec){AD_SHAPE(n, n, n)},
                     &state->problem->tables[WAVE_DAMPING], &state->tables[WAVE_DAMPING]) &&
           view_open_table(state, WAVE_RECEIVERS) && view_open_table(state, WAVE_OBSERVED);
}

static ad_real laplacian(ad_view *u, const ad_real *index)
{
    static const double weights[] = WAVE_WEIGHTS;
    const ad_real i = index[0], j = index[1], k = index[2];
    ad_real total = ad_mul(3 * weights[0], ad_load(u, i, j, k));
    for (int r = 1; r <= WAVE_HALO; r++) {
        ad_real ring = ad_add(ad_load(u, ad_sub(i, r), j, k), ad_load(u, ad_add(i, r), j, k));
        ring = ad_add(ring, ad_add(ad_load(u, i, ad_sub(j, r), k), ad_load(u, i, ad_add(j, r), k)));
        ring = ad_add(ring, ad_add(ad_load(u, i, j, ad_sub(k, r)), ad_load(u, i, j, ad_add(k, r))));
        total = ad_add(total, ad_mul(weights[r], ring));
    }
    return total;
}

static void leapfrog(const wave_step *step, const ad_real *index, ad_real curvature)
{
    const ad_real c = ad_load_at(step->state->inputs[0], index, 3);
    const ad_real damping = ad_load_at(step->state->tables[WAVE_DAMPING], index, 3);
    const ad_real inertia = ad_sub(ad_mul(2, ad_load_at(step->current, index, 3)),
                                   ad_mul(damping, ad_load_at(step->previous, index, 3)));
    ad_store_at(step->next, index, 3, ad_mul(damping, ad_add(inertia, ad_mul(c, curvature))));
}

static void whole_update(const ad_real *index, void *user)
{
    const wave_step *step = user;
    leapfrog(step, index, laplacian(step->current, index));
}

static void store_laplacian(const ad_real *index, void *user)
{
    const wave_step *step = user;
    ad_store_at(step->state->scratch[LAPLACIAN], index, 3, laplacian(step->current, index));
}

static void update_from_laplacian(const ad_real *index, void *user)
{
    const wave_step *step = user;
    leapfrog(step, index, ad_load_at(step->state->scratch[LAPLACIAN], index, 3));
}

static void squared_misfit(const ad_real *index, ad_real *terms, void *user)
{
    const wave_step *step = user;
    ad_view *receivers = step->state->tables[WAVE_RECEIVERS];
    const ad_real heard = ad_load(step->next, wave_depth((int)step->state->problem->size.n),
                                  ad_load(receivers, index[0], 0), ad_load(receivers, index[0], 1));
    terms[0] = ad_powi(ad_sub(heard, ad_load(step->observed, index[0])), 2);
}

/* At each step, the bodies run in turn over the inner points. Their list ends with NULL. */
static ad_status propagate(view_state *state, const ad_loop_function *bodies, ad_real *value)
{
    const int n = (int)state->problem->size.n;
    const ad_range inner = {WAVE_HALO, n - WAVE_HALO};
    for (int k = 0; k < FIELDS; k++)
        ad_view_fill(state->scratch[k], 0);
    *value = AD_REAL(0);
    ad_status status = AD_OK;
    for (int t = 0; t < state->problem->size.steps && status == AD_OK; t++) {
        wave_step step = {.state = state,
                          .previous = state->scratch[t % FIELDS],
                          .current = state->scratch[(t + 1) % FIELDS],
                          .next = state->scratch[(t + 2) % FIELDS]};
        for (const ad_loop_function *body = bodies; *body; body++)
            ad_parallel_for(AD_BOX(inner, inner, inner), *body, &step, NULL);
        ad_store_add(step.next, n / 2, n / 2, n / 2, wave_source(t));
        ad_subview(state->tables[WAVE_OBSERVED], AD_SLICES(AD_AT(t), AD_ALL), &step.observed);
        ad_real misfit;
        status = ad_parallel_reduce(AD_BOX({0, wave_receiver_count(n)}), squared_misfit, &step,
                                    AD_REDUCTIONS(AD_SUM), NULL, &misfit);
        ad_view_free(step.observed);
        *value = ad_add(*value, misfit);
    }
    return status;
}

static bool open_one_loop(view_state *state)
{
    return open_views(state, FIELDS);
}

static ad_status one_loop(view_state *state, ad_real *value)
{
    return propagate(state, (ad_loop_function[]){whole_update, NULL}, value);
}

const view_form wave_one_loop = {
    .tool = VIEW_FORM_TOOL(.name = "adtape-natural"), .open = open_one_loop, .compute = one_loop};

static bool open_split(view_state *state)
{
    return open_views(state, FIELDS + 1);
}

/* In a loop of its own the stencil has constant coefficients, so its adjoint loads one number for
 * each neighbour and not three. */
static ad_status split(view_state *state, ad_real *value)
{
    return propagate(state, (ad_loop_function[]){store_laplacian, update_from_laplacian, NULL},
                     value);
}

const view_form wave_split = {
    .tool = VIEW_FORM_TOOL(.name = "adtape"), .open = open_split, .compute = split};
