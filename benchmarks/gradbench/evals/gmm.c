/* The log posterior of a Gaussian mixture. The tuned gradient records it as loops over
 * views and one matrix product for each component. */
#include "gradbench/eval.h"

#include <limits.h>

/* An array of parameters, with a row for each component. */
typedef struct parameter {
    int64_t width;
    double *values, *gradient;
    ad_view *view;   /* in the tuned form */
    ad_real *inputs; /* in the natural form */
} parameter;

/* Slices for one component. A constant index in their place would give each its own loops. */
typedef struct component {
    const struct gmm *mixture;
    ad_view *mu, *factor, *log_weight, *betas;
} component;

typedef struct gmm {
    int64_t d, k, n;
    double m, gamma, *x, value;
    parameter alpha, mu, q, l;
    double *diagonals, *offsets, *terms, *centred, *scaled; /* for the plain function */

    ad_tape *tape;
    component *components;
    ad_view *x_view, *points; /* d by n; the second has its rows together */
    ad_view *factors;         /* k by d by d */
    ad_view *log_weights;     /* k */
    ad_view *gaps, *products; /* d by n */
    ad_view *betas, *totals;  /* k by n, and n */

    ad_real *reals; /* the natural form's counterpart of the plain function's arrays */
} gmm;

static parameter read_rows(gb_job *job, const json_t *input, const char *key, int64_t k,
                           int64_t width)
{
    return (parameter){width, .values = gb_read_matrix(job, input, key, &k, &width)};
}

static void *read_input(gb_job *job, const json_t *input)
{
    gmm *g = gb_array(job, 1, sizeof *g);
    g->d = gb_read_integer(job, input, "d", 1, INT_MAX);
    g->k = gb_read_integer(job, input, "k", 1, INT_MAX);
    g->n = gb_read_integer(job, input, "n", 1, INT_MAX);
    g->m = gb_read_integer(job, input, "m", 0, INT_MAX);
    g->gamma = gb_read_number(job, input, "gamma");
    g->x = gb_read_matrix(job, input, "x", &g->n, &g->d);
    g->alpha = (parameter){1, .values = gb_read_vector(job, input, "alpha", &g->k)};
    g->mu = read_rows(job, input, "mu", g->k, g->d);
    g->q = read_rows(job, input, "q", g->k, g->d);
    g->l = read_rows(job, input, "l", g->k, g->d * (g->d - 1) / 2);
    g->diagonals = gb_doubles(job, g->k * g->d);
    g->offsets = gb_doubles(job, g->k);
    g->terms = gb_doubles(job, g->k);
    g->centred = gb_doubles(job, g->d);
    g->scaled = gb_doubles(job, g->d);
    return g;
}

/* The terms that depend on no parameter. */
static double constant(const gmm *g)
{
    const double d = (double)g->d, nu = d + g->m + 1;
    double log_gamma = d * (d - 1) / 4 * log(M_PI);
    for (int64_t j = 0; j < g->d; j++)
        log_gamma += lgamma((nu - (double)j) / 2);
    return (double)g->k * (nu * d * (log(g->gamma) - log(2) / 2) - log_gamma) -
           (double)g->n * d / 2 * log(2 * M_PI);
}

static double squared_norm(const double *x, int64_t n)
{
    double total = 0;
    for (int64_t i = 0; i < n; i++)
        total += x[i] * x[i];
    return total;
}

static double squared_distance(const gmm *g, const double *x, int64_t c, double *restrict centred,
                               double *restrict scaled)
{
    const int64_t d = g->d;
    const double *below = g->l.values + c * g->l.width;
    for (int64_t j = 0; j < d; j++) {
        centred[j] = x[j] - g->mu.values[c * d + j];
        scaled[j] = g->diagonals[c * d + j] * centred[j];
    }
    for (int64_t j = 0; j < d; j++)
        for (int64_t r = j + 1; r < d; r++)
            scaled[r] += *below++ * centred[j];
    return squared_norm(scaled, d);
}

