/* A zero times an infinite slope, by every route to a first derivative. The slopes are limits from
 * calculus, and are model-labelled. */
#include "support/check.h"

EXECUTOR_SUITE(ops_zeros)

#define FUNCTION(name, formula)                                                                    \
    static ad_real name(const ad_real *in)                                                         \
    {                                                                                              \
        const ad_real x = in[0], y = in[1], r = ad_sqrt(x);                                        \
        (void)y, (void)r;                                                                          \
        return formula;                                                                            \
    }

static ad_real length(ad_real x, ad_real y)
{
    return ad_sqrt(ad_add(ad_mul(x, x), ad_mul(y, y)));
}

static ad_real clamped(ad_real x)
{
    return ad_fmin(ad_fmax(x, -1), 1);
}

FUNCTION(unselected, ad_select(ad_gt(x, 0), ad_cos(ad_exp(r)), y))
FUNCTION(unselected_twice, ad_add(ad_select(ad_gt(y, 5), ad_sin(r), y), ad_fmax(ad_exp(r), 2)))
FUNCTION(below_a_bound, ad_exp(ad_mul(y, ad_sqrt(ad_fmax(x, 0)))))
FUNCTION(constant_factor, ad_add(y, ad_mul(0, ad_exp(r))))
FUNCTION(step_factor, ad_add(y, ad_mul(ad_gt(x, 0), ad_exp(r))))
FUNCTION(length_squared, ad_powi(length(x, y), 2))
FUNCTION(sine_of_length_squared, ad_mul(ad_sin(length(x, y)), length(y, x)))
FUNCTION(norm_squared, ad_powi(ad_norm(in, 2), 2))
FUNCTION(root_of_fourth_power, ad_pow(ad_add(ad_powi(x, 4), ad_powi(y, 4)), 0.25))
FUNCTION(times_root, ad_mul(x, r))
FUNCTION(other_times_root, ad_mul(y, r))
FUNCTION(root_cubed, ad_powi(r, 3))
FUNCTION(logistic, ad_div(1, ad_add(1, ad_exp(ad_neg(x)))))
FUNCTION(barrier, ad_exp(ad_div(-1, x)))
FUNCTION(at_expiry, ad_normcdf(ad_div(y, r)))
FUNCTION(angle_squared, ad_powi(ad_acos(x), 2))
FUNCTION(clamped_angle_squared, ad_powi(ad_acos(clamped(x)), 2))
FUNCTION(distance_squared, ad_mul(ad_acosh(x), ad_acosh(x)))
FUNCTION(cosine_of_root, ad_cos(r))
FUNCTION(scaled_cosh, ad_cosh(ad_mul(y, r)))
FUNCTION(root_squared, ad_mul(r, ad_sqrt(x)))
FUNCTION(spring, ad_mul(ad_mul(y, r), ad_div(r, 2)))
FUNCTION(squared_norm_of_roots, ad_squared_norm((ad_real[]){r, ad_sqrt(y)}, 2))
FUNCTION(sine_squared, ad_powi(ad_sin(r), 2))
FUNCTION(cancelling, ad_add(ad_exp(r), ad_exp(ad_neg(r))))
FUNCTION(selected, ad_select(ad_lt(x, 1), ad_hypot(r, 1), y))
FUNCTION(cube_root_cubed, ad_powi(ad_cbrt(x), 3))
FUNCTION(root_of_cube, ad_cbrt(ad_mul(ad_mul(x, x), x)))
FUNCTION(root_of_cubes, ad_pow(ad_add(ad_powi(x, 3), ad_mul(8, ad_powi(y, 3))), 1.0 / 3))
FUNCTION(root_of_scaled_cube, ad_cbrt(ad_mul(ad_mul(ad_mul(y, x), x), x)))
FUNCTION(root_of_cube_from_one, ad_cbrt(ad_mul(ad_mul(ad_mul(1, x), x), x)))
FUNCTION(root_of_fused_cubes, ad_cbrt(ad_fma(ad_mul(x, x), x, ad_powi(y, 3))))
FUNCTION(in_parallel, ad_div(1, ad_add(ad_div(1, x), ad_div(1, y))))
FUNCTION(arc_of_pole, ad_atan(ad_div(1, x)))
FUNCTION(mixture, ad_logaddexp(ad_log(x), y))
FUNCTION(quantile_undone, ad_normcdf(ad_normcdfinv(x)))
FUNCTION(own_root, ad_powi(ad_rule(r, &x, (ad_real[]){ad_div(0.5, r)}, 1), 2))

typedef enum promise {
    ALWAYS,      /* every route gives the slopes */
    WHOLE_GRAPH, /* tangents, which see one operation at a time, may give NaN */
    OR_NAN       /* any route may */
} promise;

