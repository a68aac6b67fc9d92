/* What loops compile and save. The linker's --wrap sends the library's calls here. */
#include "backend/jit.h"
#include "kernel/analyse/analyse.h"
#include "kernel/schedule/launch_plan.h"
#include "shorthand.h"
#include "view/state/saved_values.h"
#include "workloads/view.h"

EXECUTOR_SUITE(loop_costs)

static struct {
    int analyses, compilations, atomics, arrays, runs;
    size_t longest, most_ports; /* of the code that executors were given */
    int64_t copied, exchanged;  /* elements */
} seen;

#define WRAP_CALL(name, ...)                                                                       \
    ad_status real_##name(__VA_ARGS__) __asm__("__real_" #name);                                   \
    ad_status wrap_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                   \
    ad_status wrap_##name(__VA_ARGS__)

static void note_code(const ad_ir *ir)
{
    seen.compilations++;
    seen.longest = AD_MAX(seen.longest, ir->code.count);
    seen.most_ports = AD_MAX(seen.most_ports, ir->ports.count);
    for (size_t i = 0; i < ir->code.count; i++) {
        seen.atomics += ir->code.items[i].kind == AD_SCATTER_ADD;
        seen.arrays += ir->code.items[i].kind == AD_ARRAY;
    }
}

WRAP_CALL(ad_jit_start, ad_jit *jit, const ad_executor *executor, ad_ir *ir)
{
    note_code(ir);
    return real_ad_jit_start(jit, executor, ir);
}

WRAP_CALL(ad_body_analyse, const ad_trace *trace, const ad_box *box, ad_body *body)
{
    seen.analyses++;
    return real_ad_body_analyse(trace, box, body);
}

WRAP_CALL(ad_launch_plan_run, const ad_launch_plan *plan, const ad_view *slots,
          const double *numbers, int threads, double *results, size_t count)
{
    seen.runs++;
    return real_ad_launch_plan_run(plan, slots, numbers, threads, results, count);
}

WRAP_CALL(ad_view_temporary_like, const ad_view *model, ad_space space, ad_view *view)
{
    seen.copied += ad_view_size(model);
    return real_ad_view_temporary_like(model, space, view);
}

WRAP_CALL(ad_view_temporary_same_strides, const ad_view *model, ad_view *view)
{
    seen.exchanged += ad_view_size(model);
    return real_ad_view_temporary_same_strides(model, view);
}

BODY(step_in_time)
{
    const ad_real left =
        ad_select(ad_gt(i[0], 0), ad_load(o->in, ad_sub(i[0], 1)), ad_mul(o->s, i[0]));
    const ad_real odd = ad_load(o->other, ad_add(ad_mul(2, i[0]), 1));
    ad_store(o->out, i[0], ad_fma(o->s, ad_mul(left, odd), ad_load(o->in, i[0])));
}

static void take_a_step(ad_space space, int64_t n, double time)
{
    ad_view *out = BLANK(n);
    ad_tape *tape = begun_tape();
    OK(FOR(n, step_in_time, out, BLANK(n), BLANK(2 * n), ad_const(time)));
    end_and_sweep(tape, total(out));
}

static void run_unrecorded(ad_space space, int64_t n)
{
    OK(FOR(n, step_in_time, BLANK(n), BLANK(n), BLANK(2 * n), ad_const(0.5)));
}

/* Each size takes one of the loop cache's 512 entries. */
TEST(loop_costs, a_loop_that_was_evicted_finds_its_compiled_code_again)
{
    for (int64_t n = 100; n < 700; n++)
        run_unrecorded(AD_HOST, n);
    seen.compilations = seen.analyses = 0;
    run_unrecorded(AD_HOST, 699);
    cr_expect_eq(seen.analyses, 0);
    run_unrecorded(AD_HOST, 100);
    cr_expect_eq(seen.analyses, 1);
    cr_expect_eq(seen.compilations, 0);
}

