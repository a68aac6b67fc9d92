/* Tangents and Hessian-vector products through loops and array operations. */
#include "scenario.h"

EXECUTOR_SUITE(tangent_operations)

typedef struct fields {
    ad_view *out, *u, *kappa;
    ad_real s;
} fields;

static void diffuse(const ad_real *index, void *user)
{
    const fields *f = user;
    const ad_real i = index[0], j = index[1], u = ad_load(f->u, i, j);
    const ad_real north = ad_select(ad_gt(i, 0), ad_sin(ad_load(f->u, ad_sub(i, 1), j)), f->s);
    const ad_real east = ad_select(ad_lt(j, SIDE - 1), ad_load(f->u, i, ad_add(j, 1)), 0);
    const ad_real flow = ad_sub(ad_mul(north, east), ad_div(u, f->s));
    ad_store(f->out, i, j, ad_fma(ad_load(f->kappa, i, j), ad_tanh(flow), u));
}

static ad_real stencil_steps(ad_view *a, ad_view *b, ad_real s)
{
    fields f = {like(a), a, b, ad_exp(s)};
    for (int step = 0; step < 3; step++) {
        OK(ad_parallel_for(AD_BOX({0, SIDE}, {0, SIDE}), diffuse, &f, NULL));
        f = (fields){f.u, f.out, b, ad_add(f.s, ad_log(ad_load(f.out, 1, 1)))};
    }
    return ad_mul(cubic(f.u), s);
}

EXECUTOR_TEST(tangent_operations, stencils_with_masked_loads_and_scalars_between_them)
{
    check_scenario(stencil_steps, space);
}

static void update(const ad_real *index, void *user)
{
    const fields *f = user;
    const ad_real x[] = {ad_load_at(f->u, index, 2), ad_load_at(f->kappa, index, 2), f->s};
    ad_where_begin(ad_ne(index[0], index[1]));
    ad_store_at(f->u, index, 2, ad_mul(ad_logsumexp(x, 3), ad_norm(x, 3)));
    ad_where_end();
    ad_store_add(f->out, index[1], 0, ad_product(x, 3));
}

static ad_real updates(ad_view *a, ad_view *b, ad_real s)
{
    fields f = {like(a), a, b, s};
    OK(ad_parallel_for(AD_BOX({0, SIDE}, {0, SIDE}), update, &f, NULL));
    OK(ad_store(a, 2, 3, ad_mul(s, ad_load(f.out, 1, 0))));
    return ad_dot((ad_real[]){cubic(a), s}, (ad_real[]){s, cubic(f.out)}, 2);
}

EXECUTOR_TEST(tangent_operations, updates_in_place_masked_stores_and_fused_nodes)
{
    check_scenario(updates, space);
}

static void three_terms(const ad_real *index, ad_real *terms, void *user)
{
    const fields *f = user;
    terms[0] = ad_mul(ad_load_at(f->u, index, 2), ad_load_at(f->kappa, index, 2));
    terms[1] = ad_mul(terms[0], f->s);
    terms[2] = ad_sin(terms[1]);
    terms[3] = index[0];
}

static ad_real reductions(ad_view *a, ad_view *b, ad_real s)
{
    ad_real r[4];
    OK(ad_parallel_reduce(AD_BOX({0, SIDE}, {1, SIDE}), three_terms, &(fields){NULL, a, b, s},
                          AD_REDUCTIONS(AD_MAXIMUM, AD_MINIMUM, AD_SUM, AD_SUM), NULL, r));
    return ad_product(r, 4);
}

EXECUTOR_TEST(tangent_operations, sums_and_extremes)
{
    check_scenario(reductions, space);
}

static ad_real totals(ad_view *a, ad_view *b, ad_real s)
{
    ad_real r[5] = {s};
    OK(ad_view_sum(b, &r[1]));
    OK(ad_view_dot(a, b, &r[2]));
    OK(ad_view_norm(a, &r[3]));
    OK(ad_view_logsumexp(b, &r[4]));
    return ad_product(r, 5);
}

static ad_real totals_along(ad_view *a, ad_view *b, ad_real s)
{
    ad_view *out = like(a);
    OK(ad_view_sum_along(PART(out, AD_AT(0), AD_ALL), a, 0));
    OK(ad_view_dot_along(PART(out, AD_AT(1), AD_ALL), a, b, 1));
    OK(ad_view_norm_along(PART(out, AD_AT(2), AD_ALL), b, 0));
    OK(ad_view_logsumexp_along(PART(a, AD_AT(3), AD_ALL), a, 1));
    return ad_fma(cubic(out), s, cubic(a));
}

EXECUTOR_TEST(tangent_operations, reductions_of_whole_views_and_along_an_axis)
{
    check_scenario(totals, space);
    check_scenario(totals_along, space);
}

static ad_real ratio(const ad_real *x, void *s)
{
    return ad_div(ad_pow(x[0], *(ad_real *)s), x[1]);
}

static ad_real moves(ad_view *a, ad_view *b, ad_real s)
{
    const ad_space space = ad_view_describe(a)->space;
    ad_view *picks =
        VIEW(((int32_t[]){2, 0, 2, 3}), AD_SHAPE(SIDE), .type = AD_INT32, .space = space);
    ad_view *out = like(a), *host, *larger;
    OK(ad_view_fill(out, ad_cos(s)));
    OK(ad_view_scatter_add(out, b, picks, 1, NULL));
    OK(ad_view_gather(b, a, picks, 0, NULL));
    OK(ad_view_map(a, AD_VIEWS(a, out), ratio, &s, NULL));
    OK(ad_view_prefix_sum(a, a, 1, &(ad_prefix_options){.reverse = true}));
    OK(ad_deep_copy(PART(b, AD_SLICE(1, SIDE), AD_AT(0)),
                    PART(b, AD_SLICE(0, SIDE - 1), AD_AT(0))));
    OK(ad_view_mirror(b, AD_HOST, &host));
    OK(ad_deep_copy(keep_view(host), b));
    OK(ad_view_resize(a, AD_EXTENTS(SIDE + 1, 2), &larger));
    return ad_add(cubic(keep_view(larger)), cubic(host));
}

EXECUTOR_TEST(tangent_operations, fills_maps_copies_gathers_and_prefix_sums)
{
    check_scenario(moves, space);
}
