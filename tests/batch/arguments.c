/* Every way to bind views to one program, against a loop in plain C. The numbers
 * are small integers, so results are exact in any order and any element type. */
#include "support/check.h"

EXECUTOR_SUITE(batch_arguments)

/* The arguments u and v, then the results y and w. */
enum {
    U,
    V,
    Y,
    W,
    VIEWS,
    ITEMS = 301
};

static const int64_t widths[VIEWS] = {2, 1, 2, 1};

typedef struct binding {
    unsigned shared, adjoint; /* one bit per view */
    int layout;               /* of u; each further view takes the next */
    ad_type types[VIEWS];
} binding;

static const ad_program *polynomials(void)
{
    ad_real u[2];
    ad_tape *tape = begun_tape();
    OK(ad_inputs(u, DOUBLES(0.5, 0.25), 2));
    const ad_real v = ad_input(0.125), w = ad_sub(u[0], ad_mul(3, v));
    const ad_real y[] = {ad_add(ad_mul(u[0], v), ad_mul(u[1], u[1])), ad_mul(u[0], u[1])};
    OK(ad_tape_end(tape));
    return compiled(tape, AD_SPANS({u, 2}, {&v, 1}), AD_SPANS({y, 2}, {&w, 1}));
}

static bool has(unsigned bits, int view)
{
    return bits >> view & 1;
}

static size_t size_of(const binding *bound, int view)
{
    return (size_t)(widths[view] * (has(bound->shared, view) ? 1 : ITEMS));
}

/* Adds to the results and to the arguments' adjoints. */
static void reference(const binding *bound, double *const *values, double *const *adjoints)
{
    const int items = bound->shared == (1 << VIEWS) - 1 ? 1 : ITEMS;
    for (int i = 0; i < items; i++) {
        double *x[VIEWS], *d[VIEWS];
        for (int k = 0; k < VIEWS; k++) {
            const int64_t row = has(bound->shared, k) ? 0 : i * widths[k];
            x[k] = values[k] + row;
            d[k] = adjoints[k] + row;
        }
        x[Y][0] += x[U][0] * x[V][0] + x[U][1] * x[U][1];
        x[Y][1] += x[U][0] * x[U][1];
        x[W][0] += x[U][0] - 3 * x[V][0];
        d[U][0] += d[Y][0] * x[V][0] + d[Y][1] * x[U][1] + d[W][0];
        d[U][1] += d[Y][0] * 2 * x[U][1] + d[Y][1] * x[U][0];
        d[V][0] += d[Y][0] * x[U][0] - 3 * d[W][0];
    }
}

static double *small_integers(size_t count, int salt)
{
    double *x = uniform(count + (size_t)salt, -6, 7) + salt;
    for (size_t i = 0; i < count; i++)
        x[i] = floor(x[i]);
    return x;
}

static void store(ad_view *view, const double *values, size_t count)
{
    const ad_type type = ad_view_describe(view)->type;
    void *typed = zeroed(count, sizeof(double));
    for (size_t i = 0; i < count; i++) {
        if (type == AD_FLOAT64)
            ((double *)typed)[i] = values[i];
        else if (type == AD_FLOAT32)
            ((float *)typed)[i] = (float)values[i];
        else if (type == AD_INT32)
            ((int32_t *)typed)[i] = (int32_t)values[i];
        else
            ((int64_t *)typed)[i] = (int64_t)values[i];
    }
    OK(write_view(view, typed));
}

static void check_view(const binding *bound, int k, ad_view *view, const double *want)
{
    ad_view_spec spec = *ad_view_describe(view);
    spec.type = AD_FLOAT64;
    spec.space = AD_HOST;
    ad_view *copy = new_view(NULL, spec);
    OK(ad_deep_copy(copy, view));
    char what[64];
    snprintf(what, sizeof what, "view %d (shared %#x, adjoints %#x)", k, bound->shared,
             bound->adjoint);
    check_near(values_of(copy), want, size_of(bound, k), 0, what, __FILE__, __LINE__);
}

/* The second replay has other values, and finds the first one's outputs in place. */
static void check_binding(ad_space space, const ad_program *program, const binding *bound)
{
    ad_view *views[VIEWS];
    for (int k = 0; k < VIEWS; k++) {
        ad_view_spec spec = has(bound->shared, k) ? (ad_view_spec){AD_SHAPE(widths[k])}
                                                  : (ad_view_spec){AD_SHAPE(ITEMS, widths[k])};
        spec.space = space;
        spec.type = bound->types[k];
        spec.adjoint = has(bound->adjoint, k);
        views[k] = laid_out(NULL, (bound->layout + k) % LAYOUTS, spec);
    }
    const bool seeded = has(bound->adjoint, Y) || has(bound->adjoint, W);
    for (int round = 0; round < 2; round++) {
        double *values[VIEWS], *adjoints[VIEWS];
        for (int k = 0; k < VIEWS; k++) {
            const size_t size = size_of(bound, k);
            double *numbers = small_integers(size, 3 * (k + VIEWS * round));
            const bool is_seed = k >= Y && has(bound->adjoint, k);
            values[k] = k < Y ? numbers : filled(size, 0);
            adjoints[k] = is_seed ? numbers : filled(size, k >= Y && !seeded);
            if (k < Y || is_seed)
                store(is_seed ? adjoint_view(views[k]) : views[k], numbers, size);
        }
        OK(ad_batch_grad(program, views, 2, views + Y, 2, NULL));
        reference(bound, values, adjoints);
        for (int k = 0; k < VIEWS; k++) {
            check_view(bound, k, views[k], values[k]);
            if (has(bound->adjoint, k))
                check_view(bound, k, adjoint_view(views[k]), adjoints[k]);
        }
    }
}

