/* Random sequences of array operations and linear algebra, on overlapping parts of a few
 * matrices. Each is done twice on one tape: on the views, and on a scalar for each element. */
#include "oracle.h"

#include <stdlib.h>

EXECUTOR_SUITE(linalg_sequences)

enum {
    MATRICES = 3,
    SIDE = 4,
    CELLS = SIDE * SIDE,
    STEPS = 8
};

typedef struct world {
    unsigned short seed[3];
    ad_space space;
    ad_view *views[MATRICES];
    ad_real cells[MATRICES][CELLS];
    ad_real by_views, by_scalars; /* a scalar that the operations use and add to */
} world;

/* Row-major: where its elements' scalars are, and what they were when it was picked. */
typedef struct part {
    ad_view *view;
    int count;
    ad_real *at[CELLS], old[CELLS];
} part;

static int below(world *w, int limit)
{
    return (int)(erand48(w->seed) * limit);
}

static ad_slice pick_slice(world *w, int extent)
{
    const int step = extent == 2 ? 1 + below(w, 2) : 1, span = extent ? (extent - 1) * step + 1 : 0;
    const int begin = below(w, SIDE - span + 1);
    return (ad_slice)AD_SLICE_EVERY(begin, begin + span, step);
}

static part pick(world *w, int rows, int width, bool may_be_passive)
{
    const int m = below(w, MATRICES), columns = columns_of((shape){rows, width});
    const ad_slice down = pick_slice(w, rows), across = pick_slice(w, columns);
    const bool passive = may_be_passive && below(w, 4) == 0;
    part p = {
        .view = PART(w->views[m], down, width == VECTOR ? (ad_slice)AD_AT(across.begin) : across)};
    if (passive) {
        OK(ad_view_passive(p.view, &p.view));
        keep_view(p.view);
    }
    p.count = rows * columns;
    for (int e = 0; e < p.count; e++) {
        p.at[e] = &w->cells[m][(down.begin + e / columns * down.step) * SIDE + across.begin +
                               e % columns * across.step];
        p.old[e] = passive ? ad_stop_gradient(*p.at[e]) : *p.at[e];
    }
    return p;
}

static ad_real blend(const ad_real *x, void *scale)
{
    return ad_sin(ad_fma(x[0], x[1], *(ad_real *)scale));
}

static void copy_or_map(world *w, int rows, int width)
{
    const part y = pick(w, rows, width, false), a = pick(w, rows, width, true),
               b = pick(w, rows, width, true);
    const bool copies = below(w, 2);
    OK(copies ? ad_deep_copy(y.view, a.view)
              : ad_view_map(y.view, AD_VIEWS(a.view, b.view), blend, &w->by_views, NULL));
    for (int e = 0; e < y.count; e++)
        *y.at[e] = copies ? a.old[e] : blend((ad_real[]){a.old[e], b.old[e]}, &w->by_scalars);
}

static void fill(world *w, int rows, int width)
{
    const part y = pick(w, rows, width, true);
    const bool active = ad_view_describe(y.view)->adjoint;
    OK(ad_view_fill(y.view, active ? ad_cos(w->by_views) : ad_const(0.3)));
    for (int e = 0; e < y.count; e++)
        *y.at[e] = active ? ad_cos(w->by_scalars) : ad_const(0.3);
}

static void scan(world *w, int rows, int width)
{
    const part y = pick(w, rows, width, false), a = pick(w, rows, width, true);
    OK(ad_view_prefix_sum(y.view, a.view, 1, NULL));
    for (int e = 0; e < y.count; e++)
        *y.at[e] = ad_sum(a.old + e - e % width, (size_t)(e % width) + 1);
}

static void reduce(world *w, int rows, int width)
{
    const part a = pick(w, rows, width, true), b = pick(w, rows, width, true);
    const size_t count = (size_t)rows * (size_t)width;
    ad_real dot, norm;
    OK(ad_view_dot(a.view, b.view, &dot));
    OK(ad_view_norm(a.view, &norm));
    w->by_views = ad_add(w->by_views, ad_atan(ad_add(dot, norm)));
    w->by_scalars =
        ad_add(w->by_scalars, ad_atan(ad_add(ad_dot(a.old, b.old, count), ad_norm(a.old, count))));
}

static void reduce_rows(world *w, int rows, int width)
{
    const part y = pick(w, rows, VECTOR, false), a = pick(w, rows, width, true);
    const bool sums = width == 0 || below(w, 2);
    OK((sums ? ad_view_sum_along : ad_view_logsumexp_along)(y.view, a.view, 1));
    for (int e = 0; e < y.count; e++)
        *y.at[e] = (sums ? ad_sum : ad_logsumexp)(a.old + (ptrdiff_t)e * width, (size_t)width);
}

