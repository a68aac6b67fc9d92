/* Operations on arrays, on the tape and in replays. */
#include "support/worked.h"

EXECUTOR_SUITE(ops_fused)

#define OF_THREE(name)                                                                             \
    static ad_real name(const ad_real *x)                                                          \
    {                                                                                              \
        return ad_##name(x, 3);                                                                    \
    }
OF_THREE(sum)
OF_THREE(product)
OF_THREE(squared_norm)
OF_THREE(norm)
OF_THREE(logsumexp)

static ad_real dot(const ad_real *x)
{
    return ad_dot(x, x + 3, 3);
}

static ad_real repeats_and_constants(const ad_real *x)
{
    const ad_real a[] = {x[0], ad_const(5), x[0]}, b[] = {x[0], x[1], ad_const(7)};
    return ad_sum((ad_real[]){ad_dot(a, b, 3), ad_const(100), ad_product(a, 3)}, 3);
}

static ad_real nested_logsumexp(const ad_real *x)
{
    return ad_logaddexp(ad_logsumexp(x, 2), x[2]);
}

static ad_real cubic(const ad_real *x)
{
    return ad_polynomial(x[0], x + 1, 4);
}

static ad_real level(const ad_real *x)
{
    return ad_polynomial(x[0], x + 1, 1);
}

static ad_real active_table(const ad_real *x)
{
    return ad_interpolate(x[0], x + 1, x + 4, 3);
}

static ad_real constant_table(const ad_real *x)
{
    ad_real knots[4], values[4];
    OK(ad_consts(knots, DOUBLES(0, 1, 3, 7), 4));
    OK(ad_consts(values, DOUBLES(10, 12, 6, 8), 4));
    return ad_interpolate(x[0], knots, values, 4);
}

static ad_real one_knot(const ad_real *x)
{
    return ad_interpolate(x[0], x + 1, x + 2, 1);
}

#define INF INFINITY

static const worked_case cases[] = {
    {"sum", sum, {3, -1, 8}, 10, {1, 1, 1}},
    {"the sum runs from left to right", sum, {1, 1e17, -1e17}, 0, {1, 1, 1}},
    {"dot", dot, {2, 3, 4, 5, 6, -7}, 0, {5, 6, -7, 2, 3, 4}},
    {"repeated and constant operands", repeats_and_constants, {2, 3}, 153, {31, 5}},
    {"product", product, {3, -2, 5}, -30, {-10, 15, -6}},
    {"product with a zero", product, {3, 0, 5}, 0, {0, 15, 0}},
    {"product with two zeros", product, {0, 0, 5}, 0, {0, 0, 0}},
    {"product that underflows", product, {1e-200, 1e-200, 2}, 0, {2e-200, 2e-200, 0}},
    {"squared norm", squared_norm, {1, -2, 3}, 14, {2, -4, 6}},
    {"norm", norm, {3, 0, -4}, 5, {0.6, 0, -0.8}},
    {"norm of huge values", norm, {3e300, 0, -4e300}, 5e300, {0.6, 0, -0.8}},
    {"norm of tiny values", norm, {3e-300, 0, -4e-300}, 5e-300, {0.6, 0, -0.8}},
    {"norm at 0", norm, {0, 0, 0}, 0, {0, 0, 0}},
    {"logsumexp", logsumexp, {0, M_LN2, 0}, 2 * M_LN2, {0.25, 0.5, 0.25}},
    {"logsumexp of large values", logsumexp, {1e3, -INF, 1e3}, 1e3 + M_LN2, {0.5, 0, 0.5}},
    {"logsumexp of huge values", logsumexp, {1e300, 0, 1e300}, 1e300, {0.5, 0, 0.5}},
    {"logsumexp of small values", logsumexp, {-1e3, -1e3, -1e4}, M_LN2 - 1e3, {0.5, 0.5, 0}},
    {"an empty logsumexp adds nothing", nested_logsumexp, {-INF, -INF, 2}, 2, {0, 0, 1}},
    {"polynomial", cubic, {2, 1, -3, 0, 5}, 35, {57, 1, 2, 4, 8}},
    {"polynomial at 0", cubic, {0, 1, -3, 4, 5}, 1, {-3, 1, 0, 0, 0}},
    {"polynomial of degree 0", level, {9, 4}, 4, {0, 1}},
    {"an active table", active_table, {4, 0, 3, 7, 1, 10, 18}, 12, {2, 0, -1.5, -0.5, 0, .75, .25}},
    {"before an active table", active_table, {-9, 0, 3, 7, 1, 10, 18}, 1, {0, 0, 0, 0, 1, 0, 0}},
    {"after an active table", active_table, {INF, 0, 3, 7, 1, 10, 18}, 18, {0, 0, 0, 0, 0, 0, 1}},
    {"an unused NaN in a table",
     active_table,
     {1, 0, 2, 7, 1, 5, NAN},
     3,
     {2, -1, -1, 0, 0.5, 0.5, 0}},
    {"between knots", constant_table, {2}, 9, {-3}},
    {"at the first knot", constant_table, {0}, 10, {2}},
    {"at an inner knot", constant_table, {3}, 6, {0.5}},
    {"at the last knot", constant_table, {7}, 8, {0.5}},
    {"a table of one knot", one_knot, {5, 2, 9}, 9, {0, 0, 1}},
};

