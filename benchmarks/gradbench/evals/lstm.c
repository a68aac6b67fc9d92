/* The loss of an LSTM whose weights act elementwise.
 *
 * Only the loss mixes elements. So a stretch of time is a batch with an item for each element,
 * and the loss is a batch with an item for each time. The gradient runs the stretches forward,
 * then the loss, then the stretches backward: each batch's adjoints seed the one before. */
#include "gradbench/eval.h"

#include <string.h>

enum {
    STRETCH = 16, /* the steps of one program */
    FORGET = 0,
    INPUT,
    OUTPUT,
    CHANGE,
    GATES,
    LAYER_ROWS = 2 * GATES /* the weights, then the biases */
};

/* Every view has a row for each element. */
typedef struct stretch {
    ad_program *program;
    ad_view *before, *after; /* the states */
    ad_view *sequence, *top; /* a column for each step */
} stretch;

typedef struct lstm {
    int64_t layers, b, steps;
    double *main, *extra, *state, *sequence;
    double *work, value;

    int64_t stretch_count, stretch_parameters;
    stretch *stretches;
    double *states, *gradient, *part; /* `part` is one stretch's share of the gradient */
    ad_view *main_view, *embedding, *readout, *tops, *targets, *total;
    ad_program *loss;
} lstm;

