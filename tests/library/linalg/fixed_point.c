/* ad_fixed_point: its values and derivatives, and the iterations that it refuses. */
#include "oracle.h"

EXECUTOR_SUITE(linalg_fixed_point)

enum {
    N = 5
};

/* next[i] = source[i] + gain^2 tanh(x[i - 1] + mean(x)), with x[-1] = 0. */
typedef struct network {
    ad_view *source, *scratch;
    ad_real gain;
    ad_real mean; /* of the last step */
    int steps;
} network;

typedef struct stage {
    ad_view *result, *x, *source;
    ad_real strength, mean;
} stage;

static void update_element(const ad_real *index, void *user)
{
    const stage *s = user;
    const ad_real i = index[0], left = ad_select(ad_gt(i, 0), ad_load(s->x, ad_sub(i, 1)), 0);
    ad_store(s->result, i,
             ad_fma(s->strength, ad_tanh(ad_add(left, s->mean)), ad_load(s->source, i)));
}

static int step(ad_view *next, ad_view *x, void *user)
{
    network *net = user;
    net->steps++;
    OK(ad_view_sum(x, &net->mean));
    net->mean = ad_div(net->mean, N);
    stage s = {net->scratch, x, net->source, ad_mul(net->gain, net->gain), net->mean};
    OK(ad_parallel_for(AD_BOX({0, N}), update_element, &s, NULL));
    return ad_deep_copy(next, net->scratch);
}

static const double source_values[N] = {0.2, -0.4, 0.1, 0.3, -0.1};
static const double weights[N] = {1, -2, 0.5, 3, 1.5};

static ad_view *field(const double *values, ad_space space)
{
    return VIEW(values, AD_SHAPE(N), .space = space, .adjoint = true);
}

/* Records every iteration. Each round starts from the last one's solution as its source. */
static double *slopes_by_scalars(int rounds, double *value)
{
    ad_real inputs[1 + N], source[N], x[N] = {0}, w[N], mean = {0};
    ad_tape *tape = begun_tape();
    inputs[0] = ad_input(0.6);
    ad_inputs(inputs + 1, source_values, N);
    for (int round = 0; round < rounds; round++) {
        for (int i = 0; i < N; i++)
            source[i] = round ? x[i] : inputs[1 + i];
        for (int k = 0; k < 300; k++) {
            mean = ad_div(ad_sum(x, N), N);
            for (int i = N; i-- > 0;)
                x[i] = ad_fma(ad_mul(inputs[0], inputs[0]),
                              ad_tanh(ad_add(i ? x[i - 1] : ad_const(0), mean)), source[i]);
        }
    }
    ad_consts(w, weights, N);
    const ad_real y = ad_add(ad_dot(x, w, N), mean);
    OK(ad_tape_end(tape));
    double *slopes = filled(COUNT(inputs), NAN);
    OK(ad_grad(tape, y, inputs, COUNT(inputs), slopes));
    *value = ad_value(y);
    return slopes;
}

/* The solution is also the step's source, as in an implicit time step. The result uses a
 * value from inside the step. */
EXECUTOR_TEST(linalg_fixed_point, slopes_match_those_of_the_unrolled_iteration)
{
    for (int rounds = 1; rounds <= 2; rounds++) {
        double value;
        const double *want = slopes_by_scalars(rounds, &value);
        network net = {.source = field(source_values, space), .scratch = field(NULL, space)};
        const ad_fixed_point_spec spec = {
            .name = "network", .step = step, .user = &net, .tolerance = 1e-13};
        ad_tape *tape = begun_tape();
        net.gain = ad_input(0.6);
        for (int round = 0; round < rounds; round++)
            OK(ad_fixed_point(&spec, net.source));
        const ad_real y = ad_add(weighted_sum(net.source, weights), net.mean);
        const int steps = net.steps;
        sweep(tape, y);
        NEAR(ad_value(y), value, 1e-11);
        NEAR(slope(tape, y, net.gain), want[0], 1e-11);
        ALL_CLOSE(adjoints_of(net.source), want + 1, N, 1e-11);
        cr_expect_eq(net.steps, steps);
    }
}

