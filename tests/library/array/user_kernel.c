/* Users' kernels. To need no compiler for the GPU, these wrap the addresses that they
 * are given as views, and work on host copies. examples/cuda_kernel.cu launches real ones. */
#include "twin.h"

#include <string.h>

EXECUTOR_SUITE(array_user_kernel)

enum {
    N = 6
};

static ad_view *view_at(const ad_user_array *array, const void *address)
{
    ad_view_spec spec = *array->spec;
    spec.adjoint = false;
    cr_assert_not_null(address);
    return wrapped_view((void *)address, NULL, spec);
}

#define FETCH(call, k, field)                                                                      \
    ((double *)values_of(view_at(&(call)->arrays[k], (call)->arrays[k].field)))
#define PUT(call, k, field, values)                                                                \
    OK(write_view(view_at(&(call)->arrays[k], (call)->arrays[k].field), values))

enum {
    OUT,
    IN,
    STATE
};

/* out = exp(x[0] * in); state = state^2 * in; y[0] is the sum of `in`, and y[1] is x[0] * x[1]. */
static int mix_forward(const ad_user_call *call)
{
    double out[N], *state = FETCH(call, STATE, values);
    const double *in = FETCH(call, IN, values);
    call->y[0] = 0;
    call->y[1] = call->x[0] * call->x[1];
    for (int i = 0; i < N; i++) {
        out[i] = exp(call->x[0] * in[i]);
        state[i] *= state[i] * in[i];
        call->y[0] += in[i];
    }
    PUT(call, OUT, values, out);
    PUT(call, STATE, values, state);
    return 0;
}

static int mix_pullback(const ad_user_call *call)
{
    const double *out = FETCH(call, OUT, after), *in = FETCH(call, IN, before),
                 *state = FETCH(call, STATE, before), *out_adjoint = FETCH(call, OUT, adjoint);
    double *in_adjoint = FETCH(call, IN, adjoint), *state_adjoint = FETCH(call, STATE, adjoint);
    cr_expect(!call->arrays[OUT].before && !call->arrays[IN].after && !call->arrays[IN].values);
    for (int i = 0; i < N; i++) {
        call->x_adjoint[0] += out_adjoint[i] * out[i] * in[i];
        in_adjoint[i] += out_adjoint[i] * out[i] * call->x[0] +
                         state_adjoint[i] * state[i] * state[i] + call->y_adjoint[0];
        state_adjoint[i] *= 2 * state[i] * in[i];
    }
    call->x_adjoint[0] += call->y_adjoint[1] * call->x[1];
    call->x_adjoint[1] += call->y_adjoint[1] * call->x[0];
    PUT(call, IN, adjoint, in_adjoint);
    PUT(call, STATE, adjoint, state_adjoint);
    return 0;
}

static void mix_views(ad_view *out, ad_view *in, ad_view *state, ad_real *scalars)
{
    const ad_user_kernel_spec mix = {
        .name = "mix", .forward = mix_forward, .pullback = mix_pullback};
    OK(ad_user_kernel(&mix,
                      AD_USER_VIEWS({out, AD_OVERWRITES | AD_SAVES_AFTER},
                                    {in, AD_READS | AD_SAVES_BEFORE},
                                    {state, AD_UPDATES | AD_SAVES_BEFORE}),
                      scalars, 2, scalars, 2));
}

static void mix_scalars(ad_real *out, const ad_real *in, ad_real *state, ad_real *scalars)
{
    for (int i = 0; i < N; i++) {
        out[i] = ad_exp(ad_mul(scalars[0], in[i]));
        state[i] = ad_mul(ad_mul(state[i], state[i]), in[i]);
    }
    scalars[1] = ad_mul(scalars[0], scalars[1]);
    scalars[0] = ad_sum(in, N);
}