WORKED_TESTS(ops_fused, fused_nodes_give_the_worked_results, cases)

static ad_real sum_of_nothing(const ad_real *x)
{
    const ad_real zeros[] = {ad_sum(x, 0), ad_dot(x, x, 0), ad_norm(x, 0), ad_squared_norm(x, 0),
                             ad_polynomial(x[0], x, 0)};
    return ad_norm(zeros, COUNT(zeros));
}

static ad_real product_of_nothing(const ad_real *x)
{
    return ad_product(x, 0);
}

static ad_real logsumexp_of_nothing(const ad_real *x)
{
    return ad_logsumexp(x, 0);
}

static const worked_case empty_cases[] = {
    {"sums of nothing", sum_of_nothing, {3}, 0, {0}},
    {"product of nothing", product_of_nothing, {3}, 1, {0}},
    {"logsumexp of nothing", logsumexp_of_nothing, {3}, -INF, {0}},
};

WORKED_TESTS(ops_fused, empty_arrays_give_the_neutral_element, empty_cases)

EXECUTOR_TEST(ops_fused, bad_knots_or_a_nan_position_replay_as_nan)
{
    const double rows[][7] = {{1, 0, 2, 2, 1, 5, 9},
                              {1, 0, 7, 2, 1, 5, 9},
                              {1, 0, 2, INF, 1, 5, 9},
                              {NAN, 0, 2, 7, 1, 5, 9},
                              {1, 0, 2, 7, 1, 5, 9}};
    const ad_program *program = compiled_at(active_table, rows[4], 7);
    const replay run = replay_rows(program, space, (const double *)rows, 5, 7, 1);
    OK(run.status);
    ALL_SAME(run.y, NAN, NAN, NAN, NAN, 3);
    cr_expect_eq(run.report.nonfinite, 4);
}

/* Row i of the view is a table's knots. Those that are finite in `fixed` are constants instead. */
typedef struct tables {
    ad_view *knots, *y;
    double fixed[3];
} tables;

static void look_up(const ad_real *index, void *user)
{
    const tables *t = user;
    ad_real knots[3], values[3];
    for (int k = 0; k < 3; k++) {
        /* A select has a finite value even while its condition has none. */
        const ad_real loaded = ad_load(t->knots, index[0], k);
        knots[k] = isfinite(t->fixed[k]) ? ad_const(t->fixed[k])
                   : k == 1              ? loaded
                                         : ad_select(ad_lt(loaded, 99), loaded, 99);
    }
    OK(ad_consts(values, DOUBLES(0, 6, 9), 3));
    ad_store(t->y, index[0], ad_interpolate(3, knots, values, 3));
}

