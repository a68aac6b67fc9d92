/* Random nests of loops, ifs and arrays, whose first and second adjoints must agree with finite
 * differences under every storage policy. */
#include "ir/random_nests.h"

enum {
    WIDTH = NEST_WIDTH
};

/* The sum of the function's results in a port, each times its seed. */
static double objective(const ad_ir *function, item at, uint32_t port)
{
    at = run_item(function, at);
    double sum = 0;
    for (size_t k = 0; k < WIDTH; k++)
        sum += at.rows[port][k] * at.rows[function->ports.count + port][k];
    return sum;
}

/* The central difference for input k, or NaN if the function jumps or bends sharply there. */
static double difference(const ad_ir *function, item at, uint32_t port, size_t k)
{
    const double step = 1e-6, middle = objective(function, at, port);
    at.rows[X][k] += step;
    const double right = (objective(function, at, port) - middle) / step;
    at.rows[X][k] -= 2 * step;
    const double left = (middle - objective(function, at, port)) / step;
    return fabs(right - left) < 1e-3 * (1 + fabs(left)) ? (right + left) / 2 : NAN;
}

static const ad_adjoint_policy policies[] = {{.budget = 1 << 16, .keep = 10},
                                             {.budget = 4096, .keep = 1000},
                                             {.budget = 60, .keep = 25},
                                             {.budget = 9, .keep = 1},
                                             {.budget = 0, .keep = 25}};

/* Checks the adjoint for the results in one port under each policy. Returns for how many inputs
 * there was a derivative other than 0 to compare with. */
static size_t check_adjoints(const ad_ir *function, item at, uint32_t port, uint64_t seed)
{
    ad_port_role roles[MOST_PORTS] = {[X] = AD_ROLE_ACTIVE};
    roles[port] = AD_ROLE_SEEDED;
    const item plain = run_item(function, at);
    double slopes[WIDTH];
    size_t compared = 0;
    for (size_t k = 0; k < WIDTH; k++) {
        slopes[k] = difference(function, at, port, k);
        compared += fabs(slopes[k]) > 1e-4;
    }
    for (size_t p = 0; p < COUNT(policies); p++) {
        AD_SCOPED_IR adjoint = {0};
        if (ad_ir_adjoint(function, roles, policies[p], &adjoint) != AD_OK)
            cr_assert_fail("program %lu, policy %zu: %s", (unsigned long)seed, p, ad_last_error());
        if (p % 2)
            OK(ad_ir_recompute(&adjoint, (ad_recompute_policy){.segment = 20, .keep = 100}));
        const item got = run_item(&adjoint, at);
        for (size_t k = 0; k < WIDTH; k++) {
            const double slope = got.rows[function->ports.count + X][k];
            if (got.rows[port][k] != plain.rows[port][k] || isnan(slope) ||
                fabs(slope - slopes[k]) > 1e-6 * (1 + fabs(slope)))
                cr_assert_fail(
                    "program %lu, policy %zu, column %zu: value %g for %g, slope %g for %g",
                    (unsigned long)seed, p, k, got.rows[port][k], plain.rows[port][k], slope,
                    slopes[k]);
        }
    }
    return compared;
}

static size_t check_program(uint64_t seed, bool twice)
{
    AD_SCOPED_IR function = {0}, gradient = {0};
    const item at = random_nest(seed, &function);
    if (!twice)
        return check_adjoints(&function, at, Y, seed);
    OK(ad_ir_adjoint(&function, (ad_port_role[]){AD_ROLE_ACTIVE, AD_ROLE_SEEDED},
                     policies[seed % COUNT(policies)], &gradient));
    return check_adjoints(&gradient, at, X_ADJOINT, seed);
}

TEST(ir_adjoint_random, gradients_agree_with_differences)
{
    const size_t programs = 1000;
    size_t compared = 0;
    for (uint64_t seed = 0; seed < programs; seed++)
        compared += check_program(seed, false);
    cr_assert_gt(compared, 2 * programs);
}

TEST(ir_adjoint_random, adjoints_of_adjoints_agree_with_differences)
{
    const size_t programs = 300;
    size_t compared = 0;
    for (uint64_t seed = 0; seed < programs; seed++)
        compared += check_program(seed, true);
    cr_assert_gt(compared, programs);
}
