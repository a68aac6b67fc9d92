/* ad_solve_operator: derivatives through a user's own solvers, and the checks of their results. */
#include "oracle.h"

EXECUTOR_SUITE(linalg_operator)

enum {
    N = 6
};

/* (A x)[i] = diagonal[i] x[i] - wind^2 x[i - 1], which is not symmetric. */
typedef struct transport {
    ad_view *diagonal, *scratch;
    ad_real wind;
    int transposed_calls;
} transport;

typedef struct stencil {
    ad_view *result, *x, *diagonal;
    ad_real coupling;
} stencil;

static void apply_element(const ad_real *index, void *user)
{
    const stencil *s = user;
    const ad_real i = index[0], upwind = ad_select(ad_gt(i, 0), ad_load(s->x, ad_sub(i, 1)), 0);
    ad_store(
        s->result, i,
        ad_sub(ad_mul(ad_load(s->diagonal, i), ad_load(s->x, i)), ad_mul(s->coupling, upwind)));
}

static int apply(ad_view *result, ad_view *x, void *user)
{
    const transport *t = user;
    stencil s = {t->scratch, x, t->diagonal, ad_mul(t->wind, t->wind)};
    const int status = ad_parallel_for(AD_BOX({0, N}), apply_element, &s, NULL);
    return status ? status : (int)ad_deep_copy(result, t->scratch);
}

static int substitute(ad_view *result, ad_view *b, const transport *t, bool transpose)
{
    double *x = values_of(b);
    const double *diagonal = values_of(t->diagonal), coupling = pow(ad_value(t->wind), 2);
    for (int k = 0; k < N; k++) {
        const int i = transpose ? N - 1 - k : k;
        x[i] = (x[i] + (k ? coupling * x[transpose ? i + 1 : i - 1] : 0)) / diagonal[i];
    }
    return write_view(result, x);
}

/* Like an iterative solver, it first applies the operator to its guess. */
static int solve(ad_view *result, ad_view *b, void *user)
{
    const int status = apply(((transport *)user)->scratch, result, user);
    return status ? status : substitute(result, b, user, false);
}

static int solve_transposed(ad_view *result, ad_view *b, void *user)
{
    ((transport *)user)->transposed_calls++;
    const int status = apply(((transport *)user)->scratch, result, user);
    return status ? status : substitute(result, b, user, true);
}

static const double diagonal_values[N] = {2, 3, 1.5, 4, 2.5, 3.5};
static const double b_values[N] = {1, -2, 3, 0.5, -1, 2};
static const double weights[N] = {0.3, -1, 2, 0.7, 1, -0.4};

static ad_view *field(const double *values, ad_space space)
{
    return VIEW(values, AD_SHAPE(N), .space = space, .adjoint = true);
}

static transport *transport_in(ad_space space)
{
    transport *t = zeroed(1, sizeof *t);
    *t = (transport){field(diagonal_values, space), field(NULL, space), ad_const(0.9), 0};
    return t;
}

static ad_operator_spec spec_of(transport *t)
{
    return (ad_operator_spec){.name = "transport",
                              .apply = apply,
                              .solve = solve,
                              .solve_transposed = solve_transposed,
                              .user = t};
}

/* The slopes for the wind, the diagonal and b, after some solves in a row. */
static double *slopes_by_scalars(int solves, double *value)
{
    ad_real inputs[1 + 2 * N], x[N], w[N];
    ad_tape *tape = begun_tape();
    inputs[0] = ad_input(0.9);
    ad_inputs(inputs + 1, diagonal_values, N);
    ad_inputs(inputs + 1 + N, b_values, N);
    for (int s = 0; s < solves; s++)
        for (int i = 0; i < N; i++)
            x[i] = ad_div(ad_fma(ad_mul(inputs[0], inputs[0]), i ? x[i - 1] : ad_const(0),
                                 s ? x[i] : inputs[1 + N + i]),
                          inputs[1 + i]);
    ad_consts(w, weights, N);
    const ad_real y = ad_dot(x, w, N);
    OK(ad_tape_end(tape));
    double *slopes = filled(COUNT(inputs), NAN);
    OK(ad_grad(tape, y, inputs, COUNT(inputs), slopes));
    *value = ad_value(y);
    return slopes;
}

EXECUTOR_TEST(linalg_operator, coefficients_and_right_hand_side_get_their_slopes)
{
    for (int solves = 1; solves <= 3; solves += 2) {
        double value;
        const double *want = slopes_by_scalars(solves, &value);
        transport *t = transport_in(space);
        const ad_operator_spec spec = spec_of(t);
        ad_view *b = field(b_values, space), *x = field(weights, space);
        ad_tape *tape = begun_tape();
        t->wind = ad_input(0.9);
        for (int s = 0; s < solves; s++)
            OK(ad_solve_operator(&spec, x, s ? x : b));
        const ad_real y = weighted_sum(x, weights);
        sweep(tape, y);
        NEAR(ad_value(y), value, 1e-13);
        NEAR(slope(tape, y, t->wind), want[0], 1e-13);
        ALL_CLOSE(adjoints_of(t->diagonal), want + 1, N, 1e-13);
        ALL_CLOSE(adjoints_of(b), want + 1 + N, N, 1e-13);
        ALL_SAME(adjoints_of(x), 0, 0, 0, 0, 0, 0);
    }
}