static void *read_input(gb_job *job, const json_t *input)
{
    lstm *l = gb_array(job, 1, sizeof *l);
    int64_t rows = GB_ANY, length = GB_ANY;
    l->b = GB_ANY;
    l->state = gb_read_matrix(job, input, "state", &rows, &l->b);
    l->main = gb_read_matrix(job, input, "main_params", &rows, &(int64_t){GATES * l->b});
    l->extra = gb_read_matrix(job, input, "extra_params", &(int64_t){3}, &l->b);
    l->sequence = gb_read_matrix(job, input, "sequence", &length, &l->b);
    if (rows % 2 || length < 2)
        gb_fail(job, "\"state\" must have an even number of rows, and \"sequence\" two or more");
    l->layers = rows / 2;
    l->steps = length - 1;
    l->work = gb_doubles(job, (rows + 1) * l->b);
    return l;
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static void plain_layer(int64_t b, const double *weights, double *restrict u,
                        double *restrict hidden, double *restrict cell)
{
    const double *biases = weights + GATES * b;
    for (int64_t e = 0; e < b; e++) {
        const double forget = sigmoid(u[e] * weights[FORGET * b + e] + biases[FORGET * b + e]);
        const double input = sigmoid(hidden[e] * weights[INPUT * b + e] + biases[INPUT * b + e]);
        const double output = sigmoid(u[e] * weights[OUTPUT * b + e] + biases[OUTPUT * b + e]);
        const double change = tanh(hidden[e] * weights[CHANGE * b + e] + biases[CHANGE * b + e]);
        cell[e] = cell[e] * forget + input * change;
        u[e] = hidden[e] = output * tanh(cell[e]);
    }
}

static void objective(gb_job *job, void *state)
{
    (void)job;
    lstm *l = state;
    const int64_t b = l->b;
    double *u = l->work, *states = u + b, total = 0;
    memcpy(states, l->state, 2 * l->layers * b * sizeof *states);
    for (const double *z = l->sequence; z < l->sequence + l->steps * b; z += b) {
        for (int64_t e = 0; e < b; e++)
            u[e] = z[e] * l->extra[e];
        for (int64_t j = 0; j < l->layers; j++)
            plain_layer(b, l->main + j * LAYER_ROWS * b, u, states + 2 * j * b,
                        states + (2 * j + 1) * b);
        double sum = 2;
        for (int64_t e = 0; e < b; e++) {
            u[e] = u[e] * l->extra[b + e] + l->extra[2 * b + e];
            sum += exp(u[e]);
        }
        const double normaliser = log(sum);
        for (int64_t e = 0; e < b; e++)
            total += z[b + e] * (u[e] - normaliser);
    }
    l->value = -total / (double)(b * l->steps);
}

static ad_real affine(const ad_real *weights, int gate, ad_real x)
{
    return ad_add(ad_mul(x, weights[gate]), weights[GATES + gate]);
}

static ad_real record_layer(const ad_real *weights, ad_real u, ad_real *hidden, ad_real *cell)
{
    const ad_real forget = ad_sigmoid(affine(weights, FORGET, u));
    const ad_real input = ad_sigmoid(affine(weights, INPUT, *hidden));
    const ad_real output = ad_sigmoid(affine(weights, OUTPUT, u));
    const ad_real change = ad_tanh(affine(weights, CHANGE, *hidden));
    *cell = ad_add(ad_mul(*cell, forget), ad_mul(input, change));
    return *hidden = ad_mul(output, ad_tanh(*cell));
}

static ad_program *compile_stretch(gb_job *job, int64_t layers, int64_t steps)
{
    ad_tape *tape = gb_record(job);
    const ad_real *weights = gb_inputs(job, LAYER_ROWS * layers), *embedding = gb_inputs(job, 1);
    const ad_real *before = gb_inputs(job, 2 * layers), *z = gb_inputs(job, steps);
    ad_real *state = gb_array(job, 2 * layers, sizeof *state), top[STRETCH];
    memcpy(state, before, 2 * layers * sizeof *state);
    for (int64_t t = 0; t < steps; t++) {
        top[t] = ad_mul(z[t], *embedding);
        for (int64_t j = 0; j < layers; j++)
            top[t] =
                record_layer(weights + j * LAYER_ROWS, top[t], &state[2 * j], &state[2 * j + 1]);
    }
    return gb_compile(
        job, tape,
        AD_SPANS({weights, LAYER_ROWS * layers}, {embedding, 1}, {before, 2 * layers}, {z, steps}),
        AD_SPANS({state, 2 * layers}, {top, steps}), NULL);
}

static ad_program *compile_loss(gb_job *job, int64_t b, int64_t steps)
{
    ad_tape *tape = gb_record(job);
    const ad_real *readout = gb_inputs(job, 2 * b), *u = gb_inputs(job, b), *z = gb_inputs(job, b);
    ad_real *y = gb_array(job, b, sizeof *y), sum = ad_const(2);
    for (int64_t e = 0; e < b; e++) {
        y[e] = ad_add(ad_mul(u[e], readout[e]), readout[b + e]);
        sum = ad_add(sum, ad_exp(y[e]));
    }
    const ad_real normaliser = ad_log(sum);
    for (int64_t e = 0; e < b; e++)
        y[e] = ad_sub(y[e], normaliser);
    const ad_real loss = ad_div(ad_dot(z, y, b), -b * steps);
    return gb_compile(job, tape, AD_SPANS({readout, 2 * b}, {u, b}, {z, b}), AD_SPANS({&loss, 1}),
                      NULL);
}

/* Rows of b numbers, as a view with a row for each element. */
static ad_view *by_element(gb_job *job, const lstm *l, int64_t rows, double *values,
                           double *adjoint)
{
    return gb_wrap(job, (ad_view_spec){AD_SHAPE(l->b, rows), .layout = AD_LAYOUT_LEFT}, values,
                   adjoint);
}

static void prepare_stretches(gb_job *job, lstm *l, double *tops, double *top_adjoints)
{
    const int64_t rows = 2 * l->layers, size = rows * l->b;
    l->stretch_count = (l->steps + STRETCH - 1) / STRETCH;
    l->stretches = gb_array(job, l->stretch_count, sizeof *l->stretches);
    l->states = gb_doubles(job, (l->stretch_count + 1) * size);
    double *adjoints = gb_doubles(job, (l->stretch_count + 1) * size);
    for (int64_t k = 0; k < l->stretch_count; k++) {
        const int64_t left = l->steps - k * STRETCH, steps = left < STRETCH ? left : STRETCH;
        const int64_t first = k * STRETCH * l->b;
        stretch *s = &l->stretches[k];
        s->program = k && steps == STRETCH ? s[-1].program : compile_stretch(job, l->layers, steps);
        s->before = k ? s[-1].after : by_element(job, l, rows, l->states, NULL);
        s->after = by_element(job, l, rows, l->states + (k + 1) * size, adjoints + (k + 1) * size);
        s->sequence = by_element(job, l, steps, l->sequence + first, NULL);
        s->top = by_element(job, l, steps, tops + first, top_adjoints + first);
    }
}

static void prepare(gb_job *job, void *state)
{
    lstm *l = state;
    const int64_t b = l->b, rows = LAYER_ROWS * l->layers;
    double *tops = gb_doubles(job, l->steps * b), *top_adjoints = gb_doubles(job, l->steps * b);
    prepare_stretches(job, l, tops, top_adjoints);
    l->stretch_parameters = (rows + 1) * b;
    l->part = gb_doubles(job, l->stretch_parameters);
    l->main_view = by_element(job, l, rows, l->main, l->part);
    l->embedding = by_element(job, l, 1, l->extra, l->part + rows * b);

    l->loss = compile_loss(job, b, l->steps);
    l->gradient = gb_doubles(job, l->stretch_parameters + 2 * b);
    l->readout = gb_wrap(job, (ad_view_spec){AD_SHAPE(2 * b)}, l->extra + b,
                         l->gradient + l->stretch_parameters);
    l->tops = gb_wrap(job, (ad_view_spec){AD_SHAPE(l->steps, b)}, tops, top_adjoints);
    l->targets = gb_wrap(job, (ad_view_spec){AD_SHAPE(l->steps, b)}, l->sequence + b, NULL);
    l->total = gb_view(job, (ad_view_spec){AD_SHAPE(1)});
}

static void jacobian(gb_job *job, void *state)
{
    const lstm *l = state;
    memcpy(l->states, l->state, 2 * l->layers * l->b * sizeof *l->state);
    for (int64_t k = 0; k < l->stretch_count; k++) {
        const stretch *s = &l->stretches[k];
        gb_check(job, ad_batch_eval(s->program,
                                    AD_VIEWS(l->main_view, l->embedding, s->before, s->sequence),
                                    AD_VIEWS(s->after, s->top), NULL));
    }
    gb_check(job, ad_batch_grad(l->loss, AD_VIEWS(l->readout, l->tops, l->targets),
                                AD_VIEWS(l->total), NULL));
    memset(l->gradient, 0, l->stretch_parameters * sizeof *l->gradient);
    for (int64_t k = l->stretch_count; k-- > 0;) {
        const stretch *s = &l->stretches[k];
        gb_check(job, ad_batch_grad(s->program,
                                    AD_VIEWS(l->main_view, l->embedding, s->before, s->sequence),
                                    AD_VIEWS(s->after, s->top), NULL));
        for (int64_t i = 0; i < l->stretch_parameters; i++)
            l->gradient[i] += l->part[i];
    }
}

static json_t *objective_output(gb_job *job, const void *state)
{
    const lstm *l = state;
    return gb_number(job, l->value);
}

static json_t *jacobian_output(gb_job *job, const void *state)
{
    const lstm *l = state;
    return gb_vector(job, l->gradient, l->stretch_parameters + 2 * l->b);
}

static double random_bit(uint64_t stream, uint64_t index)
{
    return random_uniform(stream, index) < 0.5;
}

static json_t *sample(gb_job *job, const int64_t *sizes)
{
    const int64_t rows = 2 * sizes[0], length = sizes[1], b = sizes[2];
    return gb_pack(job, "{sOsOsOsO}", "main_params",
                   gb_random_matrix(job, random_uniform, 0, rows, GATES * b), "extra_params",
                   gb_random_matrix(job, random_uniform, 1, 3, b), "state",
                   gb_random_matrix(job, random_uniform, 2, rows, b), "sequence",
                   gb_random_matrix(job, random_bit, 3, length, b));
}

const gb_eval gb_lstm = {.name = "lstm",
                         .read = read_input,
                         .plain = {"objective", NULL, objective, objective_output},
                         .derivative = {"jacobian", prepare, jacobian, jacobian_output},
                         .sample = sample,
                         .size_names = {"l", "c", "b"},
                         .middle = {4, 4096, 14}};