static void objective(gb_job *job, void *state)
{
    (void)job;
    gmm *g = state;
    const int64_t d = g->d, k = g->k;
    double total = constant(g) - (double)g->n * gb_logsumexp(g->alpha.values, k);
    for (int64_t c = 0; c < k; c++) {
        double log_determinant = 0;
        for (int64_t j = c * d; j < (c + 1) * d; j++) {
            log_determinant += g->q.values[j];
            g->diagonals[j] = exp(g->q.values[j]);
        }
        g->offsets[c] = g->alpha.values[c] + log_determinant;
        const double frobenius = squared_norm(g->diagonals + c * d, d) +
                                 squared_norm(g->l.values + c * g->l.width, g->l.width);
        total -= g->gamma * g->gamma / 2 * frobenius - g->m * log_determinant;
    }
    for (int64_t i = 0; i < g->n; i++) {
        for (int64_t c = 0; c < k; c++)
            g->terms[c] =
                g->offsets[c] - squared_distance(g, g->x + i * d, c, g->centred, g->scaled) / 2;
        total += gb_logsumexp(g->terms, k);
    }
    g->value = total;
}

static void wrap(gb_job *job, parameter *p, int64_t k)
{
    p->gradient = gb_doubles(job, k * p->width);
    p->view =
        gb_wrap(job, (ad_view_spec){AD_SHAPE(k, p->width), .stable = true}, p->values, p->gradient);
}

static void prepare(gb_job *job, void *state)
{
    gmm *g = state;
    const int64_t d = g->d, k = g->k, n = g->n;
    g->tape = gb_tape(job);
    wrap(job, &g->alpha, k);
    wrap(job, &g->mu, k);
    wrap(job, &g->q, k);
    wrap(job, &g->l, k);
    g->x_view = gb_wrap(job, (ad_view_spec){AD_SHAPE(d, n), .layout = AD_LAYOUT_LEFT}, g->x, NULL);
    g->points = gb_view(job, (ad_view_spec){AD_SHAPE(d, n)});
    g->factors = gb_view(job, (ad_view_spec){AD_SHAPE(k, d, d), .adjoint = true});
    g->log_weights = gb_view(job, (ad_view_spec){AD_SHAPE(k), .adjoint = true});
    g->gaps = gb_view(job, (ad_view_spec){AD_SHAPE(d, n), .adjoint = true});
    g->products = gb_view(job, (ad_view_spec){AD_SHAPE(d, n), .adjoint = true});
    g->betas = gb_view(job, (ad_view_spec){AD_SHAPE(k, n), .adjoint = true});
    g->totals = gb_view(job, (ad_view_spec){AD_SHAPE(n), .adjoint = true});
    g->components = gb_array(job, k, sizeof *g->components);
    for (int64_t c = 0; c < k; c++)
        g->components[c] =
            (component){g, gb_subview(job, g->mu.view, AD_SLICES(AD_AT(c), AD_ALL)),
                        gb_subview(job, g->factors, AD_SLICES(AD_AT(c), AD_ALL, AD_ALL)),
                        gb_subview(job, g->log_weights, AD_SLICES(AD_SLICE(c, c + 1))),
                        gb_subview(job, g->betas, AD_SLICES(AD_AT(c), AD_ALL))};
}

/* Writes an entry of a triangular factor, and gives its square. */
static void fill_factor(const ad_real *index, ad_real *square, void *user)
{
    const gmm *g = user;
    const ad_real c = index[0], r = index[1], j = index[2];
    const ad_real skipped = ad_mul(ad_add(j, 1), ad_add(ad_mul(0.5, j), 1));
    const ad_real below = ad_load(g->l.view, c, ad_sub(ad_add(ad_mul(j, g->d), r), skipped));
    const ad_real entry =
        ad_select(ad_eq(r, j), ad_exp(ad_load(g->q.view, c, j)), ad_select(ad_gt(r, j), below, 0));
    ad_store(g->factors, c, r, j, entry);
    *square = ad_mul(entry, entry);
}

