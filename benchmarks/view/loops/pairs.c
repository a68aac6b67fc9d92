/* view/pairs. The adjoint of a broadcast load, such as x[j] in a loop over i and j, passes through
 * a temporary with an entry for each item. With an item for each pair, that takes n^2 memory. */
#include "view/adtape.h"

/* In the tiled forms an item takes a square of pairs, which divides the temporaries by its side.
 * The rows are taken in bands, so that at 2^16 points the temporaries need about 1 GB at most. */
enum {
    LARGEST_TILE = 8,
    BANDS = 64
};

typedef struct point {
    ad_real x[3], weight;
} point;

static bool open_views(view_state *state)
{
    const int64_t n = state->problem->size.n;
    const bench_array *inputs = state->problem->inputs;
    return view_open(state, (ad_view_spec){AD_SHAPE(n, 3), .adjoint = true}, &inputs[0],
                     &state->inputs[0]) &&
           view_open(state, (ad_view_spec){AD_SHAPE(n), .adjoint = true}, &inputs[1],
                     &state->inputs[1]);
}

static point load_point(ad_view *const views[2], ad_real i)
{
    return (point){{ad_load(views[0], i, 0), ad_load(views[0], i, 1), ad_load(views[0], i, 2)},
                   ad_load(views[1], i)};
}

static ad_real pair_term(point a, point b)
{
    ad_real squared = ad_powi(ad_sub(a.x[0], b.x[0]), 2);
    for (int axis = 1; axis < 3; axis++)
        squared = ad_add(squared, ad_powi(ad_sub(a.x[axis], b.x[axis]), 2));
    return ad_mul(ad_mul(a.weight, b.weight), ad_exp(ad_mul(-10, squared)));
}

static void one_pair(const ad_real *index, ad_real *terms, void *views)
{
    terms[0] = pair_term(load_point(views, index[0]), load_point(views, index[1]));
}

static ad_status one_loop(view_state *state, ad_real *value)
{
    const int64_t n = state->problem->size.n;
    return ad_parallel_reduce(AD_BOX({0, n}, {0, n}), one_pair, state->inputs,
                              AD_REDUCTIONS(AD_SUM), NULL, value);
}

const view_form pairs_one_loop = {
    .tool = VIEW_FORM_TOOL(.name = "adtape-natural"), .open = open_views, .compute = one_loop};

/* The positions and weights of some rows' points, and of all points. */
typedef struct band {
    ad_view *rows[2], *const *columns;
    int tile; /* the side of an item's square */
} band;

static void one_tile(const ad_real *index, ad_real *terms, void *user)
{
    const band *views = user;
    const int tile = views->tile;
    point columns[LARGEST_TILE];
    for (int l = 0; l < tile; l++)
        columns[l] = load_point(views->columns, ad_add(ad_mul(tile, index[1]), l));
    for (int k = 0; k < tile; k++) {
        const point row = load_point(views->rows, ad_add(ad_mul(tile, index[0]), k));
        for (int l = 0; l < tile; l++)
            terms[0] = ad_add(terms[0], pair_term(row, columns[l]));
    }
}

/* n is a power of two. */
static ad_status tiled(view_state *state, int tile, ad_real *value)
{
    const int64_t n = state->problem->size.n, height = n / BANDS > tile ? n / BANDS : tile;
    *value = AD_REAL(0);
    ad_status status = AD_OK;
    for (int64_t top = 0; top < n && status == AD_OK; top += height) {
        band views = {.columns = state->inputs, .tile = tile};
        ad_subview(state->inputs[0], AD_SLICES(AD_SLICE(top, top + height), AD_ALL),
                   &views.rows[0]);
        ad_subview(state->inputs[1], AD_SLICES(AD_SLICE(top, top + height)), &views.rows[1]);
        ad_real part;
        status = ad_parallel_reduce(AD_BOX({0, height / tile}, {0, n / tile}), one_tile, &views,
                                    AD_REDUCTIONS(AD_SUM), NULL, &part);
        ad_view_free(views.rows[0]);
        ad_view_free(views.rows[1]);
        *value = ad_add(*value, part);
    }
    return status;
}

static ad_status small_tiles(view_state *state, ad_real *value)
{
    return tiled(state, LARGEST_TILE / 2, value);
}

const view_form pairs_small_tiles = {.tool = VIEW_FORM_TOOL(.name = "adtape", .form = "tiles of 4"),
                                     .open = open_views,
                                     .compute = small_tiles};

static ad_status large_tiles(view_state *state, ad_real *value)
{
    return tiled(state, LARGEST_TILE, value);
}

const view_form pairs_large_tiles = {.tool = VIEW_FORM_TOOL(.name = "adtape", .form = "tiles of 8"),
                                     .open = open_views,
                                     .compute = large_tiles};
