/* The least-squares error of a polynomial against the sign function. The tuned gradient is a
 * batch with an item for each point, in which the coefficients are shared. */
#include "gradbench/eval.h"

#include <limits.h>

typedef struct llsq {
    int64_t m, n;
    double *x, value, *gradient, *points;
    ad_program *term;
    ad_view *x_view, *point_view, *total;
    ad_real *inputs; /* of the natural form */
} llsq;

static void *read_input(gb_job *job, const json_t *input)
{
    llsq *q = gb_array(job, 1, sizeof *q);
    *q = (llsq){.m = GB_ANY, .n = gb_read_integer(job, input, "n", 2, INT_MAX)};
    q->x = gb_read_vector(job, input, "x", &q->m);
    return q;
}

static double point(int64_t i, int64_t n)
{
    return -1 + 2 * (double)i / (double)(n - 1);
}

static void primal(gb_job *job, void *state)
{
    (void)job;
    llsq *q = state;
    double total = 0;
    for (int64_t i = 0; i < q->n; i++) {
        const double t = point(i, q->n);
        double residual = (t > 0) - (t < 0), power = 1;
        for (int64_t j = 0; j < q->m; j++) {
            residual -= q->x[j] * power;
            power *= t;
        }
        total += residual * residual;
    }
    q->value = total / 2;
}

static void prepare(gb_job *job, void *state)
{
    llsq *q = state;
    ad_tape *tape = gb_record(job);
    const ad_real *x = gb_inputs(job, q->m), t = ad_input(1);
    ad_real residual = ad_sub(ad_gt(t, 0), ad_lt(t, 0)), power = ad_const(1);
    for (int64_t j = 0; j < q->m; j++) {
        residual = ad_sub(residual, ad_mul(x[j], power));
        power = ad_mul(power, t);
    }
    const ad_real term = ad_mul(0.5, ad_mul(residual, residual));
    q->term = gb_compile(job, tape, AD_SPANS({x, q->m}, {&t, 1}), AD_SPANS({&term, 1}), NULL);

    q->gradient = gb_doubles(job, q->m);
    q->points = gb_doubles(job, q->n);
    q->x_view = gb_wrap(job, (ad_view_spec){AD_SHAPE(q->m)}, q->x, q->gradient);
    q->point_view = gb_wrap(job, (ad_view_spec){AD_SHAPE(q->n, 1)}, q->points, NULL);
    q->total = gb_view(job, (ad_view_spec){AD_SHAPE(1)});
}

static void gradient(gb_job *job, void *state)
{
    const llsq *q = state;
    for (int64_t i = 0; i < q->n; i++)
        q->points[i] = point(i, q->n);
    gb_check(job,
             ad_batch_grad(q->term, AD_VIEWS(q->x_view, q->point_view), AD_VIEWS(q->total), NULL));
}

static void prepare_natural(gb_job *job, void *state)
{
    llsq *q = state;
    q->inputs = gb_reals(job, q->m);
    q->gradient = gb_doubles(job, q->m);
}

static void natural(gb_job *job, void *state)
{
    const llsq *q = state;
    gb_begin_natural(job);
    ad_inputs(q->inputs, q->x, q->m);
    ad_real total = ad_const(0);
    for (int64_t i = 0; i < q->n; i++) {
        const double t = point(i, q->n);
        ad_real residual = ad_const((t > 0) - (t < 0));
        double power = 1;
        for (int64_t j = 0; j < q->m; j++) {
            residual = ad_sub(residual, ad_mul(q->inputs[j], power));
            power *= t;
        }
        total = ad_add(total, ad_mul(residual, residual));
    }
    gb_gradient(job, ad_div(total, 2), q->inputs, q->m, q->gradient);
}

static json_t *primal_output(gb_job *job, const void *state)
{
    const llsq *q = state;
    return gb_number(job, q->value);
}

static json_t *gradient_output(gb_job *job, const void *state)
{
    const llsq *q = state;
    return gb_vector(job, q->gradient, q->m);
}

static json_t *sample(gb_job *job, const int64_t *sizes)
{
    return gb_pack(job, "{sIsO}", "n", (json_int_t)sizes[0], "x",
                   gb_random_vector(job, random_uniform, 0, sizes[1]));
}

const gb_eval gb_llsq = {.name = "llsq",
                         .read = read_input,
                         .plain = {"primal", NULL, primal, primal_output},
                         .tuned = {"gradient", prepare, gradient, gradient_output},
                         .natural = {"gradient", prepare_natural, natural, gradient_output},
                         .sample = sample,
                         .size_names = {"n", "m"},
                         .middle = {512, 128}};