/* Writes a component's log weight, and gives the log of its factor's determinant. */
static void weigh(const ad_real *c, ad_real *log_determinant, void *user)
{
    const gmm *g = user;
    *log_determinant = ad_const(0);
    for (int64_t j = 0; j < g->d; j++)
        *log_determinant = ad_add(*log_determinant, ad_load(g->q.view, *c, j));
    ad_store(g->log_weights, *c, ad_add(ad_load(g->alpha.view, *c, 0), *log_determinant));
}

static void centre(const ad_real *i, void *user)
{
    const component *c = user;
    const gmm *g = c->mixture;
    for (int64_t j = 0; j < g->d; j++)
        ad_store(g->gaps, j, *i, ad_sub(ad_load(g->points, j, *i), ad_load(c->mu, j)));
}

static void score(const ad_real *i, void *user)
{
    const component *c = user;
    const gmm *g = c->mixture;
    ad_real distance = ad_const(0);
    for (int64_t j = 0; j < g->d; j++) {
        const ad_real product = ad_load(g->products, j, *i);
        distance = ad_add(distance, ad_mul(product, product));
    }
    ad_store(c->betas, *i, ad_sub(ad_load(c->log_weight, 0), ad_mul(0.5, distance)));
}

static void jacobian(gb_job *job, void *state)
{
    gmm *g = state;
    ad_real frobenius, log_determinants, likelihood, normaliser;
    gb_check(job, ad_deep_copy(g->points, g->x_view));
    gb_check(job, ad_tape_begin(g->tape));
    ad_parallel_reduce(AD_BOX({0, g->k}, {0, g->d}, {0, g->d}), fill_factor, g,
                       AD_REDUCTIONS(AD_SUM), NULL, &frobenius);
    ad_parallel_reduce(AD_BOX({0, g->k}), weigh, g, AD_REDUCTIONS(AD_SUM), NULL, &log_determinants);
    for (component *c = g->components; c < g->components + g->k; c++) {
        ad_parallel_for(AD_BOX({0, g->n}), centre, c, NULL);
        ad_matmul(g->products, c->factor, g->gaps, NULL);
        ad_parallel_for(AD_BOX({0, g->n}), score, c, NULL);
    }
    ad_view_logsumexp_along(g->totals, g->betas, 0);
    ad_view_sum(g->totals, &likelihood);
    ad_view_logsumexp(g->alpha.view, &normaliser);
    const ad_real prior =
        ad_sub(ad_mul(g->m, log_determinants), ad_mul(g->gamma * g->gamma / 2, frobenius));
    const ad_real value =
        ad_add(ad_sub(likelihood, ad_mul(g->n, normaliser)), ad_add(prior, constant(g)));
    gb_check(job, ad_tape_end(g->tape));
    gb_check(job, ad_grad(g->tape, value, NULL, 0, NULL));
}

static void prepare_natural(gb_job *job, void *state)
{
    gmm *g = state;
    parameter *const parameters[] = {&g->alpha, &g->mu, &g->q, &g->l};
    int64_t count = 0;
    for (int p = 0; p < 4; p++)
        count += g->k * parameters[p]->width;
    /* One sweep writes the four gradients, so they lie end to end, as do the inputs. */
    ad_real *inputs = gb_reals(job, count);
    double *gradient = gb_doubles(job, count);
    for (int p = 0; p < 4; p++) {
        parameters[p]->inputs = inputs;
        parameters[p]->gradient = gradient;
        inputs += g->k * parameters[p]->width;
        gradient += g->k * parameters[p]->width;
    }
    g->reals = gb_reals(job, g->k * g->d + 2 * g->k + 2 * g->d);
}

