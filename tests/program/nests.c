/* Derivative programs and patterns of random nests of loops, ifs and arrays. They must agree with
 * the adjoint pass, which has its own test against finite differences. */
#include "ir/random_nests.h"
#include "program/sparse/pattern.h"

enum {
    N = NEST_WIDTH,
    PROGRAMS = 100
};

/* A program, a point, and there the Jacobian, and the Hessian of the results times `weights`. */
typedef struct nest {
    uint64_t seed;
    ad_program *program;
    item at;
    double weights[N], jacobian[N][N], hessian[N][N];
} nest;

static void nest_free(const nest *n)
{
    ad_program_free(n->program);
}

#define SCOPED_NEST __attribute__((cleanup(nest_free))) nest

/* Fills in the Jacobian of one port by the argument, a row at a time. */
static void find_rows(const ad_ir *function, item at, uint32_t port, double rows[N][N])
{
    ad_port_role roles[MOST_PORTS] = {[X] = AD_ROLE_ACTIVE};
    roles[port] = AD_ROLE_SEEDED;
    AD_SCOPED_IR adjoint = {0};
    OK(ad_ir_adjoint(function, roles, AD_DEFAULT_ADJOINT_POLICY, &adjoint));
    for (size_t j = 0; j < N; j++) {
        for (size_t k = 0; k < N; k++)
            at.rows[function->ports.count + port][k] = k == j;
        const item got = run_item(&adjoint, at);
        memcpy(rows[j], got.rows[function->ports.count + X], sizeof rows[j]);
    }
}

static nest nest_of(uint64_t seed)
{
    AD_SCOPED_IR function = {0}, gradient = {0};
    nest n = {.seed = seed, .at = random_nest(seed, &function)};
    memcpy(n.weights, n.at.rows[Y_ADJOINT], sizeof n.weights);
    find_rows(&function, n.at, Y, n.jacobian);
    OK(ad_ir_adjoint(&function, (ad_port_role[]){AD_ROLE_ACTIVE, AD_ROLE_SEEDED},
                     AD_DEFAULT_ADJOINT_POLICY, &gradient));
    find_rows(&gradient, n.at, X_ADJOINT, n.hessian);
    OK(ad_program_new(&function, 1, &(ad_labels){0}, &n.program));
    return n;
}

static void check_entry(const nest *n, const char *what, double got, double want)
{
    if (!(fabs(got - want) <= 1e-9 * (1 + fabs(want))))
        cr_assert_fail("program %lu, %s: %.17g for %.17g", (unsigned long)n->seed, what, got, want);
}

/* Runs a derivative with one result at the nest's point, with up to two more arguments, and frees
 * it. */
static void run_derivative(const nest *n, ad_program *derivative, const double *second,
                           const double *third, double result[N * N])
{
    double *ports[] = {(double *)n->at.rows[X], (double *)second, (double *)third, NULL};
    ports[derivative->argument_count] = result;
    evaluate_item(&derivative->function, ports);
    ad_program_free(derivative);
}

/* Checks the products of a matrix, or of its transpose, with two directions. */
static void check_products(const nest *n, const char *what, const double matrix[N][N],
                           bool transposed, const double *directions, const double *got)
{
    for (size_t d = 0; d < 2; d++)
        for (size_t j = 0; j < N; j++) {
            double want = 0;
            for (size_t i = 0; i < N; i++)
                want += (transposed ? matrix[i][j] : matrix[j][i]) * directions[d * N + i];
            check_entry(n, what, got[d * N + j], want);
        }
}

TEST(program_nests, products_with_jacobians_and_hessians_agree_with_the_adjoint)
{
    const double *directions = uniform((size_t)2 * N, -1, 1);
    for (uint64_t seed = 0; seed < PROGRAMS; seed++) {
        const SCOPED_NEST n = nest_of(seed);
        ad_derive_options options = {.directions = 2, .highest_only = true};
        ad_program *derivative;
        double got[N * N];
        OK(ad_program_jvp(n.program, &options, &derivative));
        run_derivative(&n, derivative, directions, NULL, got);
        check_products(&n, "jvp", n.jacobian, false, directions, got);
        OK(ad_program_vjp(n.program, &options, &derivative));
        run_derivative(&n, derivative, directions, NULL, got);
        check_products(&n, "vjp", n.jacobian, true, directions, got);
        options.weighted = true;
        OK(ad_program_hvp(n.program, &options, &derivative));
        run_derivative(&n, derivative, n.weights, directions, got);
        check_products(&n, "hvp", n.hessian, false, directions, got);
    }
}

TEST(program_nests, a_gradient_by_forward_mode_agrees_with_the_adjoint)
{
    size_t compared = 0;
    for (uint64_t seed = 0; seed < PROGRAMS; seed++) {
        const SCOPED_NEST n = nest_of(seed);
        const ad_port_role roles[] = {AD_ROLE_ACTIVE, AD_ROLE_SEEDED};
        ad_ir *function = &n.program->function;
        OK(ad_ir_scalarise(function));
        if (!ad_ir_allows_forward_gradient(function, roles))
            continue;
        AD_SCOPED_IR gradient = {0};
        OK(ad_ir_forward_gradient(function, roles, seed % 8, &gradient));
        const item got = run_item(&gradient, n.at);
        for (size_t i = 0; i < N; i++) {
            double want = 0;
            for (size_t j = 0; j < N; j++)
                want += n.weights[j] * n.jacobian[j][i];
            check_entry(&n, "gradient", got.rows[X_ADJOINT][i], want);
        }
        compared++;
    }
    cr_assert_gt(compared, PROGRAMS / 10);
}

