/* view/md. A C loop has one length for all items, so the natural form pads every list to the
 * longest. With ad_for, each list takes its own length. */
#include "view/adtape.h"

static int64_t atom_count(const view_state *state)
{
    return state->problem->inputs[0].rows;
}

/* The scratch view is for the forces. */
static bool open_lists(view_state *state)
{
    const double *counts = state->problem->tables[MD_COUNTS].data;
    for (int64_t i = 0; i < atom_count(state); i++)
        state->longest = (int64_t)fmax((double)state->longest, counts[i]);
    return view_open_alike(state, (ad_view_spec){AD_SHAPE(atom_count(state), 3), .adjoint = true},
                           1) &&
           view_open_table(state, MD_COUNTS) && view_open_table(state, MD_NEIGHBOURS);
}

typedef struct vector {
    ad_real along[3];
} vector;

static vector position(const view_state *state, ad_real atom)
{
    ad_view *x = state->inputs[0];
    return (vector){{ad_load(x, atom, 0), ad_load(x, atom, 1), ad_load(x, atom, 2)}};
}

/* The force at `here` from the atom `other`. It is 0 unless `listed` holds. */
static vector pair_force(const view_state *state, vector here, ad_real other, ad_real listed)
{
    const double box = MD_CELL * (double)state->problem->size.n;
    const vector there = position(state, other);
    ad_real s[3];
    for (int axis = 0; axis < 3; axis++) {
        const ad_real direct = ad_sub(here.along[axis], there.along[axis]);
        s[axis] = ad_sub(direct, ad_mul(box, ad_rint(ad_mul(direct, 1 / box))));
    }
    const ad_real squared =
        ad_add(ad_add(ad_mul(s[0], s[0]), ad_mul(s[1], s[1])), ad_mul(s[2], s[2]));
    const ad_real q = ad_div(1, squared), q3 = ad_mul(ad_mul(q, q), q);
    const ad_real strength = ad_mul(ad_mul(ad_mul(48, q3), ad_sub(q3, 0.5)), q);
    const ad_real g = ad_select(ad_and(listed, ad_lt(squared, MD_CUTOFF * MD_CUTOFF)), strength, 0);
    return (vector){{ad_mul(g, s[0]), ad_mul(g, s[1]), ad_mul(g, s[2])}};
}

static void sum_list(const ad_real *index, void *user)
{
    const view_state *state = user;
    const ad_real atom = index[0], count = ad_load(state->tables[MD_COUNTS], atom);
    const vector here = position(state, atom);
    vector total = {{AD_REAL(0), AD_REAL(0), AD_REAL(0)}};
    for (int64_t k = 0; k < state->longest; k++) {
        const ad_real other = ad_load(state->tables[MD_NEIGHBOURS], atom, k);
        const vector force = pair_force(state, here, other, ad_lt(k, count));
        for (int axis = 0; axis < 3; axis++)
            total.along[axis] = ad_add(total.along[axis], force.along[axis]);
    }
    for (int axis = 0; axis < 3; axis++)
        ad_store(state->scratch[0], atom, axis, total.along[axis]);
}

static ad_status padded(view_state *state, ad_real *value)
{
    ad_parallel_for(AD_BOX({0, atom_count(state)}), sum_list, state, NULL);
    return ad_view_dot(state->scratch[0], state->scratch[0], value);
}

const view_form md_padded = {
    .tool = VIEW_FORM_TOOL(.name = "adtape-natural"), .open = open_lists, .compute = padded};

/* What the turns of one atom's loop share. */
typedef struct list {
    const view_state *state;
    ad_real atom;
    vector here;
} list;

static void add_neighbour(ad_real k, ad_real *total, void *user)
{
    const list *own = user;
    const ad_real other = ad_load(own->state->tables[MD_NEIGHBOURS], own->atom, k);
    const vector force = pair_force(own->state, own->here, other, AD_REAL(1));
    for (int axis = 0; axis < 3; axis++)
        total[axis] = ad_add(total[axis], force.along[axis]);
}

static void sum_own_list(const ad_real *index, void *user)
{
    const view_state *state = user;
    list own = {.state = state, .atom = index[0], .here = position(state, index[0])};
    vector total = {{AD_REAL(0), AD_REAL(0), AD_REAL(0)}};
    ad_for(0, ad_load(state->tables[MD_COUNTS], own.atom), total.along, 3, add_neighbour, &own);
    for (int axis = 0; axis < 3; axis++)
        ad_store(state->scratch[0], own.atom, axis, total.along[axis]);
}

static ad_status by_lists(view_state *state, ad_real *value)
{
    ad_parallel_for(AD_BOX({0, atom_count(state)}), sum_own_list, state, NULL);
    return ad_view_dot(state->scratch[0], state->scratch[0], value);
}

const view_form md_lists = {
    .tool = VIEW_FORM_TOOL(.name = "adtape"), .open = open_lists, .compute = by_lists};