TEST(loop_costs, a_loop_on_a_tape_is_not_evicted)
{
    const ad_space space = AD_HOST;
    ad_view *x = ACTIVE(1, 2, 3), *out = BLANK(3);
    ad_tape *tape = begun_tape();
    OK(for_each(square, (operands){out, x}));
    const ad_real y = total(out);
    OK(ad_tape_end(tape));
    for (int64_t n = 100; n < 700; n++)
        run_unrecorded(space, n);
    OK(ad_grad(tape, y, NULL, 0, NULL));
    ALL_SAME(adjoints_of(x), 2, 4, 6);

    seen.analyses = 0;
    ad_tape *again = begun_tape();
    OK(for_each(square, (operands){out, x}));
    OK(ad_tape_end(again));
    cr_expect_eq(seen.analyses, 0);
}

EXECUTOR_TEST(loop_costs, a_stencil_needs_no_atomics_and_a_new_time_or_size_compiles_nothing)
{
    seen.compilations = seen.atomics = 0;
    take_a_step(space, 100, 0.5);
    take_a_step(space, 5000, 0.5);
    cr_expect_gt(seen.compilations, 0);
    cr_expect_eq(seen.atomics, 0);
    seen.compilations = 0;
    for (int k = 0; k < 12; k++)
        take_a_step(space, k % 2 ? 30 + k : 3000 * (k + 1), k / 4.0);
    cr_expect_eq(seen.compilations, 0);
}

BODY(gather)
{
    ad_store(o->out, i[0], ad_load(o->in, ad_load(o->other, i[0])));
}

BODY(broadcast)
{
    ad_store(o->out, i[0], i[1], ad_mul(ad_load(o->in, i[1]), ad_load(o->in, 0)));
}

TEST(loop_costs, broadcasts_and_diffusion_need_no_atomics_but_a_gather_does)
{
    const ad_space space = AD_HOST;
    ad_view *grids[4], *x = BLANK(60), *y = BLANK(2);
    for (int k = 0; k < 4; k++)
        grids[k] = VIEW(NULL, AD_SHAPE(60, 60), .adjoint = true);
    ad_tape *tape = begun_tape();
    ad_real value;
    OK(for_each(broadcast, (operands){grids[0], x}));
    OK(view_diffusion(grids[0], grids[1], grids + 2, 3, &value));
    OK(ad_grad(tape, ad_add(value, total(grids[2])), NULL, 0, NULL));
    cr_expect_eq(seen.atomics, 0);
    OK(FOR(2, gather, y, x, INDICES(1, 1)));
    end_and_sweep(tape, total(y));
    cr_expect_eq(seen.atomics, 1);
}

#define SAVES(call, copies, exchanges)                                                             \
    do {                                                                                           \
        seen.copied = seen.exchanged = 0;                                                          \
        OK(call);                                                                                  \
        ALL_SAME(DOUBLES((double)seen.copied, (double)seen.exchanged), copies, exchanges);         \
    } while (0)

EXECUTOR_TEST(loop_costs, values_are_saved_only_if_the_sweep_needs_them_and_they_are_overwritten)
{
    ad_view *x = BLANK(100), *y = BLANK(100), *z = BLANK(100);
    const operands double_x = {x, x, .s = ad_const(2)};
    SAVES(for_each(square, (operands){x, x}), 0, 0);
    ad_tape *tape = begun_tape();
    SAVES(for_each(scale, double_x), 0, 0);
    SAVES(for_each(square, (operands){y, x}), 0, 0);
    SAVES(for_each(square, (operands){z, x}), 0, 0);
    SAVES(for_each(scale, double_x), 100, 0);
    SAVES(for_each(scale, double_x), 0, 0);

    SAVES(FOR(10, square, y, x), 0, 0);
    SAVES(
        for_each(square, (operands){PART(x, AD_SLICE(10, 100)), passive(PART(y, AD_SLICE(0, 90)))}),
        0, 0);
    SAVES(for_each(scale, double_x), 10, 0);

    /* A buffer that is assigned as a whole gets new memory, and nothing is copied. */
    SAVES(for_each(square, (operands){y, x}), 0, 0);
    SAVES(for_each(square, (operands){x, z}), 0, 100);
    OK(ad_tape_begin(tape));
    SAVES(for_each(scale, (operands){z, z, .s = ad_const(2)}), 0, 0);
}

