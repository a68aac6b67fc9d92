#include "cases.h"

const double case_points[CASE_POINTS][CASE_INPUTS] = {{0.5, 1.25, -0.75, 2}, {1.5, 0.25, 0.5, 0},
                                                      {-0.5, 2, 1.75, 3},    {2.5, -1, 0.125, 1},
                                                      {0.25, 0.5, -2, 3},    {-1.5, -0.25, 3, 0}};

void add_turn(ad_real turn, ad_real *state, void *user)
{
    (void)user;
    state[0] = ad_add(state[0], turn);
}

void square_state(ad_real *state, void *user)
{
    (void)user;
    state[0] = ad_mul(state[0], state[0]);
}

ad_real is_positive(const ad_real *state, void *user)
{
    (void)user;
    return ad_gt(state[0], 0);
}

static int whole(ad_real x)
{
    return (int)ad_value(x);
}

/* The two values swap, and a third is left alone. */
static void rotate(ad_real turn, ad_real *s, void *user)
{
    const ad_real *x = user, first = s[0];
    s[0] = ad_fma(ad_sin(s[1]), x[1], ad_mul(turn, s[2]));
    s[1] = first;
}

static ad_real counted(const ad_real *x)
{
    ad_real s[] = {ad_const(1), x[0], x[2]};
    ad_for(-2, 3, s, 3, rotate, (void *)x);
    return ad_product(s, 3);
}

static ad_real counted_in_c(const ad_real *x)
{
    ad_real s[] = {ad_const(1), x[0], x[2]};
    for (int i = -2; i < 3; i++)
        rotate(ad_const(i), s, (void *)x);
    return ad_product(s, 3);
}

/* Where x[3] is 0 there is no turn, and the results are the constants. */
static ad_real computed(const ad_real *x)
{
    ad_real s[] = {ad_const(1), ad_const(2), x[2]};
    ad_for(x[3], ad_mul(x[3], 2), s, 3, rotate, (void *)x);
    return ad_sum(s, 3);
}

static ad_real computed_in_c(const ad_real *x)
{
    ad_real s[] = {ad_const(1), ad_const(2), x[2]};
    for (int i = whole(x[3]); i < 2 * whole(x[3]); i++)
        rotate(ad_const(i), s, (void *)x);
    return ad_sum(s, 3);
}

static void descend(ad_real turn, ad_real *s, void *user)
{
    const ad_real *x = user;
    s[1] = ad_add(ad_mul(s[1], s[0]), turn);
    s[0] = ad_sub(s[0], ad_add(0.3, ad_mul(0.01, ad_mul(x[1], x[1]))));
}

static ad_real until(const ad_real *x)
{
    ad_real s[] = {x[0], x[2]};
    ad_while(is_positive, s, 2, descend, (void *)x);
    return ad_mul(s[0], s[1]);
}

static ad_real until_in_c(const ad_real *x)
{
    ad_real s[] = {x[0], x[2]};
    for (int i = 0; ad_is_gt(s[0], 0); i++)
        descend(ad_const(i), s, (void *)x);
    return ad_mul(s[0], s[1]);
}

/* Each side would give NaN where the other is taken, and leaves one value to the other. */
static void take_root(ad_real *s, void *user)
{
    s[0] = ad_sqrt(s[0]);
    s[1] = ad_mul(s[0], ((const ad_real *)user)[1]);
}

static void take_log(ad_real *s, void *user)
{
    (void)user;
    s[2] = ad_log(ad_neg(s[0]));
    s[0] = ad_const(7);
}

static ad_real branch(const ad_real *x)
{
    ad_real s[] = {x[0], ad_const(3), x[2]};
    ad_if(ad_gt(x[0], 0), s, 3, take_root, take_log, (void *)x);
    ad_if(x[3], s, 1, NULL, square_state, NULL);
    return ad_dot(s, x, 3);
}

static ad_real branch_in_c(const ad_real *x)
{
    ad_real s[] = {x[0], ad_const(3), x[2]};
    (ad_is_gt(x[0], 0) ? take_root : take_log)(s, (void *)x);
    if (!ad_is_true(x[3]))
        square_state(s, NULL);
    return ad_dot(s, x, 3);
}

static void damp(ad_real *s, void *user)
{
    (void)user;
    s[1] = ad_tanh(s[1]);
}

static void drain(ad_real *s, void *user)
{
    ad_while(is_positive, s, 2, descend, user);
}

static void triangle_row(ad_real row, ad_real *s, void *user)
{
    ad_for(0, row, s, 3, rotate, user);
    ad_if(ad_lt(s[1], 1), s, 2, drain, damp, user);
}

static ad_real nested(const ad_real *x)
{
    ad_real s[] = {x[0], x[1], x[2]};
    ad_for(0, ad_add(x[3], 1), s, 3, triangle_row, (void *)x);
    return ad_add(s[0], s[1]);
}

