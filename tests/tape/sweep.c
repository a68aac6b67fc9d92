/* Gradients, seeded sweeps and Jacobians at the recorded point. */
#include "support/check.h"

#include <string.h>

TEST(tape_sweep, the_first_example_gives_its_gradient_each_time_it_is_asked)
{
    ad_tape *tape = begun_tape();
    ad_real x[2];
    OK(ad_inputs(x, DOUBLES(3, 4), 2));
    const ad_real y = ad_add(ad_mul(2, x[0]), ad_sin(ad_mul(x[0], x[1])));
    OK(ad_tape_end(tape));
    double first[2], second[2];
    OK(ad_grad(tape, y, x, 2, first));
    OK(ad_grad(tape, y, x, 2, second));
    NEAR(ad_value(y), 6 + sin(12), 1e-15);
    ALL_NEAR(first, DOUBLES(2 + 4 * cos(12), 3 * cos(12)), 2, 1e-14);
    cr_expect(same_bits(first, second, 2));
}

TEST(tape_sweep, any_value_may_be_the_result_or_the_variable)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(3), square = ad_mul(x, x), y = ad_mul(5, square);
    const ad_real later = ad_input(1);
    OK(ad_tape_end(tape));
    double gradient[5];
    const ad_real variables[] = {x, square, y, later, x};
    OK(ad_grad(tape, y, variables, 5, gradient));
    ALL_SAME(gradient, 30, 5, 1, 0, 30);
    OK(ad_grad(tape, square, variables, 5, gradient));
    ALL_SAME(gradient, 6, 1, 0, 0, 6);
    OK(ad_grad(tape, x, variables, 5, gradient));
    ALL_SAME(gradient, 1, 0, 0, 0, 1);
    OK(ad_grad(tape, ad_const(7), variables, 5, gradient));
    ALL_SAME(gradient, 0, 0, 0, 0, 0);
}

TEST(tape_sweep, seeds_weigh_the_outputs_and_a_zero_seed_drops_a_nan)
{
    ad_tape *tape = begun_tape();
    ad_real x[2];
    OK(ad_inputs(x, DOUBLES(3, -4), 2));
    const ad_real product = ad_mul(x[0], x[1]);
    const ad_real y[] = {product, ad_sqrt(x[1]), x[0], ad_const(1), product};
    OK(ad_tape_end(tape));
    double gradient[2];
    OK(ad_vjp(tape, y, DOUBLES(2, 0, 100, 9, 5), 5, x, 2, 1, gradient));
    ALL_SAME(gradient, 72, 21);
    OK(ad_vjp(tape, y, DOUBLES(0), 0, x, 2, 1, gradient));
    ALL_SAME(gradient, 0, 0);
}

TEST(tape_sweep, the_jacobian_has_one_row_per_output_and_rows_do_not_mix)
{
    ad_tape *tape = begun_tape();
    ad_real x[3];
    OK(ad_inputs(x, DOUBLES(2, 5, 0), 3));
    const ad_real y[] = {ad_sqrt(x[2]), ad_mul(x[0], x[1]), ad_const(1), ad_sub(x[2], x[0])};
    OK(ad_tape_end(tape));
    double *jacobian = filled(12, NAN);
    OK(ad_jacobian(tape, y, 4, x, 3, jacobian));
    ALL_SAME(jacobian, 0, 0, INFINITY, 5, 2, 0, 0, 0, 0, -1, 0, 1);
}

TEST(tape_sweep, a_long_chain_reaches_inputs_many_blocks_back)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(0.5);
    ad_real y = ad_const(0);
    for (int i = 0; i < 1000000; i++)
        y = ad_add(y, i % 2 ? ad_mul(x, x) : ad_fma(x, 3, 1));
    OK(ad_tape_end(tape));
    SAME(ad_value(y), 500000 * (0.25 + 2.5));
    SAME(slope(tape, y, x), 500000 * (1 + 3));
}

TEST(tape_sweep, operands_may_be_any_c_number_and_are_evaluated_once)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(2);
    const volatile float half = 0.5F;
    int calls = 0;
    ad_real y = ad_mul(ad_mul(ad_mul(x, half), 3ULL), (signed char)-2);
    y = ad_add(ad_add(ad_add(y, true), 0.25L), ++calls);
    OK(ad_tape_end(tape));
    cr_expect_eq(calls, 1);
    SAME(ad_value(y), -3.75);
    SAME(slope(tape, y, x), -3);
}

