/* What a sweep writes, and what may happen to views before it. */
#include "shorthand.h"

#include <pthread.h>
#include <string.h>

EXECUTOR_SUITE(loop_sweeps)

EXECUTOR_TEST(loop_sweeps, each_sweep_overwrites_the_adjoints_and_leaves_the_values)
{
    ad_view *x = dirtied(BLANK(2)), *unused = dirtied(BLANK(2));
    OK(write_view(x, DOUBLES(2, 3)));
    ad_tape *tape = begun_tape();
    OK(for_each(square, (operands){x, x}));
    const ad_real early = total(x);
    OK(for_each(square, (operands){x, x}));
    const ad_real y[] = {early, total(x)};
    OK(ad_tape_end(tape));
    for (int run = 0; run < 2; run++) {
        OK(ad_grad(tape, y[1], NULL, 0, NULL));
        ALL_SAME(adjoints_of(x), 32, 108);
        OK(ad_grad(tape, y[0], NULL, 0, NULL));
        ALL_SAME(adjoints_of(x), 4, 6);
        OK(ad_vjp(tape, y, DOUBLES(10, -1), 2, NULL, 0, 1, NULL));
        ALL_SAME(adjoints_of(x), 8, -48);
        OK(ad_grad(tape, ad_const(1), NULL, 0, NULL));
        ALL_SAME(adjoints_of(x), 0, 0);
    }
    ALL_SAME(values_of(x), 16, 81);
    ALL_SAME(adjoints_of(unused), -77, -77);
}

EXECUTOR_TEST(loop_sweeps, a_recording_may_go_on_after_a_sweep_and_use_its_adjoints)
{
    ad_view *x = ACTIVE(2, 3), *y = BLANK(2);
    ad_tape *tape = begun_tape();
    OK(for_each(square, (operands){y, x}));
    OK(ad_grad(tape, total(y), NULL, 0, NULL));
    ALL_SAME(adjoints_of(x), 4, 6);
    const ad_real s = ad_input(1);
    OK(for_each(scale, (operands){y, adjoint_view(x), .s = s}));
    const ad_real loss = ad_add(total(y), total(x));
    OK(ad_tape_end(tape));
    for (int run = 0; run < 2; run++) {
        SAME(slope(tape, loss, s), 10);
        ALL_SAME(adjoints_of(x), 1, 1);
    }
}

EXECUTOR_TEST(loop_sweeps, each_of_two_tapes_keeps_the_values_that_it_needs)
{
    ad_view *x = ACTIVE(2, 3);
    ad_tape *tapes[2];
    ad_real y[2];
    for (int k = 0; k < 2; k++) {
        tapes[k] = begun_tape();
        OK(for_each(square, (operands){x, x}));
        y[k] = total(x);
        OK(ad_tape_end(tapes[k]));
    }
    OK(ad_grad(tapes[0], y[0], NULL, 0, NULL));
    ALL_SAME(adjoints_of(x), 4, 6);
    OK(ad_grad(tapes[1], y[1], NULL, 0, NULL));
    ALL_SAME(adjoints_of(x), 8, 18);
}

EXECUTOR_TEST(loop_sweeps, a_write_by_another_tape_in_between_is_refused)
{
    ad_view *x = ACTIVE(2, 3);
    ad_tape *outer = begun_tape();
    OK(for_each(square, (operands){x, x}));
    ad_tape *inner = begun_tape();
    OK(write_view(x, DOUBLES(5, 5)));
    OK(ad_tape_end(inner));
    FAILS(for_each(square, (operands){x, x}), AD_ERROR_STATE, "that this recording did not see");
    FAILS(ad_tape_end(outer), AD_ERROR_STATE, "ad_deep_copy");
}

BODY(keep_or_zero)
{
    ad_store(o->out, i[0], ad_select(ad_gt(i[0], 0), ad_load(o->out, i[0]), 0));
}

TEST(loop_sweeps, a_passive_view_gives_no_slope_and_ends_those_of_what_it_assigns)
{
    const ad_space space = AD_HOST;
    ad_view *x = ACTIVE(2, 3), *y = ACTIVE(4, 5), *z = ACTIVE(6, 7);
    ad_tape *tape = begun_tape();
    OK(for_each(accumulate, (operands){passive(y), passive(x)}));
    OK(FOR(2, keep_or_zero, passive(z)));
    end_and_sweep(tape, ad_add(total(y), total(z)));
    ALL_SAME(values_of(z), 0, 7);
    ALL_SAME(adjoints_of(x), 0, 0);
    ALL_SAME(adjoints_of(y), 1, 1);
    ALL_SAME(adjoints_of(z), 0, 0);
}