/* As squared_distance. `centred` has room for 2 d values. */
static ad_real record_distance(const gmm *g, const double *x, int64_t c, const ad_real *diagonals,
                               ad_real *centred)
{
    const int64_t d = g->d;
    const ad_real *below = g->l.inputs + c * g->l.width;
    ad_real *scaled = centred + d;
    for (int64_t j = 0; j < d; j++) {
        centred[j] = ad_sub(x[j], g->mu.inputs[c * d + j]);
        scaled[j] = ad_mul(diagonals[c * d + j], centred[j]);
    }
    for (int64_t j = 0; j < d; j++)
        for (int64_t r = j + 1; r < d; r++)
            scaled[r] = ad_add(scaled[r], ad_mul(*below++, centred[j]));
    return ad_squared_norm(scaled, d);
}

static void natural(gb_job *job, void *state)
{
    const gmm *g = state;
    const int64_t d = g->d, k = g->k;
    ad_real *diagonals = g->reals, *offsets = diagonals + k * d, *terms = offsets + k;
    const parameter *const parameters[] = {&g->alpha, &g->mu, &g->q, &g->l};
    gb_begin_natural(job);
    for (int p = 0; p < 4; p++)
        ad_inputs(parameters[p]->inputs, parameters[p]->values, k * parameters[p]->width);
    ad_real total = ad_sub(constant(g), ad_mul(g->n, ad_logsumexp(g->alpha.inputs, k)));
    for (int64_t c = 0; c < k; c++) {
        for (int64_t j = c * d; j < (c + 1) * d; j++)
            diagonals[j] = ad_exp(g->q.inputs[j]);
        const ad_real log_determinant = ad_sum(g->q.inputs + c * d, d);
        offsets[c] = ad_add(g->alpha.inputs[c], log_determinant);
        const ad_real frobenius = ad_add(ad_squared_norm(diagonals + c * d, d),
                                         ad_squared_norm(g->l.inputs + c * g->l.width, g->l.width));
        total = ad_sub(total, ad_sub(ad_mul(g->gamma * g->gamma / 2, frobenius),
                                     ad_mul(g->m, log_determinant)));
    }
    for (int64_t i = 0; i < g->n; i++) {
        for (int64_t c = 0; c < k; c++)
            terms[c] = ad_sub(offsets[c],
                              ad_div(record_distance(g, g->x + i * d, c, diagonals, terms + k), 2));
        total = ad_add(total, ad_logsumexp(terms, k));
    }
    gb_gradient(job, total, g->alpha.inputs, k * (1 + 2 * d + g->l.width), g->alpha.gradient);
}

static json_t *objective_output(gb_job *job, const void *state)
{
    const gmm *g = state;
    return gb_number(job, g->value);
}

static json_t *jacobian_output(gb_job *job, const void *state)
{
    const gmm *g = state;
    return gb_pack(job, "{sOsOsOsO}", "alpha", gb_vector(job, g->alpha.gradient, g->k), "mu",
                   gb_matrix(job, g->mu.gradient, g->k, g->d), "q",
                   gb_matrix(job, g->q.gradient, g->k, g->d), "l",
                   gb_matrix(job, g->l.gradient, g->k, g->l.width));
}

static json_t *sample(gb_job *job, const int64_t *sizes)
{
    const json_int_t d = sizes[0], k = sizes[1], n = sizes[2];
    return gb_pack(job, "{sIsIsIsisisOsOsOsOsO}", "d", d, "k", k, "n", n, "m", 0, "gamma", 1, "x",
                   gb_random_matrix(job, random_normal, 0, n, d), "alpha",
                   gb_random_vector(job, random_normal, 1, k), "mu",
                   gb_random_matrix(job, random_uniform, 2, k, d), "q",
                   gb_random_matrix(job, random_normal, 3, k, d), "l",
                   gb_random_matrix(job, random_normal, 4, k, d * (d - 1) / 2));
}

const gb_eval gb_gmm = {.name = "gmm",
                        .read = read_input,
                        .plain = {"objective", NULL, objective, objective_output},
                        .tuned = {"jacobian", prepare, jacobian, jacobian_output},
                        .natural = {"jacobian", prepare_natural, natural, jacobian_output},
                        .sample = sample,
                        .size_names = {"d", "k", "n"},
                        .middle = {20, 25, 1000}};