static void check_matrix(const nest *n, const char *what, const double matrix[N][N],
                         const double *got)
{
    for (size_t e = 0; e < (size_t)N * N; e++)
        check_entry(n, what, got[e], matrix[e / N][e % N]);
}

TEST(program_nests, dense_matrices_agree_with_the_adjoint)
{
    for (uint64_t seed = 0; seed < PROGRAMS; seed++) {
        const SCOPED_NEST n = nest_of(seed);
        ad_program *derivative;
        double got[N * N];
        OK(ad_program_jacobian(n.program, &(ad_derive_options){.highest_only = true}, &derivative));
        run_derivative(&n, derivative, NULL, NULL, got);
        check_matrix(&n, "Jacobian", n.jacobian, got);
        const ad_derive_options weighted = {.weighted = true, .highest_only = true};
        OK(ad_program_hessian(n.program, &weighted, &derivative));
        run_derivative(&n, derivative, n.weights, NULL, got);
        check_matrix(&n, "Hessian", n.hessian, got);
    }
}

/* Derives the Hessian, or the Jacobian by reverse mode, with directions that lie in three groups.
 */
static void check_groups(const nest *n, bool hessian)
{
    const uint32_t colours[N] = {16, 3, 7, 8, 11, 0};
    ad_pick picks[N * N];
    for (uint32_t e = 0; e < N * N; e++)
        picks[e] = (ad_pick){.output = e % N, .direction = colours[e / N]};
    AD_SCOPED_DERIVATIVE_BUILDER derivation = {0};
    const ad_derive_options options = {.weighted = hessian, .highest_only = true};
    OK(ad_derivative_open(n->program, &options, AD_TAKES_WEIGHTS, &derivation));
    OK(hessian ? ad_derivative_gradient(&derivation) : ad_derivative_transpose(&derivation));
    const ad_matrix_request request = {
        .colours = colours, .directions = 17, .picks = picks, .count = COUNT(picks)};
    OK(ad_derivative_matrix_by_groups(&derivation, &request));
    ad_program *derivative;
    OK(ad_derivative_finish(&derivation, &derivative));
    double got[N * N];
    run_derivative(n, derivative, n->weights, NULL, got);
    check_matrix(n, "groups", hessian ? n->hessian : n->jacobian, got);
}

TEST(program_nests, matrices_from_a_loop_over_directions_agree_with_the_adjoint)
{
    for (uint64_t seed = 0; seed < PROGRAMS; seed++) {
        const SCOPED_NEST n = nest_of(seed);
        check_groups(&n, true);
        check_groups(&n, false);
    }
}

/* Returns how many entries the pattern leaves out. It frees the pattern. */
static size_t check_covers(const nest *n, ad_pattern *pattern, const double matrix[N][N],
                           bool is_lower)
{
    bool listed[N][N] = {0};
    for (size_t e = 0; e < pattern->entry_count; e++)
        listed[pattern->rows[e]][pattern->columns[e]] = true;
    ad_pattern_free(pattern);
    size_t left_out = 0;
    for (size_t j = 0; j < N; j++)
        for (size_t i = 0; i < (is_lower ? j + 1 : N); i++)
            if (!listed[j][i]) {
                check_entry(n, "an entry outside the pattern", matrix[j][i], 0);
                left_out++;
            }
    return left_out;
}

TEST(program_nests, patterns_hold_every_entry_with_and_without_unrolling)
{
    size_t left_out = 0;
    for (uint64_t seed = 0; seed < (uint64_t)4 * PROGRAMS; seed++) {
        const SCOPED_NEST n = nest_of(seed);
        const ad_derive_options weighted = {.weighted = true};
        ad_pattern *pattern;
        OK(ad_program_jacobian_pattern(n.program, NULL, &pattern));
        left_out += check_covers(&n, pattern, n.jacobian, false);
        OK(ad_program_hessian_pattern(n.program, &weighted, &pattern));
        left_out += check_covers(&n, pattern, n.hessian, true);
        AD_SCOPED_DERIVATIVE_BUILDER rolled = {0};
        OK(ad_derivative_open(n.program, &weighted, AD_TAKES_WEIGHTS, &rolled));
        OK(ad_pattern_detect(&rolled, &pattern));
        left_out += check_covers(&n, pattern, n.jacobian, false);
        OK(ad_derivative_gradient(&rolled));
        OK(ad_pattern_detect(&rolled, &pattern));
        left_out += check_covers(&n, pattern, n.hessian, false);
    }
    cr_assert_gt(left_out, (size_t)PROGRAMS * 4 * N * N);
}