TEST(loop_sweeps, your_own_writes_after_a_use_do_not_reach_the_sweep)
{
    const ad_space space = AD_HOST;
    for (int way = 0; way < 3; way++) {
        double mine[] = {2, 3}, *data = mine;
        ad_view *x = way ? ACTIVE(2, 3) : WRAP(mine, NULL, AD_SHAPE(2), .adjoint = true),
                *y = BLANK(2);
        data = way == 1 ? ad_view_data(x) : data;
        ad_tape *tape = begun_tape();
        OK(for_each(square, (operands){y, x}));
        data = way == 2 ? ad_view_data(x) : data;
        data[0] = data[1] = -1;
        end_and_sweep(tape, total(y));
        ALL_SAME(adjoints_of(x), 4, 6);
    }
}

TEST(loop_sweeps, the_library_may_write_stable_memory_by_any_route)
{
    const ad_space space = AD_HOST;
    for (int way = 0; way < 3; way++) {
        double *mine = memcpy(filled(2, 0), DOUBLES(2, 3), sizeof(double[2]));
        ad_view *x = WRAP(mine, NULL, AD_SHAPE(2), .adjoint = true, .stable = true), *y = BLANK(2);
        ad_tape *tape = begun_tape();
        OK(for_each(square, (operands){y, x}));
        const ad_real loss = total(y);
        OK(ad_tape_end(tape));
        OK(way == 2 ? read_view(y, mine)
                    : ad_deep_copy(way ? WRAP(mine, NULL, AD_SHAPE(2)) : x, y));
        OK(ad_grad(tape, loss, NULL, 0, NULL));
        ALL_SAME(mine, 4, 9);
        ALL_SAME(adjoints_of(x), 4, 6);
    }
}

EXECUTOR_TEST(loop_sweeps, an_address_that_was_given_out_stays_the_views_own)
{
    ad_view *x = VIEW(DOUBLES(2, 3), AD_SHAPE(2), .space = space, .adjoint = true, .stable = true);
    ad_view *y = BLANK(2);
    void *address = ad_view_data(x);
    ad_tape *tape = begun_tape();
    OK(for_each(square, (operands){y, x}));
    OK(for_each(square, (operands){x, y}));
    end_and_sweep(tape, total(x));
    cr_expect_eq(ad_view_data(x), address);
    ALL_SAME(values_of(x), 16, 81);
    ALL_SAME(adjoints_of(x), 32, 108);
}

TEST(loop_sweeps, your_adjoint_is_written_between_its_gaps_and_must_outlive_the_sweep)
{
    double data[] = {2, 8, 3}, adjoint[] = {-1, -1, -1};
    const ad_view_spec spec = {AD_SHAPE(2), .layout = AD_LAYOUT_STRIDED, .strides = {2}};
    ad_view *x = NULL;
    OK(ad_view_wrap(&spec, data, adjoint, &x));
    ad_tape *tape = begun_tape();
    const ad_real y = ad_mul(5, ad_load(x, 1));
    end_and_sweep(tape, y);
    ALL_SAME(adjoint, 0, -1, 5);
    ad_view_free(x);
    FAILS(ad_grad(tape, y, NULL, 0, NULL), AD_ERROR_STATE, "keep it until afterwards");
}

TEST(loop_sweeps, two_views_may_not_share_the_memory_of_an_adjoint)
{
    const ad_space space = AD_HOST;
    ad_view *x = ACTIVE(2, 3);
    ad_view *other = WRAP(filled(2, 1), ad_view_data(adjoint_view(x)), AD_SHAPE(2));
    ad_tape *tape = begun_tape();
    OK(ad_input_view(other));
    FAILS(ad_input_view(x), AD_ERROR_ARGUMENT, "overlap");
    cr_expect_eq(ad_tape_end(tape), AD_ERROR_ARGUMENT);
}

TEST(loop_sweeps, a_tape_with_loops_can_be_listed)
{
    const ad_space space = AD_HOST;
    ad_view *x = ACTIVE(2, 3);
    ad_tape *tape = begun_tape();
    OK(for_each(scale, (operands){x, x, .s = ad_input(2)}));
    total(x);
    OK(ad_tape_end(tape));
    const char *listing = tape_text(tape, AD_FORMAT_LISTING);
    CONTAINS(listing, "parallel_for");
    CONTAINS(listing, "parallel_reduce");
}