TEST(tape_sweep, zero_bytes_are_the_constant_0_and_constants_record_nothing)
{
    ad_real zero;
    memset(&zero, 0, sizeof zero);
    cr_expect_eq(sizeof zero, 16);
    ad_tape *tape = begun_tape();
    const ad_real y = ad_add(ad_cos(zero), ad_sum((ad_real[]){zero, (ad_const)(2)}, 2));
    SAME(ad_value(y), 3);
    cr_expect(ad_is_gt(y, zero));
    OK(ad_tape_end(tape));
    cr_expect_eq(tape_stats(tape, NULL).nodes, 0);
}

TEST(tape_sweep, bad_arguments_are_refused_and_leave_nan)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(2), y = ad_mul(x, x), constant = ad_const(2);
    OK(ad_tape_end(tape));
    double *g = filled(8, 7);
    FAILS(ad_grad(NULL, y, &x, 1, &g[0]), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_grad(tape, y, NULL, 1, &g[1]), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_grad(tape, y, &constant, 1, &g[2]), AD_ERROR_ARGUMENT, "constant");
    FAILS(ad_vjp(tape, NULL, DOUBLES(1), 1, &x, 1, 1, &g[3]), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_vjp(tape, &y, NULL, 1, &x, 1, 1, &g[4]), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_jacobian(tape, NULL, 2, &x, 1, &g[5]), AD_ERROR_ARGUMENT, "NULL");
    ALL_SAME(g, NAN, NAN, NAN, NAN, NAN, NAN, NAN, 7);
    FAILS(ad_grad(tape, y, &x, 1, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_jacobian(tape, &y, 1, &x, 1, NULL), AD_ERROR_ARGUMENT, "NULL");
    SAME(slope(tape, y, x), 4);
}

/* Operands are mostly the last few nodes, which the sweep treats apart. */
static ad_real draw_node(const ad_real *end, size_t count, uint64_t *state)
{
    ad_real operands[3];
    for (int k = 0; k < 3; k++) {
        *state = *state * 6364136223846793005U + 1442695040888963407U;
        const size_t kind = *state >> 61, far = (*state >> 20) % count;
        operands[k] = kind == 7 ? ad_const(0.5) : *(end - 1 - (kind == 6 ? far : kind / 2));
    }
    switch ((*state >> 40) % 8) {
    case 0:
        return ad_sin(end[-1]);
    case 1:
        return ad_sin(ad_dot(operands, end - 3, 3));
    case 2:
        return ad_mul(operands[0], ad_cos(end[-2]));
    case 3:
        return ad_add(end[-1], ad_mul(operands[0], 0.01));
    default:
        return ad_cos(ad_add(operands[0], ad_sub(operands[1], end[-2])));
    }
}

/* The sweep for several seeds has its own loop and memory. */
TEST(tape_sweep, no_sweep_is_disturbed_by_earlier_ones_of_other_lengths_and_variables)
{
    static ad_real nodes[3000];
    uint64_t state = 1;
    ad_tape *tape = begun_tape();
    for (size_t round = 0; round < 40; round++) {
        const size_t length = 8 + (round * round * 131) % 2992;
        OK(ad_tape_begin(tape));
        OK(ad_inputs(nodes, DOUBLES(0.3, -0.7, 1.1), 3));
        for (size_t i = 3; i < length; i++)
            nodes[i] = draw_node(nodes + i, i, &state);
        OK(ad_tape_end(tape));
        for (size_t pass = 0; pass < 4; pass++) {
            const ad_real y[] = {nodes[length - 1 - pass], nodes[length / 2], nodes[7]};
            const ad_real x[] = {nodes[0], nodes[2], nodes[(round + pass) % 4 * length / 4]};
            const double seeds[] = {1, -2, 3};
            double gradient[3], expected[3];
            OK(ad_vjp(tape, y, seeds, 3, x, 3, 1, gradient));
            OK(ad_vjp(tape, y, seeds, 3, x, 3, 1, expected));
            ALL_NEAR(gradient, expected, 3, 1e-11);
        }
    }
}