static ad_real nested_in_c(const ad_real *x)
{
    ad_real s[] = {x[0], x[1], x[2]};
    for (int row = 0; row <= whole(x[3]); row++) {
        for (int i = 0; i < row; i++)
            rotate(ad_const(i), s, (void *)x);
        if (!ad_is_lt(s[1], 1))
            damp(s, NULL);
        else
            for (int i = 0; ad_is_gt(s[0], 0); i++)
                descend(ad_const(i), s, (void *)x);
    }
    return ad_add(s[0], s[1]);
}

static const double weights[] = {0.5, -2, 3, 1.5};

static ad_table *table_of(const ad_real *values, size_t size)
{
    ad_table *table;
    OK(ad_table_new(values, size, &table));
    return table;
}

static ad_table *table_of_weights(void)
{
    ad_real values[COUNT(weights)];
    ad_consts(values, weights, COUNT(weights));
    return table_of(values, COUNT(values));
}

static void weigh(ad_real i, ad_real *s, void *user)
{
    ad_table **tables = (ad_table **)user;
    s[0] = ad_add(ad_sin(s[0]), ad_mul(ad_table_get(tables[0], i), ad_table_get(tables[1], i)));
}

static ad_real columns(const ad_real *x)
{
    ad_table *tables[] = {table_of(x, 4), table_of_weights()};
    ad_real y = ad_mul(ad_table_get(tables[0], x[3]), ad_table_get(tables[1], x[3]));
    ad_for(0, 3, &y, 1, weigh, (void *)tables);
    ad_table_free(tables[0]);
    ad_table_free(tables[1]);
    return y;
}

static ad_real columns_in_c(const ad_real *x)
{
    ad_real y = ad_mul(x[whole(x[3])], weights[whole(x[3])]);
    for (int i = 0; i < 3; i++)
        y = ad_add(ad_sin(y), ad_mul(x[i], weights[i]));
    return y;
}

static void note_turn(ad_real i, ad_real *s, void *table)
{
    s[0] = ad_mul(s[0], ad_cos(ad_table_get(table, 3)));
    ad_table_set(table, i, s[0]);
    ad_table_add(table, 3, ad_mul(s[0], 0.5));
}

/* Reads before and after writes of every kind, to a table that starts as constants. */
static ad_real written(const ad_real *x)
{
    ad_table *table = table_of_weights();
    ad_real s = ad_mul(x[0], ad_table_get(table, x[3])), entries[4];
    ad_table_set(table, 2, 0.25);
    ad_table_add(table, 1, x[1]);
    s = ad_add(s, ad_table_get(table, 1));
    ad_table_add(table, x[3], x[2]);
    ad_for(0, x[3], &s, 1, note_turn, table);
    for (int k = 0; k < 4; k++)
        entries[k] = ad_table_get(table, k);
    ad_table_set(table, 0, 100);
    ad_table_free(table);
    return ad_dot(entries, x, 4);
}

static ad_real written_in_c(const ad_real *x)
{
    ad_real t[4];
    ad_consts(t, weights, 4);
    ad_real s = ad_mul(x[0], t[whole(x[3])]);
    t[2] = ad_const(0.25);
    t[1] = ad_add(t[1], x[1]);
    s = ad_add(s, t[1]);
    t[whole(x[3])] = ad_add(t[whole(x[3])], x[2]);
    for (int i = 0; i < whole(x[3]); i++) {
        t[i] = s = ad_mul(s, ad_cos(t[3]));
        t[3] = ad_add(t[3], ad_mul(s, 0.5));
    }
    return ad_dot(t, x, 4);
}

/* Three tables that last one turn: of zeros, of the turn's own values, and of outer ones. */
static void use_scratch(ad_real i, ad_real *s, void *user)
{
    const ad_real *x = user;
    ad_table *zeros = table_of(NULL, 4), *own = table_of((ad_real[]){s[0], i, x[1]}, 3);
    ad_table *outer = table_of(x, 3);
    ad_table_add(zeros, i, ad_table_get(own, i));
    ad_table_add(zeros, x[3], ad_table_get(outer, i));
    s[0] = ad_add(ad_mul(s[0], ad_table_get(zeros, i)), ad_table_get(zeros, 0));
    ad_table_free(zeros);
    ad_table_free(own);
    ad_table_free(outer);
}

static ad_real local(const ad_real *x)
{
    ad_real y = x[2];
    ad_for(0, 3, &y, 1, use_scratch, (void *)x);
    return y;
}

static ad_real local_in_c(const ad_real *x)
{
    ad_real y = x[2];
    for (int i = 0; i < 3; i++) {
        ad_real zeros[4] = {0};
        const ad_real own[] = {y, ad_const(i), x[1]};
        zeros[i] = ad_add(zeros[i], own[i]);
        zeros[whole(x[3])] = ad_add(zeros[whole(x[3])], x[i]);
        y = ad_add(ad_mul(y, zeros[i]), zeros[0]);
    }
    return y;
}

static void move_knot(ad_real i, ad_real *s, void *knots)
{
    ad_table_add(knots, ad_sub(4, i), ad_mul(s[1], s[1]));
    const ad_real k = ad_table_search(knots, s[0]);
    s[0] = ad_add(ad_sub(s[0], ad_mul(0.25, ad_table_get(knots, k))), k);
}

