#include "workloads/view.h"

typedef struct fields {
    ad_view *from, *given, *to;
    int64_t n;
} fields;

static void triple(const ad_real *i, void *user)
{
    const fields *f = user;
    ad_store(f->to, i[0], ad_mul(3, ad_load(f->from, i[0])));
}

static void difference(const ad_real *index, void *user)
{
    const fields *f = user;
    const ad_real i = index[0];
    const ad_real left = ad_select(ad_gt(i, 0), ad_load(f->from, ad_sub(i, 1)), 0);
    const ad_real right = ad_select(ad_lt(i, f->n - 1), ad_load(f->from, ad_add(i, 1)), 0);
    const ad_real twice = ad_mul(2, ad_load(f->from, i));
    ad_store(f->to, i, ad_sub(ad_sub(ad_sub(twice, left), right), ad_load(f->given, i)));
}

static void square(const ad_real *index, ad_real *terms, void *view)
{
    const ad_real x = ad_load_at(view, index, (size_t)ad_view_describe(view)->rank);
    terms[0] = ad_mul(x, x);
}

ad_status view_residual(ad_view *x, ad_view *b, ad_view *y, ad_view *r, ad_real *value)
{
    const int64_t n = ad_view_describe(x)->extents[0];
    ad_status status = ad_parallel_for(AD_BOX({0, n}), triple, &(fields){x, NULL, y, n}, NULL);
    if (status == AD_OK)
        status = ad_parallel_for(AD_BOX({0, n}), difference, &(fields){y, b, r, n}, NULL);
    if (status == AD_OK)
        status = ad_parallel_reduce(AD_BOX({0, n}), square, r, AD_REDUCTIONS(AD_SUM), NULL, value);
    return status;
}

static void diffuse(const ad_real *index, void *user)
{
    const fields *f = user;
    const ad_real i = index[0], j = index[1], u = ad_load(f->from, i, j);
    const ad_real inside =
        ad_and(ad_and(ad_gt(i, 0), ad_lt(i, f->n - 1)), ad_and(ad_gt(j, 0), ad_lt(j, f->n - 1)));
    ad_real around = ad_add(ad_load(f->from, ad_sub(i, 1), j), ad_load(f->from, ad_add(i, 1), j));
    around = ad_add(around, ad_load(f->from, i, ad_add(j, 1)));
    around = ad_add(around, ad_load(f->from, i, ad_sub(j, 1)));
    const ad_real rate = ad_mul(ad_mul(0.1, ad_load(f->given, i, j)), ad_add(1, ad_mul(u, u)));
    const ad_real next = ad_add(u, ad_mul(rate, ad_sub(around, ad_mul(4, u))));
    ad_store(f->to, i, j, ad_select(inside, next, u));
}

static ad_status diffuse_once(ad_view *u, ad_view *kappa, ad_view *next)
{
    const int64_t n = ad_view_describe(u)->extents[0];
    return ad_parallel_for(AD_BOX({0, n}, {0, n}), diffuse, &(fields){u, kappa, next, n}, NULL);
}

static ad_status half_of_squares(ad_view *u, ad_real *value)
{
    const int64_t n = ad_view_describe(u)->extents[0];
    const ad_status status =
        ad_parallel_reduce(AD_BOX({0, n}, {0, n}), square, u, AD_REDUCTIONS(AD_SUM), NULL, value);
    if (status == AD_OK)
        *value = ad_mul(0.5, *value);
    return status;
}

ad_status view_diffusion(ad_view *u, ad_view *kappa, ad_view *const buffers[2], int64_t steps,
                         ad_real *value)
{
    ad_status status = AD_OK;
    for (int64_t step = 0; step < steps && status == AD_OK; u = buffers[step++ % 2])
        status = diffuse_once(u, kappa, buffers[step % 2]);
    return status == AD_OK ? half_of_squares(u, value) : status;
}

static int diffusion_step(ad_checkpoint_step *step, void *kappa)
{
    return diffuse_once(step->views[0], kappa, step->next[0]);
}

ad_status view_diffusion_checkpointed(ad_view *u, ad_view *kappa, ad_checkpoint_spec spec,
                                      ad_checkpoint_result *result, ad_real *value)
{
    spec.name = "diffusion";
    spec.step = diffusion_step;
    spec.user = kappa;
    spec.assigns_next = true;
    const ad_status status = ad_checkpoint_loop(&spec, NULL, 0, &u, 1, result);
    return status == AD_OK ? half_of_squares(u, value) : status;
}