EXECUTOR_TEST(linalg_operator, a_wrong_solver_is_found_out)
{
    transport *t = transport_in(space);
    ad_view *b = field(b_values, space), *x = field(weights, space);
    ad_operator_spec spec = spec_of(t);
    spec.solve = solve_transposed;
    FAILS(ad_solve_operator(&spec, x, b), AD_ERROR_NUMERIC, "the solver of \"transport\" left");
    ALL_NEAR(values_of(x), weights, N, 0);

    spec.solve = spec.solve_transposed = solve;
    ad_tape *tape = begun_tape();
    OK(ad_solve_operator(&spec, x, b));
    const ad_real y = weighted_sum(x, weights);
    OK(ad_tape_end(tape));
    FAILS(ad_grad(tape, y, NULL, 0, NULL), AD_ERROR_NUMERIC, "transposed solver");
}

TEST(linalg_operator, coefficients_that_change_before_the_sweep_are_found_out)
{
    transport *t = transport_in(AD_HOST);
    const ad_operator_spec spec = spec_of(t);
    ad_view *x = field(b_values, AD_HOST);
    ad_tape *tape = begun_tape();
    OK(ad_solve_operator(&spec, x, x));
    const ad_real y = weighted_sum(x, weights);
    OK(ad_view_fill(t->diagonal, 7));
    OK(ad_tape_end(tape));
    FAILS(ad_grad(tape, y, NULL, 0, NULL), AD_ERROR_NUMERIC, "when recorded");
}

TEST(linalg_operator, an_unused_solution_needs_no_transposed_solve)
{
    transport *t = transport_in(AD_HOST);
    const ad_operator_spec spec = spec_of(t);
    ad_view *b = field(b_values, AD_HOST), *x = field(NULL, AD_HOST);
    ad_tape *tape = begun_tape();
    OK(ad_solve_operator(&spec, x, b));
    sweep(tape, weighted_sum(b, weights));
    cr_expect_eq(t->transposed_calls, 0);
    ALL_NEAR(adjoints_of(b), weights, N, 0);
}

static int multiply(ad_view *result, ad_view *x, void *a)
{
    return ad_matmul(result, a, x, NULL);
}

static int divide(ad_view *result, ad_view *b, void *a)
{
    return ad_solve(result, a, b, NULL);
}

static int divide_by_transpose(ad_view *result, ad_view *b, void *a)
{
    return ad_solve(result, a, b, &(ad_solve_options){.transpose = true});
}

static ad_status solve_as_operator(ad_view *result, ad_view *a, ad_view *b, const problem *p)
{
    (void)p;
    const ad_operator_spec spec = {.name = "dense",
                                   .apply = multiply,
                                   .solve = divide,
                                   .solve_transposed = divide_by_transpose,
                                   .user = a};
    return ad_solve_operator(&spec, result, b);
}

static void cramer(ad_real *result, const ad_real *a, const ad_real *b, const problem *p)
{
    const ad_real determinant = ad_sub(ad_mul(a[0], a[3]), ad_mul(a[1], a[2]));
    for (int j = 0, w = p->b.width; j < w; j++) {
        result[j] = ad_div(ad_sub(ad_mul(a[3], b[j]), ad_mul(a[1], b[w + j])), determinant);
        result[w + j] = ad_div(ad_sub(ad_mul(a[0], b[w + j]), ad_mul(a[2], b[j])), determinant);
    }
}

TEST(linalg_operator, the_views_may_have_any_form)
{
    const double *a = matrix_for(AD_GENERAL, 2);
    check_problem(&(problem){{2, 3}, {2, 2}, {2, 3}, a, solve_as_operator, cramer, NULL}, AD_HOST);
}

static int give_up(ad_view *result, ad_view *x, void *user)
{
    (void)result, (void)x, (void)user;
    return 42;
}

static int spoil_the_diagonal(ad_view *result, ad_view *b, void *user)
{
    OK(ad_view_fill(((transport *)user)->diagonal, 7));
    return solve(result, b, user);
}

TEST(linalg_operator, bad_arguments_and_callbacks_are_refused)
{
    transport *t = transport_in(AD_HOST);
    ad_view *x = field(b_values, AD_HOST), *passive = VIEW(NULL, AD_SHAPE(N));
    const ad_operator_spec good = spec_of(t);
    ad_operator_spec bad[] = {good, good, good, good, good};
    bad[0].name = NULL;
    bad[1].solve_transposed = NULL;
    bad[2].tolerance = NAN;
    bad[3].solve = give_up;
    bad[4].solve = spoil_the_diagonal;
    FAILS(ad_solve_operator(NULL, x, x), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_solve_operator(&bad[0], x, x), AD_ERROR_ARGUMENT, "name");
    FAILS(ad_solve_operator(&bad[1], x, x), AD_ERROR_ARGUMENT, "symmetric");
    FAILS(ad_solve_operator(&bad[2], x, x), AD_ERROR_ARGUMENT, "tolerance");
    FAILS(ad_solve_operator(&bad[3], x, x), AD_ERROR_CALLBACK, "returned 42");
    FAILS(ad_solve_operator(&good, x, VIEW(NULL, AD_SHAPE(3))), AD_ERROR_SHAPE, "with (3)");

    ad_tape *tape = begun_tape();
    FAILS(ad_solve_operator(&good, passive, x), AD_ERROR_ARGUMENT, "without an adjoint");
    OK(ad_tape_begin(tape));
    OK(ad_input_view(t->diagonal));
    FAILS(ad_solve_operator(&bad[4], x, x), AD_ERROR_STATE, "did not see");
    FAILS(ad_tape_end(tape), AD_ERROR_STATE, "did not see");
}