typedef struct limit {
    const char *name;
    scalar_function function;
    double at[2], slopes[2];
    promise promise;
} limit;

#define CASE(function) #function, function

static const limit limits[] = {
    {CASE(unselected), {0, 2}, {0, 1}, ALWAYS},
    {CASE(unselected_twice), {0, 2}, {0, 1}, ALWAYS},
    {CASE(below_a_bound), {-1, 0}, {0, 0}, ALWAYS},
    {CASE(constant_factor), {0, 2}, {0, 1}, ALWAYS},
    {CASE(step_factor), {0, 2}, {0, 1}, ALWAYS},
    {CASE(length_squared), {0, 0}, {0, 0}, ALWAYS},
    {CASE(sine_of_length_squared), {0, 0}, {0, 0}, ALWAYS},
    {CASE(norm_squared), {0, 0}, {0, 0}, ALWAYS},
    {CASE(root_of_fourth_power), {0, 0}, {0, 0}, ALWAYS},
    {CASE(times_root), {0, 2}, {0, 0}, WHOLE_GRAPH},
    {CASE(other_times_root), {0, 0}, {0, 0}, WHOLE_GRAPH},
    {CASE(root_cubed), {0, 2}, {0, 0}, WHOLE_GRAPH},
    {CASE(logistic), {-800, 2}, {0, 0}, WHOLE_GRAPH},
    {CASE(barrier), {0, 2}, {0, 0}, WHOLE_GRAPH},
    {CASE(at_expiry), {0, 2}, {0, 0}, WHOLE_GRAPH},
    {CASE(angle_squared), {1, 2}, {-2, 0}, WHOLE_GRAPH},
    {CASE(clamped_angle_squared), {1, 2}, {-1, 0}, WHOLE_GRAPH},
    {CASE(clamped_angle_squared), {1.5, 2}, {0, 0}, ALWAYS},
    {CASE(distance_squared), {1, 2}, {2, 0}, WHOLE_GRAPH},
    {CASE(cosine_of_root), {0, 2}, {-0.5, 0}, WHOLE_GRAPH},
    {CASE(scaled_cosh), {0, 3}, {4.5, 0}, WHOLE_GRAPH},
    {CASE(root_squared), {0, 2}, {1, 0}, WHOLE_GRAPH},
    {CASE(spring), {0, 3}, {1.5, 0}, WHOLE_GRAPH},
    {CASE(squared_norm_of_roots), {0, 0}, {1, 1}, WHOLE_GRAPH},
    {CASE(sine_squared), {0, 2}, {1, 0}, OR_NAN},
    {CASE(cancelling), {0, 2}, {1, 0}, OR_NAN},
    {CASE(selected), {0, 2}, {0.5, 0}, OR_NAN},
    {CASE(cube_root_cubed), {0, 2}, {1, 0}, OR_NAN},
    {CASE(root_of_cube), {0, 2}, {1, 0}, OR_NAN},
    {CASE(root_of_cubes), {0, 0}, {1, 2}, OR_NAN},
    {CASE(root_of_scaled_cube), {0, 8}, {2, 0}, OR_NAN},
    {CASE(root_of_scaled_cube), {0, 0}, {0, 0}, ALWAYS},
    {CASE(root_of_cube_from_one), {0, 2}, {1, 0}, OR_NAN},
    {CASE(root_of_fused_cubes), {0, 0}, {1, 1}, OR_NAN},
    {CASE(in_parallel), {0, 2}, {1, 0}, OR_NAN},
    {CASE(arc_of_pole), {0, 2}, {-1, 0}, OR_NAN},
    {CASE(mixture), {0, 0}, {1, 1}, OR_NAN},
    {CASE(quantile_undone), {0, 2}, {1, 0}, OR_NAN},
    {CASE(own_root), {0, 2}, {1, 0}, OR_NAN},
};

enum {
    LIMITS = COUNT(limits),
    WIDTH = 2 * LIMITS
};

/* `weakest` is the last promise that the route must keep. */
static void check(const char *route, const limit *c, const double *got, promise weakest)
{
    for (int k = 0; k < 2; k++)
        cr_expect(is_near(got[k], c->slopes[k], 1e-14) || (c->promise > weakest && isnan(got[k])),
                  "%s by %s: slope %d is %.17g, not %.17g", c->name, route, k, got[k],
                  c->slopes[k]);
}

