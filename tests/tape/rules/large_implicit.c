/* Implicit systems that are large enough for LAPACK. The file is linked twice: with the host's
 * LAPACK, and with none. */
#include "support/check.h"

#include <stdio.h>
#include <string.h>

enum {
    EQUATIONS = 200
};

/* The equations are those of a chain of m springs: 2 u[j] - u[j - 1] - u[j + 1] = x[j]. They are
 * written in reverse order, so that elimination must exchange rows, and in units that differ. The
 * last is added to the first, which changes no root, so that the matrix is no band. */
typedef struct chain {
    bool is_free;      /* neither end is fixed, so the matrix is singular */
    bool is_uncoupled; /* the equations are 2 u[j] = sqrt(x[j]) instead */
    bool is_banded;    /* no equation is added to another */
} chain;

/* The inverse of the fixed chain's matrix. */
static double green(size_t i, size_t j, size_t m)
{
    const size_t low = i < j ? i : j, high = i < j ? j : i;
    return (double)(low + 1) * (double)(m - high) / (double)(m + 1);
}

/* Its error of 1e-8 leaves work for Newton's method. */
static int solve_chain(const double *x, size_t n, double *u, size_t m, void *user)
{
    const chain *c = user;
    for (size_t j = 0; j < m; j++) {
        u[j] = c->is_uncoupled ? sqrt(x[j]) / 2 : 0;
        for (size_t i = 0; i < n && !c->is_uncoupled; i++)
            u[j] += green(j, i, m) * x[i] * (1 + 1e-8);
    }
    return 0;
}

static double unit(size_t j)
{
    return pow(10, (double)(j % 7) * 5) / 3;
}

static void chain_residual(const ad_real *x, size_t n, const ad_real *u, ad_real *residuals,
                           size_t m, void *user)
{
    (void)n;
    const chain *c = user;
    for (size_t j = 0; j < m; j++) {
        const ad_real wall = c->is_free ? u[j] : ad_const(0);
        const ad_real neighbours = ad_add(j ? u[j - 1] : wall, j + 1 < m ? u[j + 1] : wall);
        const ad_real force = c->is_uncoupled ? ad_sqrt(x[j]) : ad_add(neighbours, x[j]);
        residuals[m - 1 - j] = ad_mul(unit(j), ad_sub(ad_mul(2, u[j]), force));
    }
    if (!c->is_banded)
        residuals[m - 1] = ad_add(residuals[m - 1], ad_div(residuals[0], unit(m - 1)));
}

typedef struct solution {
    size_t m;
    double *root, *jacobian;
} solution;

/* Solves at x[j] = load, except that x[0] is 0. */
static ad_status differentiate(chain c, bool replayable, double load, solution *s)
{
    const size_t m = EQUATIONS;
    *s = (solution){
        .m = m, .root = zeroed(m, sizeof(double)), .jacobian = zeroed(2 * m, sizeof(double))};
    ad_real *x = zeroed(2 * m, sizeof *x), *u = x + m;
    ad_tape *tape = begun_tape();
    for (size_t j = 0; j < m; j++)
        x[j] = ad_input(j ? load : 0);
    const ad_implicit_spec spec = {.name = "chain",
                                   .solve = solve_chain,
                                   .residual = chain_residual,
                                   .user = &c,
                                   .replayable = replayable};
    ad_implicit(&spec, x, m, u, m);
    const ad_status status = ad_tape_end(tape);
    for (size_t j = 0; j < m; j++)
        s->root[j] = ad_value(u[j]);
    /* Two rows are enough, and each costs a pass over the whole Jacobian. */
    return status != AD_OK ? status
                           : ad_jacobian(tape, (ad_real[]){u[0], u[m / 2]}, 2, x, m, s->jacobian);
}

static void check_chain(chain c, bool replayable)
{
    solution s;
    OK(differentiate(c, replayable, 1, &s));
    for (size_t j = 0; j < s.m; j++) {
        NEAR(s.root[j], (double)((j + 1) * (s.m - j)) / 2 - green(j, 0, s.m), 1e-9);
        NEAR(s.jacobian[j], green(0, j, s.m), 1e-9);
        NEAR(s.jacobian[s.m + j], green(s.m / 2, j, s.m), 1e-9);
    }
}

static bool lapack_is_loaded(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    cr_assert_not_null(maps);
    bool found = false;
    for (char line[1024]; fgets(line, sizeof line, maps);)
        found |= strstr(line, "libopenblas") || strstr(line, "liblapack");
    fclose(maps);
    return found;
}

TEST(large_implicit, the_root_and_its_jacobian_are_right)
{
    check_chain((chain){0}, false);
    cr_expect_str_empty(ad_last_error());
}

TEST(large_implicit, a_replayable_rule_is_right_and_loads_no_lapack)
{
    const bool was_loaded = lapack_is_loaded();
    check_chain((chain){0}, true);
    cr_expect_eq(lapack_is_loaded(), was_loaded);
}

TEST(large_implicit, a_band_is_right_and_loads_no_lapack)
{
    const bool was_loaded = lapack_is_loaded();
    check_chain((chain){.is_banded = true}, false);
    cr_expect_eq(lapack_is_loaded(), was_loaded);
}

TEST(large_implicit, lapack_is_used_if_it_is_installed)
{
    if (lapack_is_loaded())
        cr_skip_test("the test program itself links LAPACK");
    check_chain((chain){0}, false);
    const bool was_used = lapack_is_loaded();
    ad_view *one = VIEW(DOUBLES(1), AD_SHAPE(1, 1));
    if (ad_cholesky(one, one, NULL) != AD_OK || !lapack_is_loaded())
        cr_skip_test("there is no OpenBLAS or reference LAPACK");
    cr_expect(was_used);
}

TEST(large_implicit, a_singular_jacobian_is_an_error)
{
    solution s;
    FAILS(differentiate((chain){.is_free = true}, false, 0, &s), AD_ERROR_NUMERIC, "singular");
}

TEST(large_implicit, an_infinite_derivative_of_one_root_leaves_the_others_alone)
{
    solution s;
    OK(differentiate((chain){.is_uncoupled = true}, false, 4, &s));
    for (size_t j = 0; j < s.m; j++) {
        SAME(s.jacobian[j], j ? 0 : INFINITY);
        NEAR(s.jacobian[s.m + j], j == s.m / 2 ? 0.125 : 0, 1e-15);
    }
}
