/* Executors have their own exp, log10 and so on. Where the last bits of one decide something, the
 * answer must be that of libm, which gives the expected values here. */
#include "kernel/shorthand.h"

#include <string.h>

EXECUTOR_SUITE(ops_last_bits)

enum {
    ITEMS = 200, /* libmvec or CUDA differs from libm at about one argument in ten */
    POINTS = 3   /* one for each kind of guard */
};

/* Each takes any number between 0 and 1. */
static ad_real acosh_above_one(ad_real x)
{
    return ad_acosh(ad_add(x, 1));
}

static ad_real of_two_operands(ad_real x)
{
    return ad_atan2(ad_pow(x, ad_add(x, 2)), ad_hypot(x, 0.3));
}

static ad_real of_many_operands(ad_real x)
{
    return ad_logsumexp((ad_real[]){x, ad_neg(x), ad_const(0.1)}, 3);
}

static ad_real high_power(ad_real x)
{
    return ad_powi(x, 41);
}

static ad_real (*const functions[])(ad_real) = {
    ad_sin,        ad_cos,          ad_tan,           ad_asin,    ad_acos,         ad_atan,
    ad_sinh,       ad_cosh,         ad_tanh,          ad_asinh,   acosh_above_one, ad_atanh,
    ad_exp,        ad_exp2,         ad_expm1,         ad_log,     ad_log2,         ad_log10,
    ad_log1p,      ad_cbrt,         ad_erf,           ad_erfc,    ad_lgamma,       ad_tgamma,
    ad_digamma,    ad_sigmoid,      ad_softplus,      ad_normcdf, ad_normpdf,      ad_normcdfinv,
    ad_normlogcdf, of_two_operands, of_many_operands, high_power};
enum {
    INPUTS = POINTS * COUNT(functions)
};

/* The guards take turns: on the value, on a tie, and on a difference that cancels. */
static ad_real guard_every_function(const ad_real *x)
{
    ad_real sum = ad_const(0);
    for (size_t k = 0; k < INPUTS; k++) {
        const ad_real y = functions[k / POINTS](x[k]);
        if (k % 3 == 0)
            ad_value(y);
        else if (k % 3 == 1)
            cr_assert(ad_is_eq(y, ad_peek(y)));
        else
            cr_assert(ad_is_ge(ad_mul(ad_sub(y, ad_peek(y)), 1e6), 0));
        sum = ad_add(sum, y);
    }
    return sum;
}

EXECUTOR_TEST(ops_last_bits, a_replay_at_the_recorded_input_passes_guards_that_are_at_their_edges)
{
    double *x = uniform(INPUTS, 0.05, 0.95);
    const ad_program *program = compiled_at(guard_every_function, x, INPUTS);
    const replay run = replay_rows(program, space, x, 1, INPUTS, 1);
    OK(run.status);
    for (size_t k = 0; k < INPUTS; k++) {
        ad_real (*const f)(ad_real) = functions[k / POINTS];
        const double rise = ad_peek(f(ad_const(x[k] + 1e-6))) - ad_peek(f(ad_const(x[k] - 1e-6)));
        NEAR(run.gradient[k], rise / 2e-6, 1e-6);
    }
    x[0] += 1e-9;
    cr_expect_eq(replay_rows(program, space, x, 1, INPUTS, 1).status, AD_ERROR_DIVERGED);
}

static void read_value(const ad_real *const *arguments, ad_real *const *results, void *user)
{
    (void)user;
    results[0][0] = ad_mul(arguments[0][0], ad_value(ad_erfc(arguments[0][0])));
}

EXECUTOR_TEST(ops_last_bits, a_model_that_reads_the_value_of_a_function_serves_every_item)
{
    double x[ITEMS], want[ITEMS];
    for (int i = 0; i < ITEMS; i++) {
        x[i] = 0.3 + 0.37 * (i % 5);
        want[i] = x[i] * erfc(x[i]);
    }
    ad_view *y = VIEW(NULL, AD_SHAPE(ITEMS, 1), .space = space);
    ad_batch_report report;
    OK(ad_model_eval(new_model(read_value, NULL, AD_WIDTHS(1), 1, 0),
                     AD_VIEWS(VIEW(x, AD_SHAPE(ITEMS, 1), .space = space)), AD_VIEWS(y),
                     &(ad_batch_options){.report = &report}));
    ALL_NEAR(values_of(y), want, ITEMS, 0);
    if (space == AD_HOST)
        cr_expect(report.paths == 5 && report.scalar_items == 0);
}