TEST(linalg_fixed_point, the_tape_does_not_grow_with_the_iterations)
{
    ad_stats stats[2];
    int steps[2];
    for (int strict = 0; strict < 2; strict++) {
        network net = {.source = field(source_values, AD_HOST), .scratch = field(NULL, AD_HOST)};
        ad_view *x = field(NULL, AD_HOST);
        ad_tape *tape = begun_tape();
        net.gain = ad_input(0.6);
        OK(ad_fixed_point(
            &(ad_fixed_point_spec){
                .name = "network", .step = step, .user = &net, .tolerance = strict ? 1e-14 : 1e-2},
            x));
        OK(ad_tape_end(tape));
        stats[strict] = tape_stats(tape, NULL);
        steps[strict] = net.steps;
    }
    cr_expect_gt(steps[1], 4 * steps[0]);
    cr_expect(stats[0].nodes == stats[1].nodes && stats[0].bytes == stats[1].bytes);
}

/* next = factor x + offset, whose fixed point is offset / (1 - factor). */
typedef struct line {
    ad_real factor, offset;
    ad_real copy; /* of the offset, made in the step */
} line;

static ad_real line_at(const ad_real *x, void *user)
{
    const line *l = user;
    return ad_fma(l->factor, x[0], l->copy);
}

static int line_step(ad_view *next, ad_view *x, void *user)
{
    line *l = user;
    l->copy = ad_mul(1, l->offset);
    return ad_view_map(next, &x, 1, line_at, l, NULL);
}

static ad_status follow_line(ad_view *x, line *l)
{
    return ad_fixed_point(
        &(ad_fixed_point_spec){.name = "line", .step = line_step, .user = l, .max_iterations = 99},
        x);
}

TEST(linalg_fixed_point, values_inside_the_step_get_their_whole_slope_and_the_guess_none)
{
    ad_view *x = VIEW(DOUBLES(9), .rank = 0, .adjoint = true);
    ad_tape *tape = begun_tape();
    line l = {.factor = ad_input(0.5), .offset = ad_input(3)};
    OK(follow_line(x, &l));
    const ad_real y = ad_load_at(x, NULL, 0);
    OK(ad_tape_end(tape));
    NEAR(ad_value(y), 6, 1e-9);
    NEAR(slope(tape, y, l.factor), 12, 1e-9);
    NEAR(slope(tape, y, l.offset), 2, 1e-9);
    NEAR(slope(tape, y, l.copy), 2, 1e-9);
    ALL_SAME(adjoints_of(x), 0);
}

EXECUTOR_TEST(linalg_fixed_point, failing_to_converge_is_an_error_both_ways)
{
    ad_view *x = field(weights, space);
    FAILS(follow_line(x, &(line){.factor = ad_const(-1)}), AD_ERROR_NUMERIC, "step 99 still moved");
    FAILS(follow_line(x, &(line){.factor = ad_const(NAN)}), AD_ERROR_NUMERIC, "step 1 ");
    ALL_NEAR(values_of(x), weights, N, 0);

    /* 0 is a fixed point of 2 x, but one that repels. */
    x = field(NULL, space);
    ad_tape *tape = begun_tape();
    OK(follow_line(x, &(line){.factor = ad_input(2), .offset = ad_input(0)}));
    const ad_real y = weighted_sum(x, weights);
    OK(ad_tape_end(tape));
    FAILS(ad_grad(tape, y, NULL, 0, NULL), AD_ERROR_NUMERIC, "the adjoint of \"line\"");
}

typedef struct nest {
    ad_view *inner;
    ad_real offset;
} nest;

/* The inner iteration ends at 2 (x / 4 + offset), from where the last one ended. */
static int outer_step(ad_view *next, ad_view *x, void *user)
{
    const nest *n = user;
    line l = {.factor = ad_const(0.5), .offset = ad_fma(0.25, ad_load(x, 0), n->offset)};
    OK(ad_fixed_point(
        &(ad_fixed_point_spec){.name = "inner", .step = line_step, .user = &l, .tolerance = 1e-14},
        n->inner));
    return ad_deep_copy(next, n->inner);
}