static int identity(const double *x, size_t n, double *y, size_t m, void *user)
{
    (void)n, (void)m, (void)user;
    *y = *x;
    return 0;
}

static int sweep_another_tape(const double *x, double *x_adjoint, size_t n, const double *y,
                              const double *y_adjoint, size_t m, void *tape)
{
    (void)x, (void)n, (void)y, (void)m;
    *x_adjoint = *y_adjoint;
    FAILS(ad_grad(tape, ad_const(0), NULL, 0, NULL), AD_ERROR_STATE, "another sweep is writing");
    return 0;
}

TEST(loop_sweeps, two_sweeps_may_not_write_one_adjoint_at_once)
{
    const ad_space space = AD_HOST;
    ad_view *x = ACTIVE(2, 3);
    ad_tape *other = begun_tape();
    OK(ad_input_view(x));
    OK(ad_tape_end(other));
    ad_tape *tape = begun_tape();
    ad_real y = total(x);
    OK(ad_external(&(ad_external_spec){"identity", identity, sweep_another_tape, other}, &y, 1, &y,
                   1));
    end_and_sweep(tape, y);
    ALL_SAME(adjoints_of(x), 1, 1);
}

enum {
    THREADS = 4,
    SHARED = 1000
};

typedef struct worker {
    operands o;
    double factor, slope;
    pthread_t thread;
} worker;

TERMS(product)
{
    t[0] = ad_mul(ad_load(o->out, i[0]), ad_load(o->in, i[0]));
}

/* The slope of the sum of s in^2, times the factor, over many recordings. */
static void *work(void *context)
{
    worker *w = context;
    ad_tape *tape = ad_tape_new();
    for (int run = 0; run < 50; run++) {
        ad_real y;
        double slope;
        ad_tape_begin(tape);
        w->o.s = ad_input(run);
        for_each(scale, w->o);
        ad_parallel_reduce(AD_BOX({0, SHARED}), product, &w->o, AD_REDUCTIONS(AD_SUM), NULL, &y);
        y = ad_mul(w->factor, y);
        ad_tape_end(tape);
        ad_grad(tape, y, &w->o.s, 1, &slope);
        w->slope += slope;
    }
    ad_tape_free(tape);
    return NULL;
}

EXECUTOR_TEST(loop_sweeps, threads_with_their_own_tapes_share_values_and_compiled_loops)
{
    ad_view *shared = VIEW(filled(SHARED, 3), AD_SHAPE(SHARED), .space = space, .stable = true);
    worker workers[THREADS];
    for (int k = 0; k < THREADS; k++)
        workers[k] = (worker){{BLANK(SHARED), shared}, .factor = k + 1};
    for (int k = 0; k < THREADS; k++)
        cr_assert_eq(pthread_create(&workers[k].thread, NULL, work, &workers[k]), 0);
    for (int k = 0; k < THREADS; k++) {
        cr_assert_eq(pthread_join(workers[k].thread, NULL), 0);
        SAME(workers[k].slope, 50 * 9 * SHARED * (k + 1));
    }
}

BODY(add_to_bins)
{
    ad_store_add(o->out, ad_fmod(i[0], 3), ad_load(o->in, i[0]));
}

TEST(loop_sweeps, on_one_thread_additions_at_computed_indices_keep_the_order_of_the_items)
{
    const int64_t n = 200000;
    const double *x = uniform((size_t)n, 0, 1);
    double want[3] = {0};
    for (int64_t k = 0; k < n; k++)
        want[k % 3] += x[k];
    for (int threads = 1; threads <= 4; threads += 3) {
        operands o = {VIEW(NULL, AD_SHAPE(3)), VIEW(x, AD_SHAPE(n))};
        OK(ad_parallel_for(AD_BOX({0, n}), add_to_bins, &o,
                           &(ad_loop_options){.threads = threads}));
        ALL_NEAR(values_of(o.out), want, 3, threads == 1 ? 0 : 1e-12);
    }
}

EXECUTOR_TEST(loop_sweeps, a_first_write_gives_inputs_and_a_later_one_constants)
{
    ad_view *x = BLANK(2), *y = BLANK(2);
    ad_tape *tape = begun_tape();
    OK(write_view(x, DOUBLES(3, 4)));
    OK(for_each(square, (operands){y, x}));
    const ad_real first = total(y);
    OK(write_view(x, DOUBLES(5, 6)));
    OK(for_each(square, (operands){y, x}));
    end_and_sweep(tape, ad_add(first, total(y)));
    ALL_SAME(adjoints_of(x), 6, 8);
}