/* Arguments at which libm's exp is plainly the correct rounding, as a GPU's then is too. */
static double *plain_arguments(void)
{
    double *x = uniform(2 * (size_t)ITEMS, 0.1, 0.6);
    size_t kept = 0;
    for (size_t i = 0; i < 2 * (size_t)ITEMS; i++)
        if (fabsl(expl(x[i]) - exp(x[i])) < 0.45 * 0x1p-52)
            x[kept++] = x[i];
    cr_assert_geq(kept, ITEMS);
    return x;
}

/* Each edge gets an exp of its own, which is equal to y in libm. */
static const double at_edges[] = {0, 0, 0, 0, 1, 0, 1, 0, 0, 0, 1, 0, 0, 0, -INFINITY, INFINITY, 0};
enum {
    EDGES = COUNT(at_edges)
};

static ad_real meet_edge(int edge, ad_real x, ad_real y)
{
    const ad_real e = ad_exp(x), gap = ad_sub(e, y), wide_gap = ad_mul(gap, 1e17);
    switch (edge) {
    case 0:
        return ad_floor(gap);
    case 1:
        return ad_ceil(gap);
    case 2:
        return ad_round(wide_gap);
    case 3:
        return ad_trunc(wide_gap);
    case 4:
        return ad_eq(e, y);
    case 5:
        return ad_gt(e, y);
    case 6:
        return ad_le(e, y);
    case 7:
        return ad_select(gap, 1, 0);
    case 8:
        return ad_fmod(e, y);
    case 9:
        return ad_sqrt(ad_mul(x, gap));
    case 10:
        return ad_copysign(1, gap);
    case 11:
        return ad_pow(gap, 0.25);
    case 12:
        return ad_acos(ad_div(e, y));
    case 13:
        return ad_acosh(ad_div(e, y));
    case 14:
        return ad_log(gap);
    case 15:
        return ad_div(1, gap);
    default:
        return ad_lt(ad_interpolate(e, (ad_real[]){y, ad_add(y, 1)},
                                    (ad_real[]){ad_const(1), ad_const(0)}, 2),
                     1);
    }
}

/* A row for each item: its argument once for each edge, and then libm's exp of it. */
static ad_view *edge_rows(ad_space space)
{
    const double *x = plain_arguments();
    double *rows = zeroed((size_t)ITEMS * (EDGES + 1), sizeof *rows);
    for (size_t i = 0; i < ITEMS; i++)
        for (size_t k = 0; k <= EDGES; k++)
            rows[i * (EDGES + 1) + k] = k < EDGES ? x[i] : exp(x[i]);
    return VIEW(rows, AD_SHAPE(ITEMS, EDGES + 1), .space = space);
}

static void check_edges(ad_view *results)
{
    const double *rows = values_of(results);
    for (size_t i = 0; i < ITEMS; i++)
        ALL_NEAR(rows + i * EDGES, at_edges, EDGES, 0);
}

EXECUTOR_TEST(ops_last_bits, a_batch_takes_the_side_of_every_edge_that_plain_c_does)
{
    ad_tape *tape = begun_tape();
    ad_real x[EDGES + 1], y[EDGES];
    OK(ad_inputs(x, filled(EDGES + 1, 1), EDGES + 1));
    for (int k = 0; k < EDGES; k++)
        y[k] = meet_edge(k, x[k], x[EDGES]);
    OK(ad_tape_end(tape));
    ad_view *results = VIEW(NULL, AD_SHAPE(ITEMS, EDGES), .space = space);
    OK(ad_batch_eval(compiled(tape, AD_SPANS({x, EDGES + 1}), AD_SPANS({y, EDGES})),
                     AD_VIEWS(edge_rows(space)), AD_VIEWS(results), NULL));
    check_edges(results);
}

BODY(meet_edges)
{
    for (int k = 0; k < EDGES; k++)
        ad_store(o->out, i[0], k,
                 meet_edge(k, ad_load(o->in, i[0], k), ad_load(o->in, i[0], EDGES)));
}

EXECUTOR_TEST(ops_last_bits, a_loop_takes_the_side_of_every_edge_that_plain_c_does)
{
    ad_view *results = VIEW(NULL, AD_SHAPE(ITEMS, EDGES), .space = space);
    OK(FOR(ITEMS, meet_edges, results, edge_rows(space)));
    check_edges(results);
}

static ad_real exp_unless_negative(const ad_real *x)
{
    const ad_real y = ad_exp(x[0]);
    return ad_select(ad_lt(y, -1), 0, y);
}

/* libm's own rounding is wrong at about one argument in a thousand, and must be matched there too.
 */