TEST(batch_arguments, every_mix_of_shared_differentiated_summed_and_seeded_views_on_host)
{
    const ad_program *program = polynomials();
    for (unsigned mix = 0; mix < 1 << 2 * VIEWS; mix++)
        check_binding(AD_HOST, program,
                      &(binding){.shared = mix >> VIEWS,
                                 .adjoint = mix % (1 << VIEWS),
                                 .layout = (int)(mix % 7)});
}

EXECUTOR_TEST(batch_arguments, each_kind_of_argument_and_result)
{
    const binding bindings[] = {
        {.shared = 1 << U | 1 << W, .adjoint = 1 << U},
        {.shared = 1 << V, .adjoint = 1 << U | 1 << Y, .layout = 1},
        {.shared = 1 << V | 1 << Y, .adjoint = (1 << VIEWS) - 1, .layout = 2},
        {.shared = (1 << VIEWS) - 1, .adjoint = 1 << U | 1 << V},
    };
    const ad_program *program = polynomials();
    for (size_t i = 0; i < COUNT(bindings); i++)
        check_binding(space, program, &bindings[i]);
}

EXECUTOR_TEST(batch_arguments, views_may_hold_floats_and_passive_arguments_integers)
{
    const binding bindings[] = {
        {1 << V | 1 << W, (1 << VIEWS) - 1, 1, {AD_FLOAT32, AD_FLOAT32, AD_FLOAT32, AD_FLOAT32}},
        {1 << V, 1 << V, 0, {AD_INT32, AD_FLOAT64, AD_FLOAT32, AD_FLOAT64}},
        {1 << V, 0, 2, {AD_INT64, AD_INT32, AD_FLOAT64, AD_FLOAT64}},
    };
    const ad_program *program = polynomials();
    for (size_t i = 0; i < COUNT(bindings); i++)
        check_binding(space, program, &bindings[i]);
}

static ad_real cancelling(const ad_real *x)
{
    return ad_sub(ad_add(x[0], 0x1p30), 0x1p30);
}

EXECUTOR_TEST(batch_arguments, arithmetic_on_floats_is_in_double_and_eval_leaves_adjoints_alone)
{
    ad_view *x =
        VIEW((float[]){1.5F}, AD_SHAPE(1, 1), .type = AD_FLOAT32, .space = space, .adjoint = true);
    ad_view *y = VIEW(NULL, AD_SHAPE(1, 1), .type = AD_FLOAT32, .space = space);
    OK(write_view(adjoint_view(x), (float[]){7}));
    OK(ad_batch_eval(compiled_at(cancelling, DOUBLES(0), 1), AD_VIEWS(x), AD_VIEWS(y), NULL));
    SAME(*(float *)values_of(y), 1.5);
    SAME(*(float *)adjoints_of(x), 7);
}

EXECUTOR_TEST(batch_arguments, views_may_be_interleaved_columns_of_one_table)
{
    ad_view *table = dirtied(VIEW(NULL, AD_SHAPE(2, 6), .space = space, .adjoint = true));
    ad_view *u = PART(table, AD_ALL, AD_SLICE(0, 2)), *v = PART(table, AD_ALL, AD_SLICE(2, 3));
    OK(write_view(u, DOUBLES(1, 2, 4, 5)));
    OK(write_view(v, DOUBLES(3, 6)));
    ad_view *y = PART(table, AD_ALL, AD_SLICE(3, 5)), *w = PART(table, AD_ALL, AD_SLICE(5, 6));
    OK(write_view(adjoint_view(y), DOUBLES(1, 0, 0, 1)));
    OK(write_view(adjoint_view(w), DOUBLES(0, 1)));
    OK(ad_batch_grad(polynomials(), AD_VIEWS(u, v), AD_VIEWS(y, w), NULL));
    ALL_SAME(values_of(table), 1, 2, 3, 7, 2, -8, 4, 5, 6, 49, 20, -14);
    ALL_SAME(adjoints_of(table), 3, 4, 1, 1, 0, 0, 6, 4, -3, 0, 1, 1);
}

static ad_real doubled(const ad_real *x)
{
    return ad_mul(2, *x);
}

TEST(batch_arguments, seeds_that_were_never_written_are_refused_but_written_zeros_are_not)
{
    const ad_program *program = compiled_at(doubled, DOUBLES(1), 1);
    ad_view *x = VIEW(DOUBLES(3), AD_SHAPE(1), .adjoint = true);
    ad_view *y = VIEW(NULL, AD_SHAPE(1), .adjoint = true);
    FAILS(ad_batch_grad(program, AD_VIEWS(x), AD_VIEWS(y), NULL), AD_ERROR_ARGUMENT,
          "the adjoint of result 0 holds the seeds");
    OK(write_view(adjoint_view(y), DOUBLES(0)));
    dirtied(adjoint_view(x));
    OK(ad_batch_grad(program, AD_VIEWS(x), AD_VIEWS(y), NULL));
    ALL_SAME(adjoints_of(x), 0);
}