/* Each step overwrites what the pullback of the one before needs. */
EXECUTOR_TEST(array_user_kernel, repeated_kernels_agree_with_the_scalar_tape)
{
    for (int layout = 0; layout < LAYOUTS; layout++) {
        const ad_view_spec spec = {AD_SHAPE(2, 3), .space = space};
        twin a = new_twin(NULL, layout, spec), b = new_twin(NULL, layout, spec),
             state = new_twin(NULL, layout, spec),
             start = new_twin(DOUBLES(0.1, 2), 0, (ad_view_spec){AD_SHAPE(2)});
        ad_tape *tape = begin_twins(TWINS(&a, &b, &state, &start));
        ad_real got[] = {ad_load(start.view, 0), ad_load(start.view, 1)};
        ad_real want[] = {start.at[0], start.at[1]};
        for (int step = 0; step < 3; step++) {
            const twin *out = step % 2 ? &a : &b, *in = step % 2 ? &b : &a;
            mix_views(out->view, in->view, state.view, got);
            mix_scalars(out->at, in->at, state.at, want);
            got[0] = ad_div(got[0], 20);
            want[0] = ad_div(want[0], 20);
        }
        const ad_real parts[] = {weighted(b.view, filled(N, 1)), weighted(state.view, filled(N, 1)),
                                 got[0], got[1]};
        const ad_real wanted[] = {ad_sum(b.at, N), ad_sum(state.at, N), want[0], want[1]};
        check_scalar(tape, ad_sum(parts, 4), ad_sum(wanted, 4), TWINS(&a, &b, &state, &start));
    }
}

typedef struct tally {
    int pullbacks, releases;
} tally;

typedef struct scaling {
    double factor;
    tally *counts;
} scaling;

/* out = factor * in, for one element on the host. */
static int scale_forward(const ad_user_call *call)
{
    *(double *)call->arrays[OUT].values =
        ((const scaling *)call->user)->factor * *(const double *)call->arrays[IN].values;
    return 0;
}

static int scale_pullback(const ad_user_call *call)
{
    const scaling *scale = call->user;
    scale->counts->pullbacks++;
    *(double *)call->arrays[IN].adjoint += scale->factor * *(double *)call->arrays[OUT].adjoint;
    return 0;
}

static void scale_release(void *user)
{
    ((scaling *)user)->counts->releases++;
}

static void scale(ad_view *out, int access, ad_view *in, scaling *how, size_t bytes)
{
    char name[] = "scale";
    const ad_user_kernel_spec spec = {.name = name,
                                      .forward = scale_forward,
                                      .pullback = scale_pullback,
                                      .user = how,
                                      .user_bytes = bytes,
                                      .release = scale_release};
    OK(ad_user_kernel(&spec, AD_USER_VIEWS({out, access}, {in, AD_READS}), NULL, 0, NULL, 0));
    memset(name, 0, sizeof name);
}

static ad_view *number(double value)
{
    return VIEW(&value, AD_SHAPE(1), .adjoint = true);
}

TEST(array_user_kernel, each_call_keeps_its_own_copy_of_the_user_data_until_the_next_recording)
{
    tally counts = {0};
    scaling how = {2, &counts};
    ad_view *x = number(5), *y = number(0), *z = number(0);
    ad_tape *tape = begun_tape();
    scale(y, AD_OVERWRITES, x, &how, sizeof how);
    how.factor = 3;
    scale(z, AD_OVERWRITES, y, &how, sizeof how);
    how.factor = NAN;
    const ad_real loss = ad_load(z, 0);
    OK(ad_tape_end(tape));
    for (int sweep = 0; sweep < 2; sweep++) {
        OK(ad_grad(tape, loss, NULL, 0, NULL));
        ALL_SAME(adjoints_of(x), 6);
    }
    cr_expect_eq(occurrences(tape_text(tape, AD_FORMAT_LISTING), "scale"), 2);
    cr_expect_eq(counts.releases, 0);
    OK(ad_tape_begin(tape));
    cr_expect_eq(counts.releases, 2);
    OK(ad_tape_end(tape));
}

TEST(array_user_kernel, with_nothing_to_record_the_user_data_is_released_at_once)
{
    tally counts = {0};
    scaling how = {2, &counts};
    ad_view *y = VIEW(NULL, AD_SHAPE(1));
    scale(y, AD_OVERWRITES, number(5), &how, 0);
    ALL_SAME(values_of(y), 10);
    ad_view *constant = VIEW(DOUBLES(7), AD_SHAPE(1));
    ad_tape *tape = begun_tape();
    scale(y, AD_OVERWRITES, constant, &how, 0);
    OK(ad_tape_end(tape));
    ALL_SAME(values_of(y), 14);
    cr_expect_eq(counts.releases, 2);
    cr_expect_eq(tape_stats(tape, NULL).nodes, 0);
}