TEST(ops_last_bits, an_exp_that_is_compared_has_the_bits_of_libm_at_any_argument)
{
    enum {
        MANY = 30000
    };
    const double extremes[] = {0,      -0.0,   NAN, INFINITY, -INFINITY,
                               5e-324, 709.78, 710, -745,     -708.5};
    const double reaches[] = {1e-9, 0.4, 750};
    const ad_program *program = compiled_at(exp_unless_negative, DOUBLES(0), 1);
    for (size_t r = 0; r < COUNT(reaches); r++) {
        double *x = uniform(MANY, -reaches[r], reaches[r]), *want = zeroed(MANY, sizeof *want);
        memcpy(x, extremes, sizeof extremes);
        for (size_t i = 0; i < MANY; i++)
            want[i] = exp(x[i]);
        ALL_NEAR(replay_rows(program, AD_HOST, x, MANY, 1, 1).y, want, MANY, 0);
    }
}

/* Carries an error in y, which lies between 0.1 and 0.9, through one kind of operation. */
static ad_real pass_on(size_t kind, ad_real y)
{
    if (kind < COUNT(functions))
        return functions[kind](y);
    const ad_real ways[] = {
        ad_add(y, 1e3),   ad_mul(y, y),         ad_div(3, y),       ad_fma(y, 7, -1),
        ad_sqrt(y),       ad_pow(1e30, y),      ad_fmax(y, 0.5),    ad_fmin(y, 0.5),
        ad_fmod(y, 1e-3), ad_remainder(1e3, y), ad_copysign(y, -1), ad_select(ad_lt(y, 0.5), y, 1)};
    return ways[kind - COUNT(functions)];
}
enum {
    KINDS = COUNT(functions) + 12
};

/* The sum cancels all but the last 30 bits of a logarithm, so its error is far above an ULP. */
static ad_real magnified(size_t kind, ad_real x, ad_real offset)
{
    return pass_on(kind, ad_add(ad_mul(ad_log10(x), 1e6), offset));
}

/* Every other item is at a tie. The count shows that the second run of those adds nothing twice. */
TEST(ops_last_bits, a_tie_is_found_however_far_the_error_of_a_function_has_grown)
{
    const double *x = uniform(ITEMS, 2, 9), *y = uniform(ITEMS, 0.1, 0.9);
    for (size_t kind = 0; kind < KINDS; kind++) {
        double rows[ITEMS][3];
        for (size_t i = 0; i < ITEMS; i++) {
            rows[i][0] = x[i];
            rows[i][1] = y[i] - 1e6 * log10(x[i]);
            rows[i][2] =
                i % 2 ? -7 : ad_peek(magnified(kind, ad_const(x[i]), ad_const(rows[i][1])));
        }
        ad_tape *tape = begun_tape();
        ad_real in[3];
        OK(ad_inputs(in, rows[0], 3));
        const ad_real tie = ad_eq(magnified(kind, in[0], in[1]), in[2]);
        OK(ad_tape_end(tape));
        ad_view *count = VIEW(NULL, AD_SHAPE(1));
        OK(ad_batch_eval(compiled(tape, AD_SPANS({in, 3}), AD_SPANS({&tie, 1})),
                         AD_VIEWS(VIEW(rows, AD_SHAPE(ITEMS, 3))), AD_VIEWS(count), NULL));
        cr_expect_eq(*(const double *)values_of(count), 0.5 * ITEMS, "kind %zu", kind);
    }
}

static ad_real plain_tanh(const ad_real *x)
{
    return ad_tanh(x[0]);
}

static ad_real compared_tanh(const ad_real *x)
{
    const ad_real y = ad_tanh(x[0]);
    return ad_select(ad_lt(y, x[1]), -1, y);
}

TEST(ops_last_bits, only_the_items_that_are_near_an_edge_give_up_the_fast_function)
{
    double *rows = uniform(2 * (size_t)ITEMS, 0.1, 2), want[ITEMS];
    const replay fast = replay_rows(compiled_at(plain_tanh, rows, 2), AD_HOST, rows, ITEMS, 2, 1);
    for (size_t i = 0; i < ITEMS; i++) {
        want[i] = i % 3 ? fast.y[i] : tanh(rows[2 * i]);
        rows[2 * i + 1] = i % 3 ? 0 : want[i];
    }
    ALL_NEAR(replay_rows(compiled_at(compared_tanh, rows, 2), AD_HOST, rows, ITEMS, 2, 1).y, want,
             ITEMS, 0);
}