EXECUTOR_TEST(loop_costs, wrapped_memory_is_copied_at_once_unless_it_is_stable)
{
    void *data = ad_view_data(BLANK(100));
    ad_view *y = BLANK(100);
    for (int stable = 0; stable < 2; stable++) {
        ad_view *x =
            WRAP(data, NULL, AD_SHAPE(100), .space = space, .adjoint = true, .stable = stable);
        ad_tape *tape = begun_tape();
        SAVES(for_each(scale, (operands){y, x, .s = ad_const(2)}), 0, 0);
        SAVES(for_each(square, (operands){y, x}), stable ? 0 : 100, 0);
        SAVES(for_each(scale, (operands){x, x, .s = ad_const(2)}), stable ? 100 : 0, 0);
        OK(ad_tape_end(tape));
    }
}

BODY(smooth)
{
    const ad_real left = ad_select(ad_gt(i[0], 0), ad_load(o->in, ad_sub(i[0], 1)), 0);
    const ad_real right = ad_select(ad_lt(i[0], o->n - 1), ad_load(o->in, ad_add(i[0], 1)), 0);
    ad_store(o->out, i[0], ad_add(ad_mul(0.3, left), ad_mul(right, ad_load(o->other, i[0]))));
}

TERMS(squares)
{
    t[0] = ad_mul(ad_load(o->in, i[0]), ad_load(o->in, i[0]));
}

/* Returns the launch plans that the sweep ran. Loops that ask for different threads are not fused.
 */
static int sweep_chain(ad_view *x, ad_view *w, int64_t n, int middle_threads)
{
    const ad_space space = ad_view_describe(x)->space;
    ad_view *y = BLANK(n), *z = BLANK(n);
    ad_tape *tape = begun_tape();
    ad_real loss;
    OK(FOR(n, scale, y, x, .s = ad_const(0.7)));
    OK(ad_parallel_for(AD_BOX({0, n}), smooth, &(operands){z, y, passive(w), .n = n},
                       &(ad_loop_options){.threads = middle_threads}));
    OK(ad_parallel_reduce(AD_BOX({0, n}), squares, &(operands){.in = z}, AD_REDUCTIONS(AD_SUM),
                          NULL, &loss));
    seen.runs = 0;
    end_and_sweep(tape, loss);
    const int runs = seen.runs;
    cr_expect(same_bits(adjoints_of(y), filled((size_t)n, 0), (size_t)n));
    return runs;
}

EXECUTOR_TEST(loop_costs, the_reverses_of_a_chain_are_one_launch_and_no_bit_changes)
{
    const int64_t n = 301;
    ad_view *x = VIEW(uniform((size_t)n, -1, 1), AD_SHAPE(n), .space = space, .adjoint = true);
    ad_view *w = VIEW(uniform((size_t)n, 1, 2), AD_SHAPE(n), .space = space);
    cr_expect_eq(sweep_chain(x, w, n, 1), 3);
    const double *apart = adjoints_of(x);
    cr_expect_neq(apart[n - 1], 0);
    ad_view *y = VIEW(values_of(x), AD_SHAPE(n), .space = space, .adjoint = true);
    cr_expect_eq(sweep_chain(y, w, n, 0), 1);
    cr_expect(same_bits(adjoints_of(y), apart, (size_t)n));
}

BODY(twice)
{
    const ad_real x = ad_load(o->in, i[0]);
    ad_store(o->out, i[0], ad_add(ad_mul(x, o->s), ad_mul(x, 0.3)));
}