TEST(ops_zeros, sweeps_of_the_tape_give_the_limit_or_nan)
{
    ad_tape *tape = new_tape();
    for (const limit *c = limits; c < limits + LIMITS; c++) {
        ad_real x[2];
        OK(ad_tape_begin(tape));
        OK(ad_inputs(x, c->at, 2));
        const ad_real y[] = {c->function(x), ad_cos(ad_exp(ad_sqrt(x[0])))};
        OK(ad_tape_end(tape));
        double got[4];
        OK(ad_grad(tape, y[0], x, 2, got));
        check("ad_grad", c, got, WHOLE_GRAPH);
        OK(ad_vjp(tape, y, DOUBLES(0, 0, 1, 0), 2, x, 2, 2, got));
        check("ad_vjp", c, got + 2, WHOLE_GRAPH);
        ALL_SAME(got, 0, 0);
        OK(ad_jvp(tape, x, DOUBLES(1, 0, 0, 1), 2, y, 1, 2, got));
        check("ad_jvp", c, got, WHOLE_GRAPH);
    }
}

TEST(ops_zeros, one_root_with_an_effect_is_found_among_many_without)
{
    /* A block of the tape ends at each of a term's seven records, in one recording or another. */
    for (int padding = 0; padding < 7; padding++) {
        ad_tape *tape = begun_tape();
        const ad_real x[] = {ad_input(0), ad_input(0)};
        ad_real y = ad_const(0), kept = ad_sqrt(x[1]);
        for (int k = 0; k < padding; k++)
            (void)ad_neg(x[0]);
        for (int k = 0; k < 20000; k++) {
            const ad_real root = ad_sqrt(x[0]);
            y = ad_add(y, ad_select(ad_gt(x[0], 0), root, x[0]));
            kept = ad_select(1, kept, root);
        }
        const ad_real level = ad_sub(ad_exp(kept), kept);
        OK(ad_tape_end(tape));
        double got[2];
        OK(ad_grad(tape, y, x, 2, got));
        ALL_SAME(got, 20000, 0);
        OK(ad_grad(tape, level, x, 2, got));
        ALL_SAME(got, 0, NAN);
    }
}

TEST(ops_zeros, tangents_give_the_limit_or_nan)
{
    ad_tape *tape = new_tape();
    for (const limit *c = limits; c < limits + LIMITS; c++) {
        ad_real x[2], tangents[2];
        OK(ad_tape_begin(tape));
        for (int k = 0; k < 2; k++)
            x[k] =
                ad_tangents_attach(ad_input(c->at[k]), (ad_real[]){ad_const(!k), ad_const(k)}, 2);
        OK(ad_tangents_read(c->function(x), tangents, 2));
        OK(ad_tape_end(tape));
        check("tangents", c, DOUBLES(ad_peek(tangents[0]), ad_peek(tangents[1])), ALWAYS);
    }
}

/* All cases side by side, since each kernel costs a compilation. */
static ad_program *all_limits(double *at)
{
    ad_real x[WIDTH], y[LIMITS];
    ad_tape *tape = begun_tape();
    OK(ad_inputs(x, filled(WIDTH, 0.5), WIDTH));
    for (size_t i = 0; i < LIMITS; i++) {
        y[i] = limits[i].function(&x[2 * i]);
        at[2 * i] = limits[i].at[0];
        at[2 * i + 1] = limits[i].at[1];
    }
    OK(ad_tape_end(tape));
    return compiled(tape, AD_SPANS({x, WIDTH}), AD_SPANS({y, LIMITS}));
}

EXECUTOR_TEST(ops_zeros, a_batch_gives_the_limit_or_nan)
{
    double at[WIDTH];
    const ad_program *program = all_limits(at);
    const replay run = replay_rows(program, space, at, 1, WIDTH, LIMITS);
    for (size_t i = 0; i < LIMITS; i++)
        check("a batch", &limits[i], &run.gradient[2 * i], WHOLE_GRAPH);
}

typedef ad_status derivation(const ad_program *, const ad_derive_options *, ad_program **);

/* The last result of a derivative, whose second argument may be absent. */
static double *derived_at(derivation *derive, const ad_program *program, size_t directions,
                          const double *at, const double *second)
{
    ad_program *derivative;
    OK(derive(program, &(ad_derive_options){.directions = directions, .highest_only = true},
              &derivative));
    ad_workspace *workspace;
    OK(ad_workspace_new(keep_program(derivative), &workspace));
    double *result = filled((size_t)WIDTH * LIMITS, 7);
    (void)ad_workspace_eval(workspace, (const double *[]){at, second}, second ? 2 : 1, &result, 1);
    ad_workspace_free(workspace);
    return result;
}