static ad_real ratio(ad_view *rows, ad_real i)
{
    return ad_div(ad_exp(ad_load(rows, i, 0)), ad_load(rows, i, 1));
}

BODY(store_ratio)
{
    ad_store(o->out, i[0], 0, ratio(o->in, i[0]));
}

BODY(index_by_ratio)
{
    ad_store(o->out, i[0], 0, ad_load(o->other, ratio(o->in, i[0])));
}

EXECUTOR_TEST(ops_last_bits, integers_and_indices_are_those_of_plain_c)
{
    ad_view *rows = PART(edge_rows(space), AD_ALL, AD_SLICE(EDGES - 1, EDGES + 1)), *ones[2];
    for (size_t k = 0; k < COUNT(ones); k++)
        ones[k] = VIEW(NULL, AD_SHAPE(ITEMS, 1), .space = space, .type = AD_INT32);
    OK(FOR(ITEMS, store_ratio, ones[0], rows));
    OK(FOR(ITEMS, index_by_ratio, ones[1], rows, INDICES(7, 1, 7)));
    for (size_t k = 0; k < COUNT(ones); k++) {
        const int32_t *got = values_of(ones[k]);
        for (size_t i = 0; i < ITEMS; i++)
            cr_assert_eq(got[i], 1, "case %zu, item %zu", k, i);
    }
}

BODY(choose_slope)
{
    const ad_real x = ad_load(o->in, i[0]), gap = ad_sub(ad_exp(x), ad_load(o->other, i[0], EDGES));
    ad_store(o->out, i[0], ad_select(gap, ad_mul(x, 2), ad_mul(x, 3)));
}

EXECUTOR_TEST(ops_last_bits, the_sweep_of_a_loop_takes_the_side_that_the_loop_took)
{
    ad_view *x = VIEW(plain_arguments(), AD_SHAPE(ITEMS), .space = space, .adjoint = true);
    ad_view *y = BLANK(ITEMS), *rows = edge_rows(space);
    ad_tape *tape = begun_tape();
    OK(FOR(ITEMS, choose_slope, y, x, rows));
    end_and_sweep(tape, total(y));
    ALL_NEAR(adjoints_of(x), filled(ITEMS, 3), ITEMS, 0);
}

enum {
    CASES = 23, /* 10^22 is the last power of ten that a double holds */
    EXACT_FUNCTIONS = 12
};

/* Nothing here has an edge: what a later loop does with the values is not known. */
BODY(apply_to_exact_cases)
{
    ad_real x[EXACT_FUNCTIONS];
    for (int k = 0; k < EXACT_FUNCTIONS; k++)
        x[k] = ad_load(o->in, i[0], k);
    const ad_real y[EXACT_FUNCTIONS] = {ad_log10(x[0]),
                                        ad_log10(x[1]),
                                        ad_log2(x[2]),
                                        ad_exp2(x[3]),
                                        ad_pow(10, x[4]),
                                        ad_pow(x[5], 0.5),
                                        ad_hypot(ad_mul(x[6], 3), ad_mul(x[6], 4)),
                                        ad_cbrt(x[7]),
                                        ad_exp(x[8]),
                                        ad_log(x[9]),
                                        ad_cos(x[10]),
                                        ad_normcdf(x[11])};
    for (int k = 0; k < EXACT_FUNCTIONS; k++)
        ad_store(o->out, i[0], k, y[k]);
}

EXECUTOR_TEST(ops_last_bits, exact_cases_are_stored_exactly)
{
    double x[CASES][EXACT_FUNCTIONS], want[CASES][EXACT_FUNCTIONS], power = 1;
    for (int n = 0; n < CASES; n++) {
        /* libm misses some cube roots itself, and the host then follows it. */
        const double cube = n * n * n * 1331.0, root = space == AD_HOST ? cbrt(cube) : n * 11;
        const double arguments[] = {power, 1 / power, 1 << n, n, n, n * n, n, cube, 0, 1, 0, 0};
        const double values[] = {n, -n, n, 1 << n, power, n, 5 * n, root, 1, 0, 1, 0.5};
        memcpy(x[n], arguments, sizeof arguments);
        memcpy(want[n], values, sizeof values);
        power *= 10;
    }
    ad_view *y = VIEW(NULL, AD_SHAPE(CASES, EXACT_FUNCTIONS), .space = space);
    OK(FOR(CASES, apply_to_exact_cases, y,
           VIEW(x, AD_SHAPE(CASES, EXACT_FUNCTIONS), .space = space)));
    ALL_NEAR(values_of(y), (const double *)want, (size_t)CASES * EXACT_FUNCTIONS, 0);
}