TEST(linalg_fixed_point, iterations_nest)
{
    ad_view *x = VIEW(NULL, AD_SHAPE(1), .adjoint = true);
    nest n = {.inner = VIEW(NULL, AD_SHAPE(1), .adjoint = true)};
    ad_tape *tape = begun_tape();
    n.offset = ad_input(3);
    OK(ad_input_view(n.inner));
    OK(ad_fixed_point(&(ad_fixed_point_spec){.name = "outer", .step = outer_step, .user = &n}, x));
    const ad_real y = ad_load(x, 0);
    OK(ad_tape_end(tape));
    NEAR(ad_value(y), 12, 1e-9);
    NEAR(slope(tape, y, n.offset), 4, 1e-9);
}

typedef struct assembly {
    ad_view *source, *slots;
} assembly;

static ad_real halve_and_add(const ad_real *x, void *user)
{
    (void)user;
    return ad_fma(0.5, x[0], x[1]);
}

/* Nothing overwrites the new view, so nothing in a sweep of the step clears its adjoint. */
static int assemble_step(ad_view *next, ad_view *x, void *user)
{
    const assembly *a = user;
    ad_view *load;
    OK(ad_view_mirror(a->source, ad_view_describe(x)->space, &load));
    OK(ad_view_scatter_add(load, a->source, a->slots, 0, NULL));
    OK(ad_view_map(next, AD_VIEWS(x, load), halve_and_add, NULL, NULL));
    ad_view_free(load);
    return 0;
}

/* The fixed point is twice the load. */
EXECUTOR_TEST(linalg_fixed_point, a_step_may_add_to_a_view_that_it_made)
{
    assembly a = {field(source_values, space), VIEW(((int32_t[]){1, 1, 0, 4, 3}), AD_SHAPE(N),
                                                    .space = space, .type = AD_INT32)};
    ad_view *x = field(NULL, space);
    ad_tape *tape = begun_tape();
    OK(ad_fixed_point(&(ad_fixed_point_spec){.name = "load", .step = assemble_step, .user = &a},
                      x));
    const ad_real y = weighted_sum(x, weights);
    OK(ad_tape_end(tape));
    for (int run = 0; run < 2; run++) {
        OK(ad_grad(tape, y, NULL, 0, NULL));
        ALL_CLOSE(adjoints_of(a.source), DOUBLES(-4, -4, 2, 3, 6), N, 1e-9);
    }
}

static int relax_in_one_array(ad_view *next, ad_view *x, void *array)
{
    OK(ad_store(array, 1, ad_mul(3, ad_load(array, 0))));
    return ad_store(next, 0, ad_fma(0.5, ad_load(x, 0), ad_load(array, 1)));
}

TEST(linalg_fixed_point, scratch_and_parameters_may_share_an_array)
{
    ad_view *x = VIEW(NULL, AD_SHAPE(1), .adjoint = true);
    ad_view *array = VIEW(DOUBLES(2, 0), AD_SHAPE(2), .adjoint = true);
    ad_tape *tape = begun_tape();
    OK(ad_fixed_point(
        &(ad_fixed_point_spec){.name = "relax", .step = relax_in_one_array, .user = array}, x));
    sweep(tape, ad_add(ad_load(x, 0), ad_load(array, 1)));
    ALL_CLOSE(adjoints_of(array), DOUBLES(6 + 3, 0), 2, 1e-9);
}

/* out = in / 2 + x[0], on one element. */
static int shift_forward(const ad_user_call *call)
{
    *(double *)call->arrays[0].values = *(double *)call->arrays[1].values / 2 + call->x[0];
    return 0;
}

static int shift_pullback(const ad_user_call *call)
{
    call->x_adjoint[0] = *(double *)call->arrays[0].adjoint;
    *(double *)call->arrays[1].adjoint += call->x_adjoint[0] / 2;
    return 0;
}

static int kernel_step(ad_view *next, ad_view *x, void *offset)
{
    const ad_user_kernel_spec shift = {
        .name = "shift", .forward = shift_forward, .pullback = shift_pullback};
    return ad_user_kernel(&shift, AD_USER_VIEWS({next, AD_OVERWRITES}, {x, AD_READS}), offset, 1,
                          NULL, 0);
}

