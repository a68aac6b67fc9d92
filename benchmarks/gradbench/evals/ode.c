/* Runge-Kutta steps for y'[i] = x[i] y[i - 1], with y[-1] = 1. The tuned gradient records the
 * steps as two loops each. Of the slopes a, b, c and d only b is stored: the others
 * are cheaper to compute again for a neighbour. */
#include "gradbench/eval.h"

#include <limits.h>
#include <string.h>

typedef struct ode {
    int64_t n, steps;
    double h, *x, *work, *gradient;
    ad_tape *tape;
    ad_view *x_view, *y, *next, *b;
    ad_real *reals; /* of the natural form: x, y and the four slopes */
} ode;

static void *read_input(gb_job *job, const json_t *input)
{
    ode *o = gb_array(job, 1, sizeof *o);
    *o = (ode){.n = GB_ANY, .steps = gb_read_integer(job, input, "s", 1, INT_MAX)};
    o->h = 2 / (double)o->steps;
    o->x = gb_read_vector(job, input, "x", &o->n);
    o->work = gb_doubles(job, 5 * o->n);
    return o;
}

/* slope = F(y + scale * previous). */
static void stage(const ode *o, const double *y, double scale, const double *previous,
                  double *restrict slope)
{
    slope[0] = o->x[0];
    for (int64_t i = 1; i < o->n; i++)
        slope[i] = o->x[i] * (y[i - 1] + scale * previous[i - 1]);
}

static void primal(gb_job *job, void *state)
{
    (void)job;
    const ode *o = state;
    const int64_t n = o->n;
    const double h = o->h, *x = o->x;
    double *y = o->work, *a = y + n, *b = a + n, *c = b + n, *d = c + n;
    memset(y, 0, n * sizeof *y);
    for (int64_t step = 0; step < o->steps; step++) {
        a[0] = x[0];
        for (int64_t i = 1; i < n; i++)
            a[i] = x[i] * y[i - 1];
        stage(o, y, h / 2, a, b);
        stage(o, y, h / 2, b, c);
        stage(o, y, h, c, d);
        for (int64_t i = 0; i < n; i++)
            y[i] += h / 6 * (a[i] + 2 * (b[i] + c[i]) + d[i]);
    }
}

static void prepare(gb_job *job, void *state)
{
    ode *o = state;
    o->tape = gb_tape(job);
    o->gradient = gb_doubles(job, o->n);
    o->x_view = gb_wrap(job, (ad_view_spec){AD_SHAPE(o->n), .stable = true}, o->x, o->gradient);
    const ad_view_spec spec = {AD_SHAPE(o->n), .adjoint = true};
    o->y = gb_view(job, spec);
    o->next = gb_view(job, spec);
    o->b = gb_view(job, spec);
}

/* Component i of F(y + change), given component i - 1 of the change. */
static ad_real slope(const ode *o, ad_real i, const ad_real *change)
{
    const ad_real x = ad_load(o->x_view, i), y = ad_load(o->y, ad_sub(i, 1));
    return ad_select(ad_gt(i, 0), ad_mul(x, change ? ad_add(y, *change) : y), x);
}

static ad_real third_slope(const ode *o, ad_real i)
{
    const ad_real change = ad_mul(o->h / 2, ad_load(o->b, ad_sub(i, 1)));
    return slope(o, i, &change);
}

static void begin_step(const ad_real *i, void *user)
{
    const ode *o = user;
    const ad_real change = ad_mul(o->h / 2, slope(o, ad_sub(*i, 1), NULL));
    ad_store(o->b, *i, slope(o, *i, &change));
}

static void end_step(const ad_real *i, void *user)
{
    const ode *o = user;
    const ad_real change = ad_mul(o->h, third_slope(o, ad_sub(*i, 1)));
    const ad_real middle = ad_mul(2, ad_add(ad_load(o->b, *i), third_slope(o, *i)));
    const ad_real slopes = ad_add(ad_add(slope(o, *i, NULL), middle), slope(o, *i, &change));
    ad_store(o->next, *i, ad_add(ad_load(o->y, *i), ad_mul(o->h / 6, slopes)));
}

static void gradient(gb_job *job, void *state)
{
    ode *o = state;
    gb_check(job, ad_tape_begin(o->tape));
    ad_view_fill(o->y, 0);
    for (int64_t step = 0; step < o->steps; step++) {
        ad_parallel_for(AD_BOX({0, o->n}), begin_step, o, NULL);
        ad_parallel_for(AD_BOX({0, o->n}), end_step, o, NULL);
        ad_view *const next = o->next;
        o->next = o->y;
        o->y = next;
    }
    const ad_real last = ad_load(o->y, o->n - 1);
    gb_check(job, ad_tape_end(o->tape));
    gb_check(job, ad_grad(o->tape, last, NULL, 0, NULL));
}

static void prepare_natural(gb_job *job, void *state)
{
    ode *o = state;
    o->reals = gb_reals(job, 6 * o->n);
    o->gradient = gb_doubles(job, o->n);
}

/* As `stage`. */
static void record_stage(int64_t n, const ad_real *x, const ad_real *y, double scale,
                         const ad_real *previous, ad_real *slope)
{
    slope[0] = x[0];
    for (int64_t i = 1; i < n; i++)
        slope[i] = ad_mul(x[i], ad_add(y[i - 1], ad_mul(scale, previous[i - 1])));
}

static void natural(gb_job *job, void *state)
{
    const ode *o = state;
    const int64_t n = o->n;
    const double h = o->h;
    ad_real *x = o->reals, *y = x + n, *a = y + n, *b = a + n, *c = b + n, *d = c + n;
    gb_begin_natural(job);
    ad_inputs(x, o->x, n);
    for (int64_t i = 0; i < n; i++)
        y[i] = ad_const(0);
    for (int64_t step = 0; step < o->steps; step++) {
        a[0] = x[0];
        for (int64_t i = 1; i < n; i++)
            a[i] = ad_mul(x[i], y[i - 1]);
        record_stage(n, x, y, h / 2, a, b);
        record_stage(n, x, y, h / 2, b, c);
        record_stage(n, x, y, h, c, d);
        for (int64_t i = 0; i < n; i++) {
            const ad_real slopes = ad_add(ad_add(a[i], ad_mul(2, ad_add(b[i], c[i]))), d[i]);
            y[i] = ad_add(y[i], ad_mul(h / 6, slopes));
        }
    }
    gb_gradient(job, y[n - 1], x, n, o->gradient);
}

static json_t *primal_output(gb_job *job, const void *state)
{
    const ode *o = state;
    return gb_vector(job, o->work, o->n);
}

static json_t *gradient_output(gb_job *job, const void *state)
{
    const ode *o = state;
    return gb_vector(job, o->gradient, o->n);
}

static json_t *sample(gb_job *job, const int64_t *sizes)
{
    return gb_pack(job, "{sOsI}", "x", gb_random_vector(job, random_uniform, 0, sizes[0]), "s",
                   (json_int_t)sizes[1]);
}

const gb_eval gb_ode = {.name = "ode",
                        .read = read_input,
                        .plain = {"primal", NULL, primal, primal_output},
                        .tuned = {"gradient", prepare, gradient, gradient_output},
                        .natural = {"gradient", prepare_natural, natural, gradient_output},
                        .sample = sample,
                        .size_names = {"n", "s"},
                        .middle = {10000, 10}};