EXECUTOR_TEST(ops_fused, a_loop_may_mix_constant_knots_with_loaded_ones)
{
    tables t = {.knots = VIEW(DOUBLES(0, 2, 5, 7, -1, -2), AD_SHAPE(2, 3), .space = space),
                .y = VIEW(NULL, AD_SHAPE(2), .space = space)};
    for (int constants = 0; constants < 7; constants++) {
        for (int k = 0; k < 3; k++)
            t.fixed[k] = constants >> k & 1 ? DOUBLES(0, 2, 5)[k] : NAN;
        OK(ad_parallel_for(AD_BOX({0, 2}), look_up, &t, NULL));
        ALL_NEAR(values_of(t.y), DOUBLES(7, NAN), 2, 1e-15);
    }
    const tables descending = {t.knots, t.y, {5, NAN, 0}};
    t = descending;
    FAILS(ad_parallel_for(AD_BOX({0, 2}), look_up, &t, NULL), AD_ERROR_ARGUMENT, "increasing");
}

TEST(ops_fused, bad_knots_are_an_error_while_recording)
{
    const double knots[][3] = {{0, 2, 2}, {0, 7, 2}, {0, 2, INF}, {NAN, 1, 2}};
    for (size_t i = 0; i < COUNT(knots); i++) {
        ad_tape *tape = begun_tape();
        ad_real table[3];
        OK(ad_consts(table, knots[i], 3));
        ad_interpolate(ad_input(1), table, table, 3);
        FAILS(ad_tape_end(tape), AD_ERROR_ARGUMENT, "knot");
    }
}

TEST(ops_fused, missing_arrays_are_an_error_on_the_tape)
{
    ad_real (*const reductions[])(const ad_real *, size_t) = {ad_sum, ad_product, ad_squared_norm,
                                                              ad_norm, ad_logsumexp};
    ad_tape *tape = new_tape();
    for (size_t i = 0; i < COUNT(reductions) + 4; i++) {
        OK(ad_tape_begin(tape));
        const ad_real x = ad_input(1);
        if (i == 0)
            ad_dot(&x, NULL, 1);
        else if (i == 1)
            ad_polynomial(x, NULL, 2);
        else if (i == 2)
            ad_interpolate(x, &x, NULL, 1);
        else if (i == 3)
            ad_interpolate(x, &x, &x, 0);
        else
            reductions[i - 4](NULL, 2);
        FAILS(ad_tape_end(tape), AD_ERROR_ARGUMENT, "");
    }
}

TEST(ops_fused, arrays_of_constants_need_no_tape)
{
    ad_real x[3];
    OK(ad_consts(x, DOUBLES(2, 3, 6), 3));
    SAME(ad_value(ad_product(x, 3)), 36);
    NEAR(ad_value(ad_norm(x, 3)), 7, 1e-15);
    SAME(ad_value(ad_polynomial(10, x, 3)), 632);
    SAME(ad_value(ad_interpolate(4.5, x, x, 3)), 4.5);
    cr_expect_str_empty(ad_last_error());
}

TEST(ops_fused, a_node_may_have_more_operands_than_a_block_holds)
{
    const size_t n = 1 << 20;
    ad_real *x = zeroed(n, sizeof *x);
    double *gradient = filled(n, NAN);
    ad_tape *tape = begun_tape();
    OK(ad_inputs(x, filled(n, 0.5), n));
    const ad_real y = ad_add(ad_dot(x, x, n), ad_sum(x, n));
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, y, x, n, gradient));
    SAME(ad_value(y), 0.75 * (double)n);
    ALL_NEAR(gradient, filled(n, 2), n, 0);
}
