/* The loss of an LSTM whose weights act elementwise.
 *
 * Only the loss mixes elements, so in the tuned form the embedding and the loss are batches with an
 * item for each time. Between them, the layers advance in waves: wave k is a batch with an item for
 * each element of each layer, in which layer j does segment k - j of the steps. The gradient runs
 * all of these forward and then backward, where each batch's adjoints seed the one before. */
#include "gradbench/eval.h"

#include <string.h>

enum {
    FORGET = 0,
    INPUT,
    OUTPUT,
    CHANGE,
    GATES,
    LAYER_ROWS = 2 * GATES /* the weights, then the biases */
};

enum {
    SEGMENT = 32 /* steps; the last segment is padded with some that the loss does not see */
};

typedef struct table {
    double *values, *adjoints;
    int64_t width;
} table;

typedef struct wave {
    int64_t first, end; /* its items, among the elements of all layers */
    ad_view *weights, *before, *inputs, *after, *outputs;
} wave;

typedef struct lstm {
    int64_t layers, b, steps;
    double *main, *extra, *state, *sequence;
    double *work, value, *gradient;

    ad_program *embed, *advance, *loss;
    table weights; /* LAYER_ROWS rows, with all layers side by side */
    table states;  /* likewise; two rows before each wave */
    table signals; /* SEGMENT rows before each wave: the layers' inputs, then the last's output */
    double *weight_slopes; /* the sum of the waves' adjoints for `weights` */
    wave *waves;
    int64_t wave_count;
    ad_view *embedding, *symbols, *bottom, *readout, *top, *targets, *total;

    ad_real *parameters, *reals; /* of the natural form; the second is laid out as `work` */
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

static int64_t parameter_count(const lstm *l)
{
    return (LAYER_ROWS * l->layers + 3) * l->b;
}

static ad_real affine(const ad_real *weights, int64_t stride, int gate, ad_real x)
{
    return ad_add(ad_mul(x, weights[gate * stride]), weights[(GATES + gate) * stride]);
}

/* One step of one element of a layer, whose weights lie `stride` apart. Returns its output. */
static ad_real record_cell(const ad_real *weights, int64_t stride, ad_real u, ad_real *hidden,
                           ad_real *cell)
{
    const ad_real forget = ad_sigmoid(affine(weights, stride, FORGET, u));
    const ad_real input = ad_sigmoid(affine(weights, stride, INPUT, *hidden));
    const ad_real output = ad_sigmoid(affine(weights, stride, OUTPUT, u));
    const ad_real change = ad_tanh(affine(weights, stride, CHANGE, *hidden));
    *cell = ad_add(ad_mul(*cell, forget), ad_mul(input, change));
    *hidden = ad_mul(output, ad_tanh(*cell));
    return *hidden;
}

static ad_program *compile_embed(gb_job *job, int64_t b)
{
    ad_tape *tape = gb_record(job);
    const ad_real *embedding = gb_inputs(job, b), *z = gb_inputs(job, b);
    ad_real *u = gb_array(job, b, sizeof *u);
    for (int64_t e = 0; e < b; e++)
        u[e] = ad_mul(z[e], embedding[e]);
    return gb_compile(job, tape, AD_SPANS({embedding, b}, {z, b}), AD_SPANS({u, b}), NULL);
}

static ad_program *compile_advance(gb_job *job)
{
    ad_tape *tape = gb_record(job);
    const ad_real *weights = gb_inputs(job, LAYER_ROWS), *before = gb_inputs(job, 2);
    const ad_real *u = gb_inputs(job, SEGMENT);
    ad_real hidden = before[0], cell = before[1], outputs[SEGMENT];
    for (int t = 0; t < SEGMENT; t++)
        outputs[t] = record_cell(weights, 1, u[t], &hidden, &cell);
    const ad_real after[] = {hidden, cell};
    return gb_compile(job, tape, AD_SPANS({weights, LAYER_ROWS}, {before, 2}, {u, SEGMENT}),
                      AD_SPANS({after, 2}, {outputs, SEGMENT}), NULL);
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

static table new_table(gb_job *job, int64_t rows, int64_t width)
{
    return (table){gb_doubles(job, rows * width), gb_doubles(job, rows * width), width};
}

/* Some rows of the table, transposed: an item is a column, counted from `offset`. */
static ad_view *wave_part(gb_job *job, const wave *w, const table *t, int64_t row, int64_t rows,
                          int64_t offset)
{
    const int64_t start = row * t->width + offset + w->first;
    return gb_wrap(job,
                   (ad_view_spec){AD_SHAPE(w->end - w->first, rows), .strides = {1, t->width},
                                  .layout = AD_LAYOUT_STRIDED},
                   t->values + start, t->adjoints + start);
}

/* What goes into layer j, with a row for each step. */
static ad_view *signal_into(gb_job *job, const lstm *l, int64_t j)
{
    const table *t = &l->signals;
    const int64_t start = j * (SEGMENT * t->width + l->b);
    return gb_wrap(job,
                   (ad_view_spec){AD_SHAPE(l->steps, l->b), .strides = {t->width, 1},
                                  .layout = AD_LAYOUT_STRIDED},
                   t->values + start, t->adjoints + start);
}

static void prepare_waves(gb_job *job, lstm *l)
{
    const int64_t width = l->layers * l->b, segments = (l->steps + SEGMENT - 1) / SEGMENT;
    l->wave_count = segments + l->layers - 1;
    l->waves = gb_array(job, l->wave_count, sizeof *l->waves);
    l->weights = new_table(job, LAYER_ROWS, width);
    l->states = new_table(job, 2 * (l->wave_count + 1), width);
    l->signals = new_table(job, SEGMENT * (l->wave_count + 1), width + l->b);
    l->weight_slopes = gb_doubles(job, LAYER_ROWS * width);
    for (int64_t k = 0; k < l->wave_count; k++) {
        wave *w = &l->waves[k];
        w->first = k < segments ? 0 : (k - segments + 1) * l->b;
        w->end = k < l->layers ? (k + 1) * l->b : width;
        w->weights = wave_part(job, w, &l->weights, 0, LAYER_ROWS, 0);
        w->before = wave_part(job, w, &l->states, 2 * k, 2, 0);
        w->after = wave_part(job, w, &l->states, 2 * (k + 1), 2, 0);
        w->inputs = wave_part(job, w, &l->signals, SEGMENT * k, SEGMENT, 0);
        w->outputs = wave_part(job, w, &l->signals, SEGMENT * (k + 1), SEGMENT, l->b);
    }
}

static void prepare(gb_job *job, void *state)
{
    lstm *l = state;
    const int64_t b = l->b, main_count = LAYER_ROWS * l->layers * b;
    l->embed = compile_embed(job, b);
    l->advance = compile_advance(job);
    l->loss = compile_loss(job, b, l->steps);
    prepare_waves(job, l);
    l->gradient = gb_doubles(job, parameter_count(l));
    double *extra_slopes = l->gradient + main_count;
    l->embedding = gb_wrap(job, (ad_view_spec){AD_SHAPE(b)}, l->extra, extra_slopes);
    l->readout = gb_wrap(job, (ad_view_spec){AD_SHAPE(2 * b)}, l->extra + b, extra_slopes + b);
    l->symbols = gb_wrap(job, (ad_view_spec){AD_SHAPE(l->steps, b)}, l->sequence, NULL);
    l->targets = gb_wrap(job, (ad_view_spec){AD_SHAPE(l->steps, b)}, l->sequence + b, NULL);
    l->bottom = signal_into(job, l, 0);
    l->top = signal_into(job, l, l->layers);
    l->total = gb_view(job, (ad_view_spec){AD_SHAPE(1)});
}

static void forward(gb_job *job, const lstm *l)
{
    const int64_t b = l->b, width = l->weights.width;
    for (int64_t j = 0; j < l->layers; j++) {
        for (int64_t row = 0; row < LAYER_ROWS; row++)
            memcpy(l->weights.values + row * width + j * b, l->main + (j * LAYER_ROWS + row) * b,
                   b * sizeof(double));
        for (int64_t row = 2 * j; row < 2 * j + 2; row++)
            memcpy(l->states.values + row * width + j * b, l->state + row * b, b * sizeof(double));
    }
    gb_check(job, ad_batch_eval(l->embed, AD_VIEWS(l->embedding, l->symbols), AD_VIEWS(l->bottom),
                                NULL));
    for (const wave *w = l->waves; w < l->waves + l->wave_count; w++)
        gb_check(job, ad_batch_eval(l->advance, AD_VIEWS(w->weights, w->before, w->inputs),
                                    AD_VIEWS(w->after, w->outputs), NULL));
}

static void jacobian(gb_job *job, void *state)
{
    const lstm *l = state;
    const int64_t b = l->b, width = l->weights.width;
    forward(job, l);
    gb_check(job, ad_batch_grad(l->loss, AD_VIEWS(l->readout, l->top, l->targets),
                                AD_VIEWS(l->total), NULL));
    memset(l->weight_slopes, 0, LAYER_ROWS * width * sizeof(double));
    for (int64_t k = l->wave_count; k-- > 0;) {
        const wave *w = &l->waves[k];
        gb_check(job, ad_batch_grad(l->advance, AD_VIEWS(w->weights, w->before, w->inputs),
                                    AD_VIEWS(w->after, w->outputs), NULL));
        for (int64_t row = 0; row < LAYER_ROWS; row++)
            for (int64_t i = row * width + w->first; i < row * width + w->end; i++)
                l->weight_slopes[i] += l->weights.adjoints[i];
    }
    gb_check(job, ad_batch_grad(l->embed, AD_VIEWS(l->embedding, l->symbols), AD_VIEWS(l->bottom),
                                NULL));
    for (int64_t j = 0; j < l->layers; j++)
        for (int64_t row = 0; row < LAYER_ROWS; row++)
            memcpy(l->gradient + (j * LAYER_ROWS + row) * b, l->weight_slopes + row * width + j * b,
                   b * sizeof(double));
}

static void prepare_natural(gb_job *job, void *state)
{
    lstm *l = state;
    l->parameters = gb_reals(job, parameter_count(l));
    l->reals = gb_reals(job, (2 * l->layers + 1) * l->b);
    l->gradient = gb_doubles(job, parameter_count(l));
}

static void natural(gb_job *job, void *state)
{
    const lstm *l = state;
    const int64_t b = l->b, main_count = LAYER_ROWS * l->layers * b;
    ad_real *extra = l->parameters + main_count, *u = l->reals, *states = u + b;
    gb_begin_natural(job);
    ad_inputs(l->parameters, l->main, main_count);
    ad_inputs(extra, l->extra, 3 * b);
    ad_consts(states, l->state, 2 * l->layers * b);
    ad_real total = ad_const(0);
    for (const double *z = l->sequence; z < l->sequence + l->steps * b; z += b) {
        for (int64_t e = 0; e < b; e++)
            u[e] = ad_mul(z[e], extra[e]);
        for (int64_t j = 0; j < l->layers; j++)
            for (int64_t e = 0; e < b; e++)
                u[e] = record_cell(l->parameters + j * LAYER_ROWS * b + e, b, u[e],
                                   &states[2 * j * b + e], &states[(2 * j + 1) * b + e]);
        ad_real sum = ad_const(2);
        for (int64_t e = 0; e < b; e++) {
            u[e] = ad_add(ad_mul(u[e], extra[b + e]), extra[2 * b + e]);
            sum = ad_add(sum, ad_exp(u[e]));
        }
        const ad_real normaliser = ad_log(sum);
        for (int64_t e = 0; e < b; e++)
            total = ad_add(total, ad_mul(z[b + e], ad_sub(u[e], normaliser)));
    }
    gb_gradient(job, ad_div(total, -b * l->steps), l->parameters, parameter_count(l), l->gradient);
}

static json_t *objective_output(gb_job *job, const void *state)
{
    const lstm *l = state;
    return gb_number(job, l->value);
}

static json_t *jacobian_output(gb_job *job, const void *state)
{
    const lstm *l = state;
    return gb_vector(job, l->gradient, parameter_count(l));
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
                         .tuned = {"jacobian", prepare, jacobian, jacobian_output},
                         .natural = {"jacobian", prepare_natural, natural, jacobian_output},
                         .sample = sample,
                         .size_names = {"l", "c", "b"},
                         .middle = {4, 4096, 14}};