TERMS(elements)
{
    t[0] = ad_load(o->in, i[0]);
}

/* The adjoint of a sum is the same for all items, which a fused launch can see. */
EXECUTOR_TEST(loop_costs, fusing_with_a_plain_sum_changes_no_bit)
{
    const double *seeds = uniform(40, 1, 2);
    for (int k = 0; k < 40; k++) {
        const double *slopes[2];
        for (int threads = 0; threads < 2; threads++) {
            ad_view *x = BLANK(5), *y = BLANK(5);
            ad_tape *tape = begun_tape();
            ad_real sum;
            OK(FOR(5, twice, y, x, .s = ad_const(0.4)));
            OK(ad_parallel_reduce(AD_BOX({0, 5}), elements, &(operands){.in = y},
                                  AD_REDUCTIONS(AD_SUM), &(ad_loop_options){.threads = threads},
                                  &sum));
            seen.runs = 0;
            end_and_sweep(tape, ad_mul(sum, seeds[k]));
            cr_assert_eq(seen.runs, 1 + threads);
            slopes[threads] = adjoints_of(x);
        }
        cr_assert(same_bits(slopes[0], slopes[1], 5), "%a is not %a", *slopes[0], *slopes[1]);
    }
}

BODY(square_either_way)
{
    for (int side = 0; side < 2; side++) {
        ad_where_begin(side ? ad_lt(i[0], 10) : ad_ge(i[0], o->n));
        ad_store(o->out, i[0], ad_mul(side + 2, ad_powi(ad_load(o->in, i[0]), 2)));
        ad_where_end();
    }
}

EXECUTOR_TEST(loop_costs, stores_on_all_sides_of_a_condition_replace_the_view)
{
    ad_view *x = BLANK(100), *y = BLANK(100);
    ad_tape *tape = begun_tape();
    for (int gap = 0; gap < 2; gap++) {
        OK(for_each(square, (operands){y, x}));
        SAVES(FOR(100, square_either_way, x, y, .n = 10 + gap), gap ? 100 : 0, gap ? 0 : 100);
    }
    OK(ad_tape_end(tape));
}

/* What the inner loops below work on. */
typedef struct product {
    ad_view *c, *a, *b;
    int64_t inner;
    double step;
    bool in_c; /* the inner loop is C's own */
    const ad_real *i;
} product;

static void matrix_term(ad_real k, ad_real *sum, void *user)
{
    const product *p = user;
    *sum = ad_fma(ad_mul(ad_load(p->a, p->i[0], k), p->step), ad_load(p->b, k, p->i[1]), *sum);
}

static void convolution_term(ad_real k, ad_real *sum, void *user)
{
    const product *p = user;
    const ad_real signal = ad_load(p->a, 0, ad_add(p->i[1], k));
    *sum = ad_fma(ad_mul(signal, p->step), ad_load(p->b, k, 0), *sum);
}

static void sum_terms(const ad_real *i, product p, ad_turn_function term)
{
    ad_real sum = ad_const(0);
    p.i = i;
    for (int64_t k = 0; p.in_c && k < p.inner; k++)
        term(ad_const((double)k), &sum, &p);
    if (!p.in_c)
        ad_for(0, p.inner, &sum, 1, term, &p);
    ad_store(p.c, i[0], i[1], sum);
}

static void multiply_matrices(const ad_real *i, void *p)
{
    sum_terms(i, *(product *)p, matrix_term);
}

static void convolve(const ad_real *i, void *p)
{
    sum_terms(i, *(product *)p, convolution_term);
}