TEST(array_user_kernel, a_pullback_with_nothing_to_pass_on_is_not_called)
{
    tally counts = {0};
    scaling how = {INFINITY, &counts};
    ad_view *x = number(5), *unused = number(0), *stopped = number(0), *reset = number(0);
    ad_view *constant = VIEW(DOUBLES(7), AD_SHAPE(1));
    ad_tape *tape = begun_tape();
    OK(ad_deep_copy(stopped, x));
    OK(ad_deep_copy(reset, x));
    scale(unused, AD_OVERWRITES, x, &how, 0);
    scale(stopped, AD_UPDATES | AD_STOPS_GRADIENT, x, &how, 0);
    scale(VIEW(NULL, AD_SHAPE(1)), AD_OVERWRITES | AD_STOPS_GRADIENT, x, &how, 0);
    scale(reset, AD_OVERWRITES, constant, &how, 0);
    const ad_real loss = ad_add(ad_add(ad_load(stopped, 0), ad_load(reset, 0)), ad_load(x, 0));
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, loss, NULL, 0, NULL));
    ALL_SAME(adjoints_of(x), 1);
    cr_expect_eq(counts.pullbacks, 0);
    OK(ad_tape_begin(tape));
    OK(ad_tape_end(tape));
}

TEST(array_user_kernel, only_the_overwritten_part_of_an_adjoint_is_cleared)
{
    tally counts = {0};
    scaling how = {2, &counts};
    ad_view *x = VIEW(DOUBLES(1, 2, 3), AD_SHAPE(3), .adjoint = true);
    ad_tape *tape = begun_tape();
    scale(PART(x, AD_AT(1)), AD_OVERWRITES, PART(x, AD_AT(2)), &how, 0);
    const ad_real loss = weighted(x, DOUBLES(1, 10, 100));
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, loss, NULL, 0, NULL));
    ALL_SAME(values_of(x), 1, 6, 3);
    ALL_SAME(adjoints_of(x), 1, 0, 120);
    OK(ad_tape_begin(tape));
    OK(ad_tape_end(tape));
}

/* y = x * view[0] */
static int weigh_forward(const ad_user_call *call)
{
    call->y[0] = call->x[0] * *(const double *)call->arrays[0].values;
    return 0;
}

static int weigh_pullback(const ad_user_call *call)
{
    call->x_adjoint[0] = call->y_adjoint[0] * *(const double *)call->arrays[0].before;
    return call->arrays[0].adjoint != NULL;
}

TEST(array_user_kernel, an_open_tape_can_be_swept_through_a_kernel_on_wrapped_passive_memory)
{
    const ad_user_kernel_spec spec = {
        .name = "weigh", .forward = weigh_forward, .pullback = weigh_pullback};
    double weight = 3;
    ad_view *view = WRAP(&weight, NULL, .rank = 0);
    ad_tape *tape = begun_tape();
    ad_real x = ad_input(2), y;
    OK(ad_user_kernel(&spec, AD_USER_VIEWS({view, AD_READS | AD_SAVES_BEFORE}), &x, 1, &y, 1));
    weight = 7;
    SAME(slope(tape, y, x), 3);
    OK(ad_tape_end(tape));
    SAME(ad_value(y), 6);
}

static int note_stream(const ad_user_call *call)
{
    *(void **)call->user = call->stream;
    return 0;
}

TEST(array_user_kernel, a_callback_gets_the_stream_of_its_thread)
{
    void *seen = NULL;
    const ad_user_kernel_spec spec = {
        .name = "note", .forward = note_stream, .pullback = note_stream, .user = &seen};
    ad_view *x = number(1);
    ad_stream_set(x);
    OK(ad_user_kernel(&spec, AD_USER_VIEWS({x, AD_READS}), NULL, 0, NULL, 0));
    ad_stream_set(NULL);
    cr_expect_eq(seen, x);
}