TEST(ops_zeros, derivative_programs_give_the_limit_or_nan)
{
    double at[WIDTH], *directions = filled((size_t)2 * WIDTH, 0),
                      *seeds = filled((size_t)2 * LIMITS, 0);
    const ad_program *program = all_limits(at);
    for (size_t i = 0; i < LIMITS; i++) {
        directions[2 * i] = directions[WIDTH + 2 * i + 1] = 1;
        seeds[LIMITS + i] = 1;
    }
    const double *tangents = derived_at(ad_program_jvp, program, 2, at, directions);
    const double *adjoints = derived_at(ad_program_vjp, program, 2, at, seeds);
    const double *jacobian = derived_at(ad_program_jacobian, program, 0, at, NULL);
    for (size_t i = 0; i < LIMITS; i++) {
        check("jvp", &limits[i], DOUBLES(tangents[i], tangents[LIMITS + i]), WHOLE_GRAPH);
        check("vjp", &limits[i], &adjoints[WIDTH + 2 * i], WHOLE_GRAPH);
        check("a Jacobian", &limits[i], &jacobian[i * WIDTH + 2 * i], WHOLE_GRAPH);
    }
    ALL_NEAR(adjoints, filled(WIDTH, 0), WIDTH, 0);
}

static void sum_of_limits(const ad_real *index, ad_real *terms, void *view)
{
    for (size_t i = 0; i < LIMITS; i++) {
        const ad_real x[] = {ad_load(view, index[0], 2 * i), ad_load(view, index[0], 2 * i + 1)};
        terms[0] = i ? ad_add(terms[0], limits[i].function(x)) : limits[i].function(x);
    }
}

EXECUTOR_TEST(ops_zeros, a_loop_gives_the_limit_or_nan)
{
    double at[WIDTH];
    all_limits(at);
    ad_view *x = VIEW(at, AD_SHAPE(1, WIDTH), .space = space, .adjoint = true);
    ad_tape *tape = begun_tape();
    ad_real total;
    OK(ad_parallel_reduce(&(ad_range){0, 1}, 1, sum_of_limits, x, AD_REDUCTIONS(AD_SUM), NULL,
                          &total));
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, total, NULL, 0, NULL));
    const double *got = adjoints_of(x);
    for (size_t i = 0; i < LIMITS; i++)
        check("a loop", &limits[i], &got[2 * i], WHOLE_GRAPH);
}

static double slope_across_preaccumulation(bool root_inside, ad_real (*outer)(ad_real))
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(0);
    ad_real y = root_inside ? x : ad_sqrt(x);
    OK(ad_preaccumulate_begin("part"));
    y = root_inside ? ad_sqrt(y) : outer(y);
    OK(ad_preaccumulate_end(&y, 1));
    y = root_inside ? outer(y) : y;
    OK(ad_tape_end(tape));
    return slope(tape, y, x);
}

static ad_real at_least_one(ad_real x)
{
    return ad_fmax(x, 1);
}

TEST(ops_zeros, a_preaccumulation_does_not_hide_a_root_from_what_follows)
{
    for (int inside = 0; inside < 2; inside++) {
        SAME(slope_across_preaccumulation(inside, ad_cos), NAN);
        SAME(slope_across_preaccumulation(inside, at_least_one), 0);
    }
}

static int root_forward(const double *x, size_t n, double *y, size_t m, void *user)
{
    (void)n, (void)m, (void)user;
    y[0] = sqrt(x[0]);
    return 0;
}

static int root_pullback(const double *x, double *x_adjoint, size_t n, const double *y,
                         const double *y_adjoint, size_t m, void *user)
{
    (void)x, (void)n, (void)m, (void)user;
    x_adjoint[0] = y_adjoint[0] * 0.5 / y[0];
    return 0;
}

/* The cosine of an external root of x, if y is positive. */
static ad_real of_external_root(const ad_real *x)
{
    const ad_external_spec spec = {
        .name = "root", .forward = root_forward, .pullback = root_pullback, .replayable = true};
    ad_real root;
    OK(ad_external(&spec, x, 1, &root, 1));
    return ad_select(ad_gt(x[1], 0), ad_cos(root), x[1]);
}

TEST(ops_zeros, an_external_root_gives_nan_only_where_it_has_an_effect)
{
    const double points[][2] = {{0, 1}, {0, -1}, {4, 1}};
    const double want[][2] = {{NAN, 0}, {0, 1}, {-sin(2) / 4, 0}};
    const ad_program *program = compiled_at(of_external_root, DOUBLES(1, 1), 2);
    for (size_t p = 0; p < COUNT(points); p++) {
        ad_real x[2];
        ad_tape *tape = begun_tape();
        OK(ad_inputs(x, points[p], 2));
        const ad_real y = of_external_root(x);
        OK(ad_tape_end(tape));
        ALL_NEAR(DOUBLES(slope(tape, y, x[0]), slope(tape, y, x[1])), want[p], 2, 1e-15);
        ALL_NEAR(replay_rows(program, AD_HOST, points[p], 1, 2, 1).gradient, want[p], 2, 1e-15);
        ALL_NEAR(derived_at(ad_program_jacobian, program, 0, points[p], NULL), want[p], 2, 1e-15);
    }
}
