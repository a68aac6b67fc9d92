/* The log of a sum of exponentials. The tuned gradient records it as one node on a view. */
#include "gradbench/eval.h"

typedef struct lse {
    int64_t n;
    double *x, value, *gradient;
    ad_tape *tape;
    ad_view *view;
    ad_real *inputs; /* of the natural form */
} lse;

static void *read_input(gb_job *job, const json_t *input)
{
    lse *l = gb_array(job, 1, sizeof *l);
    l->n = GB_ANY;
    l->x = gb_read_vector(job, input, "x", &l->n);
    return l;
}

double gb_logsumexp(const double *x, int64_t n)
{
    double largest = x[0], total = 0;
    for (int64_t i = 1; i < n; i++)
        largest = x[i] > largest ? x[i] : largest;
    for (int64_t i = 0; i < n; i++)
        total += exp(x[i] - largest);
    return largest + log(total);
}

static void primal(gb_job *job, void *state)
{
    (void)job;
    lse *l = state;
    l->value = gb_logsumexp(l->x, l->n);
}

static void prepare(gb_job *job, void *state)
{
    lse *l = state;
    l->tape = gb_tape(job);
    l->gradient = gb_doubles(job, l->n);
    l->view = gb_wrap(job, (ad_view_spec){AD_SHAPE(l->n), .stable = true}, l->x, l->gradient);
}

static void gradient(gb_job *job, void *state)
{
    const lse *l = state;
    ad_real value;
    gb_check(job, ad_tape_begin(l->tape));
    ad_view_logsumexp(l->view, &value);
    gb_check(job, ad_tape_end(l->tape));
    gb_check(job, ad_grad(l->tape, value, NULL, 0, NULL));
}

static void prepare_natural(gb_job *job, void *state)
{
    lse *l = state;
    l->inputs = gb_reals(job, l->n);
    l->gradient = gb_doubles(job, l->n);
}

static void natural(gb_job *job, void *state)
{
    const lse *l = state;
    gb_begin_natural(job);
    ad_inputs(l->inputs, l->x, l->n);
    gb_gradient(job, ad_logsumexp(l->inputs, l->n), l->inputs, l->n, l->gradient);
}

static json_t *primal_output(gb_job *job, const void *state)
{
    const lse *l = state;
    return gb_number(job, l->value);
}

static json_t *gradient_output(gb_job *job, const void *state)
{
    const lse *l = state;
    return gb_vector(job, l->gradient, l->n);
}

static json_t *sample(gb_job *job, const int64_t *sizes)
{
    return gb_pack(job, "{sO}", "x", gb_random_vector(job, random_uniform, 0, sizes[0]));
}

const gb_eval gb_lse = {.name = "lse",
                        .read = read_input,
                        .plain = {"primal", NULL, primal, primal_output},
                        .tuned = {"gradient", prepare, gradient, gradient_output},
                        .natural = {"gradient", prepare_natural, natural, gradient_output},
                        .sample = sample,
                        .size_names = {"n"},
                        .middle = {80000}};