static void move_rows(world *w, int rows, int width)
{
    const part y = pick(w, rows, width, false), a = pick(w, rows, width, true);
    int32_t to[SIDE] = {0};
    for (int i = 0; i < rows; i++)
        to[i] = below(w, rows);
    ad_view *indices = VIEW(to, AD_SHAPE(rows), .type = AD_INT32, .space = w->space);
    const bool gathers = below(w, 2);
    OK((gathers ? ad_view_gather : ad_view_scatter_add)(y.view, a.view, indices, 0, NULL));
    for (int e = 0; e < y.count; e++) {
        const int other = to[e / width] * width + e % width;
        *y.at[gathers ? e : other] = gathers ? a.old[other] : ad_add(*y.at[other], a.old[e]);
    }
}

static void multiply(world *w, int rows, int width)
{
    const int inner = below(w, SIDE + 1);
    const part y = pick(w, rows, width, false), a = pick(w, rows, inner, true),
               b = pick(w, inner, width, true);
    const bool add = below(w, 2);
    OK(ad_matmul(y.view, a.view, b.view, &(ad_matmul_options){.add = add}));
    for (int e = 0; e < y.count; e++) {
        *y.at[e] = add ? y.old[e] : ad_const(0);
        for (int k = 0; k < inner; k++)
            *y.at[e] = ad_fma(a.old[e / width * inner + k], b.old[k * width + e % width], *y.at[e]);
    }
}

static void (*const operations[])(world *, int, int) = {
    copy_or_map, copy_or_map, fill, scan, reduce, reduce_rows, move_rows, multiply, multiply};

static void check_sequence(unsigned short seed, ad_space space)
{
    world w = {.seed = {seed, (unsigned short)(seed * 40503U), 7}, .space = space};
    ad_real inputs[MATRICES][CELLS];
    ad_tape *tape = begun_tape();
    const ad_real start = w.by_views = w.by_scalars = ad_input(0.4);
    for (int m = 0; m < MATRICES; m++) {
        double values[CELLS];
        for (int e = 0; e < CELLS; e++)
            inputs[m][e] = w.cells[m][e] = ad_input(values[e] = erand48(w.seed) - 0.5);
        /* On another tape, so that the values count as those that this one began with. */
        ad_tape *aside = begun_tape();
        w.views[m] = laid_out(values, below(&w, LAYOUTS),
                              (ad_view_spec){AD_SHAPE(SIDE, SIDE), .space = space, .adjoint = true,
                                             .stable = below(&w, 2)});
        OK(ad_tape_end(aside));
        if (below(&w, 3) == 0)
            ad_view_data(w.views[m]);
    }
    for (int step = 0; step < STEPS; step++) {
        const bool whole = below(&w, 3) == 0;
        const int rows = whole ? SIDE : below(&w, SIDE + 1);
        const int width = whole ? SIDE : below(&w, SIDE + 1);
        operations[below(&w, COUNT(operations))](&w, rows, width);
    }
    reduce(&w, SIDE, SIDE);
    for (int m = 0; m < MATRICES; m++)
        OK(ad_input_view(w.views[m]));
    OK(ad_tape_end(tape));

    double want[MATRICES][CELLS];
    OK(ad_grad(tape, w.by_scalars, inputs[0], sizeof want / sizeof(double), want[0]));
    const double want_slope = slope(tape, w.by_scalars, start);
    for (int run = 0; run < 2; run++) {
        bool right = is_near(slope(tape, w.by_views, start), want_slope, 1e-9);
        for (int m = 0; m < MATRICES; m++) {
            const double *values = values_of(w.views[m]), *slopes = adjoints_of(w.views[m]);
            for (int e = 0; e < CELLS; e++)
                right &=
                    fabs(values[e] - ad_value(w.cells[m][e])) <= 1e-9 * (1 + fabs(values[e])) &&
                    fabs(slopes[e] - want[m][e]) <= 1e-9 * (1 + fabs(slopes[e]));
        }
        cr_assert(right, "sequence %d differs from the scalar tape in sweep %d", seed, run);
    }
}

/* Few, since for a GPU most steps compile a kernel. */
EXECUTOR_TEST(linalg_sequences, a_few_random_sequences_match_the_scalar_tape)
{
    for (unsigned short seed = 1; seed <= 3; seed++)
        check_sequence(seed, space);
}

TEST(linalg_sequences, many_random_sequences_match_the_scalar_tape)
{
    for (unsigned short seed = 4; seed <= 1000; seed++) {
        check_sequence(seed, AD_HOST);
        release_fixtures();
    }
}