TEST(linalg_fixed_point, a_step_may_be_your_own_kernel_with_an_active_scalar)
{
    ad_view *x = VIEW(NULL, AD_SHAPE(1), .adjoint = true);
    ad_tape *tape = begun_tape();
    ad_real offset = ad_input(3);
    OK(ad_fixed_point(&(ad_fixed_point_spec){.name = "own", .step = kernel_step, .user = &offset},
                      x));
    const ad_real y = ad_load(x, 0);
    OK(ad_tape_end(tape));
    NEAR(ad_value(y), 6, 1e-9);
    NEAR(slope(tape, y, offset), 2, 1e-9);
}

/* next = (x + the x of the call before) / 4 + 1, which converges to 2. */
static int lag_behind(ad_view *next, ad_view *x, void *earlier)
{
    OK(ad_store(next, 0, ad_fma(0.25, ad_add(ad_load(x, 0), ad_load(earlier, 0)), 1)));
    return ad_deep_copy(earlier, x);
}

TEST(linalg_fixed_point, a_step_with_memory_has_a_value_but_no_slopes)
{
    ad_view *x = VIEW(NULL, AD_SHAPE(1), .adjoint = true);
    const ad_fixed_point_spec spec = {
        .name = "lag", .step = lag_behind, .user = VIEW(NULL, AD_SHAPE(1), .adjoint = true)};
    OK(ad_fixed_point(&spec, x));
    ALL_NEAR(values_of(x), DOUBLES(2), 1, 1e-9);
    begun_tape();
    FAILS(ad_fixed_point(&spec, x), AD_ERROR_NUMERIC, "earlier calls");
}

static int write_the_iterate(ad_view *next, ad_view *x, void *user)
{
    (void)next, (void)user;
    return ad_view_fill(x, 1);
}

static int change_with_each_call(ad_view *next, ad_view *x, void *calls)
{
    (void)x;
    return ad_view_fill(next, (*(int *)calls)++);
}

static int copy_another_shape(ad_view *next, ad_view *x, void *other)
{
    (void)x;
    return ad_deep_copy(next, other);
}

static int begin_a_tape(ad_view *next, ad_view *x, void *tape)
{
    (void)next, (void)x;
    return ad_tape_begin(tape);
}

#define ITERATE(x, ...) ad_fixed_point(&(ad_fixed_point_spec){.name = "bad", __VA_ARGS__}, x)

TEST(linalg_fixed_point, bad_arguments_and_steps_are_refused)
{
    ad_view *x = field(NULL, AD_HOST), *other = VIEW(NULL, AD_SHAPE(2));
    FAILS(ad_fixed_point(NULL, x), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ITERATE(x, .step = NULL), AD_ERROR_ARGUMENT, "the step");
    FAILS(ITERATE(x, .step = step, .max_iterations = -1), AD_ERROR_ARGUMENT, "negative");
    FAILS(ITERATE(x, .step = step, .tolerance = -1), AD_ERROR_ARGUMENT, "tolerance");
    FAILS(ITERATE(VIEW(NULL, .type = AD_INT64), .step = step), AD_ERROR_SHAPE, "floating");
    FAILS(ITERATE(x, .step = write_the_iterate), AD_ERROR_ARGUMENT, "second view");
    FAILS(ITERATE(x, .step = change_with_each_call, .user = &(int){0}), AD_ERROR_NUMERIC, "carry");
    FAILS(ITERATE(x, .step = copy_another_shape, .user = other), AD_ERROR_CALLBACK, "cannot copy");
    ad_tape *stray = new_tape();
    FAILS(ITERATE(x, .step = begin_a_tape, .user = stray), AD_ERROR_STATE, "which tape");
    OK(ad_tape_begin(stray));
}

TEST(linalg_fixed_point, a_stale_value_in_the_step_is_caught)
{
    ad_view *x = field(NULL, AD_HOST);
    ad_tape *tape = begun_tape();
    line l = {.factor = ad_input(0.5)};
    OK(ad_tape_begin(tape));
    FAILS(follow_line(x, &l), AD_ERROR_STALE, "stale");
    OK(ad_tape_begin(tape));
    ad_add(l.factor, 1);
    FAILS(ad_tape_end(tape), AD_ERROR_STALE, "stale");
}