/* Sweeps the sum of c, which is `rows` by 30. The other two hold ones. */
static product sweep_product(ad_space space, ad_loop_function body, int64_t rows, product p)
{
    const int64_t wide = p.inner + 29;
    p.a = VIEW(filled((size_t)(rows * wide), 1), AD_SHAPE(rows, wide), .space = space,
               .adjoint = true);
    p.b = VIEW(filled((size_t)p.inner * 30, 1), AD_SHAPE(p.inner, 30), .space = space,
               .adjoint = true);
    p.c = VIEW(NULL, AD_SHAPE(rows, 30), .space = space, .adjoint = true);
    ad_tape *tape = begun_tape();
    OK(ad_parallel_for(AD_BOX({0, rows}, {0, 30}), body, &p, NULL));
    end_and_sweep(tape, total(p.c));
    return p;
}

EXECUTOR_TEST(loop_costs, inner_loops_that_sum_are_short_and_need_neither_atomics_nor_arrays)
{
    for (int in_c = 0; in_c < 2; in_c++) {
        seen.atomics = seen.arrays = 0;
        seen.longest = 0;
        const product settings = {.inner = 2000, .step = 0.5, .in_c = in_c};
        product p = sweep_product(space, multiply_matrices, 20, settings);
        ALL_NEAR(values_of(p.c), filled(600, 1000), 600, 0);
        ALL_NEAR(adjoints_of(p.a), filled(2000, 15), 2000, 0);
        ALL_NEAR(adjoints_of(p.b), filled(60000, 10), 60000, 0);
        p = sweep_product(space, convolve, 1, settings);
        const double *signal = adjoints_of(p.a);
        for (int k = 0; k < 2029; k++)
            SAME(signal[k], 0.5 * fmin(fmin(k + 1, 2029 - k), 30));
        cr_expect_eq(seen.atomics, 0);
        cr_expect_eq(seen.arrays, 0);
        cr_expect(seen.longest > 0 && seen.longest < 100, "%zu", seen.longest);
    }
}

EXECUTOR_TEST(loop_costs, a_new_constant_in_an_inner_loop_compiles_nothing)
{
    for (int in_c = 0; in_c < 2; in_c++) {
        sweep_product(space, multiply_matrices, 20,
                      (product){.inner = 300, .step = 0.1, .in_c = in_c});
        seen.compilations = seen.analyses = 0;
        const product p = sweep_product(space, multiply_matrices, 20,
                                        (product){.inner = 300, .step = 0.25, .in_c = in_c});
        ALL_NEAR(values_of(p.c), filled(600, 75), 600, 0);
        cr_expect_eq(seen.analyses, 0);
        cr_expect_eq(seen.compilations, 0);
    }
}

/* Rolled up, this would be an assignment at a computed index, so it stays unrolled. */
BODY(shuffle_row)
{
    for (int64_t k = 0; k < o->n; k++)
        ad_store(o->out, i[0], k * 7 % o->n, ad_mul(ad_load(o->in, i[0], k), k));
}

EXECUTOR_TEST(loop_costs, thousands_of_unrolled_accesses_share_their_ports)
{
    seen.longest = seen.most_ports = 0;
    const int64_t rows = 3, n = 5000;
    const size_t size = (size_t)(rows * n);
    const double *x = uniform(size, 1, 2), *weights = uniform(size, 2, 3);
    ad_view *in = VIEW(x, AD_SHAPE(rows, n), .space = space, .adjoint = true);
    ad_view *out = VIEW(NULL, AD_SHAPE(rows, n), .space = space, .adjoint = true);
    ad_tape *tape = begun_tape();
    OK(FOR(rows, shuffle_row, out, in, .n = n));
    end_and_sweep(tape, sum_by_weights(out, weights));
    double *values = zeroed(size, sizeof *values), *slopes = zeroed(size, sizeof *slopes);
    for (int64_t from = 0; from < rows * n; from++) {
        const int64_t k = from % n, to = from - k + k * 7 % n;
        values[to] = x[from] * (double)k;
        slopes[from] = weights[to] * (double)k;
    }
    ALL_NEAR(values_of(out), values, size, 0);
    ALL_NEAR(adjoints_of(in), slopes, size, 0);
    cr_expect_gt(seen.longest, (size_t)n);
    cr_expect_lt(seen.most_ports, (size_t)n);
}