static ad_real searched(const ad_real *x)
{
    ad_real values[5], s[] = {x[0], x[2]};
    for (int k = 0; k < 5; k++)
        values[k] = ad_add(x[1], k - 2);
    ad_table *knots = table_of(values, 5);
    s[0] = ad_mul(s[0], ad_table_search(knots, 0.5));
    ad_for(0, 3, s, 2, move_knot, knots);
    ad_table_free(knots);
    return s[0];
}

static int interval_of(const ad_real *knots, ad_real x)
{
    int k = 0;
    while (k < 3 && ad_is_le(knots[k + 1], x))
        k++;
    return k;
}

static ad_real searched_in_c(const ad_real *x)
{
    ad_real knots[5];
    for (int k = 0; k < 5; k++)
        knots[k] = ad_add(x[1], k - 2);
    ad_real y = ad_mul(x[0], interval_of(knots, ad_const(0.5)));
    for (int i = 0; i < 3; i++) {
        knots[4 - i] = ad_add(knots[4 - i], ad_mul(x[2], x[2]));
        const int k = interval_of(knots, y);
        y = ad_add(ad_sub(y, ad_mul(0.25, knots[k])), k);
    }
    return y;
}

static void wander(ad_real i, ad_real *s, void *user)
{
    const ad_real even = ad_mul(2, i);
    s[0] = ad_fma(s[0], ad_random_normal(even), ad_random_normal(ad_add(even, 1)));
    s[0] = ad_add(s[0], ad_mul(((const ad_real *)user)[1], ad_random_uniform(ad_sub(9, i))));
}

static ad_real drawn(const ad_real *x)
{
    ad_real y = ad_mul(x[0], ad_random_uniform(ad_add(x[3], 20)));
    ad_for(0, 4, &y, 1, wander, (void *)x);
    return y;
}

static ad_real drawn_in_c(const ad_real *x)
{
    ad_real y = ad_mul(x[0], ad_random_uniform(whole(x[3]) + 20));
    for (int i = 0; i < 4; i++) {
        y = ad_fma(y, ad_random_normal(2 * i), ad_random_normal(2 * i + 1));
        y = ad_add(y, ad_mul(x[1], ad_random_uniform(9 - i)));
    }
    return y;
}

/* One node of each shape that a trace must replay. */
static void use_every_shape(ad_real i, ad_real *s, void *user)
{
    const ad_real *x = user, knots[] = {ad_const(-1), i, ad_const(5)};
    const ad_real ruled = ad_rule(ad_exp(x[1]), &s[0], &x[2], 1);
    s[0] = ad_add(ad_interpolate(s[0], knots, x, 3), ad_smooth_max(ruled, ad_powi(s[0], 3), 0.5));
    s[0] = ad_atan(ad_select(ad_lt(i, 1), ad_div(s[0], 3), ad_polynomial(s[0], x, 3)));
}

static ad_real shapes(const ad_real *x)
{
    ad_real y = x[0];
    ad_for(0, 3, &y, 1, use_every_shape, (void *)x);
    return y;
}

static ad_real shapes_in_c(const ad_real *x)
{
    ad_real y = x[0];
    for (int i = 0; i < 3; i++)
        use_every_shape(ad_const(i), &y, (void *)x);
    return y;
}

#define CASE(function, ...)                                                                        \
    {                                                                                              \
        .name = #function, .with_calls = (function), .in_plain_c = function##_in_c, __VA_ARGS__    \
    }

const control_case control_cases[] = {CASE(counted),
                                      CASE(computed),
                                      CASE(until),
                                      CASE(branch),
                                      CASE(nested),
                                      CASE(columns),
                                      CASE(written),
                                      CASE(local),
                                      CASE(searched),
                                      CASE(shapes),
                                      CASE(drawn, .draws = true)};
const size_t control_case_count = COUNT(control_cases);

double value_and_gradient(scalar_function function, const double *at, int64_t item,
                          double *gradient)
{
    ad_tape *tape = begun_tape();
    ad_real x[CASE_INPUTS];
    OK(ad_random_set(0, item));
    OK(ad_inputs(x, at, CASE_INPUTS));
    const ad_real y = function(x);
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, y, x, CASE_INPUTS, gradient));
    return ad_value(y);
}

double tangent_and_gradient(scalar_function function, const double *at, const double *direction,
                            double *gradient)
{
    ad_tape *tape = begun_tape();
    ad_real x[CASE_INPUTS], dual[CASE_INPUTS], tangent;
    OK(ad_inputs(x, at, CASE_INPUTS));
    for (int i = 0; i < CASE_INPUTS; i++)
        dual[i] = ad_tangents_attach(x[i], (ad_real[]){ad_const(direction[i])}, 1);
    OK(ad_tangents_read(function(dual), &tangent, 1));
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, tangent, x, CASE_INPUTS, gradient));
    return ad_value(tangent);
}
